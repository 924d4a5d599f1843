/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PKT_H_
#define UCT_EFA_PKT_H_

/* Sequenced packets, from their creation until nobody needs them */

#include "efa_op.h"

BEGIN_C_DECLS

/* What a packet counts for in the window, on top of its payload. Small packets
 * take far more of a receiver's buffer than their length. */
#define UCT_EFA_PKT_WEIGHT 256


/** Take the next sequence numbers. Returns NULL if memory has run out. */
uct_efa_pkt_t *uct_efa_pkt_create(uct_efa_flow_t *flow, uct_efa_op_t *op,
                                  uct_efa_pkt_type_t type, unsigned count);


/** The packet for all of @a op, which the link holds already under @a psn. */
uct_efa_pkt_t *
uct_efa_pkt_recreate(uct_efa_op_t *op, uct_efa_pkt_type_t type, uint32_t psn);


/** A packet that only stands for a native request of @a op. */
uct_efa_pkt_t *uct_efa_pkt_create_rdma(uct_efa_op_t *op);


/** The packet or run, not yet released, that has this sequence number; or NULL. */
uct_efa_pkt_t *uct_efa_pkt_find(uct_efa_flow_t *flow, uint32_t psn);


void uct_efa_pkt_free(uct_efa_pkt_t *pkt);


/**
 * Shorten a run to @a count packets, if it has more. The rest become a run of
 * their own, behind it in its lists.
 *
 * @return 0, with nothing changed, if memory has run out.
 */
int uct_efa_pkt_split(uct_efa_pkt_t *pkt, unsigned count);


/** The flow is done with the first @a count packets of a longer run. */
void uct_efa_pkt_advance(uct_efa_pkt_t *pkt, unsigned count);


/** The link has accepted it. */
void uct_efa_pkt_sent(uct_efa_pkt_t *pkt);


/** The link holds it until an event returns it. */
void uct_efa_pkt_posted(uct_efa_pkt_t *pkt);


/** It no longer loads the path, though it may still await its acknowledgement. */
void uct_efa_pkt_leave_window(uct_efa_pkt_t *pkt);


/** Have it sent again. */
void uct_efa_pkt_requeue(uct_efa_pkt_t *pkt);


/** It has arrived, but may yet be refused: keep it, with no plan to resend. */
void uct_efa_pkt_shelve(uct_efa_pkt_t *pkt);


static UCS_F_ALWAYS_INLINE int uct_efa_pkt_is_shelved(uct_efa_pkt_t *pkt)
{
    return ucs_list_is_empty(&pkt->by_time);
}


/** The flow is done with it. It is freed once the link is too. */
void uct_efa_pkt_release(uct_efa_pkt_t *pkt);


void uct_efa_pkt_release_all(uct_efa_flow_t *flow);


static UCS_F_ALWAYS_INLINE uint32_t
uct_efa_pkt_weight_each(const uct_efa_pkt_t *pkt)
{
    return pkt->length + UCT_EFA_PKT_WEIGHT;
}


static UCS_F_ALWAYS_INLINE uint32_t uct_efa_pkt_weight(const uct_efa_pkt_t *pkt)
{
    return pkt->count * uct_efa_pkt_weight_each(pkt);
}


static UCS_F_ALWAYS_INLINE uint32_t
uct_efa_pkt_end_psn(const uct_efa_pkt_t *pkt)
{
    return pkt->psn + pkt->count;
}


/** Expect the peer to acknowledge all before @a end_psn. */
static UCS_F_ALWAYS_INLINE void
uct_efa_pkt_expect_ack(uct_efa_flow_t *flow, uint32_t end_psn)
{
    if (uct_efa_psn_diff(end_psn, flow->tx.owed_psn) > 0) {
        flow->tx.owed_psn = end_psn;
    }
}

END_C_DECLS

#endif
