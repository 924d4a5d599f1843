#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Builds that cases share. Each is made once in a run, by who needs it."""

import fcntl
import functools
import hashlib
import os
import re
import shutil
import signal
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from . import paths
from .paths import BUILD, BUILD_ROOT, SYSTEM, TOP
from .processes import common_sh, run

# Seconds to wait for a lock, and then to work under it
LOCK_LIMIT = 1800

WARNINGS = ["-Wall", "-Wextra", "-Werror"]
UCX_LIBRARIES = ["-lucp", "-luct", "-lucs", "-lucm"]

# The parts of a build that depend on UCX
PLUGIN_DIRECTORIES = ["src/uct/efa", "src/ucp_glue", "src/tools/info"]


@contextmanager
def off_the_clock():
    """Time spent in here does not count towards the case's own limit."""
    left, _ = signal.getitimer(signal.ITIMER_REAL)
    signal.setitimer(signal.ITIMER_REAL, LOCK_LIMIT if left else 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, left)


def _shared_file(key, suffix):
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    return paths.shared() / f"{digest}.{suffix}"


@contextmanager
def locked(key, mode=fcntl.LOCK_EX):
    """Keeps out the cases of other workers that lock the same key."""
    with open(_shared_file(key, "lock"), "w") as file:
        with off_the_clock():
            fcntl.flock(file, mode)
        yield


def once(function):
    """Calls it just once in the whole run, for the same arguments."""
    @functools.wraps(function)
    def wrapper(*arguments):
        key = (function.__qualname__, arguments)
        stamp = _shared_file(key, "done")
        with locked(key), off_the_clock():
            if not stamp.exists():
                function(*arguments)
                stamp.touch()
    return wrapper


def project_files():
    return run(common_sh("project_files"), quiet=True).lines


def copy_checkout(name):
    copy = Path(name).absolute()
    for file in project_files():
        (copy / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(TOP / file, copy / file, follow_symlinks=False)
    return copy


def configured(variable, build=BUILD):
    """Its value in the Makefile of that build."""
    return re.search(f"(?m)^{variable} = (.*)$",
                     (build / "Makefile").read_text())[1]


def release_name():
    return f"efa-{configured('PACKAGE_VERSION')}"


def make_archive(*arguments):
    name = f"{release_name()}.tar.gz"
    with locked("archive"):
        make(BUILD, *arguments)
        return shutil.move(BUILD / name, paths.shared() / name)


def release_archive():
    made = paths.shared() / f"{release_name()}.tar.gz"
    return made if made.exists() else make_archive("dist")


def make(directory, *arguments):
    __tracebackhide__ = True
    return run(common_sh("make_in", directory, arguments))


@once
def make_shared(build, subdirectory, *arguments):
    with locked(build):
        make(build / subdirectory, *arguments)


@once
def configure(build, *options):
    with locked(build):
        run(common_sh("configure_in", build, "--enable-werror", options))
        # Configures again if need be, before a caller's own flags can leak in
        make(build, "Makefile")


@once
def conda_create(prefix, *packages):
    run(common_sh("conda_create", prefix, packages))


def conda_env():
    """The prefix of conda-forge's UCX 1.22, Open MPI 5 and rdma-core."""
    if os.environ.get("EFA_CONDA_ENV"):
        return Path(os.environ["EFA_CONDA_ENV"])

    prefix = paths.CACHE / "conda-ucx-1.22"
    if not (prefix / ".complete").exists():
        if not shutil.which("micromamba"):
            pytest.skip("micromamba is not installed")
        conda_create(prefix, "ucx=1.22", "openmpi=5", "rdma-core")
    return prefix


@once
def _compile(program, compiler, *arguments):
    # The wrappers of MPI may name a compiler that is not installed with them
    run(compiler, "-g", WARNINGS, "-o", program, arguments,
        env={"OMPI_CC": "cc", "OSHMEM_CC": "cc", "MPICH_CC": "cc"})
    # Some cases run it as another user
    program.chmod(0o755)


@dataclass(frozen=True)
class Stack:
    """An installation of the transport, and the UCX and MPI that it is for."""

    prefix: Path = paths.PREFIX
    build: Path = BUILD
    # Of UCX and Open MPI, or None for those in PATH
    ucx: Path | None = None
    # Libraries that a program on emulated devices must load first
    preload: tuple = ()

    @property
    def launcher(self):
        return self.prefix / "bin/ucx_efa_run"

    @property
    def doctor(self):
        return self.prefix / "bin/ucx_efa_info"

    @property
    def plugin(self):
        """The module that UCX or the loader opens, and which opens a build."""
        return self.prefix / "lib/ucx/libuct_efa.so.0"

    @property
    def built_plugin(self):
        """The transport itself, in an installation for one UCX."""
        plugin, = self.prefix.glob("lib/ucx-efa-*/ucx-*/libuct_efa.so")
        return plugin

    @property
    def archive(self):
        """The transport as a static library."""
        return self.build / "src/uct/efa/.libs/libefa_impl.a"

    @property
    def flags(self):
        """For a compiler, to use this UCX."""
        return [f"-isystem{self.ucx}/include", f"-L{self.ucx}/lib",
                f"-Wl,-rpath,{self.ucx}/lib"] if self.ucx else []

    def tool(self, name):
        """A command of UCX or of Open MPI."""
        return self.ucx / "bin" / name if self.ucx else name

    def compile(self, name, compiler, *arguments):
        program = paths.shared() / (name + (f"-{self.ucx.name}"
                                            if self.ucx else ""))
        _compile(program, compiler, *arguments)
        return program

    def program(self, name, *flags):
        """Compiles programs/NAME.c, which is for UCT or UCP as it is named."""
        rest = ([TOP / "contrib/bench/uct_node.c", "-luct"]
                if name.startswith("uct_") else ["-lucp"])
        return self.compile(name, "cc", "-O2", "-Wno-unused-parameter",
                            SYSTEM / f"programs/{name}.c", *self.flags, *rest,
                            "-lucs", *flags)

    def gpu_program(self, name, *flags):
        """The same for one that includes gpu.h. It needs efa_emu --gpus."""
        return self.program(name, paths.CUDA / "libcuda.so.1", *flags)

    def mpi_program(self, name, *flags, compiler="mpicc"):
        """Compiles test/mpi/NAME.c."""
        pattern = "check_*.c" if name == "mpi_check" else f"{name}.c"
        return self.compile(f"{name}.{compiler}", self.tool(compiler), "-O2",
                            *sorted((TOP / "test/mpi").glob(pattern)), *flags)


def copy_installation(name, prefix=paths.PREFIX):
    return Stack(shutil.copytree(prefix, Path(name).absolute(), symlinks=True))


def install(build, *options, **fields):
    """Builds the transport with those options of configure."""
    configure(build, f"--prefix={build}/install", *options)
    for subdirectory in PLUGIN_DIRECTORIES:
        make_shared(build, subdirectory, "install")
    return Stack(build / "install", build, **fields)


def new_ucx_stack():
    if not paths.UCX_SRC:
        pytest.skip("UCX_SRC does not name a UCX 1.22 source tree")
    conda = conda_env()
    return install(BUILD_ROOT / "check/ucx-1.22", f"--with-ucx={conda}",
                   f"--with-ucx-src={paths.UCX_SRC}", ucx=conda)


def new_verbs_stack():
    """The system's UCX with conda-forge's rdma-core, which has RDMA write.

    That is preloaded, as UCX may load libibverbs before the plugin does, and
    a search path would bring conda-forge's UCX in too.
    """
    conda = conda_env()
    return install(BUILD_ROOT / "check/new-verbs", f"--with-verbs={conda}",
                   "CFLAGS=-O1", preload=(f"{conda}/lib/libefa.so.1",
                                          f"{conda}/lib/libibverbs.so.1"))


STACKS = {"system": Stack, "1.22": new_ucx_stack, "new_verbs": new_verbs_stack}


def on_stacks(*names):
    """Runs a test with each of these STACKS as its "stack" fixture."""
    return pytest.mark.parametrize("stack", names, indirect=True)


on_both_releases = on_stacks("system", "1.22")
