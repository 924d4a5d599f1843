/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_owed.h"
#include "efa_cause.h"

/* A peer that had the data would have answered one of this many probes */
#define UCT_EFA_OWED_MAX_PROBES 8


/* A message retires when its own packets have arrived. It may then still wait at
 * the peer for an earlier packet; and a direct one retires before it leaves. */
static int uct_efa_owed_by_retired(uct_efa_flow_t *flow)
{
    ucs_list_link_t *packets = &flow->tx.q->packets;

    if (!uct_efa_flow_is_in_doubt(flow) ||
        !uct_efa_flow_is_ack_current(flow, flow->tx.retired_psn)) {
        return 0;
    }

    return (flow->tx.direct_count > 0) ||
           (!ucs_list_is_empty(packets) &&
            (uct_efa_psn_diff(
                     ucs_list_head(packets, uct_efa_pkt_t, by_psn)->psn,
                     flow->tx.retired_psn) < 0));
}

int uct_efa_owed_by(uct_efa_flow_t *flow)
{
    const uct_efa_op_t *op;

    ucs_queue_for_each(op, &flow->tx.q->ops, order) {
        if (uct_efa_op_is_owed(op)) {
            return 1;
        }
    }

    return uct_efa_owed_by_retired(flow);
}

/* A peer that has closed, or has ended with success, wants no more. One that is
 * merely gone may have taken everything, and then ended before it could say so. */
static int uct_efa_owed_is_excused(uct_efa_flow_t *flow, uct_efa_cause_t cause)
{
    if (!uct_efa_cause_is_gone(cause)) {
        return cause == UCT_EFA_CAUSE_CLOSED;
    }

    return flow->rx.is_exiting ||
           ((cause == UCT_EFA_CAUSE_GONE) && !uct_efa_flow_has_uncut(flow) &&
            (flow->tx.probes < UCT_EFA_OWED_MAX_PROBES));
}

void uct_efa_owed_drop(uct_efa_flow_t *flow, uct_efa_cause_t cause)
{
    uct_efa_proto_t *proto = flow->proto;

    if ((proto->first_loss.cause == UCT_EFA_CAUSE_NONE) &&
        !uct_efa_owed_is_excused(flow, cause) && uct_efa_owed_by(flow)) {
        proto->first_loss.cause = cause;
        proto->link->ops->peer_name(flow->peer, proto->first_loss.peer,
                                    sizeof(proto->first_loss.peer));
    }
}

int uct_efa_chan_has_debt(const uct_efa_chan_t *chan)
{
    return (chan->flow->proto->first_loss.cause != UCT_EFA_CAUSE_NONE) ||
           (chan->refs > 1) || uct_efa_owed_by(chan->flow);
}

int uct_efa_proto_owes_data(uct_efa_proto_t *proto)
{
    uct_efa_flow_t *flow;

    ucs_list_for_each(flow, &proto->busy, busy) {
        if (uct_efa_owed_by(flow)) {
            return 1;
        }
    }

    return 0;
}

int uct_efa_proto_has_lost_data(const uct_efa_proto_t *proto,
                                uct_efa_failure_t *failure)
{
    if (proto->first_loss.cause == UCT_EFA_CAUSE_NONE) {
        return 0;
    }

    uct_efa_cause_describe(proto, proto->first_loss.cause,
                           proto->first_loss.peer, failure);
    return 1;
}
