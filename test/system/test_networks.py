#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Networks that are unusual or broken, and bad settings."""

import re
import time

import pytest

from harness.cluster import MIB
from harness.paths import EFA_RUN
from harness.processes import FAILURE


@pytest.mark.busy
def test_hosts_with_ipv6_alone(make_cluster):
    cluster = make_cluster(ipv6=True, mtu=1500, gso_max_segs=1)
    cluster.perftest("tag_bw", MIB, 20)
    cluster.lossy_mpi_check(1, "2M")


@pytest.mark.busy
def test_unequal_mtus(make_cluster):
    """Host b's veth drops the frames that exceed its MTU."""
    cluster = make_cluster(mtu=9000, mtu_b=1500, gso_max_segs=1)
    cluster.mpi_check("2M")
    assert cluster.hosts.kernel_counter("IpFragCreates") == 0


@pytest.mark.busy
def test_lo_and_docker0_with_the_same_addresses(make_cluster, stack):
    """UCX would rather use those, if it took the peer's for its own."""
    cluster = make_cluster(mtu=1500)
    for host in cluster.hosts:
        host.ip("link add docker0 mtu 9000 type bridge",
                "link add inner mtu 9000 master docker0 up type veth "
                "peer name container mtu 9000",
                "link set container up",
                "address add 172.17.0.1/16 dev docker0",
                "link set docker0 up")
        host.wait_for_state("up", "docker0")

    cluster.devices = None
    cluster.perftest("tag_bw", MIB, 20)

    # Ranks of one host may use any device. Each sends the largest message to
    # the other host.
    job = cluster.mpi(stack.mpi_program("mpi_check"), "--max-size", "2M")
    cluster.assert_carried(4, 4 * 2 * MIB)
    cluster.carrier = {}
    cluster.assert_passed(job)


@pytest.mark.busy
@pytest.mark.parametrize("ways", ["both_ways", "one_way"])
def test_firewall_ends_the_job(cluster, stack, ways):
    """The launcher's TCP passes."""
    a, b = cluster.hosts
    cluster.hosts.set_loss(100, "meta l4proto udp" + (
        f" ip daddr {b.address}" if ways == "one_way" else ""))
    program = stack.mpi_program("mpi_check")

    # A rank that is off its CPU for half the timeout is reported as lost, so
    # this is not the shortest
    began = time.monotonic()
    job = cluster.mpi(program, "--max-size", "1K",
                      env={"UCX_EFA_TIMEOUT": "3s"}, status=FAILURE)
    assert time.monotonic() - began <= 30
    assert cluster.hosts.dropped() > 0
    assert not job.matching("mpi_check: (passed|FAILED)")
    assert job.matching(f"{a.name}:.*{re.escape(b.address)}|"
                        f"{b.name}:.*{re.escape(a.address)}")
    assert job.matching("[Ff]irewall")


@pytest.mark.busy
def test_port_range_gets_through_a_firewall(cluster):
    cluster.hosts.set_loss(100, "udp dport != 41000-41009")
    cluster.mpi_check("64K", env={"UCX_EFA_PORT_RANGE": "41000-41009"})
    assert cluster.hosts.dropped() == 0


@pytest.mark.parametrize("name, value, hint", [
    pytest.param("LINKS", "bogus", "auto.*udp|udp.*auto", id="links"),
    pytest.param("PORT_RANGE", "70000", "65535", id="port_range"),
    pytest.param("TIMEOUT", "soon", None, id="timeout")])
def test_bad_setting_is_refused(hosts, name, value, hint):
    process = hosts.a.run(
        EFA_RUN, "ucx_perftest", "-l", "-t", "tag_lat", "-n", 10,
        env={f"UCX_EFA_{name}": value, "UCX_TLS": "efa"}, status=FAILURE)
    assert not process.matching("Caught signal|Assertion|Fatal|backtrace")
    assert process.matching(f"{name}.*{value}|{value}.*{name}")
    assert hint is None or process.matching(hint)
