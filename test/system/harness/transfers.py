#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Runs programs/ucp_transfer.c on hosts a and b of an emulator."""

from .paths import EMU
from .processes import start, wait_until


def start_side(stack, host, steps, *, mode="none", flags=(), launcher=None,
               **env):
    """The flags are efa_emu's. Another launcher loads another plugin."""
    preload = {"LD_PRELOAD": " ".join(stack.preload)} if stack.preload else {}
    return start(EMU, "--host", host, flags, launcher or stack.launcher,
                 stack.program("ucp_transfer"), host, mode, steps,
                 env={"UCX_TLS": "efa", **preload, **env})


def finish(sides, steps):
    """Each step must succeed on both sides."""
    # A side that has failed leaves the other waiting
    wait_until(lambda: any(side.status is not None for side in sides))
    for side in sorted(sides, key=lambda side: side.status is None):
        side.wait()
        assert side.matching(": Success$") == [f"{step}: Success"
                                               for step in steps]


def transfer(stack, steps, **options):
    """Returns the two processes, which have done the steps."""
    sides = [start_side(stack, host, steps, **options) for host in "ab"]
    finish(sides, steps)
    return sides
