#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""What contrib/matrix.sh runs for each release of UCX, given as --ucx-tree."""

import os
from pathlib import Path

import pytest

from harness import googletest
from harness.builds import conda_create, install, make_shared
from harness.paths import BUILD_ROOT, CACHE
from harness.processes import matching, run
from test_example import test_example_sleeps_and_outlives_its_peers  # noqa

pytestmark = pytest.mark.timeout(1200)

CONDA_ROOT = Path(os.environ.get("EFA_CONDA_ROOT", CACHE / "conda")).absolute()


def pytest_generate_tests(metafunc):
    trees = dict(tree.split("=", 1)
                 for tree in metafunc.config.option.ucx_tree)
    metafunc.parametrize("stack", list(trees.items()), ids=list(trees),
                         indirect=True)


@pytest.fixture
def stack(request):
    release, tree = request.param
    ucx = CONDA_ROOT / f"ucx-{release}"
    conda_create(ucx, f"ucx={release}")
    return install(BUILD_ROOT / "matrix" / release, "--with-gtest",
                   f"--with-ucx={ucx}", f"--with-ucx-src={tree}",
                   "CXXFLAGS=-O0", ucx=ucx)


def test_builds_and_loads(stack):
    info = run(stack.launcher, stack.tool("ucx_info"), "-d")
    assert info.matching("Transport: efa")
    assert not info.matching("^efa: ")


def test_perftest(cluster):
    cluster.perftest_each_kind()


def test_googletest(stack, note):
    """Not the simulator's, which use no UCT and take long to compile."""
    make_shared(stack.build, "test/gtest", "gtest",
                f"gtest_OBJECTS={' '.join(googletest.SURFACE_OBJECTS)}")
    gtest = run(stack.build / "test/gtest/gtest", "--gtest_color=no",
                "--gtest_filter=base_*:ucp_*", "--gtest_brief=1",
                env={"UCX_EFA_STATS": None}, status=None)
    (stack.build / "gtest.log").write_text(gtest.output)
    note("\n".join(matching(r"^\[  (PASSED|SKIPPED|FAILED) +\] \d",
                            gtest.output)))
    assert gtest.status == 0
    assert gtest.matching(r"^\[  PASSED  \] [1-9]")
