/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_drive.h"

#define UCT_EFA_DRIVE_MAX_ROUNDS 32


UCS_F_NOINLINE uint64_t uct_efa_drive_transmit_now(uct_efa_engine_t *engine)
{
    return uct_efa_drive_transmit(engine, uct_efa_engine_now(engine));
}

int uct_efa_drive_drain(uct_efa_engine_t *engine)
{
    int was_held   = uct_efa_hold_has_any(&engine->hold);
    unsigned round = 0;
    unsigned count;
    uint64_t now;

    do {
        count = uct_efa_core_serve(engine->core, uct_efa_engine_now(engine));
        now   = uct_efa_drive_transmit_now(engine);
    } while ((count > 0) && (++round < UCT_EFA_DRIVE_MAX_ROUNDS));

    if (was_held) {
        uct_efa_hold_taken(&engine->hold, now);
    }

    return count > 0;
}
