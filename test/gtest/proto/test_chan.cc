/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Channels that share a flow */

#include "proto_test.h"

using namespace sim;

using proto_chan = proto_test;


TEST_P(proto_chan, fails_alone_for_a_bad_access)
{
    for (op_kind kind : {PUT_SHORT, PUT_ZCOPY, GET_ZCOPY, ATOMIC_POST}) {
        for (auto flaw : {UCT_EFA_ACCESS_BAD_KEY, UCT_EFA_ACCESS_BAD_RANGE,
                          UCT_EFA_ACCESS_BAD_RIGHTS}) {
            channel &bad = *site.connect(a, b);

            ab.post({AM_SHORT, 8});
            bad.post({kind, (kind == ATOMIC_POST) ? 8u : 5000u, flaw});
            operation *flush = bad.post({FLUSH});
            ab.post({AM_SHORT, 8});
            site.settle();
            EXPECT_TRUE(UCS_STATUS_IS_ERR(flush->status));
            EXPECT_TRUE(bad.has_failed);
            EXPECT_FALSE(bad.failure.is_peer_down);
        }
    }

    EXPECT_EQ(24u, ab.received);
    EXPECT_GE(b.device.stats.rx_refused, 12u);
}

TEST_P(proto_chan, is_not_flushed_before_its_failure_is_reported)
{
    unsigned count;

    a.sleep(SEC);
    ab.post({PUT_SHORT, 8, UCT_EFA_ACCESS_BAD_KEY});
    site.run_for(WHILE);
    EXPECT_EQ(UCS_INPROGRESS, uct_efa_core_flush(a.core, nullptr, &count));
    site.settle();
    EXPECT_TRUE(ab.has_failed);
    EXPECT_EQ(UCS_OK, uct_efa_core_flush(a.core, nullptr, &count));
}

TEST_P(proto_chan, keeps_copied_puts_in_order)
{
    std::vector<operation *> puts;
    auto has_landed = [](operation *put) { return put->may_have_landed(); };

    site.network->faults.delay     = 50;
    site.network->faults.max_delay = MSEC;
    for (unsigned step = 0; step < 1000; ++step) {
        if (step < 50) {
            puts.push_back(ab.post({PUT_SHORT, 8}));
        }

        site.run_for(5 * USEC);
        ASSERT_TRUE(std::is_partitioned(puts.begin(), puts.end(), has_landed));
    }

    EXPECT_GT(b.device.stats.rx_reordered, 0u);
}

TEST_P(proto_chan, lets_nothing_pass_a_fence_behind_a_refusal)
{
    ab.post({PUT_SHORT, 8, UCT_EFA_ACCESS_BAD_KEY});
    ab.post({FENCE});
    operation *put = ab.post({PUT_SHORT, 8});
    ab.post({AM_SHORT, 8});
    site.settle();
    EXPECT_FALSE(put->may_have_landed());
    EXPECT_EQ(0u, ab.received);
}

TEST_P(proto_chan, cancels_without_the_peer_and_leaves_no_hole)
{
    channel &other = *site.connect(a, b);

    establish();
    site.block(0, 1, WHILE);
    operation *put = ab.post({PUT_ZCOPY, 50000});
    other.post({AM_SHORT, 8});
    site.run_for(MSEC);

    operation *cancel = ab.post({CANCEL});
    site.run_for(WHILE / 2);
    EXPECT_EQ(UCS_ERR_CANCELED, put->status);
    EXPECT_EQ(UCS_OK, cancel->status);
    site.settle();
    EXPECT_EQ(1u, other.received);
}

TEST_P(proto_chan, delivers_from_copies_when_destroyed)
{
    site.block(0, 1, WHILE);
    operation *message = ab.post({AM_ZCOPY, 50000});
    operation *put     = ab.post({PUT_ZCOPY, 50000});
    operation *get     = ab.post({GET_ZCOPY, 50000});
    site.run_for(MSEC);

    ab.destroy();
    site.run_for(WHILE / 2);
    EXPECT_EQ(UCS_OK, message->status);
    EXPECT_EQ(UCS_ERR_CANCELED, put->status);
    EXPECT_EQ(UCS_ERR_CANCELED, get->status);
    site.settle();
    EXPECT_EQ(1u, ab.received);
    EXPECT_TRUE(put->may_have_landed());
}

TEST_P(proto_chan, fails_a_get_whose_region_goes_midway)
{
    establish();
    operation *get = ab.post({GET_ZCOPY, MAX_LENGTH});
    site.run_for(20 * USEC);
    ASSERT_FALSE(sent_by(b, UCT_EFA_PKT_REPLY).empty());

    get->revoke();
    site.settle();
    EXPECT_TRUE(UCS_STATUS_IS_ERR(get->status));
}

TEST_P(proto_chan, reports_a_failure_after_all_completions)
{
    establish();
    ab.post({PUT_SHORT, 8, UCT_EFA_ACCESS_BAD_KEY});
    a.transmit();

    /* The link still holds this one's buffer when the refusal comes */
    site.network->faults.latency = MSEC;
    operation *put               = ab.post({PUT_ZCOPY, 1000});
    a.transmit();
    site.network->faults.latency = 5 * USEC;
    site.settle();
    EXPECT_TRUE(ab.has_failed);
    EXPECT_TRUE(UCS_STATUS_IS_ERR(put->status));
}

TEST_P(proto_chan, packs_a_burst)
{
    establish();
    uct_efa_chan_set_burst(ab.handle, 1);
    post_many(ab, {AM_APPEND, 8}, 100);
    site.settle();
    EXPECT_EQ(101u, ab.received);
    EXPECT_EQ(1u, sent_by(a, UCT_EFA_PKT_AM_PACK).size());
}

TEST_P(proto_chan, takes_a_sleeping_peer_for_alive)
{
    b.sleep(3 * TIMEOUT);
    ab.post({AM_SHORT, 8});
    operation *flush = ab.post({FLUSH});
    operation *check = ab.post({CHECK});
    site.run_for(WHILE);
    EXPECT_EQ(UCS_OK, flush->status);
    EXPECT_EQ(UCS_OK, check->status);
    EXPECT_EQ(0u, ab.received);
}

SIM_TEST_SUITE(proto_chan, model::UDP, model::UD, model::SRD);
