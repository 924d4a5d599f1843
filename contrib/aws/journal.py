#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""Runs steps, and keeps the report of how each went."""

import re
import time
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Callable

from instance import Deadline
from session import BenchError, Skipped

PASSED, FAILED, SKIPPED = "passed", "FAILED", "skipped"
KEPT_LINES = 150  # From each end of a long output

# Returns, or raises, a line for the table and then any output to keep
Action = Callable[[], str]


@dataclass
class Step:
    name: str
    verdict: str
    seconds: float
    note: str
    output: str


def fenced(text: str) -> str:
    lines = text.strip("\n").splitlines()
    if len(lines) > 2 * KEPT_LINES:
        lines[KEPT_LINES:-KEPT_LINES] = [
            f"[{len(lines) - 2 * KEPT_LINES} lines left out]"]
    fence = max(["``", *re.findall("`+", text)], key=len) + "`"
    return "\n".join([fence, *lines, fence])


class Journal:
    """The file is whole after every step, in case the host does not last."""

    def __init__(self, path: Path, preface: str, patterns: list[str],
                 deadline: Deadline) -> None:
        self.path = path
        self.preface = preface
        self.patterns = patterns
        self.deadline = deadline
        self.steps: list[Step] = []
        self.sections: dict[str, str] = {}
        self.is_complete = False
        self.save()

    def wants(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.patterns)

    def run(self, name: str, action: Action) -> bool:
        """Returns whether it passed."""
        start = time.monotonic()
        self.deadline.restart()
        try:
            verdict, text = PASSED, action()
        except Skipped as reason:
            verdict, text = SKIPPED, str(reason)
        except (BenchError, OSError) as error:
            verdict, text = FAILED, str(error)
        self.add(name, verdict, text, time.monotonic() - start)
        return verdict == PASSED

    def run_if_wanted(self, name: str, action: Action) -> None:
        if self.wants(name):
            self.run(name, action)
        else:
            self.add(name, SKIPPED, "left out by --only")

    def add(self, name: str, verdict: str, text: str,
            seconds: float = 0) -> None:
        note, _, output = text.partition("\n")
        self.steps.append(Step(name, verdict, seconds, note, output))
        self.save()
        print(f"{verdict:<8}{name}: {note}", flush=True)

    def count(self, verdict: str) -> int:
        return sum(step.verdict == verdict for step in self.steps)

    def summary(self) -> str:
        counts = ", ".join(f"{self.count(verdict)} {verdict.lower()}"
                           for verdict in (PASSED, FAILED, SKIPPED))
        return counts if self.is_complete else f"Unfinished: {counts}"

    def _outputs(self, verdict: str) -> str:
        return "\n\n".join(f"### {step.name}\n\n{fenced(step.output)}"
                           for step in self.steps
                           if step.verdict == verdict and step.output.strip())

    def save(self) -> None:
        table = ["| Step | Result | Seconds | Note |", "| --- " * 4 + "|"]
        for step in self.steps:
            note = step.note.replace("|", r"\|")
            table.append(f"| `{step.name}` | {step.verdict} | "
                         f"{step.seconds:.0f} | {note} |")
        sections = {"Steps": "\n".join(table),
                    "Failures": self._outputs(FAILED), **self.sections,
                    "Skipped": self._outputs(SKIPPED),
                    "Records": self._outputs(PASSED)}
        parts = ["# efa between two instances", f"**{self.summary()}.**",
                 self.preface, *(f"## {title}\n\n{text}"
                                 for title, text in sections.items() if text)]
        self.path.write_text("\n\n".join(parts) + "\n", encoding="utf-8",
                             errors="replace")
