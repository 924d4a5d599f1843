#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Bad input: the fuzzers in test/fuzz, and junk sent to a running job.

EFA_FUZZ_SECONDS  run each fuzzer for this long, not for a few inputs
EFA_FUZZ_SEED     1 by default

Each fuzzer's log and corpus, and any input that fails, are left in
test/fuzz/runs of the build. To repeat a failure, pass its file to the fuzzer.
"""

import os
import random
import shutil

import pytest

from harness.builds import make_shared
from harness.paths import BUILD
from harness.soak import Soak, soak_program

SEED = int(os.environ.get("EFA_FUZZ_SEED", 1))
SECONDS = int(os.environ.get("EFA_FUZZ_SECONDS") or 0)
FUZZERS = BUILD / "test/fuzz"

pytestmark = pytest.mark.timeout(900 + SECONDS)


def build():
    make_shared(BUILD, "test/fuzz", "fuzzers")


def seed_corpus(directory):
    """Half of the bytes are 0, which a target takes for a choice that fits."""
    generator = random.Random(SEED)
    directory.mkdir(parents=True)
    for number in range(500):
        (directory / str(number)).write_bytes(bytes(
            generator.randrange(256) * generator.randrange(2)
            for _ in range(2 * number)))


def fuzz(cluster, target, runs, outcomes):
    """Runs it on host a, which has no route to elsewhere.

    Each outcome must be reached, or the fuzzer has lost its way into the code.
    """
    build()
    directory = FUZZERS / "runs" / (target + ("_srd" if cluster.emulator
                                              else ""))
    shutil.rmtree(directory, ignore_errors=True)
    seed_corpus(directory / "corpus")

    # Leaks are looked for at exit, and signals are left to ASan
    fuzzer = cluster.a.run(
        cluster.wrapper, FUZZERS / f"fuzz_{target}", f"-seed={SEED}",
        f"-max_total_time={SECONDS}" if SECONDS else f"-runs={runs}",
        "-timeout=60", "-max_len=1024", "-len_control=0", "-detect_leaks=0",
        "-reload=0", f"-artifact_prefix={directory}/", directory / "corpus",
        env={"UCX_EFA_STATS": None, "UCX_HANDLE_ERRORS": "none",
             "UCX_ERROR_SIGNALS": "", "UBSAN_OPTIONS": "print_stacktrace=1",
             "EFA_FUZZ_DEVICE": cluster.devices}, status=None)
    shutil.copy(fuzzer.output_file, directory / "log")
    assert fuzzer.status == 0
    for outcome in outcomes.split():
        assert fuzzer.matching(f"^reached {outcome} [1-9]")


def test_fuzzers_build():
    build()


def test_packets(cluster):
    fuzz(cluster, "packet", 200000, "accepted refused other_version")


def test_core(cluster):
    fuzz(cluster, "core", 3000, """
        ACK NAK CLOSE PART NOP CREDIT PUT REPLY AM AM_PACK AM_FRAG GET ATOMIC
        damaged message_delivered message_sent_ahead region_written
        read_completed operation_completed operation_failed channel_failed""")


@pytest.mark.parametrize("link", ["udp", "srd"])
def test_addresses(make_cluster, make_emulated_cluster, link):
    fuzz(make_cluster() if link == "udp" else make_emulated_cluster("p5"),
         "address", 10000, "reachable unreachable accepted refused")


def test_remote_keys(cluster):
    fuzz(cluster, "rkey", 3000, "accepted refused")


@pytest.mark.alone
def test_million_junk_datagrams(cluster, stack, counters):
    port, count, max_growth_kib = 40000, 1000000, 3072
    junk = soak_program(stack, "soak_junk")
    os.environ["UCX_EFA_PORT_RANGE"] = str(port)
    soak = Soak(cluster, SEED)

    # Let the pools grow first. Then even 4 bytes kept per datagram would show.
    while soak.totals()["rounds"] < 400:
        soak.settle()
    soak.assert_flat("hub", max_growth_kib)

    # A tenth more, for what the kernel drops when the transfer fills a socket
    rounds = soak.totals()["rounds"]
    cluster.b.run(junk, cluster.a.address, port, count * 11 // 10, SEED)
    assert soak.totals()["rounds"] > rounds
    soak.settle()
    soak.assert_flat("hub", max_growth_kib)
    soak.stop()

    cluster.assert_carried(2, soak.totals()["checked_bytes"])
    drops = {kind: counters.sum(f"drop_{kind}") for kind
             in ("short", "malformed", "version", "stale", "foreign")}
    assert all(drops.values()), drops
    assert drops["foreign"] >= count * 45 // 100
    assert sum(drops.values()) >= count
    assert counters.sum("peer_failures") == 0
