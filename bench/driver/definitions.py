"""The workloads for the Python peers, over a small set of ops that torch and jax each supply.

Views are taken inside the call, outputs are contiguous, and 16-bit inputs are computed in f32 and
rounded once.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

Ops = SimpleNamespace
Array = Any


def rope_half(o: Ops, x: Array, cos: Array, sin: Array) -> Array:
    half = x.shape[-1] // 2
    a = o.f32(x[..., :half])
    b = o.f32(x[..., half:])
    return o.like(o.cat([a * cos - b * sin, a * sin + b * cos]), x)


def rope_qkv_view(o: Ops, qkv: Array, cos: Array, sin: Array) -> Array:
    q = qkv[..., :4096].reshape(1, 512, 32, 128).swapaxes(1, 2)
    return o.dense(rope_half(o, q, cos, sin))


def rope_interleaved(o: Ops, x: Array, cos: Array, sin: Array) -> Array:
    a = x[..., 0::2]
    b = x[..., 1::2]
    return o.stack([a * cos - b * sin, a * sin + b * cos]).reshape(x.shape)


def rope_partial_base(o: Ops, x: Array, positions: Array) -> Array:
    angle = positions[:, None] * 10000.0 ** (o.arange(16) / -16.0)
    return o.cat([rope_half(o, x[..., :32], o.cos(angle), o.sin(angle)), x[..., 32:]])


def swiglu(o: Ops, gate: Array, up: Array) -> Array:
    return o.like(o.silu(o.f32(gate)) * o.f32(up), gate)


def add_rmsnorm(o: Ops, x: Array, residual: Array, weight: Array) -> tuple[Array, Array]:
    h = o.f32(x) + o.f32(residual)
    return o.like(h, x), o.like(h * o.rsqrt(o.row_mean(h * h) + 1e-5) * o.f32(weight), x)


def adam(o: Ops, p: Array, g: Array, m: Array, v: Array) -> tuple[Array, Array, Array]:
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return p - 1e-3 * m / (o.sqrt(o.abs(v)) + 1e-8), m, v


K = 1 << 10
M = 1 << 20
# Each function, and the bytes that it must read and write.
WORKLOADS: dict[str, tuple[Callable[..., Any], int]] = {
    "rope_decode": (rope_half, 32 * K),
    "rope_prefill": (rope_half, 16 * M),
    "rope_f16": (rope_half, 8 * M),
    "rope_qkv_view": (rope_qkv_view, 8 * M),
    "rope_interleaved": (rope_interleaved, 16 * M),
    "rope_partial_base": (rope_partial_base, 10 * M),
    "swiglu_decode": (swiglu, 168 * K),
    "swiglu_prefill": (swiglu, 10752 * K),
    "gelu": (lambda o, x: o.gelu(x), 2 * M),
    "add_small": (lambda o, a, b: a + b, 12 * K),
    "add_large": (lambda o, a, b: a + b, 192 * M),
    "transpose_add": (lambda o, a, b: o.dense(a.T + b), 12 * M),
    "flip_tanh": (lambda o, x: o.tanh(o.flip(x)), 8 * M),
    "step2_sin": (lambda o, x: o.sin(x[:, ::2]), 6 * M),
    "adam": (adam, 7 * M),
    "add_rmsnorm": (add_rmsnorm, 16 * M),
    "masked_softmax": (lambda o, x, mask: o.softmax(x * 0.088 + mask), 16 * M),
}
