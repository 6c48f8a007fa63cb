"""Brings what lies outside a stretch into its trace, with the guards under which it stands for later ones too.

| Object                                 | Guard                          | The code gets |
|----------------------------------------|--------------------------------|---------------|
| An array                               | Dtype, shape and strides       | The array     |
| A number that is an argument or varies | Type                           | A `Symbol`    |
| Any other number, or a string          | Value                          | The value     |
| A module, a class or a built-in        | Identity                       | The object    |
| A short tuple                          | Length, and each item          | A copy        |
| Anything else                          | Type, and then each thing read | An `Outside`  |

A list or a dict is *opened* when code needs all of it, and is then treated as a tuple is. No guard holds
on to an argument, but for a value, a module or a built-in.
"""

import operator
from collections.abc import Callable, Container, Sequence
from enum import Enum
from functools import partial
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    EllipsisType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    NoneType,
    UnionType,
)
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._bytecode.frame import Frame
from .._bytecode.host import NULL
from .._numpy.creation import SCALAR_TYPES
from .._tracing.numbers import Symbol, Tape
from .classes import Classes
from .job import Job
from .recorder import AS_COMPLEX, Buffer, Recorder, memory_of
from .things import Outside, is_named_tuple, real, why_unusable

_MOST_ITEMS = 256
"""Of a longer container, only what the code reads is guarded."""
_DEEPEST = 6
_CONSTANT_TYPES = (NoneType, EllipsisType, bool, type, ModuleType, CodeType, UnionType, Enum)
_CONSTANT_TYPES += (np.ufunc, MethodDescriptorType)  # type: ignore[assignment]
_KEY_TYPES = frozenset([str, int])


class Unread(NamedTuple):
    """A variable that the stretch has got from the last. Until it is read it needs no guard."""

    value: Any
    slot: Any
    name: str


class OutsideCell:
    """What a cell of the trace's holds in place of one from outside."""

    def __init__(self, cell: CellType, source: Any) -> None:
        self.cell = cell
        self.source = source


class Surroundings:
    def __init__(self, job: Job, tape: Tape, recorder: Recorder, handled: Container[int]) -> None:
        self._job = job
        self._tape = tape
        self._steps = tape.steps
        self._recorder = recorder
        self._handled = handled
        self.classes = Classes(tape.steps)
        self._adopted: dict[int, tuple[Outside, Any]] = {}
        """By the `id` of an object: where it came from, and what the code got."""
        self._origins: dict[int, Outside] = {}
        """By the `id` of what the code got."""
        self._reads: dict[object, Any] = {}
        """Nothing outside changes within a stretch, so a second read needs no guard."""
        self.buffers: list[Buffer] = []
        """Those of the arrays."""

    def _is_constant(self, thing: Any) -> bool:
        if type(thing) is BuiltinFunctionType:
            return thing.__self__ is None or type(thing.__self__) is ModuleType
        is_marker = thing is NULL or thing is NotImplemented
        return is_marker or issubclass(type(thing), _CONSTANT_TYPES) or id(thing) in self._handled

    def source_of(self, thing: Any) -> Any:
        """The operand that a replay has it in. `None` itself has none, nor has what the stretch made."""
        if type(thing) is Outside:
            return thing.source
        if id(thing) in self._origins:
            return self._origins[id(thing)].source
        return thing if self._is_constant(thing) else None

    def original(self, thing: Any) -> Any:
        """The object that the code got `thing` for."""
        return real(self._origins.get(id(thing), thing))

    # Adopting.

    def adopt_unread(self, unread: Unread) -> Any:
        return self.adopt(Outside(unread.value, unread.slot, unread.name, is_argument=True))

    def adopt(self, outside: Outside, depth: int = 0) -> Any:
        """What the code gets for it."""
        thing = outside.value
        slot = outside.source
        kind = type(thing)
        if issubclass(kind, Enum) or (issubclass(kind, tuple) and hasattr(kind, "_make")):
            self.classes.guard_names(kind)
        if self._is_constant(thing):
            self._steps.check_is(slot, thing)
            return thing
        is_number = kind is int or kind is float or kind in SCALAR_TYPES
        is_complex = kind in (complex, np.complex64, np.complex128)
        if is_complex or (
            is_number and (outside.is_argument or self._job.varies(outside.name, thing))
        ):
            self._steps.check_type(slot, kind)
            return Symbol(thing, self._tape, slot)
        if kind in (str, range) and self._job.varies(outside.name, thing):
            self._steps.check_type(slot, kind)
            return outside
        if is_number or kind in (str, range) or issubclass(kind, np.dtype):
            self._tape.require(slot, thing)
            return thing

        if kind is not tuple and id(thing) in self._adopted:
            first, adopted = self._adopted[id(thing)]
            self._steps.check_is(slot, first.source)
            return adopted
        if issubclass(kind, np.ndarray):
            adopted = self._adopt_array(outside)
        elif kind is CellType:
            adopted = CellType(OutsideCell(thing, slot))
        else:
            self._steps.check_type(slot, kind)
            adopted = outside if depth > _DEEPEST else self._adopt_parts(outside, depth)
        self._adopted[id(thing)] = (outside, adopted)
        return self._from(outside, adopted)

    def _from(self, outside: Outside, adopted: Any) -> Any:
        # Python has only one empty tuple.
        if type(adopted) is not tuple or adopted:
            self._origins[id(adopted)] = outside
            self._reads[id(adopted)] = adopted
        return adopted

    def _adopt_array(self, outside: Outside) -> Any:
        array = outside.value
        self._steps.check_array(outside.source, array)
        if why_unusable(array):
            return outside
        root = memory_of(array)
        source = outside.source if root is array else self._steps.call(memory_of, [outside.source])
        self.buffers.append(self._recorder.add_filled(root, outside.name, source))
        if root is not array:
            self._reads[id(root)] = root
            self._recorder.add_view(array, root, AS_COMPLEX)
        return array

    def _adopt_parts(self, outside: Outside, depth: int) -> Any:
        """Of the objects that never change."""
        thing = outside.value

        def attribute(name: str) -> Any:
            slot = self._steps.attribute(outside.source, name)
            path = f"{outside.name}.{name}".removesuffix(".__self__")
            return self.adopt(Outside(getattr(thing, name), slot, path, outside.is_argument))

        if type(thing) is MethodType:
            return MethodType(attribute("__func__"), attribute("__self__"))
        if type(thing) is slice:
            return slice(attribute("start"), attribute("stop"), attribute("step"))
        if (type(thing) is tuple or is_named_tuple(thing)) and len(thing) <= _MOST_ITEMS:
            return getattr(type(thing), "_make", tuple)(self._items(outside, depth))
        return outside

    def _item(self, outside: Outside, key: Any, depth: int) -> Any:
        slot = self._steps.item(outside.source, key)
        item = Outside(outside.value[key], slot, f"{outside.name}[{key}]", outside.is_argument)
        return self.adopt(item, depth + 1)

    def _items(self, outside: Outside, depth: int) -> list[Any]:
        self._steps.check_length(outside.source, len(outside.value))
        return [self._item(outside, index, depth) for index in range(len(outside.value))]

    def opened(self, thing: Any, depth: int = 0) -> Any:
        """A copy of a list or a dict from outside, or the value of a string or a range."""
        if type(thing) is not Outside or depth > _DEEPEST:
            return thing
        if thing not in self._reads:
            self._reads[thing] = self._open(thing, depth)
        return self._reads[thing]

    def _open(self, outside: Outside, depth: int) -> Any:
        thing = outside.value
        kind = type(thing)
        if kind in (str, range):
            self._tape.before_fixing(thing)
            self._tape.require(outside.source, thing)
            return thing
        if kind not in (list, dict, set, frozenset) or len(thing) > _MOST_ITEMS:
            return outside
        if kind is list:
            self._tape.before_fixing(len(thing))
            return self._from(
                outside, [self.opened(x, depth + 1) for x in self._items(outside, depth)]
            )
        if not _KEY_TYPES.issuperset(map(type, thing)):
            return outside
        self._tape.before_fixing(tuple(thing))
        keys = self._steps.call(tuple, [outside.source])
        self._steps.check_equals(keys, tuple(thing))
        # 1 equals True and 1.0.
        for place, key in enumerate(thing):
            self._steps.check_type(self._steps.item(keys, place), type(key))
        if kind is not dict:
            return self._from(outside, thing.copy() if kind is set else thing)
        items = {key: self.opened(self._item(outside, key, depth), depth + 1) for key in thing}
        return self._from(outside, items)

    # Reading.

    def _once(
        self, key: object, add_step: Callable[[], Any], read: Callable[[], Any], name: str
    ) -> Any:
        if key not in self._reads:
            self._reads[key] = self.adopt(Outside(read(), add_step(), name))
        return self._reads[key]

    def attribute(self, thing: Any, name: str) -> Any:
        """One whose lookup runs no code."""
        source = self.source_of(thing)
        if source is None or (isinstance(thing, tuple) and name in getattr(thing, "_fields", ())):
            return getattr(thing, name)
        path = thing.name if type(thing) is Outside else getattr(thing, "__name__", "")
        add_step = partial(self._steps.attribute, source, name)
        kind = type(self.original(thing))
        if not issubclass(kind, type | ModuleType) and self.classes.has(kind, "__getattr__"):
            # The guard must not fall back on that method once the attribute is gone.
            add_step = partial(self._steps.call, kind.__getattribute__, [source, name])
        read = partial(getattr, self.original(thing), name)
        return self._once((id(thing), name), add_step, read, f"{path}.{name}")

    def read(self, function: Any, args: Sequence[Any], name: str) -> Any:
        """Calls a function that only looks at its arguments. Those that are not from outside are plain."""
        sources = [self.source_of(arg) for arg in args]
        operands = [
            arg if source is None else source for arg, source in zip(args, sources, strict=True)
        ]
        value = function(*map(self.original, args))
        is_argument = type(args[0]) is Outside and args[0].is_argument
        return self.adopt(Outside(value, self._steps.call(function, operands), name, is_argument))

    def global_of(self, frame: Frame, name: str) -> Any:
        key = (id(frame.namespace), name)
        namespace = frame.namespace
        if name not in namespace and key not in self._reads:
            self._steps.check_is(self._steps.call(operator.contains, [namespace, name]), False)
            namespace = frame.builtins
        add_step = partial(self._steps.item, namespace, name)
        return self._once(key, add_step, partial(namespace.__getitem__, name), name)

    def contents_of(self, cell: OutsideCell, name: str) -> Any:
        add_step = partial(self._steps.attribute, cell.source, "cell_contents")
        return self._once(cell, add_step, partial(getattr, cell.cell, "cell_contents"), name)

    def globals_of(self, function: Any) -> dict[str, Any]:
        namespace: dict[str, Any] = real(function).__globals__
        key = (id(function), "__globals__")
        if (
            type(function) is Outside
            and function.source is not function.value
            and key not in self._reads
        ):
            self._steps.check_is(self._steps.attribute(function.source, "__globals__"), namespace)
            self._reads[key] = namespace
        return namespace

    def closure_of(self, function: Any) -> list[CellType]:
        cells = list(real(function).__closure__ or ())
        if type(function) is not Outside or not cells:
            return cells
        key = (id(function), "__closure__")
        if key not in self._reads:
            sources: list[Any] = cells
            if function.source is not function.value:
                closure = self._steps.attribute(function.source, "__closure__")
                sources = [self._steps.item(closure, index) for index in range(len(cells))]
            self._reads[key] = [
                CellType(OutsideCell(*pair)) for pair in zip(cells, sources, strict=True)
            ]
        return self._reads[key]  # type: ignore[no-any-return]

    def is_as_given(self, buffer: Buffer) -> bool:
        """Whether it holds what it held at the start of the stretch, when the guards are checked."""
        return buffer in self.buffers and not any(
            (other.was_written or other.value or other.writes)
            and _native.may_overlap(other.root(), buffer.root())
            for other in self.buffers
        )

    def check_apart(self) -> None:
        """The trace has taken care of the arrays that overlap now. No others may come to."""
        places = [place for place, buffer in enumerate(self.buffers) if buffer.was_written]
        if not places or len(self.buffers) == 1:
            return
        roots = [buffer.root() for buffer in self.buffers]
        allowed = [
            (place, other)
            for place in places
            for other, root in enumerate(roots)
            if _native.may_overlap(roots[place], root)
        ]
        self._steps.check_apart([buffer.source for buffer in self.buffers], places, allowed)
