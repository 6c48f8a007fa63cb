"""How much a stretch may cost to trace, in interpreted instructions. One takes about a microsecond."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from .job import Job
from .recorder import Recorder

_MOST_COST = 40_000
"""A longer loop goes on in several stretches."""
_MOST_UNROLLED_COST = 600_000
_CALLS_TO_PAY = 250
"""A loop that moves through its arrays has no round twice. It is traced to that cost, if so many calls repay it."""
_ENOUGH_COST = 20_000
_ENOUGH_GAIN = 500
"""With either, a stretch has taken enough rounds of a loop that began before it."""


@dataclass
class Progress:
    """Of a loop of a known length."""

    length: int
    cost_before: int
    begun: int = 0

    def cost_to_come(self, cost: int) -> float:
        """If the other rounds are like those so far."""
        return (cost - self.cost_before) / max(self.begun, 1) * (self.length - self.begun)


class Budget:
    """Of one trace."""

    def __init__(self, job: Job, recorder: Recorder, *, is_repeat: bool) -> None:
        """A trace `is_repeat` if an earlier one has gone further, and has been found worth its cost."""
        self._job = job
        self._is_repeat = is_repeat
        self._recorder = recorder
        self._charged = 0
        self.instructions = 0
        self.moves_through_arrays = False
        """Whether a view has been at an index that was another before."""

    @property
    def cost(self) -> int:
        return self.instructions + self._recorder.cost

    @property
    def unpaid_cost(self) -> int:
        return self.cost - self._charged

    def is_spent(self, loops: Iterable[Progress]) -> bool:
        """Within these `loops`. Beyond the usual limit, the cost is charged to the job's credit."""
        excess = self.unpaid_cost - _MOST_COST
        if excess <= 0:
            return False
        if self._job.unrolling_credit <= 0 or not (self._is_repeat or self._may_go_on(loops)):
            return True
        self._charged += excess
        self._job.unrolling_credit -= excess
        return False

    def _may_go_on(self, loops: Iterable[Progress]) -> bool:
        if not self.moves_through_arrays or self.cost > self._recorder.gain * _CALLS_TO_PAY:
            return False
        to_come = max((loop.cost_to_come(self.cost) for loop in loops), default=math.inf)
        return self.cost + to_come <= _MOST_UNROLLED_COST and to_come <= self._job.unrolling_credit

    def has_enough_rounds(self) -> bool:
        """A round that others cannot repeat had better not be tied to those beside it."""
        has_enough = self.cost > _ENOUGH_COST or self._recorder.gain > _ENOUGH_GAIN
        return has_enough or self.moves_through_arrays
