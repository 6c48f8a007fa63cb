"""Collects ops on arrays into regions, each of which becomes one call of a program in the replay.

Every array that the traced code holds is a real `ndarray`, and NumPy itself makes the views. But a result
is only a placeholder, and no memory is written: the recorder knows what each should hold. After

    y = x * 2; row = y[0]; x[1:] = 0

there are two buffers. That of `y` is not filled, and has the value `mul(x, 2)`. That of `x` is filled,
and has a write. `row` is a window on the first, and reads as `slice(mul(x, 2))`. A flush ends the region:
its program fills the buffers that are still alive, and does the writes.
"""

import math
import mmap
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _dtypes, _native
from .._numpy import indexing
from .._numpy.registry import Rule, Unsupported
from .._tracing import complex_numbers, ops
from .._tracing.numbers import Symbol, now, operand_of
from .._tracing.trace import Store, Trace, Value
from .miniatures import axes_from_slowest, dense_strides

if TYPE_CHECKING:
    from .independent.trial import Trial

_MOST_NODES = 2000
_MOST_PATCHES = 6
"""A write into a value makes a new value of all of it. After so many, the array is filled instead."""
_MOST_COPIED = 4
_OVERLAP_EFFORT = 1000
_LEAST_MAPPED_BYTES = 1 << 16
_NO_RESERVE = 0x4000
"""Linux's `MAP_NORESERVE`."""

# Estimates, in microseconds. They are constants, so that no decision depends on a clock.
_COST_OF_AN_OP = 50
_COST_OF_A_REGION = 300
"""These are to trace one. The second also keeps a stretch below the 256 plans that a program holds."""
_NUMPYS_CALL = 0.5
_NUMPYS_ELEMENT = 0.0005
_OUR_CALL = 0.5


class ViewStep(NamedTuple):
    """A call that makes a view of its first argument."""

    function: Callable[..., Any]
    rule: Rule
    args: Sequence[Any]
    kwargs: dict[str, Any]
    part: int | None
    """Which of them, if it makes a list."""

    def of_value(self, value: Value) -> Value:
        view = self.rule.apply(value.trace, value, *self.args, **self.kwargs)
        return view if self.part is None else view[self.part]  # type: ignore[no-any-return]


def memory_of(array: Any) -> Any:
    """The array as kernels see it. A complex one is floats, with a last axis of 2."""
    if array.dtype.kind != "c":
        return array
    return np.asarray(array)[..., None].view(array.real.dtype)


def _as_complex(pairs: Any) -> Any:
    return pairs.view(np.result_type(pairs.dtype, 1j))[..., 0]


AS_COMPLEX = ViewStep(
    _as_complex, Rule(lambda _trace, pairs: complex_numbers.from_pairs(pairs)), (), {}, None
)
"""The first step to every complex array, as a root is never one."""


class Write(NamedTuple):
    view: Any
    stores: list[Store]
    """Two if it is complex."""
    value: Value


@dataclass(eq=False, slots=True)
class Buffer:
    """The memory of one array, its root, which any number of views share."""

    root: Callable[[], Any]
    """A weak reference."""
    name: str
    is_filled: bool
    source: Any = None
    """The slot that a replay has the root in."""
    input: Value | None = None
    """The node for what the memory holds. Bools are bytes there."""
    value: Value | None = None
    """What all of it should hold, if it does not."""
    writes: list[Write] = field(default_factory=list)
    """What parts of it should hold. There is no `value` then."""
    patches: int = 0
    table: Any = None
    """Its elements, if they are known without a call."""
    was_written: bool = False
    """Whether any region has stored to it."""


class Window(NamedTuple):
    """How an array comes from the root of its buffer."""

    array: Callable[[], Any]
    """A weak reference."""
    buffer: Buffer
    steps: tuple[ViewStep, ...] = ()


def is_same_window(a: Any, b: Any) -> bool:
    layouts = [(_native.address(x), x.shape, x.strides) for x in map(memory_of, (a, b))]
    return layouts[0] == layouts[1]


def _share_elements(a: Any, b: Any) -> bool:
    return bool(np.may_share_memory(a, b, max_work=_OVERLAP_EFFORT))


def _placeholder(shape: Sequence[int], dtype: Any, order: Sequence[int] | None) -> Any:
    """Its memory is never touched, and may be more than the machine has."""
    strides = dense_strides(shape, order, dtype.itemsize)
    size = dtype.itemsize * math.prod(shape)
    if size < _LEAST_MAPPED_BYTES or sys.platform != "linux":
        return np.ndarray(shape, dtype, strides=strides)
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
    return np.ndarray(shape, dtype, memory, strides=strides)


class Recorder:
    def __init__(
        self,
        steps: _native.Steps,
        programs: _native.Programs,
        before_flush: Callable[[], None],
        keeps_plans: bool,
    ) -> None:
        self._steps = steps
        self._programs = programs
        self._before_flush = before_flush
        self._keeps_plans = keeps_plans
        self._windows: dict[int, Window] = {}
        self._temporaries: list[Buffer] = []
        """Those that regions have filled, and that the replay still holds."""
        self.cost = 0
        """Of recording and compiling."""
        self.gain = 0.0
        """What a replay saves against NumPy."""
        self.plans: list[_native.Explanation] = []
        self.places: list[str] = []
        """Those of the ops. These and the plans are there only with `keeps_plans`."""
        self.trial: Trial | None = None
        """While there is one, it hears of each read, and nothing may be written or flushed."""
        self._start_region()

    def _start_region(self) -> None:
        self.trace = Trace()
        self._new: list[Buffer] = []
        self._written: list[Buffer] = []
        """Filled buffers with a value or with writes."""
        self._inputs: dict[Buffer, Any] = {}
        """With their roots, which have to live until the flush."""
        self._result_sizes: list[int] = []

    def close(self) -> None:
        """Lets go of all arrays."""
        self.trace.sources.clear()
        vars(self).clear()

    def window(self, array: Any) -> Window:
        window = self._windows[id(array)]
        assert window.array() is array, "each array comes from outside, from an op or from a view"
        return window

    def add_filled(self, array: Any, name: str, source: Any) -> Buffer:
        """For an array from outside, which the caller keeps alive."""
        buffer = self._add_buffer(array, name, is_filled=True).buffer
        buffer.source = source
        return buffer

    def _add_buffer(self, root: Any, name: str, *, is_filled: bool) -> Window:
        reference = weakref.ref(root)
        window = self._windows[id(root)] = Window(reference, Buffer(reference, name, is_filled))
        return window

    def add_view(self, view: Any, base: Any, step: ViewStep) -> None:
        window = self.window(base)
        self._windows[id(view)] = Window(weakref.ref(view), window.buffer, (*window.steps, step))

    def is_unfilled(self, array: Any) -> bool:
        return not self.window(array).buffer.is_filled

    def has_partial_writes(self) -> bool:
        return any(buffer.writes for buffer in self._written)

    def prepare(self, operands: Iterable[Any], target: Any, place: str) -> Trace:
        """Flushes, unless the region can read these arrays and write that one. Returns the trace."""
        is_full = len(self.trace) > _MOST_NODES
        can_read = not self._written or all(map(self._can_read, operands))
        if is_full or not can_read or (target is not None and not self._can_write(target)):
            self.flush()
        self.trace.place = place
        self.cost += _COST_OF_AN_OP
        return self.trace

    def _meets_other_writes(self, buffer: Buffer) -> bool:
        # By whole roots, which is what a replay can check.
        return buffer.is_filled and any(
            other is not buffer and _native.may_overlap(other.root(), buffer.root())
            for other in self._written
        )

    def _lies_in_a_larger_input(self, buffer: Buffer) -> bool:
        """A region copies each input that one of its targets overlaps."""
        root = buffer.root()
        return buffer.is_filled and any(
            other.size > _MOST_COPIED * root.size and _native.may_overlap(other, root)
            for other in self._inputs.values()
        )

    def _last_write(self, array: Any, buffer: Buffer) -> Write | None:
        """The latest that changes any of its elements."""
        return next((w for w in reversed(buffer.writes) if _share_elements(w.view, array)), None)

    def _can_read(self, array: Any) -> bool:
        buffer = self.window(array).buffer
        write = self._last_write(array, buffer)
        return not self._meets_other_writes(buffer) and (
            not write or is_same_window(write.view, array)
        )

    def _can_write(self, array: Any) -> bool:
        window = self.window(array)
        buffer = window.buffer
        if self._meets_other_writes(buffer) or self._lies_in_a_larger_input(buffer):
            return False
        if buffer.value is None or is_same_window(array, buffer.root()):
            return True
        return buffer.patches < _MOST_PATCHES and all(s.rule is indexing.VIEW for s in window.steps)

    def _input(self, buffer: Buffer) -> Value:
        if buffer.input is None:
            root = buffer.root()
            dtype, shape, _strides = _native.describe(root)
            dtype = "u8" if dtype == "bool" else dtype
            sizes = [Symbol(size) for size in shape]
            buffer.input = self.trace.argument(buffer, buffer.name, dtype, sizes)
            self._inputs[buffer] = root
        return buffer.input

    def _view(self, window: Window) -> Value:
        """Of the buffer's value if it has one, and else of its memory."""
        value = window.buffer.value or self._input(window.buffer)
        for step in window.steps:
            value = step.of_value(value)
        return value

    def read(self, array: Any) -> Value:
        if self.trial:
            self.trial.note_read(array)
        window = self.window(array)
        if window.buffer.writes and (write := self._last_write(array, window.buffer)):
            return write.value
        value = self._view(window)
        return ops.cast(value, "bool") if value.dtype == "u8" and array.dtype == bool else value

    def new_array(self, value: Value, dtype: Any, order: Sequence[int] | None) -> Any:
        """One that should hold `value`, with its axes in this order from the slowest."""
        if value.parts:
            pairs = complex_numbers.to_pairs(value)
            order = None if order is None else [*order, value.rank]
            root = self.new_array(pairs, _dtypes.to_numpy(pairs.dtype), order)
            self.add_view(array := _as_complex(root), root, AS_COMPLEX)
            return array
        array = _placeholder(self.trace.check(value), dtype, order)
        name = os.path.basename(self.trace.place)
        buffer = self._add_buffer(array, name, is_filled=False).buffer
        buffer.value = value
        self._new.append(buffer)
        self._count(array)
        return array

    def new_table(self, table: Any, place: str) -> Any:
        """An array that starts as a copy of this one."""
        value = self.prepare([], None, place).constant(table)
        array = self.new_array(value, table.dtype, axes_from_slowest(table))
        self.window(array).buffer.table = table
        return array

    def write(self, array: Any, value: Value) -> None:
        """`value` has the array's dtype, and broadcasts to its shape."""
        if self.trial:
            self.trial.refuse()
        window = self.window(array)
        buffer = window.buffer
        root = buffer.root()
        if not array.flags.writeable:
            raise ValueError("assignment destination is read-only")
        if buffer.is_filled and (_native.overlaps_itself(root) or not root.flags.writeable):
            raise Unsupported("a write to an array whose elements overlap")
        target = self._view(window)
        value = ops.broadcast(value, target.shape)
        self.trace.check(value)

        buffer.table = None
        if is_same_window(array, root):
            buffer.value = complex_numbers.to_pairs(value) if value.parts else value
            buffer.writes.clear()
        elif buffer.value is not None:
            buffer.value = _patched(buffer.value, window.steps, value)
            buffer.patches += 1
        else:
            pairs = zip(target.parts or [target], value.parts or [value], strict=True)
            stores = [Store(to, ops.cast(new, to.dtype), self.trace.place) for to, new in pairs]
            buffer.writes.append(Write(array, stores, value))
        if buffer.is_filled and buffer not in self._written:
            self._written.append(buffer)
        self._count(array)

    def _count(self, result: Any) -> None:
        if self._keeps_plans:
            self.places.append(self.trace.place)
        self._result_sizes.append(result.size)

    @property
    def op_count(self) -> int:
        """In this region."""
        return len(self._result_sizes)

    def forget_ops_from(self, count: int) -> None:
        """Nothing will use them, so they gain nothing."""
        if self._keeps_plans:
            del self.places[len(self.places) - (self.op_count - count) :]
        del self._result_sizes[count:]

    def flush(self, *, is_last: bool = False) -> None:
        """Ends the region. It `is_last` if the function has returned."""
        if self.trial:
            self.trial.refuse()
        if not self._new and not self._written:
            return
        self._before_flush()
        alive = {buffer: root for buffer in self._new if (root := buffer.root()) is not None}
        if alive or self._written:
            self._add_run(self._compile(list(alive)), list(alive), is_last)
        for buffer in [*self._new, *self._inputs]:
            buffer.is_filled = True
            buffer.input = buffer.value = None
            buffer.writes.clear()
            buffer.patches = 0
        self._start_region()

    def _compile(self, outputs: list[Buffer]) -> _native.Program:
        trace = self.trace
        writes = [write for buffer in self._written for write in buffer.writes]
        stores = [store for write in writes for store in write.stores]
        for buffer in self._written:
            if buffer.value and buffer.input:
                value = ops.cast(buffer.value, buffer.input.dtype)
                stores.append(Store(buffer.input, value, trace.place))
        values = [buffer.value for buffer in outputs if buffer.value]
        program = trace.compile(self._programs, values, stores)
        if free_dims := program.free_dims():
            program = program.with_dims([trace.dims[name].value for name in free_dims])
        return program

    def _add_run(self, program: _native.Program, outputs: list[Buffer], is_last: bool) -> None:
        # The program takes both in the order of the graph's inputs.
        written = set(map(id, self._written))
        inputs = [source for source in self.trace.sources if id(source) not in written]
        updated = [source for source in self.trace.sources if id(source) in written]
        if self._keeps_plans:
            arrays = [x.root() if type(x) is Buffer else now(x) for x in inputs]
            self.plans.append(program.explain(arrays, [x.root() for x in outputs + updated]))

        self._steps.is_acting = True
        for buffer in self._temporaries:
            if buffer.root() is None:
                self._steps.free(buffer.source)
        operands = [x.source if type(x) is Buffer else operand_of(x) for x in inputs]
        templates = [buffer.root() for buffer in outputs]
        targets = [buffer.source for buffer in updated]
        # The system keeps one freed block, which is also likelier to be in a cache than one of ours.
        recycles = len(outputs) > 1 or not is_last
        slots = self._steps.run(program, operands, templates, targets, recycles)
        self._steps.is_acting = False

        self._temporaries = [x for x in self._temporaries if x.root() is not None] + outputs
        for buffer, slot in zip(outputs, slots, strict=True):
            buffer.source = slot
        for buffer in updated:
            buffer.was_written = True
        self.cost += _COST_OF_A_REGION
        # NumPy writes the result of each op, where the region writes about as much as the largest.
        saved_elements = sum(self._result_sizes) - max(self._result_sizes)
        self.gain += (
            len(self._result_sizes) * _NUMPYS_CALL + saved_elements * _NUMPYS_ELEMENT - _OUR_CALL
        )


def _patched(whole: Value, steps: Sequence[ViewStep], new: Value) -> Value:
    """`whole` with `new` in the part that these indexings lead to."""
    if not steps:
        return new
    inner = _patched(steps[0].of_value(whole), steps[1:], new)
    return indexing.write(whole, steps[0].args[0], inner)
