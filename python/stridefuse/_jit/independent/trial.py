"""Runs the body of a loop once for all its rounds, and sees that no round meets what another writes.

Rounds keep apart if each write has the counter of every loop as an index, and all else that touches the same
array has the same counters on the same axes:

    y[i, j] = y[i, j] + x[i + 1, j]       independent, unless x and y overlap
    y[i, j] = y[i - 1, j]                 reads what another round writes
    y[j] += x[i, j]                       every round of i writes the same elements
"""

import math
import operator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ..._bytecode.frame import Frame
from ..._numpy.registry import RULES
from ..._tracing.numbers import Symbol, now
from ..arrays import IN_PLACE, OPERATORS
from ..outside import Unread
from ..stops import Refusal, Stop
from ..things import ARRAYS, DECLINED, Loop, Scalar, is_number, leaves, why_unusable
from ..tracer import HANDLERS, HANDLERS_BY_TYPE, Tracer
from . import ops
from .stacks import (
    Counter,
    Dependent,
    Origin,
    Stack,
    aligned,
    count_with,
    indexed,
    require,
    spelt_out,
)

_FEWEST_ROUNDS = 4
_ASSIGNING = frozenset(["STORE_SUBSCR", "STORE_SLICE"])
_COLLECTING = frozenset(["LIST_APPEND", "SET_ADD", "MAP_ADD"])
"""These change an object on the stack without a call."""
_OF_MATH = [function for function in vars(math).values() if callable(function)]
_HARMLESS = frozenset(
    map(id, [getattr, operator.getitem, len, range, slice, int, float, min, max, *_OF_MATH])
)
_NUMPYS_ROUND = 0.5
"""In microseconds, for each write."""


class _Access(NamedTuple):
    array: Any
    counters: dict[Loop, tuple[int, Counter]]
    """For each loop that gives an index, the axis and the index."""
    loops: tuple[Loop, ...]
    """Those that it is within."""


class _Write(NamedTuple):
    access: _Access
    target: Any
    """A view with a first axis for each loop."""
    value: Any


class _RoundIsOver(BaseException):
    pass


@dataclass(eq=False)
class Trial:
    """Of one loop, and of the loops within it."""

    tracer: Tracer
    loops: tuple[Loop, ...] = ()
    """Those that are under way."""
    reads: list[_Access] = field(default_factory=list)
    writes: list[_Write] = field(default_factory=list)
    recorded_calls: int = 0
    """How many calls it has made for the current one of the code's."""
    is_recording: bool = False
    """Whether one of those is under way."""
    _assigned: tuple[Stack, Origin] | None = None
    """What `+=` has just written, and where."""

    # What the tracer and the recorder tell it.

    def end_round(self, loop: Loop) -> None:
        require(loop is self.loops[-1])
        raise _RoundIsOver

    def refuse(self) -> None:
        raise Dependent

    def note_read(self, array: Any) -> None:
        if not self.is_recording:
            self._read(_Access(array, {}, self.loops))

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """It declines a call that the tracer may do as ever."""
        if self.is_recording:
            return DECLINED
        self.recorded_calls = 0
        if id(function) not in HANDLERS and self.tracer.can_interpret(function):
            return DECLINED
        kinds = set(map(type, leaves([args, kwargs])))
        if function is slice or kinds.isdisjoint([Counter, Stack]):
            require(_has_no_effect(function, args))
            return DECLINED
        if function is operator.getitem:
            return self._get_item(*args)
        if function is operator.setitem:
            return self._set_item(*args)
        if Counter in kinds:
            return count_with(function, args)
        if function in (getattr, len):
            require(type(args[0]) is Stack and len(args) <= 2)
            return args[0].shape[0] if function is len else ops.attribute(self._record, *args)
        if function in IN_PLACE:
            return self._in_place(function, *args)
        return self._apply(function, args, kwargs)

    # Calls.

    def _record(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        self.recorded_calls += 1
        self.is_recording = True
        try:
            return self.tracer.call(function, list(args), kwargs)
        finally:
            self.is_recording = False

    def _use(self, operand: Any) -> None:
        """A view would show what has been written since it was made."""
        if type(operand) is Stack:
            require(set(operand.loops) <= set(self.loops))
            if operand.viewed is not None:
                require(not self._writes_near(operand.viewed))
        elif type(operand) in ARRAYS or type(operand) is Scalar:
            self.note_read(operand.array if type(operand) is Scalar else operand)

    def _apply(self, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Stack:
        for arg in args:
            self._use(arg)
        return ops.apply(self._record, function, args, kwargs)

    def _get_item(self, container: Any, key: Any) -> Any:
        if type(container) in (tuple, list) and type(key) is int:
            return container[key]
        origin = None
        if type(container) is Stack:
            self._use(container)
            require(container.ndim)
            view = indexed(self._record, container, spelt_out(key, container.ndim))
        else:
            origin = self._origin(container, key)
            self._read(self._access(origin))
            view = indexed(self._record, Stack(container, (), container), origin.key)
        require(set(view.loops) <= set(self.loops))
        if view.ndim:
            return Stack(view.array, view.loops, view.viewed, origin)
        # An element is a copy, unless the key has `...`.
        require(not any(leaf is ... for leaf in leaves(key)))
        return Stack(self._record(np.copy, view.array), view.loops)

    def _set_item(self, container: Any, key: Any, value: Any) -> None:
        origin = self._origin(container, key)
        stack, written = self._assigned or (None, origin)
        if not (value is stack and written.base is container and written.key == origin.key):
            self._write(origin, value)

    def _in_place(self, function: Any, target: Any, operand: Any) -> Stack:
        result = self._apply(ops.without_assignment(function), [target, operand], {})
        if is_number(target) or (type(target) is Stack and not target.ndim):
            return result
        require(type(target) is Stack and target.origin and result.shape == target.shape)
        self._write(target.origin, result)
        self._assigned = (target, target.origin)
        return target  # type: ignore[no-any-return]

    # Reads and writes.

    def _origin(self, array: Any, key: Any) -> Origin:
        require(type(array) in ARRAYS and not why_unusable(array))
        require(
            all(
                leaf is None or leaf is ... or type(leaf) in (int, Symbol, Counter)
                for leaf in leaves(key)
            )
        )
        return Origin(array, spelt_out(key, array.ndim))

    def _access(self, origin: Origin) -> _Access:
        indices = enumerate(entry for entry in origin.key if entry is not None)
        counters = {entry.loop: (axis, entry) for axis, entry in indices if type(entry) is Counter}
        return _Access(origin.base, counters, self.loops)

    def _may_overlap(self, a: Any, b: Any) -> bool:
        """By whole roots, which is what a replay can check."""
        buffers = [self.tracer.recorder.window(array).buffer for array in (a, b)]
        return buffers[0] is buffers[1] or _native.may_overlap(*(x.root() for x in buffers))

    def _writes_near(self, array: Any) -> bool:
        return any(self._may_overlap(write.access.array, array) for write in self.writes)

    def _read(self, access: _Access) -> None:
        require(not self._writes_near(access.array))
        self.reads.append(access)

    def _write(self, origin: Origin, value: Any) -> None:
        self._use(value)
        access = self._access(origin)
        require(access.counters.keys() == set(self.loops))
        for earlier in [*self.reads, *(write.access for write in self.writes)]:
            if self._may_overlap(earlier.array, access.array):
                shared = [loop for loop in earlier.loops if loop in self.loops]
                require(earlier.array is access.array)
                require(all(earlier.counters.get(loop) == access.counters[loop] for loop in shared))
        target = indexed(self._record, Stack(origin.base, ()), origin.key)
        require(target.array.flags.writeable)
        self.writes.append(_Write(access, target.array, self._as_assigned(value, target)))
        self._assigned = None

    def _as_assigned(self, value: Any, target: Stack) -> Any:
        """A copy, since the writes come later. No value is out of the range of its target."""
        require(type(value) in (Stack, *ARRAYS) or is_number(value))
        if type(value) is Stack:
            value = aligned(self._record, value, target.loops, target.ndim)
        elif type(value) in ARRAYS:
            require(value.ndim <= target.ndim)
        elif type(value) is not Scalar:
            # It raises what the assignment would.
            np.empty(1, target.array.dtype)[0] = now(value)
            return value
        array = value.array if type(value) is Scalar else value
        dtype = target.array.dtype
        require(np.can_cast(array.dtype, dtype, "safe" if dtype.kind in "iu" else "same_kind"))
        np.broadcast_to(array, target.array.shape)
        return self._record(np.copy, value)


def _has_no_effect(function: Any, args: list[Any]) -> bool:
    """But on arrays, which the recorder tells of."""
    if id(function) in _HARMLESS or type(function) is np.ufunc:
        return True
    if id(function) not in HANDLERS:
        return False
    if function in IN_PLACE:
        return is_number(args[0])
    return function in OPERATORS or function in RULES


def _is_worth_a_trial(frame: Frame, loop: Loop) -> bool:
    if frame.instruction.name != "FOR_ITER":
        return False
    body = frame.code.instructions[frame.next_index : frame.instruction.value]
    names = {instruction.name for instruction in body}
    has_shape = not names.isdisjoint(_ASSIGNING) and names.isdisjoint(_COLLECTING)
    return has_shape and len(loop.items) >= _FEWEST_ROUNDS


def _run_body(trial: Trial, iterator: Any, loop: Loop) -> None:
    tracer = trial.tracer
    frame = tracer.frames[-1]
    live = [slot for slot in range(len(frame.variables)) if frame.code.is_live(slot, frame.index)]
    for slot in live:
        if type(frame.variables[slot]) is Unread:
            tracer.load_variable(frame, slot)
    copy = Frame(tracer, frame.code, frame.namespace, list(frame.variables))
    copy.stack = [loop if thing is iterator else thing for thing in frame.stack]
    copy.stack.append(Counter(loop, loop.items.start, loop.items.step))
    copy.index = frame.index
    copy.next_index = frame.next_index
    try:
        tracer.run_nested(copy)
    except _RoundIsOver:
        # What the body assigns is read neither by the next round nor after the last.
        require(all(copy.variables[slot] is frame.variables[slot] for slot in live))
    else:
        raise Dependent


def _trace_as_one_round(
    tracer: Tracer, loop: Any, args: list[Any], _kwargs: dict[str, Any]
) -> bool:
    """Whether it has done all of the loop. The innermost frame is about to take the first item of its iterator."""
    (iterator,) = args
    site = (tracer.frames[-1].code, tracer.frames[-1].index)
    if site in tracer.dependent_loops or not _is_worth_a_trial(tracer.frames[-1], loop):
        return False
    recorder = tracer.recorder
    outer = tracer.trial
    if not outer:
        tracer.flush_between_rounds()
    trial = tracer.trial = recorder.trial = outer or Trial(tracer)
    reads, writes, ops_before = len(trial.reads), len(trial.writes), recorder.op_count
    trial.loops += (loop,)
    try:
        with tracer.unwinding():
            _run_body(trial, iterator, loop)
        require(len(trial.writes) > writes)
    except (Dependent, Stop, Refusal, Exception):  # noqa: BLE001 - the rounds raise it again, if it is the user's
        del trial.reads[reads:], trial.writes[writes:]
        recorder.forget_ops_from(ops_before)
        tracer.dependent_loops.add(site)
        return False
    finally:
        trial.loops = trial.loops[:-1]
        tracer.trial = recorder.trial = outer
    if not outer:
        for write in trial.writes:
            tracer.call(operator.setitem, [write.target, ..., write.value])
            recorder.gain += _NUMPYS_ROUND * math.prod(len(x.items) for x in write.access.loops)
    return True


HANDLERS_BY_TYPE[Loop] = _trace_as_one_round
