/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Bursts whose pages are lent to the kernel */

#include "udp_test.h"

#include <base/process.h>

#include <ucm/api/ucm.h>

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

namespace surface {

class link_udp_splice : public link_udp {
protected:
    void SetUp() override
    {
        if (udp_of(node()).splice_mode == UCS_NO) {
            GTEST_SKIP() << "the kernel is too old to splice to UDP";
        }
    }

    /* Only a busy peer has a socket of its own, which splicing needs */
    static const uct_efa_udp_slot_t &warm_up(node &from, endpoint &ep)
    {
        const uct_efa_udp_slot_t &slot = udp_of(from).slots[0];

        for (size_t i = 0; i < 300; ++i) {
            REQUIRE_OK(ep.check().wait());
        }

        REQUIRE(slot.peer != nullptr);
        return slot;
    }

    static void expect_spliced_transfer()
    {
        node a, b;
        endpoint ep(a, b.addr);

        warm_up(a, ep);
        transfer(a, ep, b);
        transfer(a, ep, b);
        EXPECT_GT(a.stats().tx_spliced, 0u);
        EXPECT_GT(b.stats().tx_spliced, 0u);
        EXPECT_EQ(0u, a.stats().tx_errors + a.stats().drop_foreign +
                              b.stats().drop_foreign);
    }

    /* One burst of zeros, straight to the link. The node must be frozen. */
    static unsigned send_burst(node &from, uct_efa_udp_peer_t *to)
    {
        static const uint8_t zeros[8 * KB] = {};
        const std::vector<uct_efa_link_pkt_t> burst(5, {zeros, zeros, nullptr,
                                                        UCT_EFA_LINK_NO_KEY,
                                                        sizeof(uct_efa_hdr_t),
                                                        sizeof(zeros)});

        return uct_efa_udp_send((uct_efa_link_t *)from.link(), &to->super,
                                burst.data(), burst.size());
    }

    /* Runs @a body on a thread where each of these system calls fails */
    static void with_failing(std::initializer_list<uint32_t> calls,
                             uint32_t error, const std::function<void()> &body)
    {
        std::vector<sock_filter> filter = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};

        for (uint32_t call : calls) {
            filter.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1));
            filter.push_back(BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | error));
        }

        filter.push_back(BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW));
        in_threads(1, [&](unsigned) {
            sock_fprog program = {(uint16_t)filter.size(), filter.data()};

            REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
            REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
            body();
        });
    }

private:
    setting m_splice{"UCX_EFA_SPLICE", "y"};
};


TEST_F(link_udp_splice, ipv4)
{
    setting version("UCX_EFA_IP_VERSION", "4");

    expect_spliced_transfer();
}

TEST_F(link_udp_splice, ipv6)
{
    if (!has_ipv6()) {
        GTEST_SKIP() << "the loopback device has no IPv6 address";
    }

    setting version("UCX_EFA_IP_VERSION", "6");
    expect_spliced_transfer();
}

TEST_F(link_udp_splice, is_tried_by_default)
{
    setting automatic("UCX_EFA_SPLICE", "auto");

    expect_spliced_transfer();
}

TEST_F(link_udp_splice, can_be_turned_off)
{
    setting off("UCX_EFA_SPLICE", "n");
    node a, b;
    endpoint ep(a, b.addr);
    const uct_efa_udp_slot_t &slot = warm_up(a, ep);

    transfer(a, ep, b);
    EXPECT_EQ(0u, a.stats().tx_spliced);
    EXPECT_EQ(nullptr, slot.ring);
}

TEST_F(link_udp_splice, spares_a_peer_that_knows_no_seals)
{
    node a, b;
    address old = b.addr;
    auto *port = (uct_efa_udp_port_addr_t *)&((uct_efa_iface_addr_t *)old.iface)
                         ->link;

    ASSERT_EQ(UCT_EFA_UDP_CAP_SEALS, port->caps);
    port->caps = 0;

    endpoint ep(a, old);
    warm_up(a, ep);
    transfer(a, ep, b);
    EXPECT_EQ(0u, a.stats().tx_spliced);
}

/* As when the ring comes round to a datagram that still waits in a queue */
TEST_F(link_udp_splice, what_changes_on_its_way_is_dropped_and_resent)
{
    node a, b;
    endpoint ep(a, b.addr);
    const uct_efa_udp_slot_t &slot = warm_up(a, ep);
    region &source                 = a.map(100 * KB).fill(1);
    region &target                 = b.map(100 * KB);

    freeze stopped(b);
    completion &put = ep.post(PUT_ZCOPY, source.span(), target.spot());
    REQUIRE(progress_until([&] { return a.stats().tx_spliced > 0; }));
    {
        freeze sender(a);

        slot.ring[100] ^= 1;
    }

    stopped.end();
    REQUIRE_OK(put.wait());
    EXPECT_TRUE(target.has(1));
    EXPECT_EQ(1u, b.stats().drop_broken_seal);
    EXPECT_GT(a.stats().tx_resends, 0u);
}

TEST_F(link_udp_splice, leaves_a_longer_packet_after_a_burst_whole)
{
    /* In five fragments, which are well below the largest packet */
    const size_t burst = 37 * KB, lone = 9000;
    node a, b;
    endpoint ep(a, b.addr);
    const uct_efa_udp_slot_t &slot = warm_up(a, ep);

    ep.send(0, burst);
    ep.send(0, lone);
    REQUIRE(b.wait_for_messages(2));
    EXPECT_GT(a.stats().tx_spliced, 0u);
    EXPECT_NE(nullptr, slot.peer);
    EXPECT_TRUE(b.inbox[0] == message(0, burst));
    EXPECT_TRUE(b.inbox[1] == message(0, lone));
    EXPECT_EQ(0u, b.stats().drop_foreign);
}

TEST_F(link_udp_splice, falls_back_when_the_pipe_is_small)
{
    node a, b;
    endpoint ep(a, b.addr);

    warm_up(a, ep);
    transfer(a, ep, b);
    {
        freeze sender(a);

        REQUIRE(fcntl(udp_of(a).pipe[0], F_SETPIPE_SZ, 4096) == 4096);
    }

    transfer(a, ep, b);
    EXPECT_EQ(UCS_NO, udp_of(a).splice_mode);
    EXPECT_EQ(0u, a.stats().tx_errors + b.stats().drop_broken_seal);
}

TEST_F(link_udp_splice, falls_back_when_the_socket_refuses)
{
    const int on = 1;
    node a, b;
    endpoint ep(a, b.addr);
    const uct_efa_udp_slot_t &slot = warm_up(a, ep);

    REQUIRE(setsockopt(slot.fd, SOL_SOCKET, SO_NO_CHECK, &on, sizeof(on)) == 0);
    transfer(a, ep, b);
    EXPECT_EQ(nullptr, slot.peer);
    EXPECT_EQ(UCS_YES, udp_of(a).splice_mode) << "for the other peers";
    EXPECT_EQ(0u, a.stats().tx_errors + b.stats().drop_broken_seal +
                          b.stats().drop_foreign);
}

TEST_F(link_udp_splice, falls_back_when_a_sandbox_forbids_it)
{
    for (uint32_t call : {SYS_splice, SYS_vmsplice}) {
        for (uint32_t error : {EPERM, ENOSYS, EINVAL}) {
            node a, b;
            endpoint ep(a, b.addr);
            const uct_efa_udp_slot_t &slot = warm_up(a, ep);
            freeze sender(a);

            with_failing({call}, error,
                         [&] { EXPECT_EQ(5u, send_burst(a, slot.peer)); });
            EXPECT_EQ(UCS_NO, udp_of(a).splice_mode);
            EXPECT_NE(nullptr, slot.peer);
        }
    }
}

/* Or the ring would come round to what fills the socket */
TEST_F(link_udp_splice, waits_for_a_full_socket_without_using_up_the_ring)
{
    node a, b;
    endpoint ep(a, b.addr);
    const uct_efa_udp_slot_t &slot = warm_up(a, ep);
    freeze sender(a);

    with_failing({SYS_splice, SYS_sendmsg}, EAGAIN, [&] {
        for (unsigned i = 0; i < 3; ++i) {
            EXPECT_EQ(0u, send_burst(a, slot.peer));
        }
    });
    EXPECT_EQ(0u, slot.ring_offset);

    EXPECT_EQ(5u, send_burst(a, slot.peer));
    EXPECT_EQ(5u, send_burst(a, slot.peer));
    EXPECT_EQ(5u, a.stats().tx_spliced);
}

/* The socket reports it once, and the peer must then move to the main socket */
TEST_F(link_udp_splice, heeds_an_error_that_an_earlier_datagram_met)
{
    remote_node peer;
    node a;
    endpoint ep(a, peer.addr);
    const uct_efa_udp_slot_t &slot = warm_up(a, ep);
    uct_efa_udp_peer_t *dead       = slot.peer;
    freeze sender(a);

    peer.kill();
    send_burst(a, dead);
    REQUIRE(sleep_until([&] {
        pollfd error = {slot.fd, 0, 0};

        return poll(&error, 1, 0) > 0;
    }));
    send_burst(a, dead);
    EXPECT_EQ(nullptr, slot.peer);

    sender.end();
    ep.send(0, 8);
    take_failure(a, ep);
}

/* The hook waits for the lock of the regions, which a send may hold */
TEST_F(link_udp_splice, unmaps_its_ring_unseen_by_memory_hooks)
{
    const ucm_event_callback_t count = [](ucm_event_type_t, ucm_event_t *event,
                                          void *rings) {
        *(unsigned *)rings += (event->vm_unmapped.size ==
                               UCT_EFA_UDP_RING_SIZE);
    };
    unsigned rings = 0;
    node a, b;
    endpoint ep(a, b.addr);
    const uct_efa_udp_slot_t &slot = warm_up(a, ep);

    transfer(a, ep, b);
    REQUIRE(slot.ring != nullptr);
    if (ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, count, &rings) !=
        UCS_OK) {
        GTEST_SKIP() << "UCX cannot hook munmap() here";
    }

    {
        freeze sender(a);

        uct_efa_udp_disconnect((uct_efa_udp_t *)a.link(), slot.peer);
    }

    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, count, &rings);
    EXPECT_EQ(nullptr, slot.ring);
    EXPECT_EQ(0u, rings);
}

TEST_F(link_udp_splice, sees_a_death_and_leaves_nothing_behind)
{
    remote_node peer;
    node_options options;

    options.shared_domain = std::make_shared<domain>();
    size_t before         = open_descriptors();
    node a(options);
    endpoint ep(a, peer.addr);
    const uct_efa_udp_slot_t &slot = warm_up(a, ep);

    ep.send(0, 50 * KB);
    REQUIRE_OK(ep.flush().wait());
    ASSERT_NE(nullptr, slot.ring);

    peer.kill();
    ep.send(1, 50 * KB);
    take_failure(a, ep);
    ep.destroy();
    EXPECT_EQ(nullptr, slot.ring);
    a.close();
    EXPECT_EQ(before, open_descriptors());
}

} // namespace surface
