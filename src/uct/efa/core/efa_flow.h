/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_FLOW_H_
#define UCT_EFA_FLOW_H_

/* The life of a flow: finding it, its epochs, its failure and its end */

#include "efa_types.h"

BEGIN_C_DECLS

/** Find the flow to an interface, or create it. */
ucs_status_t uct_efa_flow_get(uct_efa_proto_t *proto, uint64_t peer_id,
                              const uct_efa_link_addr_t *addr,
                              uct_efa_flow_t **flow_p);


/**
 * Find or create the flow that a hello belongs to, and follow the peer into a
 * new epoch.
 *
 * @return NULL if the packet was dropped, and counted.
 */
uct_efa_flow_t *uct_efa_flow_greet(uct_efa_proto_t *proto,
                                   const uct_efa_hdr_t *hdr,
                                   const uct_efa_hello_t *hello);


/**
 * Give up on all that is being sent, fail the channels, and start a new epoch
 * for later ones.
 */
void uct_efa_flow_fail(uct_efa_flow_t *flow, uct_efa_cause_t cause);


/** A packet that will not come again was dropped: fail both ends of the flow. */
void uct_efa_flow_break(uct_efa_flow_t *flow);


/** The peer has closed, or has answered our own close. */
void uct_efa_flow_set_closed(uct_efa_flow_t *flow);


/** Let go of the link's resources, if the flow is closed and unused. */
void uct_efa_flow_trim(uct_efa_flow_t *flow);


/** Free the flow if it has no channel left, and has never carried a packet. */
void uct_efa_flow_drop_unused(uct_efa_flow_t *flow);


/** If the peer is known, have it answer, which shows that it has our last ack. */
void uct_efa_flow_ping(uct_efa_flow_t *flow);


/** Tell the peer that this interface is closing, after all that is queued. */
void uct_efa_flow_close(uct_efa_flow_t *flow);


/** Forget flows that have been closed or dead for long enough. */
void uct_efa_flow_expire(uct_efa_proto_t *proto);


/** Release what does not come from a pool, as the core is destroyed. */
void uct_efa_flow_abandon(uct_efa_flow_t *flow);


uint64_t uct_efa_random(uct_efa_proto_t *proto);


static UCS_F_ALWAYS_INLINE uct_efa_flow_t *
uct_efa_flow_find(uct_efa_proto_t *proto, uint32_t id)
{
    if (ucs_unlikely((proto->last_flow == NULL) ||
                     (proto->last_flow->id != id))) {
        proto->last_flow = UCT_EFA_INDEX_FIND(uct_efa_flow_id,
                                              &proto->by_flow_id, &id,
                                              uct_efa_flow_t, id);
    }

    return proto->last_flow;
}


/** Put the flow on the list of the core that @a flag stands for. */
static UCS_F_ALWAYS_INLINE void
uct_efa_flow_enlist(uct_efa_flow_t *flow, uint32_t flag, ucs_list_link_t *head,
                    ucs_list_link_t *link)
{
    if (!(flow->flags & flag)) {
        flow->flags |= flag;
        ucs_list_add_tail(head, link);
    }
}


static UCS_F_ALWAYS_INLINE void
uct_efa_flow_delist(uct_efa_flow_t *flow, uint32_t flag, ucs_list_link_t *link)
{
    if (flow->flags & flag) {
        flow->flags &= ~flag;
        ucs_list_del(link);
    }
}


/** Tell the link whether any channel uses the peer. */
static UCS_F_ALWAYS_INLINE void uct_efa_flow_mark_spare(uct_efa_flow_t *flow)
{
    if (flow->peer != NULL) {
        flow->peer->is_spare = ucs_list_is_empty(&flow->chans);
    }
}


/** Have the next transmit look at the flow, with these flags set. */
static UCS_F_ALWAYS_INLINE void
uct_efa_flow_schedule(uct_efa_flow_t *flow, uint32_t flags)
{
    flow->flags |= flags;
    uct_efa_flow_enlist(flow, UCT_EFA_FLOW_READY, &flow->proto->ready,
                        &flow->ready);
}


/** Have the flow's timers looked at by @a when. */
static UCS_F_ALWAYS_INLINE void
uct_efa_flow_arm(uct_efa_flow_t *flow, uint64_t when)
{
    uct_efa_proto_t *proto = flow->proto;

    uct_efa_flow_enlist(flow, UCT_EFA_FLOW_TIMED, &proto->timed, &flow->timed);
    if (when < proto->deadline) {
        proto->deadline = when;
    }
}


/**
 * Whether an event of the flow that has found no memory may wait for some. The
 * link is not read meanwhile, so this ends before other peers would time out.
 */
static UCS_F_ALWAYS_INLINE int
uct_efa_flow_may_stall(const uct_efa_flow_t *flow)
{
    const uct_efa_proto_t *proto = flow->proto;

    return (proto->input.stalled_at == 0) ||
           ((proto->now - proto->input.stalled_at) <
            (proto->params.timeout / 2));
}


/** Whether we are waiting for the peer, so that its silence counts. */
static UCS_F_ALWAYS_INLINE int uct_efa_flow_is_unanswered(uct_efa_flow_t *flow)
{
    return !ucs_list_is_empty(&flow->tx.q->packets) ||
           (flow->tx.owed_psn != flow->tx.acked_psn) ||
           ((flow->tx.direct_count > 0) &&
            (flow->tx.next_psn != flow->tx.acked_psn));
}


/** Any other acknowledgement is from an earlier epoch, or has been overtaken. */
static UCS_F_ALWAYS_INLINE int
uct_efa_flow_is_ack_current(const uct_efa_flow_t *flow, uint32_t ack)
{
    return (ack - flow->tx.acked_psn) <=
           (flow->tx.next_psn - flow->tx.acked_psn);
}


/** Whether messages, of any channel, were retired but are not confirmed. */
static UCS_F_ALWAYS_INLINE int
uct_efa_flow_is_in_doubt(const uct_efa_flow_t *flow)
{
    return ucs_test_all_flags(flow->flags,
                              UCT_EFA_FLOW_UNCONFIRMED | UCT_EFA_FLOW_BUSY);
}


/** Whether any operation has yet to be cut into packets. */
static UCS_F_ALWAYS_INLINE int uct_efa_flow_has_uncut(uct_efa_flow_t *flow)
{
    return !ucs_queue_is_empty(&flow->tx.q->sendq) ||
           !ucs_queue_is_empty(&flow->tx.q->waitq) ||
           !ucs_queue_is_empty(&flow->tx.q->replyq);
}


/** Whether anything waits to be sent, or to be sent again. */
static UCS_F_ALWAYS_INLINE int uct_efa_flow_has_backlog(uct_efa_flow_t *flow)
{
    return uct_efa_flow_has_uncut(flow) ||
           !ucs_list_is_empty(&flow->tx.q->unsent);
}


/** Room in a packet, after the headers that every packet now has. */
static UCS_F_ALWAYS_INLINE size_t uct_efa_flow_room(const uct_efa_flow_t *flow)
{
    return flow->mtu - sizeof(uct_efa_hdr_t) -
           ((flow->flags & UCT_EFA_FLOW_HELLO) ? sizeof(uct_efa_hello_t) : 0);
}

END_C_DECLS

#endif
