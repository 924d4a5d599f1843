/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_survey.h"
#include "efa_flow.h"


typedef enum {
    UCT_EFA_SURVEY_IDLE,
    UCT_EFA_SURVEY_ACTIVE,
    UCT_EFA_SURVEY_CLOSED,
    /* These are trouble */
    UCT_EFA_SURVEY_NO_CREDIT,
    UCT_EFA_SURVEY_RESENDING,
    UCT_EFA_SURVEY_BACKING_OFF,
    UCT_EFA_SURVEY_FAILED
} uct_efa_survey_state_t;


static const char *uct_efa_survey_state_names[] = {
        [UCT_EFA_SURVEY_IDLE]        = "idle",
        [UCT_EFA_SURVEY_ACTIVE]      = "active",
        [UCT_EFA_SURVEY_CLOSED]      = "closed",
        [UCT_EFA_SURVEY_NO_CREDIT]   = "no-credit",
        [UCT_EFA_SURVEY_RESENDING]   = "resending",
        [UCT_EFA_SURVEY_BACKING_OFF] = "backing-off",
        [UCT_EFA_SURVEY_FAILED]      = "failed"};


static int uct_efa_survey_is_resending(uct_efa_flow_t *flow)
{
    uct_efa_pkt_t *pkt;

    ucs_list_for_each(pkt, &flow->tx.q->packets, by_psn) {
        if (pkt->flags & UCT_EFA_PKT_RESENT) {
            return 1;
        }
    }

    return (flow->tx.probes > 0) && uct_efa_flow_is_unanswered(flow);
}

static uct_efa_survey_state_t uct_efa_survey_state(uct_efa_flow_t *flow)
{
    int is_unanswered = uct_efa_flow_is_unanswered(flow);

    if (flow->flags & UCT_EFA_FLOW_CLOSED) {
        return UCT_EFA_SURVEY_CLOSED;
    }

    if (flow->flags & (UCT_EFA_FLOW_FAILED | UCT_EFA_FLOW_GONE)) {
        return UCT_EFA_SURVEY_FAILED;
    }

    /* The try between two pauses belongs to the backoff too */
    if (is_unanswered && (flow->tx.backoffs > 0)) {
        return UCT_EFA_SURVEY_BACKING_OFF;
    }

    if (uct_efa_survey_is_resending(flow)) {
        return UCT_EFA_SURVEY_RESENDING;
    }

    if (flow->flags & UCT_EFA_FLOW_STALLED) {
        return UCT_EFA_SURVEY_NO_CREDIT;
    }

    return (is_unanswered || (flow->op_count > 0)) ? UCT_EFA_SURVEY_ACTIVE :
                                                     UCT_EFA_SURVEY_IDLE;
}

static int uct_efa_survey_is_troubled(uct_efa_flow_t *flow)
{
    return uct_efa_survey_state(flow) >= UCT_EFA_SURVEY_NO_CREDIT;
}

static unsigned uct_efa_survey_unacked(uct_efa_flow_tx_t *tx)
{
    unsigned count = tx->direct_count;
    uct_efa_pkt_t *pkt;

    ucs_list_for_each(pkt, &tx->q->packets, by_psn) {
        count += pkt->count;
    }

    return count;
}

static void uct_efa_survey_flow(uct_efa_flow_t *flow, uint64_t now,
                                uct_efa_survey_func_t func, void *arg)
{
    uct_efa_flow_tx_t *tx    = &flow->tx;
    uct_efa_peer_info_t info = {
            .state = uct_efa_survey_state_names[uct_efa_survey_state(flow)],
            .is_troubled = uct_efa_survey_is_troubled(flow),
            .mtu         = flow->mtu,
            .unacked     = uct_efa_survey_unacked(tx),
            .queued      = flow->op_count,
            .probes      = tx->probes,
            .window      = uct_efa_cc_window(&tx->cc),
            .rtt         = tx->cc.srtt};

    if (uct_efa_flow_is_unanswered(flow) && (now > tx->waiting_since)) {
        info.waited = now - tx->waiting_since;
    }

    flow->proto->link->ops->peer_name(flow->peer, info.name, sizeof(info.name));
    func(arg, &info);
}

size_t uct_efa_proto_survey(uct_efa_proto_t *proto, uint64_t now, size_t max,
                            uct_efa_survey_func_t func, void *arg)
{
    size_t count = 0;
    uct_efa_flow_t *flow;
    const uint32_t *id;
    int is_troubled;

    for (is_troubled = 1; is_troubled >= 0; --is_troubled) {
        kh_foreach_key(&proto->by_flow_id, id, {
            flow = ucs_container_of(id, uct_efa_flow_t, id);
            if ((flow->peer != NULL) &&
                (uct_efa_survey_is_troubled(flow) == is_troubled) &&
                (count++ < max)) {
                uct_efa_survey_flow(flow, now, func, arg);
            }
        })
    }

    return count;
}
