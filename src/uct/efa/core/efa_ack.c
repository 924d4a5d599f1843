/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_ack.h"
#include "efa_abort.h"
#include "efa_cause.h"
#include "efa_credit.h"

#include <ucs/debug/log.h>

/* A large packet that is lost this often, while others get through, is taken to
 * be too large. Random loss of 30% does that to one packet in two million. */
#define UCT_EFA_ACK_BLACK_HOLE_LOSSES 12

/* A full queue also has room for small packets alone. That is the likelier cause
 * if packets as large have arrived before, and then it takes this many. */
#define UCT_EFA_ACK_CROWDED_LOSSES 96

/* Packet sizes to try then: within Ethernet's 1500, and IPv6's least 1280 */
#define UCT_EFA_ACK_ETHERNET_MTU 1440
#define UCT_EFA_ACK_SAFE_MTU     1216

/* This many probes in a row mean that the path was down */
#define UCT_EFA_ACK_OUTAGE_PROBES 8


/* What one acknowledgement has released */
typedef struct {
    size_t bytes;
    uint64_t rtt; /* Of the latest transmission among them */
    int has_rtt;
    int is_resent; /* Then 'rtt' could belong to either copy */
} uct_efa_acked_t;


/* The first @a count packets of the run have arrived */
static UCS_F_ALWAYS_INLINE void
uct_efa_ack_packet(uct_efa_pkt_t *pkt, unsigned count, uct_efa_acked_t *acked)
{
    uint32_t serial       = pkt->serial + count - 1;
    uct_efa_flow_tx_t *tx = &pkt->flow->tx;
    uint64_t rtt          = pkt->flow->proto->now - pkt->sent_at;
    int is_resent         = !!(pkt->flags & UCT_EFA_PKT_RESENT);

    /* An answer that comes too soon after a resend is to the first copy */
    if ((pkt->flags & UCT_EFA_PKT_SENT) &&
        (uct_efa_psn_diff(serial, tx->rack_serial) > 0) &&
        (!is_resent || (rtt >= tx->cc.min_rtt))) {
        tx->rack_serial  = serial;
        acked->rtt       = rtt;
        acked->has_rtt   = 1;
        acked->is_resent = is_resent;
    }

    tx->widest = ucs_max(tx->widest, pkt->length);
    if (!uct_efa_pkt_is_shelved(pkt)) {
        acked->bytes += (size_t)count * uct_efa_pkt_weight_each(pkt);
    }
}

static UCS_F_ALWAYS_INLINE void uct_efa_ack_cumulative(uct_efa_flow_t *flow,
                                                       uint32_t ack,
                                                       uct_efa_acked_t *acked)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    uct_efa_pkt_t *pkt, *next;
    int32_t count;

    ucs_list_for_each_safe(pkt, next, &tx->q->packets, by_psn) {
        count = uct_efa_psn_diff(ack, pkt->psn);
        if (count <= 0) {
            break;
        }

        if (count < pkt->count) {
            uct_efa_ack_packet(pkt, count, acked);
            uct_efa_pkt_advance(pkt, count);
            break;
        }

        uct_efa_ack_packet(pkt, pkt->count, acked);
        uct_efa_pkt_release(pkt);
    }

    /* The marks move along, or in time they would seem to lie ahead again */
    if (uct_efa_psn_diff(tx->owed_psn, ack) < 0) {
        tx->owed_psn = ack;
    }

    if (uct_efa_psn_diff(tx->recover_psn, ack) < 0) {
        tx->recover_psn = ack;
    }

    if (uct_efa_psn_diff(tx->solicited_psn, ack) < 0) {
        tx->solicited_psn = ack;
    }

    if (uct_efa_psn_diff(tx->confirm_psn, ack) <= 0) {
        flow->flags &= ~(UCT_EFA_FLOW_UNCONFIRMED | UCT_EFA_FLOW_INHERITED);
    }

    if (ack == tx->next_psn) {
        tx->unsolicited = 0;
        flow->flags &= ~UCT_EFA_FLOW_UNSOLICITED;
    }

    /* The peer had it, and has stopped short of it, so it was refused in its
     * turn. Sending it again makes up for a NAK that was lost. */
    if (!ucs_list_is_empty(&tx->q->packets) && (pkt->psn == ack) &&
        uct_efa_pkt_is_shelved(pkt)) {
        uct_efa_pkt_requeue(pkt);
    }

    tx->acked_psn     = ack;
    tx->waiting_since = flow->proto->now;
}

static int uct_efa_ack_has_bit(const uct_efa_sack_t *sack, uint32_t bit)
{
    const uint8_t *bitmap = (const uint8_t *)(sack + 1);

    return (bit < (sack->words * 64u)) && (bitmap[bit / 8] & UCS_BIT(bit % 8));
}

/* Shorten the run to packets that have all arrived, or of which none has, and
 * say which. If that takes memory and there is none, they count as missing. */
static int uct_efa_ack_sort_out(uct_efa_pkt_t *pkt, const uct_efa_sack_t *sack,
                                uint32_t bit)
{
    int has_arrived = uct_efa_ack_has_bit(sack, bit);
    unsigned count  = 1;

    while ((count < pkt->count) &&
           (uct_efa_ack_has_bit(sack, bit + count) == has_arrived)) {
        ++count;
    }

    return uct_efa_pkt_split(pkt, count) && has_arrived;
}

static void uct_efa_ack_selective(uct_efa_flow_t *flow,
                                  const uct_efa_sack_t *sack,
                                  uct_efa_acked_t *acked)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    ucs_list_link_t *link = tx->q->packets.next;
    uct_efa_pkt_t *pkt;
    int has_arrived;
    uint32_t bit;

    tx->cc.rwnd = ucs_max(sack->window, 2u * flow->mtu);
    if ((sack->flags & UCT_EFA_SACK_DUPLICATE) &&
        (flow->flags & UCT_EFA_FLOW_LOSS)) {
        flow->flags &= ~UCT_EFA_FLOW_LOSS;
        uct_efa_cc_reordered(&tx->cc);
    }

    while (link != &tx->q->packets) {
        pkt = ucs_container_of(link, uct_efa_pkt_t, by_psn);
        bit = pkt->psn - tx->acked_psn;
        if (bit >= (sack->words * 64u)) {
            break;
        }

        has_arrived = uct_efa_ack_sort_out(pkt, sack, bit);
        link        = link->next;
        if (!has_arrived) {
            continue;
        }

        uct_efa_ack_packet(pkt, pkt->count, acked);
        if ((pkt->type == UCT_EFA_PKT_PUT) &&
            (pkt->arg & UCT_EFA_PUT_ORDERED)) {
            uct_efa_pkt_shelve(pkt);
        } else {
            uct_efa_pkt_release(pkt);
        }
    }
}

static void uct_efa_ack_measure(uct_efa_flow_t *flow,
                                const uct_efa_acked_t *acked, size_t in_flight)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    uint64_t overdue_at;

    if (acked->has_rtt) {
        tx->rack_rtt = ucs_min(acked->rtt, UCT_EFA_SEC);

        /* The answer to a probe may cover packets that arrived long before */
        if (!acked->is_resent &&
            ((tx->probes == 0) || (tx->rack_serial == tx->serial))) {
            uct_efa_cc_sample(&tx->cc, acked->rtt);
        }
    }

    if (flow->proto->is_reliable) {
        return;
    }

    if (tx->recover_psn == tx->acked_psn) {
        uct_efa_cc_acked(&tx->cc, acked->bytes, in_flight, flow->mtu);
    }

    overdue_at = uct_efa_ack_detect_loss(flow);
    if (overdue_at != UCT_EFA_NEVER) {
        uct_efa_flow_arm(flow, overdue_at);
    }
}

void uct_efa_ack_receive(uct_efa_flow_t *flow, const uct_efa_hdr_t *hdr,
                         const uct_efa_sack_t *sack)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    uint32_t advance      = hdr->ack - tx->acked_psn;
    size_t in_flight      = tx->in_flight;
    uct_efa_acked_t acked = {0};

    if (!uct_efa_flow_is_ack_current(flow, hdr->ack)) {
        return;
    }

    flow->flags &= ~UCT_EFA_FLOW_HELLO;
    if ((int16_t)(hdr->credit - tx->credit_limit) > 0) {
        tx->credit_limit = hdr->credit;
        uct_efa_credit_received(flow);
    }

    if (advance > 0) {
        uct_efa_ack_cumulative(flow, hdr->ack, &acked);
    } else if (sack == NULL) {
        return;
    }

    if ((sack != NULL) && !flow->proto->is_reliable) {
        uct_efa_ack_selective(flow, sack, &acked);
    }

    if (acked.bytes > 0) {
        uct_efa_ack_measure(flow, &acked, in_flight);
    }

    if ((tx->probes > 0) && ((advance > 0) || (acked.bytes > 0))) {
        /* The timer that is set has backed off */
        tx->probes = 0;
        uct_efa_flow_arm(flow, flow->proto->now);
    }

    uct_efa_op_retire(flow);
    if (uct_efa_flow_has_backlog(flow) ||
        (flow->flags & (UCT_EFA_FLOW_SEND_PING | UCT_EFA_FLOW_SEND_CLOSE))) {
        uct_efa_flow_schedule(flow, 0);
    }
}

void uct_efa_ack_refused(uct_efa_flow_t *flow, uint32_t psn, uint8_t access)
{
    uct_efa_pkt_t *pkt = uct_efa_pkt_find(flow, psn);

    if ((pkt == NULL) || (pkt->type != UCT_EFA_PKT_PUT)) {
        return;
    }

    /* It goes again as a no-op, which fills the hole */
    uct_efa_pkt_requeue(pkt);
    pkt->op->flags &= ~UCT_EFA_OP_SPARED;
    if (!(pkt->op->flags & UCT_EFA_OP_ABORTED)) {
        uct_efa_abort_chan(pkt->op->chan, uct_efa_cause_of_access(access));
    }
}

void uct_efa_ack_reduce_mtu(uct_efa_flow_t *flow, unsigned mtu)
{
    uct_efa_proto_t *proto = flow->proto;
    char name[UCT_EFA_LINK_NAME_MAX];

    mtu = ucs_max(mtu, UCT_EFA_LINK_MIN_MTU);
    if ((mtu >= flow->mtu) || (flow->peer == NULL)) {
        return;
    }

    proto->link->ops->peer_name(flow->peer, name, sizeof(name));
    uct_efa_diag(proto->params.name,
                 "packets of %u bytes do not reach peer %s, so %u are now used",
                 "check the MTU along the path", flow->mtu, name, mtu);
    UCT_EFA_COUNT(proto, mtu_reductions);
    flow->mtu = mtu;
    uct_efa_cc_forget_losses(&flow->tx.cc, mtu);
}

static int uct_efa_ack_is_too_large(const uct_efa_pkt_t *pkt)
{
    const uct_efa_flow_tx_t *tx  = &pkt->flow->tx;
    const uct_efa_proto_t *proto = pkt->flow->proto;

    /* Each loss may take a probe to find, and each probe a sequence number and
     * up to 250 ms */
    int can_wait = (pkt->length <= tx->widest) &&
                   ((tx->next_psn - tx->acked_psn) < (UCT_EFA_WINDOW / 2)) &&
                   ((proto->now - tx->waiting_since) <
                    (proto->params.timeout / 8));

    return pkt->losses >= (can_wait ? UCT_EFA_ACK_CROWDED_LOSSES :
                                      UCT_EFA_ACK_BLACK_HOLE_LOSSES);
}

static void uct_efa_ack_suspect_mtu(uct_efa_flow_t *flow, uct_efa_pkt_t *lost)
{
    size_t size = lost->length + UCT_EFA_LINK_MAX_HEADER;
    uct_efa_pkt_t *pkt;

    if (ucs_min(size, flow->mtu) > UCT_EFA_ACK_ETHERNET_MTU) {
        uct_efa_ack_reduce_mtu(flow, UCT_EFA_ACK_ETHERNET_MTU);
    } else if (size > UCT_EFA_ACK_SAFE_MTU) {
        uct_efa_ack_reduce_mtu(flow, UCT_EFA_ACK_SAFE_MTU);
    }

    /* Earlier losses say nothing of the new size */
    ucs_list_for_each(pkt, &flow->tx.q->packets, by_psn) {
        pkt->losses = 0;
    }
}

void uct_efa_ack_link_full(uct_efa_flow_t *flow)
{
    uct_efa_flow_tx_t *tx = &flow->tx;

    if (!flow->proto->is_reliable && (tx->in_flight > 0) &&
        (tx->recover_psn == tx->acked_psn)) {
        tx->recover_psn = tx->next_psn;
        uct_efa_cc_lost(&tx->cc, flow->mtu, tx->rack_rtt, 0);
    }
}

static void uct_efa_ack_lost(uct_efa_flow_t *flow, uct_efa_pkt_t *pkt)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    unsigned more         = pkt->count;

    if (uct_efa_psn_diff(pkt->psn, tx->recover_psn) >= 0) {
        --more;
        tx->recover_psn = tx->next_psn;
        uct_efa_cc_lost(&tx->cc, flow->mtu, tx->rack_rtt,
                        tx->probes >= UCT_EFA_ACK_OUTAGE_PROBES);
        if (!uct_efa_cc_is_paced(&tx->cc, flow->mtu)) {
            flow->flags |= UCT_EFA_FLOW_SEND_PROBE;
        }
    }

    while (more-- > 0) {
        uct_efa_cc_lost_more(&tx->cc, uct_efa_pkt_weight_each(pkt), flow->mtu);
    }

    ++pkt->losses;
    if (uct_efa_ack_is_too_large(pkt)) {
        uct_efa_ack_suspect_mtu(flow, pkt);
    }

    flow->flags |= UCT_EFA_FLOW_LOSS;
    if (!UCT_EFA_MUTANT(no_resend)) {
        uct_efa_pkt_requeue(pkt);
    }
}

uint64_t uct_efa_ack_detect_loss(uct_efa_flow_t *flow)
{
    uct_efa_flow_tx_t *tx = &flow->tx;
    uct_efa_pkt_t *pkt, *next;
    uint64_t overdue_at;

    ucs_list_for_each_safe(pkt, next, &tx->q->flight, by_time) {
        if (uct_efa_psn_diff(pkt->serial, tx->rack_serial) > 0) {
            break;
        }

        overdue_at = pkt->sent_at + tx->rack_rtt +
                     uct_efa_cc_reorder_time(&tx->cc);
        if (overdue_at > flow->proto->now) {
            return overdue_at;
        }

        uct_efa_ack_lost(flow, pkt);
    }

    return UCT_EFA_NEVER;
}
