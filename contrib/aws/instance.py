#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""Runs commands on this host or, through a remote shell, on the other one."""

import os
import shlex
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from session import BenchError, with_settings

GRACE = 5  # Seconds between asking a command to end and killing it
LISTENING = "[the port is open]\n"

# Killing ssh leaves its command running. So each command has a time limit on
# its own host, and also ends when its input closes, as when this script dies.
SUPERVISE = f"""exec 3<&0
timeout -k {GRACE} "$@" </dev/null 3<&- & job=$!
{{ read -r _ <&3; kill $job; }} >/dev/null 2>&1 &
wait $job; status=$?
kill $! 2>/dev/null; exit $status"""

# Watches the kernel's table, as a trial connection would count as the client
ANNOUNCE = f"""is_open() {{
    grep -qsE ":$(printf %04X "$0") 0+:0000 0A " /proc/net/tcp /proc/net/tcp6
}}
if is_open; then echo "TCP port $0 is in use"; exit 1; fi
(until is_open; do kill -0 $$ || exit; sleep 0.02; done
 printf %s '{LISTENING}') 2>/dev/null &
exec "$@" """


class Deadline:
    """Of the current step; all its commands share it."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.restart()

    def restart(self) -> None:
        self.end = time.monotonic() + self.limit

    def left(self) -> float:
        return max(0, self.end - time.monotonic())


class Job:
    """A running command."""

    def __init__(self, title: str, command: list[str],
                 deadline: Deadline) -> None:
        self.title = title
        self.deadline = deadline
        self.log = tempfile.TemporaryFile()
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE,
                                      stdout=self.log, stderr=self.log,
                                      start_new_session=True)

    def _written(self) -> str:
        # The child shares the file's offset, so leave that alone
        fd = self.log.fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")

    def output(self) -> str:
        return self._written().replace(LISTENING, "")

    def wait_for_port(self) -> None:
        while LISTENING not in self._written():
            if self.child.poll() is not None or self.deadline.left() == 0:
                raise BenchError(f"the server did not start\n{self.finish()}")
            time.sleep(0.01)

    def stop(self) -> None:
        assert self.child.stdin is not None
        self.child.stdin.close()
        try:
            self.child.wait(2 * GRACE)
        except subprocess.TimeoutExpired:
            os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()

    def finish(self) -> str:
        """Returns its output, if it succeeds in time."""
        try:
            status = self.child.wait(self.deadline.left())
            if status == 0:
                return self.output()
            problem = f"status {status}"
        except subprocess.TimeoutExpired:
            problem = f"no end within the step's {self.deadline.limit:g} s"
            self.stop()
        raise BenchError(f"{problem}\n{self.title}\n{self.output()}")


@dataclass
class Instance:
    name: str
    rsh: list[str]  # With the host; empty for this one
    settings: dict[str, str]  # The environment of every command
    deadline: Deadline

    @contextmanager
    def start(self, command: list[str], port: int = 0) -> Iterator[Job]:
        """Given a port, waits until the command listens there."""
        announce = ["sh", "-c", ANNOUNCE, str(port)] if port else []
        words = ["sh", "-c", SUPERVISE, "sh",
                 f"{self.deadline.left() + GRACE:.0f}", *announce,
                 *with_settings(self.settings), *command]
        job = Job(f"{self.name}$ {shlex.join(command)}",
                  [*self.rsh, shlex.join(words)] if self.rsh else words,
                  self.deadline)
        try:
            if port:
                job.wait_for_port()
            yield job
        finally:
            job.stop()
            job.log.close()

    def run(self, *command: str) -> str:
        with self.start(list(command)) as job:
            return job.finish()

    def receive(self, path: Path) -> None:
        """Copies a file of this host to the same path there, which may be the
        very same file."""
        script = 'cat >"$0.new" && chmod 700 "$0.new" && mv "$0.new" "$0"'
        try:
            subprocess.run(
                [*self.rsh, shlex.join(["sh", "-c", script, str(path)])],
                input=path.read_bytes(), capture_output=True, check=True,
                timeout=self.deadline.left())
        except subprocess.SubprocessError as error:
            said = getattr(error, "stderr", None) or b""
            raise BenchError(f"cannot copy {path} to {self.name}\n{error}\n"
                             f"{said.decode(errors='replace')}") from error
