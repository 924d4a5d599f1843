/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_abort.h"
#include "efa_cause.h"
#include "efa_credit.h"
#include "efa_owed.h"

#include <ucs/debug/log.h>


/* Replace the user's buffers with a copy. Returns 0 if memory has run out. */
static int uct_efa_abort_copy(uct_efa_op_t *op)
{
    size_t length = op->length - op->head_length;
    uint8_t *copy, *dest;
    unsigned i;

    if (!(op->flags & UCT_EFA_OP_ZCOPY) || (op->flags & UCT_EFA_OP_HEAP) ||
        ((op->packets == 0) && !(op->flags & UCT_EFA_OP_QUEUED))) {
        return 1;
    }

    copy = uct_efa_heap_alloc(&op->flow->proto->pools, length);
    if (copy == NULL) {
        return 0;
    }

    for (i = 0, dest = copy; i < op->iov_count; dest += op->iov[i++].length) {
        memcpy(dest, op->iov[i].buffer, op->iov[i].length);
    }

    /* The device does not know the copy. What it has already stays native. */
    if (op->flags & UCT_EFA_OP_QUEUED) {
        op->flags &= ~UCT_EFA_OP_NATIVE;
    }

    op->flags |= UCT_EFA_OP_HEAP;
    op->iov_count     = 1;
    op->iov[0].buffer = copy;
    op->iov[0].length = length;
    op->iov[0].lkey   = UCT_EFA_LINK_NO_KEY;
    return 1;
}

/* End an operation that was just taken off the flow's 'ops'. Packets that it
 * already has are resent as no-ops, unless it is spared. */
static void uct_efa_abort_op(uct_efa_op_t *op, ucs_status_t status)
{
    uct_efa_flow_t *flow = op->flow;

    if (uct_efa_op_is_am(op) && (op->flags & UCT_EFA_OP_STARTED)) {
        op->flags |= UCT_EFA_OP_SPARED;
    }

    if (!(op->flags & UCT_EFA_OP_SPARED)) {
        flow->tx.credit_spent -= uct_efa_op_is_am(op) ?
                                         uct_efa_am_cost(op->length) :
                                         0;
        uct_efa_op_dequeue(op);
    }

    uct_efa_op_stop_reading(op);
    op->flags = (op->flags & ~UCT_EFA_OP_LISTED) | UCT_EFA_OP_ABORTED;
    uct_efa_op_complete(op, status);
    uct_efa_op_put(op);
}

/* The peer can deliver nothing past a message that it has only in part, so one
 * that has started must be finished */
static int uct_efa_abort_copy_started(uct_efa_chan_t *chan)
{
    uct_efa_op_t *op;

    ucs_queue_for_each(op, &chan->flow->tx.q->ops, order) {
        if ((op->chan == chan) && uct_efa_op_is_am(op) &&
            (op->flags & UCT_EFA_OP_STARTED) && !uct_efa_abort_copy(op)) {
            return 0;
        }
    }

    return 1;
}

/* Programs force an endpoint closed as soon as their sends have completed, so
 * those are still sent. But not behind a write that is given up, which they may
 * announce, nor behind a gap among the messages, nor behind a fence. */
static void uct_efa_abort_spare_completed(uct_efa_chan_t *chan)
{
    uct_efa_op_t *op;

    ucs_queue_for_each(op, &chan->flow->tx.q->ops, order) {
        if (op->type == UCT_EFA_OP_FENCE) {
            return;
        } else if ((op->chan != chan) || !uct_efa_op_is_underway(op)) {
            continue;
        }

        if (uct_efa_op_is_owed(op)) {
            op->flags |= UCT_EFA_OP_SPARED;
        } else if (uct_efa_op_is_am(op) ? !(op->flags & UCT_EFA_OP_STARTED) :
                                          (uct_efa_op_is_put(op) ||
                                           (op->type == UCT_EFA_OP_ATOMIC))) {
            return;
        }
    }
}

static void uct_efa_abort_resume(uct_efa_flow_t *flow)
{
    uct_efa_op_retire(flow);
    uct_efa_credit_received(flow);
    uct_efa_flow_schedule(flow, 0);
}

void uct_efa_abort_ops(uct_efa_chan_t *chan, ucs_status_t status)
{
    uct_efa_flow_t *flow  = chan->flow;
    uct_efa_flow_tx_t *tx = &flow->tx;
    ucs_queue_iter_t iter;
    uct_efa_op_t *op;
    int was_confirmed;

    uct_efa_op_seal_pack(flow);
    if (!uct_efa_abort_copy_started(chan)) {
        uct_efa_flow_fail(flow, UCT_EFA_CAUSE_NO_MEMORY);
        return;
    }

    if ((status == UCS_ERR_CANCELED) && (chan->cause == UCT_EFA_CAUSE_NONE)) {
        uct_efa_abort_spare_completed(chan);
    }

    ++chan->refs;
    ucs_queue_for_each_safe(op, iter, &tx->q->ops, order) {
        if (op->chan == chan) {
            ucs_queue_del_iter(&tx->q->ops, iter);
            uct_efa_abort_op(op, status);
        }
    }

    /* Packets of aborted puts may still land, so later flushes and fences wait
     * until each is accounted for. A flush of the whole core does not: the
     * usual reason to cancel is that the peer is not answering. */
    was_confirmed = !(flow->flags & UCT_EFA_FLOW_UNCONFIRMED);
    if (tx->acked_psn != tx->next_psn) {
        tx->confirm_psn = tx->next_psn;
        flow->flags |= UCT_EFA_FLOW_UNCONFIRMED | UCT_EFA_FLOW_UNSOLICITED;
    }

    if (ucs_queue_is_empty(&tx->q->ops) &&
        (was_confirmed || (ucs_list_is_only(&flow->chans, &chan->list) &&
                           !(flow->flags & UCT_EFA_FLOW_INHERITED)))) {
        uct_efa_flow_delist(flow, UCT_EFA_FLOW_BUSY, &flow->busy);
    } else if (flow->flags & UCT_EFA_FLOW_UNSOLICITED) {
        /* A flush may have had its turn already, or have gone just now */
        flow->flags |= UCT_EFA_FLOW_SEND_PING;
    }

    uct_efa_chan_put(chan);
    uct_efa_abort_resume(flow);
}

static void uct_efa_abort_set_cause(uct_efa_chan_t *chan, uct_efa_cause_t cause)
{
    if (chan->cause != UCT_EFA_CAUSE_NONE) {
        return;
    }

    chan->cause = cause;
    if (!(chan->flags & UCT_EFA_CHAN_ORPHAN)) {
        ++chan->flow->proto->unreported;
        uct_efa_chan_notify(chan);
    }
}

void uct_efa_abort_chan(uct_efa_chan_t *chan, uct_efa_cause_t cause)
{
    if (chan->cause == UCT_EFA_CAUSE_NONE) {
        chan->flags |= UCT_EFA_CHAN_LOST;
        uct_efa_abort_set_cause(chan, cause);
        uct_efa_abort_ops(chan, uct_efa_cause_status(cause));
    }
}

static int uct_efa_abort_has_data(const uct_efa_op_t *op)
{
    return !uct_efa_op_is_barrier(op) && (op->type != UCT_EFA_OP_CHECK);
}

/* Direct messages belong to no channel, so any may be that of one that is gone */
static int uct_efa_abort_has_orphan_direct(uct_efa_flow_t *flow)
{
    uct_efa_pkt_t *pkt;

    if (!(flow->flags & UCT_EFA_FLOW_INHERITED)) {
        return 0;
    }

    ucs_list_for_each(pkt, &flow->tx.q->packets, by_psn) {
        if ((pkt->op != NULL) && (pkt->op->flags & UCT_EFA_OP_REVIVED)) {
            return 1;
        }
    }

    return flow->tx.direct_count > 0;
}

void uct_efa_abort_warn(uct_efa_flow_t *flow, const char *reason)
{
    char name[UCT_EFA_LINK_NAME_MAX];
    size_t count = uct_efa_abort_has_orphan_direct(flow);
    uct_efa_op_t *op;

    ucs_queue_for_each(op, &flow->tx.q->ops, order) {
        count += uct_efa_abort_has_data(op) &&
                 (op->chan->flags & UCT_EFA_CHAN_ORPHAN);
    }

    if ((count > 0) && (flow->peer != NULL)) {
        flow->proto->link->ops->peer_name(flow->peer, name, sizeof(name));
        uct_efa_warn(
                flow->proto->params.name,
                "data of closed endpoints may not have reached peer %s, as %s",
                "flush endpoints before closing them", name, reason);
    }
}

void uct_efa_abort_flow(uct_efa_flow_t *flow, uct_efa_cause_t cause)
{
    int is_in_doubt = uct_efa_flow_is_in_doubt(flow) ||
                      (cause == UCT_EFA_CAUSE_NOT_KEPT);
    uct_efa_chan_t *chan;
    uct_efa_op_t *op;

    uct_efa_owed_drop(flow, cause);
    if (cause != UCT_EFA_CAUSE_CLOSED) {
        uct_efa_abort_warn(flow, "it has failed");
    }

    /* An orderly close harms only the channels that have lost something */
    ucs_list_for_each(chan, &flow->chans, list) {
        if ((cause != UCT_EFA_CAUSE_CLOSED) || is_in_doubt) {
            chan->flags |= is_in_doubt ? UCT_EFA_CHAN_LOST : 0;
            uct_efa_abort_set_cause(chan, cause);
        }
    }

    uct_efa_op_seal_pack(flow);
    ucs_queue_for_each_extract(op, &flow->tx.q->ops, order, 1) {
        if (op->chan != NULL) {
            op->chan->flags |= uct_efa_abort_has_data(op) ? UCT_EFA_CHAN_LOST :
                                                            0;
            uct_efa_abort_set_cause(op->chan, cause);
        }

        uct_efa_abort_op(op, uct_efa_cause_status(cause));
    }
}

static void uct_efa_abort_queue(ucs_queue_head_t *queue)
{
    uct_efa_op_t *op;

    ucs_queue_for_each_extract(op, queue, send, 1) {
        op->flags &= ~(UCT_EFA_OP_QUEUED | UCT_EFA_OP_WAITING);
        uct_efa_op_put(op);
    }
}

void uct_efa_abort_queues(uct_efa_flow_t *flow)
{
    uct_efa_abort_queue(&flow->tx.q->sendq);
    uct_efa_abort_queue(&flow->tx.q->waitq);
    uct_efa_abort_queue(&flow->tx.q->replyq);
}

void uct_efa_abort_detach(uct_efa_chan_t *chan)
{
    uct_efa_flow_t *flow = chan->flow;
    ucs_queue_iter_t iter;
    uct_efa_op_t *op;

    uct_efa_op_seal_pack(flow);
    ucs_queue_for_each_safe(op, iter, &flow->tx.q->ops, order) {
        if (op->chan != chan) {
            continue;
        }

        if (op->type == UCT_EFA_OP_GET) {
            ucs_queue_del_iter(&flow->tx.q->ops, iter);
            uct_efa_abort_op(op, UCS_ERR_CANCELED);
            continue;
        }

        if (op->type == UCT_EFA_OP_ATOMIC) {
            op->iov[0].buffer = NULL;
        } else if (!uct_efa_abort_copy(op)) {
            uct_efa_abort_warn(flow, "there is no memory to copy it to");
            uct_efa_owed_drop(flow, UCT_EFA_CAUSE_NO_MEMORY);
            uct_efa_abort_ops(chan, UCS_ERR_NO_MEMORY);
            return;
        }

        uct_efa_op_complete(op,
                            uct_efa_op_is_am(op) ? UCS_OK : UCS_ERR_CANCELED);
        op->flags &= ~UCT_EFA_OP_ZCOPY;
    }

    uct_efa_abort_resume(flow);
}
