#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The stock ucx_perftest and the MPI program over SRD and UD, on emulated
devices of each generation."""

from pathlib import Path

import pytest

from harness.builds import on_stacks
from harness.cluster import MIB, UCP_TESTS, UCT_TESTS, remote_bytes
from harness.emulator import FAULTS
from harness.processes import matching

pytestmark = [pytest.mark.busy, pytest.mark.timeout(600)]

on_srd_and_ud = pytest.mark.parametrize("verbs_link", ["srd", "ud"],
                                        indirect=True)


def every_perftest(device):
    """Yields a test, a size, a count and further options."""
    large = {"short": 8000, "bcopy": 65536, "zcopy": 262144}
    for test, layout in UCT_TESTS:
        options = f"-x efa -D {layout} -d {device}"
        yield test, 16, 20, options
        yield (test, min(large[layout], 65536) if test.startswith("am_")
               else large[layout], 10, options)
    for test in UCP_TESTS:
        yield from [(test, 8, 20, ""), (test, 5000, 10, ""),
                    (test, MIB, 3, "")]


def bytes_moved(emulator):
    """By sends and by RDMA. The transport's byte counters leave RDMA out."""
    return emulator["recv_bytes"] + emulator.rdma_bytes()


def perftests(cluster, tests, env=None):
    """One pair of processes runs them all, which saves most of the time.

    Returns what both have printed.
    """
    tests = list(tests)
    Path("tests").write_text("".join(
        f"{test}/{size}/{number} -t {test} -s {size} -n {count} -w 2 {rest}\n"
        for number, (test, size, count, rest) in enumerate(tests)))
    client, server = cluster.perftest_pair("-b", "tests", "-f", "-v", env=env)
    output = client.output + server.output

    assert len(matching(r"^[a-z_]+/\d+/\d+, *[1-9]\d*,", output)) == len(tests)
    cluster.assert_carried(2 * len(tests), 1)
    assert bytes_moved(cluster.emulator) >= sum(
        size * count for _, size, count, _ in tests)
    return output


def mpi_job(cluster, max_size):
    before = bytes_moved(cluster.emulator)
    size = remote_bytes(cluster.mpi(cluster.stack.mpi_program("mpi_check"),
                                    "--max-size", max_size))
    cluster.assert_carried(4, 1)
    assert bytes_moved(cluster.emulator) - before >= size


def row(name, profiles, rdma, max_size, faults="", flags=(), stack="system",
        link="srd"):
    return pytest.param(stack, link, profiles.split(), rdma.split(), max_size,
                        faults, flags, id=name)


@pytest.mark.parametrize(
    "stack, verbs_link, profiles, rdma, max_size, faults, flags", [
        row("c5n", "c5n", "", "1M"),
        row("c5n-faults", "c5n", "", "4M", FAULTS),
        row("p4d-64M", "p4d", "read", "64M"),
        row("p4d-faults", "p4d", "read", "1M", FAULTS),
        row("p5", "p5", "read write", "1M", stack="new_verbs"),
        row("p5-faults", "p5", "read write", "4M", FAULTS, stack="new_verbs"),
        row("c5n_against_p5", "c5n p5", "", "1M", FAULTS, stack="new_verbs"),
        row("p4d_against_p5-no_notifications", "p4d p5", "", "256K",
            flags=["--no-notifications", "--no-qkey-check"]),
        row("ud", "p5", "", "1M", "reorder=30", link="ud"),
        row("1.22-p5-faults", "p5", "read write", "4M", FAULTS, stack="1.22"),
    ], indirect=["stack", "verbs_link"])
def test_traffic(make_emulated_cluster, counters, verbs_link, profiles, rdma,
                 max_size, faults, flags):
    cluster = make_emulated_cluster(
        profiles[0], ["--faults", faults] if faults else [], flags,
        profile_b=profiles[-1])
    emulator = cluster.emulator
    perftests(cluster, every_perftest(cluster.devices))

    # Before the job, in which the ranks of one host may have RDMA in common
    assert (emulator["rdma_reads"] > 0) == ("read" in rdma)
    assert (emulator["rdma_writes"] > 0) == ("write" in rdma)

    mpi_job(cluster, max_size)
    emulator.assert_rules_kept()
    if "reorder" in faults:
        assert emulator["fault_reorder"] > 0
    if "rnr" in faults:
        assert emulator["fault_rnr"] > 0
        assert counters.sum("tx_backoffs") > 0


def test_mpi_message_of_8_bytes_goes_inline(make_emulated_cluster, stack):
    """Each rank sends one at a time, after a first with a longer header."""
    count = 100
    cluster = make_emulated_cluster("c5n")
    cluster.mpi(stack.mpi_program("ping_pong"), count + 1)
    totals = cluster.emulator.totals()
    assert totals["inline_sends"] >= 4 * count
    assert totals["sends"] - totals["inline_sends"] < count


def test_code_13_delivers_no_duplicate(make_emulated_cluster, counters):
    cluster = make_emulated_cluster(
        "p4d", "--faults", "lost=1,unacked=1,late=1,only=send,reorder=30")
    mpi_job(cluster, "256K")
    assert cluster.emulator["code_13"] > 0
    assert counters.sum("tx_resends") > 0
    assert counters.sum("rx_duplicates") > 0


def test_code_15_loses_nothing(make_emulated_cluster, counters):
    cluster = make_emulated_cluster(
        "p4d", "--faults", "error=2,code=15,only=send,reorder=30")
    mpi_job(cluster, "256K")
    assert cluster.emulator["code_15"] > 0
    assert counters.sum("tx_resends") > 0


@on_srd_and_ud
def test_two_of_32_devices(make_emulated_cluster, counters, verbs_link):
    name, least = {"srd": ("rdma_reads", 1),
                   "ud": ("tx_bytes", 4 * MIB)}[verbs_link]
    cluster = make_emulated_cluster("p5", "--devices", 32)
    cluster.devices = "rdmap3s6:1,rdmap31s6:1"
    mpi_job(cluster, "4M")
    for device in cluster.devices.split(","):
        assert counters.sum(name, device=device) >= least


def test_32_devices_with_none_named(make_emulated_cluster):
    cluster = make_emulated_cluster("p5", "--devices", 32)
    info = cluster.a.run(cluster.launch("ucx_info"), "-u", "t", "-e",
                         "-P", "inter")
    assert info.matching("lane.*efa/rdmap")


@on_srd_and_ud
def test_unequal_mtus(make_emulated_cluster, counters, verbs_link):
    """Host b's device would refuse a longer packet, or overrun a buffer."""
    cluster = make_emulated_cluster("c5n", flags_b=["--mtu", 1500])
    mpi_job(cluster, "1M")
    cluster.emulator.assert_rules_kept()
    assert counters.sum("mtu_reductions") == 0


@on_srd_and_ud
def test_perftest_that_sleeps(make_emulated_cluster, verbs_link):
    cluster = make_emulated_cluster("p4d")
    perftests(cluster, [(test, size, count, "-E sleep")
                        for test in ("tag_lat", "tag_bw", "ucp_am_lat")
                        for size, count in ((8, 200), (MIB, 5))])
    assert cluster.emulator["cq_events"] > 0
    cluster.emulator.assert_rules_kept()


@on_stacks("new_verbs")
@pytest.mark.parametrize("newer", ["n", "y"],
                         ids=["older_protocols", "newer_protocols"])
def test_no_hidden_slow_path(make_emulated_cluster, newer):
    cluster = make_emulated_cluster("p5")
    # With peer error mode and without. A line must not end in a flag.
    output = perftests(cluster, [(test, MIB, 10, options)
                                 for test in ("ucp_put_bw", "ucp_get")
                                 for options in ("", "-e -E poll")],
                       env={"UCX_PROTO_ENABLE": newer, "UCX_PROTO_INFO": "y"})
    assert cluster.emulator["rdma_write_bytes"] >= 20 * MIB
    assert cluster.emulator["rdma_read_bytes"] >= 20 * MIB
    if newer == "y":
        assert matching("zero-copy.*efa/rdmap0s6:1", output)


def test_peer_without_rdma_is_logged(make_emulated_cluster):
    cluster = make_emulated_cluster("p5", profile_b="c5n")
    output = perftests(cluster, [("ucp_put_bw", MIB, 3, "")],
                       env={"UCX_LOG_LEVEL": "diag"})
    assert cluster.emulator["rdma_writes"] == 0
    assert matching("UCX +DIAG +efa rdmap0s6.*gets software put and get, "
                    "as its device", output)


@on_stacks("1.22")
def test_beside_ucx_srd(make_emulated_cluster, stack, counters):
    """Each transport has a QP in every process, and UCP may use either."""
    cluster = make_emulated_cluster("p5")
    cluster.wrapper += ["env", "UCX_TLS=efa,srd,self"]
    remote_bytes(cluster.mpi(stack.mpi_program("mpi_check"),
                             "--max-size", "1M"))
    ours = len(counters.interfaces(link="srd"))
    assert ours >= 4
    assert cluster.emulator["qps_created"] >= 2 * ours
    cluster.perftest("am_bw", 4000, 100, "-x", "efa", "-D", "bcopy")
