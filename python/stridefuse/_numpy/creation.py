"""NumPy's functions that make, copy and convert arrays."""

from functools import partial
from typing import Any

import numpy as np

from .. import _dtypes
from .._tracing import ops
from .._tracing.trace import Trace, Value
from .operands import as_value
from .registry import in_c_order, traces
from .shapes import sizes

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


traces(np.copy, np.ndarray.copy, np.generic.copy)(lambda _, a, order=None: a)
traces(np.ndarray.__copy__, np.ndarray.conj, np.ndarray.conjugate, np.real)(lambda _, a: a)
for _type in SCALAR_TYPES:
    traces(_type)(partial(convert, dtype=_type))


@traces(np.full, model=in_c_order)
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


def _filled(number: float, trace: Trace, shape: Any, dtype: Any = None) -> Value:
    return full(trace, shape, number, dtype)


def _filled_like(number: float, trace: Trace, a: Value, *args: Any, **kwargs: Any) -> Value:
    return full_like(trace, a, number, *args, **kwargs)


traces(np.zeros, np.empty, model=in_c_order)(partial(_filled, 0.0))
traces(np.ones, model=in_c_order)(partial(_filled, 1.0))
traces(np.zeros_like, np.empty_like)(partial(_filled_like, 0.0))
traces(np.ones_like)(partial(_filled_like, 1.0))
