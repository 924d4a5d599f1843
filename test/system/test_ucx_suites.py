#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The part of UCX's own suites that is quick to build and to run, on UDP and
on emulated SRD. contrib/ucx_suites.sh runs all of them."""

import pytest

from harness.builds import once
from harness.hosts import need_root
from harness.paths import PREFIX, TOP
from harness.processes import run
from harness.suites import Results

FILES = [*(f"uct/test_{name}" for name in (
             "amo_cswap", "fence", "flush", "md", "p2p_am", "p2p_err",
             "p2p_rma", "peer_failure")),
         *(f"ucp/test_ucp_{name}" for name in (
             "am", "atomic", "peer_failure", "sockaddr", "tag_match",
             "tag_probe", "wakeup"))]
SUITES = [TOP / "contrib/ucx_suites.sh", "--files", ",".join(FILES)]

# These take seconds each, or have dozens of like variants
SLOW = ("cancel_test|failure_multiple|am_nbx_dts|huge|bidir_multi|"
        "protocols_err|sockaddr.* efa.*/.*(,mt|sa_data_v2|stream)")


@once
def build():
    run(SUITES, "--build-only")


@pytest.mark.compiling
def test_build():
    build()


@pytest.mark.busy
@pytest.mark.timeout(900)
@pytest.mark.parametrize("link, least", [("udp", 590), ("srd", 375)],
                         ids=["udp", "srd"])
def test_on_link(link, least, count_case, note):
    need_root()
    build()
    process = run(SUITES, "--prefix", PREFIX, "--output", ".", "--limit", 120,
                  "--cases", f"^(?!.*({SLOW}))", link, status=None,
                  cleans_up=True)
    results = Results(f"{link}.tsv")
    results.count_each(count_case)
    note(str(results))
    assert process.status == 0

    # A lost capability would not fail its cases, but skip them
    assert results.carried() >= least
