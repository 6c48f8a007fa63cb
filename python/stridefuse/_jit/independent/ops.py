"""What NumPy does in each round, done once on the stacks of all rounds."""

import math
import operator
from types import MethodType
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..._numpy.registry import with_methods
from ..._tracing.numbers import fixed
from ..arrays import IN_PLACE, OPERATORS
from ..things import ARRAYS, is_number, is_plain
from .stacks import Dependent, Record, Stack, aligned, in_order, require


def _ways(*names: str) -> dict[int, Any]:
    """By the `id` of each function and method of these names, the function."""
    return {id(way): getattr(np, name) for name in names for way in with_methods(name)}


_OVER_AXES = _ways("sum", "prod", "mean", "var", "std", "max", "min", "amax", "amin", "any", "all")
_OVER_ONE_AXIS = _ways("argmax", "argmin")
_ELEMENTWISE = _ways("where", "clip")
_RESHAPES = _ways("reshape", "ravel")
_DOTS = _ways("dot")
_KNOWN = _OVER_AXES | _OVER_ONE_AXIS | _ELEMENTWISE | _RESHAPES | _DOTS
_PLAIN_OPERATORS = {ufunc: way for way, ufunc in OPERATORS.items() if way not in IN_PLACE}
_MOST_MULTIPLIED = 1 << 24
"""The elements of a stack in a product, which may have to be in memory all at once."""


def apply(record: Record, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Stack:
    """A call with stacks among its `args`."""
    require(is_plain(kwargs))
    if id(function) in _OVER_AXES or id(function) in _OVER_ONE_AXIS:
        require(type(args[0]) is Stack and is_plain(args[1:]))
        return _reduce(record, function, args[0], *fixed(args[1:]), **fixed(kwargs))
    require(not kwargs)
    if id(function) in _RESHAPES:
        require(type(args[0]) is Stack and is_plain(args[1:]))
        return _reshape(record, function, args[0], fixed(args[1:]))
    require(all(type(arg) in (Stack, *ARRAYS) or is_number(arg) for arg in args))
    if function in (operator.matmul, np.matmul) or id(function) in _DOTS:
        require(id(function) not in _DOTS or all(_ndim(arg) <= 2 for arg in args))
        return _matmul(record, *args)
    if type(function) is np.ufunc:
        require(function.signature is None and function.nout == 1 and len(args) == function.nin)
    elif id(function) in _ELEMENTWISE:
        require(len(args) == 3)
        function = _ELEMENTWISE[id(function)]
    else:
        require(function in OPERATORS and function not in IN_PLACE and function is not divmod)
    result = _broadcasting(record, function, args)
    # There NumPy gives an array with no axis, and no scalar.
    require(function is not np.where or result.ndim)
    return result


def without_assignment(function: Any) -> Any:
    """The operator `+` for `+=`."""
    return _PLAIN_OPERATORS[IN_PLACE[function]]


def attribute(record: Record, stack: Stack, name: str) -> Any:
    if name in ("shape", "ndim"):
        return getattr(stack, name)
    if name == "size":
        return math.prod(stack.shape)
    if name == "dtype":
        return stack.array.dtype
    if name == "T":
        outer = len(stack.loops)
        order = [*range(outer), *reversed(range(outer, stack.array.ndim))]
        return Stack(record(np.transpose, stack.array, order), stack.loops, stack.viewed)
    method = getattr(np.ndarray, name, None)
    if id(method) not in _KNOWN:
        raise Dependent
    return MethodType(method, stack)  # type: ignore[arg-type]


def _ndim(operand: Any) -> int:
    return 0 if is_number(operand) else int(operand.ndim)


def _broadcasting(record: Record, function: Any, args: list[Any]) -> Stack:
    loops = in_order(loop for arg in args if type(arg) is Stack for loop in arg.loops)
    ndim = max(map(_ndim, args))
    arrays = [aligned(record, arg, loops, ndim) if type(arg) is Stack else arg for arg in args]
    return Stack(record(function, *arrays), loops)


def _reduce(record: Record, function: Any, x: Stack, axis: Any = None, **options: Any) -> Stack:
    require(x.ndim and options.keys() <= {"dtype", "keepdims", "ddof"})
    own_axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    axes: Any = tuple(len(x.loops) + own for own in own_axes)
    require(type(axis) is not list)
    if id(function) in _OVER_ONE_AXIS:
        require(len(axes) == 1 and type(axis) is not tuple)
        axes = axes[0]
    return Stack(record(_KNOWN[id(function)], x.array, axis=axes, **options), x.loops)


def _reshape(record: Record, function: Any, x: Stack, sizes: list[Any]) -> Stack:
    # NumPy checks the arguments, on an array that has no memory.
    shape = function(np.broadcast_to(False, x.shape), *sizes).shape
    require(x.ndim and shape and not any(type(size) is str for size in sizes))
    array = record(np.reshape, x.array, (*x.array.shape[: len(x.loops)], *shape))
    return Stack(array, x.loops, x.viewed)


def _matmul(record: Record, a: Any, b: Any) -> Stack:
    """A vector becomes a matrix for it, and the rounds are a batch."""
    require(_ndim(a) and _ndim(b))
    require(all(x.array.size <= _MOST_MULTIPLIED for x in (a, b) if type(x) is Stack))

    def view(x: Any, key: tuple[Any, ...]) -> Any:
        if type(x) is Stack:
            return Stack(record(operator.getitem, x.array, key), x.loops)
        return record(operator.getitem, x, key)

    left = view(a, (..., None, slice(None))) if a.ndim == 1 else a
    right = view(b, (..., None)) if b.ndim == 1 else b
    product = _broadcasting(record, np.matmul, [left, right])
    kept = [0 if x.ndim == 1 else slice(None) for x in (a, b)]
    return view(product, (..., *kept))  # type: ignore[no-any-return]
