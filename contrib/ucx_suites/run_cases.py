#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Runs the cases of UCX's googletest binary for one link; see ucx_suites.sh.

The binary's own verdict is not enough: it prints OK for a case that it
skipped, and a crash or a hang loses every later case.
"""

import argparse
import os
import re
import select
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator, Optional, TextIO

from cases import (Case, finish, leave_out, matching, option_parser,
                   stop_on_signals, stopping)

# Cases for one run of the binary: few enough to keep all jobs busy to the end
BATCH = 50

STARTED = re.compile(r"\[ RUN      \] (\S+)")
ENDED = re.compile(r"\[ +(OK|FAILED) +\] .* \(\d+ ms\)$")
SKIPPED = re.compile(r"\[     SKIP \] *(.*)")
COUNTERS = re.compile(r"efa_stats .*link=(\w+) .*\brx_packets=(\d+)")


def list_cases(command: list[str], link: str) -> list[Case]:
    prefixes = ("tcp/",) if link == "tcp" else ("efa/", "efa_tcp/")
    wanted = ":".join(prefix + "*" for prefix in prefixes)
    text = subprocess.run(
        [*command, "--gtest_list_tests", f"--gtest_filter={wanted}"],
        check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout
    cases, suite = [], ""
    for line in text.splitlines():
        if line.startswith(prefixes):
            suite = line.split()[0]
        elif line.startswith("  ") and suite:
            name, _, parameter = line.partition("# GetParam() = ")
            cases.append(Case(suite + name.strip(), parameter.strip()))
    return cases


class Batch:
    """One run of the binary, which may end before all its cases have run."""

    def __init__(self, cases: list[Case], options: argparse.Namespace,
                 log: TextIO) -> None:
        self.cases = {case.name: case for case in cases}
        self.options = options
        self.log = log
        self.current: Optional[Case] = None
        self.last: Optional[Case] = None
        self.output: list[str] = []
        self.since = time.monotonic()

    def run(self) -> None:
        process = subprocess.Popen(
            [*self.options.command, "--gtest_color=no", "--gtest_print_time=1",
             "--gtest_filter=" + ":".join(self.cases),
             "-s", self.options.seed],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, start_new_session=True)
        assert process.stdout is not None
        try:
            for line in self.lines(process.stdout.fileno()):
                self.take(line)
            self.judge_exit(process.wait(self.options.limit))
        except (TimeoutError, subprocess.TimeoutExpired):
            self.blame(f"no end after {self.options.limit} s")
        except InterruptedError:
            pass
        finally:
            self.flush()
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            process.stdout.close()

    def lines(self, fd: int) -> Iterator[str]:
        rest = b""
        while True:
            if stopping.is_set():
                raise InterruptedError
            if time.monotonic() > self.since + self.options.limit:
                raise TimeoutError
            if not select.select([fd], [], [], 0.5)[0]:
                continue
            data = os.read(fd, 65536)
            if not data:
                return
            *whole, rest = (rest + data).split(b"\n")
            for line in whole:
                yield line.decode(errors="replace")

    def flush(self) -> None:
        """A case's lines stay together, as several jobs share the log."""
        self.log.write("".join(line + "\n" for line in self.output))
        self.output = []

    def take(self, line: str) -> None:
        if match := STARTED.search(line):
            self.flush()
            self.current = self.cases[match[1]]
            self.since = time.monotonic()
        self.output.append(line)
        if self.current is None:
            return
        if match := COUNTERS.search(line):
            if match[1] != self.options.link:
                self.current.result = "failed"
                self.current.note = f"ran on {match[1]}"
            self.current.packets += int(match[2])
        elif match := SKIPPED.search(line):
            if self.current.result == "not run":
                self.current.result, self.current.note = "skipped", match[1]
        elif match := ENDED.search(line):
            if match[1] == "FAILED" or self.current.result == "failed":
                self.fail(self.current, self.current.note)
            elif self.current.result == "not run":
                self.current.result = "passed"
            self.current.seconds = time.monotonic() - self.since
            self.last, self.current = self.current, None
            self.since = time.monotonic()

    def judge_exit(self, status: int) -> None:
        # 1 is how the binary says that a case failed
        failed = any(case.result == "failed" for case in self.cases.values())
        if self.current is not None or status != int(failed):
            self.blame(f"the binary ended with status {status}")

    def blame(self, note: str) -> None:
        """A bad end outside any case counts against the last one."""
        if self.current is not None:
            self.current.seconds = time.monotonic() - self.since
        case = self.current or self.last
        if case is None:
            print(*self.output[-30:], f"No case started: {note}", sep="\n")
        else:
            self.fail(case, note)

    def fail(self, case: Case, note: str) -> None:
        case.result, case.note = "failed", note
        lines = [line for line in self.output if "efa_stats" not in line]
        title = f"Failed on {self.options.link}: {case.title} {note}"
        print("\n    ".join([title, *lines[1:21]]), flush=True)


def run_batch(cases: list[Case], options: argparse.Namespace,
              log: TextIO) -> None:
    """After a crash, starts the binary again for the cases that are left."""
    while cases and not stopping.is_set():
        Batch(cases, options, log).run()
        left = [case for case in cases if case.result == "not run"]
        cases = left if len(left) < len(cases) else []


def run_all(cases: list[Case], options: argparse.Namespace) -> None:
    waiting = [case for case in cases if case.result == "not run"]
    print(f"Running {len(waiting)} cases on {options.link},",
          f"seed {options.seed}", flush=True)
    batches = [waiting[i:i + BATCH] for i in range(0, len(waiting), BATCH)]
    with open(options.output / f"{options.link}.log", "w", buffering=1) as log:
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(lambda one: run_batch(one, options, log), batches))


def set_environment() -> None:
    """The suites choose their own settings; the user's would change them."""
    for name in list(os.environ):
        if name.startswith(("UCX_", "GTEST_")):
            del os.environ[name]
    # Each interface then writes its counters inside the case that closes it
    os.environ["UCX_EFA_STATS"] = "stdout"


def parse_options() -> argparse.Namespace:
    parser = option_parser(__doc__)
    parser.add_argument("--excluded", type=Path, required=True)
    parser.add_argument("command", nargs="+")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    stop_on_signals()
    set_environment()
    cases = matching(list_cases(options.command, options.link), options.cases)
    if not cases:
        sys.exit(f"There is no case for {options.link}: none matches, or the "
                 "transport did not load or has no device")

    leave_out(cases, "excluded", options.excluded, options.link)
    for case in cases:
        if "DISABLED_" in case.name:
            case.result, case.note = "skipped", "disabled by UCX"
    run_all(cases, options)
    finish(cases, options.output / f"{options.link}.tsv")


if __name__ == "__main__":
    main()
