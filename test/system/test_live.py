#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Counters of running processes and from files, and the packet trace."""

import os
import re
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from harness.builds import Stack
from harness.cluster import MIB, PERFTEST_PORT
from harness.packets import packet_types, send_every_type
from harness.paths import EFA_INFO, EFA_RUN, EMU, PREFIX, SYSTEM
from harness.processes import matching, read, run, start, wait_until
from harness.steps import WRITE_PID, Steps


@pytest.fixture(autouse=True)
def only_efa(case):
    os.environ["UCX_TLS"] = "efa"


@pytest.fixture
def steps(stack, hosts):
    return Steps(stack, hosts=hosts)


def interfaces(pid, *options):
    """What the doctor shows of a process, or nothing if it fails."""
    doctor = run(EFA_INFO, "--pid", pid, "--json", options, status=None,
                 split=True)
    return doctor.json()["interfaces"] if doctor.status == 0 else []


def wait_for_interface(pid, condition, *options):
    """Until that is true of the process's first interface."""
    wait_until(lambda: any(map(condition, interfaces(pid, *options)[:1])))


def first_peer(interface):
    return (interface["peers"] or [{"state": None}])[0]


def is_idle(interface):
    return first_peer(interface)["state"] == "idle"


def is_quiet(pid):
    """Whether none of its threads gets onto a core for a while."""
    def switches():
        return [matching("ctxt_switches", read(task / "status"))
                for task in Path(f"/proc/{pid}/task").iterdir()]

    before = switches()
    time.sleep(0.3)
    return switches() == before


def test_sleeping_and_computing_process(steps, hosts):
    server = steps.serve("b")
    client = steps.start("a", "worker", "connect b", "send b 100 1000",
                         "sh touch sent; sleep 600")
    client.wait_until(Path("sent").exists)

    both = interfaces(f"{server.pid},{client.pid}", "--all")
    assert [each["pid"] for each in both] == [server.pid, client.pid]
    assert both[0]["counters"]["rx_bytes"] > 100000
    assert both[1]["counters"]["tx_bytes"] > 100000
    assert both[1]["peers"][0]["peer"].startswith(f"{hosts.b.address}:")
    for each in both:
        assert (each["device"], each["peer_count"]) == ("eth0", 1)

    wait_for_interface(client.pid, is_idle, "--all")
    table = run(EFA_INFO, "--pid", client.pid, "--all")
    assert f"Process {client.pid}, device eth0, link udp" in table.lines
    assert table.matching("^  tx_packets +[1-9]")
    assert table.matching(rf"^{hosts.b.address}:\d+ +idle ")

    # Once the questions have ended, no thread runs at all
    server.wait_until(lambda: is_quiet(server.pid))


def test_server_forgets_lanes_that_were_never_used(steps, hosts, counters):
    """UCP gives each client a lane on eth1, for large messages alone."""
    hosts.add_devices(1)
    os.environ.update(UCX_NET_DEVICES="eth0,eth1",
                      UCX_KEEPALIVE_INTERVAL="100ms")
    server = steps.serve("b")
    for _ in range(20):
        steps.run("worker", "connect b", "send b 1 100")

    assert len(counters.interfaces(tx_packets=0)) == 20
    wait_until(lambda: [each["peer_count"] for each in interfaces(server.pid)
                        if each["counters"]["rx_packets"] == 0] == [0])


@pytest.mark.busy
def test_busy_process(cluster):
    """With UCX's thread on the one core of a process that always polls."""
    arguments = ["-t", "tag_bw", "-s", MIB, "-n", 1000000000, "-f"]
    cluster.start_perftest(cluster.b, *arguments).wait_for_port(PERFTEST_PORT)
    cluster.wrapper = ["taskset", "-c", max(os.sched_getaffinity(0))]
    pid = cluster.start_perftest(cluster.a, *arguments, cluster.b.address).pid

    wait_for_interface(pid, lambda each: each["counters"]["tx_bytes"] > 2e6)
    for _ in range(5):
        interface = interfaces(pid, "--all")[0]
        assert len(interface["peers"]) == 1
    target = interface["counters"]["tx_bytes"] + 1e7
    wait_for_interface(pid, lambda each: each["counters"]["tx_bytes"] > target)


def test_process_that_is_stuck_then_stopped(stack, hosts):
    process = hosts.a.start(EFA_RUN, stack.program("uct_packets"), "stuck")
    process.wait_for_line("stuck")

    shown = wait_until(lambda: interfaces(process.pid, "--timeout", 0.3))
    assert len(shown) == 2
    assert any(each.get("peers") is None and
               each["counters"]["rx_bytes"] > 8000 for each in shown)

    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: "State:\tT" in read(f"/proc/{process.pid}/status"))
    wait_until(lambda: is_quiet(process.pid))
    doctor = run(EFA_INFO, "--pid", process.pid, "--timeout", 0.2, status=3)
    doctor.assert_one_line(
        f"process {process.pid} does not answer; if it is stopped")


def test_peer_that_needs_resends(steps, hosts):
    def is_resending(interface):
        peer = first_peer(interface)
        return (peer["state"] == "resending" and peer["probes"] > 1 and
                peer["unacked"] > 0 and peer["waited_ms"] > 0)

    steps.serve("b")
    hosts.set_loss(100)
    client = steps.start("a", "worker", "connect b", "send b 1 8",
                         "sh sleep 600")
    wait_for_interface(client.pid, is_resending)
    table = run(EFA_INFO, "--pid", client.pid)
    assert "Peers: 1, of which 1 in trouble" in table.lines
    assert table.matching(rf"^{hosts.b.address}:\d+ +resending ")

    hosts.set_loss(0)
    wait_for_interface(client.pid, is_idle, "--all")


def test_peer_that_needs_a_backoff(stack, make_emulator):
    def is_backing_off(interface):
        return (interface["link"] == "srd" and
                interface["counters"]["tx_backoffs"] > 0 and
                first_peer(interface)["state"] == "backing-off")

    steps = Steps(stack, make_emulator("--profile", "p4d"))
    steps.serve("b")
    steps.emulator.control("faults", "rnr=100", "a")
    client = steps.start("a", WRITE_PID, "worker", "connect b", "send b 1 8")
    wait_for_interface(int(client.wait_until(lambda: read("pid"))),
                       is_backing_off)


def as_user(uid):
    return ["setpriv", "--reuid", uid, "--regid", uid, "--clear-groups"]


def test_only_its_user_and_root_can_look(hosts):
    host, owner, other = hosts.a, as_user(4001), as_user(4002)
    copy = Stack(shutil.copytree(PREFIX, Path("prefix"), symlinks=True))
    asker = shutil.copy(SYSTEM / "programs/ask_socket.py", ".")
    steps = Steps(copy, hosts=hosts)
    run("chmod", "-R", "a+rwX", ".")
    os.environ["HOME"] = os.getcwd()
    server = steps.serve("a", before=owner)
    look = [copy.doctor, "--pid", server.pid]

    host.run(owner, look)
    run(look)
    host.run("setpriv", "--reuid", 4002, look, status=3).assert_one_line(
        f"cannot look into process {server.pid}: .* as its user, or as root")

    # Nor does another user get an answer without the doctor
    files = [file for file in Path(f"/proc/{server.pid}/fd").iterdir()
             if "/ucx_efa." in os.readlink(file)]
    names = re.findall(r"\S*ucx_efa.*", read(f"/proc/{server.pid}/net/unix"))
    ask = [sys.executable, asker, files, names]
    assert host.run(owner, ask).lines == ["interface"]
    assert host.run(other, ask).lines == []
    assert [file.stat().st_mode & 0o7777 for file in files] == [0o600]

    # Its user can also look from outside its network namespace
    run(owner, look)

    server.kill()
    server.wait(status=None)
    assert names[0].startswith("/")
    assert not Path(names[0]).exists()


def test_process_that_is_slow_to_list_its_peers():
    process = start(sys.executable, SYSTEM / "programs/slow_to_list.py")
    process.wait_for_line("ready")
    assert interfaces(process.pid, "--timeout", 20)[0]["peer_count"] == 7


def test_process_without_the_transport():
    idle = start("sleep", "infinity")
    run(EFA_INFO, "--pid", idle.pid, status=3).assert_one_line(
        "has no efa interface to watch")
    run(EFA_INFO, "--pid", 2147483647, "--json", status=3).assert_one_line(
        "there is no process 2147483647$")


def test_files_of_counters_and_bad_paths(stack, hosts):
    def open_worker(path, status=0):
        return hosts.a.run(EFA_RUN, stack.program("ucp_steps"), "worker",
                           env={"UCX_EFA_STATS": path}, status=status)

    open_worker("my stats")
    shown = run(EFA_INFO, "--stats", "my stats", "--json").json()["interfaces"]
    assert sorted(each["device"] for each in shown) == ["eth0", "lo"]
    for each in shown:
        assert each["counters"]["tx_packets"] == 0 and each["pid"] > 0
    assert run(EFA_INFO, "--stats", "my stats").matching(
        r"^Process \d+, device eth0, link udp$")

    for path in "missing", "stats":
        run(EFA_INFO, "--stats", path, status=3).assert_one_line(
            f"cannot read '{path}': (No such file|Is a directory)")
    run(EFA_INFO, "--stats", "/dev/null", status=3).assert_one_line(
        "holds no counters")

    os.mkfifo("unread")
    for path in "missing/file", "stats", "unread":
        process = open_worker(path, status=None)
        assert len(process.matching(" UCX ")) == 1
        assert process.matching("ERROR efa: cannot write to UCX_EFA_STATS "
                                f"'{path}': .*; allowed")
        assert "worker: Invalid parameter" in process.lines


def test_no_descriptor_for_the_counters(stack, hosts):
    """One of these limits runs out just as the file is opened."""
    lines = []
    for limit in range(4, 24):
        lines += hosts.a.run(
            EFA_RUN, "prlimit", f"--nofile={limit}",
            stack.program("ucp_steps"), "worker", env={"UCX_TLS": "efa"},
            status=None).matching("cannot write to UCX_EFA_STATS")
    assert lines
    for line in lines:
        assert line.endswith("Too many open files; raise 'ulimit -n'")


# The trace

TRACING = {"UCX_LOG_LEVEL": "data", "UCX_LOG_FILE": "trace.%p"}


def traced(pattern):
    """The number of such lines."""
    return sum(len(matching(pattern, read(file)))
               for file in Path().glob("trace.*"))


def test_packet_trace(stack, hosts, counters):
    send_every_type(stack, hosts.a,
                    {**TRACING, "UCX_LOG_FILE_FILTER": "*efa_trace.c"})
    assert traced(" efa lo: TX to 127") == counters.sum("tx_packets")
    assert traced(" efa lo: RX from ") == counters.sum("rx_packets")
    for name in packet_types():
        assert traced(f"TX to .* bytes: {name} arg"), name
        assert traced(f"RX from 127.* bytes: {name} arg"), name

    process = hosts.a.run(EFA_RUN, stack.program("uct_packets"), "one",
                          env={"UCX_LOG_LEVEL": "debug"})
    assert not process.matching("TX to|RX from")


def test_trace_of_native_rdma(counters):
    run(EMU, "--profile", "p4d", EFA_RUN, "ucx_perftest", "-l", "-t",
        "ucp_get", "-s", 100000, "-n", 10, "-w", 1, env=TRACING)
    assert traced("RDMA with .*: read ") == counters.sum("rdma_reads") > 0


def test_trace_after_a_refused_request(stack, counters):
    run(EMU, "--profile", "c5n", "--devices", 3, "--limits", "ah=1", EFA_RUN,
        stack.program("uct_refused"),
        env={**TRACING, "UCX_EFA_EXIT_ON_LOSS": "off"})
    assert counters.sum("tx_errors") > 0
    assert traced(": RX from ") == counters.sum("rx_packets")
