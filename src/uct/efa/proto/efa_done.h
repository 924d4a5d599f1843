/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_DONE_H_
#define UCT_EFA_DONE_H_

/* What the link says of our requests */

#include "efa_pkt.h"

BEGIN_C_DECLS

/** Act on a UCT_EFA_LINK_EVENT_DONE. */
void uct_efa_done_request(void *context, uct_efa_link_result_t result);


/** The peer's port no longer exists. */
void uct_efa_done_peer_gone(uct_efa_flow_t *flow);

END_C_DECLS

#endif
