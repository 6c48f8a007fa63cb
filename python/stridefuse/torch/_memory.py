"""How a tensor's memory becomes an input of a program.

Programs read elements only at multiples of their size. A checkpoint that is mapped from a file often
has its weights elsewhere. Such a tensor goes in as its bytes, on a last axis of their own, and the
kernels join them. Nothing is copied or moved, so a call sees every write to that memory.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.dlpack import to_dlpack

from .._tracing import complex_numbers, ops
from .._tracing.numbers import Size
from .._tracing.trace import Trace, Value
from ._casts import DTYPES


class Form(NamedTuple):
    """What a program depends on of a tensor's memory. PyTorch's guards do not pin all of it."""

    dtype: Any
    """It may not be the example's: the mask of dropout on an empty batch is of floats."""
    is_misaligned: bool


def stored(tensor: Any) -> Any:
    """A tensor whose memory holds its values. A negated or conjugated view's does not, and a ZeroTensor has none."""
    is_lazy = tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor()
    return tensor.clone() if is_lazy else tensor


def as_real(tensor: Any) -> Any:
    """A complex tensor is floats to a program, with a last axis of 2."""
    return torch.view_as_real(tensor) if tensor.dtype.is_complex else tensor


def form_of(tensor: Any) -> Form:
    return Form(tensor.dtype, tensor.data_ptr() % tensor.itemsize != 0)


def lend(tensor: Any, form: Form) -> Any:
    """The array for the input that `declare` has made."""
    tensor = as_real(tensor)
    return to_dlpack(tensor.unsqueeze(-1).view(torch.uint8) if form.is_misaligned else tensor)


def declare(trace: Trace, source: Any, name: str, form: Form, shape: Sequence[Size]) -> Value:
    """Adds an input, and returns the tensor's value."""
    if form.dtype.is_complex:
        pairs = declare(trace, source, name, form._replace(dtype=form.dtype.to_real()), [*shape, 2])
        return complex_numbers.from_pairs(pairs)
    dtype = DTYPES[form.dtype]
    if form.is_misaligned:
        as_bytes = trace.argument(source, name, "u8", [*shape, form.dtype.itemsize])
        return ops.join_bytes(as_bytes, dtype)
    # Bools go in as bytes, since one from `torch.empty` may hold any.
    return ops.cast(trace.argument(source, name, "u8" if dtype == "bool" else dtype, shape), dtype)
