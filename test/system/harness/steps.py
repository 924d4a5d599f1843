#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Runs programs/ucp_steps.c as a client on host a, and as servers on others.

Each argument of that program is a step, for which it prints "STEP: STATUS".
"""

import os
from pathlib import Path

from .paths import EMU, HOSTS_SH
from .processes import COMPLAINT, run, start

# A step that leaves the program's process id in the file "pid"
WRITE_PID = "sh echo $PPID >pid"
AWAIT_END = "tail -s 0.02 --pid=$(cat pid) -f /dev/null"


class Steps:
    """On the hosts of an emulator, or else on two hosts with UDP.

    For a shell, "cut" drops all packets, "mend" ends that, and "dropped"
    prints a count that grows meanwhile.
    """

    def __init__(self, stack, emulator=None, hosts=None):
        self.command = [stack.launcher, stack.program("ucp_steps")]
        self.emulator = emulator
        self.hosts = hosts
        os.environ["UCX_TLS"] = "efa"
        if hosts:
            os.environ["UCX_NET_DEVICES"] = "eth0"
            self.cut = hosts.loss_command(100)
            self.mend = hosts.loss_command(0)
            self.dropped = f"{HOSTS_SH} dropped {hosts.name}"
        else:
            self.cut = f"{EMU} --ctl outage all"
            self.mend = f"{EMU} --ctl heal"
            self.dropped = (f"{EMU} --ctl stats | "
                            "sed -n 's/^fault_silence=//p'")

    def on(self, host):
        if self.hosts:
            return getattr(self.hosts, host).exec
        return [EMU, "--host", host]

    def start(self, host, *steps, before=(), **options):
        """The words in "before" are flags of efa_emu, or a wrapper."""
        return start(self.on(host), before, self.command, steps, **options)

    def serve(self, host, *then, name=None, first=(), **options):
        """Starts a server, which is named as its host unless told."""
        address = Path(name or host)
        address.unlink(missing_ok=True)
        server = self.start(host, "worker", first, f"serve {address}", *then,
                            **options)
        server.wait_until(address.exists)
        return server

    def run(self, *steps, before=(), **options):
        __tracebackhide__ = True
        return run(self.on("a"), before, self.command, steps, **options)


def assert_all_well(client):
    assert not client.matching(COMPLAINT)
    assert client.lines == client.matching(": Success$|^[a-z_]+=")


def assert_told(client, pattern):
    """The transport logged just one thing, which was that."""
    assert len(client.matching(f"{COMPLAINT} +efa")) == 1
    assert client.matching(f"{COMPLAINT} +efa {pattern}")


def received(server):
    """Waits for the server's verdict. Returns the number of its messages.

    The server checks that each message comes once, whole and in order.
    """
    server.wait_for_line(r"^serve \w+: ")
    count, verdict = server.matching("^(received|serve)")
    assert verdict.endswith(": Success")
    return int(count.removeprefix("received "))
