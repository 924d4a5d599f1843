/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* The order among a channel's accesses. The simulator's model checks the data of
 * each read, and what the window holds in the end. */

#include "proto_test.h"

#include <cstring>

using namespace sim;

namespace {

host_config with_rdma()
{
    host_config config;

    config.link.rdma = UCT_EFA_LINK_FLAG_RDMA_READ |
                       UCT_EFA_LINK_FLAG_RDMA_WRITE;
    return config;
}

request at(size_t offset, op_kind kind, size_t length, bool is_native = false)
{
    request req = {kind, length};

    req.is_registered = is_native;
    req.offset        = offset;
    return req;
}

class proto_order : public proto_test {
protected:
    proto_order() : proto_test(with_rdma())
    {
        establish();
    }

    /** Whether the target has what a put in the window has sent. */
    bool has_landed(const operation &put)
    {
        return memcmp(ab.shared().memory.data() + *put.req.offset,
                      content(put.id), put.req.length) == 0;
    }

    uint64_t first_word()
    {
        uint64_t word;

        memcpy(&word, ab.shared().memory.data(), sizeof(word));
        return word;
    }
};

} // namespace

TEST_P(proto_order, holds_for_each_pair_of_accesses_that_overlap)
{
    const request ways[] = {
            at(1000, PUT_SHORT, 100),   at(500, PUT_BCOPY, 5000),
            at(1020, PUT_ZCOPY, 20000), at(0, PUT_ZCOPY, 20000, true),
            at(1024, GET_BCOPY, 8),     at(900, GET_BCOPY, 3000),
            at(7, GET_ZCOPY, 40000),    at(1001, GET_ZCOPY, 20000, true),
            at(1024, ATOMIC_POST, 8),   at(1028, ATOMIC_FETCH, 4)};
    fault_config &faults = site.network->faults;

    faults.delay   = 50;
    faults.loss    = 10;
    faults.unknown = 10;
    for (unsigned round = 0; round < 5; ++round) {
        for (const request &first : ways) {
            for (const request &second : ways) {
                ab.post(first);
                ab.post(second);
                ab.post({FLUSH});
                site.settle();
                ASSERT_EQ("", site.home.failure());
                ASSERT_TRUE(ab.shared().is_right());
            }
        }
    }

    EXPECT_GT(b.device.stats.tx_resends, 0u);
}

TEST_P(proto_order, lets_other_bytes_pass_a_put_that_waits)
{
    lose(b, UCT_EFA_PKT_REPLY, UINT32_MAX);
    operation *get     = ab.post(at(0, GET_BCOPY, 100));
    operation *waiting = ab.post(at(99, PUT_ZCOPY, 100));
    operation *small   = ab.post(at(199, PUT_SHORT, 8));
    operation *large   = ab.post(at(300, PUT_ZCOPY, 20000, true));

    ab.post(at(30000, GET_BCOPY, 100));
    site.run_for(WHILE);
    EXPECT_FALSE(has_landed(*waiting));
    EXPECT_TRUE(has_landed(*small));
    EXPECT_TRUE(has_landed(*large));
    EXPECT_EQ(2u, uct_efa_core_answer_count(b.core));

    is_lost = nullptr;
    site.settle();
    EXPECT_EQ(UCS_OK, get->status);
    EXPECT_TRUE(has_landed(*waiting));
}

TEST_P(proto_order, lets_packed_puts_around_a_get_go)
{
    lose(b, UCT_EFA_PKT_REPLY, UINT32_MAX);
    ab.post(at(100, GET_BCOPY, 100));
    operation *below = ab.post(at(92, PUT_SHORT, 8));
    operation *above = ab.post(at(200, PUT_SHORT, 8));

    site.run_for(WHILE);
    /* One packet has both, however often it is sent */
    for (const auto &each : sent_by(a, UCT_EFA_PKT_PUT)) {
        EXPECT_EQ(sizeof(uct_efa_hdr_t) + (2 * (sizeof(uct_efa_rma_t) + 8)),
                  each.size());
    }

    EXPECT_TRUE(has_landed(*below));
    EXPECT_TRUE(has_landed(*above));
}

TEST_P(proto_order, keeps_a_message_and_an_atomic_behind_a_put_that_waits)
{
    size_t received = ab.received;

    lose(b, UCT_EFA_PKT_REPLY, UINT32_MAX);
    ab.post(at(0, GET_BCOPY, 100));
    ab.post(at(0, PUT_SHORT, 100));
    ab.post({AM_SHORT, 8});
    ab.post(at(1000, ATOMIC_POST, 8));

    site.run_for(WHILE);
    EXPECT_EQ(received, ab.received);
    EXPECT_EQ(0u, uct_efa_core_write_count(b.core));
}

/* Whoever takes the lock next may change the bytes that the get is to read */
TEST_P(proto_order, keeps_a_swap_behind_a_get_of_other_bytes_but_not_an_add)
{
    request swap = at(1000, ATOMIC_FETCH, 8);

    swap.opcode = UCT_EFA_ATOMIC_SWAP;
    lose(b, UCT_EFA_PKT_REPLY, UINT32_MAX);
    ab.post(at(0, GET_BCOPY, 100));
    ab.post(at(2000, ATOMIC_POST, 8));
    ab.post(swap);
    site.run_for(WHILE);
    EXPECT_EQ(1u, uct_efa_core_write_count(b.core));

    is_lost = nullptr;
    site.settle();
    EXPECT_EQ(2u, uct_efa_core_write_count(b.core));
}

TEST_P(proto_order, applies_an_atomic_after_the_puts_before_it)
{
    site.network->faults.delay = 50;
    for (unsigned round = 0; round < 50; ++round) {
        operation *put  = ab.post({PUT_ZCOPY, 5000});
        uint64_t before = first_word();

        ab.post(at(0, ATOMIC_POST, 8));
        while (first_word() == before) {
            ASSERT_TRUE(site.home.step(UCT_EFA_NEVER));
        }

        ASSERT_TRUE(put->may_have_landed());
    }
}

TEST_P(proto_order, delivers_a_message_after_the_puts_before_it)
{
    site.network->faults.delay = 50;
    for (unsigned round = 0; round < 50; ++round) {
        operation *put  = ab.post({PUT_ZCOPY, 50000});
        size_t received = ab.received;

        ab.post({AM_SHORT, 8});
        while (ab.received == received) {
            ASSERT_TRUE(site.home.step(UCT_EFA_NEVER));
        }

        ASSERT_TRUE(put->may_have_landed());
    }
}

/* As when a lock that lives here is released after a put, and the peer polls it */
TEST_P(proto_order, answers_an_atomic_after_the_puts_before_it)
{
    channel &ba = *b.outgoing.front();

    site.network->faults.delay = 50;
    for (unsigned round = 0; round < 50; ++round) {
        request req = {PUT_ZCOPY, 400000};

        req.is_registered = (round % 2) == 0;
        operation *put    = ab.post(req);
        operation *add    = ba.post({ATOMIC_FETCH, 8});

        while (add->awaits_completion() && site.home.step(UCT_EFA_NEVER)) {
        }

        ASSERT_TRUE(put->may_have_landed());
        site.settle();
    }
}

TEST_P(proto_order, resends_what_a_short_get_first_read)
{
    lose(b, UCT_EFA_PKT_REPLY, UINT32_MAX);
    operation *get = ab.post(at(0, GET_ZCOPY, 33 << 10));

    site.run_for(WHILE);
    uint8_t &byte = *ab.shared().memory.data();

    byte    = ~byte;
    is_lost = nullptr;
    site.settle();
    byte = ~byte;
    EXPECT_EQ(UCS_OK, get->status);
}

SIM_TEST_SUITE(proto_order, model::UDP, model::SRD);
