"""A graph under construction. The compiler itself gives each node its dtype and shape."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _dtypes, _native
from .numbers import Size, Symbol, Tape, derive, fixed, now

_LONGEST_NAME = 48
_ON_EACH_PART = frozenset(
    ["add", "sub", "neg", "sum", "cumsum", "select", "gather", "take_along", "concat", "windows"]
    + ["broadcast", "reshape", "permute", "slice", "unslice", "squeeze", "unsqueeze", "flip", "pad"]
)
"""The ops that are the same op on the real parts of complex values and on their imaginary parts."""
_REAL_OPERANDS = {"select": 0, "gather": 1, "take_along": 1}
"""The place of a condition or of indices."""


class Parts(NamedTuple):
    real: "Value"
    imaginary: "Value"


class Value:
    """A node of the graph, or two of one shape if it is complex."""

    __slots__ = ("_dims", "_shape", "bytes", "dtype", "node", "parts", "rank", "trace", "unpaired")

    def __init__(
        self, trace: "Trace", node: int, dtype: str, dims: tuple[int | str | None, ...]
    ) -> None:
        self.trace = trace
        self.node = node
        self.dtype = dtype
        self.rank = len(dims)
        self.bytes: Value | None = None
        """What `ops.join_bytes` has made it of."""
        self.parts: Parts | None = None
        """Those of a complex value. Its `node` is that of the real part, and serves only for the shape."""
        self.unpaired: Value | None = None
        """What `complex_numbers.to_pairs` has made it of."""
        self._dims = dims
        self._shape: tuple[Size, ...] | None = None

    @staticmethod
    def of_parts(real: "Value", imaginary: "Value") -> "Value":
        value = Value(real.trace, real.node, "c64" if real.dtype == "f32" else "c128", real._dims)
        value.parts = Parts(real, imaginary)
        return value

    @property
    def shape(self) -> tuple[Size, ...]:
        if self._shape is None:
            self._shape = tuple(map(self._size, range(self.rank)))
        return self._shape

    def _size(self, axis: int) -> Size:
        dim = self._dims[axis]
        if dim is None:
            return derive(operator.getitem, self.trace.shape_of(self), axis)
        return self.trace.dims[dim] if isinstance(dim, str) else dim


class Store(NamedTuple):
    target: Value
    """An input, or a chain of views over one."""
    value: Value
    place: str


class Trace:
    """With a `tape`, sizes may change from replay to replay. Without one they are all settled."""

    def __init__(self, tape: Tape | None = None) -> None:
        self.place = ""
        """Where the ops to come were written, such as `model.py:12`."""
        self.sources: list[Any] = []
        """For each input: a symbol, a constant array, or what `argument` was given."""
        self.dims: dict[str, Symbol] = {}
        """The size of each named dimension."""
        self._tape = tape
        self._builder = _native.Builder()
        self._dim_names: dict[int, str] = {}
        self._input_names: set[str] = set()
        self._numbers: dict[tuple[int, str], tuple[Symbol, int]] = {}
        """The input of each symbol in each dtype. Holding the symbol keeps its `id` its own."""
        self._sizes = (
            tape.apply(_native.Sizes, [self._builder])
            if tape
            else Symbol(_native.Sizes(self._builder))
        )

    def __len__(self) -> int:
        return len(self._builder)

    def argument(self, source: Any, name: str, dtype: str, shape: Sequence[Size]) -> Value:
        """An array that each call brings."""
        name = name[-_LONGEST_NAME:] if name.isprintable() else ""
        if name in self._input_names or name.startswith("result.") or not name:
            name = f"{name}#{len(self.sources)}"
        dims = [self._dim(size) for size in shape]
        value = Value(self, *self._builder.input(name, dtype, dims, self.place))
        self._input_names.add(name)
        self.sources.append(source)
        return value

    def constant(self, array: Any) -> Value:
        """An array that nothing changes any more."""
        if array.dtype.kind == "c":
            return Value.of_parts(self.constant(array.real), self.constant(array.imag))
        dtype, shape, _strides = _native.describe(array)
        return self.argument(array, "constant", dtype, [Symbol(size) for size in shape])

    def number(self, number: Any, dtype: str) -> Value:
        """A number or a symbol, rounded to `dtype`. One that is out of its range is an error."""
        if part_dtype := _dtypes.PART_DTYPES.get(dtype):
            parts = (derive(getattr, derive(complex, number), name) for name in ("real", "imag"))
            return Value.of_parts(*(self.number(part, part_dtype) for part in parts))
        if dtype in _dtypes.NOT_IN_NUMPY:
            return self.op("cast", [self.number(number, "f64")], to=dtype)
        if type(number) is not Symbol:
            is_exact = type(number) is float and dtype == "f64"
            literal = number if is_exact else np.asarray(number, _dtypes.to_numpy(dtype)).item()
            return Value(self, *self._builder.constant(literal, dtype, self.place))
        key = (id(number), dtype)
        if key not in self._numbers:
            self._numbers[key] = (number, self._number_input(number, dtype))
        return Value(self, self._numbers[key][1], dtype, ())

    def _number_input(self, number: Symbol, dtype: str) -> int:
        if dtype not in ("f32", "f64"):
            number = derive(np.asarray, number, _dtypes.LONG_NAMES[dtype])
        elif type(number.value) is not float:
            number = derive(float, number)
        return self.argument(number, "number", dtype, ()).node

    def op(self, op: str, operands: Sequence[Value], /, **attributes: Any) -> Value:
        """Adds a node. An attribute of `None` is left out."""
        for operand in operands:
            if operand.parts:
                return self._on_each_part(op, operands, attributes)
        spelt = {}
        for key, given in attributes.items():
            if type(given) is list:
                spelt[key] = [self._dim(size) for size in given]
            elif given is not None:
                spelt[key] = self._dim(given)
        nodes = [operand.node for operand in operands]
        return Value(self, *self._builder.add(op, nodes, spelt, self.place))

    def _on_each_part(
        self, op: str, operands: Sequence[Value], attributes: dict[str, Any]
    ) -> Value:
        real_places = [place for place, operand in enumerate(operands) if not operand.parts]
        if op not in _ON_EACH_PART or real_places not in ([], [_REAL_OPERANDS.get(op)]):
            raise TypeError(f"`{op}` does not take these complex values")
        pairs = [operand.parts or (operand, operand) for operand in operands]
        return Value.of_parts(
            *(self.op(op, parts, **attributes) for parts in zip(*pairs, strict=True))
        )

    def check(self, value: Value) -> tuple[int, ...]:
        """Its shape in this call. Raises the compiler's error if sizes do not fit each other."""
        return tuple(self._sizes.value.shape(value.node))

    def shape_of(self, value: Value) -> Symbol:
        """The list of its sizes, which a replay checks again."""
        shape: Symbol = derive(_native.Sizes.shape, self._sizes, value.node)
        return shape

    def compile(
        self, programs: _native.Programs, outputs: Sequence[Value], stores: Iterable[Store] = ()
    ) -> _native.Program:
        """The program takes an array for each of `sources`, and then needs its `free_dims`."""
        statements = [(store.target.node, store.value.node, store.place) for store in stores]
        return programs.get(self._builder, [value.node for value in outputs], statements)

    def _dim(self, size: Any) -> Any:
        """The name of a symbol. Anything else stands for itself."""
        if type(size) is not Symbol:
            return size
        if size.tape is not self._tape:
            fixed(size)
        if now(size) < 0:
            return fixed(size)
        if id(size) not in self._dim_names:
            name = f"n{len(self.dims)}"
            derive(_native.Sizes.bind, self._sizes, name, size)
            self._dim_names[id(size)] = name
            self.dims[name] = size
        return self._dim_names[id(size)]
