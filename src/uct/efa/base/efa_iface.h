/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_IFACE_H_
#define UCT_EFA_IFACE_H_

/* The interface: a link, a reliability core on it, and whoever drives them.
 * uct_efa_takeover_lock() guards all of it. */

#include "efa_burst.h"
#include "efa_loss.h"
#include "efa_settings.h"
#include "efa_takeover.h"

#include <uct/efa/diag/efa_monitor.h>
#include <uct/efa/core/efa_chan.h>
#include <uct/efa/diag/efa_trace.h>

BEGIN_C_DECLS

/* The addresses that UCP exchanges. Released peers depend on them. */
typedef struct uct_efa_device_addr {
    uint8_t driver; /* uct_efa_driver_id_t */
    uct_efa_link_dev_addr_t link;
} UCS_S_PACKED uct_efa_device_addr_t;


typedef struct uct_efa_iface_addr {
    uint8_t major; /* Of the protocol */
    uint8_t minor;
    uint64_t id;
    uct_efa_link_port_addr_t link;

    /* Again, for endpoints. In a client-server connection UCP does not send the
     * device address, and gives us the connection manager's in its place. */
    uct_efa_device_addr_t device;
} UCS_S_PACKED uct_efa_iface_addr_t;

UCT_EFA_CHECK_SIZE(uct_efa_device_addr_t, 29);
UCT_EFA_CHECK_SIZE(uct_efa_iface_addr_t, 51);


typedef struct uct_efa_ep uct_efa_ep_t;


struct uct_efa_iface {
    uct_base_iface_t super;
    uct_efa_core_t *core;
    uct_efa_link_t *link;
    ucs_async_context_t *async;
    double nsec_per_tick;
    int in_progress; /* It is calling the user back */
    int needs_memh;
    uct_efa_loss_t loss;
    uct_efa_burst_t burst;
    uct_efa_takeover_t takeover;
    ucs_arbiter_t arbiter;
    uct_efa_ep_t *dispatching; /* Its pending request is running */
    unsigned pending_count;    /* On endpoints that have not failed */
    ucs_list_link_t eps;
    ucs_list_link_t open_list; /* See efa_close.c */
    uint64_t next_wait_at; /* No endpoint waits for the device before then */
    uint64_t id;
    uct_efa_driver_id_t driver_id;
    char *stats_path;
    uct_efa_monitor_t monitor;
    uct_efa_trace_t trace;
    char name[UCT_DEVICE_NAME_MAX];
};

UCS_CLASS_DECLARE_NEW_FUNC(uct_efa_iface_t, uct_iface_t, uct_md_h, uct_worker_h,
                           const uct_iface_params_t *,
                           const uct_iface_config_t *);


/* A message of 8 KiB with UCP's header */
#define UCT_EFA_IFACE_MAX_SHORT (8 * UCS_KBYTE + 64)


ucs_status_t
uct_efa_iface_estimate_perf(uct_iface_h tl_iface, uct_perf_attr_t *attr);


/** If the device cannot be reached, returns 0 and points to the reason. */
int uct_efa_iface_can_reach(uct_iface_h tl_iface,
                            const uct_device_addr_t *dev_addr,
                            const char **reason_p);


static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_iface_now(const uct_efa_iface_t *iface)
{
    return (int64_t)((double)(int64_t)ucs_get_time() * iface->nsec_per_tick);
}

END_C_DECLS

#endif
