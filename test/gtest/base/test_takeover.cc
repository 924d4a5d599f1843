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

namespace {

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

} // namespace surface
