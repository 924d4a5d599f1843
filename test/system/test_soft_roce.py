#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The UD link on a real kernel's Soft-RoCE, inside contrib/rxe_vm.sh.

The cases are in guest/. EFA_RXE_ALL=1 adds those that take minutes.
"""

import sys

import pytest

from harness import googletest
from harness.paths import SYSTEM, TOP, shared
from harness.processes import read, run


@pytest.mark.timeout(1800)
def test_in_a_virtual_machine(stack, count_case):
    architecture = run("sh", "-c", "dpkg --print-architecture", status=None)
    if architecture.lines != ["amd64"]:
        pytest.skip("needs Debian on x86-64")

    # Compile here, where that is quick
    stack.mpi_program("mpi_check")
    googletest.program()

    results = shared() / "guest.results"
    guest = run(TOP / "contrib/rxe_vm.sh", sys.executable, "-m", "pytest",
                "-p", "pytest_timeout", "-o", "required_plugins=",
                SYSTEM / "guest/test_rxe.py", cwd=shared(), status=None,
                env={"EFA_RESULTS": results, "EFA_CASES": None,
                     "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}, cleans_up=True)
    for line in read(results).splitlines():
        count_case(*line.split(maxsplit=1))
    assert guest.status == 0, guest.output
