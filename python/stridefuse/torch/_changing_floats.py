"""Rounds a Python float that changes between calls as eager mode does.

PyTorch passes such a float as an f64 tensor of rank 0, and rewrites the ops that take it. The new ops
promote by the rules for tensors, so `x - n` is not 0 where an f16 `x` of rank 0 and `n` are both 0.3:

    Eager mode        x - f16(n)            x == f16(n)
    As rewritten      f16(x - f32(n))       f64(x) == n

Products and quotients need nothing, since eager mode too takes their number as an f32.
"""

import torch
from torch.fx import Graph, Node, map_arg

from ._lowering import example

_aten = torch.ops.aten
_CONVERT = torch.ops.prims.convert_element_type.default
_COMPARISONS = {getattr(_aten, name).Tensor for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_ARITHMETIC = {getattr(_aten, name).Tensor for name in ("add", "sub", "clamp_min", "clamp_max")}


def round_as_eager(graph: Graph) -> None:
    for node in list(graph.nodes):
        if not _is_rewritten(node):
            continue
        if node.target in _COMPARISONS:
            _round_operand(node, 1, node.args[1])
        elif node.target in _ARITHMETIC:
            for place, operand in enumerate(node.args):
                if _is_rewritten(operand) and operand.target is _CONVERT:
                    _round_operand(node, place, operand.args[0])


def _is_rewritten(node: object) -> bool:
    """Each op that was traced records which one it stems from."""
    return isinstance(node, Node) and "original_aten" not in node.meta


def _round_operand(node: Node, place: int, number: Node) -> None:
    """Makes the operand at `place` one cast of `number`, if that is a float that was made a tensor."""
    other = node.args[1 - place]
    if not isinstance(other, Node) or not isinstance(example(other), torch.Tensor):
        return
    if example(number).dtype != torch.float64 or example(number).dim() > 0:
        return
    dtype = torch.result_type(example(other), 0.0)
    with node.graph.inserting_before(node):
        rounded = node.graph.call_function(_CONVERT, (number, dtype))
    rounded.meta["val"] = example(number).to(dtype)
    node.update_arg(place, rounded)
    node.meta["val"] = node.target(*map_arg(node.args, example))
