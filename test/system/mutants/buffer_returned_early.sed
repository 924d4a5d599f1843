# An operation completes while the link holds its buffer.
# file: efa_op.c
# model: srd
# finding: link held its buffer
s/\(op->posted > 0\) && \(op->flags & UCT_EFA_OP_ZCOPY\)/0/
