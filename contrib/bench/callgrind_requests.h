/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef BENCH_CALLGRIND_REQUESTS_H_
#define BENCH_CALLGRIND_REQUESTS_H_

/* Only counting needs valgrind: without it the sources can still be checked,
 * but a program that uses a request does not link. */

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>
#else
void valgrind_is_not_installed(void);

#define CALLGRIND_START_INSTRUMENTATION valgrind_is_not_installed()
#define CALLGRIND_STOP_INSTRUMENTATION  valgrind_is_not_installed()
#define CALLGRIND_TOGGLE_COLLECT        valgrind_is_not_installed()
#define CALLGRIND_DUMP_STATS_AT(_name)  valgrind_is_not_installed()
#endif

#endif
