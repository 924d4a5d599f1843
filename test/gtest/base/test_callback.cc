/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* A peer that works in a callback for longer than the timeout is not lost */

#include "fixture.h"

#include <ucs/async/async.h>

namespace surface {

class base_callback : public quiet_test {
protected:
    static constexpr double TIMEOUT = 0.5;

    /* Call this from a callback. It returns when another worker has used each
     * kind of operation on @a target, for more than the timeout. */
    static void work_while_used(node &target, region &memory)
    {
        in_threads(1, [&](unsigned) {
            node user;
            endpoint ep(user, target.addr);
            region &local = user.map(memory.length).fill(1);
            double end    = now() + (1.5 * TIMEOUT);

            ep.send(0, 8);
            do {
                REQUIRE_OK(
                        ep.post(PUT_ZCOPY, local.span(), memory.spot()).wait());
                REQUIRE_OK(
                        ep.post(GET_BCOPY, local.span(), memory.spot()).wait());
                REQUIRE_OK(ep.flush().wait());
                progress_for(0.02);
            } while (now() < end);

            REQUIRE(local.has(1) && user.failed.empty());
        });
    }

    setting limit{"UCX_EFA_TIMEOUT", std::to_string(TIMEOUT)};
};


TEST_F(base_callback, a_message_handler_keeps_its_data_and_its_turn)
{
    node a, b;
    endpoint ep(a, b.addr);
    region &memory = b.map(32 * KB);
    unsigned calls = 0;

    b.on_message = [&](const void *data, size_t length) {
        if (++calls == 1) {
            work_while_used(b, memory);
            EXPECT_EQ(1u, calls);
            EXPECT_TRUE(message(5, KB) == std::string((char *)data, length));
        }
    };
    ep.send(5, KB);
    EXPECT_TRUE(progress_until([&] { return calls == 2; }));
}

TEST_F(base_callback, a_completion)
{
    static std::function<void()> work;
    node a, b;
    endpoint ep(a, b.addr);
    region &memory        = a.map(32 * KB);
    uct_completion_t done = {[](uct_completion_t *) { work(); }, 1, UCS_OK};

    work = [&] { work_while_used(a, memory); };
    ASSERT_EQ(UCS_INPROGRESS,
              ep.try_post(GET_BCOPY, a.map(8).span(), b.map(8).spot(), &done));
    take_messages(a, 1, 8);
    EXPECT_EQ(0, done.count);
}

TEST_F(base_callback, a_pack_function)
{
    node a, b;
    endpoint ep(a, b.addr);
    region &memory             = a.map(32 * KB);
    std::function<void()> work = [&] { work_while_used(a, memory); };
    auto pack                  = [](void *dest, void *arg) -> size_t {
        memcpy(dest, pattern(0), KB);
        (*(std::function<void()> *)arg)();
        return KB;
    };

    ASSERT_EQ((ssize_t)KB, uct_ep_am_bcopy(ep.ep, AM_ID, pack, &work, 0));
    take_messages(b, 1, KB);
    take_messages(a, 1, 8);
}

TEST_F(base_callback, an_unpack_function)
{
    node a, b;
    endpoint ep(a, b.addr);
    region &memory             = a.map(32 * KB);
    remote_spot spot           = b.map(8).spot();
    std::function<void()> work = [&] { work_while_used(a, memory); };
    auto unpack                = [](void *arg, const void *, size_t) {
        (*(std::function<void()> *)arg)();
    };

    ASSERT_EQ(UCS_INPROGRESS,
              uct_ep_get_bcopy(ep.ep, unpack, &work, 8, spot.address, spot.rkey,
                               nullptr));
    take_messages(a, 1, 8);
}

/* UCP holds it during the callbacks of the worker's other transports */
TEST_F(base_callback, the_workers_lock_alone)
{
    node_options options;

    options.async_mode = UCS_ASYNC_MODE_THREAD_MUTEX;
    node a(options);
    region &memory = a.map(32 * KB);

    UCS_ASYNC_BLOCK(a.async);
    work_while_used(a, memory);
    UCS_ASYNC_UNBLOCK(a.async);
    take_messages(a, 1, 8);
}

} // namespace surface
