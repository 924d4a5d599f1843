/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

#include <algorithm>
#include <atomic>

namespace surface {

class base_atomic : public pair_test {
protected:
    struct operation {
        uct_atomic_op_t opcode;
        bool is_fetch;
        uint64_t value;
        uint64_t compare;
    };

    static uint64_t outcome(const operation &what, uint64_t old)
    {
        switch (what.opcode) {
        case UCT_ATOMIC_OP_ADD:
            return old + what.value;
        case UCT_ATOMIC_OP_AND:
            return old & what.value;
        case UCT_ATOMIC_OP_OR:
            return old | what.value;
        case UCT_ATOMIC_OP_XOR:
            return old ^ what.value;
        case UCT_ATOMIC_OP_SWAP:
            return what.value;
        default:
            return (old == what.compare) ? what.value : old;
        }
    }

    ucs_status_t try_32(const operation &what, remote_spot at, void *result,
                        completion &done)
    {
        if (what.opcode == UCT_ATOMIC_OP_CSWAP) {
            return uct_ep_atomic_cswap32(ep.ep, what.compare, what.value,
                                         at.address, at.rkey,
                                         (uint32_t *)result, &done);
        }

        return what.is_fetch ?
                       uct_ep_atomic32_fetch(ep.ep, what.opcode, what.value,
                                             (uint32_t *)result, at.address,
                                             at.rkey, &done) :
                       uct_ep_atomic32_post(ep.ep, what.opcode, what.value,
                                            at.address, at.rkey);
    }

    ucs_status_t try_64(const operation &what, remote_spot at, void *result,
                        completion &done)
    {
        if (what.opcode == UCT_ATOMIC_OP_CSWAP) {
            return uct_ep_atomic_cswap64(ep.ep, what.compare, what.value,
                                         at.address, at.rkey,
                                         (uint64_t *)result, &done);
        }

        return what.is_fetch ?
                       uct_ep_atomic64_fetch(ep.ep, what.opcode, what.value,
                                             (uint64_t *)result, at.address,
                                             at.rkey, &done) :
                       uct_ep_atomic64_post(ep.ep, what.opcode, what.value,
                                            at.address, at.rkey);
    }

    /* Both regions are just as wide as the operand, so the guards see a spill */
    void
    apply(const operation &what, uint64_t old, region &target, region &result)
    {
        const size_t width = target.length;
        uint64_t expected  = outcome(what, old);
        completion &done   = a.new_completion();

        memcpy(target.data, &old, width);
        done.posted(retry([&] {
            return (width == 4) ?
                           try_32(what, target.spot(), result.data, done) :
                           try_64(what, target.spot(), result.data, done);
        }));
        REQUIRE_OK(done.wait());
        if (what.is_fetch) {
            EXPECT_EQ(0, memcmp(result.data, &old, width)) << what.opcode;
        } else {
            REQUIRE_OK(ep.flush().wait());
        }

        EXPECT_EQ(0, memcmp(target.data, &expected, width)) << what.opcode;
        EXPECT_TRUE(target.has_guards() && result.has_guards());
    }

    void every_operation(size_t width)
    {
        const uint64_t top = 1ul << ((8 * width) - 1);
        region &target     = b.map(width);
        region &result     = a.map(width);
        uint64_t values[]  = {0, 0, 0, UINT64_MAX, top};

        memcpy(values, pattern(0), 2 * sizeof(uint64_t));
        for (uint64_t old : values) {
            for (uint64_t value : values) {
                for (auto opcode : {UCT_ATOMIC_OP_ADD, UCT_ATOMIC_OP_AND,
                                    UCT_ATOMIC_OP_OR, UCT_ATOMIC_OP_XOR}) {
                    apply({opcode, false, value, 0}, old, target, result);
                    apply({opcode, true, value, 0}, old, target, result);
                }

                apply({UCT_ATOMIC_OP_SWAP, true, value, 0}, old, target,
                      result);
                for (uint64_t compare : {old, old ^ 1, old ^ top}) {
                    apply({UCT_ATOMIC_OP_CSWAP, true, value, compare}, old,
                          target, result);
                }
            }
        }
    }
};


TEST_F(base_atomic, every_operation_on_32_bits)
{
    every_operation(4);
}

TEST_F(base_atomic, every_operation_on_64_bits)
{
    every_operation(8);
}

TEST_F(base_atomic, two_initiators_fetch_each_value_once)
{
    const size_t count = 2000;
    node c;
    endpoint other(c, b.addr);
    region &counter = b.map(8);
    std::vector<uint64_t> seen(count);

    for (size_t i = 0; i < count; ++i) {
        ((i % 2) ? ep : other)
                .post(FETCH_ADD, {&seen[i], 8, nullptr}, counter.spot());
    }

    REQUIRE_OK(ep.flush().wait());
    REQUIRE_OK(other.flush().wait());
    std::sort(seen.begin(), seen.end());
    for (size_t i = 0; i < count; ++i) {
        ASSERT_EQ(i, seen[i]);
    }
}

TEST_F(base_atomic, atomic_against_the_targets_cpu)
{
    const size_t count = 5000;
    region &target     = b.map(16);
    auto *wide         = (uint64_t *)target.data;
    auto *narrow       = (uint32_t *)(wide + 1);
    std::atomic<bool> is_done(false);
    uint64_t local_adds = 0;

    in_threads(2, [&](unsigned index) {
        if (index == 0) {
            for (double end = now() + PATIENCE; !is_done && (now() < end);) {
                for (size_t i = 0; i < 1000; ++i, ++local_adds) {
                    __atomic_fetch_add(wide, 1, __ATOMIC_SEQ_CST);
                    __atomic_fetch_add(narrow, 1, __ATOMIC_SEQ_CST);
                }
            }

            return;
        }

        node c;
        endpoint remote(c, b.addr);
        for (size_t i = 0; i < count; ++i) {
            remote.post(ADD, {}, target.spot());
            REQUIRE_OK(retry([&] {
                return uct_ep_atomic32_post(remote.ep, UCT_ATOMIC_OP_ADD, 1,
                                            (uintptr_t)narrow,
                                            target.spot().rkey);
            }));
        }

        REQUIRE_OK(remote.flush().wait());
        is_done = true;
    });

    EXPECT_EQ(local_adds + count, *wide);
    EXPECT_EQ((uint32_t)(local_adds + count), *narrow);
}

} // namespace surface
