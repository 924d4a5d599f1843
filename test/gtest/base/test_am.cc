/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

#include <ucs/async/async_fwd.h>
#include <uct/efa/engine/efa_hold.h>

namespace surface {

class base_am : public pair_test {
protected:
    void send_every_size(op kind)
    {
        region &source = a.map(a.max_length(kind) + KB).fill(0);
        std::vector<std::string> sent;

        /* One by one, and then in a burst, which is packed */
        for (bool is_burst : {false, true}) {
            for (size_t size : edge_sizes(a, a.max_length(kind))) {
                if ((kind == AM_SHORT) && (size < 8)) {
                    continue;
                }

                local_span part = source.span(sent.size() % KB, size);
                sent.emplace_back((const char *)part.data, size);
                ep.post(kind, part);
                REQUIRE(is_burst || b.wait_for_messages(sent.size()));
            }
        }

        expect_inbox(sent);
    }

    void expect_inbox(const std::vector<std::string> &sent)
    {
        REQUIRE_OK(ep.flush().wait());
        REQUIRE(b.wait_for_messages(sent.size()));
        for (size_t i = 0; i < sent.size(); ++i) {
            ASSERT_TRUE(b.inbox[i] == sent[i])
                    << "message " << i << " of " << sent[i].size() << " bytes";
        }
    }

    /* Pieces of these lengths, back to front in memory */
    static std::vector<uct_iov_t> scatter(const region &source,
                                          const std::vector<size_t> &lengths,
                                          std::string &joined)
    {
        std::vector<uct_iov_t> iov;
        uint8_t *start = source.data + source.length;

        for (size_t length : lengths) {
            start -= length + 3;
            iov.push_back({start, length, source.memh, 0, 1});
            joined.append((const char *)start, length);
        }

        return iov;
    }
};


TEST_F(base_am, short_of_every_size)
{
    send_every_size(AM_SHORT);
}

TEST_F(base_am, short_iov_of_every_size)
{
    send_every_size(AM_SHORT_IOV);
}

TEST_F(base_am, bcopy_of_every_size)
{
    send_every_size(AM_BCOPY);
}

TEST_F(base_am, zcopy_of_every_size)
{
    send_every_size(AM_ZCOPY);
}

TEST_F(base_am, short_iov_joins_its_pieces)
{
    const std::vector<std::vector<size_t>> shapes = {{},
                                                     {0},
                                                     {1, 0, 2},
                                                     {0, 0, 9},
                                                     {100, 1, 1000}};
    region &source                                = a.map(4 * KB).fill(0);
    std::vector<std::string> sent;

    for (const auto &lengths : shapes) {
        auto iov = scatter(source, lengths, sent.emplace_back());
        REQUIRE_OK(retry([&] {
            return uct_ep_am_short_iov(ep.ep, AM_ID, iov.data(), iov.size());
        }));
    }

    expect_inbox(sent);
}

TEST_F(base_am, zcopy_joins_header_and_pieces)
{
    const size_t max_header = a.attr.cap.am.max_hdr;
    const size_t most       = a.attr.cap.am.max_zcopy - max_header;
    const std::vector<std::vector<size_t>> shapes = {
            {},        {0},           {1, 1, 1},        {0, 5000, 0},
            {1, 9000}, {9000, 0, 17}, {1, most - 2, 1}, {4000, 4000, 4000}};
    region &source = a.map(most + KB).fill(0);
    std::vector<std::string> sent;

    ASSERT_GE(a.attr.cap.am.max_iov, 3u);
    for (size_t header_length : {(size_t)0, (size_t)1, (size_t)8, max_header}) {
        for (const auto &lengths : shapes) {
            std::string header = message(sent.size(), header_length);
            auto iov = scatter(source, lengths, sent.emplace_back(header));
            completion &done = a.new_completion();

            done.posted(retry([&] {
                return uct_ep_am_zcopy(ep.ep, AM_ID, header.data(),
                                       header_length, iov.data(), iov.size(), 0,
                                       &done);
            }));

            /* The header is the caller's again at once */
            header.assign(header_length, 'x');
        }
    }

    expect_inbox(sent);
}

TEST_F(base_am, layouts_and_sizes_keep_their_order)
{
    region &source = a.map(128 * KB).fill(0);
    std::vector<std::string> sent;

    for (size_t i = 0; i < 4000; ++i) {
        const uint8_t *dice = pattern(i);
        op kind             = AM_OPS[dice[0] % 4];
        size_t size         = std::min<size_t>(8 + (dice[1] << (dice[2] % 9)),
                                       a.max_length(kind));

        sent.emplace_back((const char *)source.data + i, size);
        ep.post(kind, source.span(i, size));
    }

    expect_inbox(sent);
}

TEST_F(base_am, each_id_has_its_handler)
{
    std::vector<uint64_t> seen(UCT_AM_ID_MAX);
    auto note = [](void *arg, void *data, size_t length, unsigned flags) {
        memcpy(arg, data, sizeof(uint64_t));
        return UCS_OK;
    };

    for (unsigned id = 0; id < seen.size(); ++id) {
        REQUIRE_OK(uct_iface_set_am_handler(b.iface, id, note, &seen[id], 0));
        REQUIRE_OK(retry([&] {
            return uct_ep_am_short(ep.ep, id, 100 + id, nullptr, 0);
        }));
    }

    REQUIRE(progress_until([&] { return seen.back() != 0; }));
    for (unsigned id = 0; id < seen.size(); ++id) {
        EXPECT_EQ(100 + id, seen[id]);
    }
}

TEST_F(base_am, endpoints_to_one_peer_each_keep_order)
{
    endpoint second(a, b.addr);
    size_t next[2] = {};

    b.on_message = [&](const void *data, size_t length) {
        size_t &number = next[length == 3000];
        EXPECT_EQ(0, memcmp(data, pattern(number++), length));
    };

    for (size_t i = 0; i < 1000; ++i) {
        ep.send(i, 24);
        second.send(i, 3000);
    }

    EXPECT_TRUE(progress_until([&] { return (next[0] + next[1]) == 2000; }));
}

TEST_F(base_am, both_ends_start_at_once)
{
    endpoint back(b, a.addr);

    for (size_t i = 0; i < 500; ++i) {
        ep.send(i, 2000);
        back.send(i, 20000);
    }

    take_messages(b, 500, 2000);
    take_messages(a, 500, 20000);
}

TEST_F(base_am, an_interface_reaches_itself)
{
    endpoint loop(a, a.addr);

    exercise(a, loop, a);
}

TEST_F(base_am, handlers_may_send)
{
    endpoint back(b, a.addr);
    size_t rounds = 0;

    /* Both send from the buffer that they were given */
    b.on_message = [&](const void *data, size_t length) {
        EXPECT_EQ(UCS_OK, back.try_post(AM_BCOPY, {data, length, nullptr}));
    };
    a.on_message = [&](const void *data, size_t length) {
        EXPECT_EQ(0, memcmp(data, pattern(0), length));
        if (++rounds < 500) {
            EXPECT_EQ(UCS_OK, ep.try_send(0, 8 + (rounds * 29)));
        }
    };

    ep.send(0, 8);
    EXPECT_TRUE(progress_until([&] { return rounds == 500; }));
}

TEST_F(base_am, handlers_may_write_over_their_message)
{
    size_t count = 0;

    b.on_message = [&](const void *data, size_t length) {
        EXPECT_EQ(0, memcmp(data, pattern(count++), length));
        memset((void *)data, 0xff, length);
    };

    for (size_t i = 0; i < 2000; ++i) {
        ep.send(i, 1 + (i % 50));
    }

    EXPECT_TRUE(progress_until([&] { return count == 2000; }));
}

TEST_F(base_am, one_progress_call_delivers_at_most_128)
{
    size_t most = 0;

    b.is_asleep = true;
    for (size_t i = 0; i < 1000; ++i) {
        ep.send(i, 8);
    }

    REQUIRE_OK(ep.flush().wait());
    REQUIRE(progress_until([&] {
        size_t before = b.inbox.size();
        unsigned work = uct_worker_progress(b.worker);

        EXPECT_TRUE((work > 0) || (b.inbox.size() == before));
        most = std::max(most, b.inbox.size() - before);
        return b.inbox.size() == 1000;
    }));
    EXPECT_LE(most, 128u);
    take_messages(b, 1000, 8);
}

TEST_F(base_am, a_lone_message_leaves_at_once)
{
    ep.send(0, 8);
    take_messages(b, 1, 8);

    for (size_t i = 0; i < 20; ++i) {
        REQUIRE_OK(ep.flush().wait());
        progress_for(0.001);

        freeze no_help(a);
        uint64_t before = a.stats().tx_packets;
        ep.send(0, 8);
        EXPECT_GT(a.stats().tx_packets, before);
        no_help.end();
        take_messages(b, 1, 8);
    }
}

TEST_F(base_am, a_burst_shares_packets)
{
    const size_t count = 20000;

    for (size_t i = 0; i < count; ++i) {
        ep.send(i, 8);
    }

    take_messages(b, count, 8);
    EXPECT_LT(a.stats().tx_packets, count / 10);
    EXPECT_LT(b.stats().tx_packets, count / 10);
}

TEST_F(base_am, each_message_leaves_at_once_if_holding_is_off)
{
    setting no_holding("UCX_EFA_HOLD", "off");
    node sender;
    endpoint out(sender, b.addr);

    REQUIRE_OK(out.check().wait());
    freeze no_help(sender);
    for (size_t i = 0; i < 12; ++i) {
        uint64_t before = sender.stats().tx_packets;

        REQUIRE_OK(out.try_send(i, 8));
        EXPECT_GT(sender.stats().tx_packets, before) << i;
    }

    no_help.end();
    take_messages(b, 12, 8);
}

/* In this async mode, the takeover runs when it is called. A sender that is kept
 * off its core has been away, so any one try that goes as planned will do. */
TEST_F(base_am, a_burst_starts_longer_only_after_one_that_was_left)
{
    node_options options;

    options.async_mode = UCS_ASYNC_MODE_POLL;
    b.on_message       = [](const void *, size_t) {};
    for (double pause : {0.0, 0.001}) {
        EXPECT_TRUE(progress_until([&] {
            node sender(options);
            endpoint out(sender, b.addr);
            const unsigned first = sender.burst_start();

            REQUIRE_OK(out.check().wait());
            for (size_t i = 0; i < 20; ++i) {
                out.send(i, 4);
            }

            uint64_t packets = sender.stats().tx_packets;
            ucs_async_poll(sender.async);
            bool was_held = sender.stats().tx_packets > packets;

            if (pause > 0) {
                nap(pause);
            }

            out.send(0, 4);
            bool is_longer = sender.burst_start() > first;
            out.drain();
            return was_held && (is_longer == (pause > 0));
        })) << pause;
    }
}

/* The takeover never sees work that is shorter than its delay */
TEST(base_burst, starts_longer_after_work_that_kept_messages_waiting)
{
    uct_efa_hold_t burst;

    uct_efa_hold_init(&burst, 1);
    uct_efa_hold_add(&burst, UCT_EFA_SEC);
    uct_efa_hold_progress(&burst, UCT_EFA_SEC + (5 * UCT_EFA_USEC));
    EXPECT_EQ((unsigned)UCT_EFA_HOLD_MIN_START, burst.start);

    uct_efa_hold_progress(&burst, UCT_EFA_SEC + (200 * UCT_EFA_USEC));
    EXPECT_EQ(2u * UCT_EFA_HOLD_MIN_START, burst.start);
}

TEST(base_burst, starts_longer_only_if_the_takeover_found_the_application_away)
{
    uct_efa_hold_share_t share = {};
    uint64_t now               = UCT_EFA_SEC;
    uct_efa_hold_t burst;
    auto take_over = [&](uint64_t before, uint64_t after) {
        uct_efa_hold_add(&burst, now);
        now += before * UCT_EFA_USEC;
        uct_efa_hold_taken(&burst, now);
        now += after * UCT_EFA_USEC;
        uct_efa_hold_post(&burst, &share, now);
    };

    uct_efa_hold_init(&burst, 1);
    take_over(100, 5);
    EXPECT_EQ((unsigned)UCT_EFA_HOLD_MIN_START, burst.start);

    now += UCT_EFA_SEC;
    uct_efa_hold_post(&burst, &share, now);
    EXPECT_EQ((unsigned)UCT_EFA_HOLD_MIN_START, burst.start);

    take_over(100, 500);
    EXPECT_EQ(2u * UCT_EFA_HOLD_MIN_START, burst.start);

    take_over(1000, 5);
    EXPECT_EQ(4u * UCT_EFA_HOLD_MIN_START, burst.start);
}

TEST_F(base_am, senders_to_a_slow_receiver_all_advance)
{
    constexpr size_t senders = 4;
    std::deque<node> nodes(senders);
    std::deque<endpoint> eps;
    size_t sent[senders]     = {};
    size_t received[senders] = {};
    size_t total             = 0;

    for (node &each : nodes) {
        eps.emplace_back(each, b.addr);
    }

    b.on_message = [&](const void *data, size_t length) {
        EXPECT_EQ(0,
                  memcmp(data, pattern(received[length % senders]++), length));
        ++total;
    };

    REQUIRE(progress_until([&] {
        for (size_t i = 0; i < senders; ++i) {
            while (eps[i].try_send(sent[i], (32 * KB) + i) == UCS_OK) {
                ++sent[i];
            }
        }

        return total >= 2000;
    }));

    for (size_t i = 0; i < senders; ++i) {
        EXPECT_GT(received[i], total / senders / 8);
    }

    for (size_t i = 0; i < senders; ++i) {
        REQUIRE(progress_until([&] { return received[i] == sent[i]; }));
    }
}

} // namespace surface
