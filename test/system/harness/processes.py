#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Runs a case's commands, keeps their output, and ends them with the case."""

import json
import os
import pwd
import re
import shlex
import signal
import subprocess
import threading
import time
from pathlib import Path

from .paths import HOSTS_SH, TOP

# For "status": the command must fail, in whichever way
FAILURE = object()

# A line in which UCX or the transport reports trouble
COMPLAINT = r"UCX +(WARN|ERROR)"

# Seconds for a process to end in, once it has been asked
CLEAN_UP_LIMIT = 20

LEADER = """
    trap '' HUP TERM
    read _
    [ ! -e "/run/netns/$1-a" ] || "$0" destroy "$1"
    kill -KILL 0
"""


def words(*command):
    """Flattens nested lists, and makes strings of numbers and paths."""
    flat = []
    for word in command:
        flat += words(*word) if isinstance(word, (list, tuple)) else [word]
    return [str(word) for word in flat]


def matching(pattern, text):
    """The lines of the text in which the regular expression is found."""
    return [line for line in text.splitlines() if re.search(pattern, line)]


class Group:
    """The process group of one case.

    Its leader waits until the case closes its input, and then removes the
    case's hosts and kills the group. So that happens even if pytest is killed.
    """

    current = None

    def __init__(self, logs, hosts_name, niceness):
        self.logs = logs
        self.niceness = niceness
        self.processes = []
        self.leader = subprocess.Popen(
            ["sh", "-c", LEADER, HOSTS_SH, hosts_name],
            stdin=subprocess.PIPE, process_group=0)

    def __enter__(self):
        Group.current = self
        return self

    def __exit__(self, *exception):
        Group.current = None
        self._let_clean_up()
        self.leader.communicate()
        for process in self.processes:
            process.kill()
            process.wait(status=None)

    def _let_clean_up(self):
        """Asks first, if a process has hosts of its own to remove."""
        tidy = [process for process in self.processes
                if process.cleans_up and process.status is None]
        if tidy:
            os.killpg(self.leader.pid, signal.SIGTERM)
            deadline = time.monotonic() + CLEAN_UP_LIMIT
            wait_until(lambda: time.monotonic() > deadline or
                       all(process.status is not None for process in tidy))

    def transcript(self):
        """The last commands, and those that still run, with their output."""
        shown = [process for process in self.processes if not process.quiet]
        return "\n".join(process.describe(60) for process in shown
                         if process.in_background or process in shown[-6:])


class Process:
    """A command of the current case. Its output goes to a file."""

    def __init__(self, command, env=None, input=None, cwd=None, split=False,
                 quiet=False, cleans_up=False, in_background=False):
        """
        env        further variables; a value of None removes one
        input      bytes or text for its standard input
        split      keeps standard error out of "output", and in "errors"
        quiet      leaves it out of the transcript
        cleans_up  gives it SIGTERM and some time, if the case ends first
        """
        group = Group.current
        self.command = words(command)
        self.env = env or {}
        self.quiet = quiet
        self.cleans_up = cleans_up
        self.in_background = in_background

        log = group.logs / str(len(group.processes))
        self.output_file = log.with_suffix(".out")
        self._error_file = log.with_suffix(".err")
        input_file = log.with_suffix(".in")
        input_file.write_bytes(os.fsencode(input or ""))

        environment = {name: str(value) for name, value
                       in {**os.environ, **self.env}.items()
                       if value is not None}
        nice = ["nice", f"-n{group.niceness}"] if group.niceness else []
        with (open(input_file) as stdin,
              open(self.output_file, "a") as stdout,
              open(self._error_file, "a") as stderr):
            self._popen = subprocess.Popen(
                nice + self.command, env=environment, cwd=cwd, stdin=stdin,
                stdout=stdout, stderr=stderr if split else stdout,
                process_group=group.leader.pid)
        self.pid = self._popen.pid
        group.processes.append(self)
        # So that it leaves no zombie, which others would take for alive
        threading.Thread(target=self._popen.wait, daemon=True).start()

    def __repr__(self):
        return f"<{shlex.join(self.command)[-200:]}>"

    @property
    def status(self):
        """None while it runs, and minus the signal if one killed it."""
        return self._popen.returncode

    @property
    def output(self):
        return self.output_file.read_text(errors="replace")

    @property
    def errors(self):
        return self._error_file.read_text(errors="replace")

    @property
    def lines(self):
        return self.output.splitlines()

    def json(self):
        return json.loads(self.output_file.read_bytes().decode())

    def matching(self, pattern):
        """The lines of its output in which the regular expression is found."""
        return matching(pattern, self.output)

    def assert_one_line(self, pattern):
        assert len(self.lines) == 1
        assert self.matching(pattern)

    def send_signal(self, number):
        self._popen.send_signal(number)

    def kill(self):
        self._popen.kill()

    def wait(self, status=0):
        """Waits for its end with that status, or with any for None."""
        __tracebackhide__ = True
        actual = self._popen.wait()
        if status is FAILURE:
            assert actual != 0, self.describe()
        elif status is not None:
            assert actual == status, self.describe()
        return self

    def wait_until(self, condition):
        """As the function of that name, but fails if the process ends."""
        def is_met():
            has_ended = self.status is not None
            result = condition()
            assert result or not has_ended, self.describe()
            return result
        return wait_until(is_met)

    def wait_for_line(self, pattern):
        self.wait_until(lambda: matching(pattern, self.output + self.errors))

    def wait_for_port(self, port):
        """Until that TCP port is open in its network namespace."""
        def is_listening():
            return any(re.search(f":{port:04X} 0+:0000 0A ", read(table))
                       for table in (f"/proc/{self.pid}/net/tcp",
                                     f"/proc/{self.pid}/net/tcp6"))
        self.wait_until(is_listening)

    def describe(self, line_count=10):
        settings = [f"{name}={value}" for name, value in self.env.items()
                    if value is not None]
        lines = [line for line in (self.output + self.errors).splitlines()
                 if not re.match(r"\[( +OK| RUN|-+) *\]|$", line)]
        state = "runs" if self.status is None else f"status {self.status}"
        return "\n".join([f"$ {shlex.join(settings + self.command)}",
                          *lines[-line_count:], f"({state})"])


def start(*command, **options):
    """Starts a command in the background. Takes the options of Process."""
    return Process(command, in_background=True, **options)


def run(*command, status=0, **options):
    """Runs a command, which must end with that status; see Process.wait."""
    __tracebackhide__ = True
    return Process(command, **options).wait(status)


def common_sh(*command):
    """The command that calls a function of contrib/common.sh."""
    return ["bash", "-c", '. "$0" && "$@"', TOP / "contrib/common.sh", command]


def wait_until(condition):
    """Returns its first true result, unless the case's time is up first."""
    while not (result := condition()):
        time.sleep(0.03)
    return result


def read(path):
    """The text of a file, which is empty if the file is not there."""
    try:
        return Path(path).read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def write_script(path, text, shell="/bin/sh"):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{shell}\n{text}\n")
    path.chmod(0o755)
    return path


def without_root():
    """What to put before a command. It can read the case's files of now."""
    if os.geteuid() != 0:
        return []
    run("chmod", "-R", "a+rX", ".")
    group = pwd.getpwnam("nobody").pw_gid
    return ["setpriv", "--reuid=nobody", f"--regid={group}", "--clear-groups"]
