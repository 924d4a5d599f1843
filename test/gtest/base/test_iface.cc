/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

namespace surface {

using base_iface = pair_test;

TEST_F(base_iface, runs_on_the_link_of_the_environment)
{
    printf("link=%s device=%s rdma_read=%d rdma_write=%d\n",
           a.link_name().c_str(), a.dom->device.c_str(),
           a.may_use_rdma(GET_ZCOPY), a.may_use_rdma(PUT_ZCOPY));
    EXPECT_EQ(expected_link(), a.link_name());

    exercise(a, ep, b);
    EXPECT_GT(a.stats().tx_packets, 0u);
    EXPECT_GT(b.stats().rx_bytes, 1000u);
}

TEST_F(base_iface, offers_what_every_lane_of_ucp_needs)
{
    const uint64_t flags = UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY |
                           UCT_IFACE_FLAG_AM_ZCOPY | UCT_IFACE_FLAG_PUT_SHORT |
                           UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY |
                           UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY |
                           UCT_IFACE_FLAG_PENDING | UCT_IFACE_FLAG_CB_SYNC |
                           UCT_IFACE_FLAG_CONNECT_TO_IFACE |
                           UCT_IFACE_FLAG_ATOMIC_CPU | UCT_IFACE_FLAG_EP_CHECK |
                           UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE;
    const uint64_t events = UCT_IFACE_FLAG_EVENT_SEND_COMP |
                            UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;
    const uint64_t posted = UCS_BIT(UCT_ATOMIC_OP_ADD) |
                            UCS_BIT(UCT_ATOMIC_OP_AND) |
                            UCS_BIT(UCT_ATOMIC_OP_OR) |
                            UCS_BIT(UCT_ATOMIC_OP_XOR);
    const uint64_t fetching = posted | UCS_BIT(UCT_ATOMIC_OP_SWAP) |
                              UCS_BIT(UCT_ATOMIC_OP_CSWAP);
    const auto &cap = a.attr.cap;

    EXPECT_EQ(flags, cap.flags & flags);
    EXPECT_EQ(0u, cap.flags & UCT_IFACE_FLAG_AM_DUP);
    EXPECT_EQ(events, cap.event_flags & events);
    EXPECT_EQ(posted, cap.atomic32.op_flags);
    EXPECT_EQ(posted, cap.atomic64.op_flags);
    EXPECT_EQ(fetching, cap.atomic32.fop_flags);
    EXPECT_EQ(fetching, cap.atomic64.fop_flags);
    EXPECT_EQ(0u, cap.am.min_zcopy + cap.put.min_zcopy + cap.get.min_zcopy);
#if UCT_VERNO_MINOR >= 18
    EXPECT_NE(0u, cap.flags & UCT_IFACE_FLAG_INTER_NODE);
#endif
}

TEST_F(base_iface, fits_ucps_addresses_and_cost_model)
{
    const uint64_t flags = UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_RKEY |
                           UCT_MD_FLAG_INVALIDATE;

    EXPECT_LE(a.attr.device_addr_len, 31u);
    EXPECT_LE(a.attr.iface_addr_len, 63u);
    EXPECT_GT(a.attr.bandwidth.shared + a.attr.bandwidth.dedicated, 1e8);
    EXPECT_TRUE((a.attr.latency.c > 0) && (a.attr.latency.c < 1e-4));
    EXPECT_TRUE((a.attr.overhead > 0) && (a.attr.overhead < 1e-5));
    EXPECT_EQ(flags, a.dom->attr.cap.flags & flags);
    EXPECT_EQ(UCS_BIT(UCS_MEMORY_TYPE_HOST), a.dom->attr.cap.reg_mem_types);
}

TEST_F(base_iface, reaches_its_own_link_only)
{
    address other     = b.addr;
    auto is_reachable = [&] {
        return uct_iface_is_reachable(a.iface,
                                      (uct_device_addr_t *)other.device,
                                      (uct_iface_addr_t *)other.iface);
    };

    EXPECT_TRUE(is_reachable());

    /* The first byte names the link */
    other.device[0] = (other.device[0] + 1) % 3;
    EXPECT_FALSE(is_reachable());
}

TEST_F(base_iface, keys_cannot_be_guessed_from_the_region)
{
    region &memory = b.map(KB);
    std::string first((char *)memory.packed_key, sizeof(memory.packed_key));

    memory.remap();
    EXPECT_NE(0, memcmp(first.data(), memory.packed_key, first.size()));
}

} // namespace surface
