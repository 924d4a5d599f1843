/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_cc.h"

#include <string.h>

#define UCT_EFA_CC_INITIAL_WINDOW (128 * UCS_KBYTE)
#define UCT_EFA_CC_MAX_WINDOW     (8 * UCS_MBYTE)
#define UCT_EFA_CC_MAX_RTT        (500 * UCT_EFA_MSEC)

/* A round trip this long may hold a queue. It is not counted from the shortest,
 * as a connection that starts behind a queue never measures the path without it. */
#define UCT_EFA_CC_QUEUE_RTT     (200 * UCT_EFA_USEC)
#define UCT_EFA_CC_MAX_OVERFLOWS 32

/* Without a queue a loss says little about the window, which then grows back by
 * up to UCT_EFA_CC_MAX_GAIN packets per round trip */
#define UCT_EFA_CC_REFERENCE_RTT (400 * UCT_EFA_USEC)
#define UCT_EFA_CC_MAX_GAIN      8

/* With a queue, the window grows by a byte at most for this many that arrive,
 * until it is well past where it last overflowed. A packet per round trip would
 * overflow a short queue every few packets. */
#define UCT_EFA_CC_QUEUED_GROWTH 192

/* The least window with a queue is this fraction of a packet */
#define UCT_EFA_CC_MIN_FRACTION 4

#define UCT_EFA_CC_MAX_REORDER_SHIFT 10
#define UCT_EFA_CC_REORDER_MEMORY    16


void uct_efa_cc_init(uct_efa_cc_t *cc, int is_reliable)
{
    memset(cc, 0, sizeof(*cc));
    cc->cwnd = is_reliable ? UCT_EFA_CC_MAX_WINDOW : UCT_EFA_CC_INITIAL_WINDOW;
    cc->rwnd = cc->cwnd;
    cc->ssthresh  = UCT_EFA_CC_MAX_WINDOW;
    cc->overflows = (UCT_EFA_CC_MAX_OVERFLOWS / 2) + 1;
}

void uct_efa_cc_sample(uct_efa_cc_t *cc, uint64_t rtt)
{
    uint32_t sample = ucs_min(rtt, UCT_EFA_CC_MAX_RTT) | 1;
    uint32_t error;

    if (cc->srtt == 0) {
        cc->srtt    = sample;
        cc->rttvar  = sample / 2;
        cc->min_rtt = sample;

        return;
    }

    /* The gains of RFC 6298 */
    error = (sample > cc->srtt) ? (sample - cc->srtt) : (cc->srtt - sample);
    cc->rttvar  = cc->rttvar - (cc->rttvar / 4) + (error / 4);
    cc->srtt    = cc->srtt - (cc->srtt / 8) + (sample / 8);
    cc->min_rtt = ucs_min(cc->min_rtt, sample);
}

static int uct_efa_cc_sees_queue(const uct_efa_cc_t *cc)
{
    return cc->overflows >= (UCT_EFA_CC_MAX_OVERFLOWS / 2);
}

/* A queue overflows only when it is at its longest, and holds the round trip
 * steady, while damage strikes at any time. One loss proves neither, so they are
 * weighed against each other. */
static void uct_efa_cc_judge_loss(uct_efa_cc_t *cc, uint32_t rtt)
{
    if ((rtt >= UCT_EFA_CC_QUEUE_RTT) && (rtt >= (cc->srtt / 8 * 7)) &&
        (cc->rttvar <= (cc->srtt / 2))) {
        cc->overflows += (cc->overflows < UCT_EFA_CC_MAX_OVERFLOWS);
    } else {
        cc->overflows -= (cc->overflows > 0);
    }
}

void uct_efa_cc_acked(uct_efa_cc_t *cc, size_t bytes, size_t in_flight,
                      unsigned mtu)
{
    uint64_t growth, gain;

    /* A window that was not in use has not been tested */
    if (((2 * in_flight) < cc->cwnd) || (cc->cwnd >= cc->rwnd)) {
        return;
    }

    if (cc->cwnd < cc->ssthresh) {
        growth = bytes;
    } else if (uct_efa_cc_sees_queue(cc) &&
               (cc->cwnd < (2 * (cc->ssthresh + mtu)))) {
        growth = 1 + ucs_min(mtu * bytes / cc->cwnd,
                             bytes / UCT_EFA_CC_QUEUED_GROWTH);
    } else {
        gain   = UCT_EFA_CC_REFERENCE_RTT / (cc->srtt + 1ul);
        gain   = ucs_min(gain, UCT_EFA_CC_MAX_GAIN);
        growth = 1 + (ucs_max(gain, 1) * mtu * bytes / cc->cwnd);
        growth = ucs_min(growth, bytes);
    }

    cc->cwnd = ucs_min(cc->cwnd + growth, UCT_EFA_CC_MAX_WINDOW);
}

void uct_efa_cc_lost(uct_efa_cc_t *cc, unsigned mtu, uint32_t rtt,
                     int is_outage)
{
    uint32_t unpaced = UCT_EFA_CC_UNPACED_PACKETS * mtu;
    uint32_t window  = uct_efa_cc_window(cc) / 10 * 7;
    uint32_t least;

    uct_efa_cc_judge_loss(cc, rtt);
    least = uct_efa_cc_sees_queue(cc) ? (mtu / UCT_EFA_CC_MIN_FRACTION) :
                                        ucs_min(cc->cwnd, unpaced);

    cc->ssthresh = ucs_max(window, least);
    cc->cwnd     = is_outage ? ucs_min(cc->ssthresh, unpaced) : cc->ssthresh;

    if ((cc->reorder_shift > 0) &&
        (++cc->reorder_age == UCT_EFA_CC_REORDER_MEMORY)) {
        cc->reorder_age = 0;
        --cc->reorder_shift;
    }
}

void uct_efa_cc_forget_losses(uct_efa_cc_t *cc, unsigned mtu)
{
    cc->overflows = 0;
    cc->cwnd      = ucs_max(cc->cwnd, UCT_EFA_CC_UNPACED_PACKETS * mtu);
}

void uct_efa_cc_lost_more(uct_efa_cc_t *cc, size_t bytes, unsigned mtu)
{
    /* A queue that overflows shows by how much the window is too large */
    if (uct_efa_cc_sees_queue(cc) && (cc->cwnd >= cc->ssthresh) &&
        (cc->cwnd >= (bytes + mtu))) {
        cc->cwnd -= bytes / 10 * 7;
        cc->ssthresh = cc->cwnd;
    }
}

uint64_t uct_efa_cc_pause(const uct_efa_cc_t *cc, size_t bytes)
{
    /* A packet from before the path narrowed can be far above the window */
    bytes = ucs_min(bytes, (size_t)cc->cwnd * UCT_EFA_CC_MIN_FRACTION);
    return cc->srtt * bytes / cc->cwnd;
}

void uct_efa_cc_not_ready(uct_efa_cc_t *cc, size_t in_flight, unsigned mtu)
{
    size_t used = ucs_min(cc->cwnd, in_flight);

    cc->cwnd = ucs_max(used / 2, mtu);
}

void uct_efa_cc_delivered(uct_efa_cc_t *cc, size_t bytes, unsigned mtu)
{
    cc->cwnd += 1 + (mtu * bytes / cc->cwnd);
}

void uct_efa_cc_reordered(uct_efa_cc_t *cc)
{
    cc->reorder_age = 0;
    if (cc->reorder_shift < UCT_EFA_CC_MAX_REORDER_SHIFT) {
        ++cc->reorder_shift;
    }
}

uint64_t uct_efa_cc_reorder_time(const uct_efa_cc_t *cc)
{
    uint64_t wait = (uint64_t)(cc->min_rtt / 4) << cc->reorder_shift;

    return ucs_min(wait, uct_efa_cc_ack_time(cc));
}
