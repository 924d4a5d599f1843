/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_CREDIT_H_
#define UCT_EFA_CREDIT_H_

/* Flow control. Credit bounds the messages that a receiver may have to keep;
 * room bounds what a sender keeps; the window bounds what is in flight. */

#include "efa_flow.h"

BEGIN_C_DECLS

/* Room: what one flow, and all flows together, may have outstanding */
#define UCT_EFA_FLOW_MAX_OPS    1024
#define UCT_EFA_FLOW_MAX_BYTES  (4 * UCS_MBYTE)
#define UCT_EFA_PROTO_MAX_BYTES (64 * UCS_MBYTE)


void uct_efa_credit_init(uct_efa_proto_t *proto);


/* The sender's side */

/** A message has found no credit. */
void uct_efa_credit_stall(uct_efa_flow_t *flow);


/** The credit left may have grown. */
void uct_efa_credit_received(uct_efa_flow_t *flow);


void uct_efa_credit_wake_all(uct_efa_flow_t *flow);


/** Spend all credit beyond the allowance, and return how much that was. */
uint16_t uct_efa_credit_give_back(uct_efa_flow_t *flow);


/* The receiver's side */

/** The peer has run out: lend it more, if the pool allows. */
void uct_efa_credit_lend(uct_efa_flow_t *flow);


/** The peer has given back @a units. */
void uct_efa_credit_repaid(uct_efa_flow_t *flow, uint16_t units);


/** The owner has taken a message that cost @a units. */
void uct_efa_credit_free(uct_efa_flow_t *flow, uint16_t units);


/** Whether the peer has spent more than a sender may. */
int uct_efa_credit_is_overrun(const uct_efa_flow_t *flow);


/** Stop counting the loan of a peer that has failed, until it asks for more. */
void uct_efa_credit_write_off(uct_efa_flow_t *flow);


/** Start afresh, and return the loan to the pool. */
void uct_efa_credit_reset(uct_efa_flow_t *flow);


/** The peer is sending enough to count among those that share the link. */
void uct_efa_credit_count_sender(uct_efa_flow_t *flow);


/** KiB that each such sender may have in flight. */
uint16_t uct_efa_credit_window(const uct_efa_flow_t *flow);


static UCS_F_ALWAYS_INLINE int uct_efa_credit_left(const uct_efa_flow_t *flow)
{
    return (int16_t)(flow->tx.credit_limit - flow->tx.credit_spent);
}


static UCS_F_ALWAYS_INLINE uint16_t
uct_efa_credit_limit(const uct_efa_flow_t *flow)
{
    return flow->rx.credit_freed + UCT_EFA_CREDIT_ALLOWANCE +
           flow->rx.credit_loan;
}


/* A flow with nothing outstanding always has room. So dead peers cannot starve
 * the others, and a flow that waits is always woken by its own operations. */
static UCS_F_ALWAYS_INLINE int
uct_efa_credit_has_room(const uct_efa_flow_t *flow)
{
    return (flow->op_count == 0) ||
           ((flow->op_count < UCT_EFA_FLOW_MAX_OPS) &&
            (flow->op_bytes < UCT_EFA_FLOW_MAX_BYTES) &&
            (flow->proto->op_bytes < UCT_EFA_PROTO_MAX_BYTES));
}


static UCS_F_ALWAYS_INLINE ucs_status_t
uct_efa_chan_take_room(uct_efa_chan_t *chan)
{
    if (ucs_likely(uct_efa_credit_has_room(chan->flow))) {
        return UCS_OK;
    }

    chan->flags |= UCT_EFA_CHAN_NO_ROOM;
    return UCS_ERR_NO_RESOURCE;
}


/** Resume the channels that wait, if there is room. */
static UCS_F_ALWAYS_INLINE void uct_efa_credit_wake(uct_efa_flow_t *flow)
{
    if (ucs_unlikely(flow->flags & UCT_EFA_FLOW_WAITERS) &&
        uct_efa_credit_has_room(flow)) {
        uct_efa_credit_wake_all(flow);
    }
}


static UCS_F_ALWAYS_INLINE int
uct_efa_chan_is_unreported(const uct_efa_chan_t *chan)
{
    return (chan->cause != UCT_EFA_CAUSE_NONE) &&
           !(chan->flags & (UCT_EFA_CHAN_REPORTED | UCT_EFA_CHAN_ORPHAN));
}


/** Queue the channel for uct_efa_proto_dispatch(). */
static UCS_F_ALWAYS_INLINE void uct_efa_chan_notify(uct_efa_chan_t *chan)
{
    chan->flags &= ~(UCT_EFA_CHAN_WAITING | UCT_EFA_CHAN_NO_ROOM);
    if (!(chan->flags & UCT_EFA_CHAN_EVENT)) {
        chan->flags |= UCT_EFA_CHAN_EVENT;
        ucs_list_add_tail(&chan->flow->proto->events, &chan->event);
    }
}

END_C_DECLS

#endif
