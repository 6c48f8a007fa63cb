"""Rules for reductions, norms, products and attention."""

import math
from functools import partial
from typing import Any

from .. import _dtypes
from .._tracing import ops
from .._tracing.numbers import derive, fixed, product
from .._tracing.ops import apply
from .._tracing.trace import Value
from ._elementwise import scaled
from ._rules import Context, Left, lowers, one_axis, some_axes


def _reduce(
    op: str,
    context: Context,
    x: Value,
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Value:
    return ops.reduce(op, context.value(x), some_axes(dim, x.rank), keepdim)


for _op, _names in {
    "sum": "sum sum.dim_IntList",
    "mean": "mean mean.dim",
    "prod": "prod prod.dim_int",
    "amax": "amax max",
    "amin": "amin min",
    "logsumexp": "logsumexp",
}.items():
    lowers(_names)(partial(_reduce, _op))


def _truth(op: str, _: Context, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return ops.truth(op, x, [] if dim == [] else some_axes(dim, x.rank), keepdim)


def _position(op: str, _: Context, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return ops.position(op, x, None if dim is None else one_axis(dim, x.rank), keepdim)


def _extreme(name: str, context: Context, x: Value, dim: int, keepdim: bool = False) -> list[Value]:
    return [
        _reduce(f"a{name}", context, x, dim, keepdim),
        _position(f"arg{name}", context, x, dim, keepdim),
    ]


for _name in ("any", "all"):
    lowers(f"{_name} {_name}.dim {_name}.dims")(partial(_truth, _name))
for _name in ("max", "min"):
    lowers(f"arg{_name}")(partial(_position, f"arg{_name}"))
    lowers(f"{_name}.dim")(partial(_extreme, _name))


@lowers("var.correction")
def var(
    context: Context, x: Value, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Value:
    less = 1 if correction is None else fixed(correction)
    return ops.reduce("var", context.value(x), some_axes(dim, x.rank), keepdim, correction=less)


lowers("std.correction")(lambda *args, **kwargs: apply("sqrt", var(*args, **kwargs)))


@lowers("var_mean.correction")
def var_mean(
    context: Context, x: Value, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> list[Value]:
    return [
        var(context, x, dim, correction=correction, keepdim=keepdim),
        _reduce("mean", context, x, dim, keepdim),
    ]


@lowers("linalg_vector_norm")
def vector_norm(
    context: Context,
    x: Value,
    ord: Any = 2,
    dim: Any = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> Value:
    if ord not in (1, 2):
        raise Left("its order is neither 1 nor 2")
    x = context.value(x)
    total = ops.reduce(
        "sum", apply("abs", x) if ord == 1 else apply("mul", x, x), some_axes(dim, x.rank), keepdim
    )
    return total if ord == 1 else apply("sqrt", total)


def _along(op: str, context: Context, x: Value, dim: int, *_widen: Any, dtype: Any = None) -> Value:
    return ops.along(op, context.value(x), one_axis(dim, x.rank))


lowers("cumsum")(partial(_along, "cumsum"))


@lowers("cumprod")
def _cumprod(context: Context, x: Value, dim: int, *, dtype: Any = None) -> Value:
    """Eager mode multiplies floats in f64."""
    x = context.value(x)
    wide = ops.cast(x, "f64") if context.dtype == "f32" else x
    return ops.along("cumprod", wide, one_axis(dim, x.rank))


lowers("_softmax")(partial(_along, "softmax"))
lowers("_log_softmax")(partial(_along, "log_softmax"))


def _zero_if_all_masked(scores: Value, axis: int, result: Value) -> Value:
    return apply(
        "select", apply("eq", ops.reduce("peak", scores, [axis], True), -math.inf), 0, result
    )


@lowers("_safe_softmax")
def safe_softmax(context: Context, x: Value, dim: int, dtype: Any = None) -> Value:
    return _zero_if_all_masked(
        context.value(x), one_axis(dim, x.rank), _along("softmax", context, x, dim)
    )


def _normalized(context: Context, x: Value, rank: int, eps: Any) -> Value:
    """Over the last `rank` axes."""
    length = product(x.shape[-rank:])
    if length == 0:
        raise Left("its rows are empty")
    rows = x if rank == 1 else ops.reshape(x, [*x.shape[:-rank], length])
    weight = ops.broadcast(context.value(1), rows.shape[-1:])
    bias = ops.broadcast(context.value(0), rows.shape[-1:])
    result = context.trace.op("layer_norm", [rows, weight, bias], eps=float(eps))
    return result if rank == 1 else ops.reshape(result, x.shape)


def _statistics(x: Value, rank: int, eps: Any) -> list[Value]:
    """The mean over the last `rank` axes, and the reciprocal of the deviation. Gradients need them."""
    axes = range(x.rank - rank, x.rank)
    estimate = ops.reduce("mean", x, axes, True)
    # A constant row must equal its mean, since the difference is divided by the root of `eps`.
    mean = apply("add", estimate, ops.reduce("mean", apply("sub", x, estimate), axes, True))
    return [mean, apply("rsqrt", apply("add", ops.reduce("var", x, axes, True), eps))]


def _affine(x: Value, weight: Value | None, bias: Value | None, trailing: int = 0) -> Value:
    """`trailing` counts the axes of `x` that follow those of the parameters."""
    for op, parameter in (("mul", weight), ("add", bias)):
        if parameter is not None:
            x = apply(op, x, ops.unsqueeze(ops.cast(parameter, x.dtype), *range(1, 1 + trailing)))
    return x


@lowers("native_layer_norm")
def layer_norm(
    context: Context, x: Value, shape: list[Any], weight: Any, bias: Any, eps: Any
) -> list[Value]:
    x = context.value(x)
    y = _normalized(context, x, len(shape), eps)
    return [_affine(y, weight, bias), *_statistics(x, len(shape), eps)]


@lowers("native_group_norm")
def group_norm(
    context: Context,
    x: Value,
    weight: Any,
    bias: Any,
    batch: Any,
    channels: Any,
    _area: Any,
    groups: int,
    eps: Any,
) -> list[Value]:
    grouped = ops.reshape(context.value(x), [batch, groups, channels // groups, *x.shape[2:]])
    y = _normalized(context, grouped, grouped.rank - 2, eps)
    statistics = _statistics(grouped, grouped.rank - 2, eps)
    y = _affine(ops.reshape(y, x.shape), weight, bias, x.rank - 2)
    return [y, *(ops.reshape(statistic, [batch, groups]) for statistic in statistics)]


@lowers("_native_batch_norm_legit_no_training")
def batch_norm(
    context: Context,
    x: Value,
    weight: Any,
    bias: Any,
    mean: Value,
    variance: Value,
    _momentum: Any,
    eps: Any,
) -> list[Value]:
    x = context.value(x)
    scale = _affine(apply("rsqrt", apply("add", ops.cast(variance, x.dtype), eps)), weight, None)
    shift = _affine(apply("neg", apply("mul", ops.cast(mean, x.dtype), scale)), None, bias)
    nothing = ops.broadcast(context.value(0), [0])
    return [_affine(x, scale, shift, x.rank - 2), nothing, nothing]


@lowers("_native_batch_norm_legit_functional")
def batch_norm_in_training(
    context: Context,
    x: Value,
    weight: Any,
    bias: Any,
    running_mean: Value,
    running_variance: Value,
    is_training: bool,
    momentum: Any,
    eps: Any,
) -> list[Value]:
    """The result, the statistics that its gradient needs, and the new running statistics."""
    if not is_training:
        raise Left("it is not training")
    x = context.value(x)
    axes = [0, *range(2, x.rank)]
    count = product(x.shape[axis] for axis in axes)
    mean = ops.reduce("mean", x, axes, False)
    centred = apply("sub", x, ops.unsqueeze(mean, *range(1, x.rank - 1)))
    variance = ops.reduce("mean", apply("mul", centred, centred), axes, False)
    inverse_deviation = apply("rsqrt", apply("add", variance, eps))
    y = _affine(centred, _affine(inverse_deviation, weight, None), bias, x.rank - 2)

    def blended(running: Value, latest: Value) -> Value:
        return apply(
            "add",
            apply("mul", latest, momentum),
            apply("mul", ops.cast(running, x.dtype), 1 - momentum),
        )

    unbiased = apply("div", apply("mul", variance, count), count - 1)
    return [
        y,
        mean,
        inverse_deviation,
        blended(running_mean, mean),
        blended(running_variance, unbiased),
    ]


lowers("_int_mm")(lambda _, a, b: ops.matmul(a, b))


@lowers("mm bmm mv dot")
def matmul(context: Context, a: Value, b: Value) -> Value:
    if not _dtypes.is_float(context.dtype):
        raise Left("it multiplies integers")
    return ops.matmul(ops.widen(a), b)


@lowers("addmm baddbmm")
def addmm(
    context: Context, bias: Value, a: Value, b: Value, *, beta: Any = 1, alpha: Any = 1
) -> Value:
    if alpha == 0:
        raise Left("with an alpha of 0, PyTorch's choice of kernel decides if a NaN passes")
    result = scaled(context, matmul(context, a, b), alpha)
    return result if beta == 0 else apply("add", result, scaled(context, context.value(bias), beta))


def _inverse_root(size: int) -> float:
    return 1 / math.sqrt(size)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    context: Context,
    queries: Value,
    keys: Value,
    values: Value,
    _dropout: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: Any = None,
) -> list[Value]:
    """The query heads that share a key head get an axis of their own. PyTorch's op takes no dropout."""
    batch, heads, rows, channels = queries.shape
    split = [keys.shape[1], heads // keys.shape[1]]
    queries = ops.reshape(ops.widen(queries), [batch, *split, rows, channels])
    scores = ops.matmul(queries, ops.unsqueeze(ops.swap(keys, 2, 3), 2))
    scores = apply("mul", scores, derive(_inverse_root, channels) if scale is None else scale)
    if attn_mask is not None:
        mask = ops.broadcast(ops.cast(attn_mask, scores.dtype), [batch, heads, rows, keys.shape[2]])
        scores = apply("add", scores, ops.reshape(mask, scores.shape))
    if is_causal:
        row, column = (ops.iota(context.trace, size) for size in scores.shape[-2:])
        scores = apply("select", apply("le", column, ops.unsqueeze(row, 1)), scores, -math.inf)

    result = context.trace.op("attend", [scores, ops.unsqueeze(values, 2)])
    logsumexp = ops.reduce("logsumexp", scores, [4], True)
    # That of a row which is masked throughout is 0 in PyTorch.
    logsumexp = apply("select", apply("eq", logsumexp, -math.inf), 0, logsumexp)
    return [
        ops.reshape(result, [batch, heads, rows, values.shape[3]]),
        ops.reshape(logsumexp, [batch, heads, rows]),
    ]
