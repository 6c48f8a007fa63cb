"""What all calls of one function share."""

import os
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from .. import _native
from .stops import Refusal

_VARIES: Any = object()
_MOST_VALUES = 16
_UNROLLING_CREDIT = 700_000
_MOST_NUMBERS = 1 << 16
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_NEVER_INTERPRETED = frozenset(
    ["numpy", "scipy", "pandas", "xarray", "sklearn", "skimage", "matplotlib", "torch", "jax"]
    + ["numba", "numexpr", "dask", "stridefuse"]
)
"""Their Python soon leads to compiled code, and their own names say more in `explain`."""
_INTERPRETED_STANDARD_MODULES = frozenset(["dataclasses", "functools"])
"""They only pass objects on, to the user's code."""


@dataclass(eq=False)
class Job:
    function: Any
    programs: _native.Programs
    is_strict: bool
    has_out: bool
    """Whether the function has a parameter `out` of its own."""
    traces: int = 0
    unrolling_credit: float = _UNROLLING_CREDIT
    """What traces of long loops may still cost. Each new shape of the arguments needs its own."""
    live_threads: set[int] = field(default_factory=set)
    """Those on which a live call of it is under way."""
    _values_seen: dict[object, set[str]] = field(default_factory=dict)
    _first_numbers: dict[object, Any] = field(default_factory=dict)

    def is_in_a_deep_recursion(self) -> bool:
        """Whether native code has called it from within itself. Interpreting takes much of the stack."""
        return not self.is_strict and threading.get_ident() in self.live_threads

    def varies(self, where: object, number: Any) -> bool:
        """Whether there has ever been another number in this place.

        Until then it is a literal, which makes better kernels. From then on it is an input.
        """
        if len(self._first_numbers) > _MOST_NUMBERS:
            self._first_numbers.clear()
        first = self._first_numbers.setdefault(where, number)
        if first is not number and (type(first) is not type(number) or first != number):
            self._first_numbers[where] = _VARIES
            return True
        return False

    def keeps_changing(self, where: object, value: Any) -> bool:
        """Whether so many values have been here that a replay for each is not worth making."""
        if len(self._values_seen) > _MOST_NUMBERS:
            self._values_seen.clear()
        seen = self._values_seen.setdefault(where, set())
        if len(seen) <= _MOST_VALUES:
            seen.add(repr(value))
        return len(seen) > _MOST_VALUES

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Around a call that may trace."""
        compiled = self.programs.compiled
        try:
            yield
        except Refusal as refusal:
            raise refusal.as_error() from None
        finally:
            self.traces += self.programs.compiled > compiled

    def is_users(self, filename: str, namespace: dict[str, Any]) -> bool:
        """Whether code is in no installed library, or in the same one as the function."""
        package = _package(namespace.get("__name__"))
        is_in_a_library = _is_installed(filename) or _is_standard(filename)
        return not is_in_a_library or package == _package(
            getattr(self.function, "__module__", None)
        )

    def is_readable(self, function: Any) -> bool:
        """Whether to interpret it. The user's code may be a formula, and so may a small library's."""
        filename = function.__code__.co_filename
        package = _package(function.__globals__.get("__name__"))
        if function is self.function:
            return True
        if package in _NEVER_INTERPRETED:
            return False
        return package in _INTERPRETED_STANDARD_MODULES or not _is_standard(filename)


def _package(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def _is_standard(filename: str) -> bool:
    return filename.startswith((_STANDARD_LIBRARY, "<frozen ")) and not _is_installed(filename)


@cache
def _is_installed(filename: str) -> bool:
    return any(folder in _PACKAGE_FOLDERS for folder in filename.split(os.sep))
