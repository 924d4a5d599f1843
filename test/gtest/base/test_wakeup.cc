/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

namespace surface {

using base_wakeup = pair_test;

namespace {

void sleep_for_messages(node &self, size_t count)
{
    while (self.inbox.size() < count) {
        if (uct_worker_progress(self.worker) == 0) {
            self.sleep_once();
        }
    }
}

} // namespace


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
    region &local  = a.map(a.max_length(AM_ZCOPY));
    region &remote = b.map(local.length);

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
    /* A virtual machine may bill a thread 10 ms in which the host ran */
    const double period = 2;

    /* One is armed, and the other has merely stopped polling */
    exercise(a, ep, b);
    REQUIRE(progress_until([&] {
        settle(a);
        return !is_readable(a.event_fd(), 0.1);
    }));

    double start = cpu_seconds();
    EXPECT_FALSE(is_readable(a.event_fd(), period));
    EXPECT_LT(cpu_seconds() - start, period / 100);
}

} // namespace surface
