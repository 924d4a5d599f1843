/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_CC_H_
#define UCT_EFA_CC_H_

/* The round-trip estimate and the congestion window of one path */

#include <uct/efa/efa_def.h>

BEGIN_C_DECLS

/* A window of fewer packets is kept by pauses between them */
#define UCT_EFA_CC_UNPACED_PACKETS 2


typedef struct uct_efa_cc {
    uint32_t cwnd; /* Bytes */
    uint32_t ssthresh;
    uint32_t rwnd; /* The receiver's limit on cwnd */
    uint32_t srtt; /* Nanoseconds; 0 until measured */
    uint32_t rttvar;
    uint32_t min_rtt;
    uint8_t overflows;     /* How surely the losses come from a full queue */
    uint8_t reorder_shift; /* Widens the wait for a late packet */
    uint8_t reorder_age;   /* Losses since the wait last proved too short */
} uct_efa_cc_t;


/** A reliable link does its own congestion control, and starts with the whole
 * window. */
void uct_efa_cc_init(uct_efa_cc_t *cc, int is_reliable);


void uct_efa_cc_sample(uct_efa_cc_t *cc, uint64_t rtt);


/** @a bytes were acknowledged, out of @a in_flight. */
void uct_efa_cc_acked(uct_efa_cc_t *cc, size_t bytes, size_t in_flight,
                      unsigned mtu);


/**
 * Call once for all the losses of a round trip.
 *
 * @param rtt        Of the last packet that arrived.
 * @param is_outage  Nothing at all got through for a while.
 */
void uct_efa_cc_lost(uct_efa_cc_t *cc, unsigned mtu, uint32_t rtt,
                     int is_outage);


/** The packets were too large, so their losses, old and coming, show no queue. */
void uct_efa_cc_forget_losses(uct_efa_cc_t *cc, unsigned mtu);


/** Another packet of that round trip was lost. */
void uct_efa_cc_lost_more(uct_efa_cc_t *cc, size_t bytes, unsigned mtu);


/** On a reliable link: the peer had no buffer, with @a in_flight bytes sent. */
void uct_efa_cc_not_ready(uct_efa_cc_t *cc, size_t in_flight, unsigned mtu);


static UCS_F_ALWAYS_INLINE int uct_efa_cc_can_grow(const uct_efa_cc_t *cc)
{
    return cc->cwnd < cc->rwnd;
}


/** On a reliable link: the peer's device took @a bytes. */
void uct_efa_cc_delivered(uct_efa_cc_t *cc, size_t bytes, unsigned mtu);


/** A packet that was taken for lost had only been overtaken. */
void uct_efa_cc_reordered(uct_efa_cc_t *cc);


/** How long to wait, past its round trip, for a packet that was overtaken. */
uint64_t uct_efa_cc_reorder_time(const uct_efa_cc_t *cc);


/** How long an acknowledgement that was asked for may take. */
static UCS_F_ALWAYS_INLINE uint64_t uct_efa_cc_ack_time(const uct_efa_cc_t *cc)
{
    /* The first packet may wait for address resolution, and for a receiver that
     * is not polling yet */
    if (ucs_unlikely(cc->srtt == 0)) {
        return 5 * UCT_EFA_MSEC;
    }

    return cc->srtt + ucs_max(4ul * cc->rttvar, 40 * UCT_EFA_USEC);
}


static UCS_F_ALWAYS_INLINE uint32_t uct_efa_cc_window(const uct_efa_cc_t *cc)
{
    return ucs_min(cc->cwnd, cc->rwnd);
}

static UCS_F_ALWAYS_INLINE int
uct_efa_cc_is_paced(const uct_efa_cc_t *cc, unsigned mtu)
{
    return cc->cwnd < (UCT_EFA_CC_UNPACED_PACKETS * mtu);
}


/** The receiver allows this many bytes in flight. */
static UCS_F_ALWAYS_INLINE void
uct_efa_cc_set_limit(uct_efa_cc_t *cc, uint32_t bytes, unsigned mtu)
{
    cc->rwnd = ucs_max(bytes, UCT_EFA_CC_UNPACED_PACKETS * mtu);
}


/** The time that @a bytes take at the rate of one window per round trip. */
uint64_t uct_efa_cc_pause(const uct_efa_cc_t *cc, size_t bytes);

END_C_DECLS

#endif
