/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_FUZZ_MOCK_LINK_H_
#define EFA_FUZZ_MOCK_LINK_H_

/* A link with no network. The fuzzer chooses its events, within the rules of
 * efa_link.h, and it checks that the core keeps those rules too. */

#include "fuzz.h"

#include <uct/efa/wire/efa_wire.h>

#define MOCK_PORTS      2
#define MOCK_MAX_HELD   48
#define MOCK_MAX_EVENTS 128


/* A request that awaits its completion */
typedef struct {
    void *context;
    const void *data; /* Must stay valid until then */
    size_t length;
    int is_rdma;
} mock_request_t;


typedef struct {
    uct_efa_link_t super;
    /* Is shown each packet that the core sends */
    void (*on_send)(unsigned port, const uct_efa_view_t *view);
    unsigned room; /* Requests that it will still accept */
    int is_lost;
    unsigned peer_count;
    uct_efa_link_peer_t *peers[MOCK_PORTS]; /* The latest for each port */
    unsigned held_count;
    mock_request_t held[MOCK_MAX_HELD];
    unsigned queued_count;
    uct_efa_link_event_t queued[MOCK_MAX_EVENTS];
    unsigned polled_count;
    uct_efa_link_event_t polled[MOCK_MAX_EVENTS];
} mock_link_t;


void mock_link_init(mock_link_t *link, fuzz_input_t *input);


void mock_link_cleanup(mock_link_t *link);


uct_efa_link_addr_t mock_link_address(unsigned port);


void mock_link_receive(mock_link_t *link, const void *packet, size_t length);


/** End one of the requests that it holds, with a result of the fuzzer's. */
void mock_link_finish_one(mock_link_t *link, fuzz_input_t *input);


void mock_link_finish_all(mock_link_t *link);


/** Report a closed port, a narrow path or the loss of the device. */
void mock_link_report(mock_link_t *link, fuzz_input_t *input);

#endif
