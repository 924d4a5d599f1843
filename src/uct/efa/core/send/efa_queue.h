/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_QUEUE_H_
#define UCT_EFA_QUEUE_H_

/* The queues of operations: from posting, through segmenting, until each retires in the
 * order in which it was posted */

#include "efa_board.h"

BEGIN_C_DECLS

void uct_efa_queue_init(uct_efa_send_t *send);


/** Drop what is queued, for a new epoch. No operation is outstanding any more. */
void uct_efa_queue_restart(uct_efa_send_t *send);


/** Put the operation behind all that was posted. @a chan is NULL for the core's own. */
void uct_efa_queue_post(uct_efa_op_t *op, uct_efa_chan_t *chan);


/** As uct_efa_queue_post(), for a bundle that the caller goes on filling. */
void uct_efa_queue_open_bundle(uct_efa_op_t *op, uct_efa_chan_t *chan);


/** Stop filling the bundle, if there is one, and pay for it. */
void uct_efa_queue_close_bundle(uct_efa_send_t *send);


/** Queue a flush or a fence, unless the last operation already serves as one. */
ucs_status_t uct_efa_queue_barrier(uct_efa_send_t *send, uct_efa_chan_t *chan,
                                   uct_efa_op_type_t type, void *comp);


/** Move an operation to the end of the queue for @a state, from any other or none. */
void uct_efa_queue_move(uct_efa_op_t *op, uct_efa_op_state_t state);


/** Complete, in order, the operations that have finished. */
void uct_efa_queue_retire(uct_efa_send_t *send);


/** Take an operation out of 'ops', where @a iter points to it, and complete it. */
void uct_efa_queue_end(ucs_queue_iter_t iter, ucs_status_t status);


const char *uct_efa_queue_check(uct_efa_send_t *send);


/** Say whether a flush of the whole core must wait for this connection. */
static UCS_F_ALWAYS_INLINE void
uct_efa_queue_set_busy(uct_efa_send_t *send, int is_busy)
{
    if (is_busy && !send->queue.is_busy) {
        ucs_list_add_tail(&send->sender->busy, &send->queue.busy);
        send->queue.is_busy = 1;
    } else if (!is_busy && send->queue.is_busy) {
        ucs_list_del(&send->queue.busy);
        send->queue.is_busy = 0;
    }
}


/** The operation at the head of @a queue has been segmented to its end. */
static UCS_F_ALWAYS_INLINE void
uct_efa_queue_pop(ucs_queue_head_t *queue, uct_efa_op_t *op)
{
    ucs_assert(queue->head == &op->queue);
    ucs_queue_pull_non_empty(queue);
    op->state = UCT_EFA_OP_UNQUEUED;
}


/** Bring the operation at @a iter to the head of 'urgentq'. */
static UCS_F_ALWAYS_INLINE void
uct_efa_queue_promote(uct_efa_send_t *send, ucs_queue_iter_t iter)
{
    ucs_queue_elem_t *elem = *iter;

    ucs_queue_del_iter(&send->queue.urgentq, iter);
    ucs_queue_push_head(&send->queue.urgentq, elem);
}


/** The connection gets its turn on the link. */
static UCS_F_ALWAYS_INLINE void uct_efa_queue_begin_turn(uct_efa_send_t *send)
{
    send->queue.new_bytes   = 0;
    send->queue.fills_batch = 0;
}

END_C_DECLS

#endif
