/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Each fault: its effect, and its counter */

#include "harness.h"
#include "peer.h"

#include <algorithm>
#include <numeric>

namespace {

constexpr int BURST = 200;

/* A sender on device 0 and a receiver on device 1 */
struct link_under_test : node_pair {
    link_under_test() : node_pair({}, WITH(device = 1))
    {
        for (int i = 0; i < BURST; ++i) {
            b.post_recv({b.buffer(i, 1)});
        }
    }

    int num_received()
    {
        int count = 0;

        while (b.wait(QUIET_MS) == OK) {
            ++count;
        }

        return count;
    }
};

/* Message i is the one byte i, and receive i is at offset i */
struct burst {
    burst()
    {
        link_under_test link;

        link.a.fill(0);
        for (int i = 0; i < BURST; ++i) {
            link.a.post_send({link.a.buffer(i, 1)});
        }

        for (int i = 0; i < BURST; ++i) {
            EXPECT_EQ(OK, link.a.wait());
            completed.push_back(link.a.wc.wr_id - link.a.buffer(0, 0).addr);
            EXPECT_EQ(OK, link.b.wait());
            received.push_back(link.b.wc.wr_id - link.b.buffer(0, 0).addr);
        }

        delivered.assign(link.b.memory.begin(), link.b.memory.begin() + BURST);
        std::iota(in_order.begin(), in_order.end(), 0);
    }

    std::vector<size_t> in_order = std::vector<size_t>(BURST);
    std::vector<size_t> delivered, completed, received;
};

/* Takes whole messages from flooding peers until 100 have come from this one */
void receive_from(node &n, const peer &wanted)
{
    for (int count = 0; count < 100;) {
        pid_t head, tail;

        ASSERT_EQ(OK, n.wait());
        size_t offset = n.wc.wr_id - n.buffer(0, 0).addr;
        memcpy(&head, &n.memory[offset], sizeof(head));
        memcpy(&tail, &n.memory[offset + MAX_SEND - sizeof(tail)],
               sizeof(tail));
        ASSERT_EQ(head, tail);
        count += head == wanted.pid();
        n.post_recv({n.buffer(offset, MAX_SEND)});
    }
}

/* Which sends of a burst are refused, on a new fabric with this seed */
std::string refusals(int seed)
{
    std::string command = emulated_self("--profile p5 --devices 2 "
                                        "--faults rnr=50 --seed " +
                                        std::to_string(seed)) +
                          " --emulated --gtest_filter=faults.rnr_has_its_rate";
    std::string output = output_of(command);

    /* This throws if there is no such line */
    output = output.substr(output.find("Refused:"));
    return output.substr(0, output.find('\n'));
}

} // namespace

#define FAULT_TEST(_name, _flags) \
    EMU_TEST(faults, _name, "--profile p5 --devices 2 " _flags)

FAULT_TEST(none_keeps_order, "")
{
    burst result;

    EXPECT_EQ(result.in_order, result.delivered);
    EXPECT_EQ(result.in_order, result.completed);
    EXPECT_EQ(0U, counter("fault_reorder"));
}

FAULT_TEST(reorder_shuffles_each_order_apart, "--faults reorder=30")
{
    burst result;

    for (auto *order :
         {&result.delivered, &result.completed, &result.received}) {
        EXPECT_TRUE(std::is_permutation(order->begin(), order->end(),
                                        result.in_order.begin()));
    }

    EXPECT_NE(result.in_order, result.delivered);
    EXPECT_NE(result.delivered, result.completed);
    EXPECT_GT(counter("fault_reorder"), 0U);
}

FAULT_TEST(rnr_has_its_rate, "--faults rnr=50")
{
    link_under_test link;
    std::string pattern;

    for (int i = 0; i < BURST; ++i) {
        pattern += (link.a.send(1) == RNR) ? 'x' : '.';
    }

    int count = std::count(pattern.begin(), pattern.end(), 'x');
    printf("Refused: %s\n", pattern.c_str());
    EXPECT_NEAR(BURST * 0.5, count, BURST * 0.15);
    EXPECT_EQ(BURST - count, link.num_received());
    EXPECT_EQ(static_cast<uint64_t>(count), counter("fault_rnr"));
}

TEST(faults, follow_the_seed)
{
    EXPECT_EQ(refusals(5), refusals(5));
    EXPECT_NE(refusals(5), refusals(6));
}

FAULT_TEST(rnr_only_delays_a_qp_that_never_gives_up, "--faults rnr=100")
{
    node_pair p(WITH(rnr_retry = 7));

    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(OK, p.a.send());
    EXPECT_GT(counter("rnr_naks"), 0U);
}

FAULT_TEST(lost_is_not_delivered, "--faults lost=100")
{
    link_under_test link;

    EXPECT_EQ(UNRESPONSIVE, link.a.send(1));
    EXPECT_EQ(0, link.num_received());
    EXPECT_EQ(1U, counter("fault_lost"));
}

FAULT_TEST(unacked_is_delivered, "--faults unacked=100")
{
    link_under_test link;

    EXPECT_EQ(UNRESPONSIVE, link.a.send(1));
    EXPECT_EQ(OK, link.b.wait(0));
    EXPECT_EQ(1U, counter("fault_unacked"));
}

FAULT_TEST(late_is_delivered_after_its_error, "--faults late=100,delay=200")
{
    link_under_test link;

    EXPECT_EQ(UNRESPONSIVE, link.a.send(1));
    EXPECT_EQ(NO_COMPLETION, link.b.wait(0));
    link.a.fill(5);
    EXPECT_EQ(OK, link.b.wait());
    EXPECT_EQ(1, link.b.memory[0]);
    EXPECT_EQ(NO_COMPLETION, link.a.wait(0));
    EXPECT_EQ(1U, counter("fault_late"));
}

FAULT_TEST(error_gives_any_code, "")
{
    link_under_test link;

    for (int code : {1, 7, 12, 15, 18, 200, 2}) {
        EXPECT_EQ(IBV_QPS_RTS, link.a.state());
        control("faults error=100,code=" + std::to_string(code));
        EXPECT_EQ(code, link.a.send(1));
        EXPECT_EQ(1U, counter("code_" + std::to_string(code)));
    }

    EXPECT_EQ(IBV_QPS_ERR, link.a.state());
    EXPECT_EQ(0, link.num_received());
    EXPECT_EQ(7U, counter("fault_error"));
}

FAULT_TEST(can_be_aimed, "--faults lost=100,only=rdma,skip=1,limit=2")
{
    link_under_test link;

    for (int code : {OK, UNRESPONSIVE, UNRESPONSIVE, OK}) {
        EXPECT_EQ(OK, link.a.send(1));
        EXPECT_EQ(code, link.a.run(IBV_WR_RDMA_READ, link.a.buffer(0, 8)));
    }
}

FAULT_TEST(belong_to_the_sending_host, "")
{
    node n;
    peer other(n, "--host b --faults lost=100");

    other.post_recv();
    n.post_recv({n.buffer(0, 64)});
    EXPECT_EQ(OK, n.send());
    EXPECT_EQ(OK, other.wait());
    EXPECT_EQ(UNRESPONSIVE, other.send());
    control("faults none b");
    EXPECT_EQ(OK, other.send());
}

FAULT_TEST(peer_death_aborts_then_refuses, "")
{
    node n(WITH(rnr_retry = 7));
    peer first(n);
    uint32_t qpn = n.remote.qpn;

    n.post_send({n.buffer(0, 64)});
    EXPECT_EQ(NO_COMPLETION, n.wait(QUIET_MS));
    first.kill();
    EXPECT_EQ(ABORTED, n.wait());
    EXPECT_EQ(BAD_QPN, n.send());

    peer second(n);
    EXPECT_EQ(qpn, n.remote.qpn);
    second.post_recv();
    EXPECT_EQ(OK, n.send());
}

FAULT_TEST(stopped_and_killed_senders_hold_up_nobody, "")
{
    for (int round = 0; (round < 10) && !testing::Test::HasFailure(); ++round) {
        node n;
        peer stopped(n), killed(n), healthy(n);

        for (size_t i = 0; i < 64; ++i) {
            n.post_recv({n.buffer(i * MAX_SEND, MAX_SEND)});
        }

        stopped.flood();
        killed.flood();
        healthy.flood();
        receive_from(n, stopped);
        stopped.stop();
        receive_from(n, killed);
        killed.kill();
        receive_from(n, healthy);
        EXPECT_EQ(0, ibv_destroy_qp(n.qp));
        EXPECT_EQ(0, ibv_dereg_mr(n.mr));
    }
}

FAULT_TEST(firewall_is_silent_until_the_timeout, "--timeout 100")
{
    link_under_test link;

    control("outage host0:1");
    link.a.post_send({link.a.buffer(0, 1)});
    EXPECT_EQ(NO_COMPLETION, link.a.wait(0));
    EXPECT_EQ(UNREACHABLE, link.a.wait());
    control("heal");
    EXPECT_EQ(OK, link.a.send(1));
    control("drop host0:0 all");
    EXPECT_EQ(UNRESPONSIVE, link.a.send(1));
    EXPECT_EQ(1, link.num_received());
    EXPECT_EQ(2U, counter("fault_silence"));
}

FAULT_TEST(one_way_firewall_delivers_but_fails, "--timeout 20")
{
    link_under_test link;

    control("drop host0:1 host0:0");
    EXPECT_EQ(UNREACHABLE, link.a.send(1));
    EXPECT_EQ(1, link.num_received());
    EXPECT_EQ(UNREACHABLE,
              link.a.run(IBV_WR_RDMA_READ, link.a.buffer(9, 1), 9));
    EXPECT_EQ(10, link.a.memory[9]);
}

FAULT_TEST(short_outage_heals_without_a_trace, "--timeout 20000")
{
    link_under_test link;

    for (const char *rule : {"outage all", "drop host0:1 host0:0"}) {
        control(rule);
        link.a.post_send({link.a.buffer(0, 1)});
        EXPECT_EQ(NO_COMPLETION, link.a.wait(QUIET_MS));
        control("heal");
        EXPECT_EQ(OK, link.a.wait());
        EXPECT_EQ(1, link.num_received());
    }
}

FAULT_TEST(device_loss, "--timeout 20")
{
    link_under_test link;
    ibv_async_event event;

    EXPECT_EQ(OK, link.a.send(1));
    EXPECT_EQ(1, link.num_received());
    control("lose host0:1");
    ASSERT_TRUE(link.b.has_async_event(5000));
    ASSERT_EQ(0, ibv_get_async_event(link.b.context, &event));
    EXPECT_EQ(IBV_EVENT_DEVICE_FATAL, event.event_type);
    EXPECT_ERRNO(EIO, ibv_alloc_pd(link.b.context));
    EXPECT_THROW(node{WITH(device = 1)}, std::runtime_error);
    link.b.post_send({link.b.buffer(0, 1)});
    EXPECT_EQ(NO_COMPLETION, link.b.wait(2 * QUIET_MS));
    EXPECT_EQ(UNRESPONSIVE, link.a.send(1));
    EXPECT_FALSE(link.a.has_async_event(0));
    EXPECT_EQ(1U, counter("fault_device_loss"));

    /* It comes back for new contexts only, and the old can be cleaned up */
    control("heal");
    EXPECT_NO_THROW(node{WITH(device = 1)});
    EXPECT_ERRNO(EIO, ibv_alloc_pd(link.b.context));
    EXPECT_EQ(0, ibv_destroy_qp(link.b.qp));
    EXPECT_EQ(0, ibv_destroy_cq(link.b.cq));
}

FAULT_TEST(flush_fails_all_that_is_posted, "")
{
    link_under_test link;

    control("flush host0:1");
    for (int i = 0; i < BURST; ++i) {
        ASSERT_EQ(FLUSHED, link.b.wait());
    }

    EXPECT_EQ(IBV_QPS_ERR, link.b.state());
    EXPECT_EQ(BAD_QPN, link.a.send(1));
    EXPECT_EQ(1U, counter("fault_flush"));
}

FAULT_TEST(the_nth_command_fails, "--fail-command create_qp:2")
{
    node n;

    EXPECT_ERRNO(ENOMEM, n.create_qp());
    EXPECT_ERRNO(0, n.create_qp());
    control("fail-command 2");
    EXPECT_ERRNO(0, n.create_qp());
    EXPECT_ERRNO(ENOMEM, ibv_alloc_pd(n.context));
    EXPECT_ERRNO(0, ibv_alloc_pd(n.context));
    EXPECT_EQ(2U, counter("fault_command"));
}
