#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Random operations through loss, outages and peers that come and go.

contrib/soak.sh runs this for longer, and passes its options on.
"""

import random
import re
import signal
import time
from collections import Counter

import pytest

from harness.builds import Stack
from harness.soak import Soak

SEATS = 3
# The peer in seat 0 stays throughout, as the hub does
RESIDENTS = ["hub", 0]

# Pools keep what the worst moment so far has needed
MAX_GROWTH_KIB = 8192


def patience(options):
    return 20 + 3 * options.soak_timeout


def pytest_generate_tests(metafunc):
    options = metafunc.config.option
    limit = pytest.mark.timeout(options.soak_seconds + 8 * patience(options))
    metafunc.parametrize("link", [pytest.param(link, marks=limit)
                                  for link in ("udp", "srd")])


@pytest.fixture
def stack(pytestconfig):
    return Stack(ucx=pytestconfig.option.soak_ucx)


class UdpNetwork:
    def __init__(self, cluster):
        self.cluster = cluster
        self.lost = 0
        cluster.hosts.set_loss(0.1)
        cluster.a.nft("""table inet outage {
            counter dropped {}
            set cut { type inet_proto; flags timeout; }
            chain input {
                type filter hook input priority 0
                meta l4proto @cut counter name dropped drop
            }
        }""")

    def set_loss(self, percent):
        # Each change of rule starts the count anew
        self.lost += self.cluster.hosts.dropped()
        self.cluster.hosts.set_loss(percent)

    def calm(self):
        self.set_loss(0.1)

    def cut(self, option=""):
        """Drops all that goes to the hub."""
        self.cluster.a.nft(f"add element inet outage cut {{ udp {option} }}\n")

    def cut_briefly(self, milliseconds):
        """The kernel ends it, so that a slow test cannot make it long."""
        self.cut(f"timeout {milliseconds}ms")
        time.sleep(milliseconds / 1000)

    def heal(self):
        self.cluster.a.nft("flush set inet outage cut\n")

    def assert_faults_struck(self):
        """Returns the figures."""
        self.set_loss(0)
        counter = self.cluster.a.nft("list counter inet outage dropped\n")
        cut = int(re.search(r"packets (\d+)", counter.output)[1])
        assert self.lost > 0
        assert cut > 0
        return f"nftables: lost={self.lost} dropped_in_outages={cut}"


class SrdNetwork:
    def __init__(self, cluster):
        self.cluster = cluster
        self.emulator = cluster.emulator
        self.calm()

    def set_loss(self, percent):
        """Of sends only: RDMA of unknown fate rightly fails its endpoint."""
        self.emulator.control(
            "faults", f"reorder=30,rnr={percent},lost={percent},"
            f"unacked={percent},late={percent},spurious=5,only=send")

    def calm(self):
        self.emulator.control("faults", "reorder=5")

    def cut(self):
        self.emulator.control("outage", "b")

    def cut_briefly(self, milliseconds):
        self.cut()
        time.sleep(milliseconds / 1000)
        self.heal()

    def heal(self):
        self.emulator.control("heal")

    def assert_faults_struck(self):
        """Returns the figures."""
        totals = self.emulator.totals()
        names = ["fault_reorder", "fault_rnr", "fault_lost", "fault_unacked",
                 "fault_late", "fault_silence", "sends"]
        for name in names:
            assert totals[name] > 0, name
        assert totals["cq_overflows"] == 0
        assert totals["bad_arms"] == 0
        return figures("emulator", {
            name: totals[name]
            for name in (*names, "rdma_reads", "rdma_writes")})


class Faults:
    """Only a long outage and a kill excuse an error, and each must cause one.
    """

    KINDS = ["loss", "short_outage", "long_outage", "leave", "kill"]

    def __init__(self, soak, network):
        self.soak = soak
        self.network = network
        self.random = random.Random(soak.seed)
        self.counts = Counter()

    def pause(self, least, most):
        time.sleep(self.random.uniform(least, most))

    def strike(self, kind):
        print(time.strftime("%X"), kind)
        getattr(self, kind)()
        self.soak.settle()
        self.counts[kind] += 1
        self.pause(0.1, 1)

    def loss(self):
        self.network.set_loss(self.random.randint(1, 5))
        self.pause(1, 3)
        self.network.calm()

    def short_outage(self):
        self.network.cut_briefly(
            50 + self.random.randrange(self.soak.timeout * 1000 // 3))

    def long_outage(self):
        self.soak.wait_for("excuse", *self.soak.seats)
        self.network.cut()
        self.soak.wait_for("await-error", *self.soak.seats)
        self.pause(0, 1.2 * self.soak.timeout)
        self.network.heal()

    def leave(self):
        seat = self.random.randrange(1, SEATS)
        self.soak.end_node(seat)
        self.soak.start_node(seat)

    def kill(self):
        seat = self.random.randrange(1, SEATS)
        self.soak.wait_for("excuse", seat)
        self.soak.end_node(seat, signal.SIGKILL, -signal.SIGKILL)
        self.soak.start_node(seat)
        self.soak.wait_for("await-error", seat)


def figures(title, values):
    return f"{title}: " + " ".join(f"{name}={value}"
                                   for name, value in values.items())


def assert_hub_carried(cluster, link, pid, size):
    """A killed peer writes no counters, but the hub is one end of all."""
    hub, = cluster.counters.interfaces(pid=pid)
    assert hub["link"] == link
    rdma_bytes = cluster.emulator.rdma_bytes() if cluster.emulator else 0
    assert hub["tx_bytes"] + hub["rx_bytes"] + rdma_bytes >= size


def test_soak(link, make_cluster, make_emulated_cluster, pytestconfig, note):
    options = pytestconfig.option
    if link == "udp":
        # Without segmentation offload, packets are lost singly
        network = UdpNetwork(make_cluster(
            gso_max_segs=1 if options.soak_seed % 2 else 64))
    else:
        network = SrdNetwork(make_emulated_cluster(options.soak_profile))
    cluster = network.cluster
    print("Seed", options.soak_seed)
    soak = Soak(cluster, options.soak_seed, SEATS, options.soak_timeout,
                patience(options))
    faults = Faults(soak, network)
    began = time.monotonic()

    # One of each also lets the pools grow before they are measured
    for kind in Faults.KINDS:
        faults.strike(kind)
    while True:
        growth = [soak.assert_flat(node, MAX_GROWTH_KIB) for node in RESIDENTS]
        seconds = time.monotonic() - began
        if seconds >= options.soak_seconds:
            break
        faults.strike(faults.random.choice(Faults.KINDS))

    hub = soak.pid("hub")
    soak.stop()
    totals = soak.totals()
    for name in "messages", "puts", "gets", "atomics", "fences", "flushes":
        assert totals[name] > 0, name
    assert totals["orderly_ends"] == faults.counts["leave"] + SEATS
    assert_hub_carried(cluster, link, hub, totals["checked_bytes"])

    carried = {name: cluster.carried(name) for name in (
        "tx_packets", "tx_bytes", "tx_resends", "rx_duplicates",
        "rx_reordered", "peer_failures", "takeovers")}
    assert all(carried.values()), carried
    note("\n".join([
        f"seed {options.soak_seed}", *growth,
        figures(f"faults in {seconds:.0f} s", faults.counts),
        figures("programs", totals), figures("efa", carried),
        network.assert_faults_struck()]))
