/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_abort.h"
#include "efa_cause.h"
#include "efa_credit.h"
#include "efa_post.h"

#include <ucs/debug/memtrack_int.h>


ucs_status_t uct_efa_chan_create(uct_efa_proto_t *proto, uint64_t peer_id,
                                 const uct_efa_link_addr_t *addr, void *owner,
                                 uct_efa_chan_t **chan_p)
{
    uct_efa_chan_t *chan = ucs_calloc(1, sizeof(*chan), "efa_chan");
    ucs_status_t status;

    if (chan == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_efa_flow_get(proto, peer_id, addr, &chan->flow);
    if (status != UCS_OK) {
        ucs_free(chan);
        return status;
    }

    chan->owner = owner;
    chan->refs  = 1;
    ucs_queue_head_init(&chan->flushes);
    ucs_list_add_tail(&chan->flow->chans, &chan->list);
    uct_efa_flow_mark_spare(chan->flow);
    *chan_p = chan;
    return UCS_OK;
}

static void uct_efa_chan_report_all(uct_efa_chan_t *chan)
{
    ucs_queue_head_t *done = &chan->flow->proto->done;
    ucs_queue_head_t own;
    ucs_queue_iter_t iter;
    uct_efa_op_t *op;

    /* Set apart first, as the owner's callbacks may change the core's queue */
    ucs_queue_head_init(&own);
    ucs_queue_for_each_safe(op, iter, done, done) {
        if (op->chan == chan) {
            ucs_queue_del_iter(done, iter);
            ucs_queue_push(&own, &op->done);
        }
    }

    ucs_queue_for_each_extract(op, &own, done, 1) {
        uct_efa_op_report(op);
    }
}

void uct_efa_chan_destroy(uct_efa_chan_t *chan)
{
    uct_efa_flow_t *flow = chan->flow;

    if (chan->flags & UCT_EFA_CHAN_EVENT) {
        ucs_list_del(&chan->event);
    }

    if (uct_efa_chan_is_unreported(chan)) {
        --flow->proto->unreported;
    }

    chan->flags &= ~(UCT_EFA_CHAN_EVENT | UCT_EFA_CHAN_WAITING);
    chan->flags |= UCT_EFA_CHAN_ORPHAN;
    if (chan->refs > 1) {
        uct_efa_abort_detach(chan);
        uct_efa_chan_report_all(chan);
    }

    uct_efa_chan_put(chan);
    uct_efa_flow_trim(flow);
    uct_efa_flow_drop_unused(flow);
}

uint64_t uct_efa_chan_peer_id(const uct_efa_chan_t *chan)
{
    return chan->flow->peer_id;
}

int uct_efa_chan_has_burst(const uct_efa_chan_t *chan)
{
    return !!(chan->flow->flags & UCT_EFA_FLOW_FULL_BURST);
}

int uct_efa_chan_transmit(uct_efa_chan_t *chan, uint64_t now)
{
    uct_efa_proto_t *proto = chan->flow->proto;
    int has_more;

    proto->filling = chan->flow;
    has_more       = uct_efa_proto_transmit(proto, now);
    proto->filling = NULL;
    return has_more;
}

int uct_efa_chan_can_post(const uct_efa_chan_t *chan)
{
    if (chan->cause != UCT_EFA_CAUSE_NONE) {
        return !!(chan->flags & UCT_EFA_CHAN_REPORTED);
    }

    return uct_efa_credit_has_room(chan->flow) &&
           (uct_efa_credit_left(chan->flow) > 0) && (chan->last_put == NULL);
}

void uct_efa_chan_wait(uct_efa_chan_t *chan)
{
    uct_efa_flow_t *flow = chan->flow;

    if ((chan->cause != UCT_EFA_CAUSE_NONE) ||
        (chan->flags & UCT_EFA_CHAN_ORPHAN)) {
        return;
    }

    /* Room may have come since the refusal, and a put needs no more than that */
    if (uct_efa_chan_can_post(chan) || ((chan->flags & UCT_EFA_CHAN_NO_ROOM) &&
                                        uct_efa_credit_has_room(flow))) {
        uct_efa_chan_notify(chan);
        return;
    }

    chan->flags |= UCT_EFA_CHAN_WAITING;
    flow->flags |= UCT_EFA_FLOW_WAITERS;
    if (uct_efa_credit_left(flow) <= 0) {
        uct_efa_credit_stall(flow);
    }
}

static int uct_efa_chan_is_idle(const uct_efa_chan_t *chan)
{
    return (chan->refs == 1) && !(chan->flow->flags & UCT_EFA_FLOW_UNCONFIRMED);
}

ucs_status_t uct_efa_chan_flush(uct_efa_chan_t *chan, void *comp)
{
    ucs_status_t status;

    if (chan->cause != UCT_EFA_CAUSE_NONE) {
        return uct_efa_cause_status(chan->cause);
    }

    if (uct_efa_chan_is_idle(chan)) {
        return UCS_OK;
    }

    if ((comp != NULL) && (uct_efa_chan_take_room(chan) != UCS_OK)) {
        return UCS_ERR_NO_RESOURCE;
    }

    /* A flush that nobody completes must not keep the channel from idling */
    status = uct_efa_op_barrier(chan->flow, (comp != NULL) ? chan : NULL,
                                UCT_EFA_OP_FLUSH, comp);
    return (status == UCS_OK) ? UCS_INPROGRESS : status;
}

ucs_status_t uct_efa_chan_cancel(uct_efa_chan_t *chan, void *comp)
{
    uct_efa_op_t *op;

    if (!uct_efa_chan_is_idle(chan)) {
        uct_efa_abort_ops(chan, UCS_ERR_CANCELED);
    }

    if (chan->refs == 1) {
        return UCS_OK;
    }

    if (comp != NULL) {
        op = uct_efa_op_alloc(chan->flow, UCT_EFA_OP_FLUSH, 0);
        if (op == NULL) {
            return UCS_ERR_NO_MEMORY;
        }

        op->chan = chan;
        op->comp = comp;
        ++chan->refs;
        uct_efa_op_complete(op, UCS_OK);
    }

    return UCS_INPROGRESS;
}

void uct_efa_chan_invalidate(uct_efa_chan_t *chan)
{
    uct_efa_abort_chan(chan, UCT_EFA_CAUSE_INVALIDATED);
}

int uct_efa_chan_is_on_device(const uct_efa_chan_t *chan)
{
    const uct_efa_op_t *op;

    if ((chan->refs == 1) || (chan->deferred > 0)) {
        return chan->deferred > 0;
    }

    ucs_queue_for_each(op, &chan->flow->tx.q->ops, order) {
        if ((op->chan == chan) && (op->posted > 0) &&
            (op->flags & UCT_EFA_OP_ZCOPY)) {
            return 1;
        }
    }

    return 0;
}

ucs_status_t uct_efa_chan_fence(uct_efa_chan_t *chan)
{
    /* Nothing can follow on a channel that has failed */
    if ((chan->cause != UCT_EFA_CAUSE_NONE) || uct_efa_chan_is_idle(chan)) {
        return UCS_OK;
    }

    return uct_efa_op_barrier(chan->flow, chan, UCT_EFA_OP_FENCE, NULL);
}

ucs_status_t uct_efa_chan_check(uct_efa_chan_t *chan, void *comp)
{
    ucs_status_t status;
    uct_efa_op_t *op;

    if (chan->cause != UCT_EFA_CAUSE_NONE) {
        return (comp != NULL) ? uct_efa_post_refusal(chan) : UCS_OK;
    }

    if ((comp == NULL) && !(chan->flow->flags & UCT_EFA_FLOW_CLOSED)) {
        if (!uct_efa_flow_is_unanswered(chan->flow)) {
            uct_efa_flow_schedule(chan->flow, UCT_EFA_FLOW_SEND_PING);
        }

        return UCS_OK;
    }

    status = uct_efa_post_begin(chan, UCT_EFA_OP_CHECK, 0, &op);
    if (status != UCS_OK) {
        return status;
    }

    op->comp = comp;
    uct_efa_op_enqueue(op, chan);
    return (comp != NULL) ? UCS_INPROGRESS : UCS_OK;
}
