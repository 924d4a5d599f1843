/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_FUZZ_HOST_H_
#define EFA_FUZZ_HOST_H_

/* A real interface, reached through UCT, on the device that EFA_FUZZ_DEVICE
 * names; on "lo" by default */

#include "fuzz.h"

#include <uct/efa/base/efa_component.h>
#include <uct/efa/base/efa_iface.h>

typedef struct {
    uct_md_h md;
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_iface_h iface;
    uct_iface_attr_t attr;
    void *dev_addr;
    void *iface_addr;
    unsigned errors; /* Calls of the error handler */
} host_t;


void host_open(host_t *host);


/** Replace the interface, and so forget its peers. */
void host_reopen_iface(host_t *host);


ucs_status_t host_connect(host_t *host, const void *dev_addr,
                          const void *iface_addr, uct_ep_h *ep_p);

#endif
