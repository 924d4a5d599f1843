/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_SETTINGS_H_
#define UCT_EFA_SETTINGS_H_

/* The settings, and the checks of their values */

#include <uct/efa/compat/efa_compat.h>
#include <uct/efa/link/efa_driver.h>

BEGIN_C_DECLS

#define UCT_EFA_CONFIG_PREFIX "EFA_"


typedef struct uct_efa_md_config {
    uct_md_config_t super;
    char *links;
    uct_efa_ip_version_t ip_version;
    ucs_on_off_auto_value_t gpu_direct;
} uct_efa_md_config_t;


typedef struct uct_efa_iface_config {
    uct_iface_config_t super;
    ucs_time_t timeout;
    ucs_on_off_auto_value_t exit_on_loss;
    ucs_on_off_auto_value_t hold;
    char *stats;
    ucs_ternary_auto_value_t unused_splice;
    uct_efa_link_config_t link;
} uct_efa_iface_config_t;


extern ucs_config_field_t uct_efa_md_config_table[];
extern ucs_config_field_t uct_efa_iface_config_table[];


/** Logs which value is wrong, and what is allowed. */
ucs_status_t uct_efa_iface_config_check(const uct_efa_iface_config_t *config);


/** The link's settings, with numbers in place of auto. */
uct_efa_link_config_t
uct_efa_iface_config_link(const uct_efa_iface_config_t *config);


/** In nanoseconds, or UCT_EFA_NEVER. */
uint64_t uct_efa_iface_config_timeout(const uct_efa_iface_config_t *config);

END_C_DECLS

#endif
