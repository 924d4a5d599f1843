/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef BENCH_UCT_NODE_H_
#define BENCH_UCT_NODE_H_

/* One interface of any transport, on a worker of its own. Errors end the
 * program. */

#include <uct/api/uct.h>

typedef struct {
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_component_h component;
    char md_name[UCT_MD_NAME_MAX];
    const char *transport;
    const char *device;
    uct_error_handler_t on_failure; /* May be set before node_open() */
    uct_md_h md;
    uct_iface_h iface;
    uct_iface_attr_t attr;
} node_t;


void node_check(ucs_status_t status, const char *what);


/** Make the worker, and find the memory domain that has the device. */
void node_init(node_t *node, const char *transport, const char *device);


/** Open the memory domain and the interface. */
void node_open(node_t *node);


uct_ep_h node_connect(const node_t *node, const node_t *peer);


void node_close(node_t *node);

#endif
