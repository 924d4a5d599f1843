/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_tx.h"
#include "efa_ack.h"
#include "efa_batch.h"
#include "efa_credit.h"
#include "efa_timer.h"

/* Bursts of the link in one batch */
#define UCT_EFA_TX_BURSTS 2

/* Most bytes between two requests for an acknowledgement */
#define UCT_EFA_TX_ACK_BYTES (256 * UCS_KBYTE)


/* What a flow may send in one batch */
typedef struct {
    size_t budget; /* Of the window */
    size_t limit;  /* Packets */
} uct_efa_tx_turn_t;


/* On a reliable link, backoff makes the pauses */
static UCS_F_ALWAYS_INLINE int uct_efa_tx_is_paced(const uct_efa_flow_t *flow)
{
    return uct_efa_cc_is_paced(&flow->tx.cc, flow->mtu) &&
           !flow->proto->is_reliable;
}

/* Bytes that may be sent now, and in @a limit_p the most packets. The window is
 * handed out in whole bursts, which cost least, unless it is small. */
static UCS_F_ALWAYS_INLINE size_t uct_efa_tx_budget(const uct_efa_flow_t *flow,
                                                    size_t *limit_p)
{
    uint32_t window = uct_efa_cc_window(&flow->tx.cc);
    uint32_t burst  = flow->proto->link->attr.burst_bytes;
    uint32_t left;

    *limit_p = (size_t)UCT_EFA_TX_BURSTS * (burst / flow->mtu);
    if ((flow->tx.in_flight >= window) || (flow->flags & UCT_EFA_FLOW_PAUSED)) {
        return 0;
    }

    if (ucs_unlikely(uct_efa_tx_is_paced(flow))) {
        return flow->mtu;
    }

    left = window - flow->tx.in_flight;
    if (window < (3 * burst)) {
        return ucs_max(left, window / 4);
    }

    if (left <= burst) {
        *limit_p /= UCT_EFA_TX_BURSTS;
    }

    return UCT_EFA_TX_BURSTS * (burst + flow->mtu);
}

/* Packets of @a weight each that may join @a count of @a bytes in all. The last
 * one may overdraw the budget. */
static UCS_F_ALWAYS_INLINE unsigned
uct_efa_tx_room(const uct_efa_tx_turn_t *turn, size_t bytes, size_t count,
                size_t weight)
{
    if ((bytes >= turn->budget) || (count >= turn->limit)) {
        return 0;
    }

    count = turn->limit - count;
    bytes = turn->budget - bytes;
    return (bytes >= (count * weight)) ? count :
                                         ucs_div_round_up(bytes, weight);
}

/* Cut new packets until they, with those that wait already, use up the turn */
static UCS_F_ALWAYS_INLINE uct_efa_cut_t
uct_efa_tx_cut(uct_efa_flow_t *flow, const uct_efa_tx_turn_t *turn)
{
    ucs_list_link_t *unsent = &flow->tx.q->unsent;
    ucs_list_link_t *last   = unsent;
    size_t bytes            = 0;
    size_t count            = 0;
    const uct_efa_pkt_t *pkt;
    uct_efa_cut_t result;
    unsigned room;

    do {
        while ((last->next != unsent) && (count < turn->limit)) {
            last = last->next;
            pkt  = ucs_container_of(last, uct_efa_pkt_t, by_time);
            bytes += uct_efa_pkt_weight(pkt);
            count += pkt->count;
        }

        room   = uct_efa_tx_room(turn, bytes, count,
                                 flow->mtu + UCT_EFA_PKT_WEIGHT);
        result = uct_efa_cut_next(flow, (flow->posted < UCT_EFA_TX_MAX_POSTED) ?
                                                room :
                                                0);
    } while (result == UCT_EFA_CUT_MORE);

    return result;
}

/* Fill the batch from 'unsent'. Returns UCT_EFA_CUT_IDLE if it could have taken
 * more. */
static UCS_F_ALWAYS_INLINE uct_efa_cut_t uct_efa_tx_fill(uct_efa_batch_t *batch,
                                                         uct_efa_tx_turn_t turn)
{
    uct_efa_flow_t *flow = batch->flow;
    uct_efa_pkt_t *pkt;
    unsigned room;

    if (ucs_unlikely(flow->flags & UCT_EFA_FLOW_SEND_PROBE)) {
        turn.budget = ucs_max(turn.budget, 1);
    }

    ucs_list_for_each(pkt, &flow->tx.q->unsent, by_time) {
        /* The flow's own packets are small, and are what opens the window */
        room = (pkt->op == NULL) ?
                       1 :
                       uct_efa_tx_room(&turn, batch->weight, batch->count,
                                       uct_efa_pkt_weight_each(pkt));
        if ((room == 0) || (pkt->flags & UCT_EFA_PKT_POSTED)) {
            continue;
        }

        if (!uct_efa_batch_has_room(batch)) {
            return UCT_EFA_CUT_MORE;
        }

        if ((pkt->count > 1) && !uct_efa_batch_fit(batch, pkt, room)) {
            return UCT_EFA_CUT_RETRY;
        }

        if (!uct_efa_batch_add(batch, pkt)) {
            return UCT_EFA_CUT_MORE;
        }

        batch->weight += uct_efa_pkt_weight(pkt);
        if (pkt->flags & UCT_EFA_PKT_NEEDS_ACK) {
            flow->tx.unsolicited += uct_efa_pkt_weight(pkt);
        }

        if (pkt->flags & UCT_EFA_PKT_ACK_REQ) {
            uct_efa_pkt_expect_ack(flow, uct_efa_pkt_end_psn(pkt));
        }
    }

    return ((batch->weight < turn.budget) && (batch->count < turn.limit)) ?
                   UCT_EFA_CUT_IDLE :
                   UCT_EFA_CUT_MORE;
}

/* While half of the window is free, an acknowledgement is not worth a packet
 * that would hold up the peer's answer */
static UCS_F_ALWAYS_INLINE int
uct_efa_tx_needs_room(const uct_efa_batch_t *batch)
{
    const uct_efa_flow_tx_t *tx = &batch->flow->tx;
    uint32_t window             = uct_efa_cc_window(&tx->cc);

    return (tx->unsolicited >= UCT_EFA_TX_ACK_BYTES) ||
           ((tx->unsolicited >= (window / 4)) &&
            ((tx->in_flight + batch->weight) >= (window / 2)));
}

/* The sender sets the pace of acknowledgements, as it alone knows its window */
static UCS_F_ALWAYS_INLINE void uct_efa_tx_solicit(uct_efa_batch_t *batch)
{
    uct_efa_flow_t *flow  = batch->flow;
    uct_efa_flow_tx_t *tx = &flow->tx;
    uct_efa_pkt_t *pkt    = batch->last_pkt;
    uint32_t end_psn      = uct_efa_pkt_end_psn(pkt);

    if (ucs_unlikely(uct_efa_credit_left(flow) <= 0)) {
        batch->last_hdr->type_flags |= UCT_EFA_HDR_MORE;
    }

    if (uct_efa_tx_needs_room(batch) ||
        (uct_efa_psn_diff(end_psn, tx->solicited_psn) >=
         UCT_EFA_TX_ACK_PACKETS)) {
        batch->last_hdr->type_flags |= UCT_EFA_HDR_ACK_REQ;
        pkt->flags |= UCT_EFA_PKT_ACK_REQ;
    }

    if ((pkt->flags & UCT_EFA_PKT_ACK_REQ) &&
        (uct_efa_psn_diff(end_psn, tx->solicited_psn) > 0)) {
        uct_efa_pkt_expect_ack(flow, end_psn);
        tx->solicited_psn = end_psn;
        tx->unsolicited   = 0;
        if (end_psn == tx->next_psn) {
            flow->flags &= ~UCT_EFA_FLOW_UNSOLICITED;
        }
    }
}

/* A close has no sequence number, so it waits until it can overtake nothing */
static int uct_efa_tx_can_close(uct_efa_flow_t *flow)
{
    if (uct_efa_flow_has_uncut(flow)) {
        return 0;
    }

    if (flow->tx.acked_psn != flow->tx.next_psn) {
        if (flow->tx.solicited_psn != flow->tx.next_psn) {
            flow->flags |= UCT_EFA_FLOW_SEND_PING;
        }

        return 0;
    }

    return ucs_queue_is_empty(&flow->tx.q->ops);
}

/* Nothing can be sent any more, so what is posted fails */
static void uct_efa_tx_refuse(uct_efa_flow_t *flow)
{
    if (flow->flags & UCT_EFA_FLOW_CLOSED) {
        if (!ucs_queue_is_empty(&flow->tx.q->ops)) {
            uct_efa_flow_fail(flow, UCT_EFA_CAUSE_CLOSED);
            uct_efa_flow_trim(flow);
        }
    } else {
        uct_efa_flow_fail(flow, UCT_EFA_CAUSE_LINK);
    }
}

static void uct_efa_tx_pause(uct_efa_flow_t *flow, size_t sent_bytes)
{
    flow->flags |= UCT_EFA_FLOW_PAUSED;
    flow->tx.resume_at = flow->proto->now +
                         uct_efa_cc_pause(&flow->tx.cc, sent_bytes);
    uct_efa_flow_arm(flow, flow->tx.resume_at);
}

uct_efa_cut_t uct_efa_tx_flow(uct_efa_flow_t *flow)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    uint32_t in_flight    = tx->in_flight;
    int is_closing        = 0;
    uct_efa_batch_t batch;
    uct_efa_cut_t result, fill;
    uct_efa_tx_turn_t turn;

    tx->burst = 0;
    flow->flags &= ~UCT_EFA_FLOW_FULL_BURST;
    if (ucs_unlikely((flow->flags & UCT_EFA_FLOW_CLOSED) ||
                     flow->proto->is_link_lost)) {
        uct_efa_tx_refuse(flow);
        return UCT_EFA_CUT_IDLE;
    }

    if (ucs_unlikely(flow->flags & UCT_EFA_FLOW_BACKOFF)) {
        return UCT_EFA_CUT_IDLE;
    }

    turn.budget = uct_efa_tx_budget(flow, &turn.limit);
    turn.limit  = ucs_min(ucs_max(turn.limit, 1), UCT_EFA_LINK_MAX_BATCH - 8);

    /* Each request to a dead host takes a place in the device's queue for the
     * whole of the device's timeout */
    if (ucs_unlikely(flow->flags & UCT_EFA_FLOW_SUSPECT)) {
        if (flow->posted > 0) {
            return UCT_EFA_CUT_IDLE;
        }

        turn.limit = 1;
    }

    result = uct_efa_tx_cut(flow, &turn);
    if (ucs_unlikely(flow->flags & UCT_EFA_FLOW_SEND_CLOSE)) {
        is_closing = uct_efa_tx_can_close(flow);
    }

    if (ucs_unlikely(uct_efa_cut_control(flow) == UCT_EFA_CUT_RETRY)) {
        uct_efa_timer_probe_without_memory(flow);
        result = UCT_EFA_CUT_RETRY;
    }

    uct_efa_batch_init(&batch, flow);
    fill = uct_efa_tx_fill(&batch, turn);
    if (ucs_unlikely(fill == UCT_EFA_CUT_RETRY)) {
        result = UCT_EFA_CUT_RETRY;
    }

    if (batch.last_pkt != NULL) {
        uct_efa_tx_solicit(&batch);
    }

    if (ucs_unlikely(is_closing)) {
        uct_efa_batch_add_control(&batch, UCT_EFA_PKT_CLOSE,
                                  UCT_EFA_ARG_REQUEST, 0);
    }

    uct_efa_batch_add_ack(&batch);
    if (!uct_efa_batch_send(&batch)) {
        uct_efa_ack_link_full(flow);
        result = UCT_EFA_CUT_RETRY;
    } else if ((batch.last_pkt != NULL) || is_closing) {
        flow->flags &= ~(UCT_EFA_FLOW_SEND_PROBE |
                         (is_closing ? UCT_EFA_FLOW_SEND_CLOSE : 0));
        if ((result == UCT_EFA_CUT_IDLE) && (fill == UCT_EFA_CUT_MORE) &&
            uct_efa_flow_has_backlog(flow)) {
            result = UCT_EFA_CUT_MORE;
        }
    }

    if ((batch.last_pkt != NULL) || is_closing) {
        tx->sent_at = flow->proto->now;
        uct_efa_flow_arm(flow, tx->sent_at + uct_efa_timer_probe_time(flow));
    }

    if (ucs_unlikely(uct_efa_tx_is_paced(flow)) &&
        (tx->in_flight > (in_flight + UCT_EFA_PKT_WEIGHT))) {
        uct_efa_tx_pause(flow, tx->in_flight - in_flight);
    }

    return result;
}
