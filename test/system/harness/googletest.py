#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The googletest programs, where a system test runs them."""

import re

from .builds import make_shared
from .paths import BUILD
from .processes import run

RESULTS = {"OK": "PASS", "SKIPPED": "SKIP", "FAILED": "FAIL"}

# What the cases of UCT and UCP are linked from, without the simulator
SURFACE_OBJECTS = ["common/main.o", "base/fixture.o", "base/node.o",
                   "base/support.o", "units/surface.o"]


def program(name="gtest"):
    make_shared(BUILD, "test/gtest", "-s", "check-build")
    return BUILD / "test/gtest" / name


def run_cases(count_case, command, cases, env=None, status=0):
    """Runs those cases, and counts each of them."""
    process = run(command, f"--gtest_filter={cases}", "--gtest_color=no",
                  "--gtest_print_time=1", "--gtest_brief=0", status=None,
                  env={"UCX_EFA_STATS": None, **(env or {})})
    for result, name in re.findall(
            r"(?m)\[ +(OK|SKIPPED|FAILED) +\] (.* \(\d+ ms\))$",
            process.output):
        count_case(RESULTS[result], name)
    return process.wait(status)
