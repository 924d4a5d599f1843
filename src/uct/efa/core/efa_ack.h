/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_ACK_H_
#define UCT_EFA_ACK_H_

/* What the peer says of our packets, and which of them are lost */

#include "efa_pkt.h"

BEGIN_C_DECLS

/** Act on the acknowledgements and the credit in a packet's headers. */
void uct_efa_ack_receive(uct_efa_flow_t *flow, const uct_efa_hdr_t *hdr,
                         const uct_efa_sack_t *sack);


/** The peer will not apply the put with this sequence number. */
void uct_efa_ack_refused(uct_efa_flow_t *flow, uint32_t psn, uint8_t access);


/**
 * Resend the packets that later ones have overtaken by too much (RFC 8985).
 *
 * @return When the next one will be overdue, or UCT_EFA_NEVER.
 */
uint64_t uct_efa_ack_detect_loss(uct_efa_flow_t *flow);


/** Use smaller packets from now on. */
void uct_efa_ack_reduce_mtu(uct_efa_flow_t *flow, unsigned mtu);

/**
 * The link has refused packets. Its queue is the path's bottleneck, then, and
 * others need a share of it, so that counts as congestion.
 */
void uct_efa_ack_link_full(uct_efa_flow_t *flow);

END_C_DECLS

#endif
