"""Arithmetic on complex values, as ops on their real and imaginary parts.

The compiler has no complex dtype. In memory a complex array is one of floats, with a last axis of 2.
"""

import math
from collections.abc import Callable
from functools import partial

from . import ops
from .ops import apply
from .trace import Parts, Value

_LARGEST_EXPONENT = {"f32": 88.0, "f64": 709.0}
"""Above it `exp` overflows, though its product with a sine may not."""


def parts_of(z: Value) -> Parts:
    assert z.parts, "it is complex"
    return z.parts


def from_pairs(pairs: Value) -> Value:
    if pairs.unpaired:
        return pairs.unpaired
    last = pairs.rank - 1
    return Value.of_parts(ops.pick(pairs, last, 0), ops.pick(pairs, last, 1))


def to_pairs(z: Value) -> Value:
    pairs = ops.concat([ops.unsqueeze(part, z.rank) for part in parts_of(z)], z.rank)
    pairs.unpaired = z
    return pairs


def multiply(z: Value, w: Value) -> Value:
    a, b = parts_of(z)
    c, d = parts_of(w)
    real = apply("sub", apply("mul", a, c), apply("mul", b, d))
    return Value.of_parts(real, apply("add", apply("mul", a, d), apply("mul", b, c)))


def divide(z: Value, w: Value) -> Value:
    """Smith's way, which divides by the larger part of `w` first, so that no square overflows."""
    a, b = parts_of(z)
    c, d = parts_of(w)
    choose = partial(apply, "select", apply("ge", apply("abs", c), apply("abs", d)))
    larger = choose(c, d)
    smaller = choose(d, c)
    ratio = apply("div", smaller, larger)
    scale = apply("div", 1, apply("add", larger, apply("mul", smaller, ratio)))

    a_scaled = apply("mul", a, ratio)
    b_scaled = apply("mul", b, ratio)
    real = choose(apply("add", a, b_scaled), apply("add", a_scaled, b))
    imaginary = choose(apply("sub", b, a_scaled), apply("sub", b_scaled, a))
    is_by_zero = apply("and", apply("eq", c, 0), apply("eq", d, 0))

    def quotient(part: Value, numerator: Value) -> Value:
        return apply(
            "select", is_by_zero, apply("mul", part, math.inf), apply("mul", numerator, scale)
        )

    return Value.of_parts(quotient(a, real), quotient(b, imaginary))


def _exp(z: Value) -> Value:
    """With C's results for infinite parts."""
    x, angle = parts_of(z)
    is_large = apply("gt", x, _LARGEST_EXPONENT[x.dtype])
    length = apply("exp", apply("select", is_large, apply("mul", x, 0.5), x))
    again = apply("select", is_large, length, 1)
    real, imaginary = (
        apply("mul", apply("mul", length, apply(op, angle)), again) for op in ("cos", "sin")
    )
    imaginary = apply("select", apply("eq", angle, 0), angle, imaginary)

    has_no_angle = apply("not", apply("lt", apply("abs", angle), math.inf))
    is_zero = apply("and", has_no_angle, apply("eq", x, -math.inf))
    is_infinite = apply("and", has_no_angle, apply("eq", x, math.inf))
    real = apply("select", is_infinite, x, apply("select", is_zero, 0, real))
    return Value.of_parts(real, apply("select", is_zero, 0, imaginary))


def conjugate(z: Value) -> Value:
    real, imaginary = parts_of(z)
    return Value.of_parts(real, apply("neg", imaginary))


def _either(op: str, *operands: Value) -> Value:
    """Whether `op` holds for the real parts or for the imaginary ones."""
    return apply("or", *(apply(op, *parts) for parts in zip(*map(parts_of, operands), strict=True)))


FORMULAS: dict[str, Callable[..., Value]] = {
    "add": partial(apply, "add"),
    "subtract": partial(apply, "sub"),
    "negative": partial(apply, "neg"),
    "positive": lambda z: z,
    "multiply": multiply,
    "divide": divide,
    "square": lambda z: multiply(z, z),
    "conjugate": conjugate,
    "absolute": lambda z: apply("hypot", *parts_of(z)),
    "exp": _exp,
    "not_equal": partial(_either, "ne"),
    "equal": lambda z, w: apply("not", _either("ne", z, w)),
    "isnan": partial(_either, "is_nan"),
    "isinf": partial(_either, "is_inf"),
}
"""By NumPy's names. The operands share a complex dtype."""
