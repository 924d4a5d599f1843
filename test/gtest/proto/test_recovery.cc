/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Loss recovery and congestion control, on links that may lose packets */

#include "proto_test.h"

using namespace sim;

namespace {

class proto_recovery : public proto_test {
protected:
    /** The packets that 'a' sends before anything more can come back. */
    size_t flight(uint64_t round_trip)
    {
        uint64_t before = a.device.stats.tx_packets;

        site.run_for(round_trip);
        return a.device.stats.tx_packets - before;
    }
};

} // namespace


TEST_P(proto_recovery, resends_nothing_without_loss)
{
    post_many(ab, {AM_ZCOPY, 5000}, 200);
    post_many(ab, {PUT_ZCOPY, 200000}, 5);
    post_many(ab, {GET_ZCOPY, 200000}, 5);
    site.settle();
    EXPECT_EQ(0u, site.counts()["tx_resends"]);
    EXPECT_EQ(0u, site.counts()["rx_duplicates"]);
}

TEST_P(proto_recovery, resends_only_the_missing_packet)
{
    establish();
    lose(a, UCT_EFA_PKT_AM);
    post_many(ab, {AM_SHORT, 1400}, 20);
    site.run_for(MSEC);
    EXPECT_EQ(21u, ab.received);
    EXPECT_EQ(1u, a.device.stats.tx_resends);
    EXPECT_GT(b.device.stats.rx_reordered, 0u);
}

TEST_P(proto_recovery, finds_a_lost_tail)
{
    establish();
    lose(a, UCT_EFA_PKT_AM);
    ab.post({AM_SHORT, 8});
    site.run_for(5 * MSEC);
    EXPECT_EQ(2u, ab.received);
    EXPECT_EQ(2u, sent_by(a, UCT_EFA_PKT_AM).size());
}

/* The answer to a resend then comes so soon that it seems to be to the first copy */
TEST_P(proto_recovery, finds_a_long_lost_tail_after_a_slow_first_contact)
{
    const unsigned count = 100;

    site.network->faults.latency = 2 * MSEC;
    ab.post({AM_SHORT, 8});
    site.settle();
    site.network->faults.latency = 5 * USEC;

    lose(a, UCT_EFA_PKT_AM, count);
    for (unsigned i = 0; i < count; ++i) {
        ab.post({AM_SHORT, 8});
        site.run_for(10 * USEC);
    }

    site.run_for(500 * MSEC);
    EXPECT_EQ(count + 1, ab.received);
    EXPECT_GE(a.device.stats.tx_resends, count);
    EXPECT_LT(a.device.stats.tx_probes, 10u);
}

TEST_P(proto_recovery, applies_an_atomic_once_when_answers_are_lost)
{
    establish();
    site.block(1, 0, WHILE);
    operation *op = ab.post({ATOMIC_FETCH, 8});
    site.settle();
    EXPECT_EQ(UCS_OK, op->status);
    EXPECT_GT(b.device.stats.rx_duplicates, 0u);
}

TEST_P(proto_recovery, backs_off_and_then_names_the_silent_peer)
{
    site.block(0, 1, 2 * TIMEOUT);
    operation *op = ab.post({PUT_ZCOPY, 100});
    site.run_for(TIMEOUT - MSEC);
    EXPECT_FALSE(ab.has_failed);
    EXPECT_LT(sent.size(), 200u);

    site.run_for(TIMEOUT / 10);
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, op->status);
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, ab.failure_status);
    EXPECT_TRUE(ab.failure.is_data_lost);
    EXPECT_NE(nullptr, strstr(ab.failure.text, "port 1")) << ab.failure.text;
    EXPECT_STREQ(a.device.attr.remedy, ab.failure.remedy);
}

TEST_P(proto_recovery, is_quick_again_after_acks_were_lost_for_long)
{
    /* The first is acknowledged only after the outage; the others are lost */
    site.block(1, 0, SEC);
    ab.post({AM_SHORT, 8});
    site.run_for(20 * USEC);
    site.block(0, 1, 2 * SEC);
    operation *put = ab.post({PUT_ZCOPY, 100000});

    /* This brings the acknowledgement, which looks like a long round trip */
    site.connect(b, a)->post({AM_SHORT, 8});
    site.run_for(3 * SEC);
    EXPECT_EQ(UCS_OK, put->status);
}

TEST_P(proto_recovery, opens_the_window_and_narrows_it_on_heavy_loss)
{
    const uint64_t round_trip = 200 * USEC;
    size_t widest             = 0;

    site.network->faults.latency = round_trip / 2;
    establish();
    post_many(ab, {PUT_ZCOPY, MAX_LENGTH}, 12);
    size_t first = flight(round_trip);
    for (unsigned i = 0; i < 6; ++i) {
        widest = std::max(widest, flight(round_trip));
    }

    EXPECT_GT(widest, 2 * first);

    site.network->faults.loss = 25;
    site.run_for(8 * round_trip);
    site.network->faults.loss = 0;
    size_t narrowed           = flight(4 * round_trip) / 4;
    EXPECT_GT(narrowed, 0u);
    EXPECT_LT(narrowed, widest / 2);
}

TEST_P(proto_recovery, keeps_within_the_buffer_of_the_receiver)
{
    host_config config;

    config.link.rx_capacity = 200 << 10;
    config.max_lag          = 200 * USEC;
    config.link.batch       = 1000;
    channel &ac             = *site.connect(a, site.add_host(2, config));
    post_many(ac, {PUT_ZCOPY, MAX_LENGTH}, 2);
    site.settle();
    EXPECT_EQ(0u, site.counts()["receiver overrun"]);
}

SIM_TEST_SUITE(proto_recovery, model::UDP, model::UD);
