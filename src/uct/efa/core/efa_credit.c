/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_credit.h"

/* In units. The 16 bits on the wire must hold several times the largest. */
#define UCT_EFA_CREDIT_FIRST_LOAN 768
#define UCT_EFA_CREDIT_MAX_LOAN   8192

/* A borrower that has been silent for this long is asked for its loan */
#define UCT_EFA_CREDIT_IDLE_TIME (10 * UCT_EFA_MSEC)

/* Senders are counted over periods that outlast a scheduler's time slice */
#define UCT_EFA_CREDIT_PERIOD (10 * UCT_EFA_MSEC)


static void uct_efa_credit_set_borrowers(uct_efa_proto_t *proto, uint32_t count)
{
    uint32_t share = proto->credit.pool / ucs_max(count, 1);

    proto->credit.borrowers = count;
    proto->credit.fair_loan = ucs_min(share, UCT_EFA_CREDIT_MAX_LOAN);
}

void uct_efa_credit_init(uct_efa_proto_t *proto)
{
    size_t units = proto->params.credit_pool / UCT_EFA_CREDIT_UNIT;

    proto->credit.pool = ucs_min(units, UINT32_MAX);
    uct_efa_credit_set_borrowers(proto, 0);
}

void uct_efa_credit_stall(uct_efa_flow_t *flow)
{
    if (!(flow->flags & UCT_EFA_FLOW_STALLED)) {
        flow->flags |= UCT_EFA_FLOW_STALLED;
        flow->tx.polls = 0;
        UCT_EFA_COUNT(flow->proto, credit_stalls);
        uct_efa_flow_arm(flow, flow->proto->now);
    }
}

void uct_efa_credit_received(uct_efa_flow_t *flow)
{
    if (uct_efa_credit_left(flow) > 0) {
        flow->flags &= ~UCT_EFA_FLOW_STALLED;
        uct_efa_credit_wake(flow);
    }
}

void uct_efa_credit_wake_all(uct_efa_flow_t *flow)
{
    uct_efa_chan_t *chan;

    flow->flags &= ~UCT_EFA_FLOW_WAITERS;
    ucs_list_for_each(chan, &flow->chans, list) {
        if (chan->flags & UCT_EFA_CHAN_WAITING) {
            uct_efa_chan_notify(chan);
        }
    }
}

uint16_t uct_efa_credit_give_back(uct_efa_flow_t *flow)
{
    int excess = uct_efa_credit_left(flow) - UCT_EFA_CREDIT_ALLOWANCE;

    if (excess <= 0) {
        return 0;
    }

    flow->tx.credit_spent += excess;
    return excess;
}

void uct_efa_credit_write_off(uct_efa_flow_t *flow)
{
    uct_efa_proto_t *proto = flow->proto;

    if (flow->flags & UCT_EFA_FLOW_BORROWER) {
        proto->credit.lent -= flow->rx.credit_loan;
        uct_efa_flow_delist(flow, UCT_EFA_FLOW_BORROWER, &flow->borrower);
        uct_efa_credit_set_borrowers(proto, proto->credit.borrowers - 1);
    }
}

static void uct_efa_credit_reduce_loan(uct_efa_flow_t *flow, uint16_t units)
{
    flow->rx.credit_loan -= units;
    if (flow->flags & UCT_EFA_FLOW_BORROWER) {
        flow->proto->credit.lent -= units;
    }

    if (flow->rx.credit_loan == 0) {
        uct_efa_credit_write_off(flow);
    }
}

static void uct_efa_credit_move_to_tail(uct_efa_flow_t *flow)
{
    uct_efa_proto_t *proto = flow->proto;

    if (flow->flags & UCT_EFA_FLOW_BORROWER) {
        ucs_list_del(&flow->borrower);
    } else {
        flow->flags |= UCT_EFA_FLOW_BORROWER;
        proto->credit.lent += flow->rx.credit_loan;
        uct_efa_credit_set_borrowers(proto, proto->credit.borrowers + 1);
    }

    ucs_list_add_tail(&proto->borrowers, &flow->borrower);
}

/* A limit that the peer was told cannot be taken back, so it is asked to spend
 * the credit on nothing. Busy peers need no asking: they lose what exceeds a
 * fair share as they use it. */
static void uct_efa_credit_reclaim(uct_efa_proto_t *proto)
{
    uct_efa_flow_t *flow = ucs_list_head(&proto->borrowers, uct_efa_flow_t,
                                         borrower);

    uct_efa_credit_move_to_tail(flow);
    if ((proto->now - flow->rx.heard_at) < UCT_EFA_CREDIT_IDLE_TIME) {
        return;
    }

    if (flow->rx.credit_loan == 0) {
        uct_efa_credit_reduce_loan(flow, 0);
    } else if (!uct_efa_flow_is_unanswered(flow)) {
        UCT_EFA_COUNT(proto, credit_reclaims);
        uct_efa_flow_schedule(flow, UCT_EFA_FLOW_SEND_RECLAIM);
    }
}

void uct_efa_credit_lend(uct_efa_flow_t *flow)
{
    uct_efa_proto_t *proto = flow->proto;
    uint32_t loan          = flow->rx.credit_loan;
    uint32_t wanted, granted;

    uct_efa_credit_move_to_tail(flow);

    wanted  = ucs_max(2 * loan, UCT_EFA_CREDIT_FIRST_LOAN);
    wanted  = ucs_min(wanted, UCT_EFA_CREDIT_MAX_LOAN);
    granted = ucs_min(wanted, proto->credit.fair_loan);
    granted = ucs_min(granted,
                      loan + proto->credit.pool -
                              ucs_min(proto->credit.lent, proto->credit.pool));
    if (granted > loan) {
        proto->credit.lent += granted - loan;
        flow->rx.credit_loan = granted;
        uct_efa_flow_schedule(flow, UCT_EFA_FLOW_SEND_ACK);
    }

    if (granted < wanted) {
        uct_efa_credit_reclaim(proto);
    }
}

void uct_efa_credit_repaid(uct_efa_flow_t *flow, uint16_t units)
{
    flow->rx.credit_spent += units;
    flow->rx.credit_freed += units;
    uct_efa_credit_reduce_loan(flow, ucs_min(units, flow->rx.credit_loan));
}

void uct_efa_credit_free(uct_efa_flow_t *flow, uint16_t units)
{
    uct_efa_flow_rx_t *rx = &flow->rx;
    uint32_t fair_loan    = flow->proto->credit.fair_loan;
    uint16_t untold, most;

    rx->credit_freed += UCT_EFA_MUTANT(credit_never_returned) ? 0 : units;
    if (ucs_unlikely(rx->credit_loan > fair_loan)) {
        uct_efa_credit_reduce_loan(flow,
                                   ucs_min(units, rx->credit_loan - fair_loan));
    }

    /* A sender without a loan is not streaming, and an answer may well carry its
     * credit back; all the more if one message has spent it */
    untold = uct_efa_credit_limit(flow) - rx->credit_told;
    most   = (untold > units) ? (UCT_EFA_CREDIT_ALLOWANCE / 4 * 3) :
                                UCT_EFA_CREDIT_ALLOWANCE;
    if (untold >= (most + (rx->credit_loan / 2))) {
        uct_efa_flow_schedule(flow, UCT_EFA_FLOW_SEND_ACK);
    }
}

int uct_efa_credit_is_overrun(const uct_efa_flow_t *flow)
{
    /* With one unit left, a sender may still close a pack and post a message */
    return (int16_t)(flow->rx.credit_spent - uct_efa_credit_limit(flow)) >
           uct_efa_am_cost(UCT_EFA_AM_MAX + (2ul * UCT_EFA_LINK_MAX_MTU));
}

void uct_efa_credit_reset(uct_efa_flow_t *flow)
{
    uct_efa_credit_reduce_loan(flow, flow->rx.credit_loan);
    flow->rx.credit_spent = 0;
    flow->rx.credit_freed = 0;
    flow->rx.credit_told  = UCT_EFA_CREDIT_ALLOWANCE;
    flow->rx.window_told  = 0;
}

void uct_efa_credit_count_sender(uct_efa_flow_t *flow)
{
    uct_efa_proto_t *proto = flow->proto;

    if (proto->now >= proto->senders.period_end) {
        proto->senders.period_end = proto->now + UCT_EFA_CREDIT_PERIOD;
        proto->senders.last_count = proto->senders.count;
        proto->senders.count      = 0;
        ++proto->senders.period;
    }

    if (flow->rx.period != proto->senders.period) {
        flow->rx.period = proto->senders.period;
        ++proto->senders.count;
    }
}

uint16_t uct_efa_credit_window(const uct_efa_flow_t *flow)
{
    const uct_efa_proto_t *proto = flow->proto;
    unsigned count = ucs_max(proto->senders.count, proto->senders.last_count);
    size_t window  = proto->link->attr.rx_capacity / UCS_KBYTE;

    if (count > 1) {
        window /= count;
    }

    return ucs_min(window, UINT16_MAX);
}
