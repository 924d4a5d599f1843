#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""What the runners of other projects' test suites share."""

import argparse
import dataclasses
import re
import signal
import sys
import threading
from pathlib import Path
from typing import Iterator, Sequence, TypeVar

# Set by a signal. The cases that are left then count as not run.
stopping = threading.Event()


@dataclasses.dataclass
class Case:
    name: str
    parameter: str
    result: str = "not run"
    note: str = ""
    seconds: float = 0
    packets: int = 0

    @property
    def title(self) -> str:
        return f"{self.name} {self.parameter}"


AnyCase = TypeVar("AnyCase", bound=Case)


def option_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--link", required=True)
    parser.add_argument("--cases", required=True)
    parser.add_argument("--limit", type=int, required=True)
    parser.add_argument("--jobs", type=int, required=True)
    parser.add_argument("--seed", required=True)
    parser.add_argument("--output", type=Path, required=True)
    return parser


def stop_on_signals() -> None:
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: stopping.set())


def matching(cases: list[AnyCase], pattern: str) -> list[AnyCase]:
    try:
        wanted = re.compile(pattern)
    except re.error as error:
        sys.exit(f"--cases is not a regular expression: {error}")
    return [case for case in cases if wanted.search(case.title)]


def read_list(path: Path, key: str) -> Iterator[tuple[str, str]]:
    """Yields the patterns that are listed for the key, each with its reason.
    A paragraph has lines of "KEY,... REGEX", and then an indented reason."""
    text = re.sub(r"(?m)^#.*\n", "", path.read_text())
    for paragraph in filter(None, re.split(r"\n\n+", text.strip())):
        lines = paragraph.splitlines()
        reason = " ".join(line.strip() for line in lines if line[0] == " ")
        if not reason:
            sys.exit(f"{path}: no reason is given for '{lines[0]}'")
        for line in lines:
            keys, _, pattern = line.partition(" ")
            if key in keys.split(","):
                yield pattern.strip(), reason


def leave_out(cases: Sequence[Case], result: str, path: Path,
              key: str) -> None:
    """Gives that result to the cases that the file lists for the key."""
    for pattern, reason in read_list(path, key):
        for case in cases:
            if re.search(pattern, case.title):
                case.result, case.note = result, reason


def finish(cases: Sequence[Case], path: Path) -> None:
    """Writes the results, and exits with 1 unless all is well."""
    with open(path, "w") as file:
        for case in cases:
            print(case.result, case.title, f"{case.seconds:.2f}", case.packets,
                  case.note, sep="\t", file=file)
    if any(case.result in ("failed", "not run") for case in cases):
        sys.exit(1)
