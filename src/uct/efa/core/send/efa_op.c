/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_op.h"


uct_efa_op_t *
uct_efa_op_alloc(uct_efa_send_t *send, uct_efa_op_type_t type, size_t size)
{
    unsigned pool    = uct_efa_pool_select(sizeof(uct_efa_op_t) + size);
    uct_efa_op_t *op = uct_efa_pool_get(&send->env->pools, pool);

    UCS_STATIC_ASSERT(sizeof(*op) <= UCT_EFA_POOL_HEADROOM);

    if (ucs_unlikely(op == NULL)) {
        return NULL;
    }

    op->send        = send;
    op->chan        = NULL;
    op->comp        = NULL;
    op->length      = 0;
    op->offset      = 0;
    op->packets     = 0;
    op->posted      = 0;
    op->flags       = 0;
    op->state       = UCT_EFA_OP_UNQUEUED;
    op->report      = UCT_EFA_REPORT_NONE;
    op->arg         = 0;
    op->status      = UCS_OK;
    op->head_length = 0;
    op->iov_count   = 0;
    op->type        = type;
    op->pool        = pool;
    op->unpack.func = NULL;
    uct_efa_quota_take(send, type, uct_efa_pool_sizes[pool]);
    return op;
}

uct_efa_op_t *uct_efa_op_alloc_packed(uct_efa_send_t *send,
                                      uct_efa_op_type_t type, size_t size)
{
    uct_efa_link_t *link = send->env->link;
    void *buffer         = NULL;
    uct_efa_op_t *op;
    uint32_t lkey;

    UCS_STATIC_ASSERT(UCT_EFA_MAX_COPY <= UCT_EFA_LINK_BUFFER_SIZE);

    if (link->ops->get_buffer != NULL) {
        buffer = link->ops->get_buffer(link, &lkey);
    }

    op = uct_efa_op_alloc(send, type, (buffer != NULL) ? 0 : size);
    if (ucs_unlikely(op == NULL)) {
        if (buffer != NULL) {
            link->ops->put_buffer(link, buffer);
        }

        return NULL;
    }

    uct_efa_op_set_inline(op, 0);
    if (buffer != NULL) {
        op->flags         = UCT_EFA_OP_LINK_BUFFER;
        op->iov[0].buffer = buffer;
        op->iov[0].lkey   = lkey;
    }

    return op;
}

void uct_efa_op_put(uct_efa_op_t *op)
{
    uct_efa_send_t *send = op->send;

    if ((op->flags & UCT_EFA_OP_OUTSTANDING) ||
        (op->report != UCT_EFA_REPORT_NONE)) {
        return;
    }

    if (op->chan != NULL) {
        if (op->chan->last_put == op) {
            op->chan->last_put = NULL;
        }

        uct_efa_notify_put(op->chan);
        op->chan = NULL;
    }

    if (uct_efa_op_is_underway(op)) {
        return;
    }

    ucs_assert(op->posted == 0);
    uct_efa_quota_give(send, op->type, uct_efa_pool_sizes[op->pool]);
    if (ucs_unlikely(op->flags & UCT_EFA_OP_HEAP)) {
        uct_efa_heap_free(op->iov[0].buffer);
    } else if (op->flags & UCT_EFA_OP_LINK_BUFFER) {
        send->env->link->ops->put_buffer(send->env->link, op->iov[0].buffer);
    }

    uct_efa_pool_put(&send->env->pools, op->pool, op);
}

static void uct_efa_op_set_due(uct_efa_op_t *op)
{
    op->report = UCT_EFA_REPORT_DUE;
    ucs_queue_push(&op->send->sender->completions, &op->done);
}

static int uct_efa_op_has_unpack(const uct_efa_op_t *op)
{
    return (op->type == UCT_EFA_OP_GET) && (op->unpack.func != NULL);
}

void uct_efa_op_complete(uct_efa_op_t *op, ucs_status_t status)
{
    uct_efa_chan_t *chan = op->chan;
    int is_held          = (op->posted > 0) && (op->flags & UCT_EFA_OP_ZCOPY) &&
                  !UCT_EFA_MUTANT(buffer_returned_early);

    if ((op->report != UCT_EFA_REPORT_NONE) ||
        ((op->comp == NULL) && !uct_efa_op_has_unpack(op) && !is_held)) {
        return;
    }

    op->status = status;
    if (ucs_unlikely(is_held)) {
        op->report = UCT_EFA_REPORT_HELD;
        ++chan->held_count;
    } else if (ucs_unlikely((chan != NULL) && (chan->held_count > 0) &&
                            uct_efa_op_is_barrier(op))) {
        /* A flush's completion tells the user that all earlier buffers are free */
        op->report = UCT_EFA_REPORT_HELD;
        ucs_queue_push(&chan->flushes, &op->done);
    } else {
        uct_efa_op_set_due(op);
    }
}

ucs_status_t
uct_efa_op_complete_last(uct_efa_send_t *send, uct_efa_chan_t *chan, void *comp)
{
    uct_efa_op_t *op = uct_efa_op_alloc(send, UCT_EFA_OP_FLUSH, 0);

    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    if (chan != NULL) {
        uct_efa_op_bind(op, chan);
    }

    op->comp = comp;
    uct_efa_op_complete(op, UCS_OK);
    return UCS_INPROGRESS;
}

void uct_efa_op_returned(uct_efa_op_t *op)
{
    uct_efa_chan_t *chan = op->chan;

    ucs_assert(op->posted > 0);
    if ((--op->posted > 0) || ucs_likely(op->report != UCT_EFA_REPORT_HELD)) {
        return;
    }

    uct_efa_op_set_due(op);
    if (--chan->held_count > 0) {
        return;
    }

    while (!ucs_queue_is_empty(&chan->flushes)) {
        uct_efa_op_set_due(ucs_queue_pull_elem_non_empty(&chan->flushes,
                                                         uct_efa_op_t, done));
    }

    if (uct_efa_notify_is_unreported(chan)) {
        uct_efa_notify_queue(chan);
    }
}

void uct_efa_op_report_next(ucs_queue_head_t *completions)
{
    uct_efa_op_t *op = ucs_queue_pull_elem_non_empty(completions, uct_efa_op_t,
                                                     done);
    const uct_efa_core_params_t *params = &op->send->env->params;
    ucs_status_t status                 = (ucs_status_t)op->status;
    void *comp                          = op->comp;

    ucs_assert(op->report == UCT_EFA_REPORT_DUE);
    if (uct_efa_op_has_unpack(op)) {
        if (status == UCS_OK) {
            params->ops->unpack(params->arg, op->unpack.func, op->unpack.arg,
                                op->data, op->length);
        }

        op->unpack.func = NULL;
    }

    /* The operation goes first, so that the user finds the channel idle if it was
     * the last */
    op->comp   = NULL;
    op->report = UCT_EFA_REPORT_NONE;
    uct_efa_op_put(op);
    if (comp != NULL) {
        params->ops->complete(params->arg, comp, status);
    }
}

void uct_efa_op_report_all(uct_efa_chan_t *chan)
{
    ucs_queue_head_t *completions = &chan->send->sender->completions;
    ucs_queue_head_t all, own;
    uct_efa_op_t *op;

    /* They are set apart first, as the user's callbacks may change the shared queue */
    ucs_queue_head_init(&all);
    ucs_queue_head_init(&own);
    ucs_queue_splice(&all, completions);
    while (!ucs_queue_is_empty(&all)) {
        op = ucs_queue_pull_elem_non_empty(&all, uct_efa_op_t, done);
        ucs_queue_push((op->chan == chan) ? &own : completions, &op->done);
    }

    while (!ucs_queue_is_empty(&own)) {
        uct_efa_op_report_next(&own);
    }
}
