/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

namespace surface {

using base_threads = quiet_test;
using base_churn   = pair_test;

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

void share_a_worker(ucs_async_mode_t mode, size_t count)
{
    constexpr size_t threads = 4;
    node_options options;

    options.async_mode  = mode;
    options.thread_mode = UCS_THREAD_MODE_MULTI;
    node a(options), b(options);
    endpoint shared(a, b.addr);
    region &counter      = b.map(8);
    size_t next[threads] = {};
    auto drive           = [&] {
        uct_iface_progress(a.iface);
        uct_iface_progress(b.iface);
    };

    /* The length tells which thread has sent it */
    b.on_message = [&](const void *data, size_t length) {
        EXPECT_EQ(0, memcmp(data, pattern(next[length % threads]++), length));
    };

    in_threads(threads, [&](unsigned index) {
        for (size_t i = 0; i < count; ++i) {
            endpoint own(a, b.addr);

            REQUIRE_OK(retry([&] {
                drive();
                return shared.try_send(i, 400 + index);
            }));
            REQUIRE_OK(retry([&] {
                drive();
                return own.try_post(ADD, {}, counter.spot());
            }));
        }
    });

    REQUIRE_OK(a.flush());
    EXPECT_EQ(threads * count, counter.word());
    for (const size_t &each : next) {
        EXPECT_TRUE(progress_until([&] { return each == count; }));
    }
}

} // namespace


TEST_F(base_threads, share_a_worker_with_a_spinlock)
{
    /* Fewer rounds: with more threads than cores, each may spin for a time slice */
    share_a_worker(UCS_ASYNC_MODE_THREAD_SPINLOCK, 200);
}

TEST_F(base_threads, share_a_worker_with_a_mutex)
{
    share_a_worker(UCS_ASYNC_MODE_THREAD_MUTEX, 1000);
}

TEST_F(base_threads, share_a_memory_domain)
{
    node_options options;

    options.shared_domain = std::make_shared<domain>();
    in_threads(4, [&](unsigned index) {
        node a(options), b(options);
        endpoint ep(a, b.addr);

        for (size_t i = 0; i < 100; ++i) {
            region source(*a.dom, 20 * KB), target(*b.dom, 20 * KB);

            source.fill(index + i);
            REQUIRE_OK(ep.post(PUT_ZCOPY, source.span(), target.spot()).wait());
            EXPECT_TRUE(target.has(index + i));
            target.fill(i + 7);
            REQUIRE_OK(ep.post(GET_ZCOPY, source.span(), target.spot()).wait());
            EXPECT_TRUE(source.has(i + 7));
        }
    });
}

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
        REQUIRE(progress_until(
                [&] { return uct_ep_flush(in.ep, 0, nullptr) == UCS_OK; }));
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
    std::deque<endpoint> eps;

    options.shared_domain = b.dom;
    for (size_t i = 0; i < 32; ++i) {
        peers.emplace_back(options).is_asleep = true;
    }

    size_t before = open_descriptors();
    for (node &peer : peers) {
        endpoint &to_peer = eps.emplace_back(a, peer.addr);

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

    EXPECT_LE(open_descriptors(), before + 8);
}

} // namespace surface
