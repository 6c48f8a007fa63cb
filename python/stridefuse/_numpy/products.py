"""NumPy's sums of products."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from .. import _dtypes
from .._tracing import ops
from .._tracing.numbers import Size, fixed, product
from .._tracing.ops import apply
from .._tracing.trace import Trace, Value
from . import ufuncs
from .operands import as_value, promote, shape_of
from .registry import Unsupported, some_axes, traces

_MOST_VARIABLES = 64
"""Of a covariance. With more, BLAS gains by computing only one triangle."""


def _why_numpy_scales(a: Any, b: Any) -> str | None:
    """BLAS adds the products to zeros, and may skip a factor of 0: `dot([inf, inf], 0.0)` is all 0."""
    has_scalar = not shape_of(a) or not shape_of(b)
    return "`dot` with a scalar, which is not quite `*`" if has_scalar else None


@traces(np.dot, np.ndarray.dot, why_numpy=_why_numpy_scales)
def dot(trace: Trace, a: Value, b: Value) -> Value:
    if a.rank > 1 and b.rank > 2:
        return tensordot(trace, a, b, (-1, -2))
    return ufuncs.call(trace, np.matmul if a.rank and b.rank else np.multiply, [a, b])


@traces(np.inner, why_numpy=_why_numpy_scales)
def inner(trace: Trace, a: Value, b: Value) -> Value:
    return tensordot(trace, a, b, (-1, -1)) if a.rank and b.rank else dot(trace, a, b)


traces(np.linalg.matmul)(lambda trace, x1, x2: ufuncs.call(trace, np.matmul, [x1, x2]))
traces(np.linalg.vecdot)(lambda trace, x1, x2: ufuncs.call(trace, np.vecdot, [x1, x2]))


@traces(np.outer, np.linalg.outer)
def outer(trace: Trace, a: Value, b: Value) -> Value:
    return ufuncs.call(trace, np.multiply, [ops.reshape(a, [-1, 1]), ops.reshape(b, [-1])])


@traces(np.tensordot, np.linalg.tensordot)
def tensordot(trace: Trace, a: Value, b: Value, axes: Any = 2) -> Value:
    axes = fixed(axes)
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    summed_a = some_axes(of_a, a.rank)
    summed_b = some_axes(of_b, b.rank)
    if [a.shape[axis] for axis in summed_a] != [b.shape[axis] for axis in summed_b]:
        raise ValueError("shape-mismatch for sum")
    kept_a = [axis for axis in range(a.rank) if axis not in summed_a]
    kept_b = [axis for axis in range(b.rank) if axis not in summed_b]
    matrices = [_joined(a, [], kept_a, summed_a), _joined(b, [], summed_b, kept_b)]
    shape = [a.shape[axis] for axis in kept_a] + [b.shape[axis] for axis in kept_b]
    return ops.reshape(ufuncs.call(trace, np.matmul, matrices), shape)


def _joined(x: Value, batch: list[int], rows: list[int], columns: list[int]) -> Value:
    """`x` as matrices, whose rows and columns each run through several of its axes."""
    matrix = [product(x.shape[axis] for axis in axes) for axes in (rows, columns)]
    shape = [x.shape[axis] for axis in batch] + matrix
    return ops.reshape(ops.permute(x, batch + rows + columns), shape)


class _Factor(NamedTuple):
    """An operand of `einsum`, with a label for each axis."""

    value: Value
    labels: list[str]

    def axes(self, labels: Sequence[str]) -> list[int]:
        return [self.labels.index(label) for label in labels]

    def spread_over(self, labels: Sequence[str]) -> Value:
        """With an axis for each of these, in their order. Those that it lacks have size 1."""
        ordered = ops.permute(self.value, self.axes([x for x in labels if x in self.labels]))
        return ops.unsqueeze(ordered, *(at for at, x in enumerate(labels) if x not in self.labels))


def _labels(term: str, rank: int) -> list[str]:
    """The axes of an ellipsis count from its end: `...i` at rank 3 gives `.2`, `.1` and `i`."""
    before, dots, after = term.partition("...")
    hidden = range(rank - len(before) - len(after), 0, -1) if dots else ()
    return [*before, *(f".{place}" for place in hidden), *after]


def _why_numpy_contracts(_subscripts: Any, *operands: Any, optimize: Any = False) -> str | None:
    if optimize is not False and len(operands) > 2:
        return "`einsum` that seeks the best order for its products"
    return None


@traces(np.einsum, why_numpy=_why_numpy_contracts)
def einsum(trace: Trace, subscripts: Any, *operands: Any, optimize: Any = False) -> Value:
    """NumPy has already taken the subscripts, on the miniatures."""
    if type(subscripts) is not str:
        raise Unsupported("`numpy.einsum` with lists of axes", "use a string of subscripts")
    values = promote(trace, [as_value(trace, operand) for operand in operands])
    if values[0].dtype in ("bool", *_dtypes.HALVES):
        raise Unsupported(f"`numpy.einsum` in {values[0].dtype}")
    terms, arrow, result = subscripts.replace(" ", "").partition("->")
    pairs = zip(values, terms.split(","), strict=True)
    factors = [_Factor(value, _labels(term, value.rank)) for value, term in pairs]
    if any(len(set(factor.labels)) < len(factor.labels) for factor in factors):
        raise Unsupported("`numpy.einsum` along a diagonal")

    counts = Counter(label for factor in factors for label in factor.labels)
    letters = [label for label in counts if label.isalpha()]
    if not arrow:
        result = "..." + "".join(sorted(label for label in letters if counts[label] == 1))
    kept = _labels(result, len(counts) - len(letters) + sum(map(str.isalpha, result)))
    summed = [label for label in counts if label not in kept]

    is_shared = len(factors) == 2 and all(counts[label] == 2 for label in summed)
    has_own_axes = all(any(counts[label] == 1 for label in factor.labels) for factor in factors)
    if summed and is_shared and has_own_axes:
        return _as_matmul(factors[0], factors[1], summed).spread_over(kept)
    products = reduce(partial(apply, "mul"), [x.spread_over(kept + summed) for x in factors])
    return ops.reduce("sum", products, range(len(kept), products.rank), False)


def _as_matmul(a: _Factor, b: _Factor, summed: list[str]) -> _Factor:
    batch = [label for label in a.labels if label in b.labels and label not in summed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    sizes: dict[str, Size] = {}
    for factor in (a, b):
        for label, size in zip(factor.labels, factor.value.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size

    def matrices(factor: _Factor, *groups: list[str]) -> Value:
        whole = ops.broadcast(factor.value, [sizes[label] for label in factor.labels])
        return _joined(whole, *map(factor.axes, groups))

    operands = [matrices(a, batch, rows, summed), matrices(b, batch, summed, columns)]
    labels = batch + rows + columns
    result = ufuncs.call(a.value.trace, np.matmul, operands)
    return _Factor(ops.reshape(result, [sizes[label] for label in labels]), labels)


def _slide(trace: Trace, signal: Value, taps: Value, mode: str) -> Value:
    """The dot of the taps with each window of the signal, which is at least as long."""
    signal, taps = promote(trace, [signal, taps])
    if signal.dtype in ("bool", *_dtypes.HALVES):
        raise Unsupported(f"a sliding sum in {signal.dtype}")
    if signal.rank != 1 or taps.rank != 1:
        raise Unsupported("a sliding sum of a scalar")
    count = fixed(taps.shape[0])
    widths = {"valid": (0, 0), "same": (count // 2, (count - 1) // 2), "full": (count - 1,) * 2}

    def windows(x: Value) -> Value:
        return trace.op("windows", [ops.pad(x, 0, widths[mode], "constant")], axis=0, size=count)

    terms = apply("mul", windows(signal), taps)
    if mode != "valid":
        # A tap beyond the ends adds nothing, even if it is infinite.
        is_inside = windows(ops.broadcast(trace.number(True, "bool"), signal.shape))
        terms = apply("select", is_inside, terms, 0)
    return ops.reduce("sum", terms, [1], False)


_MOST_TAPS = 32


def _why_numpy_slides(a: Any, v: Any, mode: Any = None) -> str | None:
    count = min(math.prod(shape_of(operand)) for operand in (a, v))
    return "a sliding sum of many taps, which BLAS does as fast" if count > _MOST_TAPS else None


@traces(np.convolve, why_numpy=_why_numpy_slides)
def convolve(trace: Trace, a: Value, v: Value, mode: str = "full") -> Value:
    signal, taps = (v, a) if v.shape[0] > a.shape[0] else (a, v)
    return _slide(trace, signal, ops.along("flip", taps, 0), mode)


@traces(np.correlate, why_numpy=_why_numpy_slides)
def correlate(trace: Trace, a: Value, v: Value, mode: str = "valid") -> Value:
    if v.shape[0] > a.shape[0]:
        return ops.along("flip", _slide(trace, v, a, mode), 0)
    return _slide(trace, a, v, mode)


def _why_numpy_covaries(m: Any, y: Any = None, rowvar: Any = True, **_options: Any) -> str | None:
    shape = shape_of(m)
    if len(shape) == 2 and shape[0 if fixed(rowvar) else 1] > _MOST_VARIABLES:
        return "a covariance of many variables, which is faster there"
    return None


@traces(np.cov, why_numpy=_why_numpy_covaries)
def cov(
    trace: Trace,
    m: Value,
    y: Any = None,
    rowvar: Any = True,
    *,
    bias: Any = False,
    ddof: Any = None,
) -> Value:
    def variables(x: Value) -> Value:
        """One in each row."""
        x = ops.cast(x, "f64")
        if x.rank < 2:
            return ops.reshape(x, [1, -1])
        if not fixed(rowvar) and x.shape[0] == 1:
            raise Unsupported("a covariance of one observation")
        return x if fixed(rowvar) else ops.swap(x, 0, 1)

    rows = variables(m)
    if y is not None:
        rows = ops.concat([rows, variables(as_value(trace, y))], 0)
    less = int(not fixed(bias)) if ddof is None else fixed(ddof)
    if type(less) is not int or rows.shape[1] <= max(less, 0) or rows.shape[0] == 0:
        raise Unsupported("a covariance with these degrees of freedom")
    centred = apply("sub", rows, ops.reduce("mean", rows, [1], True))
    moments = ops.matmul(centred, ops.swap(centred, 0, 1))
    scaled = apply("mul", moments, 1 / (rows.shape[1] - less))
    return ops.squeeze(scaled, 0, 1) if rows.shape[0] == 1 else scaled
