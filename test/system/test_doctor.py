#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""ucx_efa_info on one host, and between two."""

import re
import shutil
from pathlib import Path

import pytest

from harness.builds import conda_env, on_both_releases
from harness.doctor import Report, first_in_path
from harness.paths import EFA_INFO, EFA_RUN, EMU, PREFIX, SYSTEM
from harness.processes import read, run


@pytest.fixture
def check(stack, hosts):
    """Runs the doctor on host a, after a wrapper and with some variables.

    test_bypass.py has the cases on MPI.
    """
    first_in_path(stack.ucx)

    def run_doctor(status, *wrapper, doctor=stack.doctor, **env):
        report = Report(hosts.a.run(wrapper, doctor, "--json", "--no-mpi",
                                    env=env, status=status).json())
        assert report["ready"] is (status == 0)
        return report
    return run_doctor


@pytest.mark.parametrize("words", [
    "--bogus", "-x", "word", "--client", "--pid 0", "--pid 1,x", "--json=1",
    "--server --port 65536", "--port 1", "--timeout nan", "--timeout 0",
    "--all", "--server --pid 1", "--client a --bind b", "--stats a --strict",
    "--pid 1 --no-mpi"])
def test_wrong_command_line(words):
    run(EFA_INFO, words.split(), status=2).assert_one_line(
        "^ucx_efa_info: .*; see ucx_efa_info --help$")


def test_host_with_udp(hosts, check):
    hosts.a.ip("link add idle0 type veth peer name bare0", "link set bare0 up")
    hosts.a.wait_for_state("down", "bare0")

    report = check(0)
    version = re.search(r"1\.[0-9.]+", run("ucx_info", "-v").output)[0]
    assert report["ucx"]["version"] == version
    assert report["plugin"]["matches"]
    assert report["plugin"]["path"].startswith(str(PREFIX.resolve()))
    assert report.used_links() == ["udp"]
    eth0 = report.device("eth0", "udp")
    assert eth0["used"] and eth0["mtu"] == 8960 and not eth0["reliable"]
    assert report.device("idle0", "udp")["reason"] == "it is down"
    assert report.device("bare0", "udp")["reason"] == "it has no carrier"

    # The same under the launcher, and as a table that counters do not disturb
    table = hosts.a.run(EFA_RUN, EFA_INFO, split=True, env={
        "UCX_EFA_STATS": "stdout", "UCX_NET_DEVICES": "eth0"})
    assert table.matching("^eth0 +udp +yes +8960 ")
    assert table.matching("^lo +udp +no .* UCX_NET_DEVICES leaves it out$")
    assert table.matching("^Ready: 0 errors")
    assert not table.matching("efa_stats")


def test_socket_buffer_that_is_granted(check):
    report = check(0, UCX_EFA_SOCKET_BUFFER="64k")
    assert report["problems"] == []
    assert report["limits"]["socket_buffer_granted"] == 65536


def test_socket_buffer_that_is_cut_short(hosts, check, monkeypatch):
    if int(read("/proc/sys/net/core/rmem_max")) >= 400 << 20:
        pytest.skip("net.core.rmem_max allows nearly any buffer")
    monkeypatch.setenv("UCX_EFA_SOCKET_BUFFER", "512m")
    check(0).assert_problem("warning", "of the 524288 KiB",
                            "rmem_max=536870912")
    hosts.a.run(EFA_INFO, "--strict", status=1)


def test_settings_that_stop_a_job(check):
    check(1, UCX_EFA_LINKS="tcp").assert_problem(
        "error", "invalid UCX_EFA_LINKS 'tcp'", "allowed are auto")
    check(1, UCX_EFA_LINKS="srd").assert_problem("error", "no device is left")
    check(1, UCX_EFA_TIMEOUT="1ms").assert_problem(
        "error", "invalid UCX_EFA_TIMEOUT", "allowed are")

    report = check(1, UCX_EFA_IP_VERSION=5)
    report.assert_problem("error", "Invalid value for IP_VERSION",
                          "Expected: auto, 4 or 6")
    assert len(report["problems"]) == 1
    assert report["devices"] == []

    check(1, UCX_NET_DEVICES=r'a"b\c').assert_problem(
        "error", "no device is left")
    check(1, UCX_TLS="tcp,sm").assert_problem(
        "error", "UCX_TLS=tcp,sm leaves out efa", "add efa")
    check(0, UCX_TLS="^tcp", UCX_NET_DEVICES="lo").assert_problem(
        "warning", "only the loopback")


@on_both_releases
def test_jobs_file_of_counters_is_left_alone(check):
    Path("stats/job").write_text("a job's line\n")
    check(0, UCX_EFA_STATS="stats/job")
    check(0, UCX_EFA_STATS="file:stats/%p")
    check(0, UCX_EFA_STATS='"~/stats/home"', HOME=Path.cwd())
    assert run("grep", "-r", "", "stats").lines == ["stats/job:a job's line"]

    for path in "missing/file", "missing/", "stats":
        check(1, UCX_EFA_STATS=path).assert_problem(
            "error", f"cannot write to UCX_EFA_STATS '{path}'", "allowed are")


def test_text_that_is_not_utf8():
    each_length = "a\xe9\u20ac\U0001d11e"
    # A stray byte, a character that is cut short, one that is too long for its
    # value, a surrogate, and one beyond Unicode
    bad = b"\x80,\xe2\x82,\xc0\xaf,\xed\xa0\x80,\xf4\x90\x80\x80,\xff"
    Path("line").write_bytes(b"efa_stats device=%b link=%b\n" %
                             (each_length.encode(), bad))

    row, = run(EFA_INFO, "--stats", "line", "--json").json()["interfaces"]
    assert row["device"] == each_length
    assert row["link"].replace("\ufffd", "?") == "?,??,??,???,????,?"


@on_both_releases
def test_device_named_without_its_port(stack, check):
    report = check(0, EMU, "--profile", "c5n", "--devices", 3,
                   UCX_NET_DEVICES="rdmap0s6:1,rdmap1s6")
    assert report.device("rdmap0s6:1", "srd")["used"] is True
    # Only the later release takes that for a name
    assert report.device("rdmap1s6:1", "srd")["used"] is bool(stack.ucx)
    assert report.device("rdmap2s6:1", "srd")["used"] is False


def test_emulated_devices_and_their_troubles(check):
    report = check(0, EMU, "--profile", "p4d", "--devices", 2)
    assert report.used_links() == ["srd"]
    srd = report.device("rdmap1s6:1", "srd")
    assert srd["used"] and srd["reliable"] and srd["rdma_read"]
    ud = report.device("rdmap1s6:1", "ud")
    assert not ud["used"] and not ud.get("reliable")
    assert not report.device("eth0", "udp")["used"]
    assert report["problems"] == []

    c5n = [EMU, "--profile", "c5n"]
    report = check(0, c5n, "--memlock", "2M")
    srd = report.device("rdmap0s6:1", "srd")
    assert srd["used"] and not srd["rdma_read"]
    report.assert_problem("warning", "may lock only 2048 KiB", "ulimit -l")

    check(1, c5n, "--memlock", "16K").assert_problem(
        "error", "cannot register .* packet buffers", "ulimit -l")

    report = check(0, c5n, "--devices", 2, "--fail-command", 1)
    assert any("cannot open it" in (device.get("reason") or "")
               for device in report["devices"])
    report.assert_problem("warning", "skipping the device")


def test_moved_and_broken_installation(check):
    copy = shutil.copytree(PREFIX, Path("a prefix").absolute(), symlinks=True)
    doctor = copy / "bin/ucx_efa_info"
    report = check(0, doctor=doctor)
    assert "/a prefix/" in report["plugin"]["path"]
    report.assert_problem("warning", "ucx_efa_run cannot load", "no space")

    for plugin in list(copy.rglob("libuct_efa.so*")):
        plugin.unlink()
    check(1, doctor=doctor).assert_problem(
        "error", "not loaded: .*libuct_efa", "reinstall")


def test_ucx_upgraded_under_the_plugin(check):
    report = check(1, "env", f"LD_LIBRARY_PATH={conda_env()}/lib")
    assert report["ucx"]["version"].startswith("1.22")
    assert not report["plugin"]["matches"]
    report.assert_problem("error", "built for UCX .* is UCX 1.22",
                          "rebuild efa")


# Paths

def check_path(cluster, status, *options):
    """Returns the report of the client, on a. The server must agree."""
    common = {"env": {"UCX_EFA_STATS": "stderr"}, "split": True}
    server = cluster.b.start(cluster.wrapper, EFA_INFO, "--server", "--json",
                             **common)
    server.wait_for_line("waiting")
    client = cluster.a.run(cluster.wrapper, EFA_INFO, "--json", "--client",
                           cluster.b.address, options, status=status, **common)
    server.wait(status)
    assert server.json()["paths"] == client.json()["paths"]

    Path("stats/both").write_text(client.errors + server.errors)
    return Report(client.json())


def assert_carried(cluster, report):
    cluster.assert_carried(4, 8 * sum(path["packets"]
                                      for path in report["paths"]))


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
def test_sound_path(make_cluster, ipv6):
    cluster = make_cluster(ipv6=ipv6)
    report = check_path(cluster, 0)
    assert [path["from"] for path in report["paths"]] == [cluster.a.name,
                                                          cluster.b.name]
    for path in report["paths"]:
        assert path["reachable"] and path["answered"]
        assert path["mtu"] == path["device_mtu"] > 8900
        assert path["packets"] > 0 and path["latency_us"] > 0
    assert report["unpaired"] == [{
        "client_device": "lo",
        "reason": "a loopback device reaches only itself"}]
    assert_carried(cluster, report)


def test_lossy_path(make_cluster):
    cluster = make_cluster(mtu=1500, gso_max_segs=1)
    cluster.b.drop("meta l4proto udp numgen inc mod 20 == 7")
    report = check_path(cluster, 0, "--timeout", 20)
    assert 3 < report["paths"][0]["loss_percent"] < 7
    report.assert_problem("warning", f"from {cluster.a.name} .* are lost",
                          "ip -s link")


def test_path_narrower_than_its_ends(make_cluster):
    cluster = make_cluster(gso_max_segs=1)
    cluster.b.drop("meta l4proto udp meta length > 1500")
    report = check_path(cluster, 0, "--timeout", 20)
    assert report["paths"][0]["mtu"] < 1500
    assert report["paths"][0]["device_mtu"] == 8960
    report.assert_problem(
        "warning", f"from {cluster.a.name} .* shrink from 8960",
        "raise the MTU")


def test_firewall_in_one_direction(cluster):
    """The receiver tells over TCP what has arrived.

    So a process that stalls for longer than the timeout changes no finding.
    """
    cluster.a.drop("meta l4proto udp")
    report = check_path(cluster, 1, "--timeout", 2)
    assert [(path["reachable"], path["answered"])
            for path in report["paths"]] == [(True, False), (False, False)]
    report.assert_problem("error", f"from {cluster.b.name} .* nothing arrives")


def test_hosts_on_different_links(cluster):
    cluster.wrapper = ["bash", "-c", '[[ $HOSTNAME == *-b ]] || '
                       'set -- "$0" --profile c5n "$@"; exec "$@"', EMU]
    report = check_path(cluster, 1)
    assert report["paths"] == []
    assert "another link" in report["unpaired"][0]["reason"]
    report.assert_problem("error", "no device of this host is in reach")


def test_path_over_emulated_srd(make_emulated_cluster):
    cluster = make_emulated_cluster("c5n", profile_b="p5")
    report = check_path(cluster, 0)
    assert [(path["link"], path["answered"], path["mtu"])
            for path in report["paths"]] == 2 * [("srd", True, 8928)]
    assert_carried(cluster, report)
    cluster.emulator.assert_rules_kept()


# UCP's choice

def choice(cluster, status=0, **env):
    """The client's report, and its candidates by "transport/device"."""
    first_in_path(cluster.stack.ucx)
    doctor = [cluster.wrapper, cluster.stack.doctor, "--no-mpi", "--json"]
    server = cluster.b.start(doctor, "--server", env=env, split=True)
    server.wait_for_line("waiting")
    client = cluster.a.run(doctor, "--client", cluster.b.address, env=env,
                           status=status, split=True)
    assert status or client.errors == ""
    report = Report(client.json())
    assert server.wait(status).json()["ucp"]["peer"] == cluster.a.name
    assert report["ucp"]["peer"] == cluster.b.name
    return report, {f"{row['transport']}/{row['device']}": row
                    for row in report["ucp"]["candidates"]}


def chosen(rows):
    return [name for name, row in rows.items() if row["chosen"]]


@on_both_releases
def test_choice_under_the_defaults(cluster, counters):
    report, rows = choice(cluster)
    assert report["ucp"]["tls"] == "efa,sm,self"
    assert chosen(rows) == ["efa/eth0"]
    assert rows["efa/eth0"]["carries"].startswith("messages,bulk")
    assert "nothing else" in rows["efa/eth0"]["reason"]
    for name in "efa/lo", "posix/memory":
        assert "cannot use it for this peer" in rows[name]["reason"]
    assert not counters.interfaces()


@on_both_releases
def test_choice_beside_tcp_is_that_of_a_job(cluster):
    """efa has no IPv6 address to use at first, so tcp would carry the job."""
    report, rows = choice(cluster, 1, UCX_TLS="efa,tcp", UCX_EFA_IP_VERSION=6)
    assert chosen(rows) == ["tcp/eth0"]
    report.assert_problem("warning", "over tcp/eth0, and not over efa",
                          "UCX_TLS=efa,sm,self")

    _, rows = choice(cluster, UCX_TLS="efa,tcp")
    assert rows["efa/eth0"]["carries"].startswith("messages")
    assert rows["efa/eth0"]["reason"] == "UCP rates it best for messages"
    assert rows["efa/eth0"]["rated_us"] < rows["tcp/eth0"]["rated_us"]
    cluster.perftest_pair("-t", "tag_lat", "-n", 100, "-w", 1,
                          env={"UCX_TLS": "efa,tcp"})
    cluster.assert_carried(2, 800)


def test_choice_among_equal_devices(make_emulated_cluster):
    cluster = make_emulated_cluster("p5", "--devices", 4)
    _, rows = choice(cluster, UCX_TLS="efa")
    assert 0 < len(chosen(rows)) < len(rows) == 4
    for name in rows.keys() - chosen(rows):
        assert re.match(r"efa/rdmap\ds6:1 is as good", rows[name]["reason"])


def test_sandbox_without_unix_sockets(hosts, check):
    report = check(0, "sh", "-c",
                   'mount -t tmpfs -o ro none /dev/shm && exec "$@"', "-")
    assert report.device("eth0", "udp")["mtu"] == 8960

    run("cc", "-shared", "-fPIC", "-o", "sandbox.so",
        SYSTEM / "programs/no_unix_sockets.c")
    sandbox = ["env", f"LD_PRELOAD={Path.cwd()}/sandbox.so"]
    report = check(0, sandbox)
    assert report.device("eth0", "udp")["used"]
    assert report.device("eth0", "udp").get("mtu") is None
    report.assert_problem("warning", "cannot be watched",
                          "allows Unix sockets")

    server = hosts.b.start(EFA_INFO, "--server")
    server.wait_for_line("waiting")
    client = hosts.a.run(sandbox, EFA_INFO, "--client", hosts.b.address,
                         status=3)
    client.assert_one_line("a path test needs .* allows Unix sockets")
    server.wait(status=None)


def test_no_server_a_taken_port_and_a_stray_client(hosts):
    a, b = hosts
    client = a.run(EFA_INFO, "--client", b.address, "--timeout", "200ms",
                   status=3)
    client.assert_one_line(
        f"cannot connect to TCP port 13338 of {b.address}: .*--server")

    server = b.start(EFA_INFO, "--server", "--port", 4000, "--bind", b.address)
    server.wait_for_line("waiting")
    b.run(EFA_INFO, "--server", "--port", 4000, status=3).assert_one_line(
        "cannot listen on TCP port 4000 .* in use")

    # A stray connection does not end it
    a.run("bash", "-c", f"echo 'GET /' >/dev/tcp/{b.address}/4000")
    server.wait_for_line("ignoring")
    client = a.run(EFA_INFO, "--client", b.name, "--port", 4000)
    assert client.matching(f"^{b.name} +eth0 +{a.name} +eth0 +yes +yes +8960 ")
    assert client.matching("^efa +eth0 +yes +messages,")
    server.wait()
