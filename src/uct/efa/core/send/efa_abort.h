/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_ABORT_H_
#define UCT_EFA_ABORT_H_

/* Ending operations before they have finished. Their sequence numbers must still reach
 * the peer, which otherwise would wait for them for ever. A function that returns a
 * cause other than UCT_EFA_CAUSE_NONE has found no memory for that, and the connection
 * must then fail. */

#include "efa_queue.h"

BEGIN_C_DECLS

/** End the channel's operations with UCS_ERR_CANCELED. */
uct_efa_cause_t uct_efa_abort_cancel(uct_efa_chan_t *chan);


/** Fail the channel and its operations. Other channels go on. */
uct_efa_cause_t uct_efa_abort_chan(uct_efa_chan_t *chan, uct_efa_cause_t cause);


/** Give the user's buffers back, and go on from copies, as the channel is destroyed. */
uct_efa_cause_t uct_efa_abort_detach(uct_efa_chan_t *chan);


/** Fail the channels and all their operations. The caller then starts a new epoch. */
void uct_efa_abort_all(uct_efa_send_t *send, uct_efa_cause_t cause);

END_C_DECLS

#endif
