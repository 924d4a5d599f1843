#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Packets of every type, for the tools that look at them."""

import re

from .paths import TOP


def packet_types():
    """The names in docs/protocol.md, in the order of their numbers."""
    text = (TOP / "docs/protocol.md").read_text()
    section = text.split("\n### Types")[1].split("\n## ")[0]
    names = re.findall(r"(?m)^\| \d+ \| `([A-Z_]+)`", section)
    assert names
    return names


def send_every_type(stack, host, env=None):
    """Sends them over the host's lo. Returns what the program printed."""
    command = [stack.launcher, stack.program("uct_packets")]
    output = host.run(command, "all", env=env).output

    # A packet that proves too large for the path goes in parts
    host.ip("link set lo gso_max_segs 1")
    host.drop("meta length > 1600", device="lo")
    return output + host.run(command, "one", env=env).output
