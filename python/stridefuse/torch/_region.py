"""Some nodes of an FX graph as one program."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node, map_arg
from torch.utils.dlpack import to_dlpack

from .. import _native
from .._errors import BadIndexError
from .._tracing.complex_numbers import to_pairs
from .._tracing.numbers import Symbol, Tape, operand_of
from .._tracing.trace import Trace, Value
from . import _memory
from ._casts import DTYPES, convert
from ._freezing import Freezer, Weights
from ._lowering import example, faster_axes, lower
from ._memory import Form
from ._report import OPEN
from ._rules import Left
from ._strides import dense_strides
from ._threads import programs

HAS_ANY_STRIDES = "stridefuse_has_any_strides"
"""In the `meta` of a node whose tensor need not have the strides of its example."""

_MOST_SHAPES = 256
_CPU = torch.device("cpu")


class _Changing(NamedTuple):
    """A number that may change from call to call."""

    place: int
    """That of an argument."""
    axis: int | None
    """The number is the size of this axis, or else the argument itself."""


class _Traced(NamedTuple):
    """One lowering of a region, which serves all numbers that lead the rules the same way."""

    programs: _native.Programs
    forms: dict[int, Form]
    program: _native.Program
    replay: _native.Replay
    """From a call's numbers to its `_Binding`."""


class _Binding(NamedTuple):
    sources: list[Any]
    """For each input of the program: the place of an argument, or a number as the program takes it."""
    free_dims: list[int]
    shapes: list[list[int]]
    """Those of the outputs."""


class _Layout(NamedTuple):
    shape: list[int]
    strides: list[int]
    dtype: Any

    def empty(self) -> Any:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=_CPU)

    def in_order(self, order: Sequence[int]) -> "_Layout":
        """The dense layout whose axes are in this order, from the slowest to the fastest."""
        sizes = [max(size, 1) for size in self.shape]
        return self._replace(strides=dense_strides(sizes, order))


class _Call(NamedTuple):
    """All that calls with the same forms and numbers share."""

    program: _native.Program | _native.Folded
    sources: list[Any]
    outputs: list[_Layout]


def _listed(*items: Any) -> list[Any]:
    return list(items)


class _Output:
    """Lays out a result as its example is, at any shape."""

    def __init__(self, tensor: Any) -> None:
        self._dtype = tensor.dtype
        self._strides = [
            stride if type(stride) is int else axes
            for stride, axes in zip(tensor.stride(), faster_axes(tensor), strict=True)
        ]
        """One that may change is given as the axes whose sizes multiply to it."""

    def layout(self, shape: list[int]) -> _Layout:
        strides = [
            stride if isinstance(stride, int) else math.prod(max(shape[axis], 1) for axis in stride)
            for stride in self._strides
        ]
        return _Layout(shape, strides, self._dtype)


def _with_eagers_strides(node: Node, given: Any) -> Any:
    if HAS_ANY_STRIDES not in node.meta:
        return given
    return _Output(example(node)).layout(list(given.shape)).empty().copy_(given)


class Region:
    """Run on the values of `inputs`, it returns those of `outputs` with eager's strides, unless any will do."""

    def __init__(
        self,
        inputs: Sequence[Node],
        nodes: Sequence[Node],
        outputs: Sequence[Node],
        constants: Collection[Node],
    ) -> None:
        self._inputs = {node: place for place, node in enumerate(inputs)}
        self._nodes = nodes
        self._outputs = {node: _Output(example(node)) for node in outputs}
        self._tensor_places: list[int] = []
        self._changing: list[_Changing] = []
        for place, given in enumerate(map(example, inputs)):
            if isinstance(given, torch.Tensor):
                self._tensor_places.append(place)
                axes = [axis for axis, size in enumerate(given.shape) if type(size) is not int]
                self._changing += [_Changing(place, axis) for axis in axes]
            else:
                self._changing.append(_Changing(place, None))
        self._traces: list[_Traced] = []
        self._freezer = Freezer(
            [place for node, place in self._inputs.items() if node in constants],
            self._tensor_places,
        )

    def run(self, args: Sequence[Any]) -> list[Any]:
        """PyTorch takes a call that fails. A program writes only new tensors, so no trace of it is left."""
        try:
            return self._run_fused(args)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as failure:  # noqa: BLE001 - a panic in Rust is no `Exception`
            try:
                outputs = self._run_in_pytorch(args)
            except (IndexError, RuntimeError):
                if isinstance(failure, BadIndexError):
                    # It is of both those types, and names the user's line.
                    raise failure from None
                raise
            for report in OPEN:
                report.count_left([("call of a region", str(failure))])
            return outputs

    def _run_in_pytorch(self, args: Sequence[Any]) -> list[Any]:
        values = {
            node: _with_eagers_strides(node, args[place]) for node, place in self._inputs.items()
        }
        value_of = values.__getitem__
        for node in self._nodes:
            values[node] = node.target(
                *map_arg(node.args, value_of), **map_arg(node.kwargs, value_of)
            )
        return [values[node] for node in self._outputs]

    def _run_fused(self, args: Sequence[Any]) -> list[Any]:
        weights = self._freezer.weights_of(args)
        tensors = {place: _memory.stored(args[place]) for place in weights.other_places}
        forms = {place: _memory.form_of(tensor) for place, tensor in tensors.items()}
        numbers = [args[at] if axis is None else args[at].size(axis) for at, axis in self._changing]
        # Asking for the threads also has PyTorch set them for this thread's OpenMP.
        # As text, NaN equals itself, and -0.0 is not 0.0.
        key = (torch.get_num_threads(), repr(numbers), *forms.values())
        call = weights.calls.get(key)
        if call is None:
            if len(weights.calls) >= _MOST_SHAPES:
                weights.calls.clear()
            call = weights.calls[key] = self._prepare(forms | weights.forms, numbers, weights, args)
        if isinstance(call, str):
            raise Left(call)
        outputs = [layout.empty() for layout in call.outputs]

        def lend(place: int) -> Any:
            if place in tensors:
                return _memory.lend(tensors[place], forms[place])
            return _memory.lend(_memory.stored(args[place]), weights.forms[place])

        inputs = [lend(source) if type(source) is int else source for source in call.sources]
        call.program.run(inputs, [to_dlpack(_memory.as_real(output)) for output in outputs])
        return outputs

    def _prepare(
        self, forms: dict[int, Form], numbers: Sequence[Any], weights: Weights, args: Sequence[Any]
    ) -> _Call | str:
        """A text says why a rule has refused those numbers."""
        for traced in self._traces:
            is_alike = traced.programs is programs() and traced.forms == forms
            if is_alike and (binding := traced.replay(*numbers)):
                break
        else:
            try:
                traced = self._trace(forms, numbers)
            except Left as reason:
                return str(reason)
            self._traces = [traced, *self._traces[: _MOST_SHAPES - 1]]
            binding = traced.replay(*numbers)
        outputs = list(map(_Output.layout, self._outputs.values(), binding.shapes))
        if not weights.places:
            program = traced.program.with_dims(binding.free_dims)
            outputs = self._cheapest_layouts(program, binding.sources, outputs, forms, args)
            return _Call(program, binding.sources, outputs)
        folded = weights.folded(traced.program, binding.sources, args)
        sources = [binding.sources[place] for place in folded.needed_inputs()]
        return _Call(folded.with_dims(binding.free_dims), sources, outputs)

    def _cheapest_layouts(
        self,
        program: _native.Program,
        sources: Sequence[Any],
        outputs: list[_Layout],
        forms: dict[int, Form],
        args: Sequence[Any],
    ) -> list[_Layout]:
        """Each output that may have any strides gets the order of memory in which the program computes it."""
        are_free = [HAS_ANY_STRIDES in node.meta for node in self._outputs]
        if not any(are_free):
            return outputs
        inputs = [
            _memory.lend(_memory.stored(args[source]), forms[source])
            if type(source) is int
            else source
            for source in sources
        ]
        targets = [to_dlpack(_memory.as_real(layout.empty())) for layout in outputs]
        orders = program.output_orders(inputs, targets)
        return [
            layout.in_order(order) if is_free else layout
            for layout, order, is_free in zip(outputs, orders, are_free, strict=True)
        ]

    def _trace(self, forms: dict[int, Form], numbers: Sequence[Any]) -> _Traced:
        tape = Tape(len(numbers))
        steps = tape.steps
        trace = Trace(tape)
        symbols: dict[_Changing, Symbol] = {}
        for where, number, slot in zip(self._changing, numbers, steps.given(), strict=True):
            steps.check_type(slot, type(number))
            symbols[where] = Symbol(number, tape, slot)

        outputs = self._lower(trace, forms, symbols)
        shapes = [trace.shape_of(output) for output in outputs]
        as_reals = [to_pairs(output) if output.parts else output for output in outputs]
        program = trace.compile(programs(), as_reals)
        free_dims = [trace.dims[name] for name in program.free_dims()]
        fields = [
            steps.call(_listed, [operand_of(item) for item in items])
            for items in (trace.sources, free_dims, shapes)
        ]
        tape.close()
        return _Traced(programs(), forms, program, steps.finish(steps.call(_Binding, fields)))

    def _lower(
        self, trace: Trace, forms: dict[int, Form], symbols: dict[_Changing, Symbol]
    ) -> list[Value]:
        """The values of the outputs.

        A misaligned tensor becomes a new input for each op that reads it, and so do its views. The
        planner would join its bytes in a temporary if two kernels shared it.
        """
        values: dict[Node, Any] = {}
        unshared = {
            node
            for node, place in self._inputs.items()
            if place in forms and forms[place].is_misaligned
        }

        def value_of(node: Node) -> Any:
            if node in values:
                return values[node]
            if node not in self._inputs:
                return lower(trace, node, value_of)
            place = self._inputs[node]
            if place not in forms:
                return symbols[_Changing(place, None)]
            tensor = example(node)
            shape = [
                symbols.get(_Changing(place, axis), size) for axis, size in enumerate(tensor.shape)
            ]
            given = _memory.declare(trace, place, node.name, forms[place], shape)
            return convert(given, DTYPES[tensor.dtype])

        for node in (*self._inputs, *self._nodes):
            is_view = getattr(node.target, "is_view", False)
            is_one_tensor = isinstance(example(node), torch.Tensor)
            if is_view and is_one_tensor and node not in self._inputs and node.args[0] in unshared:
                unshared.add(node)
            if node not in unshared:
                values[node] = value_of(node)
        return [values[node] for node in self._outputs]
