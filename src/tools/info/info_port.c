/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "info_port.h"
#include "info_live.h"
#include "info_log.h"

#include <uct/efa/efa_stats_target.h>

#include <ucs/async/async_fwd.h>
#include <ucs/sys/string.h>

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Seconds for our own async thread to answer */
#define INFO_PORT_INSPECT_TIMEOUT 30


ucs_status_t
info_domain_open(uct_component_h component, const char *name, uct_md_h *md_p)
{
    uct_md_config_t *config;
    ucs_status_t status;

    status = uct_md_config_read(component, NULL, NULL, &config);
    if (status == UCS_OK) {
        status = uct_md_open(component, name, config, md_p);
        uct_config_release(config);
    }

    return status;
}

static ucs_status_t
info_port_failed(void *arg, uct_ep_h ep, ucs_status_t status)
{
    ((info_port_t *)arg)->has_failed = 1;
    return UCS_OK;
}

/* Whether UCX_EFA_STATS names a file that a job would append to, or create */
static int info_port_is_job_file(const char *setting)
{
    char path[PATH_MAX];
    struct stat file;

    if (uct_efa_stats_target(setting, path) != UCT_EFA_STATS_FILE) {
        return 0;
    }

    if (stat(path, &file) == 0) {
        return S_ISREG(file.st_mode) && (eaccess(path, W_OK) == 0);
    }

    return (errno == ENOENT) && (path[0] != '\0') &&
           (path[strlen(path) - 1] != '/') &&
           (eaccess(dirname(path), W_OK | X_OK) == 0);
}

/* Later releases of UCX want the transport's prefix before the name */
static void
info_port_set(uct_iface_config_t *config, const char *name, const char *value)
{
    char full_name[INFO_NAME_MAX];

    if (uct_config_modify(config, name, value) == UCS_ERR_NO_ELEM) {
        snprintf(full_name, sizeof(full_name), "EFA_%s", name);
        uct_config_modify(config, full_name, value);
    }
}

static ucs_status_t
info_port_open_iface(info_port_t *port, const char *name, double timeout)
{
    uct_iface_params_t params = {.field_mask =
                                         UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                                         UCT_IFACE_PARAM_FIELD_DEVICE |
                                         UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                                         UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG,
                                 .open_mode       = UCT_IFACE_OPEN_MODE_DEVICE,
                                 .mode.device     = {"efa", name},
                                 .err_handler     = info_port_failed,
                                 .err_handler_arg = port};
    uct_iface_config_t *config;
    char value[PATH_MAX];
    ucs_status_t status;

    status = uct_md_iface_config_read(port->md, "efa", NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }

    if (uct_config_get(config, "SOCKET_BUFFER", value, sizeof(value)) ==
        UCS_OK) {
        ucs_str_to_memunits(value, &port->socket_buffer);
    }

    /* The doctor must not add its counters to a job's file. A bad path is kept,
     * so that the transport rejects it as it would in the job. */
    if ((uct_config_get(config, "STATS", value, sizeof(value)) == UCS_OK) &&
        info_port_is_job_file(value)) {
        info_port_set(config, "STATS", "");
    }

    if (timeout > 0) {
        snprintf(value, sizeof(value), "%fs", timeout);
        info_port_set(config, "TIMEOUT", value);
        info_port_set(config, "EXIT_ON_LOSS", "off");
    }

    status = uct_iface_open(port->md, port->worker, &params, config,
                            &port->iface);
    uct_config_release(config);
    return status;
}

static ucs_status_t info_port_get_address(info_port_t *port)
{
    ucs_status_t status = uct_iface_query(port->iface, &port->attr);

    if (status != UCS_OK) {
        return status;
    }

    if ((port->attr.device_addr_len > INFO_ADDRESS_MAX) ||
        (port->attr.iface_addr_len > INFO_ADDRESS_MAX)) {
        return UCS_ERR_BUFFER_TOO_SMALL;
    }

    status = uct_iface_get_device_address(port->iface,
                                          (void *)port->address.device);
    return (status == UCS_OK) ?
                   uct_iface_get_address(port->iface,
                                         (void *)port->address.iface) :
                   status;
}

ucs_status_t info_port_open(uct_component_h component,
                            const info_device_t *device, double timeout,
                            info_port_t *port)
{
    ucs_status_t status;

    memset(port, 0, sizeof(*port));
    if (((status = ucs_async_context_create(UCS_ASYNC_MODE_THREAD_MUTEX,
                                            &port->async)) != UCS_OK) ||
        ((status = uct_worker_create(port->async, UCS_THREAD_MODE_SINGLE,
                                     &port->worker)) != UCS_OK) ||
        ((status = info_domain_open(component, device->domain, &port->md)) !=
         UCS_OK) ||
        ((status = info_port_open_iface(port, device->name, timeout)) !=
         UCS_OK) ||
        ((status = info_port_get_address(port)) != UCS_OK)) {
        info_port_close(port);
    }

    return status;
}

void info_port_close(info_port_t *port)
{
    if (port->iface != NULL) {
        uct_iface_close(port->iface);
    }

    if (port->md != NULL) {
        uct_md_close(port->md);
    }

    if (port->worker != NULL) {
        uct_worker_destroy(port->worker);
    }

    if (port->async != NULL) {
        ucs_async_context_destroy(port->async);
    }
}

const char *
info_port_check_reach(const info_port_t *port, const info_address_t *address)
{
    return uct_iface_is_reachable(port->iface, (const void *)address->device,
                                  (const void *)address->iface) ?
                   NULL :
                   info_log_unreachable();
}

info_node_t *info_port_inspect(void)
{
    info_node_t *list  = info_add(NULL, "", INFO_LIST);
    info_node_t *iface = NULL;
    char failure[INFO_TEXT_MAX];

    /* The text in 'failure' is written for --pid, and is not shown here */
    if (info_live_read(getpid(), 1, INFO_PORT_INSPECT_TIMEOUT, list, failure)) {
        iface       = list->first;
        list->first = iface->next;
    }

    info_free(list);
    return iface;
}
