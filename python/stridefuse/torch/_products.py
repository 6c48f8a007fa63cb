"""Which matrix products are left to PyTorch.

Its BLAS is up to twice as slow as our kernels on one CPU, and faster on the next. So each kind of
product is timed on both, once in a process, at a size that takes milliseconds.
"""

import timeit
from typing import Any

import torch
from torch.fx import Node, map_arg
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.dlpack import to_dlpack

from .._tracing.trace import Trace
from ._lowering import example, hint, listed, lower
from ._rules import DTYPES
from ._threads import programs

_aten = torch.ops.aten
_PRODUCTS = {
    _aten.mm.default,
    _aten.bmm.default,
    _aten.mv.default,
    _aten.dot.default,
    _aten.addmm.default,
    _aten.baddbmm.default,
    _aten._scaled_dot_product_flash_attention_for_cpu.default,
}
_LONGEST_AXIS, _LONGEST_BATCH, _TURNS = 576, 4, 5
_WORTH_OF_FUSION = 1.1
"""A fused product saves the passes over memory of the ops around it."""
_CALL_SECONDS = 10e-6
"""One that is left also cuts a region in two, and each takes a call."""

_times: dict[str, tuple[float, float]] = {}


def why_left(node: Node, products: str) -> str | None:
    """For a node that could be fused."""
    if node.target not in _PRODUCTS or products == "all":
        return None
    if products == "none":
        return "the options say so"
    key = repr(
        (node.target, map_arg((node.args, node.kwargs), _trial_layout), torch.get_num_threads())
    )
    if key not in _times:
        # The compiler is called with tensors that have no data as the default.
        with _disable_current_modes(), torch.no_grad():
            _times[key] = _time_both(node)
    ours, theirs = _times[key]
    is_left = ours > theirs * _WORTH_OF_FUSION + _CALL_SECONDS
    return f"PyTorch ran it {ours / theirs:.1f} times as fast" if is_left else None


def _trial_layout(operand: Node) -> Any:
    """The shape, the axes from the slowest, and the dtype."""
    if not isinstance(own := example(operand), torch.Tensor):
        return hint(own)
    shape = [min(hint(size), _LONGEST_AXIS) for size in own.shape]
    if own.dim() > 2:
        shape[0] = min(shape[0], _LONGEST_BATCH)
    return (
        shape,
        sorted(range(own.dim()), key=lambda axis: -(hint(own.stride(axis)) or 1 << 62)),
        own.dtype,
    )


def _time_both(node: Node) -> tuple[float, float]:
    trace, real, values, memory = Trace(), {}, {}, list[Any]()
    for operand in node.all_input_nodes:
        real[operand] = values[operand] = layout = _trial_layout(operand)
        if type(layout) is tuple:
            shape, order, dtype = layout
            real[operand] = torch.empty_permuted(shape, order, dtype=dtype, device="cpu").fill_(
                0.25
            )
            values[operand] = trace.argument(len(memory), "x", DTYPES[dtype], shape)
            memory.append(to_dlpack(real[operand]))
    result = listed(lower(trace, node, values.__getitem__))[0]
    program = trace.compile(programs(), [result])
    args, kwargs = map_arg((node.args, node.kwargs), real.__getitem__)
    model = listed(node.target(*args, **kwargs))[0]

    def ours() -> None:
        program.run(memory, [to_dlpack(torch.empty_like(model))])

    calls = ours, lambda: node.target(*args, **kwargs)
    first, second = zip(
        *([timeit.timeit(call, number=1) for call in calls] for _ in range(_TURNS)), strict=True
    )
    return min(first), min(second)
