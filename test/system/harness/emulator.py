#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Emulated EFA devices; see docs/emulator.md."""

import os
from pathlib import Path

from .paths import EMU
from .processes import run, start

FAULTS = "reorder=30,rnr=2"

# Completion codes that a program gets only by breaking the device's rules
MISUSE_CODES = (1, 3, 4, 5, 6, 7, 11, 14, 18)


class Totals(dict):
    """The emulator's counters, from what it printed."""

    def __init__(self, text):
        pairs = (line.split("=") for line in text.splitlines())
        super().__init__((name, int(value)) for name, value in pairs)

    def __missing__(self, name):
        # A completion code is printed only once it has occurred
        if name.startswith("code_"):
            return 0
        raise KeyError(name)


class Emulator:
    """A fabric that lasts as long as the case, and that its commands join.

    The flags of efa_emu are those of host a, and the defaults of other hosts.
    Indexing gives the present value of a counter, over all hosts.
    """

    def __init__(self, *flags):
        owner = start(EMU, "--host", "a", flags, "sh", "-c",
                      'echo "fabric=$EFA_EMU_FABRIC"; exec sleep infinity')
        owner.wait_for_line("^fabric=")
        self.fabric = owner.matching("^fabric=")[0].removeprefix("fabric=")
        os.environ.update(EFA_EMU_FABRIC=self.fabric, EFA_EMU_HOST="a")

    def __getitem__(self, name):
        return self.totals()[name]

    def totals(self):
        return Totals(run(EMU, "--ctl", "stats", "all", quiet=True).output)

    def control(self, *action):
        run(EMU, "--ctl", action)

    def rdma_bytes(self):
        totals = self.totals()
        return totals["rdma_read_bytes"] + totals["rdma_write_bytes"]

    def assert_rules_kept(self):
        """The programs have ended, and kept to the device's rules."""
        totals = self.totals()
        for name in ("cq_overflows", "bad_arms",
                     *(f"code_{code}" for code in MISUSE_CODES)):
            assert totals[name] == 0, name


def driverless_sysfs():
    """A value for SYSFS_PATH: a host with an EFA that has no driver."""
    root = Path("sys").absolute()
    device = root / "bus/pci/devices/0000:00:06.0"
    device.mkdir(parents=True)
    (device / "vendor").write_text("0x1d0f\n")
    (device / "device").write_text("0xefa1\n")
    return root
