/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_INFO_LIMITS_H_
#define EFA_INFO_LIMITS_H_

/* The system's limits that slow the transport down, or stop it */

#include "info_host.h"

/* Bytes for a UDP socket to receive into; both are 0 if none is in use */
typedef struct info_buffers {
    size_t asked;
    size_t granted;
} info_buffers_t;


/** Add "limits" to @a report. */
void info_limits_check(const info_host_t *host, const info_buffers_t *buffers,
                       info_node_t *report);


void info_limits_print(FILE *out, const info_node_t *report);

#endif
