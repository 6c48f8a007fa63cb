"""The index of a loop and the arrays of all its rounds, as single objects."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._tracing.numbers import fixed, now
from ..things import Loop

Record = Callable[..., Any]
"""Traces a call of a function, with the arguments that follow it."""
ALL = slice(None)


class Dependent(BaseException):
    """The rounds are not known to be independent. It passes through the handlers' `except Exception`."""


def require(holds: object) -> None:
    if not holds:
        raise Dependent


@dataclass(frozen=True)
class Counter:
    """An integer that is `first + step * round` in each round of its loop."""

    loop: Loop
    first: int
    step: int

    def __bool__(self) -> NoReturn:
        raise Dependent

    def indices(self, size: int) -> slice:
        """All its values, which must lie on an axis of this `size`."""
        last = self.first + self.step * (len(self.loop.items) - 1)
        require(self.step != 0 and 0 <= self.first < size and 0 <= last < size)
        stop = last + (1 if self.step > 0 else -1)
        return slice(self.first, stop if stop >= 0 else None, self.step)


def is_integer(thing: Any) -> bool:
    """NumPy's own integers may wrap in arithmetic, and are not taken."""
    return type(now(thing)) is int


def count_with(function: Any, args: Sequence[Any]) -> Counter:
    """Arithmetic on one counter and an integer."""
    require(len(args) == 2)
    a, b = args
    counter, number = (a, b) if type(a) is Counter else (b, a)
    require(type(counter) is Counter and is_integer(number))
    number = fixed(number)
    if function in (operator.add, operator.iadd):
        return Counter(counter.loop, counter.first + number, counter.step)
    if function in (operator.mul, operator.imul):
        return Counter(counter.loop, counter.first * number, counter.step * number)
    require(function in (operator.sub, operator.isub))
    if counter is a:
        return Counter(counter.loop, counter.first - number, counter.step)
    return Counter(counter.loop, number - counter.first, -counter.step)


class Origin(NamedTuple):
    """An indexing of an ordinary array."""

    base: Any
    key: tuple[Any, ...]


@dataclass(eq=False)
class Stack:
    """An array of each round. With no axis of its own, it is a NumPy scalar of each."""

    array: Any
    """Its first axes count the rounds of the `loops`."""
    loops: tuple[Loop, ...]
    """From the outermost."""
    viewed: Any = None
    """The ordinary array that it may be a view of."""
    origin: Origin | None = None
    """Where `+=` writes, if it comes straight from indexing that."""

    def __bool__(self) -> NoReturn:
        raise Dependent

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[len(self.loops) :])

    @property
    def ndim(self) -> int:
        return len(self.shape)


def in_order(loops: Any) -> tuple[Loop, ...]:
    return tuple(sorted(set(loops), key=operator.attrgetter("depth")))


def aligned(record: Record, stack: Stack, loops: Sequence[Loop], ndim: int) -> Any:
    """Its array, with an axis for each of the `loops` and then `ndim` more."""
    require(stack.ndim <= ndim)
    key = [ALL if loop in stack.loops else None for loop in loops] + [None] * (ndim - stack.ndim)
    return record(operator.getitem, stack.array, (*key, ...)) if None in key else stack.array


def spelt_out(key: Any, ndim: int) -> tuple[Any, ...]:
    """With an entry for each axis, and plain numbers for symbols."""
    entries = fixed(list(key) if type(key) is tuple else [key])
    dots = [place for place, entry in enumerate(entries) if entry is ...]
    left = ndim - sum(entry is not None and entry is not ... for entry in entries)
    require(left >= 0 and len(dots) <= 1)
    place = dots[0] if dots else len(entries)
    return (*entries[:place], *[ALL] * left, *entries[place + 1 :])


def _is_window(entry: Any) -> bool:
    return type(entry) is slice and Counter in (type(entry.start), type(entry.stop))


def _width(window: slice) -> int:
    start, stop = window.start, window.stop
    require(type(start) is type(stop) and window.step is None)
    require(start.loop is stop.loop and start.step == stop.step and start.first < stop.first)
    return int(stop.first - start.first)


def _is_fixed(entry: Any) -> bool:
    parts = (entry.start, entry.stop, entry.step) if type(entry) is slice else (entry,)
    return all(part is None or type(part) is int for part in parts)


def indexed(record: Record, stack: Stack, key: tuple[Any, ...]) -> Stack:
    """A view by a key that is `spelt_out`. A counter's axis moves to the front, and a window leaves its own behind."""
    array = stack.array
    entries: list[Any] = [ALL] * len(stack.loops)
    loop_axes = {loop: axis for axis, loop in enumerate(stack.loops)}
    own_axes = []
    """Those of the view. One that is negative is the axis of a window, and counts back from the last."""
    windows = 0
    axis = len(stack.loops)
    for entry in key:
        axis_in_view = sum(type(earlier) is not int for earlier in entries)
        counter = entry.start if _is_window(entry) else entry
        if _is_window(entry):
            array = record(sliding_window_view, array, _width(entry), axis)
            windows += 1
            own_axes.append(-windows)
        if type(counter) is Counter:
            require(counter.loop not in loop_axes)
            loop_axes[counter.loop] = axis_in_view
            entries.append(counter.indices(array.shape[axis]))
        else:
            require(_is_fixed(entry))
            own_axes += [] if type(entry) is int else [axis_in_view]
            entries.append(entry)
        axis += entry is not None

    view = record(operator.getitem, array, (*entries, ...))
    first_window = view.ndim - windows
    own_axes = [axis if axis >= 0 else first_window - axis - 1 for axis in own_axes]
    loops = in_order(loop_axes)
    order = [loop_axes[loop] for loop in loops] + own_axes
    if order != sorted(order):
        view = record(np.transpose, view, order)
    return Stack(view, loops, stack.viewed)
