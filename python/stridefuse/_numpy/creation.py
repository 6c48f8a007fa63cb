"""NumPy's functions that make, copy and convert arrays."""

import math
from functools import partial
from typing import Any

import numpy as np

from .. import _dtypes
from .._tracing import ops
from .._tracing.numbers import Size, derive, integer, now
from .._tracing.trace import Trace, Value
from .operands import as_value
from .registry import Rule, Unsupported, traces
from .shapes import sizes, small

SCALAR_TYPES = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefd")
"""NumPy's types for the dtypes that ops have."""
TAKE_A_DEVICE = frozenset(
    [np.asarray, np.astype, np.zeros, np.ones, np.empty, np.full, np.arange, np.linspace, np.eye]
    + [np.zeros_like, np.ones_like, np.empty_like, np.full_like]
)
"""For the Array API. The only one is `"cpu"`."""


def _as_dtype(trace: Trace, thing: Any, dtype: Any) -> Value:
    return as_value(trace, thing, None if dtype is None else _dtypes.from_numpy(dtype))


@traces(np.astype, np.ndarray.astype, np.generic.astype, takes_complex=True)
@traces(np.array, np.asarray, np.asanyarray, takes_complex=True)
@traces(np.ascontiguousarray, np.asfortranarray, takes_complex=True)
def convert(
    trace: Trace, a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None
) -> Value:
    """The model tells the order, and whether NumPy gives the array itself."""
    return _as_dtype(trace, a, dtype)


@traces(np.copy, np.ndarray.copy, np.generic.copy, np.ndarray.__copy__, takes_complex=True)
def same_values(_: Trace, a: Value, order: Any = None) -> Value:
    return a


for _type in SCALAR_TYPES:
    traces(_type)(partial(convert, dtype=_type))


def _small_full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    """A miniature would not fit the array that fills it."""
    return np.zeros(small(shape), np.asarray(fill_value).dtype if dtype is None else dtype)


@traces(np.full, model=_small_full, takes_complex=True)
def full(trace: Trace, shape: Any, fill_value: Any, dtype: Any = None) -> Value:
    return ops.broadcast(_as_dtype(trace, fill_value, dtype), sizes(shape))


@traces(np.full_like, takes_complex=True)
def full_like(
    trace: Trace,
    a: Value,
    fill_value: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    shape: Any = None,
) -> Value:
    filling = _as_dtype(trace, fill_value, _dtypes.to_numpy(a.dtype) if dtype is None else dtype)
    return ops.broadcast(filling, a.shape if shape is None else sizes(shape))


def _filled(number: float, trace: Trace, shape: Any, dtype: Any = None, order: Any = None) -> Value:
    return full(trace, shape, number, dtype)


def _small_zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.zeros(small(shape), dtype, order)


def _filled_like(
    number: float,
    trace: Trace,
    a: Value,
    dtype: Any = None,
    order: Any = None,
    *,
    shape: Any = None,
) -> Value:
    return full_like(trace, a, number, dtype, order, shape=shape)


traces(np.zeros, np.empty, model=_small_zeros, takes_complex=True)(partial(_filled, 0.0))
traces(np.ndarray, model=_small_zeros, takes_complex=True)(
    lambda trace, shape, dtype=None: _filled(0.0, trace, shape, dtype)
)
traces(np.ones, model=_small_zeros, takes_complex=True)(partial(_filled, 1.0))
traces(np.zeros_like, np.empty_like, takes_complex=True)(partial(_filled_like, 0.0))
traces(np.ones_like, takes_complex=True)(partial(_filled_like, 1.0))


def _is_plain_number(number: Any) -> bool:
    return type(now(number)) in (int, float, np.int64, np.float64)


def _steps_from(trace: Trace, start: Any, step: Any, count: Size, dtype: str) -> Value:
    scaled = ops.apply("mul", ops.cast(ops.iota(trace, count), dtype), step)
    return ops.apply("add", scaled, start)


def _count_of_range(start: Any, stop: Any, step: Any) -> int:
    return max(math.ceil((stop - start) / step), 0)


def _arange(trace: Trace, *ends: Any, dtype: Any = None) -> Value:
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    is_whole = all(isinstance(end, int | np.integer) for end in ends)
    result = ("i64" if is_whole else "f64") if dtype is None else _dtypes.from_numpy(dtype)
    if not all(map(_is_plain_number, ends)) or result not in ("f64", "i64" if is_whole else "f64"):
        raise Unsupported("a long `numpy.arange` in this dtype")
    count = derive(_count_of_range, start, stop, step)
    # NumPy goes on by the difference of the first two elements, which is rounded.
    second = derive(float, start + step) if result == "f64" else start + step
    return _steps_from(trace, start, second - start, count, result)


def _linspace(trace: Trace, start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Value:
    if not (_is_plain_number(start) and _is_plain_number(stop)):
        raise Unsupported("a long `numpy.linspace` in this dtype")
    count = integer(num)
    step = (derive(float, stop) - derive(float, start)) / (count - 1 if endpoint else count)
    if step == 0:
        raise Unsupported("a long `numpy.linspace` with no step")
    points = _steps_from(trace, start, step, count, "f64")
    is_last = ops.apply("eq", ops.iota(trace, count), count - 1)
    return ops.apply("select", is_last, stop, points) if endpoint else points


def _eye(trace: Trace, N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Value:
    offsets = ops.diagonals(trace, integer(N), integer(N if M is None else M))
    return ops.cast(ops.apply("eq", offsets, integer(k)), _dtypes.from_numpy(dtype))


def _identity(trace: Trace, n: Any, dtype: Any = None) -> Value:
    return _eye(trace, n, dtype=dtype)


LONG_TABLES = {
    np.arange: Rule(_arange, model=lambda *ends, **given: np.arange(*map(_one, ends), **given)),
    np.linspace: Rule(_linspace, model=lambda *_args, **_given: np.zeros(2)),
    np.eye: Rule(_eye, model=lambda N, M=None, k=0, dtype=float: np.eye(2, dtype=dtype)),
    np.identity: Rule(_identity, model=lambda n, dtype=None: np.identity(2, dtype)),
}
"""The tables that kernels compute where they are too long to keep."""


def _one(number: Any) -> Any:
    return type(number)(1)
