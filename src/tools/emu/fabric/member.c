/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "member.h"
#include "tables.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define EMU_NS_PER_SEC 1000000000U

/* A visit holds the owner in its low half, and a serial number above */
#define EMU_VISIT_OWNER_MASK 0xffffffffULL

void emu_members_init(void)
{
    pthread_mutexattr_t attr;

    pthread_mutexattr_init(&attr);
    pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
    for (int id = 1; id <= EMU_MAX_MEMBERS; ++id) {
        pthread_mutex_init(&emu_member(id)->life, &attr);
    }

    pthread_mutexattr_destroy(&attr);
}

/* Take a seat that is empty, or whose member has died */
static bool emu_member_try_seat(int id)
{
    emu_member_t *member = emu_member(id);
    int ret              = pthread_mutex_trylock(&member->life);

    if (ret == EOWNERDEAD) {
        member->pid = 0;
        emu_member_visit(id, EMU_NOBODY);
        emu_tables_reap(id);
        ret = pthread_mutex_consistent(&member->life);
    }

    return ret == 0;
}

bool emu_member_is_alive(int id)
{
    if (!emu_member_try_seat(id)) {
        return emu_member(id)->pid != 0;
    }

    pthread_mutex_unlock(&emu_member(id)->life);
    return false;
}

void emu_members_reap(void)
{
    for (int id = 1; id <= emu_fabric->num_members; ++id) {
        emu_member_is_alive(id);
    }
}

int emu_member_join(void)
{
    for (int id = 1; id <= EMU_MAX_MEMBERS; ++id) {
        if (emu_member_try_seat(id)) {
            emu_member(id)->pid = getpid();
            emu_atomic_raise(&emu_fabric->num_members, id);
            return id;
        }
    }

    return EMU_NOBODY;
}

void emu_member_leave(int id)
{
    emu_member(id)->pid = 0;
    pthread_mutex_unlock(&emu_member(id)->life);
}

void emu_member_ring(int id)
{
    ++emu_member(id)->bell;
    syscall(SYS_futex, &emu_member(id)->bell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void emu_member_notify(int id)
{
    atomic_bool *is_listening = &emu_member(id)->is_listening;

    if (*is_listening && atomic_exchange(is_listening, false)) {
        emu_member_ring(id);
    }
}

void emu_member_sleep(int id, unsigned bell, uint64_t ns)
{
    struct timespec timeout = {.tv_sec  = (time_t)(ns / EMU_NS_PER_SEC),
                               .tv_nsec = (long)(ns % EMU_NS_PER_SEC)};

    syscall(SYS_futex, &emu_member(id)->bell, FUTEX_WAIT, bell, &timeout, NULL,
            0);
}

void emu_member_visit(int id, int owner)
{
    _Atomic uint64_t *visit = &emu_member(id)->visit;

    *visit = (*visit | EMU_VISIT_OWNER_MASK) + 1 + (uint64_t)owner;
}

static bool emu_member_is_stopped(int id)
{
    char text[128] = "";
    const char *name_end;
    char path[32];
    ssize_t length;
    int fd;

    snprintf(path, sizeof(path), "/proc/%d/stat", emu_member(id)->pid);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }

    length = read(fd, text, sizeof(text) - 1);
    close(fd);
    name_end = strrchr(text, ')');
    return (length > 0) && (name_end != NULL) &&
           (strncasecmp(name_end, ") t", 3) == 0);
}

void emu_member_see_off(int id)
{
    uint64_t visit;

    for (int other = 1; other <= emu_fabric->num_members; ++other) {
        visit = emu_member(other)->visit;
        if ((visit & EMU_VISIT_OWNER_MASK) != (uint64_t)id) {
            continue;
        }

        /* A stopped visitor may never go on. It has nearly always stopped on
         * the way out of its copy, and checks again before it reports that. */
        while ((emu_member(other)->visit == visit) &&
               emu_member_is_alive(other) && !emu_member_is_stopped(other)) {
            sched_yield();
        }
    }
}
