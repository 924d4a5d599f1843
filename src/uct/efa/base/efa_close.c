/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_close.h"
#include "efa_progress.h"

#include <poll.h>
#include <unistd.h>

/* How long to wait for peers to which nothing is owed */
#define UCT_EFA_CLOSE_PATIENCE UCT_EFA_SEC

/* The same, if another interface has just waited in vain. Interfaces close one
 * after another, and mostly have the same peers. */
#define UCT_EFA_CLOSE_SHORT_PATIENCE (10 * UCT_EFA_MSEC)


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


static uint64_t uct_efa_close_patience(uint64_t now)
{
    uint64_t gave_up_at = UCT_EFA_LOAD(uct_efa_close_state.gave_up_at);

    return ((gave_up_at != 0) &&
            (now < (gave_up_at + UCT_EFA_CLOSE_PATIENCE))) ?
                   UCT_EFA_CLOSE_SHORT_PATIENCE :
                   UCT_EFA_CLOSE_PATIENCE;
}

/* Drive the core until @a is_done. While data is owed, and @a delivers is set, it
 * is the core's timeout that ends the wait. */
static void uct_efa_close_wait(uct_efa_iface_t *iface, int delivers,
                               int (*is_done)(const uct_efa_proto_t *))
{
    struct pollfd event = {.fd = iface->link->attr.event_fd, .events = POLLIN};
    uint64_t now        = uct_efa_iface_now(iface);
    uint64_t patience   = uct_efa_close_patience(now);
    uint64_t end        = now + patience;
    int is_busy;

    for (;;) {
        iface->link->ops->arm(iface->link);
        is_busy = uct_efa_progress_drain(iface);
        now     = uct_efa_iface_now(iface);
        if (delivers && uct_efa_proto_owes_data(iface->proto)) {
            end = now + patience;
        } else if (is_done(iface->proto)) {
            return;
        } else if (now >= end) {
            UCT_EFA_STORE(uct_efa_close_state.gave_up_at, now);
            return;
        }

        if (!is_busy) {
            poll(&event, 1, 1);
        }
    }
}

/* The worker's lock is not taken: the peer that we wait for may be another
 * interface of the same worker. */
void uct_efa_close_linger(uct_efa_iface_t *iface)
{
    uct_efa_proto_serve(iface->proto, uct_efa_iface_now(iface));
    uct_efa_proto_close(iface->proto);
    uct_efa_close_wait(iface, 1, uct_efa_proto_is_closed);
    uct_efa_loss_check_untold(iface);
}

/* Other threads run on during an exit, and one may hold the lock for good. The
 * async thread then serves the interface, and sends what it holds. */
static int uct_efa_close_try_lock(uct_efa_iface_t *iface)
{
    uint64_t now = uct_efa_iface_now(iface);
    uint64_t end = now + uct_efa_close_patience(now);

    while (!uct_efa_takeover_try_lock(iface)) {
        now = uct_efa_iface_now(iface);
        if (now >= end) {
            UCT_EFA_STORE(uct_efa_close_state.gave_up_at, now);
            return 0;
        }

        sched_yield();
    }

    return 1;
}

/* The interface stays usable, as other libraries may have yet to finish with it */
static void uct_efa_close_at_exit(uct_efa_iface_t *iface, int has_succeeded)
{
    if (!uct_efa_close_try_lock(iface)) {
        return;
    }

    uct_efa_progress_drain(iface);
    uct_efa_proto_ping(iface->proto);
    uct_efa_close_wait(iface, has_succeeded, uct_efa_proto_is_answered);
    if (has_succeeded) {
        uct_efa_loss_check_untold(iface);
    }

    uct_efa_takeover_unlock(iface);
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
    uct_efa_close_state.exit_status = status;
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
