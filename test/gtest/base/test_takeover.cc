/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

#include <ucs/async/async_fwd.h>

namespace surface {

using base_takeover   = pair_test;
using base_async_mode = quiet_test;
using base_wakeup     = pair_test;

namespace {

/* Ends with the interface armed, and its descriptor quiet */
void settle(node &self)
{
    REQUIRE(progress_until([&] {
        return (uct_iface_event_arm(self.iface,
                                    UCT_EVENT_RECV | UCT_EVENT_SEND_COMP) ==
                UCS_OK) &&
               !is_readable(self.event_fd(), 0.01);
    }));
}

void sleep_for_messages(node &self, size_t count)
{
    while (self.inbox.size() < count) {
        if (uct_worker_progress(self.worker) == 0) {
            self.sleep_once();
        }
    }
}

node_options with_mode(ucs_async_mode_t mode)
{
    node_options options;

    options.async_mode = mode;
    return options;
}

void serve_while_asleep(node &a, endpoint &ep, node &b)
{
    region &source = a.map(MB).fill(1);
    region &copy   = a.map(MB);
    region &target = b.map(MB);
    region &count  = b.map(8);

    b.is_asleep = true;
    REQUIRE_OK(ep.post(PUT_ZCOPY, source.span(), target.spot()).wait());
    REQUIRE_OK(ep.post(GET_ZCOPY, copy.span(), target.spot()).wait());
    EXPECT_TRUE(target.has(1) && copy.has(1));
    for (uint64_t i = 0; i < 50; ++i) {
        REQUIRE_OK(ep.post(FETCH_ADD, copy.span(), count.spot()).wait());
        EXPECT_EQ(i, copy.word());
    }

    b.is_asleep = false;
}

} // namespace


TEST_F(base_takeover, a_sleeping_target_serves)
{
    serve_while_asleep(a, ep, b);
}

TEST_F(base_takeover, starts_when_polling_stops)
{
    exercise(a, ep, b);
    for (size_t i = 0; i < 100; ++i) {
        progress();
    }

    serve_while_asleep(a, ep, b);
    EXPECT_GT(b.stats().takeovers, 0u);
}

TEST_F(base_takeover, goes_on_with_progress_disabled)
{
    exercise(a, ep, b);
    uct_iface_progress_disable(b.iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    serve_while_asleep(a, ep, b);
}

TEST_F(base_takeover, acknowledges_messages_and_keeps_them_for_progress)
{
    b.is_asleep = true;
    for (size_t i = 0; i < 20; ++i) {
        ep.send(i, KB);
    }

    EXPECT_EQ(UCS_OK, ep.flush().wait());
    EXPECT_TRUE(b.inbox.empty());
    b.is_asleep = false;
    take_messages(b, 20, KB);
}

TEST_F(base_takeover, sends_what_a_burst_has_left)
{
    a.is_asleep = true;
    for (size_t count : {5, 6, 50, 300, 7}) {
        for (size_t i = 0; i < count; ++i) {
            ep.send(i, 8);
        }

        take_messages(b, count, 8);
    }
}

TEST_F(base_takeover, moves_data_while_both_ends_sleep)
{
    region &source   = a.map(8 * MB).fill(1);
    region &target   = b.map(8 * MB);
    region &counter  = b.map(8);
    completion &done = ep.post(PUT_ZCOPY, source.span(), target.spot());

    REQUIRE_OK(uct_ep_fence(ep.ep, 0));
    a.is_asleep = true;
    b.is_asleep = true;
    ep.post(ADD, {}, counter.spot());
    EXPECT_TRUE(sleep_until([&] { return counter.word() == 1; }));
    EXPECT_TRUE(target.has(1));

    /* Completions, like messages, belong to the application's thread */
    nap(0.005);
    EXPECT_EQ(0u, done.calls);
    a.is_asleep = false;
    EXPECT_EQ(UCS_OK, done.wait());
}

TEST_F(base_takeover, a_sleeping_receiver_bounds_memory)
{
    for (size_t length : {(size_t)64, 60 * KB}) {
        size_t before   = heap_bytes();
        size_t received = 0;

        b.is_asleep  = true;
        size_t count = ep.saturate(length);
        EXPECT_LT(heap_bytes(), before + (96 * MB));

        b.on_message = [&](const void *data, size_t) {
            received += (memcmp(data, pattern(received), length) == 0);
        };
        b.is_asleep = false;
        EXPECT_TRUE(progress_until([&] { return received == count; }));
    }
}

TEST_F(base_takeover, waiting_messages_leave_room_for_rma)
{
    b.is_asleep  = true;
    size_t count = ep.saturate(4 * KB);

    serve_while_asleep(a, ep, b);
    take_messages(b, count, 4 * KB);
}

TEST_F(base_async_mode, mutex)
{
    node a(with_mode(UCS_ASYNC_MODE_THREAD_MUTEX));
    node b(with_mode(UCS_ASYNC_MODE_THREAD_MUTEX));
    endpoint ep(a, b.addr);

    exercise(a, ep, b);
    serve_while_asleep(a, ep, b);
    settle(b);
    ep.send(0, 8);
    EXPECT_TRUE(is_readable(b.event_fd(), PATIENCE));
    take_messages(b, 1, 8);
}

/* The handler runs on the thread that opened the node. It must not interrupt
 * the allocator or the emulator there, so the peer has a thread of its own. */
TEST_F(base_async_mode, signal)
{
    node b(with_mode(UCS_ASYNC_MODE_SIGNAL));

    in_threads(1, [&](unsigned) {
        node a;
        endpoint ep(a, b.addr);

        serve_while_asleep(a, ep, b);
        ep.send(0, KB);
        REQUIRE_OK(ep.flush().wait());
    });
    take_messages(b, 1, KB);

    node c;
    region &source = b.map(MB).fill(1);
    region &target = c.map(MB);
    endpoint out(b, c.addr);

    c.is_asleep = true;
    EXPECT_EQ(UCS_OK, out.post(PUT_ZCOPY, source.span(), target.spot()).wait());
    EXPECT_TRUE(target.has(1));
}

TEST_F(base_async_mode, poll)
{
    node a;
    node b(with_mode(UCS_ASYNC_MODE_POLL));
    endpoint ep(a, b.addr), back(b, a.addr);
    region &counter = b.map(8);

    exercise(a, ep, b);
    exercise(b, back, a);

    b.is_asleep = true;
    ep.post(ADD, {}, counter.spot());
    completion &flushed = ep.flush();
    EXPECT_TRUE(progress_until([&] {
        ucs_async_poll(b.async);
        return flushed.calls > 0;
    }));
    EXPECT_EQ(1u, counter.word());

    /* Nothing could wake a sleeper, so the interface must not offer to */
    EXPECT_EQ(0u, b.attr.cap.event_flags);
}

TEST_F(base_wakeup, a_message_wakes_and_keeps_the_interface_busy)
{
    for (size_t length : {(size_t)8, 60 * KB}) {
        settle(b);
        ep.send(0, length);
        ASSERT_TRUE(is_readable(b.event_fd(), PATIENCE));

        b.is_asleep = true;
        REQUIRE_OK(ep.flush().wait());
        EXPECT_EQ(UCS_ERR_BUSY, uct_iface_event_arm(b.iface, UCT_EVENT_RECV));
        EXPECT_EQ(UCS_ERR_BUSY, uct_iface_event_arm(b.iface, UCT_EVENT_RECV));
        b.is_asleep = false;
        take_messages(b, 1, length);
    }
}

TEST_F(base_wakeup, every_completion_wakes)
{
    region &local  = a.map(60 * KB);
    region &remote = b.map(60 * KB);

    for (op kind : {AM_ZCOPY, PUT_ZCOPY, GET_BCOPY, GET_ZCOPY, FETCH_ADD}) {
        settle(a);
        completion &done = ep.post(kind, local.span(), remote.spot());
        EXPECT_TRUE((done.calls > 0) || is_readable(a.event_fd(), PATIENCE))
                << name_of(kind);
        while (uct_worker_progress(a.worker), done.calls == 0) {
            a.sleep_once();
        }
    }
}

TEST_F(base_wakeup, none_is_lost_in_a_long_ping_pong)
{
    const size_t rounds = 2000;
    endpoint back(b, a.addr);

    in_threads(2, [&](unsigned side) {
        node &self = (side == 0) ? a : b;

        for (size_t i = 0; i < rounds; ++i) {
            size_t length = (i % 16) ? 8 : (30 * KB);

            sleep_for_messages(self, i + side);
            REQUIRE_OK(((side == 0) ? ep : back).try_send(i, length));

            /* Now and then the answer comes before the arming */
            if ((i % 101) == side) {
                nap(0.0015);
            }
        }

        sleep_for_messages(self, rounds);
    });
    EXPECT_TRUE(a.inbox == b.inbox);
}

TEST_F(base_wakeup, false_ones_come_to_an_end)
{
    endpoint back(b, a.addr);
    unsigned wakeups = 0;

    exercise(a, ep, b);
    exercise(b, back, a);
    ep.send(0, 8);
    take_messages(b, 1, 8);

    while ((uct_worker_progress(a.worker) > 0) ||
           (uct_iface_event_arm(a.iface,
                                UCT_EVENT_RECV | UCT_EVENT_SEND_COMP) !=
            UCS_OK) ||
           is_readable(a.event_fd(), 0.1)) {
        ASSERT_LT(++wakeups, 10u);
    }
}

/* The target of "ucx_perftest -t ucp_get -E sleep" counts them */
TEST_F(base_wakeup, each_answered_request_is_one_event)
{
    region &copy   = a.map(8);
    region &target = b.map(8);
    size_t events  = 0;

    exercise(a, ep, b);
    settle(b);
    b.is_asleep = true;
    for (size_t i = 0; i < 10; ++i) {
        REQUIRE_OK(ep.post((i % 2) ? GET_BCOPY : FETCH_ADD, copy.span(),
                           target.spot())
                           .wait());
    }

    EXPECT_TRUE(is_readable(b.event_fd(), 10));
    while ((events < 20) &&
           (uct_iface_event_arm(b.iface, UCT_EVENT_RECV) != UCS_OK)) {
        ++events;
    }

    EXPECT_EQ(10u, events);
    b.is_asleep = false;
}

TEST_F(base_wakeup, connected_sleepers_use_under_a_percent_of_a_core)
{
    const double period = 0.5;

    /* One is armed, and the other has merely stopped polling */
    exercise(a, ep, b);
    settle(a);
    nap(0.1);

    double start = cpu_seconds();
    EXPECT_FALSE(is_readable(a.event_fd(), period));
    EXPECT_LT(cpu_seconds() - start, period / 100);
}

} // namespace surface
