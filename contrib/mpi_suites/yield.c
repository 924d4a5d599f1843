/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Preloaded into a job, it makes a rank give way when UCX has nothing for it.
 * MPICH never does, nor does Open MPI in most one-sided calls, so with more
 * ranks than cores each message would wait for a time slice to end. */

#define _GNU_SOURCE

#include <dlfcn.h>
#include <sched.h>
#include <ucp/api/ucp.h>
#include <unistd.h>


static unsigned (*real_progress)(ucp_worker_h worker);

static void __attribute__((constructor)) find_progress(void)
{
    real_progress = dlsym(RTLD_NEXT, "ucp_worker_progress");
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    unsigned count = real_progress(worker);

    if (count == 0) {
        sched_yield();
    }

    return count;
}

/* MPICH gives each rank a session. Linux may schedule sessions as groups, and a
 * process then gives way only within its own. */
pid_t setsid(void)
{
    return (setpgid(0, 0) == 0) ? getpid() : -1;
}
