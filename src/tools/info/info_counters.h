/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_INFO_COUNTERS_H_
#define EFA_INFO_COUNTERS_H_

/* Showing counters, of running processes or from a file */

#include "info_node.h"

/**
 * Add an object to @a list for each line that UCX_EFA_STATS wrote to a file.
 *
 * @return 0 if there is none, after one line on stderr.
 */
int info_counters_load(const char *path, info_node_t *list);


/** Print a list of interfaces, from that or from info_live_read(). */
void info_counters_print(FILE *out, const info_node_t *list);

#endif
