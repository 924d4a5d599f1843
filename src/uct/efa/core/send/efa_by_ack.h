/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_BY_ACK_H_
#define UCT_EFA_BY_ACK_H_

/* Delivery by acknowledgement, for UDP and UD. A packet has arrived when the peer says
 * so, and is lost when later ones have overtaken it by too much (RACK, RFC 8985). This
 * module feeds the congestion control, and paces a window of under two packets. */

#include "efa_board.h"

BEGIN_C_DECLS

void uct_efa_by_ack_restart(uct_efa_send_t *send);


void uct_efa_by_ack_sack(uct_efa_send_t *send, const uct_efa_sack_t *sack,
                         uct_efa_acked_t *acked);


/** An acknowledgement has come, before which @a in_flight bytes were in flight. */
void uct_efa_by_ack_received(uct_efa_send_t *send, const uct_efa_acked_t *acked,
                             size_t in_flight);


/** Requeue the packets that are lost. Returns when the next will be, or UCT_EFA_NEVER. */
uint64_t uct_efa_by_ack_detect_loss(uct_efa_send_t *send);


/** The link has refused packets. Its own queue is the bottleneck, so that is congestion. */
void uct_efa_by_ack_link_full(uct_efa_send_t *send);


/** The packet whose resend will best show what is missing; NULL for a new one. */
uct_efa_pkt_t *uct_efa_by_ack_pick_probe(uct_efa_send_t *send);


/** Hold data back for as long as @a bytes take at the window's rate. */
void uct_efa_by_ack_pause(uct_efa_send_t *send, size_t bytes);


/** Ends a pause. Returns when to call again, or UCT_EFA_NEVER. */
uint64_t uct_efa_by_ack_timer(uct_efa_send_t *send);


static UCS_F_ALWAYS_INLINE int
uct_efa_by_ack_is_paced(const uct_efa_send_t *send)
{
    return uct_efa_cc_is_paced(&send->path->cc, send->path->mtu) &&
           !send->env->is_reliable;
}


/** How long after a transmission the first probe is due. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_by_ack_probe_delay(const uct_efa_send_t *send)
{
    return uct_efa_cc_ack_time(&send->path->cc) +
           ((send->board.solicited_psn != send->board.next_psn) ?
                    UCT_EFA_ACK_DELAY :
                    0);
}

END_C_DECLS

#endif
