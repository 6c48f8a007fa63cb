"""NumPy's rules for dtypes, which NumPy itself is asked for.

An operand is a `Value`, a number or a symbol. Python's own numbers are weak: they take the dtype beside them.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from .. import _dtypes
from .._tracing import ops
from .._tracing.numbers import NUMBERS, Symbol, fixed, now
from .._tracing.trace import Trace, Value
from .registry import Unsupported

_WEAK_TYPES = (int, float, complex)


def as_operand(trace: Trace, thing: Any, dtype: str | None = None) -> Any:
    """A list becomes a value as `np.array` makes it."""
    if type(thing) is Value or isinstance(thing, NUMBERS):
        return thing
    if not isinstance(thing, list | tuple | range):
        raise Unsupported(f"an operand of the type {type(thing).__name__}")
    if not _changes(thing):
        return trace.constant(np.array(fixed(thing), dtype and _dtypes.to_numpy(dtype)))
    parts = promote(trace, [as_value(trace, part, dtype) for part in thing])
    return ops.concat([ops.unsqueeze(part, 0) for part in parts], 0)


def _changes(thing: Any) -> bool:
    """Whether it may be another in the next replay."""
    if isinstance(thing, list | tuple):
        return any(map(_changes, thing))
    return type(thing) is Value or (type(thing) is Symbol and thing.tape is not None)


def as_value(trace: Trace, thing: Any, dtype: str | None = None) -> Value:
    """In its own dtype, or in that one."""
    operand = thing if type(thing) is Value else as_operand(trace, thing, dtype)
    if type(operand) is Value:
        return ops.cast(operand, dtype or operand.dtype)
    if dtype and is_weak(operand):
        return trace.number(operand, dtype)
    its_dtype = _dtypes.from_numpy(type(now(operand)))
    return ops.cast(trace.number(operand, its_dtype), dtype or its_dtype)


def shape_of(thing: Any) -> tuple[int, ...]:
    """Of an array, a scalar, or nested sequences of them."""
    if isinstance(thing, list | tuple | range):
        return (len(thing), *shape_of(thing[0])) if thing else (0,)
    return thing.shape if isinstance(thing, np.ndarray) else ()


def is_weak(operand: Any) -> bool:
    return type(now(operand)) in _WEAK_TYPES


def kind_of(operand: Any) -> Any:
    """The name of a value's dtype, and the type of a number."""
    return operand.dtype if type(operand) is Value else type(now(operand))


def stand_in(operand: Any) -> Any:
    return stand_in_for(kind_of(operand))


@cache
def stand_in_for(kind: Any) -> Any:
    """A NumPy dtype, or the type of a weak number. f16 stands in for bf16, which NumPy does not have."""
    if not isinstance(kind, str):
        return kind if kind in _WEAK_TYPES else np.dtype(kind)
    if kind in ("f8e4m3", "f8e5m2"):
        raise Unsupported(f"arithmetic on {kind}", "use `astype` first")
    return _dtypes.to_numpy("f16" if kind == "bf16" else kind)


def restored(dtype: Any, kinds: Sequence[Any]) -> str:
    """The dtype that NumPy's answer for the stand-ins of these kinds stands for."""
    name = _dtypes.from_numpy(dtype)
    if name == "f16" and "bf16" in kinds:
        return "f32" if "f16" in kinds else "bf16"
    return name


def promote(trace: Trace, things: Iterable[Any]) -> list[Value]:
    operands = [as_operand(trace, thing) for thing in things]
    kinds = [kind() if isinstance(kind, type) else kind for kind in map(stand_in, operands)]
    dtype = restored(np.result_type(*kinds), list(map(kind_of, operands)))
    return [as_value(trace, operand, dtype) for operand in operands]


def dtype_from(function: Callable[..., Any], x: Value, dtype: Any = None) -> str:
    """What a function of one array gives for `x`, unless the user has asked for a `dtype`."""
    if dtype is not None:
        return _dtypes.from_numpy(dtype)
    return restored(function(np.ones(1, stand_in(x))).dtype, [x.dtype])
