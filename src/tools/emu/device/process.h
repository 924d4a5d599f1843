/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * This process's share of the device. Posting and polling make no system call,
 * so the device runs in steps: one before each poll, and from a thread when the
 * program does not poll.
 */

#ifndef EMU_PROCESS_H_
#define EMU_PROCESS_H_

#include "objects.h"

#include "fabric/member.h"

#include <time.h>

#define EMU_US    1000ULL
#define EMU_MS    1000000ULL
#define EMU_NEVER UINT64_MAX

/* For a rule that the sources leave open, or an error that would repeat */
#define EMU_LOG_ONCE(...) \
    do { \
        static atomic_flag logged = ATOMIC_FLAG_INIT; \
        if (!atomic_flag_test_and_set(&logged)) { \
            emu_log(__VA_ARGS__); \
        } \
    } while (0)


typedef struct {
    int member;
    LIST_HEAD(, emu_context) contexts;
    LIST_HEAD(, emu_cq) cqs;
    LIST_HEAD(, emu_qp) qps;
    unsigned num_cqs;
    unsigned num_armed;
    uint64_t locked_bytes;
    bool is_attended; /* Posted or polled since the thread last looked */
    bool has_worked;  /* In the last step */
    uint64_t due;     /* When the next step will find work */
} emu_process_t;


extern emu_process_t emu_process;


/** @return Nanoseconds, on a clock that all members share. */
static inline uint64_t emu_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000 * EMU_MS) + now.tv_nsec;
}

/** Ask for a step at @a time. */
static inline void emu_process_schedule(uint64_t time)
{
    if (time < emu_process.due) {
        emu_process.due = time;
    }
}

/** The kernel's interface carries addresses as numbers. */
static inline void *emu_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}


/** @return false, without the lock, in a signal handler that interrupted us. */
bool emu_process_lock(void);


void emu_process_unlock(void);


/** Be a member, with a device thread, until the last put. Not under lock. */
bool emu_process_get(void);


void emu_process_put(void);


/** Do the work that is due. Under the lock. */
void emu_process_step(void);

#endif
