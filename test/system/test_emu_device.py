#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The emulated device, judged without our transport: by its own tests on both
rdma-cores, and by other people's unmodified programs."""

import shutil
import socket
from pathlib import Path

import pytest

from harness.builds import conda_env, make_shared
from harness.cluster import MIB
from harness.emulator import FAULTS, Totals
from harness.paths import BUILD, EMU, PREFIX
from harness.processes import run, start, without_root

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def own_tests():
    make_shared(BUILD, "test/emu", "check-build")
    return [shutil.copy(BUILD / "test/emu/emu_test", "./"), "--gtest_brief=1"]


def assert_all_passed(process):
    assert process.matching(r"PASSED +\] [1-9]")
    assert not process.matching("SKIPPED")


def test_own_tests_on_debians_rdma_core_without_root(own_tests):
    shutil.copytree(PREFIX / "lib/efa_emu", "lib/efa_emu", symlinks=True)
    Path("bin").mkdir()
    emu = shutil.copy(EMU, Path("bin").absolute())
    # That rdma-core has no RDMA write, service levels or thread domains
    assert_all_passed(run(without_root(), own_tests,
                          "--gtest_filter=-write.*:recent.*",
                          env={"EFA_EMU": emu, "TMPDIR": None}))


def test_own_tests_on_conda_forges_rdma_core(own_tests):
    assert_all_passed(run(
        own_tests, "--gtest_filter=*",
        env={"EFA_EMU": EMU, "LD_LIBRARY_PATH": conda_env() / "lib"}))


@pytest.mark.parametrize("origin", ["debian", "conda-forge"])
def test_ibv_devinfo(origin):
    program = ("ibv_devinfo" if origin == "debian"
               else conda_env() / "bin/ibv_devinfo")
    devinfo = run(EMU, "--profile", "c5n", program, "-v")
    assert devinfo.matching(r"vendor_part_id:\s+61344")
    assert devinfo.matching(r"max_msg_sz:\s+0x22e0")
    assert devinfo.matching(r"GID\[  0\]:\s+fe80:")

    devinfo = run(EMU, "--profile", "p5", "--devices", 32, program)
    assert len(devinfo.matching("PORT_ACTIVE")) == 32


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def run_pair(port, profiles, server, client, env, faults=FAULTS, host="b",
             flags=()):
    """Runs the server on host a, and returns the emulator's totals."""
    owner = start(EMU, "--host", "a", "--profile", profiles[0], flags,
                  "--faults", faults, "--stats-file", "totals", "sh", "-c",
                  'echo "$EFA_EMU_FABRIC" >fabric; exec "$@"', "sh", server,
                  env=env)
    owner.wait_for_port(port)
    run(EMU, "--host", host, "--profile", profiles[-1], client, "127.0.0.1",
        env={"EFA_EMU_FABRIC": Path("fabric").read_text().strip(), **env})
    owner.wait()

    totals = Totals(Path("totals").read_text())
    assert totals["fault_reorder"] > 0
    return totals


def fi_pingpong(profile, arguments, **options):
    port = free_port()
    command = ["fi_pingpong", "-p", "efa", "-c", arguments.split()]
    return run_pair(port, [profile], [command, "-B", port],
                    [command, "-P", port], {"FI_EFA_ENABLE_SHM_TRANSFER": 0},
                    **options)


def perftest_on_ucx_srd(profiles, arguments, transports="srd", **options):
    port = free_port()
    command = [conda_env() / "bin/ucx_perftest", "-p", port, "-w", 10,
               arguments.split()]
    return run_pair(port, profiles, command, command, {"UCX_TLS": transports},
                    **options)


@pytest.mark.busy
def test_fi_pingpong(monkeypatch):
    totals = fi_pingpong("c5n", "-e rdm -I 300 -S 20000")
    assert totals["b:0.recv_bytes"] >= 6000000
    assert totals["fault_rnr"] > 0

    totals = fi_pingpong("p5", "-e dgram -I 100 -S 1024", faults="reorder=30")
    assert totals["recvs"] >= 200

    monkeypatch.setenv("FI_EFA_USE_DEVICE_RDMA", "1")
    totals = fi_pingpong("p4d", "-e rdm -I 10 -S 2097152")
    assert totals["rdma_read_bytes"] >= 40000000


@pytest.mark.busy
def test_fi_pingpong_within_one_host():
    """It makes two AHs for its own GID, and finds a sender by the second."""
    totals = fi_pingpong("c5n", "-e rdm -I 5 -S 1048576", host="a")
    assert totals["recv_bytes"] >= 10 * MIB


@pytest.mark.busy
def test_ucx_srd_sends():
    totals = perftest_on_ucx_srd(["c5n", "p5"],
                                 "-x srd -d rdmap0s6:1 -t am_lat -n 1000")
    assert totals["inline_sends"] >= 2000
    assert totals["fault_rnr"] > 0

    totals = perftest_on_ucx_srd(["c5n"], "-t tag_bw -s 1000000 -n 50")
    assert totals["send_bytes"] >= 50000000


@pytest.mark.busy
def test_ucx_srd_reads_and_writes():
    totals = perftest_on_ucx_srd(["p4d"], "-t ucp_get -s 1000000 -n 50")
    assert totals["rdma_read_bytes"] >= 50000000

    totals = perftest_on_ucx_srd(["p5"], "-t ucp_put_bw -s 1000000 -n 50")
    assert totals["rdma_write_bytes"] >= 50000000

    totals = perftest_on_ucx_srd(["p5"], f"-t tag_lat -s {64 * MIB} -n 2")
    assert totals["rdma_read_bytes"] >= 256 * MIB


@pytest.mark.busy
@pytest.mark.parametrize("way", ["dmabuf", "peermem"])
def test_ucx_srd_reads_gpu_memory(way):
    totals = perftest_on_ucx_srd(
        ["p4d"], f"-t ucp_get -m cuda -s {MIB} -n 20", "srd,cuda_copy",
        flags=["--gpus", 2, "--gpu-rdma", way])
    assert totals[f"{way}_mrs"] > 0
    assert totals["gpu_rdma_bytes"] >= 20 * MIB
    assert totals["gpu_copy_bytes"] < MIB


@pytest.mark.busy
def test_ucx_copies_gpu_memory_that_it_cannot_register():
    """Its cuda_ipc is allowed too, and must leave the data to the others."""
    totals = perftest_on_ucx_srd(
        ["p5"], f"-t tag_bw -m cuda -s {MIB} -n 20", "srd,cuda",
        flags=["--gpus", 2, "--gpu-rdma", "none"])
    assert totals["gpu_rdma_bytes"] == 0
    assert totals["gpu_copy_bytes"] >= 2 * 20 * MIB
