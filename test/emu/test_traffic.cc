/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Sends, reads and writes, and the rules that they are held to */

#include "harness.h"
#include "peer.h"

#include <unistd.h>

#include <algorithm>

#define NEED_WRITE(_node) \
    if (!((_node).caps() & CAN_WRITE)) \
    GTEST_SKIP() << "RDMA write needs rdma-core 46"

namespace {

bool equal(const node &a, size_t a_offset, const node &b, size_t b_offset,
           size_t length)
{
    return memcmp(&a.memory[a_offset], &b.memory[b_offset], length) == 0;
}

} // namespace

EMU_TEST(send, gathers_and_scatters, "--profile c5n")
{
    node_pair p;

    p.b.post_recv(
            {p.b.buffer(0, 10), p.b.buffer(100, 20), p.b.buffer(200, 99)});
    p.a.post_send({p.a.buffer(0, 30), p.a.buffer(500, 40)});
    EXPECT_EQ(OK, p.a.wait());
    ASSERT_EQ(OK, p.b.wait());
    EXPECT_EQ(70U, p.b.wc.byte_len);
    EXPECT_EQ(p.a.qp->qp_num, p.b.wc.src_qp);
    EXPECT_TRUE(equal(p.a, 0, p.b, 0, 10));
    EXPECT_TRUE(equal(p.a, 10, p.b, 100, 20));
    EXPECT_TRUE(equal(p.a, 500, p.b, 200, 40));
    EXPECT_EQ(0, p.b.memory[240]);
}

EMU_TEST(send, carries_immediate_data, "--profile c5n")
{
    node_pair p;

    p.b.post_recv({p.b.buffer(0, 64)});
    p.a.post(IBV_WR_SEND_WITH_IMM, p.a.buffer(0, 0), 0, 0x01020304);
    ASSERT_EQ(OK, p.b.wait());
    EXPECT_EQ(0U, p.b.wc.byte_len);
    EXPECT_TRUE(p.b.wc.wc_flags & IBV_WC_WITH_IMM);
    EXPECT_EQ(0x01020304U, p.b.wc.imm_data);
}

EMU_TEST(send, is_counted, "--profile p5")
{
    node_pair p;
    ibv_qp_ex *ex = ibv_qp_to_qp_ex(p.a.qp);

    ibv_wr_start(ex);
    for (int i = 0; i < 3; ++i) {
        p.b.post_recv({p.b.buffer(0, 64)});
        ibv_wr_send(ex);
        ibv_wr_set_inline_data(ex, p.a.memory.data(), 32);
        ibv_wr_set_ud_addr(ex, p.a.ah, p.a.remote.qpn, QKEY);
    }

    ASSERT_EQ(0, ibv_wr_complete(ex));
    p.b.post_recv({p.b.buffer(0, 64)});
    p.a.post_send({p.a.buffer(0, 4)});
    for (int i = 0; i < 4; ++i) {
        EXPECT_EQ(OK, p.a.wait());
    }

    EXPECT_EQ(2U, counter("doorbells"));
    EXPECT_EQ(4U, counter("recv_doorbells"));
    EXPECT_EQ(4U, counter("sends"));
    EXPECT_EQ(3U, counter("inline_sends"));
    EXPECT_EQ(100U, counter("send_bytes"));
    EXPECT_EQ(100U, counter("recv_bytes"));
}

EMU_TEST(send, shows_a_buffer_reused_too_early, "--profile p5")
{
    node_pair p;
    int num_shown = 0;

    for (unsigned flags : {0, +IBV_SEND_INLINE}) {
        for (int i = 0; i < 100; ++i) {
            p.b.post_recv({p.b.buffer(0, 64)});
            p.a.memory[0] = 1;
            p.a.post_send({p.a.buffer(0, 8)}, flags);
            p.a.memory[0] = 2;
            ASSERT_EQ(OK, p.a.wait());
            ASSERT_EQ(OK, p.b.wait());
            ASSERT_TRUE((flags == 0) || (p.b.memory[0] == 1));
            num_shown += p.b.memory[0] == 2;
        }
    }

    /* The device's thread may get there first if we are preempted */
    EXPECT_GT(num_shown, 50);
}

EMU_TEST(send, wraps_every_ring_and_doorbell, "--profile c5n")
{
    node_pair p(WITH(depth = 16), WITH(cq_depth = 16));

    for (uint32_t i = 0; i < 70000; ++i) {
        memcpy(p.a.memory.data(), &i, sizeof(i));
        p.b.post_recv({p.b.buffer(0, 1), p.b.buffer(1, 1), p.b.buffer(2, 2)});
        ASSERT_EQ(OK, p.a.send(sizeof(i)));
        ASSERT_EQ(OK, p.b.wait());
        ASSERT_TRUE(equal(p.a, 0, p.b, 0, sizeof(i)));
    }
}

EMU_TEST(send, lengths_are_checked, "--profile p5")
{
    node_pair p;

    p.b.post_recv({p.b.buffer(0, MAX_SEND + 1)});
    EXPECT_EQ(BAD_LENGTH, p.a.send(MAX_SEND + 1));
    EXPECT_EQ(OK, p.a.send(MAX_SEND));
    EXPECT_EQ(OK, p.b.wait());
    p.b.post_recv({p.b.buffer(0, 63)});
    EXPECT_EQ(SHORT_RECEIVE, p.a.send(64));
    EXPECT_EQ(BAD_LENGTH, p.b.wait());
    EXPECT_EQ(1U, counter("code_11"));
}

EMU_TEST(send, is_held_to_a_lower_mtu, "--profile c5n --mtu 1500")
{
    node_pair p;
    ibv_port_attr port;

    ASSERT_EQ(0, ibv_query_port(p.a.qp->context, 1, &port));
    EXPECT_EQ(1500U, port.max_msg_sz);
    EXPECT_EQ(IBV_MTU_1024, port.active_mtu);

    p.b.post_recv({p.b.buffer(0, MAX_SEND)});
    EXPECT_EQ(BAD_LENGTH, p.a.send(1501));
    EXPECT_EQ(OK, p.a.send(1500));
}

EMU_TEST(send, local_keys_are_checked, "--profile p5")
{
    node_pair p;
    ibv_sge stale = p.a.buffer(0, 8);

    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(BAD_LKEY, p.a.run(IBV_WR_SEND, p.b.buffer(0, 8)));
    EXPECT_EQ(BAD_LKEY, p.a.run(IBV_WR_SEND, p.a.buffer(-1, 8)));
    EXPECT_EQ(BAD_LKEY,
              p.a.run(IBV_WR_SEND, p.a.buffer(p.a.memory.size() - 7, 8)));
    ASSERT_EQ(0, ibv_dereg_mr(p.a.mr));
    p.a.mr = ibv_reg_mr(p.a.pd, p.a.memory.data(), 64, 0);
    EXPECT_EQ(BAD_LKEY, p.a.run(IBV_WR_SEND, stale));
    EXPECT_EQ(OK, p.a.send());
    EXPECT_EQ(OK, p.b.wait());

    /* That registration cannot be written to */
    p.a.post_recv({p.a.buffer(0, 64)});
    EXPECT_EQ(ABORTED, p.b.send());
    EXPECT_EQ(BAD_LKEY, p.a.wait());
}

EMU_TEST(send, keys_are_checked_when_data_moves, "--profile p5")
{
    node_pair p(WITH(rnr_retry = 7));

    p.a.post_send({p.a.buffer(0, 64)});
    EXPECT_EQ(NO_COMPLETION, p.a.wait(QUIET_MS));
    ASSERT_EQ(0, ibv_dereg_mr(p.a.mr));
    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(BAD_LKEY, p.a.wait());
}

EMU_TEST(send, addresses_are_checked, "--profile p5 --timeout 10")
{
    node_pair p;
    address to = p.b.self();

    p.b.post_recv({p.b.buffer(0, 64)});
    for (uint32_t qpn : {9U, 0xffffU}) {
        p.a.remote.qpn = qpn;
        EXPECT_EQ(BAD_QPN, p.a.send());
    }

    p.a.remote = to;
    ++p.a.remote.qkey;
    EXPECT_EQ(BAD_QPN, p.a.send());
    p.a.remote = to;
    p.a.ah     = p.b.ah;
    EXPECT_EQ(BAD_AH, p.a.send());
    ++to.gid.raw[0];
    p.a.connect(to);
    EXPECT_EQ(UNREACHABLE, p.a.send());
    EXPECT_EQ(IBV_QPS_RTS, p.a.state());
}

EMU_TEST(send, qkey_can_be_ignored, "--profile p5 --no-qkey-check")
{
    node_pair p;

    p.b.post_recv({p.b.buffer(0, 64)});
    ++p.a.remote.qkey;
    EXPECT_EQ(OK, p.a.send());
}

EMU_TEST(send, fails_when_its_ah_is_destroyed, "--profile p5")
{
    node_pair p(WITH(rnr_retry = 7));

    p.a.post_send({p.a.buffer(0, 64)});
    ASSERT_EQ(0, ibv_destroy_ah(p.a.ah));
    EXPECT_EQ(FLUSHED, p.a.wait());
}

EMU_TEST(send, names_its_sender_by_ah_or_by_gid, "--profile p5 --devices 2")
{
    node a(WITH(device = 1)), b;
    ibv_cq_init_attr_ex attr = {};
    efadv_cq_init_attr efa   = {};
    ibv_poll_cq_attr poll    = {};
    efadv_ah_attr ah;
    ibv_gid gid;

    attr.cqe      = 16;
    attr.wc_flags = IBV_WC_EX_WITH_SLID;
    efa.wc_flags  = EFADV_WC_EX_WITH_SGID;
    ibv_cq_ex *cq = efadv_create_cq(b.context, &attr, &efa, sizeof(efa));
    ASSERT_NE(nullptr, cq);
    b.cq = ibv_cq_ex_to_cq(cq);
    b.start(b.qp = b.create_qp());
    a.connect(b.self());

    b.post_recv({b.buffer(0, 64)});
    b.post_recv({b.buffer(0, 64)});
    EXPECT_EQ(OK, a.send());
    b.connect(b.self());
    b.connect(a.self());
    EXPECT_EQ(OK, a.send());

    ASSERT_EQ(0, ibv_start_poll(cq, &poll));
    EXPECT_EQ(0xffffU, ibv_wc_read_slid(cq));
    ASSERT_EQ(0, efadv_wc_read_sgid(efadv_cq_from_ibv_cq_ex(cq), &gid));
    EXPECT_EQ(a.self().gid.global.interface_id, gid.global.interface_id);
    ASSERT_EQ(0, ibv_next_poll(cq));
    ASSERT_EQ(0, efadv_query_ah(b.ah, &ah, sizeof(ah)));
    EXPECT_EQ(ah.ahn, ibv_wc_read_slid(cq));
    ibv_end_poll(cq);
}

EMU_TEST(rnr, ends_after_the_retries, "--profile p5")
{
    node_pair p(WITH(rnr_retry = 3));

    EXPECT_EQ(RNR, p.a.send());
    EXPECT_EQ(4U, counter("rnr_naks"));
    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(OK, p.a.send());
}

EMU_TEST(rnr, forever_lets_others_pass, "--profile p5")
{
    node_pair p(WITH(rnr_retry = 7));
    node other;

    p.a.post_send({p.a.buffer(100, 64)});
    p.a.connect(other.self());

    /* Far enough to reuse the held request's place in the ring */
    for (unsigned i = 0; i < 2 * p.a.options.depth; ++i) {
        other.post_recv({other.buffer(0, 64)});
        ASSERT_EQ(OK, p.a.send());
        ASSERT_EQ(OK, other.wait());
    }

    p.b.post_recv({p.b.buffer(0, 64)});
    EXPECT_EQ(OK, p.a.wait());
    EXPECT_EQ(p.a.buffer(100, 0).addr, p.a.wc.wr_id);
    EXPECT_TRUE(equal(p.a, 100, p.b, 0, 64));
}

EMU_TEST(ud, has_a_header_and_drops_in_silence, "--profile p4d")
{
    node_pair p(WITH(is_ud = true), WITH(is_ud = true));

    EXPECT_EQ(OK, p.a.send());
    EXPECT_EQ(1U, counter("ud_drops"));
    p.b.post_recv({p.b.buffer(0, 104)});
    EXPECT_EQ(OK, p.a.send());
    ASSERT_EQ(OK, p.b.wait());
    EXPECT_EQ(104U, p.b.wc.byte_len);
    EXPECT_TRUE(equal(p.a, 0, p.b, 40, 64));
}

EMU_TEST(ud, has_no_rdma, "--profile p4d")
{
    node_pair p(WITH(is_ud = true));

    /* libefa would not offer it, so borrow the function */
    ibv_qp_to_qp_ex(p.a.qp)->wr_rdma_read =
            ibv_qp_to_qp_ex(p.b.qp)->wr_rdma_read;
    EXPECT_EQ(UNSUPPORTED, p.a.run(IBV_WR_RDMA_READ, p.a.buffer(0, 8)));
}

EMU_TEST(read, moves_any_length, "--profile p4d --faults reorder=50")
{
    node_pair p;
    uint64_t total = 0;

    for (uint32_t length : {0, 1, 65, 8929, 300001, 1000000}) {
        std::fill(p.b.memory.begin(), p.b.memory.end(), 0);
        ASSERT_EQ(OK, p.b.run(IBV_WR_RDMA_READ, p.b.buffer(3, length), 5));
        EXPECT_TRUE(equal(p.a, 5, p.b, 3, length));
        EXPECT_EQ(0, p.b.memory[3 + length]);
        total += length;
    }

    EXPECT_EQ(6U, counter("rdma_reads"));
    EXPECT_EQ(total, counter("rdma_read_bytes"));
}

EMU_TEST(read, keys_and_rights_are_checked, "--profile p4d")
{
    node_pair p;
    ibv_sge local   = p.a.buffer(0, 8);
    ibv_mr *closed  = ibv_reg_mr(p.b.pd, p.b.memory.data(), 64, 0);
    ibv_mr *foreign = ibv_reg_mr(p.a.pd, p.b.memory.data(), 64,
                                 IBV_ACCESS_REMOTE_READ);

    EXPECT_EQ(BAD_RKEY,
              p.a.run(IBV_WR_RDMA_READ, local, p.b.memory.size() - 7));
    EXPECT_EQ(BAD_LENGTH,
              p.a.run(IBV_WR_RDMA_READ, p.a.buffer(0, (1 << 30) + 1)));
    EXPECT_EQ(BAD_LKEY, p.a.run(IBV_WR_RDMA_READ, {0, 0, 0}));
    EXPECT_EQ(BAD_LKEY,
              p.a.run(IBV_WR_RDMA_READ, {p.a.remote.memory, 8, foreign->lkey}));
    for (uint32_t key : {closed->rkey, foreign->rkey, p.b.mr->lkey}) {
        p.a.remote.rkey = key;
        EXPECT_EQ(BAD_RKEY, p.a.run(IBV_WR_RDMA_READ, local));
    }

    p.a.remote.rkey = p.b.mr->rkey;
    EXPECT_EQ(OK, p.a.run(IBV_WR_RDMA_READ, local));
    ASSERT_EQ(0, ibv_dereg_mr(p.b.mr));
    EXPECT_EQ(BAD_RKEY, p.a.run(IBV_WR_RDMA_READ, local));
}

EMU_TEST(read, needs_the_targets_ah, "--profile p4d")
{
    node a, b;

    a.connect(b.self());
    EXPECT_EQ(UNKNOWN_PEER, a.run(IBV_WR_RDMA_READ, a.buffer(0, 8)));
    b.connect(a.self());
    EXPECT_EQ(OK, a.run(IBV_WR_RDMA_READ, a.buffer(0, 8)));
}

EMU_TEST(hosts, of_other_generations_take_only_sends, "--profile p5")
{
    for (const char *flags :
         {"--host a --profile c5n", "--host b --profile p4d"}) {
        node n;
        peer other(n, flags);

        EXPECT_EQ(FEATURE_MISMATCH, n.run(IBV_WR_RDMA_READ, n.buffer(0, 8)));
        other.post_recv();
        EXPECT_EQ(OK, n.send());
        EXPECT_EQ(OK, other.wait());
    }

    EXPECT_EQ(1U, counter("recvs", "b"));
    EXPECT_EQ(0U, counter("recvs", "host0"));
}

EMU_TEST(hosts, serve_a_stopped_process, "--profile p4d")
{
    node n;
    peer other(n, "--host b");

    other.post_recv();
    other.stop();
    EXPECT_EQ(OK, n.run(IBV_WR_RDMA_READ, n.buffer(0, 8)));
    EXPECT_EQ(+peer::seed, n.memory[0]);
    n.fill(9);
    EXPECT_EQ(OK, n.send());
    other.resume();
    EXPECT_EQ(OK, other.wait());
    EXPECT_EQ(9, other.first_byte());
}

EMU_TEST(hosts, send_for_a_process_that_never_polls, "--profile p5")
{
    node n;
    peer other(n);

    other.post_recv();
    usleep(250000); /* Until the device's thread has gone idle */
    n.post_send({n.buffer(0, 8)});
    EXPECT_EQ(OK, other.wait());
}

EMU_TEST(write, moves_data_and_is_checked, "--profile p5")
{
    node_pair p;

    NEED_WRITE(p.a);
    EXPECT_EQ(OK, p.a.run(IBV_WR_RDMA_WRITE, p.a.buffer(1, 700000), 2));
    EXPECT_EQ(IBV_WC_RDMA_WRITE, p.a.wc.opcode);
    EXPECT_TRUE(equal(p.a, 1, p.b, 2, 700000));
    EXPECT_EQ(NO_COMPLETION, p.b.wait(0));
    EXPECT_EQ(700000U, counter("rdma_write_bytes"));

    p.a.remote.rkey = ibv_reg_mr(p.b.pd, p.b.memory.data(), 64,
                                 IBV_ACCESS_LOCAL_WRITE |
                                         IBV_ACCESS_REMOTE_READ)
                              ->rkey;
    EXPECT_EQ(BAD_RKEY, p.a.run(IBV_WR_RDMA_WRITE, p.a.buffer(0, 8)));
}

EMU_TEST(write, needs_a_target_that_has_it, "--profile p5")
{
    node n;
    peer other(n, "--host b --profile p4d");

    NEED_WRITE(n);
    EXPECT_EQ(FEATURE_MISMATCH, n.run(IBV_WR_RDMA_WRITE, n.buffer(0, 8)));
}

EMU_TEST(write, with_immediate_takes_a_receive, "--profile p5")
{
    node_pair p;

    NEED_WRITE(p.a);
    EXPECT_EQ(RNR, p.a.run(IBV_WR_RDMA_WRITE_WITH_IMM, p.a.buffer(0, 8)));
    p.b.post_recv({p.b.buffer(0, 0)});
    p.a.post(IBV_WR_RDMA_WRITE_WITH_IMM, p.a.buffer(0, 700000), 0, 42);
    ASSERT_EQ(OK, p.b.wait());
    EXPECT_EQ(IBV_WC_RECV_RDMA_WITH_IMM, p.b.wc.opcode);
    EXPECT_EQ(700000U, p.b.wc.byte_len);
    EXPECT_EQ(42U, p.b.wc.imm_data);
    EXPECT_TRUE(equal(p.a, 0, p.b, 0, 700000));
}

EMU_TEST(write, unsolicited_needs_both_ends, "--profile p5")
{
    node plain;

    NEED_WRITE(plain);
    node_pair p(WITH(unsolicited = true), WITH(unsolicited = true));
    EXPECT_EQ(OK, p.a.run(IBV_WR_RDMA_WRITE_WITH_IMM, p.a.buffer(0, 8)));
    EXPECT_EQ(OK, p.b.wait());
    plain.connect(p.b.self());
    EXPECT_EQ(FEATURE_MISMATCH,
              plain.run(IBV_WR_RDMA_WRITE_WITH_IMM, plain.buffer(0, 8)));
}

EMU_TEST(write, reordered_places_its_last_byte_early,
         "--profile p5 --faults reorder=100")
{
    node_pair p;
    int num_early = 0;

    /* On a busy machine, many a write is over before this thread looks */
    NEED_WRITE(p.a);
    for (int i = 0; (i < 2000) && (num_early <= 10); ++i) {
        volatile uint8_t *first = &p.b.memory.front();
        volatile uint8_t *last  = &p.b.memory.back();

        *first = *last = 0;
        p.a.post(IBV_WR_RDMA_WRITE, p.a.buffer(0, p.a.memory.size()));
        while ((*first == 0) && (*last == 0)) {
            p.b.wait(0);
        }

        ASSERT_NE(0, *last);
        num_early += *first == 0;
        ASSERT_EQ(OK, p.a.wait());
        ASSERT_EQ(p.a.memory, p.b.memory);
    }

    EXPECT_GT(num_early, 10);
}

EMU_TEST(write, lands_after_its_error,
         "--profile p5 --faults late=100,delay=200")
{
    node_pair p;

    NEED_WRITE(p.a);
    EXPECT_EQ(UNRESPONSIVE, p.a.run(IBV_WR_RDMA_WRITE, p.a.buffer(0, 8)));
    EXPECT_EQ(0, p.b.memory[0]);
    p.a.fill(5);
    EXPECT_EQ(NO_COMPLETION, p.a.wait(300));
    EXPECT_EQ(1, p.b.memory[0]);
}
