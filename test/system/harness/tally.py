#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""A plugin of pytest that hands results to contrib/check.sh, and shows notes.

The file in EFA_RESULTS gets a line "PASS|FAIL|SKIP NAME" for each case, and
for each case of another suite that ran inside it.
"""

import collections
import os


class Tally:
    def __init__(self):
        self.file = os.environ.get("EFA_RESULTS") or os.devnull
        self.reports = collections.defaultdict(list)
        self.notes = []

    def write(self, lines):
        with open(self.file, "a") as file:
            file.writelines(f"{line}\n" for line in lines)

    def pytest_runtest_logreport(self, report):
        # pytest-xdist adds the name of the case's group
        name = report.nodeid.split("@")[0]
        self.reports[name].append(report)
        # A worker that has crashed reports no teardown
        if report.when not in ("setup", "call"):
            self.finish(name, self.reports.pop(name))

    def finish(self, name, reports):
        seconds = sum(report.duration for report in reports)
        skips = [report.longrepr[2] for report in reports if report.skipped]
        if any(report.failed for report in reports):
            lines = [f"FAIL {name} (after {seconds:.0f} s)"]
        elif skips:
            lines = [f"SKIP {name} ({skips[0].removeprefix('Skipped: ')})"]
        else:
            lines = [f"PASS {name} ({seconds:.0f} s)"]

        for kind, value in reports[-1].user_properties:
            if kind == "note":
                self.notes.append((name, value))
            else:
                lines.append(f"{kind} {name}: {value}")
        self.write(lines)

    def pytest_collectreport(self, report):
        if report.failed:
            self.write([f"FAIL {report.nodeid} (cannot be loaded)"])

    def pytest_terminal_summary(self, terminalreporter):
        if self.notes:
            terminalreporter.section("notes")
        for name, note in self.notes:
            terminalreporter.line(name)
            for line in note.splitlines():
                terminalreporter.line(f"    {line}")
