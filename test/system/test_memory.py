#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Registered memory that changes, where googletest's own run does not reach:
under the cache of UCX 1.22, and under Open MPI's memory hooks."""

import pytest

from harness import googletest
from harness.builds import (UCX_LIBRARIES, make_shared, on_both_releases,
                            on_stacks)
from harness.paths import EMU


@pytest.mark.busy
@on_both_releases
def test_mpi_gives_back_memory_and_keys_during_transfers(cluster, stack):
    cluster.assert_passed(cluster.mpi(stack.mpi_program("changing_memory")))


@pytest.mark.timeout(600)
@on_stacks("1.22")
@pytest.mark.parametrize("link", ["udp", "srd"])
def test_googletest(stack, link, count_case):
    objects = googletest.SURFACE_OBJECTS
    make_shared(stack.build, "test/gtest", "-s", "CXXFLAGS=-O0", *objects)
    program = stack.compile(
        "memory_gtest", "c++",
        *(stack.build / "test/gtest" / name for name in objects),
        stack.archive, "-lgtest", "-pthread", *stack.flags, *UCX_LIBRARIES,
        "-lefa", "-libverbs")

    process = googletest.run_cases(
        count_case, [[EMU, "--profile", "p5"] if link == "srd" else [],
                     program],
        "base_memory*:ucp_*.memory_*:ucp_*.buffers_*",
        env={"UCX_EFA_LINKS": link})
    assert process.matching(r"PASSED +\] \d{2,} tests")
