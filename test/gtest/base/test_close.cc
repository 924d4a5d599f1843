/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

#include <utility>

namespace surface {

/* Work in flight, in buffers that are overwritten as soon as they come back */
class base_close : public pair_test {
protected:
    static constexpr size_t SLOT    = 20 * KB;
    static constexpr size_t SLOTS   = 100;
    static constexpr uint8_t DATA   = 0x11;
    static constexpr uint8_t POISON = 0xee;

    base_close()
    {
        memset(source.data, DATA, source.length);
        readable.fill(1);
    }

    /* As much as the endpoint takes without progress */
    void load(endpoint &on)
    {
        for (size_t at = 0; at < source.length; at += SLOT) {
            messages += start(on, AM_ZCOPY, source.span(at, SLOT), {});
            put_bytes += SLOT * start(on, PUT_ZCOPY,
                                      source.span(put_bytes, SLOT),
                                      writable.spot(put_bytes));
            start(on, (at % (2 * SLOT)) ? GET_BCOPY : GET_ZCOPY,
                  result.span(at + 8, SLOT - 8), readable.spot(at));
            adds += start(on, FETCH_ADD, result.span(at, 8), counter.spot());
        }

        REQUIRE((messages > 0) && (put_bytes > 0) && (adds > 0));
    }

    /* Returns how many operations were cancelled */
    size_t take_buffers_back()
    {
        size_t cancelled = 0;

        for (completion *each : m_started) {
            ucs_status_t status = each->wait();

            EXPECT_TRUE((status == UCS_OK) || (status == UCS_ERR_CANCELED))
                    << ucs_status_string(status);
            cancelled += (status == UCS_ERR_CANCELED);
        }

        memset(source.data, POISON, source.length);
        memset(result.data, POISON, result.length);
        return cancelled;
    }

    /* Once another endpoint has been through the flow, nothing more can come */
    void expect_buffers_untouched()
    {
        endpoint later(a, b.addr);

        later.send(0, 8);
        REQUIRE_OK(later.flush().wait());
        REQUIRE(progress_until([&] {
            return !b.inbox.empty() && (b.inbox.back().size() == 8);
        }));
        b.inbox.pop_back();
        progress_for(0.005);

        EXPECT_TRUE(result.is_all(POISON));
        EXPECT_EQ(nullptr, memchr(writable.data, POISON, writable.length));
        for (const std::string &each : b.inbox) {
            EXPECT_TRUE(each == std::string(SLOT, DATA));
        }
    }

    void expect_all_delivered()
    {
        EXPECT_TRUE(b.wait_for_messages(messages));
        EXPECT_EQ(nullptr, memchr(writable.data, 0, put_bytes));
        EXPECT_EQ(nullptr, memchr(writable.data, POISON, put_bytes));
        EXPECT_EQ(adds, counter.word());
    }

    void cancel_while_the_peer_is_stopped()
    {
        freeze stopped(b);

        load(ep);
        EXPECT_EQ(UCS_OK, ep.flush(UCT_FLUSH_FLAG_CANCEL).wait());
        EXPECT_GT(take_buffers_back(), 0u);
        ep.destroy();
        stopped.end();
        expect_buffers_untouched();
    }

    region &source   = a.map(SLOTS * SLOT);
    region &result   = a.map(SLOTS * SLOT);
    region &writable = b.map(SLOTS * SLOT);
    region &readable = b.map(SLOTS * SLOT);
    region &counter  = b.map(8);
    size_t messages  = 0;
    size_t put_bytes = 0;
    size_t adds      = 0;
    bool is_counted  = true; /* Whether operations get completions */

private:
    bool start(endpoint &on, op kind, local_span local, remote_spot remote)
    {
        if (!is_counted) {
            return on.try_post(kind, local, remote) != UCS_ERR_NO_RESOURCE;
        }

        completion &done = a.new_completion();
        if (done.posted(on.try_post(kind, local, remote, &done)).status ==
            UCS_ERR_NO_RESOURCE) {
            return false;
        }

        m_started.push_back(&done);
        return true;
    }

    std::vector<completion *> m_started;
};


TEST_F(base_close, a_flush_first_delivers_all)
{
    load(ep);
    REQUIRE_OK(ep.flush().wait());
    ep.destroy();
    EXPECT_EQ(0u, take_buffers_back());
    expect_buffers_untouched();
    expect_all_delivered();
}

TEST_F(base_close, cancel_does_not_wait_for_the_peer)
{
    exercise(a, ep, b);
    cancel_while_the_peer_is_stopped();
}

TEST_F(base_close, cancel_before_first_contact)
{
    cancel_while_the_peer_is_stopped();
}

TEST_F(base_close, cancel_in_mid_transfer)
{
    exercise(a, ep, b);
    load(ep);
    REQUIRE(progress_until([&] { return !b.inbox.empty(); }));
    EXPECT_EQ(UCS_OK, ep.flush(UCT_FLUSH_FLAG_CANCEL).wait());
    take_buffers_back();
    ep.destroy();
    expect_buffers_untouched();
    EXPECT_LE(counter.word(), adds);
}

TEST_F(base_close, cancel_spares_other_endpoints_to_the_peer)
{
    endpoint doomed(a, b.addr);
    region &mine   = a.map(256 * KB).fill(5);
    region &target = b.map(mine.length);
    freeze stopped(b);

    completion &put = ep.post(PUT_ZCOPY, mine.span(), target.spot());
    load(doomed);
    completion &flushed = ep.flush();
    EXPECT_EQ(UCS_OK, doomed.flush(UCT_FLUSH_FLAG_CANCEL).wait());
    take_buffers_back();
    stopped.end();

    EXPECT_EQ(UCS_OK, flushed.wait());
    EXPECT_EQ(UCS_OK, put.wait());
    EXPECT_TRUE(target.has(5));
    expect_buffers_untouched();
}

TEST_F(base_close, destroy_does_not_block_and_still_delivers)
{
    freeze stopped(b);

    load(ep);
    ep.destroy();
    take_buffers_back();
    stopped.end();
    expect_buffers_untouched();
    expect_all_delivered();
}

TEST_F(base_close, destroy_sends_the_burst_that_was_held)
{
    for (size_t i = 0; i < 1000; ++i) {
        ep.send(i, 16);
    }

    ep.destroy();
    take_messages(b, 1000, 16);
}

TEST_F(base_close, cancel_still_sends_the_messages_that_have_completed)
{
    size_t count;

    {
        freeze stopped(b);

        count = ep.saturate(16);
        EXPECT_EQ(UCS_OK, ep.flush(UCT_FLUSH_FLAG_CANCEL).wait());
        ep.destroy();
    }

    take_messages(b, count, 16);
    for (size_t i = 0; i < 10; ++i) {
        endpoint brief(a, b.addr);

        for (size_t number = 0; number < 500; ++number) {
            brief.send(number, 64);
        }

        EXPECT_EQ(UCS_OK, brief.flush(UCT_FLUSH_FLAG_CANCEL).wait());
        brief.destroy();
        take_messages(b, 500, 64);
    }
}

TEST_F(base_close, cancel_still_sends_completed_puts_and_atomics_among_them)
{
    for (size_t i = 0; i < 300; ++i) {
        ep.send(i, 64);
        ep.post(PUT_SHORT, source.span(0, 8), writable.spot(8 * i));
        ep.post(ADD, {}, counter.spot());
    }

    EXPECT_EQ(UCS_OK, ep.flush(UCT_FLUSH_FLAG_CANCEL).wait());
    ep.destroy();
    take_messages(b, 300, 64);
    EXPECT_TRUE(progress_until([&] { return counter.word() == 300; }));
    EXPECT_EQ(nullptr, memchr(writable.data, 0, 8ul * 300));
}

TEST_F(base_close, destroy_from_a_handler)
{
    endpoint back(b, a.addr);

    b.on_message = [&](const void *, size_t) {
        EXPECT_EQ(UCS_OK, back.try_send(0, 100));
        back.destroy();
    };
    ep.send(0, 8);
    take_messages(a, 1, 100);
}

TEST_F(base_close, the_interface_delivers_before_it_goes)
{
    load(ep);
    ep.destroy();
    take_buffers_back();
    a.close();
    expect_all_delivered();
}

TEST_F(base_close, the_interface_takes_its_endpoints_with_it)
{
    /* UCT promises no completion from an interface that is closed */
    is_counted = false;
    load(ep);
    a.close();
    take_buffers_back();
    expect_all_delivered();
}

TEST_F(base_close, the_interface_does_not_linger_for_a_peer_that_answers)
{
    exercise(a, ep, b);
    ep.destroy();

    double start = now();
    a.close();
    EXPECT_LT(now() - start, 0.9);
}

TEST_F(base_close, both_interfaces_at_once)
{
    node *both[] = {&a, &b};
    endpoint back(b, a.addr);

    exercise(a, ep, b);
    exercise(b, back, a);

    /* Nothing calls for progress again, so other threads may close them */
    a.is_asleep = true;
    b.is_asleep = true;
    in_threads(2, [&](unsigned index) {
        uct_iface_close(std::exchange(both[index]->iface, nullptr));
    });
    EXPECT_EQ(0u, logs::take({"efa"}));
}

} // namespace surface
