/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_POST_H_
#define UCT_EFA_POST_H_

/* Accepting operations from a channel's owner */

#include "efa_op.h"

BEGIN_C_DECLS

/** What a post on a failed channel returns. */
ucs_status_t uct_efa_post_refusal(const uct_efa_chan_t *chan);


/** Check for resources, and allocate an operation with @a size bytes of data. */
ucs_status_t uct_efa_post_begin(uct_efa_chan_t *chan, uct_efa_op_type_t type,
                                size_t size, uct_efa_op_t **op_p);

END_C_DECLS

#endif
