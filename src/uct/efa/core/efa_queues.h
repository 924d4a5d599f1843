/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_QUEUES_H_
#define UCT_EFA_QUEUES_H_

/* Passing the send queues from idle flows to busy ones, so that a peer pays for
 * them only while it needs them */

#include "efa_types.h"

BEGIN_C_DECLS

ucs_status_t uct_efa_queues_init(uct_efa_proto_t *proto);


void uct_efa_queues_cleanup(uct_efa_proto_t *proto);


int uct_efa_queues_take(uct_efa_flow_t *flow);


/**
 * Make sure that the flow has queues of its own. They stay for as long as it has
 * an operation or a packet.
 *
 * @return 0 if memory has run out.
 */
static UCS_F_ALWAYS_INLINE int uct_efa_queues_hold(uct_efa_flow_t *flow)
{
    return ucs_likely(flow->tx.q->flow == flow) || uct_efa_queues_take(flow);
}

END_C_DECLS

#endif
