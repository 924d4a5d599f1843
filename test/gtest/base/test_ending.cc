/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* What becomes of completed sends when their interface closes, or the process
 * exits */

#include "fixture.h"
#include "process.h"

#include <ucs/async/async.h>

#include <atomic>
#include <thread>

namespace surface {

class base_ending : public quiet_test {
protected:
    using ending = std::function<void(node &, endpoint &)>;

    static void close_all(node &self, endpoint &ep)
    {
        ep.destroy();
        self.close();
    }

    static void exit_well(node &, endpoint &)
    {
        exit(EXIT_SUCCESS);
    }

    static void exit_badly(node &, endpoint &)
    {
        exit(7);
    }

    /* Runs a child that completes a put to a stopped peer, and ends. Returns the
     * child's status. */
    int end_with_data_owed(const ending &end, bool takes_errors = false)
    {
        process child([&](process &) {
            node_options options;

            options.takes_errors = takes_errors;
            node a(options), b;
            endpoint ep(a, b.addr);
            region &source = a.map(KB), &target = b.map(KB);
            freeze stopped(b);

            REQUIRE_OK(ep.post(PUT_BCOPY, source.span(), target.spot()).wait());
            end(a, ep);
            stopped.end();
        });

        int status = child.finish();
        output     = child.output();
        return status;
    }

    void expect_loss_to_end_the_process(const ending &end)
    {
        setting limit("UCX_EFA_TIMEOUT", "200ms");

        EXPECT_EQ(EXIT_FAILURE, end_with_data_owed(end));
        EXPECT_TRUE(contains(output,
                             {"peer", "never answered", "ending the process"}))
                << output;
    }

    std::string output;
};


TEST_F(base_ending, exit_sends_what_a_burst_has_left)
{
    process child([](process &parent) {
        address peer;

        parent.read(&peer, sizeof(peer));
        node a;
        endpoint ep(a, peer);

        for (size_t i = 0; i < 300; ++i) {
            ep.send(i, 64);
        }

        exit(EXIT_SUCCESS);
    });
    node b;

    child.write(&b.addr, sizeof(b.addr));
    take_messages(b, 300, 64);
    EXPECT_EQ(0, child.finish()) << child.output();
}

TEST_F(base_ending, closing_waits_for_a_peer_that_is_stopped)
{
    remote_node peer;
    node a, reader;
    endpoint ep(a, peer.addr), to_check(reader, peer.addr);
    region &source = a.map(16 * KB).fill(1), &result = reader.map(16 * KB);

    /* More than a window, so that the last is not in the peer's socket yet */
    peer.stop();
    for (size_t at = 0; at < remote_node::LENGTH / 4; at += source.length) {
        remote_spot spot = {peer.spot.address + at, peer.spot.rkey};

        REQUIRE_OK(ep.post(PUT_BCOPY, source.span(), spot).wait());
    }

    std::thread resumer([&] {
        nap(2);
        peer.resume();
    });
    close_all(a, ep);
    resumer.join();

    remote_spot last = {peer.spot.address + (remote_node::LENGTH / 4) -
                                source.length,
                        peer.spot.rkey};
    REQUIRE_OK(to_check.post(GET_BCOPY, result.span(), last).wait());
    EXPECT_TRUE(result.has(1));
}

TEST_F(base_ending, a_loss_in_closing_ends_a_process_that_takes_no_errors)
{
    expect_loss_to_end_the_process(close_all);
}

TEST_F(base_ending, a_loss_at_exit_ends_a_process_that_takes_no_errors)
{
    expect_loss_to_end_the_process(exit_well);
}

TEST_F(base_ending, a_loss_at_exit_counts_while_a_thread_holds_the_lock)
{
    expect_loss_to_end_the_process([](node &self, endpoint &) {
        std::atomic<bool> is_held(false);

        std::thread([&] {
            UCS_ASYNC_BLOCK(self.async);
            is_held = true;
            nap(PATIENCE);
        }).detach();
        REQUIRE(sleep_until([&] { return is_held.load(); }));
        exit(EXIT_SUCCESS);
    });
}

TEST_F(base_ending, a_loss_only_warns_a_process_that_takes_errors)
{
    setting limit("UCX_EFA_TIMEOUT", "200ms");

    EXPECT_EQ(0, end_with_data_owed(close_all, true));
    EXPECT_TRUE(contains(output, {"may not have reached peer"})) << output;
}

TEST_F(base_ending, a_loss_only_warns_if_the_setting_is_off)
{
    setting limit("UCX_EFA_TIMEOUT", "200ms");
    setting off("UCX_EFA_EXIT_ON_LOSS", "off");

    EXPECT_EQ(0, end_with_data_owed(close_all));
    EXPECT_TRUE(contains(output, {"may not have reached peer"})) << output;
}

TEST_F(base_ending, a_loss_ends_any_process_if_the_setting_is_on)
{
    setting limit("UCX_EFA_TIMEOUT", "200ms");
    setting on("UCX_EFA_EXIT_ON_LOSS", "on");

    EXPECT_EQ(EXIT_FAILURE, end_with_data_owed(close_all, true));
}

TEST_F(base_ending, a_process_that_has_failed_keeps_its_status_and_leaves)
{
    setting limit("UCX_EFA_TIMEOUT", "inf");

    EXPECT_EQ(7, end_with_data_owed(exit_badly)) << output;
}

TEST_F(base_ending, many_interfaces_wait_for_a_silent_peer_just_once)
{
    remote_node peer;
    node_options options;

    options.shared_domain = std::make_shared<domain>();
    std::deque<node> nodes;
    for (unsigned i = 0; i < 32; ++i) {
        node &each = nodes.emplace_back(options);
        endpoint ep(each, peer.addr);

        REQUIRE_OK(ep.post(GET_BCOPY, each.map(8).span(), peer.spot).wait());
        REQUIRE_OK(ep.flush().wait());
    }

    peer.stop();
    double start = now();
    nodes.clear();
    EXPECT_LT(now() - start, 16) << "A second each would make 32";
}

} // namespace surface
