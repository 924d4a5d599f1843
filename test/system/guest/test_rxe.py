#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""What test_soft_roce.py runs in its machine. Host a uses rxe0, and b rxe1.

The machine is emulated and slow, so the sizes are small and the limits long.
"""

import functools
import os
import re

import pytest

from harness import googletest
from harness.cluster import Cluster
from harness.hosts import Hosts
from harness.processes import run

pytestmark = pytest.mark.timeout(900)

slow = pytest.mark.skipif(not os.environ.get("EFA_RXE_ALL"),
                          reason="takes minutes; EFA_RXE_ALL=1 runs it")


class RoceHosts(Hosts):
    """RoCE does not pass the hosts' eth0, so it is filtered elsewhere."""

    def set_loss(self, percent, match=""):
        chance = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        run("nft", "-f", "-", input=f"""flush ruleset
            table inet roce {{
                counter dropped {{}}
                counter ipv4 {{}}
                counter ipv6 {{}}
                chain input {{
                    type filter hook input priority 0
                    iifname != "roce*" accept
                    udp dport 4791 meta nfproto ipv4 counter name ipv4
                    udp dport 4791 meta nfproto ipv6 counter name ipv6
                    udp dport 4791 {match} {chance} counter name dropped drop
                }}
            }}""")

    def packets(self, counter):
        listing = run("nft", "list", "counter", "inet", "roce", counter)
        return int(re.search(r"packets (\d+)", listing.output)[1])

    def dropped(self):
        return self.packets("dropped")


class RoceCluster(Cluster):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.carrier = {"link": "ud"}
        self.wrapper = ["bash", "-c", '[[ $HOSTNAME == *-a ]]; '
                        'UCX_NET_DEVICES=rxe$?:1 exec "$@"', "-"]

    def devices_on(self, host):
        return "rxe0:1" if host is self.a else "rxe1:1"


@functools.cache
def lasting_hosts():
    """Making hosts takes seconds here, so all cases use the same."""
    return RoceHosts("roce")


@pytest.fixture(autouse=True)
def only_ud(case):
    os.environ["UCX_EFA_LINKS"] = "ud"


@pytest.fixture
def over(stack, counters, afterwards):
    """Gives a cluster that uses that version of IP, and has that loss."""
    def make(version, loss=0):
        def crossed_the_veth():
            assert hosts.packets(f"ipv{version}") > 100
            assert hosts.packets("ipv6" if version == 4 else "ipv4") == 0

        os.environ["UCX_EFA_IP_VERSION"] = str(version)
        hosts = lasting_hosts()
        hosts.set_loss(loss)
        cluster = RoceCluster(hosts, stack, counters)
        afterwards(crossed_the_veth)
        if loss:
            afterwards(cluster.assert_recovered)
        return cluster
    return make


def test_perftest_on_ipv4(over):
    over(4).perftest("tag_bw", 100000, 20, "-E", "sleep")


def test_perftest_on_ipv6_with_loss(over):
    over(6, loss=3).perftest("ucp_get", 100000, 20)


@pytest.mark.parametrize("cases", [
    pytest.param("base_atomic.every_*:base_fence.*", id="few"),
    pytest.param("base_access.*:base_close.*:base_failure.*:base_flush.*",
                 id="more", marks=slow)])
def test_googletest(count_case, cases):
    """Both nodes of a case use rxe0."""
    process = googletest.run_cases(count_case, googletest.program(),
                                   f"base_iface.*:{cases}")
    assert process.matching("^link=ud device=rxe0:1 ")


@slow
def test_unequal_mtus(over, counters, request):
    """Host b's port follows its network device, down to 1024."""
    set_mtu = ["ip", "link", "set", "roce1", "mtu"]
    request.addfinalizer(lambda: run(set_mtu, 9000))
    run(set_mtu, 1500)
    over(4).perftest("tag_bw", 100000, 20)
    assert counters.sum("mtu_reductions") == 0


@slow
def test_mtu_black_hole(over, counters):
    cluster = over(4)
    cluster.hosts.set_loss(100, "meta length > 1500")
    cluster.perftest("tag_bw", 100000, 20)
    cluster.assert_recovered()
    assert counters.sum("mtu_reductions") > 0


@slow
@pytest.mark.parametrize("version, loss", [(6, 0), (4, 1)],
                         ids=["ipv6", "ipv4-loss1"])
def test_mpi(over, version, loss):
    over(version, loss).mpi_check("16K")
