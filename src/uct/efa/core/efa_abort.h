/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_ABORT_H_
#define UCT_EFA_ABORT_H_

/* Ending operations early: on a cancel, a failure, or a channel's destruction */

#include "efa_op.h"

BEGIN_C_DECLS

/** Complete a channel's operations with @a status, leaving the flow whole. */
void uct_efa_abort_ops(uct_efa_chan_t *chan, ucs_status_t status);


/** Fail one channel, unless it has failed already. */
void uct_efa_abort_chan(uct_efa_chan_t *chan, uct_efa_cause_t cause);


/** Fail a flow's channels, and complete all its operations with the error. */
void uct_efa_abort_flow(uct_efa_flow_t *flow, uct_efa_cause_t cause);


/** Drop what a flow has yet to send, as its epoch ends. */
void uct_efa_abort_queues(uct_efa_flow_t *flow);


/** Complete a channel's operations, and let them go on without the user. */
void uct_efa_abort_detach(uct_efa_chan_t *chan);


/** Warn if the flow has undelivered data that no channel can report. */
void uct_efa_abort_warn(uct_efa_flow_t *flow, const char *reason);

END_C_DECLS

#endif
