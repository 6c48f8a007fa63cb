"""Reads classes, with guards on what it finds there and on what it does not.

An object that is true because its class has no `__bool__` stays true only until the class, or any of its
bases, gains one. A guard pins the type of a member, such as a function or a property. Code that needs the
member itself reads it from `Surroundings`.
"""

from collections.abc import Iterable
from types import FunctionType
from typing import Any

from .. import _native
from .._bytecode.host import NULL

_HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8
"""CPython's `Py_TPFLAGS_HEAPTYPE` and `Py_TPFLAGS_IMMUTABLETYPE`."""
_NO_OPERATORS = frozenset(["__new__", "__init__", "__annotate_func__"])
_MAKERS_OF_VALUE_CLASSES = ("enum", "collections")


class Classes:
    def __init__(self, steps: _native.Steps) -> None:
        self._steps = steps
        self._guarded: set[tuple[int, str | None]] = set()
        """The `id` of a class, with the name of a member or `None` for all names."""

    def member(self, kind: type, name: str) -> Any:
        """As the first class of the MRO that has one holds it, or `NULL`."""
        if (id(kind), name) not in self._guarded:
            self._guarded.add((id(kind), name))
            self._steps.check_member(kind, name)
        return _first_member(kind.__mro__, name)

    def has(self, kind: type, name: str) -> bool:
        return self.member(kind, name) is not NULL

    def member_after(self, kind: type, start: type, name: str) -> Any:
        """The one that `super(start, object)` finds for an object of this kind."""
        later = bases_after(kind, start)
        for base in later:
            self.member(base, name)
        return _first_member(later, name)

    def guard_names(self, kind: type) -> None:
        """Of an enum or a named tuple, whose objects count as plain values until it gains an operator."""
        for base in _users_bases(kind):
            if (id(base), None) not in self._guarded:
                self._guarded.add((id(base), None))
                names = self._steps.call(tuple, [self._steps.attribute(base, "__dict__")])
                self._steps.check_equals(names, tuple(vars(base)))


def bases_after(kind: type, start: type) -> tuple[type, ...]:
    return kind.__mro__[kind.__mro__.index(start) + 1 :]


def has_operators(kind: type) -> bool:
    """Whether it has special methods beside those that any enum or named tuple has."""
    return any(
        type(member) is FunctionType
        and name.startswith("__")
        and name not in _NO_OPERATORS
        and member.__module__ not in _MAKERS_OF_VALUE_CLASSES
        for base in _users_bases(kind)
        for name, member in vars(base).items()
    )


def _first_member(classes: Iterable[type], name: str) -> Any:
    return next((vars(kind)[name] for kind in classes if name in vars(kind)), NULL)


def _users_bases(kind: type) -> list[type]:
    """Those of its MRO that can change, but for the module `enum`'s."""
    return [
        base
        for base in kind.__mro__
        if base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
        and base.__module__ != "enum"
    ]
