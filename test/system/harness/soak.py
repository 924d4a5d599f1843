#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Starts, stops and watches the programs of test/soak.

A node is "hub", on host a, or the number of one of its seats, on host b.
"""

import os
import re
import signal
import time
from collections import namedtuple

from .paths import TOP
from .processes import read, run, start

# The UDP link connects up to four sockets, at any time
MAX_GROWTH_FDS = 4

Usage = namedtuple("Usage", "kib descriptors")


def soak_program(stack, name, *parts):
    sources = [TOP / f"test/soak/{part}.c"
               for part in (name, *parts, "board", "util")]
    return stack.compile(name, "cc", "-O1", "-D_GNU_SOURCE", *sources,
                         *stack.flags, "-Wl,--as-needed", "-lucp", "-lucs")


class Soak:
    def __init__(self, cluster, seed, seats=1, timeout=60, patience=30):
        """Starts them all.

        timeout   UCX_EFA_TIMEOUT, in seconds
        patience  seconds without progress that count as a hang
        """
        self.cluster = cluster
        self.seed = seed
        self.seats = range(seats)
        self.timeout = timeout
        self.patience = patience
        self.node_program = soak_program(cluster.stack, "soak_node",
                                         "session", "traffic")
        self.control = soak_program(cluster.stack, "soak_ctl")
        self.nodes = {}
        self.first_usage = {}

        for node in "hub", *self.seats:
            self.start_node(node)
        self.settle()

    def start_node(self, node):
        cluster = self.cluster
        host, role = ((cluster.a, ["hub", len(self.seats)]) if node == "hub"
                      else (cluster.b, ["peer", node]))
        self.nodes[node] = host.start(
            cluster.wrapper, cluster.stack.launcher, self.node_program, role,
            self.seed, self.patience, env={
                "UCX_TLS": "efa", "UCX_NET_DEVICES": cluster.devices,
                "UCX_EFA_TIMEOUT": f"{self.timeout}s",
                "UCX_KEEPALIVE_INTERVAL": "500ms",
                # UCP never completes a receive whose sender dies between two
                # eager fragments, so rendezvous begins below the size of one
                "UCX_RNDV_THRESH": "60k"})

    def end_node(self, node, number=signal.SIGTERM, status=0):
        os.kill(self.pid(node), number)
        self.nodes.pop(node).wait(status)

    def stop(self):
        for node in *self.seats, "hub":
            self.end_node(node)

    def pid(self, node):
        return int(run(self.control, "pid", node, quiet=True).output)

    def totals(self):
        text = run(self.control, "totals", quiet=True).output
        return {name: int(value)
                for name, value in re.findall(r"(\w+)=(\d+)", text)}

    def wait_for(self, *event):
        """Has soak_ctl wait, and fails if a node ends meanwhile."""
        deadline = time.monotonic() + self.patience + 5
        waiter = start(self.control, event, quiet=True)
        while waiter.status is None:
            for node, process in self.nodes.items():
                assert process.status is None, f"node {node} has ended"
            assert time.monotonic() < deadline, f"hang: no end to {event}"
            time.sleep(0.1)
        waiter.wait()

    def settle(self):
        self.wait_for("settle", len(self.seats))

    def usage(self, node):
        """Its own resident memory, and its descriptors."""
        proc = f"/proc/{self.pid(node)}"
        sizes = re.findall(r"(?m)^Anonymous: +(\d+)", read(f"{proc}/smaps"))
        return Usage(sum(map(int, sizes)), len(os.listdir(f"{proc}/fd")))

    def assert_flat(self, node, max_growth_kib):
        """Against the first call for that node. Returns the figures."""
        now = self.usage(node)
        first = self.first_usage.setdefault(node, now)
        assert now.kib <= first.kib + max_growth_kib, node
        assert now.descriptors <= first.descriptors + MAX_GROWTH_FDS, node
        return (f"node {node}: memory {first.kib} to {now.kib} KiB, "
                f"descriptors {first.descriptors} to {now.descriptors}")
