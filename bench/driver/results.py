"""The figures of a run, as they are saved."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Self

PYTHON_PEERS = ("torch", "inductor", "xla", "copy")
RUST_PEERS = ("candle", "burn-flex", "loop")
PEERS = PYTHON_PEERS + RUST_PEERS
# `copy` and `loop` are yardsticks, and not libraries to beat.
RIVALS = ("torch", "inductor", "xla", "candle", "burn-flex")
THREADS = (1, 2)
SMALL = ("add_small", "rope_decode", "swiglu_decode")

Figures = dict[str, dict[str, float]]


@dataclass
class Results:
    machine: dict[str, str]
    versions: dict[str, str]
    # The JITs that the machine runs, the default one first.
    backends: list[str]
    # The least microseconds by workload, then thread count, then back end or peer.
    times: dict[str, Figures] = field(default_factory=dict)
    # Microseconds of a Python peer's call on almost no elements, by workload and peer.
    dispatch: Figures = field(default_factory=dict)
    # The named figures of each case of each probe.
    probes: dict[str, Figures] = field(default_factory=dict)

    def among(self, names: Container[str]) -> Self:
        """The same, with the times of these workloads alone."""
        return replace(self, times={name: t for name, t in self.times.items() if name in names})

    def ours(self, workload: str, threads: int) -> float:
        return self.times[workload][str(threads)][self.backends[0]]

    def fastest(self, workload: str, threads: int) -> str | None:
        times = self.times[workload][str(threads)]
        return min((peer for peer in RIVALS if peer in times), key=times.__getitem__, default=None)

    def speedups(self, threads: int) -> dict[str, float]:
        """The fastest peer's time over ours, for each workload that a peer ran."""
        return {
            workload: times[str(threads)][peer] / self.ours(workload, threads)
            for workload, times in self.times.items()
            if (peer := self.fastest(workload, threads))
        }

    def mostly_dispatch(self, workload: str, threads: int, peer: str) -> bool:
        overhead = self.dispatch.get(workload, {}).get(peer, 0.0)
        return overhead > self.times[workload][str(threads)][peer] / 2
