/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_OWED_H_
#define UCT_EFA_OWED_H_

/* Data is owed from when the user is told that it is sent until the peer has it.
 * Closing waits for such data, and must not end in silence if some was lost. */

#include "efa_op.h"

BEGIN_C_DECLS

int uct_efa_owed_by(uct_efa_flow_t *flow);


/** What the flow has outstanding is about to be dropped, for this cause. */
void uct_efa_owed_drop(uct_efa_flow_t *flow, uct_efa_cause_t cause);

END_C_DECLS

#endif
