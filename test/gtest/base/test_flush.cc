/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

namespace surface {

using base_flush = pair_test;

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
                &ep.post(AM_ZCOPY, local.span(0, a.max_length(AM_ZCOPY))),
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


} // namespace surface
