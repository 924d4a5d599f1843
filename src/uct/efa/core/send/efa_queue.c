/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_queue.h"

/* What a packet's headers add to a batch, near enough */
#define UCT_EFA_QUEUE_PKT_OVERHEAD 24


void uct_efa_queue_init(uct_efa_send_t *send)
{
    ucs_queue_head_init(&send->queue.ops);
    ucs_queue_head_init(&send->queue.sendq);
    ucs_queue_head_init(&send->queue.blockedq);
    ucs_queue_head_init(&send->queue.urgentq);
    ucs_queue_head_init(&send->queue.reads);
}

static void uct_efa_queue_drop(ucs_queue_head_t *queue)
{
    uct_efa_op_t *op;

    while (!ucs_queue_is_empty(queue)) {
        op = ucs_queue_head_elem_non_empty(queue, uct_efa_op_t, queue);
        uct_efa_queue_pop(queue, op);
        uct_efa_op_put(op);
    }
}

void uct_efa_queue_restart(uct_efa_send_t *send)
{
    ucs_assert(ucs_queue_is_empty(&send->queue.ops));

    uct_efa_queue_drop(&send->queue.sendq);
    uct_efa_queue_drop(&send->queue.blockedq);
    uct_efa_queue_drop(&send->queue.urgentq);
    uct_efa_queue_set_busy(send, 0);
    uct_efa_queue_begin_turn(send);
}

static void uct_efa_queue_count_bytes(uct_efa_send_t *send, size_t length)
{
    size_t limit = send->env->link->attr.burst_bytes;
    size_t size  = ucs_max(length + UCT_EFA_QUEUE_PKT_OVERHEAD, limit / 64);

    /* The batch is full when another operation of the same size would not fit */
    send->queue.new_bytes += ucs_min(size, limit);
    if ((send->queue.new_bytes + size) > limit) {
        send->queue.fills_batch = 1;
    }
}

void uct_efa_queue_close_bundle(uct_efa_send_t *send)
{
    uct_efa_op_t *op = send->queue.bundle;

    if (op == NULL) {
        return;
    }

    send->queue.bundle = NULL;
    uct_efa_op_set_inline(op, op->length);
    uct_efa_queue_count_bytes(send, op->length);
    if (op->type == UCT_EFA_OP_AM_BUNDLE) {
        uct_efa_quota_spend(send, op->length);
    }
}

void uct_efa_queue_post(uct_efa_op_t *op, uct_efa_chan_t *chan)
{
    uct_efa_send_t *send = op->send;

    uct_efa_queue_close_bundle(send);
    if (op->length > 0) {
        uct_efa_queue_count_bytes(send, op->length);
    }

    if (op->type == UCT_EFA_OP_AM) {
        uct_efa_quota_spend(send, op->length);
    }

    if (chan != NULL) {
        uct_efa_op_bind(op, chan);
    }

    send->queue.put_count += uct_efa_op_is_put(op);
    op->put_count = send->queue.put_count;
    op->state     = UCT_EFA_OP_QUEUED;
    op->flags |= UCT_EFA_OP_OUTSTANDING;
    ucs_queue_push(&send->queue.ops, &op->order);
    ucs_queue_push(&send->queue.sendq, &op->queue);
    uct_efa_queue_set_busy(send, 1);
    uct_efa_send_wake(send);
}

void uct_efa_queue_open_bundle(uct_efa_op_t *op, uct_efa_chan_t *chan)
{
    uct_efa_queue_post(op, chan);
    op->send->queue.bundle = op;
}

static ucs_queue_head_t *
uct_efa_queue_for(uct_efa_send_t *send, uct_efa_op_state_t state)
{
    switch (state) {
    case UCT_EFA_OP_QUEUED:
        return &send->queue.sendq;
    case UCT_EFA_OP_BLOCKED:
        return &send->queue.blockedq;
    case UCT_EFA_OP_URGENT:
        return &send->queue.urgentq;
    default:
        return &send->queue.reads;
    }
}

void uct_efa_queue_move(uct_efa_op_t *op, uct_efa_op_state_t state)
{
    uct_efa_send_t *send = op->send;

    if (op->state != UCT_EFA_OP_UNQUEUED) {
        ucs_queue_remove(uct_efa_queue_for(send, op->state), &op->queue);
    }

    /* Another read may have waited for its place */
    if (op->state == UCT_EFA_OP_READING) {
        --send->queue.read_count;
        if (uct_efa_send_has_backlog(send)) {
            uct_efa_send_wake(send);
        }
    }

    op->state = state;
    if (state != UCT_EFA_OP_UNQUEUED) {
        ucs_queue_push(uct_efa_queue_for(send, state), &op->queue);
        send->queue.read_count += (state == UCT_EFA_OP_READING);
    }
}

static UCS_F_ALWAYS_INLINE void
uct_efa_queue_complete(uct_efa_op_t *op, ucs_status_t status)
{
    op->flags &= ~UCT_EFA_OP_OUTSTANDING;
    uct_efa_op_complete(op, status);
    uct_efa_op_put(op);
}

void uct_efa_queue_end(ucs_queue_iter_t iter, ucs_status_t status)
{
    uct_efa_op_t *op = ucs_container_of(*iter, uct_efa_op_t, order);

    ucs_queue_del_iter(&op->send->queue.ops, iter);
    uct_efa_queue_complete(op, status);
}

static int uct_efa_queue_is_finished(const uct_efa_op_t *op)
{
    if (uct_efa_op_is_barrier(op)) {
        return !uct_efa_send_is_unconfirmed(op->send) ||
               UCT_EFA_MUTANT(early_flush);
    }

    return !uct_efa_op_is_underway(op);
}

void uct_efa_queue_retire(uct_efa_send_t *send)
{
    ucs_queue_head_t *ops = &send->queue.ops;
    uct_efa_op_t *op;

    while (!ucs_queue_is_empty(ops)) {
        op = ucs_queue_head_elem_non_empty(ops, uct_efa_op_t, order);
        if (!uct_efa_queue_is_finished(op)) {
            return;
        }

        ucs_queue_pull_non_empty(ops);
        if (uct_efa_op_is_am(op)) {
            uct_efa_board_retired(send, op->psn + 1);
        } else if (op->state != UCT_EFA_OP_UNQUEUED) {
            /* A barrier, which has held back what is behind it */
            uct_efa_queue_move(op, UCT_EFA_OP_UNQUEUED);
            uct_efa_send_wake(send);
        }

        ++send->sender->retire_count;
        uct_efa_queue_complete(op, UCS_OK);
    }

    if (!uct_efa_send_is_unconfirmed(send)) {
        uct_efa_queue_set_busy(send, 0);
    }
}

ucs_status_t uct_efa_queue_barrier(uct_efa_send_t *send, uct_efa_chan_t *chan,
                                   uct_efa_op_type_t type, void *comp)
{
    uct_efa_op_t *op;

    if ((comp == NULL) && !ucs_queue_is_empty(&send->queue.ops)) {
        op = ucs_queue_tail_elem_non_empty(&send->queue.ops, uct_efa_op_t,
                                           order);

        /* Another channel's fence goes away if that channel is cancelled */
        if ((type == UCT_EFA_OP_FLUSH) ?
                    uct_efa_op_is_barrier(op) :
                    ((op->type == type) && (op->chan == chan))) {
            return UCS_OK;
        }
    }

    op = uct_efa_op_alloc(send, type, 0);
    if (op == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    op->comp = comp;
    uct_efa_queue_post(op, chan);
    uct_efa_queue_retire(send);
    return UCS_OK;
}

const char *uct_efa_queue_check(uct_efa_send_t *send)
{
    uct_efa_op_t *bundle = send->queue.bundle;
    uct_efa_op_state_t state;
    uct_efa_op_t *op;

    for (state = UCT_EFA_OP_QUEUED; state <= UCT_EFA_OP_READING; ++state) {
        ucs_queue_for_each(op, uct_efa_queue_for(send, state), queue) {
            UCT_EFA_INVARIANT(op->state == state);
            UCT_EFA_INVARIANT((op->flags &
                               (UCT_EFA_OP_OUTSTANDING | UCT_EFA_OP_ABORTED)) ||
                              (op->type == UCT_EFA_OP_REPLY));
        }
    }

    ucs_queue_for_each(op, &send->queue.ops, order) {
        UCT_EFA_INVARIANT(
                (op->flags & (UCT_EFA_OP_OUTSTANDING | UCT_EFA_OP_ABORTED)) ==
                UCT_EFA_OP_OUTSTANDING);
        UCT_EFA_INVARIANT(op->posted <= op->packets);
    }

    UCT_EFA_INVARIANT(send->queue.read_count ==
                      ucs_queue_length(&send->queue.reads));
    UCT_EFA_INVARIANT(ucs_queue_is_empty(&send->queue.ops) ||
                      send->queue.is_busy);
    UCT_EFA_INVARIANT((bundle == NULL) ||
                      ucs_queue_is_tail(&send->queue.sendq, &bundle->queue));
    return NULL;
}
