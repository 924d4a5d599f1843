#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""A fault in efa's devices or settings stops only a job that asks for efa."""

import shutil
from pathlib import Path

import pytest

from harness.builds import on_both_releases, on_stacks
from harness.emulator import driverless_sysfs
from harness.paths import EMU
from harness.processes import run


class Job:
    """Starts programs/ucp_start.c on a host with a fault.

    Each method takes UCX_TLS or None, the settings that the program makes
    itself, and UCX_NET_DEVICES.
    """

    def __init__(self, stack, cause, *fault):
        """The command in "fault" gives the fault, and "cause" is logged."""
        self.stack = stack
        self.cause = cause
        self.fault = fault
        self.loader = stack.launcher

    def run(self, transports, *settings, devices=None, status=0):
        ucx = self.stack.ucx
        return run(self.fault, self.loader, "env",
                   f"UCX_TLS={transports}" if transports else "-uUCX_TLS",
                   [f"LD_LIBRARY_PATH={ucx}/lib"] if ucx else [],
                   self.stack.program("ucp_start"), settings,
                   env={"UCX_NET_DEVICES": devices}, status=status)

    def stops(self, *arguments, **options):
        assert self.run(*arguments, **options, status=1).matching(self.cause)

    def goes_on(self, *arguments, **options):
        process = self.run(*arguments, **options)
        assert process.matching("resource .* (tcp|self)/")
        assert not process.matching("resource .* efa/")
        return process

    def goes_on_and_tells(self, *arguments, **options):
        reports = self.goes_on(*arguments, **options).matching(self.cause)
        assert reports
        return reports

    def goes_on_in_silence(self, *arguments):
        assert not self.goes_on(*arguments).matching(f"efa[: ]|{self.cause}")

    def stops_only_if_it_asks(self):
        self.stops("efa,tcp")
        self.goes_on_and_tells("tcp", "TLS=^ib")
        self.goes_on("tcp")


def configure_ucx(transports):
    Path("ucx.conf").write_text(f"UCX_TLS={transports}\n")


@pytest.fixture
def driverless(stack):
    return Job(stack, "is an EFA, but .*kernel modules",
               "env", f"SYSFS_PATH={driverless_sysfs()}")


@on_both_releases
def test_no_driver_and_each_way_to_choose_transports(driverless):
    for transports in "efa", "efa,tcp", r"tcp,\efa":
        driverless.stops(transports)
    for transports in None, "all", "^sm":
        assert len(driverless.goes_on_and_tells(transports)) == 1
    for transports in "self", "tcp", "^efa", "^sm,efa":
        driverless.goes_on_in_silence(transports)

    driverless.stops(None, "TLS=efa,tcp")
    driverless.stops("tcp", "TLS=efa,tcp")
    driverless.goes_on_in_silence("efa,sm,self", "TLS=tcp")
    driverless.stops("efa,tcp", devices="lo")
    driverless.goes_on_and_tells("all", devices="lo")

    configure_ucx("efa,tcp")
    driverless.stops(None)
    driverless.goes_on_in_silence("tcp")
    configure_ucx("tcp")
    driverless.goes_on_in_silence(None)


@on_stacks("1.22")
def test_without_the_loader(stack, driverless):
    driverless.loader = ["env", f"UCX_PLUGIN_PATH={stack.plugin.parent}"]
    driverless.stops("efa,tcp")
    driverless.goes_on_and_tells(None)
    driverless.goes_on("self")
    configure_ucx("efa,tcp")
    driverless.stops(None)


@on_both_releases
def test_bad_settings(stack):
    for name, value in {"LINKS": "tcp", "IP_VERSION": 5, "TIMEOUT": "1ms",
                        "PORT_RANGE": "1,2", "STATS": "none/file"}.items():
        Job(stack, f"ERROR .*UCX_EFA_{name}",
            "env", f"UCX_EFA_{name}={value}").stops_only_if_it_asks()


def test_device_that_cannot_be_opened(stack, make_emulator):
    make_emulator("--profile", "c5n").control("lose", "a")
    Job(stack, "rdmap0s6: .*cannot open it",
        EMU, "--host", "a").stops_only_if_it_asks()


@on_both_releases
def test_one_dead_device_of_two(stack, make_emulator):
    make_emulator("--profile", "c5n", "--devices", 2).control("lose", "a:1")
    job = Job(stack, "rdmap1s6: skipping the device", EMU, "--host", "a")

    process = job.run("efa,tcp")
    assert process.matching(job.cause)
    assert process.matching("resource .* efa/rdmap0s6:1")
    job.stops("efa,tcp", devices="rdmap1s6:1,lo")
    job.goes_on_and_tells("^ib", devices="rdmap1s6:1,lo")
    job.goes_on_in_silence("tcp")


@on_both_releases
def test_no_protection_domain_is_left(stack):
    """The device is listed, but its memory domain does not open."""
    Job(stack, "rdmap0s6: out of protection domains",
        EMU, "--profile", "c5n", "--limits", "pd=0").stops_only_if_it_asks()


@on_both_releases
def test_host_without_a_fault(stack):
    """Nothing is wrong with giving efa no device, or with a long list."""
    job = Job(stack, None, EMU, "--profile", "c5n")
    job.goes_on("efa,tcp", devices="lo")

    others = ",".join(f"other{number}" for number in range(1, 31))
    process = job.run(f"self,{others},efa", devices=f"{others},rdmap0s6:1")
    assert process.matching("resource .* efa/rdmap0s6:1")


@on_both_releases
def test_program_that_sets_the_links_is_told(stack):
    # Later releases of UCX want the prefix
    setting = "EFA_LINKS=udp" if stack.ucx else "LINKS=udp"
    process = Job(stack, None, EMU, "--profile", "c5n").run("efa", setting)
    assert process.matching(
        "WARN +efa: using srd, .*cannot change UCX_EFA_LINKS")


@on_both_releases
def test_doctor_explains_whatever_the_transports(stack, driverless):
    for transports in "all", "tcp", "efa":
        doctor = run(driverless.fault, stack.doctor,
                     env={"UCX_TLS": transports}, status=1)
        assert doctor.matching("^error: PCI device 0000:00:06.0 is an EFA")
        assert doctor.matching("remedy: load the efa")
        assert not doctor.matching("going on")


@on_both_releases
def test_broken_plugin_however_efa_is_asked_for(stack):
    shutil.copytree(stack.prefix, "copy", symlinks=True)
    Path("copy/lib/ucx/libuct_efa.so.0").write_text("text\n")
    job = Job(stack, "^efa: not loaded: ")
    job.loader = "copy/bin/ucx_efa_run"

    job.run(None, "TLS=efa,tcp", status=125).assert_one_line(job.cause)
    configure_ucx("efa,tcp")
    job.run(None, status=125).assert_one_line(job.cause)
