/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_OP_H_
#define UCT_EFA_OP_H_

/* An operation's memory, and its completion */

#include "efa_quota.h"

BEGIN_C_DECLS

/** With room for @a size bytes of data. Returns NULL if memory has run out. */
uct_efa_op_t *
uct_efa_op_alloc(uct_efa_send_t *send, uct_efa_op_type_t type, size_t size);


/**
 * The same, with that room in 'iov'. It is in registered memory if the link has any to
 * lend, so that the link need not copy the data again.
 */
uct_efa_op_t *uct_efa_op_alloc_packed(uct_efa_send_t *send,
                                      uct_efa_op_type_t type, size_t size);


/** Free the operation, unless a queue, a packet or its completion still needs it. */
void uct_efa_op_put(uct_efa_op_t *op);


/** Queue the operation's completion, if it has one, for when its buffers are free. */
void uct_efa_op_complete(uct_efa_op_t *op, ucs_status_t status);


/** Queue a completion with no operation, behind all those of @a chan, which may be NULL. */
ucs_status_t uct_efa_op_complete_last(uct_efa_send_t *send,
                                      uct_efa_chan_t *chan, void *comp);


/** The link has returned one of the operation's packets. */
void uct_efa_op_returned(uct_efa_op_t *op);


/** Call the user for the first operation in 'completions'. */
void uct_efa_op_report_next(ucs_queue_head_t *completions);


/** Call the user for every completion of the channel that is due. */
void uct_efa_op_report_all(uct_efa_chan_t *chan);


static UCS_F_ALWAYS_INLINE int uct_efa_op_is_am(const uct_efa_op_t *op)
{
    return (op->type == UCT_EFA_OP_AM) || (op->type == UCT_EFA_OP_AM_BUNDLE);
}


static UCS_F_ALWAYS_INLINE int uct_efa_op_is_put(const uct_efa_op_t *op)
{
    return (op->type == UCT_EFA_OP_PUT) || (op->type == UCT_EFA_OP_PUT_BUNDLE);
}


static UCS_F_ALWAYS_INLINE int uct_efa_op_is_read(const uct_efa_op_t *op)
{
    return (op->type == UCT_EFA_OP_GET) || (op->type == UCT_EFA_OP_ATOMIC);
}


static UCS_F_ALWAYS_INLINE int uct_efa_op_is_barrier(const uct_efa_op_t *op)
{
    return (op->type == UCT_EFA_OP_FLUSH) || (op->type == UCT_EFA_OP_FENCE);
}


static UCS_F_ALWAYS_INLINE int uct_efa_op_has_data(const uct_efa_op_t *op)
{
    return !uct_efa_op_is_barrier(op) && (op->type != UCT_EFA_OP_CHECK);
}


/** Whether some of the operation has yet to be segmented. */
static UCS_F_ALWAYS_INLINE int uct_efa_op_is_queued(const uct_efa_op_t *op)
{
    return (op->state != UCT_EFA_OP_UNQUEUED) &&
           (op->state != UCT_EFA_OP_READING);
}


/** Whether some of the operation has yet to be sent, acknowledged or answered. */
static UCS_F_ALWAYS_INLINE int uct_efa_op_is_underway(const uct_efa_op_t *op)
{
    return (op->packets > 0) || (op->state != UCT_EFA_OP_UNQUEUED);
}


/** Whether the operation carries data of which the user has been told that it is sent. */
static UCS_F_ALWAYS_INLINE int uct_efa_op_is_owed(const uct_efa_op_t *op)
{
    return !(op->flags & (UCT_EFA_OP_ZCOPY | UCT_EFA_OP_ABORTED)) &&
           (uct_efa_op_is_am(op) || uct_efa_op_is_put(op) ||
            ((op->type == UCT_EFA_OP_ATOMIC) && (op->iov[0].buffer == NULL)));
}


/** Make @a length bytes of the operation's own data its payload. */
static UCS_F_ALWAYS_INLINE void
uct_efa_op_set_inline(uct_efa_op_t *op, size_t length)
{
    op->length    = length;
    op->iov_count = 1;
    op->iov[0]    = uct_efa_span_host(op->data, length);
}


/** Have the operation count for the channel until it is reported. */
static UCS_F_ALWAYS_INLINE void
uct_efa_op_bind(uct_efa_op_t *op, uct_efa_chan_t *chan)
{
    op->chan = chan;
    uct_efa_notify_hold(chan);
}


/** Have the channel's copied puts wait until this put has been reported. */
static UCS_F_ALWAYS_INLINE void uct_efa_op_set_last_put(uct_efa_op_t *op)
{
    op->chan->last_put = op;
}


/** A packet, or a caller that needs the operation to last, refers to it. */
static UCS_F_ALWAYS_INLINE void uct_efa_op_pin(uct_efa_op_t *op)
{
    ++op->packets;
}


static UCS_F_ALWAYS_INLINE void uct_efa_op_unpin(uct_efa_op_t *op)
{
    ucs_assert(op->packets > 0);
    if (--op->packets == 0) {
        uct_efa_op_put(op);
    }
}


/** The link holds one more of the operation's packets. */
static UCS_F_ALWAYS_INLINE void uct_efa_op_posted(uct_efa_op_t *op)
{
    ++op->posted;
}

END_C_DECLS

#endif
