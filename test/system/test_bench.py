#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The benchmark runs, and takes no figure that efa's counters do not support.

Whether it meets its targets is not tested: that depends on the machine's load.
"""

import json
import os
import sys
from pathlib import Path
from xml.dom import minidom

import pytest

from harness.builds import on_stacks
from harness.hosts import need_root
from harness.paths import BUILD, EFA_INFO, EFA_RUN, EMU, HOSTS_SH, PREFIX, TOP
from harness.processes import FAILURE, matching, read, run, write_script

# It pins two processes that poll to the two cores
pytestmark = [pytest.mark.alone, pytest.mark.timeout(600)]

NUMBER = "[0-9.]*[1-9][0-9.]*"
NUMBERS = f"+{NUMBER} +{NUMBER} "
RATIO = r"[0-9.e-]+ \([0-9.e-]+\)"


def bench(*arguments, status=0):
    """A later option replaces one of these."""
    need_root()
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    return run(TOP / "contrib/bench/bench.py", "--rounds", 1, "--seconds",
               0.02, "--prefix", PREFIX, "--build", BUILD, "--output", "out",
               arguments, status=status, cleans_up=True)


def verdicts(process):
    return len(process.matching("^(met|MISSED) "))


def test_prints_ratios_and_verdicts():
    process = bench("--rounds", 2, "tag_lat:8", "tag_bw:1M")
    assert verdicts(process) == 4
    assert process.matching(f"^tag_lat:8 +us .* {RATIO} +{RATIO} ")
    assert process.matching(f"^tag_bw:1M +MiB/s .* {RATIO} +{RATIO} ")


def test_refuses_a_run_that_fell_back_to_tcp():
    write_script("bin/ucx_efa_run", 'UCX_TLS=tcp exec "$@"')
    process = bench("--prefix", ".", "tag_lat:8", status=FAILURE)
    assert process.matching("efa did not carry tag_lat:8")


def test_takes_a_result_whose_last_interval_is_empty():
    """As when ucx_perftest's periodic report falls on its last message."""
    pair = ",[0-9.]+(,[0-9.]+)"
    write_script("bin/ucx_efa_run", rf"""
        set -o pipefail
        "{EFA_RUN}" "$@" | sed -uE 's/{3 * pair}$/,inf\1,-nan\2,0\3/' |
            tee -a "{Path.cwd()}/printed"
        """, shell="/bin/bash")
    assert verdicts(bench("--prefix", ".", "tag_bw:8")) == 1
    assert ",inf," in read("printed")


def test_redraws_a_sweep_from_its_samples():
    process = bench("sweep1500/tag_bw:[12]K")
    assert process.matching("^(met|MISSED) +sweep1500: .* of 2$")
    minidom.parse("out/sweep1500.svg")

    bench("--load", "out/results.json", "--output", "again")
    for name in "sweep1500.svg", "tables.md":
        assert Path("out", name).read_text() == Path("again", name).read_text()
    assert matching(r"^\| sweep1500/tag_bw:2K \| MiB/s \| \d",
                    read("again/tables.md"))


def test_judges_saved_samples():
    """The same median is noise in one row, and not in the other."""
    level = {"bound": 1, "rival": "tcp", "within_noise": True}
    rows = [("noise", False, [9, 9, 9, 11], level),
            ("behind", False, [9, 9, 9, 9.5], level),
            ("slow", True, [7, 9, 9, 9], {"bound": 0.8, "rival": "tcp"}),
            ("small", True, [7, 7, 7, 9], {"bound": 8})]
    Path("saved.json").write_text(json.dumps({
        "setup": "", "network": {},
        "rows": {name: {"name": name, "unit": "x", "lower_is_better": lower,
                        "targets": [target],
                        "samples": {"efa": efa, "tcp": [10, 10, 10, 10]}}
                 for name, lower, efa, target in rows}}))

    process = bench("--load", "saved.json")
    assert verdicts(process) == 4
    assert process.matching("^met +noise .*: 0.90, behind in 3 of 4$")
    assert process.matching("^MISSED +behind .*: 0.90, behind in 4 of 4$")
    assert process.matching("^MISSED +slow at most 0.8 x tcp: 0.90$")
    assert process.matching("^met +small at most 8 x: 7$")


def test_counts_both_transports_losses():
    process = bench("--rounds", 2, "loss/tag_bw:1M")
    assert verdicts(process) == 1
    assert process.matching(r"dropped [1-9]\d* of efa's, [1-9]\d* of tcp's")


def test_shares_a_bottleneck():
    process = bench("bottleneck/1:link")
    assert verdicts(process) == 2
    assert process.matching(f"^bottleneck/1:link +% {NUMBERS}")
    assert process.matching(r"the queue dropped \d+ with efa, \d+ with tcp")


def test_hosts_of_the_bottleneck_know_their_names():
    """Otherwise UCX 1.22 waits for DNS, and the flows start seconds apart."""
    need_root()
    script = f"""if True:
        import bottleneck
        with bottleneck.star_of_hosts() as star:
            for host in star.hosts:
                print(bottleneck.output_of("{HOSTS_SH}", "exec", host,
                      "getent", "-s", "files", "hosts", host))
        """
    process = run(sys.executable, "-c", script, cwd=TOP / "contrib/bench")
    assert len(process.matching(r"^198\.18\.\d\.2 ")) == 9


def test_streams_over_many_paths():
    process = bench("--quick", "paths/8x250M", "paths/die:data")
    assert verdicts(process) == 2
    assert process.matching(f"^paths/8x250M +MiB/s {NUMBERS}")
    assert process.matching(f"^paths/die:data +ms +{NUMBER} ")
    for plot in "networks", "sharing":
        minidom.parse(f"out/{plot}.svg")


def test_streams_over_a_long_path():
    process = bench("--quick", "--wire-rate", 500, "grid9000/0.2ms:1%")
    assert verdicts(process) == 1
    assert process.matching(f"^grid9000/.*MiB/s {NUMBERS}.* lost [1-9]")
    minidom.parse("out/grid.svg")


def test_refuses_a_stream_that_fell_back_to_tcp():
    write_script("bin/ucx_efa_run", f'UCX_TLS=tcp exec "{EFA_RUN}" "$@"')
    Path("bin/ucx_efa_info").symlink_to(EFA_INFO)
    process = bench("--prefix", ".", "--quick", "grid9000/0.2ms:0%",
                    status=FAILURE)
    assert process.matching("^FAILED grid9000: .*(ucx_efa_info|did not carry)")
    assert verdicts(process) == 0


def test_times_without_offload():
    process = bench("no_offload9000")
    assert verdicts(process) == 2
    assert process.matching(f"^no_offload9000/tag_bw:1M +MiB/s {NUMBERS}")


def test_measures_scale():
    process = bench("scale/*:10000", "open", "memory")
    assert verdicts(process) == 7
    assert process.matching(f"^memory/munmap:20000 +us {NUMBERS}")
    assert process.matching(f"^scale/heap:10000 +B +{NUMBER} ")
    assert process.matching(f"^scale/idle:10000 +instructions {NUMBERS}")
    assert process.matching(f"^open/time +ms {NUMBERS}")


def test_times_mpi_programs():
    process = bench("mpi/allreduce:64K", "mpi/pipeline:8", "mpi/stream:300")
    assert verdicts(process) == 2
    assert process.matching(f"^mpi/stream:300 +us {NUMBERS}")
    assert process.matching(f"^mpi/allreduce:64K +us {NUMBERS}")


def bench_with_emulator(stack, *rows):
    os.mkdir("bin")
    for command in stack.launcher, EMU:
        Path("bin", command.name).symlink_to(command)
    return bench("--prefix", ".", "--ucx", stack.ucx, rows)


@on_stacks("1.22")
def test_counts_a_ping_pong_beside_libfabric(stack):
    process = bench_with_emulator(stack, "tagged/8")
    assert process.matching(f"^tagged/8 +instructions {NUMBERS}")
    assert process.matching(r"libfabric .* 1\.0 sends.* release 2\.")


@on_stacks("1.22")
def test_counts_srd_beside_ucx_srd(stack):
    process = bench_with_emulator(stack, "srd")
    assert verdicts(process) == 10
    # The one copy joins the fragments, in whatever order they come
    for row in "64K_copies", "reordered_copies":
        assert process.matching(f"^srd/{row} +copies +1[.0-9]* ")
    assert process.matching(f"^srd/lone +instructions {NUMBERS}")
    # What is known of UCX's own: a doorbell a message, and packets of 4 KiB
    assert process.matching(f"^srd/burst_doorbells +doorbells +{NUMBER} +64 ")
    assert process.matching(f"^srd/64K_packets +packets +{NUMBER} +17 ")
