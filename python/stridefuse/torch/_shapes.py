"""Rules for views, and for ops that move elements."""

import operator
from itertools import accumulate, pairwise
from typing import Any

from .._tracing import ops
from .._tracing.numbers import fixed, product
from .._tracing.trace import Value
from ._casts import convert
from ._rules import RULES, Context, Left, lowers, one_axis

RULES[operator.getitem] = lambda _, results, place: results[place]
lowers("sym_size.int")(lambda _, x, dim: x.shape[dim])
lowers("sym_numel")(lambda _, x: product(x.shape))

lowers("alias detach")(lambda _, x: x)
lowers("view _unsafe_view")(lambda _, x, shape: ops.reshape(x, shape))
lowers("permute")(lambda _, x, dims: ops.permute(x, [dim % x.rank for dim in dims]))
lowers("t")(lambda _, x: ops.permute(x, range(x.rank)[::-1]))
lowers("transpose.int")(lambda _, x, a, b: ops.swap(x, one_axis(a, x.rank), one_axis(b, x.rank)))
lowers("unsqueeze")(lambda _, x, dim: ops.unsqueeze(x, dim % (x.rank + 1)))
lowers("select.int")(lambda _, x, dim, index: ops.pick(x, dim % x.rank, index))


@lowers("squeeze squeeze.dim squeeze.dims")
def squeeze(_: Context, x: Value, dim: Any = None) -> Value:
    dims = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    return ops.squeeze(x, *(axis % x.rank for axis in dims if x.rank and x.shape[axis] == 1))


@lowers("expand")
def expand(_: Context, x: Value, shape: Any, *, implicit: bool = False) -> Value:
    return ops.broadcast(
        x, [x.shape[axis - len(shape)] if size < 0 else size for axis, size in enumerate(shape)]
    )


def _part(start: Any, end: Any, step: Any) -> slice:
    """ATen spells an open end as 0 or as the greatest integer."""
    is_open = [type(start) is int and start == 0, type(end) is int and end >= 1 << 62]
    return slice(None if is_open[0] else start, None if is_open[1] else end, step)


@lowers("slice.Tensor")
def narrow(
    _: Context, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Value:
    return ops.narrow(x, dim % x.rank, _part(start, end, step))


@lowers("slice_scatter")
def slice_scatter(
    context: Context,
    x: Value,
    new: Value,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Value:
    return ops.replace(x, dim % x.rank, _part(start, end, step), convert(new, context.dtype))


@lowers("select_scatter")
def select_scatter(context: Context, x: Value, new: Value, dim: int, index: Any) -> Value:
    new = ops.unsqueeze(convert(new, context.dtype), dim % x.rank)
    return ops.replace(x, dim % x.rank, ops.one(x.shape[dim], index), new)


@lowers("slice_backward")
def slice_backward(context: Context, new: Value, shape: Any, *where: Any) -> Value:
    return slice_scatter(
        context, ops.broadcast(context.trace.number(0, new.dtype), shape), new, *where
    )


@lowers("select_backward")
def select_backward(context: Context, new: Value, shape: Any, dim: int, index: Any) -> Value:
    return select_scatter(
        context, ops.broadcast(context.trace.number(0, new.dtype), shape), new, dim, index
    )


@lowers("split_with_sizes")
def split_with_sizes(_: Context, x: Value, sizes: Any, dim: int = 0) -> list[Value]:
    return [ops.narrow(x, dim % x.rank, slice(*ends)) for ends in pairwise([0, *accumulate(sizes)])]


@lowers("split.Tensor")
def split(context: Context, x: Value, size: Any, dim: int = 0) -> list[Value]:
    return split_with_sizes(context, x, [size] * len(context.node.meta["val"]), dim)


@lowers("unbind.int")
def unbind(_: Context, x: Value, dim: int = 0) -> list[Value]:
    return [ops.pick(x, dim % x.rank, index) for index in range(x.shape[dim])]


@lowers("cat")
def cat(context: Context, parts: list[Value], dim: int = 0) -> Value:
    # A tensor of shape [0] goes with any others.
    rank = max(part.rank for part in parts)
    return ops.concat(
        [convert(part, context.dtype) for part in parts if part.rank == rank], dim % rank
    )


@lowers("stack")
def stack(context: Context, parts: list[Value], dim: int = 0) -> Value:
    return cat(context, [ops.unsqueeze(part, dim % (part.rank + 1)) for part in parts], dim)


@lowers("flip")
def flip(_: Context, x: Value, dims: list[int]) -> Value:
    for dim in dims:
        x = ops.along("flip", x, one_axis(dim, x.rank))
    return x


@lowers("roll")
def roll(_: Context, x: Value, shifts: list[Any], dims: Any = ()) -> Value:
    if not dims:
        return ops.reshape(ops.roll(ops.reshape(x, [-1]), 0, shifts[0]), x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        x = ops.roll(x, one_axis(dim, x.rank), shift)
    return x


lowers("repeat")(lambda _, x, counts: ops.tile(x, counts))
lowers("tril")(lambda _, x, diagonal=0: ops.triangle(x, "le", diagonal))
lowers("triu")(lambda _, x, diagonal=0: ops.triangle(x, "ge", diagonal))


@lowers("constant_pad_nd")
def pad(context: Context, x: Value, widths: list[Any], value: Any = 0) -> Value:
    """The widths start at the last axis, and a negative one cuts."""
    filling = ops.cast(context.parameter(value), x.dtype)
    widths = fixed(list(widths))
    for axis, before, after in zip(range(x.rank)[::-1], widths[::2], widths[1::2], strict=False):
        x = ops.pad(x, axis, (max(before, 0), max(after, 0)), "constant", filling)
        x = ops.narrow(
            x, axis, slice(-before if before < 0 else None, after if after < 0 else None)
        )
    return x


lowers("embedding")(lambda _, table, indices, *_for_gradients: ops.gather(table, indices, 0))


@lowers("index_select")
def index_select(_: Context, x: Value, dim: int, indices: Value) -> Value:
    return ops.gather(x, ops.reshape(indices, [-1]), one_axis(dim, x.rank))


@lowers("gather")
def gather(_: Context, x: Value, dim: int, indices: Value, *, sparse_grad: bool = False) -> Value:
    """Nothing broadcasts: the other axes of the indices may be shorter."""
    for axis in range(x.rank):
        if axis != dim % x.rank:
            x = ops.narrow(x, axis, slice(indices.shape[axis]))
    return ops.take_along(x, indices, one_axis(dim, x.rank))


@lowers("index.Tensor _unsafe_index.Tensor")
def index(_: Context, x: Value, indices: list[Value | None]) -> Value:
    given = {axis: positions for axis, positions in enumerate(indices) if positions is not None}
    if any(positions.dtype in ("bool", "u8") for positions in given.values()):
        raise Left("the shape of its result depends on values")
    return ops.index(x, given, in_front=max(given) - min(given) >= len(given))


@lowers("index_copy")
def index_copy(_: Context, x: Value, dim: int, indices: Value, new: Value) -> Value:
    axis = one_axis(dim, x.rank)
    if new.rank != x.rank:
        raise Left("its source has no axis")
    return x.trace.op("updated_rows", [x, new, ops.reshape(indices, [-1])], axis=axis)


@lowers("index_put")
def index_put(
    context: Context, x: Value, indices: list[Value | None], new: Value, accumulate: bool = False
) -> Value:
    given = {axis: positions for axis, positions in enumerate(indices) if positions is not None}
    axis, rows = given.popitem()
    if given or accumulate or rows.rank != 1 or rows.dtype in ("bool", "u8"):
        raise Left("it does not replace the rows of one list")
    shape = [*x.shape[:axis], rows.shape[0], *x.shape[axis + 1 :]]
    new = ops.broadcast(ops.squeeze(new, *range(new.rank - x.rank)), shape)
    return index_copy(context, x, axis, ops.from_start(rows, x.shape[axis]), convert(new, x.dtype))
