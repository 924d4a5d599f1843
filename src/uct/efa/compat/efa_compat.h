/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_COMPAT_H_
#define UCT_EFA_COMPAT_H_

/* Every difference between the releases of UCX, from 1.13 on, that the plugin
 * meets is in this directory, or in the tables of base/efa_ops.c. */

#include <uct/efa/efa_def.h>

#include <ucs/async/async.h>
#include <ucs/sys/stubs.h>
#include <uct/base/uct_iface.h>
#include <uct/base/uct_md.h>

BEGIN_C_DECLS

#define UCT_EFA_UCX_SINCE(_minor) (UCT_VERNO_MINOR >= (_minor))

#if UCT_EFA_UCX_SINCE(18)
#define UCT_EFA_IFACE_FLAG_INTER_NODE UCT_IFACE_FLAG_INTER_NODE
#else
#define UCT_EFA_IFACE_FLAG_INTER_NODE 0
#endif

/* The last members of a ucs_config_parser_t */
#if UCT_EFA_UCX_SINCE(17)
#define UCT_EFA_CONFIG_HELP(_text) \
    ucs_config_help_generic, ucs_config_doc_nop, (_text)
#else
#define UCT_EFA_CONFIG_HELP(_text) ucs_config_help_generic, (_text)
#endif


/* Whether UCP keeps registrations, and so their keys, after the user has let go
 * of the memory. It does so whatever a memory domain asks for. */
#define UCT_EFA_UCP_CACHES_MEMORY UCT_EFA_UCX_SINCE(14)

/* Whether its default protocols use that cache. A second one beneath it would
 * pin the same pages again and again, and could not revoke a key at once. */
#define UCT_EFA_UCP_REUSES_MEMORY UCT_EFA_UCX_SINCE(16)

/* Whether that cache hands out a registration that has too few rights */
#define UCT_EFA_UCP_IGNORES_RIGHTS \
    (UCT_EFA_UCP_CACHES_MEMORY && !UCT_EFA_UCX_SINCE(17))

/* Whether its default protocols take their costs from uct_iface_estimate_perf().
 * The older ones use the attributes by which lanes are chosen. */
#define UCT_EFA_UCP_ASKS_FOR_COSTS UCT_EFA_UCX_SINCE(16)


/* UCP 1.13 fails every later operation on a failed endpoint with a timeout, and
 * its own transports report no other status for a peer that is gone. */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_efa_compat_status(ucs_status_t status)
{
    return (!UCT_EFA_UCX_SINCE(14) && (status == UCS_ERR_CONNECTION_RESET)) ?
                   UCS_ERR_ENDPOINT_TIMEOUT :
                   status;
}


static inline void
uct_efa_compat_set_path_bandwidth(uct_perf_attr_t *attr,
                                  uct_ppn_bandwidth_t bandwidth)
{
#if UCT_EFA_UCX_SINCE(19)
    if (attr->field_mask & UCT_PERF_ATTR_FIELD_PATH_BANDWIDTH) {
        attr->path_bandwidth = bandwidth;
    }
#endif
}


/**
 * Enter a device in UCS's topology, where UCP finds its distances.
 *
 * @param address  On the PCI bus; empty for a device that is not.
 */
ucs_sys_device_t
uct_efa_compat_sys_device(const char *address, const char *name);


/** UCS_ASYNC_BLOCK without the wait, for the thread modes. */
int uct_efa_async_try_block(ucs_async_context_t *async);

END_C_DECLS

#endif
