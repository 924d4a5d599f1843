/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TIMER_H_
#define UCT_EFA_TIMER_H_

/* All that connections do because time has passed */

#include "efa_conn.h"

BEGIN_C_DECLS

/** Run the timers that are due. */
void uct_efa_timer_run(uct_efa_conns_t *conns);

END_C_DECLS

#endif
