/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

namespace surface {

using base_completion = pair_test;
using base_flush      = pair_test;

TEST_F(base_completion, one_counts_many_operations)
{
    region &local    = a.map(64 * KB).fill(1);
    region &result   = a.map(64 * KB);
    region &remote   = b.map(64 * KB);
    region &counter  = b.map(8);
    completion &done = a.new_completion();

    /* The count that it starts with is the last operation's */
    done.count += 80;
    for (size_t i = 0; i < 20; ++i) {
        for (op kind : {AM_ZCOPY, PUT_ZCOPY, GET_ZCOPY, FETCH_ADD}) {
            ucs_status_t status = retry([&] {
                return ep.try_post(
                        kind, ((kind < GET_BCOPY) ? local : result).span(),
                        ((kind == FETCH_ADD) ? counter : remote).spot(), &done);
            });

            REQUIRE(!UCS_STATUS_IS_ERR(status));
            done.count -= (status == UCS_OK);
        }
    }

    REQUIRE_OK(ep.flush().wait());
    EXPECT_EQ(1, done.count);
    EXPECT_EQ(0u, done.calls);
    done.posted(ep.try_post(GET_ZCOPY, result.span(), remote.spot(), &done));
    EXPECT_EQ(UCS_OK, done.wait());
}

TEST_F(base_completion, may_be_left_out)
{
    region &source = a.map(60 * KB).fill(0);
    region &copy   = a.map(source.length);
    region &remote = b.map(source.length);
    region &other  = b.map(source.length).fill(2);

    retry([&] { return ep.try_post(AM_ZCOPY, source.span()); });
    retry([&] { return ep.try_post(PUT_ZCOPY, source.span(), remote.spot()); });
    retry([&] { return ep.try_post(GET_ZCOPY, copy.span(), other.spot()); });
    REQUIRE(progress_until(
            [&] { return uct_ep_flush(ep.ep, 0, nullptr) == UCS_OK; }));
    EXPECT_TRUE(remote.has(0) && copy.has(2));
    take_messages(b, 1, source.length);
}

TEST_F(base_completion, frees_the_buffer_of_a_message)
{
    region &source = a.map(50 * KB);

    for (size_t i = 0; i < 100; ++i) {
        REQUIRE_OK(ep.post(AM_ZCOPY, source.fill(i).span()).wait());
    }

    take_messages(b, 100, source.length);
}

TEST_F(base_completion, may_post_the_next_operation)
{
    struct chain : uct_completion_t {
        std::function<void()> next;
    } link          = {};
    region &counter = b.map(8);
    region &result  = a.map(8);
    size_t rounds   = 0;

    link.func = [](uct_completion_t *self) {
        static_cast<chain *>(self)->next();
    };
    link.next = [&] {
        if (rounds++ < 200) {
            link.count = 1;
            EXPECT_EQ(UCS_INPROGRESS, ep.try_post(FETCH_ADD, result.span(),
                                                  counter.spot(), &link));
        }
    };

    link.next();
    EXPECT_TRUE(progress_until([&] { return rounds > 200; }));
    EXPECT_EQ(199u, result.word());
}

TEST_F(base_flush, is_done_at_once_when_idle)
{
    EXPECT_EQ(UCS_OK, uct_ep_flush(ep.ep, 0, nullptr));
    EXPECT_EQ(UCS_OK, uct_iface_flush(a.iface, 0, nullptr));
    EXPECT_EQ(0u, a.stats().tx_packets);

    exercise(a, ep, b);
    EXPECT_EQ(UCS_OK, uct_ep_flush(ep.ep, 0, nullptr));
    EXPECT_EQ(UCS_OK, uct_iface_flush(a.iface, 0, nullptr));
}

TEST_F(base_flush, waits_for_the_target_itself)
{
    region &local  = a.map(8);
    region &remote = b.map(8);

    exercise(a, ep, b);
    for (op kind :
         {AM_SHORT, PUT_SHORT, PUT_BCOPY, GET_BCOPY, ADD, FETCH_ADD}) {
        freeze stopped(b);
        ep.post(kind, local.span(), remote.spot());
        completion &flushed = ep.flush();

        progress_for(0.01);
        EXPECT_EQ(0u, flushed.calls) << name_of(kind);
        EXPECT_EQ(UCS_INPROGRESS, uct_iface_flush(a.iface, 0, nullptr));
        stopped.end();
        EXPECT_EQ(UCS_OK, flushed.wait());
    }
}

TEST_F(base_flush, ends_after_every_earlier_completion)
{
    region &local  = a.map(MB);
    region &remote = b.map(MB);

    for (size_t round = 0; round < 10; ++round) {
        completion *earlier[] = {
                &ep.post(GET_ZCOPY, local.span(), remote.spot()),
                &ep.post(AM_ZCOPY, local.span(0, 60 * KB)),
                &ep.post(PUT_ZCOPY, local.span(), remote.spot()), &ep.flush(),
                &ep.post(GET_BCOPY, local.span(0, 100), remote.spot())};

        REQUIRE_OK((round % 2) ? a.flush() : ep.flush().wait());
        for (const completion *each : earlier) {
            EXPECT_EQ(1u, each->calls);
        }
    }
}

TEST_F(base_flush, is_not_held_up_by_later_traffic)
{
    region &source = a.map(MB).fill(1);
    region &target = b.map(MB);

    b.on_message = [](const void *, size_t) {};
    ep.post(PUT_ZCOPY, source.span(), target.spot());
    completion &flushed = ep.flush();
    EXPECT_TRUE(progress_until([&] {
        while (ep.try_send(0, 4 * KB) == UCS_OK) {
        }

        return flushed.calls > 0;
    }));
    EXPECT_TRUE(target.has(1));
    REQUIRE_OK(ep.flush().wait());
}

TEST_F(base_flush, of_an_endpoint_ignores_other_peers)
{
    node c;
    endpoint other(a, c.addr);
    freeze stopped(c);

    other.send(0, 8);
    ep.send(0, 8);
    EXPECT_EQ(UCS_OK, ep.flush().wait());
    stopped.end();
    take_messages(c, 1, 8);
}

TEST_F(base_flush, of_the_interface_covers_every_peer)
{
    node c;
    endpoint other(a, c.addr);
    region &source      = a.map(60 * KB).fill(1);
    region &at_b        = b.map(source.length);
    region &at_c        = c.map(source.length);
    completion &flushed = a.new_completion();
    freeze stopped(c);

    ep.post(PUT_BCOPY, source.span(), at_b.spot());
    other.post(PUT_BCOPY, source.span(), at_c.spot());
    flushed.posted(uct_iface_flush(a.iface, 0, &flushed));
    REQUIRE_OK(ep.flush().wait());
    EXPECT_EQ(0u, flushed.calls);

    stopped.end();
    EXPECT_EQ(UCS_OK, flushed.wait());
    EXPECT_TRUE(at_b.has(1) && at_c.has(1));
}


/* The first operation is long and the second short, so that it would overtake */
class base_fence : public pair_test {
protected:
    static constexpr size_t LENGTH = 512 * KB;
    static constexpr size_t LAST   = LENGTH - 8;

    /* With the fence of the endpoint, and of the interface, in turn */
    void each_round(const std::function<void(size_t)> &body)
    {
        for (m_round = 0; m_round < 20; ++m_round) {
            body(m_round);
            REQUIRE_OK(ep.flush().wait());
        }
    }

    void fence()
    {
        REQUIRE_OK((m_round % 2) ? uct_iface_fence(a.iface, 0) :
                                   uct_ep_fence(ep.ep, 0));
    }

    region &local  = a.map(LENGTH);
    region &small  = a.map(8);
    region &remote = b.map(LENGTH);

private:
    size_t m_round = 0;
};


TEST_F(base_fence, a_message_waits_for_a_put)
{
    each_round([&](size_t round) {
        bool has_come = false;

        b.on_message = [&](const void *, size_t) {
            EXPECT_TRUE(remote.has(round));
            has_come = true;
        };
        ep.post(PUT_ZCOPY, local.fill(round).span(), remote.spot());
        fence();
        ep.send(0, 8);
        REQUIRE(progress_until([&] { return has_come; }));
    });
}

TEST_F(base_fence, a_put_waits_for_a_put)
{
    each_round([&](size_t round) {
        ep.post(PUT_ZCOPY, local.fill(round).span(), remote.spot());
        fence();
        ep.post((round & 2) ? PUT_SHORT : PUT_ZCOPY, small.fill(99).span(),
                remote.spot(LAST));
        REQUIRE_OK(ep.flush().wait());
        EXPECT_EQ(small.word(), remote.word(LAST / 8));
    });
}

TEST_F(base_fence, a_read_waits_for_a_put)
{
    const op reads[] = {GET_BCOPY, GET_ZCOPY, FETCH_ADD};

    each_round([&](size_t round) {
        ep.post(PUT_ZCOPY, local.fill(round).span(), remote.spot());
        fence();
        REQUIRE_OK(ep.post(reads[round % 3], small.span(), remote.spot(LAST))
                           .wait());
        EXPECT_EQ(local.word(LAST / 8), small.word());
    });
}

TEST_F(base_fence, a_write_waits_for_a_get)
{
    const op writes[] = {PUT_SHORT, PUT_ZCOPY, ADD};

    each_round([&](size_t round) {
        completion &got = ep.post(GET_ZCOPY, local.span(),
                                  remote.fill(round).spot());
        fence();
        ep.post(writes[round % 3], small.span(), remote.spot(LAST));
        REQUIRE_OK(got.wait());
        EXPECT_TRUE(local.has(round));
    });
}

TEST_F(base_fence, a_get_waits_for_copied_puts_and_atomics)
{
    each_round([&](size_t round) {
        ep.post(PUT_SHORT, {&round, 8, nullptr}, remote.spot());
        fence();
        ep.post(ADD, {}, remote.spot());
        fence();
        REQUIRE_OK(ep.post(GET_ZCOPY, small.span(), remote.spot()).wait());
        EXPECT_EQ(round + 1, small.word());
    });
}

TEST_F(base_fence, a_run_of_fenced_puts_leaves_the_last)
{
    for (uint64_t value = 1; value <= 500; ++value) {
        ep.post(PUT_SHORT, {&value, 8, nullptr}, remote.spot());
        fence();
    }

    REQUIRE_OK(ep.flush().wait());
    EXPECT_EQ(500u, remote.word());
}

} // namespace surface
