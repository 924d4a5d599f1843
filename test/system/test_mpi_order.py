#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Programs that count on an order that UCX's tcp gives and UCT does not
promise, on networks that lose and reorder packets.

EFA_ORDER_ROUNDS is how often each check is made at each size.
"""

import os

import pytest

from harness.cluster import remote_bytes
from harness.emulator import FAULTS
from harness.paths import HOSTS_SH
from harness.processes import write_script

pytestmark = [pytest.mark.busy, pytest.mark.timeout(600)]

ROUNDS = int(os.environ.get("EFA_ORDER_ROUNDS", 10))


def lossy_udp(make_cluster, variant):
    """A resent packet arrives behind later ones, so loss also reorders."""
    cluster = make_cluster(gso_max_segs=1)
    cluster.carrier = {"link": "udp"}
    cluster.hosts.set_loss(5)
    if variant in ("two_devices", "unequal_devices"):
        cluster.hosts.add_devices(1, "gso_max_segs 1")
        cluster.devices = "eth0,eth1"
        for host in cluster.hosts:
            host.nft("add rule inet loss input iifname eth1 meta l4proto udp "
                     "numgen random mod 100 < 5 counter name dropped drop\n")
    if variant in ("narrow", "unequal_devices"):
        for host in cluster.hosts:
            host.ip("link set eth0 mtu 1500")
    return cluster


def reordering_srd(make_emulated_cluster, profile, variant):
    count = 2 if variant == "two_devices" else 1
    cluster = make_emulated_cluster(profile, "--devices", count,
                                    "--faults", FAULTS)
    cluster.devices = ",".join(f"rdmap{n}s6:1" for n in range(count))
    return cluster


def assert_srd_was_exercised(emulator, profile):
    assert emulator["fault_reorder"] > 0
    emulator.assert_rules_kept()
    if profile == "p4d":
        assert emulator["rdma_reads"] > 0
    if profile == "p5":
        assert emulator["rdma_writes"] > 0


@pytest.fixture
def cluster(request, make_cluster, make_emulated_cluster, afterwards):
    """Its parameter is "udp" or a profile, perhaps with "-VARIANT"."""
    kind, _, variant = request.param.partition("-")
    if kind == "udp":
        cluster = lossy_udp(make_cluster, variant)
        afterwards(cluster.assert_recovered)
    else:
        cluster = reordering_srd(make_emulated_cluster, kind, variant)
        afterwards(lambda: assert_srd_was_exercised(cluster.emulator, kind))
    return cluster


def on_networks(*networks, new_ucx=()):
    """On the system's UCX, the RDMA write of p5 needs a newer rdma-core."""
    pairs = [("new_verbs" if network.startswith("p5") else "system", network)
             for network in networks]
    pairs += [("1.22", network) for network in new_ucx]
    return pytest.mark.parametrize("stack, cluster", pairs, indirect=True)


def assert_passed(cluster, job):
    """The transport's byte counters leave RDMA out."""
    size = remote_bytes(job)
    cluster.assert_carried(2, 1)
    rdma_bytes = cluster.emulator.rdma_bytes() if cluster.emulator else 0
    assert cluster.carried("rx_bytes") + rdma_bytes >= size


def open_mpi(cluster, *checks, rounds=ROUNDS):
    assert_passed(cluster, cluster.mpi(cluster.stack.mpi_program("rma_order"),
                                       rounds, checks, ranks_per_host=1))


@on_networks("udp", "c5n", "p4d", "p5", new_ucx=["p5"])
def test_mpi_accumulates(cluster):
    open_mpi(cluster, "swap", "rival_swaps", "rival_sums", "rival_read",
             "requests", "after_atomic")


@on_networks("udp-two_devices", "c5n-two_devices", "p4d-two_devices")
def test_mpi_swap(cluster):
    open_mpi(cluster, "swap")


@on_networks("udp-unequal_devices")
def test_mpi_requests(cluster):
    open_mpi(cluster, "requests")


@on_networks("udp")
def test_mpi_dynamic_window_of_many_pieces(cluster):
    open_mpi(cluster, "pieces", rounds=1)


@on_networks("udp-narrow")
def test_mpi_attaching_to_a_dynamic_window(cluster):
    open_mpi(cluster, "attach")


@on_networks("udp", "p4d", new_ucx=["udp"])
def test_mpi_dynamic_window_attached_in_rising_order(cluster, stack):
    job = cluster.mpi(stack.mpi_program("rma_order"), 6, "rising",
                      ranks_per_host=1, env={"UCX_LOG_LEVEL": "diag"})
    assert_passed(cluster, job)

    # Open MPI 5, which comes with the other UCX, finds the right key
    assert bool(job.matching("ignoring a remote key")) == (not stack.ucx)


def mpich(cluster, ranks, program, *arguments):
    rsh = write_script("rsh", f'exec "{HOSTS_SH}" rsh "$@"')
    return cluster.a.run(
        "mpiexec.mpich", "-launcher", "rsh", "-launcher-exec", rsh,
        "-hosts", f"{cluster.a.name},{cluster.b.name}", "-n", ranks,
        "-genv", "MPIR_CVAR_NOLOCAL", "1",
        cluster.wrapper, cluster.stack.launcher,
        cluster.stack.mpi_program(program, compiler="mpicc.mpich"), *arguments,
        env={"UCX_TLS": "efa,self", "UCX_NET_DEVICES": cluster.devices})


@on_networks("udp", "p5")
def test_mpich_local_flush(cluster):
    assert_passed(cluster, mpich(cluster, 2, "rma_order", ROUNDS,
                                 "flush_local", "flush_packed"))


@on_networks("udp", "c5n")
def test_mpich_starts_an_epoch_late(cluster):
    cluster.assert_passed(mpich(cluster, 4, "late_start"))


@on_networks("udp", "p5")
def test_openshmem(cluster):
    assert_passed(cluster,
                  cluster.shmem("shmem_order", ROUNDS, ranks_per_host=1))


@on_networks("udp", "udp-two_devices", "udp-unequal_devices", "c5n",
             "p4d-two_devices", "p5",
             new_ucx=["udp", "udp-unequal_devices", "p5", "p5-two_devices"])
def test_ucp(cluster, stack):
    command = ["env", "UCX_TLS=efa", f"UCX_NET_DEVICES={cluster.devices}",
               cluster.wrapper, stack.launcher, stack.program("ucp_order")]
    target = cluster.b.start(command, "target")
    origin = cluster.a.run(command, "origin", (ROUNDS + 4) // 5)
    target.wait()
    assert_passed(cluster, origin)
