#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Fails each allocation, system call and verb of the set-up path in turn.

The cases are in test/gtest/setup.
"""

import pytest

from harness import googletest
from harness.paths import EMU
from harness.processes import run

COMMON = ["malloc", "realloc", "ucs_calloc", "ucs_mpool_chunk_malloc", "mmap",
          "eventfd", "timerfd_create", "epoll_ctl"]
VERBS = ["ibv_open_device", "ibv_query_port", "ibv_alloc_pd",
         "ibv_reg_mr(_iova2)?", "ibv_modify_qp", "ibv_post_recv",
         "ibv_create_ah"]

# SRD's call for a CQ is inline, so test_out_of_queues makes that one fail.
# For each link, what selects it and the further functions that must fail
LINKS = {
    "udp": (["env", "GTEST_FILTER=*.each_call_can_fail"],
            ["getifaddrs", "socket", "setsockopt", "bind"]),
    # A limit on locked memory brings in the code that probes it
    "srd": ([EMU, "--profile", "p4d", "--memlock", "8M"],
            [*VERBS, "efadv_query_device", "efadv_create_qp_ex"]),
    "ud": (["env", "UCX_EFA_LINKS=ud", EMU, "--profile", "p5"],
           [*VERBS, "ibv_create_cq", "ibv_create_qp"])}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("link", LINKS)
def test_each_call_can_fail(link, note):
    wrapper, functions = LINKS[link]
    process = run(wrapper, googletest.program("setup_faults"),
                  "--gtest_color=no", env={"GTEST_FILTER": None})
    assert not process.matching("SKIPPED")
    assert process.matching(rf"^link={link} faults=\d{{2,}} errors=\d{{2,}}$")
    for function in COMMON + functions:
        assert process.matching(f"(^| ){function}=[1-9]")
    note("\n".join(process.matching("^link=")))
