#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#

"""The results of contrib/ucx_suites.sh and contrib/mpi_suites.sh."""

from collections import Counter

from .processes import read

RESULTS = {"passed": "PASS", "skipped": "SKIP", "excluded": "SKIP"}


class Results:
    """From a run's file, which has a line for each case."""

    def __init__(self, path):
        self.rows = [line.split("\t") for line in read(path).splitlines()]

    def carried(self):
        """How many cases passed with packets on the link."""
        return sum(result == "passed" and int(packets) > 0
                   for result, _, _, packets, *_ in self.rows)

    def count_each(self, count_case):
        for result, name, _, _, remark in self.rows:
            reason = {"passed": "", "skipped": remark.partition(".")[0],
                      "excluded": "It is excluded"}.get(result,
                                                        remark or result)
            count_case(RESULTS.get(result, "FAIL"),
                       f"{name} ({reason})" if reason else name)

    def __str__(self):
        counts = Counter(result for result, *_ in self.rows)
        return ", ".join(f"{counts[result]} {result}" for result
                         in ("passed", "failed", "skipped", "excluded")
                         ) + f"; {self.carried()} passed with packets"
