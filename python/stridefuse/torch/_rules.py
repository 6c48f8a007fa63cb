"""The ATen ops that can be fused, and what their rules share."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch

from .. import _dtypes
from .._tracing import ops
from .._tracing.numbers import derive
from .._tracing.trace import Trace, Value
from ._casts import convert, convert_number, is_in_range

_Rule = TypeVar("_Rule", bound=Callable[..., Any])

RULES: dict[Any, Callable[..., Any]] = {}
"""Each gets a `Context`, and then the op's arguments with values for tensors."""


class Left(Exception):
    """The op is left to PyTorch, for this reason."""


class Context(NamedTuple):
    """The op that is being lowered.

    ATen computes f16 and bf16 in f32. Each of its kernels takes a number or a tensor of another
    dtype in one of three ways, and a rule has to take it in the same:

    | Method      | 0.3 in bf16 | 1e6 in f16 | -1 in u8 | As in                           |
    |-------------|-------------|------------|----------|---------------------------------|
    | `value`     | 0.30078125  | inf        | 255      | `x + n`, `x % n`, `x < n`       |
    | `parameter` | 0.30078125  | `Left`     | `Left`   | `x.clamp(n)`, `x ** n`, `full`  |
    | `unrounded` | 0.3         | 1e6        | 255      | `x * n`, `x / n`, `elu(x, n)`   |
    """

    trace: Trace
    node: Any
    dtype: str
    """That of the op's first result. Each result is cast to its own afterwards."""

    def value(self, operand: Any, dtype: str | None = None) -> Value:
        """Converted to `dtype` or to the result's, and then widened if that is f16 or bf16."""
        dtype = dtype or self.dtype
        if type(operand) is Value:
            return ops.widen(convert(operand, dtype))
        return self.trace.number(derive(convert_number, operand, dtype), _widened(dtype))

    def parameter(self, operand: Any) -> Value:
        """As `value`, for a number whose range ATen checks. Past it, an op may raise, wrap or clamp."""
        if type(operand) is not Value and not derive(is_in_range, operand, self.dtype):
            raise Left("a number is out of the range of its dtype")
        return self.value(operand)

    def unrounded(self, operand: Any) -> Value:
        """Converted straight to the dtype that the op computes in."""
        return self.value(operand, _widened(self.dtype))


def _widened(dtype: str) -> str:
    return "f32" if dtype in _dtypes.HALVES else dtype


def lowers(names: str) -> Callable[[_Rule], _Rule]:
    """For ops such as `add.Tensor`, or `neg` for the default overload."""

    def register(rule: _Rule) -> _Rule:
        for name in names.split():
            packet, _, overload = name.partition(".")
            RULES[getattr(getattr(torch.ops.aten, packet), overload or "default")] = rule
        return rule

    return register


def one_axis(dim: int, rank: int) -> int:
    if rank == 0:
        raise Left("it takes an axis of a tensor that has none")
    return dim % rank


def some_axes(dims: Any, rank: int) -> list[int]:
    """All of them for `None` and for an empty list."""
    listed = [dims] if isinstance(dims, int) else dims
    return [dim % rank for dim in listed] if listed and rank else list(range(rank))
