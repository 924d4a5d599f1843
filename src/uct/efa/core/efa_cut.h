/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_CUT_H_
#define UCT_EFA_CUT_H_

/* Choosing what a flow sends next, and cutting it into packets */

#include "efa_pkt.h"

BEGIN_C_DECLS

typedef enum {
    UCT_EFA_CUT_IDLE, /* Nothing can go until the flow is scheduled again */
    UCT_EFA_CUT_MORE, /* Call again */
    UCT_EFA_CUT_RETRY /* The link or the memory is short; try again soon */
} uct_efa_cut_t;


/**
 * Take one step through the flow's queues. What packets it makes are added to
 * the flow's 'unsent'.
 *
 * @param room  Most packets to make. Flushes move without any.
 */
uct_efa_cut_t uct_efa_cut_next(uct_efa_flow_t *flow, unsigned room);


/** Make the sequenced packets that the flow itself wants to send. */
uct_efa_cut_t uct_efa_cut_control(uct_efa_flow_t *flow);

END_C_DECLS

#endif
