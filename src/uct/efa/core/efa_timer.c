/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_timer.h"
#include "efa_ack.h"
#include "efa_rx.h"

/* Backoff ends here, so that traffic resumes soon after an outage */
#define UCT_EFA_TIMER_MAX_INTERVAL (250 * UCT_EFA_MSEC)

/* A closing interface has a second in all, and needs many tries within it */
#define UCT_EFA_TIMER_CLOSE_INTERVAL (20 * UCT_EFA_MSEC)

/* After this many probes, a small packet is tried in place of a large one */
#define UCT_EFA_TIMER_LARGE_PROBES 2

/* Timers this late show that the process itself was stopped */
#define UCT_EFA_TIMER_SUSPENDED (100 * UCT_EFA_MSEC)

/* Looking at a flow's timers takes a tenth of this at most */
#define UCT_EFA_TIMER_FLOW_COST 200


static uint64_t
uct_efa_timer_interval(const uct_efa_flow_t *flow, unsigned tries)
{
    uint64_t first = uct_efa_timer_probe_time(flow);
    uint64_t limit = flow->proto->params.timeout / 8;

    if (flow->flags & UCT_EFA_FLOW_CLOSING) {
        limit = UCT_EFA_TIMER_CLOSE_INTERVAL;
    } else {
        limit = ucs_min(limit, UCT_EFA_TIMER_MAX_INTERVAL);
        limit = ucs_max(limit, ucs_min(first, UCT_EFA_SEC));
    }

    return ucs_min(first << ucs_min(tries, 16), limit);
}

/* The packet whose resend will best show what is missing; NULL for a new one */
static uct_efa_pkt_t *uct_efa_timer_pick_probe(uct_efa_flow_t *flow)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    uct_efa_pkt_t *pkt;

    if (flow->proto->is_reliable) {
        ucs_list_for_each(pkt, &tx->q->packets, by_psn) {
            if (pkt->flags & UCT_EFA_PKT_NEEDS_ACK) {
                return pkt;
            }
        }

        return NULL;
    }

    if (ucs_list_is_empty(&tx->q->flight)) {
        return NULL;
    }

    pkt = ucs_list_tail(&tx->q->flight, uct_efa_pkt_t, by_time);
    if ((pkt->op == NULL) ||
        ((tx->next_psn - tx->acked_psn) >= UCT_EFA_WINDOW)) {
        return pkt;
    }

    /* The answer to a resend could be to any copy, so it measures no round trip
     * and may not show what was lost before it. A large packet is more often
     * late than lost, and a copy would lengthen the queue that it waits in. */
    return ((pkt->flags & UCT_EFA_PKT_RESENT) || (pkt->count > 1) ||
            (pkt->length > UCT_EFA_LINK_MIN_MTU)) ?
                   NULL :
                   pkt;
}

static void uct_efa_timer_probe(uct_efa_flow_t *flow)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    uct_efa_pkt_t *pkt;

    tx->sent_at = flow->proto->now;
    if (!ucs_list_is_empty(&tx->q->unsent) &&
        (flow->proto->is_reliable || ucs_list_is_empty(&tx->q->flight) ||
         (tx->probes < UCT_EFA_TIMER_LARGE_PROBES))) {
        uct_efa_flow_schedule(flow, UCT_EFA_FLOW_SEND_PROBE);
    } else if (tx->owed_psn == tx->acked_psn) {
        /* All that is outstanding is in the link's care */
        return;
    } else if ((pkt = uct_efa_timer_pick_probe(flow)) == NULL) {
        uct_efa_flow_schedule(flow,
                              UCT_EFA_FLOW_SEND_PING | UCT_EFA_FLOW_SEND_PROBE);
    } else if (!(pkt->flags & UCT_EFA_PKT_POSTED)) {
        uct_efa_pkt_requeue(pkt);
        flow->flags |= UCT_EFA_FLOW_SEND_PROBE;
    }

    UCT_EFA_COUNT(flow->proto, tx_probes);
    tx->probes += (tx->probes < UINT8_MAX);
}

void uct_efa_timer_probe_without_memory(uct_efa_flow_t *flow)
{
    uct_efa_queues_t *queues = flow->tx.q;
    uct_efa_pkt_t *pkt;

    if (!(flow->flags & UCT_EFA_FLOW_SEND_PROBE) ||
        !ucs_list_is_empty(&queues->unsent) ||
        ucs_list_is_empty(&queues->flight)) {
        return;
    }

    pkt = ucs_list_head(&queues->flight, uct_efa_pkt_t, by_time);
    if (!(pkt->flags & UCT_EFA_PKT_POSTED)) {
        uct_efa_pkt_requeue(pkt);
    }
}

static uct_efa_cause_t uct_efa_timer_cause(const uct_efa_flow_t *flow)
{
    const uct_efa_proto_t *proto = flow->proto;

    if (!(flow->flags & UCT_EFA_FLOW_RX_OPEN)) {
        return UCT_EFA_CAUSE_NO_ANSWER;
    }

    return ((proto->now - flow->rx.heard_at) < (proto->params.timeout / 2)) ?
                   UCT_EFA_CAUSE_ONE_WAY :
                   UCT_EFA_CAUSE_LOST;
}

static uint64_t uct_efa_timer_unanswered(uct_efa_flow_t *flow)
{
    uct_efa_proto_t *proto = flow->proto;
    uct_efa_flow_tx_t *tx  = &flow->tx;
    uint64_t overdue_at    = UCT_EFA_NEVER;
    uint64_t probe_at;

    if ((proto->now - tx->waiting_since) >= proto->params.timeout) {
        uct_efa_flow_fail(flow, uct_efa_timer_cause(flow));
        return UCT_EFA_NEVER;
    }

    if (!proto->is_reliable) {
        overdue_at = uct_efa_ack_detect_loss(flow);
    }

    probe_at = ucs_max(tx->sent_at, tx->waiting_since) +
               uct_efa_timer_interval(flow, tx->probes);
    if (probe_at <= proto->now) {
        uct_efa_timer_probe(flow);
        probe_at = proto->now + uct_efa_timer_interval(flow, tx->probes);
    }

    return ucs_min(overdue_at, probe_at);
}

/* The peer has acknowledged everything, but we wait for something else from it.
 * Asking makes up for a lost answer, and lets the timeout find a dead peer. */
static uint64_t uct_efa_timer_waiting(uct_efa_flow_t *flow)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    uint32_t request      = UCT_EFA_FLOW_SEND_PING;
    uint64_t ask_at;

    if (!ucs_queue_is_empty(&tx->q->reads)) {
        ask_at = ucs_max(tx->sent_at, flow->rx.heard_at) +
                 UCT_EFA_TIMER_MAX_INTERVAL;
    } else if (flow->flags & (UCT_EFA_FLOW_STALLED | UCT_EFA_FLOW_CLOSING)) {
        ask_at = UCT_EFA_NEVER;
    } else {
        return UCT_EFA_NEVER;
    }

    if (flow->flags & (UCT_EFA_FLOW_STALLED | UCT_EFA_FLOW_CLOSING)) {
        ask_at = ucs_min(ask_at,
                         tx->sent_at + uct_efa_timer_interval(flow, tx->polls));
    }

    if (ask_at > flow->proto->now) {
        return ask_at;
    }

    if ((flow->flags & UCT_EFA_FLOW_CLOSING) &&
        ucs_queue_is_empty(&tx->q->ops)) {
        request = UCT_EFA_FLOW_SEND_CLOSE;
    }

    tx->sent_at = flow->proto->now;
    tx->polls += (tx->polls < UINT8_MAX);
    uct_efa_flow_schedule(flow, request);
    return tx->sent_at + uct_efa_timer_interval(flow, tx->polls);
}

/* A one-shot timer that is running while @a flag is set */
static uint64_t uct_efa_timer_once(uct_efa_flow_t *flow, uint32_t flag,
                                   uint64_t when, uint32_t action)
{
    if (!(flow->flags & flag)) {
        return UCT_EFA_NEVER;
    }

    if (when > flow->proto->now) {
        return when;
    }

    flow->flags &= ~flag;
    uct_efa_flow_schedule(flow, action);
    return UCT_EFA_NEVER;
}

static uint64_t uct_efa_timer_flow(uct_efa_flow_t *flow)
{
    uint64_t retry_at = uct_efa_rx_retry(flow);
    uint64_t ack_at, resume_at, next_at;

    next_at = uct_efa_flow_is_unanswered(flow) ?
                      uct_efa_timer_unanswered(flow) :
                      uct_efa_timer_waiting(flow);
    ack_at = uct_efa_timer_once(flow, UCT_EFA_FLOW_ACK_DELAYED, flow->rx.ack_at,
                                UCT_EFA_FLOW_SEND_ACK);
    resume_at = uct_efa_timer_once(flow,
                                   UCT_EFA_FLOW_BACKOFF | UCT_EFA_FLOW_PAUSED,
                                   flow->tx.resume_at, 0);
    next_at   = ucs_min(next_at, ack_at);
    next_at   = ucs_min(next_at, retry_at);
    return ucs_min(next_at, resume_at);
}

void uct_efa_timer_run(uct_efa_proto_t *proto)
{
    uint64_t lateness = proto->now - proto->deadline;
    uint64_t deadline = UCT_EFA_NEVER;
    uint64_t earliest = proto->now;
    uct_efa_flow_t *flow, *next;
    uint64_t when;

    ucs_list_for_each_safe(flow, next, &proto->timed, timed) {
        /* The peer is not to blame for the time that we were not listening */
        if (lateness >= UCT_EFA_TIMER_SUSPENDED) {
            flow->tx.waiting_since = ucs_min(flow->tx.waiting_since + lateness,
                                             proto->now);
        }

        when     = uct_efa_timer_flow(flow);
        deadline = ucs_min(deadline, when);
        earliest += UCT_EFA_TIMER_FLOW_COST;
        if (when == UCT_EFA_NEVER) {
            uct_efa_flow_delist(flow, UCT_EFA_FLOW_TIMED, &flow->timed);
        }
    }

    proto->deadline = ucs_max(deadline, earliest);
}
