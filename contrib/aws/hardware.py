#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""The EFA driver's own counters, and how they change during the report."""

from instance import Instance
from pair import Pair
from session import Skipped

# SYSFS_PATH is libibverbs' name for another tree. "lifespan" is a setting.
READ = """cd "${SYSFS_PATH:-/sys}/class/infiniband" 2>/dev/null || exit 0
for file in */hw_counters/* */ports/*/hw_counters/*; do
    [ -r "$file" ] && [ "${file##*/}" != lifespan ] &&
        read -r value <"$file" && echo "${file%%/*} ${file##*/} $value"
done; exit 0"""

# A healthy run leaves these alone, or nearly so
TROUBLE = ("retrans_pkts", "retrans_timeout_events", "rx_drops", "reg_mr_err",
           "unresponsive_remote_events", "impaired_remote_conn_events")

# By host, device and name
Readings = dict[tuple[str, str, str], int]


def _read(host: Instance) -> Readings:
    rows = [line.split() for line in host.run("sh", "-c", READ).splitlines()]
    return {(host.name, row[0], row[1]): int(row[2]) for row in rows
            if len(row) == 3 and row[2].isdigit()}


class Counters:
    """They count for every process of a host, and for UCX's srd too."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.start: Readings = {}

    def _read_both(self) -> Readings:
        self.pair.need("efa")
        readings = {**_read(self.pair.a), **_read(self.pair.b)}
        if not readings:
            raise Skipped("no device has hw_counters in sysfs")
        return readings

    def begin(self) -> str:
        self.start = self._read_both()
        return f"{len(self.start)} counters read"

    def end(self) -> str:
        changes = {key: value - self.start[key]
                   for key, value in self._read_both().items()
                   if key in self.start}
        totals = [(name, [change for key, change in changes.items()
                          if key[2] == name]) for name in TROUBLE]
        return "\n".join([
            " ".join(f"{name}={sum(each) if each else 'unknown'}"
                     for name, each in totals),
            *(f"{' '.join(key)} {change:+}"
              for key, change in changes.items() if change != 0)])
