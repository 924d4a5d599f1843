#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""Flows that share a slow link with a short queue.

Each sender is a host of its own, and the link is a router's: a queue on the
sender's own device would hold it back, which no switch does."""

import json
import os
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Callable, Iterator

from hosts import HOSTS_SH, PERFTEST_PORT, Process, need_root
from results import OURS, Result, Target
from rows import MIB
from runners import perftest_command
from session import (RUN_LIMIT, BenchError, Group, Session, need_packages,
                     output_of)

RATE = 125e6  # Bytes per second
# A burst below 64 KiB has the queue take a GSO batch packet by packet
QDISC = "tbf rate 1gbit burst 32k limit 256k"
SENDERS = 8
MESSAGE = MIB // 4
RECEIVER = "198.18.0.2"
LONGER = 6  # Times, than another row's run
TCP_KINDS = ("cubic", "bbr")


class Star:
    """Host 0 receives, and the others send. Host N is 198.18.N.2."""

    def __init__(self) -> None:
        self.name = f"efa-bench{os.getpid()}"
        self.router = f"{self.name}-r"
        self.hosts = [f"{self.name}-{index}" for index in range(SENDERS + 1)]

    def run(self, namespace: str, command: str, stdin: str = "") -> str:
        return output_of("ip", "netns", "exec", namespace, *command.split(),
                         stdin=stdin)

    def create(self) -> None:
        output_of(HOSTS_SH, "add", self.router)
        self.run(self.router, "tee /proc/sys/net/ipv4/ip_forward", "1")
        for index, host in enumerate(self.hosts):
            output_of(HOSTS_SH, "add", host, f"198.18.{index}.2")
            self.run(self.router, "ip -batch -", f"""
                link add to{index} mtu 9000 type veth peer eth0 netns {host}
                address add 198.18.{index}.1/24 dev to{index}
                link set to{index} up""")
            self.run(host, "ip -batch -", f"""
                link set lo up
                link set eth0 mtu 9000 up
                address add 198.18.{index}.2/24 dev eth0
                route add default via 198.18.{index}.1""")
        self.run(self.router, f"tc qdisc add dev to0 root {QDISC}")

        rules = "".join(f"ip saddr 198.18.{index}.2 counter;"
                        for index in range(1, SENDERS + 1))
        self.run(self.hosts[0], "nft -f -", "table ip flows { chain input { "
                 f"type filter hook input priority 0; {rules} }}; }}")
        for host in self.hosts:
            while "state UP" not in self.run(host, "ip link show eth0"):
                time.sleep(0.02)

    def destroy(self) -> None:
        output_of(HOSTS_SH, "destroy", self.name)

    def use_tcp_kind(self, index: int, kind: str) -> None:
        self.run(self.hosts[index], "ip route replace default via "
                 f"198.18.{index}.1 congctl {kind}")

    def arrived(self) -> tuple[float, list[int]]:
        """Returns the time, and the bytes so far from each sender."""
        start = time.monotonic()
        items = json.loads(self.run(self.hosts[0], "nft -j list table flows"))
        return (start + time.monotonic()) / 2, [
            item["rule"]["expr"][-1]["counter"]["bytes"]
            for item in items["nftables"] if "rule" in item]

    def dropped(self) -> int:
        qdiscs = self.run(self.router, "tc -s -j qdisc show dev to0")
        return int(json.loads(qdiscs)[0]["drops"])

    def tcp_segments(self, senders: int) -> tuple[int, int]:
        """Returns how many were resent so far, and how many were new."""
        resent = new = 0
        for host in self.hosts[1:senders + 1]:
            names, values = (
                line.split() for line in
                self.run(host, "cat /proc/net/snmp").splitlines()
                if line.startswith("Tcp:"))
            resent += int(values[names.index("RetransSegs")])
            new += int(values[names.index("OutSegs")])
        return resent, new


@contextmanager
def star_of_hosts() -> Iterator[Star]:
    need_root()
    need_packages("iproute2", "nftables")
    star = Star()
    try:
        star.create()
        yield star
    finally:
        star.destroy()


@dataclass
class Outcome:
    shares: list[float]  # Each flow's payload, in percent of the link
    resent: float  # Percent of the packets of the first flow's transport
    dropped: int

    @property
    def fairness(self) -> float:
        """Jain's index: 1 for equal shares, 1/N if one flow has it all."""
        return (sum(self.shares) ** 2 / len(self.shares)
                / sum(share ** 2 for share in self.shares))


@dataclass
class Race:
    """A stream of ucx_perftest from each of the first senders."""

    session: Session
    star: Star
    transports: list[str]
    running: list[Process] = field(default_factory=list)

    def _start(self, count: int) -> None:
        # Two cores cannot poll for more than one pair
        waiting = ["-E", "sleep"] * (len(self.transports) > 1)
        commands = [[
            *perftest_command(self.session, self.session.efa_settings
                              if transport == OURS else {"UCX_TLS": "tcp"}),
            "-t", "tag_bw", "-s", str(MESSAGE), "-n", str(count), "-w", "1",
            *waiting, "-p", str(PERFTEST_PORT + index)]
            for index, transport in enumerate(self.transports)]

        servers = [Process(self.star.hosts[0], item) for item in commands]
        for index, server in enumerate(servers):
            server.wait_for_port(PERFTEST_PORT + index)
        self.running = [Process(host, [*command, RECEIVER]) for host, command
                        in zip(self.star.hosts[1:], commands)] + servers

    def _watch(self, start: list[int], payload: int) -> list[float]:
        """Returns each flow's bytes per second, from when the last one starts
        until the first one is done; or nothing, if that was too brief."""
        window: list[tuple[float, list[int]]] = []
        deadline = time.monotonic() + RUN_LIMIT
        while (all(process.is_running() for process in self.running)
               and time.monotonic() < deadline):
            now, totals = self.star.arrived()
            sent = [totals[index] - start[index]
                    for index in range(len(self.transports))]
            if max(sent) >= payload:
                break
            if min(sent) > MESSAGE:  # That one is the warm-up
                window.append((now, sent))
            time.sleep(0.05)

        for process in self.running:
            process.finish()
        if len(window) < 2:
            return []
        (begin, first), (end, last) = window[0], window[-1]
        return [(b - a) / (end - begin) for a, b in zip(first, last)]

    def run(self) -> Outcome:
        # The first to start has the whole link, and must outlast that
        seconds = max(self.session.seconds * LONGER / len(self.transports),
                      0.5)
        for factor in (1, 2, 4, 8):
            outcome = self._run(int(factor * seconds * RATE / MESSAGE))
            if outcome.shares:
                return outcome
        raise BenchError("the flows did not overlap; make the runs longer")

    def _run(self, count: int) -> Outcome:
        flows = len(self.transports)
        payload = (count + 1) * MESSAGE
        start, dropped = self.star.arrived()[1], self.star.dropped()
        old_resent, old_new = self.star.tcp_segments(flows)

        self._start(count)
        rates = self._watch(start, payload)

        # Headers, and packets that arrived twice, are no use of the link
        shares = [100 * rate / RATE * payload / (after - before) for
                  rate, before, after in zip(rates, start,
                                             self.star.arrived()[1])]
        if self.transports[0] == OURS:
            counters = self.session.take_counters(
                "the bottleneck", payload * self.transports.count(OURS))
            resent = counters["tx_resends"]
            packets = counters["tx_packets"] - counters["tx_acks"]
        else:
            resent, new = self.star.tcp_segments(flows)
            resent -= old_resent
            packets = resent + new - old_new
        return Outcome(shares, 100 * resent / packets,
                       self.star.dropped() - dropped)


class Races:
    """Rounds of several races, by the name that each has in the table."""

    def __init__(self, session: Session, star: Star, name: str,
                 entries: dict[str, list[str]]) -> None:
        self.name = f"bottleneck/{name}"
        self.outcomes: dict[str, list[Outcome]] = {key: [] for key in entries}
        for _ in range(session.long_rounds):
            for key, transports in entries.items():
                self.outcomes[key].append(
                    Race(session, star, transports).run())

    def result(self, row: str, unit: str, figure: Callable[[Outcome], float],
               *bounds: float, note: str = "") -> Result:
        return Result(f"{self.name}:{row}", unit, row == "resent",
                      {key: list(map(figure, outcomes))
                       for key, outcomes in self.outcomes.items()},
                      [Target(bound) for bound in bounds], note)

    def drops(self) -> str:
        return "the queue dropped " + ", ".join(
            f"{sum(item.dropped for item in outcomes)} with {key}"
            for key, outcomes in self.outcomes.items())


def _alone(session: Session, star: Star, senders: int) -> Iterator[Result]:
    races = Races(session, star, str(senders),
                  {name: [name] * senders for name in (OURS, "tcp")})
    used, resent = (99, 0.9) if senders > 1 else (90, 2)
    yield races.result("link", "%", lambda item: sum(item.shares), used)
    yield races.result("resent", "%", lambda item: item.resent, resent,
                       note=races.drops())
    if senders > 1:
        yield races.result("fairness", "index", lambda item: item.fairness,
                           0.96, note="Jain's")
        yield races.result("slowest", "%", lambda item: min(item.shares),
                           note="of the link")


def _beside(session: Session, star: Star, kind: str) -> Iterator[Result]:
    star.use_tcp_kind(2, kind)
    races = Races(session, star, kind, {OURS: [OURS, "tcp"]})
    yield races.result("theirs", "%", lambda item: item.shares[1], 30,
                       note=f"of the link, for a TCP flow with {kind}")
    yield races.result("ours", "%", lambda item: item.shares[0], 30,
                       note="of the link, beside that flow")
    yield races.result("resent", "%", lambda item: item.resent,
                       note=races.drops())


CASES = {"1": ("link", "resent"),
         str(SENDERS): ("link", "resent", "fairness", "slowest"),
         **dict.fromkeys(TCP_KINDS, ("theirs", "ours", "resent"))}


def run(session: Session) -> Iterator[Result]:
    with open("/proc/sys/net/ipv4/tcp_available_congestion_control") as file:
        available = file.read().split()

    with star_of_hosts() as star:
        for case, rows in CASES.items():
            if not any(session.wants(f"bottleneck/{case}:{row}")
                       for row in rows):
                continue
            if case.isdigit():
                yield from _alone(session, star, int(case))
            elif case in available:
                yield from _beside(session, star, case)
            else:
                print(f"SKIPPED bottleneck/{case}: this kernel lacks it")


GROUP = Group([f"bottleneck/{case}:{row}"
               for case, rows in CASES.items() for row in rows], run)
