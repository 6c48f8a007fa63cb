"""Asks NumPy what a call would give, by running it on arrays of a few elements.

That shows whether it takes the arguments, and the result's type, dtype and order in memory. It also
shows where NumPy gives an operand itself, as `x.astype(x.dtype, copy=False)` does.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._numpy.registry import Unsupported
from .._tracing.numbers import now
from .things import ARRAYS, NUMBER_TYPES, Scalar, leaves, mapped

_LONGEST_AXIS = 3
_LEFT_OUT = ("ddof", "correction")
"""Keywords that change none of that, and that NumPy would warn of on so few elements."""


class Model(NamedTuple):
    """What is known of a result beside its values and its shape."""

    is_scalar: bool = False
    order: Sequence[int] | None = None
    """Its axes from the slowest, unless they are in C order."""
    dtype: Any = None
    rank: int | None = None
    """These two are known if NumPy has been asked."""
    operand: Any = None
    """The operand that is itself the result, if one is."""


def axes_from_slowest(array: Any) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def is_in_c_order(array: Any) -> bool:
    if array.flags.c_contiguous:
        return True
    axes = zip(array.shape, array.strides, strict=True)
    strides = [abs(stride) for size, stride in axes if size > 1]
    return strides == sorted(strides, reverse=True) and 0 not in strides


def dense_strides(shape: Sequence[int], order: Sequence[int] | None, itemsize: int) -> list[int]:
    strides = [0] * len(shape)
    stride = itemsize
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride
        stride *= max(shape[axis], 1)
    return strides


def _miniature(array: Any) -> Any:
    """Zeros, with the same order of axes, and with gaps and repeats where the array has them."""
    # A record stands for a 16-bit float that NumPy does not have.
    dtype = np.dtype("f2") if array.dtype.names else array.dtype
    shape = [min(size, _LONGEST_AXIS) for size in array.shape]
    if array.flags.c_contiguous:
        return np.zeros(shape, dtype).view(type(array))
    order = axes_from_slowest(array)
    spacing = 1 if array.transpose(order).flags.c_contiguous else 2
    strides = dense_strides(shape, order, spacing * dtype.itemsize)
    strides = [stride if real else 0 for stride, real in zip(strides, array.strides, strict=True)]
    memory = np.zeros(spacing * _LONGEST_AXIS**array.ndim, dtype)
    return np.ndarray(shape, dtype, memory, strides=strides).view(type(array))


def model_of(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], *, is_shortened: bool
) -> Model:
    """With `is_shortened`, lists of numbers are cut to the length of the miniatures beside them."""
    originals = {}

    def shrink(thing: Any) -> Any:
        if type(thing) is Scalar:
            return _miniature(thing.array)[()]
        if type(thing) not in ARRAYS:
            return now(thing)
        miniature = _miniature(thing)
        if thing is kwargs.get("where"):
            # A mean of no elements would warn.
            miniature[...] = True
        # A call that would write to an operand fails here, and is left to NumPy.
        miniature.flags.writeable = False
        originals[id(miniature)] = thing
        return miniature

    def shrink_argument(argument: Any) -> Any:
        is_numbers = type(argument) is list and all(type(x) in NUMBER_TYPES for x in argument)
        return mapped(shrink, argument[:_LONGEST_AXIS] if is_numbers and is_shortened else argument)

    small_args = [shrink_argument(arg) for arg in args]
    small_kwargs = {key: shrink_argument(kwargs[key]) for key in kwargs if key not in _LEFT_OUT}
    with np.errstate(all="ignore"):
        result = function(*small_args, **small_kwargs)

    if result is None:
        return Model()
    if id(result) in originals:
        return Model(operand=originals[id(result)])
    has_records = any(array.dtype.names for array in originals.values())
    if isinstance(result, np.generic):
        return Model(is_scalar=True, dtype=None if has_records else result.dtype)
    if type(result) is not np.ndarray:
        raise Unsupported(f"a result of the type {type(result).__name__}")
    for operand in leaves([small_args, small_kwargs]):
        if type(operand) in ARRAYS and np.may_share_memory(operand, result):
            raise Unsupported("a result that is a view of an operand in this case")
    order = None if result.flags.c_contiguous else axes_from_slowest(result)
    return Model(order=order, rank=result.ndim, dtype=None if has_records else result.dtype)
