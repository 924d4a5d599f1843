#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""SRD and UD on emulated devices that run out, refuse and fail.

Each failure must be told once, with its cause and remedy, and spare what it
does not touch.
"""

import os
import re

import pytest

from harness.cluster import MIB, efa_devices
from harness.emulator import driverless_sysfs
from harness.paths import EFA_RUN, EMU, SYSTEM
from harness.processes import COMPLAINT, FAILURE, run, wait_until
from harness.steps import (AWAIT_END, WRITE_PID, Steps, assert_all_well,
                           assert_told, received)

IO_ERROR = "Input/output error"

on_srd_and_ud = pytest.mark.parametrize("verbs_link", ["srd", "ud"],
                                        indirect=True)


@pytest.fixture
def make_steps(stack, make_emulator):
    """Takes flags of efa_emu, for a fabric of p4d hosts."""
    return lambda *flags: Steps(stack,
                                make_emulator("--profile", "p4d", flags))


@pytest.fixture
def steps(make_steps):
    return make_steps()


def control(action):
    """A step that has the emulator do that."""
    return f"sh {EMU} --ctl {action}"


def control_after(counter, action, host="a", delay=0):
    """A step that leaves it to be done once a counter has moved from 0."""
    return (f"sh (until {EMU} --ctl stats {host} | grep -q '^{counter}=[1-9]';"
            f" do sleep 0.02; done; sleep {delay}; {EMU} --ctl {action}) &")


def show(counter):
    """A step that prints NAME=VALUE for that counter of host a."""
    return f"{control('stats a')} | grep ^{counter}="


def shown(client):
    """What those steps have printed."""
    return {name: int(value) for name, value
            in re.findall(r"(?m)^(\w+)=(\d+)$", client.output)}


def connect(hosts):
    return [f"connect {host}" for host in hosts]


# Discovery

def list_devices(*wrapper, **env):
    info = run(wrapper, EFA_RUN, "ucx_info", "-d", env=env)
    return info, set(efa_devices(info.output))


def test_links_auto():
    _, devices = list_devices(EMU, "--profile", "p5", "--devices", 2)
    assert devices == {"rdmap0s6:1", "rdmap1s6:1"}
    _, devices = list_devices(EMU, "--profile", "c5n", UCX_EFA_LINKS="srd,udp")
    assert devices >= {"lo", "rdmap0s6:1"}

    os.mkdir("sys")
    info, devices = list_devices(SYSFS_PATH=os.path.abspath("sys"))
    assert "lo" in devices
    assert not info.matching(COMPLAINT)


def test_efa_without_its_driver_is_an_error(monkeypatch):
    monkeypatch.setenv("SYSFS_PATH", str(driverless_sysfs()))
    info = run(EFA_RUN, "ucx_info", "-u", "t", "-w", status=None)
    assert info.matching(
        "ERROR efa: PCI device 0000:00:06.0 is an EFA.*kernel modules")
    assert not info.matching("efa/")

    info, _ = list_devices(UCX_EFA_LINKS="udp")
    assert not info.matching(COMPLAINT)


@on_srd_and_ud
def test_dead_device_is_skipped_unless_all_are(make_steps, verbs_link):
    steps = make_steps("--devices", 3)
    steps.emulator.control("lose", "a:1")
    steps.serve("b")
    client = steps.run("worker", "connect b", f"send b 10 {MIB}")
    assert_told(client, "rdmap1s6: skipping the device: cannot open it.*dmesg")
    assert f"send b 10 {MIB}: Success" in client.lines

    steps.emulator.control("lose", "a")
    assert_told(steps.run("worker", status=FAILURE),
                "rdmap.s6: the device is unusable: .*UCX_EFA_LINKS=udp")


# Limits

@pytest.mark.parametrize("verbs_link, queue",
                         [("srd", "qp"), ("srd", "cq"), ("ud", "qp")],
                         indirect=["verbs_link"])
def test_out_of_queues(make_steps, verbs_link, queue):
    steps = make_steps("--limits", f"{queue}=4")
    steps.serve("b")
    client = steps.run("worker", "connect b", 4 * ["worker"],
                       "send b 100 9000")
    assert client.lines.count("worker: Success") == 4
    assert_told(client, rf"rdmap0s6: out of .*\({queue.upper()}s\): "
                "the device has 4.*each worker takes one")
    assert "send b 100 9000: Success" in client.lines


@on_srd_and_ud
def test_out_of_address_handles(make_steps, verbs_link):
    def visit(host):
        return [f"connect {host}", f"send {host} 3 100", f"close {host}"]

    steps = make_steps("--limits", "ah=4")
    servers = "bcdefghi"
    for host in servers:
        steps.serve(host)

    client = steps.run("worker", connect("bcdef"),
                       [f"send {host} 3 100" for host in "bcde"])
    assert_told(client, "rdmap0s6: out of address handles.* has 4"
                ".*close idle endpoints")
    assert "connect f: Success" not in client.lines
    assert len(client.matching("^send .*: Success")) == 4

    assert_all_well(steps.run("worker", [visit(host) for host in 2 * servers]))

    # The first peer has given its AH up, and cannot get it back
    client = steps.run("worker", visit("b"), "connect c", "send c 1 100",
                       connect("def"), "send f 1 100", "connect b",
                       "send b 2 100", "send f 3 100")
    assert len(client.matching("out of address handles")) == 1
    assert f"send b 2 100: {IO_ERROR}" in client.lines
    assert "send f 3 100: Success" in client.lines


@on_srd_and_ud
def test_peers_on_one_device_share_an_address_handle(verbs_link, steps):
    steps.serve("b")
    steps.serve("b", name="c")
    client = steps.run("worker", connect("bc"), "send b 3 100", "send c 3 100",
                       show("ahs_open"))
    assert_all_well(client)
    assert shown(client) == {"ahs_open": 1}


@on_srd_and_ud
@pytest.mark.parametrize("kib", [64, 8192])
def test_little_locked_memory(verbs_link, steps, kib):
    steps.serve("b")
    client = steps.run("worker", "connect b", f"mmap {64 * MIB}", "reg",
                       "send b 100 200", before=["--memlock", f"{kib}K"])
    if verbs_link == "ud":
        assert_all_well(client)
    else:
        assert_told(client, f"rdmap0s6: the registration of {64 * MIB} bytes"
                    f".* {kib} KiB.*'ulimit -l'")
    assert "reg: Success" in client.lines
    assert "send b 100 200: Success" in client.lines
    assert steps.emulator["memlock_refusals"] < 20


def test_too_little_locked_memory_for_a_worker(steps):
    client = steps.run("worker", before=["--memlock", "16K"])
    assert_told(client, r"rdmap0s6: cannot register \d+ bytes of packet "
                "buffers.*'ulimit -l'")
    assert "worker: Out of memory" in client.lines


def test_refused_registration(make_steps):
    steps = make_steps("--limits", "mr=4")
    steps.serve("b")
    client = steps.run("worker", "connect b", "send b 1 100",
                       f"mmap {64 * MIB}", "munmap", "reg", "send b 9 100")
    assert_told(client,
                f"rdmap0s6: cannot register {64 * MIB} bytes.*is mapped")
    assert "send b 9 100: Success" in client.lines

    client = steps.run(5 * ["mmap 4096", "reg", "mmap 4096 ro"])
    assert_told(client,
                "rdmap0s6: the registration of 4096 bytes.* 4 registrations")
    assert client.lines.count("reg: Success") == 5


# The registration cache

REGISTER_TWICE = [f"mmap {MIB}", "reg", "dereg", "reg", "dereg",
                  show("mrs_created"), show("mrs_open")]


def test_registration_is_cached_until_it_is_unmapped(steps):
    client = steps.run(
        REGISTER_TWICE, "munmap", f"sh until {EMU} --ctl stats | "
        "grep -q ^mrs_open=0; do sleep 0.02; done",
        f"mmap {MIB} ro", "reg", "dereg")
    assert_all_well(client)
    assert shown(client) == {"mrs_created": 1, "mrs_open": 1}


def test_without_memory_events_nothing_is_cached(steps):
    client = steps.run(REGISTER_TWICE, env={"UCX_MEM_EVENTS": "no"})
    assert_all_well(client)
    assert shown(client) == {"mrs_created": 2, "mrs_open": 0}


def test_idle_registrations_give_way(steps):
    assert_all_well(steps.run(
        f"mmap {3 * MIB}", "reg", "dereg", "mmap 4096 ro", f"mmap {7 * MIB}",
        "reg", "dereg", before=["--memlock", "8M"]))
    assert steps.emulator["memlock_refusals"] >= 2


# Failures

@pytest.mark.parametrize("verbs_link, action",
                         [("srd", "lose"), ("srd", "flush"), ("ud", "lose")],
                         indirect=["verbs_link"])
def test_lost_device_or_flushed_qp(verbs_link, steps, action):
    message = {"lose": "rdmap0s6: the device was lost",
               "flush": "rdmap0s6:1: the interface is lost"}[action]
    steps.serve("b")
    client = steps.run("worker", "connect b", "send b 5 100",
                       control(f"{action} a"), "await b")
    assert client.matching(f"UCX +ERROR efa {message}.*dmesg")
    assert len(client.matching("dmesg")) == 1
    assert f"await b: {IO_ERROR}" in client.lines
    assert len(client.matching("^endpoint b failed")) == 1


def test_device_lost_with_requests_in_flight(steps):
    """The requests that the device holds must end too."""
    steps.serve("b")
    client = steps.run(
        "worker", "connect b", "send b 5 100", control("drop a b"),
        control_after("fault_silence", "lose a"), "send b 100 60000")
    assert f"send b 100 60000: {IO_ERROR}" in client.lines
    assert len(client.matching("dmesg")) == 1
    assert steps.emulator["fault_silence"] > 0


@on_srd_and_ud
@pytest.mark.parametrize("path", [("a", "b"), ("b", "a")],
                         ids=["outbound", "inbound"])
def test_firewall(make_steps, verbs_link, path):
    steps = make_steps("--timeout", 100)
    steps.serve("b")
    steps.serve("c")
    steps.emulator.control("drop", path)
    # The timeout holds for c too, which may be off its CPU for a while
    client = steps.run("worker", connect("bc"), "send b 1 100", "send c 9 100",
                       env={"UCX_EFA_TIMEOUT": "2s"})
    assert_told(client, ".*peer fe80:.* never answered.*availability zone"
                ".*p4d.*security group.*inbound and outbound")
    assert "send b 1 100: Endpoint timeout" in client.lines
    assert "send c 9 100: Success" in client.lines
    assert steps.emulator["ud_drops" if verbs_link == "ud" else "code_15"] > 0


def test_peer_in_another_zone(steps):
    run("cc", "-shared", "-fPIC", "-o", "zone.so",
        SYSTEM / "programs/other_zone.c")
    steps.serve("b")
    client = steps.run("worker", connect("b"),
                       before=["sh", "-c", 'LD_PRELOAD="$PWD/zone.so:'
                               '$LD_PRELOAD" exec "$@"', "sh"])
    assert_told(client, ".*address handle for fe80:.*Invalid argument; .*"
                "availability zone and VPC")


def test_outage(make_steps):
    """Longer than the device's patience, both at first contact and later."""
    steps = make_steps("--timeout", 100)
    server = steps.serve("b")
    assert_all_well(steps.run(
        "worker", control("outage b"), control_after("code_15", "heal"),
        "connect b", "send b 100 3000", control("outage b"),
        control_after("code_13", "heal"), "send b 100 3000", "send b 1 0"))
    assert received(server) == 200
    assert steps.emulator["code_15"] > 0
    assert steps.emulator["code_13"] > 0


def test_outage_during_rdma_reads(make_steps, counters):
    """The receiver's reads get nowhere until its device has given up."""
    steps = make_steps("--timeout", 100)
    server = steps.serve("b")
    client = steps.run(
        "worker", "connect b", "send b 1 100", control("drop b a"),
        control_after("code_13", "heal", host="b", delay=1),
        f"send b 3 {MIB}", "send b 1 0")
    assert f"send b 3 {MIB}: Success" in client.lines
    assert not client.matching(COMPLAINT)
    assert received(server) == 4
    wait_until(lambda: len(counters.interfaces()) >= 2)
    assert counters.sum("rdma_reads") > 0
    assert counters.sum("peer_failures") == 0


def test_killed_peer(steps):
    steps.serve("c")
    steps.serve("b", first=WRITE_PID)
    client = steps.run("worker", connect("bc"), "send b 1 100",
                       f"sh kill -KILL $(cat pid); {AWAIT_END}",
                       "send b 2 100", "send c 9 100")
    assert client.matching(
        "^send b 2 100: (Connection reset by remote peer|Endpoint timeout)$")
    assert "send c 9 100: Success" in client.lines
    assert steps.emulator["code_9"] > 0


@pytest.mark.parametrize("code, message", [
    pytest.param(12, "the peer's reply", id="12"),
    pytest.param(99, "this release does not know", id="unknown")])
def test_bad_completion_code(steps, code, message):
    steps.serve("b")
    steps.serve("c")
    client = steps.run(
        "worker", connect("bc"), "send b 1 100",
        control(f"faults error=100,code={code} a"), "send b 2 100",
        control("faults none a"), "send c 9 100",
        # Or UCP would greet c at once, and the fault might strike that too
        env={"UCX_RESOLVE_REMOTE_EP_ID": "off"})
    assert f"send b 2 100: {IO_ERROR}" in client.lines
    assert len(client.matching(f"ERROR efa .*code {code}: {message}")) == 1
    assert "send c 9 100: Success" in client.lines


@pytest.mark.parametrize("code", [13, 14, 18])
def test_failed_read_falls_back(steps, code):
    server = steps.serve(
        "b", before=["--faults", f"error=100,code={code},only=read"])
    assert_all_well(steps.run("worker", "connect b", f"send b 4 {MIB}",
                              "send b 1 0"))
    assert received(server) == 4
    assert steps.emulator[f"code_{code}"] > 0
    assert steps.emulator["rdma_reads"] == 0
