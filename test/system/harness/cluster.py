#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Runs ucx_perftest and MPI jobs on two hosts, and shows what carried them."""

import functools
import os
import re

from .paths import EMU, HOSTS_SH
from .processes import COMPLAINT, run

MIB = 1 << 20
PERFTEST_PORT = 13337

# The tests of ucx_perftest; those of UCT with a layout
UCT_TESTS = [*((test, layout)
               for test in ("am_lat", "am_bw", "put_lat", "put_bw")
               for layout in ("short", "bcopy", "zcopy")),
             ("get", "bcopy"), ("get", "zcopy")]
UCP_TESTS = [*(f"{test}_{kind}" for test in ("tag", "tag_sync", "stream",
                                             "ucp_am", "ucp_put")
               for kind in ("lat", "bw")), "ucp_get"]


def efa_devices(listing):
    """From the output of "ucx_info -d", the text on each device of efa."""
    return dict(re.findall(r"(?s)Transport: efa\n#\s+Device: (\S+)"
                           r"(.*?)(?=Transport: |\Z)", listing))


def remote_bytes(job):
    """Checks that a program of test/mpi passed. Returns what it moved."""
    assert job.status == 0
    assert not job.matching(COMPLAINT)
    verdict = re.search(r": passed, remote_bytes=([1-9]\d*)", job.output)
    assert verdict
    return int(verdict[1])


@functools.cache
def _is_open_mpi_4(ompi_info):
    return " v4." in run(ompi_info, "--version", quiet=True).output


class Cluster:
    """Two hosts and a stack. A case may change the attributes."""

    def __init__(self, hosts, stack, counters):
        self.hosts = hosts
        self.a, self.b = hosts
        self.stack = stack
        self.counters = counters
        self.emulator = None
        # Put before each perftest process and each rank
        self.wrapper = []
        # UCX_NET_DEVICES, or None to let UCX choose
        self.devices = "eth0"
        # Selects the lines of counters that must account for the traffic
        self.carrier = {"device": "eth0"}

    def use_emulator(self, emulator):
        """Has each host use the emulator's host of its letter."""
        self.emulator = emulator
        self.wrapper = [
            "env", f"EFA_EMU_FABRIC={emulator.fabric}", "bash", "-c",
            'LD_PRELOAD+=${1:+:$1} exec "$0" --host "${HOSTNAME##*-}" '
            '"${@:2}"', EMU, " ".join(self.stack.preload)]
        self.devices = "rdmap0s6:1"
        self.carrier = {"link": os.environ.get("UCX_EFA_LINKS", "srd")}

    def devices_on(self, host):
        return self.devices

    def launch(self, tool):
        """The command for one of UCX's programs, with the plugin."""
        return [self.wrapper, self.stack.launcher, self.stack.tool(tool)]

    def carried(self, name):
        return self.counters.sum(name, **self.carrier)

    def assert_carried(self, interfaces, size):
        """At least so many interfaces sent and received so many bytes."""
        busy = [line for line in self.counters.interfaces(**self.carrier)
                if line["tx_packets"] and line["rx_packets"]]
        assert len(busy) >= interfaces
        assert self.carried("tx_bytes") >= size
        assert self.carried("rx_bytes") >= size

    def assert_recovered(self):
        """Packets were lost, and resent."""
        assert self.hosts.dropped() > 0
        assert self.carried("tx_resends") > 0

    # ucx_info

    def device_info(self):
        listing = self.a.run(self.launch("ucx_info"), "-d").output
        return efa_devices(listing)[self.devices_on(self.a)]

    def assert_listed(self):
        """The transport is listed on host a, with every operation."""
        info = self.device_info()
        for operation in ("am_short", "am_bcopy", "am_zcopy", "put_short",
                          "put_bcopy", "put_zcopy", "get_bcopy", "get_zcopy"):
            assert f" {operation}: " in info

    def largest_size(self, operation, cap):
        """What host a offers for an operation such as am_bcopy, up to cap."""
        limit = re.search(rf" {operation}: ([^,\n]*)", self.device_info())[1]
        if limit.endswith(("unlimited", "M", "G", "T")):
            return cap
        number, unit = re.search(r"(\d+)(K?)$", limit).groups()
        # A size with a unit is rounded, so stay below it
        return min(cap, (int(number) - 1) * 1024 if unit else int(number))

    # ucx_perftest

    def start_perftest(self, host, *arguments, port=PERFTEST_PORT, env=None):
        devices = self.devices_on(host)
        return host.start(
            self.launch("ucx_perftest"), "-p", port, arguments,
            ["-6"] if ":" in host.address else [],
            ["-d", devices] if "-x" in arguments else [],
            env={"UCX_TLS": "efa", "UCX_NET_DEVICES": devices, **(env or {})})

    def perftest_pair(self, *arguments, port=PERFTEST_PORT, env=None):
        """Runs the server on b and the client on a, and returns both."""
        server = self.start_perftest(self.b, *arguments, port=port, env=env)
        server.wait_for_port(port)
        client = self.start_perftest(self.a, *arguments, self.b.address,
                                     port=port, env=env)
        for process in client, server:
            assert not process.wait().matching(COMPLAINT)
        return client, server

    def perftest(self, test, size, count, *arguments, **options):
        self.counters.reset()
        client, _ = self.perftest_pair("-t", test, "-s", size, "-n", count,
                                       "-w", 2, "-f", "-v", *arguments,
                                       **options)
        assert client.matching(f"^ *{count},[0-9.]+,")
        self.assert_carried(2, size * count)

    def perftest_uct(self, test, layout):
        """At a small size and at a large one."""
        large = self.largest_size(f"{test.split('_')[0]}_{layout}", 262144)
        self.perftest(test, 16, 200, "-x", "efa", "-D", layout)
        self.perftest(test, large, 100, "-x", "efa", "-D", layout)

    def perftest_ucp(self, test):
        """At sizes for the short, copy and bulk protocols."""
        self.perftest(test, 8, 200)
        self.perftest(test, 5000, 100)
        self.perftest(test, MIB, 20)

    def perftest_each_kind(self):
        for test, layout in (("am_lat", "short"), ("am_bw", "bcopy"),
                             ("am_bw", "zcopy"), ("put_lat", "short"),
                             ("put_bw", "bcopy"), ("put_bw", "zcopy"),
                             ("get", "bcopy"), ("get", "zcopy")):
            self.perftest_uct(test, layout)
        for test in ("tag_lat", "tag_bw", "stream_bw", "ucp_am_bw",
                     "ucp_put_bw", "ucp_get"):
            self.perftest_ucp(test)

        # With a handle from ucp_mem_map, in a context that has no RMA
        self.perftest("tag_bw", MIB, 20, "-z")

    # MPI

    def mpirun(self, ranks_per_host, launcher="mpirun", agent=HOSTS_SH):
        """The command that, on host a, starts a job on both hosts.

        As with ssh, host b inherits no environment.
        """
        if _is_open_mpi_4(self.stack.tool("ompi_info")):
            remote = ["--mca", "plm_rsh_agent", f"{agent} rsh",
                      "--mca", "oob_tcp_if_include", "eth0"]
        else:
            remote = ["--prtemca", "plm_ssh_agent", f"{agent} rsh",
                      "--prtemca", "prte_if_include", "eth0"]
        slots = ",".join(f"{host.name}:{ranks_per_host}"
                         for host in self.hosts)
        return [self.stack.tool(launcher), "--host", slots,
                "-np", 2 * ranks_per_host, "--bind-to", "none", remote]

    def mpi_settings(self):
        """With these, nothing but efa can carry a job's data."""
        devices = dict.fromkeys(map(self.devices_on, self.hosts))
        return {"UCX_TLS": "efa,self",
                "UCX_NET_DEVICES": self.devices and ",".join(devices),
                "OMPI_MCA_osc": "ucx", "OMPI_MCA_btl": "self",
                "OMPI_MCA_mpi_yield_when_idle": 1}

    def start_mpi(self, *program, ranks_per_host=2, launcher="mpirun",
                  options=(), env=None):
        self.counters.reset()
        return self.a.start(
            self.stack.launcher, self.mpirun(ranks_per_host, launcher),
            options, self.wrapper, program,
            env={**self.mpi_settings(), **(env or {})})

    def mpi(self, *program, status=0, **options):
        """Runs a job to its end. Takes the options of start_mpi."""
        __tracebackhide__ = True
        return self.start_mpi(*program, **options).wait(status)

    def assert_passed(self, job):
        """The job of 4 ranks passed, and efa's packets held its bytes."""
        self.assert_carried(4, remote_bytes(job))

    def mpi_check(self, max_size=None, **options):
        """Runs the program that checks each kind of MPI operation."""
        self.assert_passed(self.mpi(
            self.stack.mpi_program("mpi_check"),
            ["--max-size", max_size] if max_size else [], **options))

    def lossy_mpi_check(self, percent, max_size=None):
        self.hosts.set_loss(percent)
        self.mpi_check(max_size)
        self.assert_recovered()

    def shmem(self, name, *arguments, **options):
        return self.mpi(self.stack.mpi_program(name, compiler="oshcc"),
                        *arguments, launcher="oshrun", **options)
