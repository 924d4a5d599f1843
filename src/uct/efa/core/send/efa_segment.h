/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_SEGMENT_H_
#define UCT_EFA_SEGMENT_H_

/* Choosing what to send next, and segmenting it into packets */

#include "efa_turn.h"

BEGIN_C_DECLS

/**
 * Take one step through the queues. The packets that this makes join 'unsent'.
 *
 * @param max_count  Most packets to make. Flushes move on without any.
 */
uct_efa_turn_result_t uct_efa_segment_next(uct_efa_send_t *send,
                                           const uct_efa_turn_t *turn,
                                           unsigned max_count);


/** Make the control packets that are wanted, of those that have a sequence number. */
uct_efa_turn_result_t uct_efa_segment_control(uct_efa_send_t *send);

END_C_DECLS

#endif
