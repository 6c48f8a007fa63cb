"""NumPy's functions that make, copy and convert arrays."""

from functools import partial
from typing import Any

import numpy as np

from .. import _dtypes
from .._tracing import ops
from .._tracing.trace import Trace, Value
from .operands import as_value
from .registry import traces
from .shapes import sizes, small

SCALAR_TYPES = frozenset(np.dtype(code).type for code in "?bBhHiIlLqQefd")
"""NumPy's types for the dtypes that ops have."""


def _as_dtype(trace: Trace, thing: Any, dtype: Any) -> Value:
    return as_value(trace, thing, None if dtype is None else _dtypes.from_numpy(dtype))


@traces(np.astype, np.ndarray.astype, np.generic.astype)
@traces(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)
def convert(
    trace: Trace, a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None
) -> Value:
    """The model tells the order, and whether NumPy gives the array itself."""
    return _as_dtype(trace, a, dtype)


@traces(np.copy, np.ndarray.copy, np.generic.copy, np.ndarray.__copy__)
@traces(np.ndarray.conj, np.ndarray.conjugate, np.real)
def same_values(_: Trace, a: Value, order: Any = None) -> Value:
    return a


for _type in SCALAR_TYPES:
    traces(_type)(partial(convert, dtype=_type))


def _small_full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    """A miniature would not fit the array that fills it."""
    return np.zeros(small(shape), np.asarray(fill_value).dtype if dtype is None else dtype)


@traces(np.full, model=_small_full)
def full(trace: Trace, shape: Any, fill_value: Any, dtype: Any = None) -> Value:
    return ops.broadcast(_as_dtype(trace, fill_value, dtype), sizes(shape))


@traces(np.full_like)
def full_like(
    trace: Trace,
    a: Value,
    fill_value: Any,
    dtype: Any = None,
    order: Any = None,
    *,
    shape: Any = None,
) -> Value:
    filling = _as_dtype(trace, fill_value, _dtypes.to_numpy(a.dtype) if dtype is None else dtype)
    return ops.broadcast(filling, a.shape if shape is None else sizes(shape))


def _filled(number: float, trace: Trace, shape: Any, dtype: Any = None, order: Any = None) -> Value:
    return full(trace, shape, number, dtype)


def _small_zeros(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return np.zeros(small(shape), dtype, order)


def _filled_like(
    number: float,
    trace: Trace,
    a: Value,
    dtype: Any = None,
    order: Any = None,
    *,
    shape: Any = None,
) -> Value:
    return full_like(trace, a, number, dtype, order, shape=shape)


traces(np.zeros, np.empty, model=_small_zeros)(partial(_filled, 0.0))
traces(np.ones, model=_small_zeros)(partial(_filled, 1.0))
traces(np.zeros_like, np.empty_like)(partial(_filled_like, 0.0))
traces(np.ones_like)(partial(_filled_like, 1.0))
