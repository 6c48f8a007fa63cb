"""Some nodes of an FX graph as one program."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.utils.dlpack import to_dlpack

from .. import _native
from .._tracing import ops
from .._tracing.numbers import Symbol, Tape, operand_of
from .._tracing.trace import Trace
from ._lowering import example, faster_axes, lower
from ._rules import DTYPES
from ._threads import programs

_MOST_SHAPES = 256
_CPU = torch.device("cpu")


class _Traced(NamedTuple):
    """One lowering of a region, which serves all numbers that lead the rules the same way."""

    programs: _native.Programs
    program: _native.Program
    replay: _native.Replay
    """From a call's numbers to its `_Binding`."""


class _Binding(NamedTuple):
    sources: list[Any]
    """For each input of the program: the place of an argument, or a number as the program takes it."""
    free_dims: list[int]
    shapes: list[list[int]]
    """Those of the outputs."""


def _listed(*items: Any) -> list[Any]:
    return list(items)


class Region:
    """Run on the values of `inputs`, it returns those of `outputs` with eager's strides."""

    def __init__(
        self, inputs: Sequence[Node], nodes: Sequence[Node], outputs: Sequence[Node]
    ) -> None:
        self._inputs, self._nodes, self._outputs = inputs, nodes, outputs
        self._numbers: list[tuple[int, int | None]] = []
        """What may change from call to call: each is an input, or that axis of one."""
        for place, own in enumerate(map(example, inputs)):
            if isinstance(own, torch.Tensor):
                self._numbers += [
                    (place, axis) for axis, size in enumerate(own.shape) if type(size) is not int
                ]
            else:
                self._numbers.append((place, None))
        self._strides: list[list[Any]] = [
            [
                own if type(own) is int else axes
                for own, axes in zip(tensor.stride(), faster_axes(tensor), strict=True)
            ]
            for tensor in map(example, outputs)
        ]
        """Of each output. A stride that may change is given as the axes whose sizes multiply to it."""
        self._traces: list[_Traced] = []
        self._calls: dict[tuple[Any, ...], tuple[_native.Program, list[Any], list[Any]]] = {}

    def run(self, args: list[Any]) -> list[Any]:
        # Asking for the threads also has PyTorch set them for this thread's OpenMP.
        threads = torch.get_num_threads()
        key = (
            threads,
            *[args[at] if axis is None else args[at].size(axis) for at, axis in self._numbers],
        )
        program, sources, layouts = self._calls.get(key) or self._prepare(key, args)
        outputs = [
            torch.empty_strided(shape, strides, dtype=dtype, device=_CPU)
            for shape, strides, dtype in layouts
        ]
        inputs = [to_dlpack(args[source]) if type(source) is int else source for source in sources]
        program.run(inputs, list(map(to_dlpack, outputs)))
        return outputs

    def _prepare(
        self, key: tuple[Any, ...], args: Sequence[Any]
    ) -> tuple[_native.Program, list[Any], list[Any]]:
        traced, binding = self._find(key[1:], args)
        layouts = []
        for node, shape, own in zip(self._outputs, binding.shapes, self._strides, strict=True):
            strides = [
                each if type(each) is int else math.prod(shape[axis] for axis in each)
                for each in own
            ]
            layouts.append((shape, strides, example(node).dtype))
        if len(self._calls) >= _MOST_SHAPES:
            self._calls.clear()
        call = self._calls[key] = (
            traced.program.with_dims(binding.free_dims),
            binding.sources,
            layouts,
        )
        return call

    def _find(self, numbers: Sequence[Any], args: Sequence[Any]) -> tuple[_Traced, _Binding]:
        for traced in self._traces:
            if traced.programs is programs() and (binding := traced.replay(*numbers)):
                return traced, binding
        traced = self._trace(numbers, args)
        self._traces = [traced, *self._traces[: _MOST_SHAPES - 1]]
        return traced, traced.replay(*numbers)

    def _trace(self, numbers: Sequence[Any], args: Sequence[Any]) -> _Traced:
        tape = Tape(len(numbers))
        steps = tape.steps
        symbols = {}
        for where, number, slot in zip(self._numbers, numbers, steps.given(), strict=True):
            steps.check_type(slot, type(number))
            symbols[where] = Symbol(number, tape, slot)

        trace = Trace(tape)
        values: dict[Node, Any] = {}
        for place, node in enumerate(self._inputs):
            tensor = example(node)
            if not isinstance(tensor, torch.Tensor):
                values[node] = symbols[place, None]
                continue
            shape = [symbols.get((place, axis), size) for axis, size in enumerate(tensor.shape)]
            # The results of batch norm in bf16 differ from their examples in dtype.
            dtype = DTYPES[args[place].dtype]
            # Bools go in as bytes, since one from `torch.empty` may hold any.
            given = trace.argument(place, node.name, "u8" if dtype == "bool" else dtype, shape)
            values[node] = ops.cast(given, DTYPES[tensor.dtype])
        for node in self._nodes:
            values[node] = lower(trace, node, values.__getitem__)

        outputs = [values[node] for node in self._outputs]
        shapes = [trace.shape_of(output) for output in outputs]
        program = trace.compile(programs(), outputs)
        free_dims = [trace.dims[name] for name in program.free_dims()]
        fields = [
            steps.call(_listed, [operand_of(item) for item in items])
            for items in (trace.sources, free_dims, shapes)
        ]
        tape.close()
        return _Traced(programs(), program, steps.finish(steps.call(_Binding, fields)))
