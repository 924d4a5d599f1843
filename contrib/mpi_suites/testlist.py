#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Reads the lists of cases of MPICH's suite.

Usage: testlist.py LISTS MPI REGEX QUICK
Prints the programs that those cases need; QUICK is empty or not.
"""

import dataclasses
import sys
from pathlib import Path
from typing import Iterator

from cases import Case, leave_out, matching

HERE = Path(__file__).resolve().parent
GROUPS = ("rma", "pt2pt", "coll")

# Seconds that the suite allows a case which does not ask for more
USUAL_LIMIT = 180


@dataclasses.dataclass
class Job(Case):
    """Its name is GROUP/PROGRAM."""

    ranks: int = 0
    arguments: list[str] = dataclasses.field(default_factory=list)
    settings: list[str] = dataclasses.field(default_factory=list)
    patience: float = 1  # Times the usual limit
    gigabytes: float = 0
    cpu_seconds: float = 0


def parse(group: str, line: str, mpi: str) -> Job:
    """A line is "PROGRAM RANKS KEY=VALUE...". """
    program, ranks, *words = line.split()
    job = Job(f"{group}/{program.removeprefix('@largetest@')}", "",
              ranks=int(ranks))
    for key, _, value in (word.partition("=") for word in words):
        if key == "arg":
            job.arguments.append(value)
        elif key == "env" and mpi == "mpich":  # They are all MPICH's own
            job.settings.append(value)
        elif key == "timeLimit":
            job.patience = max(1, int(value) / USUAL_LIMIT)
        elif key == "mem":
            job.gigabytes = float(value)
    job.parameter = " ".join([ranks, *job.arguments, *job.settings])
    if program.startswith("@largetest@"):
        job.result, job.note = "skipped", "the suite disables it, as too large"
    return job


def read_jobs(lists: Path, mpi: str) -> Iterator[Job]:
    for group in GROUPS:
        for path in sorted((lists / group).glob("testlist*")):
            for line in path.read_text().splitlines():
                if line.strip() and not line.startswith("#"):
                    yield parse(group, line, mpi)


def list_jobs(lists: Path, mpi: str, pattern: str, quick: bool) -> list[Job]:
    distinct = {job.title: job for job in read_jobs(lists, mpi)}
    jobs = matching(list(distinct.values()), pattern)
    if not jobs:
        sys.exit(f"No case matches '{pattern}'")
    if quick:
        leave_out(jobs, "skipped", HERE / "slow.txt", mpi)
    return jobs


def main() -> None:
    lists, mpi, pattern, quick = sys.argv[1:]
    jobs = list_jobs(Path(lists), mpi, pattern, bool(quick))
    print(*sorted({job.name for job in jobs if job.result == "not run"}))


if __name__ == "__main__":
    main()
