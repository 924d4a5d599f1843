#
# Copyright (C) The efa authors, 2026.
# See file LICENSE for terms.
#
"""What the benchmark measures. To measure something more, add a Row."""

from dataclasses import dataclass, field
from typing import Callable, Optional

KIB = 1 << 10
MIB = 1 << 20


@dataclass(frozen=True)
class Metric:
    unit: str
    # From microseconds per message, and the message's bytes
    convert: Callable[[float, int], float]
    lower_is_better: bool = False


LATENCY = Metric("us", lambda usec, size: usec, lower_is_better=True)
RATE = Metric("Mmsg/s", lambda usec, size: 1 / usec)
BANDWIDTH = Metric("MiB/s", lambda usec, size: size / MIB / usec * 1e6)


@dataclass(frozen=True)
class Network:
    mtu: int = 9000
    gso_max_segs: Optional[int] = None
    loss: float = 0.0  # Percent, each way


@dataclass(frozen=True)
class Target:
    """A bound on efa's figure divided by a rival's, on one network."""

    rival: str
    ratio: float
    network: Network = Network()


@dataclass(frozen=True)
class Row:
    test: str  # Of ucx_perftest
    size: int
    metric: Metric
    bare: Optional[str] = None  # The like mode of udp_bare
    targets: list[Target] = field(default_factory=list)

    @property
    def name(self) -> str:
        for suffix, scale in (("M", MIB), ("K", KIB)):
            if self.size % scale == 0:
                return f"{self.test}:{self.size // scale}{suffix}"
        return f"{self.test}:{self.size}"


ROWS = [
    Row("tag_lat", 8, LATENCY, "pingpong", [Target("tcp", 1.0)]),
    Row("tag_bw", 8, RATE, None, [Target("tcp", 3.0)]),
    Row("tag_bw", 8 * KIB, BANDWIDTH),
    Row("tag_bw", MIB, BANDWIDTH, "stream", [Target("tcp", 1.0)]),
    Row("ucp_put_bw", MIB, BANDWIDTH, "stream"),
    Row("ucp_get", MIB, BANDWIDTH, "stream"),
]

# Each row tries tcp with each of these, and keeps the fastest
_LARGE_SEGMENTS = {"UCX_TCP_TX_SEG_SIZE": "256K",
                   "UCX_TCP_RX_SEG_SIZE": "256K"}
TCP_SETTINGS: dict[str, dict[str, str]] = {
    "defaults": {},
    "large segments": _LARGE_SEGMENTS,
    "large segments, eager": {**_LARGE_SEGMENTS, "UCX_RNDV_THRESH": "inf"},
    "large socket buffers": {"UCX_TCP_SNDBUF": "4M", "UCX_TCP_RCVBUF": "4M"},
}
