/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_INFO_PORT_H_
#define EFA_INFO_PORT_H_

/* An open interface of the transport. The doctor has one at a time. */

#include "info_node.h"

#include <uct/api/uct.h>

#define INFO_ADDRESS_MAX 128

/* For when info_port_inspect() fails */
#define INFO_PORT_INSPECT_REMEDY \
    "check 'ulimit -n', that /proc is mounted, and that the sandbox allows " \
    "Unix sockets in /dev/shm or /tmp"


/* An address and a device are also sent to the other host */
typedef struct info_address {
    uint8_t device[INFO_ADDRESS_MAX];
    uint8_t iface[INFO_ADDRESS_MAX];
} info_address_t;


typedef struct info_device {
    char domain[INFO_NAME_MAX];
    char name[INFO_NAME_MAX];
    char link[INFO_NAME_MAX];
    info_address_t address; /* From when it was last open */
} info_device_t;


typedef struct info_port {
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_md_h md;
    uct_iface_h iface;
    uct_iface_attr_t attr;
    info_address_t address;
    size_t socket_buffer; /* As UCX_EFA_SOCKET_BUFFER asks */
    int has_failed;       /* An endpoint has failed */
} info_port_t;


/* UCX or the transport logs why any of these fails */

ucs_status_t
info_domain_open(uct_component_h component, const char *name, uct_md_h *md_p);


/** @param timeout  Seconds until a silent peer fails; 0 leaves the setting. */
ucs_status_t info_port_open(uct_component_h component,
                            const info_device_t *device, double timeout,
                            info_port_t *port);


void info_port_close(info_port_t *port);


/** Returns NULL if @a address is within reach, and otherwise the reason. */
const char *
info_port_check_reach(const info_port_t *port, const info_address_t *address);


/**
 * What "--pid" would show of the open interface. The caller frees it.
 *
 * @return NULL if the interface cannot be watched.
 */
info_node_t *info_port_inspect(void);

#endif
