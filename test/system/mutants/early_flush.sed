# A flush does not wait for messages to be in order at the target.
# file: efa_op.c
# model: srd
# finding: before it took effect|passed a fence
s/return !\(op->flow->flags & UCT_EFA_FLOW_UNCONFIRMED\);/return 1;/
