/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TAKEOVER_H_
#define UCT_EFA_TAKEOVER_H_

/* Driving the interface from UCS's async thread while the application does not,
 * and waking an application that sleeps.
 *
 * An application that polls keeps pushing a timer ahead of itself, so the thread
 * does not run at all. When the timer fires, the thread drives the core, and
 * from then on watches the link and sets the timer only for the core's deadline.
 * It never waits for the worker's lock: if that is taken, the application is
 * usually back.
 *
 * But the lock is also held during the user's callbacks, which may take any time.
 * So if the lock stays taken while its holder is not in this interface's code, the
 * thread serves the interface without it. The holder sets 'depth' and then reads
 * uct_efa_takeover_driven; the thread does the reverse; so one sees the other. */

#include <uct/efa/compat/efa_compat.h>

BEGIN_C_DECLS

/* The longest that an absent application leaves the interface undriven */
#define UCT_EFA_TAKEOVER_DELAY UCT_EFA_MSEC


#define UCT_EFA_LOAD(_field) __atomic_load_n(&(_field), __ATOMIC_RELAXED)
#define UCT_EFA_STORE(_field, _value) \
    __atomic_store_n(&(_field), _value, __ATOMIC_RELAXED)


typedef struct uct_efa_iface uct_efa_iface_t;


typedef struct uct_efa_takeover {
    /* The thread changes these three without the worker's lock too. They are
     * accessed atomically, and the first two are written under 'lock'. */
    uint64_t timer_at;
    int is_watching;
    unsigned armed; /* The uct_iface_event_types that were asked for */
    unsigned depth; /* Calls into the interface that the lock's holder is in */
    uint64_t locked_since; /* When the thread found the lock taken, or 0 */
    unsigned polls;        /* Progress calls, while the link is watched */
    uint64_t seen_writes;  /* The core's counts, at the last progress */
    uint64_t seen_retires;
    uint64_t told_answers; /* Follows the core's count, one refused arm each */
    pthread_mutex_t lock;
    int epoll_fd; /* The timer, and the link while it is watched */
    int timer_fd;
    int wakeup_fd; /* For the application */
    int handler_id;
} uct_efa_takeover_t;


/* The worker whose lock the thread, of which UCS has one, holds or tries for */
extern ucs_async_context_t *uct_efa_takeover_driven
        __attribute__((visibility("hidden")));


ucs_status_t uct_efa_takeover_start(uct_efa_iface_t *iface);


void uct_efa_takeover_stop(uct_efa_iface_t *iface);


/**
 * Sleep until the thread lets go of the lock. A rank is often bound to one core,
 * which it shares with the thread, and spinning would keep that from running.
 */
void uct_efa_takeover_wait(void);


/**
 * As uct_efa_takeover_lock(), unless that would wait, or this thread was
 * interrupted in the interface's code.
 */
int uct_efa_takeover_try_lock(uct_efa_iface_t *iface);


/**
 * Use the interface without the lock, if its holder is in the user's code. The
 * caller must not call the user, and ends with uct_efa_takeover_end_borrow().
 */
int uct_efa_takeover_try_borrow(uct_efa_iface_t *iface);


void uct_efa_takeover_end_borrow(void);


/** What uct_efa_takeover_posted() does if the thread or a sleeper must know. */
void uct_efa_takeover_hand_over(uct_efa_iface_t *iface, uint64_t now);


/**
 * The application has read the link, so the takeover can wait.
 *
 * @param count  Events that it was given.
 */
void uct_efa_takeover_drained(uct_efa_iface_t *iface, uint64_t now,
                              unsigned count);


ucs_status_t uct_efa_iface_event_fd_get(uct_iface_h tl_iface, int *fd_p);


ucs_status_t uct_efa_iface_event_arm(uct_iface_h tl_iface, unsigned events);


/** Without an async thread there is only a plain timer, and no wakeup. */
static UCS_F_ALWAYS_INLINE int
uct_efa_takeover_can_wake(const uct_efa_takeover_t *takeover)
{
    return takeover->wakeup_fd >= 0;
}

/** Whether it is time to push the timer ahead. */
static UCS_F_ALWAYS_INLINE int
uct_efa_takeover_is_near(const uct_efa_takeover_t *takeover, uint64_t now)
{
    return UCT_EFA_LOAD(takeover->timer_at) <
           (now + (UCT_EFA_TAKEOVER_DELAY / 4));
}


/** Whether the timer was set for a distant deadline, or for none. */
static UCS_F_ALWAYS_INLINE int
uct_efa_takeover_is_far(const uct_efa_takeover_t *takeover, uint64_t now)
{
    return UCT_EFA_LOAD(takeover->timer_at) > (now + UCT_EFA_TAKEOVER_DELAY);
}

END_C_DECLS

#endif
