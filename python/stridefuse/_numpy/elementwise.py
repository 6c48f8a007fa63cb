"""NumPy's elementwise functions that are no ufuncs."""

import math
from functools import partial
from typing import Any

import numpy as np

from .. import _dtypes
from .._tracing import complex_numbers, ops
from .._tracing.numbers import NUMBERS, derive, fixed, integer, now
from .._tracing.ops import apply
from .._tracing.trace import Trace, Value
from . import ufuncs
from .operands import as_value, is_weak, promote, stand_in
from .registry import Rule, Unsupported, one_axis, traces, with_methods

_LEAST_FLOAT16 = 2.0**-24
"""A number of this size is a zero in no dtype."""


def _chosen(condition: Any, *choices: Any) -> Any:
    if not choices:
        raise Unsupported("`numpy.where` without choices, as the shape would depend on values")
    return np.where(condition, *choices)


@traces(np.where, model=_chosen, takes_complex=True)
def where(trace: Trace, condition: Any, *choices: Any) -> Value:
    return apply("select", ops.cast(as_value(trace, condition), "bool"), *promote(trace, choices))


@traces(*with_methods("clip"))
def clip(
    trace: Trace, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Value:
    lower = min if a_min is None else a_min
    upper = max if a_max is None else a_max
    return _clip(trace, as_value(trace, a), lower, upper)


def _clip(trace: Trace, x: Value, lower: Any, upper: Any) -> Value:
    if x.dtype[0] in "iu":
        # A Python int beyond the dtype's range does not limit it.
        bounds = np.iinfo(stand_in(x))
        if type(now(lower)) is int:
            lower = derive(max, lower, bounds.min)
        if type(now(upper)) is int:
            upper = derive(min, upper, bounds.max)
    if lower is None:
        return x if upper is None else ufuncs.call(trace, np.minimum, [x, upper])
    if upper is None:
        return ufuncs.call(trace, np.maximum, [x, lower])

    x, lowest, highest = promote(trace, [x, lower, upper])
    if not _dtypes.is_float(x.dtype):
        return apply("min", apply("max", x, lowest), highest)
    # Only zeros are equal and yet differ. NumPy keeps the element's, so `clip(-0.0, 0, 1)` is -0.0, but
    # takes the limit's if the limits are arrays of f32 or f64.
    keeps_element = x.dtype == "f16" or lowest.rank == highest.rank == 0
    for op, limit, given in (("max", lowest, lower), ("min", highest, upper)):
        limited = apply(op, x, limit)
        if type(given) not in (int, float) or abs(given) < _LEAST_FLOAT16:
            limited = apply("select", apply("eq", x, limit), x if keeps_element else limit, limited)
        x = limited
    return x


@traces(*with_methods("round"), np.around)
def around(trace: Trace, a: Value, decimals: int = 0) -> Value:
    decimals, call = fixed(decimals), partial(ufuncs.call, trace)
    if decimals >= 0 and a.dtype[0] in "iu":
        return a
    if decimals == 0:
        return call(np.rint, [a])
    if a.dtype == "bool":
        raise TypeError("a bool has no decimals to round to")
    there, back = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
    scale = 10.0 ** abs(decimals)
    return ops.cast(call(back, [call(np.rint, [call(there, [a, scale])]), scale]), a.dtype)


@traces(np.nan_to_num)
def nan_to_num(
    trace: Trace, x: Value, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Value:
    if not _dtypes.is_float(x.dtype):
        return x
    most = (2 - 2**-7) * 2**127 if x.dtype == "bf16" else float(np.finfo(stand_in(x)).max)
    result = apply("select", apply("is_nan", x), as_value(trace, nan, x.dtype), x)
    for sign, given in ((1, posinf), (-1, neginf)):
        number = as_value(trace, sign * most if given is None else given, x.dtype)
        result = apply("select", apply("eq", x, sign * math.inf), number, result)
    return result


@traces(np.isclose)
def isclose(
    trace: Trace, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Value:
    if not (is_weak(rtol) and is_weak(atol)):
        raise Unsupported("`numpy.isclose` with tolerances that have a dtype")
    # NumPy makes floats of `b` first, so integers there mean f64.
    b = b if is_weak(b) else promote(trace, [b, 1.0])[0]
    a, b, _ = promote(trace, [a, b, 1.0])
    limit = apply("add", apply("mul", apply("abs", b), rtol), atol)
    is_near = apply("le", apply("abs", apply("sub", a, b)), limit)
    close = apply("or", apply("and", is_near, apply("not", apply("is_inf", b))), apply("eq", a, b))
    return (
        apply("or", close, apply("and", apply("is_nan", a), apply("is_nan", b)))
        if equal_nan
        else close
    )


@traces(np.diff, takes_complex=True)
def diff(trace: Trace, a: Value, n: int = 1, axis: int = -1) -> Value:
    axis, ufunc = one_axis(axis, a.rank), np.not_equal if a.dtype == "bool" else np.subtract
    for _ in range(fixed(n)):
        a = ufuncs.call(
            trace, ufunc, [ops.narrow(a, axis, part) for part in (slice(1, None), slice(-1))]
        )
    return a


@traces(np.ndarray.conj, np.ndarray.conjugate, takes_complex=True)
def conjugate(_: Trace, a: Value) -> Value:
    return complex_numbers.conjugate(a) if a.parts else a


@traces(np.real, takes_complex=True)
def real_part(_: Trace, val: Value) -> Value:
    return val.parts.real if val.parts else val


@traces(np.imag, takes_complex=True)
def imaginary_part(_: Trace, val: Value) -> Value:
    if not val.parts:
        raise Unsupported("the imaginary part of a real array")
    return val.parts.imaginary


@traces(np.angle, takes_complex=True)
def angle(trace: Trace, z: Value) -> Value:
    real, imaginary = z.parts or (z, 0)
    return ufuncs.call(trace, np.arctan2, [imaginary, real])


def _gradient(trace: Trace, f: Value, spacing: Any, *, axis: int, edge_order: int = 1) -> Value:
    """Along one axis: central differences, and one-sided ones at its ends."""
    is_value = type(spacing) is Value
    is_scalar = spacing.rank == 0 if is_value else isinstance(spacing, NUMBERS)
    if not is_scalar or fixed(edge_order) != 1:
        raise Unsupported("`numpy.gradient` with coordinates, or with ends of the second order")
    axis = one_axis(axis, f.rank)
    if f.dtype[0] in "iu":
        f = ops.cast(f, "f64")

    def slope(later: slice, earlier: slice, distance: Any) -> Value:
        rise = ufuncs.call(trace, np.subtract, [ops.narrow(f, axis, x) for x in (later, earlier)])
        return ops.cast(ufuncs.call(trace, np.divide, [rise, distance]), f.dtype)

    double = ufuncs.call(trace, np.multiply, [2.0, spacing]) if is_value else 2.0 * spacing
    first = slope(slice(1, 2), slice(1), spacing)
    middle = slope(slice(2, None), slice(-2), double)
    last = slope(slice(-1, None), slice(-2, -1), spacing)
    return ops.concat([first, middle, last], axis)


GRADIENT = Rule(_gradient)


def _triangle(comparison: str, _: Trace, m: Value, k: Any = 0) -> Value:
    if type(now(k)) not in (int, np.int64):
        raise Unsupported(f"a diagonal of the type {type(now(k)).__name__}, which NumPy may wrap")
    return ops.triangle(m if m.rank > 1 else ops.broadcast(m, m.shape * 2), comparison, integer(k))


traces(np.tril)(partial(_triangle, "le"))
traces(np.triu)(partial(_triangle, "ge"))
