#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""A registration that the device refuses costs speed, and nothing else."""

import pytest

from harness.builds import on_both_releases, on_stacks
from harness.cluster import MIB
from harness.processes import COMPLAINT
from harness.steps import assert_told
from harness.transfers import transfer

PAGES_PER_MIB = 256


def each_operation(size):
    return [f"{op} host host {size}" for op in ("tag", "put", "get")]


@on_both_releases
def test_locked_memory(stack, make_emulator, counters):
    emulator = make_emulator("--profile", "p5")
    sides = transfer(stack, [*each_operation(9 * MIB), f"get host host {MIB}"],
                     flags=["--memlock", "8M"])
    for side in sides:
        assert_told(side, "rdmap0s6: the registration of .* was refused.*"
                    "their transfers go by sends.* 8192 KiB.*'ulimit -l'")
    assert emulator["memlock_refusals"] > 0
    assert emulator.rdma_bytes() == MIB
    for interface in counters.interfaces():
        assert interface["reg_refusals"] >= 2


@on_stacks("new_verbs", "1.22")
def test_size_of_a_writable_region(stack, make_emulator, counters):
    """Only the put has to do without RDMA."""
    emulator = make_emulator("--profile", "p5", "--limits",
                             f"write_pages={PAGES_PER_MIB}")
    for side in transfer(stack, each_operation(2 * MIB),
                         UCX_RNDV_SCHEME="get_zcopy"):
        assert_told(side, "rdmap0s6: the registration of .* was refused.*"
                    "puts into them go by sends.*huge pages")
    assert emulator["write_size_refusals"] > 0
    assert emulator["rdma_read_bytes"] == 4 * MIB
    assert emulator["rdma_write_bytes"] == 0
    assert counters.sum("reg_refusals") >= 6


@on_both_releases
def test_buffer_beyond_the_page_budget(stack, make_emulator, counters):
    emulator = make_emulator("--profile", "p5", "--limits",
                             f"pages={8 * PAGES_PER_MIB}")
    for side in transfer(stack, each_operation(8 * MIB - 8192)):
        assert_told(side, "rdmap0s6: the registration of .* was refused.*"
                    "budget of 2048 pages")
    assert emulator["page_refusals"] > 0
    assert emulator.rdma_bytes() == 0
    assert counters.sum("reg_refusals") >= 6


@on_both_releases
def test_idle_registrations_are_evicted(stack, make_emulator):
    """The buffers are kept, and need three times the device's budget."""
    emulator = make_emulator("--profile", "p5", "--limits",
                             f"pages={64 * PAGES_PER_MIB}")
    for side in transfer(stack, 96 * [f"tag host host {2 * MIB}"]):
        assert len(side.matching(COMPLAINT)) <= 1
    assert emulator["page_refusals"] > 0
    assert emulator.rdma_bytes() >= 128 * MIB


@on_both_releases
@pytest.mark.parametrize("profile, link", [("c5n", "srd"), ("p5", "ud")])
def test_nothing_is_pinned_without_rdma(stack, make_emulator, profile, link):
    emulator = make_emulator("--profile", profile)
    transfer(stack, [], UCX_EFA_LINKS=link)
    for_queues = emulator["mrs_created"]
    for side in transfer(stack, each_operation(MIB), UCX_EFA_LINKS=link):
        assert not side.matching(COMPLAINT)
    assert emulator["send_bytes"] > 3 * MIB
    assert emulator["mrs_created"] == 2 * for_queues
