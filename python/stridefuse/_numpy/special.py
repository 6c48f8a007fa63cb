"""The functions of `scipy.special` that are formulas over a few ops."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from .._tracing import ops
from .._tracing.ops import apply
from .._tracing.trace import Trace, Value
from .registry import Rule, Unsupported, some_axes

_NEAR_ZERO = 1e-20


def _times(logarithm: str, x: Value, y: Value) -> Value:
    """It is 0 where `x` is, even if the logarithm is infinite."""
    is_zero = apply("and", apply("eq", x, 0), apply("eq", y, y))
    return apply("select", is_zero, 0, apply("mul", x, apply(logarithm, y)))


def _entr(x: Value) -> Value:
    entropy = apply("select", apply("eq", x, 0), 0, apply("mul", apply("neg", x), apply("log", x)))
    return apply("select", apply("lt", x, 0), -math.inf, entropy)


def _ndtr(x: Value) -> Value:
    """`gelu` is `x` times this, and keeps its precision in the tail, which `1 + erf` would lose."""
    wide = ops.cast(x, "f64")
    share = apply("div", apply("gelu", wide), wide)
    share = apply("select", apply("lt", apply("abs", wide), _NEAR_ZERO), 0.5, share)
    return ops.cast(apply("select", apply("eq", wide, math.inf), 1, share), x.dtype)


def _logit(p: Value) -> Value:
    """Near a half the odds round to 1, and lose the digits that `2p - 1` keeps."""
    rest = apply("sub", 1, p)
    near_a_half = apply("log1p", apply("div", apply("sub", apply("add", p, p), 1), rest))
    return apply("select", apply("lt", p, 0.3), apply("log", apply("div", p, rest)), near_a_half)


def _log_expit(x: Value) -> Value:
    tail = apply("log1p", apply("exp", apply("neg", apply("abs", x))))
    return apply("sub", apply("min", x, 0), tail)


def _exprel(x: Value) -> Value:
    wide = ops.cast(x, "f64")
    ratio = apply("select", apply("eq", wide, 0), 1, apply("div", apply("expm1", wide), wide))
    return ops.cast(apply("select", apply("eq", wide, math.inf), wide, ratio), x.dtype)


FORMULAS: dict[str, Callable[..., Value]] = {
    "expit": partial(apply, "sigmoid"),
    "xlogy": partial(_times, "log"),
    "xlog1py": partial(_times, "log1p"),
    "entr": _entr,
    "ndtr": _ndtr,
    "logit": _logit,
    "log_expit": _log_expit,
    "exprel": _exprel,
}


def _is_finite(x: Value) -> Value:
    return apply("lt", apply("abs", x), math.inf)


def _axes_of_floats(x: Value, axis: Any) -> list[int]:
    if x.dtype not in ("f32", "f64") or x.rank == 0:
        raise Unsupported(f"this function of SciPy's on {x.dtype} of rank {x.rank}")
    return some_axes(axis, x.rank)


def _softmax(_: Trace, x: Value, axis: Any = None) -> Value:
    axes = _axes_of_floats(x, axis)
    weights = apply("exp", apply("sub", x, ops.reduce("amax", x, axes, True)))
    return apply("div", weights, ops.reduce("sum", weights, axes, True))


def _log_softmax(_: Trace, x: Value, axis: Any = None) -> Value:
    axes = _axes_of_floats(x, axis)
    peak = ops.reduce("amax", x, axes, True)
    shifted = apply("sub", x, apply("select", _is_finite(peak), peak, 0))
    return apply("sub", shifted, apply("log", ops.reduce("sum", apply("exp", shifted), axes, True)))


def _logsumexp(_: Trace, a: Value, axis: Any = None, *, keepdims: bool = False) -> Value:
    """The greatest terms are counted apart, so that the rest keep their digits beside them."""
    axes = _axes_of_floats(a, axis)
    peak = ops.reduce("amax", a, axes, True)
    is_peak = apply("eq", a, peak)
    peaks = ops.reduce("sum", ops.cast(is_peak, a.dtype), axes, True)
    terms = apply("select", is_peak, 0, apply("exp", apply("sub", a, peak)))
    rest = apply("log1p", apply("div", ops.reduce("sum", terms, axes, True), peaks))
    total = apply("add", apply("add", rest, apply("log", peaks)), peak)
    total = apply("select", _is_finite(peak), total, peak)
    return total if keepdims else ops.squeeze(total, *axes)


ROW_RULES = {
    "softmax": Rule(_softmax),
    "log_softmax": Rule(_log_softmax),
    "logsumexp": Rule(_logsumexp),
}
"""The functions that are no ufuncs, by name."""
