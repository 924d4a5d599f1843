/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "process.h"
#include "context.h"
#include "qp.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>

/* The device thread wakes this often while the program uses the device */
#define EMU_TICK EMU_MS
/* The thread wakes this often once the device has been unused for as long. Only
 * programs that write the rings themselves depend on that, as all others wake
 * the thread. */
#define EMU_IDLE_TICK (100 * EMU_MS)

typedef struct {
    pthread_mutex_t lock; /* Taken before the process's lock */
    unsigned num_users;
    pthread_t id;
    sem_t has_started;
    atomic_bool must_stop;
    uint64_t last_use;
} emu_thread_t;

emu_process_t emu_process;

static pthread_mutex_t emu_lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static emu_thread_t emu_thread  = {.lock = PTHREAD_MUTEX_INITIALIZER};

bool emu_process_lock(void)
{
    return pthread_mutex_lock(&emu_lock) == 0;
}

void emu_process_unlock(void)
{
    pthread_mutex_unlock(&emu_lock);
}

void emu_process_step(void)
{
    int saved_errno = errno;
    emu_context_t *context;
    emu_qp_t *qp;

    emu_process.has_worked = false;
    emu_process.due        = EMU_NEVER;
    LIST_FOREACH(context, &emu_process.contexts, link) {
        emu_context_check_loss(context);
    }

    LIST_FOREACH(qp, &emu_process.qps, link) {
        emu_qp_step(qp);
    }

    errno = saved_errno;
}

/* @return How long to sleep. */
static uint64_t emu_thread_tick(void)
{
    bool was_attended = emu_process.is_attended;
    bool is_awaited   = emu_process.num_armed > 0;
    uint64_t now      = emu_now();
    uint64_t tick;

    emu_process.is_attended = false;
    if (was_attended || emu_process.has_worked) {
        emu_thread.last_use = now;
    }

    tick = (now - emu_thread.last_use < EMU_IDLE_TICK) ? EMU_TICK :
                                                         EMU_IDLE_TICK;
    emu_member(emu_process.member)->is_listening = is_awaited ||
                                                   (tick == EMU_IDLE_TICK);

    /* Leaving the work to the program's next poll reads its buffers as late as
     * possible, which shows up those that it reuses too early. */
    if (was_attended && !is_awaited) {
        return tick;
    }

    emu_process_step();
    if (emu_process.has_worked || (emu_process.due <= now)) {
        return 0;
    }

    return (emu_process.due - now < tick) ? (emu_process.due - now) : tick;
}

static void *emu_thread_main(void *arg)
{
    int member = emu_member_join();
    unsigned bell;
    uint64_t pause;

    prctl(PR_SET_NAME, "efa_emu");
    emu_process.member = member;
    sem_post(&emu_thread.has_started);
    if (member == EMU_NOBODY) {
        return arg;
    }

    for (bell = emu_member(member)->bell; !emu_thread.must_stop;
         bell = emu_member(member)->bell) {
        emu_process_lock();
        pause = emu_thread_tick();
        emu_process_unlock();
        if (pause == 0) {
            sched_yield();
        } else {
            emu_member_sleep(member, bell, pause);
        }
    }

    emu_member_leave(member);
    return arg;
}

static bool emu_thread_start(void)
{
    sigset_t all, previous;

    /* Under Yama, let the launcher's descendants copy to and from us */
    prctl(PR_SET_PTRACER, emu_fabric->launcher);

    emu_thread.must_stop = false;
    sem_init(&emu_thread.has_started, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    errno = pthread_create(&emu_thread.id, NULL, emu_thread_main, NULL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (errno != 0) {
        emu_log("cannot start the device's thread: %m");
        return false;
    }

    while (sem_wait(&emu_thread.has_started) != 0) {
    }

    if (emu_process.member == EMU_NOBODY) {
        emu_log("more than %d processes have a device open", EMU_MAX_MEMBERS);
        pthread_join(emu_thread.id, NULL);
        return false;
    }

    return true;
}

bool emu_process_get(void)
{
    bool is_running;

    pthread_mutex_lock(&emu_thread.lock);
    is_running = (emu_thread.num_users > 0) || emu_thread_start();
    emu_thread.num_users += is_running;
    pthread_mutex_unlock(&emu_thread.lock);
    return is_running;
}

void emu_process_put(void)
{
    pthread_mutex_lock(&emu_thread.lock);
    if (--emu_thread.num_users == 0) {
        emu_thread.must_stop = true;
        emu_member_ring(emu_process.member);
        pthread_join(emu_thread.id, NULL);
    }

    pthread_mutex_unlock(&emu_thread.lock);
}

static void emu_process_before_fork(void)
{
    emu_process_lock();
}

/* A child has no device thread, and the objects remain its parent's */
static void emu_process_reset_child(void)
{
    emu_lock    = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    emu_thread  = (emu_thread_t){.lock = PTHREAD_MUTEX_INITIALIZER};
    emu_process = (emu_process_t){.member = EMU_NOBODY};
    emu_objects_forget();
}

static __attribute__((constructor)) void emu_process_init(void)
{
    pthread_atfork(emu_process_before_fork, emu_process_unlock,
                   emu_process_reset_child);
}
