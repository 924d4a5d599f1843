/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_WAKEUP_H_
#define UCT_EFA_WAKEUP_H_

/* Deciding when to wake an application that sleeps on the interface's event
 * descriptor. Only uct_efa_wakeup_disarm() and _signal() work without the lock. */

#include "efa_engine_state.h"

BEGIN_C_DECLS

/** Whether an application that waits for @a events has something to look at. */
int uct_efa_wakeup_has_news(const uct_efa_engine_t *engine, unsigned events);


void uct_efa_wakeup_arm(uct_efa_wakeup_t *wakeup, unsigned events);


/** Returns whether the application was waiting, and so must be signalled. */
int uct_efa_wakeup_disarm(uct_efa_wakeup_t *wakeup);


/** If the application waits and has news, disarms and returns 1. */
int uct_efa_wakeup_is_due(uct_efa_engine_t *engine);


void uct_efa_wakeup_signal(uct_efa_wakeup_t *wakeup);


void uct_efa_wakeup_clear_signal(uct_efa_wakeup_t *wakeup);


/** The application has been told that it must not sleep, which counts as an event. */
void uct_efa_wakeup_refused(uct_efa_engine_t *engine);


static UCS_F_ALWAYS_INLINE void
uct_efa_wakeup_mark_seen(uct_efa_engine_t *engine)
{
    engine->wakeup.seen_writes  = uct_efa_core_write_count(engine->core);
    engine->wakeup.seen_retires = uct_efa_core_retire_count(engine->core);
}

END_C_DECLS

#endif
