"""Sizes and Python numbers that may change from call to call.

What a function computes from them is noted on a tape, and replayed for the next call's numbers. Where
Python needs a plain value, the tape notes which it got. For `x * (n - 1) if n > 2 else x` at n = 5:

    0: the first number    1: slot 0 > 2    slot 1 must be True    2: slot 0 - 1

At n = 9 the replay gives 8 for slot 2, and the same graph serves. At n = 1 it fails, and the function
is traced again.

A symbol that is on no tape is *settled*: other guards pin its value, as an array's do for its sizes.
It still goes into a graph as an input or a name, so that one program serves all values.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import _native

Size: TypeAlias = Any
"""An `int`, or a `Symbol` that stands for one."""
NUMBERS = (int, float, complex, np.number, np.bool_)


class Symbol:
    """A number that may change. It passes for its value, even with `isinstance`.

    It is no subclass of `int` or `float`, as C code would read those behind the tape's back.
    """

    __slots__ = ("slot", "tape", "value")
    __array_ufunc__ = None

    def __init__(self, value: Any, tape: "Tape | None" = None, slot: Any = None) -> None:
        self.value = value
        self.tape = tape
        self.slot = slot

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def __bool__(self) -> bool:
        return bool(fixed(self if type(self.value) is bool else derive(bool, self)))


class Tape:
    """The steps of a replay, with symbols for the numbers among their results."""

    def __init__(self, given: int) -> None:
        self.steps = _native.Steps(given)
        self.before_fixing: Callable[[Any], None] = lambda _value: None
        """It is told when the trace is about to depend on the very value of a symbol."""
        self._known: dict[object, Symbol] = {}

    def apply(self, function: Callable[..., Any], args: Sequence[Any]) -> Symbol:
        """Equal expressions are one symbol."""
        key = (function, *map(_identity, args))
        if key not in self._known:
            value = function(*map(now, args))
            slot = self.steps.call(function, [operand_of(arg) for arg in args])
            self.steps.check_type(slot, type(value))
            self._known[key] = Symbol(value, self, slot)
        return self._known[key]

    def require(self, slot: Any, value: Any) -> None:
        """A guard that the slot holds this value, of this type."""
        if isinstance(value, np.floating):
            # The check tells the zeros and NaN apart in Python's floats alone.
            self.steps.check_type(slot, type(value))
            self.steps.check_equals(self.steps.call(float, [slot]), float(value))
        elif isinstance(value, complex | np.complexfloating):
            self.steps.check_type(slot, type(value))
            self.require(self.steps.attribute(slot, "real"), value.real)
            self.require(self.steps.attribute(slot, "imag"), value.imag)
        else:
            self.steps.check_equals(slot, value)

    def close(self) -> None:
        """Lets go of the symbols, which refer to the tape."""
        self._known.clear()
        del self.before_fixing


def _identity(arg: Any) -> object:
    if type(arg) is Symbol and arg.tape:
        return arg.slot
    # As text, NaN equals itself, -0.0 is not 0.0, and 1 is not True.
    return repr(now(arg))


def operand_of(number: Any) -> Any:
    """What a step of a replay reads for it."""
    if type(number) is not Symbol:
        return number
    return number.slot if number.tape else number.value


def now(number: Any) -> Any:
    """Its value in the call that is being traced. Nothing may depend on more than its type."""
    return number.value if type(number) is Symbol else number


def derive(function: Callable[..., Any], *args: Any) -> Any:
    """`function` of numbers, as a symbol if any of them is one."""
    has_symbol = False
    for arg in args:
        if type(arg) is Symbol:
            if arg.tape:
                return arg.tape.apply(function, args)
            has_symbol = True
    return Symbol(function(*map(now, args))) if has_symbol else function(*args)


def fixed(thing: Any) -> Any:
    """With plain values for its symbols. The trace then holds for those values alone."""
    kind = type(thing)
    if kind is Symbol:
        if thing.tape:
            thing.tape.before_fixing(thing.value)
            thing.tape.require(thing.slot, thing.value)
            thing.tape = None
        return thing.value
    if kind is tuple or kind is list:
        return kind(map(fixed, thing))
    if kind is dict:
        return {key: fixed(value) for key, value in thing.items()}
    if kind is slice:
        return slice(fixed(thing.start), fixed(thing.stop), fixed(thing.step))
    if isinstance(thing, tuple) and hasattr(kind, "_make"):
        return kind._make(map(fixed, thing))
    return thing


def integer(number: Any) -> Size:
    """As a Python `int`, whose arithmetic does not wrap as that of NumPy's scalars does."""
    return number if type(now(number)) is int else derive(operator.index, number)


def product(sizes: Iterable[Size]) -> Size:
    return derive(_product, *sizes)


def _product(*sizes: int) -> int:
    return math.prod(sizes)


def _on_tape(function: Callable[..., Any], is_reflected: bool = False) -> Callable[..., Any]:
    def method(*args: Any) -> Any:
        if not all(isinstance(arg, NUMBERS) for arg in args):
            return NotImplemented
        return derive(function, *(args[::-1] if is_reflected else args))

    return method


def _on_value(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: function(*fixed(args))


for _name in ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]:
    setattr(Symbol, f"__{_name}__", _on_tape(getattr(operator, _name)))
    setattr(Symbol, f"__r{_name}__", _on_tape(getattr(operator, _name), is_reflected=True))
for _name in ["neg", "abs", "eq", "ne", "lt", "le", "gt", "ge"]:
    setattr(Symbol, f"__{_name}__", _on_tape(getattr(operator, _name)))
for _plain in (operator.index, int, float, hash, repr, str, format):
    setattr(Symbol, f"__{_plain.__name__}__", _on_value(_plain))
