"""Lends the arrays of each library to the native module, and makes new ones of the same kind."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _dtypes, _native
from ._errors import BadTypeError, BadValueError, Error

_DLPACK_CPUS = (1, 3, 11)


class Loan(NamedTuple):
    """An array as the native module takes it. Strides count elements."""

    memory: Any
    dtype: str
    shape: list[int]
    strides: list[int]


def is_array(thing: object) -> bool:
    """NumPy's scalars are numbers, though they have DLPack too in its later versions."""
    return hasattr(type(thing), "__dlpack__") and not issubclass(type(thing), np.generic)


def _is_torch(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def lend(array: Any, name: str, *, to_write: bool = False) -> Loan:
    """Copies only a NumPy array that is misaligned or byte-swapped, and only to read it."""
    try:
        memory = _export(array, to_write)
        return Loan(memory, *_native.describe(memory))
    except Error as error:
        raise type(error)(f"`{name}`: {error}") from None


def as_numpy(array: Any, name: str, *, to_write: bool = False) -> Any:
    """The same memory, as a NumPy array."""
    if isinstance(array, np.ndarray) and not to_write:
        return array
    if _is_torch(array) and (array.is_neg() or type(array).__name__ not in ("Tensor", "Parameter")):
        raise BadValueError(
            f"`{name}`: expected a plain tensor, found a negated view or a subclass"
        )
    loan = lend(array, name, to_write=to_write)
    if isinstance(array, np.ndarray):
        return array
    view = _native.view_in_numpy(loan.memory, _dtypes.to_numpy(loan.dtype))
    if not _is_torch(array) and "dltensor_versioned" not in repr(loan.memory):
        # Before 1.0, DLPack could not say that an array is read-only.
        view.flags.writeable = False
    return view


def mark_written(array: Any) -> None:
    """Lets autograd notice that a tensor which it has saved is no longer the same."""
    if _is_torch(array):
        sys.modules["torch"].autograd.graph.increment_version(array)


def _export(array: Any, to_write: bool) -> Any:
    if isinstance(array, np.ndarray):
        if isinstance(array, np.matrix) or hasattr(array, "mask"):
            raise BadTypeError(f"expected a plain array, found a {type(array).__name__}")
        is_usable = to_write or (array.flags.aligned and array.dtype.isnative)
        return array if is_usable else array.astype(array.dtype.newbyteorder("="))
    if _is_torch(array):
        return _export_torch(array, to_write)
    if not is_array(array):
        raise BadTypeError(f"expected an array, found {type(array).__name__}")
    if (device := array.__dlpack_device__())[0] not in _DLPACK_CPUS:
        raise BadValueError(f"expected an array on the CPU, found one on DLPack's device {device}")
    try:
        capsule = array.__dlpack__(max_version=(1, 0))
    except TypeError:
        # That is how the protocol tells an older producer.
        capsule = array.__dlpack__()
    if to_write and "dltensor_versioned" not in repr(capsule):
        raise BadValueError("expected an array to write to, found one that may be read-only")
    return capsule


def _export_torch(tensor: Any, to_write: bool) -> Any:
    torch = sys.modules["torch"]
    if not tensor.is_cpu or tensor.layout != torch.strided:
        found = f"a {tensor.layout} one on the device {tensor.device}"
        raise BadValueError(f"expected a strided tensor on the CPU, found {found}")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise BadValueError(
            "expected a tensor that needs no gradient, as autograd would not see this call; "
            'use `detach`, `torch.no_grad` or `torch.compile(backend="stridefuse")`'
        )
    if to_write:
        if tensor.is_neg():
            raise BadValueError("expected a tensor to write to, found a negated view")
        mark_written(tensor)
    return torch.utils.dlpack.to_dlpack(tensor.resolve_neg())


def order_for(shape: Sequence[int], loans: Iterable[Loan]) -> list[int]:
    """The axes of a result from the slowest: as in the first input of its shape, which NumPy does too."""
    for loan in loans:
        if loan.shape == shape and 0 not in loan.strides:
            return sorted(range(len(shape)), key=lambda axis: -abs(loan.strides[axis]))
    return list(range(len(shape)))


class Kind:
    """The library that results belong to: that of the first array that is not NumPy's."""

    def __init__(self, arrays: Iterable[Any]) -> None:
        foreign: Any = next((array for array in arrays if not isinstance(array, np.ndarray)), None)
        self._torch = sys.modules["torch"] if _is_torch(foreign) else None
        self._other = None
        if not self._torch and hasattr(foreign, "__array_namespace__"):
            self._other = foreign.__array_namespace__()
        self.is_numpy = not (self._torch or self._other)

    def empty(self, dtype: str, shape: Sequence[int], order: Sequence[int]) -> Any:
        """An array to write to, for `finish` to hand over."""
        strides, stride = [0] * len(shape), 1
        for axis in reversed(order):
            strides[axis], stride = stride, stride * max(shape[axis], 1)
        if self._torch:
            library_dtype = getattr(self._torch, _dtypes.LONG_NAMES[dtype])
            return self._torch.empty_strided(shape, strides, dtype=library_dtype, device="cpu")
        library_dtype = _dtypes.to_numpy(dtype)
        if library_dtype.names:
            raise BadTypeError(
                f"a NumPy array of {library_dtype.names[0]} needs the package ml_dtypes"
            )
        return np.ndarray(
            shape, library_dtype, strides=[stride * library_dtype.itemsize for stride in strides]
        )

    def from_numpy(self, array: Any) -> Any:
        """An array or a scalar, on the same memory if the library can have it there."""
        if self.is_numpy:
            return array
        array = np.asarray(array)
        if self._other:
            return self._other.asarray(array)
        assert self._torch
        if min(array.strides, default=0) < 0 or not array.flags.writeable:
            array = array.copy()
        if array.dtype.kind == "c":
            return self._torch.from_numpy(array)
        dtype = getattr(self._torch, _dtypes.LONG_NAMES[_dtypes.from_numpy(array.dtype)])
        return self._torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)

    def finish(self, array: Any) -> Any:
        return self._other.asarray(array) if self._other else array
