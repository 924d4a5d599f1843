/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_INFO_HOST_H_
#define EFA_INFO_HOST_H_

/* Whether this host is ready: its UCX, links, devices and limits */

#include "info_port.h"

#define INFO_MAX_DEVICES 256


typedef struct info_host {
    char name[INFO_NAME_MAX];
    uct_component_h component; /* NULL if the plugin did not load */
    info_node_t *problems;
    unsigned device_count;
    info_device_t devices[INFO_MAX_DEVICES]; /* That a job would use */
} info_host_t;


/** Fill @a host, whose 'problems' is set, and add the findings to @a report. */
void info_host_check(info_host_t *host, info_node_t *report);


void info_host_print(FILE *out, const info_node_t *report);

#endif
