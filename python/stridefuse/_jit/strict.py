"""Which foreign calls count as work on arrays. `explain` lists those, and `strict=True` refuses them."""

import operator
from collections import OrderedDict, deque
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from .._bytecode.frame import contents
from .outside import OutsideCell
from .things import is_data, leaves, real, type_of

EXACT_TABLES = [np.arange, np.linspace, np.eye, np.identity, np.tri, np.indices]
_MOVERS = [setattr, delattr, print, id, operator.setitem, SimpleNamespace, OrderedDict, deque]
_MOVERS += [list.append, list.extend, dict.update]
_FETCHERS = [getattr, next, iter, zip, enumerate, operator.getitem]
_METHODS_THAT_MOVE = frozenset(
    ["append", "appendleft", "pop", "popleft", "get", "put", "setdefault"]
)


def _is_among(function: Any, functions: list[Any]) -> bool:
    return any(function is other for other in functions)


def _is_array_like(thing: Any) -> bool:
    """An array of any library, or a scalar that ops compute."""
    kind = type_of(thing)
    return is_data(thing) or (hasattr(kind, "__array__") and hasattr(kind, "__len__"))


def _only_moves(function: Any) -> bool:
    """Whether it keeps or shows what it is given, or gives what it has kept."""
    function = real(function)
    if _is_among(function, _MOVERS):
        return True
    owner = getattr(function, "__objclass__", None) or type(getattr(function, "__self__", None))
    is_of_a_container = owner.__module__ in ("builtins", "collections", "queue")
    is_method = owner is not type(None) and not issubclass(owner, type(operator))
    return (
        is_method and is_of_a_container and getattr(function, "__name__", "") in _METHODS_THAT_MOVE
    )


def takes_arrays(function: Any, args: list[Any], kwargs: dict[str, Any]) -> bool:
    """Whether the call gets arrays, and does more than keep them."""
    if _only_moves(function) and not (function is operator.setitem and _is_array_like(args[0])):
        return False
    owner = getattr(real(function), "__self__", None)
    given = [
        real(leaf) if type_of(leaf) in (list, dict) else leaf
        for leaf in leaves([owner, args, kwargs])
    ]
    return any(map(_is_array_like, leaves([given, list(map(_captured_by, given))])))


def _captured_by(callback: Any) -> list[Any]:
    """Foreign code calls it as it is, so its work on these is NumPy's."""
    cells = real(callback).__closure__ if type_of(callback) is FunctionType else None
    held = map(contents, cells or ())
    return [contents(thing.cell) if type(thing) is OutsideCell else thing for thing in held]


def gives_arrays(function: Any, result: Any) -> bool:
    """Whether the call has made arrays."""
    is_fetched = _only_moves(function) or _is_among(function, _FETCHERS)
    return not is_fetched and any(map(_is_array_like, leaves(result)))


def is_reproducible(function: Any, args: list[Any]) -> bool:
    """Whether it makes an exact table, or draws random numbers, which are inputs like any other."""
    if _is_among(function, EXACT_TABLES):
        return True
    owners = [function, getattr(function, "__self__", None), *args[:1]]
    modules = [getattr(owner, "__module__", None) or type(owner).__module__ for owner in owners]
    return any(str(module).startswith("numpy.random") for module in modules)
