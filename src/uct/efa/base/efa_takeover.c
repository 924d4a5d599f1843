/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_takeover.inl"
#include "efa_progress.h"

#include <ucs/sys/sock.h>

#include <linux/membarrier.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

/* Progress calls in a row after which the application counts as polling. One
 * that sleeps makes a few between its naps, and should not pay for a switch. */
#define UCT_EFA_TAKEOVER_POLLS 16

/* Each get or atomic that is answered is one event to an application that sleeps,
 * as on transports that need it to answer them. This many are remembered. */
#define UCT_EFA_TAKEOVER_MAX_UNTOLD 4096

/* After the lock has been taken for this long, the thread does without it. That
 * is half of the least timeout. */
#define UCT_EFA_TAKEOVER_LOCKED_TIME (5 * UCT_EFA_MSEC)

/* The thread is shared by all of UCX, so even a busy link gives it pauses */
#define UCT_EFA_TAKEOVER_MIN_PAUSE (20 * UCT_EFA_USEC)


ucs_async_context_t *uct_efa_takeover_driven;

/* The thread holds it for as long as the above is set */
static pthread_mutex_t uct_efa_takeover_driving = PTHREAD_MUTEX_INITIALIZER;

/* A mutex is not fair, so on a busy link the thread has to make way for these */
static unsigned uct_efa_takeover_waiters;


void uct_efa_takeover_wait(void)
{
    __atomic_add_fetch(&uct_efa_takeover_waiters, 1, __ATOMIC_RELAXED);
    pthread_mutex_lock(&uct_efa_takeover_driving);
    pthread_mutex_unlock(&uct_efa_takeover_driving);
    __atomic_sub_fetch(&uct_efa_takeover_waiters, 1, __ATOMIC_RELAXED);
}

int uct_efa_takeover_try_lock(uct_efa_iface_t *iface)
{
    int is_free;

    /* The other modes have no second thread */
    if (!uct_efa_takeover_can_wake(&iface->takeover)) {
        UCS_ASYNC_BLOCK(iface->async);
    } else if (!uct_efa_async_try_block(iface->async)) {
        return 0;
    }

    is_free = (UCT_EFA_LOAD(iface->takeover.depth) == 0);
    if (is_free) {
        uct_efa_takeover_enter(iface, 1);
    } else {
        UCS_ASYNC_UNBLOCK(iface->async);
    }

    return is_free;
}

/* Set the timer, which also clears it, and start or stop watching the link */
static void uct_efa_takeover_set(uct_efa_iface_t *iface, int is_watching,
                                 uint64_t now, uint64_t when)
{
    uct_efa_takeover_t *takeover = &iface->takeover;
    int link_fd                  = iface->link->attr.event_fd;
    struct epoll_event event     = {.events = EPOLLIN};
    struct itimerspec spec       = {0};

    pthread_mutex_lock(&takeover->lock);
    if ((is_watching != takeover->is_watching) && (link_fd >= 0) &&
        (epoll_ctl(takeover->epoll_fd,
                   is_watching ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, link_fd,
                   &event) == 0)) {
        UCT_EFA_STORE(takeover->is_watching, is_watching);
    }

    /* A link that is not watched, for whatever reason, is polled */
    if (!takeover->is_watching) {
        when = ucs_min(when, now + UCT_EFA_TAKEOVER_DELAY);
    }

    if (when != UCT_EFA_NEVER) {
        when                  = ucs_max(when, now + UCT_EFA_TAKEOVER_MIN_PAUSE);
        spec.it_value.tv_sec  = (time_t)((when - now) / UCT_EFA_SEC);
        spec.it_value.tv_nsec = (long)((when - now) % UCT_EFA_SEC);
    }

    if ((when != UCT_EFA_NEVER) || (takeover->timer_at != UCT_EFA_NEVER)) {
        timerfd_settime(takeover->timer_fd, 0, &spec, NULL);
        UCT_EFA_STORE(takeover->timer_at, when);
    }

    pthread_mutex_unlock(&takeover->lock);
}

static void uct_efa_takeover_wake(uct_efa_takeover_t *takeover)
{
    eventfd_write(takeover->wakeup_fd, 1);
}

/* Returns whether the application was waiting, and so must be woken */
static int uct_efa_takeover_disarm(uct_efa_takeover_t *takeover)
{
    return __atomic_exchange_n(&takeover->armed, 0, __ATOMIC_SEQ_CST) != 0;
}

/* Whether an application that waits for @a events has something to look at */
static int uct_efa_takeover_has_news(uct_efa_iface_t *iface, unsigned events)
{
    const uct_efa_takeover_t *takeover = &iface->takeover;

    return uct_efa_core_has_input(iface->core) ||
           (takeover->told_answers != uct_efa_core_answer_count(iface->core)) ||
           (takeover->seen_writes != uct_efa_core_write_count(iface->core)) ||
           ((events & UCT_EVENT_SEND_COMP) &&
            (takeover->seen_retires != uct_efa_core_retire_count(iface->core)));
}

static int uct_efa_takeover_should_wake(uct_efa_iface_t *iface)
{
    unsigned armed = UCT_EFA_LOAD(iface->takeover.armed);

    return (armed != 0) && uct_efa_takeover_has_news(iface, armed) &&
           uct_efa_takeover_disarm(&iface->takeover);
}

/* Drive the core, and leave the rest to the thread. Holds the worker's lock. */
static void uct_efa_takeover_step(uct_efa_iface_t *iface)
{
    int is_busy;
    uint64_t now;

    iface->link->ops->arm(iface->link);
    is_busy = uct_efa_progress_drain(iface);
    now     = uct_efa_iface_now(iface);
    uct_efa_takeover_set(iface, 1, now,
                         is_busy ? now : uct_efa_core_deadline(iface->core));
}

/* Whether the lock's holder is elsewhere, and will wait for us if it comes back.
 * A fence here spares the holder one in each call and callback. */
static int uct_efa_takeover_is_holder_away(uct_efa_takeover_t *takeover)
{
    return (UCT_EFA_LOAD(takeover->depth) == 0) &&
           (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED,
                    0) == 0) &&
           (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0) ==
            0) &&
           (__atomic_load_n(&takeover->depth, __ATOMIC_ACQUIRE) == 0);
}

void uct_efa_takeover_end_borrow(void)
{
    __atomic_store_n(&uct_efa_takeover_driven, NULL, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&uct_efa_takeover_driving);
}

int uct_efa_takeover_try_borrow(uct_efa_iface_t *iface)
{
    if (pthread_mutex_trylock(&uct_efa_takeover_driving) != 0) {
        return 0;
    }

    UCT_EFA_STORE(uct_efa_takeover_driven, iface->async);
    if (!uct_efa_takeover_is_holder_away(&iface->takeover)) {
        uct_efa_takeover_end_borrow();
        return 0;
    }

    return 1;
}

static int uct_efa_takeover_may_borrow(uct_efa_iface_t *iface)
{
    uct_efa_takeover_t *takeover = &iface->takeover;
    uint64_t now                 = uct_efa_iface_now(iface);
    uint64_t since               = UCT_EFA_LOAD(takeover->locked_since);

    if (since == 0) {
        UCT_EFA_STORE(takeover->locked_since, now);
        return 0;
    }

    return ((now - since) >= UCT_EFA_TAKEOVER_LOCKED_TIME) &&
           uct_efa_takeover_is_holder_away(takeover);
}

static void
uct_efa_takeover_handler(int id, ucs_event_set_types_t events, void *arg)
{
    uct_efa_iface_t *iface       = arg;
    uct_efa_takeover_t *takeover = &iface->takeover;
    int may_try, should_wake;

    pthread_mutex_lock(&uct_efa_takeover_driving);
    UCT_EFA_STORE(uct_efa_takeover_driven, iface->async);
    may_try = (UCT_EFA_LOAD(uct_efa_takeover_waiters) == 0);
    if (may_try && uct_efa_async_try_block(iface->async)) {
        UCT_EFA_STORE(takeover->locked_since, 0);
        iface->link->stats.takeovers += !UCT_EFA_LOAD(takeover->is_watching);
        takeover->polls = 0;

        uct_efa_takeover_step(iface);
        should_wake = uct_efa_takeover_should_wake(iface);
        UCS_ASYNC_UNBLOCK(iface->async);
    } else {
        if (may_try && uct_efa_takeover_may_borrow(iface)) {
            uct_efa_progress_drain(iface);
        }

        /* Whoever holds the lock may be about to sleep, and we cannot look */
        uct_efa_takeover_set(iface, 0, uct_efa_iface_now(iface), UCT_EFA_NEVER);
        should_wake = uct_efa_takeover_disarm(takeover);
    }

    uct_efa_takeover_end_borrow();

    /* After the unlock: on a shared core, the woken thread would spin on the
     * lock while we, who hold it, wait for the core */
    if (should_wake) {
        uct_efa_takeover_wake(takeover);
    }
}

/* For the async modes without a thread, in which UCS takes the lock for us */
static void
uct_efa_takeover_tick(int id, ucs_event_set_types_t events, void *arg)
{
    uct_efa_iface_t *iface = arg;

    if (!iface->in_progress) {
        uct_efa_progress_drain(iface);
    }
}

void uct_efa_takeover_hand_over(uct_efa_iface_t *iface, uint64_t now)
{
    uct_efa_takeover_t *takeover = &iface->takeover;

    if (uct_efa_takeover_is_far(takeover, now) &&
        (uct_efa_core_deadline(iface->core) <
         UCT_EFA_LOAD(takeover->timer_at))) {
        uct_efa_takeover_set(iface, UCT_EFA_LOAD(takeover->is_watching), now,
                             now + UCT_EFA_TAKEOVER_DELAY);
    }

    if (ucs_unlikely(uct_efa_takeover_should_wake(iface))) {
        uct_efa_takeover_wake(takeover);
    }
}

void uct_efa_takeover_drained(uct_efa_iface_t *iface, uint64_t now,
                              unsigned count)
{
    uct_efa_takeover_t *takeover = &iface->takeover;

    UCT_EFA_STORE(takeover->locked_since, 0);

    /* Another thread may be the one that sleeps */
    if ((UCT_EFA_LOAD(takeover->armed) != 0) && (count > 0) &&
        uct_efa_takeover_disarm(takeover)) {
        uct_efa_takeover_wake(takeover);
    }

    if (UCT_EFA_LOAD(takeover->armed) != 0) {
        uct_efa_takeover_hand_over(iface, now);
    } else if (UCT_EFA_LOAD(takeover->is_watching)) {
        if (++takeover->polls >= UCT_EFA_TAKEOVER_POLLS) {
            uct_efa_takeover_set(iface, 0, now, UCT_EFA_NEVER);
        } else {
            uct_efa_takeover_hand_over(iface, now);
        }
    } else if (uct_efa_takeover_is_near(takeover, now) &&
               uct_efa_takeover_can_wake(takeover)) {
        uct_efa_takeover_set(iface, 0, now, UCT_EFA_NEVER);
    }
}

ucs_status_t uct_efa_iface_event_fd_get(uct_iface_h tl_iface, int *fd_p)
{
    uct_efa_iface_t *iface = ucs_derived_of(tl_iface, uct_efa_iface_t);

    if (!uct_efa_takeover_can_wake(&iface->takeover)) {
        return UCS_ERR_UNSUPPORTED;
    }

    *fd_p = iface->takeover.wakeup_fd;
    return UCS_OK;
}

static void uct_efa_takeover_tell_answer(uct_efa_iface_t *iface)
{
    uint64_t count  = uct_efa_core_answer_count(iface->core);
    uint64_t untold = ucs_min(count - iface->takeover.told_answers,
                              UCT_EFA_TAKEOVER_MAX_UNTOLD);

    iface->takeover.told_answers = count - untold + (untold > 0);
}

ucs_status_t uct_efa_iface_event_arm(uct_iface_h tl_iface, unsigned events)
{
    uct_efa_iface_t *iface       = ucs_derived_of(tl_iface, uct_efa_iface_t);
    uct_efa_takeover_t *takeover = &iface->takeover;
    ucs_status_t status          = UCS_ERR_BUSY;
    eventfd_t count;

    if (!uct_efa_takeover_can_wake(takeover)) {
        return UCS_ERR_UNSUPPORTED;
    }

    uct_efa_takeover_lock(iface);
    eventfd_read(takeover->wakeup_fd, &count);
    if (!iface->in_progress && !uct_efa_takeover_has_news(iface, events)) {
        /* Before the link is watched, for a thread that finds the lock taken */
        __atomic_store_n(&takeover->armed, events | UCT_EVENT_RECV,
                         __ATOMIC_SEQ_CST);
        takeover->polls   = 0;
        iface->burst.held = 0;
        uct_efa_takeover_step(iface);
        status = uct_efa_takeover_has_news(iface, events) ? UCS_ERR_BUSY :
                                                            UCS_OK;
    }

    if (status != UCS_OK) {
        uct_efa_takeover_disarm(takeover);
        uct_efa_takeover_mark_seen(iface);
        uct_efa_takeover_tell_answer(iface);
    }

    uct_efa_takeover_unlock(iface);
    return status;
}

static void uct_efa_takeover_close_fds(uct_efa_takeover_t *takeover)
{
    ucs_close_fd(&takeover->wakeup_fd);
    ucs_close_fd(&takeover->timer_fd);
    ucs_close_fd(&takeover->epoll_fd);
}

static ucs_status_t
uct_efa_takeover_check_handler(uct_efa_iface_t *iface, ucs_status_t status)
{
    if (status != UCS_OK) {
        uct_efa_error(iface->name,
                      "cannot add a handler to UCX's async events: %s",
                      "check 'ulimit -n' and 'ulimit -u'",
                      ucs_status_string(status));
    }

    return status;
}

static ucs_status_t uct_efa_takeover_start_thread(uct_efa_iface_t *iface)
{
    uct_efa_takeover_t *takeover = &iface->takeover;
    struct epoll_event event     = {.events = EPOLLIN};
    ucs_status_t status;

    if (((takeover->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0) ||
        ((takeover->wakeup_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0) ||
        ((takeover->timer_fd = timerfd_create(CLOCK_MONOTONIC,
                                              TFD_NONBLOCK | TFD_CLOEXEC)) <
         0) ||
        (epoll_ctl(takeover->epoll_fd, EPOLL_CTL_ADD, takeover->timer_fd,
                   &event) != 0)) {
        uct_efa_error(iface->name, "cannot create event descriptors: %m",
                      "check 'ulimit -n'");
        return UCS_ERR_IO_ERROR;
    }

    takeover->timer_at   = UCT_EFA_NEVER;
    takeover->handler_id = takeover->epoll_fd;
    uct_efa_takeover_step(iface);

    /* With no context: given one, UCS's thread would spin whenever it found the
     * lock taken, which it mostly is while the application polls */
    status = ucs_async_set_event_handler(iface->async->mode, takeover->epoll_fd,
                                         UCS_EVENT_SET_EVREAD,
                                         uct_efa_takeover_handler, iface, NULL);
    return uct_efa_takeover_check_handler(iface, status);
}

ucs_status_t uct_efa_takeover_start(uct_efa_iface_t *iface)
{
    uct_efa_takeover_t *takeover = &iface->takeover;
    ucs_async_mode_t mode        = iface->async->mode;
    ucs_status_t status;

    *takeover = (uct_efa_takeover_t){.lock      = PTHREAD_MUTEX_INITIALIZER,
                                     .epoll_fd  = -1,
                                     .timer_fd  = -1,
                                     .wakeup_fd = -1};
    if ((mode == UCS_ASYNC_MODE_THREAD_SPINLOCK) ||
        (mode == UCS_ASYNC_MODE_THREAD_MUTEX)) {
        status = uct_efa_takeover_start_thread(iface);
    } else {
        status = ucs_async_add_timer(
                mode,
                ucs_time_from_sec((double)UCT_EFA_TAKEOVER_DELAY / UCT_EFA_SEC),
                uct_efa_takeover_tick, iface, iface->async,
                &takeover->handler_id);
        status = uct_efa_takeover_check_handler(iface, status);
    }

    if (status != UCS_OK) {
        uct_efa_takeover_close_fds(takeover);
    }

    return status;
}

void uct_efa_takeover_stop(uct_efa_iface_t *iface)
{
    ucs_async_remove_handler(iface->takeover.handler_id, 1);
    uct_efa_takeover_close_fds(&iface->takeover);
    pthread_mutex_destroy(&iface->takeover.lock);
}
