/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TRANSMIT_H_
#define UCT_EFA_TRANSMIT_H_

/* One turn of a connection on the link */

#include "efa_turn.h"

BEGIN_C_DECLS

/* Most packets between two requests for an acknowledgement */
#define UCT_EFA_TRANSMIT_ACK_PACKETS (UCT_EFA_WINDOW / 4)


/** Send one batch: what was lost, then what is new, within the window. */
uct_efa_turn_result_t
uct_efa_transmit(uct_efa_send_t *send, uct_efa_turn_t *turn);

END_C_DECLS

#endif
