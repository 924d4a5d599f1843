/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_INFO_DEVICES_H_
#define EFA_INFO_DEVICES_H_

/* Each link and device, with what it offers or why it is left out. The plugin
 * finds and opens them, just as it does for a job. */

#include "info_limits.h"

/** Add "links" and "devices" to @a report, and those in use to @a host. */
void info_devices_check(info_host_t *host, info_node_t *report,
                        info_buffers_t *buffers);


void info_devices_print(FILE *out, const info_node_t *report);

#endif
