#!/usr/bin/env python3
#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""Times efa, UCX's tcp and a bare UDP socket between two network namespaces
joined by veth, one core each. Needs root. Veth is not a NIC: the figures show
what each costs in software."""

import argparse
import json
import os
import signal
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import report
from rows import ROWS, TCP_SETTINGS, Network, Row
from runners import (BareUdp, BenchError, Efa, Hosts, Perftest, Runner,
                     output_of)

HERE = Path(__file__).resolve().parent
DEFAULT_PREFIX = HERE.parent.parent / "install"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tests", nargs="*", metavar="TEST",
        help="rows to run (default: all): " + " ".join(r.name for r in ROWS))
    add("--prefix", type=Path, default=DEFAULT_PREFIX, metavar="DIR",
        help="where efa is installed (default: install/, built if need be)")
    add("--ucx", type=Path, metavar="DIR",
        help="prefix of the UCX it was built for (default: the one in PATH)")
    add("--mtu", type=int, default=Network.mtu, help="default: %(default)s")
    add("--gso-max-segs", type=int, metavar="N",
        help="1 makes veth carry single packets, not whole batches")
    add("--loss", type=float, default=0.0, metavar="PERCENT",
        help="packets to drop each way, for efa and tcp alike")
    add("--rounds", type=int, default=7, help="default: %(default)s")
    add("--seconds", type=float, default=0.5,
        help="length of one run (default: %(default)s)")
    add("--json", type=Path, metavar="FILE", help="also write every sample")
    options = parser.parse_args()

    for name in set(options.tests) - {row.name for row in ROWS}:
        parser.error(f"unknown test '{name}'; see --help")
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be above 0")
    if not 0 <= options.loss < 100:
        parser.error("--loss must be from 0 to below 100")
    return options


def find_launcher(prefix: Path) -> str:
    launcher = prefix / "bin" / "ucx_efa_run"
    if prefix == DEFAULT_PREFIX and not launcher.exists():
        print(f"Building into {prefix}", flush=True)
        output_of(str(HERE.parent / "build.sh"))
    if not launcher.exists():
        raise BenchError(f"{launcher} is missing; run contrib/build.sh")
    return str(launcher.resolve())


def calibrate(runner: Runner, row: Row, seconds: float) -> int:
    """Returns how many messages take that long."""
    count = max(4, min(2000, (16 << 20) // row.size))
    usec = runner.run(row, count)

    # Start-up weighs on so short a run
    longer = int(seconds * 0.25e6 / usec)
    if longer > 2 * count:
        usec = runner.run(row, longer)
    return max(4, int(seconds * 1e6 / usec))


class Bench:
    def __init__(self, options: argparse.Namespace, hosts: Hosts,
                 work: Path) -> None:
        self.options = options
        self.hosts = hosts
        ucx_bin = f"{options.ucx}/bin/" if options.ucx else ""
        self.ucx_version = output_of(f"{ucx_bin}ucx_info", "-v").split("\n")[0]
        self.perftest = f"{ucx_bin}ucx_perftest"
        self.efa = Efa(hosts, [find_launcher(options.prefix), self.perftest],
                       work)
        self.udp = BareUdp(hosts, work / "udp_bare")
        output_of("cc", "-O2", "-o", str(self.udp.program),
                  str(HERE / "udp_bare.c"))

    def tcp(self, settings: str) -> Runner:
        return Perftest(self.hosts, [self.perftest],
                        {"UCX_TLS": "tcp", **TCP_SETTINGS[settings]})

    def best_tcp_settings(self, row: Row) -> str:
        count = calibrate(self.tcp("defaults"), row, self.options.seconds / 3)
        return min(TCP_SETTINGS, key=lambda name: min(
            self.tcp(name).run(row, count) for _ in range(2)))

    def measure(self, row: Row) -> report.Result:
        tcp_settings = self.best_tcp_settings(row)
        runners: dict[str, Runner] = {"efa": self.efa,
                                      "tcp": self.tcp(tcp_settings)}
        if row.bare is not None and self.hosts.network.loss == 0:
            runners["udp"] = self.udp

        counts = {name: calibrate(runner, row, self.options.seconds)
                  for name, runner in runners.items()}
        samples: dict[str, list[float]] = {name: [] for name in runners}
        order = list(runners)
        for _ in range(self.options.rounds):
            for name in order:
                usec = runners[name].run(row, counts[name])
                samples[name].append(row.metric.convert(usec, row.size))
            # None always runs first, or always after the same rival
            order.reverse()
        return report.Result(row, tcp_settings, samples)

    def print_evidence(self) -> None:
        totals = self.efa.totals
        print(f"\nefa's counters: {totals['tx_bytes']} bytes in "
              f"{totals['tx_packets']} packets, {totals['tx_resends']} resent")
        if self.hosts.network.loss > 0:
            dropped = self.hosts.dropped()
            print(f"nftables dropped {dropped} packets")
            if dropped == 0:
                raise BenchError("no packet was lost; make the runs longer")

    def run(self) -> list[report.Result]:
        network = self.hosts.network
        print(f"UCX {self.ucx_version.split()[-1]}, "
              f"Linux {os.uname().release}, veth with MTU {network.mtu}, "
              f"gso_max_segs {network.gso_max_segs or 'default'}, "
              f"{network.loss:g}% loss, {self.options.rounds} rounds")
        print(report.header(), flush=True)

        results = []
        for row in ROWS:
            if not self.options.tests or row.name in self.options.tests:
                results.append(self.measure(row))
                print(report.line(results[-1]), flush=True)

        self.print_evidence()
        print()
        for result in results:
            for target in result.row.targets:
                print(report.verdict(result, target, network))
        return results


def write_json(path: Path, network: Network,
               results: list[report.Result]) -> None:
    rows = {result.row.name: {"unit": result.row.metric.unit,
                              "tcp_settings": result.tcp_settings,
                              "samples": result.samples}
            for result in results}
    path.write_text(json.dumps({"network": asdict(network), "rows": rows},
                               indent=2) + "\n")


def main() -> None:
    options = parse_options()
    if os.geteuid() != 0:
        raise BenchError("needs root, for network namespaces")

    network = Network(options.mtu, options.gso_max_segs, options.loss)
    hosts = Hosts(network)
    try:
        hosts.create()
        with tempfile.TemporaryDirectory() as work:
            results = Bench(options, hosts, Path(work)).run()
    finally:
        hosts.destroy()

    if options.json:
        write_json(options.json, network, results)


if __name__ == "__main__":
    # Unwind on these too, so that the hosts are removed
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"bench.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
