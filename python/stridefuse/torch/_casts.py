"""Conversions between dtypes as ATen makes them, of tensors and of Python numbers."""

import math
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from .. import _dtypes
from .._tracing import ops
from .._tracing.trace import Value

_NAMES = _dtypes.LONG_NAMES | _dtypes.COMPLEX_NAMES
TORCH_DTYPES = {short: getattr(torch, long) for short, long in _NAMES.items()}
DTYPES = {dtype: short for short, dtype in TORCH_DTYPES.items()}
_GREATEST_F8E4M3 = 448.0


def convert(x: Value, dtype: str) -> Value:
    """`x.to(dtype)`."""
    if x.dtype == dtype:
        return x
    if dtype == "f8e4m3":
        # This dtype has no infinity. ATen saturates, where the op `cast` gives NaN.
        x = x if x.dtype == "f64" else ops.cast(x, "f32")
        x = ops.apply("clamp", x, -_GREATEST_F8E4M3, _GREATEST_F8E4M3)
    elif dtype == "bf16" and not _dtypes.is_float(x.dtype):
        # ATen rounds an integer twice.
        x = ops.cast(x, "f32")
    return ops.cast(x, dtype)


def convert_number(number: Any, dtype: str) -> Any:
    """What a tensor of this dtype holds for the number: 0.3 is 0.30078125 in bf16, and -1 is 255 in u8."""
    widest = torch.float64 if type(number) is float else torch.int64
    # While a graph is compiled, new tensors have no data by default.
    with _disable_current_modes():
        return torch.tensor(number, dtype=widest, device="cpu").to(TORCH_DTYPES[dtype]).item()


def is_in_range(number: Any, dtype: str) -> bool:
    """Infinities and NaN are in the range of floats, and everything is in that of bools."""
    if dtype == "bool":
        return True
    if _dtypes.is_float(dtype):
        return not math.isfinite(number) or bool(
            abs(number) <= torch.finfo(TORCH_DTYPES[dtype]).max
        )
    limits = torch.iinfo(TORCH_DTYPES[dtype])
    return bool(limits.min <= number <= limits.max)
