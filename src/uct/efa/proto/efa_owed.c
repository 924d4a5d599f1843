/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_owed.h"
#include "efa_cause.h"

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

void uct_efa_owed_drop(uct_efa_flow_t *flow, uct_efa_cause_t cause)
{
    uct_efa_proto_t *proto = flow->proto;

    /* A peer that has closed wants no more. One that is merely gone may have
     * taken everything, and then ended before it could say so. */
    if ((cause == UCT_EFA_CAUSE_CLOSED) || (cause == UCT_EFA_CAUSE_GONE) ||
        flow->has_untold_loss || !uct_efa_owed_by(flow)) {
        return;
    }

    flow->has_untold_loss = 1;
    if (proto->losses.count++ == 0) {
        proto->losses.cause = cause;
        proto->link->ops->peer_name(flow->peer, proto->losses.peer,
                                    sizeof(proto->losses.peer));
    }
}

void uct_efa_owed_told(uct_efa_flow_t *flow)
{
    flow->proto->losses.count -= flow->has_untold_loss;
    flow->has_untold_loss = 0;
}

int uct_efa_chan_has_debt(const uct_efa_chan_t *chan)
{
    return chan->flow->has_untold_loss || uct_efa_owed_by(chan->flow) ||
           (chan->refs > 1);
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

int uct_efa_proto_untold_loss(const uct_efa_proto_t *proto,
                              uct_efa_failure_t *failure)
{
    if (proto->losses.count > 0) {
        uct_efa_cause_describe(proto, proto->losses.cause, proto->losses.peer,
                               failure);
    }

    return proto->losses.count > 0;
}
