"""The last actions of a replay, which make real objects of those that the trace has ended with."""

import operator
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from .._bytecode.frame import contents
from .._bytecode.host import NULL
from .._tracing.numbers import Symbol, fixed
from .outside import OutsideCell, Unread
from .recorder import ViewStep
from .stops import Stop
from .things import ARRAYS, Instance, Scalar, Selection, Transient, is_plain, is_sequence
from .tracer import Tracer

_UNDER_WAY: Any = object()


def gathered(*things: Any) -> tuple[Any, ...]:
    return things


def _sequence_of(kind: Any, *items: Any) -> Any:
    return getattr(kind, "_make", kind)(items)


def _dict_of(keys: tuple[Any, ...], *values: Any) -> dict[Any, Any]:
    return dict(zip(keys, values, strict=True))


def _function_like(code: Any, namespace: Any, parts: dict[str, Any], *cells: CellType) -> Any:
    function = FunctionType(code, namespace, closure=cells)
    for name, part in parts.items():
        setattr(function, name, part)
    return function


def _partial_of(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return partial(function, *args, **keywords)


class Rebuilder:
    """It needs all arrays to be filled, and the steps to be actions."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._steps = tracer.tape.steps
        self._known: dict[int, tuple[Any, Any]] = {}
        """Each object with its operand, so that one that is there twice is made once."""

    def operand(self, thing: Any) -> Any:
        if id(thing) not in self._known:
            self._known[id(thing)] = (thing, _UNDER_WAY)
            self._known[id(thing)] = (thing, self._make(thing))
        operand = self._known[id(thing)][1]
        if operand is _UNDER_WAY:
            raise self._stop("a container that holds itself")
        return operand

    def _stop(self, why: str) -> Stop:
        """No step is known before which the stretch could end, but for its first."""
        return Stop(min(1, self._tracer.step), self._tracer.place, why)

    def _call(self, function: Any, things: Any) -> Any:
        return self._steps.call(function, [self.operand(thing) for thing in things])

    def _make(self, thing: Any) -> Any:
        kind = type(thing)
        if kind is Symbol:
            # Even where a guard has pinned its value, it is the caller's object.
            return thing.value if thing.slot is None else thing.slot
        if kind is Unread:
            return thing.slot
        if (source := self._tracer.outside.source_of(thing)) is not None:
            return source
        if kind is Scalar:
            return self._steps.item(self.operand(thing.array), ())
        if kind in ARRAYS:
            return self._array(thing)
        if kind is Selection:
            self._tracer.give_up(thing)
        if isinstance(thing, Transient):
            raise Stop(thing.born_at, self._tracer.place, "an iterator or a block that lasts")
        if id(thing) in self._tracer.births:
            raise Stop(self._tracer.births[id(thing)][1], self._tracer.place, "a view of a dict")
        if kind is CellType:
            return self._cell(thing)
        if kind is Instance:
            return self._instance(thing)
        if kind is FunctionType:
            return self._function(thing)
        return self._container(thing)

    def _container(self, thing: Any) -> Any:
        kind = type(thing)
        if kind is dict:
            return self._call(partial(_dict_of, tuple(thing)), thing.values())
        if kind is tuple:
            return self._call(gathered, thing)
        if kind is set or is_sequence(thing):
            return self._call(_sequence_of, [kind, *thing])
        if kind is slice:
            return self._call(slice, [thing.start, thing.stop, thing.step])
        if kind is MethodType:
            return self._call(MethodType, [thing.__func__, thing.__self__])
        if kind is BuiltinMethodType:
            return self._steps.attribute(self.operand(thing.__self__), thing.__name__)
        if kind is partial:
            return self._call(_partial_of, [thing.func, thing.args, thing.keywords])
        if not is_plain(thing):
            raise self._stop(f"an object of the type {kind.__name__}")
        return thing

    def _array(self, array: Any) -> Any:
        window = self._tracer.recorder.window(array)
        slot = window.buffer.source
        for step in window.steps:
            slot = self._view(slot, step)
        return slot

    def _view(self, slot: Any, step: ViewStep) -> Any:
        args = fixed(list(step.args))
        if step.function is operator.getitem:
            return self._steps.item(slot, *args)
        view = self._steps.call(partial(step.function, **fixed(step.kwargs)), [slot, *args])
        return view if step.part is None else self._steps.item(view, step.part)

    def _made_first(self, thing: Any, function: Any, args: list[Any]) -> Any:
        """For an object that its own parts may refer to."""
        slot = self._steps.call(function, args)
        self._known[id(thing)] = (thing, slot)
        return slot

    def _cell(self, cell: CellType) -> Any:
        inner = contents(cell)
        if type(inner) is OutsideCell:
            return inner.source
        slot = self._made_first(cell, CellType, [])
        if inner is not NULL:
            self._steps.call(setattr, [slot, "cell_contents", self.operand(inner)])
        return slot

    def _instance(self, instance: Instance) -> Any:
        slot = self._made_first(instance, instance.kind.__new__, [instance.kind])
        for name, value in instance.attributes.items():
            store = setattr if instance.kind is SimpleNamespace else object.__setattr__
            self._steps.call(store, [slot, name, self.operand(value)])
        return slot

    def _function(self, function: FunctionType) -> Any:
        names = ["__defaults__", "__kwdefaults__", "__dict__"]
        names.append("__annotate__" if hasattr(function, "__annotate__") else "__annotations__")
        parts = {name: part for name in names if (part := getattr(function, name))}
        make = partial(_function_like, function.__code__, function.__globals__)
        return self._call(make, [parts, *(function.__closure__ or ())])
