/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_abort.h"
#include "efa_owed.h"


static uct_efa_op_t *uct_efa_abort_op_at(ucs_queue_iter_t iter)
{
    return ucs_container_of(*iter, uct_efa_op_t, order);
}

static int uct_efa_abort_gather(const uct_efa_op_t *op, void *dest)
{
    const uct_efa_span_t *span;

    for (span = op->iov; span < (op->iov + op->iov_count); ++span) {
        if (!uct_efa_env_copy(op->send->env, span, 0, dest, span->length,
                              UCT_EFA_SPAN_READ)) {
            return 0;
        }

        dest = UCS_PTR_BYTE_OFFSET(dest, span->length);
    }

    return 1;
}

/* Replace the user's buffers with a copy. Returns why that could not be done. */
static uct_efa_cause_t uct_efa_abort_copy(uct_efa_op_t *op)
{
    size_t length = op->length - op->head_length;
    void *copy;

    if (!(op->flags & UCT_EFA_OP_ZCOPY) || (op->flags & UCT_EFA_OP_HEAP) ||
        !uct_efa_op_is_underway(op)) {
        return UCT_EFA_CAUSE_NONE;
    }

    copy = uct_efa_heap_alloc(&op->send->env->pools, length);
    if (copy == NULL) {
        return UCT_EFA_CAUSE_NO_MEMORY;
    }

    if (!uct_efa_abort_gather(op, copy)) {
        uct_efa_heap_free(copy);
        return UCT_EFA_CAUSE_LOCAL_FAULT;
    }

    /* The device does not know the copy. A request that it has already stays native. */
    if (uct_efa_op_is_queued(op)) {
        op->flags &= ~UCT_EFA_OP_NATIVE;
    }

    op->flags |= UCT_EFA_OP_HEAP;
    op->iov_count = 1;
    op->iov[0]    = uct_efa_span_host(copy, length);
    return UCT_EFA_CAUSE_NONE;
}

/* End the operation at @a iter. Packets that it already has are resent as no-ops,
 * unless it is spared. */
static void uct_efa_abort_op(ucs_queue_iter_t iter, ucs_status_t status)
{
    uct_efa_op_t *op = uct_efa_abort_op_at(iter);

    /* The peer can deliver nothing past a message that it has only in part */
    if (uct_efa_op_is_am(op) && (op->flags & UCT_EFA_OP_STARTED)) {
        op->flags |= UCT_EFA_OP_SPARED;
    }

    if (uct_efa_op_is_am(op) && !(op->flags & UCT_EFA_OP_SPARED)) {
        uct_efa_quota_refund(op->send, op->length);
    }

    if (!(op->flags & UCT_EFA_OP_SPARED) || (op->state == UCT_EFA_OP_READING)) {
        uct_efa_queue_move(op, UCT_EFA_OP_UNQUEUED);
    }

    op->flags |= UCT_EFA_OP_ABORTED;
    uct_efa_queue_end(iter, status);
}

static uct_efa_cause_t uct_efa_abort_copy_started(uct_efa_chan_t *chan)
{
    uct_efa_cause_t cause;
    uct_efa_op_t *op;

    ucs_queue_for_each(op, &chan->send->queue.ops, order) {
        if ((op->chan == chan) && uct_efa_op_is_am(op) &&
            (op->flags & UCT_EFA_OP_STARTED) &&
            ((cause = uct_efa_abort_copy(op)) != UCT_EFA_CAUSE_NONE)) {
            return cause;
        }
    }

    return UCT_EFA_CAUSE_NONE;
}

/* Programs force an endpoint closed as soon as their sends have completed, so those
 * are still sent. But not behind a write that is given up, which they may announce,
 * nor behind a gap among the messages, nor behind a fence. */
static void uct_efa_abort_spare_completed(uct_efa_chan_t *chan)
{
    uct_efa_op_t *op;

    ucs_queue_for_each(op, &chan->send->queue.ops, order) {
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

static void uct_efa_abort_resume(uct_efa_send_t *send)
{
    uct_efa_queue_retire(send);
    uct_efa_quota_review(send);
    uct_efa_send_wake(send);
}

/* Packets of aborted puts may still land, so later flushes and fences wait until each
 * is accounted for. A flush of the whole core does not, as the usual reason to cancel
 * is that the peer is not answering. */
static void uct_efa_abort_account(uct_efa_chan_t *chan)
{
    uct_efa_send_t *send = chan->send;
    int is_all_its_own   = !uct_efa_send_is_unconfirmed(send) ||
                         (ucs_list_is_only(&send->chans.list, &chan->list) &&
                          !uct_efa_notify_has_orphans(send));

    uct_efa_board_confirm_all(send);
    if (ucs_queue_is_empty(&send->queue.ops) && is_all_its_own) {
        uct_efa_queue_set_busy(send, 0);
    } else if (send->board.flags & UCT_EFA_BOARD_UNSOLICITED) {
        /* A flush may already have had its turn to ask for the acknowledgement */
        uct_efa_send_want(send, UCT_EFA_WANT_PING);
    }
}

static uct_efa_cause_t uct_efa_abort_ops(uct_efa_chan_t *chan,
                                         ucs_status_t status,
                                         int spares_completed)
{
    uct_efa_send_t *send  = chan->send;
    ucs_queue_head_t *ops = &send->queue.ops;
    ucs_queue_iter_t iter = ucs_queue_iter_begin(ops);
    uct_efa_cause_t cause;

    uct_efa_queue_close_bundle(send);
    cause = uct_efa_abort_copy_started(chan);
    if (cause != UCT_EFA_CAUSE_NONE) {
        return cause;
    }

    if (spares_completed) {
        uct_efa_abort_spare_completed(chan);
    }

    uct_efa_notify_hold(chan);
    while (!ucs_queue_iter_end(ops, iter)) {
        if (uct_efa_abort_op_at(iter)->chan == chan) {
            uct_efa_abort_op(iter, status);
        } else {
            iter = ucs_queue_iter_next(iter);
        }
    }

    uct_efa_abort_account(chan);
    uct_efa_notify_put(chan);
    uct_efa_abort_resume(send);
    return UCT_EFA_CAUSE_NONE;
}

uct_efa_cause_t uct_efa_abort_cancel(uct_efa_chan_t *chan)
{
    return uct_efa_abort_ops(chan, UCS_ERR_CANCELED,
                             chan->cause == UCT_EFA_CAUSE_NONE);
}

uct_efa_cause_t uct_efa_abort_chan(uct_efa_chan_t *chan, uct_efa_cause_t cause)
{
    if (chan->cause != UCT_EFA_CAUSE_NONE) {
        return UCT_EFA_CAUSE_NONE;
    }

    uct_efa_notify_fail(chan, cause, 1);
    return uct_efa_abort_ops(chan, uct_efa_cause_status(cause), 0);
}

uct_efa_cause_t uct_efa_abort_detach(uct_efa_chan_t *chan)
{
    uct_efa_send_t *send  = chan->send;
    ucs_queue_head_t *ops = &send->queue.ops;
    ucs_queue_iter_t iter = ucs_queue_iter_begin(ops);
    uct_efa_cause_t cause;
    uct_efa_op_t *op;

    uct_efa_queue_close_bundle(send);
    while (!ucs_queue_iter_end(ops, iter)) {
        op = uct_efa_abort_op_at(iter);
        if ((op->chan == chan) && (op->type == UCT_EFA_OP_GET)) {
            uct_efa_abort_op(iter, UCS_ERR_CANCELED);
            continue;
        }

        iter = ucs_queue_iter_next(iter);
        if (op->chan != chan) {
            continue;
        }

        if (op->type == UCT_EFA_OP_ATOMIC) {
            op->iov[0].buffer = NULL;
        } else if ((cause = uct_efa_abort_copy(op)) != UCT_EFA_CAUSE_NONE) {
            uct_efa_owed_warn(send, (cause == UCT_EFA_CAUSE_NO_MEMORY) ?
                                            "there is no memory to copy it to" :
                                            "the device cannot read it");
            uct_efa_owed_drop(send, cause);
            return uct_efa_abort_ops(chan, uct_efa_cause_status(cause), 0);
        }

        uct_efa_op_complete(op,
                            uct_efa_op_is_am(op) ? UCS_OK : UCS_ERR_CANCELED);
        op->flags &= ~UCT_EFA_OP_ZCOPY;
    }

    uct_efa_abort_resume(send);
    return UCT_EFA_CAUSE_NONE;
}

void uct_efa_abort_all(uct_efa_send_t *send, uct_efa_cause_t cause)
{
    int is_in_doubt = uct_efa_send_is_in_doubt(send) ||
                      (cause == UCT_EFA_CAUSE_NOT_KEPT);
    ucs_queue_iter_t head = ucs_queue_iter_begin(&send->queue.ops);
    uct_efa_chan_t *chan;
    uct_efa_op_t *op;

    /* An orderly close harms only the channels that have lost something */
    if ((cause != UCT_EFA_CAUSE_CLOSED) || is_in_doubt) {
        ucs_list_for_each(chan, &send->chans.list, list) {
            uct_efa_notify_fail(chan, cause, is_in_doubt);
        }
    }

    uct_efa_queue_close_bundle(send);
    while (!ucs_queue_is_empty(&send->queue.ops)) {
        op = uct_efa_abort_op_at(head);
        if (op->chan != NULL) {
            uct_efa_notify_fail(op->chan, cause, uct_efa_op_has_data(op));
        }

        uct_efa_abort_op(head, uct_efa_cause_status(cause));
    }
}
