"""From nodes of an FX graph to values, and whether a node can go that way at all."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node, map_arg

from .._tracing.trace import Trace, Value
from . import _elementwise, _images, _memory, _rows, _shapes  # noqa: F401 - they fill RULES
from ._casts import DTYPES, convert
from ._complex import COMPLEX_RULES
from ._rules import RULES, Context, Left

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_TYPICAL_SIZE = 12
"""With it, such sizes as `n - 2` and `n // 4` are neither empty nor broadcast."""


def example(node: Node) -> Any:
    """A tensor without data, a symbolic number, or a list of those."""
    return node.meta.get("val")


def hint(number: Any) -> Any:
    """Its value in the call that is being compiled.

    A size or a number that depends on data has none yet, and gets a typical one. That serves to try a
    rule and to order strides. A region is lowered for the numbers that its calls really have.
    """
    if not isinstance(number, SYMBOLIC):
        return number
    symbolic = number.node
    if symbolic.hint is not None:
        return symbolic.hint
    expression = symbolic.expr.subs(symbolic.shape_env.backed_var_to_val)
    return symbolic.pytype(expression.subs(dict.fromkeys(expression.free_symbols, _TYPICAL_SIZE)))


def _depends_on_data(size: Any) -> bool:
    return isinstance(size, SYMBOLIC) and size.node.hint is None


def listed(thing: Any) -> list[Any]:
    return list(thing) if isinstance(thing, tuple | list) else [thing]


def _rules_for(node: Node) -> dict[Any, Any]:
    things = (thing for near in (node, *node.all_input_nodes) for thing in listed(example(near)))
    has_complex = any(isinstance(thing, torch.Tensor) and thing.is_complex() for thing in things)
    return COMPLEX_RULES if has_complex else RULES


def lower(trace: Trace, node: Node, operand: Callable[[Node], Any]) -> Any:
    places = re.findall(r'File "(.*)", line (\d+)', node.stack_trace or "")
    users_places = [place for place in places if not place[0].startswith(torch.__path__[0])]
    trace.place = ":".join(users_places[-1]) if users_places else f"`{node.target}`"
    dtypes = [DTYPES.get(getattr(result, "dtype", None), "") for result in listed(example(node))]
    context = Context(trace, node, dtypes[0])
    result = _rules_for(node)[node.target](
        context, *map_arg(node.args, operand), **map_arg(node.kwargs, operand)
    )
    if type(result) is list:
        return [
            value and convert(value, dtype) for value, dtype in zip(result, dtypes, strict=True)
        ]
    return convert(result, dtypes[0]) if type(result) is Value else result


def _check_tensor(tensor: Any) -> None:
    if tensor.dtype not in DTYPES:
        raise Left(f"it has a tensor of {tensor.dtype}")
    if (
        tensor.device.type != "cpu"
        or tensor.layout != torch.strided
        or tensor.is_neg()
        or tensor.is_conj()
    ):
        raise Left("it has a tensor that is not plain strided memory on the CPU")


def faster_axes(tensor: Any) -> list[list[int]]:
    """For each axis of a dense tensor, those whose sizes multiply to its stride."""
    strides = list(map(hint, tensor.stride()))
    longer = [axis for axis, size in enumerate(tensor.shape) if hint(size) > 1]
    return [[axis for axis in longer if strides[axis] < stride] for stride in strides]


def _is_dense(tensor: Any) -> bool:
    sizes = list(map(hint, tensor.shape))
    dense_stride = 1
    for stride, size in sorted(zip(map(hint, tensor.stride()), sizes, strict=True)):
        if size > 1 and stride != dense_stride:
            return 0 in sizes
        dense_stride *= size
    return True


def _check_layout(tensor: Any) -> None:
    """A region must be able to tell the strides of this result from its shape."""
    if any(_depends_on_data(size) and hint(size) < 2 for size in tensor.shape):
        raise Left("the order of its axes in memory depends on values")
    if not _is_dense(tensor):
        raise Left("its result has gaps in memory")


def _has_shape_of(value: Value, tensor: Any) -> bool:
    return value.rank == tensor.dim() and all(
        _depends_on_data(expected) or found == hint(expected)
        for found, expected in zip(value.shape, tensor.shape, strict=True)
    )


def why_left(node: Node, is_view: bool) -> str | None:
    """Lowers the node alone, and holds the outcome to PyTorch's example of it."""
    if node.target not in (rules := _rules_for(node)):
        return "stridefuse has no such op" + ("" if rules is RULES else " for complex numbers")
    trace = Trace()

    def stand_in(operand: Any) -> Any:
        if isinstance(operand, tuple | list):
            return list(map(stand_in, operand))
        if not isinstance(operand, torch.Tensor):
            return hint(operand)
        _check_tensor(operand)
        shape = list(map(hint, operand.shape))
        if operand.is_complex():
            return _memory.declare(trace, None, "x", _memory.Form(operand.dtype, False), shape)
        return trace.argument(None, "x", DTYPES[operand.dtype], shape)

    try:
        tensors = [result for result in listed(example(node)) if isinstance(result, torch.Tensor)]
        for tensor in tensors:
            _check_tensor(tensor)
            if not is_view:
                _check_layout(tensor)
        results = listed(lower(trace, node, lambda operand: stand_in(example(operand))))
        values = [result for result in results if result is not None]
        if tensors and not all(map(_has_shape_of, values, tensors)):
            raise Left("it treats these shapes in a way of its own")
    except Left as reason:
        return str(reason)
    except Exception as error:  # noqa: BLE001 - PyTorch can still run it
        return f"stridefuse does not take these arguments: {error}"
    return None
