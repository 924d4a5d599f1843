/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_op.h"
#include "efa_credit.h"
#include "efa_queues.h"

#include <ucs/debug/memtrack_int.h>

#define UCT_EFA_OP_OUTSTANDING \
    (UCT_EFA_OP_LISTED | UCT_EFA_OP_DONE | UCT_EFA_OP_DEFERRED)

/* What a packet's headers add to a burst, near enough */
#define UCT_EFA_OP_BURST_OVERHEAD 24


uct_efa_op_t *
uct_efa_op_alloc(uct_efa_flow_t *flow, uct_efa_op_type_t type, size_t size)
{
    unsigned pool          = uct_efa_pool_select(sizeof(uct_efa_op_t) + size);
    uct_efa_proto_t *proto = flow->proto;
    uct_efa_op_t *op;

    UCS_STATIC_ASSERT(sizeof(*op) <= UCT_EFA_POOL_HEADROOM);

    op = uct_efa_queues_hold(flow) ? uct_efa_pool_get(&proto->pools, pool) :
                                     NULL;
    if (ucs_unlikely(op == NULL)) {
        return NULL;
    }

    op->flow        = flow;
    op->chan        = NULL;
    op->comp        = NULL;
    op->length      = 0;
    op->offset      = 0;
    op->packets     = 0;
    op->posted      = 0;
    op->flags       = 0;
    op->type        = type;
    op->arg         = 0;
    op->status      = UCS_OK;
    op->pool        = pool;
    op->head_length = 0;
    op->iov_count   = 0;
    op->unpack.func = NULL;

    if (type == UCT_EFA_OP_REPLY) {
        ++flow->reply_count;
    } else {
        ++flow->op_count;
        flow->op_bytes += uct_efa_pool_sizes[pool];
        proto->op_bytes += uct_efa_pool_sizes[pool];
    }

    return op;
}

static void uct_efa_op_free(uct_efa_op_t *op)
{
    uct_efa_flow_t *flow   = op->flow;
    uct_efa_proto_t *proto = flow->proto;

    if (op->type == UCT_EFA_OP_REPLY) {
        --flow->reply_count;
    } else {
        --flow->op_count;
        flow->op_bytes -= uct_efa_pool_sizes[op->pool];
        proto->op_bytes -= uct_efa_pool_sizes[op->pool];
        uct_efa_credit_wake(flow);
    }

    if (ucs_unlikely(op->flags & UCT_EFA_OP_HEAP)) {
        uct_efa_heap_free(op->iov[0].buffer);
    }

    uct_efa_pool_put(&proto->pools, op->pool, op);
}

void uct_efa_chan_put(uct_efa_chan_t *chan)
{
    if (--chan->refs > 0) {
        return;
    }

    if (uct_efa_flow_is_in_doubt(chan->flow)) {
        chan->flow->flags |= UCT_EFA_FLOW_INHERITED;
    }

    ucs_list_del(&chan->list);
    uct_efa_flow_mark_spare(chan->flow);
    ucs_free(chan);
}

void uct_efa_op_put(uct_efa_op_t *op)
{
    if (op->flags & UCT_EFA_OP_OUTSTANDING) {
        return;
    }

    if (op->chan != NULL) {
        if (op->chan->last_put == op) {
            op->chan->last_put = NULL;
        }

        uct_efa_chan_put(op->chan);
        op->chan = NULL;
    }

    if (!uct_efa_op_is_underway(op)) {
        uct_efa_op_free(op);
    }
}

static void uct_efa_op_add_to_burst(uct_efa_flow_t *flow, size_t length)
{
    size_t limit = flow->proto->link->attr.burst_bytes;
    size_t size  = ucs_max(length + UCT_EFA_OP_BURST_OVERHEAD, limit / 64);

    /* Full means that another of the same size would not fit */
    flow->tx.burst += ucs_min(size, limit);
    if ((flow->tx.burst + size) > limit) {
        flow->flags |= UCT_EFA_FLOW_FULL_BURST;
    }
}

void uct_efa_op_seal_pack(uct_efa_flow_t *flow)
{
    uct_efa_op_t *op = flow->tx.q->pack;

    if (op == NULL) {
        return;
    }

    flow->tx.q->pack = NULL;
    uct_efa_op_set_inline(op, op->length);
    uct_efa_op_add_to_burst(flow, op->length);
    if (op->type == UCT_EFA_OP_AM_PACK) {
        flow->tx.credit_spent += uct_efa_am_cost(op->length);
    }
}

void uct_efa_op_enqueue(uct_efa_op_t *op, uct_efa_chan_t *chan)
{
    uct_efa_flow_t *flow = op->flow;

    uct_efa_op_seal_pack(flow);
    if (op->length > 0) {
        uct_efa_op_add_to_burst(flow, op->length);
    }

    if (op->type == UCT_EFA_OP_AM) {
        flow->tx.credit_spent += uct_efa_am_cost(op->length);
    }

    flow->tx.put_count += uct_efa_op_is_put(op);
    op->put_count = flow->tx.put_count;
    if (chan != NULL) {
        op->chan = chan;
        ++chan->refs;
    }

    op->flags |= UCT_EFA_OP_LISTED | UCT_EFA_OP_QUEUED;
    ucs_queue_push(&flow->tx.q->ops, &op->order);
    ucs_queue_push(&flow->tx.q->sendq, &op->send);
    uct_efa_flow_enlist(flow, UCT_EFA_FLOW_BUSY, &flow->proto->busy,
                        &flow->busy);
    uct_efa_flow_schedule(flow, 0);
}

static ucs_queue_head_t *uct_efa_op_queue(const uct_efa_op_t *op)
{
    uct_efa_queues_t *queues = op->flow->tx.q;

    if ((op->type == UCT_EFA_OP_REPLY) || (op->flags & UCT_EFA_OP_FALLBACK)) {
        return &queues->replyq;
    }

    return (op->flags & UCT_EFA_OP_WAITING) ? &queues->waitq : &queues->sendq;
}

void uct_efa_op_dequeue(uct_efa_op_t *op)
{
    if (op->flags & UCT_EFA_OP_QUEUED) {
        ucs_queue_remove(uct_efa_op_queue(op), &op->send);
        op->flags &= ~(UCT_EFA_OP_QUEUED | UCT_EFA_OP_WAITING);
    }
}

void uct_efa_op_stop_reading(uct_efa_op_t *op)
{
    uct_efa_flow_t *flow = op->flow;

    if (!(op->flags & UCT_EFA_OP_READING)) {
        return;
    }

    op->flags &= ~UCT_EFA_OP_READING;
    ucs_queue_remove(&flow->tx.q->reads, &op->read);
    --flow->tx.read_count;
    if (uct_efa_flow_has_backlog(flow)) {
        uct_efa_flow_schedule(flow, 0);
    }
}

static void uct_efa_op_set_done(uct_efa_op_t *op)
{
    op->flags = (op->flags & ~UCT_EFA_OP_DEFERRED) | UCT_EFA_OP_DONE;
    ucs_queue_push(&op->flow->proto->done, &op->done);
}

void uct_efa_op_complete(uct_efa_op_t *op, ucs_status_t status)
{
    uct_efa_chan_t *chan = op->chan;
    int is_held          = (op->posted > 0) && (op->flags & UCT_EFA_OP_ZCOPY) &&
                  !UCT_EFA_MUTANT(buffer_returned_early);
    int has_unpack = (op->type == UCT_EFA_OP_GET) && (op->unpack.func != NULL);

    if ((op->flags & (UCT_EFA_OP_DONE | UCT_EFA_OP_DEFERRED)) ||
        ((op->comp == NULL) && !has_unpack && !is_held)) {
        return;
    }

    op->status = status;
    if (ucs_unlikely(is_held)) {
        op->flags |= UCT_EFA_OP_DEFERRED;
        ++chan->deferred;
    } else if (ucs_unlikely((chan != NULL) && (chan->deferred > 0) &&
                            uct_efa_op_is_barrier(op))) {
        /* Its completion tells the user that all earlier buffers are free */
        op->flags |= UCT_EFA_OP_DEFERRED;
        ucs_queue_push(&chan->flushes, &op->done);
    } else {
        uct_efa_op_set_done(op);
    }
}

void uct_efa_op_returned(uct_efa_op_t *op)
{
    uct_efa_chan_t *chan = op->chan;
    uct_efa_op_t *flush;

    if ((--op->posted > 0) || ucs_likely(!(op->flags & UCT_EFA_OP_DEFERRED))) {
        return;
    }

    uct_efa_op_set_done(op);
    if (--chan->deferred > 0) {
        return;
    }

    ucs_queue_for_each_extract(flush, &chan->flushes, done, 1) {
        uct_efa_op_set_done(flush);
    }

    if (uct_efa_chan_is_unreported(chan)) {
        uct_efa_chan_notify(chan);
    }
}

void uct_efa_op_report(uct_efa_op_t *op)
{
    const uct_efa_proto_params_t *params = &op->flow->proto->params;
    ucs_status_t status                  = (ucs_status_t)op->status;
    void *comp                           = op->comp;

    if ((op->type == UCT_EFA_OP_GET) && (op->unpack.func != NULL)) {
        if (status == UCS_OK) {
            params->ops->unpack(params->arg, op->unpack.func, op->unpack.arg,
                                op->data, op->length);
        }

        op->unpack.func = NULL;
    }

    /* First, so that the owner finds the channel idle if this was the last */
    op->comp = NULL;
    op->flags &= ~UCT_EFA_OP_DONE;
    uct_efa_op_put(op);

    if (comp != NULL) {
        params->ops->complete(params->arg, comp, status);
    }
}

static int uct_efa_op_is_finished(const uct_efa_op_t *op)
{
    if (uct_efa_op_is_barrier(op)) {
        return !(op->flow->flags & UCT_EFA_FLOW_UNCONFIRMED) ||
               UCT_EFA_MUTANT(early_flush);
    }

    return !uct_efa_op_is_underway(op);
}

/* A message that the link has delivered, or that was acknowledged selectively,
 * may still be waiting behind a gap */
static void uct_efa_op_await_order(const uct_efa_op_t *op)
{
    uct_efa_flow_t *flow = op->flow;
    uint32_t end_psn     = op->psn + 1;

    flow->tx.retired_psn = end_psn;
    if ((uct_efa_psn_diff(end_psn, flow->tx.acked_psn) > 0) &&
        (!(flow->flags & UCT_EFA_FLOW_UNCONFIRMED) ||
         (uct_efa_psn_diff(end_psn, flow->tx.confirm_psn) > 0))) {
        flow->tx.confirm_psn = end_psn;
        flow->flags |= UCT_EFA_FLOW_UNCONFIRMED;
    }
}

void uct_efa_op_retire(uct_efa_flow_t *flow)
{
    uct_efa_op_t *op;

    ucs_queue_for_each_extract(op, &flow->tx.q->ops, order,
                               uct_efa_op_is_finished(op)) {
        if (uct_efa_op_is_am(op)) {
            uct_efa_op_await_order(op);
        } else if (op->flags & UCT_EFA_OP_QUEUED) {
            uct_efa_op_dequeue(op);
            uct_efa_flow_schedule(flow, 0);
        }

        ++flow->proto->retire_count;
        op->flags &= ~UCT_EFA_OP_LISTED;
        uct_efa_op_complete(op, UCS_OK);
        uct_efa_op_put(op);
    }

    if (ucs_queue_is_empty(&flow->tx.q->ops) &&
        !(flow->flags & UCT_EFA_FLOW_UNCONFIRMED)) {
        uct_efa_flow_delist(flow, UCT_EFA_FLOW_BUSY, &flow->busy);
    }
}

ucs_status_t uct_efa_op_barrier(uct_efa_flow_t *flow, uct_efa_chan_t *chan,
                                uct_efa_op_type_t type, void *comp)
{
    uct_efa_op_t *op;

    if ((comp == NULL) && !ucs_queue_is_empty(&flow->tx.q->ops)) {
        op = ucs_queue_tail_elem_non_empty(&flow->tx.q->ops, uct_efa_op_t,
                                           order);
        /* Another channel's fence goes away if that channel is cancelled */
        if ((type == UCT_EFA_OP_FLUSH) ?
                    uct_efa_op_is_barrier(op) :
                    ((op->type == type) && (op->chan == chan))) {
            return UCS_OK;
        }
    }

    op = uct_efa_op_alloc(flow, type, 0);
    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    op->comp = comp;
    uct_efa_op_enqueue(op, chan);
    uct_efa_op_retire(flow);
    return UCS_OK;
}
