"""Graphs in the text form, and their programs, whose arrays go by name."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _dtypes, _native
from ._arrays import Kind, is_array, lend, order_for
from ._errors import BadTypeError
from ._explanation import Explanation


class Graph:
    """A computation on tensors. `str` gives its text form.

    >>> graph = Graph.parse("x = input f32[n]\\ny = mul(x, 2)\\noutput y")
    >>> graph.compile()(x=np.float32([1, 2]))
    {'y': array([2., 4.], dtype=float32)}
    """

    def __init__(self, native: _native.Graph) -> None:
        self._native = native

    @staticmethod
    def parse(text: str) -> "Graph":
        """The graph that `text` describes, in the form of `.sf` files."""
        return Graph(_native.Graph(text))

    def gradient(self, *wrt: str) -> "Graph":
        """The backward graph, which gives the gradients of these inputs."""
        return Graph(self._native.gradient(wrt))

    def compile(
        self, *, threads: int = 0, backend: str = "auto", dims: Mapping[str, int] | None = None
    ) -> "Program":
        """A program on at most so many `threads`, where 0 is all.

        `backend` is auto, avx512, avx2, cranelift or interp. `dims` fixes sizes that no input has.
        """
        return Program(self, threads, backend, dict(dims or {}))

    def __str__(self) -> str:
        return str(self._native)

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph.parse, (str(self),)


class _Call(NamedTuple):
    inputs: list[Any]
    targets: list[Any]
    outputs: dict[str, Any]
    new: list[str]
    kind: Kind


class Program(_native.Dispatcher):
    """A graph that is ready to run, at any length and on any strides.

    A call takes the inputs by name, and returns a dict of the outputs. `out` may map some of their
    names to arrays to write them to. An input that the graph stores to is updated in place.
    """

    inputs: dict[str, str]
    """The dtype of each input, by name."""
    outputs: dict[str, str]
    """The same for the outputs."""

    def __init__(self, graph: Graph, threads: int, backend: str, dims: dict[str, int]) -> None:
        self._graph, self._options = graph, (threads, backend, tuple(dims.items()))
        self._native = graph._native.compile(backend, threads, dims)
        self._read, self.outputs, self._updated = map(dict, self._native.ports())
        self.inputs = self._read | self._updated

    if TYPE_CHECKING:

        def __call__(self, /, *args: Any, **arrays: Any) -> dict[str, Any]: ...

    def explain(self, /, **arrays: Any) -> Explanation:
        """The plan of a call with these arguments, which is not run."""
        call = self._prepare(arrays)
        return Explanation([self._native.explain(call.inputs, call.targets)])

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if args:
            raise BadTypeError(
                f"expected inputs by name, such as `{next(iter(self.inputs), 'x')}=`"
            )
        call = self._prepare(kwargs)
        self._native.run(call.inputs, call.targets)
        if len(kwargs) == len(self.inputs) and all(map(_is_repeatable, kwargs.values())):
            self._remember(self._replay(call, kwargs), args, kwargs)
        return call.outputs | {name: call.kind.finish(call.outputs[name]) for name in call.new}

    def _replay(self, call: _Call, given: dict[str, Any]) -> _native.Replay:
        """Serves the calls that differ from this one in their elements and their numbers alone."""
        steps = _native.Steps(2)
        args, kwargs = steps.given()
        steps.check_length(args, 0)
        steps.check_length(kwargs, len(given))
        slots = {}
        for name, dtype in self.inputs.items():
            slots[name] = steps.item(kwargs, name)
            if type(given[name]) is np.ndarray:
                steps.check_array(slots[name], given[name])
                continue
            steps.check_type(slots[name], type(given[name]))
            if type(given[name]) is not float or dtype not in ("f32", "f64"):
                slots[name] = steps.call(_as_array, [slots[name], dtype, name])
        steps.is_acting = True
        inputs = [slots[name] for name in self._read]
        updated = [slots[name] for name in self._updated]
        outputs = steps.run(
            self._native, inputs, list(call.outputs.values()), updated, len(call.outputs) > 1
        )
        return steps.finish(steps.call(partial(_by_name, tuple(self.outputs)), outputs))

    def _prepare(self, given: dict[str, Any]) -> _Call:
        given = dict(given)
        out = None if "out" in self.inputs else given.pop("out", None)
        if out is not None and not isinstance(out, Mapping):
            several = out if isinstance(out, tuple | list) else [out]
            if len(several) != len(self.outputs):
                raise BadTypeError(
                    f"expected {len(self.outputs)} arrays in `out`, found {len(several)}"
                )
            out = dict(zip(self.outputs, several, strict=True))
        out = out or {}
        _check_names("an input", given, self.inputs)
        _check_names("an output", out, self.outputs)
        if missing := [name for name in self.inputs if name not in given]:
            raise BadTypeError(f"expected the input `{missing[0]}`, found none of that name")

        read = [
            lend(_as_array(given[name], dtype, name), name) for name, dtype in self._read.items()
        ]
        inputs = [loan.memory for loan in read]
        updated = [lend(given[name], name, to_write=True).memory for name in self._updated]
        kind, outputs = Kind(filter(is_array, given.values())), {}
        shapes = self._native.target_shapes(inputs, updated)
        for (name, dtype), shape in zip(self.outputs.items(), shapes, strict=False):
            is_given = name in out
            outputs[name] = (
                out[name] if is_given else kind.empty(dtype, shape, order_for(shape, read))
            )
        written = [lend(array, name, to_write=True).memory for name, array in outputs.items()]
        new = [name for name in outputs if name not in out]
        return _Call(inputs, written + updated, outputs, new, kind)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (str(self._graph), *self._options)


@lru_cache(maxsize=64)
def _unpickle(text: str, threads: int, backend: str, dims: tuple[tuple[str, int], ...]) -> Program:
    """A worker that gets one program with each task compiles it once."""
    return Graph.parse(text).compile(threads=threads, backend=backend, dims=dict(dims))


def _is_repeatable(given: Any) -> bool:
    """Whether a replay can pass it on as it is, or as a scalar."""
    if type(given) is np.ndarray:
        return bool(given.flags.aligned and given.dtype.isnative)
    return type(given) in (bool, int, float) or isinstance(given, np.generic)


def _by_name(names: tuple[str, ...], *outputs: Any) -> dict[str, Any]:
    return dict(zip(names, outputs, strict=True))


def _check_names(role: str, given: Mapping[str, Any], known: Mapping[str, str]) -> None:
    for name in given:
        if name not in known:
            some = ", ".join(list(known)[:8]) + ", .." * (len(known) > 8)
            raise BadTypeError(f"expected the name of {role} ({some}), found `{name}`")


def _as_array(given: Any, dtype: str, name: str) -> Any:
    """A Python number takes the input's dtype."""
    if type(given) is float and not _dtypes.is_float(dtype):
        raise BadTypeError(f"`{name}`: expected {dtype}, found the float {given}")
    if type(given) in (bool, int, float):
        return np.asarray(given, _dtypes.to_numpy(dtype))
    return np.asarray(given) if isinstance(given, np.generic) else given
