# A message that had to wait is never freed.
# file: efa_am.c
# model: udp
# finding: holds
/^void uct_efa_am_deliver_parked\(/,/^}/s/uct_efa_buf_free\(buf\);//
