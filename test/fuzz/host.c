/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "host.h"

#include <stdlib.h>


static ucs_status_t host_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    ++((host_t *)arg)->errors;
    return UCS_OK;
}

static void host_open_md(host_t *host)
{
    uct_md_resource_desc_t *resources;
    uct_md_config_t *config;
    unsigned count;

    FUZZ_CHECK(uct_efa_component.query_md_resources(&uct_efa_component,
                                                    &resources,
                                                    &count) == UCS_OK);
    FUZZ_CHECK(count > 0);
    FUZZ_CHECK(uct_md_config_read(&uct_efa_component, NULL, NULL, &config) ==
               UCS_OK);
    FUZZ_CHECK(uct_md_open(&uct_efa_component, resources[0].md_name, config,
                           &host->md) == UCS_OK);
    uct_config_release(config);
    ucs_free(resources);
}

static void host_open_iface(host_t *host)
{
    const char *device        = getenv("EFA_FUZZ_DEVICE");
    uct_iface_params_t params = {
            .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                          UCT_IFACE_PARAM_FIELD_DEVICE |
                          UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                          UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG,
            .open_mode       = UCT_IFACE_OPEN_MODE_DEVICE,
            .mode.device     = {"efa", (device != NULL) ? device : "lo"},
            .err_handler     = host_error,
            .err_handler_arg = host};
    uct_iface_config_t *config;

    FUZZ_CHECK(uct_md_iface_config_read(host->md, "efa", NULL, NULL, &config) ==
               UCS_OK);
    FUZZ_CHECK(uct_iface_open(host->md, host->worker, &params, config,
                              &host->iface) == UCS_OK);
    uct_config_release(config);

    FUZZ_CHECK(uct_iface_query(host->iface, &host->attr) == UCS_OK);
    host->dev_addr   = fuzz_alloc(host->attr.device_addr_len);
    host->iface_addr = fuzz_alloc(host->attr.iface_addr_len);
    uct_iface_get_device_address(host->iface, host->dev_addr);
    uct_iface_get_address(host->iface, host->iface_addr);
}

static void host_close_iface(host_t *host)
{
    uct_iface_close(host->iface);
    free(host->dev_addr);
    free(host->iface_addr);
}

/* Before the search for leaks, which cannot see into a link's mapped memory */
static void host_close(int status, void *arg)
{
    host_t *host = arg;

    host_close_iface(host);
    uct_md_close(host->md);
    uct_worker_destroy(host->worker);
    ucs_async_context_destroy(host->async);
}

void host_open(host_t *host)
{
    FUZZ_CHECK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX,
                                        &host->async) == UCS_OK);
    FUZZ_CHECK(uct_worker_create(host->async, UCS_THREAD_MODE_SINGLE,
                                 &host->worker) == UCS_OK);
    host_open_md(host);
    host_open_iface(host);
    on_exit(host_close, host);
    fuzz_mute_log();
}

void host_reopen_iface(host_t *host)
{
    host_close_iface(host);
    host_open_iface(host);
}

ucs_status_t host_connect(host_t *host, const void *dev_addr,
                          const void *iface_addr, uct_ep_h *ep_p)
{
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface      = host->iface,
                              .dev_addr   = dev_addr,
                              .iface_addr = iface_addr};

    return uct_ep_create(&params, ep_p);
}
