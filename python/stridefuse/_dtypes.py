"""Dtypes go by their names in `.sf` files. This has NumPy's and PyTorch's names for them."""

import importlib
from functools import cache
from typing import Any

import numpy as np

from ._errors import BadTypeError

LONG_NAMES = {
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "bool": "bool",
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
}
COMPLEX_NAMES = {"c64": "complex64", "c128": "complex128"}
PART_DTYPES = {"c64": "f32", "c128": "f64"}
"""Only a trace has complex values. The compiler gets their parts."""
_SHORT_NAMES = {long: short for short, long in (LONG_NAMES | COMPLEX_NAMES).items()}
NOT_IN_NUMPY = {"bf16": 2, "f8e4m3": 1, "f8e5m2": 1}
"""With their sizes. The package ml_dtypes adds them."""
HALVES = ("f16", "bf16")


def is_float(dtype: str) -> bool:
    return dtype[0] == "f" or dtype == "bf16"


@cache
def to_numpy(dtype: str) -> Any:
    """Without ml_dtypes, one of its dtypes is a record that has only the name and the size."""
    name = COMPLEX_NAMES.get(dtype) or LONG_NAMES[dtype]
    if dtype not in NOT_IN_NUMPY:
        return np.dtype(name)
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError:
        return np.dtype([(name, f"V{NOT_IN_NUMPY[dtype]}")])


def is_added(dtype: Any) -> bool:
    """Whether it is one of `NOT_IN_NUMPY`, as `to_numpy` gives it."""
    name = dtype.names[0] if dtype.names else dtype.name
    return _SHORT_NAMES.get(name) in NOT_IN_NUMPY and dtype == to_numpy(_SHORT_NAMES[name])


def from_numpy(like: Any) -> str:
    return _short_name(np.dtype(like))


@cache
def _short_name(dtype: Any) -> str:
    name = dtype.names[0] if dtype.names and dtype.kind == "V" else dtype.name
    if name not in _SHORT_NAMES or not dtype.isnative:
        raise BadTypeError(f"expected floats, integers or bools of at most 64 bits, found {dtype}")
    return _SHORT_NAMES[name]
