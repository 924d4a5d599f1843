/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef BENCH_HELD_CLOCK_H_
#define BENCH_HELD_CLOCK_H_

/* Callgrind slows a program by some 50 times, which would make every burst look
 * like lone messages and every pause like an absence. So a program that is counted
 * shows its libraries, and the emulated device, a clock that only it moves. Link
 * it with -rdynamic. */

#include <stdint.h>


/** Stop the clock and the timers. Opening and closing need them to run. */
void held_clock_hold(void);


void held_clock_advance(uint64_t nsec);


/** Run a command, which takes no time by this clock. A failure ends the program. */
void held_clock_run(char **command);


void held_clock_release(void);

#endif
