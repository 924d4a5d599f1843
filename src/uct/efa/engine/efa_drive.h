/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_DRIVE_H_
#define UCT_EFA_DRIVE_H_

/* Running the core without calling the user. Callers have the engine to themselves. */

#include "efa_engine_state.h"

BEGIN_C_DECLS

/**
 * Send all that the core has queued.
 *
 * @return The time at the end.
 */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_drive_transmit(uct_efa_engine_t *engine, uint64_t now)
{
    int has_more;

    /* A long transmission takes many round trips, so each batch reads the clock */
    do {
        has_more = uct_efa_core_transmit(engine->core, now);
        now      = uct_efa_engine_now(engine);
    } while (has_more);

    uct_efa_hold_release(&engine->hold);
    return now;
}


/** The same, for a caller that has not read the clock. */
uint64_t uct_efa_drive_transmit_now(uct_efa_engine_t *engine);


/**
 * Receive and send until the link is idle. The user gets what has arrived from a
 * later progress call.
 *
 * @return Whether it stopped with work left.
 */
int uct_efa_drive_drain(uct_efa_engine_t *engine);

END_C_DECLS

#endif
