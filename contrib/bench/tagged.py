#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""A tagged ping-pong through UCP beside libfabric's efa provider, on the
emulator: counted, never timed."""

import re
from dataclasses import dataclass
from typing import Iterator

import callgrind
from results import OURS, Result
from session import (BenchError, Group, Session, Skipped, need_packages,
                     output_of, parse_fields, with_settings)
from srd import DEVICE, RDMA_CORE

LEFT_OUT = r"/libefa_emu\.so$|/tag_(ucp|fabric)$"

Settings = dict[str, str]

# The emulator cannot count what the direct path would write to the rings
FABRIC = {"FI_EFA_USE_DATA_PATH_DIRECT": "0", "FI_EFA_USE_DEVICE_RDMA": "1",
          "FI_EFA_ENABLE_SHM_TRANSFER": "0", "FI_EFA_FORK_SAFE": "1"}

# libfabric gets whichever of these costs it least
TUNINGS: list[Settings] = [{}, {"FI_EFA_INTERNAL_RX_REFILL_THRESHOLD": "256"}]


@dataclass(frozen=True)
class Work:
    size: int
    rounds: int  # Enough to spread what is done in batches, such as reposting
    carried_by: tuple[str, ...]  # The device's counters for its bytes
    ucp: Settings
    fabric: Settings


SENDS, READS = ("recv_bytes",), ("rdma_read_bytes",)
WORKS = {
    "tagged/8": Work(8, 1024, SENDS, {}, {}),
    "tagged/64K": Work(65536, 128, (*SENDS, *READS, "rdma_write_bytes"), {},
                       {}),
    "tagged/64K_read": Work(
        65536, 128, READS,
        {"UCX_RNDV_THRESH": "32k", "UCX_RNDV_SCHEME": "get_zcopy"},
        {"FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE": "32767",
         "FI_EFA_INTER_MIN_READ_MESSAGE_SIZE": "32768"})}


class Count:
    """One run of tag_count. The figures are for one message, at both ends."""

    def __init__(self, session: Session, row: str, label: str,
                 wrapper: list[str], program: str) -> None:
        work = WORKS[row]
        messages = 2 * work.rounds
        emu = str(session.prefix / "bin" / "efa_emu")
        dumps = session.output / f"callgrind.{row.replace('/', '_')}.{label}"
        self.output = output_of(
            emu, "--profile", "p5",
            # All three get the same rdma-core
            *with_settings({"LD_LIBRARY_PATH": f"{session.ucx}/lib"}),
            *wrapper, *callgrind.command(dumps), program, str(work.size),
            str(work.rounds), emu, "--ctl", "stats", limit=600)
        callgrind.name_dumps(dumps)

        start, end = map(parse_fields, self.output.split("\ncounted "))
        device = {name: (value - start.get(name, 0)) / messages
                  for name, value in end.items()}
        if sum(device[name] for name in work.carried_by) < work.size:
            raise BenchError(f"the device did not carry {row} for {label} in "
                             f"{' or '.join(work.carried_by)}")

        profile = callgrind.Profile.read(
            dumps.with_name(f"{dumps.name}.pingpong"))
        self.instructions = ((profile.total() - profile.within(LEFT_OUT))
                             / messages)
        self.details = (
            f"{profile.within(RDMA_CORE) / messages:.0f} in rdma-core, "
            f"{device['sends']:.1f} sends, "
            f"{device['rdma_reads'] + device['rdma_writes']:.1f} RDMA, "
            f"{device['progress_calls']:.1f} polls")


def _compile(session: Session, source: str, *flags: str) -> str:
    return session.compile(source, "tag_count.c", "held_clock.c",
                           flags=("-rdynamic", *flags))


def count_ucp(session: Session, row: str, transport: str) -> Count:
    program = _compile(session, "tag_ucp.c", "-lucp", *session.ucx_flags())
    wrapper = with_settings({**WORKS[row].ucp, "UCX_TLS": transport,
                             "UCX_NET_DEVICES": DEVICE})
    if transport != OURS:
        return Count(session, row, transport, wrapper, program)

    count = Count(session, row, OURS,
                  [*wrapper, *with_settings(session.efa_settings),
                   session.launcher], program)
    # The device's counters have shown the bytes, which RDMA may have moved
    session.take_counters(row, 2 * WORKS[row].rounds)
    return count


def count_fabric(session: Session, row: str) -> Count:
    """The program is built with the system's libfabric, as conda-forge's has
    no headers, and runs with the one beside UCX."""
    program = _compile(session, "tag_fabric.c", "-lfabric")
    counts = []
    for index, tuning in enumerate(TUNINGS):
        count = Count(session, row, f"libfabric{index}",
                      with_settings({**FABRIC, **WORKS[row].fabric, **tuning}),
                      program)
        version = re.findall(r"^libfabric (\S+)", count.output, flags=re.M)[0]
        count.details += " ".join([f", release {version}",
                                   *with_settings(tuning)[1:]])
        counts.append(count)
    return min(counts, key=lambda count: count.instructions)


def run(session: Session) -> Iterator[Result]:
    if (session.ucx_minor < 22 or session.ucx is None
            or not (session.ucx / "lib" / "libfabric.so.1").exists()):
        raise Skipped("it needs a prefix with UCX 1.22 and libfabric 2; see "
                      "--ucx")
    need_packages("valgrind", "libfabric-dev")

    for row in filter(session.wants, WORKS):
        counts = {OURS: count_ucp(session, row, OURS),
                  "srd": count_ucp(session, row, "srd"),
                  "libfabric": count_fabric(session, row)}
        yield Result(row, "instructions", True,
                     {name: [c.instructions] for name, c in counts.items()},
                     note="; ".join(f"{name} {c.details}"
                                    for name, c in counts.items()))


GROUP = Group(list(WORKS), run)
