"""`np.errstate`. Kernels raise nothing for an overflow or an invalid value, so only NumPy can honour one that does."""

import contextvars
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .things import DECLINED, Transient
from .tracer import Tracer, handles

_QUIET = frozenset(["ignore", "warn"])


def _find_variable() -> contextvars.ContextVar[Any]:
    with np.errstate(all="ignore"):
        (variable,) = contextvars.copy_context()
    return variable


current_state = contextvars.Context().run(_find_variable).get
"""NumPy keeps its state in a context variable, and puts another object there for each change."""


def is_quiet() -> bool:
    return _QUIET.issuperset(np.geterr().values())


def _is_loud() -> bool:
    return not is_quiet()


def guard(tracer: Tracer) -> None:
    steps = tracer.tape.steps
    state = steps.call(current_state, [])
    steps.check_is(state, current_state(), is_quiet if is_quiet() else _is_loud)


def without_warnings() -> AbstractContextManager[Any]:
    """For a trace, which computes with scalars but enters no `np.errstate` of the code's."""
    return np.errstate(all="ignore") if is_quiet() else nullcontext()


class _QuietBlock(Transient):
    """A `with np.errstate(..)` that raises nothing, within one stretch. It would change only warnings."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_error: object) -> None:
        pass


@handles(np.errstate)
def _errstate(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    raises = not all(type(mode) is str and mode in _QUIET for mode in kwargs.values())
    if args or raises or not is_quiet():
        return DECLINED
    # This checks the keywords.
    function(**kwargs)
    return _QuietBlock(tracer.step)


@handles(_QuietBlock.__enter__, _QuietBlock.__exit__)
def _enter_or_exit(tracer: Tracer, method: Any, _args: list[Any], _kwargs: dict[str, Any]) -> None:
    tracer.tape.quiet_blocks += 1 if method is _QuietBlock.__enter__ else -1
