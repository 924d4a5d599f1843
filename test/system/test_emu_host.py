#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""An emulated host's GPUs and topology, as stock UCX sees them."""

import os

import pytest

from harness.builds import Stack, conda_env
from harness.paths import CUDA, EMU
from harness.processes import FAILURE, run

P5 = [EMU, "--profile", "p5"]
SWITCHED = [P5, "--topology", "switched"]

# What UCS gives, in MB/s, within a NUMA node and between nodes
SAME_NODE, OTHER_NODE = "17000.0", "220.0"


def topology(*command):
    """The rows that ucx_info -T prints, by their first cell."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]]
            for line in run(command, "-T").lines if "|" in line]
    names = next(row for row in rows if row[0] == "MB/s")[1:]
    return {row[0]: dict(zip(names, row[1:])) for row in rows}


def test_ucp_detects_gpu_memory_with_default_settings():
    program = Stack(ucx=conda_env()).gpu_program("ucp_memory_type")
    assert run(P5, "--gpus", 2, program).lines == ["cuda", "cuda", "host"]

    # Without its hooks UCX is still right, but caches nothing
    log = run(P5, "--gpus", 2, program, env={"UCX_MEM_LOG_LEVEL": "info"})
    assert log.matching("bistro: installed [1-9].* on driver API")

    outside = run(program, env={"LD_LIBRARY_PATH": CUDA}, status=FAILURE)
    assert outside.lines == ["cuInit(0) failed with 100"]


def test_a_p5_has_four_devices_beside_each_gpu():
    table = topology("env", "UCX_MAX_COMPONENT_MDS=32", SWITCHED, "--gpus", 8,
                     "--devices", 32, conda_env() / "bin/ucx_info")
    for gpu in range(8):
        for device in range(32):
            assert table[f"GPU{gpu}"][f"rdmap{device}s6"] == (
                "inf" if device // 4 == gpu else
                SAME_NODE if device // 16 == gpu // 4 else OTHER_NODE)


def test_the_systems_ucx_sees_the_switches_too():
    row = topology(SWITCHED, "--devices", 8, "ucx_info")["rdmap0s6"]
    assert (row["rdmap3s6"], row["rdmap4s6"]) == ("inf", OTHER_NODE)
    row = topology(P5, "--devices", 8, "ucx_info")["rdmap0s6"]
    assert row["rdmap4s6"] == "inf"


def test_each_node_has_half_of_the_cpus():
    count = os.sysconf("SC_NPROCESSORS_CONF")
    allowed = os.sched_getaffinity(0)
    if not {0, count - 1} <= allowed or count < 2:
        pytest.skip("needs the machine's first and last CPUs")

    host = [SWITCHED, "--devices", 2, "--gpus", 2]
    for node, cpu in enumerate([0, count - 1]):
        near, far = f"rdmap{node}s6", f"rdmap{1 - node}s6"
        latency = topology("taskset", "-c", cpu, host,
                           conda_env() / "bin/ucx_info")["nsec"]
        assert (latency[near], latency[far]) == ("100.0", "210.0")

        masks = run(host, "cat", [
            f"/sys/class/infiniband/{name}/device/local_cpus"
            for name in (near, far)]).lines
        assert [int(mask.replace(",", ""), 16) >> cpu & 1
                for mask in masks] == [1, 0]


def test_the_rest_of_sys_is_the_machines():
    look = ["sh", "-c", "ls /sys/bus/pci/devices /sys/devices/system/cpu; "
            "cat /sys/devices/system/cpu/cpu0/topology/core_id"]
    assert run(SWITCHED, look).output == run(look).output
