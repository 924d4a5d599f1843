# A fence holds nothing back.
# file: efa_cut.c
# model: udp
# finding: fence
s/if \(op->type == UCT_EFA_OP_FENCE\)/if (0)/
