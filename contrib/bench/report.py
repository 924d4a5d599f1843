#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""Medians, ratios and verdicts."""

from dataclasses import dataclass
from statistics import median

from rows import Network, Row, Target

RIVALS = ("tcp", "udp")
_LAYOUT = "{:<14} {:<6} {:>12} {:>12} {:>12}  {:<19} {:<19} {}"


@dataclass
class Result:
    row: Row
    tcp_settings: str
    # By runner, in the row's unit. Those at one index ran back to back.
    samples: dict[str, list[float]]

    def ratios(self, rival: str) -> list[float]:
        return [ours / theirs for ours, theirs
                in zip(self.samples["efa"], self.samples[rival])]


def _figure(values: list[float]) -> str:
    middle = median(values)
    spread = (max(values) - min(values)) / 2 / middle
    return f"{middle:.{0 if middle >= 100 else 2}f} +-{spread:.0%}"


def _ratio(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def header() -> str:
    return ("Figures are medians, +- half their range. Ratios are the median "
            "and the range of paired runs.\n\n"
            + _LAYOUT.format("test", "unit", "efa", "tcp", "bare udp",
                             "efa/tcp", "efa/udp", "best for tcp"))


def line(result: Result) -> str:
    ran = result.samples
    return _LAYOUT.format(
        result.row.name, result.row.metric.unit,
        *(_figure(ran[r]) if r in ran else "-" for r in ("efa", *RIVALS)),
        *(_ratio(result.ratios(r)) if r in ran else "-" for r in RIVALS),
        result.tcp_settings)


def verdict(result: Result, target: Target, network: Network) -> str:
    lower = result.row.metric.lower_is_better
    text = (f"{result.row.name} at {'most' if lower else 'least'} "
            f"{target.ratio:g} x {target.rival}")
    if target.network != network:
        return f"n/a     {text}: set for another network"

    ratio = median(result.ratios(target.rival))
    met = ratio <= target.ratio if lower else ratio >= target.ratio
    return f"{'met' if met else 'MISSED':<7} {text}: {ratio:.2f}"
