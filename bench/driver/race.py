"""For scripts that time stridefuse and its peers in one process: a fair start, and taking turns."""

import ctypes
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

Call = Callable[[], Any]

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# These can hold OpenBLAS to an old, slow kernel.
UNWANTED_VARIABLES = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}
# Parameters of glibc's `mallopt`.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4
FEWEST_TURNS = 3


def start(threads: int) -> None:
    """Pins the process to `threads` cores. Call it before NumPy is imported.

    If the environment is not as the peers need it, the script starts again with one that is.
    """
    environment = {key: value for key, value in os.environ.items() if key not in UNWANTED_VARIABLES}
    environment |= dict.fromkeys(THREAD_VARIABLES, str(threads))
    if environment != dict(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.argv], environment)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-threads:])
    # Keep freed memory mapped, so that sides which allocate pay no page faults.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_MAX, 0)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def seconds(call: Call) -> float:
    begun = time.perf_counter()
    call()
    return time.perf_counter() - begun


def race(sides: Mapping[str, Call], duration: float) -> dict[str, float]:
    """The least seconds of each side. Each runs twice in its turn, so that it is warm."""
    least = dict.fromkeys(sides, float("inf"))
    end = time.perf_counter() + duration
    turns = 0
    while turns < FEWEST_TURNS or time.perf_counter() < end:
        for name, call in sides.items():
            least[name] = min(least[name], seconds(call), seconds(call))
        turns += 1
    return least
