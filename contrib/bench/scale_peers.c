/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* The cost of one reliability core as its idle peers grow in number.
 *
 *   scale_peers COUNT...
 *
 * For each count of peers, in rising order, it prints the bytes on the heap and
 * makes two callgrind dumps of that core's calls: for messages to and from ten
 * of the peers, and for progress calls that find nothing.
 *
 * Every peer is a real core, joined by a link in memory. It exchanges a message
 * each way. All but those ten then vanish without a word, which the core cannot
 * tell from being idle, so that the heap holds only what the core keeps. The
 * heap includes what UDP keeps for a peer. */

/* Before UCX's headers, which may turn it off */
#include "callgrind_requests.h"

#include "../../test/common/mem_link.h"

#include <uct/efa/base/efa_ep.h>
#include <uct/efa/link/udp/efa_udp_def.h>
#include <uct/efa/core/efa_chan.h>

#include <malloc.h>

#define SCALE_BUSY   10
#define SCALE_ROUNDS 1000
#define SCALE_MTU    1400
#define SCALE_QUEUE  16                  /* Packets in one poll */
#define SCALE_PAUSE  (10 * UCT_EFA_MSEC) /* Nothing due sooner: it is idle */


typedef struct {
    mem_link_t link;
    uint32_t port;
    uct_efa_core_t *core;
    uct_efa_chan_t *to_hub;
    uct_efa_chan_t *from_hub;
    unsigned long messages;
} scale_host_t;


/* Port 0 is the hub's, and the last host takes each later port in turn */
static scale_host_t hosts[1 + SCALE_BUSY + 1];
static scale_host_t *const hub = hosts;
static khash_t(uct_efa_udp_peer) by_token;
static uct_efa_regions_t *regions;
static uint64_t now = UCT_EFA_SEC;
static int is_counting;


static void scale_require(int condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "scale_peers: %s\n", what);
        exit(1);
    }
}

static scale_host_t *scale_host(uint32_t port)
{
    return &hosts[ucs_min(port, SCALE_BUSY + 1)];
}

static void scale_send(mem_link_t *link, uint32_t port,
                       const uct_efa_link_pkt_t *pkt,
                       const uct_efa_view_t *view)
{
    scale_host_t *to = scale_host(port);

    scale_require(to->port == port, "a packet was sent to an idle peer");
    scale_require(to->link.queued < SCALE_QUEUE, "too many packets");
    mem_link_push(&to->link, UCT_EFA_LINK_EVENT_RECV, NULL, 0, view->hdr,
                  pkt->header_length + pkt->data_length);
}

static void scale_on_message(void *arg, uint8_t id, void *data, size_t length)
{
    ++((scale_host_t *)arg)->messages;
}

static void scale_on_failure(void *owner, ucs_status_t status)
{
    scale_require(0, "a peer failed");
}

/* As scattered as the random ones of real interfaces */
static uint64_t scale_id(uint32_t port)
{
    return (port + 1) * 0x9e3779b97f4a7c15ull;
}

static scale_host_t *scale_open(uint32_t port)
{
    static const mem_net_ops_t net_ops  = {.ports = UINT32_MAX,
                                           .send  = scale_send};
    static const uct_efa_core_ops_t ops = {.message = scale_on_message,
                                           .fail    = scale_on_failure};
    scale_host_t *host                  = scale_host(port);
    uct_efa_core_params_t params        = {.ops         = &ops,
                                           .arg         = host,
                                           .name        = "memory",
                                           .link        = &host->link.super,
                                           .regions     = regions,
                                           .timeout     = 60 * UCT_EFA_SEC,
                                           .credit_pool = 32 * UCS_MBYTE};

    params.id = params.seed = scale_id(port);
    host->port              = port;
    mem_link_open(&host->link, &net_ops, port, 0, SCALE_MTU, SCALE_QUEUE);
    host->link.super.attr.burst_bytes = 65000;
    host->link.super.attr.rx_capacity = UCS_MBYTE;
    host->link.peer_size              = sizeof(uct_efa_udp_peer_t);
    scale_require(uct_efa_core_create(&params, &host->core) == UCS_OK,
                  "cannot create a core");
    return host;
}

static uct_efa_chan_t *
scale_connect(scale_host_t *from, const scale_host_t *to, void *owner)
{
    uct_efa_chan_t *chan = NULL;

    scale_require(uct_efa_chan_create(from->core, scale_id(to->port),
                                      &to->link.super.attr.addr, owner,
                                      &chan) == UCS_OK,
                  "cannot create a channel");
    return chan;
}

static void scale_toggle(const scale_host_t *host)
{
    if (is_counting && (host == hub)) {
        CALLGRIND_TOGGLE_COLLECT;
    }
}

static void scale_progress(scale_host_t *host)
{
    now += UCT_EFA_USEC;
    scale_toggle(host);
    uct_efa_core_poll(host->core, now, SCALE_QUEUE);
    while (uct_efa_core_dispatch(host->core)) {
    }

    while (uct_efa_core_has_output(host->core) &&
           uct_efa_core_transmit(host->core, now)) {
    }

    scale_toggle(host);
}

static void
scale_message(scale_host_t *from, uct_efa_chan_t *chan, scale_host_t *to)
{
    unsigned long expected = to->messages + 1;
    void *dest             = NULL;

    scale_toggle(from);
    scale_require(uct_efa_post_am_short(chan, 1, sizeof(now), &dest) == UCS_OK,
                  "cannot send");
    memcpy(dest, &now, sizeof(now));
    uct_efa_core_transmit(from->core, now);
    scale_toggle(from);

    scale_progress(to);
    scale_require(to->messages == expected, "a message did not arrive");
}

/* A message each way, and whatever follows until both ends are idle */
static void scale_exchange(scale_host_t *peer)
{
    uint64_t due;

    scale_message(hub, peer->from_hub, peer);
    scale_message(peer, peer->to_hub, hub);
    for (;;) {
        due = (hub->link.queued + peer->link.queued > 0) ?
                      now :
                      ucs_min(uct_efa_core_deadline(hub->core),
                              uct_efa_core_deadline(peer->core));
        if (due > now + SCALE_PAUSE) {
            return;
        }

        now = ucs_max(now, due);
        scale_progress(hub);
        scale_progress(peer);
    }
}

/* The hub's channel belongs to an endpoint, which lasts as long as it */
static uct_efa_chan_t *scale_add_endpoint(const scale_host_t *peer)
{
    return scale_connect(hub, peer, malloc(sizeof(uct_efa_ep_t)));
}

static void scale_add_peer(uint32_t port)
{
    scale_host_t *peer = scale_open(port);
    int ret;

    peer->from_hub = scale_add_endpoint(peer);
    /* As UDP does, with the port for a token */
    kh_put(uct_efa_udp_peer, &by_token,
           &ucs_list_tail(&hub->link.peers, mem_peer_t, list)->port, &ret);
    scale_require(ret != UCS_KH_PUT_FAILED, "out of memory");
    peer->to_hub = scale_connect(peer, hub, peer);
    scale_exchange(peer);
    if (port > SCALE_BUSY) {
        uct_efa_core_destroy(peer->core);
        mem_link_close(&peer->link);
    }
}

static void scale_dump(const char *work, uint32_t peers)
{
    char name[64];

    snprintf(name, sizeof(name), "%s.%u", work, peers);
    CALLGRIND_DUMP_STATS_AT(name);
}

static size_t scale_heap(void)
{
    struct mallinfo2 heap = mallinfo2();

    return heap.uordblks + heap.hblkhd;
}

/* The bytes for one more endpoint to a peer that has one already */
static size_t scale_endpoint_heap(void)
{
    size_t before = scale_heap();
    unsigned i;

    for (i = 0; i < SCALE_ROUNDS; ++i) {
        scale_add_endpoint(&hosts[1]);
    }

    return (scale_heap() - before) / SCALE_ROUNDS;
}

static void scale_measure(uint32_t peers)
{
    unsigned round;

    printf("peers=%u heap=%zu rounds=%u\n", peers, scale_heap(), SCALE_ROUNDS);

    CALLGRIND_START_INSTRUMENTATION;
    is_counting = 1;
    for (round = 0; round < SCALE_ROUNDS; ++round) {
        scale_exchange(&hosts[1 + (round % SCALE_BUSY)]);
    }

    scale_dump("message", peers);
    for (round = 0; round < SCALE_ROUNDS; ++round) {
        scale_progress(hub);
    }

    scale_dump("idle", peers);
    is_counting = 0;
    CALLGRIND_STOP_INSTRUMENTATION;
}

int main(int argc, char **argv)
{
    uint32_t peers = 0;
    int i;

    /* Or every peer that comes and goes maps its pools anew */
    mallopt(M_MMAP_THRESHOLD, 32 * UCS_MBYTE);
    mallopt(M_TRIM_THRESHOLD, 64 * UCS_MBYTE);

    scale_require(uct_efa_regions_create(&regions) == UCS_OK, "out of memory");
    scale_open(0);
    for (i = 1; i < argc; ++i) {
        while (peers < strtoul(argv[i], NULL, 10)) {
            scale_add_peer(++peers);
        }

        scale_require(peers >= SCALE_BUSY, "a count must be at least 10");
        scale_measure(peers);
    }

    printf("endpoint=%zu\n", scale_endpoint_heap());
    return 0;
}
