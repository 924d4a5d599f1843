/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_ENGINE_STATE_H_
#define UCT_EFA_ENGINE_STATE_H_

/* The state of an engine, which drives one core on one link. Each part names the
 * file that writes it. */

#include "efa_hold.h"

#include <uct/efa/compat/efa_compat.h>
#include <uct/efa/core/efa_chan.h>

BEGIN_C_DECLS

#define UCT_EFA_LOAD(_field) __atomic_load_n(&(_field), __ATOMIC_RELAXED)
#define UCT_EFA_STORE(_field, _value) \
    __atomic_store_n(&(_field), _value, __ATOMIC_RELAXED)


/* efa_wakeup.c */
typedef struct uct_efa_wakeup {
    int fd; /* The application sleeps on it; -1 if there is no async thread */
    unsigned armed;       /* The uct_iface_event_types that it awaits; atomic */
    uint64_t seen_writes; /* The core's counts, at the last progress call */
    uint64_t seen_retires;
    uint64_t told_answers; /* The core's answers that have been an event */
} uct_efa_wakeup_t;


/* efa_async.c */
typedef struct uct_efa_async {
    /* The async thread changes these three without the worker's lock too. They are
     * read atomically, and written under 'lock'. */
    uint64_t timer_at;
    uint64_t push_at; /* From then on a progress call must see to the timer */
    int is_watching;  /* The link's descriptor is in the epoll set */
    uint64_t locked_since; /* When the thread found the worker locked, or 0 */
    unsigned polls;        /* Progress calls, while the link is watched */
    pthread_mutex_t lock;
    int epoll_fd;
    int timer_fd;
    int handler_id;
} uct_efa_async_t;


typedef struct uct_efa_engine {
    uct_efa_core_t *core;
    uct_efa_link_t *link;
    ucs_async_context_t *context; /* The worker's, which has its lock */
    double nsec_per_tick;
    int in_progress; /* A progress call is calling the user back */
    unsigned depth; /* efa_lock.c: the lock holder's calls into the transport */
    uct_efa_hold_t hold;
    uct_efa_wakeup_t wakeup;
    uct_efa_async_t async;
    const char *name; /* Of the device and its link, for messages */
    const char *link_name;
} uct_efa_engine_t;


/** In nanoseconds. The core has no other clock. */
static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_engine_now(const uct_efa_engine_t *engine)
{
    return (int64_t)((double)(int64_t)ucs_get_time() * engine->nsec_per_tick);
}


/** Whether UCS's async thread runs. The other async modes have only a timer. */
static UCS_F_ALWAYS_INLINE int
uct_efa_engine_has_thread(const uct_efa_engine_t *engine)
{
    return engine->wakeup.fd >= 0;
}

END_C_DECLS

#endif
