"""NumPy's functions that move elements."""

import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._tracing import ops
from .._tracing.numbers import Size, fixed, integer
from .._tracing.trace import Trace, Value
from .operands import as_value, promote
from .registry import Unsupported, always, one_axis, some_axes, traces


def sizes(shape: Any) -> list[Size]:
    given = shape if isinstance(shape, tuple | list) else [shape]
    if any(type(size) is Value for size in given):
        raise Unsupported("a size, a shift or an axis that comes from an array's elements")
    return [integer(size) for size in given]


def _gathered(args: tuple[Any, ...]) -> Any:
    """A method takes `(2, 3)` as two arguments too."""
    return args[0] if len(args) == 1 else args


def _needs_no_copy(a: Any, shape: Any, order: str = "C") -> bool:
    try:
        np.reshape(a, shape, order=order, copy=False)
    except ValueError:
        return False
    return True


def small(sizes: Any) -> Any:
    """With 2 for each integer. All else stays, so that NumPy refuses what it would: `zeros(True)`."""
    if isinstance(sizes, tuple | list):
        return [small(size) for size in sizes]
    return type(sizes)(2) if type(sizes) is int or isinstance(sizes, np.integer) else sizes


def _reshaped(a: Any, shape: Any, order: Any = "C") -> Any:
    return np.empty_like(a, order=order, shape=small(shape))


@traces(np.reshape, is_view=_needs_no_copy, model=_reshaped, takes_complex=True)
def reshape(_: Trace, a: Value, shape: Any, order: str = "C") -> Value:
    if order == "F":
        return transpose(_, ops.reshape(transpose(_, a), sizes(shape)[::-1]))
    if order != "C":
        raise Unsupported(f"the order {order!r}, which depends on strides")
    return ops.reshape(a, sizes(shape))


traces(
    np.ndarray.reshape,
    is_view=lambda a, *shape, order="C": _needs_no_copy(a, _gathered(shape), order),
    model=lambda a, *shape, order="C": _reshaped(a, _gathered(shape), order),
    takes_complex=True,
)(lambda trace, a, *shape, order="C": reshape(trace, a, _gathered(shape), order))


def _is_contiguous(a: Any, order: str = "C") -> bool:
    return order in ("C", "F") and bool(a.flags[order])


@traces(np.ravel, np.ndarray.ravel, is_view=_is_contiguous, takes_complex=True)
@traces(np.ndarray.flatten, takes_complex=True)
def ravel(trace: Trace, a: Value, order: str = "C") -> Value:
    return reshape(trace, a, -1, order)


@traces(np.transpose, is_view=always)
def transpose(_: Trace, a: Value, axes: Any = None) -> Value:
    order = range(a.rank)[::-1] if axes is None else some_axes(axes, a.rank)
    if len(order) != a.rank:
        raise ValueError("axes don't match array")
    return ops.permute(a, order)


traces(np.ndarray.transpose, is_view=always)(
    lambda trace, a, *axes: transpose(trace, a, _gathered(axes) if axes else None)
)


@traces(np.swapaxes, np.ndarray.swapaxes, is_view=always)
def swapaxes(_: Trace, a: Value, axis1: int, axis2: int) -> Value:
    return ops.swap(a, one_axis(axis1, a.rank), one_axis(axis2, a.rank))


traces(np.matrix_transpose, np.linalg.matrix_transpose, is_view=always)(
    lambda trace, x: swapaxes(trace, x, -2, -1)
)


@traces(np.moveaxis, is_view=always)
def moveaxis(_: Trace, a: Value, source: Any, destination: Any) -> Value:
    moved = dict(zip(some_axes(destination, a.rank), some_axes(source, a.rank), strict=True))
    rest = (axis for axis in range(a.rank) if axis not in moved.values())
    return ops.permute(a, [moved[axis] if axis in moved else next(rest) for axis in range(a.rank)])


@traces(np.squeeze, np.ndarray.squeeze, is_view=always)
def squeeze(_: Trace, a: Value, axis: Any = None) -> Value:
    axes = some_axes(axis, a.rank)
    if axis is None:
        axes = [place for place in axes if a.shape[place] == 1]
    return ops.squeeze(a, *axes)


@traces(np.expand_dims, is_view=always)
def expand_dims(_: Trace, a: Value, axis: Any) -> Value:
    return ops.unsqueeze(a, *some_axes(axis, a.rank + len(sizes(axis))))


traces(np.atleast_1d, is_view=always)(lambda _, a: ops.unsqueeze(a, *range(1 - a.rank)))
traces(np.atleast_2d, is_view=always)(lambda _, a: ops.unsqueeze(a, *range(2 - a.rank)))


@traces(np.broadcast_to, is_view=always)
def broadcast_to(_: Trace, array: Value, shape: Any) -> Value:
    return ops.broadcast(array, sizes(shape))


@traces(np.flip, is_view=always)
def flip(_: Trace, m: Value, axis: Any = None) -> Value:
    for place in some_axes(axis, m.rank):
        m = ops.along("flip", m, place)
    return m


traces(np.flipud, is_view=always)(lambda trace, m: flip(trace, m, 0))
traces(np.fliplr, is_view=always)(lambda trace, m: flip(trace, m, 1))


@traces(np.lib.stride_tricks.sliding_window_view, is_view=always)
def sliding_window_view(trace: Trace, x: Value, window_shape: Any, axis: Any = None) -> Value:
    axes = range(x.rank) if axis is None else [one_axis(place, x.rank) for place in sizes(axis)]
    for place, size in zip(axes, fixed(sizes(window_shape)), strict=True):
        x = trace.op("windows", [x], axis=place, size=size)
    return x


@traces(np.split, is_view=always)
def split(_: Trace, ary: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    axis, cuts = one_axis(axis, ary.rank), sizes(indices_or_sections)
    if isinstance(indices_or_sections, int | np.integer):
        count = fixed(cuts[0])
        cuts = [ary.shape[axis] // count * part for part in range(1, count)]
    return [ops.narrow(ary, axis, slice(*ends)) for ends in pairwise([None, *cuts, None])]


@traces(np.unstack, is_view=always)
def unstack(_: Trace, x: Value, *, axis: int = 0) -> list[Value]:
    axis = one_axis(axis, x.rank)
    return [ops.pick(x, axis, index) for index in range(fixed(x.shape[axis]))]


def _parts(trace: Trace, arrays: Any, least_rank: int = 0) -> list[Value]:
    if type(arrays) is Value:
        arrays = [ops.pick(arrays, 0, row) for row in range(fixed(arrays.shape[0]))]
    parts = promote(trace, [as_value(trace, array) for array in arrays])
    return [ops.unsqueeze(part, *range(least_rank - part.rank)) for part in parts]


@traces(np.concatenate, takes_complex=True)
def concatenate(trace: Trace, arrays: Any, axis: Any = 0) -> Value:
    parts = _parts(trace, arrays)
    if axis is None:
        return ops.concat([ops.reshape(part, [-1]) for part in parts], 0)
    return ops.concat(parts, one_axis(axis, parts[0].rank))


@traces(np.stack, takes_complex=True)
def stack(trace: Trace, arrays: Any, axis: int = 0) -> Value:
    parts = _parts(trace, arrays)
    axis = one_axis(axis, parts[0].rank + 1)
    return ops.concat([ops.unsqueeze(part, axis) for part in parts], axis)


@traces(np.hstack, takes_complex=True)
def hstack(trace: Trace, tup: Any) -> Value:
    parts = _parts(trace, tup, 1)
    return ops.concat(parts, int(parts[0].rank > 1))


@traces(np.vstack, takes_complex=True)
def vstack(trace: Trace, tup: Any) -> Value:
    return ops.concat(_parts(trace, tup, 2), 0)


@traces(np.column_stack, takes_complex=True)
def column_stack(trace: Trace, tup: Any) -> Value:
    return ops.concat([ops.unsqueeze(x, 1) if x.rank == 1 else x for x in _parts(trace, tup, 1)], 1)


def _pairs(given: Any, rank: int) -> Sequence[Sequence[Any]]:
    """One for each axis, as `np.pad` reads its widths and its constants."""
    is_nested = isinstance(given, tuple | list)
    rows = list(given) if is_nested else [given]
    if not isinstance(rows[0], tuple | list):
        rows = [rows]
    pairs = [list(row) * (2 if len(row) == 1 else 1) for row in rows] * (
        rank if len(rows) == 1 else 1
    )
    if len(pairs) != rank or any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"expected a pair for each of {rank} axes, found {given}")
    return pairs


def _padded(array: Any, pad_width: Any, *args: Any, **kwargs: Any) -> Any:
    return np.pad(array, small(pad_width), *args, **kwargs)


@traces(np.pad, model=_padded)
def pad(
    trace: Trace, array: Value, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Value:
    if mode not in ("constant", "edge", "reflect", "wrap", "symmetric"):
        raise Unsupported(f"`numpy.pad` in the mode {mode!r}")
    constants = _pairs(constant_values, array.rank)
    for axis, pair in enumerate(_pairs(pad_width, array.rank)):
        before, after = map(operator.index, pair)
        if min(before, after) < 0:
            raise ValueError("index can't contain negative values")
        if mode == "symmetric":
            # It repeats the array and its mirror image.
            size, both = (
                array.shape[axis],
                ops.concat([array, ops.along("flip", array, axis)], axis),
            )
            array = ops.narrow(
                ops.pad(both, axis, (before, after), "wrap"), axis, slice(before + size + after)
            )
        elif mode != "constant":
            array = ops.pad(array, axis, (before, after), mode)
        elif (first := constants[axis][0]) is (last := constants[axis][1]):
            array = ops.pad(array, axis, (before, after), mode, as_value(trace, first, array.dtype))
        else:
            array = ops.pad(array, axis, (before, 0), mode, as_value(trace, first, array.dtype))
            array = ops.pad(array, axis, (0, after), mode, as_value(trace, last, array.dtype))
    return array


@traces(np.roll, takes_complex=True)
def roll(_: Trace, a: Value, shift: Any, axis: Any = None) -> Value:
    if axis is None:
        return ops.reshape(ops.roll(ops.reshape(a, [-1]), 0, sum(sizes(shift))), a.shape)
    shifts, axes = sizes(shift), sizes(axis)
    for step in range(max(len(shifts), len(axes))):
        a = ops.roll(a, one_axis(axes[step % len(axes)], a.rank), shifts[step % len(shifts)])
    return a


def _tiled(A: Any, reps: Any) -> Any:
    return np.tile(A, [min(count, 2) for count in sizes(reps)])


@traces(np.tile, model=_tiled, takes_complex=True)
def tile(trace: Trace, A: Any, reps: Any) -> Value:
    x = as_value(trace, A)
    counts = sizes(reps)
    return ops.tile(x, [1] * (x.rank - len(counts)) + counts)


def _repeated(a: Any, repeats: Any, axis: Any = None) -> Any:
    return np.repeat(a, 1, axis)


@traces(np.repeat, np.ndarray.repeat, model=_repeated, takes_complex=True)
def repeat(_: Trace, a: Value, repeats: Any, axis: Any = None) -> Value:
    if not isinstance(repeats, int | np.integer):
        raise Unsupported("`numpy.repeat` with a count for each element")
    repeats = integer(repeats)
    a, axis = (ops.reshape(a, [-1]), 0) if axis is None else (a, one_axis(axis, a.rank))
    before, size, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    spread = ops.broadcast(ops.unsqueeze(a, axis + 1), [*before, size, repeats, *after])
    return ops.reshape(spread, [*before, size * repeats, *after])


def _taken(a: Any, indices: Any, axis: Any = None, out: None = None) -> Any:
    return np.take(a, np.zeros_like(indices), axis)


@traces(np.take, np.ndarray.take, model=_taken, checks_indices=True)
def take(trace: Trace, a: Value, indices: Any, axis: Any = None) -> Value:
    a, axis = (ops.reshape(a, [-1]), 0) if axis is None else (a, one_axis(axis, a.rank))
    return ops.index(a, {axis: as_value(trace, indices)}, in_front=False)


@traces(np.take_along_axis, checks_indices=True)
def take_along_axis(trace: Trace, arr: Any, indices: Any, axis: Any = -1) -> Value:
    x = as_value(trace, arr)
    x, axis = (ops.reshape(x, [-1]), 0) if axis is None else (x, one_axis(axis, x.rank))
    return ops.take_along(x, ops.from_start(as_value(trace, indices), x.shape[axis]), axis)
