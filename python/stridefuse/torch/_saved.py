"""The tensors that a forward graph saves for its backward graph.

A result has eager's strides, but nobody sees these. Each stays in the order of memory in which its region computes
it, such as channels-last after a convolution. That spares a transposing copy there, and another on the way back.
"""

from typing import Any

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch.fx import GraphModule, Node

from ._lowering import example
from ._partition import Kinds
from ._region import HAS_ANY_STRIDES


def forward_and_backward(
    joint: GraphModule,
    inputs: Any,
    *,
    fuses_products: bool,
    num_fwd_outputs: int,
    **settings: Any,
) -> tuple[GraphModule, GraphModule]:
    """PyTorch's two graphs. A saved tensor that only regions read is marked in both."""
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, **settings
    )
    forward_kinds = Kinds(forward.graph, fuses_products)
    backward_kinds = Kinds(backward.graph, fuses_products)
    output = forward.graph.output_node()
    results = set(output.args[0][:num_fwd_outputs])
    placeholders = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    for saved in output.args[0][num_fwd_outputs:]:
        if saved in results or saved not in forward_kinds.fused or not _has_several_axes(saved):
            continue
        restored = placeholders.get(saved.name)
        if (
            restored is not None
            and all(user is output or _is_fused(user, forward_kinds) for user in saved.users)
            and all(_is_fused(user, backward_kinds) for user in restored.users)
        ):
            # The two graphs may share the dict.
            saved.meta = saved.meta | {HAS_ANY_STRIDES: True}
            restored.meta = restored.meta | {HAS_ANY_STRIDES: True}
    return forward, backward


def _has_several_axes(node: Node) -> bool:
    tensor = example(node)
    return isinstance(tensor, torch.Tensor) and tensor.dim() > 1 and not tensor.dtype.is_complex


def _is_fused(user: Node, kinds: Kinds) -> bool:
    """PyTorch itself takes a view that any other op uses, and counts on eager's strides for that."""
    if user in kinds.views:
        return all(_is_fused(later, kinds) for later in user.users)
    return user in kinds.fused
