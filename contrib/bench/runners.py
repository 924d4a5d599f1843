#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""The two hosts, and the programs that are timed between them."""

import os
import re
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from rows import Network, Row

HOSTS_SH = str(Path(__file__).resolve().parent.parent / "hosts.sh")
PERFTEST_PORT = 13337
BARE_PORT = 13338
RUN_LIMIT = 120  # Seconds


class BenchError(Exception):
    """A run failed, or did not measure what it should have."""


def output_of(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise BenchError(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout.strip()


class Hosts:
    """Host a runs clients and host b servers, on a core each."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.name = f"efa-bench{os.getpid()}"
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) < 2:
            raise BenchError("two cores are needed, one for each host")
        self.cores = {"a": cores[0], "b": cores[-1]}

    def create(self) -> None:
        options = ["--mtu", str(self.network.mtu)]
        if self.network.gso_max_segs is not None:
            options += ["--gso-max-segs", str(self.network.gso_max_segs)]
        output_of(HOSTS_SH, "create", self.name, *options)

        if self.network.loss > 0:
            # All data, of any transport, but not ucx_perftest's own set-up
            output_of(HOSTS_SH, "loss", self.name, str(self.network.loss),
                      "meta l4proto { tcp, udp } "
                      f"th sport != {PERFTEST_PORT} "
                      f"th dport != {PERFTEST_PORT}")

    def destroy(self) -> None:
        output_of(HOSTS_SH, "destroy", self.name)

    def address(self, host: str) -> str:
        return output_of(HOSTS_SH, "address", f"{self.name}-{host}")

    def dropped(self) -> int:
        return int(output_of(HOSTS_SH, "dropped", self.name))

    def run_pair(self, server: list[str], client: list[str], port: int) -> str:
        """Starts the client once the server has its port open, and returns
        the client's output."""
        serving = self._start("b", server)
        self._wait_for_port(serving, port)
        output = self._finish(self._start("a", client), client)
        self._finish(serving, server)
        return output

    def _start(self, host: str, command: list[str]) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            [HOSTS_SH, "exec", f"{self.name}-{host}",
             "taskset", "-c", str(self.cores[host]), *command],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    @staticmethod
    def _finish(process: "subprocess.Popen[str]", command: list[str]) -> str:
        try:
            output, _ = process.communicate(timeout=RUN_LIMIT)
        except subprocess.TimeoutExpired:
            process.kill()
            output = process.communicate()[0] + f"No end in {RUN_LIMIT} s"
        if process.returncode != 0:
            raise BenchError(f"{' '.join(command)} failed:\n{output}")
        return output

    def _wait_for_port(self, server: "subprocess.Popen[str]",
                       port: int) -> None:
        deadline = time.monotonic() + RUN_LIMIT
        while not output_of("ss", "-N", f"{self.name}-b", "-Hltun",
                            f"sport = :{port}"):
            if server.poll() is not None or time.monotonic() > deadline:
                server.kill()
                raise BenchError("the server did not start:\n"
                                 + server.communicate()[0])
            time.sleep(0.01)


class Runner(Protocol):
    def run(self, row: Row, count: int) -> float:
        """Times count messages; returns the mean microseconds for one."""


@dataclass
class Perftest:
    hosts: Hosts
    command: list[str]
    settings: dict[str, str]

    def run(self, row: Row, count: int) -> float:
        settings = {"UCX_NET_DEVICES": "eth0", **self.settings}
        command = ["env", *(f"{k}={v}" for k, v in settings.items()),
                   *self.command, "-p", str(PERFTEST_PORT), "-f", "-v",
                   "-t", row.test, "-s", str(row.size), "-n", str(count),
                   "-w", str(count // 10 + 1)]
        output = self.hosts.run_pair(
            command, [*command, self.hosts.address("b")], PERFTEST_PORT)

        line = re.search(r"^ *\d+(,[\d.]+){7}$", output, re.MULTILINE)
        if line is None:
            raise BenchError(f"ucx_perftest printed no result:\n{output}")
        # Both columns are rounded; take the one with more digits left
        columns = [float(text) for text in line.group().split(",")]
        usec, rate = columns[3], columns[7]
        return usec if usec * 1000 > rate else 1e6 / rate


@dataclass
class Efa:
    """Accepts a run only if efa's own counters account for its payload."""

    hosts: Hosts
    command: list[str]
    stats_dir: Path
    totals: dict[str, int] = field(default_factory=dict)

    def run(self, row: Row, count: int) -> float:
        settings = {"UCX_TLS": "efa",
                    "UCX_EFA_STATS": f"file:{self.stats_dir}/stats.%p"}
        usec = Perftest(self.hosts, self.command, settings).run(row, count)

        counters = self._take_counters()
        for name in ("tx_bytes", "rx_bytes"):
            if counters.get(name, 0) < row.size * count:
                raise BenchError(
                    f"efa did not carry {row.name}: {name} is "
                    f"{counters.get(name, 0)}, for {row.size * count} bytes")
        for name, value in counters.items():
            self.totals[name] = self.totals.get(name, 0) + value
        return usec

    def _take_counters(self) -> dict[str, int]:
        counters: dict[str, int] = {}
        for path in self.stats_dir.glob("stats.*"):
            for name, value in re.findall(r"(\w+)=(\d+)\b", path.read_text()):
                counters[name] = counters.get(name, 0) + int(value)
            path.unlink()
        return counters


@dataclass
class BareUdp:
    hosts: Hosts
    program: Path

    def run(self, row: Row, count: int) -> float:
        a, b = self.hosts.address("a"), self.hosts.address("b")
        start = [str(self.program), str(row.bare)]
        end = [str(row.size), str(count), str(self.hosts.network.mtu)]
        return float(self.hosts.run_pair([*start, "server", b, a, *end],
                                         [*start, "client", a, b, *end],
                                         BARE_PORT))
