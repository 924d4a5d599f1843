#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Which transports and devices a job gets; see docs/devices.md."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

from harness.builds import on_both_releases, on_stacks
from harness.cluster import MIB
from harness.paths import CUDA, EMU
from harness.processes import COMPLAINT, run
from harness.steps import AWAIT_END, WRITE_PID, Steps, assert_told
from harness.transfers import finish, start_side


def resources(output):
    """From a printed context, each resource as TRANSPORT/DEVICE."""
    return re.findall(r"(?m)^# +resource .* (\S+/\S+)$", output)


def names(numbers):
    return [f"rdmap{number}s6:1" for number in numbers]


class Pairs:
    """Runs programs/ucp_pairs.c on two hosts, with no launcher of jobs."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.processes = {host: [] for host in cluster.hosts}

    def start(self, count, contexts=1, workers=1, size=8, before=(), env=None):
        """Starts so many processes on each host, all at once."""
        cluster = self.cluster
        for host, own, peer in (cluster.a, "a", "b"), (cluster.b, "b", "a"):
            started = self.processes[host]
            for i in range(len(started), len(started) + count):
                started.append(host.start(
                    before, cluster.wrapper, cluster.stack.launcher,
                    cluster.stack.program("ucp_pairs"), f"{own}{i}",
                    f"{peer}{i}", contexts, workers, size, env=env))
        for process in self.all():
            process.wait_for_line("^ready$")
        return self

    def all(self):
        return sum(self.processes.values(), [])

    def finish(self, warning="^$"):
        Path("go").touch()
        for process in self.all():
            assert (process.wait().matching(COMPLAINT) ==
                    process.matching(f"{COMPLAINT}.*{warning}"))


def users(counters, name="tx_packets", least=1):
    """For each device, the workers of both hosts that counted so much."""
    return Counter(line["device"] for line in counters.interfaces()
                   if line[name] >= least)


def evenly(devices, workers):
    return dict.fromkeys(devices, workers)


# GPUs

@on_both_releases
def test_no_gpu_is_no_cause_for_a_warning(stack):
    """conda-forge's UCX is built with CUDA, and Debian's without."""
    job = run(stack.launcher, stack.program("ucp_start"))
    assert "efa/lo" in resources(job.output)
    assert not job.matching(COMPLAINT)


# Where devices are

@on_both_releases
def test_position_of_a_nic(stack, hosts):
    """The host's eth0 is made to look like a virtio NIC next to CPU 33."""
    pci = Path("0000:4f:03.0").absolute()
    (pci / "virtio0").mkdir(parents=True)
    (pci / "local_cpus").write_text("00000002,00000000\n")
    Path("net/eth0").mkdir(parents=True)
    Path("net/eth0/device").symlink_to(pci / "virtio0")

    job = hosts.a.run("unshare", "--mount", "sh", "-c",
                      'mount --bind net /sys/class/net && exec "$@"', "sh",
                      stack.launcher, stack.program("uct_positions"))
    assert sorted(job.lines) == ["eth0 0000:4f:03.0 33", "lo <unknown> 33"]


@on_stacks("1.22")
@pytest.mark.parametrize("gpus", [(5, 5), (0, 1), (2, 6)], ids=str)
def test_gpu_memory_takes_the_devices_beside_it(stack, make_emulator, gpus):
    emulator = make_emulator("--profile", "p5", "--devices", 32, "--gpus", 8,
                             "--topology", "switched")
    steps = [f"{op} gpu gpu {4 * MIB}" for op in ("tag", "get", "put")]
    finish([start_side(stack, host, steps, UCX_TLS="efa,cuda_copy",
                       TRANSFER_GPU=gpu) for host, gpu in zip("ab", gpus)],
           steps)
    assert emulator["gpu_rdma_bytes"] == 12 * MIB

    stats = run(EMU, "--ctl", "stats").output
    for host, gpu in zip("ab", gpus):
        used = re.findall(rf"(?m)^{host}:(\d+)\b.*(?:read|write)_bytes=",
                          stats)
        assert {int(number) // 4 for number in used} == {gpu}


@on_stacks("1.22")
def test_ranks_that_share_a_gpu_spread_over_its_devices(
        stack, make_emulated_cluster, counters):
    cluster = make_emulated_cluster("p5", "--devices", 16, "--gpus", 4,
                                    "--topology", "switched")
    cluster.devices = None
    cluster.mpi(stack.mpi_program("gpu_buffers", CUDA / "libcuda.so.1"),
                ranks_per_host=4, env={"UCX_TLS": "efa,self,cuda_copy",
                                       "OMPI_MCA_opal_cuda_support": 1})
    assert set(users(counters)) == set(names(range(4)))


@on_both_releases
def test_bound_process_keeps_to_its_node(stack, make_emulated_cluster,
                                         counters):
    last = os.sysconf("SC_NPROCESSORS_CONF") - 1
    if last == 0 or last not in os.sched_getaffinity(0):
        pytest.skip("needs the last of several CPUs")

    cluster = make_emulated_cluster("p4d", "--devices", 8,
                                    "--topology", "switched")
    Pairs(cluster).start(4, before=["taskset", "-c", last]).finish()
    assert users(counters) == evenly(names(range(4, 8)), 2)


# Spreading

@on_both_releases
def test_processes_spread(make_emulated_cluster, counters):
    Pairs(make_emulated_cluster("p4d", "--devices", 8)).start(8).finish()
    assert users(counters) == evenly(names(range(8)), 2)


@on_both_releases
def test_workers_spread_with_both_rails(make_emulated_cluster, counters):
    cluster = make_emulated_cluster("p4d", "--devices", 4)
    Pairs(cluster).start(1, contexts=2, workers=2, size=MIB).finish()
    assert (users(counters, "rdma_bytes", MIB // 3) ==
            evenly(names(range(4)), 4))


@pytest.mark.busy
@on_both_releases
def test_ranks_of_mpirun_spread(make_emulated_cluster, counters):
    cluster = make_emulated_cluster("p4d", "--devices", 4)
    cluster.devices = None
    cluster.mpi(cluster.stack.mpi_program("ping_pong"), 50, ranks_per_host=4)
    assert users(counters, least=50) == evenly(names(range(4)), 2)


def test_spreading_on_udp_keeps_to_the_named_devices(cluster, counters):
    devices = ["eth1", "eth2", "eth3"]
    cluster.hosts.add_devices(3)
    Pairs(cluster).start(1, workers=6,
                         env={"UCX_NET_DEVICES": ",".join(devices)}).finish()
    assert users(counters) == evenly(devices, 4)


@on_both_releases
@pytest.mark.parametrize("unified", ["n", "y"])
def test_peers_with_different_homes_agree(make_emulated_cluster, counters,
                                          unified):
    """Host a's first device has a worker already. UCX 1.13 aborts if the two
    ends of a connection choose different lanes."""
    cluster = make_emulated_cluster("p4d", "--devices", 3)
    os.environ["UCX_UNIFIED_MODE"] = unified
    cluster.a.start(cluster.wrapper, cluster.stack.launcher,
                    cluster.stack.program("ucp_steps"), "worker",
                    "serve idle").wait_for_line("^worker: Success")
    Pairs(cluster).start(1).finish()
    # By device, the workers that used it
    assert list(users(counters).values()) == {"n": [1, 1], "y": [2]}[unified]


@on_stacks("1.22")
def test_lone_process_uses_all_32(make_emulated_cluster, counters):
    cluster = make_emulated_cluster("p5", "--devices", 32)
    Pairs(cluster).start(1, size=4 * MIB,
                         env={"UCX_MAX_RNDV_RAILS": 32}).finish()
    assert (users(counters, "rdma_bytes", 4 * MIB // 40) ==
            evenly(names(range(32)), 2))


@on_both_releases
def test_all_32_open(stack):
    job = run(EMU, "--profile", "p5", "--devices", 32, stack.launcher,
              stack.program("ucp_start"))
    assert set(resources(job.output)) >= {f"efa/{name}"
                                          for name in names(range(32))}
    assert not job.matching(COMPLAINT)


# Crowded hosts

@on_both_releases
def test_two_contexts_in_each_rank_fit(make_emulated_cluster, counters):
    """192 ranks on two devices with 256 of each, divided by 32."""
    cluster = make_emulated_cluster("p4d", "--devices", 2,
                                    "--limits", "qp=8,pd=8")
    pairs = Pairs(cluster)
    # UCX's own verbs component takes a PD for a moment as each context starts
    os.environ["UCX_MODULES"] = "^ib,rdmacm"
    pairs.start(6, contexts=2, size=MIB).finish()
    assert cluster.emulator["limit_refusals"] == 0
    assert counters.sum("rdma_bytes") == 24 * MIB
    assert min(users(counters).values()) >= 12


@on_both_releases
@pytest.mark.parametrize("limit", ["qp", "cq"])
def test_full_device_is_passed_over(stack, make_emulator, hosts, counters,
                                    limit):
    """Until all are full, and then the error gives the remedy.

    The clients have a network namespace of their own. In the machine's, the
    workers of other cases would count in their choice of a device.
    """
    steps = Steps(stack, make_emulator("--profile", "p4d", "--devices", 2,
                                       "--limits", f"{limit}=5"))
    steps.serve("b")
    steps.start("a", 5 * ["worker"], "sh echo full", "serve idle", env={
        "UCX_NET_DEVICES": "rdmap0s6:1"}).wait_for_line("^full")

    client = steps.run("worker", "connect b", f"send b 3 {MIB}",
                       before=hosts.a.exec)
    assert_told(client, "rdmap0s6: skipping the device: it is out of")
    assert f"send b 3 {MIB}: Success" in client.lines
    assert users(counters) == evenly(names([1]), 1)

    client = steps.run(6 * ["worker"], before=hosts.a.exec)
    assert client.lines.count("worker: Success") == 5
    assert len(client.matching(r"ERROR efa rdmap.s6: out of .*has 5.*"
                               r"run fewer.*OMPI_MCA_osc=\^ucx")) == 1


@on_stacks("1.22")
def test_lanes_that_carry_nothing_take_nothing(stack, make_emulator):
    """UCP makes a lane on each of the 8 devices, for each endpoint."""
    steps = Steps(stack, make_emulator("--profile", "p5", "--devices", 8))
    for name in "bcd":
        steps.serve("b", name=name)
    client = steps.run("worker", [(f"connect {name}", f"send {name} 1 8")
                                  for name in "bcd"],
                       f"sh {EMU} --ctl stats a | grep ^[a-z]*s_open=")
    assert "ahs_open=3" in client.lines
    pages = int(re.search(r"pages_open=(\d+)", client.output)[1])
    assert pages * 4096 < 32 * MIB


@on_stacks("1.22")
def test_gpu_memory_needs_no_queue_on_a_full_device(stack, make_emulator):
    emulator = make_emulator("--profile", "p5", "--devices", 2, "--gpus", 1,
                             "--limits", "qp=5")
    Steps(stack, emulator).start(
        "a", 5 * ["worker"], "sh echo full", "serve idle",
        env={"UCX_NET_DEVICES": "rdmap0s6:1"}).wait_for_line("^full")
    steps = [f"get gpu gpu {MIB}"]
    finish([start_side(stack, host, steps, UCX_TLS="efa,cuda_copy")
            for host in "ab"], steps)
    assert emulator["gpu_rdma_bytes"] == MIB


# Beside UCX's own transports

@on_stacks("1.22")
def test_efa_carries_all_and_notices_a_dead_peer(stack, make_emulator,
                                                 counters):
    """With no launcher and no UCX_TLS, beside srd, ud and tcp."""
    emulator = make_emulator("--profile", "p5", "--devices", 2)
    steps = Steps(stack, emulator)
    steps.command.remove(stack.launcher)
    del os.environ["UCX_TLS"]
    # The emulated hosts share the machine's memory
    os.environ.update(UCX_PLUGIN_PATH=str(stack.plugin.parent),
                      UCX_SHM_DEVICES="", UCX_KEEPALIVE_INTERVAL="100ms")
    assert "srd/rdmap0s6:1" in resources(
        run(steps.on("a"), stack.program("ucp_start")).output)

    steps.serve("b", first=WRITE_PID)
    client = steps.run("worker", "connect b", "send b 100 8",
                       f"send b 4 {4 * MIB}",
                       f"sh kill -KILL $(cat pid); {AWAIT_END}", "await b")
    assert f"send b 4 {4 * MIB}: Success" in client.lines
    assert client.matching("^await b: (Connection reset|Endpoint timeout)")
    assert counters.sum("tx_packets") > 4
    assert counters.sum("peer_failures") > 0
    assert emulator.rdma_bytes() == 16 * MIB


@on_stacks("1.22")
@pytest.mark.parametrize("features", ["t", "a", "r", "m"])
def test_efa_wins_every_lane_between_hosts(stack, features):
    info = run(EMU, "--profile", "p5", "--devices", 2, stack.launcher,
               stack.tool("ucx_info"), "-e", "-P", "inter", "-u",
               f"{features}e", env={"UCX_TLS": "all"})
    lanes = info.matching(r"^# +lane\[")
    assert lanes and all(":efa/" in lane for lane in lanes)
    assert any("keepalive" in lane for lane in lanes)


def rendezvous_threshold(stack, profile, ranks):
    info = run(EMU, "--profile", profile, stack.launcher,
               stack.tool("ucx_info"), "-e", "-P", "inter", "-u", "t",
               "-N", ranks, env={"UCX_PROTO_INFO": "y"})
    return int(re.search(r"(\d+)\.\.inf +\|.* rendezvous", info.output)[1])


@on_stacks("1.22")
def test_rendezvous_starts_where_it_pays(stack):
    """It costs a round trip, and saves a copy only if there is RDMA."""
    alone = rendezvous_threshold(stack, "p5", 1)
    assert 256 * 1024 < alone < MIB
    assert rendezvous_threshold(stack, "p5", 96) > alone
    assert rendezvous_threshold(stack, "c5n", 1) > 2 * alone
