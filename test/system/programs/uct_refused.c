/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Has a verbs link refuse a send while a packet waits in its queue. It needs
 * three emulated devices with one address handle each. */

#include "../../../contrib/bench/uct_node.h"

#include <stddef.h>

enum {
    HUB,
    FIRST,
    SECOND,
    NODES
};

static node_t nodes[NODES];


static ucs_status_t
receive(void *arg, void *data, size_t length, unsigned flags)
{
    return UCS_OK;
}

static void post(uct_ep_h ep)
{
    node_check(uct_ep_am_short(ep, 0, 0, NULL, 0), "a send");
}

/* Returns once it is delivered, or has failed */
static void exchange(uct_ep_h ep)
{
    ucs_status_t status;

    post(ep);
    do {
        for (int i = 0; i < NODES; ++i) {
            uct_iface_progress(nodes[i].iface);
        }

        status = uct_ep_flush(ep, 0, NULL);
    } while ((status == UCS_INPROGRESS) || (status == UCS_ERR_NO_RESOURCE));
}

int main(void)
{
    static const char *devices[] = {"rdmap0s6:1", "rdmap1s6:1", "rdmap2s6:1"};
    uct_ep_h to_first, to_second, from_second;

    for (int i = 0; i < NODES; ++i) {
        node_init(&nodes[i], "efa", devices[i]);
        node_open(&nodes[i]);
        uct_iface_set_am_handler(nodes[i].iface, 0, receive, NULL, 0);
    }

    /* Without an endpoint, the first peer loses its handle to the second */
    to_first = node_connect(&nodes[HUB], &nodes[FIRST]);
    exchange(to_first);
    uct_ep_destroy(to_first);
    to_second = node_connect(&nodes[HUB], &nodes[SECOND]);
    exchange(to_second);

    from_second = node_connect(&nodes[SECOND], &nodes[HUB]);
    to_first    = node_connect(&nodes[HUB], &nodes[FIRST]);
    post(from_second);
    exchange(to_first);
    exchange(from_second);

    uct_ep_destroy(to_first);
    uct_ep_destroy(to_second);
    uct_ep_destroy(from_second);
    for (int i = 0; i < NODES; ++i) {
        node_close(&nodes[i]);
    }

    return 0;
}
