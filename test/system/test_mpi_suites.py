#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The quick part of MPICH's test suite, on lossy UDP and on emulated SRD.

contrib/mpi_suites.sh runs all of it.
"""

from pathlib import Path

import pytest

from harness.cluster import MIB
from harness.emulator import Totals
from harness.hosts import need_root
from harness.paths import EMU, TOP
from harness.processes import read, run
from harness.suites import Results

# These are matched against "GROUP/PROGRAM RANKS ARGUMENT...". The suite runs
# some programs with a dozen datatypes and counts, of which one is taken.
CASES = "|".join([
    "^rma/(?!.*-type=)",
    "^rma/.* -type=MPI_INT -count=17 ",
    "^pt2pt/(anyall|bsendfrag|cancelanysrc|dtype_send|eagerdt|manylmt|mprobe"
    r"|probe_unexp|rcancel|rqfreeb|sendall|sendrecv2) \d+$",
    "^pt2pt/sendrecv1 2 -type=MPI_INT -sendcnt=1018 -recvcnt=1018 ",
    "^coll/(allred[46]|bcasttest|exscan2|gather2|gatherv|icalltoall|nbcoll2"
    "|neighb_alltoallw|redscat2|reduce|scantst|scatterv) [45]$"])

# What must have happened on each link
EVENTS = {"udp": ["dropped", "tx_resends"],
          "c5n": ["fault_reorder"],
          "p4d": ["fault_reorder", "rdma_reads"],
          "p5": ["fault_reorder", "rdma_reads", "rdma_writes"]}


@pytest.mark.busy
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("stack, mpi, link", [
    ("system", "openmpi", "udp"), ("system", "openmpi", "c5n"),
    ("system", "mpich", "udp"), ("system", "mpich", "p4d"),
    ("1.22", "openmpi5", "udp"), ("1.22", "openmpi5", "p5"),
], indirect=["stack"])
def test_suite(stack, mpi, link, count_case, note):
    need_root()
    process = run(
        TOP / "contrib/mpi_suites.sh",
        ["--with-ucx", stack.ucx] if stack.ucx else mpi,
        "--prefix", stack.prefix, "--emulator", EMU, "--output", Path.cwd(),
        "--quick", "--limit", 120, "--cases", CASES, link,
        # The suite's own setting. Windows of 1 GiB take seconds to register.
        env={"MPITEST_MAXBUFFER": 16 * MIB}, status=None, cleans_up=True)
    results = Results(f"{mpi}-{link}.tsv")
    results.count_each(count_case)
    events = read(f"{mpi}-{link}.counters")
    note(f"{results}; {' '.join(events.split())}")
    assert process.status == 0

    # A case of several ranks fails by itself unless efa carried it. The floor
    # is for a list or a pattern that has lost its cases.
    assert results.carried() >= (165 if mpi == "mpich" else 145)
    for name in EVENTS[link]:
        assert Totals(events)[name] > 0
