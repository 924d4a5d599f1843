# Sequence numbers are compared as if they did not wrap.
# file: efa_wire.h
# model: udp
# finding: without cause|never|message|was next|took effect|fence
s/return \(int32_t\)\(psn - base\);/return ucs_max(ucs_min((int64_t)psn - base, INT32_MAX), INT32_MIN);/
