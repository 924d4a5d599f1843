/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_ENGINE_H_
#define UCT_EFA_ENGINE_H_

/* The engine decides when the core runs: in the application's calls, or from the
 * async thread while the application is away. It knows the core, but neither
 * interfaces nor endpoints. Callers hold uct_efa_lock(), unless a comment says
 * otherwise. */

#include "efa_async.h"
#include "efa_drive.h"
#include "efa_lock.h"

BEGIN_C_DECLS

/** Needs no lock. The caller has set the core, the link and the names. */
ucs_status_t uct_efa_engine_start(uct_efa_engine_t *engine,
                                  ucs_async_context_t *context, int may_hold);


/** Needs no lock. Afterwards only efa_drive.h may be used. */
static UCS_F_ALWAYS_INLINE void uct_efa_engine_stop(uct_efa_engine_t *engine)
{
    uct_efa_async_stop(engine);
}


/** As uct_iface_event_arm(). Takes the lock itself. */
ucs_status_t uct_efa_engine_arm(uct_efa_engine_t *engine, unsigned events);


/** Send all that is queued; from a callback, when the progress call ends. */
void uct_efa_engine_push(uct_efa_engine_t *engine);


/** Send or hold an operation that was posted on @a chan at @a now. */
void uct_efa_engine_posted(uct_efa_engine_t *engine, uct_efa_chan_t *chan,
                           int is_held, uint64_t now);


/** An operation has left at once, between @a start and @a end. */
static UCS_F_ALWAYS_INLINE void
uct_efa_engine_sent(uct_efa_engine_t *engine, uint64_t start, uint64_t end)
{
    uct_efa_hold_sent(&engine->hold, start, end);
    uct_efa_async_posted(engine, end);
}


/**
 * Start a progress call, by sending what was held.
 *
 * @return The time.
 */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_engine_begin_progress(uct_efa_engine_t *engine)
{
    uint64_t now = uct_efa_engine_now(engine);

    if (ucs_unlikely(uct_efa_hold_progress(&engine->hold, now))) {
        now = uct_efa_drive_transmit_now(engine);
    }

    engine->in_progress = 1;
    return now;
}


/** End a progress call that handled @a count events: send what its callbacks posted. */
static UCS_F_ALWAYS_INLINE void
uct_efa_engine_end_progress(uct_efa_engine_t *engine, uint64_t now,
                            unsigned count)
{
    engine->in_progress = 0;
    if (ucs_unlikely(uct_efa_core_has_output(engine->core))) {
        now = uct_efa_drive_transmit_now(engine);
    }

    uct_efa_async_polled(engine, now, count);
}

END_C_DECLS

#endif
