#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""What networks do to a job over UDP: narrow paths, outages, many devices."""

import time
from pathlib import Path

import pytest

from harness.cluster import MIB, Cluster
from harness.counters import Counters
from harness.processes import COMPLAINT


@pytest.mark.busy
def test_mtu_black_hole(make_cluster, counters):
    cluster = make_cluster(gso_max_segs=1)
    cluster.hosts.set_loss(100, "meta l4proto udp meta length > 1500")
    cluster.mpi_check("1M")
    cluster.assert_recovered()
    assert counters.sum("mtu_reductions") > 0


@pytest.mark.busy
def test_route_with_a_smaller_mtu(make_cluster, counters):
    """The kernel refuses what is too large, as after a router's ICMP."""
    cluster = make_cluster(gso_max_segs=1)
    cluster.a.ip(f"route add {cluster.b.address} dev eth0 mtu lock 1400")
    cluster.mpi_check("1M")
    assert counters.sum("mtu_reductions") > 0


def start_held_job(cluster, size, max_size):
    """Returns once a host has received so many bytes.

    From then on nftables holds the job, so it cannot end before the outage.
    """
    cluster.hosts.set_loss(100, f"meta l4proto udp quota over {size} bytes")
    job = cluster.start_mpi(cluster.stack.mpi_program("mpi_check"),
                            "--max-size", max_size)
    job.wait_until(cluster.hosts.dropped)
    return job


def assert_survives(cluster, job):
    cluster.assert_passed(job.wait())
    assert cluster.counters.sum("tx_resends") > 0
    assert cluster.counters.sum("peer_failures") == 0


@pytest.mark.busy
@pytest.mark.parametrize("size, max_size", [(1, "64K"), (8000000, "2M")],
                         ids=["first_contact", "mid_transfer"])
def test_outage_of_2_s(cluster, size, max_size):
    job = start_held_job(cluster, size, max_size)
    cluster.hosts.set_loss(100)
    job.wait_until(cluster.hosts.dropped)
    time.sleep(2)
    cluster.hosts.set_loss(0)
    assert_survives(cluster, job)


@pytest.mark.busy
def test_link_down_for_2_s(cluster, counters):
    hosts = cluster.hosts
    job = start_held_job(cluster, 8000000, "2M")

    # Any look-up of a missing route has counted, as when the job started
    before = hosts.kernel_counter("IpOutNoRoutes")

    # A host that has only lost its carrier takes packets without a word, and
    # the other may have nothing to send. So both go down, until one is refused
    for host in hosts:
        host.ip("link set eth0 down")
    hosts.set_loss(0)
    job.wait_until(lambda: hosts.kernel_counter("IpOutNoRoutes") > before)
    hosts.b.ip("link set eth0 up")
    time.sleep(2)
    hosts.a.ip("link set eth0 up")

    assert_survives(cluster, job)
    assert counters.sum("tx_errors") > 0


@pytest.mark.busy
def test_large_transfer_uses_both_named_devices(cluster, counters):
    cluster.hosts.add_devices(31)
    cluster.devices = "eth3,eth7"
    cluster.carrier = {"link": "udp"}
    cluster.perftest("tag_bw", 8 * MIB, 10)
    for device in "eth3", "eth7":
        assert counters.sum("tx_bytes", device=device) >= 80 * MIB / 4


@pytest.mark.busy
def test_32_devices_with_one_down(cluster, counters):
    """Not by ucx_perftest, which in UCX 1.13 takes addresses up to 2 KiB."""
    cluster.hosts.add_devices(31)
    cluster.a.ip("link set eth5 down")
    cluster.b.wait_for_state("down", "eth5")
    cluster.devices = None
    cluster.carrier = {"link": "udp"}
    cluster.mpi_check("1M")
    assert not counters.interfaces(device="eth5")


@pytest.mark.busy
def test_hosts_in_different_subnets(cluster):
    a, b = cluster.hosts
    b.address = "198.19.0.2"
    b.ip("address flush dev eth0")
    b.ip(f"address add {b.address}/24 dev eth0")
    a.ip(f"route add 198.19.0.0/24 via {b.address} dev eth0 onlink")
    b.ip(f"route add default via {a.address} dev eth0 onlink")
    cluster.devices = None
    cluster.perftest("tag_bw", MIB, 20)


@pytest.mark.alone
def test_four_senders_share_a_bottleneck(hosts, stack):
    """Of 1 Gbit/s with a short queue, and with the usual socket buffer."""
    hosts.a.run("tc qdisc add dev eth0 root tbf rate 1gbit burst 32k "
                "limit 256k".split())
    pairs = {port: Cluster(hosts, stack, Counters(Path(str(port)).absolute()))
             for port in range(14000, 14004)}

    def start(host, port, *server):
        return pairs[port].start_perftest(
            host, "-t", "tag_bw", "-s", 4 * MIB, "-n", 8, "-w", 2, "-f", "-v",
            "-E", "sleep", *server, port=port,
            env={"UCX_EFA_STATS": pairs[port].counters.setting,
                 "UCX_EFA_SOCKET_BUFFER": "208k"})

    servers = {port: start(hosts.b, port) for port in pairs}
    for port, server in servers.items():
        server.wait_for_port(port)
    clients = {port: start(hosts.a, port, hosts.b.address) for port in pairs}

    for port, pair in pairs.items():
        for process in clients[port], servers[port]:
            assert not process.wait().matching(COMPLAINT)
        assert clients[port].matching("^ *8,[0-9.]+,")
        pair.assert_carried(2, 8 * 4 * MIB)
        assert (100 * pair.counters.sum("tx_resends") //
                pair.counters.sum("tx_packets")) <= 25

    queue, = hosts.a.run("tc -s -j qdisc show dev eth0".split()).json()
    assert queue["overlimits"] > 0


def test_perftest_that_sleeps(cluster):
    """Not ucp_get, whose target would wait for an event of each get.

    The application is not told of those, here as on RDMA.
    """
    for test in "tag_lat", "tag_bw", "ucp_am_lat":
        cluster.perftest(test, 8, 200, "-E", "sleep")
        cluster.perftest(test, MIB, 5, "-E", "sleep")
