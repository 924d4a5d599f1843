/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "udp_test.h"

#include <base/process.h>

#include <list>
#include <poll.h>
#include <sys/resource.h>

namespace surface {

TEST_F(link_udp, ipv4)
{
    setting version("UCX_EFA_IP_VERSION", "4");
    node a, b;
    endpoint ep(a, b.addr);

    EXPECT_EQ(htonl(INADDR_LOOPBACK), bound_address(a).v4.sin_addr.s_addr);
    transfer(a, ep, b);
}

TEST_F(link_udp, needs_no_acknowledgement_to_give_back_a_lone_message)
{
    node a, b;
    endpoint ep(a, b.addr);
    region &source = a.map(64 * KB).fill(0);

    freeze stopped(b);
    EXPECT_EQ(UCS_OK, ep.try_post(AM_ZCOPY, source.span()));
    source.fill(1);
    stopped.end();
    take_messages(b, 1, source.length);
}

TEST_F(link_udp, rests_on_a_silent_socket_and_misses_nothing)
{
    node a;
    freeze stopped(a);
    uct_efa_link_t *link = a.link();
    const uct_efa_link_event_t *events;
    auto is_poll_skipped = [&] {
        ucs_time_t before = udp_of(a).polled_at;

        link->ops->poll(link, &events);
        return (before != 0) && (udp_of(a).polled_at == before);
    };

    for (double end = now() + 10; !is_poll_skipped();) {
        ASSERT_LT(now(), end);
    }

    send_datagram(a, packet(a, UCT_EFA_PKT_NOP, ""));
    pollfd readable = {udp_of(a).fds[0], POLLIN, 0};
    ASSERT_EQ(1, poll(&readable, 1, 10000));
    usleep(10);
    EXPECT_EQ(1u, link->ops->poll(link, &events));
}

TEST_F(link_udp, ipv6)
{
    if (!has_ipv6()) {
        GTEST_SKIP() << "the loopback device has no IPv6 address";
    }

    node old;
    setting version("UCX_EFA_IP_VERSION", "6");
    node a, b;
    endpoint ep(a, b.addr);

    EXPECT_EQ(AF_INET6, bound_address(a).any.sa_family);
    transfer(a, ep, b);
    EXPECT_FALSE(uct_iface_is_reachable(a.iface,
                                        (uct_device_addr_t *)old.addr.device,
                                        (uct_iface_addr_t *)old.addr.iface));

    /* A closed port is reported on this version too */
    address gone = node().addr;
    endpoint late(a, gone);
    EXPECT_NE(UCS_OK, late.check().wait());
    take_failure(a, late);
}

TEST_F(link_udp, drops_short_datagrams)
{
    expect_dropped(&uct_efa_stats_t::drop_short, [](node &to, size_t i) {
        return packet(to, UCT_EFA_PKT_AM, "").substr(0, i % 24);
    });
}

TEST_F(link_udp, drops_foreign_datagrams)
{
    expect_dropped(&uct_efa_stats_t::drop_foreign, [](node &to, size_t i) {
        std::string bytes = packet(to, UCT_EFA_PKT_AM, message(i, i * 200));

        bytes[i % 8] ^= 1;
        return bytes;
    });
}

TEST_F(link_udp, drops_malformed_datagrams)
{
    expect_dropped(&uct_efa_stats_t::drop_malformed, [](node &to, size_t i) {
        const std::string kinds[] = {
                packet(to, UCT_EFA_HDR_TYPE_MASK, "of no known type"),
                packet(to, UCT_EFA_PKT_GET, "too short"),
                packet(to, UCT_EFA_PKT_AM_PACK, std::string(64, '\xff')),
                packet(to, UCT_EFA_PKT_PUT, std::string(64, '\xff')),
                packet(to, UCT_EFA_PKT_AM, message(i, 60 * KB))};

        return kinds[i % 5];
    });
}

TEST_F(link_udp, drops_datagrams_of_an_unknown_flow)
{
    expect_dropped(&uct_efa_stats_t::drop_stale, [](node &to, size_t i) {
        return packet(to, UCT_EFA_PKT_AM, message(i, 100));
    });
}

TEST_F(link_udp, names_another_version_once)
{
    expect_dropped(&uct_efa_stats_t::drop_version, [](node &to, size_t) {
        return packet(to, UCT_EFA_PKT_AM | UCT_EFA_HDR_HELLO,
                      "\x09\x03" + std::string(200, '\0'));
    });
    EXPECT_EQ(1u, logs::take({"version 9.3", "this is version"}));
}

TEST_F(link_udp, junk_costs_no_memory_no_answer_and_no_wakeup)
{
    const size_t count = 20000;
    node target;

    REQUIRE_OK(uct_iface_event_arm(target.iface, UCT_EVENT_RECV));
    std::string junk = message(0, 64);
    size_t before    = heap_bytes();
    for (size_t i = 1; i <= count; ++i) {
        send_datagram(target, junk);
        if ((i % 100) == 0) {
            REQUIRE(sleep_until(
                    [&] { return target.stats().drop_foreign == i; }));
        }
    }

    EXPECT_LT(heap_bytes(), before + (16 * KB));
    EXPECT_EQ(0u, target.stats().tx_packets);
}

/* The kernel reports one peer's closed port on the next send to any peer */
TEST_F(link_udp, dead_peers_cost_the_others_no_packet)
{
    node a, b;
    std::vector<address> dead(50);
    std::list<endpoint> doomed;
    endpoint ep(a, b.addr);

    for (address &each : dead) {
        each = node().addr;
    }

    exercise(a, ep, b);
    for (const address &each : dead) {
        endpoint &added = doomed.emplace_back(a, each);

        /* This ends the burst, or its later messages would be held */
        progress();
        freeze no_resend(a);
        added.send(0, 8);
        ep.send(0, 100);
        take_messages(b, 1, 100);
    }

    for (const endpoint &each : doomed) {
        take_failure(a, each);
    }

    EXPECT_TRUE(a.failed.empty());
    EXPECT_EQ(dead.size(), a.stats().peer_failures);
}

TEST_F(link_udp, all_peers_share_a_few_lasting_ports)
{
    setting paths("UCX_EFA_PATHS", "4");
    node a, b, c;
    endpoint ab(a, b.addr), ac(a, c.addr);

    transfer(a, ab, b);
    std::set<unsigned> ports = ports_of(a);
    uint64_t opened          = a.stats().paths_opened;
    transfer(a, ac, c);
    EXPECT_EQ(4u, ports.size());
    EXPECT_EQ(ports, ports_of(a));
    EXPECT_GT(opened, 0u);
    EXPECT_GT(a.stats().paths_opened, opened);

    ab.destroy();
    ac.destroy();
    EXPECT_EQ(ports, ports_of(a));
}

TEST_F(link_udp, closes_the_sockets_of_its_paths)
{
    node first; /* UCS opens descriptors of its own for it */
    size_t before = open_descriptors();

    {
        node a, b;
        endpoint ep(a, b.addr);

        transfer(a, ep, b);
        EXPECT_GT(ports_of(a).size(), 1u);
    }

    EXPECT_EQ(before, open_descriptors());
}

TEST_F(link_udp, paths_leave_the_program_half_of_its_descriptors)
{
    node a, b;
    endpoint ep(a, b.addr);
    rlimit usual;

    REQUIRE(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    rlimit low = {open_descriptors() + 8, usual.rlim_max};
    REQUIRE(setrlimit(RLIMIT_NOFILE, &low) == 0);
    transfer(a, ep, b);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &usual) == 0);
    EXPECT_EQ(1u, ports_of(a).size());
    EXPECT_GT(a.stats().tx_path_probes, 0u);
}

TEST_F(link_udp, sends_many_packets_in_a_call)
{
    node a, b;
    endpoint ep(a, b.addr);

    transfer(a, ep, b);
    EXPECT_LT(a.stats().tx_batches * 2, a.stats().tx_packets);
    EXPECT_EQ(0u, a.stats().tx_errors);
}

/* A peer of release 0.1.0 would seal its datagrams for a port that offers that */
TEST_F(link_udp, accepts_the_splice_setting_and_offers_no_capability)
{
    setting splice("UCX_EFA_SPLICE", "y");
    node a, b;
    endpoint ep(a, b.addr);
    uct_efa_udp_port_addr_t port;

    transfer(a, ep, b);
    memcpy(&port, &a.link()->attr.addr.port, sizeof(port));
    EXPECT_EQ(0u, +port.caps);
    EXPECT_EQ(0u, a.stats().tx_spliced + b.stats().drop_broken_seal);
}

TEST_F(link_udp, falls_back_when_segmentation_is_refused)
{
    const int on = 1;
    node a, b;
    endpoint ep(a, b.addr);

    if (!udp_of(a).has_gso) {
        GTEST_SKIP() << "the kernel has no UDP_SEGMENT";
    }

    /* The kernel does not segment for a socket that sends no checksums */
    REQUIRE(setsockopt(udp_of(a).fds[0], SOL_SOCKET, SO_NO_CHECK, &on,
                       sizeof(on)) == 0);
    transfer(a, ep, b);
    EXPECT_FALSE(udp_of(a).has_gso);
    EXPECT_EQ(0u, a.stats().tx_errors);
    EXPECT_EQ(0u, a.stats().mtu_reductions);
}

TEST_F(link_udp, keeps_within_the_smallest_socket_buffer)
{
    setting small("UCX_EFA_SOCKET_BUFFER", "32k");
    node a, b;
    endpoint ep(a, b.addr);

    transfer(a, ep, b);
    EXPECT_LT(a.stats().tx_resends * 4, a.stats().tx_packets);
    EXPECT_LT(b.stats().tx_resends * 4, b.stats().tx_packets);
}

TEST_F(link_udp, stays_within_its_port_range)
{
    unsigned first    = free_ports(2);
    std::string range = std::to_string(first) + "-" + std::to_string(first + 1);
    setting ports("UCX_EFA_PORT_RANGE", range);
    node a, b;
    endpoint ep(a, b.addr);

    EXPECT_EQ(first, std::min(port_of(a), port_of(b)));
    EXPECT_EQ(first + 1, std::max(port_of(a), port_of(b)));
    EXPECT_FALSE(node::can_open());
    EXPECT_EQ(1u, logs::take({range.c_str(), "UCX_EFA_PORT_RANGE"}));

    transfer(a, ep, b);
    EXPECT_EQ(1u, ports_of(a).size());
    ep.destroy();
    a.close();
    EXPECT_TRUE(node::can_open());
}

TEST_F(link_udp, paths_take_no_port_from_a_later_worker)
{
    unsigned first = free_ports(4);
    setting ports("UCX_EFA_PORT_RANGE",
                  std::to_string(first) + "-" + std::to_string(first + 3));
    node a, b;
    endpoint ab(a, b.addr);

    transfer(a, ab, b);
    std::set<unsigned> used = ports_of(a);
    EXPECT_EQ(3u, used.size());
    EXPECT_GE(*used.begin(), first);
    EXPECT_LE(*used.rbegin(), first + 3);

    node c, d;
    endpoint ac(a, c.addr), cd(c, d.addr);
    transfer(a, ac, c);
    transfer(c, cd, d);
    EXPECT_EQ(4u, std::set({port_of(a), port_of(b), port_of(c), port_of(d)})
                          .size());
    EXPECT_FALSE(node::can_open());
    EXPECT_EQ(1u, logs::take({"UCX_EFA_PORT_RANGE"}));
}

} // namespace surface
