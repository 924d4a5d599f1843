# Taking a message frees no credit.
# file: efa_credit.c
# model: udp
# finding: never
/^void uct_efa_credit_free\(/,/^}/s/credit_freed \+= units/credit_freed += 0/
