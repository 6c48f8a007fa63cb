"""`x[key]`, to read and to write."""

from typing import Any

import numpy as np

from .._tracing import ops
from .._tracing.numbers import integer, product
from .._tracing.trace import Trace, Value
from .operands import as_value
from .registry import Rule, Unsupported, always


def by_a_mask() -> Unsupported:
    return Unsupported(
        "indexing with a mask, as the shape would depend on values", "use `np.where`"
    )


def _entries(x: Value, key: Any) -> list[Any]:
    """Slices, integers, values of integers and `None`s. An `...` stays, behind the slices that it stands for."""
    entries = [_entry(x, entry) for entry in (key if type(key) is tuple else (key,))]
    dots = [place for place, entry in enumerate(entries) if entry is ...]
    if len(dots) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    left = x.rank - sum(entry is not None and entry is not ... for entry in entries)
    if left < 0:
        raise IndexError(f"too many indices for an array of {x.rank} dimensions")
    place = dots[0] if dots else len(entries)
    return entries[:place] + [slice(None)] * left + entries[place:]


def _entry(x: Value, entry: Any) -> Any:
    if entry is None or entry is ... or type(entry) is slice:
        return entry
    if isinstance(entry, int | np.integer) and not isinstance(entry, bool):
        return integer(entry)
    indices = as_value(x.trace, entry, "i64" if type(entry) is list and not entry else None)
    if indices.dtype == "bool":
        raise by_a_mask()
    if indices.dtype[0] not in "iu":
        raise IndexError("arrays used as indices must be of integer type")
    return indices


def read(_: Trace, x: Value, key: Any) -> Value:
    entries = _entries(x, key)
    has_arrays = any(type(entry) is Value for entry in entries)
    arrays = {}
    places = []
    axis = 0
    for place, entry in enumerate(entries):
        if entry is ...:
            continue
        if entry is None:
            x = ops.unsqueeze(x, axis)
        elif type(entry) is slice:
            x = ops.narrow(x, axis, entry)
        else:
            # Beside an array, an integer counts as one for where the new axes go.
            places.append(place)
            if type(entry) is not Value:
                x = ops.pick(x, axis, entry)
                continue
            arrays[axis] = entry
        axis += 1
    if has_arrays:
        return ops.index(x, arrays, in_front=places[-1] - places[0] >= len(places))
    return x


def _indexed(x: Any, key: Any) -> Any:
    """With a key of the same form, which fits a miniature."""

    def shrink(entry: Any) -> Any:
        if type(entry) is slice:
            return slice(None)
        if isinstance(entry, int | np.integer):
            return 0
        return entry if entry is None or entry is ... else np.zeros_like(entry, np.intp)

    return x[tuple(map(shrink, key)) if type(key) is tuple else shrink(key)]


VIEW = Rule(read, is_view=always)
"""For slices, integers, `None` and `...` that leave an array."""
ELEMENT = Rule(read, model=_indexed, takes_complex=True)
"""For an integer on each axis."""
GATHER = Rule(read, model=_indexed, checks_indices=True, takes_complex=True)
"""For a key with arrays."""


def masked(x: Value, mask: Value, number: Value) -> Value:
    """What `x[mask] = number` leaves of `x`."""
    return ops.apply("select", ops.unsqueeze(mask, *range(mask.rank, x.rank)), number, x)


def scattered(x: Value, key: Any, new: Value, op: str) -> Value:
    """What a `scatter` or a `scatter_add` leaves of `x`, for a key with an array for each of its first axes."""
    indices = [_entry(x, entry) for entry in (key if type(key) is tuple else (key,))]
    if len(indices) > x.rank or any(type(entry) is not Value for entry in indices):
        raise Unsupported("assignment through this mix of arrays and other indices")
    sizes = x.shape[: len(indices)]
    row = x.shape[len(indices) :]
    wrapped = [ops.from_start(*pair) for pair in zip(indices, sizes, strict=True)]
    flat = ops.flat_index(wrapped, sizes)

    count = product(flat.shape)
    new = ops.reshape(ops.broadcast(new, [*flat.shape, *row]), [count, *row])
    positions = ops.reshape(flat, [count] + [1] * len(row))
    rows = ops.reshape(x, [product(sizes), *row])
    return ops.reshape(x.trace.op(op, [rows, positions, new], axis=0), x.shape)


def write(x: Value, key: Any, new: Value) -> Value:
    """`x` with `new` in place of the view `x[key]`, whose shape it has."""
    entries = [entry for entry in _entries(x, key) if entry is not ...]

    # From here on `new` has an axis for each of `x`.
    is_picked = [entry is not None and type(entry) is not slice for entry in entries]
    new = ops.unsqueeze(new, *(place for place, picked in enumerate(is_picked) if picked))
    new = ops.squeeze(new, *(place for place, entry in enumerate(entries) if entry is None))
    by_axis = zip(x.shape, (entry for entry in entries if entry is not None), strict=True)
    parts = [entry if type(entry) is slice else ops.one(size, entry) for size, entry in by_axis]

    def put(whole: Value, axis: int) -> Value:
        if axis == x.rank:
            return new
        return ops.replace(
            whole, axis, parts[axis], put(ops.narrow(whole, axis, parts[axis]), axis + 1)
        )

    return put(x, 0)
