"""NumPy's functions that look elements up in a table, or count them into one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._tracing import ops
from .._tracing.numbers import fixed
from .._tracing.ops import apply
from .._tracing.trace import Trace, Value
from .operands import as_value, promote, shape_of
from .registry import Search, Unsupported, traces

_LONGEST_SEARCHED = 4096
"""A longer table leaves the first cache, and NumPy's search from its last hit may be much faster."""


def _count_leading(table: Value, holds: Callable[[Value], Value]) -> Value:
    """How many entries a test holds for, given that they all come first.

    It is a binary search with no branch. For 6 entries the count grows by 3, 1, 1 and 1, each time
    if the test holds for the last entry that the step would pass.
    """
    length = fixed(table.shape[0])
    count = table.trace.number(0, "i64")
    left = length
    while left:
        step = max(left // 2, 1)
        passed = holds(_entry(table, apply("add", count, step - 1)))
        count = apply("select", passed, apply("add", count, step), count)
        left -= step
    return count


def _entry(table: Value, index: Value) -> Value:
    """The clamp shows the compiler that the index needs no check."""
    return ops.gather(table, apply("clamp", index, 0, fixed(table.shape[0]) - 1), 0)


def _why_numpy_searches(table: Any, keys: Any) -> str | None:
    length = math.prod(shape_of(table))
    if length > min(_LONGEST_SEARCHED, math.prod(shape_of(keys))):
        return "a search of a long table, which is faster there"
    return None


@traces(
    np.searchsorted,
    np.ndarray.searchsorted,
    search=lambda a, v, side=None: Search(a, v),
    why_numpy=lambda a, v, side=None: _why_numpy_searches(a, v),
)
def searchsorted(trace: Trace, a: Value, v: Value, side: str = "left") -> Value:
    if a.shape[0] == 0:
        raise Unsupported("a search of an empty table")
    table, keys = map(ops.widen, promote(trace, [a, v]))
    # As opposites, these put a key of NaN behind all entries.
    is_not_before = "ge" if side == "left" else "gt"
    return _count_leading(table, lambda entry: apply("not", apply(is_not_before, entry, keys)))


@traces(
    np.interp,
    search=lambda x, xp, *_args, **_options: Search(xp, x),
    why_numpy=lambda x, xp, *_args, **_options: _why_numpy_searches(xp, x),
)
def interp(
    trace: Trace, x: Value, xp: Value, fp: Value, left: Any = None, right: Any = None
) -> Value:
    if xp.shape[0] < 2 or xp.shape[0] != fp.shape[0]:
        raise Unsupported("`numpy.interp` with these numbers of points")
    x, knots, heights = (ops.cast(operand, "f64") for operand in (x, xp, fp))

    # The segment that `x` is in. The inner knots alone tell which.
    inner = ops.narrow(knots, 0, slice(1, -1))
    segment = _count_leading(inner, lambda knot: apply("le", knot, x))
    start, end = (_entry(ops.narrow(knots, 0, part), segment) for part in _ENDS)
    low, high = (_entry(ops.narrow(heights, 0, part), segment) for part in _ENDS)
    slope = apply("div", apply("sub", high, low), apply("sub", end, start))

    # With an infinity among the points, NumPy tries from the other end, and then a flat segment.
    y = apply("add", apply("mul", slope, apply("sub", x, start)), low)
    from_end = apply("add", apply("mul", slope, apply("sub", x, end)), high)
    y = apply("select", apply("is_nan", y), from_end, y)
    y = apply("select", apply("and", apply("is_nan", y), apply("eq", low, high)), low, y)

    below = ops.pick(heights, 0, 0) if left is None else as_value(trace, left, "f64")
    above = ops.pick(heights, 0, -1) if right is None else as_value(trace, right, "f64")
    if below.rank or above.rank:
        raise Unsupported("`numpy.interp` with an array beyond the ends")
    y = apply("select", apply("eq", x, start), low, y)
    y = apply("select", apply("eq", x, end), high, y)
    y = apply("select", apply("lt", x, start), below, y)
    y = apply("select", apply("gt", x, end), above, y)
    return apply("select", apply("is_nan", x), x, y)


_ENDS = (slice(-1), slice(1, None))
"""The starts and the ends of the segments between points."""


@traces(np.bincount)
def bincount(trace: Trace, x: Value, weights: Any = None, minlength: Any = 0) -> Value:
    length = fixed(minlength)
    if x.dtype not in ("u8", "u16") or length < 1 << int(x.dtype[1:]) or x.shape[0] == 0:
        what = "`numpy.bincount` with a length that depends on values"
        raise Unsupported(what, "give a `minlength` that is above all values of the dtype")
    amounts = trace.number(1, "i64") if weights is None else as_value(trace, weights, "f64")
    if weights is not None and list(amounts.shape) != list(x.shape):
        raise ValueError("The weights and list don't have the same length.")
    zeros = ops.broadcast(trace.number(0, amounts.dtype), [int(length)])
    return trace.op("scatter_add", [zeros, x, ops.broadcast(amounts, x.shape)], axis=0)
