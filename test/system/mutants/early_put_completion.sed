# On a reliable link, a put completes on the device's word.
# file: efa_pkt.c
# model: srd
# finding: before it took effect|passed a fence
s/!uct_efa_pkt_type_is_plain\(type\)/(& \&\& (type != UCT_EFA_PKT_PUT))/
