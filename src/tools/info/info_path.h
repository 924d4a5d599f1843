/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_INFO_PATH_H_
#define EFA_INFO_PATH_H_

/* The paths between two hosts: pairing their devices, and judging each pair */

#include "info_control.h"
#include "info_host.h"

/** Both ends call this, and get the same "paths" in their @a report. */
void info_path_check(const info_host_t *host, const info_control_t *control,
                     int is_client, info_node_t *report);


void info_path_print(FILE *out, const info_node_t *report);

#endif
