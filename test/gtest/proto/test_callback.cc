/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* An owner that stays in a callback, while its core is served */

#include "proto_test.h"

using namespace sim;

using proto_callback = proto_test;

TEST_P(proto_callback, a_handler_may_outlast_the_timeout)
{
    establish();
    b.dawdle(3 * TIMEOUT);
    ab.post({AM_SHORT, 100});
    site.home.after(SEC, [&] { post_many(ab, {AM_BCOPY, 3000}, 2000); });
    site.settle();
    EXPECT_EQ(1u, site.counts()["long callback"]);
    EXPECT_EQ(2002u, ab.received);
}

TEST_P(proto_callback, a_pack_stays_whole_and_in_order)
{
    establish();
    b.dawdle(SEC);
    uct_efa_chan_set_burst(ab.handle, 1);
    post_many(ab, {AM_APPEND, 9}, 1000);
    site.settle();
    EXPECT_EQ(1001u, ab.received);
}

TEST_P(proto_callback, a_new_peer_is_served_meanwhile)
{
    host &c     = site.add_host(2);
    channel &cb = *site.connect(c, b);
    operation *get;

    b.dawdle(3 * TIMEOUT);
    ab.post({AM_SHORT, 100});
    site.home.after(SEC, [&] { get = cb.post({GET_ZCOPY, 10000}); });
    site.home.after(2 * SEC, [&] {
        EXPECT_TRUE(b.is_in_long_callback());
        EXPECT_EQ(UCS_OK, get->status);
    });
    site.settle();
}

SIM_TEST_SUITE(proto_callback, model::UDP, model::SRD);
