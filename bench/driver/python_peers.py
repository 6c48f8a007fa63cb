"""The worker for torch, torch.compile, XLA and memcpy. Its argument names the peer."""

import ctypes
import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from .definitions import WORKLOADS, Array, Ops
from .translate import DTYPES, eager_idiom, jax_ops, torch_ops, translate

Call = Callable[[], Any]
# Each input's dtype, and its values as f32. Positions stay f32, which spares the peers a cast.
Inputs = list[tuple[str, Array]]

THREADS = len(os.sched_getaffinity(0))
# A call on this many times fewer elements costs little but its dispatch.
SHRINK = 64
BATCH_SECONDS = 500e-6
FEWEST_BATCHES = 3


def torch_call(workload: str, inputs: Inputs, compiled: bool) -> Call:
    import torch
    import torch.nn.functional as F

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    o = Ops(
        f32=lambda x: x.float(),
        like=lambda x, y: x.to(y.dtype),
        dense=lambda x: x.contiguous(),
        cat=lambda xs: torch.cat(xs, -1),
        stack=lambda xs: torch.stack(xs, -1),
        flip=lambda x: x.flip(-1),
        arange=lambda n: torch.arange(n, dtype=torch.float32),
        row_mean=lambda x: x.mean(-1, keepdim=True),
        softmax=lambda x: x.softmax(-1),
        silu=F.silu,
        gelu=F.gelu,
        tanh=torch.tanh,
        sin=torch.sin,
        cos=torch.cos,
        sqrt=torch.sqrt,
        rsqrt=torch.rsqrt,
        abs=torch.abs,
    )
    dtypes = {
        "i32": torch.float32,
        "f32": torch.float32,
        "f16": torch.float16,
        "bf16": torch.bfloat16,
    }
    args = [torch.from_numpy(x).to(dtypes[dtype]).clone() for dtype, x in inputs]
    function = WORKLOADS[workload][0]
    if compiled:
        torch.compiler.reset()
        function = torch.compile(function, dynamic=False, fullgraph=True)
    return lambda: function(o, *args)


def xla_call(workload: str, inputs: Inputs) -> Call:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_enable_x64", False)
    o = Ops(
        f32=lambda x: x.astype("float32"),
        like=lambda x, y: x.astype(y.dtype),
        dense=lambda x: x,
        cat=lambda xs: jnp.concatenate(xs, -1),
        stack=lambda xs: jnp.stack(xs, -1),
        flip=lambda x: x[..., ::-1],
        arange=lambda n: jnp.arange(n, dtype="float32"),
        row_mean=lambda x: x.mean(-1, keepdims=True),
        softmax=jax.nn.softmax,
        silu=jax.nn.silu,
        gelu=lambda x: jax.nn.gelu(x, approximate=False),
        tanh=jnp.tanh,
        sin=jnp.sin,
        cos=jnp.cos,
        sqrt=jnp.sqrt,
        rsqrt=jax.lax.rsqrt,
        abs=jnp.abs,
    )
    dtypes = {"i32": jnp.float32, "f32": jnp.float32, "f16": jnp.float16, "bf16": jnp.bfloat16}
    args = [jnp.asarray(x).astype(dtypes[dtype]) for dtype, x in inputs]
    function = jax.jit(lambda *xs: WORKLOADS[workload][0](o, *xs))
    return lambda: jax.block_until_ready(function(*args))


def torch_graph_call(graph: str, inputs: Inputs, compiled: bool) -> Call:
    import torch

    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    args = [torch.from_numpy(x).to(getattr(torch, DTYPES[dtype])).clone() for dtype, x in inputs]
    if compiled:
        torch.compiler.reset()
        function = torch.compile(translate(graph, torch_ops()), dynamic=False, fullgraph=True)
    else:
        function = eager_idiom(graph) or translate(graph, torch_ops())
    return lambda: function(*args)


def xla_graph_call(graph: str, inputs: Inputs) -> Call:
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_enable_x64", True)
    args = [jax.numpy.asarray(x).astype(DTYPES[dtype]) for dtype, x in inputs]
    function = jax.jit(translate(graph, jax_ops()))
    return lambda: jax.block_until_ready(function(*args))


def graph_copy_call(graph: str, inputs: Inputs) -> Call:
    import torch

    args = [torch.from_numpy(x).to(getattr(torch, DTYPES[dtype])) for dtype, x in inputs]
    return copy_call(sum(each.nbytes for each in (*args, *translate(graph, torch_ops())(*args))))


def copy_call(bytes_moved: int) -> Call:
    import torch

    torch.set_num_threads(THREADS)
    source = torch.ones(bytes_moved // 8)
    target = source.clone()
    if THREADS > 1:
        return lambda: target.copy_(source)
    arguments = (target.data_ptr(), source.data_ptr(), source.nbytes)
    return lambda: (ctypes.memmove(*arguments), source, target)


PEERS: dict[str, Callable[[str, Inputs], Call]] = {
    "copy": lambda workload, _: copy_call(WORKLOADS[workload][1]),
    "torch": partial(torch_call, compiled=False),
    "inductor": partial(torch_call, compiled=True),
    "xla": xla_call,
}
# The same for a graph that is given as text.
GRAPH_PEERS: dict[str, Callable[[str, Inputs], Call]] = {
    "copy": graph_copy_call,
    "torch": partial(torch_graph_call, compiled=False),
    "inductor": partial(torch_graph_call, compiled=True),
    "xla": xla_graph_call,
}


def batch(call: Call, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return time.perf_counter() - start


def sample(seconds: float, call: Call) -> float:
    """As `sample` in protocol.rs."""
    start = time.perf_counter()
    calls = 1
    while time.perf_counter() - start < seconds / 4:
        if batch(call, calls) < BATCH_SECONDS:
            calls *= 2
    samples: list[float] = []
    while len(samples) < FEWEST_BATCHES or time.perf_counter() - start < seconds:
        samples.append(batch(call, calls) / calls)
    return min(samples) * 1e6


def load(peer: str, request: dict[str, Any]) -> tuple[Call, dict[str, object]]:
    import numpy as np

    inputs = []
    for each in request["inputs"]:
        values = np.fromfile(each["path"], "f4").reshape(each["shape"])
        if request.get("shrink"):
            values = values[..., : values.shape[-1] // SHRINK].copy()
        inputs.append((each["dtype"], values))
    if request["workload"] in WORKLOADS:
        call = PEERS[peer](request["workload"], inputs)
    else:
        call = GRAPH_PEERS[peer](request["graph"], inputs)
    first_call_ms = batch(call, 1) * 1e3
    prefixes = [request["prefix"]] if "prefix" in request and peer != "copy" else []
    for prefix in prefixes:
        outputs = call()
        for index, output in enumerate(outputs if isinstance(outputs, tuple) else [outputs]):
            np.asarray(output if peer == "xla" else output.float(), "f4").tofile(
                f"{prefix}.{index}"
            )
    return call, {"first_call_ms": first_call_ms, "outputs": prefixes}


def main() -> None:
    peer = sys.argv[1]
    # Whatever the libraries print must not pass for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        request = json.loads(line)
        if request["op"] == "load":
            call, reply = load(peer, request)
        elif request["op"] == "time":
            reply = {"least_us": sample(request["seconds"], call)}
        else:
            package = "jax" if peer == "xla" else "torch"
            reply = {"versions": {package: version(package)}}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
