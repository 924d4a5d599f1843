#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The googletest cases of UCT and UCP, on the emulator's links.

Without the emulator the same cases run on UDP.
"""

from pathlib import Path

import pytest

from harness import googletest
from harness.builds import UCX_LIBRARIES, on_stacks
from harness.emulator import FAULTS, Totals
from harness.paths import EMU

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def run_cases(count_case):
    def run(program, link, *flags, **env):
        """The cases must say "link" of their link. Returns the totals."""
        process = googletest.run_cases(
            count_case, [EMU, "--stats-file", "totals", flags, program],
            "base_*:ucp_*", env)
        assert process.matching(f"^{link}$")
        totals = Totals(Path("totals").read_text())
        assert totals["recvs"] > 10000
        if "--faults" in flags:
            assert totals["fault_reorder"] > 0
            assert totals["fault_rnr"] > 0
        return totals
    return run


def test_srd_on_c5n(run_cases):
    totals = run_cases(googletest.program(),
                       "link=srd .* rdma_read=0 rdma_write=0",
                       "--profile", "c5n")
    assert totals["rdma_reads"] == 0


def test_srd_on_p4d_with_faults(run_cases):
    totals = run_cases(googletest.program(),
                       "link=srd .* rdma_read=1 rdma_write=0",
                       "--profile", "p4d", "--faults", FAULTS)
    assert totals["rdma_reads"] > 0


@on_stacks("new_verbs")
def test_srd_on_p5_with_faults(run_cases, stack):
    """The cases are linked again, with a transport that has RDMA write."""
    directory = googletest.program().parent
    program = stack.compile(
        "new_verbs_gtest", "c++",
        *(directory / name for name in googletest.SURFACE_OBJECTS),
        stack.archive, *stack.preload, *UCX_LIBRARIES, "-lgtest", "-pthread")
    totals = run_cases(program, "link=srd .* rdma_read=1 rdma_write=1",
                       "--profile", "p5", "--faults", FAULTS,
                       LD_PRELOAD=" ".join(stack.preload))
    assert totals["rdma_writes"] > 0


def test_ud(run_cases):
    run_cases(googletest.program(), "link=ud .* rdma_read=0 rdma_write=0",
              "--profile", "p5", UCX_EFA_LINKS="ud")
