# A message that had to wait is never freed.
# file: efa_am.c
# model: udp
# finding: holds
/^static void uct_efa_am_unpark\(/,/^}/s/uct_efa_buf_free\(buf\);//
