/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_OP_H_
#define UCT_EFA_OP_H_

/* The life of an operation: queued, retired, reported and freed */

#include "efa_flow.h"

BEGIN_C_DECLS

/** With room for @a size bytes of data. Returns NULL if memory has run out. */
uct_efa_op_t *
uct_efa_op_alloc(uct_efa_flow_t *flow, uct_efa_op_type_t type, size_t size);


/** Put it behind all that was posted. @a chan is NULL for the core's own. */
void uct_efa_op_enqueue(uct_efa_op_t *op, uct_efa_chan_t *chan);


/** Take it off its send queue, if it is on one. */
void uct_efa_op_dequeue(uct_efa_op_t *op);


/** It no longer waits for a reply, if it did. */
void uct_efa_op_stop_reading(uct_efa_op_t *op);


/** Queue its completion, if it has one, for when its buffers are free. */
void uct_efa_op_complete(uct_efa_op_t *op, ucs_status_t status);


/** The link has returned one of its packets. */
void uct_efa_op_returned(uct_efa_op_t *op);


/** Call the owner for an operation that was just taken off 'done'. */
void uct_efa_op_report(uct_efa_op_t *op);


/** Free it, unless something still refers to it. */
void uct_efa_op_put(uct_efa_op_t *op);


/** Complete, in order, the operations that have finished. */
void uct_efa_op_retire(uct_efa_flow_t *flow);


/** Stop filling the flow's pack, and pay for it. */
void uct_efa_op_seal_pack(uct_efa_flow_t *flow);


/** Queue a flush or a fence, unless the last operation already serves. */
ucs_status_t uct_efa_op_barrier(uct_efa_flow_t *flow, uct_efa_chan_t *chan,
                                uct_efa_op_type_t type, void *comp);


/** Drop a reference to a channel; the last one frees it. */
void uct_efa_chan_put(uct_efa_chan_t *chan);


static UCS_F_ALWAYS_INLINE int uct_efa_op_is_am(const uct_efa_op_t *op)
{
    return op->type <= UCT_EFA_OP_AM_PACK;
}


static UCS_F_ALWAYS_INLINE int uct_efa_op_is_put(const uct_efa_op_t *op)
{
    return (op->type == UCT_EFA_OP_PUT) || (op->type == UCT_EFA_OP_PUT_PACK);
}


static UCS_F_ALWAYS_INLINE int uct_efa_op_is_read(const uct_efa_op_t *op)
{
    return (op->type == UCT_EFA_OP_GET) || (op->type == UCT_EFA_OP_ATOMIC);
}


static UCS_F_ALWAYS_INLINE int uct_efa_op_is_barrier(const uct_efa_op_t *op)
{
    return op->type >= UCT_EFA_OP_FLUSH;
}


/** Whether some of it has yet to be sent, acknowledged or answered. */
static UCS_F_ALWAYS_INLINE int uct_efa_op_is_underway(const uct_efa_op_t *op)
{
    return (op->packets > 0) ||
           (op->flags & (UCT_EFA_OP_QUEUED | UCT_EFA_OP_READING));
}


/** Whether it carries data of which the user has been told that it is sent. */
static UCS_F_ALWAYS_INLINE int uct_efa_op_is_owed(const uct_efa_op_t *op)
{
    return !(op->flags & (UCT_EFA_OP_ZCOPY | UCT_EFA_OP_ABORTED)) &&
           (uct_efa_op_is_am(op) || uct_efa_op_is_put(op) ||
            ((op->type == UCT_EFA_OP_ATOMIC) && (op->iov[0].buffer == NULL)));
}


/** Make @a length bytes of its own data the payload. */
static UCS_F_ALWAYS_INLINE void
uct_efa_op_set_inline(uct_efa_op_t *op, size_t length)
{
    op->length        = length;
    op->iov_count     = 1;
    op->iov[0].buffer = op->data;
    op->iov[0].length = length;
    op->iov[0].lkey   = UCT_EFA_LINK_NO_KEY;
}

END_C_DECLS

#endif
