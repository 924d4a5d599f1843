/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_pkt.h"
#include "efa_queues.h"


static UCS_F_ALWAYS_INLINE uct_efa_pkt_t *
uct_efa_pkt_alloc(uct_efa_flow_t *flow, uct_efa_op_t *op)
{
    uct_efa_pkt_t *pkt;

    if ((op == NULL) && !uct_efa_queues_hold(flow)) {
        return NULL;
    }

    pkt = uct_efa_pool_get(&flow->proto->pools,
                           uct_efa_pool_select(sizeof(*pkt)));
    if (ucs_unlikely(pkt == NULL)) {
        return NULL;
    }

    pkt->flow   = flow;
    pkt->op     = op;
    pkt->serial = 0;
    pkt->offset = 0;
    pkt->length = 0;
    pkt->count  = 1;
    pkt->arg    = 0;
    pkt->flags  = 0;
    pkt->losses = 0;
    pkt->parts  = 0;
    if (op != NULL) {
        ++op->packets;
    }

    return pkt;
}

/* On a reliable link, only the target's software can vouch for what it may
 * refuse, and for knowing our epoch */
static int uct_efa_pkt_needs_ack(uct_efa_flow_t *flow, uct_efa_pkt_type_t type)
{
    return !flow->proto->is_reliable || (flow->flags & UCT_EFA_FLOW_HELLO) ||
           (!uct_efa_pkt_type_is_plain(type) &&
            !(UCT_EFA_MUTANT(early_put_completion) &&
              (type == UCT_EFA_PKT_PUT)));
}

uct_efa_pkt_t *uct_efa_pkt_create(uct_efa_flow_t *flow, uct_efa_op_t *op,
                                  uct_efa_pkt_type_t type, unsigned count)
{
    uct_efa_pkt_t *pkt    = uct_efa_pkt_alloc(flow, op);
    uct_efa_flow_tx_t *tx = &flow->tx;

    if (ucs_unlikely(pkt == NULL)) {
        return NULL;
    }

    if (!uct_efa_flow_is_unanswered(flow)) {
        tx->waiting_since = flow->proto->now;
    }

    pkt->type  = type;
    pkt->count = count;
    pkt->psn   = tx->next_psn;
    tx->next_psn += count;
    if (uct_efa_pkt_needs_ack(flow, type)) {
        pkt->flags   = UCT_EFA_PKT_NEEDS_ACK;
        tx->owed_psn = tx->next_psn;
    }

    ucs_list_add_tail(&tx->q->packets, &pkt->by_psn);
    ucs_list_add_tail(&tx->q->unsent, &pkt->by_time);
    return pkt;
}

uct_efa_pkt_t *
uct_efa_pkt_recreate(uct_efa_op_t *op, uct_efa_pkt_type_t type, uint32_t psn)
{
    uct_efa_pkt_t *pkt       = uct_efa_pkt_alloc(op->flow, op);
    uct_efa_queues_t *queues = op->flow->tx.q;
    uct_efa_pkt_t *later;

    if (pkt == NULL) {
        return NULL;
    }

    ucs_list_for_each(later, &queues->packets, by_psn) {
        if (uct_efa_psn_diff(later->psn, psn) > 0) {
            break;
        }
    }

    pkt->type   = type;
    pkt->psn    = psn;
    pkt->length = op->length;
    ucs_list_insert_before(&later->by_psn, &pkt->by_psn);
    ucs_list_head_init(&pkt->by_time);
    uct_efa_pkt_sent(pkt);
    pkt->flags |= UCT_EFA_PKT_POSTED;
    ++op->posted;
    return pkt;
}

uct_efa_pkt_t *uct_efa_pkt_create_rdma(uct_efa_op_t *op)
{
    uct_efa_pkt_t *pkt = uct_efa_pkt_alloc(op->flow, op);

    if (pkt != NULL) {
        pkt->flags = UCT_EFA_PKT_RDMA;
    }

    return pkt;
}

uct_efa_pkt_t *uct_efa_pkt_find(uct_efa_flow_t *flow, uint32_t psn)
{
    uct_efa_pkt_t *pkt;

    ucs_list_for_each(pkt, &flow->tx.q->packets, by_psn) {
        if ((psn - pkt->psn) < pkt->count) {
            return pkt;
        }
    }

    return NULL;
}

void uct_efa_pkt_free(uct_efa_pkt_t *pkt)
{
    uct_efa_op_t *op = pkt->op;

    uct_efa_pool_put(&pkt->flow->proto->pools,
                     uct_efa_pool_select(sizeof(*pkt)), pkt);
    if ((op != NULL) && (--op->packets == 0)) {
        uct_efa_op_put(op);
    }
}

static void uct_efa_pkt_skip(uct_efa_pkt_t *pkt, unsigned count)
{
    ucs_assert(count < pkt->count);

    pkt->psn += count;
    pkt->serial += count;
    pkt->offset += count * pkt->length;
    pkt->count -= count;
}

int uct_efa_pkt_split(uct_efa_pkt_t *pkt, unsigned count)
{
    uct_efa_pkt_t *rest;

    if (pkt->count <= count) {
        return 1;
    }

    rest = uct_efa_pkt_alloc(pkt->flow, pkt->op);
    if (rest == NULL) {
        return 0;
    }

    *rest = *pkt;
    uct_efa_pkt_skip(rest, count);
    ucs_list_insert_after(&pkt->by_psn, &rest->by_psn);
    if (uct_efa_pkt_is_shelved(pkt)) {
        ucs_list_head_init(&rest->by_time);
    } else {
        ucs_list_insert_after(&pkt->by_time, &rest->by_time);
    }

    pkt->count = count;
    pkt->flags &= ~UCT_EFA_PKT_ACK_REQ;
    return 1;
}

void uct_efa_pkt_advance(uct_efa_pkt_t *pkt, unsigned count)
{
    if (pkt->flags & UCT_EFA_PKT_IN_FLIGHT) {
        pkt->flow->tx.in_flight -= count * uct_efa_pkt_weight_each(pkt);
    }

    uct_efa_pkt_skip(pkt, count);
}

void uct_efa_pkt_posted(uct_efa_pkt_t *pkt)
{
    pkt->flags |= UCT_EFA_PKT_POSTED;
    ++pkt->flow->posted;
    if (pkt->op != NULL) {
        ++pkt->op->posted;
    }
}

void uct_efa_pkt_sent(uct_efa_pkt_t *pkt)
{
    uct_efa_flow_tx_t *tx  = &pkt->flow->tx;
    uct_efa_proto_t *proto = pkt->flow->proto;

    if (ucs_unlikely(pkt->flags & UCT_EFA_PKT_SENT)) {
        pkt->flags |= UCT_EFA_PKT_RESENT;
        proto->link->stats.tx_resends += pkt->count;
    }

    pkt->flags |= UCT_EFA_PKT_SENT | UCT_EFA_PKT_IN_FLIGHT;
    pkt->parts   = 0;
    pkt->sent_at = proto->now;
    pkt->serial  = tx->serial + 1;
    tx->serial += pkt->count;
    tx->in_flight += uct_efa_pkt_weight(pkt);
    ucs_list_del(&pkt->by_time);
    ucs_list_add_tail(&tx->q->flight, &pkt->by_time);
}

void uct_efa_pkt_leave_window(uct_efa_pkt_t *pkt)
{
    if (pkt->flags & UCT_EFA_PKT_IN_FLIGHT) {
        pkt->flags &= ~UCT_EFA_PKT_IN_FLIGHT;
        pkt->flow->tx.in_flight -= uct_efa_pkt_weight(pkt);
    }
}

static UCS_F_ALWAYS_INLINE void uct_efa_pkt_land(uct_efa_pkt_t *pkt)
{
    uct_efa_pkt_leave_window(pkt);
    ucs_list_del(&pkt->by_time);
}

void uct_efa_pkt_requeue(uct_efa_pkt_t *pkt)
{
    uct_efa_flow_tx_t *tx = &pkt->flow->tx;

    uct_efa_pkt_land(pkt);

    /* Only the oldest packet's arrival puts the timeout off */
    if (tx->q->packets.next == &pkt->by_psn) {
        ucs_list_add_head(&tx->q->unsent, &pkt->by_time);
    } else {
        ucs_list_add_tail(&tx->q->unsent, &pkt->by_time);
    }

    uct_efa_flow_schedule(pkt->flow, 0);
}

void uct_efa_pkt_shelve(uct_efa_pkt_t *pkt)
{
    uct_efa_pkt_land(pkt);
    ucs_list_head_init(&pkt->by_time);
}

void uct_efa_pkt_release(uct_efa_pkt_t *pkt)
{
    uct_efa_pkt_land(pkt);
    ucs_list_del(&pkt->by_psn);
    if (pkt->flags & UCT_EFA_PKT_POSTED) {
        pkt->flags |= UCT_EFA_PKT_RELEASED;
    } else {
        uct_efa_pkt_free(pkt);
    }
}

void uct_efa_pkt_release_all(uct_efa_flow_t *flow)
{
    uct_efa_pkt_t *pkt, *next;

    ucs_list_for_each_safe(pkt, next, &flow->tx.q->packets, by_psn) {
        uct_efa_pkt_release(pkt);
    }
}
