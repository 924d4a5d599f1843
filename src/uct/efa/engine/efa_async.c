/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_async.h"
#include "efa_drive.h"
#include "efa_lock.h"

#include <ucs/sys/sock.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

/* Progress calls in a row after which the application counts as polling. One
 * that sleeps makes a few between its naps, and should not pay for a switch. */
#define UCT_EFA_ASYNC_POLLS 16

/* After the lock has been taken for this long, the thread does without it. That
 * is half of the least timeout. */
#define UCT_EFA_ASYNC_LOCKED_TIME (5 * UCT_EFA_MSEC)

/* The thread is shared by all of UCX, so even a busy link gives it pauses */
#define UCT_EFA_ASYNC_MIN_PAUSE (20 * UCT_EFA_USEC)


/* Set the timer, which also clears it, and start or stop watching the link */
static void uct_efa_async_set(uct_efa_engine_t *engine, int is_watching,
                              uint64_t now, uint64_t when)
{
    uct_efa_async_t *async   = &engine->async;
    int link_fd              = engine->link->attr.event_fd;
    struct epoll_event event = {.events = EPOLLIN};
    struct itimerspec spec   = {0};

    pthread_mutex_lock(&async->lock);
    if ((is_watching != async->is_watching) && (link_fd >= 0) &&
        (epoll_ctl(async->epoll_fd, is_watching ? EPOLL_CTL_ADD : EPOLL_CTL_DEL,
                   link_fd, &event) == 0)) {
        UCT_EFA_STORE(async->is_watching, is_watching);
    }

    /* A link that is not watched, for whatever reason, is polled */
    if (!async->is_watching) {
        when = ucs_min(when, now + UCT_EFA_ASYNC_DELAY);
    }

    if (when != UCT_EFA_NEVER) {
        when                  = ucs_max(when, now + UCT_EFA_ASYNC_MIN_PAUSE);
        spec.it_value.tv_sec  = (time_t)((when - now) / UCT_EFA_SEC);
        spec.it_value.tv_nsec = (long)((when - now) % UCT_EFA_SEC);
    }

    if ((when != UCT_EFA_NEVER) || (async->timer_at != UCT_EFA_NEVER)) {
        timerfd_settime(async->timer_fd, 0, &spec, NULL);
        UCT_EFA_STORE(async->timer_at, when);
    }

    UCT_EFA_STORE(async->push_at,
                  async->is_watching ? 0 : (when - (UCT_EFA_ASYNC_DELAY / 4)));
    pthread_mutex_unlock(&async->lock);
}

void uct_efa_async_take_over(uct_efa_engine_t *engine)
{
    int is_busy;
    uint64_t now;

    engine->async.polls = 0;
    engine->link->ops->arm(engine->link);
    is_busy = uct_efa_drive_drain(engine);
    now     = uct_efa_engine_now(engine);
    uct_efa_async_set(engine, 1, now,
                      is_busy ? now : uct_efa_core_deadline(engine->core));
}

static int uct_efa_async_may_borrow(uct_efa_engine_t *engine)
{
    uct_efa_async_t *async = &engine->async;
    uint64_t now           = uct_efa_engine_now(engine);
    uint64_t since         = UCT_EFA_LOAD(async->locked_since);

    if (since == 0) {
        UCT_EFA_STORE(async->locked_since, now);
        return 0;
    }

    return ((now - since) >= UCT_EFA_ASYNC_LOCKED_TIME) &&
           uct_efa_lock_is_holder_away(engine);
}

static void
uct_efa_async_handler(int id, ucs_event_set_types_t events, void *arg)
{
    uct_efa_engine_t *engine = arg;
    uct_efa_async_t *async   = &engine->async;
    int may_try, should_wake;

    may_try = uct_efa_lock_claim(engine);
    if (may_try && uct_efa_async_try_block(engine->context)) {
        UCT_EFA_STORE(async->locked_since, 0);
        engine->link->stats.takeovers += !UCT_EFA_LOAD(async->is_watching);
        uct_efa_async_take_over(engine);
        should_wake = uct_efa_wakeup_is_due(engine);
        UCS_ASYNC_UNBLOCK(engine->context);
    } else {
        if (may_try && uct_efa_async_may_borrow(engine)) {
            uct_efa_drive_drain(engine);
        }

        /* The lock's holder may be about to sleep, and this thread cannot
         * look for news, so it wakes the holder in any case */
        uct_efa_async_set(engine, 0, uct_efa_engine_now(engine), UCT_EFA_NEVER);
        should_wake = uct_efa_wakeup_disarm(&engine->wakeup);
    }

    uct_efa_lock_unclaim();

    /* After the unlock: on a shared core, the woken thread would spin on the
     * lock while we, who hold it, wait for the core */
    if (should_wake) {
        uct_efa_wakeup_signal(&engine->wakeup);
    }
}

/* For the async modes without a thread, in which UCS takes the lock for us */
static void uct_efa_async_tick(int id, ucs_event_set_types_t events, void *arg)
{
    uct_efa_engine_t *engine = arg;

    if (!engine->in_progress) {
        uct_efa_drive_drain(engine);
    }
}

void uct_efa_async_hand_over(uct_efa_engine_t *engine, uint64_t now)
{
    uct_efa_async_t *async = &engine->async;

    if (uct_efa_async_is_far(async, now) &&
        (uct_efa_core_deadline(engine->core) < UCT_EFA_LOAD(async->timer_at))) {
        uct_efa_async_set(engine, UCT_EFA_LOAD(async->is_watching), now,
                          now + UCT_EFA_ASYNC_DELAY);
    }

    if (ucs_unlikely(uct_efa_wakeup_is_due(engine))) {
        uct_efa_wakeup_signal(&engine->wakeup);
    }
}

void uct_efa_async_drained(uct_efa_engine_t *engine, uint64_t now,
                           unsigned count)
{
    uct_efa_async_t *async = &engine->async;

    UCT_EFA_STORE(async->locked_since, 0);

    /* Another thread may be the one that sleeps */
    if ((UCT_EFA_LOAD(engine->wakeup.armed) != 0) && (count > 0) &&
        uct_efa_wakeup_disarm(&engine->wakeup)) {
        uct_efa_wakeup_signal(&engine->wakeup);
    }

    if (UCT_EFA_LOAD(engine->wakeup.armed) != 0) {
        uct_efa_async_hand_over(engine, now);
    } else if (UCT_EFA_LOAD(async->is_watching)) {
        if (++async->polls >= UCT_EFA_ASYNC_POLLS) {
            uct_efa_async_set(engine, 0, now, UCT_EFA_NEVER);
        } else {
            uct_efa_async_hand_over(engine, now);
        }
    } else if (uct_efa_async_is_near(async, now) &&
               uct_efa_engine_has_thread(engine)) {
        uct_efa_async_set(engine, 0, now, UCT_EFA_NEVER);
    }
}

static void uct_efa_async_close_fds(uct_efa_engine_t *engine)
{
    ucs_close_fd(&engine->wakeup.fd);
    ucs_close_fd(&engine->async.timer_fd);
    ucs_close_fd(&engine->async.epoll_fd);
}

static ucs_status_t
uct_efa_async_check_handler(uct_efa_engine_t *engine, ucs_status_t status)
{
    if (status != UCS_OK) {
        uct_efa_error(engine->name,
                      "cannot add a handler to UCX's async events: %s",
                      "check 'ulimit -n' and 'ulimit -u'",
                      ucs_status_string(status));
    }

    return status;
}

static ucs_status_t uct_efa_async_start_thread(uct_efa_engine_t *engine)
{
    uct_efa_async_t *async   = &engine->async;
    struct epoll_event event = {.events = EPOLLIN};
    ucs_status_t status;

    if (((async->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0) ||
        ((engine->wakeup.fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0) ||
        ((async->timer_fd = timerfd_create(CLOCK_MONOTONIC,
                                           TFD_NONBLOCK | TFD_CLOEXEC)) < 0) ||
        (epoll_ctl(async->epoll_fd, EPOLL_CTL_ADD, async->timer_fd, &event) !=
         0)) {
        uct_efa_error(engine->name, "cannot create event descriptors: %m",
                      "check 'ulimit -n'");
        return UCS_ERR_IO_ERROR;
    }

    async->timer_at   = UCT_EFA_NEVER;
    async->handler_id = async->epoll_fd;
    uct_efa_async_take_over(engine);

    /* With no context: given one, UCS's thread would spin whenever it found the
     * lock taken, which it mostly is while the application polls */
    status = ucs_async_set_event_handler(engine->context->mode, async->epoll_fd,
                                         UCS_EVENT_SET_EVREAD,
                                         uct_efa_async_handler, engine, NULL);
    return uct_efa_async_check_handler(engine, status);
}

ucs_status_t uct_efa_async_start(uct_efa_engine_t *engine)
{
    uct_efa_async_t *async = &engine->async;
    ucs_async_mode_t mode  = engine->context->mode;
    ucs_status_t status;

    *async = (uct_efa_async_t){.lock     = PTHREAD_MUTEX_INITIALIZER,
                               .epoll_fd = -1,
                               .timer_fd = -1};
    if ((mode == UCS_ASYNC_MODE_THREAD_SPINLOCK) ||
        (mode == UCS_ASYNC_MODE_THREAD_MUTEX)) {
        status = uct_efa_async_start_thread(engine);
    } else {
        status = ucs_async_add_timer(
                mode,
                ucs_time_from_sec((double)UCT_EFA_ASYNC_DELAY / UCT_EFA_SEC),
                uct_efa_async_tick, engine, engine->context,
                &async->handler_id);
        status = uct_efa_async_check_handler(engine, status);
    }

    if (status != UCS_OK) {
        uct_efa_async_close_fds(engine);
    }

    return status;
}

void uct_efa_async_stop(uct_efa_engine_t *engine)
{
    ucs_async_remove_handler(engine->async.handler_id, 1);
    uct_efa_async_close_fds(engine);
    pthread_mutex_destroy(&engine->async.lock);
}
