/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_BATCH_H_
#define UCT_EFA_BATCH_H_

/* Writing headers, and handing one flow's packets to the link together */

#include "efa_credit.h"
#include "efa_pkt.h"

BEGIN_C_DECLS

/* Marks the context of a packet that has no sequence number: it is the flow */
#define UCT_EFA_BATCH_CONTROL UCS_BIT(0)

/* Leaves places for an acknowledgement and a close */
#define UCT_EFA_BATCH_MAX_SEQUENCED (UCT_EFA_LINK_MAX_BATCH - 2)


typedef struct uct_efa_batch {
    uct_efa_flow_t *flow;
    uint8_t *cursor;         /* In 'headers' */
    uct_efa_hdr_t *last_hdr; /* Of the last sequenced packet */
    uct_efa_pkt_t *last_pkt;
    size_t weight; /* In the window */
    unsigned count;
    unsigned ack_count; /* Packets to send for the ack to be out */
    int has_sack;
    int is_locked; /* It reads from the table's regions */
    uct_efa_link_pkt_t pkts[UCT_EFA_LINK_MAX_BATCH];
    uint8_t headers[8 * UCS_KBYTE] UCS_V_ALIGNED(8);
} uct_efa_batch_t;


/**
 * Shorten a run to what the batch can take of it, and to @a room packets.
 *
 * @return 0 if the batch cannot take it whole, and memory has run out.
 */
int uct_efa_batch_fit(const uct_efa_batch_t *batch, uct_efa_pkt_t *pkt,
                      unsigned room);


/**
 * Add a packet, or a run that fits, from the flow's 'unsent', where it stays
 * until the link accepts it.
 *
 * @return 0 if it has become too large for the path, and needs a batch of its
 *         own in which to go in parts.
 */
int uct_efa_batch_add(uct_efa_batch_t *batch, uct_efa_pkt_t *pkt);


/** Add the acknowledgement that is due, unless the batch already carries it. */
void uct_efa_batch_add_ack(uct_efa_batch_t *batch);


/** Add a packet without a sequence number or a body. */
void uct_efa_batch_add_control(uct_efa_batch_t *batch, uct_efa_pkt_type_t type,
                               uint8_t arg, uint32_t psn);


/** Returns 0 if the link was too full to accept all of it. */
int uct_efa_batch_send(uct_efa_batch_t *batch);


/** Send one such packet now. If it is lost, the peer will ask again. */
void uct_efa_batch_answer(uct_efa_flow_t *flow, uct_efa_pkt_type_t type,
                          uint8_t arg, uint32_t psn);


static UCS_F_ALWAYS_INLINE void
uct_efa_batch_init(uct_efa_batch_t *batch, uct_efa_flow_t *flow)
{
    batch->flow      = flow;
    batch->cursor    = batch->headers;
    batch->last_pkt  = NULL;
    batch->weight    = 0;
    batch->count     = 0;
    batch->ack_count = 1;
    batch->has_sack  = 0;
    batch->is_locked = 0;
}


static UCS_F_ALWAYS_INLINE void
uct_efa_batch_fill_hdr(const uct_efa_flow_t *flow, uct_efa_pkt_type_t type,
                       uint8_t arg, uint32_t psn, uct_efa_hdr_t *hdr)
{
    hdr->type_flags = type;
    hdr->arg        = arg;
    hdr->credit     = uct_efa_credit_limit(flow);
    hdr->flow       = flow->peer_flow;
    hdr->psn        = psn;
    hdr->ack        = flow->rx.next_psn;
}


/* Room for more packets' headers. The last may be the longest, and then come an
 * acknowledgement and a close. */
static UCS_F_ALWAYS_INLINE ptrdiff_t
uct_efa_batch_header_room(const uct_efa_batch_t *batch)
{
    return (batch->headers + sizeof(batch->headers) - (2 * UCS_KBYTE)) -
           batch->cursor;
}


static UCS_F_ALWAYS_INLINE int
uct_efa_batch_has_room(const uct_efa_batch_t *batch)
{
    return (batch->count < UCT_EFA_BATCH_MAX_SEQUENCED) &&
           (uct_efa_batch_header_room(batch) >= 0);
}

END_C_DECLS

#endif
