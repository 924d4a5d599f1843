/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* GPU memory through UCT, registered as peer memory. These cases exist only with
 * EFA_TEST_GPU=1, under "efa_emu --gpus 1"; see test/system/test_gpu.py. */

#include "fixture.h"

#include <dlfcn.h>

using namespace surface;

namespace {

/* Calls a function of the CUDA driver, whose headers the build does not have */
template <typename... arguments> void cuda(const char *name, arguments... args)
{
    static void *library = dlopen("libcuda.so.1", RTLD_NOW);

    REQUIRE(library != nullptr);
    REQUIRE(reinterpret_cast<int (*)(arguments...)>(dlsym(library, name))(
                    args...) == 0);
}


/* Registered GPU memory, which starts as pattern(number) */
class gpu_region {
public:
    gpu_region(node &owner, size_t length, size_t number) : m_md(owner.dom->md)
    {
        uint8_t packed[64];
        void *context;

        cuda("cuInit", 0u);
        cuda("cuDevicePrimaryCtxRetain", &context, 0);
        cuda("cuCtxSetCurrent", context);
        cuda("cuMemAlloc_v2", &m_data, length);
        fill(length, number);
        REQUIRE_OK(uct_md_mem_reg(m_md, m_data, length, UCT_MD_MEM_ACCESS_ALL,
                                  &m_memh));
        REQUIRE_OK(uct_md_mkey_pack(m_md, m_memh, packed));
        REQUIRE_OK(uct_rkey_unpack(efa_component(), packed, &m_key));
    }

    gpu_region(const gpu_region &) = delete;

    ~gpu_region()
    {
        uct_rkey_release(efa_component(), &m_key);
        uct_md_mem_dereg(m_md, m_memh);
        cuda("cuMemFree_v2", m_data);
    }

    void fill(size_t length, size_t number) const
    {
        cuda("cuMemcpyHtoD_v2", m_data, pattern(number), length);
    }

    std::string read(size_t offset, size_t length) const
    {
        std::string bytes(length, 0);

        cuda("cuMemcpyDtoH_v2", bytes.data(), m_data + offset, length);
        return bytes;
    }

    local_span span(size_t offset, size_t length) const
    {
        return {m_data + offset, length, m_memh};
    }

    remote_spot spot(size_t offset = 0) const
    {
        return {uintptr_t(m_data + offset), m_key.rkey};
    }

private:
    uct_md_h m_md;
    uint8_t *m_data  = nullptr;
    uct_mem_h m_memh = nullptr;
    uct_rkey_bundle_t m_key;
};


std::string bytes_of(size_t number, size_t offset, size_t length)
{
    return {reinterpret_cast<const char *>(pattern(number)) + offset, length};
}


constexpr size_t SIZE    = 300 * KB;
constexpr size_t SIZES[] = {1,      8,    16,      17,      256,     257,
                            8 * KB, 9000, 40 * KB, 66 * KB, SIZE - 4};

class base_gpu : public pair_test, public testing::WithParamInterface<int> {
protected:
    /* The target must have @a length bytes of pattern 1 from byte 3 on */
    void expect_put(size_t length)
    {
        ep.drain();
        EXPECT_TRUE(theirs.read(0, length + 4) ==
                    (bytes_of(2, 0, 3) + bytes_of(1, 0, length) +
                     bytes_of(2, length + 3, 1)))
                << length;
        theirs.fill(length + 4, 2);
    }

    gpu_region ours{a, SIZE, 1};
    gpu_region theirs{b, SIZE, 2};
};

} // namespace


TEST_P(base_gpu, puts_from_the_host)
{
    region &source = a.map(SIZE).fill(1);

    for (op kind : {PUT_SHORT, PUT_BCOPY, PUT_ZCOPY}) {
        for (size_t size : SIZES) {
            size = std::min(size, a.max_length(kind));
            REQUIRE_OK(
                    ep.post(kind, source.span(0, size), theirs.spot(3)).wait());
            expect_put(size);
        }
    }

    EXPECT_GT(b.stats().gpu_loopback_bytes, 0u);
}

TEST_P(base_gpu, puts_between_gpus)
{
    for (size_t size : SIZES) {
        REQUIRE_OK(
                ep.post(PUT_ZCOPY, ours.span(0, size), theirs.spot(3)).wait());
        expect_put(size);
    }

    EXPECT_EQ(0u, a.stats().gpu_loopback_bytes);
    EXPECT_EQ(a.may_use_rdma(PUT_ZCOPY), b.stats().gpu_loopback_bytes == 0);
}

TEST_P(base_gpu, gets_to_the_host)
{
    for (op kind : {GET_BCOPY, GET_ZCOPY}) {
        for (size_t size : SIZES) {
            region &dest = a.map(std::min(size, a.max_length(kind)));

            REQUIRE_OK(ep.post(kind, dest.span(), theirs.spot()).wait());
            EXPECT_TRUE(dest.has(2)) << name_of(kind) << " " << size;
        }
    }
}

TEST_P(base_gpu, gets_between_gpus)
{
    for (size_t size : SIZES) {
        ours.fill(SIZE, 1);
        REQUIRE_OK(
                ep.post(GET_ZCOPY, ours.span(0, size), theirs.spot(3)).wait());
        EXPECT_TRUE(ours.read(0, size + 1) ==
                    (bytes_of(2, 3, size) + bytes_of(1, size, 1)))
                << size;
    }

    EXPECT_EQ(0u, a.stats().gpu_loopback_bytes + b.stats().gpu_loopback_bytes);
}

TEST_P(base_gpu, message_of_several_parts)
{
    region &host = a.map(100).fill(3);

    for (size_t size : {size_t(1), size_t(8), size_t(200), size_t(20000)}) {
        completion &done = a.new_completion();
        std::vector<uct_iov_t> iov;

        for (local_span part :
             {ours.span(0, size), host.span(), ours.span(5, 1)}) {
            iov.push_back({const_cast<void *>(part.data), part.length,
                           part.memh, 0, 1});
        }

        REQUIRE_OK(done.posted(retry([&] {
                           return uct_ep_am_zcopy(ep.ep, AM_ID, "head", 4,
                                                  iov.data(), iov.size(), 0,
                                                  &done);
                       })).wait());
        ASSERT_TRUE(b.wait_for_messages(1));
        EXPECT_TRUE(b.inbox[0] == ("head" + bytes_of(1, 0, size) +
                                   bytes_of(3, 0, 100) + bytes_of(1, 5, 1)));
        b.inbox.clear();
    }

    EXPECT_EQ(0u, a.stats().gpu_loopback_bytes);
}

TEST_P(base_gpu, atomic_is_refused)
{
    EXPECT_EQ(UCS_ERR_UNSUPPORTED,
              ep.post(FETCH_ADD, a.map(8).span(), theirs.spot()).wait());
    take_failure(a, ep);
    EXPECT_EQ(1u,
              logs::take({"atomic operation on GPU memory", "host memory"}));
    EXPECT_EQ(bytes_of(2, 0, 8), theirs.read(0, 8));
}

TEST_P(base_gpu, access_past_the_end_is_refused)
{
    EXPECT_EQ(
            UCS_ERR_INVALID_ADDR,
            ep.post(GET_ZCOPY, ours.span(0, 16), theirs.spot(SIZE - 8)).wait());
    take_failure(a, ep);
    EXPECT_EQ(1u, logs::take({"outside the registered region"}));
}

/* Each message that arrives must be whole, although its buffer was taken back */
TEST_P(base_gpu, cancel_and_destroy_let_go_of_the_buffer)
{
    constexpr size_t LENGTH = 60 * KB;

    for (bool is_cancel : {true, false}) {
        endpoint doomed(a, b.addr);
        uint64_t copied = a.stats().gpu_loopback_bytes;

        ours.fill(LENGTH, 1);
        doomed.post(AM_ZCOPY, ours.span(0, LENGTH));
        ASSERT_TRUE(b.wait_for_messages(1));
        for (unsigned i = 0; i < 30; ++i) {
            doomed.try_post(AM_ZCOPY, ours.span(0, LENGTH));
        }

        if (is_cancel) {
            doomed.flush(UCT_FLUSH_FLAG_CANCEL).wait();
        }

        doomed.destroy();
        ours.fill(LENGTH, 4);
        ep.send(0, 8);
        ASSERT_TRUE(progress_until([&] { return b.inbox.back().size() == 8; }));
        b.inbox.pop_back();
        for (const std::string &each : b.inbox) {
            EXPECT_TRUE(each == bytes_of(1, 0, LENGTH));
        }

        b.inbox.clear();
        EXPECT_TRUE(!is_cancel || (a.stats().gpu_loopback_bytes > copied));
    }
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(base_gpu);
INSTANTIATE_TEST_SUITE_P(
        , base_gpu, testing::Range(0, int(getenv("EFA_TEST_GPU") != nullptr)));
