/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_close.h"
#include "efa_loss.h"

#include <poll.h>
#include <unistd.h>

/* How long to wait for peers to which nothing is owed */
#define UCT_EFA_CLOSE_PATIENCE UCT_EFA_SEC

/* The same, if another interface has just waited in vain, and only goodbyes are
 * left. Interfaces close one after another, and mostly have the same peers. */
#define UCT_EFA_CLOSE_SHORT_PATIENCE (10 * UCT_EFA_MSEC)

/* Microseconds between two looks at an interface during an exit */
#define UCT_EFA_CLOSE_EXIT_PAUSE 200


/* The open interfaces of one process; a forked child has only copies of them */
static struct {
    pthread_mutex_t lock;
    ucs_list_link_t ifaces;
    pid_t pid;
    int exit_status;
    uint64_t gave_up_at;
} uct_efa_close_state = {
        .lock   = PTHREAD_MUTEX_INITIALIZER,
        .ifaces = UCS_LIST_INITIALIZER(&uct_efa_close_state.ifaces,
                                       &uct_efa_close_state.ifaces)};


/* A wait for an interface's peers */
typedef struct {
    int (*is_done)(const uct_efa_core_t *);
    int delivers; /* While data is owed, only the core's timeout ends the wait */
    uint64_t patience;
    uint64_t began_at;
    uint64_t since; /* When there was last a reason to wait */
} uct_efa_close_wait_t;


static uct_efa_close_wait_t
uct_efa_close_begin(uct_efa_iface_t *iface, int delivers,
                    int (*is_done)(const uct_efa_core_t *))
{
    uint64_t gave_up_at = UCT_EFA_LOAD(uct_efa_close_state.gave_up_at);
    uint64_t now        = uct_efa_engine_now(&iface->engine);
    int is_weary        = (gave_up_at != 0) &&
                   (now < (gave_up_at + UCT_EFA_CLOSE_PATIENCE));

    return (uct_efa_close_wait_t){is_done, delivers,
                                  is_weary ? UCT_EFA_CLOSE_SHORT_PATIENCE :
                                             UCT_EFA_CLOSE_PATIENCE,
                                  now, now};
}

static int
uct_efa_close_gives_up(uct_efa_iface_t *iface, const uct_efa_close_wait_t *wait)
{
    uint64_t now = uct_efa_engine_now(&iface->engine);

    if ((now - wait->since) < wait->patience) {
        return 0;
    }

    UCT_EFA_STORE(uct_efa_close_state.gave_up_at, now);
    return 1;
}

static int
uct_efa_close_is_over(uct_efa_iface_t *iface, uct_efa_close_wait_t *wait)
{
    uint64_t heard_at;

    if (uct_efa_core_has_operations(iface->engine.core)) {
        wait->patience = UCT_EFA_CLOSE_PATIENCE;
    }

    if (wait->delivers && uct_efa_core_owes_data(iface->engine.core)) {
        wait->since = uct_efa_engine_now(&iface->engine);
        return 0;
    }

    /* A peer that is heard but does not answer lacks our last acknowledgements.
     * If we left, it would take its data for lost. */
    heard_at = uct_efa_core_last_heard(iface->engine.core);
    if (wait->delivers && (heard_at > wait->since) &&
        ((heard_at - wait->began_at) <
         uct_efa_core_params(iface->engine.core)->timeout)) {
        wait->since = heard_at;
    }

    return wait->is_done(iface->engine.core) ||
           uct_efa_close_gives_up(iface, wait);
}

/* The worker's lock is not taken: the peer that we wait for may be another
 * interface of the same worker. */
void uct_efa_close_linger(uct_efa_iface_t *iface)
{
    struct pollfd event       = {.fd     = iface->engine.link->attr.event_fd,
                                 .events = POLLIN};
    uct_efa_close_wait_t wait = uct_efa_close_begin(iface, 1,
                                                    uct_efa_core_is_closed);
    int is_busy;

    uct_efa_core_serve(iface->engine.core, uct_efa_engine_now(&iface->engine));
    uct_efa_core_close(iface->engine.core);
    for (;;) {
        iface->engine.link->ops->arm(iface->engine.link);
        is_busy = uct_efa_drive_drain(&iface->engine);
        if (uct_efa_close_is_over(iface, &wait)) {
            break;
        }

        if (!is_busy) {
            poll(&event, 1, 1);
        }
    }

    uct_efa_loss_check(iface, 1);
}

/* Returns 1 when the wait is over */
static int uct_efa_close_exit_step(uct_efa_iface_t *iface,
                                   uct_efa_close_wait_t *wait, int is_first,
                                   int is_locked)
{
    if (is_first) {
        uct_efa_core_serve(iface->engine.core,
                           uct_efa_engine_now(&iface->engine));
        uct_efa_core_ping(iface->engine.core, wait->delivers);
    }

    uct_efa_drive_drain(&iface->engine);
    if (!uct_efa_close_is_over(iface, wait)) {
        return 0;
    }

    if (wait->delivers) {
        uct_efa_loss_check(iface, is_locked);
    }

    return 1;
}

/* The interface stays usable, as other libraries may have yet to finish with it.
 * Other threads run on too, and one may hold the lock for good. */
static void uct_efa_close_at_exit(uct_efa_iface_t *iface, int has_succeeded)
{
    uct_efa_close_wait_t wait = uct_efa_close_begin(iface, has_succeeded,
                                                    uct_efa_core_is_answered);
    uint64_t entered_at       = wait.since;
    unsigned steps            = 0;
    int is_over               = 0;

    while (!is_over) {
        if (uct_efa_lock_try(&iface->engine)) {
            is_over = uct_efa_close_exit_step(iface, &wait, steps++ == 0, 1);
            uct_efa_unlock(&iface->engine);
        } else if (uct_efa_lock_try_borrow(&iface->engine)) {
            is_over = uct_efa_close_exit_step(iface, &wait, steps++ == 0, 0);
            uct_efa_lock_unclaim();
        } else {
            /* A signal's handler may have called exit() from inside our code */
            is_over = (uct_efa_engine_now(&iface->engine) - entered_at) >=
                      UCT_EFA_CLOSE_PATIENCE;
            sched_yield();
            continue;
        }

        entered_at = uct_efa_engine_now(&iface->engine);
        usleep(is_over ? 0 : UCT_EFA_CLOSE_EXIT_PAUSE);
    }
}

/* A destructor runs after the program's exit handlers, which may still send */
static void UCS_F_DTOR uct_efa_close_all(void)
{
    uct_efa_iface_t *iface;

    if (UCT_EFA_LOAD(uct_efa_close_state.pid) != getpid()) {
        return;
    }

    pthread_mutex_lock(&uct_efa_close_state.lock);
    ucs_list_for_each(iface, &uct_efa_close_state.ifaces, open_list) {
        uct_efa_close_at_exit(iface, uct_efa_close_state.exit_status == 0);
    }

    pthread_mutex_unlock(&uct_efa_close_state.lock);
}

static void uct_efa_close_note_status(int status, void *arg)
{
    uct_efa_close_state.exit_status = status & UINT8_MAX;
}

void uct_efa_close_watch(uct_efa_iface_t *iface)
{
    uct_efa_iface_t *inherited, *next;

    pthread_mutex_lock(&uct_efa_close_state.lock);
    if (uct_efa_close_state.pid != getpid()) {
        ucs_list_for_each_safe(inherited, next, &uct_efa_close_state.ifaces,
                               open_list) {
            ucs_list_head_init(&inherited->open_list);
        }

        ucs_list_head_init(&uct_efa_close_state.ifaces);
        UCT_EFA_STORE(uct_efa_close_state.pid, getpid());
        on_exit(uct_efa_close_note_status, NULL);
    }

    ucs_list_add_tail(&uct_efa_close_state.ifaces, &iface->open_list);
    pthread_mutex_unlock(&uct_efa_close_state.lock);
}

void uct_efa_close_unwatch(uct_efa_iface_t *iface)
{
    pthread_mutex_lock(&uct_efa_close_state.lock);
    ucs_list_del(&iface->open_list);
    pthread_mutex_unlock(&uct_efa_close_state.lock);
}
