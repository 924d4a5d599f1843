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
         "large": (1, 65536), "put": (1, 1 << 20), "get": (1, 1 << 20),
         "shared": (1, 8)}
# The device's counter that shows a work's bytes, if not that of receives
CARRIED = {"put": "rdma_write_bytes", "get": "rdma_read_bytes"}
REORDER = ("--faults", "reorder=30")


@dataclass
class Side:
    """What one end did in one work."""

    rounds: int
    empty_calls: int
    copied: int
    instructions: int = 0
    in_rdma_core: int = 0


class Count:
    """One run of srd_count. It counts instructions, or else copied bytes."""

    def __init__(self, session: Session, transport: str, works: list[str],
                 faults: tuple[str, ...] = (), copies: bool = False) -> None:
        self.sides: dict[tuple[str, str], Side] = {}
        self.device: dict[str, Counters] = {}  # Both ends', in one work
        self.dumps = None if copies else session.output / (
            f"callgrind.{transport}" + "_reordered" * bool(faults))

        emu = str(session.prefix / "bin" / "efa_emu")
        program = session.compile(*["copied_bytes.c"] * copies, "srd_count.c",
                                  "uct_node.c", "held_clock.c",
                                  flags=("-rdynamic", *session.ucx_flags()))
        settings = dict(session.efa_settings)
        if session.ucx:  # For the same rdma-core as srd gets
            settings["LD_LIBRARY_PATH"] = f"{session.ucx}/lib"
        loader = [*with_settings(settings), session.launcher]
        output = output_of(
            emu, "--profile", "p5", *faults, *loader * (transport == OURS),
            *(callgrind.command(self.dumps) if self.dumps else ()), program,
            transport, DEVICE, str(ROUNDS), ",".join(works),
            emu, "--ctl", "stats", limit=600)
        if self.dumps:
            callgrind.name_dumps(self.dumps)
        self._parse(output)
        if faults and self.per_round("large", "fault_reorder") == 0:
            raise BenchError("the device reordered nothing")
        if transport == OURS:
            session.take_counters("srd", sum(
                side.rounds * WORKS[work][1]
                for (work, _), side in self.sides.items()
                if work not in CARRIED))

    def _parse(self, output: str) -> None:
        """The device's counters come before each dump's line, and after the
        sender's."""
        parts = re.split(r"^dump (\w+)\.(\w+) (.*)$", output, flags=re.M)
        for at in range(1, len(parts), 4):
            before, work, side, line, after = parts[at - 1:at + 4]
            self.sides[work, side] = counted = Side(**parse_fields(line))
            if self.dumps:
                profile = callgrind.Profile.read(
                    self.dumps.with_name(f"{self.dumps.name}.{work}.{side}"))
                counted.instructions = (profile.total()
                                        - profile.within(LEFT_OUT))
                counted.in_rdma_core = profile.within(RDMA_CORE)
            if side == "sender":
                start, end = parse_fields(before), parse_fields(after)
                self.device[work] = {name: end[name] - start[name]
                                     for name in start}
                if (self.per_round(work, CARRIED.get(work, "recv_bytes"))
                        < WORKS[work][1]):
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

    def copies(self, work: str) -> float:
        """Bytes that both ends copied, for each byte sent."""
        side = self.sides[work, "sender"]
        return side.copied / side.rounds / WORKS[work][1]


def run(session: Session) -> Iterator[Result]:
    if session.ucx_minor < 22:
        raise Skipped("it needs UCX 1.22's srd; see --ucx")
    need_packages("valgrind")

    def count(works: list[str], faults: tuple[str, ...] = (),
              copies: bool = False) -> dict[str, Count]:
        return {name: Count(session, name, works, faults, copies)
                for name in (OURS, "srd")}

    ordered = count(list(WORKS))
    reordered = count(["idle", "large"], REORDER)

    def instructions(row: str, work: str, bound: float,
                     counts: dict[str, Count] = ordered) -> Result:
        return Result(f"srd/{row}", "instructions", True,
                      {name: [c.both(work)] for name, c in counts.items()},
                      [Target(bound, "srd")],
                      "; ".join(f"{name} {c.split(work)}"
                                for name, c in counts.items()))

    def device(row: str, work: str, counter: str, *targets: Target) -> Result:
        return Result(f"srd/{row}", row.split("_")[1], True,
                      {name: [c.per_round(work, counter)]
                       for name, c in ordered.items()},
                      list(targets), "of both ends")

    def copies(row: str, faults: tuple[str, ...] = ()) -> Result:
        return Result(f"srd/{row}", "copies", True,
                      {name: [c.copies("large")] for name, c
                       in count(["large"], faults, copies=True).items()},
                      note="of each byte, at both ends, after the user's pack")

    yield instructions("lone", "lone", 1.0)
    yield device("lone_packets", "lone", "sends")
    yield instructions("two_endpoints", "shared", 1.0)
    yield instructions("burst", "burst", 0.2)
    yield device("burst_doorbells", "burst", "doorbells", Target(0.1, "srd"))
    yield instructions("64K", "large", 0.9)
    yield device("64K_packets", "large", "sends", Target(9))
    yield copies("64K_copies")
    yield instructions("reordered", "large", 1.0, reordered)
    yield copies("reordered_copies", REORDER)
    yield instructions("put", "put", 1.0)
    yield instructions("get", "get", 1.0)
    yield instructions("idle", "idle", 1.0)


GROUP = Group([f"srd/{row}" for row in (
    "lone", "lone_packets", "two_endpoints", "burst", "burst_doorbells", "64K",
    "64K_packets", "64K_copies", "reordered", "reordered_copies", "put", "get",
    "idle")], run)
