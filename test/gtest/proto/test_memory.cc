/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* A receiver that runs out of memory */

#include "proto_test.h"

using namespace sim;

namespace {

class proto_memory : public proto_test {
protected:
    proto_memory()
    {
        establish();
    }

    void TearDown() override
    {
        EXPECT_GT(b.device.stats.drop_no_memory, 0u);
        proto_test::TearDown();
    }
};

using proto_memory_reliable = proto_memory;

} // namespace

/* No flush follows, so nothing from the sender makes up for a drop */
TEST_P(proto_memory, loses_no_message_that_is_in_order)
{
    b.starve(WHILE);
    post_many(ab, {AM_BCOPY, 5000}, 7);
    site.settle();
    EXPECT_EQ(8u, ab.received);
}

TEST_P(proto_memory, loses_no_message_that_is_early)
{
    b.starve(WHILE);
    lose(a, UCT_EFA_PKT_AM);
    post_many(ab, {AM_BCOPY, 1000}, 7);
    site.settle();
    EXPECT_EQ(8u, ab.received);
}

TEST_P(proto_memory, goes_on_with_a_held_packet_when_memory_is_back)
{
    /* Only the buffer for the whole message is missing */
    b.starve(WHILE, UCS_BIT(UCT_EFA_POOL_COUNT - 1));
    lose(a, UCT_EFA_PKT_AM);
    ab.post({AM_BCOPY, 1000});
    ab.post({AM_BCOPY, 20000});
    site.settle();
    EXPECT_EQ(3u, ab.received);
}

TEST_P(proto_memory_reliable, fails_both_ends_if_memory_stays_away)
{
    channel &ba = *b.outgoing.front();

    ab.may_be_refused = true;
    ba.may_be_refused = true;
    b.starve(TIMEOUT * 3 / 4);
    ab.post({AM_BCOPY, 5000});
    site.settle();
    EXPECT_TRUE(ab.has_failed && ab.failure.is_data_lost);
    EXPECT_EQ(UCS_ERR_NO_MEMORY, ba.failure_status);

    channel &later = *site.connect(a, b);
    later.post({AM_BCOPY, 5000});
    site.settle();
    EXPECT_EQ(1u, later.received);
}

SIM_TEST_SUITE(proto_memory, model::UDP, model::SRD);
SIM_TEST_SUITE(proto_memory_reliable, model::SRD);
