"""Makes the replay of one stretch: from the start of a call or from a point within it, to the next step for real."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

from .. import _native
from .._bytecode.code import Code
from .._bytecode.frame import Frame
from .._bytecode.host import Host
from .._errors import Error
from . import floating_errors
from .arrays import add_scipys_functions
from .job import Job
from .out import deliver_traced
from .outside import Unread
from .rebuild import Rebuilder, gathered
from .stops import Halt, Stop
from .things import Outside
from .tracer import HANDLERS, Tracer


class Position(NamedTuple):
    """All of a frame but its values."""

    code: Code
    namespace: dict[str, Any]
    index: int  # type: ignore[assignment]
    next_index: int
    stack_size: int


def positions_of(frames: Sequence[Frame]) -> list[Position]:
    return [Position(f.code, f.namespace, f.index, f.next_index, len(f.stack)) for f in frames]


def values_of(frames: Sequence[Frame]) -> list[Any]:
    """The variables and then the stack of each."""
    values = []
    for frame in frames:
        values += frame.variables
        values += frame.stack
    return values


def frames_of(host: Host, positions: Sequence[Position], values: Sequence[Any]) -> list[Frame]:
    frames = []
    start = 0
    for code, namespace, index, next_index, stack_size in positions:
        middle = start + len(code.variables)
        frame = Frame(host, code, namespace, list(values[start:middle]))
        start = middle + stack_size
        frame.stack += values[middle:start]
        frame.index = index
        frame.next_index = next_index
        frames.append(frame)
    return frames


@dataclass(eq=False)
class Ending:
    """How a stretch ends. Its replay gives this, and then the values of the frames or the function's result."""

    gain: float
    """What it saves against NumPy, in microseconds, by a fixed estimate."""
    stop: Stop | None = None
    """Of the step that comes next, unless the function has returned."""
    positions: list[Position] = field(default_factory=list)
    plans: list[_native.Explanation] = field(default_factory=list)
    places: list[str] = field(default_factory=list)
    """Those of the fused ops. These and the plans are kept only for `explain`."""


class Stretch(NamedTuple):
    replay: _native.Replay
    ending: Ending
    cost: int
    """Of tracing it, less what has been charged to the job."""


Start = Callable[[Tracer], Any]
"""Adopts what the replay is given, and runs the tracer. It returns the function's result."""


def from_the_call(args: tuple[Any, ...], kwargs: dict[str, Any], tracer: Tracer) -> Any:
    """The replay is given `args`, and `kwargs` or `None`."""
    steps = tracer.tape.steps
    args_slot, kwargs_slot = steps.given()
    function = tracer.job.function

    def adopt(thing: Any, slot: Any, name: str) -> Any:
        return tracer.outside.adopt(Outside(thing, slot, name, is_argument=True))

    steps.check_length(args_slot, len(args))
    code = getattr(function, "__code__", None)
    names = [*(code.co_varnames[: code.co_argcount] if code else ()), *["argument"] * len(args)]
    positional = [adopt(arg, steps.item(args_slot, i), names[i]) for i, arg in enumerate(args)]
    steps.check_length(kwargs_slot, len(kwargs))
    if len(kwargs) > 1:
        steps.check_equals(steps.call(tuple, [kwargs_slot]), tuple(kwargs))
    named = {name: adopt(arg, steps.item(kwargs_slot, name), name) for name, arg in kwargs.items()}
    out = None if tracer.job.has_out else named.pop("out", None)

    # The function is a constant of the replay, and a Python function needs no guard to stay one.
    callee = Outside(function, function, "function")
    if type(function) is not FunctionType or id(function) in HANDLERS:
        callee = tracer.outside.adopt(callee)
    result = tracer.dispatch(callee, positional, named)
    del positional, named
    if type(result) is Frame:
        tracer.frames.append(result)
        result = tracer.run()
    return result if out is None else deliver_traced(tracer, result, out)


def from_a_point(positions: Sequence[Position], values: Sequence[Any], tracer: Tracer) -> Any:
    """The replay is given the values."""
    slots = tracer.tape.steps.given()
    tracer.frames += frames_of(tracer, positions, list(zip(values, slots, strict=True)))
    tracer.started_within_try = tracer.is_within_try()
    for frame in tracer.frames:
        variables = zip(frame.variables, frame.code.variables, strict=True)
        frame.variables = [Unread(value, slot, name) for (value, slot), name in variables]
        name = os.path.basename(frame.instruction.place)
        frame.stack = [
            tracer.outside.adopt_unread(Unread(value, slot, name)) for value, slot in frame.stack
        ]
    return tracer.run()


def run_to_the_end(tracer: Tracer, start: Start) -> Any:
    """Returns the function's result, with its arrays computed. Raises `Stop` or `Halt` if it does not get there."""
    add_scipys_functions()
    floating_errors.guard(tracer)
    try:
        with floating_errors.without_warnings():
            result = start(tracer)
    except Error:
        # It is about `out`.
        raise
    except Exception as error:  # noqa: BLE001 - the real step raises it, if it is the user's
        raise Stop(
            tracer.step, tracer.place, f"an exception, {error!r}", is_certain=False
        ) from None
    finish_programs(tracer)
    return result


def finish_programs(tracer: Tracer) -> None:
    tracer.check_generators()
    tracer.recorder.flush(is_last=not tracer.frames)
    tracer.outside.check_apart()
    for rounds in tracer.rounds.values():
        rounds.guard()
    tracer.tape.steps.is_acting = True
    for rounds in tracer.rounds.values():
        rounds.move()


def trace(
    job: Job, given: int, start: Start, stop: Stop | None = None, *, keeps_plans: bool = False
) -> Stretch:
    """A trace that stops has gone into the step that it cannot do, so another is made that ends before it.

    A `stop` that is known already spares the first.
    """
    cost = 0
    while True:
        tracer = Tracer(job, given, stop.step if stop else None, keeps_plans=keeps_plans)
        try:
            replay, ending = _trace_once(tracer, start, stop)
            return Stretch(replay, ending, cost + tracer.budget.unpaid_cost)
        except Stop as earlier:
            cost += tracer.budget.unpaid_cost
            if stop and stop.step <= earlier.step:
                raise AssertionError(f"a second trace has failed: {earlier.why}") from None
            stop = _moved(stop, earlier)
        finally:
            tracer.close()


def _moved(stop: Stop | None, earlier: Stop) -> Stop:
    """Where a stretch only has to end sooner, the reason stays."""
    kept = earlier if stop is None or earlier.is_numpys else stop
    return Stop(earlier.step, kept.place, kept.why, earlier.is_numpys, kept.is_certain)


def _trace_once(tracer: Tracer, start: Start, stop: Stop | None) -> tuple[_native.Replay, Ending]:
    steps = tracer.tape.steps
    if stop and stop.step == 0:
        # The function is nothing to interpret.
        return steps.finish((ending := Ending(0, stop),)), ending
    try:
        things = [run_to_the_end(tracer, start)]
        stop = None
    except Halt:
        finish_programs(tracer)
        things = values_of(tracer.frames)
    recorder = tracer.recorder
    ending = Ending(
        recorder.gain, stop, positions_of(tracer.frames), recorder.plans, recorder.places
    )
    operands = map(Rebuilder(tracer).operand, things)
    return steps.finish(steps.call(partial(gathered, ending), list(operands))), ending
