/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_reply.h"
#include "efa_queue.h"

/* Far more than an initiator may ask for, as it may have cancelled some */
#define UCT_EFA_REPLY_MAX_COUNT (16 * UCT_EFA_MAX_READS)

/* With a copy, a resend cannot mix old bytes with new. Open MPI 4 needs that for a
 * table of nearly this size, which it reads while the table's owner may change it. */
#define UCT_EFA_REPLY_MAX_COPY (33 * UCS_KBYTE)


int uct_efa_reply_suits_copy(const uct_efa_send_t *send, size_t length)
{
    return length <= ((send->env->pools.in_use < UCT_EFA_QUOTA_CORE_BYTES) ?
                              UCT_EFA_REPLY_MAX_COPY :
                              UCT_EFA_GET_READ_ONCE);
}

uct_efa_op_t *uct_efa_reply_create(uct_efa_send_t *send, uint32_t psn,
                                   const uct_efa_rma_t *request, int is_copied)
{
    uct_efa_op_t *op;

    if (send->quota.reply_count >= UCT_EFA_REPLY_MAX_COUNT) {
        UCT_EFA_COUNT(send->env, drop_overrun);
        return NULL;
    }

    op = uct_efa_op_alloc(send, UCT_EFA_OP_REPLY,
                          is_copied ?
                                  ucs_max(request->length, sizeof(uint64_t)) :
                                  0);
    if (op == NULL) {
        UCT_EFA_COUNT(send->env, drop_no_memory);
        return NULL;
    }

    op->psn       = psn;
    op->put_count = send->queue.put_count;
    uct_efa_op_set_inline(op, request->length);
    if (!is_copied) {
        op->flags          = UCT_EFA_OP_ZCOPY;
        op->iov[0].buffer  = (void *)request->address;
        op->remote.key     = request->key;
        op->remote.address = request->address;
    }

    return op;
}

void uct_efa_reply_send(uct_efa_op_t *op, uct_efa_access_t access)
{
    op->arg = access;
    if (access != UCT_EFA_ACCESS_OK) {
        op->length = 0;
    }

    uct_efa_queue_move(op, UCT_EFA_OP_URGENT);
    uct_efa_send_wake(op->send);
}
