/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Promises of docs/reliability.md under load, at the sizes of a cluster */

#include "fixture.h"

#include <algorithm>

namespace surface {

using base_scenario = quiet_test;

namespace {

/* One sender's messages, in fragments as UCP would cut them */
class stream {
public:
    static constexpr size_t SENDERS  = 8;
    static constexpr size_t MESSAGE  = 4 * MB;
    static constexpr size_t FRAGMENT = 64 * KB;

    stream(const node &receiver, size_t index) :
        m_ep(sender, receiver.addr),
        m_source(sender.map(MESSAGE + MB).fill(index)), m_index(index)
    {
    }

    /** Send fragments until that is refused. */
    void push()
    {
        while (!UCS_STATUS_IS_ERR(m_ep.try_post(AM_ZCOPY, fragment(sent)))) {
            sent += FRAGMENT;
        }
    }

    void take(const void *data, size_t length)
    {
        EXPECT_EQ(0, memcmp(data, fragment(received).data, length));
        received += FRAGMENT;
    }

    node sender;
    size_t sent     = 0;
    size_t received = 0;

private:
    /* The length is a little under, and tells which sender's it is */
    local_span fragment(size_t position) const
    {
        return m_source.span((position / MESSAGE) + (position % MESSAGE),
                             FRAGMENT - SENDERS + m_index);
    }

    endpoint m_ep;
    const region &m_source;
    size_t m_index;
};

/* A socket's queue follows the first; a QP's follows the locked memory */
std::unique_ptr<node> open_with_small_queues()
{
    setting socket("UCX_EFA_SOCKET_BUFFER", "128k");
    setting locked("EFA_EMU_MEMLOCK", std::to_string(2 * MB));

    return std::make_unique<node>();
}

} // namespace


/* No sender lets up until the last has delivered two messages */
TEST_F(base_scenario, incast_of_eight_senders)
{
    std::unique_ptr<node> receiver = open_with_small_queues();
    size_t least = 0, most = 0, peak = 0, packets = 0, resends = 0;
    std::deque<stream> streams;

    for (size_t i = 0; i < stream::SENDERS; ++i) {
        streams.emplace_back(*receiver, i);
    }

    receiver->on_message = [&](const void *data, size_t length) {
        streams[length % stream::SENDERS].take(data, length);
        nap(50e-6);
    };

    auto advance = [&] {
        least = SIZE_MAX;
        for (stream &each : streams) {
            each.push();
            least = std::min(least, each.received);
            most  = std::max(most, each.received);
        }

        peak = std::max(peak, heap_bytes());
    };

    const size_t before = heap_bytes();
    while (least < (2 * stream::MESSAGE)) {
        /* Patience starts anew whenever the last sender advances */
        REQUIRE(progress_until([&, mark = least] {
            advance();
            return least > mark;
        }));
    }

    for (stream &each : streams) {
        REQUIRE_OK(each.sender.flush());
        REQUIRE(progress_until([&] { return each.received == each.sent; }));

        uct_efa_stats_t stats = each.sender.stats();
        EXPECT_GT(stats.credit_stalls + stats.tx_backoffs, 0u);
        EXPECT_TRUE(each.sender.failed.empty());
        packets += stats.tx_packets;
        resends += stats.tx_resends;
    }

    printf("resends=%zu packets=%zu growth=%zu MiB, senders' shares 1:%zu\n",
           resends, packets, (size_t)((peak - before) / MB), most / least);

    /* SRD learns that the queue is full only by being refused */
    EXPECT_LT(resends, packets / ((expected_link() == "srd") ? 2 : 4));

    /* Each may borrow 2 MiB, which both it and the receiver may have to copy */
    EXPECT_LT(peak, before + (stream::SENDERS * 6 * MB));
}

/* A device has 256 QPs and 512 CQs, so the rounds cannot keep theirs */
TEST_F(base_scenario, a_thousand_workers_with_wakeup)
{
    constexpr size_t rounds = 1000;
    size_t heap = 0, descriptors = 0;
    std::vector<double> times;
    setting paths("UCX_EFA_PATHS", "1"); /* A stall opens a socket for each */
    std::unique_ptr<node> host = open_with_small_queues();
    node_options options;

    options.shared_domain = host->dom;
    for (size_t i = 0; i < rounds; ++i) {
        if (i == (rounds / 2)) {
            heap        = heap_bytes();
            descriptors = open_descriptors();
        }

        double start = now();
        node visitor(options);
        endpoint ep(*host, visitor.addr);

        REQUIRE_OK(uct_iface_event_arm(visitor.iface, UCT_EVENT_RECV));
        visitor.is_asleep = true;
        ep.send(0, 100);
        progress();
        REQUIRE(progress_until(
                [&] { return is_readable(visitor.event_fd(), 1e-3); }));
        visitor.is_asleep = false;
        take_messages(visitor, 1, 100);
        ep.drain();
        ep.destroy();
        visitor.close();
        times.push_back(now() - start);
    }

    /* A peer that has closed is remembered for a while, at an idle peer's cost */
    EXPECT_LT(heap_bytes(), heap + (64 * KB) + (KB * rounds / 2));
    EXPECT_LE(open_descriptors(), descriptors + 1);
    EXPECT_TRUE(host->failed.empty());

    /* Other work on the machine slows some rounds, but not the fastest */
    auto middle = times.begin() + (rounds / 2);
    EXPECT_LT(*std::min_element(middle, times.end()),
              (10 * *std::min_element(times.begin(), middle)) + 5e-3);
}

} // namespace surface
