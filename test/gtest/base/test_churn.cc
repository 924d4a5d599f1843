/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

#include <uct/efa/efa_def.h>

extern "C" {
#include <uct/efa/base/efa_iface.h>
}

namespace surface {

/* Any stall of the machine starts a search for a working path, which opens a
 * socket for each path at both ends. The cases in link/test_udp.cc count those. */
struct one_path {
    setting paths{"UCX_EFA_PATHS", "1"};
};

class base_churn : private one_path, public pair_test {};

namespace {

/* The first half of the rounds lets tables reach their size. A pool may get its
 * first chunk in any round, so only the buffers that are taken from it count. */
void expect_flat(size_t rounds, const std::function<void()> &round,
                 size_t bytes_per_round = 0)
{
    size_t heap = 0, descriptors = 0;

    for (size_t i = 0; i < rounds; ++i) {
        if (i == (rounds / 2)) {
            heap        = heap_in_use();
            descriptors = open_descriptors();
        }

        round();
    }

    EXPECT_LT(heap_in_use(), heap + (16 * KB) + (bytes_per_round * rounds / 2));
    EXPECT_LE(open_descriptors(), descriptors + 1);
}

} // namespace


TEST_F(base_churn, of_endpoints)
{
    size_t sent = 0, received = 0;

    b.on_message = [&](const void *data, size_t length) {
        received += (memcmp(data, pattern(received), length) == 0);
    };

    /* So that no endpoint keeps the flow alive between rounds */
    ep.destroy();
    expect_flat(10000, [&] {
        uint64_t seen = b.stats().rx_packets;

        endpoint(a, b.addr).send(sent++, 100);

        /* The async thread then keeps a copy, as after any pause of ours */
        if (sent == 9000) {
            REQUIRE(sleep_until([&] { return b.stats().rx_packets > seen; }));
        }

        REQUIRE(progress_until([&] { return received == sent; }));
    });
}

/* UCP makes one for each lane to a client, and may never use it */
TEST_F(base_churn, of_endpoints_that_carry_nothing)
{
    address client = b.addr;
    uint64_t id    = 0;

    expect_flat(100000, [&] {
        ++id;
        memcpy(client.iface + offsetof(uct_efa_iface_addr_t, id), &id,
               sizeof(id));
        endpoint unused(a, client);
    });
}

TEST_F(base_churn, of_workers)
{
    node_options options;

    options.shared_domain = a.dom;
    auto visit            = [&] {
        node visitor(options);
        endpoint out(visitor, b.addr), in(b, visitor.addr);

        uct_iface_event_arm(visitor.iface, UCT_EVENT_RECV);
        out.send(0, 100);
        in.send(0, 100);
        take_messages(b, 1, 100);
        take_messages(visitor, 1, 100);
        in.drain();
    };

    /* A peer that has closed is remembered for a minute, at an idle peer's cost,
     * so that late copies of its packets are not taken for new ones */
    expect_flat(100, visit, 512);
}

TEST_F(base_churn, of_memory_domains)
{
    expect_flat(20, [&] {
        node visitor;

        visitor.map(KB);
    });
}

TEST_F(base_churn, of_registrations)
{
    expect_flat(1000, [&] { region(*a.dom, KB).remap(); });
}

TEST_F(base_churn, many_busy_peers_share_few_descriptors)
{
    node_options options;
    std::deque<node> peers;

    options.shared_domain = b.dom;
    for (size_t i = 0; i < 32; ++i) {
        peers.emplace_back(options).is_asleep = true;
    }

    setting five_paths("UCX_EFA_PATHS", "5");
    node sender(options);
    std::deque<endpoint> eps;
    size_t before = open_descriptors();

    for (node &peer : peers) {
        endpoint &to_peer = eps.emplace_back(sender, peer.addr);

        /* Lone messages, so that each is a send of its own */
        for (size_t i = 0; i < 200; ++i) {
            to_peer.send(i, 8);
            progress();
        }

        REQUIRE_OK(to_peer.flush().wait());
    }

    for (node &peer : peers) {
        peer.is_asleep = false;
        take_messages(peer, 200, 8);
        peer.is_asleep = true;
    }

    EXPECT_LE(open_descriptors(), before + 4);
}

} // namespace surface
