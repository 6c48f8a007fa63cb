"""A call that is no single stretch: replays in turn with steps that are done for real."""

import threading
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from types import CellType
from typing import Any

import numpy as np

from .. import _native
from .._bytecode import handover, user_frames
from .._bytecode.frame import Frame, contents
from .._bytecode.host import NULL
from .._bytecode.instructions import Pause
from . import naming, stretches, strict
from .job import Job
from .out import as_tail_call, call_plainly, deliver_plainly
from .report import Report
from .stops import Refusal, Stop
from .stretches import Ending, Start
from .things import ARRAYS

STEP_COST = 15
"""Costs are estimates in microseconds. This is what a step for real adds to the step itself."""
_MOST_LOSS = 10_000
"""Once the steps of a call have cost this much more than its stretches have gained, CPython takes over."""
_MOST_TRACING = 300_000
"""The same for what its traces have cost."""
_MOST_REPLAYS = 128
_MOST_SHAPES = 8
_PLAIN_CALLS = 255
"""After a call that gained nothing. What the function reads may have grown by the next."""

Points = dict[object, list[_native.Replay]]
"""The replays that start at each point of a function, with the latest to be used first."""


class ShapeHistory:
    """Tells sizes that depend on data, as after a mask, from those that follow from the arguments.

    It serves calls with arguments of one shape. If these still bring new shapes to a point again and
    again, a replay for the next is unlikely to be used twice.
    """

    def __init__(self) -> None:
        self._recent: dict[object, deque[object]] = {}
        self.do_traces_pay = True
        """Whether the last call that traced gained more than that cost, as on very large arrays."""

    def is_worth_tracing(self, point: object, values: list[Any]) -> bool:
        """Notes the shapes of the values, which no replay at this point has taken."""
        recent = self._recent.setdefault(point, deque(maxlen=_MOST_SHAPES))
        shapes = [value.shape for value in values if type(value) in ARRAYS]
        if shapes in recent:
            return True
        has_room = len(recent) < _MOST_SHAPES
        recent.append(shapes)
        return has_room or self.do_traces_pay


class _Reality:
    """The interpreter's host for a step that is done for real."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self.made_arrays: list[tuple[str, bool]] | None = None
        """If it is a list, it gets each call that gives arrays, and whether that has computed them."""

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any] | None = None) -> Any:
        result = user_frames.call_from(self.frames[-1], partial(function, *args, **kwargs or {}))
        if self.made_arrays is not None and strict.gives_arrays(function, result):
            self.made_arrays.append(
                (naming.of_call(function, args), not strict.is_reproducible(function, args))
            )
        return result

    def start_call(
        self, frame: Frame, function: Any, args: list[Any], kwargs: dict[str, Any]
    ) -> None:
        frame.stack.append(self.call(function, args, kwargs))

    def load_variable(self, frame: Frame, slot: int) -> Any:
        return frame.variables[slot]

    def load_global(self, frame: Frame, name: str) -> Any:
        for namespace in (frame.namespace, frame.builtins):
            if name in namespace:
                return namespace[name]
        raise NameError(f"name '{name}' is not defined", name=name)

    def load_cell(self, cell: CellType, name: str) -> Any:
        return contents(cell)

    def store_cell(self, cell: CellType, value: Any, name: str) -> None:
        cell.cell_contents = value

    def truth(self, thing: Any) -> bool:
        return bool(thing)

    def is_same(self, a: Any, b: Any) -> bool:
        return a is b

    def iterate(self, iterable: Any) -> Any:
        return iter(iterable)

    def advance(self, iterator: Any) -> Any:
        return next(iterator, NULL)

    def listed(self, iterable: Any) -> list[Any]:
        return list(iterable)

    def as_dict(self, mapping: Any) -> dict[Any, Any]:
        return {**mapping}

    def as_key(self, thing: Any) -> Any:
        return thing

    def before_effect(self, what: str) -> None:
        pass

    def before_loop(self) -> None:
        pass


class Call:
    """One call, with the account of what fusion has gained and cost in it."""

    def __init__(
        self, job: Job, points: Points, shapes: ShapeHistory, report: Report | None = None
    ) -> None:
        self._job = job
        self._points = points
        self._shapes = shapes
        self._report = report
        self._host = _Reality()
        self.gain = 0.0
        self.steps_cost = 0
        self.tracing_cost = 0

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any], stop: Stop | None = None) -> Any:
        """`stop` is where a trace of this very call has stopped."""
        start = partial(stretches.from_the_call, args, kwargs)
        given = [args, kwargs]
        ending, *values = self._replay(None, given) or self._trace(None, start, given, stop)
        if ending.stop is None:
            return values[0]
        self._host.frames = stretches.frames_of(self._host, ending.positions, values)
        del values
        thread = threading.get_ident()
        self._job.live_threads.add(thread)
        try:
            if ending.positions:
                return deliver_plainly(self._job, self._go_on(ending.stop), kwargs)
            self._note(ending.stop)
            result = call_plainly(self._job, args, kwargs)
            self._check_strictly(ending.stop)
            return result
        finally:
            self._job.live_threads.discard(thread)
            self._host.frames.clear()

    def has_gained(self) -> bool:
        """Whether such calls had better stay live, once they have been traced."""
        return self._job.is_strict or self.gain > self.steps_cost

    def _replay(self, point: object, given: list[Any]) -> Any:
        """An `Ending` and then the values, from the first replay that holds. It is `None` if none does."""
        for replay in self._points.setdefault(point, []):
            if outcome := replay(*given):
                self._count(outcome[0])
                return outcome
        return None

    def _count(self, ending: Ending) -> None:
        self.gain += ending.gain
        if self._report:
            self._report.add(ending)

    def _trace(
        self, point: object, start: Start, given: list[Any], stop: Stop | None = None
    ) -> Any:
        # A guard fails at once only if another thread has changed what the trace read.
        while True:
            stretch = stretches.trace(
                self._job, len(given), start, stop, keeps_plans=bool(self._report)
            )
            stop = None
            self.tracing_cost += stretch.cost
            if stretch.ending.stop is None or stretch.ending.stop.is_certain:
                self._points[point] = [stretch.replay, *self._points[point][: _MOST_REPLAYS - 1]]
            if outcome := stretch.replay(*given):
                self._count(stretch.ending)
                return outcome

    def _go_on(self, stop: Stop | None) -> Any:
        """From before a step for real, until the function returns."""
        frames = self._host.frames
        while True:
            try:
                if stop:
                    returned = self._step(stop)
                    stop = None
                elif self._is_worth_going_on():
                    stop, returned = self._next_stretch()
                else:
                    returned = self._hand_over("too little work on large arrays")
                if not frames:
                    return returned.pop()
                frames[-1].stack += returned
                returned.clear()
            except BaseException as error:
                stop = None
                if not self._catch(error):
                    raise

    def _step(self, stop: Stop) -> list[Any]:
        """Does the next instruction. If that ends its frame, the list has what the frame returns."""
        frames = self._host.frames
        frame = frames[-1]
        self.steps_cost += STEP_COST
        is_watched = self._report or self._job.is_strict
        self._host.made_arrays = [] if is_watched and not stop.is_numpys else None
        self._note(stop)
        if _is_about_to_resize(frame) and not self._job.is_strict:
            frame.index = frame.next_index
            return self._hand_over("`ndarray.resize`")
        pause = frame.step()
        if is_watched:
            self._check_strictly(stop)
        if pause is Pause.RETURN:
            return [frames.pop().stack.pop()]
        return self._hand_over(stop.why) if pause is Pause.HANDOVER else []

    def _hand_over(self, why: str) -> list[Any]:
        """Lets CPython finish the innermost frame. The list has what that returns."""
        frame = self._host.frames.pop()
        if self._report:
            self._report.leave(
                frame.instruction.place, f"the rest of this function, because of {why}"
            )
        return [handover.continuation(frame)()]

    def _next_stretch(self) -> tuple[Stop | None, list[Any]]:
        """Replaces the frames by those at its end. If a frame has ended, the list has what it returns."""
        frames = self._host.frames
        frames[-1].index = frames[-1].next_index
        point = tuple([(frame.code, id(frame.namespace), frame.next_index) for frame in frames])
        values = stretches.values_of(frames)
        outcome = self._replay(point, values)
        if outcome is None:
            if not self._job.is_strict and not self._shapes.is_worth_tracing(point, values):
                del values
                return None, self._hand_over("sizes that depend on data")
            outcome = self._trace(point, partial(_from_frames, frames, values), values)
        ending, *values = outcome
        frames[:] = stretches.frames_of(self._host, ending.positions, values)
        return ending.stop, [] if frames else values

    def _catch(self, error: BaseException) -> bool:
        """Unwinds to the frame that has a handler for it, if any has."""
        frames = self._host.frames
        while frames:
            if frames[-1].instruction.name != "RERAISE":
                user_frames.add_to_traceback(error, frames[-1])
            if frames[-1].catch(error):
                return True
            frames.pop()
        return False

    def _is_worth_going_on(self) -> bool:
        is_losing = self.steps_cost - self.gain > _MOST_LOSS
        return self._job.is_strict or not (
            is_losing or self.tracing_cost - self.gain > _MOST_TRACING
        )

    def _note(self, stop: Stop) -> None:
        if self._report:
            self._report.first_stop = self._report.first_stop or stop
            if stop.is_numpys:
                self._report.leave(stop.place, stop.why)

    def _check_strictly(self, stop: Stop) -> None:
        """After a step. Only its outcome shows that a call makes arrays, or that NumPy takes what a rule did not."""
        if self._job.is_strict and stop.is_numpys:
            raise Refusal(stop.place, stop.why)
        for what, has_computed in self._host.made_arrays or ():
            if self._job.is_strict and has_computed:
                raise Refusal(stop.place, what)
            if self._report:
                self._report.leave(stop.place, what)


def _is_about_to_resize(frame: Frame) -> bool:
    """`ndarray.resize` counts the references to its array, and the interpreter holds more than CPython."""
    instruction = frame.code.instructions[frame.next_index]
    is_lookup = instruction.name in ("LOAD_ATTR", "LOAD_METHOD") and instruction.value == "resize"
    return is_lookup and isinstance(frame.stack[-1], np.ndarray)


def _from_frames(frames: list[Frame], values: list[Any], tracer: Any) -> Any:
    return stretches.from_a_point(stretches.positions_of(frames), values, tracer)


@dataclass(eq=False)
class Course:
    """Takes a kind of call that is no single stretch: live while that gains, and else as with no decorator."""

    job: Job
    points: Points
    shapes: ShapeHistory = field(default_factory=ShapeHistory)
    plain_calls: int = 0
    credit: float = field(default=_MOST_TRACING)
    """What traces may still cost. Calls that gain earn it back."""

    def __call__(
        self, args: tuple[Any, ...], kwargs: dict[str, Any] | None, stop: Stop | None = None
    ) -> Any:
        """Returns the result, or a `TailCall`."""
        if self.plain_calls > 0 or self.job.is_in_a_deep_recursion():
            self.plain_calls -= 1
            return as_tail_call(self.job, args, kwargs or {})
        call = Call(self.job, self.points, self.shapes)
        with self.job.compiling():
            result = call.run(args, kwargs or {}, stop)
        profit = call.gain - call.steps_cost
        self.credit = min(self.credit + profit - call.tracing_cost, _MOST_TRACING)
        if call.tracing_cost:
            self.shapes.do_traces_pay = profit > call.tracing_cost
        can_pay = self.credit > 0 or profit > call.tracing_cost or self.job.is_strict
        self.plain_calls = 0 if call.has_gained() and can_pay else _PLAIN_CALLS
        return result
