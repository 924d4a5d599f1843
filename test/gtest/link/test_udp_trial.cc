/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The choice between an ordinary send and a splice */

#include <uct/efa/link/efa_udp_trial.h>

#include <gtest/gtest.h>

namespace {

class link_udp_trial : public testing::Test {
protected:
    static constexpr size_t BURST = 64 * UCS_KBYTE;
    static constexpr size_t LAP   = UCT_EFA_UDP_TRIAL_LAP / BURST;

    link_udp_trial()
    {
        uct_efa_udp_trial_init(&trial);
    }

    /** The percentage spliced, when a burst takes so many microseconds. */
    size_t run(size_t laps, uint64_t plain, uint64_t spliced)
    {
        size_t count = 0;

        for (size_t i = 0; i < (laps * LAP); ++i) {
            count += trial.is_splicing;
            uct_efa_udp_trial_add(&trial, BURST,
                                  (trial.is_splicing ? spliced : plain) *
                                          UCT_EFA_USEC);
        }

        return count * 100 / (laps * LAP);
    }

    uct_efa_udp_trial_t trial;
};

} // namespace


TEST_F(link_udp_trial, splices_soon_where_that_is_cheaper)
{
    EXPECT_EQ(0u, run(1, 20, 10));
    EXPECT_EQ(100u, run(10, 20, 10));
    EXPECT_GE(run(2000, 20, 10), 99u);
}

TEST_F(link_udp_trial, does_not_splice_for_a_small_gain)
{
    EXPECT_EQ(0u, run(2000, 20, 18));
}

TEST_F(link_udp_trial, follows_a_change_either_way)
{
    run(2000, 10, 20);
    run(UCT_EFA_UDP_TRIAL_MAX_PAUSE + 2, 20, 10);
    EXPECT_GE(run(500, 20, 10), 98u);
    run(UCT_EFA_UDP_TRIAL_MAX_PAUSE + 2, 10, 20);
    EXPECT_LE(run(500, 10, 20), 1u);
}

TEST_F(link_udp_trial, is_not_misled_by_a_lost_time_slice)
{
    run(1, 20, 10);
    ASSERT_TRUE(trial.is_splicing);
    uct_efa_udp_trial_add(&trial, BURST, 10 * UCT_EFA_MSEC);
    EXPECT_EQ(100u, run(10, 20, 10));
}
