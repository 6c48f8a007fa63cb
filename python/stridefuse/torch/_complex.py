"""The ops that are fused where an operand or the result is complex."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import _dtypes
from .._tracing import complex_numbers, ops
from .._tracing.complex_numbers import FORMULAS, parts_of
from .._tracing.ops import apply
from .._tracing.trace import Value
from . import _elementwise, _shapes  # noqa: F401 - they fill RULES
from ._rules import RULES, Context, Left

_aten = torch.ops.aten
_MOVING = [
    *(_aten.view.default, _aten._unsafe_view.default, _aten.expand.default, _aten.alias.default),
    *(_aten.permute.default, _aten.t.default, _aten.transpose.int, _aten.unsqueeze.default),
    *(_aten.squeeze.dim, _aten.select.int, _aten.slice.Tensor, _aten.sym_size.int),
    *(_aten.cat.default, _aten.stack.default, _aten.index.Tensor, _aten.index_select.default),
    *(_aten.clone.default, _aten.detach.default),
]
"""Their rules do not look at an element."""


def _arithmetic(name: str, context: Context, *operands: Any, alpha: Any = 1) -> Value:
    if alpha != 1:
        raise Left("it scales a complex operand")

    def as_complex(operand: Any) -> Value:
        if type(operand) is Value:
            return ops.cast(operand, context.dtype)
        return context.trace.number(operand, context.dtype)

    return FORMULAS[name](*map(as_complex, operands))


def _of_parts(context: Context, real: Value, imaginary: Value) -> Value:
    if context.dtype not in _dtypes.PART_DTYPES:
        raise Left("its parts are 16-bit floats")
    shape = apply("add", real, imaginary).shape
    return Value.of_parts(ops.broadcast(real, shape), ops.broadcast(imaginary, shape))


def _polar(context: Context, length: Value, angle: Value) -> Value:
    return _of_parts(context, *(apply("mul", length, apply(op, angle)) for op in ("cos", "sin")))


COMPLEX_RULES: dict[Any, Callable[..., Any]] = {
    **{op: RULES[op] for op in _MOVING},
    _aten.view_as_complex.default: lambda _, pairs: complex_numbers.from_pairs(pairs),
    _aten.view_as_real.default: lambda _, z: complex_numbers.to_pairs(z),
    _aten.complex.default: _of_parts,
    _aten.polar.default: _polar,
    _aten.add.Tensor: partial(_arithmetic, "add"),
    _aten.sub.Tensor: partial(_arithmetic, "subtract"),
    _aten.mul.Tensor: partial(_arithmetic, "multiply"),
    _aten.neg.default: partial(_arithmetic, "negative"),
    _aten.abs.default: lambda _, z: apply("hypot", *parts_of(z)),
}
