/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_settings.h"

#include <ucs/sys/string.h>

/* Seconds */
#define UCT_EFA_TIMEOUT_MIN  0.01
#define UCT_EFA_TIMEOUT_MAX  1e6
#define UCT_EFA_TIMEOUT_AUTO 60

#define UCT_EFA_SOCKET_BUFFER_MIN (32 * UCS_KBYTE)
#define UCT_EFA_SOCKET_BUFFER_MAX (512 * UCS_MBYTE)


static const char *uct_efa_ip_version_names[] = {[UCT_EFA_IP_AUTO] = "auto",
                                                 [UCT_EFA_IP_V4]   = "4",
                                                 [UCT_EFA_IP_V6]   = "6",
                                                 [UCT_EFA_IP_LAST] = NULL};

/* clang-format off */
ucs_config_field_t uct_efa_md_config_table[] = {
  {"", "", NULL,
   ucs_offsetof(uct_efa_md_config_t, super),
   UCS_CONFIG_TYPE_TABLE(uct_md_config_table)},

  {"LINKS", "auto",
   "Comma-separated list of the links to use:\n"
   " auto - srd if the host has an EFA device, and udp otherwise.\n"
   " srd  - SRD on EFA devices.\n"
   " ud   - Verbs UD on any RDMA device.\n"
   " udp  - UDP on IP devices.",
   ucs_offsetof(uct_efa_md_config_t, links), UCS_CONFIG_TYPE_STRING_ARRAY},

  {"IP_VERSION", "auto",
   "Version of IP for the udp link. With auto, a device uses IPv4 if it has\n"
   "such an address, and IPv6 otherwise.",
   ucs_offsetof(uct_efa_md_config_t, ip_version),
   UCS_CONFIG_TYPE_ENUM(uct_efa_ip_version_names)},

  {NULL}
};

ucs_config_field_t uct_efa_iface_config_table[] = {
  {"", "", NULL,
   ucs_offsetof(uct_efa_iface_config_t, super),
   UCS_CONFIG_TYPE_TABLE(uct_iface_config_table)},

  {"TIMEOUT", UCS_PP_MAKE_STRING(UCT_EFA_TIMEOUT_AUTO) "s",
   "A peer that leaves something unanswered for this long has failed. A peer\n"
   "that is merely busy still answers. At least 10ms; inf waits for ever.",
   ucs_offsetof(uct_efa_iface_config_t, timeout), UCS_CONFIG_TYPE_TIME_UNITS},

  {"EXIT_ON_LOSS", "auto",
   "Whether to end the process when data that was accepted cannot be delivered.\n"
   "With auto, that happens if the program does not handle the endpoint's error,\n"
   "as it would otherwise wait for ever. UCX 1.22 does not say whether it does,\n"
   "so there it happens in the ranks of MPI and OpenSHMEM jobs.",
   ucs_offsetof(uct_efa_iface_config_t, exit_on_loss),
   UCS_CONFIG_TYPE_ON_OFF_AUTO},

  {"PORT_RANGE", "0",
   "UDP ports to use, for firewalls. Each worker takes one on each device.\n"
   "0 lets the system choose.",
   ucs_offsetof(uct_efa_iface_config_t, link.port_range),
   UCS_CONFIG_TYPE_RANGE_SPEC},

  {"SOCKET_BUFFER", "4m",
   "Size to ask for a UDP socket's buffers, from 32k to 512m. The system grants\n"
   "no more than net.core.rmem_max, and senders keep within what it grants.",
   ucs_offsetof(uct_efa_iface_config_t, link.socket_buffer),
   UCS_CONFIG_TYPE_MEMUNITS},

  {"SPLICE", "auto",
   "Whether the udp link lends its buffers to the kernel for large transfers to\n"
   "its busiest peers, which takes 6 MiB for each of up to four. With auto, it\n"
   "times both ways, and uses the cheaper. Needs Linux 6.5.",
   ucs_offsetof(uct_efa_iface_config_t, link.splice),
   UCS_CONFIG_TYPE_TERNARY_AUTO},

  {"STATS", "",
   "Where each interface writes a line of counters as it closes: stdout, stderr,\n"
   "or a file to append to. In the path, %p is the process id and %h the host.",
   ucs_offsetof(uct_efa_iface_config_t, stats), UCS_CONFIG_TYPE_STRING},

  {NULL}
};
/* clang-format on */

static double uct_efa_config_timeout_sec(const uct_efa_iface_config_t *config)
{
    /* Signed, so that a negative setting is shown as it was given */
    return (config->timeout == UCS_TIME_AUTO) ?
                   UCT_EFA_TIMEOUT_AUTO :
                   ((double)(int64_t)config->timeout / ucs_time_sec_value());
}

ucs_status_t uct_efa_iface_config_check(const uct_efa_iface_config_t *config)
{
    const ucs_range_spec_t *ports = &config->link.port_range;
    double timeout                = uct_efa_config_timeout_sec(config);
    char size[32];

    if ((config->timeout != UCS_TIME_INFINITY) &&
        ((timeout < (UCT_EFA_TIMEOUT_MIN * 0.999)) ||
         (timeout > UCT_EFA_TIMEOUT_MAX))) {
        ucs_error("efa: invalid UCX_EFA_TIMEOUT %gs; allowed are %gs to %.0fs, "
                  "and inf",
                  timeout, UCT_EFA_TIMEOUT_MIN, UCT_EFA_TIMEOUT_MAX);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((ports->first > ports->last) || (ports->last > UINT16_MAX) ||
        ((ports->first == 0) && (ports->last != 0))) {
        ucs_error("efa: invalid UCX_EFA_PORT_RANGE %u-%u; allowed are a port "
                  "or a rising range within 1-65535, and 0 for any port",
                  ports->first, ports->last);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((config->link.socket_buffer < UCT_EFA_SOCKET_BUFFER_MIN) ||
        (config->link.socket_buffer > UCT_EFA_SOCKET_BUFFER_MAX)) {
        ucs_memunits_to_str(config->link.socket_buffer, size, sizeof(size));
        ucs_error("efa: invalid UCX_EFA_SOCKET_BUFFER %s; allowed are 32k to "
                  "512m",
                  size);
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

uint64_t uct_efa_iface_config_timeout(const uct_efa_iface_config_t *config)
{
    /* To whole milliseconds, which undoes the rounding to clock ticks */
    return (config->timeout == UCS_TIME_INFINITY) ?
                   UCT_EFA_NEVER :
                   ((uint64_t)((uct_efa_config_timeout_sec(config) * 1e3) +
                               0.5) *
                    UCT_EFA_MSEC);
}
