/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Which way GPU memory takes through the core, and how its failures end. The CPU
 * faults on that memory. proto_schedules.srd_with_gpus covers the rest. */

#include "proto_test.h"

#include <base/support.h>

using namespace sim;
namespace logs = surface::logs;

namespace {

constexpr size_t LONG = 100000;

class proto_gpu : public proto_test {
protected:
    proto_gpu() : proto_test({{1472, 256, 32, 1 << 20, 1 << 20, MEM_LINK_RDMA}})
    {
        logs::start();
        establish();
    }

    ~proto_gpu() override
    {
        EXPECT_EQ("", logs::stop());
    }

    static request on_gpus(op_kind kind, size_t length)
    {
        request req = {kind, length};

        req.is_local_gpu = req.is_remote_gpu = true;
        return req;
    }

    ucs_status_t run(const request &req)
    {
        operation *op = ab.post(req);

        site.settle();
        return op->status;
    }

    void refuse_rdma()
    {
        site.network->paths[a.device.port][b.device.port].refuses_rdma = true;
    }

    /* The copier of @a where fails, and @a req then fails its channel */
    void expect_failed_copy(host &where, const request &req, const char *text)
    {
        refuse_rdma();
        where.own_reads.failures = {UCT_EFA_LINK_LOCAL_FAULT};
        ab.may_be_refused        = true;
        EXPECT_NE(UCS_OK, run(req));
        ASSERT_TRUE(ab.has_failed);
        EXPECT_TRUE(surface::contains(ab.failure.text, {text}));
        EXPECT_EQ(1u, logs::take({"cannot copy", "GPU memory", "registered"}));

        operation *later = site.connect(a, b)->post(req);
        site.settle();
        EXPECT_EQ(UCS_OK, later->status);
        EXPECT_EQ(2u, where.own_reads.links_opened);
    }
};

} // namespace


TEST_P(proto_gpu, zero_copy_needs_no_copier)
{
    for (size_t length : {size_t(1), size_t(8), size_t(300), size_t(60000)}) {
        for (op_kind kind : {AM_ZCOPY, PUT_ZCOPY, GET_ZCOPY}) {
            EXPECT_EQ(UCS_OK, run(on_gpus(kind, length)));
        }
    }

    EXPECT_EQ(4u, a.device.stats.rdma_writes);
    EXPECT_EQ(4u, a.device.stats.rdma_reads);
    EXPECT_EQ(0u, a.own_reads.links_opened + b.own_reads.links_opened);
}

TEST_P(proto_gpu, target_serves_short_and_buffered_accesses)
{
    EXPECT_EQ(UCS_OK, run(on_gpus(PUT_SHORT, 8)));
    EXPECT_EQ(UCS_OK, run(on_gpus(PUT_BCOPY, 5000)));
    EXPECT_EQ(UCS_OK, run(on_gpus(GET_BCOPY, 8)));
    EXPECT_EQ(UCS_OK, run(on_gpus(GET_BCOPY, UCT_EFA_MAX_COPY)));
    EXPECT_EQ(8 + 5000 + 8 + UCT_EFA_MAX_COPY,
              b.device.stats.gpu_loopback_bytes);
}

TEST_P(proto_gpu, falls_back_from_rdma_to_sends)
{
    refuse_rdma();
    EXPECT_EQ(UCS_OK, run(on_gpus(PUT_ZCOPY, LONG)));
    EXPECT_EQ(0u, a.device.stats.gpu_loopback_bytes);
    EXPECT_EQ(LONG, b.device.stats.gpu_loopback_bytes);

    EXPECT_EQ(UCS_OK, run(on_gpus(GET_ZCOPY, LONG)));
    EXPECT_EQ(LONG, a.device.stats.gpu_loopback_bytes);
    EXPECT_EQ(2 * LONG, b.device.stats.gpu_loopback_bytes);
}

TEST_P(proto_gpu, refuses_an_atomic)
{
    request req = on_gpus(ATOMIC_FETCH, 8);

    req.flaw = UCT_EFA_ACCESS_GPU_ATOMIC;
    EXPECT_EQ(UCS_ERR_UNSUPPORTED, run(req));
    EXPECT_TRUE(surface::contains(ab.failure.text, {"atomic", "GPU memory"}));
    EXPECT_EQ(1u, b.device.stats.rx_refused);
}

TEST_P(proto_gpu, repeats_a_copy_that_was_not_done)
{
    b.own_reads.failures = {UCT_EFA_LINK_UNKNOWN, UCT_EFA_LINK_NOT_READY};
    EXPECT_EQ(UCS_OK, run(on_gpus(GET_BCOPY, 100)));
    EXPECT_TRUE(b.own_reads.failures.empty());
}

TEST_P(proto_gpu, failed_copy_refuses_a_put)
{
    expect_failed_copy(b, on_gpus(PUT_ZCOPY, 1000), "failed to copy GPU");
}

TEST_P(proto_gpu, failed_copy_refuses_a_short_get)
{
    expect_failed_copy(b, on_gpus(GET_BCOPY, 8), "failed to copy GPU");
}

TEST_P(proto_gpu, failed_copy_refuses_a_long_get)
{
    expect_failed_copy(b, on_gpus(GET_ZCOPY, LONG), "failed to copy GPU");
}

TEST_P(proto_gpu, failed_copy_of_a_reply_fails_its_get)
{
    expect_failed_copy(a, on_gpus(GET_ZCOPY, LONG), "refused a local buffer");
}

SIM_TEST_SUITE(proto_gpu, model::SRD);
