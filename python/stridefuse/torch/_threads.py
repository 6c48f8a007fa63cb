"""Programs run on PyTorch's own threads where they can, and else on as many of rayon's."""

from functools import cache

import torch

from .. import _native

_openmp = cache(_native.OpenMp.of_pytorch)


def programs() -> _native.Programs:
    """OpenMP is asked for the threads at each call, so with it one program serves any number."""
    return _programs(0 if _openmp() else torch.get_num_threads())


@cache
def _programs(threads: int) -> _native.Programs:
    return _native.Programs("auto", threads, _openmp())
