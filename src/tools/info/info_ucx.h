/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_INFO_UCX_H_
#define EFA_INFO_UCX_H_

/* The UCX that this process has found, and the installed plugin in it. The
 * doctor reaches the transport only as any UCT program would. */

#include "info_problem.h"

#include <uct/api/uct.h>

/**
 * Load the plugin, and add "ucx" and "plugin" to @a report.
 *
 * @return The transport; or NULL, with the reason in @a problems. Nothing else
 *         of UCX may be used then.
 */
uct_component_h info_ucx_load(info_node_t *report, info_node_t *problems);


/** A setting of UCP, such as "UCX_TLS", from the environment or ucx.conf. */
void info_ucx_setting(const char *name, char *value, size_t max);


/** Whether the value of such a setting, a list, allows @a item. */
int info_ucx_allows(const char *list, const char *item);

#endif
