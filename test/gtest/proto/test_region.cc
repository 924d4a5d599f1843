/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include <uct/efa/mem/efa_region.h>

#include <common/test_seed.h>
#include <gtest/gtest.h>

#include <atomic>
#include <random>
#include <set>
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

    void unmap(uint64_t address, uint64_t length)
    {
        for (auto mark : {UCT_EFA_PAGE_DISTURBED, UCT_EFA_PAGE_UNMAPPED}) {
            uct_efa_regions_mark(regions, {address, address + length}, mark);
        }
    }

    static constexpr uint64_t PAGE = UCT_EFA_PAGE_SIZE;
    static constexpr uint64_t KEY  = 0x1122334455667788;

    const uct_efa_region_t region = {KEY, 1000,
                                     100, UCT_EFA_RIGHT_PUT | UCT_EFA_RIGHT_GET,
                                     0,   0,
                                     0};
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

TEST_F(proto_region, reaches_its_neighbours_only_if_told_to)
{
    const uct_efa_region_t others[] = {
            {1, 900, 100, UCT_EFA_RIGHT_PUT, 0, 0, 0},
            {2, 1100, 100, UCT_EFA_RIGHT_PUT, 0, 0, 0},
            {3, 1200, 100, UCT_EFA_RIGHT_PUT, 0, 0, 0},
            {4, 1301, 100, UCT_EFA_RIGHT_PUT, 0, 0, 0}};

    for (const uct_efa_region_t &each : others) {
        ASSERT_EQ(UCS_OK, uct_efa_regions_add(regions, &each));
    }

    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RANGE, check(KEY, 1000, 101));
    uct_efa_regions_join_neighbours(regions);
    EXPECT_EQ(UCT_EFA_ACCESS_OK, check(KEY, 1050, 250));
    EXPECT_EQ(UCT_EFA_ACCESS_OK, check(KEY, 1250, 10));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RANGE, check(KEY, 999, 2));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RANGE, check(KEY, 1050, 251));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RANGE, check(KEY, 1310, 1));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RANGE, check(KEY, 1050, UINT64_MAX));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RIGHTS,
              uct_efa_regions_check(regions, KEY, 1100, 1, UCT_EFA_RIGHT_GET));

    uct_efa_regions_remove(regions, &others[1]);
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RANGE, check(KEY, 1250, 10));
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

/* Regions overlap, come and go, and each remembers just its own holes */
TEST_F(proto_region, refuses_what_is_unmapped_and_keeps_the_rest)
{
    struct model {
        uct_efa_region_t region;
        std::set<uint64_t> holes;
    };

    std::mt19937_64 random(efa_test::seed());
    std::vector<model> models;
    unsigned refusals = 0;

    for (uint64_t round = 1; round <= 20000; ++round) {
        uint64_t start = random() % (5000 * PAGE);
        uint64_t size  = 1 + (random() % (PAGE << (random() % 10)));

        models.push_back(
                {{round, start, size, UCT_EFA_RIGHT_PUT, 0, 0, 0}, {}});
        ASSERT_EQ(UCS_OK, uct_efa_regions_add(regions, &models.back().region));
        if (models.size() > 100) {
            std::swap(models[random() % models.size()], models.back());
            uct_efa_regions_remove(regions, &models.back().region);
            models.pop_back();
        }

        uint64_t hole = random() % 5000, pages = 1 + (random() % 3);
        unmap(hole * PAGE, pages * PAGE);
        for (model &each : models) {
            for (uint64_t page = hole; page < (hole + pages); ++page) {
                if (((page + 1) * PAGE > each.region.address) &&
                    (page * PAGE < each.region.address + each.region.length)) {
                    each.holes.insert(page);
                }
            }
        }

        const auto &[target, holes] = models[random() % models.size()];
        uint64_t offset             = random() % target.length;
        uint64_t length             = 1 + (random() % (target.length - offset));
        uint64_t from               = target.address + offset;
        bool has_hole               = holes.lower_bound(from / PAGE) !=
                        holes.upper_bound((from + length - 1) / PAGE);

        ASSERT_EQ(has_hole ? UCT_EFA_ACCESS_BAD_KEY : UCT_EFA_ACCESS_OK,
                  check(target.key, from, length));
        refusals += has_hole;
    }

    EXPECT_GT(refusals, 1000u);
    EXPECT_LT(refusals, 19000u);
}

TEST_F(proto_region, asks_the_system_seldom)
{
    const uct_efa_region_t large = {1, PAGE, 1000 * PAGE, UCT_EFA_RIGHT_PUT, 0,
                                    0, 0};
    unsigned questions           = 0;

    uct_efa_regions_set_probe(
            regions,
            [](void *count, uct_efa_probe_t *) {
                ++*(unsigned *)count;
                return 1;
            },
            &questions);
    ASSERT_EQ(UCS_OK, uct_efa_regions_add(regions, &large));
    EXPECT_EQ(0u, questions);

    unmap(1000 * PAGE, PAGE);
    for (uint64_t page = 1; page < 1000; ++page) {
        EXPECT_EQ(UCT_EFA_ACCESS_OK, check(1, page * PAGE, 8));
    }

    EXPECT_EQ(1u, questions);
}

TEST_F(proto_region, may_cover_all_addresses)
{
    const uct_efa_region_t all = {1, 0, UINT64_MAX, UCT_EFA_RIGHT_PUT, 0, 0, 0};

    uct_efa_regions_set_probe(
            regions,
            [](void *, uct_efa_probe_t *probe) -> int {
                return probe->access.start >= PAGE;
            },
            nullptr);
    ASSERT_EQ(UCS_OK, uct_efa_regions_add(regions, &all));
    unmap(0, PAGE);
    EXPECT_EQ(UCT_EFA_ACCESS_OK, check(1, PAGE, 8));
    EXPECT_NE(UCT_EFA_ACCESS_OK, check(1, 0, 8));
}

TEST_F(proto_region, needs_the_right)
{
    EXPECT_EQ(UCT_EFA_ACCESS_OK, check(KEY, 1000, 8, UCT_EFA_RIGHT_GET));
    EXPECT_EQ(UCT_EFA_ACCESS_BAD_RIGHTS,
              check(KEY, 1000, 8, UCT_EFA_RIGHT_ATOMIC));
}

TEST_F(proto_region, keeps_a_key_for_its_first_owner)
{
    const uct_efa_region_t other = {KEY, 5000, 100, UCT_EFA_RIGHT_PUT, 0, 0, 0};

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
