"""From nodes of an FX graph to values, and whether a node can go that way at all."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node, map_arg

from .._tracing import ops
from .._tracing.trace import Trace, Value
from . import _elementwise, _rows, _shapes  # noqa: F401 - they fill RULES
from ._rules import DTYPES, RULES, Context, Left

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def example(node: Node) -> Any:
    """A tensor without data, a symbolic number, or a list of those."""
    return node.meta.get("val")


def hint(number: Any) -> Any:
    """Its value in the call that is being compiled."""
    if not isinstance(number, SYMBOLIC):
        return number
    if number.node.hint is None:
        raise Left("a size or a number depends on values")
    return number.node.hint


def listed(thing: Any) -> list[Any]:
    return list(thing) if isinstance(thing, tuple | list) else [thing]


def lower(trace: Trace, node: Node, operand: Callable[[Node], Any]) -> Any:
    args, kwargs = map_arg((node.args, node.kwargs), operand)
    places = re.findall(r'File "(.*)", line (\d+)', node.stack_trace or "")
    own = [place for place in places if not place[0].startswith(torch.__path__[0])]
    trace.place = ":".join(own[-1]) if own else f"`{node.target}`"
    dtypes = [DTYPES.get(getattr(own, "dtype", None), "") for own in listed(example(node))]
    result = RULES[node.target](Context(trace, node, dtypes[0]), *args, **kwargs)
    if type(result) is list:
        return [ops.cast(*pair) for pair in zip(result, dtypes, strict=True)]
    return ops.cast(result, dtypes[0]) if type(result) is Value else result


def _check_tensor(tensor: Any) -> None:
    if tensor.dtype not in DTYPES:
        raise Left(f"it has a tensor of {tensor.dtype}")
    if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_neg():
        raise Left("it has a tensor that is not plain strided memory on the CPU")


def faster_axes(tensor: Any) -> list[list[int]]:
    """For each axis of a dense tensor, those whose sizes multiply to its stride."""
    sizes, strides = (list(map(hint, own)) for own in (tensor.shape, tensor.stride()))
    longer = [axis for axis, size in enumerate(sizes) if size > 1]
    return [[axis for axis in longer if strides[axis] < stride] for stride in strides]


def _is_dense(tensor: Any) -> bool:
    sizes, stride = list(map(hint, tensor.shape)), 1
    for own, size in sorted(zip(map(hint, tensor.stride()), sizes, strict=True)):
        if size > 1 and own != stride:
            return 0 in sizes
        stride *= size
    return True


def why_left(node: Node, is_view: bool) -> str | None:
    """Lowers the node alone, and holds the outcome to PyTorch's example of it."""
    if node.target not in RULES:
        return "stridefuse has no such op"
    trace, inputs = Trace(), []

    def stand_in(own: Any) -> Any:
        if isinstance(own, tuple | list):
            return list(map(stand_in, own))
        if not isinstance(own, torch.Tensor):
            return hint(own)
        _check_tensor(own)
        inputs.append(own)
        return trace.argument(len(inputs), "x", DTYPES[own.dtype], list(map(hint, own.shape)))

    try:
        tensors = [own for own in listed(example(node)) if isinstance(own, torch.Tensor)]
        for tensor in tensors:
            _check_tensor(tensor)
            if not is_view and not _is_dense(tensor):
                raise Left("its result has gaps in memory")
        results = listed(lower(trace, node, lambda operand: stand_in(example(operand))))
        if tensors:
            shapes = [tuple(map(hint, tensor.shape)) for tensor in tensors]
            if shapes != [result.shape for result in results]:
                raise Left("it treats these shapes in a way of its own")
    except Left as reason:
        return str(reason)
    except (ArithmeticError, IndexError, TypeError, ValueError) as error:
        return f"stridefuse does not take these arguments: {error}"
    return None
