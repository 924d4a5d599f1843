#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""What was measured, the targets for it, and the file that keeps both."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, Optional

OURS = "efa"

# Ours is behind by more than the noise if it loses more of the rounds
NOISE_SHARE = 0.75


def group_of(name: str) -> str:
    """A row's name is GROUP/ROW, but a headline row's has no group."""
    return name.rpartition("/")[0] or "headline"


@dataclass(frozen=True)
class Target:
    """A bound on efa's figure or, given a rival, on its ratio to that one's.
    It is an upper bound where lower is better."""

    bound: float
    rival: Optional[str] = None
    within_noise: bool = False


@dataclass
class Result:
    name: str
    unit: str
    lower_is_better: bool
    # By runner. Those at one index ran back to back.
    samples: dict[str, list[float]]
    targets: list[Target] = field(default_factory=list)
    note: str = ""
    tcp_settings: str = ""
    size: int = 0  # Of a message, for plots

    @property
    def group(self) -> str:
        return group_of(self.name)

    @property
    def rivals(self) -> list[str]:
        return [runner for runner in self.samples if runner != OURS]

    def ratios(self, rival: str) -> list[float]:
        return [ours / theirs for ours, theirs
                in zip(self.samples[OURS], self.samples[rival]) if theirs != 0]

    def judged(self, target: Target) -> list[float]:
        return (self.ratios(target.rival) if target.rival
                else self.samples[OURS])

    def is_within(self, value: float, bound: float) -> bool:
        return value <= bound if self.lower_is_better else value >= bound

    def median_meets(self, target: Target) -> bool:
        return self.is_within(median(self.judged(target)), target.bound)

    def rounds_lost(self, target: Target) -> int:
        return sum(not self.is_within(value, target.bound)
                   for value in self.judged(target))

    def meets(self, target: Target) -> bool:
        if target.within_noise:
            return (self.rounds_lost(target)
                    <= NOISE_SHARE * len(self.judged(target)))
        return self.median_meets(target)


@dataclass
class Record:
    """One run of the benchmark."""

    setup: str  # The machine and the software, in words
    network: dict[str, Any]  # Of the headline rows
    rows: dict[str, Result] = field(default_factory=dict)

    def groups(self) -> dict[str, list[Result]]:
        groups: dict[str, list[Result]] = {}
        for result in self.rows.values():
            groups.setdefault(result.group, []).append(result)
        return groups

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(paths: list[Path]) -> "Record":
        """A row in a later file replaces that of an earlier one."""
        record = Record("", {})
        for path in paths:
            saved = json.loads(path.read_text())
            if saved["setup"] not in record.setup:
                record.setup = f"{record.setup}\n{saved['setup']}".strip()
            record.network = record.network or saved["network"]
            for name, row in saved["rows"].items():
                row["targets"] = [Target(**item) for item in row["targets"]]
                record.rows[name] = Result(**row)
        return record
