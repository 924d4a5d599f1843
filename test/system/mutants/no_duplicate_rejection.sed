# A packet that has already arrived is applied again.
# file: efa_rx.c
# model: udp
# finding: message|was next|twice|wrong|right data
/^uct_efa_rx_sequenced\(/,/^}/s/uct_efa_rx_duplicate\(flow\);/& uct_efa_rx_apply(flow, view->type, view->hdr->arg, view->hdr->psn, view->body, view->length);/
