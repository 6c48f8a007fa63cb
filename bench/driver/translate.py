"""Turns the text of a graph into a function for PyTorch or JAX, with the peer's own op for each
statement. A comment `# torch: EXPRESSION` gives what a user of eager PyTorch would write instead.
"""

import operator
import re
from collections.abc import Callable
from typing import Any

from .definitions import Array

Ops = dict[str, Callable[..., Array]]
Function = Callable[..., tuple[Array, ...]]

DTYPES = {"bool": "bool", "bf16": "bfloat16"} | {
    f"{kind[0]}{bits}": f"{kind}{bits}"
    for kind in ("float", "int", "uint")
    for bits in (8, 16, 32, 64)
}
FUNCTIONS = ("exp", "log", "log1p", "sin", "cos", "tan", "tanh", "asin", "sqrt", "round", "floor")
REDUCTIONS = ("sum", "mean", "amax", "amin")


def sliced(
    x: Array, axis: int, start: int | None = None, stop: int | None = None, step: int | None = None
) -> Array:
    return x[(slice(None),) * (axis % x.ndim) + (slice(start, stop, step),)]


def named(module: Any, *names: str) -> Ops:
    return {name: getattr(module, name) for name in names}


def keeping_axis(reduce: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, axis=-1: reduce(x, axis, keepdims=True)


OPERATORS: Ops = named(operator, "add", "sub", "mul", "neg", "mod", "pow", "abs", "xor") | {
    **named(operator, "eq", "ne", "lt", "le", "gt", "ge"),
    "div": operator.truediv,
    "floor_div": operator.floordiv,
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "fma": lambda a, b, c: a * b + c,
    "reshape": lambda x, shape: x.reshape(shape),
    "slice": sliced,
}


def torch_ops() -> Ops:
    import torch
    import torch.nn.functional as F

    def gather(table: Array, indices: Array) -> Array:
        rows = table.index_select(0, indices.flatten().int())
        return rows.reshape(indices.shape + table.shape[1:])

    return OPERATORS | {
        **named(torch, *FUNCTIONS, "erf", "rsqrt", "sigmoid", "clamp"),
        **named(F, "relu", "silu", "gelu", "softplus"),
        **{name: keeping_axis(getattr(torch, name)) for name in REDUCTIONS},
        "min": torch.minimum,
        "max": torch.maximum,
        "select": torch.where,
        "cast": lambda x, to: x.to(getattr(torch, DTYPES[to])),
        "permute": lambda x, axes: x.permute(axes),
        "flip": lambda x, axis: x.flip(axis),
        "broadcast": lambda x, shape: x.expand(shape),
        "concat": lambda *parts, axis: torch.cat(parts, axis),
        "softmax": lambda x, axis: x.softmax(axis),
        "gather": gather,
        "layer_norm": lambda x, weight, bias, eps: F.layer_norm(x, x.shape[-1:], weight, bias, eps),
        "rms_norm": lambda x, weight, eps: F.rms_norm(x, x.shape[-1:], weight, eps),
        "output": lambda x: x.contiguous(),
    }


def jax_ops() -> Ops:
    import jax
    import jax.numpy as jnp

    def rms_norm(x: Array, weight: Array, eps: float) -> Array:
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + eps) * weight

    def layer_norm(x: Array, weight: Array, bias: Array, eps: float) -> Array:
        return rms_norm(x - x.mean(-1, keepdims=True), weight, eps) + bias

    return OPERATORS | {
        **named(jnp, *FUNCTIONS, "flip"),
        **named(jax.nn, "relu", "silu", "softplus", "sigmoid", "softmax"),
        **named(jax.lax, "erf", "rsqrt"),
        **{name: keeping_axis(getattr(jnp, name)) for name in REDUCTIONS},
        "min": jnp.minimum,
        "max": jnp.maximum,
        "select": jnp.where,
        "clamp": jnp.clip,
        "gelu": lambda x: jax.nn.gelu(x, approximate=False),
        "cast": lambda x, to: x.astype(DTYPES[to]),
        "permute": jnp.transpose,
        "broadcast": jnp.broadcast_to,
        "concat": lambda *parts, axis: jnp.concatenate(parts, axis),
        "gather": lambda table, indices: table[indices],
        "layer_norm": layer_norm,
        "rms_norm": rms_norm,
        "output": lambda x: x,
    }


def input_names(graph: str) -> str:
    return ", ".join(re.findall(r"^(\w+) = input ", graph, re.MULTILINE))


def translate(graph: str, ops: Ops) -> Function:
    """The statements are nearly Python already. As source, a tracer sees plain calls."""
    lines = [f"def graph({input_names(graph)}):"]
    for name, op, arguments in re.findall(r"^(\w+) = (\w+)\((.*)\)", graph, re.MULTILINE):
        lines.append(f"    {name} = op_{op}({arguments})")
    outputs = re.findall(r"^output (.*)", graph, re.MULTILINE)[0].split(",")
    lines.append(f"    return {''.join(f'op_output({name}), ' for name in outputs)}")
    scope: dict[str, Any] = {f"op_{name}": op for name, op in ops.items()}
    scope |= {name: name for name in DTYPES} | {"inf": float("inf")}
    exec("\n".join(lines), scope)  # noqa: S102 (the graphs are the benchmark's own)
    function: Function = scope["graph"]
    return function


def eager_idiom(graph: str) -> Function | None:
    import torch

    for idiom in re.findall(r"^# torch: (.*)", graph, re.MULTILINE):
        scope = {"torch": torch, "F": torch.nn.functional}
        function: Function = eval(f"lambda {input_names(graph)}: ({idiom},)", scope)
        return function
    return None
