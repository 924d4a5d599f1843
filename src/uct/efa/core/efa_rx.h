/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_RX_H_
#define UCT_EFA_RX_H_

/* A packet's way in: to its flow, past the check for duplicates, into order */

#include "efa_flow.h"

BEGIN_C_DECLS

/**
 * @a packet may be anything at all.
 *
 * @return 0 if it must not be dropped, and there is no memory to keep it. The
 *         caller offers it again later.
 */
int uct_efa_rx_packet(uct_efa_proto_t *proto, void *packet, size_t length);


/**
 * Try a held packet again, if it found no memory in its turn.
 *
 * @return When to call again, or UCT_EFA_NEVER.
 */
uint64_t uct_efa_rx_retry(uct_efa_flow_t *flow);


/** Drop all that has arrived but is not yet in order, as its epoch ends. */
void uct_efa_rx_reset(uct_efa_flow_t *flow);

END_C_DECLS

#endif
