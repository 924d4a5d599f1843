/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "info_path.h"
#include "info_log.h"
#include "info_probe.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Percent; less than this costs no speed worth a warning */
#define INFO_PATH_LOSS_WARNING 0.2

#define INFO_PATH_NONE UINT32_MAX


/* The client sends the number of its devices, and then one of these for each */
typedef struct {
    uint32_t server_index; /* Or INFO_PATH_NONE, for the reason given */
    char client_device[INFO_NAME_MAX];
    char reason[INFO_TEXT_MAX];
} info_path_pair_t;


typedef struct {
    const info_host_t *host;
    const info_control_t *control;
    info_node_t *rows;
    info_node_t *unpaired;
} info_path_t;


static void info_path_judge_measures(info_node_t *problems, info_node_t *row,
                                     const char *name,
                                     const info_probe_result_t *result)
{
    double loss = 100.0 * (double)result->lost /
                  (double)ucs_max(result->packets, 1);

    info_add_number(row, "mtu", "%u", result->mtu);
    info_add_number(row, "device_mtu", "%u", result->device_mtu);
    info_add_number(row, "packets", "%" PRIu64, result->packets);
    info_add_number(row, "lost", "%" PRIu64, result->lost);
    info_add_number(row, "loss_percent", "%.2f", loss);
    info_add_number(row, "latency_us", "%.1f",
                    (double)result->latency_ns / 1e3);
    info_add_number(row, "latency_p99_us", "%.1f",
                    (double)result->latency_p99_ns / 1e3);

    if (result->damaged > 0) {
        info_problem(
                problems, INFO_ERROR,
                "check the hosts' memory and the devices' checksum offload",
                "%s: %" PRIu64 " messages arrived damaged", name,
                result->damaged);
    }

    if (result->is_mtu_reduced) {
        info_problem(problems, INFO_WARNING,
                     "raise the MTU of the switches and routers between them, "
                     "or lower that of the two devices",
                     "%s: the path drops packets that both devices take, so "
                     "they shrink from %u to %u bytes",
                     name, result->device_mtu, result->mtu);
    } else if (result->mtu < result->device_mtu) {
        info_problem(problems, INFO_WARNING, "give both devices the same MTU",
                     "%s: the receiver takes packets of %u bytes, and the "
                     "sender could send %u",
                     name, result->mtu, result->device_mtu);
    }

    if (loss >= INFO_PATH_LOSS_WARNING) {
        info_problem(
                problems, INFO_WARNING,
                "look for drops in 'ip -s link' and 'nstat' on both hosts, "
                "and on the switches between them",
                "%s: %.2f%% of the packets are lost, and resending them "
                "costs speed",
                name, loss);
    }
}

static void info_path_judge(info_node_t *problems, info_node_t *row,
                            const info_probe_result_t *result)
{
    static const char *failures[] = {
            [INFO_PROBE_NOT_SENT]     = "nothing can be sent",
            [INFO_PROBE_NOT_RECEIVED] = "nothing arrives",
            [INFO_PROBE_NOT_ANSWERED] = "packets arrive, but no answer comes "
                                        "back",
            [INFO_PROBE_BROKE_OFF]    = "small messages get through, but the "
                                        "test broke off"};
    char name[INFO_TEXT_MAX];

    snprintf(name, sizeof(name), "from %s (%s) to %s (%s)",
             info_text(row, "from"), info_text(row, "from_device"),
             info_text(row, "to"), info_text(row, "to_device"));
    info_add_bool(row, "reachable", result->stage >= INFO_PROBE_NOT_ANSWERED);
    info_add_bool(row, "answered", result->stage > INFO_PROBE_NOT_ANSWERED);
    if (result->stage >= INFO_PROBE_DONE) {
        info_path_judge_measures(problems, row, name, result);
    } else {
        info_problem(problems, INFO_ERROR, result->remedy, "%s: %s: %s", name,
                     failures[result->stage], result->cause);
    }
}

/* Tests from the client to the server, and then the other way */
static void info_path_test(const info_path_t *path, const info_device_t *own,
                           const char *other, int is_client)
{
    const char *hosts[]   = {path->control->peer, path->host->name};
    const char *devices[] = {other, own->name};
    info_probe_result_t result;
    int turn, is_sender;
    info_node_t *row;

    for (turn = 0; turn < 2; ++turn) {
        is_sender = (turn != is_client);
        info_probe(path->host->component, own, path->control, is_sender,
                   &result);
        row = info_add(path->rows, "", INFO_OBJECT);
        info_add_text(row, "from", "%s", hosts[is_sender]);
        info_add_text(row, "from_device", "%s", devices[is_sender]);
        info_add_text(row, "to", "%s", hosts[!is_sender]);
        info_add_text(row, "to_device", "%s", devices[!is_sender]);
        info_add_text(row, "link", "%s", own->link);
        info_path_judge(path->host->problems, row, &result);
    }
}

static void
info_path_add_unpaired(const info_path_t *path, const info_path_pair_t *pair)
{
    info_node_t *row = info_add(path->unpaired, "", INFO_OBJECT);

    info_add_text(row, "client_device", "%s", pair->client_device);
    info_add_text(row, "reason", "%s", pair->reason);
}

/* Chooses the server's device of the same name, if that is reachable. Otherwise
 * it takes the first reachable one from the same index on, which spreads the
 * tests over the server's devices. */
static void info_path_choose(const info_path_t *path, unsigned index,
                             const info_device_t *remote, uint32_t count,
                             info_path_pair_t *pair)
{
    const info_device_t *own = &path->host->devices[index];
    int is_namesake, has_reason = 0;
    const char *reason;
    info_port_t port;
    uint32_t i, other;

    *pair = (info_path_pair_t){.server_index = INFO_PATH_NONE};
    INFO_COPY(pair->client_device, own->name);
    INFO_COPY(pair->reason, (count == 0) ? "the server has no device to use" :
                                           "it no longer opens");
    if ((count == 0) ||
        (info_port_open(path->host->component, own, 0, &port) != UCS_OK)) {
        return;
    }

    for (i = 0; i < count; ++i) {
        other       = (index + i) % count;
        is_namesake = (strcmp(remote[other].name, own->name) == 0);
        reason      = info_port_check_reach(&port, &remote[other].address);
        if (reason == NULL) {
            if (is_namesake || (pair->server_index == INFO_PATH_NONE)) {
                pair->server_index = other;
            }
        } else if (is_namesake || !has_reason) {
            INFO_COPY(pair->reason, reason);
            has_reason = (strcmp(remote[other].name, "lo") != 0) || is_namesake;
        }
    }

    info_port_close(&port);
    info_log_discard();
}

static uint32_t info_path_receive_count(const info_control_t *control)
{
    uint32_t count;

    info_control_receive(control, &count, sizeof(count));
    if (count > INFO_MAX_DEVICES) {
        info_die(INFO_EXIT_CANNOT_TELL,
                 "%s claims %u devices; install the same release on both hosts",
                 control->peer, count);
    }

    return count;
}

static void info_path_lead(const info_path_t *path)
{
    uint32_t count        = info_path_receive_count(path->control);
    info_device_t *remote = info_need(calloc(count + 1, sizeof(*remote)));
    uint32_t own_count    = path->host->device_count;
    info_path_pair_t pair;
    uint32_t i;

    for (i = 0; i < count; ++i) {
        info_control_receive(path->control, &remote[i], sizeof(*remote));
        INFO_TERMINATE(remote[i].name);
    }

    info_control_send(path->control, &own_count, sizeof(own_count));
    for (i = 0; i < own_count; ++i) {
        info_path_choose(path, i, remote, count, &pair);
        info_control_send(path->control, &pair, sizeof(pair));
        if (pair.server_index == INFO_PATH_NONE) {
            info_path_add_unpaired(path, &pair);
        } else {
            info_path_test(path, &path->host->devices[i],
                           remote[pair.server_index].name, 1);
        }
    }

    free(remote);
}

static void info_path_follow(const info_path_t *path)
{
    const info_host_t *host = path->host;
    uint32_t count          = host->device_count;
    info_path_pair_t pair;

    info_control_send(path->control, &count, sizeof(count));
    info_control_send(path->control, host->devices,
                      count * sizeof(*host->devices));
    for (count = info_path_receive_count(path->control); count > 0; --count) {
        info_control_receive(path->control, &pair, sizeof(pair));
        INFO_TERMINATE(pair.client_device);
        INFO_TERMINATE(pair.reason);
        if (pair.server_index >= host->device_count) {
            info_path_add_unpaired(path, &pair);
        } else {
            info_path_test(path, &host->devices[pair.server_index],
                           pair.client_device, 0);
        }
    }
}

void info_path_check(const info_host_t *host, const info_control_t *control,
                     int is_client, info_node_t *report)
{
    info_path_t path = {.host = host, .control = control};

    path.rows     = info_add(report, "paths", INFO_LIST);
    path.unpaired = info_add(report, "unpaired", INFO_LIST);
    if (is_client) {
        info_path_lead(&path);
    } else {
        info_path_follow(&path);
    }

    if (path.rows->first == NULL) {
        info_problem(
                host->problems, INFO_ERROR,
                "see the reason for each of the client's devices, and what "
                "ucx_efa_info says on the other host",
                "no device of this host is in reach of one of %s",
                control->peer);
    }
}

void info_path_print(FILE *out, const info_node_t *report)
{
    static const char *paths[]    = {"from",       "from_device",
                                     "to",         "to_device",
                                     "reachable",  "answered",
                                     "mtu",        "loss_percent",
                                     "latency_us", "latency_p99_us",
                                     NULL};
    static const char *unpaired[] = {"client_device", "reason", NULL};

    info_print_table(out, info_get(report, "paths"), paths);
    info_print_table(out, info_get(report, "unpaired"), unpaired);
}
