/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "info_probe.h"
#include "info_log.h"

#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define INFO_PROBE_PINGS     2000
#define INFO_PROBE_PING_SIZE 8
#define INFO_PROBE_PING_TIME 0.5 /* Seconds for all pings, at most */

/* Messages that fill many packets each, so that a narrow path shows */
#define INFO_PROBE_LARGE      16
#define INFO_PROBE_LARGE_SIZE (64 * UCS_KBYTE)

/* Messages that fill one packet each, beside its headers */
#define INFO_PROBE_PACKETS 4000
#define INFO_PROBE_HEADERS 64

/* Progress calls that find nothing, before the core is offered to others */
#define INFO_PROBE_SPINS 64


/* Active messages */
enum {
    INFO_PROBE_PING,
    INFO_PROBE_PONG,
    INFO_PROBE_BULK
};


/* What the sender says over TCP, until it is finished */
enum {
    INFO_PROBE_ASK_TALLY,
    INFO_PROBE_FINISHED
};


/* The first thing that each end sends to the other */
typedef struct {
    uint32_t is_open;
    info_address_t address;
    char cause[INFO_TEXT_MAX];
    char remedy[INFO_TEXT_MAX];
} info_probe_offer_t;


/* What has arrived */
typedef struct {
    uint64_t pings; /* At the sender, the answers to pings */
    uint64_t damaged;
    uint64_t packets;
} info_probe_tally_t;


typedef struct {
    const info_control_t *control;
    info_port_t port;
    uct_ep_h ep;
    info_probe_tally_t tally;
    unsigned idle;
} info_probe_t;


static uint8_t info_probe_pattern[INFO_PROBE_LARGE_SIZE];


static ucs_status_t
info_probe_on_ping(void *arg, void *data, size_t length, unsigned flags)
{
    ++((info_probe_t *)arg)->tally.pings;
    return UCS_OK;
}

static ucs_status_t
info_probe_on_bulk(void *arg, void *data, size_t length, unsigned flags)
{
    ((info_probe_t *)arg)->tally.damaged +=
            (length > sizeof(info_probe_pattern)) ||
            (memcmp(data, info_probe_pattern, length) != 0);
    return UCS_OK;
}

static size_t info_probe_pack(void *dest, void *arg)
{
    size_t length = *(size_t *)arg;

    memcpy(dest, info_probe_pattern, length);
    return length;
}

/* Returns whether it paused */
static int info_probe_progress(info_probe_t *probe)
{
    if ((uct_iface_progress(probe->port.iface) > 0) ||
        ((++probe->idle % INFO_PROBE_SPINS) != 0)) {
        return 0;
    }

    sched_yield();
    return 1;
}

/* The deadline is later than the transport's own timeout, because the
 * transport's message says more than ours. */
static double info_probe_deadline(const info_probe_t *probe)
{
    return info_now() + (1.5 * probe->control->timeout);
}

/* Returns 0 once there is no use in waiting */
static int info_probe_wait(info_probe_t *probe, double deadline)
{
    info_probe_progress(probe);
    return !probe->port.has_failed && (info_now() < deadline);
}

static int
info_probe_post(info_probe_t *probe, uint8_t id, size_t length, double deadline)
{
    ssize_t ret;

    do {
        ret = uct_ep_am_bcopy(probe->ep, id, info_probe_pack, &length, 0);
    } while ((ret == UCS_ERR_NO_RESOURCE) && info_probe_wait(probe, deadline));

    return ret >= 0;
}

/* Returns the round trip in seconds, or a negative number */
static double info_probe_ping(info_probe_t *probe)
{
    double deadline = info_probe_deadline(probe);
    uint64_t pongs  = probe->tally.pings;
    double start    = info_now();

    if (info_probe_post(probe, INFO_PROBE_PING, INFO_PROBE_PING_SIZE,
                        deadline)) {
        while ((probe->tally.pings == pongs) &&
               info_probe_wait(probe, deadline)) {
        }
    }

    return (probe->tally.pings > pongs) ? (info_now() - start) : -1;
}

static int info_probe_compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) -
           (*(const double *)a < *(const double *)b);
}

static int info_probe_latency(info_probe_t *probe, info_probe_result_t *result)
{
    double end   = info_now() + INFO_PROBE_PING_TIME;
    size_t count = 0;
    double trips[INFO_PROBE_PINGS];

    do {
        trips[count] = info_probe_ping(probe);
        if (trips[count++] < 0) {
            return 0;
        }
    } while ((count < INFO_PROBE_PINGS) && (info_now() < end));

    qsort(trips, count, sizeof(*trips), info_probe_compare);
    result->latency_ns     = trips[count / 2] * 1e9 / 2;
    result->latency_p99_ns = trips[count * 99 / 100] * 1e9 / 2;
    return 1;
}

/* Sends fewer than @a count messages if the path is slow. Returns whether all
 * that it sent have arrived. */
static int info_probe_stream(info_probe_t *probe, unsigned count, size_t length)
{
    double end = info_now() + (probe->control->timeout / 2);
    ucs_status_t status;
    double deadline;

    do {
        if (!info_probe_post(probe, INFO_PROBE_BULK, length,
                             info_probe_deadline(probe))) {
            return 0;
        }
    } while ((--count > 0) && (info_now() < end));

    deadline = info_probe_deadline(probe);
    do {
        status = uct_ep_flush(probe->ep, 0, NULL);
    } while (((status == UCS_INPROGRESS) || (status == UCS_ERR_NO_RESOURCE)) &&
             info_probe_wait(probe, deadline));

    return status == UCS_OK;
}

static info_node_t *info_probe_inspect(void)
{
    info_node_t *iface = info_port_inspect();

    if (iface == NULL) {
        info_die(INFO_EXIT_CANNOT_TELL,
                 "a path test needs the transport's counters, which cannot be "
                 "read here; " INFO_PORT_INSPECT_REMEDY);
    }

    return iface;
}

static uint64_t info_probe_counter(const char *name)
{
    info_node_t *iface = info_probe_inspect();
    uint64_t value     = info_count(info_get(iface, "counters"), name);

    info_free(iface);
    return value;
}

static info_probe_tally_t info_probe_ask(const info_probe_t *probe)
{
    uint8_t request = INFO_PROBE_ASK_TALLY;
    info_probe_tally_t tally;

    info_control_send(probe->control, &request, sizeof(request));
    info_control_receive(probe->control, &tally, sizeof(tally));
    return tally;
}

static int info_probe_mtu(info_probe_t *probe, info_probe_result_t *result)
{
    const info_node_t *peer;
    info_node_t *iface;

    if (!info_probe_stream(probe, INFO_PROBE_LARGE, INFO_PROBE_LARGE_SIZE)) {
        return 0;
    }

    iface                  = info_probe_inspect();
    peer                   = info_get(iface, "peers")->first;
    result->device_mtu     = info_count(iface, "mtu");
    result->mtu            = (peer != NULL) ? info_count(peer, "mtu") : 0;
    result->is_mtu_reduced = info_count(info_get(iface, "counters"),
                                        "mtu_reductions") > 0;
    info_free(iface);
    return result->mtu > INFO_PROBE_HEADERS;
}

/* Measures loss by the counters of both ends, since a resend need not mean a
 * loss. The counters are read in an order in which a packet that is still on
 * its way does not count as lost. */
static int info_probe_loss(info_probe_t *probe, info_probe_result_t *result)
{
    uint64_t received = info_probe_ask(probe).packets;
    uint64_t sent     = info_probe_counter("tx_packets");
    info_probe_tally_t tally;

    if (!info_probe_stream(probe, INFO_PROBE_PACKETS,
                           result->mtu - INFO_PROBE_HEADERS)) {
        return 0;
    }

    sent            = info_probe_counter("tx_packets") - sent;
    tally           = info_probe_ask(probe);
    received        = tally.packets - received;
    result->packets = sent;
    result->lost    = (sent > received) ? (sent - received) : 0;
    result->damaged = tally.damaged;
    return 1;
}

static info_probe_stage_t
info_probe_send(info_probe_t *probe, info_probe_result_t *result)
{
    if (info_probe_ping(probe) < 0) {
        return (info_probe_ask(probe).pings > 0) ? INFO_PROBE_NOT_ANSWERED :
                                                   INFO_PROBE_NOT_RECEIVED;
    }

    return (info_probe_latency(probe, result) &&
            info_probe_mtu(probe, result) && info_probe_loss(probe, result)) ?
                   INFO_PROBE_DONE :
                   INFO_PROBE_BROKE_OFF;
}

/* Answers pings until the sender has something to say over TCP */
static void info_probe_echo(info_probe_t *probe, uint64_t *pongs_p)
{
    double deadline = info_control_deadline(probe->control);

    while (!info_probe_progress(probe) ||
           (!info_await(probe->control->fd, POLLIN, 0) &&
            (info_now() < deadline))) {
        if ((*pongs_p < probe->tally.pings) && !probe->port.has_failed) {
            ++*pongs_p;
            info_probe_post(probe, INFO_PROBE_PONG, INFO_PROBE_PING_SIZE,
                            deadline);
        }
    }
}

static void info_probe_serve(info_probe_t *probe)
{
    uint64_t pongs = 0;
    uint8_t request;

    for (;;) {
        info_probe_echo(probe, &pongs);
        info_control_receive(probe->control, &request, sizeof(request));
        if (request != INFO_PROBE_ASK_TALLY) {
            return;
        }

        while (uct_iface_progress(probe->port.iface) > 0) {
        }

        probe->tally.packets = info_probe_counter("rx_packets");
        info_control_send(probe->control, &probe->tally, sizeof(probe->tally));
    }
}

/* Fills @a cause and @a remedy from the last problem that was logged or, if there
 * was none, from @a what and @a advice */
static void info_probe_explain(const char *what, const char *advice,
                               char *cause, char *remedy)
{
    info_problem_t problem;

    info_problem_init(&problem, INFO_ERROR, "", what, advice);
    while (info_log_take(&problem)) {
    }

    memcpy(cause, problem.what, INFO_TEXT_MAX);
    memcpy(remedy, problem.remedy, INFO_TEXT_MAX);
}

/* Returns whether both ends can go on. If not, either end's @a own or @a other
 * says why. */
static int
info_probe_agree(const info_probe_t *probe, const info_probe_offer_t *own,
                 info_probe_offer_t *other, info_probe_result_t *result)
{
    const info_probe_offer_t *failed = own->is_open ? other : own;

    info_control_send(probe->control, own, sizeof(*own));
    info_control_receive(probe->control, other, sizeof(*other));
    memcpy(result->cause, failed->cause, INFO_TEXT_MAX);
    memcpy(result->remedy, failed->remedy, INFO_TEXT_MAX);
    return own->is_open && other->is_open;
}

static void info_probe_connect(info_probe_t *probe, const info_address_t *peer,
                               info_probe_offer_t *offer)
{
    const char *reason     = info_port_check_reach(&probe->port, peer);
    uct_iface_h iface      = probe->port.iface;
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface      = iface,
                              .dev_addr   = (const void *)peer->device,
                              .iface_addr = (const void *)peer->iface};

    uct_iface_set_am_handler(iface, INFO_PROBE_PING, info_probe_on_ping, probe,
                             0);
    uct_iface_set_am_handler(iface, INFO_PROBE_PONG, info_probe_on_ping, probe,
                             0);
    uct_iface_set_am_handler(iface, INFO_PROBE_BULK, info_probe_on_bulk, probe,
                             0);
    offer->is_open = (reason == NULL) &&
                     (uct_ep_create(&params, &probe->ep) == UCS_OK);
    if (!offer->is_open) {
        info_probe_explain((reason != NULL) ? reason : "cannot connect", "",
                           offer->cause, offer->remedy);
    }
}

static void
info_probe_run(info_probe_t *probe, int is_sender, info_probe_result_t *result)
{
    uint8_t request = INFO_PROBE_FINISHED;

    if (!is_sender) {
        info_probe_serve(probe);
        info_control_receive(probe->control, result, sizeof(*result));
        return;
    }

    result->stage = info_probe_send(probe, result);
    info_probe_explain("no answer came in time",
                       "test the other direction, and "
                       "raise --timeout for a slow path",
                       result->cause, result->remedy);
    info_control_send(probe->control, &request, sizeof(request));
    info_control_send(probe->control, result, sizeof(*result));
}

void info_probe(uct_component_h component, const info_device_t *device,
                const info_control_t *control, int is_sender,
                info_probe_result_t *result)
{
    info_probe_t probe     = {.control = control};
    info_probe_offer_t own = {0}, other;
    ucs_status_t status;
    size_t i;

    for (i = 0; i < sizeof(info_probe_pattern); ++i) {
        info_probe_pattern[i] = i % 251;
    }

    memset(result, 0, sizeof(*result));
    status = info_port_open(component, device, control->timeout, &probe.port);
    if (status == UCS_OK) {
        own = (info_probe_offer_t){1, .address = probe.port.address};
        info_log_discard();
    } else {
        info_probe_explain(ucs_status_string(status), "", own.cause,
                           own.remedy);
    }

    if (info_probe_agree(&probe, &own, &other, result)) {
        info_probe_connect(&probe, &other.address, &own);
        if (info_probe_agree(&probe, &own, &other, result)) {
            info_probe_run(&probe, is_sender, result);
        }
    }

    if (probe.ep != NULL) {
        uct_ep_destroy(probe.ep);
    }

    if (status == UCS_OK) {
        info_port_close(&probe.port);
    }

    info_log_discard();
    INFO_TERMINATE(result->cause);
    INFO_TERMINATE(result->remedy);
}
