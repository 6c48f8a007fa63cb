"""Programs run on PyTorch's own threads where they can, and else on as many of rayon's."""

import ctypes
from functools import cache

import torch

from .. import _native


@cache
def _openmp() -> tuple[int, ...] | None:
    """The entry points of the OpenMP that PyTorch has loaded, if it has one with GCC's interface."""
    library = ctypes.CDLL(torch._C.__file__)
    functions = [getattr(library, name, None) for name in ("GOMP_parallel", "omp_get_max_threads")]
    addresses = tuple(
        ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions if function
    )
    return addresses if len(addresses) == 2 else None


def programs() -> _native.Programs:
    """OpenMP is asked for the threads at each call, so with it one program serves any number."""
    return _programs(0 if _openmp() else torch.get_num_threads())


@cache
def _programs(threads: int) -> _native.Programs:
    return _native.Programs("auto", threads, _openmp())
