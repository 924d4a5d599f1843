/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_ASYNC_H_
#define UCT_EFA_ASYNC_H_

/* Async progress: UCS's async thread drives the core while the application does not.
 *
 * An application that polls keeps pushing a timer ahead of itself, so the thread
 * does not run at all. When the timer fires, the thread takes over. From then on it
 * watches the link, and sets the timer only for the core's deadline. The thread never
 * waits for the worker's lock: if that is taken, the application is usually back. If
 * the lock stays taken, the thread borrows the engine; see efa_lock.h. */

#include "efa_wakeup.h"

BEGIN_C_DECLS

/* The longest that an absent application leaves the engine undriven */
#define UCT_EFA_ASYNC_DELAY UCT_EFA_MSEC


ucs_status_t uct_efa_async_start(uct_efa_engine_t *engine);


void uct_efa_async_stop(uct_efa_engine_t *engine);


/** The application is about to sleep: drive the core, and have the link watched. */
void uct_efa_async_take_over(uct_efa_engine_t *engine);


/** The part of uct_efa_async_posted() that is seldom needed. */
void uct_efa_async_hand_over(uct_efa_engine_t *engine, uint64_t now);


/**
 * The application has read the link, so the thread can wait.
 *
 * @param count  Events that the application was given.
 */
void uct_efa_async_drained(uct_efa_engine_t *engine, uint64_t now,
                           unsigned count);


/** Whether the timer is about to fire, or the link is still watched. */
static UCS_F_ALWAYS_INLINE int
uct_efa_async_is_near(const uct_efa_async_t *async, uint64_t now)
{
    return UCT_EFA_LOAD(async->push_at) < now;
}


/** Whether the timer was set for a distant deadline, or for none. */
static UCS_F_ALWAYS_INLINE int
uct_efa_async_is_far(const uct_efa_async_t *async, uint64_t now)
{
    return UCT_EFA_LOAD(async->timer_at) > (now + UCT_EFA_ASYNC_DELAY);
}


/** A progress call has handled @a count events, and ends at @a now. */
static UCS_F_ALWAYS_INLINE void
uct_efa_async_polled(uct_efa_engine_t *engine, uint64_t now, unsigned count)
{
    uct_efa_wakeup_mark_seen(engine);
    if (ucs_unlikely(UCT_EFA_LOAD(engine->wakeup.armed) ||
                     uct_efa_async_is_near(&engine->async, now))) {
        uct_efa_async_drained(engine, now, count);
    }
}


/** The application has left work for the core, and may now go away. */
static UCS_F_ALWAYS_INLINE void
uct_efa_async_posted(uct_efa_engine_t *engine, uint64_t now)
{
    if (ucs_unlikely(UCT_EFA_LOAD(engine->wakeup.armed) ||
                     uct_efa_async_is_far(&engine->async, now))) {
        uct_efa_async_hand_over(engine, now);
    }
}

END_C_DECLS

#endif
