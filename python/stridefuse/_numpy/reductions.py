"""NumPy's reductions, scans and sorts."""

import math
from functools import partial
from typing import Any

import numpy as np

from .. import _dtypes
from .._tracing import ops
from .._tracing.numbers import fixed
from .._tracing.ops import apply
from .._tracing.trace import Trace, Value
from . import ufuncs
from .operands import as_value, dtype_from
from .registry import Unsupported, one_axis, some_axes, traces, with_methods


def _total(
    op: str, _: Trace, a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Value:
    result, axes = dtype_from(np.sum, a, dtype), some_axes(axis, a.rank)
    if result == "bool":
        return ops.truth("any" if op == "sum" else "all", a, axes, keepdims)
    return ops.cast(ops.reduce(op, ops.widen(ops.cast(a, result)), axes, keepdims), result)


def _extreme(op: str, _: Trace, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return ops.reduce(op, a, some_axes(axis, a.rank), keepdims)


def _truth(op: str, _: Trace, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return ops.truth(op, a, some_axes(axis, a.rank), keepdims)


def _position(op: str, _: Trace, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return ops.position(op, a, None if axis is None else one_axis(axis, a.rank), keepdims)


def _spread(
    is_root: bool,
    _: Trace,
    a: Value,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    correction: Any = None,
) -> Value:
    result = dtype_from(np.var, a, dtype)
    less = fixed(ddof if correction is None else correction)
    if not _dtypes.is_float(result):
        raise Unsupported(f"a variance in {result}")
    if less < 0 or (correction is not None and ddof != 0):
        raise Unsupported("a variance with these degrees of freedom")
    x = ops.widen(ops.cast(a, result))
    variance = ops.reduce("var", x, some_axes(axis, a.rank), keepdims, correction=less)
    return ops.cast(apply("sqrt", variance) if is_root else variance, result)


_ROUNDS_EACH_STEP = "a running total in float16, which NumPy rounds at each step"


def _is_in_float16(a: Any, dtype: Any) -> bool:
    return bool(np.dtype(getattr(a, "dtype", None) if dtype is None else dtype) == np.float16)


def _why_numpy_totals(a: Any, axis: Any = None, dtype: Any = None, **_options: Any) -> str | None:
    """It keeps a wider total only along the axis that is fastest in memory."""
    if axis is None or not _is_in_float16(a, dtype) or not isinstance(a, np.ndarray) or a.ndim < 2:
        return None
    fastest = min(range(a.ndim), key=lambda place: (a.shape[place] < 2, abs(a.strides[place])))
    return None if fastest in some_axes(axis, a.ndim) else _ROUNDS_EACH_STEP


def _why_numpy_scans(a: Any, axis: Any = None, dtype: Any = None) -> str | None:
    return _ROUNDS_EACH_STEP if _is_in_float16(a, dtype) else None


def _why_numpy_warns(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    correction: Any = None,
    **_options: Any,
) -> str | None:
    """Of a mean or a variance, which divides by the number of elements less `ddof`."""
    shape = _shape_of(a)
    count = math.prod(shape[place] for place in some_axes(axis, len(shape)))
    if count > fixed(ddof if correction is None else correction):
        return None
    return "a mean or a variance of too few elements, which NumPy warns of"


def _shape_of(thing: Any) -> tuple[int, ...]:
    """Of an array, a scalar, or nested sequences of them."""
    if isinstance(thing, list | tuple | range):
        return (len(thing), *_shape_of(thing[0])) if thing else (0,)
    return thing.shape if isinstance(thing, np.ndarray) else ()


traces(*with_methods("sum"), why_numpy=_why_numpy_totals)(partial(_total, "sum"))
traces(*with_methods("prod"), why_numpy=_why_numpy_totals)(partial(_total, "prod"))
traces(*with_methods("max"), np.amax)(partial(_extreme, "amax"))
traces(*with_methods("min"), np.amin)(partial(_extreme, "amin"))
traces(*with_methods("any"))(partial(_truth, "any"))
traces(*with_methods("all"))(partial(_truth, "all"))
traces(*with_methods("argmax"))(partial(_position, "argmax"))
traces(*with_methods("argmin"))(partial(_position, "argmin"))
traces(*with_methods("var"), why_numpy=_why_numpy_warns)(partial(_spread, False))
traces(*with_methods("std"), why_numpy=_why_numpy_warns)(partial(_spread, True))


@traces(*with_methods("mean"), why_numpy=_why_numpy_warns)
def mean(
    _: Trace, a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Value:
    result = dtype_from(np.mean, a, dtype)
    if not _dtypes.is_float(result):
        raise Unsupported(f"a mean in {result}")
    x = ops.cast(a, "f32" if result in _dtypes.HALVES else result)
    return ops.cast(ops.reduce("mean", x, some_axes(axis, a.rank), keepdims), result)


@traces(np.ptp)
def ptp(trace: Trace, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    ends = [_extreme(op, trace, a, axis, keepdims=keepdims) for op in ("amax", "amin")]
    return ufuncs.call(trace, np.subtract, ends)


@traces(np.count_nonzero)
def count_nonzero(trace: Trace, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return _total("sum", trace, ops.cast(a, "bool"), axis, keepdims=keepdims)


@traces(np.nansum, why_numpy=_why_numpy_totals)
def nansum(
    trace: Trace, a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Value:
    numbers = apply("select", ufuncs.call(trace, np.isnan, [a]), 0, a)
    return _total("sum", trace, numbers, axis, dtype, keepdims=keepdims)


@traces(np.nanmean, why_numpy=_why_numpy_warns)
def nanmean(
    trace: Trace, a: Value, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Value:
    result = dtype_from(np.mean, a, dtype)
    x = ops.widen(ops.cast(a, result))
    count = count_nonzero(trace, apply("eq", x, x), axis, keepdims=keepdims)
    total = nansum(trace, x, axis, keepdims=keepdims)
    return ops.cast(apply("div", total, ops.cast(count, x.dtype)), result)


@traces(np.linalg.norm)
def norm(_: Trace, x: Value, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    result, axes, order = dtype_from(np.linalg.norm, x), some_axes(axis, x.rank), fixed(ord)
    sizes = apply("abs", ops.widen(ops.cast(x, result)))
    if order is None or (order, len(axes)) in ((2, 1), ("fro", 2)):
        length = apply("sqrt", ops.reduce("sum", apply("mul", sizes, sizes), axes, keepdims))
    elif len(axes) == 1 and order in (1, math.inf):
        length = ops.reduce("sum" if order == 1 else "amax", sizes, axes, keepdims)
    else:
        raise Unsupported(f"`numpy.linalg.norm` of order {order} over {len(axes)} axes")
    return ops.cast(length, result)


def _row(a: Value, axis: Any) -> tuple[Value, int]:
    """With no axis, all elements are one row."""
    return (ops.reshape(a, [-1]), 0) if axis is None else (a, one_axis(axis, a.rank))


@traces(*with_methods("cumsum"), why_numpy=_why_numpy_scans)
def cumsum(_: Trace, a: Value, axis: Any = None, dtype: Any = None) -> Value:
    result = dtype_from(np.cumsum, a, dtype)
    return ops.cast(ops.along("cumsum", *_row(ops.widen(ops.cast(a, result)), axis)), result)


def _why_numpy_argsorts(a: Any, axis: Any = -1, kind: Any = None, **options: Any) -> str | None:
    is_stable = kind in ("stable", "mergesort") or options.get("stable")
    return (
        None if is_stable else "`argsort` that is not stable, as NumPy has its own order for ties"
    )


@traces(np.argsort, np.ndarray.argsort, why_numpy=_why_numpy_argsorts)
def argsort(
    _: Trace, a: Value, axis: Any = -1, kind: Any = None, order: None = None, stable: Any = None
) -> Value:
    """It is always stable."""
    return ops.along("argsort", *_row(a, axis))


@traces(np.sort, why_numpy=lambda *_args, **_kwargs: "`numpy.sort`, which is faster there")
def sort(
    _: Trace, a: Value, axis: Any = -1, kind: Any = None, order: None = None, stable: Any = None
) -> Value:
    a, axis = _row(a, axis)
    return ops.take_along(a, ops.along("argsort", a, axis), axis)


def _why_numpy_scales(a: Any, b: Any) -> str | None:
    """BLAS adds the products to zeros, and may skip a factor of 0: `dot([inf, inf], 0.0)` is all 0."""
    has_scalar = not _shape_of(a) or not _shape_of(b)
    return "`dot` with a scalar, which is not quite `*`" if has_scalar else None


@traces(np.dot, np.ndarray.dot, why_numpy=_why_numpy_scales)
def dot(trace: Trace, a: Any, b: Any) -> Value:
    a = as_value(trace, a)
    b = as_value(trace, b)
    if a.rank > 1 and b.rank > 2:
        raise Unsupported("`numpy.dot` of these ranks", "use `@`")
    return ufuncs.call(trace, np.matmul if a.rank and b.rank else np.multiply, [a, b])


@traces(np.outer)
def outer(trace: Trace, a: Any, b: Any) -> Value:
    column, row = ops.reshape(as_value(trace, a), [-1, 1]), ops.reshape(as_value(trace, b), [-1])
    return ufuncs.call(trace, np.multiply, [column, row])
