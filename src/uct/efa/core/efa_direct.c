/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_direct.h"
#include "efa_batch.h"
#include "efa_proto.inl"
#include "efa_timer.h"
#include "efa_tx.h"

#include <string.h>

/* With any of these, the flow has more on its mind than the message */
#define UCT_EFA_DIRECT_BUSY_FLAGS \
    (UCT_EFA_FLOW_READY | UCT_EFA_FLOW_HELLO | UCT_EFA_FLOW_CLOSING | \
     UCT_EFA_FLOW_CLOSED | UCT_EFA_FLOW_BACKOFF | UCT_EFA_FLOW_SUSPECT)


/* The usual way also asks for credit and for acknowledgements when they are due,
 * keeps messages behind fences and flushes, and knows whose message is lost */
static UCS_F_ALWAYS_INLINE int uct_efa_direct_is_plain(uct_efa_flow_t *flow)
{
    uct_efa_flow_tx_t *tx = &flow->tx;

    return (flow->chans.next == flow->chans.prev) &&
           !(flow->flags & UCT_EFA_DIRECT_BUSY_FLAGS) &&
           (flow->op_count == 0) && (flow->posted < UCT_EFA_TX_MAX_POSTED) &&
           (uct_efa_credit_left(flow) > uct_efa_am_cost(UCT_EFA_MAX_DIRECT)) &&
           ((tx->next_psn - tx->acked_psn) < UCT_EFA_TX_ACK_PACKETS);
}

static UCS_F_ALWAYS_INLINE void
uct_efa_direct_sent(uct_efa_flow_t *flow, size_t length)
{
    uct_efa_proto_t *proto = flow->proto;
    uct_efa_flow_tx_t *tx  = &flow->tx;

    if (!uct_efa_flow_is_unanswered(flow)) {
        tx->waiting_since = proto->now;
    }

    if (ucs_unlikely(
                !ucs_test_all_flags(flow->flags,
                                    UCT_EFA_FLOW_TIMED | UCT_EFA_FLOW_BUSY))) {
        uct_efa_flow_arm(flow, proto->now + uct_efa_timer_probe_time(flow));
        uct_efa_flow_enlist(flow, UCT_EFA_FLOW_BUSY, &proto->busy, &flow->busy);
    }

    ++flow->posted;
    ++tx->direct_count;
    tx->credit_spent += uct_efa_am_cost(length);
    tx->confirm_psn = ++tx->next_psn;
    tx->retired_psn = tx->next_psn;
    flow->flags     = (flow->flags & ~UCT_EFA_FLOW_ACK_DELAYED) |
                  UCT_EFA_FLOW_UNCONFIRMED | UCT_EFA_FLOW_UNSOLICITED;

    ++proto->link->stats.tx_batches;
    ++proto->link->stats.tx_packets;
    proto->link->stats.tx_bytes += sizeof(uct_efa_hdr_t) + length;
}

int uct_efa_chan_am_direct(uct_efa_chan_t *chan, uint8_t id, uint64_t head,
                           const void *rest, size_t length, uint64_t now)
{
    uct_efa_flow_t *flow   = chan->flow;
    uct_efa_proto_t *proto = flow->proto;
    uct_efa_direct_t *direct;
    uct_efa_link_pkt_t pkt;

    if (!proto->is_reliable || (length > UCT_EFA_MAX_DIRECT) ||
        (chan->cause != UCT_EFA_CAUSE_NONE) || !uct_efa_direct_is_plain(flow)) {
        return 0;
    }

    direct = uct_efa_pool_get(&proto->pools,
                              uct_efa_pool_select(sizeof(*direct)));
    if (ucs_unlikely(direct == NULL)) {
        return 0;
    }

    uct_efa_proto_set_time(proto, now);
    direct->flow   = flow;
    direct->epoch  = flow->tx.epoch;
    direct->length = length;
    uct_efa_batch_fill_hdr(flow, UCT_EFA_PKT_AM, id, flow->tx.next_psn,
                           &direct->hdr);
    memcpy(direct->data, &head, sizeof(head));
    if (length > sizeof(head)) {
        memcpy(direct->data + sizeof(head), rest, length - sizeof(head));
    }

    pkt = (uct_efa_link_pkt_t){
            .header  = &direct->hdr,
            .context = UCS_PTR_BYTE_OFFSET(direct, UCT_EFA_DIRECT_CONTEXT),
            .lkey    = UCT_EFA_LINK_NO_KEY,
            .header_length = sizeof(direct->hdr) + length};
    if (ucs_unlikely(proto->link->ops->send(proto->link, flow->peer, &pkt, 1) ==
                     0)) {
        uct_efa_pool_put(&proto->pools, uct_efa_pool_select(sizeof(*direct)),
                         direct);
        return 0;
    }

    flow->rx.credit_told = direct->hdr.credit;
    uct_efa_direct_sent(flow, direct->length);
    return 1;
}

int uct_efa_direct_revive(uct_efa_direct_t *direct, uct_efa_pkt_t **pkt_p)
{
    uct_efa_flow_t *flow = direct->flow;
    uct_efa_op_t *op;

    *pkt_p = NULL;
    if ((direct->epoch != flow->tx.epoch) ||
        (uct_efa_psn_diff(direct->hdr.psn, flow->tx.acked_psn) < 0)) {
        return 1;
    }

    /* It has retired already, so only its packet refers to it */
    op = uct_efa_op_alloc(flow, UCT_EFA_OP_AM, direct->length);
    if (op == NULL) {
        return 0;
    }

    uct_efa_op_set_inline(op, direct->length);
    memcpy(op->data, direct->data, direct->length);
    op->flags = UCT_EFA_OP_STARTED | UCT_EFA_OP_REVIVED;
    *pkt_p    = uct_efa_pkt_recreate(op, UCT_EFA_PKT_AM, direct->hdr.psn);
    if (*pkt_p == NULL) {
        uct_efa_op_put(op);
        return 0;
    }

    (*pkt_p)->arg = direct->hdr.arg;
    return 1;
}
