"""Eager's strides for the ops whose examples have others.

A region lays a result out as PyTorch's example of it, and the examples of later ops follow from that.
Eager lays these ops out by the strides of all operands at once. Their examples are made in several
steps, or for `index` without the indices. So each is traced as itself and then, where the two differ,
a copy to eager's strides, which costs nothing in a region.
"""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch._prims_common import compute_elementwise_output_logical_to_physical_perm
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true

_aten = torch.ops.aten
_is_tracing_the_op = ContextVar("is_tracing_the_op", default=False)


def dense_strides(shape: Sequence[Any], order: Sequence[int]) -> list[Any]:
    """Those of a tensor whose axes are in this order, from the slowest to the fastest."""
    return [
        math.prod(shape[faster] for faster in order[order.index(axis) + 1 :])
        for axis in range(len(shape))
    ]


def _with_eagers_strides(
    op: Any, operands_of: Callable[..., list[Any]], *args: Any, **kwargs: Any
) -> Any:
    """`operands_of` gives the tensors that eager walks through, each in the shape of the result."""
    if _is_tracing_the_op.get():
        return NotImplemented
    token = _is_tracing_the_op.set(True)
    try:
        result = op(*args, **kwargs)
    finally:
        _is_tracing_the_op.reset(token)
    if result.dim() < 2 or result.layout != torch.strided or guard_or_false(result.numel() == 0):
        return result
    if not (operands := operands_of(result.shape, *args)):
        return result
    order = compute_elementwise_output_logical_to_physical_perm(*operands)[0]
    strides = dense_strides(result.shape, order)
    is_right = all(
        statically_known_true(size == 1) or statically_known_true(found == expected)
        for size, found, expected in zip(result.shape, result.stride(), strides, strict=True)
    )
    return result if is_right else torch.ops.prims.copy_strided(result, strides)


def _elementwise_operands(shape: Any, *args: Any) -> list[Any]:
    return [arg.expand(shape) for arg in args if isinstance(arg, torch.Tensor)]


def _index_operands(shape: Any, x: Any, indices: list[Any]) -> list[Any]:
    """`x` stands still along the axes that the indices make, and they stand still along the others."""
    given = {axis: positions for axis, positions in enumerate(indices) if positions is not None}
    if any(positions.dtype in (torch.bool, torch.uint8) for positions in given.values()):
        # PyTorch itself runs an op with a mask.
        return []
    spread = [positions.long() for positions in torch.broadcast_tensors(*given.values())]
    are_adjacent = max(given) - min(given) < len(given)
    first = min(given) if are_adjacent else 0
    kept = [stride for axis, stride in enumerate(x.stride()) if axis not in given]
    operands = [x.as_strided(shape, kept[:first] + [0] * spread[0].dim() + kept[first:])]
    for positions in spread:
        strides = [0] * first + list(positions.stride()) + [0] * (len(kept) - first)
        operands.append(positions.as_strided(shape, strides))
    return operands


_ELEMENTWISE = [
    _aten.copysign.Tensor,
    _aten.div.Tensor_mode,
    _aten.floor_divide.default,
    _aten.logaddexp.default,
    _aten.logical_and.default,
    _aten.logical_or.default,
    _aten.logical_xor.default,
]
DECOMPOSITIONS = {
    **{op: partial(_with_eagers_strides, op, _elementwise_operands) for op in _ELEMENTWISE},
    _aten.index.Tensor: partial(_with_eagers_strides, _aten.index.Tensor, _index_operands),
}
