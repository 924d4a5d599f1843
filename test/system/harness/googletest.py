#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The googletest programs, where a system test runs them."""

import re

from .builds import make_shared
from .paths import BUILD, TOP
from .processes import run

RESULTS = {"OK": "PASS", "SKIPPED": "SKIP", "FAILED": "FAIL"}


def program(name="gtest"):
    make_shared(BUILD, "test/gtest", "-s", "check-build")
    return BUILD / "test/gtest" / name


def object_of(source):
    """What make calls the object of a source such as "base/node"."""
    return source.replace("/", "/gtest-", 1) + ".o"


def surface_objects():
    """The objects of the cases of UCT and UCP.

    They follow from the sources, as a build may hold those of removed files.
    """
    return [object_of(f"{directory}/{source.stem}")
            for directory in ("common", "base", "ucp") for source
            in sorted((TOP / "test/gtest" / directory).glob("*.cc"))]


def run_cases(count_case, command, cases, env=None, status=0):
    """Runs those cases, and counts each of them."""
    process = run(command, f"--gtest_filter={cases}", "--gtest_color=no",
                  "--gtest_print_time=1", "--gtest_brief=0", status=None,
                  env={"UCX_EFA_STATS": None, **(env or {})})
    for result, name in re.findall(
            r"(?m)\[ +(OK|SKIPPED|FAILED) +\] (.* \(\d+ ms\))$",
            process.output):
        count_case(RESULTS[result], name)
    return process.wait(status)
