"""Keeps NumPy's scalars from warning within a `with np.errstate(..)`, which a replay does not enter."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from .._tracing.numbers import Symbol, Tape, now

_MODULES_WITHOUT_NUMPY = ("_operator", "builtins", "math")


class SilencingTape(Tape):
    quiet_blocks = 0
    """How many such blocks the traced code is within."""

    def apply(self, function: Callable[..., Any], args: Sequence[Any]) -> Symbol:
        if self.quiet_blocks and _may_warn(function, args):
            function = _silenced(function)
        return super().apply(function, args)


def _may_warn(function: Callable[..., Any], args: Sequence[Any]) -> bool:
    has_scalars = any(isinstance(now(arg), np.generic) for arg in args)
    return has_scalars or getattr(function, "__module__", None) not in _MODULES_WITHOUT_NUMPY


@lru_cache(maxsize=256)
def _silenced(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same object each time, as the tape tells equal steps by their function."""
    silenced: Callable[..., Any] = np.errstate(all="ignore")(function)
    return silenced
