"""Elementwise functions that both libraries have, and that are no single op. Operands share a dtype."""

import math
from collections.abc import Callable
from functools import partial

from . import ops
from .ops import apply
from .trace import Value


def or_on_bools(op: str, logical: str) -> Callable[..., Value]:
    return lambda *operands: apply(logical if operands[0].dtype == "bool" else op, *operands)


def unless_bool(op: str, x: Value) -> Value:
    return x if x.dtype == "bool" else apply(op, x)


def log10(x: Value) -> Value:
    """A result within a rounding of a whole number is that number, so 1000 gives 3 and not 2.9999998."""
    estimate = apply("mul", apply("log2", x), math.log10(2))
    whole = apply("round", estimate)
    rounding = apply("mul", apply("abs", whole), 2.0**-52 if x.dtype == "f64" else 2.0**-23)
    is_whole = apply("le", apply("abs", apply("sub", estimate, whole)), rounding)
    return apply("select", is_whole, whole, estimate)


def hypot(a: Value, b: Value) -> Value:
    """Very large and very small operands are scaled by a power of two, so that no square overflows."""
    limit = 2.0**500 if a.dtype == "f64" else 2.0**50
    scale = 2.0**600 if a.dtype == "f64" else 2.0**90
    most = apply("max", apply("abs", a), apply("abs", b))

    def factor(if_large: float) -> Value:
        one = a.trace.number(1, a.dtype)
        small = apply("select", apply("lt", most, 1 / limit), 1 / if_large, one)
        return apply("select", apply("gt", most, limit), if_large, small)

    x = apply("mul", a, factor(1 / scale))
    y = apply("mul", b, factor(1 / scale))
    length = apply("mul", apply("sqrt", apply("fma", x, x, apply("mul", y, y))), factor(scale))
    return apply("select", apply("or", apply("is_inf", a), apply("is_inf", b)), math.inf, length)


def logaddexp(a: Value, b: Value) -> Value:
    # Equal infinities have no difference.
    gap = apply("select", apply("eq", a, b), 0, apply("abs", apply("sub", a, b)))
    return apply("add", apply("max", a, b), apply("log1p", apply("exp", apply("neg", gap))))


def signbit(x: Value) -> Value:
    return apply("lt", ops.bitcast(x, "i64" if x.dtype == "f64" else "i32"), 0)


def copysign(x: Value, sign: Value) -> Value:
    size = apply("abs", x)
    return apply("select", signbit(sign), apply("neg", size), size)


def _past_nan(op: str, a: Value, b: Value) -> Value:
    if a.dtype[0] != "f":
        return apply(op, a, b)
    return apply(
        "select", apply("is_nan", a), b, apply("select", apply("is_nan", b), a, apply(op, a, b))
    )


def _test(op: str, x: Value) -> Value:
    return apply(op, ops.cast(x, "u8") if x.dtype == "bool" else x)


def _logical(op: str, *operands: Value) -> Value:
    return apply(op, *(ops.cast(x, "bool") for x in operands))


SHARED: dict[str, Callable[..., Value]] = {
    **{
        op: partial(apply, op)
        for op in ["exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "erf", "sign"]
    },
    **{op: partial(apply, op) for op in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{op: partial(unless_bool, op) for op in ("floor", "ceil", "trunc")},
    **{f"logical_{op}": partial(_logical, op) for op in ("and", "or", "xor", "not")},
    **{f"bitwise_{op}": partial(apply, op) for op in ("and", "or", "xor")},
    "add": or_on_bools("add", "or"),
    "maximum": partial(apply, "max"),
    "minimum": partial(apply, "min"),
    "fmax": partial(_past_nan, "max"),
    "fmin": partial(_past_nan, "min"),
    "floor_divide": partial(apply, "floor_div"),
    "remainder": partial(apply, "mod"),
    "fmod": partial(apply, "rem"),
    "reciprocal": partial(apply, "div", 1),
    "isnan": partial(_test, "is_nan"),
    "isinf": partial(_test, "is_inf"),
    "deg2rad": lambda x: apply("mul", x, math.pi / 180),
    "rad2deg": lambda x: apply("mul", x, 180 / math.pi),
    "log10": log10,
    "hypot": hypot,
    "logaddexp": logaddexp,
    "signbit": signbit,
    "copysign": copysign,
}
"""Those that have one name in NumPy and in PyTorch."""
