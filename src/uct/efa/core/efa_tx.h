/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TX_H_
#define UCT_EFA_TX_H_

/* One turn of a flow on the link */

#include "efa_cut.h"

BEGIN_C_DECLS

/* Requests of one flow that the link may hold, so that a stalled peer leaves
 * room in the device's queue for the others */
#define UCT_EFA_TX_MAX_POSTED 128

/* Most packets between two requests for an acknowledgement */
#define UCT_EFA_TX_ACK_PACKETS (UCT_EFA_WINDOW / 4)

/** Send one batch: what was lost, then what is new, within the window. */
uct_efa_cut_t uct_efa_tx_flow(uct_efa_flow_t *flow);

END_C_DECLS

#endif
