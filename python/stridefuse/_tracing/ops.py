"""The ops that both front ends use, on values. Axes are positions here, and never negative."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from .. import _dtypes
from .numbers import Size, Symbol, derive, fixed, integer, product
from .trace import Trace, Value


def apply(op: str, *operands: Any, **attributes: Any) -> Value:
    """An elementwise op. A number takes the dtype of the last value."""
    last: Value
    for last in reversed(operands):
        if type(last) is Value:
            break
    values = [x if type(x) is Value else last.trace.number(x, last.dtype) for x in operands]
    return last.trace.op(op, values, **attributes)


def cast(x: Value, dtype: str) -> Value:
    if x.dtype == dtype:
        return x
    if part_dtype := _dtypes.PART_DTYPES.get(dtype):
        real, imaginary = x.parts or (x, broadcast(x.trace.number(0, part_dtype), x.shape))
        return Value.of_parts(cast(real, part_dtype), cast(imaginary, part_dtype))
    if _dtypes.is_float(x.dtype) and dtype[0] in "iu":
        return _truncate(x, dtype)
    return x.trace.op("cast", [x], to=dtype)


def _truncate(x: Value, dtype: str) -> Value:
    """A float as an integer, as both libraries make it on x86, where the op `cast` would saturate.

    The CPU converts to i32 or to i64, and gives the least of those for NaN and for all that is out
    of range. That integer then wraps: -1.0 is 255 as a u8.
    """
    x = x if x.dtype == "f64" else cast(x, "f32")
    bits = 64 if dtype in ("i64", "u64", "u32") else 32
    limit = 2 ** (bits - 1)
    saturated = x.trace.op("cast", [x], to=f"i{bits}")
    signed = apply("select", apply("lt", x, float(limit)), saturated, -limit)
    if dtype != "u64":
        return cast(signed, dtype)
    high = apply("select", apply("lt", x, 2.0**64), x.trace.op("cast", [x], to="u64"), 0)
    return apply("select", apply("ge", x, float(limit)), high, cast(signed, "u64"))


def bitcast(x: Value, dtype: str) -> Value:
    """The last axis scales with the size of the dtype."""
    return x.trace.op("bitcast", [x], to=dtype)


def join_bytes(as_bytes: Value, dtype: str) -> Value:
    """The elements whose bytes lie on the last axis.

    Views and gathers of the result are taken of the bytes, and joined afterwards. Otherwise a whole
    table would be joined in a temporary, to gather one row from it.
    """
    joined = squeeze(bitcast(as_bytes, dtype), as_bytes.rank - 1)
    joined.bytes = as_bytes
    return joined


def widen(x: Value) -> Value:
    """16-bit floats as f32. Casting a result back rounds it after each op, as both libraries do."""
    return cast(x, "f32") if x.dtype in _dtypes.HALVES else x


def iota(trace: Trace, length: Size) -> Value:
    return trace.op("iota", [], length=length, dtype="i64")


def broadcast(x: Value, shape: Sequence[Size]) -> Value:
    if len(shape) == x.rank and all(map(operator.is_, shape, x.shape)):
        return x
    return x.trace.op("broadcast", [x], shape=list(shape))


def reshape(x: Value, shape: Sequence[Size]) -> Value:
    """One size may be negative, and is then what the others leave."""
    if x.bytes:
        return join_bytes(reshape(x.bytes, [*shape, x.bytes.shape[-1]]), x.dtype)
    return x.trace.op("reshape", [x], shape=[-1 if size < 0 else size for size in shape])


def permute(x: Value, axes: Iterable[int]) -> Value:
    if (axes := list(axes)) == list(range(x.rank)):
        return x
    if x.bytes:
        return join_bytes(permute(x.bytes, [*axes, x.rank]), x.dtype)
    return x.trace.op("permute", [x], axes=axes)


def swap(x: Value, a: int, b: int) -> Value:
    return permute(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.rank)])


def move(x: Value, axes: Sequence[int], to: int) -> Value:
    """Puts `axes` side by side, from the position `to`."""
    rest = [axis for axis in range(x.rank) if axis not in axes]
    return permute(x, [*rest[:to], *axes, *rest[to:]])


def _select_along(op: str, x: Value, *operands: Value, **attributes: Any) -> Value:
    """A view or a gather that passes over a last axis of bytes as it is."""
    if x.bytes:
        return join_bytes(_select_along(op, x.bytes, *operands, **attributes), x.dtype)
    return x.trace.op(op, [x, *operands], **attributes)


def unsqueeze(x: Value, *axes: int) -> Value:
    """The `axes` are positions in the result."""
    for axis in sorted(axes):
        x = _select_along("unsqueeze", x, axis=axis)
    return x


def squeeze(x: Value, *axes: int) -> Value:
    for axis in sorted(axes, reverse=True):
        x = _select_along("squeeze", x, axis=axis)
    return x


def along(op: str, x: Value, axis: int, **attributes: Any) -> Value:
    """An op that keeps the shape, such as `flip`, `cumsum` or `softmax`."""
    return x.trace.op(op, [x], axis=axis, **attributes)


def _end(size: int, start: int | None, stop: int | None, which: int) -> int:
    return slice(start, stop).indices(size)[which]


def _as_attributes(x: Value, axis: int, part: slice) -> slice:
    """A symbol in an attribute is a size, so it has to count from the start."""
    step = 1 if part.step is None else operator.index(part.step)
    start = None if part.start is None else integer(part.start)
    stop = None if part.stop is None else integer(part.stop)
    if step < 0:
        return slice(fixed(start), fixed(stop), step)
    if type(start) is Symbol:
        start = derive(_end, x.shape[axis], start, None, 0)
    if type(stop) is Symbol:
        stop = derive(_end, x.shape[axis], None, stop, 1)
    return slice(start, stop, step)


def narrow(x: Value, axis: int, part: slice) -> Value:
    part = _as_attributes(x, axis, part)
    if part.start is None and part.stop is None and part.step == 1:
        return x
    return _select_along("slice", x, axis=axis, start=part.start, stop=part.stop, step=part.step)


def one(size: Size, index: Size) -> slice:
    """The slice of one index, which may count from the end."""
    index = integer(index)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of bounds for an axis of size {size}")
    if type(index) is Symbol:
        index %= size
        return slice(index, index + 1)
    return slice(index, None if index == -1 else index + 1)


def pick(x: Value, axis: int, index: Size) -> Value:
    return squeeze(narrow(x, axis, one(x.shape[axis], index)), axis)


def replace(x: Value, axis: int, part: slice, new: Value) -> Value:
    """`x` with `new` in place of that slice, whose shape it has."""
    part = _as_attributes(x, axis, part)
    if part.step == 1:
        start = derive(_end, x.shape[axis], part.start, None, 0)
        stop = derive(_end, x.shape[axis], None, part.stop, 1)
        before = [] if part.start is None else [narrow(x, axis, slice(part.start))]
        behind = (
            [] if part.stop is None else [narrow(x, axis, slice(derive(max, start, stop), None))]
        )
        return concat([*before, new, *behind], axis)

    def spread(narrowed: Value) -> Value:
        return x.trace.op(
            "unslice", [narrowed, x], axis=axis, start=part.start, stop=part.stop, step=part.step
        )

    marks = broadcast(x.trace.number(True, "bool"), new.shape)
    return apply("select", spread(marks), spread(new), x)


def concat(parts: Sequence[Value], axis: int) -> Value:
    return parts[0].trace.op("concat", parts, axis=axis)


def pad(x: Value, axis: int, widths: Sequence[int], mode: str, value: Value | None = None) -> Value:
    before, after = widths
    if before == after == 0:
        return x
    operands = [x, value] if value else [x]
    return x.trace.op("pad", operands, axis=axis, before=before, after=after, mode=mode)


def roll(x: Value, axis: int, shift: Size) -> Value:
    cut = -integer(shift) % derive(max, x.shape[axis], 1)
    return concat([narrow(x, axis, slice(cut, None)), narrow(x, axis, slice(cut))], axis)


def tile(x: Value, counts: Sequence[Size]) -> Value:
    """There is a count for each axis, and perhaps for new ones in front."""
    x = unsqueeze(x, *range(len(counts) - x.rank))
    pairs = list(zip(counts, x.shape, strict=True))
    spread = broadcast(
        unsqueeze(x, *range(0, 2 * x.rank, 2)), [size for pair in pairs for size in pair]
    )
    return reshape(spread, [count * size for count, size in pairs])


def diagonals(trace: Trace, rows: Size, columns: Size) -> Value:
    """The column less the row of each element of a matrix."""
    row = iota(trace, rows)
    column = iota(trace, columns)
    return apply("sub", column, unsqueeze(row, 1))


def triangle(x: Value, comparison: str, diagonal: Size) -> Value:
    """Keeps the elements whose column less their row compares so with `diagonal`."""
    is_kept = apply(comparison, diagonals(x.trace, *x.shape[-2:]), diagonal)
    return apply("select", is_kept, x, 0)


def reduce(op: str, x: Value, axes: Sequence[int], keep: bool, **attributes: Any) -> Value:
    """`keep` leaves the axes, with size 1."""
    if not axes:
        return reduce(op, unsqueeze(x, 0), [0], False, **attributes)
    result = x.trace.op(op, [x], axes=sorted(axes), **attributes)
    return result if keep else squeeze(result, *axes)


def truth(op: str, x: Value, axes: Sequence[int], keep: bool) -> Value:
    """`any` or `all`."""
    x, is_all = cast(x, "bool"), op == "all"
    if product(x.shape[axis] for axis in axes) == 0:
        return cast(reduce("prod" if is_all else "sum", cast(x, "u8"), axes, keep), "bool")
    return reduce("amin" if is_all else "amax", x, axes, keep)


def position(op: str, x: Value, axis: int | None, keep: bool) -> Value:
    """`argmax` or `argmin`, of all elements if there is no axis."""
    if axis is not None:
        return reduce(op, x, [axis], keep)
    return unsqueeze(reduce(op, reshape(x, [-1]), [0], False), *range(x.rank if keep else 0))


def from_start(indices: Value, size: Size) -> Value:
    """For indices that count from the end if they are negative. One that is too low stays as it is."""
    if indices.dtype[0] == "u":
        return indices
    indices = cast(indices, "i64")
    is_from_end = apply("and", apply("lt", indices, 0), apply("ge", indices, -size))
    return apply("select", is_from_end, apply("add", indices, size), indices)


def gather(x: Value, indices: Value, axis: int) -> Value:
    return _select_along("gather", x, indices, axis=axis)


def take_along(x: Value, indices: Value, axis: int) -> Value:
    if x.bytes:
        return join_bytes(take_along(x.bytes, unsqueeze(indices, indices.rank), axis), x.dtype)
    return x.trace.op("take_along", [x, indices], axis=axis)


def flat_index(indices: Sequence[Value], sizes: Sequence[Size]) -> Value:
    """Row-major positions, from an index for each axis. Whatever uses them checks a single index."""
    if len(indices) == 1:
        return indices[0]
    flat = None
    for size, positions in zip(sizes, indices, strict=True):
        # Looking an index up among zeros checks it against its own axis.
        zeros = broadcast(positions.trace.number(0, "i64"), [size])
        checked = apply("add", gather(zeros, positions, 0), cast(positions, "i64"))
        flat = checked if flat is None else apply("add", apply("mul", flat, size), checked)
    assert flat, "there is an axis"
    return flat


def index(x: Value, indices: dict[int, Value], in_front: bool) -> Value:
    """NumPy's indexing with an array for each of some axes. Their axes go where the first was, or `in_front`."""
    axes, first = list(indices), min(indices)
    wrapped = [from_start(indices[axis], x.shape[axis]) for axis in axes]
    sizes = [x.shape[axis] for axis in axes]
    flat = flat_index(wrapped, sizes)
    if len(axes) > 1:
        x = move(x, axes, first)
        x = reshape(x, [*x.shape[:first], product(sizes), *x.shape[first + len(axes) :]])
    result = gather(x, flat, first)
    return move(result, range(first, first + flat.rank), 0) if in_front else result


def matmul(a: Value, b: Value) -> Value:
    return a.trace.op("matmul", [a, b])
