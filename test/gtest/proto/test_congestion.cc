/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Sharing a bottleneck, and telling it from a path that only damages packets */

#include "proto_test.h"

#include <algorithm>

using namespace sim;

namespace {

class proto_congestion : public proto_test {
protected:
    static constexpr uint64_t GIGABIT_BYTE_TIME = 8;
    static constexpr size_t PUT_LENGTH          = 1 << 19;

    proto_congestion() : proto_test(jumbo())
    {
        senders.push_back(&ab);
    }

    static host_config jumbo()
    {
        host_config config;

        config.link.mtu = 8960;
        return config;
    }

    void narrow(size_t queue_bytes)
    {
        site.network->faults.byte_time   = GIGABIT_BYTE_TIME;
        site.network->faults.queue_bytes = queue_bytes;
    }

    void add_senders_up_to(unsigned count)
    {
        while (senders.size() < count) {
            senders.push_back(
                    site.connect(site.add_host(senders.size() + 1, jumbo()),
                                 b));
        }
    }

    /** @return The time in which all senders put @a count times. */
    uint64_t stream(unsigned count)
    {
        uint64_t start = site.home.now();

        for (channel *each : senders) {
            for (unsigned i = 0; i < count; ++i) {
                each->enqueue({PUT_ZCOPY, PUT_LENGTH});
            }
        }

        while ((b.device.stats.rx_bytes <
                (senders.size() * count * PUT_LENGTH)) &&
               (site.home.now() < (start + TIMEOUT))) {
            site.run_for(100 * USEC);
            sent.clear();
        }

        return site.home.now() - start;
    }

    void expect_full(unsigned count, double max_resent)
    {
        uint64_t best = senders.size() * count * PUT_LENGTH * GIGABIT_BYTE_TIME;

        EXPECT_LT(stream(count), best * 10 / 9);
        tally counts = site.counts();
        EXPECT_GT(counts["overflowed"], 0u);
        EXPECT_LT(counts["tx_resends"], max_resent * senders.size() * count *
                                                PUT_LENGTH / a.device.attr.mtu);
        EXPECT_EQ(0u, counts["mtu_reductions"]);
    }

    std::vector<channel *> senders;
};

} // namespace


TEST_P(proto_congestion, one_sender_fills_a_short_queue)
{
    narrow(64 << 10);
    expect_full(48, 0.02);
}

TEST_P(proto_congestion, seven_senders_share_a_short_queue)
{
    narrow(128 << 10);
    add_senders_up_to(7);
    expect_full(32, 0.02);
}

TEST_P(proto_congestion, pauses_where_a_packet_each_is_too_much)
{
    narrow(48 << 10);
    add_senders_up_to(7);
    expect_full(32, 0.08);
}

TEST_P(proto_congestion, keeps_its_pace_through_random_loss)
{
    /* Ten round trips for each put are a window of six packets */
    site.network->faults.latency = 20 * USEC;
    site.network->faults.loss    = 1;
    EXPECT_LT(stream(24), 24 * 10 * 2 * site.network->faults.latency);
    EXPECT_GT(site.counts()["lost"], 0u);
}

SIM_TEST_SUITE(proto_congestion, model::UDP);
