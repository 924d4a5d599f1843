#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""GPU memory, on the emulator's stand-in for CUDA.

The CPU faults on that memory, and the programs check every byte. The emulator
tells what went by RDMA, and what UCP had CUDA copy.
"""

import re
from pathlib import Path

import pytest

from harness import googletest
from harness.builds import on_stacks
from harness.cluster import MIB
from harness.emulator import FAULTS
from harness.paths import CUDA, EMU
from harness.processes import COMPLAINT, FAILURE
from harness.transfers import finish, start_side, transfer
from test_last_release import release  # noqa: F401

# Debian's UCX has no CUDA transports
with_cuda = on_stacks("1.22")
TLS = {"UCX_TLS": "efa,cuda_copy"}

PLACES = ["gpu gpu", "host gpu", "gpu host"]
EVERYTHING = [f"{op} {places} {size}" for op in ("tag", "put", "get")
              for places in PLACES for size in (1, 8, 300, 9000, 70001, MIB)]


def between_gpus(*ops, size=4 * MIB):
    return [f"{op} gpu gpu {size}" for op in ops]


def copied_by_ucp(emulator, processes):
    return emulator["gpu_copy_bytes"] - sum(
        int(size) for process in processes
        for size in re.findall(r"own_copy_bytes=(\d+)", process.output))


def assert_zero_copy(emulator, counters, sides, size):
    assert emulator["gpu_rdma_bytes"] == counters.sum("rdma_bytes") == size
    assert copied_by_ucp(emulator, sides) == 0
    assert counters.sum("gpu_loopback_bytes") == 0
    assert not any(side.matching(COMPLAINT) for side in sides)
    emulator.assert_rules_kept()


@with_cuda
@pytest.mark.parametrize("way, mode", [("dmabuf", "none"), ("dmabuf", "peer"),
                                       ("peermem", "peer")])
def test_zero_copy_on_p5(stack, make_emulator, counters, way, mode):
    """After "free", a stale registration would move the wrong bytes."""
    emulator = make_emulator("--profile", "p5", "--gpus", 1, "--gpu-rdma", way)
    large = between_gpus("tag", "put", "get")
    sides = transfer(stack, [*large, "free", *large,
                             *between_gpus("put", "get", size=8)],
                     mode=mode, **TLS)
    assert_zero_copy(emulator, counters, sides, 24 * MIB + 16)
    assert emulator[f"{way}_mrs"] == 16


@with_cuda
@pytest.mark.parametrize("mode", ["none", "peer"])
def test_zero_copy_on_p4d(stack, make_emulator, counters, mode):
    emulator = make_emulator("--profile", "p4d", "--gpus", 1)
    sides = transfer(stack, between_gpus("tag", "get"), mode=mode, **TLS)
    assert_zero_copy(emulator, counters, sides, 8 * MIB)


@with_cuda
@pytest.mark.parametrize("profile", ["p5", "p4d"])
def test_every_size_and_place(stack, make_emulator, counters, profile):
    """With faults, and with the trace, which looks at each packet."""
    emulator = make_emulator("--profile", profile, "--gpus", 1,
                             "--faults", FAULTS)
    sides = transfer(stack, EVERYTHING, mode="peer", UCX_LOG_LEVEL="data",
                     UCX_LOG_FILE="log.%p", **TLS)
    assert not any(side.matching(COMPLAINT) for side in sides)
    assert any("RDMA with" in log.read_text() for log in Path().glob("log.*"))
    assert emulator["gpu_rdma_bytes"] > 6 * MIB
    assert emulator["fault_reorder"] > 0
    assert counters.sum("gpu_loopback_bytes") > 0
    emulator.assert_rules_kept()


@with_cuda
@pytest.mark.parametrize("flags, env", [
    pytest.param(["c5n"], {}, id="c5n"),
    pytest.param(["p5"], {"UCX_EFA_LINKS": "ud"}, id="ud"),
    pytest.param(["p5"], {"UCX_EFA_LINKS": "udp", "UCX_NET_DEVICES": "lo"},
                 id="udp"),
    pytest.param(["p5", "--gpu-rdma", "none"], {}, id="no-driver"),
    pytest.param(["p5"], {"UCX_EFA_GPU_DIRECT": "off"}, id="off")])
def test_ucp_copies_where_there_is_no_rdma(stack, make_emulator, counters,
                                           flags, env):
    emulator = make_emulator("--gpus", 1, "--profile", flags)
    sides = transfer(stack, EVERYTHING, **TLS, **env)
    assert not any(side.matching(COMPLAINT) for side in sides)
    assert emulator["gpu_rdma_bytes"] == 0
    assert copied_by_ucp(emulator, sides) == sum(
        step.count("gpu") * int(step.split()[-1]) for step in EVERYTHING)
    assert counters.sum("rx_bytes") + counters.sum("rdma_bytes") > 9 * MIB


@with_cuda
@pytest.mark.parametrize("other", ["p4d", "c5n"])
def test_mixed_devices(stack, make_emulator, counters, other):
    """No RDMA works between these and a p5."""
    make_emulator("--profile", "p5", "--gpus", 1)
    finish([start_side(stack, "a", EVERYTHING, **TLS),
            start_side(stack, "b", EVERYTHING, flags=["--profile", other],
                       **TLS)], EVERYTHING)
    assert counters.sum("rdma_bytes") == 0
    assert counters.sum("rx_bytes") > 9 * MIB


@with_cuda
def test_failed_write_goes_by_sends(stack, make_emulator, counters):
    emulator = make_emulator("--profile", "p5", "--gpus", 1,
                             "--faults", "error=100,code=14,only=write")
    transfer(stack, between_gpus("put", size=MIB), **TLS)
    assert emulator["code_14"] > 0
    assert counters.sum("gpu_loopback_bytes") == MIB


@with_cuda
def test_atomic_is_refused(stack, make_emulator):
    make_emulator("--profile", "p5", "--gpus", 1)
    initiator, _ = (start_side(stack, host, ["add host gpu 8"], **TLS)
                    for host in "ab")
    initiator.wait(FAILURE)
    assert initiator.matching("ERROR efa .* refused an atomic operation on GPU"
                              " memory; .* host memory")


@with_cuda
def test_refused_registration_is_an_error(stack, make_emulator):
    emulator = make_emulator("--profile", "p5", "--gpus", 1,
                             "--limits", "pages=4096")
    _, target = (start_side(stack, host, [f"get host gpu {256 * MIB}"], **TLS)
                 for host in "ab")
    target.wait(FAILURE)
    assert target.matching("ERROR efa rdmap0s6: cannot register .* of GPU "
                           "memory.*UCX_EFA_GPU_DIRECT=off")
    assert emulator["page_refusals"] > 0


def test_peer_of_the_last_release(stack, release, make_emulator,  # noqa: F811
                                  counters):
    """UCX 1.13 takes any memory for the host's, and maps it as peer memory."""
    emulator = make_emulator("--profile", "p4d", "--gpus", 1)
    steps = [f"{op} host gpu {size}" for op in ("put", "get")
             for size in (8, 9000, MIB)]
    finish([start_side(stack, "a", steps, launcher=release.launcher),
            start_side(stack, "b", steps)], steps)
    old, new = sorted(counters.interfaces(), key=len)
    assert "gpu_loopback_bytes" not in old
    assert new["gpu_loopback_bytes"] > MIB
    assert old["rdma_reads"] > 0
    assert emulator["peermem_mrs"] == len(steps)


@pytest.mark.timeout(900)
def test_uct_cases(make_emulator, count_case):
    emulator = make_emulator("--profile", "p4d", "--gpus", 1,
                             "--faults", FAULTS)
    cases = googletest.run_cases(count_case, [EMU, "--host", "a",
                                              googletest.program()],
                                 "base_gpu.*", {"EFA_TEST_GPU": 1})
    assert cases.matching(r"OK \] base_gpu")
    assert emulator["gpu_rdma_bytes"] > 0
    emulator.assert_rules_kept()


@with_cuda
@pytest.mark.busy
def test_open_mpi(stack, make_emulated_cluster):
    """With the launcher's own choice of transports."""
    cluster = make_emulated_cluster("p5", "--gpus", 1)
    program = stack.mpi_program("gpu_buffers", CUDA / "libcuda.so.1")
    job = cluster.mpi(program, ranks_per_host=1,
                      env={"UCX_TLS": "efa,sm,self",
                           "OMPI_MCA_opal_cuda_support": 1})
    assert cluster.emulator["gpu_rdma_bytes"] >= 16 * MIB
    assert copied_by_ucp(cluster.emulator, [job]) < MIB
