"""The kinds of objects that interpreted code handles."""

from dataclasses import dataclass
from enum import Enum
from types import EllipsisType, NoneType
from typing import Any, Final, NoReturn

import numpy as np

from .. import _dtypes
from .._numpy.registry import Unsupported
from .._tracing.numbers import Symbol
from .classes import has_operators

DECLINED: Final[Any] = object()
"""What a handler returns for arguments that it does not take."""
ARRAYS = (np.ndarray, np.memmap)
"""Any other subclass may mean more than its memory."""
NUMBER_TYPES = frozenset([bool, int, float, complex, Symbol]) | frozenset(
    np.dtype(code).type for code in "?bBhHiIlLqQefdgFDG"
)
_ATOMS = NUMBER_TYPES | {NoneType, EllipsisType, str, bytes, range, type, np.finfo, np.iinfo}
_LEAVES = _ATOMS | {*ARRAYS}
COLLECTIONS = frozenset([tuple, list, dict, set, frozenset, str, range]) | frozenset(
    map(type, [{}.keys(), {}.values(), {}.items()])
)
"""Going through one of these runs no other code."""
NUMPY_DTYPES = frozenset(
    np.dtype(long)
    for short, long in _dtypes.LONG_NAMES.items()
    if short not in _dtypes.NOT_IN_NUMPY
)
_USABLE_DTYPES = NUMPY_DTYPES | frozenset(map(np.dtype, _dtypes.COMPLEX_NAMES.values()))
_SEQUENCES = (tuple, list, set, frozenset)
_WAYS_TO_ITEMS = ("__iter__", "__getitem__", "__len__")
_LONGEST_PLAIN = 4096
_DEEPEST = 8


class Scalar:
    """A NumPy scalar that has not been computed yet. It lives in an array of rank 0."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array


class Transient:
    """An object of the trace's that no replay can make. A stretch that would end with it ends before its birth."""

    def __init__(self, born_at: int) -> None:
        self.born_at = born_at


class Selection(Transient):
    """The elements of `values` where `mask` holds. `selections` has its ops."""

    def __init__(self, values: Any, mask: Any, born_at: int, place: str) -> None:
        super().__init__(born_at)
        self.values = values
        self.mask = mask
        self.place = place


@dataclass(eq=False)
class Loop:
    """One whose rounds are traced as one. It takes the place of its iterator. See `independent`."""

    items: range
    depth: int
    """How many such loops it is within."""


class Instance:
    """An object of a plain class, which the stretch has made."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.attributes: dict[str, Any] = {}


class Outside:
    """An object from outside the stretch. Only its type is known to stay the same.

    No code gets the object itself, so nothing is read from it without a guard.
    """

    __slots__ = ("is_argument", "name", "source", "value")

    def __init__(self, value: Any, source: Any, name: str, is_argument: bool = False) -> None:
        self.value = value
        self.source = source
        """The operand that a replay has it in."""
        self.name = name
        """Such as `self.layers[0]`."""
        self.is_argument = is_argument
        """Whether the numbers in it are likely to be others in the next call."""

    def __call__(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise AssertionError("it is callable only so that a bound method can hold it")


def real(thing: Any) -> Any:
    """The object that it stands for, to look at."""
    return thing.value if type(thing) in (Outside, Symbol) else thing


def type_of(thing: Any) -> Any:
    if type(thing) is Instance:
        return thing.kind
    return thing.array.dtype.type if type(thing) is Scalar else type(real(thing))


def is_number(thing: Any) -> bool:
    """Whether it is a single number, be it known or computed."""
    return type(thing) is Scalar or type(thing) in NUMBER_TYPES


def is_data(thing: Any) -> bool:
    """Whether it is an array, or a scalar that ops compute."""
    return type(thing) is Scalar or issubclass(type(real(thing)), np.ndarray)


def has_data(things: Any) -> bool:
    return any(map(is_data, leaves(things)))


def why_unusable(array: Any) -> Unsupported | None:
    """Why kernels cannot work on its memory."""
    if type(array) not in ARRAYS:
        advice = "`np.asarray` outside the function gives its plain elements"
        return Unsupported(f"an operand of the type {type(array).__name__}", advice)
    if array.dtype not in _USABLE_DTYPES and not _dtypes.is_added(array.dtype):
        return Unsupported(f"an array of {array.dtype}")
    if not array.flags.aligned:
        return Unsupported("a misaligned array", "pass a copy of it")
    return None


def is_named_tuple(thing: Any) -> bool:
    """One with its fields and nothing else, whose items are reached as a tuple's are."""
    kind: Any = type(thing)
    return (
        isinstance(thing, tuple)
        and hasattr(kind, "_make")
        and not hasattr(thing, "__dict__")
        and all(getattr(kind, name) is getattr(tuple, name) for name in _WAYS_TO_ITEMS)
    )


def is_sequence(thing: Any) -> bool:
    return type(thing) in (tuple, list) or is_named_tuple(thing)


def is_plain(thing: Any, depth: int = 0) -> bool:
    """Whether it is only numbers, strings and the like, so that using it runs no code of the user's."""
    kind = type(thing)
    if kind in _ATOMS:
        return True
    if kind is slice:
        return is_plain((thing.start, thing.stop, thing.step), depth)
    if kind in _SEQUENCES or kind is dict or (is_named_tuple(thing) and not has_operators(kind)):
        if len(thing) > _LONGEST_PLAIN or depth > _DEEPEST:
            return False
        items = [*thing, *thing.values()] if kind is dict else thing
        if _ATOMS.issuperset(map(type, items)):
            return True
        return all(is_plain(item, depth + 1) for item in items)
    return issubclass(kind, np.dtype) or (issubclass(kind, Enum) and not has_operators(kind))


def leaves(thing: Any, depth: int = 0) -> list[Any]:
    """All that it holds in tuples, lists, dicts and slices, down to a limit."""
    if type(thing) in _LEAVES:
        return [thing]
    if type(thing) is slice:
        return [thing.start, thing.stop, thing.step]
    if depth > _DEEPEST or not (type(thing) is dict or is_sequence(thing)):
        return [thing]
    items = thing.values() if type(thing) is dict else thing
    if len(items) > _LONGEST_PLAIN:
        return [thing]
    if _LEAVES.issuperset(map(type, items)):
        return list(items)
    return [leaf for item in items for leaf in leaves(item, depth + 1)]


def mapped(change: Any, thing: Any) -> Any:
    """The same tuples, lists, dicts and slices, with `change` of each leaf."""
    kind = type(thing)
    if kind in _LEAVES:
        return change(thing)
    if kind is tuple or kind is list:
        return kind([mapped(change, item) for item in thing])
    if kind is dict:
        return {key: mapped(change, value) for key, value in thing.items()}
    if kind is slice:
        return slice(change(thing.start), change(thing.stop), change(thing.step))
    if is_named_tuple(thing):
        return kind._make(mapped(change, item) for item in thing)
    return change(thing)
