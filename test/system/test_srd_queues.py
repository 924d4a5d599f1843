#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The queues of SRD and UD on emulated devices: their lengths and memory."""

import re

import pytest

from harness.builds import on_stacks
from harness.emulator import FAULTS
from harness.paths import EMU
from harness.steps import Steps, assert_all_well, received

PAGE = 4096
PACKET = 8960
SHOW_PAGES = f"sh {EMU} --ctl stats a | grep ^pages_open="


def pinned_bytes(client):
    return [int(count) * PAGE
            for count in re.findall(r"(?m)^pages_open=(\d+)$", client.output)]


def test_only_a_device_in_use_gets_full_queues(stack, make_emulator):
    steps = Steps(stack, make_emulator("--profile", "c5n", "--devices", 8))
    steps.serve("b", before=["--devices", 1])
    client = steps.run("worker", SHOW_PAGES, "connect b", "send b 10 100",
                       SHOW_PAGES)
    assert_all_well(client)

    idle, in_use = pinned_bytes(client)
    full = (2048 + 2 * 512) * PACKET
    assert 0 < idle < 8 * 40 * PACKET
    assert 0.95 * full < in_use - idle < 2.05 * full


@pytest.mark.parametrize("rx, tx", [(64, 64), (8192, 64), (64, 2048)])
def test_settings_size_the_queues(stack, make_emulator, rx, tx):
    steps = Steps(stack, make_emulator("--profile", "c5n"))
    steps.serve("b")
    client = steps.run("worker", "connect b", "send b 10 100", SHOW_PAGES,
                       env={"UCX_EFA_RX_QUEUE_LEN": rx,
                            "UCX_EFA_TX_QUEUE_LEN": tx})
    assert_all_well(client)
    assert pinned_bytes(client) == [
        pytest.approx((rx + 2 * tx) * PACKET, rel=0.1)]


@pytest.mark.parametrize("verbs_link", ["srd", "ud"], indirect=True)
@pytest.mark.parametrize("length", ["4", "40", "max"])
def test_any_length_carries_reordered_messages(stack, make_emulator,
                                               monkeypatch, verbs_link,
                                               length):
    for queue in "RX", "TX", "PEER":
        monkeypatch.setenv(f"UCX_EFA_{queue}_QUEUE_LEN", length)
    monkeypatch.setenv("UCX_RNDV_THRESH", "inf")
    emulator = make_emulator("--profile", "c5n", "--faults", FAULTS)
    steps = Steps(stack, emulator)
    server = steps.serve("b")
    assert_all_well(steps.run("worker", "connect b", "send b 40 60000",
                              "send b 200 3000", "send b 1 0"))
    assert received(server) == 240
    assert emulator["fault_reorder"] > 0
    assert emulator["recv_bytes"] > 40 * 60000


@on_stacks("new_verbs")
@pytest.mark.parametrize("flags, count", [((), 2), (("--no-low-latency",), 0)])
def test_low_latency_and_no_locks(stack, make_emulator, flags, count):
    emulator = make_emulator("--profile", "p5", flags)
    steps = Steps(stack, emulator)
    server = steps.serve("b")
    client = steps.run("worker", "connect b", "send b 10 100", "send b 1 0",
                       env={"UCX_LOG_LEVEL": "debug"})
    assert client.matching("efa rdmap0s6:1: the queues have no locks")
    assert received(server) == 10
    assert emulator["low_latency_qps"] == count
