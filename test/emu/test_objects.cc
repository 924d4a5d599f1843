/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* What a device reports, and the rules for creating and destroying objects */

#include "harness.h"
#include "peer.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <set>

namespace {

ibv_device_attr query(const node &n)
{
    ibv_device_attr attr = {};

    EXPECT_EQ(0, ibv_query_device(n.context, &attr));
    return attr;
}

ibv_mr *reg(node &n, unsigned access, size_t length = 64)
{
    return ibv_reg_mr(n.pd, n.memory.data(), length, access);
}

int modify(const node &n, ibv_qp_state state, int mask, uint32_t qkey = QKEY)
{
    ibv_qp_attr attr = {};

    attr.qp_state = state;
    attr.port_num = 1;
    attr.qkey     = qkey;
    return ibv_modify_qp(n.qp, &attr, IBV_QP_STATE | mask);
}

/* How many more the device gives before it runs out */
template <typename F> int exhaust(F create)
{
    int count = 0;

    while (create() != nullptr) {
        ++count;
    }

    EXPECT_EQ(ENOMEM, errno);
    return count;
}

} // namespace

EMU_TEST(device, c5n_has_no_rdma, "--profile c5n")
{
    node n;

    EXPECT_EQ(0xefa0U, query(n).vendor_part_id);
    EXPECT_EQ(0U, n.caps() & (CAN_READ | CAN_WRITE));
    EXPECT_ERRNO(EOPNOTSUPP, reg(n, IBV_ACCESS_REMOTE_READ));
}

EMU_TEST(device, p4d_has_read, "--profile p4d")
{
    node n;

    EXPECT_EQ(CAN_READ, n.caps() & (CAN_READ | CAN_WRITE));
    EXPECT_ERRNO(EOPNOTSUPP,
                 reg(n, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
}

EMU_TEST(device, hpc7g_is_a_later_device_that_only_reads, "--profile hpc7g")
{
    node n;
    peer other(n, "--host b --profile p5");

    EXPECT_NE(0xefa0U, query(n).vendor_part_id);
    EXPECT_EQ(CAN_READ, n.caps() & (CAN_READ | CAN_WRITE));
    EXPECT_EQ(OK, n.run(IBV_WR_RDMA_READ, n.buffer(0, 64)));
}

EMU_TEST(device, p5_reports_its_limits, "--profile p5")
{
    node n;
    efadv_device_attr efa;
    ibv_port_attr port;

    ASSERT_EQ(0, efadv_query_device(n.context, &efa, sizeof(efa)));
    ASSERT_EQ(0, ibv_query_port(n.context, 1, &port));
    EXPECT_EQ(0xefa1U, query(n).vendor_part_id);
    EXPECT_EQ(MAX_SEND, port.max_msg_sz);
    EXPECT_EQ(32, efa.inline_buf_size);
    EXPECT_EQ(4096U, efa.max_sq_wr);
    EXPECT_EQ(32768U, efa.max_rq_wr);
    EXPECT_EQ(1U << 30, efa.max_rdma_size);
    EXPECT_EQ(EINVAL, ibv_query_port(n.context, 2, &port));
}

EMU_TEST(device, each_of_32_has_its_own_address, "--profile p5 --devices 32")
{
    std::set<uint64_t> gids;
    node first;

    for (node_options options; options.device < 32; ++options.device) {
        node n(options);

        gids.insert(n.self().gid.global.interface_id);
        n.post_recv({n.buffer(0, 64)});
        first.connect(n.self());
        EXPECT_EQ(OK, first.send());
    }

    EXPECT_EQ(32U, gids.size());
    EXPECT_EQ(1U, counter("recvs", "host0:31"));
}

EMU_TEST(device, sysfs_has_the_drivers_counters,
         "--profile p4d --devices 2 --timeout 0")
{
    node_pair p(WITH(device = 0), WITH(device = 1));
    auto value = [](const node &n, const std::string &path) {
        int64_t number = -1;

        std::ifstream(n.context->device->ibdev_path + path) >> number;
        return number;
    };

    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(OK, p.a.send(64));
    EXPECT_EQ(OK, p.a.run(IBV_WR_RDMA_READ, p.a.buffer(0, 1000)));
    EXPECT_ERRNO(EINVAL, reg(p.a, 0, 0));
    control("outage all");
    EXPECT_EQ(UNRESPONSIVE, p.a.send());

    EXPECT_EQ(64, value(p.a, "/ports/1/hw_counters/tx_bytes"));
    EXPECT_EQ(1000, value(p.a, "/ports/1/hw_counters/rdma_read_bytes"));
    EXPECT_EQ(1000, value(p.b, "/ports/1/hw_counters/rdma_read_resp_bytes"));
    EXPECT_EQ(1, value(p.a, "/ports/1/hw_counters/unresponsive_remote_events"));
    EXPECT_EQ(1, value(p.a, "/hw_counters/reg_mr_err"));
    EXPECT_EQ(0, value(p.b, "/hw_counters/reg_mr_err"));
    EXPECT_EQ("1\n", output_of("cat /sys/class/infiniband/rdmap1s6/ports/1/"
                               "hw_counters/recv_wrs"));
}

/* For a GID that has none yet */
static ibv_ah *create_new_ah(const node &n)
{
    static uint64_t count;
    ibv_gid gid = {};

    gid.global.interface_id = ++count;
    return n.create_ah(gid);
}

static uint16_t ah_number(ibv_ah *ah)
{
    efadv_ah_attr attr = {};

    EXPECT_EQ(0, efadv_query_ah(ah, &attr, sizeof(attr)));
    return attr.ahn;
}

EMU_TEST(limits, are_those_of_the_device, "--profile p5")
{
    node n(WITH(depth = 16));

    EXPECT_EQ(255, exhaust([&] { return n.create_qp(); }));
    EXPECT_EQ(255, exhaust([&] { return ibv_alloc_pd(n.context); }));
    EXPECT_EQ(1024, exhaust([&] { return create_new_ah(n); }));
    EXPECT_EQ(262143, exhaust([&] { return reg(n, 0); }));
    EXPECT_EQ(511, exhaust([&] {
                  return ibv_create_cq(n.context, 1, nullptr, nullptr, 0);
              }));
    EXPECT_EQ(5U, counter("limit_refusals"));
}

EMU_TEST(limits, are_shared_until_a_process_dies,
         "--profile p5 --limits qp=2,ah=3,mr=2")
{
    node n;
    peer other(n);

    EXPECT_EQ(2, query(n).max_qp);
    EXPECT_ERRNO(ENOMEM, n.create_qp());
    EXPECT_ERRNO(ENOMEM, reg(n, 0));
    EXPECT_EQ(1, exhaust([&] { return create_new_ah(n); }));
    other.kill();
    EXPECT_EQ(1, exhaust([&] { return n.create_qp(); }));
    EXPECT_EQ(1, exhaust([&] { return reg(n, 0); }));
    EXPECT_EQ(1, exhaust([&] { return create_new_ah(n); }));
}

EMU_TEST(limits, closing_a_device_frees_its_objects, "--profile p5")
{
    {
        node_pair p;
        EXPECT_EQ(2U, counter("qps_open"));
    }

    for (const char *kind : {"pd", "cq", "qp", "ah", "mr"}) {
        EXPECT_EQ(0U, counter(std::string(kind) + "s_open")) << kind;
    }
}

EMU_TEST(limits, depths, "--profile p5")
{
    node n;

    EXPECT_ERRNO(0, ibv_create_cq(n.context, 32768, nullptr, nullptr, 0));
    EXPECT_ERRNO(EINVAL, ibv_create_cq(n.context, 32769, nullptr, nullptr, 0));
    n.options.depth = 4096;
    EXPECT_ERRNO(0, n.create_qp());
    n.options.depth = 4097;
    EXPECT_ERRNO(EINVAL, n.create_qp());
}

EMU_TEST(limits, locked_memory, "--profile p5 --memlock 2560K")
{
    node n;
    rlimit limit;
    ibv_mr *second = reg(n, 0, n.memory.size());

    ASSERT_NE(nullptr, second);
    EXPECT_ERRNO(ENOMEM, reg(n, 0, n.memory.size()));
    EXPECT_EQ(0, ibv_dereg_mr(second));
    EXPECT_ERRNO(0, reg(n, 0, n.memory.size()));
    EXPECT_EQ(1U, counter("memlock_refusals"));
    ASSERT_EQ(0, getrlimit(RLIMIT_MEMLOCK, &limit));
    EXPECT_EQ(2560U << 10, limit.rlim_cur);
}

EMU_TEST(limits, pages_are_shared_until_a_process_dies,
         "--profile p5 --limits pages=600")
{
    size_t page = sysconf(_SC_PAGESIZE);
    node n(WITH(size = 256 * sysconf(_SC_PAGESIZE)));
    peer other(n);
    uint64_t taken = counter("pages_open");
    auto one_page  = [&] { return reg(n, 0, 1); };

    EXPECT_EQ(600 * page, query(n).max_mr_size);
    EXPECT_GT(taken, 257U);
    EXPECT_EQ(0, ibv_dereg_mr(one_page()));
    EXPECT_EQ(int(600 - taken), exhaust(one_page));
    other.kill();
    EXPECT_EQ(int(taken - 257), exhaust(one_page));
    EXPECT_EQ(2U, counter("page_refusals"));
    EXPECT_EQ(600U, counter("pages_open"));
}

EMU_TEST(limits, a_writable_region_has_a_million_pages, "--profile p5")
{
    size_t size  = ((1UL << 20) + 1) * sysconf(_SC_PAGESIZE);
    void *memory = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
                        -1, 0);
    int writable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    node n;
    uint64_t taken = counter("pages_open");

    /* EFAULT shows that the size passed, and spares the machine's memory */
    ASSERT_EQ(0, munmap(memory, size));
    EXPECT_ERRNO(EINVAL, ibv_reg_mr(n.pd, memory, size, writable));
    EXPECT_ERRNO(EFAULT, ibv_reg_mr(n.pd, memory, size / 2, writable));
    EXPECT_ERRNO(EFAULT,
                 ibv_reg_mr(n.pd, memory, size, IBV_ACCESS_REMOTE_READ));
    EXPECT_EQ(1U, counter("write_size_refusals"));
    EXPECT_EQ(taken, counter("pages_open"));
}

EMU_TEST(limits, a_writable_region_can_be_held_smaller,
         "--profile p5 --limits write_pages=2")
{
    int writable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
    size_t page  = sysconf(_SC_PAGESIZE);
    node n(WITH(size = 64));
    void *memory = mmap(nullptr, 3 * page, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EXPECT_ERRNO(0, ibv_reg_mr(n.pd, memory, 2 * page, writable));
    EXPECT_ERRNO(EINVAL, ibv_reg_mr(n.pd, memory, (2 * page) + 1, writable));
    EXPECT_ERRNO(0, ibv_reg_mr(n.pd, memory, 3 * page, IBV_ACCESS_LOCAL_WRITE));
}

/* The suite "recent" needs rdma-core 59 */
EMU_TEST(recent, service_levels, "--profile p5")
{
    node_pair p(WITH(service_level = 8));

    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(OK, p.a.send());
    p.a.options.service_level = 7;
    EXPECT_ERRNO(EINVAL, p.a.create_qp());
    EXPECT_EQ(1U, counter("low_latency_qps"));
}

EMU_TEST(recent, low_latency_can_be_refused, "--profile p5 --no-low-latency")
{
    node n;

    n.options.service_level = 8;
    EXPECT_ERRNO(EINVAL, n.create_qp());
    EXPECT_EQ(0U, counter("low_latency_qps"));
}

EMU_TEST(recent, queues_work_without_locks, "--profile p5")
{
    node n(WITH(is_lock_free = true));
    auto *cq              = reinterpret_cast<ibv_cq_ex *>(n.cq);
    ibv_poll_cq_attr attr = {};

    n.connect(n.self());
    /* More than the CQ holds, so that the device must see each one polled */
    for (int i = 0; i < n.options.cq_depth; ++i) {
        ASSERT_EQ(0, n.post_recv({n.buffer(64, 64)}));
        ASSERT_EQ(0, n.post(IBV_WR_SEND, n.buffer(0, 64)));
        for (int left = 2; left > 0;) {
            if (ibv_start_poll(cq, &attr) == 0) {
                do {
                    EXPECT_EQ(IBV_WC_SUCCESS, cq->status);
                    --left;
                } while (ibv_next_poll(cq) == 0);
                ibv_end_poll(cq);
            }
        }
    }

    EXPECT_EQ(uint64_t(n.options.cq_depth), counter("recvs"));
    EXPECT_EQ(1U, counter("pds_open"));
}

EMU_TEST(objects, numbers_are_reused_at_once, "--profile p5")
{
    node n;
    efadv_ah_attr before, after;
    uint32_t qpn = n.qp->qp_num;

    n.connect(n.self());
    ASSERT_EQ(0, efadv_query_ah(n.ah, &before, sizeof(before)));
    ASSERT_EQ(0, ibv_destroy_ah(n.ah));
    ASSERT_EQ(0, efadv_query_ah(n.create_ah({}), &after, sizeof(after)));
    EXPECT_EQ(before.ahn, after.ahn);
    ASSERT_EQ(0, ibv_destroy_qp(n.qp));
    EXPECT_EQ(qpn, n.create_qp()->qp_num);
}

EMU_TEST(objects, ahs_of_one_pd_and_gid_share_a_number, "--profile p5")
{
    node_pair p(WITH(rnr_retry = 7));
    ibv_ah *first  = p.a.ah;
    ibv_ah *second = p.a.create_ah(p.a.remote.gid);

    ASSERT_NE(nullptr, second);
    EXPECT_EQ(ah_number(first), ah_number(second));
    EXPECT_NE(ah_number(first), ah_number(p.b.ah));
    EXPECT_EQ(2U, counter("ahs_open"));

    /* The number lasts as long as either */
    p.a.post_send({p.a.buffer(0, 64)});
    ASSERT_EQ(0, ibv_destroy_ah(first));
    EXPECT_NE(ah_number(second), ah_number(create_new_ah(p.a)));
    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(OK, p.a.wait());

    p.a.ah = second;
    p.a.post_send({p.a.buffer(0, 64)});
    ASSERT_EQ(0, ibv_destroy_ah(second));
    EXPECT_EQ(FLUSHED, p.a.wait());
    EXPECT_EQ(2U, counter("ahs_open"));
}

EMU_TEST(objects, in_use_cannot_be_destroyed, "--profile p5")
{
    node n;

    EXPECT_EQ(EBUSY, ibv_destroy_cq(n.cq));
    EXPECT_EQ(0, ibv_destroy_qp(n.qp));
    EXPECT_EQ(0, ibv_destroy_cq(n.cq));
    EXPECT_EQ(EBUSY, ibv_dealloc_pd(n.pd));
    EXPECT_EQ(0, ibv_dereg_mr(n.mr));
    EXPECT_EQ(0, ibv_dealloc_pd(n.pd));
}

EMU_TEST(objects, registration_is_checked, "--profile p5")
{
    node n;
    void *page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                      0);

    EXPECT_ERRNO(0, reg(n, IBV_ACCESS_RELAXED_ORDERING));
    EXPECT_ERRNO(EINVAL, reg(n, 0, 0));
    EXPECT_ERRNO(EINVAL, reg(n, IBV_ACCESS_REMOTE_WRITE));
    EXPECT_ERRNO(EOPNOTSUPP,
                 reg(n, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC));
    EXPECT_ERRNO(0, ibv_reg_mr(n.pd, page, 1, 0));
    munmap(page, 1);
    EXPECT_ERRNO(EFAULT, ibv_reg_mr(n.pd, page, 1, 0));
}

EMU_TEST(objects, a_child_cannot_touch_its_parents, "--profile p5")
{
    node_pair p;
    int status;

    if (fork() == 0) {
        bool is_refused = ibv_destroy_qp(p.b.qp) == EACCES;
        node_pair own;

        ibv_close_device(p.b.context);
        _exit((is_refused && (own.a.send() == RNR)) ? 0 : 1);
    }

    ASSERT_GT(wait(&status), 0);
    EXPECT_EQ(0, status);
    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(OK, p.a.send());
}

EMU_TEST(qp, transitions_are_checked, "--profile p5")
{
    constexpr int init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
    node n(WITH(is_started = false));

    EXPECT_EQ(EINVAL, modify(n, IBV_QPS_RTR, 0));
    EXPECT_EQ(EINVAL, modify(n, IBV_QPS_ERR, 0));
    EXPECT_EQ(EINVAL, modify(n, IBV_QPS_INIT, IBV_QP_PORT));
    EXPECT_EQ(EOPNOTSUPP, modify(n, IBV_QPS_INIT, init | IBV_QP_ACCESS_FLAGS));
    EXPECT_EQ(EPERM, modify(n, IBV_QPS_INIT, init, 0x80000000));
    EXPECT_EQ(0, modify(n, IBV_QPS_INIT, init));
    EXPECT_EQ(EINVAL, modify(n, IBV_QPS_RTR, IBV_QP_RNR_RETRY));
    EXPECT_EQ(0, modify(n, IBV_QPS_RTR, 0));
    EXPECT_EQ(EINVAL, modify(n, IBV_QPS_RTS, 0));
    EXPECT_EQ(0, modify(n, IBV_QPS_RTS, IBV_QP_SQ_PSN));
    EXPECT_EQ(EINVAL, modify(n, IBV_QPS_RTS, IBV_QP_RNR_RETRY));
    EXPECT_EQ(IBV_QPS_RTS, n.state());
}

EMU_TEST(qp, error_state_flushes_and_reset_recovers, "--profile p4d")
{
    node_pair p(WITH(rnr_retry = 7));

    p.a.post_recv({p.a.buffer(0, 64)});
    p.a.post_send({p.a.buffer(0, 64)});
    EXPECT_EQ(NO_COMPLETION, p.a.wait(QUIET_MS));
    ASSERT_EQ(0, modify(p.a, IBV_QPS_ERR, 0));
    EXPECT_EQ(FLUSHED, p.a.wait());
    EXPECT_EQ(FLUSHED, p.a.wait());
    EXPECT_EQ(BAD_QPN, p.b.send());

    ASSERT_EQ(0, modify(p.a, IBV_QPS_RESET, 0));
    p.a.start(p.a.qp);
    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(OK, p.a.send());
}

EMU_TEST(qp, destruction_cancels_sends, "--profile p5")
{
    node_pair p(WITH(rnr_retry = 7));

    p.a.post_send({p.a.buffer(0, 64)});
    EXPECT_EQ(NO_COMPLETION, p.a.wait(QUIET_MS));
    ASSERT_EQ(0, ibv_destroy_qp(p.a.qp));
    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(NO_COMPLETION, p.b.wait(QUIET_MS));
    EXPECT_EQ(NO_COMPLETION, p.a.wait(0));
}

EMU_TEST(qp, destruction_leaves_completions_behind, "--profile p5")
{
    node_pair p;

    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(OK, p.a.send());

    /* Before rdma-core 59, a CQ that no QP uses is not polled */
    ASSERT_NE(nullptr, p.b.create_qp());
    ASSERT_EQ(0, ibv_destroy_qp(p.b.qp));
    EXPECT_EQ(-EINVAL, ibv_poll_cq(p.b.cq, 1, &p.b.wc));
    EXPECT_EQ(0, ibv_poll_cq(p.b.cq, 1, &p.b.wc));
}
