/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Device and interface addresses. An input says how to damage the interface's
 * own. Nothing is posted, so no packet goes to the address that results. */

#include "host.h"

#include <stdlib.h>

/* An interface remembers its peers, and a device has a limit on them */
#define INPUTS_PER_IFACE 500


static host_t host;


int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    host_open(&host);
    return 0;
}

static void check_endpoint(uct_ep_h ep)
{
    uct_efa_iface_t *iface = ucs_derived_of(host.iface, uct_efa_iface_t);

    FUZZ_CHECK(uct_ep_flush(ep, 0, NULL) == UCS_OK);
    uct_ep_destroy(ep);
    FUZZ_CHECK(iface->engine.link->stats.tx_packets == 0);
}

/* As a hello brings it, past the checks of the interface */
static void check_link_address(fuzz_input_t *input)
{
    uct_efa_link_t *link =
            ucs_derived_of(host.iface, uct_efa_iface_t)->engine.link;
    uct_efa_link_addr_t *addr = fuzz_copy(&link->attr.addr, sizeof(*addr));
    char name[UCT_EFA_LINK_NAME_MAX];
    uct_efa_link_peer_t *peer;

    fuzz_damage(input, addr, sizeof(*addr), sizeof(*addr));
    if (link->ops->peer_create(link, addr, NULL, &peer) == UCS_OK) {
        FUZZ_CHECK(peer->mtu >= UCT_EFA_LINK_MIN_MTU);
        FUZZ_CHECK(peer->mtu <= link->attr.mtu);
        FUZZ_CHECK((peer->flags & ~link->attr.flags) == 0);
        link->ops->peer_name(peer, name, sizeof(name));
        FUZZ_CHECK(strlen(name) > 0);
        link->ops->peer_destroy(link, peer);
    }

    free(addr);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t dev_length   = host.attr.device_addr_len;
    size_t iface_length = host.attr.iface_addr_len;
    void *dev_addr      = fuzz_copy(host.dev_addr, dev_length);
    void *iface_addr    = fuzz_copy(host.iface_addr, iface_length);
    fuzz_input_t input  = {data, size};
    static unsigned count;
    uct_ep_h ep;

    fuzz_damage(&input, dev_addr, dev_length, dev_length);
    fuzz_damage(&input, iface_addr, iface_length, iface_length);
    fuzz_tally(uct_iface_is_reachable(host.iface, dev_addr, iface_addr) ?
                       "reachable" :
                       "unreachable");
    if (host_connect(&host, dev_addr, iface_addr, &ep) == UCS_OK) {
        check_endpoint(ep);
        fuzz_tally("accepted");
    } else {
        fuzz_tally("refused");
    }

    free(dev_addr);
    free(iface_addr);
    check_link_address(&input);
    if ((++count % INPUTS_PER_IFACE) == 0) {
        host_reopen_iface(&host);
    }

    return 0;
}
