/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "uct_node.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NODE_MAX_MDS  64
#define NODE_MAX_ADDR 256


void node_check(ucs_status_t status, const char *what)
{
    if (UCS_STATUS_IS_ERR(status)) {
        fprintf(stderr, "%s: %s\n", what, ucs_status_string(status));
        exit(1);
    }
}

static ucs_status_t node_open_md(node_t *node)
{
    uct_md_config_t *config;
    ucs_status_t status;

    node_check(uct_md_config_read(node->component, NULL, NULL, &config),
               "uct_md_config_read");
    status = uct_md_open(node->component, node->md_name, config, &node->md);
    uct_config_release(config);
    return status;
}

static int node_md_has_device(node_t *node)
{
    uct_tl_resource_desc_t *resources;
    unsigned count, i;
    int found = 0;

    if (node_open_md(node) != UCS_OK) {
        return 0;
    }

    node_check(uct_md_query_tl_resources(node->md, &resources, &count),
               "uct_md_query_tl_resources");
    for (i = 0; i < count; ++i) {
        found |= (strcmp(resources[i].tl_name, node->transport) == 0) &&
                 (strcmp(resources[i].dev_name, node->device) == 0);
    }

    uct_release_tl_resource_list(resources);
    uct_md_close(node->md);
    return found;
}

static int node_component_has_device(node_t *node)
{
    uct_md_resource_desc_t mds[NODE_MAX_MDS];
    uct_component_attr_t attr = {
            .field_mask   = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT,
            .md_resources = mds};
    unsigned i;

    node_check(uct_component_query(node->component, &attr), "a component");
    if (attr.md_resource_count > NODE_MAX_MDS) {
        node_check(UCS_ERR_EXCEEDS_LIMIT, "the number of memory domains");
    }

    attr.field_mask |= UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    node_check(uct_component_query(node->component, &attr), "a component");
    for (i = 0; i < attr.md_resource_count; ++i) {
        memcpy(node->md_name, mds[i].md_name, sizeof(node->md_name));
        if (node_md_has_device(node)) {
            return 1;
        }
    }

    return 0;
}

void node_init(node_t *node, const char *transport, const char *device)
{
    uct_component_h *components;
    unsigned count, i;
    int found = 0;

    node->transport  = transport;
    node->device     = device;
    node->on_failure = NULL;
    node_check(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                        &node->async),
               "ucs_async_context_create");
    node_check(uct_worker_create(node->async, UCS_THREAD_MODE_SINGLE,
                                 &node->worker),
               "uct_worker_create");

    node_check(uct_query_components(&components, &count), "the components");
    for (i = 0; (i < count) && !found; ++i) {
        node->component = components[i];
        found           = node_component_has_device(node);
    }

    uct_release_component_list(components);
    node_check(found ? UCS_OK : UCS_ERR_NO_DEVICE, transport);
}

void node_open(node_t *node)
{
    uct_iface_params_t params = {.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                                               UCT_IFACE_PARAM_FIELD_DEVICE,
                                 .open_mode   = UCT_IFACE_OPEN_MODE_DEVICE,
                                 .mode.device = {node->transport,
                                                 node->device}};
    uct_iface_config_t *config;

    if (node->on_failure != NULL) {
        params.field_mask |= UCT_IFACE_PARAM_FIELD_ERR_HANDLER;
        params.err_handler = node->on_failure;
    }

    node_check(node_open_md(node), "uct_md_open");
    node_check(uct_md_iface_config_read(node->md, node->transport, NULL, NULL,
                                        &config),
               "uct_md_iface_config_read");
    node_check(uct_iface_open(node->md, node->worker, &params, config,
                              &node->iface),
               "uct_iface_open");
    uct_config_release(config);
    node_check(uct_iface_query(node->iface, &node->attr), "uct_iface_query");
    uct_iface_progress_enable(node->iface,
                              UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

uct_ep_h node_connect(const node_t *node, const node_t *peer)
{
    uint64_t device[NODE_MAX_ADDR / 8], iface[NODE_MAX_ADDR / 8];
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface      = node->iface,
                              .dev_addr   = (uct_device_addr_t *)device,
                              .iface_addr = (uct_iface_addr_t *)iface};
    uct_ep_h ep;

    node_check(uct_iface_get_device_address(peer->iface,
                                            (uct_device_addr_t *)device),
               "uct_iface_get_device_address");
    node_check(uct_iface_get_address(peer->iface, (uct_iface_addr_t *)iface),
               "uct_iface_get_address");
    node_check(uct_ep_create(&params, &ep), "uct_ep_create");
    return ep;
}

void node_close(node_t *node)
{
    uct_iface_close(node->iface);
    uct_md_close(node->md);
    uct_worker_destroy(node->worker);
    ucs_async_context_destroy(node->async);
}
