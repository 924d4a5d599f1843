/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_settings.h"

#include <uct/efa/efa_text.h>

#include <ucs/sys/string.h>

#include <math.h>

/* Seconds */
#define UCT_EFA_TIMEOUT_MIN  0.01
#define UCT_EFA_TIMEOUT_MAX  1e6
#define UCT_EFA_TIMEOUT_AUTO 60

#define UCT_EFA_SOCKET_BUFFER_MIN  (32 * UCS_KBYTE)
#define UCT_EFA_SOCKET_BUFFER_MAX  (512 * UCS_MBYTE)
#define UCT_EFA_SOCKET_BUFFER_AUTO (4 * UCS_MBYTE)

/* A network hashes ports onto its paths at random. This many find 7 or all of 8 paths
 * 98 times in 100. */
#define UCT_EFA_PATHS_AUTO 24

/* Packets. A peer's share keeps 400 Gbit/s busy for a round trip of 60 us, and
 * the receive queue takes five such peers at once. */
#define UCT_EFA_QUEUE_LEN_MIN 4
#define UCT_EFA_QUEUE_LEN_MAX 32768
#define UCT_EFA_RX_QUEUE_AUTO 2048
#define UCT_EFA_TX_QUEUE_AUTO 512

#define UCT_EFA_VALUE_MAX 64

/* An empty value stands for the default, as a script leaves it when unset */
#define UCT_EFA_TEXT_AUTO "|auto|default"
#define UCT_EFA_TEXT_TRY  "try|maybe"
#define UCT_EFA_TEXT_INF  "inf|infinite|infinity|unlimited"

/* The type of a setting that we parse ourselves. UCS shows @a _forms if @a
 * _read rejects a value. */
#define UCT_EFA_CONFIG_TYPE(_read, _write, _clone, _forms) \
    { \
        _read, _write, _clone, ucs_config_release_nop, \
                UCT_EFA_CONFIG_HELP(_forms) \
    }

#define UCT_EFA_CONFIG_TYPE_QUEUE_LEN(_name) \
    UCT_EFA_CONFIG_TYPE( \
            uct_efa_read_queue_len, ucs_config_sprintf_ulunits, \
            ucs_config_clone_ulong, \
            "auto, or a number from 4 to 32768, as in UCX_EFA_" _name "=1024")


/* Stores the index of the list that has the value */
static int uct_efa_read_choice(const char *text, void *dest,
                               const char *const *lists, int count)
{
    char value[UCT_EFA_VALUE_MAX];
    int i;

    if (!uct_efa_text_trim(text, value, sizeof(value))) {
        return 0;
    }

    for (i = 0; i < count; ++i) {
        if (uct_efa_text_is(value, lists[i])) {
            *(int *)dest = i;
            return 1;
        }
    }

    return 0;
}

static int
uct_efa_read_ip_version(const char *text, void *dest, const void *arg)
{
    static const char *const lists[] = {[UCT_EFA_IP_AUTO] = UCT_EFA_TEXT_AUTO,
                                        [UCT_EFA_IP_V4]   = "4|v4|ipv4|inet",
                                        [UCT_EFA_IP_V6]   = "6|v6|ipv6|inet6"};

    return uct_efa_read_choice(text, dest, lists, ucs_static_array_size(lists));
}

static int uct_efa_write_ip_version(char *text, size_t max, const void *src,
                                    const void *arg)
{
    static const char *names[] = {[UCT_EFA_IP_AUTO] = "auto",
                                  [UCT_EFA_IP_V4]   = "4",
                                  [UCT_EFA_IP_V6]   = "6"};

    return ucs_config_sprintf_enum(text, max, src, names);
}

static int uct_efa_read_on_off(const char *text, void *dest, const void *arg)
{
    static const char *const lists[] = {[UCS_CONFIG_OFF]  = UCT_EFA_TEXT_NO,
                                        [UCS_CONFIG_ON]   = UCT_EFA_TEXT_YES,
                                        [UCS_CONFIG_AUTO] = UCT_EFA_TEXT_AUTO
                                        "|" UCT_EFA_TEXT_TRY};

    return uct_efa_read_choice(text, dest, lists, ucs_static_array_size(lists));
}

static int uct_efa_read_ternary(const char *text, void *dest, const void *arg)
{
    static const char *const lists[] = {[UCS_NO]   = UCT_EFA_TEXT_NO,
                                        [UCS_YES]  = UCT_EFA_TEXT_YES,
                                        [UCS_TRY]  = UCT_EFA_TEXT_TRY,
                                        [UCS_AUTO] = UCT_EFA_TEXT_AUTO};

    return uct_efa_read_choice(text, dest, lists, ucs_static_array_size(lists));
}

static int uct_efa_read_time(const char *text, void *dest, const void *arg)
{
    char value[UCT_EFA_VALUE_MAX];
    ucs_time_t *time = dest;
    double seconds;

    if (!uct_efa_text_trim(text, value, sizeof(value))) {
        return 0;
    }

    if (uct_efa_text_is(value, UCT_EFA_TEXT_AUTO)) {
        *time = UCS_TIME_AUTO;
    } else if (uct_efa_text_is(value, UCT_EFA_TEXT_INF "|never|forever")) {
        *time = UCS_TIME_INFINITY;
    } else if (uct_efa_text_seconds(value, &seconds) &&
               (fabs(seconds * ucs_time_sec_value()) < (double)INT64_MAX)) {
        *time = (int64_t)(seconds * ucs_time_sec_value());
    } else {
        return 0;
    }

    return 1;
}

static int uct_efa_read_size(const char *text, void *dest, const void *arg)
{
    static const uct_efa_unit_t units[] = {{"|b|bytes", 1},
                                           {"k|kb|ki|kib", UCS_KBYTE},
                                           {"m|mb|mi|mib", UCS_MBYTE},
                                           {"g|gb|gi|gib", UCS_GBYTE},
                                           {NULL, 0}};
    char value[UCT_EFA_VALUE_MAX];
    size_t *size = dest;
    double bytes;

    if (!uct_efa_text_trim(text, value, sizeof(value))) {
        return 0;
    }

    if (uct_efa_text_is(value, UCT_EFA_TEXT_AUTO)) {
        *size = UCT_EFA_SOCKET_BUFFER_AUTO;
    } else if (uct_efa_text_is(value, UCT_EFA_TEXT_INF)) {
        *size = UCS_MEMUNITS_INF;
    } else if (uct_efa_text_quantity(value, units, &bytes) && (bytes >= 0) &&
               (bytes < (double)INT64_MAX)) {
        *size = (size_t)bytes;
    } else {
        return 0;
    }

    return 1;
}

/* A whole number from @a min to @a max. "auto" gives @a usual. */
static int uct_efa_read_count(const char *text, const uct_efa_unit_t *units,
                              unsigned min, unsigned max, unsigned long usual,
                              unsigned long *count_p)
{
    char value[UCT_EFA_VALUE_MAX];
    double count;

    if (!uct_efa_text_trim(text, value, sizeof(value))) {
        return 0;
    }

    if (uct_efa_text_is(value, UCT_EFA_TEXT_AUTO)) {
        *count_p = usual;
    } else if (uct_efa_text_is(value, UCT_EFA_TEXT_INF "|max")) {
        *count_p = max;
    } else if (uct_efa_text_quantity(value, units, &count) && (count >= min) &&
               (count <= max) && (count == (unsigned)count)) {
        *count_p = (unsigned)count;
    } else {
        return 0;
    }

    return 1;
}

static int uct_efa_read_queue_len(const char *text, void *dest, const void *arg)
{
    static const uct_efa_unit_t units[] = {{"|packets", 1},
                                           {"k|ki", 1024},
                                           {NULL, 0}};

    return uct_efa_read_count(text, units, UCT_EFA_QUEUE_LEN_MIN,
                              UCT_EFA_QUEUE_LEN_MAX, UCS_ULUNITS_AUTO, dest);
}

static int uct_efa_read_paths(const char *text, void *dest, const void *arg)
{
    static const uct_efa_unit_t units[] = {{"|path|paths", 1}, {NULL, 0}};

    return uct_efa_read_count(text, units, 1, UCT_EFA_LINK_MAX_PATHS,
                              UCT_EFA_PATHS_AUTO, dest);
}

/* Returns what follows the number and its spaces, or NULL */
static const char *uct_efa_read_port(const char *text, unsigned *port_p)
{
    unsigned long port;
    char *end;

    text += strspn(text, " \t");
    if (!isdigit((unsigned char)*text)) {
        return NULL;
    }

    port    = strtoul(text, &end, 10);
    *port_p = port;
    return (port <= INT_MAX) ? (end + strspn(end, " \t")) : NULL;
}

/* A comma or a space between two ports could also mean a list, and is refused */
static int uct_efa_read_ports(const char *text, void *dest, const void *arg)
{
    static const char *const marks[] = {"-", ":", "..", "to",
                                        "\xe2\x80\x93" /* An en dash */};
    ucs_range_spec_t range           = {0, 0};
    char value[UCT_EFA_VALUE_MAX];
    const char *rest;
    size_t i;

    if (!uct_efa_text_trim(text, value, sizeof(value))) {
        return 0;
    }

    rest       = uct_efa_text_is(value, UCT_EFA_TEXT_AUTO "|any") ?
                         "" :
                         uct_efa_read_port(value, &range.first);
    range.last = range.first;
    for (i = 0; (rest != NULL) && (i < ucs_static_array_size(marks)); ++i) {
        if (strncasecmp(rest, marks[i], strlen(marks[i])) == 0) {
            rest = uct_efa_read_port(rest + strlen(marks[i]), &range.last);
            break;
        }
    }

    /* A range copied from a firewall's rule may end in "/udp" */
    if ((rest == NULL) || !uct_efa_text_is(rest, "|/udp|,|;")) {
        return 0;
    }

    *(ucs_range_spec_t *)dest = range;
    return 1;
}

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
   ucs_offsetof(uct_efa_md_config_t, links), UCS_CONFIG_TYPE_STRING},

  {"IP_VERSION", "auto",
   "Version of IP for the udp link. With auto, a device uses IPv4 if it has\n"
   "such an address, and IPv6 otherwise.",
   ucs_offsetof(uct_efa_md_config_t, ip_version),
   UCT_EFA_CONFIG_TYPE(uct_efa_read_ip_version, uct_efa_write_ip_version,
                       ucs_config_clone_uint,
                       "auto, 4 or 6, as in UCX_EFA_IP_VERSION=6")},

  {"GPU_DIRECT", "auto",
   "Whether an EFA device that has RDMA reads and writes GPU memory itself. With\n"
   "off, UCP copies that memory through the host. auto is on.",
   ucs_offsetof(uct_efa_md_config_t, gpu_direct),
   UCT_EFA_CONFIG_TYPE(uct_efa_read_on_off, ucs_config_sprintf_on_off_auto,
                       ucs_config_clone_int,
                       "on, off or auto, as in UCX_EFA_GPU_DIRECT=off")},

  {NULL}
};

ucs_config_field_t uct_efa_iface_config_table[] = {
  {"", "", NULL,
   ucs_offsetof(uct_efa_iface_config_t, super),
   UCS_CONFIG_TYPE_TABLE(uct_iface_config_table)},

  {"TIMEOUT", UCS_PP_MAKE_STRING(UCT_EFA_TIMEOUT_AUTO) "s",
   "A peer that leaves something unanswered for this long has failed. A peer\n"
   "that is merely busy still answers. Closing waits as long for data that is\n"
   "owed. At least 10ms; inf waits for ever.",
   ucs_offsetof(uct_efa_iface_config_t, timeout),
   UCT_EFA_CONFIG_TYPE(uct_efa_read_time, ucs_config_sprintf_time_units,
                       ucs_config_clone_ulong,
                       "a number with ms, s, m or h, or inf, as in "
                       "UCX_EFA_TIMEOUT=90s")},

  {"EXIT_ON_LOSS", "auto",
   "Whether to end the process when data that was accepted cannot be delivered.\n"
   "With auto, that happens if the program does not handle the endpoint's error,\n"
   "as it would otherwise wait for ever, or seem to have succeeded. On UCX 1.22\n"
   "only a rank of an MPI or OpenSHMEM job is ended at once; others as they close.",
   ucs_offsetof(uct_efa_iface_config_t, exit_on_loss),
   UCT_EFA_CONFIG_TYPE(uct_efa_read_on_off, ucs_config_sprintf_on_off_auto,
                       ucs_config_clone_int,
                       "on, off or auto, as in UCX_EFA_EXIT_ON_LOSS=off")},

  {"HOLD", "auto",
   "Whether operations that are posted in quick succession wait, so that they\n"
   "share packets. They leave with the next progress call, or after 1 ms. With\n"
   "off, each leaves at once, at a far lower message rate. auto is on.",
   ucs_offsetof(uct_efa_iface_config_t, hold),
   UCT_EFA_CONFIG_TYPE(uct_efa_read_on_off, ucs_config_sprintf_on_off_auto,
                       ucs_config_clone_int,
                       "on, off or auto, as in UCX_EFA_HOLD=off")},

  {"PORT_RANGE", "0",
   "UDP ports to use, for firewalls. Each worker needs one on each device,\n"
   "and the further paths of all workers share the rest. 0 lets the system choose.",
   ucs_offsetof(uct_efa_iface_config_t, link.port_range),
   UCT_EFA_CONFIG_TYPE(uct_efa_read_ports, ucs_config_sprintf_range_spec,
                       ucs_config_clone_range_spec,
                       "one port, one range or 0, as in "
                       "UCX_EFA_PORT_RANGE=40000-40099")},

  {"PATHS", UCS_PP_MAKE_STRING(UCT_EFA_PATHS_AUTO),
   "Source ports over which a busy connection on udp spreads its packets, so that\n"
   "they take as many paths through the network. From 1 to 64.",
   ucs_offsetof(uct_efa_iface_config_t, link.paths),
   UCT_EFA_CONFIG_TYPE(uct_efa_read_paths, ucs_config_sprintf_ulong,
                       ucs_config_clone_ulong,
                       "a number from 1 to 64, or auto; UCX_EFA_PATHS=1 uses "
                       "a single path")},

  {"SOCKET_BUFFER", "4m",
   "Size to ask for a UDP socket's buffers, from 32k to 512m. The system grants\n"
   "no more than net.core.rmem_max. Senders keep within what it grants, beside\n"
   "what a long path holds.",
   ucs_offsetof(uct_efa_iface_config_t, link.socket_buffer),
   UCT_EFA_CONFIG_TYPE(uct_efa_read_size, ucs_config_sprintf_memunits,
                       ucs_config_clone_ulong,
                       "bytes, or a number with k, m or g, as in "
                       "UCX_EFA_SOCKET_BUFFER=8m")},

  {"RX_QUEUE_LEN", "auto",
   "Packets that an interface on srd or ud can receive before it is polled. Each\n"
   "takes a packet's worth of locked memory, once the device is used. auto is "
   UCS_PP_MAKE_STRING(UCT_EFA_RX_QUEUE_AUTO) ".",
   ucs_offsetof(uct_efa_iface_config_t, link.rx_queue_len),
   UCT_EFA_CONFIG_TYPE_QUEUE_LEN("RX_QUEUE_LEN")},

  {"TX_QUEUE_LEN", "auto",
   "Requests that such an interface may have on the device, for all peers. Each\n"
   "takes two packets' worth of locked memory. auto is "
   UCS_PP_MAKE_STRING(UCT_EFA_TX_QUEUE_AUTO) ".",
   ucs_offsetof(uct_efa_iface_config_t, link.tx_queue_len),
   UCT_EFA_CONFIG_TYPE_QUEUE_LEN("TX_QUEUE_LEN")},

  {"PEER_QUEUE_LEN", "auto",
   "New packets for a peer wait while it has this many of those. A peer never gets\n"
   "more than three quarters, which is what auto gives it.",
   ucs_offsetof(uct_efa_iface_config_t, link.peer_queue_len),
   UCT_EFA_CONFIG_TYPE_QUEUE_LEN("PEER_QUEUE_LEN")},

  {"SPLICE", "auto",
   "Has no effect. It is accepted for the scripts of release 0.1.0.",
   ucs_offsetof(uct_efa_iface_config_t, unused_splice),
   UCT_EFA_CONFIG_TYPE(uct_efa_read_ternary, ucs_config_sprintf_ternary_auto,
                       ucs_config_clone_int,
                       "y, n or auto, as in UCX_EFA_SPLICE=n")},

  {"STATS", "",
   "Where each interface writes a line of counters as it closes: stdout, stderr,\n"
   "or a file to append to. In the path, %p is the process id and %h the host.\n"
   "1, y and on mean stderr; 0, n and off mean nowhere.",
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
        uct_efa_error(NULL, "invalid UCX_EFA_TIMEOUT %gs",
                      "allowed are %gs to %.0fs, and inf", timeout,
                      UCT_EFA_TIMEOUT_MIN, UCT_EFA_TIMEOUT_MAX);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((ports->first > ports->last) || (ports->last > UINT16_MAX) ||
        ((ports->first == 0) && (ports->last != 0))) {
        uct_efa_error(NULL, "invalid UCX_EFA_PORT_RANGE %u-%u",
                      "allowed are a port or a rising range within 1-65535, "
                      "and 0 for any port",
                      ports->first, ports->last);
        return UCS_ERR_INVALID_PARAM;
    }

    if ((config->link.socket_buffer < UCT_EFA_SOCKET_BUFFER_MIN) ||
        (config->link.socket_buffer > UCT_EFA_SOCKET_BUFFER_MAX)) {
        ucs_memunits_to_str(config->link.socket_buffer, size, sizeof(size));
        uct_efa_error(NULL, "invalid UCX_EFA_SOCKET_BUFFER %s",
                      "allowed are 32k to 512m", size);
        return UCS_ERR_INVALID_PARAM;
    }

    return UCS_OK;
}

static unsigned long uct_efa_config_or(unsigned long value, unsigned long usual)
{
    return (value == UCS_ULUNITS_AUTO) ? usual : value;
}

uct_efa_link_config_t
uct_efa_iface_config_link(const uct_efa_iface_config_t *config)
{
    uct_efa_link_config_t link = config->link;

    link.rx_queue_len   = uct_efa_config_or(link.rx_queue_len,
                                            UCT_EFA_RX_QUEUE_AUTO);
    link.tx_queue_len   = uct_efa_config_or(link.tx_queue_len,
                                            UCT_EFA_TX_QUEUE_AUTO);
    link.peer_queue_len = uct_efa_config_or(link.peer_queue_len,
                                            link.tx_queue_len);
    return link;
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
