# A lost packet is forgotten.
# file: efa_ack.c
# model: udp
# finding: without cause|never
/^static void uct_efa_ack_lost\(/,/^}/s/uct_efa_pkt_requeue\(/uct_efa_pkt_release(/
