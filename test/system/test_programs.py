#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Whole programs between two hosts, on UDP and on emulated SRD: HPC Challenge,
NetPIPE, OpenSHMEM, and MPI one-sided operations on a rank that sleeps."""

import re
from pathlib import Path

import pytest

from harness.cluster import remote_bytes
from harness.processes import COMPLAINT, FAILURE, matching

pytestmark = [pytest.mark.busy, pytest.mark.timeout(360)]

# hpcc reads the first word of each line: a matrix of order 200 in blocks of 20
# on 1 by 2 ranks, and HPL's usual choices
HPCC_INPUT = """title title HPL.out 8 1 200 1 20 0 1 1 2 16.0
    1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 separator 0 200 0 20""".split()


@pytest.fixture(params=["udp", "srd"])
def network(request, make_cluster, make_emulated_cluster):
    """Makes a cluster on that link, which loses that share of its packets."""
    def make(percent):
        if request.param == "srd":
            return make_emulated_cluster(
                "p4d", "--faults", f"reorder=10,lost={percent},only=send")
        cluster = make_cluster(gso_max_segs=1)
        cluster.carrier = {"link": "udp"}
        cluster.hosts.set_loss(percent)
        return cluster
    return make


def assert_moved(cluster, interfaces, size):
    """What the device read for efa is in no packet of efa's."""
    if cluster.emulator:
        assert cluster.carried("rdma_reads") > 0
        size -= cluster.emulator["rdma_read_bytes"]
    cluster.assert_carried(interfaces, size)


def assert_recovered(cluster):
    if cluster.emulator:
        assert cluster.emulator["fault_lost"] > 0
        assert cluster.carried("tx_resends") > 0
    else:
        cluster.assert_recovered()


def run_pair(cluster, *program):
    """One rank on each host: a core each, as these two poll."""
    job = cluster.mpi(*program, ranks_per_host=1)
    assert not job.matching(COMPLAINT)
    return job


def test_hpcc(network):
    cluster = network(percent=1)
    Path("hpccinf.txt").write_text("\n".join(HPCC_INPUT) + "\n")
    run_pair(cluster, "hpcc")

    results = Path("hpccoutf.txt").read_text()
    assert matching("^Success=", results) == ["Success=1"]
    assert matching("^CommWorldProcs=2$", results)
    assert not matching("FAILED", results)
    # Success allows it 1% of wrong updates
    assert matching("^MPIRandomAccess_Errors=0$", results)
    # Its ping-pong sends 2 MB each way
    assert_moved(cluster, 2, 4000000)
    assert_recovered(cluster)


def test_netpipe_integrity_mode(network):
    repeats = 10
    cluster = network(percent=1)
    job = run_pair(cluster, "NPopenmpi", "-i", "-n", repeats, "-u", 4194304,
                   "-o", "results")
    assert not job.matching("Integrity check failed")
    sizes = [int(size) for size in re.findall(
        r"(\d+) bytes .*Integrity check passed", job.output)]
    assert 3145729 in sizes
    assert_moved(cluster, 2, 2 * repeats * sum(sizes))
    assert_recovered(cluster)


def test_openshmem(network):
    cluster = network(percent=1)
    assert_moved(cluster, 4, remote_bytes(cluster.shmem("shmem_check")))
    assert_recovered(cluster)


def test_sleeping_target(network, stack, note):
    cluster = network(percent=0)
    job = cluster.mpi(stack.mpi_program("sleeping_target"), 30)
    assert_moved(cluster, 4, remote_bytes(job))
    assert cluster.carried("takeovers") > 0

    times = job.matching("fetch-adds in")
    assert times
    # Time on the emulator says nothing about speed
    if not cluster.emulator:
        note(times[0])


def test_sleeping_target_stalls_tcp(cluster, stack):
    """Shows that the program can tell: UCX's tcp needs the target to poll."""
    cluster.wrapper = ["env", "UCX_TLS=tcp,self", "OMPI_MCA_pml_ucx_tls=tcp"]
    job = cluster.mpi(stack.mpi_program("sleeping_target"), 1, status=FAILURE)
    assert job.matching("the target woke before the origin was done")
