"""Real frames that pass for interpreted ones, for tracebacks, warnings and code that reads its caller."""

import inspect
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from sys import _getframe
from types import FunctionType, TracebackType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .frame import Frame

_PACKAGE = str(Path(__file__).parent.parent) + os.sep
_CALLER = compile("'callee'.__call__()", __file__, "eval")
# Each entry of this line table covers eight units, and stays on the first line with no columns.
_CALLER = _CALLER.replace(co_linetable=b"\xef\x00" * (len(_CALLER.co_code) // 16 + 1))
# A function's `f_locals` is a copy of its variables, which numexpr relies on when it clears that.
_CALLER = _CALLER.replace(co_flags=inspect.CO_OPTIMIZED | inspect.CO_NEWLOCALS)


def call_from(frame: "Frame", callee: Callable[[], Any]) -> Any:
    """The caller that `callee` sees has the frame's file, line, name and variables."""
    code = frame.code.code
    variables = frame.named_variables()
    caller = _CALLER.replace(
        co_argcount=len(variables),
        co_nlocals=len(variables),
        co_varnames=tuple(variables),
        co_consts=(callee,),
        co_filename=code.co_filename,
        co_firstlineno=frame.instruction.line,
        co_name=code.co_name,
        co_qualname=code.co_qualname,
    )
    return FunctionType(caller, frame.namespace)(*variables.values())


def add_to_traceback(error: BaseException, frame: "Frame") -> None:
    """Puts the frame in place of the interpreter's own, as the error passes through it."""
    rest = without_own_frames(error.__traceback__)
    is_there = rest is not None and rest.tb_frame.f_code.co_code == _CALLER.co_code
    if is_there and rest and rest.tb_lineno == frame.instruction.line:
        error.__traceback__ = rest
        return
    real = call_from(frame, partial(_getframe))
    error.__traceback__ = TracebackType(rest, real, 0, frame.instruction.line)


def without_own_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Skips those of this package at its start."""
    while traceback and traceback.tb_frame.f_code.co_filename.startswith(_PACKAGE):
        traceback = traceback.tb_next
    return traceback
