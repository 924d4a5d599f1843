/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

namespace surface {

using base_threads = quiet_test;

namespace {

void share_a_worker(ucs_async_mode_t mode, size_t count)
{
    constexpr size_t threads = 4;
    node_options options;

    options.async_mode  = mode;
    options.thread_mode = UCS_THREAD_MODE_MULTI;
    node a(options), b(options);
    endpoint shared(a, b.addr);
    region &counter      = b.map(8);
    size_t next[threads] = {};
    auto drive           = [&] {
        uct_iface_progress(a.iface);
        uct_iface_progress(b.iface);
    };

    /* The length tells which thread has sent it */
    b.on_message = [&](const void *data, size_t length) {
        EXPECT_EQ(0, memcmp(data, pattern(next[length % threads]++), length));
    };

    in_threads(threads, [&](unsigned index) {
        for (size_t i = 0; i < count; ++i) {
            endpoint own(a, b.addr);

            REQUIRE_OK(retry([&] {
                drive();
                return shared.try_send(i, 400 + index);
            }));
            REQUIRE_OK(retry([&] {
                drive();
                return own.try_post(ADD, {}, counter.spot());
            }));
        }
    });

    REQUIRE_OK(a.flush());
    EXPECT_EQ(threads * count, counter.word());
    for (const size_t &each : next) {
        EXPECT_TRUE(progress_until([&] { return each == count; }));
    }
}

} // namespace


TEST_F(base_threads, share_a_worker_with_a_spinlock)
{
    /* Fewer rounds: with more threads than cores, each may spin for a time slice */
    share_a_worker(UCS_ASYNC_MODE_THREAD_SPINLOCK, 200);
}

TEST_F(base_threads, share_a_worker_with_a_mutex)
{
    share_a_worker(UCS_ASYNC_MODE_THREAD_MUTEX, 1000);
}

TEST_F(base_threads, share_a_memory_domain)
{
    node_options options;

    options.shared_domain = std::make_shared<domain>();
    in_threads(4, [&](unsigned index) {
        node a(options), b(options);
        endpoint ep(a, b.addr);

        for (size_t i = 0; i < 100; ++i) {
            region source(*a.dom, 20 * KB), target(*b.dom, 20 * KB);

            source.fill(index + i);
            REQUIRE_OK(ep.post(PUT_ZCOPY, source.span(), target.spot()).wait());
            EXPECT_TRUE(target.has(index + i));
            target.fill(i + 7);
            REQUIRE_OK(ep.post(GET_ZCOPY, source.span(), target.spot()).wait());
            EXPECT_TRUE(source.has(i + 7));
        }
    });
}

} // namespace surface
