"""Rules for elementwise ops, and for ops that make tensors."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import _dtypes
from .._tracing import formulas, ops
from .._tracing.numbers import derive, fixed, product
from .._tracing.ops import apply
from .._tracing.trace import Value
from ._casts import DTYPES, convert_number
from ._rules import RULES, Context, Left, lowers


def _plain(formula: Callable[..., Value], context: Context, *operands: Any) -> Value:
    return formula(*map(context.value, operands))


def _in_operands_dtype(formula: Callable[..., Value], _: Context, *operands: Value) -> Value:
    return formula(*map(ops.widen, operands))


def _gate(x: Value) -> Value:
    return apply("div", apply("clamp", apply("add", x, 3), 0, 6), 6)


for _name in [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sqrt",
    "erf",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "floor",
    "ceil",
    "trunc",
    "maximum",
    "minimum",
    "fmax",
    "fmin",
    "reciprocal",
    "deg2rad",
    "rad2deg",
    "hypot",
    "logaddexp",
    "logical_and",
    "logical_or",
    "logical_xor",
    "logical_not",
]:
    lowers(_name)(partial(_plain, formulas.SHARED[_name]))
for _name in ("bitwise_and", "bitwise_or", "bitwise_xor", "copysign"):
    lowers(f"{_name}.Tensor {_name}.Scalar")(partial(_plain, formulas.SHARED[_name]))
for _name in [
    "neg",
    "abs",
    "round",
    "rsqrt",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
    "atan2",
    "sigmoid",
    "silu",
    "relu",
]:
    lowers(_name)(partial(_plain, partial(apply, _name)))
for _name in ("isnan", "isinf"):
    lowers(_name)(partial(_in_operands_dtype, formulas.SHARED[_name]))
_FORMULAS: dict[str, Callable[..., Value]] = {
    "bitwise_not": partial(apply, "not"),
    "sign sgn": lambda x: apply(
        "sub", *(ops.cast(apply(op, x, 0), x.dtype) for op in ("gt", "lt"))
    ),
    "hardsigmoid": _gate,
    "hardswish": lambda x: apply("mul", x, _gate(x)),
    "mish": lambda x: apply("mul", x, apply("tanh", apply("softplus", x))),
}
for _names, _formula in _FORMULAS.items():
    lowers(_names)(partial(_plain, _formula))


def _compare(op: str, context: Context, a: Any, b: Any) -> Value:
    examples = [
        arg.meta["val"] if isinstance(arg, torch.fx.Node) else arg for arg in context.node.args
    ]
    kinds = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
    dtype = DTYPES[torch.result_type(*(kinds.get(type(example), example) for example in examples))]
    return apply(op, context.value(a, dtype), context.value(b, dtype))


for _name in ["eq", "ne", "lt", "le", "gt", "ge"]:
    lowers(f"{_name}.Tensor {_name}.Scalar")(partial(_compare, _name))


def scaled(context: Context, x: Value, factor: Any) -> Value:
    """`x` is widened already."""
    return x if factor == 1 else apply("mul", x, context.unrounded(factor))


def _rounded(context: Context, x: Value) -> Value:
    """For a step within an op that ATen rounds to f16 or bf16."""
    return ops.widen(ops.cast(x, context.dtype))


@lowers("add.Tensor add.Scalar")
def add(context: Context, a: Any, b: Any, alpha: Any = 1) -> Value:
    if alpha == 1:
        return formulas.SHARED["add"](context.value(a), context.value(b))
    return apply("fma", context.parameter(alpha), context.value(b), context.value(a))


@lowers("sub.Tensor sub.Scalar")
def sub(context: Context, a: Any, b: Any, alpha: Any = 1) -> Value:
    if alpha == 1:
        return apply("sub", context.value(a), context.value(b))
    return apply("fma", apply("neg", context.parameter(alpha)), context.value(b), context.value(a))


lowers("rsub.Tensor rsub.Scalar")(lambda context, a, b, alpha=1: sub(context, b, a, alpha))


def _is_single(operand: Any) -> bool:
    return type(operand) is not Value or bool(product(operand.shape) == 1)


def _second_operand(context: Context, b: Any) -> Value:
    """Of a product or a quotient. ATen does not round one that is a single number, though it does the first."""
    is_unrounded = context.dtype in _dtypes.HALVES and _is_single(b)
    return context.unrounded(b) if is_unrounded else context.value(b)


@lowers("mul.Tensor mul.Scalar")
def mul(context: Context, a: Any, b: Any) -> Value:
    return formulas.or_on_bools("mul", "and")(context.value(a), _second_operand(context, b))


def _check_divisor(context: Context, b: Any) -> None:
    if _dtypes.is_float(context.dtype):
        return
    if type(b) is Value or derive(convert_number, b, context.dtype) == 0:
        raise Left("PyTorch raises an error where an integer divisor is 0")


def _remainder(op: str, context: Context, a: Any, b: Any) -> Value:
    _check_divisor(context, b)
    return apply(op, context.value(a), context.value(b))


lowers("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")(partial(_remainder, "mod"))
lowers("fmod.Tensor fmod.Scalar")(partial(_remainder, "rem"))


@lowers("div.Tensor div.Scalar true_divide.Tensor div.Tensor_mode div.Scalar_mode")
def div(context: Context, a: Any, b: Any, *, rounding_mode: str | None = None) -> Value:
    _check_divisor(context, b)
    rounds_each_step = context.dtype in _dtypes.HALVES and not _is_single(b)
    a = context.value(a)
    b = _second_operand(context, b)
    if rounding_mode == "floor":
        return _floor_in_steps(context, a, b) if rounds_each_step else apply("floor_div", a, b)
    quotient = apply("div", a, b)
    if rounding_mode == "trunc":
        return apply("trunc", _rounded(context, quotient) if rounds_each_step else quotient)
    return quotient


def _floor_in_steps(context: Context, a: Value, b: Value) -> Value:
    """Python's `a // b`, with each step rounded. In bf16 that may be off by more than 1."""
    rest = apply("rem", a, b)
    quotient = _rounded(context, apply("div", _rounded(context, apply("sub", a, rest)), b))
    signs_differ = apply("ne", apply("lt", b, 0), apply("lt", rest, 0))
    is_too_high = apply("and", apply("ne", rest, 0), signs_differ)
    quotient = apply("select", is_too_high, _rounded(context, apply("sub", quotient, 1)), quotient)
    floor = apply("floor", quotient)
    fraction = _rounded(context, apply("sub", quotient, floor))
    nearest = apply("select", apply("gt", fraction, 0.5), apply("add", floor, 1), floor)
    # The exact op has the sign of a zero, and the result for a divisor of 0.
    is_special = apply("or", apply("eq", quotient, 0), apply("eq", b, 0))
    return apply("select", is_special, apply("floor_div", a, b), nearest)


lowers("floor_divide floor_divide.Scalar")(partial(div, rounding_mode="floor"))


@lowers("pow.Tensor_Tensor pow.Scalar")
def power(context: Context, x: Any, exponent: Value) -> Value:
    return apply("pow", context.value(x), context.value(exponent))


@lowers("pow.Tensor_Scalar")
def power_by_number(context: Context, x: Value, exponent: Any) -> Value:
    x = context.value(x)
    exponent = fixed(exponent)
    if exponent < 0 and not _dtypes.is_float(context.dtype):
        raise Left("PyTorch raises an error for an integer to a negative power")
    if abs(exponent) == 0.5:
        # Unlike `pow`, these give NaN at -inf, as PyTorch does.
        return apply("sqrt" if exponent > 0 else "rsqrt", x)
    if context.dtype == "bf16" and exponent in (3, -2):
        # ATen makes these of a square, which it rounds. It has no such shortcut for f16.
        square = _rounded(context, apply("mul", x, x))
        return apply("mul", square, x) if exponent == 3 else apply("recip", square)
    return apply("pow", x, context.parameter(exponent))


@lowers("clamp clamp.Tensor")
def clamp(context: Context, x: Any, min: Any = None, max: Any = None) -> Value:
    x = context.value(x)
    for op, limit in (("max", min), ("min", max)):
        x = x if limit is None else apply(op, x, context.parameter(limit))
    return context.value(x)


lowers("clamp_min clamp_min.Tensor")(clamp)
lowers("clamp_max clamp_max.Tensor")(lambda context, x, limit: clamp(context, x, max=limit))
lowers("hardtanh")(lambda context, x, min_val=-1, max_val=1: clamp(context, x, min_val, max_val))


_GELU_IS_ZERO_BELOW = -9.0
"""Eager's is, in any dtype. Ours would go on to subnormals, which slow a product on Intel's CPUs fourfold."""


@lowers("gelu")
def gelu(context: Context, x: Value, *, approximate: str = "none") -> Value:
    x = context.value(x)
    curve = apply(
        "gelu_tanh" if approximate == "tanh" else "gelu", apply("max", x, _GELU_IS_ZERO_BELOW)
    )
    return apply("select", apply("lt", x, _GELU_IS_ZERO_BELOW), -0.0, curve)


@lowers("leaky_relu")
def leaky_relu(context: Context, x: Value, negative_slope: Any = 0.01) -> Value:
    return apply("leaky_relu", context.value(x), slope=fixed(negative_slope))


@lowers("softplus")
def softplus(context: Context, x: Value, beta: Any = 1, threshold: Any = 20) -> Value:
    x = context.value(x)
    inner = scaled(context, x, beta)
    curve = apply("div", apply("softplus", inner), beta)
    return apply("select", apply("gt", inner, threshold), x, curve)


@lowers("elu")
def elu(context: Context, x: Value, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Value:
    x = context.value(x)
    below = apply("mul", apply("expm1", scaled(context, x, input_scale)), alpha * scale)
    return apply("select", apply("gt", x, 0), scaled(context, x, scale), below)


@lowers("where.self")
def where(context: Context, condition: Value, a: Any, b: Any) -> Value:
    return apply("select", ops.cast(condition, "bool"), context.parameter(a), context.parameter(b))


lowers("masked_fill.Scalar masked_fill.Tensor")(
    lambda context, x, mask, value: where(context, mask, value, x)
)


@lowers("lerp.Scalar lerp.Tensor")
def lerp(context: Context, start: Value, end: Value, weight: Any) -> Value:
    """From the nearer end, so that the weights 0 and 1 are exact."""
    start = context.value(start)
    end = context.value(end)
    weight = context.value(weight) if type(weight) is Value else context.unrounded(weight)
    is_near = apply("lt", apply("abs", weight), 0.5)
    step = apply("select", is_near, weight, apply("sub", weight, 1))
    return apply("fma", step, apply("sub", end, start), apply("select", is_near, start, end))


def _add_scaled(
    op: str, context: Context, x: Value, a: Value, b: Value, *, value: Any = 1
) -> Value:
    term = apply(op, scaled(context, context.value(a), value), context.value(b))
    return apply("add", context.value(x), term)


lowers("addcmul")(partial(_add_scaled, "mul"))
lowers("addcdiv")(partial(_add_scaled, "div"))

# The dtype, the device and the strides that these are asked for are in the example of their result.
lowers("_to_copy clone lift_fresh_copy")(lambda _, x, **_options: x)
RULES[torch.ops.prims.convert_element_type.default] = lambda _, x, _dtype: x
RULES[torch.ops.prims.copy_strided.default] = lambda _, x, _strides: x
lowers("copy")(lambda _, x, source, non_blocking=False: ops.broadcast(source, x.shape))


@lowers("full")
def full(context: Context, shape: Any, number: Any, **_options: Any) -> Value:
    return ops.broadcast(context.parameter(number), shape)


def _filled(number: int) -> None:
    name = "ones" if number else "zeros"
    lowers(name)(lambda context, shape, **_: full(context, shape, number))
    lowers(f"{name}_like")(lambda context, x, **_: full(context, x.shape, number))
    lowers(f"new_{name}")(lambda context, _x, shape, **_: full(context, shape, number))


_filled(0)
_filled(1)
lowers("full_like fill.Scalar fill.Tensor")(
    lambda context, x, number, **_: full(context, x.shape, number)
)
lowers("new_full")(lambda context, _x, shape, number, **_: full(context, shape, number))
lowers("scalar_tensor")(lambda context, number, **_: full(context, (), number))


def _steps(start: Any, stop: Any, step: Any) -> int:
    return (
        len(range(start, stop, step))
        if type(start + stop + step) is int
        else math.ceil((stop - start) / step)
    )


@lowers("arange.start arange.start_step")
def arange(context: Context, start: Any, stop: Any, step: Any = 1, **_options: Any) -> Value:
    numbers = ops.iota(context.trace, derive(_steps, start, stop, step))
    if _dtypes.is_float(context.dtype):
        numbers = ops.cast(numbers, "f64")
    elif not isinstance(start + stop + step, int):
        raise Left("it makes integers from floats")
    return apply("add", numbers if step == 1 else apply("mul", numbers, step), start)


lowers("arange")(lambda context, stop, **_: arange(context, 0, stop))
