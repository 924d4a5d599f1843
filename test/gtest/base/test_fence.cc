/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

namespace surface {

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
