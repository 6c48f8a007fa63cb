"""What was fused, what was left to PyTorch, and why."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from torch._dynamo.utils import counters


class Report:
    """Of all graphs, forward and backward, that were compiled within a `reporting` block. It prints well."""

    def __init__(self) -> None:
        self.regions = 0
        """The programs that the fused ops make up."""
        self.fused: Counter[str] = Counter()
        """How often each ATen op was fused. Views are not counted, as they cost nothing."""
        self._left: Counter[tuple[str, str]] = Counter()
        self._uncaptured_before = _uncaptured()

    @property
    def left(self) -> Counter[tuple[str, str]]:
        """What PyTorch runs, each with the reason.

        That is the name of an ATen op, `"graph break"`, `"whole function"` or `"call of a region"`.
        """
        if self in OPEN:
            return self._left + (_uncaptured() - self._uncaptured_before)
        return self._left

    def count_left(self, steps: Iterable[tuple[str, str]]) -> None:
        self._left.update(steps)

    def __repr__(self) -> str:
        if not self.fused and not self.left:
            return "No op was compiled within the block. A function is compiled by its first call."
        fused = ", ".join(f"{count} {op}" for op, count in self.fused.most_common())
        lines = [
            f"Fused into {self.regions} region{'s' * (self.regions != 1)}: {fused or 'nothing'}"
        ]
        lines.append("Left to PyTorch:" + " nothing" * (not self.left))
        lines += [f"  {count} {op}: {reason}" for (op, reason), count in self.left.most_common()]
        return "\n".join(lines)


def _uncaptured() -> Counter[tuple[str, str]]:
    """Where Dynamo has kept code out of its graphs, in this process. No back end sees that code."""
    steps: Counter[tuple[str, str]] = Counter()
    for category in ("graph_break", "unimplemented"):
        for message, count in counters.get(category, {}).items():
            steps["graph break", message.partition("\n")[0]] += count
    frames = counters.get("frames", Counter())
    steps["whole function", "Dynamo gave it up, so its ops run in eager mode"] = (
        frames["total"] - frames["ok"]
    )
    return steps


OPEN: list[Report] = []


@contextmanager
def reporting() -> Iterator[Report]:
    """Put it around the first call, which is the one that compiles."""
    OPEN.append(report := Report())
    try:
        yield report
    finally:
        report._left = report.left
        OPEN.remove(report)
