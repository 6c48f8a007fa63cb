"""The NumPy functions that can be fused."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._tracing.numbers import fixed

_Rule = TypeVar("_Rule", bound=Callable[..., Any])


class Unsupported(Exception):
    """No op does `what`. The `advice` says how to avoid it."""

    def __init__(self, what: str, advice: str = "") -> None:
        self.what = what
        self.advice = advice


def always(*_args: Any, **_kwargs: Any) -> bool:
    return True


def never(*_args: Any, **_kwargs: Any) -> bool:
    return False


class Search(NamedTuple):
    table: Any
    keys: Any


class Rule(NamedTuple):
    """How to fuse a function."""

    apply: Callable[..., Any]
    """It gets the trace, and then NumPy's arguments with values for the arrays."""
    is_view: Callable[..., bool] = never
    """For the real arguments: whether NumPy's result shares the memory of the first."""
    model: Callable[..., Any] | None = None
    """Run on miniatures of the arrays, it shows the type and the layout of NumPy's result.

    By default it is the function itself.
    """
    checks_indices: bool = False
    """Whether it fails on some values of its operands."""
    takes_complex: bool = False
    """Whether it is right for complex numbers. Views are."""
    search: Callable[..., Search] | None = None
    """For the real arguments of a function that searches a sorted table."""
    why_numpy: Callable[..., str | None] = lambda *_args, **_kwargs: None
    """Why NumPy had better do this call, unless the user wants all of it fused."""


RULES: dict[Any, Rule] = {}


def traces(*functions: Any, **options: Any) -> Callable[[_Rule], _Rule]:
    """The `options` are fields of `Rule`."""

    def register(rule: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(functions, Rule(rule, **options)))
        return rule

    return register


def with_methods(name: str) -> list[Any]:
    """The function of this name, and the methods of arrays and of scalars."""
    return [getattr(owner, name) for owner in (np, np.ndarray, np.generic) if hasattr(owner, name)]


def one_axis(axis: Any, rank: int) -> int:
    return int(normalize_axis_index(fixed(axis), rank))


def some_axes(axis: Any, rank: int) -> list[int]:
    """All of them for `None`."""
    return list(range(rank) if axis is None else normalize_axis_tuple(fixed(axis), rank))
