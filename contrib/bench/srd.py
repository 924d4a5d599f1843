#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""SRD beside UCX's own srd, on the emulator: counted, never timed."""

import re
from dataclasses import dataclass
from typing import Iterator

import callgrind
from results import OURS, Result, Target
from session import (BenchError, Counters, Group, Session, Skipped,
                     need_packages, output_of, parse_fields, with_settings)

DEVICE = "rdmap0s6:1"
SIDES = ("sender", "receiver")
ROUNDS = 2048  # Enough to spread what is done in batches, such as reposting
LEFT_OUT = r"/libefa_emu\.so$|/srd_count$"
RDMA_CORE = r"/lib(efa|ibverbs)[-.][^/]*$"

# Messages in one round of each work, and their bytes in all
WORKS = {"lone": (1, 8), "idle": (1, 0), "burst": (64, 512),
         "large": (1, 65536)}


@dataclass
class Side:
    """What one end did in one work."""

    rounds: int
    empty_calls: int
    instructions: int
    in_rdma_core: int


class Count:
    """One run of srd_count."""

    def __init__(self, session: Session, transport: str) -> None:
        self.sides: dict[tuple[str, str], Side] = {}
        self.device: dict[str, Counters] = {}  # Both ends', in one work
        self.dumps = session.output / f"callgrind.{transport}"

        emu = str(session.prefix / "bin" / "efa_emu")
        program = session.compile("srd_count.c", "uct_node.c",
                                  flags=("-rdynamic", *session.ucx_flags()))
        settings = dict(session.efa_settings)
        if session.ucx:  # For the same rdma-core as srd gets
            settings["LD_LIBRARY_PATH"] = f"{session.ucx}/lib"
        loader = [*with_settings(settings), session.launcher]
        output = output_of(
            emu, "--profile", "p5", *loader * (transport == OURS),
            *callgrind.command(self.dumps), program,
            transport, DEVICE, str(ROUNDS), emu, "--ctl", "stats", limit=600)
        callgrind.name_dumps(self.dumps)
        self._parse(output)

    def _parse(self, output: str) -> None:
        """The device's counters come before each dump's line, and after the
        sender's."""
        parts = re.split(r"^dump (\w+)\.(\w+) (.*)$", output, flags=re.M)
        for at in range(1, len(parts), 4):
            before, work, side, line, after = parts[at - 1:at + 4]
            profile = callgrind.Profile.read(
                self.dumps.with_name(f"{self.dumps.name}.{work}.{side}"))
            self.sides[work, side] = Side(
                **parse_fields(line),
                instructions=profile.total() - profile.within(LEFT_OUT),
                in_rdma_core=profile.within(RDMA_CORE))
            if side == "sender":
                start, end = parse_fields(before), parse_fields(after)
                self.device[work] = {name: end[name] - start[name]
                                     for name in start}
                if self.per_round(work, "recv_bytes") < WORKS[work][1]:
                    raise BenchError(f"the device did not carry '{work}'")

    def per_round(self, work: str, counter: str) -> float:
        return self.device[work][counter] / self.sides[work, "sender"].rounds

    def instructions(self, work: str, side: str,
                     what: str = "instructions") -> float:
        """For one message. A progress call that finds nothing counts only for
        what it costs more than an idle one, so no deferred work is missed."""
        idle, busy = self.sides["idle", side], self.sides[work, side]
        idle_call: float = getattr(idle, what) / idle.empty_calls
        if work == "idle":
            return idle_call / len(SIDES)
        total: int = getattr(busy, what)
        return ((total - busy.empty_calls * idle_call)
                / busy.rounds / WORKS[work][0])

    def both(self, work: str, what: str = "instructions") -> float:
        return sum(self.instructions(work, side, what) for side in SIDES)

    def split(self, work: str) -> str:
        sides = " + ".join(f"{self.instructions(work, side):.0f}"
                           for side in SIDES)
        return (f"{sides}, " * (work != "idle")
                + f"{self.both(work, 'in_rdma_core'):.0f} in rdma-core")


def count_both(session: Session) -> dict[str, Count]:
    if session.ucx_minor < 22:
        raise Skipped("it needs UCX 1.22's srd; see --ucx")
    need_packages("valgrind")

    counts = {OURS: Count(session, "efa")}
    payload = sum(side.rounds * WORKS[work][1]
                  for (work, _), side in counts[OURS].sides.items())
    session.take_counters("srd", payload)
    counts["srd"] = Count(session, "srd")
    return counts


def run(session: Session) -> Iterator[Result]:
    counts = count_both(session)

    def instructions(row: str, work: str, *bounds: float) -> Result:
        return Result(f"srd/{row}", "instructions", True,
                      {name: [c.both(work)] for name, c in counts.items()},
                      [Target(bound, "srd") for bound in bounds],
                      "; ".join(f"{name} {c.split(work)}"
                                for name, c in counts.items()))

    def device(row: str, work: str, counter: str, *targets: Target) -> Result:
        return Result(f"srd/{row}", row.split("_")[1], True,
                      {name: [c.per_round(work, counter)]
                       for name, c in counts.items()},
                      list(targets), "of both ends")

    yield instructions("lone", "lone", 1.0)
    yield device("lone_packets", "lone", "sends")
    yield instructions("burst", "burst", 0.4)
    yield device("burst_doorbells", "burst", "doorbells", Target(0.1, "srd"))
    yield instructions("64K", "large")
    yield device("64K_packets", "large", "sends", Target(9))
    yield instructions("idle", "idle", 1.0)


GROUP = Group([f"srd/{row}" for row in ("lone", "lone_packets", "burst",
                                        "burst_doorbells", "64K",
                                        "64K_packets", "idle")], run)
