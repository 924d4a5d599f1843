#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Runs the googletest cases in which threads meet under ThreadSanitizer.

Only the transport and the harness's nodes are compiled again: the sanitizer
sees the locks, threads and descriptors of the rest through the C library.
"""

import os

import pytest

from harness import googletest
from harness.builds import UCX_LIBRARIES, Stack, configure, make_shared
from harness.paths import BUILD_ROOT, EMU, SYSTEM
from harness.processes import run

pytestmark = [pytest.mark.busy, pytest.mark.timeout(900)]

CASES = ":".join([
    "base_iface.runs_on_the_link*", "base_takeover.*", "base_wakeup.*",
    "base_threads.*", "base_async_mode.mutex", "base_atomic.atomic_against*",
    "base_close.both_interfaces_at_once", "ucp_*.*sleeping_target",
    "ucp_*.worker_wait*", "ucp_*.threads_*"])
SPEED_TARGETS = "*.*under_a_percent*"


def build():
    stack = Stack(build=BUILD_ROOT / "check/tsan")
    node = "base/node.o"
    configure(stack.build, "--with-verbs", "--disable-static",
              "--enable-sanitizers=thread", "CFLAGS=-O1 -g1",
              "CXXFLAGS=-O0 -g1")
    # Not for configure, whose probes must include no header of their own
    make_shared(stack.build, "src/uct/efa", "libefa_impl.la",
                f"CPPFLAGS=-include {SYSTEM}/mutants/mutant.h -D_GNU_SOURCE")
    make_shared(stack.build, "test/gtest", node)

    plain = googletest.program().parent
    shim = stack.compile("races_shim.o", "cc", "-Wno-unused-parameter", "-c",
                         SYSTEM / "programs/races_shim.c")
    return stack.compile(
        "tsan_gtest", "c++", "-fsanitize=thread",
        *(plain / name for name in googletest.SURFACE_OBJECTS
          if name != node),
        stack.build / "test/gtest" / node, shim, stack.archive,
        "-Wl,--wrap=ucs_async_set_event_handler",
        "-Wl,--wrap=ucs_async_remove_handler", "-Wl,--wrap=mmap",
        "-lefa", "-libverbs", *UCX_LIBRARIES, "-lgtest", "-pthread")


@pytest.fixture
def sanitized():
    """Gives the command for the cases, behind a wrapper if there is one."""
    program = build()

    # UCM's other hooks replace the allocator, and run in a thread that ended
    os.environ.update(TSAN_OPTIONS=f"suppressions={SYSTEM}/races.supp",
                      UCX_MEM_MMAP_HOOK_MODE="reloc",
                      UCX_MEM_MALLOC_HOOKS="no", UCX_MEM_MALLOC_RELOC="no")

    # The sanitizer cannot start where the kernel randomizes addresses widely
    fixed = ["setarch", "--addr-no-randomize"]
    if run(fixed, "true", status=None).status != 0:
        fixed = []
    return lambda *wrapper: [fixed, wrapper, program]


@pytest.mark.parametrize("link", ["udp", "srd"])
def test_no_race(sanitized, count_case, link):
    command = (sanitized(EMU, "--profile", "p4d") if link == "srd"
               else sanitized())
    process = googletest.run_cases(count_case, command,
                                   f"{CASES}-{SPEED_TARGETS}", status=None)

    # The transcript shows only the end of the output
    _, found, report = process.output.partition("ThreadSanitizer")
    assert not found, "\n".join(report.splitlines()[:40])
    assert process.status == 0
    assert process.matching(f"^link={link} ")
    assert process.matching(r"PASSED +\] \d{2,} tests")


@pytest.mark.parametrize("mutant, cases", [
    ("no_worker_lock", "base_takeover.*"),
    ("no_key_lock", "base_threads.share_a_memory_domain")])
def test_missing_lock_is_caught(sanitized, mutant, cases):
    os.environ["TSAN_OPTIONS"] += " halt_on_error=1"
    process = run(sanitized(), f"--gtest_filter={cases}", "--gtest_repeat=20",
                  env={"EFA_MUTANT": mutant, "UCX_EFA_STATS": None},
                  status=None)
    assert process.matching("ThreadSanitizer: data race")
    assert process.matching(r"#\d+ uct_efa_")
