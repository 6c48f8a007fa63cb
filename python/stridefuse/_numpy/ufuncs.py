"""NumPy's ufuncs, and some of SciPy's."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from .. import _dtypes
from .._tracing import complex_numbers, formulas, ops
from .._tracing.numbers import derive, fixed, now
from .._tracing.ops import apply
from .._tracing.trace import Trace, Value
from . import special
from .operands import as_operand, as_value, kind_of, restored, stand_in_for
from .registry import Unsupported

_COMPARISONS = {
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
}
_EXTREMES = frozenset(["maximum", "minimum", "fmax", "fmin"])
_RENAMED = {
    "subtract": "sub",
    "divide": "div",
    "negative": "neg",
    "power": "pow",
    "float_power": "pow",
    "rint": "round",
    "fabs": "abs",
    "invert": "not",
    "left_shift": "shl",
    "right_shift": "shr",
    **{f"arc{name}": f"a{name}" for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"]},
}


def _compare(op: str, a: Value, b: Value) -> Value:
    if a.dtype == b.dtype:
        return apply(op, a, b)
    # An i64 and a u64. A negative one is the lower, as 0 is beside 1.
    signed = a if a.dtype == "i64" else b
    if_negative = apply(op, *(a.trace.number(x is not signed, "u8") for x in (a, b)))
    return apply(
        "select",
        apply("lt", signed, 0),
        if_negative,
        apply(op, ops.cast(a, "u64"), ops.cast(b, "u64")),
    )


def _sign(x: Value) -> Value:
    """That of -0.0 is 0.0."""
    return apply("select", apply("eq", x, 0), 0, apply("sign", x))


def _heaviside(x: Value, at_zero: Value) -> Value:
    return apply("select", apply("eq", x, 0), at_zero, apply("max", apply("sign", x), 0))


def _matmul(a: Value, b: Value) -> Value:
    if _dtypes.is_float(a.dtype):
        return ops.matmul(a, b)
    if min(a.rank, b.rank) == 0 or a.shape[-1] != b.shape[-min(b.rank, 2)]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} do not fit")
    if b.rank > 1:
        b = ops.swap(b, b.rank - 2, b.rank - 1)
        if a.rank > 1:
            a, b = ops.unsqueeze(a, a.rank - 1), ops.unsqueeze(b, b.rank - 2)
    terms = _FORMULAS["multiply"](a, b)
    if terms.dtype == "bool":
        return ops.truth("any", terms, [terms.rank - 1], False)
    return ops.reduce("sum", terms, [terms.rank - 1], False)


def _vecdot(a: Value, b: Value) -> Value:
    if min(a.rank, b.rank) == 0:
        raise ValueError("vecdot: an operand has no axis")
    dots = _matmul(ops.unsqueeze(a, a.rank - 1), ops.unsqueeze(b, b.rank))
    return ops.squeeze(dots, dots.rank - 2, dots.rank - 1)


_FORMULAS: dict[str, Callable[..., Value]] = {
    **formulas.SHARED,
    **special.FORMULAS,
    **{name: partial(apply, op) for name, op in _RENAMED.items()},
    **{name: partial(_compare, op) for name, op in _COMPARISONS.items()},
    "multiply": formulas.or_on_bools("mul", "and"),
    "absolute": partial(formulas.unless_bool, "abs"),
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "square": lambda x: apply("mul", x, x),
    "radians": formulas.SHARED["deg2rad"],
    "degrees": formulas.SHARED["rad2deg"],
    "isfinite": lambda x: apply(
        "lt", apply("abs", x if x.dtype[0] == "f" else ops.cast(x, "f32")), math.inf
    ),
    "sign": _sign,
    "heaviside": _heaviside,
    "matmul": _matmul,
    "vecdot": _vecdot,
}


@cache
def has_formula(ufunc: Any) -> bool:
    """Any library can make a ufunc, and give it any name."""
    name = ufunc.__name__
    owners = (np, sys.modules.get("scipy.special"))
    return name in _FORMULAS and any(getattr(owner, name, None) is ufunc for owner in owners)


def call(
    trace: Trace, ufunc: Any, inputs: Sequence[Any], dtype: Any = None, casting: str = "same_kind"
) -> Value:
    name = ufunc.__name__
    operands = [as_operand(trace, thing) for thing in inputs]
    if any(map(_is_complex, operands)) or (dtype is not None and np.dtype(dtype).kind == "c"):
        return _call_on_complex(trace, ufunc, operands, dtype)
    is_power = name in ("power", "float_power")
    if is_power and type(operands[1]) is not Value and derive(_makes_products, operands[1]):
        operands[1] = fixed(operands[1])
    kinds = tuple(map(kind_of, operands))
    if name in _COMPARISONS:
        kinds = _comparable(operands, kinds)
    wanted = None if dtype is None else _dtypes.from_numpy(dtype)
    *loop, result = _loop(ufunc, kinds, wanted, casting)
    if is_power and result[0] == "i":
        _check_exponent(operands[1])
    values = [ops.widen(as_value(trace, *pair)) for pair in zip(operands, loop, strict=True)]
    value = _FORMULAS[name](*values)
    if name == "power" and values[1].rank == 0 and _dtypes.is_float(result) and _takes_roots():
        value = _root_at_a_half(values[0], values[1], operands[1], value)
    if name in _EXTREMES and result == "f16":
        # Of 0.0 and -0.0 NumPy gives the first. For wider floats its choice depends on the CPU.
        value = apply("select", apply("eq", *values), values[0], value)
    return ops.cast(value, result)


def _is_complex(operand: Any) -> bool:
    if type(operand) is Value:
        return operand.parts is not None
    return isinstance(operand, complex | np.complexfloating)


def _call_on_complex(trace: Trace, ufunc: Any, operands: list[Any], dtype: Any) -> Value:
    formula = complex_numbers.FORMULAS.get(ufunc.__name__)
    if formula is None or dtype is not None:
        raise Unsupported(f"this `{ufunc.__name__}` of complex numbers")
    *loop, _result = _loop(ufunc, tuple(map(kind_of, operands)), None, "same_kind")
    return formula(*(as_value(trace, *pair) for pair in zip(operands, loop, strict=True)))


@cache
def _loop(ufunc: Any, kinds: tuple[Any, ...], result: str | None, casting: str) -> list[str]:
    """The dtypes in which NumPy takes the operands, and then that of its result."""
    signature = (*[None] * len(kinds), result and _dtypes.to_numpy(result))
    given = (*map(stand_in_for, kinds), None)
    resolved = ufunc.resolve_dtypes(given, signature=signature, casting=casting)
    return [restored(dtype, kinds) for dtype in resolved]


def _makes_products(exponent: Any) -> bool:
    """Whether the compiler turns a power of this literal into products and a root."""
    return abs(float(exponent)) <= 8 and (2 * float(exponent)).is_integer()


def _check_exponent(exponent: Any) -> None:
    """Of an integer."""
    if type(exponent) is not Value and exponent < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    if type(exponent) is Value and exponent.dtype[0] == "i":
        what = "an integer to the power of a signed array, as a negative element is an error"
        raise Unsupported(what, "make the exponents unsigned, or the base a float")


@cache
def _takes_roots() -> bool:
    """Whether this NumPy has the shortcut below."""
    with np.errstate(invalid="ignore"):
        return bool(np.isnan(np.power(np.full(2, -np.inf), 0.5)).all())


def _root_at_a_half(base: Value, exponent: Value, given: Any, power: Value) -> Value:
    """NumPy takes a square root for a scalar exponent of 0.5, and so gives NaN at -inf."""
    if type(given) is Value:
        return apply("select", apply("eq", exponent, 0.5), apply("sqrt", base), power)
    return apply("sqrt", base) if given == 0.5 else power


def _comparable(operands: Sequence[Any], kinds: tuple[Any, ...]) -> tuple[Any, ...]:
    """Integers compare with a Python int that they cannot hold: `bytes < 300` is all true."""
    for place, (number, other) in enumerate(zip(operands, kinds[::-1], strict=True)):
        dtype = stand_in_for(other)
        if type(now(number)) is int and getattr(dtype, "kind", "") in ("i", "u"):
            bounds = np.iinfo(dtype)
            if not bounds.min <= number <= bounds.max:
                wide = "i64" if number < 1 << 63 else "u64"
                return (wide, other) if place == 0 else (other, wide)
    return kinds
