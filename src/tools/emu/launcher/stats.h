/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Reporting the counters */

#ifndef EMU_STATS_H_
#define EMU_STATS_H_

#include "fabric/fabric.h"

#include <stdio.h>


uint64_t emu_stats_sum(emu_place_t place, emu_counter_t counter);


/**
 * Print a name=value line, after @a prefix, for each total. If the place has
 * several devices, HOST:N.name=value follows for each one's that are not 0.
 */
void emu_stats_print(FILE *stream, const char *prefix, emu_place_t place);

#endif
