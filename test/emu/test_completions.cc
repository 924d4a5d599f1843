/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Completion queues and their channels */

#include "harness.h"
#include "peer.h"

namespace {

/* The launcher's, for a command that succeeded but broke a rule */
constexpr int FAILED_RUN = 125;

void deliver(node_pair &p)
{
    p.b.post_recv({p.b.buffer(0, 64)});
    ASSERT_EQ(OK, p.a.send());
}

} // namespace

EMU_TEST_EXITING(cq, overflow_drops_and_fails_the_run, "--profile p5",
                 FAILED_RUN)
{
    node_pair p({}, WITH(cq_depth = 16));
    ibv_wc wc[20];

    for (int i = 0; i < 18; ++i) {
        deliver(p);
    }

    EXPECT_EQ(16, ibv_poll_cq(p.b.cq, 20, wc));
    EXPECT_EQ(2U, counter("cq_overflows"));
}

EMU_TEST(cq, can_be_filled_through_either_interface, "--profile c5n")
{
    node_pair p({}, WITH(cq_depth = 16));
    auto *ex              = reinterpret_cast<ibv_cq_ex *>(p.b.cq);
    ibv_poll_cq_attr attr = {};
    ibv_wc wc[20];

    for (int round = 0; round < 6; ++round) {
        int count = 1;

        for (int i = 0; i < 16; ++i) {
            deliver(p);
        }

        if (round % 2 == 0) {
            count = ibv_poll_cq(p.b.cq, 20, wc);
        } else {
            ASSERT_EQ(0, ibv_start_poll(ex, &attr));
            while (ibv_next_poll(ex) == 0) {
                ++count;
            }

            ibv_end_poll(ex);
        }

        EXPECT_EQ(16, count);
    }
}

EMU_TEST_EXITING(cq, arming_without_a_channel_fails_the_run, "--profile p5",
                 FAILED_RUN)
{
    node n;

    EXPECT_EQ(EINVAL, ibv_req_notify_cq(n.cq, 0));
    EXPECT_EQ(1U, counter("bad_arms"));
}

EMU_TEST(channel, gives_one_event_for_later_completions, "--profile p5")
{
    node_pair p({}, WITH(has_channel = true));

    deliver(p);
    EXPECT_EQ(EOPNOTSUPP, ibv_req_notify_cq(p.b.cq, 1));
    ASSERT_EQ(0, ibv_req_notify_cq(p.b.cq, 0));
    EXPECT_FALSE(p.b.has_event(QUIET_MS));

    /* This clears the doorbell's arm bit, but does not disarm */
    EXPECT_EQ(OK, p.b.wait());
    deliver(p);
    ASSERT_TRUE(p.b.has_event(5000));
    p.b.take_event();
    deliver(p);
    EXPECT_FALSE(p.b.has_event(QUIET_MS));
    EXPECT_EQ(1U, counter("cq_events"));
}

EMU_TEST(channel, ignores_arming_before_the_event_is_read, "--profile p5")
{
    node_pair p({}, WITH(has_channel = true));

    ibv_req_notify_cq(p.b.cq, 0);
    deliver(p);
    ibv_req_notify_cq(p.b.cq, 0);
    p.b.take_event();
    deliver(p);
    EXPECT_FALSE(p.b.has_event(QUIET_MS));
}

EMU_TEST(channel, wakes_a_sleeper, "--profile p5 --faults reorder=30")
{
    node n(WITH(has_channel = true));
    peer other(n, "--host b");

    for (int i = 0; i < 200; ++i) {
        ibv_req_notify_cq(n.cq, 0);
        if (i % 2 == 0) {
            n.post_recv({n.buffer(0, 64)});
            ASSERT_EQ(OK, other.send());
        } else {
            other.post_recv();
            n.post_send({n.buffer(0, 64)});
            ASSERT_EQ(OK, other.wait());
        }

        ASSERT_TRUE(n.has_event(5000));
        n.take_event();
        ASSERT_EQ(OK, n.wait(0));
    }
}

EMU_TEST(channel, forgets_the_events_of_a_destroyed_cq, "--profile p5")
{
    node_pair p({}, WITH(has_channel = true));

    for (bool is_read : {true, false}) {
        ibv_req_notify_cq(p.b.cq, 0);
        deliver(p);
        ASSERT_TRUE(p.b.has_event(5000));
        if (is_read) {
            p.b.take_event();
        }
    }

    EXPECT_EQ(0, ibv_destroy_qp(p.b.qp));
    EXPECT_EQ(0, ibv_destroy_cq(p.b.cq));
    EXPECT_FALSE(p.b.has_event(0));
    EXPECT_EQ(0, ibv_destroy_comp_channel(p.b.channel));
}

EMU_TEST(channel, can_be_missing, "--profile p5 --no-notifications")
{
    node n;

    EXPECT_ERRNO(EOPNOTSUPP,
                 ibv_create_cq(n.context, 16, nullptr,
                               ibv_create_comp_channel(n.context), 0));
}

EMU_TEST(channel, can_give_spurious_events,
         "--profile p5 --faults spurious=100")
{
    node n(WITH(has_channel = true));

    ibv_req_notify_cq(n.cq, 0);
    EXPECT_TRUE(n.has_event(5000));
    EXPECT_EQ(NO_COMPLETION, n.wait(0));
    EXPECT_EQ(1U, counter("fault_spurious"));
}
