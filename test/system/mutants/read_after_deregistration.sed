# A reply is read from a region that has gone.
# file: efa_batch.c
# model: udp
# finding: right data|must not
s/op->arg = uct_efa_regions_check\(/uct_efa_regions_check(/
