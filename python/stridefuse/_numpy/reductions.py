"""NumPy's reductions, scans and sorts."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import _dtypes
from .._tracing import ops
from .._tracing.numbers import fixed, product
from .._tracing.ops import apply
from .._tracing.trace import Trace, Value
from . import ufuncs
from .operands import as_value, dtype_from, shape_of
from .registry import Unsupported, one_axis, some_axes, traces, with_methods


def _as_mask(a: Value, where: Any) -> Value:
    mask = as_value(a.trace, where)
    if mask.dtype != "bool":
        raise Unsupported("`where=` that is not of bools")
    return ops.broadcast(mask, a.shape)


def _only(a: Value, where: Any, neutral: Any) -> Value:
    """With a number that changes no result in place of the elements that `where` leaves out."""
    return a if where is True else apply("select", _as_mask(a, where), a, neutral)


def _count(a: Value, where: Any, axes: list[int], keep: bool) -> Value:
    """Of the elements that `where` lets through, in the dtype of `a`."""
    return ops.cast(ops.reduce("sum", ops.cast(_as_mask(a, where), "i64"), axes, keep), a.dtype)


def _mean_where(a: Value, where: Any, axes: list[int], keep: bool) -> Value:
    total = ops.reduce("sum", _only(a, where, 0), axes, keep)
    return apply("div", total, _count(a, where, axes, keep))


def _total(
    op: str,
    _: Trace,
    a: Value,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Value:
    result, axes = dtype_from(np.sum, a, dtype), some_axes(axis, a.rank)
    a = _only(a, where, op == "prod")
    if result == "bool":
        return ops.truth("any" if op == "sum" else "all", a, axes, keepdims)
    return ops.cast(ops.reduce(op, ops.widen(ops.cast(a, result)), axes, keepdims), result)


def _extreme(op: str, _: Trace, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return ops.reduce(op, a, some_axes(axis, a.rank), keepdims)


def _truth(
    op: str, _: Trace, a: Value, axis: Any = None, *, keepdims: bool = False, where: Any = True
) -> Value:
    return ops.truth(op, _only(a, where, op == "all"), some_axes(axis, a.rank), keepdims)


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
    where: Any = True,
) -> Value:
    result = dtype_from(np.var, a, dtype)
    less = fixed(ddof if correction is None else correction)
    if not _dtypes.is_float(result):
        raise Unsupported(f"a variance in {result}")
    if less < 0 or (correction is not None and ddof != 0):
        raise Unsupported("a variance with these degrees of freedom")
    x = ops.widen(ops.cast(a, result))
    axes = some_axes(axis, a.rank)
    if where is True:
        variance = ops.reduce("var", x, axes, keepdims, correction=less)
    else:
        deviations = _only(apply("sub", x, _mean_where(x, where, axes, True)), where, 0)
        squares = ops.reduce("sum", apply("mul", deviations, deviations), axes, keepdims)
        freedom = apply("max", apply("sub", _count(x, where, axes, keepdims), less), 0)
        variance = apply("div", squares, freedom)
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
    shape = shape_of(a)
    count = math.prod(shape[place] for place in some_axes(axis, len(shape)))
    if count > fixed(ddof if correction is None else correction):
        return None
    return "a mean or a variance of too few elements, which NumPy warns of"


traces(*with_methods("sum"), why_numpy=_why_numpy_totals, takes_complex=True)(
    partial(_total, "sum")
)
traces(*with_methods("prod"), why_numpy=_why_numpy_totals)(partial(_total, "prod"))
traces(*with_methods("max"), np.amax)(partial(_extreme, "amax"))
traces(*with_methods("min"), np.amin)(partial(_extreme, "amin"))
traces(*with_methods("any"))(partial(_truth, "any"))
traces(*with_methods("all"))(partial(_truth, "all"))
traces(*with_methods("argmax"))(partial(_position, "argmax"))
traces(*with_methods("argmin"))(partial(_position, "argmin"))
traces(*with_methods("var"), why_numpy=_why_numpy_warns)(partial(_spread, False))
traces(*with_methods("std"), why_numpy=_why_numpy_warns)(partial(_spread, True))


@traces(*with_methods("mean"), why_numpy=_why_numpy_warns, takes_complex=True)
def mean(
    _: Trace,
    a: Value,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: Any = True,
) -> Value:
    result = dtype_from(np.mean, a, dtype)
    if a.parts and where is True and result == a.dtype:
        total = _total("sum", a.trace, a, axis, keepdims=keepdims)
        count = product(a.shape[place] for place in some_axes(axis, a.rank))
        return ufuncs.call(a.trace, np.divide, [total, count])
    if not _dtypes.is_float(result):
        raise Unsupported(f"a mean in {result}")
    x = ops.cast(a, "f32" if result in _dtypes.HALVES else result)
    axes = some_axes(axis, a.rank)
    if where is True:
        return ops.cast(ops.reduce("mean", x, axes, keepdims), result)
    return ops.cast(_mean_where(x, where, axes, keepdims), result)


@traces(np.ptp)
def ptp(trace: Trace, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    ends = [_extreme(op, trace, a, axis, keepdims=keepdims) for op in ("amax", "amin")]
    return ufuncs.call(trace, np.subtract, ends)


@traces(np.count_nonzero)
def count_nonzero(trace: Trace, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    return _total("sum", trace, ops.cast(a, "bool"), axis, keepdims=keepdims)


def _is_not_nan(a: Value) -> Any:
    return apply("eq", a, a) if _dtypes.is_float(a.dtype) else True


def _without_nans(
    rule: Callable[..., Value],
    trace: Trace,
    a: Value,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
) -> Value:
    return rule(trace, a, axis, dtype, keepdims=keepdims, where=_is_not_nan(a))


for _function, _op in [(np.nansum, "sum"), (np.nanprod, "prod")]:
    traces(_function, why_numpy=_why_numpy_totals)(partial(_without_nans, partial(_total, _op)))
traces(np.nanmean, why_numpy=_why_numpy_warns)(partial(_without_nans, mean))


def _spread_without_nans(
    is_root: bool,
    trace: Trace,
    a: Value,
    axis: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Value:
    where = _is_not_nan(a)
    spread = _spread(is_root, trace, a, axis, ddof=ddof, keepdims=keepdims, where=where)
    # With too few elements it is NaN, where `var` may be infinite.
    count = _count(ops.cast(a, "f64"), where, some_axes(axis, a.rank), keepdims)
    return apply("select", apply("gt", count, fixed(ddof)), spread, math.nan)


traces(np.nanvar, why_numpy=_why_numpy_warns)(partial(_spread_without_nans, False))
traces(np.nanstd, why_numpy=_why_numpy_warns)(partial(_spread_without_nans, True))


def _extreme_without_nans(
    op: str, trace: Trace, a: Value, axis: Any = None, *, keepdims: bool = False
) -> Value:
    where = _is_not_nan(a)
    numbers = _only(a, where, -math.inf if op == "amax" else math.inf)
    extreme = _extreme(op, trace, numbers, axis, keepdims=keepdims)
    if where is True:
        return extreme
    has_number = _truth("any", trace, where, axis, keepdims=keepdims)
    return apply("select", has_number, extreme, math.nan)


traces(np.nanmax)(partial(_extreme_without_nans, "amax"))
traces(np.nanmin)(partial(_extreme_without_nans, "amin"))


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


@traces(np.linalg.vector_norm)
def vector_norm(
    trace: Trace, x: Value, *, axis: Any = None, keepdims: bool = False, ord: Any = 2
) -> Value:
    return norm(trace, x, None if fixed(ord) == 2 else ord, axis, keepdims)


def _row(a: Value, axis: Any) -> tuple[Value, int]:
    """With no axis, all elements are one row."""
    return (ops.reshape(a, [-1]), 0) if axis is None else (a, one_axis(axis, a.rank))


def _running_total(op: str, _: Trace, a: Value, axis: Any = None, dtype: Any = None) -> Value:
    result = dtype_from(np.cumsum, a, dtype)
    return ops.cast(ops.along(op, *_row(ops.widen(ops.cast(a, result)), axis)), result)


def _running_total_without_nans(
    op: str, trace: Trace, a: Value, axis: Any = None, dtype: Any = None
) -> Value:
    return _running_total(op, trace, _only(a, _is_not_nan(a), op == "cumprod"), axis, dtype)


def _cumulative(op: str, trace: Trace, x: Value, *, axis: Any = None, dtype: Any = None) -> Value:
    return _running_total(op, trace, x, axis, dtype)


for _op in ("sum", "prod"):
    _scans = partial(traces, why_numpy=_why_numpy_scans)
    _scans(*with_methods(f"cum{_op}"))(partial(_running_total, f"cum{_op}"))
    _scans(getattr(np, f"nancum{_op}"))(partial(_running_total_without_nans, f"cum{_op}"))
    _scans(getattr(np, f"cumulative_{_op}"))(partial(_cumulative, f"cum{_op}"))


def running_extreme(op: str, _: Trace, a: Value, axis: Any = 0) -> Value:
    """`accumulate` of `maximum` or of `minimum`."""
    numbers = ops.cast(a, "u8") if a.dtype == "bool" else a
    return ops.cast(ops.along(op, numbers, one_axis(axis, a.rank)), a.dtype)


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
