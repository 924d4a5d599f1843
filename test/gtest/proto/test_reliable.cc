/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* What the core leaves to a reliable link, and what it still does itself */

#include "proto_test.h"

using namespace sim;

namespace {

class proto_reliable : public proto_test {
protected:
    proto_reliable() : proto_test(with_rdma())
    {
    }

    static host_config with_rdma()
    {
        host_config config;

        config.link.rdma = UCT_EFA_LINK_FLAG_RDMA_READ |
                           UCT_EFA_LINK_FLAG_RDMA_WRITE;
        config.link.retained = 8;
        config.link.buffers  = 2;
        return config;
    }

    void put_and_get()
    {
        operation *put = ab.post({PUT_ZCOPY, 100000});
        operation *get = ab.post({GET_ZCOPY, 100000});

        site.settle();
        EXPECT_EQ(UCS_OK, put->status);
        EXPECT_EQ(UCS_OK, get->status);
    }
};

} // namespace


TEST_P(proto_reliable, sends_a_message_as_16_bytes_more_and_nothing_else)
{
    establish();
    for (unsigned i = 0; i < 20; ++i) {
        ab.post({AM_SHORT, 16});
        site.settle();
    }

    ASSERT_EQ(20u, sent.size());
    for (const transfer &each : sent) {
        EXPECT_EQ(32u, each.bytes.size());
    }
}

TEST_P(proto_reliable, resends_nothing_however_late_the_link_is)
{
    establish();
    site.network->faults.delay     = 50;
    site.network->faults.max_delay = SEC;
    post_many(ab, {AM_SHORT, 1400}, 20);
    site.settle();
    EXPECT_EQ(20u, sent_by(a, UCT_EFA_PKT_AM).size());
    EXPECT_EQ(0u, a.device.stats.tx_resends);
    EXPECT_GT(b.device.stats.rx_reordered, 0u);
}

TEST_P(proto_reliable, packs_into_the_buffers_of_the_link_while_it_has_any)
{
    establish();
    post_many(ab, {AM_BCOPY, 20000}, 3);
    site.settle();

    size_t registered = 0;
    for (const transfer &each : sent) {
        registered += (each.pkt.lkey != UCT_EFA_LINK_NO_KEY) ?
                              each.pkt.data_length :
                              0;
    }

    /* Fragments overlap by a few bytes */
    EXPECT_NEAR(2 * 20000, registered, 100);
}

TEST_P(proto_reliable, keeps_early_packets_in_the_link_while_it_can)
{
    establish();
    lose(a, UCT_EFA_PKT_AM_FRAG);
    operation *message = ab.post({AM_ZCOPY, 30000});

    site.settle();
    EXPECT_EQ(UCS_OK, message->status);
    EXPECT_GT(b.device.stats.rx_reordered, 8u);
    EXPECT_EQ(8u, b.device.retentions);
    EXPECT_EQ(8u, b.device.may_retain);
}

/* A whole run would hardly ever get through */
TEST_P(proto_reliable, gets_a_long_message_to_a_peer_that_refuses_most_packets)
{
    establish();
    site.network->faults.not_ready = 60;
    operation *message             = ab.post({AM_ZCOPY, 60000});

    site.settle();
    EXPECT_EQ(UCS_OK, message->status);
    EXPECT_GT(a.device.stats.tx_resends, 0u);
}

TEST_P(proto_reliable, backs_off_from_the_unready_peer_alone)
{
    channel &ac = *site.connect(a, site.add_host(2));

    establish();
    site.network->faults.not_ready = 100;
    ab.post({AM_SHORT, 8});
    site.run_for(SEC);
    EXPECT_GT(a.device.stats.tx_backoffs, 3u);
    EXPECT_LT(sent.size(), 1000u);

    site.network->faults.not_ready = 0;
    ac.post({AM_SHORT, 8});
    site.run_for(20 * USEC);
    EXPECT_EQ(1u, ac.received);
}

TEST_P(proto_reliable, keeps_order_when_a_direct_message_is_refused)
{
    establish();
    uint64_t direct                = site.counts()["direct"];
    site.network->faults.not_ready = 50;
    post_many(ab, {AM_SHORT, 100}, 50);
    operation *flush = ab.post({FLUSH});
    site.settle();
    EXPECT_EQ(direct + 50, site.counts()["direct"]);
    EXPECT_GT(a.device.stats.tx_resends, 0u);
    EXPECT_EQ(51u, ab.received);
    EXPECT_EQ(UCS_OK, flush->status);
}

TEST_P(proto_reliable, waits_for_the_ack_that_a_packet_in_parts_asks_for)
{
    host_config config;

    config.link.depth = 4;
    host &c           = site.add_host(2, config);
    channel &cb       = *site.connect(c, b);
    cb.post({AM_SHORT, 8});
    site.settle();

    /* The last is cut at the old size, and has to wait for room */
    post_many(cb, {AM_SHORT, 1400}, 6);
    site.run_for(USEC);
    c.device.report(1, UCT_EFA_LINK_EVENT_MTU, 600);
    site.run_for(USEC);
    operation *flush = cb.post({FLUSH});
    mute(b, c, 3 * TIMEOUT);
    site.run_for(2 * TIMEOUT);
    EXPECT_FALSE(sent_by(c, UCT_EFA_PKT_PART).empty());
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, flush->status);
}

/* Or refused puts whose NAKs are lost would hold the window, and the flow would
 * move by one packet for each probe */
TEST_P(proto_reliable, counts_only_what_the_device_holds_against_the_window)
{
    establish();
    site.network->faults.not_ready = 100;
    operation *put                 = ab.post({PUT_ZCOPY, 200000});
    site.run_for(MSEC);
    site.network->faults.not_ready = 0;
    mute(b, a, SEC);
    site.run_for(20 * MSEC);
    EXPECT_GT(b.device.stats.rx_bytes, 200000u);

    site.settle();
    EXPECT_EQ(UCS_OK, put->status);
}

/* An application that sleeps until a send completes is woken by this count */
TEST_P(proto_reliable, counts_a_direct_message_as_finished)
{
    establish();
    uint64_t direct   = site.counts()["direct"];
    uint64_t finished = uct_efa_core_retire_count(a.core);

    ab.post({AM_SHORT, 16});
    site.settle();
    EXPECT_EQ(direct + 1, site.counts()["direct"]);
    EXPECT_EQ(finished + 1, uct_efa_core_retire_count(a.core));
}

TEST_P(proto_reliable, times_out_on_a_direct_message)
{
    establish();
    site.block(0, 1, 2 * TIMEOUT);
    uint64_t direct = site.counts()["direct"];
    ab.post({AM_SHORT, 8});
    site.run_for(TIMEOUT - MSEC);
    EXPECT_EQ(direct + 1, site.counts()["direct"]);
    EXPECT_FALSE(ab.has_failed);

    site.run_for(TIMEOUT / 10);
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, ab.failure_status);
    EXPECT_TRUE(ab.failure.is_data_lost);
}

TEST_P(proto_reliable, delivers_once_when_the_fate_is_unknown)
{
    site.network->faults.unknown = 30;
    post_many(ab, {AM_SHORT, 1400}, 100);
    site.settle();
    EXPECT_EQ(100u, ab.received);
    EXPECT_GT(b.device.stats.rx_duplicates, 0u);
}

TEST_P(proto_reliable, sends_one_packet_at_a_time_to_a_silent_peer)
{
    establish();
    site.network->faults.unknown = 100;
    post_many(ab, {AM_SHORT, 1400}, 30);
    site.run_for(SEC);
    EXPECT_GT(a.device.stats.tx_resends, 3u);
    EXPECT_LT(a.device.stats.tx_resends, 2 * a.device.stats.tx_backoffs);

    site.network->faults.unknown = 0;
    site.settle();
    EXPECT_EQ(31u, ab.received);
}

TEST_P(proto_reliable, completes_rdma_that_the_peers_close_overtakes)
{
    site.network->faults.delay     = 50;
    site.network->faults.max_delay = MSEC;
    for (unsigned round = 0; round < 30; ++round) {
        host &target   = site.add_host(2, with_rdma());
        operation *put = site.connect(a, target)->post({PUT_ZCOPY, 8});

        while (!put->may_have_landed()) {
            site.run_for(USEC);
        }

        target.close();
        site.settle();
        ASSERT_EQ(UCS_OK, put->status);
    }
}

TEST_P(proto_reliable, keeps_a_deadline_while_the_link_has_its_rdma)
{
    establish();
    ab.post({GET_ZCOPY, 1000});
    a.transmit();
    ASSERT_EQ(1u, a.device.stats.rdma_reads);
    EXPECT_NE(UCT_EFA_NEVER, uct_efa_core_deadline(a.core));
}

TEST_P(proto_reliable, uses_native_rdma_even_for_a_first_access)
{
    put_and_get();
    put_and_get();
    EXPECT_GT(a.device.stats.rdma_writes, 0u);
    EXPECT_GT(a.device.stats.rdma_reads, 0u);
    EXPECT_TRUE(sent_by(a, UCT_EFA_PKT_PUT).empty());
    EXPECT_TRUE(sent_by(a, UCT_EFA_PKT_GET).empty());
}

TEST_P(proto_reliable, stops_trying_rdma_that_cannot_work)
{
    site.network->paths[0][1].refuses_rdma = true;
    put_and_get();
    uint64_t refusals = site.counts()["RDMA unsupported"];
    EXPECT_GT(refusals, 0u);
    put_and_get();
    EXPECT_EQ(refusals, site.counts()["RDMA unsupported"]);
}

TEST_P(proto_reliable, answers_gets_while_its_own_fall_back)
{
    channel &ba = *site.connect(b, a);

    establish();
    site.network->paths[0][1].refuses_rdma = true;
    site.network->paths[1][0].refuses_rdma = true;
    for (channel *chan : {&ab, &ba}) {
        post_many(*chan, {GET_ZCOPY, 100}, 4 * UCT_EFA_MAX_READS);
    }

    site.run_for(WHILE);
    EXPECT_EQ(UCS_OK, ab.ops.back()->status);
    EXPECT_EQ(UCS_OK, ba.ops.back()->status);
}

TEST_P(proto_reliable, never_repeats_a_write_whose_fate_is_unknown)
{
    establish();
    site.network->faults.rdma_unknown = 100;
    operation *op                     = ab.post({PUT_ZCOPY, 1000});
    site.settle();
    EXPECT_TRUE(UCS_STATUS_IS_ERR(op->status));
    EXPECT_TRUE(ab.has_failed);
    EXPECT_EQ(1u, site.counts()["RDMA unknown"]);
    EXPECT_TRUE(sent_by(a, UCT_EFA_PKT_PUT).empty());
}

TEST_P(proto_reliable, repeats_a_read_through_an_outage)
{
    establish();
    site.block(0, 1, TIMEOUT / 5);
    post_many(ab, {GET_ZCOPY, 10000}, 300);
    site.settle();
    EXPECT_GT(site.counts()["RDMA unknown"], 0u);
    EXPECT_EQ(UCS_OK, ab.ops.back()->status);
    EXPECT_FALSE(ab.has_failed);
}

TEST_P(proto_reliable, gives_up_on_a_read_at_the_timeout)
{
    establish();
    site.block(0, 1, 2 * TIMEOUT);
    operation *get = ab.post({GET_ZCOPY, 10000});
    site.run_for(TIMEOUT - WHILE);
    EXPECT_EQ(UCS_INPROGRESS, get->status);
    site.run_for(SEC);
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, get->status);
}

TEST_P(proto_reliable, puts_by_packets_once_it_knows_of_an_outage)
{
    establish();
    site.block(0, 1, SEC);
    ab.post({AM_SHORT, 8});
    site.run_for(WHILE);
    operation *put = ab.post({PUT_ZCOPY, 10000});
    site.settle();
    EXPECT_EQ(UCS_OK, put->status);
}

TEST_P(proto_reliable, still_flushes_a_destroyed_channel_after_a_cancel)
{
    channel &other = *site.connect(a, b);
    unsigned count;

    establish();
    other.post({AM_SHORT, 8});
    site.settle();
    other.destroy();
    ab.post({CANCEL});
    EXPECT_EQ(UCS_INPROGRESS, uct_efa_core_flush(a.core, nullptr, &count));
}

SIM_TEST_SUITE(proto_reliable, model::SRD);
