"""What one call did, for `explain`."""

from collections import Counter
from dataclasses import dataclass, field

from .. import _native
from .._explanation import Explanation
from .stops import Stop
from .stretches import Ending


@dataclass
class Report:
    plans: list[_native.Explanation] = field(default_factory=list)
    fused: dict[str, None] = field(default_factory=dict)
    """The places of the fused ops."""
    left: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How often each place ran in NumPy, with the reason."""
    first_stop: Stop | None = None

    def add(self, ending: Ending) -> None:
        self.plans += ending.plans
        self.fused.update(dict.fromkeys(ending.places))

    def leave(self, place: str, why: str) -> None:
        self.left[place, why] += 1

    def explanation(self) -> Explanation:
        kernels = sum(plan.figures()[0] for plan in self.plans)
        lines = ["Nothing runs fused."]
        if kernels:
            count = "1 kernel runs" if kernels == 1 else f"{kernels} kernels run"
            lines = [f"{count} fused: {_ranges(list(self.fused))}."]
        lines.append("These run in NumPy:" if self.left else "Nothing runs in NumPy.")
        for (place, why), times in self.left.items():
            lines.append(f"  {place}: {why}" + f" ({times} times)" * (times > 1))
        if stop := self.first_stop:
            lines.append(f"The Python runs on each call, because of {stop.why} at {stop.place}.")
        else:
            lines.append(
                "The Python does not run on each call: checks of what it read take its place."
            )
        return Explanation(self.plans, "\n".join(lines))


def _ranges(places: list[str]) -> str:
    """Such as `model.py:3-5, 9; layers.py:12`."""
    lines_by_file: dict[str, list[int]] = {}
    for place in places:
        file, _, line = place.rpartition(":")
        if line.isdigit():
            lines_by_file.setdefault(file, []).append(int(line))

    texts = []
    for file, lines in lines_by_file.items():
        firsts = sorted(line for line in lines if line - 1 not in lines)
        lasts = sorted(line for line in lines if line + 1 not in lines)
        runs = [str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True)]
        texts.append(f"{file}:{', '.join(runs)}")
    return "; ".join(texts or places)
