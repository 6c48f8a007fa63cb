"""Rules for convolution and pooling."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product as every_combination
from typing import Any, NamedTuple

from .. import _dtypes
from .._tracing import ops
from .._tracing.numbers import fixed, product
from .._tracing.ops import apply
from .._tracing.trace import Value
from ._rules import Context, Left, lowers

_MOST_INDEXED_TAPS = 64
"""The index of a window's maximum takes a few ops for each tap."""


def _floats(*tensors: Value) -> list[Value]:
    if not all(_dtypes.is_float(tensor.dtype) for tensor in tensors):
        raise Left("it convolves integers")
    return list(map(ops.widen, tensors))


def _sliding(stride: Any, padding: Any, dilation: Any, groups: Any) -> dict[str, Any]:
    numbers = {"stride": stride, "padding": padding, "dilation": dilation}
    return {name: fixed(list(each)) for name, each in numbers.items()} | {"groups": fixed(groups)}


@lowers("convolution")
def convolution(
    context: Context,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Any,
    padding: Any,
    dilation: Any,
    is_transposed: bool,
    output_padding: Any,
    groups: Any,
) -> Value:
    attributes = _sliding(stride, padding, dilation, groups)
    if is_transposed:
        attributes["output_padding"] = fixed(list(output_padding))
    y = context.trace.op(
        "conv_transpose" if is_transposed else "conv", _floats(x, weight), **attributes
    )
    return (
        y
        if bias is None
        else apply("add", y, ops.unsqueeze(context.value(bias), *range(1, y.rank - 1)))
    )


@lowers("convolution_backward")
def convolution_backward(
    context: Context,
    dy: Value,
    x: Value,
    weight: Value,
    _bias_sizes: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    is_transposed: bool,
    _output_padding: Any,
    groups: Any,
    _wanted: Any,
) -> list[Value | None]:
    """The gradients of `x`, of the weight and of the bias, as far as PyTorch's example has them."""
    convolve = partial(context.trace.op, **_sliding(stride, padding, dilation, groups))
    dy, x, weight = _floats(dy, x, weight)
    if is_transposed:
        gradients = [convolve("conv", [dy, weight]), convolve("conv_weights", [dy, x, weight])]
    else:
        gradients = [
            convolve("conv_transpose_like", [dy, weight, x]),
            convolve("conv_weights", [x, dy, weight]),
        ]
    gradients.append(ops.reduce("sum", dy, [0, *range(2, dy.rank)], False))
    examples = context.node.meta["val"]
    return [
        None if example is None else gradient
        for gradient, example in zip(gradients, examples, strict=True)
    ]


class _Axis(NamedTuple):
    """The windows of pooling along one spatial axis."""

    size: int
    stride: int
    padding: int
    dilation: int
    padding_after: int

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1


def _axes(
    x: Value, rank: int, size: Any, stride: Any, padding: Any, dilation: Any, rounds_up: bool
) -> list[_Axis]:
    def each(numbers: Any) -> list[int]:
        listed = fixed(list(numbers) if isinstance(numbers, list | tuple) else [numbers])
        return listed * rank if len(listed) == 1 else listed  # type: ignore[no-any-return]

    axes = list(
        map(_Axis, each(size), each(stride or size), each(padding), each(dilation), each(padding))
    )
    return list(map(_rounded_up, axes, x.shape[-rank:])) if rounds_up else axes


def _rounded_up(axis: _Axis, length: Any) -> _Axis:
    """With the padding for a last window that passes the end, unless that would start in the padding."""
    end = fixed(length) + axis.padding
    last_start = math.ceil((end + axis.padding - axis.reach) / axis.stride) * axis.stride
    if last_start >= end:
        return axis
    return axis._replace(padding_after=last_start + axis.reach - end)


def _pool(op: str, x: Value, axes: Sequence[_Axis], **attributes: Any) -> Value:
    """`x` may lack the batch."""
    if x.rank == len(axes) + 1:
        return ops.squeeze(_pool(op, ops.unsqueeze(x, 0), axes, **attributes), 0)
    numbers = {name: [getattr(axis, name) for axis in axes] for name in _Axis._fields}
    return x.trace.op(op, [x], **numbers, **attributes)


def _max_pool(
    rank: int,
    context: Context,
    x: Value,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> list[Value]:
    axes = _axes(x, rank, size, stride, padding, dilation, ceil_mode)
    maxima = _pool("max_pool", ops.widen(x), axes)
    if any(user.args[1:] == (1,) for user in context.node.users):
        return [maxima, _places_of_maxima(ops.widen(x), axes, maxima.shape[-rank:])]
    return [maxima, ops.broadcast(context.trace.number(0, "i64"), maxima.shape)]


def _places_of_maxima(x: Value, axes: Sequence[_Axis], windows: Sequence[Any]) -> Value:
    """As positions in a flattened image. The first of equal maxima wins, and the last NaN."""
    if not _dtypes.is_float(x.dtype) or math.prod(axis.size for axis in axes) > _MOST_INDEXED_TAPS:
        raise Left("it has integers, or large windows")
    trace = x.trace
    first_axis = x.rank - len(axes)
    lowest = trace.number(-math.inf, x.dtype)
    pitches = [product(x.shape[first_axis + number + 1 :]) for number in range(len(axes))]
    corner = place = trace.number(0, "i64")
    for number, axis in enumerate(axes):
        x = ops.pad(x, first_axis + number, (axis.padding, axis.padding_after), "constant", lowest)
        start = apply(
            "sub", apply("mul", ops.iota(trace, windows[number]), axis.stride), axis.padding
        )
        start = ops.unsqueeze(start, *range(1, len(axes) - number))
        first_inside = apply(
            "select", apply("lt", start, 0), apply("mod", start, axis.dilation), start
        )
        corner = apply("add", corner, apply("mul", start, pitches[number]))
        place = apply("add", place, apply("mul", first_inside, pitches[number]))
    for number, axis in enumerate(axes):
        x = trace.op("windows", [x], axis=first_axis + number, size=axis.reach, step=axis.stride)

    best = lowest
    for offsets in every_combination(*(range(0, axis.reach, axis.dilation) for axis in axes)):
        tap = x
        for offset in reversed(offsets):
            tap = ops.pick(tap, tap.rank - 1, offset)
        wins = apply("or", apply("gt", tap, best), apply("is_nan", tap))
        distance = sum(offset * pitch for offset, pitch in zip(offsets, pitches, strict=True))
        place = apply("select", wins, apply("add", corner, distance), place)
        best = apply("select", wins, tap, best)
    return place


def _max_pool_backward(rank: int, context: Context, dy: Value, x: Value, *settings: Any) -> Value:
    """The last of the settings has the places of the maxima."""

    def flattened(images: Value) -> Value:
        return ops.reshape(images, [*images.shape[:-rank], product(images.shape[-rank:])])

    zeros = flattened(ops.broadcast(context.value(0), x.shape))
    sums = context.trace.op(
        "scatter_add", [zeros, flattened(settings[-1]), flattened(ops.widen(dy))]
    )
    return ops.reshape(sums, x.shape)


def _average_pool(
    rank: int,
    _: Context,
    x: Value,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Value:
    axes = _axes(x, rank, size, stride, padding, 1, ceil_mode)
    counts_padding = count_include_pad and any(axis.padding for axis in axes)
    passes_the_padding = any(axis.padding_after > axis.padding for axis in axes)
    if (
        divisor_override is not None
        or (counts_padding and passes_the_padding)
        or not _dtypes.is_float(x.dtype)
    ):
        raise Left("it has a divisor of its own, or integers")
    return _pool("avg_pool", ops.widen(x), axes, counts_padding=counts_padding)


def _adaptive_average_pool(context: Context, x: Value, counts: list[Any]) -> Value:
    pairs = list(zip(fixed(list(x.shape[-len(counts) :])), fixed(list(counts)), strict=True))
    if any(count == 0 or length % count for length, count in pairs):
        raise Left("its windows have different sizes")
    return _average_pool(len(counts), context, x, [length // count for length, count in pairs])


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices")(partial(_max_pool, _rank))
    lowers(f"max_pool{_rank}d_with_indices_backward")(partial(_max_pool_backward, _rank))
    lowers(f"avg_pool{_rank}d")(partial(_average_pool, _rank))
    lowers(f"_adaptive_avg_pool{_rank}d")(_adaptive_average_pool)
