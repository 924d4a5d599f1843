/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "mock_link.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOCK_ADDRESS_MARK 0x6d
#define MOCK_RDMA_FLAGS \
    (UCT_EFA_LINK_FLAG_RDMA_READ | UCT_EFA_LINK_FLAG_RDMA_WRITE)


typedef struct {
    uct_efa_link_peer_t super;
    unsigned port;
} mock_peer_t;


uct_efa_link_addr_t mock_link_address(unsigned port)
{
    return (uct_efa_link_addr_t){{{MOCK_ADDRESS_MARK}}, {{port}}};
}

static ucs_status_t mock_peer_create(uct_efa_link_t *super,
                                     const uct_efa_link_addr_t *addr,
                                     void *owner, uct_efa_link_peer_t **peer_p)
{
    mock_link_t *link = (mock_link_t *)super;
    mock_peer_t *peer;

    if ((addr->dev.raw[0] != MOCK_ADDRESS_MARK) ||
        (addr->port.raw[0] >= MOCK_PORTS)) {
        return UCS_ERR_INVALID_ADDR;
    } else if (addr->dev.raw[1] != 0) {
        return UCS_ERR_NO_MEMORY;
    }

    peer              = fuzz_alloc(sizeof(*peer));
    peer->super.owner = owner;
    peer->super.mtu   = super->attr.mtu;
    peer->super.flags = super->attr.flags & MOCK_RDMA_FLAGS;
    peer->port        = addr->port.raw[0];
    ++link->peer_count;
    *peer_p = link->peers[peer->port] = &peer->super;
    return UCS_OK;
}

static void mock_peer_destroy(uct_efa_link_t *super, uct_efa_link_peer_t *peer)
{
    mock_link_t *link = (mock_link_t *)super;
    unsigned port     = ((mock_peer_t *)peer)->port;
    unsigned i, kept = 0;

    for (i = 0; i < link->queued_count; ++i) {
        if ((peer->owner == NULL) || (link->queued[i].ptr != peer->owner)) {
            link->queued[kept++] = link->queued[i];
        }
    }

    if (link->peers[port] == peer) {
        link->peers[port] = NULL;
    }

    link->queued_count = kept;
    --link->peer_count;
    free(peer);
}

static void
mock_peer_name(const uct_efa_link_peer_t *peer, char *name, size_t max)
{
    snprintf(name, max, "port %u", ((const mock_peer_t *)peer)->port);
}

static int mock_accept(mock_link_t *link, mock_request_t request)
{
    if ((link->room == 0) || (link->held_count == MOCK_MAX_HELD)) {
        return 0;
    }

    --link->room;
    if ((link->super.attr.flags & UCT_EFA_LINK_FLAG_COMPLETION) &&
        (request.context != NULL)) {
        link->held[link->held_count++] = request;
    }

    return 1;
}

/* Whatever it was fed, the core sends only what it would accept itself */
static void mock_inspect(mock_link_t *link, const mock_peer_t *peer,
                         const uct_efa_link_pkt_t *pkt)
{
    size_t length = pkt->header_length + pkt->data_length;
    static uint8_t packet[UCT_EFA_LINK_MAX_MTU];
    uct_efa_view_t view;

    FUZZ_CHECK(length <= peer->super.mtu);
    memcpy(packet, pkt->header, pkt->header_length);
    if (pkt->data_length > 0) {
        memcpy(packet + pkt->header_length, pkt->data, pkt->data_length);
    }

    FUZZ_CHECK(uct_efa_wire_parse(packet, length, &view) == UCT_EFA_PARSE_OK);
    link->on_send(peer->port, &view);
}

static unsigned mock_send(uct_efa_link_t *super, uct_efa_link_peer_t *peer,
                          const uct_efa_link_pkt_t *pkts, unsigned count)
{
    mock_link_t *link = (mock_link_t *)super;
    mock_request_t request;
    unsigned i;

    FUZZ_CHECK((count > 0) && (count <= UCT_EFA_LINK_MAX_BATCH));
    for (i = 0; i < count; ++i) {
        request = (mock_request_t){pkts[i].context, pkts[i].data, 0, 0};
        if (pkts[i].lkey != UCT_EFA_LINK_NO_KEY) {
            request.length = pkts[i].data_length;
        }

        if (!mock_accept(link, request)) {
            break;
        }

        mock_inspect(link, (mock_peer_t *)peer, &pkts[i]);
    }

    return i;
}

static int mock_rdma(uct_efa_link_t *super, uct_efa_link_peer_t *peer,
                     const uct_efa_link_rdma_t *rdma)
{
    FUZZ_CHECK(super->attr.flags & MOCK_RDMA_FLAGS);
    FUZZ_CHECK(rdma->length <= super->attr.max_rdma);
    return mock_accept((mock_link_t *)super,
                       (mock_request_t){rdma->context, rdma->buffer,
                                        rdma->length, 1});
}

static void
mock_free_packets(const uct_efa_link_event_t *events, unsigned count)
{
    while (count-- > 0) {
        if (events[count].type == UCT_EFA_LINK_EVENT_RECV) {
            free(events[count].ptr);
        }
    }
}

static unsigned
mock_poll(uct_efa_link_t *super, const uct_efa_link_event_t **events_p)
{
    mock_link_t *link = (mock_link_t *)super;

    mock_free_packets(link->polled, link->polled_count);
    memcpy(link->polled, link->queued,
           link->queued_count * sizeof(*link->queued));
    link->polled_count = link->queued_count;
    link->queued_count = 0;
    *events_p          = link->polled;
    return link->polled_count;
}

void mock_link_init(mock_link_t *link, fuzz_input_t *input)
{
    static const uct_efa_link_ops_t ops = {.peer_create  = mock_peer_create,
                                           .peer_destroy = mock_peer_destroy,
                                           .peer_name    = mock_peer_name,
                                           .send         = mock_send,
                                           .rdma         = mock_rdma,
                                           .poll         = mock_poll};
    static const unsigned kinds[]       = {0, UCT_EFA_LINK_FLAG_COMPLETION,
                                           UCT_EFA_LINK_FLAG_COMPLETION |
                                                   UCT_EFA_LINK_FLAG_RELIABLE,
                                           UCT_EFA_LINK_FLAG_COMPLETION |
                                                   UCT_EFA_LINK_FLAG_RELIABLE |
                                                   MOCK_RDMA_FLAGS};
    static const unsigned mtus[]        = {1464, UCT_EFA_LINK_MIN_MTU, 4096,
                                           UCT_EFA_LINK_MAX_MTU};
    uct_efa_link_attr_t *attr           = &link->super.attr;

    memset(link, 0, sizeof(*link));
    link->super.ops   = &ops;
    link->room        = UINT_MAX;
    attr->flags       = kinds[fuzz_choose(input, 4)];
    attr->mtu         = mtus[fuzz_choose(input, 4)];
    attr->burst_bytes = attr->mtu * 7;
    attr->max_rdma    = 32 * UCS_KBYTE;
    attr->rx_capacity = 256 * UCS_KBYTE;
    attr->event_fd    = -1;
    attr->remedy      = "none";
    attr->addr        = mock_link_address(0);
}

void mock_link_cleanup(mock_link_t *link)
{
    FUZZ_CHECK(link->peer_count == 0);
    mock_free_packets(link->polled, link->polled_count);
    mock_free_packets(link->queued, link->queued_count);
}

static int mock_is_full(const mock_link_t *link)
{
    return link->queued_count == MOCK_MAX_EVENTS;
}

static void mock_queue(mock_link_t *link, uct_efa_link_event_type_t type,
                       void *ptr, size_t length, uct_efa_link_result_t result)
{
    link->queued[link->queued_count++] = (uct_efa_link_event_t){ptr, length,
                                                                type, result};
}

void mock_link_receive(mock_link_t *link, const void *packet, size_t length)
{
    if (!mock_is_full(link) && !link->is_lost) {
        mock_queue(link, UCT_EFA_LINK_EVENT_RECV, fuzz_copy(packet, length),
                   length, 0);
    }
}

static void
mock_finish(mock_link_t *link, unsigned index, uct_efa_link_result_t result)
{
    mock_request_t *request = &link->held[index];

    if (link->is_lost) {
        result = UCT_EFA_LINK_FAILED;
    } else {
        fuzz_touch(request->data, request->length);
    }

    mock_queue(link, UCT_EFA_LINK_EVENT_DONE, request->context, 0, result);
    memmove(request, request + 1,
            (--link->held_count - index) * sizeof(*request));
}

void mock_link_finish_one(mock_link_t *link, fuzz_input_t *input)
{
    /* Those of any link, then of a reliable one, then of RDMA */
    static const uct_efa_link_result_t results[] = {
            UCT_EFA_LINK_OK,          UCT_EFA_LINK_LOCAL_FAULT,
            UCT_EFA_LINK_FAILED,      UCT_EFA_LINK_NOT_READY,
            UCT_EFA_LINK_UNKNOWN,     UCT_EFA_LINK_GONE,
            UCT_EFA_LINK_NOT_KNOWN,   UCT_EFA_LINK_UNSUPPORTED,
            UCT_EFA_LINK_REMOTE_FAULT};
    unsigned index, choices = 3;

    if ((link->held_count == 0) || mock_is_full(link)) {
        return;
    }

    index = fuzz_choose(input, link->held_count);
    if (link->super.attr.flags & UCT_EFA_LINK_FLAG_RELIABLE) {
        choices = link->held[index].is_rdma ? 9 : 6;
    }

    mock_finish(link, index, results[fuzz_choose(input, choices)]);
}

void mock_link_finish_all(mock_link_t *link)
{
    while ((link->held_count > 0) && !mock_is_full(link)) {
        mock_finish(link, 0, UCT_EFA_LINK_OK);
    }
}

void mock_link_report(mock_link_t *link, fuzz_input_t *input)
{
    uct_efa_link_peer_t *peer = link->peers[fuzz_choose(input, MOCK_PORTS)];
    unsigned choice           = fuzz_choose(input, 16);

    if (mock_is_full(link) || link->is_lost) {
        return;
    }

    if (choice == 15) {
        link->is_lost = 1;
        mock_queue(link, UCT_EFA_LINK_EVENT_FATAL, NULL, 0, 0);
    } else if ((peer != NULL) && (peer->owner != NULL)) {
        mock_queue(link,
                   (choice < 10) ? UCT_EFA_LINK_EVENT_MTU :
                                   UCT_EFA_LINK_EVENT_GONE,
                   peer->owner, fuzz_length(input, UCT_EFA_LINK_MAX_MTU), 0);
    }
}
