"""Ops that are spelt out in others while PyTorch traces, so that later ops are traced on their results.

A decomposition that returns `NotImplemented` keeps its op.
"""

from functools import cache, partial
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.nn import functional

from . import _strides

_aten = torch.ops.aten
_HALVES = (torch.float16, torch.bfloat16)

# Their strides are no user's concern, so PyTorch's own formulas will do.
_BACKWARD_OPS = [
    "_log_softmax_backward_data",
    "_softmax_backward_data",
    "elu_backward",
    "gelu_backward",
    "hardsigmoid_backward",
    "hardswish_backward",
    "hardtanh_backward",
    "leaky_relu_backward",
    "mse_loss_backward",
    "native_batch_norm_backward",
    "native_layer_norm_backward",
    "sigmoid_backward",
    "silu_backward",
    "softplus_backward",
    "tanh_backward",
]


_NORMS = [
    _aten._native_batch_norm_legit_functional.default,
    _aten.native_group_norm.default,
    _aten.native_layer_norm.default,
]


@cache
def decompositions() -> dict[Any, Any]:
    return {
        **get_decompositions([getattr(_aten, name) for name in _BACKWARD_OPS]),
        **_strides.DECOMPOSITIONS,
        **{norm: partial(_mixed_norm, norm) for norm in _NORMS},
        _aten.native_dropout_backward.default: _dropout_backward,
        _aten.threshold_backward.default: _threshold_backward,
        _aten._transformer_encoder_layer_fwd.default: _encoder_layer,
    }


def _mixed_norm(norm: Any, x: Any, *args: Any) -> Any:
    """Beside f32 parameters, as under autocast, the kernel gives f32 statistics. PyTorch's examples have 16 bits."""
    dtypes = {arg.dtype for arg in args if isinstance(arg, torch.Tensor)}
    if x.dtype not in _HALVES or dtypes != {torch.float32} or not x.is_cpu:
        return NotImplemented
    y, *statistics = norm(x.float(), *args)
    return y.to(x.dtype), *statistics


def _dropout_backward(gradient: Any, mask: Any, scale: float) -> Any:
    """PyTorch's formula rounds the scale to f16 or bf16, and its kernel does not."""
    return gradient * mask * scale


def _threshold_backward(gradient: Any, x: Any, threshold: float) -> Any:
    """PyTorch's formula rounds the threshold to f16 or bf16, and its kernel does not."""
    return torch.where((x.float() if x.dtype in _HALVES else x) <= threshold, 0, gradient)


def _encoder_layer(
    x: Any,
    _channels: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    out_weight: Any,
    out_bias: Any,
    uses_gelu: bool,
    is_norm_first: bool,
    eps: float,
    first_norm_weight: Any,
    first_norm_bias: Any,
    second_norm_weight: Any,
    second_norm_bias: Any,
    up_weight: Any,
    up_bias: Any,
    down_weight: Any,
    down_bias: Any,
    mask: Any = None,
    mask_type: int | None = None,
) -> Any:
    """The one op that `nn.TransformerEncoderLayer` becomes in inference."""
    if x.is_nested or not x.is_cpu or guard_or_false(x.numel() == 0):
        return NotImplemented

    def attend(x: Any) -> Any:
        projected = functional.linear(x, qkv_weight, qkv_bias).unflatten(-1, (3, heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        scores = (queries * queries.shape[-1] ** -0.5) @ keys.transpose(2, 3)
        if mask is not None:
            # Type 1 is `[batch, keys]`. The op hides all that is not 0, also in a mask of floats.
            is_hidden = (mask[:, None, None] if mask_type == 1 else mask) != 0
            scores = scores.masked_fill(is_hidden, -torch.inf)
        mixed = scores.softmax(-1) @ values
        return functional.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias)

    def feed_forward(x: Any) -> Any:
        activation = functional.gelu if uses_gelu else functional.relu
        return functional.linear(
            activation(functional.linear(x, up_weight, up_bias)), down_weight, down_bias
        )

    def with_residual(block: Any, x: Any, weight: Any, bias: Any) -> Any:
        if is_norm_first:
            return block(functional.layer_norm(x, x.shape[-1:], weight, bias, eps)) + x
        return functional.layer_norm(block(x) + x, x.shape[-1:], weight, bias, eps)

    x = with_residual(attend, x, first_norm_weight, first_norm_bias)
    return with_residual(feed_forward, x, second_norm_weight, second_norm_bias)
