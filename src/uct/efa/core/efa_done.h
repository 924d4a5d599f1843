/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_DONE_H_
#define UCT_EFA_DONE_H_

/* What the link says of our requests */

#include "efa_pkt.h"

BEGIN_C_DECLS

/**
 * Act on a UCT_EFA_LINK_EVENT_DONE.
 *
 * @return 0 if that takes memory and there is none. The caller tries again later.
 */
int uct_efa_done_request(void *context, uct_efa_link_result_t result);


/** Act on a UCT_EFA_LINK_EVENT_GONE, which quotes @a length bytes. */
void uct_efa_done_port_closed(uct_efa_flow_t *flow, size_t length);

END_C_DECLS

#endif
