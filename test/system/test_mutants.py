#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Tests the simulator: it must notice each fault in mutants/core.txt."""

import re

import pytest

from harness import googletest, paths
from harness.builds import make_shared
from harness.processes import matching, run

pytestmark = pytest.mark.timeout(900)

MUTANTS = paths.SYSTEM / "mutants"
FAULTS = [line.split(maxsplit=2) for line
          in matching("^[a-z]", (MUTANTS / "core.txt").read_text())]


@pytest.fixture
def simulator():
    """With a core whose faults EFA_MUTANT switches on."""
    googletest.program()
    directory = paths.shared() / "mutants"
    make_shared(paths.BUILD, "test/gtest", "-s", "-f", "Makefile",
                "-f", MUTANTS / "mutant.mk", f"MUTANT_DIR={directory}",
                "mutant")
    return directory / "gtest"


def simulate(program, model, seed, schedules, mutant=None, status=0):
    return run(program, f"--gtest_filter=proto_schedules.{model}",
               env={"EFA_TEST_SEED": seed, "EFA_SIM_SCHEDULES": schedules,
                    "EFA_MUTANT": mutant}, status=status)


def test_intact_core_passes(simulator):
    """The way that mutants are built does not itself break the core."""
    assert simulate(simulator, "*", 1, 100).matching("^100 schedules")


@pytest.mark.parametrize("name, model, finding", FAULTS,
                         ids=[name for name, *_ in FAULTS])
def test_simulator_catches(simulator, name, model, finding):
    # A run stops at its first finding. One fault shows in several ways, so go
    # on past the other findings.
    seed = 0
    for _ in range(100):
        # A crash would prove nothing about the checks, hence the status
        process = simulate(simulator, model, seed + 1, 2000, name, status=1)
        seed = int(re.search(r"to repeat: .*EFA_TEST_SEED=(\d+)",
                             process.output)[1])
        if process.matching(f"^check failed: .*({finding})"):
            break
    else:
        pytest.fail(f"no run found '{finding}'")

    # The intact core passes that schedule, so it was the mutation's doing
    simulate(googletest.program(), model, seed, 1)
