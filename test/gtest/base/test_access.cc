/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

#include <uct/efa/compat/efa_compat.h>

namespace surface {

class base_access : public pair_test {
protected:
    static constexpr size_t LENGTH = 32 * KB;

    /* The access must fail its own endpoint, once, and change nothing */
    void expect_refused(op kind, const region &target, remote_spot at,
                        const char *cause, size_t length = 8)
    {
        SCOPED_TRACE(name_of(kind));
        endpoint bad(a, b.addr);
        completion &done = bad.post(kind, local.fill(1).span(0, length), at);
        bool has_result  = (kind >= PUT_ZCOPY) && (kind != ADD);

        ep.send(0, 100);
        EXPECT_TRUE(UCS_STATUS_IS_ERR(bad.flush().wait()));
        take_failure(a, bad);
        EXPECT_EQ(has_result, UCS_STATUS_IS_ERR(done.wait()));

        /* A device does not say which rule was broken */
        EXPECT_EQ(1u, logs::take({"peer", "refused",
                                  a.may_use_rdma(kind) ? "access" : cause}));
        EXPECT_TRUE(target.is_all(0));
        EXPECT_TRUE(local.has(1));

        ucs_status_t again = bad.try_send(1, 100);
        EXPECT_TRUE(UCS_STATUS_IS_ERR(again) && (again != UCS_ERR_NO_RESOURCE));
        REQUIRE_OK(ep.flush().wait());
        take_messages(b, 1, 100);
    }

    void TearDown() override
    {
        if (!HasFailure()) {
            exercise(a, ep, b);
        }

        pair_test::TearDown();
    }

    region &local = a.map(LENGTH);
};


TEST_F(base_access, outside_the_region)
{
    region &target = b.map(LENGTH);

    for (op kind : REMOTE_OPS) {
        expect_refused(kind, target, target.spot(-8), "outside");
        expect_refused(kind, target, target.spot(LENGTH), "outside");
        expect_refused(kind, target, {UINT64_MAX - 7, target.spot().rkey},
                       "outside");
    }
}

TEST_F(base_access, across_the_edge_of_the_region)
{
    region &target = b.map(LENGTH + 4);

    for (op kind : REMOTE_OPS) {
        expect_refused(kind, target, target.spot(LENGTH), "outside");
    }

    for (op kind : {GET_BCOPY, GET_ZCOPY}) {
        expect_refused(kind, target, target.spot(5), "outside", LENGTH);
    }
}

TEST_F(base_access, a_long_put_stays_inside_the_region)
{
    region &target = b.map(LENGTH - 1);

    local.fill(1);
    for (op kind : {PUT_BCOPY, PUT_ZCOPY}) {
        endpoint bad(a, b.addr);

        bad.post(kind, local.span(), target.spot());
        EXPECT_NE(UCS_OK, bad.flush().wait());
        take_failure(a, bad);
        EXPECT_EQ(1u, logs::take({"refused", "outside"}));
        EXPECT_TRUE(target.has_guards());
    }
}

TEST_F(base_access, with_the_key_of_another_region)
{
    region &target = b.map(LENGTH);
    region &other  = b.map(LENGTH);

    for (op kind : REMOTE_OPS) {
        expect_refused(kind, target, {target.spot().address, other.spot().rkey},
                       "outside");
    }
}

TEST_F(base_access, without_the_right)
{
    if (UCT_EFA_UCP_IGNORES_RIGHTS) {
        GTEST_SKIP() << "this UCX needs every region to have all rights";
    }

    for (op kind : REMOTE_OPS) {
        unsigned needed = (kind <= PUT_ZCOPY) ? UCT_MD_MEM_ACCESS_REMOTE_PUT :
                          (kind <= GET_ZCOPY) ? UCT_MD_MEM_ACCESS_REMOTE_GET :
                                                UCT_MD_MEM_ACCESS_REMOTE_ATOMIC;
        region &denied  = b.map(LENGTH, UCT_MD_MEM_ACCESS_ALL & ~needed);
        region &allowed = b.map(LENGTH, needed);

        expect_refused(kind, denied, denied.spot(), "does not allow");
        ep.post(kind, local.span(0, 8), allowed.spot());
        EXPECT_EQ(UCS_OK, ep.flush().wait());
    }
}

TEST_F(base_access, to_a_region_for_local_use)
{
    if (UCT_EFA_UCP_IGNORES_RIGHTS) {
        GTEST_SKIP() << "this UCX needs every region to have all rights";
    }

    region &target = b.map(LENGTH, UCT_MD_MEM_ACCESS_LOCAL_READ |
                                           UCT_MD_MEM_ACCESS_LOCAL_WRITE);

    for (op kind : REMOTE_OPS) {
        expect_refused(kind, target, target.spot(), "access");
    }
}

TEST_F(base_access, a_misaligned_atomic)
{
    region &target = b.map(LENGTH);

    for (op kind : {ADD, FETCH_ADD}) {
        expect_refused(kind, target, target.spot(1), "misaligned");
        expect_refused(kind, target, target.spot(4), "misaligned");
    }
}

TEST_F(base_access, after_deregistration)
{
    region &target = b.map(LENGTH);

    target.deregister();
    for (op kind : REMOTE_OPS) {
        /* The registration cache may keep the device's key valid */
        if (!a.may_use_rdma(kind)) {
            expect_refused(kind, target, target.spot(), "stale");
        }
    }
}

TEST_F(base_access, after_invalidation)
{
    region &target = b.map(LENGTH);

    REQUIRE_OK(ep.post(GET_ZCOPY, local.span(), target.spot()).wait());
    target.invalidate();
    for (op kind : REMOTE_OPS) {
        expect_refused(kind, target, target.spot(), "stale");
    }
}

TEST_F(base_access, with_the_old_key_of_a_remapped_buffer)
{
    region &target  = b.map(LENGTH);
    remote_spot old = target.spot();

    REQUIRE_OK(ep.post(GET_ZCOPY, local.span(), old).wait());
    target.remap();
    for (op kind : REMOTE_OPS) {
        expect_refused(kind, target, old, "stale");
    }
}

TEST_F(base_access, many_bad_operations_are_one_failure)
{
    region &target = b.map(LENGTH);
    endpoint bad(a, b.addr);
    std::vector<completion *> started;
    freeze stopped(b);

    for (op kind : REMOTE_OPS) {
        started.push_back(&bad.post(kind, local.span(0, 8), target.spot(-8)));
        started.push_back(&bad.post(kind, local.span(0, 8), target.spot(-16)));
    }

    /* As UCP does */
    a.on_failure = [&] {
        for (const completion *each : started) {
            EXPECT_EQ(1u, each->calls);
        }

        bad.destroy();
    };
    stopped.end();
    REQUIRE(progress_until([&] { return bad.ep == nullptr; }));
    progress_for(0.01);
    EXPECT_EQ(1u, a.failed.size());
    EXPECT_EQ(1u, logs::take({"refused"}));
    EXPECT_TRUE(target.is_all(0));
    a.failed.clear();
}

TEST_F(base_access, a_bad_put_in_a_burst_spares_other_endpoints)
{
    region &target = b.map(LENGTH);
    endpoint bad(a, b.addr);

    local.fill(1);
    for (size_t at = 0; at < LENGTH; at += 16) {
        ep.post(PUT_SHORT, local.span(at, 16), target.spot(at));
        if (at == (LENGTH / 2)) {
            bad.post(PUT_SHORT, local.span(0, 16), target.spot(-16));
        }
    }

    EXPECT_EQ(UCS_OK, ep.flush().wait());
    take_failure(a, bad);
    EXPECT_EQ(1u, logs::take({"refused"}));
    EXPECT_TRUE(target.has(1));
}

/* The get may succeed or fail, but never shows what is written afterwards */
TEST_F(base_access, revoking_a_region_during_a_get)
{
    const uint8_t secret = 0xee;
    region &result       = a.map(16 * MB);

    for (bool is_invalidation : {false, true}) {
        if (!is_invalidation && a.may_use_rdma(GET_ZCOPY)) {
            continue;
        }

        region &target = b.map(result.length);
        endpoint reader(a, b.addr);

        memset(result.data, 0, result.length);
        memset(target.data, 1, target.length);
        completion &done = reader.post(GET_ZCOPY, result.span(), target.spot());
        REQUIRE(progress_until([&] { return result.word() != 0; }));
        is_invalidation ? target.invalidate() : target.deregister();
        memset(target.data, secret, target.length);

        if (done.wait() == UCS_OK) {
            EXPECT_TRUE(result.is_all(1));
        } else {
            take_failure(a, reader);
            EXPECT_EQ(1u, logs::take({"refused"}));
            EXPECT_EQ(nullptr, memchr(result.data, secret, result.length));
        }
    }
}

TEST_F(base_access, revoking_a_region_during_a_put)
{
    region &source = a.map(16 * MB);
    region &target = b.map(source.length);
    endpoint writer(a, b.addr);

    memset(source.data, 1, source.length);
    completion &done = writer.post(PUT_ZCOPY, source.span(), target.spot());
    REQUIRE(progress_until([&] { return target.word() != 0; }));
    target.invalidate();
    memset(target.data, 2, target.length);

    if (done.wait() != UCS_OK) {
        take_failure(a, writer);
        EXPECT_EQ(1u, logs::take({"refused"}));
    }

    REQUIRE_OK(a.flush());
    EXPECT_TRUE(target.is_all(2));
}

} // namespace surface
