/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TIMER_H_
#define UCT_EFA_TIMER_H_

/* All that a flow does because time has passed. Its deadlines follow from its
 * state, so nothing cancels a timer, and an idle flow has none. */

#include "efa_flow.h"

BEGIN_C_DECLS

/** Run the timers that are due, and set the core's next deadline. */
void uct_efa_timer_run(uct_efa_proto_t *proto);


/** There is no memory for the packet that a probe wants: resend an old one. */
void uct_efa_timer_probe_without_memory(uct_efa_flow_t *flow);


/** How long after a transmission the first probe is due. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_timer_probe_time(const uct_efa_flow_t *flow)
{
    /* A reliable link loses nothing, so a probe there only finds the dead */
    if (flow->proto->is_reliable) {
        return 50 * UCT_EFA_MSEC;
    }

    return uct_efa_cc_ack_time(&flow->tx.cc) +
           ((flow->tx.solicited_psn != flow->tx.next_psn) ? UCT_EFA_ACK_DELAY :
                                                            0);
}

END_C_DECLS

#endif
