#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""The proof, by efa's counters, that its SRD link carried a run."""

import re

from session import BenchError, Counters, parse_fields

# Has the counters arrive with the output, from whichever host
SETTINGS = {"UCX_EFA_STATS": "stdout"}
SHOWN = ("tx_packets", "tx_bytes", "rdma_reads", "rdma_writes", "rdma_bytes",
         "tx_resends", "tx_backoffs")


def prove(output: str, payload: int) -> Counters:
    """Returns the sums of the counters in the output of both ends, which must
    account for that many bytes."""
    busy = [line for line in re.findall(r"efa_stats .*", output)
            if parse_fields(line).get("rx_packets", 0) > 0]
    links = set(re.findall(r" link=(\w+)", " ".join(busy)))
    counters = parse_fields(" ".join(busy))

    if links - {"srd"}:
        problem = f"it went over {', '.join(sorted(links))}"
    elif len(busy) < 2:
        problem = f"{len(busy)} of efa's interfaces received anything"
    else:
        moved = (min(counters["tx_bytes"], counters["rx_bytes"])
                 + counters["rdma_bytes"])
        if moved >= payload:
            return counters
        problem = f"the counters account for {moved} of {payload} bytes"
    raise BenchError(f"SRD did not carry the run: {problem}\n{output}")


def describe(counters: Counters) -> str:
    return "on SRD: " + " ".join(f"{name}={counters[name]}" for name in SHOWN)
