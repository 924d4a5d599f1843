/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include <uct/efa/proto/efa_region.h>

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

namespace {

class proto_region : public testing::Test {
protected:
    void SetUp() override
    {
        ASSERT_EQ(UCS_OK, uct_efa_regions_create(&regions));
        ASSERT_EQ(UCS_OK, uct_efa_regions_add(regions, &region));
    }

    void TearDown() override
    {
        uct_efa_regions_destroy(regions);
    }

    uct_efa_access_t check(uint64_t key, uint64_t address, uint64_t length,
                           unsigned right = UCT_EFA_RIGHT_PUT)
    {
        uct_efa_regions_lock(regions);
        auto result = uct_efa_regions_check(regions, key, address, length,
                                            right);
        uct_efa_regions_unlock(regions);
        return result;
    }

    static constexpr uint64_t KEY = 0x1122334455667788;

    const uct_efa_region_t region = {KEY, 1000, 100,
                                     UCT_EFA_RIGHT_PUT | UCT_EFA_RIGHT_GET};
    uct_efa_regions_t *regions    = nullptr;
};

} // namespace


TEST_F(proto_region, allows_its_range_and_no_more)
{
    EXPECT_EQ(UCT_EFA_ACCESS_OK, check(KEY, 1000, 100));
    EXPECT_EQ(UCT_EFA_ACCESS_OK, check(KEY, 1099, 1));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RANGE, check(KEY, 999, 2));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RANGE, check(KEY, 1000, 101));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RANGE, check(KEY, 1100, 1));
}

TEST_F(proto_region, refuses_a_range_that_wraps)
{
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RANGE, check(KEY, 1050, UINT64_MAX - 10));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RANGE, check(KEY, UINT64_MAX, 2));
}

TEST_F(proto_region, needs_every_bit_of_the_key)
{
    for (unsigned bit = 0; bit < 64; ++bit) {
        EXPECT_EQ(UCT_EFA_ACCESS_BAD_KEY, check(KEY ^ (1ul << bit), 1000, 1));
    }
}

TEST_F(proto_region, refuses_what_is_unmapped_and_keeps_the_rest)
{
    uct_efa_regions_unmap(regions, 900, 110);
    uct_efa_regions_unmap(regions, 1090, 100);
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_KEY, check(KEY, 1009, 1));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_KEY, check(KEY, 1010, 81));
    EXPECT_EQ(UCT_EFA_ACCESS_OK, check(KEY, 1010, 80));

    /* However many holes there are, none is forgotten */
    for (uint64_t address = 1020; address < 1060; address += 4) {
        uct_efa_regions_unmap(regions, address, 1);
    }

    for (uint64_t address = 1020; address < 1060; address += 4) {
        EXPECT_EQ(UCT_EFA_ACCESS_BAD_KEY, check(KEY, address, 1));
    }

    EXPECT_EQ(UCT_EFA_ACCESS_OK, check(KEY, 1060, 30));
}

TEST_F(proto_region, needs_the_right)
{
    EXPECT_EQ(UCT_EFA_ACCESS_OK, check(KEY, 1000, 8, UCT_EFA_RIGHT_GET));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RIGHTS,
              check(KEY, 1000, 8, UCT_EFA_RIGHT_ATOMIC));
}

TEST_F(proto_region, keeps_a_key_for_its_first_owner)
{
    const uct_efa_region_t other = {KEY, 5000, 100, UCT_EFA_RIGHT_PUT};

    EXPECT_EQ(UCS_ERR_ALREADY_EXISTS, uct_efa_regions_add(regions, &other));
    EXPECT_EQ(UCT_EFA_ACCESS_OK, check(KEY, 1000, 1));

    uct_efa_regions_remove(regions, &region);
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_KEY, check(KEY, 1000, 1));
    EXPECT_EQ(UCS_OK, uct_efa_regions_add(regions, &other));
    EXPECT_EQ(UCT_EFA_ACCESS_OK, check(KEY, 5000, 1));
}

TEST_F(proto_region, is_not_removed_during_an_access)
{
    std::atomic<bool> is_removed(false);

    uct_efa_regions_lock(regions);
    std::thread remover([&] {
        uct_efa_regions_remove(regions, &region);
        is_removed = true;
    });

    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_FALSE(is_removed);
    uct_efa_regions_unlock(regions);
    remover.join();
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_KEY, check(KEY, 1000, 1));
}
