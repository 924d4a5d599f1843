/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "held_clock.h"

#include <err.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

extern char **environ;

/* Its header is not installed, and a program may have no UCS */
double ucs_get_cpu_clocks_per_sec(void) __attribute__((weak));

/* In place of UCS's own: it then reads the time from gettimeofday */
int ucs_arch_x86_enable_rdtsc = 0;

static uint64_t clock_nsec;
static int is_clock_held;


int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    if (!is_clock_held || (clock_id != CLOCK_MONOTONIC)) {
        return (int)syscall(SYS_clock_gettime, clock_id, tp);
    }

    tp->tv_sec  = (time_t)(clock_nsec / 1000000000);
    tp->tv_nsec = (long)(clock_nsec % 1000000000);
    return 0;
}

static uint64_t held_clock_now_nsec(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000000000ul) + now.tv_nsec;
}

int gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
    uint64_t nsec = held_clock_now_nsec();

    tv->tv_sec  = (time_t)(nsec / 1000000000);
    tv->tv_usec = (suseconds_t)(nsec % 1000000000 / 1000);
    return 0;
}

/* By that clock the program never stops polling, so no timer would fire */
int timerfd_settime(int ufd, int flags, const struct itimerspec *utmr,
                    struct itimerspec *otmr)
{
    static const struct itimerspec never;

    return (int)syscall(SYS_timerfd_settime, ufd, flags,
                        is_clock_held ? &never : utmr, otmr);
}

void held_clock_hold(void)
{
    if ((ucs_get_cpu_clocks_per_sec != NULL) &&
        (ucs_get_cpu_clocks_per_sec() != 1e6)) {
        errx(1, "UCX does not use gettimeofday here");
    }

    clock_nsec    = held_clock_now_nsec();
    is_clock_held = 1;
}

void held_clock_advance(uint64_t nsec)
{
    clock_nsec += nsec;
}

void held_clock_run(char **command)
{
    int status = -1;
    pid_t pid;

    fflush(stdout);
    if (posix_spawn(&pid, command[0], NULL, NULL, command, environ) == 0) {
        waitpid(pid, &status, 0);
    }

    if (status != 0) {
        errx(1, "%s failed", command[0]);
    }
}

void held_clock_release(void)
{
    is_clock_held = 0;
}
