/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"
#include "process.h"

namespace surface {

class base_failure : public quiet_test {
protected:
    static constexpr double TIMEOUT = 0.5;

    static std::string timeout()
    {
        return std::to_string(TIMEOUT);
    }

    /* On UD nothing tells of a closed port, so only the timeout does */
    static std::string timeout_for_a_dead_peer()
    {
        return (expected_link() == "ud") ? timeout() : "inf";
    }

    static void take_reports_of_a_dead_peer(unsigned count)
    {
        if (expected_link() == "ud") {
            EXPECT_EQ(count, logs::take({"peer", "was lost"}));
        }
    }

    static void touch(node &self, endpoint &ep, const remote_node &peer)
    {
        region &result = self.map(8);

        REQUIRE_OK(ep.post(GET_BCOPY, result.span(), peer.spot).wait());
        REQUIRE_OK(ep.flush().wait());
    }

    /* All of these need the peer's software, so none can succeed */
    static void
    expect_operations_fail(node &self, endpoint &ep, const remote_node &peer)
    {
        region &result        = self.map(64 * KB).fill(1);
        completion *started[] = {&ep.post(GET_BCOPY, result.span(), peer.spot),
                                 &ep.post(FETCH_ADD, result.span(), peer.spot),
                                 &ep.check(), &ep.flush()};

        take_failure(self, ep);
        for (const completion *each : started) {
            EXPECT_EQ(1u, each->calls);
            EXPECT_TRUE(UCS_STATUS_IS_ERR(each->status));
        }

        EXPECT_TRUE(result.has(1));
        EXPECT_NE(UCS_OK, ep.try_send(0, 8));
    }
};


TEST_F(base_failure, a_killed_peer_fails_its_endpoints_and_no_other)
{
    remote_node peer;
    setting limit("UCX_EFA_TIMEOUT", timeout_for_a_dead_peer());
    node a, b;
    endpoint ep(a, peer.addr), twin(a, peer.addr), healthy(a, b.addr);

    touch(a, ep, peer);
    peer.kill();
    expect_operations_fail(a, ep, peer);
    take_failure(a, twin);
    take_reports_of_a_dead_peer(2);
    EXPECT_EQ(1u, a.stats().peer_failures);

    exercise(a, healthy, b);
    EXPECT_EQ(UCS_OK, a.flush());
    EXPECT_TRUE(a.failed.empty());
}

TEST_F(base_failure, a_peer_killed_in_mid_transfer)
{
    remote_node peer;
    setting limit("UCX_EFA_TIMEOUT", timeout_for_a_dead_peer());
    node a;
    endpoint ep(a, peer.addr);
    region &local = a.map(remote_node::LENGTH);

    touch(a, ep, peer);
    for (size_t i = 0; i < 8; ++i) {
        ep.post((i % 2) ? PUT_ZCOPY : GET_ZCOPY, local.span(), peer.spot);
    }

    peer.kill();
    ep.post(ADD, {}, peer.spot);
    EXPECT_NE(UCS_OK, ep.flush().wait());
    take_failure(a, ep);
    EXPECT_LE(logs::take({"peer"}), 1u);

    local.fill(1);
    progress_for(0.02);
    EXPECT_TRUE(local.has(1));
    a.close();
}

TEST_F(base_failure, an_orderly_close_is_no_error_until_the_next_use)
{
    remote_node peer;
    node a;
    endpoint ep(a, peer.addr);

    touch(a, ep, peer);
    EXPECT_EQ(0, peer.finish());
    progress_for(0.05);
    EXPECT_TRUE(a.failed.empty());
    EXPECT_EQ(UCS_OK, ep.flush().wait());

    /* It is known to be gone, so the default timeout plays no part */
    expect_operations_fail(a, ep, peer);
}

TEST_F(base_failure, a_peer_that_never_answered_is_told_from_a_lost_one)
{
    remote_node peer;
    setting limit("UCX_EFA_TIMEOUT", timeout());
    node a, b;
    endpoint known(a, peer.addr), stranger(b, peer.addr);

    touch(a, known, peer);
    peer.stop();

    double start = now();
    stranger.send(0, 8);
    completion &flushed = stranger.flush();
    expect_operations_fail(a, known, peer);
    EXPECT_GT(now() - start, 0.9 * TIMEOUT);
    EXPECT_EQ(UCS_ERR_ENDPOINT_TIMEOUT, flushed.wait());
    take_failure(b, stranger);

    EXPECT_EQ(1u, logs::take({"peer", "was lost", "UCX_EFA_TIMEOUT"}));
    EXPECT_EQ(1u, logs::take({"peer", "never answered",
                              (expected_link() == "srd") ? "security group" :
                                                           "check"}));
}

TEST_F(base_failure, a_short_stop_loses_and_repeats_nothing)
{
    remote_node peer;
    node a;
    endpoint ep(a, peer.addr);
    region &seen = a.map(40 * 8);

    /* At first contact, and again later */
    for (size_t first : {0, 20}) {
        peer.stop();
        for (size_t i = first; i < (first + 20); ++i) {
            ep.post(FETCH_ADD, seen.span(i * 8, 8), peer.spot);
        }

        progress_for(0.15);
        peer.resume();
        REQUIRE_OK(ep.flush().wait());
    }

    for (size_t i = 0; i < 40; ++i) {
        EXPECT_EQ(i, seen.word(i));
    }

    EXPECT_TRUE(a.failed.empty());
}

TEST_F(base_failure, after_a_long_outage_a_new_endpoint_works)
{
    setting limit("UCX_EFA_TIMEOUT", timeout());
    node a, b;
    endpoint old(a, b.addr);

    exercise(a, old, b);
    freeze stopped(b);
    old.saturate(KB);
    EXPECT_NE(UCS_OK, old.flush().wait());
    take_failure(a, old);
    EXPECT_EQ(1u, logs::take({"was lost"}));

    /* What was already on its way may arrive, but not after anything new */
    endpoint fresh(a, b.addr);
    fresh.send(0, 77);
    stopped.end();
    REQUIRE_OK(fresh.flush().wait());
    progress_for(0.02);
    REQUIRE(!b.inbox.empty());
    EXPECT_EQ(message(0, 77), b.inbox.back());
    b.inbox.pop_back();
    take_messages(b, b.inbox.size(), KB);

    endpoint back(b, a.addr);
    exercise(a, fresh, b);
    exercise(b, back, a);
    EXPECT_TRUE(a.failed.empty() && b.failed.empty());
}

TEST_F(base_failure, neither_a_busy_nor_an_idle_peer_times_out)
{
    setting limit("UCX_EFA_TIMEOUT", timeout());
    node a, busy, idle;
    endpoint to_busy(a, busy.addr), to_idle(a, idle.addr);

    exercise(a, to_idle, idle);
    busy.is_asleep = true;
    size_t count   = to_busy.saturate(KB);

    freeze stopped(idle);
    progress_for(1.5 * TIMEOUT);
    stopped.end();
    busy.is_asleep = false;
    take_messages(busy, count, KB);
    exercise(a, to_idle, idle);
    EXPECT_TRUE(a.failed.empty());
}

TEST_F(base_failure, the_next_owner_of_an_address_gets_nothing_old)
{
    /* A device gives the QP's number out again of its own accord */
    std::string port = std::to_string(free_ports());
    remote_node peer(port);
    setting limit("UCX_EFA_TIMEOUT", timeout());
    node a;
    endpoint old(a, peer.addr);
    touch(a, old, peer);

    /* So that it cannot find the port closed in between */
    freeze unaware(a);
    peer.kill();
    setting again("UCX_EFA_PORT_RANGE", port);
    node heir;
    unaware.end();

    endpoint fresh(a, heir.addr);
    old.try_send(0, 8);
    exercise(a, fresh, heir);
    EXPECT_NE(UCS_OK, old.flush().wait());
    take_failure(a, old);
    EXPECT_LE(logs::take({"peer"}), 1u);

    exercise(a, fresh, heir);
    EXPECT_TRUE(heir.inbox.empty() && a.failed.empty());
    if (expected_link() == "udp") {
        EXPECT_GT(heir.stats().drop_foreign, 0u);
    }
}

TEST_F(base_failure, check_passes_while_the_peer_lives_and_finds_it_dead)
{
    remote_node peer;
    setting limit("UCX_EFA_TIMEOUT", timeout_for_a_dead_peer());
    node a;
    endpoint ep(a, peer.addr);

    for (size_t i = 0; i < 100; ++i) {
        REQUIRE_OK(ep.check().wait());
    }

    peer.kill();
    progress_for(0.02);

    /* As UCP's keepalive calls it */
    uct_ep_check(ep.ep, 0, nullptr);
    take_failure(a, ep);
    take_reports_of_a_dead_peer(1);
}

TEST_F(base_failure, a_failure_wakes_a_sleeper)
{
    setting limit("UCX_EFA_TIMEOUT", "50ms");
    node a, b;
    endpoint ep(a, b.addr);
    freeze stopped(b);

    REQUIRE(!UCS_STATUS_IS_ERR(uct_ep_check(ep.ep, 0, nullptr)));
    while (progress(), a.failed.empty()) {
        a.sleep_once(UCT_EVENT_RECV);
    }

    take_failure(a, ep);
    EXPECT_EQ(1u, logs::take({"never answered"}));
}

TEST_F(base_failure, lost_data_ends_a_process_that_takes_no_errors)
{
    process child([](process &) {
        setting limit("UCX_EFA_TIMEOUT", "50ms");
        node_options options;

        options.takes_errors = false;
        node a(options), b;
        endpoint ep(a, b.addr);
        freeze stopped(b);

        ep.send(0, 8);
        progress_for(PATIENCE / 2);
    });

    EXPECT_EQ(EXIT_FAILURE, child.finish());
    EXPECT_TRUE(contains(child.output(),
                         {"peer", "never answered", "ending the process"}))
            << child.output();
}

TEST_F(base_failure, a_process_that_takes_no_errors_outlives_a_closed_peer)
{
    process child([](process &) {
        node_options options;

        options.takes_errors = false;
        node a(options), b;
        endpoint ep(a, b.addr);

        exercise(a, ep, b);
        b.close();
        ep.check().wait();
        progress_for(0.02);
    });

    EXPECT_EQ(0, child.finish()) << child.output();
}

} // namespace surface
