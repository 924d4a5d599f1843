/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_BY_DEVICE_H_
#define UCT_EFA_BY_DEVICE_H_

/* Delivery by the device, for SRD. A packet has arrived when the device completes it. If
 * the receiver was not ready (RNR), or the device timed out, the packet goes again after
 * a backoff. Native RDMA ends here too. So do the completions of UD, which only give a
 * buffer back. */

#include "efa_queue.h"

BEGIN_C_DECLS

/* A request's context points to a packet, unless it has one of these bits */
#define UCT_EFA_CONTEXT_CONTROL \
    UCS_BIT(0) /* It has no PSN; the rest is its uct_efa_send_t */
#define UCT_EFA_CONTEXT_DIRECT UCS_BIT(1) /* The rest is a uct_efa_direct_t */

/* The device loses nothing, so a probe only finds a dead peer */
#define UCT_EFA_BY_DEVICE_PROBE_DELAY (50 * UCT_EFA_MSEC)


/* A message that went to the link with no operation and no packet; see efa_direct.h */
typedef struct uct_efa_direct {
    uct_efa_send_t *send;
    uint32_t epoch;
    uint32_t length; /* Of the message */
    uct_efa_hdr_t hdr;
    uint8_t data[UCT_EFA_MAX_DIRECT];
} uct_efa_direct_t;


/* What a completion asks of the connection */
typedef struct uct_efa_outcome {
    uct_efa_send_t *
            send; /* NULL if the completion must be offered again, for lack of memory */
    uct_efa_cause_t
            cause; /* For which the connection fails, or UCT_EFA_CAUSE_NONE */
    int is_ack_lost;
} uct_efa_outcome_t;


/** Act on a UCT_EFA_LINK_EVENT_DONE. */
uct_efa_outcome_t
uct_efa_by_device_done(void *context, uct_efa_link_result_t result);


/** The packet whose resend will make the peer answer; NULL for a new one. */
uct_efa_pkt_t *uct_efa_by_device_pick_probe(uct_efa_send_t *send);


/** Ends a backoff. Returns when to call again, or UCT_EFA_NEVER. */
uint64_t uct_efa_by_device_timer(uct_efa_send_t *send);


static UCS_F_ALWAYS_INLINE void uct_efa_by_device_restart(uct_efa_send_t *send)
{
    send->by_device.flags &= ~UCT_EFA_DEVICE_BACKOFF;
    send->by_device.backoffs = 0;
}


/** The link has returned a request of any kind, which may let more go. */
static UCS_F_ALWAYS_INLINE void
uct_efa_by_device_returned(uct_efa_send_t *send, uct_efa_link_result_t result)
{
    uct_efa_board_returned(send);
    if (ucs_unlikely((result == UCT_EFA_LINK_UNKNOWN) ||
                     (send->by_device.flags & UCT_EFA_DEVICE_TIMED_OUT))) {
        send->by_device.flags &= ~UCT_EFA_DEVICE_TIMED_OUT;
        send->by_device.flags |= (result == UCT_EFA_LINK_UNKNOWN) ?
                                         UCT_EFA_DEVICE_TIMED_OUT :
                                         0;
        uct_efa_send_wake(send);
    } else if (uct_efa_send_has_backlog(send) ||
               (send->wants & UCT_EFA_WANT_CLOSE)) {
        uct_efa_send_wake(send);
    }
}


static UCS_F_ALWAYS_INLINE uct_efa_direct_t *uct_efa_direct_of(void *context)
{
    return (uct_efa_direct_t *)
            UCS_PTR_BYTE_OFFSET(context, -(intptr_t)UCT_EFA_CONTEXT_DIRECT);
}


/**
 * As uct_efa_by_device_done(), for the usual end of a direct message, and for a request
 * whose run has others to come. Else returns 0.
 */
static UCS_F_ALWAYS_INLINE int
uct_efa_by_device_done_quickly(void *context, uct_efa_link_result_t result)
{
    uct_efa_pkt_t *pkt = (uct_efa_pkt_t *)context;
    uct_efa_direct_t *direct;
    uct_efa_send_t *send;

    if (!((uintptr_t)context & UCT_EFA_CONTEXT_DIRECT)) {
        if (((uintptr_t)context & UCT_EFA_CONTEXT_CONTROL) ||
            (pkt->posted == 1)) {
            return 0;
        }

        uct_efa_pkt_returned(pkt, result);
        uct_efa_board_returned(pkt->send);
        return 1;
    }

    if (ucs_unlikely(result != UCT_EFA_LINK_OK)) {
        return 0;
    }

    direct = uct_efa_direct_of(context);
    send   = direct->send;
    ++send->sender->retire_count;
    if (ucs_likely(direct->epoch == send->epoch)) {
        send->by_device.backoffs = 0;
        uct_efa_board_direct_returned(send);
        uct_efa_board_delivered(send);
    }

    uct_efa_pool_put(&send->env->pools, uct_efa_pool_select(sizeof(*direct)),
                     direct);
    uct_efa_by_device_returned(send, UCT_EFA_LINK_OK);
    return 1;
}

END_C_DECLS

#endif
