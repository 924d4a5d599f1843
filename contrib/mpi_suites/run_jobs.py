#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Runs MPICH's suite for one MPI on one link, from host a; see mpi_suites.sh.
"""

import argparse
import os
import re
import select
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Optional, TextIO

from cases import finish, leave_out, option_parser, stop_on_signals, stopping
from testlist import HERE, Job, list_jobs

REMOTE_SHELL = str(HERE / "on_host_b.sh")

# Summed over a run, to show that its faults happened
TOTALS = ("rx_packets", "tx_resends", "fault_reorder", "rdma_reads",
          "rdma_writes")

# Most cases take less time than their start, much of which is hwloc's search
COMMON_SETTINGS = {
    "HWLOC_SYNTHETIC": "package:1 core:2 pu:1",
    "HWLOC_PLUGINS_PATH": "/nonexistent",
    "LC_ALL": "C",
}

# Only UCX may carry data. Naming the other components saves loading the rest.
OPEN_MPI_PARAMETERS = {"btl": "self", "coll": "basic,inter,libnbc,self,tuned"}
OPEN_MPI_4_PARAMETERS = {
    "plm": "rsh", "plm_rsh_agent": REMOTE_SHELL, "oob_tcp_if_include": "eth0",
    "orte_leave_session_attached": "1", "pmix": "ext3x", "ras": "^slurm",
    "rmaps": "round_robin", "routed": "direct", "regx": "naive",
    "reachable": "weighted", "shmem": "mmap", "op": "^avx", "topo": "basic",
    "schizo": "ompi,orte", "odls": "default", "rtc": "^hwloc",
}

# Open MPI's launcher says this when its child has been quicker than itself
LAUNCHER_NOISE = re.compile(r"\[\S+\] plm:[rs]sh: Warning: setpgid\(.*\n")

# One case at a time may take gigabytes
much_memory = threading.Lock()


def environment(options: argparse.Namespace) -> dict[str, str]:
    """Returns what ucx_efa_run sets up, with none of the user's settings."""
    settings = {name: value for name, value in os.environ.items()
                if not name.startswith(("UCX_", "OMPI_", "MPIR_", "PRTE_"))}
    yielding = str(options.suites / options.mpi / "yield.so")
    settings.update(COMMON_SETTINGS, LD_PRELOAD=yielding,
                    HOST_B_PID=options.host_b[1], EMULATOR="",
                    UCX_TLS="efa,self", UCX_NET_DEVICES="eth0")
    if options.link == "tcp":
        settings["UCX_TLS"] = "tcp,self"
    elif options.link != "udp":
        settings.update(UCX_NET_DEVICES="rdmap0s6:1",
                        EMULATOR=options.emulator)

    text = subprocess.run([options.prefix / "bin/ucx_efa_run", "env", "-0"],
                          env=settings, check=True, stdout=subprocess.PIPE,
                          text=True).stdout
    settings = dict(item.split("=", 1) for item in text.split("\0") if item)
    # These would start each rank through ucx_efa_run once more
    del settings["OMPI_MCA_orte_fork_agent"]
    del settings["PRTE_MCA_odls_base_exec_agent"]
    if options.link == "tcp":  # Nothing of ours may be why a case fails there
        settings.pop("UCX_PLUGIN_PATH", None)
        settings["LD_PRELOAD"] = yielding
    return settings


def launcher(options: argparse.Namespace, ranks: int) -> list[str]:
    """Neighbouring ranks are on different hosts."""
    hosts = [socket.gethostname(), options.host_b[0]][:ranks]
    if options.mpi == "mpich":
        # MPICH would use shared memory of its own within a host
        return [options.mpirun, "-launcher", "rsh", "-launcher-exec",
                REMOTE_SHELL, "-hosts", ",".join(hosts), "-n", str(ranks),
                "-genv", "MPIR_CVAR_NOLOCAL", "1"]

    command = [options.mpirun, "--allow-run-as-root", "-n", str(ranks),
               "--host", ",".join(f"{host}:{ranks}" for host in hosts),
               "--map-by", "node", "--bind-to", "none"]
    parameters = dict(OPEN_MPI_PARAMETERS)
    if options.mpi == "openmpi":
        parameters.update(OPEN_MPI_4_PARAMETERS)
    else:
        command += ["--prtemca", "plm_ssh_agent", REMOTE_SHELL,
                    "--prtemca", "prte_if_include", "eth0"]
    for name, value in parameters.items():
        command += ["--mca", name, value]
    return command


def free_gigabytes() -> float:
    match = re.search(r"MemAvailable: *(\d+)",
                      Path("/proc/meminfo").read_text())
    return int(match[1]) / 2**20 if match else 0


def kill_job(work: Path) -> None:
    """Ranks and daemons leave the launcher's session, but keep its TMPDIR."""
    mark = f"TMPDIR={work}".encode()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if mark in (process / "environ").read_bytes().split(b"\0"):
                os.kill(int(process.name), signal.SIGKILL)


def wait_for(process: subprocess.Popen[bytes], limit: float) -> bool:
    """Returns whether it has ended."""
    deadline = time.monotonic() + limit
    with open(os.pidfd_open(process.pid)) as end:
        while time.monotonic() < deadline and not stopping.is_set():
            if select.select([end], [], [], 0.5)[0]:
                return True
    return False


def read_counters(text: str) -> Counter[str]:
    counters: Counter[str] = Counter()
    for name, value in re.findall(r"(?<!\S)(\w+)=(\d+)(?!\S)", text):
        counters[name] += int(value)
    return counters


class Run:
    def __init__(self, options: argparse.Namespace, log: TextIO) -> None:
        self.options = options
        self.log = log
        self.environment = environment(options)
        self.emulator = self.environment["EMULATOR"]
        self.totals: Counter[str] = Counter()
        self.lock = threading.Lock()

    def command(self, job: Job, work: Path) -> list[str]:
        options = self.options
        emulator = [self.emulator, "--host", "a", "--profile", options.link,
                    "--faults", options.faults, "--seed", options.seed,
                    "--stats-file", str(work / "emulator")]
        return [*(emulator if self.emulator else []),
                *launcher(options, job.ranks),
                str(options.suites / options.mpi / job.name), *job.arguments]

    def execute(self, job: Job, work: Path) -> Optional[int]:
        """Returns the job's status, or None if it did not end in time."""
        settings = {**self.environment,
                    **dict(item.split("=", 1) for item in job.settings),
                    "TMPDIR": str(work)}
        if self.options.link != "tcp":
            settings["UCX_EFA_STATS"] = f"file:{work}/stats.%h.%p"
        start = time.monotonic()
        with open(work / "output", "w") as output:
            process = subprocess.Popen(
                self.command(job, work), env=settings, cwd=work, stdout=output,
                stdin=subprocess.DEVNULL, stderr=output)
        ended = wait_for(process, self.options.limit * job.patience)
        job.seconds = time.monotonic() - start
        if not ended:
            process.kill()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        job.cpu_seconds = usage.ru_utime + usage.ru_stime
        if status != 0:
            kill_job(work)
        return process.returncode if ended else None

    def count(self, job: Job, work: Path) -> int:
        """Adds up the job's counters. Returns how many hosts used the link."""
        link = "srd" if self.emulator else self.options.link
        counters: Counter[str] = Counter()
        hosts = set()
        for path in work.glob("stats.*"):
            for line in path.read_text().splitlines():
                if f" link={link} " in line and " rx_packets=0 " not in line:
                    counters.update(read_counters(line))
                    hosts.add(path.stem)
        job.packets = counters["rx_packets"]
        with suppress(FileNotFoundError):
            counters.update(read_counters((work / "emulator").read_text()))
        with self.lock:
            self.totals.update(counters)
        return len(hosts)

    def fault(self, job: Job, status: Optional[int], output: str,
              hosts: int) -> str:
        """Returns what was wrong with the job, if anything."""
        if status is None:
            return f"no end after {job.seconds:.0f} s"
        if status != 0:
            return f"status {status}"
        # This is the suite's own rule
        if LAUNCHER_NOISE.sub("", output).strip() != "No Errors":
            return 'it printed more or less than "No Errors"'
        if self.options.link != "tcp" and job.ranks > 1 and hosts < 2:
            return "the counters show no traffic between the hosts"
        return ""

    def judge(self, job: Job) -> str:
        """Runs it, sets its result, and returns its output."""
        programs = self.options.suites / self.options.mpi
        if not (programs / job.name).exists():
            job.result = "failed"
            job.note = f"it did not build; see {programs}/build.log"
            return ""
        if job.gigabytes > free_gigabytes():
            job.result = "skipped"
            job.note = f"it needs {job.gigabytes} GiB of memory"
            return ""

        with tempfile.TemporaryDirectory(prefix="efa-mpi.") as name:
            work = Path(name)
            status = self.execute(job, work)
            output = (work / "output").read_text(errors="replace")
            hosts = self.count(job, work)
        if not stopping.is_set():
            job.note = self.fault(job, status, output, hosts)
            job.result = "failed" if job.note else "passed"
        return output

    def run(self, job: Job) -> None:
        with ExitStack() as stack:
            if job.gigabytes:
                stack.enter_context(much_memory)
            if stopping.is_set():
                return
            output = self.judge(job)
        self.log.write(f"== {job.result} in {job.seconds:.2f} s, with "
                       f"{job.cpu_seconds:.2f} s of CPU: {job.title}\n"
                       f"{output}")
        if job.result == "failed":
            title = f"Failed on {self.options.link}: {job.title}: {job.note}"
            print("\n    ".join([title, *output.splitlines()[:10]]),
                  flush=True)


def parse_options() -> argparse.Namespace:
    parser = option_parser(__doc__)
    parser.add_argument("--mpi", required=True)
    parser.add_argument("--mpirun", required=True)
    parser.add_argument("--suites", type=Path, required=True)
    parser.add_argument("--prefix", type=Path, required=True)
    parser.add_argument("--emulator", required=True)
    parser.add_argument("--faults", required=True)
    parser.add_argument("--host-b", nargs=2, metavar=("NAME", "PID"),
                        required=True)
    parser.add_argument("--quick", action="store_true")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    stop_on_signals()
    jobs = list_jobs(options.suites / "lists", options.mpi, options.cases,
                     options.quick)
    if options.link != "tcp":
        leave_out(jobs, "excluded", HERE / "excluded.txt", options.mpi)

    waiting = [job for job in jobs if job.result == "not run"]
    print(f"Running {len(waiting)} cases of {options.mpi} on {options.link},",
          f"seed {options.seed}", flush=True)
    stem = options.output / f"{options.mpi}-{options.link}"
    with open(f"{stem}.log", "w", buffering=1) as log:
        run = Run(options, log)
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(run.run, waiting))

    Path(f"{stem}.counters").write_text(
        "".join(f"{name}={run.totals[name]}\n" for name in TOTALS))
    finish(jobs, Path(f"{stem}.tsv"))


if __name__ == "__main__":
    main()
