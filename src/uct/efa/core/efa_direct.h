/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_DIRECT_H_
#define UCT_EFA_DIRECT_H_

/* A lone small message on a reliable link goes to the link directly. Nearly all
 * of them succeed, so one gets an operation and a packet only if it does not. */

#include "efa_pkt.h"

BEGIN_C_DECLS

/* Marks the context of such a message */
#define UCT_EFA_DIRECT_CONTEXT UCS_BIT(1)


typedef struct uct_efa_direct {
    uct_efa_flow_t *flow;
    uint32_t epoch;
    uint32_t length; /* Of the message */
    uct_efa_hdr_t hdr;
    uint8_t data[UCT_EFA_MAX_DIRECT];
} uct_efa_direct_t;


/**
 * Replace a message that did not succeed with a packet that the link holds.
 *
 * @param pkt_p  Set to NULL if the message's fate no longer matters.
 *
 * @return 0 if memory has run out.
 */
int uct_efa_direct_revive(uct_efa_direct_t *direct, uct_efa_pkt_t **pkt_p);


/** NULL if the context is that of something else. */
static UCS_F_ALWAYS_INLINE uct_efa_direct_t *uct_efa_direct_of(void *context)
{
    return ((uintptr_t)context & UCT_EFA_DIRECT_CONTEXT) ?
                   UCS_PTR_BYTE_OFFSET(context,
                                       -(intptr_t)UCT_EFA_DIRECT_CONTEXT) :
                   NULL;
}


static UCS_F_ALWAYS_INLINE void uct_efa_direct_free(uct_efa_direct_t *direct)
{
    uct_efa_flow_t *flow = direct->flow;

    flow->tx.direct_count -= (direct->epoch == flow->tx.epoch);
    uct_efa_pool_put(&flow->proto->pools, uct_efa_pool_select(sizeof(*direct)),
                     direct);
}

END_C_DECLS

#endif
