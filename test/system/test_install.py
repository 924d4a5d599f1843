#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Building and installing as a user does, from a copy of the checkout."""

import os
import shutil
from pathlib import Path

import pytest

from harness.builds import Stack, make, project_files
from harness.cluster import Cluster
from harness.paths import TOP
from harness.processes import FAILURE, run, without_root

pytestmark = [pytest.mark.compiling, pytest.mark.timeout(1800)]


def copy_checkout(name):
    copy = Path(name).absolute()
    for file in project_files():
        (copy / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(TOP / file, copy / file, follow_symlinks=False)
    return copy


def assert_configure_refuses(option, pattern):
    configure = run(TOP / "configure", option, status=FAILURE)
    assert configure.matching(f"^configure: error: .*{pattern}")


def test_build_from_a_git_url_outlives_its_checkout(make_hosts, counters):
    origin = copy_checkout("origin")
    git = ["git", "-C", origin, "-c", "user.name=test",
           "-c", "user.email=test@localhost"]
    run(git, "init", "-q")
    run(git, "add", "--all")
    run(git, "commit", "-qm", "test")
    run("git", "clone", "-q", origin.as_uri(), "checkout")

    prefix = Path("prefix").absolute()
    run("./autogen.sh", cwd="checkout")
    configure = run("./configure", f"--prefix={prefix}", "--without-verbs",
                    "CFLAGS=-O0", cwd="checkout")
    assert configure.matching("building the UDP link alone")
    make("checkout")
    run("make", "install", cwd="checkout")
    shutil.rmtree(origin)
    shutil.rmtree("checkout")

    cluster = Cluster(make_hosts(), Stack(prefix), counters)
    cluster.assert_listed()
    cluster.mpi_check("64K")


def test_configure_refuses_the_source_of_another_ucx():
    os.makedirs("other/src/uct/base")
    Path("other/src/uct/base/uct_iface.h").touch()
    Path("other/configure.ac").write_text("define([ucx_ver_major], 1)\n"
                                          "define([ucx_ver_minor], 2)\n"
                                          "define([ucx_ver_patch], 3)\n")
    assert_configure_refuses(
        "--with-ucx-src=other",
        r"holds UCX 1\.2\.3, .* is 1\.[0-9.]+ .*releases/tag/v1\.")


def test_missing_headers_and_a_prefix_with_a_space_are_explained():
    assert_configure_refuses(
        "--with-ucx-src=nowhere",
        r"not a UCX source tree.* release 1\..*releases/tag/v1\.")
    assert_configure_refuses(f"--prefix={Path.cwd()}/a b", "no space or colon")

    build = run(TOP / "contrib/build.sh", "--with-verbs", "--prefix", "a b",
                status=FAILURE)
    assert build.matching("^build.sh: .*no space or colon")
    matrix = run(TOP / "contrib/matrix.sh", ".", status=FAILURE)
    assert matrix.matching("^matrix.sh: .* holds no source tree")


def test_demo_builds_and_runs_without_root():
    """With an empty cache, so that the download too is done without root."""
    checkout = copy_checkout("checkout")
    as_user = without_root()
    if as_user:
        run("chown", "-R", "nobody", checkout)

    demo = run(as_user, "checkout/contrib/demo.sh",
               env={"HOME": checkout, "EFA_CACHE_DIR": None,
                    "EFA_BUILD_ROOT": None})
    assert demo.matching("Transport: efa")
    assert demo.matching("mpi_check: passed")
    assert len(demo.matching("^efa sent [1-9]")) == 4
