"""Times PyTorch's eager ops for the benchmark, which starts this script.

A request is a line `name length calls`, then two operands of `length` float32 each. The answer is a
line with the nanoseconds of the fastest of `calls` calls.
"""

import sys
from collections.abc import Callable
from functools import partial
from time import perf_counter_ns

import torch
from torch.nn import functional

OPS: dict[str, Callable[..., torch.Tensor]] = {
    "recip": torch.reciprocal,
    # `functional.silu` takes no `out`.
    "silu": torch._C._nn.silu,  # type: ignore[attr-defined, unused-ignore]
    "softplus": functional.softplus,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
}


def nanoseconds(call: Callable[[], torch.Tensor]) -> int:
    start = perf_counter_ns()
    call()
    return perf_counter_ns() - start


def main() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    while request := sys.stdin.buffer.readline():
        name, length, calls = request.decode().split()
        data = bytearray(sys.stdin.buffer.read(8 * int(length)))
        a, b = torch.frombuffer(data, dtype=torch.float32).clone().chunk(2)
        operands = (a, b) if name in ("pow", "atan2") else (a,)
        call = partial(OPS.get(name) or getattr(torch, name), *operands, out=torch.empty_like(a))
        print(min(nanoseconds(call) for _ in range(int(calls))), flush=True)


if __name__ == "__main__":
    main()
