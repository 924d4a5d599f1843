#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""Building and installing as a user does, outside the checkout."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness.builds import (Stack, conda_create, configured, copy_checkout,
                            copy_installation, locked, make, release_archive,
                            release_name)
from harness.cluster import Cluster
from harness.emulator import driverless_sysfs
from harness.paths import BUILD, PREFIX, TOP
from harness.processes import FAILURE, run, without_root, write_script
from harness.sources import Mirror
from test_last_release import release  # noqa: F401

pytestmark = [pytest.mark.compiling, pytest.mark.timeout(1800)]


def assert_configure_refuses(option, pattern):
    configure = run(TOP / "configure", option, status=FAILURE)
    assert configure.matching(f"^configure: error: .*{pattern}")


def assert_lacks_verbs_and_says_so(stack):
    assert not run("ldd", stack.built_plugin).matching("libibverbs|libefa")

    info = run(stack.launcher, "ucx_info", "-d", env={"UCX_EFA_LINKS": "srd"},
               status=None)
    assert info.matching("UCX +ERROR efa: .*built without rdma-core")

    info = run(stack.launcher, "ucx_info", "-u", "t", "-w",
               env={"SYSFS_PATH": driverless_sysfs()}, status=None)
    assert info.matching(
        "is an EFA, but this plugin was built without rdma-core")


def test_build_from_a_git_url_outlives_its_checkout(make_hosts, counters):
    """It is also the one build without rdma-core that runs jobs."""
    origin = copy_checkout("origin")
    git = ["git", "-C", origin, "-c", "user.name=test",
           "-c", "user.email=test@localhost"]
    run(git, "init", "-q")
    run(git, "add", "--all")
    run(git, "commit", "-qm", "test")
    run("git", "clone", "-q", origin.as_uri(), "checkout")

    prefix = Path("prefix").absolute()
    build = run("checkout/contrib/build.sh", "--prefix", prefix,
                "--without-verbs", "--enable-werror", "CFLAGS=-O0",
                env={"EFA_BUILD_ROOT": None})
    assert build.matching("building the UDP link alone")
    shutil.rmtree(origin)
    shutil.rmtree("checkout")

    cluster = Cluster(make_hosts(), Stack(prefix), counters)
    cluster.assert_listed()
    cluster.mpi_check("64K")
    cluster.perftest("tag_bw", 100000, 20)
    assert_lacks_verbs_and_says_so(Stack(prefix))


def test_installing_over_the_last_release(release, make_hosts,  # noqa: F811
                                          counters):
    copy = copy_installation(f"root{PREFIX}", release.prefix)
    assert run(copy.launcher, "ucx_info", "-d").matching("Transport: efa")
    with locked(BUILD):
        make(BUILD, "install", f"DESTDIR={Path.cwd()}/root")

    plugin = run(copy.launcher, copy.doctor, "--json",
                 split=True).json()["plugin"]
    assert plugin["path"] == str(copy.built_plugin)
    Cluster(make_hosts(), copy, counters).mpi_check("64K")


def test_conda_user_needs_no_option_and_no_root(counters):
    """This UCX is of the same release as Debian's, whose source it can use."""
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is not installed")
    version = re.search(r"\d+\.\d+\.\d+", run("ucx_info", "-v").output)[0]
    conda = Path("env").absolute()
    conda_create(conda, "--no-deps", f"ucx={version}", "rdma-core", "libnl")
    run("tar", "-xzf", release_archive())
    source = Path(release_name()).absolute()
    both = copy_installation(source / "install")
    first = both.built_plugin

    # As on a Debian that has none of the packages which the environment brings
    write_script("tools/dpkg-query", """
        case $* in *ucx* | *verbs* | *auto* | *dpkg-dev*) exit 1 ;; esac
        exec /usr/bin/dpkg-query "$@"
        """)
    mirror = Mirror()
    settings = mirror.settings(configured("ucx_src"), version)
    as_user = without_root()
    if as_user:
        run("chown", "-R", "nobody", source)
    active = {"CONDA_PREFIX": conda,
              "PATH": f"{conda}/bin:{Path.cwd()}/tools:/usr/bin:/bin"}
    build = run(as_user, source / "contrib/build.sh",
                env={**active, **settings, "CFLAGS": "-O0",
                     "EFA_CACHE_DIR": None, "EFA_BUILD_ROOT": None})
    assert build.matching(f"^Verbs: +rdma-core in {conda}$")
    assert len(mirror.requests()) == 1

    # Each UCX gets its own build, though the other's would load too
    second, = set(first.parent.parent.glob(f"*/{first.name}")) - {first}
    for env, plugin in ({}, first), (active, second):
        counters.reset()
        perftest = run(both.launcher, "ucx_perftest", "-l", "-t", "tag_lat",
                       "-n", 10, "-w", 1,
                       env={**env, "UCX_TLS": "efa", "UCX_NET_DEVICES": "lo",
                            "LD_DEBUG": "files"})
        assert counters.sum("rx_packets") >= 10
        assert re.findall(r"calling init: (.*/libuct_efa\.so)\n",
                          perftest.output) == [str(plugin)]
        report = run(both.doctor, "--json", env=env, split=True, status=None)
        assert report.json()["plugin"]["path"] == str(plugin)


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
    run(TOP / "contrib/build.sh", "/opt/efa", status=FAILURE).assert_one_line(
        "^build.sh: unknown argument '/opt/efa'.* --prefix")
    matrix = run(TOP / "contrib/matrix.sh", ".", status=FAILURE)
    assert matrix.matching("^matrix.sh: .* holds no source tree")


def test_demo_builds_and_runs_without_root(make_hosts, counters):
    """From the release archive. The cache is empty, so that the download too
    is done without root."""
    run("tar", "-xzf", release_archive())
    checkout = Path(release_name()).absolute()
    as_user = without_root()
    if as_user:
        run("chown", "-R", "nobody", checkout)

    demo = run(as_user, checkout / "contrib/demo.sh",
               env={"HOME": checkout, "EFA_CACHE_DIR": None,
                    "EFA_BUILD_ROOT": None})
    assert demo.matching("Transport: efa")
    assert demo.matching("mpi_check: passed")
    assert len(demo.matching("^efa sent [1-9]")) == 4

    Cluster(make_hosts(), Stack(checkout / "install"),
            counters).mpi_check("64K")
