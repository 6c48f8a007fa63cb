"""Elementwise functions that both libraries have, and that are one op or two. Operands share a dtype."""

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
    **{op: partial(apply, op) for op in ["log10", "hypot", "logaddexp", "signbit", "copysign"]},
    **{op: partial(apply, op) for op in ["fmin", "fmax"]},
    **{op: partial(unless_bool, op) for op in ("floor", "ceil", "trunc")},
    **{f"logical_{op}": partial(_logical, op) for op in ("and", "or", "xor", "not")},
    **{f"bitwise_{op}": partial(apply, op) for op in ("and", "or", "xor")},
    "add": or_on_bools("add", "or"),
    "maximum": partial(apply, "max"),
    "minimum": partial(apply, "min"),
    "floor_divide": partial(apply, "floor_div"),
    "remainder": partial(apply, "mod"),
    "fmod": partial(apply, "rem"),
    "reciprocal": partial(apply, "div", 1),
    "isnan": partial(_test, "is_nan"),
    "isinf": partial(_test, "is_inf"),
    "deg2rad": lambda x: apply("mul", x, math.pi / 180),
    "rad2deg": lambda x: apply("mul", x, 180 / math.pi),
}
"""Those that have one name in NumPy and in PyTorch."""
