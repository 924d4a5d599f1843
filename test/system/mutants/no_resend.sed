# A lost packet is not sent again.
# file: efa_ack.c
# model: udp
# finding: without cause|never
/^static void uct_efa_ack_lost\(/,/^}/s/uct_efa_pkt_requeue\(pkt\);//
