"""The ufuncs of `scipy.special` that are formulas over a few ops."""

import math
from collections.abc import Callable
from functools import partial

from .._tracing import ops
from .._tracing.ops import apply
from .._tracing.trace import Value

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
