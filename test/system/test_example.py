#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The program examples/heartbeat.c."""

import re

from harness.paths import TOP
from harness.processes import read, run


def times_asleep(process):
    """A main thread that polls never adds to this."""
    return int(re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)",
                         read(f"/proc/{process.pid}/status"))[1])


def wait_to_hear(listener, sender, count):
    listener.wait_until(
        lambda: len(listener.matching(f"^heard {sender}")) >= count)


def test_example_sleeps_and_outlives_its_peers(stack, hosts, counters):
    def heartbeat(host, *names):
        return host.start(stack.launcher, "./heartbeat", names,
                          env={"UCX_TLS": "efa", "UCX_NET_DEVICES": "eth0"})

    run("cc", "-Wall", "-Werror", "-o", "heartbeat",
        TOP / "examples/heartbeat.c", stack.flags, "-lucp", "-lucs")
    one = heartbeat(hosts.a, "one", "two", "three")
    two = heartbeat(hosts.b, "two", "one", "three")
    three = heartbeat(hosts.b, "three", "one", "two")
    wait_to_hear(one, "two", 2)
    wait_to_hear(three, "two", 2)

    slept = times_asleep(one)
    two.kill()
    one.wait_for_line("^lost two")
    wait_to_hear(one, "three", len(one.matching("^heard three")) + 5)
    assert times_asleep(one) > slept

    three.kill()
    assert one.wait().matching("^lost three")
    assert counters.sum("peer_failures", device="eth0") >= 2
