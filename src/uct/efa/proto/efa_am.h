/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_AM_H_
#define UCT_EFA_AM_H_

/* Active messages at the receiver: reassembly, and delivery now or later */

#include "efa_buf.h"

BEGIN_C_DECLS

/**
 * Take the body of a message packet whose turn has come.
 *
 * @return 0 if it was dropped, and counted, so that it must come again.
 */
int uct_efa_am_receive(uct_efa_flow_t *flow, uct_efa_pkt_type_t type,
                       uint8_t id, uint8_t *body, size_t length);


/** Deliver messages that had to wait, within the core's budget. */
void uct_efa_am_deliver_parked(uct_efa_proto_t *proto);

END_C_DECLS

#endif
