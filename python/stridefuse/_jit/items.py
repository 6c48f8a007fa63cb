"""Handlers for indexing, and for the other ways to assign to elements."""

import math
import operator
from typing import Any

import numpy as np

from .. import _dtypes
from .._numpy import indexing
from .._numpy.operands import as_value, shape_of
from .._numpy.registry import Unsupported
from .._tracing import ops
from .._tracing.numbers import Symbol, derive, fixed, now, operand_of
from . import selections
from .arrays import arrays_in, as_target, call_rule, is_complex, make_view, or_numpy, read_operands
from .recorder import is_same_window
from .things import (
    ARRAYS,
    DECLINED,
    NUMBER_TYPES,
    Outside,
    Scalar,
    is_number,
    is_plain,
    leaves,
    mapped,
    real,
    type_of,
)
from .tracer import Tracer, handles

_COST_OF_A_VIEW = 1.5
"""In microseconds, to make and check one in a replay."""


def _entries(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def _is_integer(entry: Any) -> bool:
    return type(now(entry)) is int or isinstance(now(entry), np.integer)


def _is_basic(entry: Any) -> bool:
    if type(entry) is slice and not is_plain(entry):
        raise Unsupported("a slice with a computed end, as the shape would depend on values")
    return entry is None or entry is ... or type(entry) is slice or _is_integer(entry)


def _is_mask(entry: Any) -> bool:
    if type(entry) in ARRAYS:
        return bool(entry.dtype.kind == "b")
    return any(type_of(leaf) in (bool, np.bool_) for leaf in leaves(entry))


def _is_element(array: Any, key: Any) -> bool:
    return len(_entries(key)) == array.ndim and all(map(_is_integer, _entries(key)))


@or_numpy
def get_item(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    array, key = args
    if selections.can_select(array, key):
        arrays_in(args)
        return selections.select(tracer, array, key)
    others = [entry for entry in _entries(key) if not _is_basic(entry)]
    if any(map(_is_mask, others)):
        raise indexing.by_a_mask()
    if others:
        is_element = len(_entries(key)) == array.ndim and all(
            type(entry) is Scalar or _is_integer(entry) for entry in _entries(key)
        )
        if not is_element and all(type(entry) is Scalar for entry in others):
            tracer.stop("a view at an index that is computed")
        return call_rule(tracer, function, args, kwargs, indexing.GATHER)
    if (view := _view_of_a_round(tracer, array, key)) is not None:
        return tracer.call(operator.getitem, [view, ()]) if _is_element(array, key) else view
    if not _is_element(array, key):
        return call_rule(tracer, function, args, kwargs, indexing.VIEW)
    return call_rule(tracer, function, args, kwargs, indexing.ELEMENT)


def _as_element(number: Any, dtype: Any) -> Any:
    """As an assignment converts it, which is not as a cast does."""
    holder = np.empty(1, dtype)
    holder[0] = number
    return holder[0]


def _converted(thing: Any, dtype: Any) -> Any:
    """The right side of an assignment, such that a cast does the rest."""
    if dtype.kind not in "iu":
        return thing
    if type(thing) in NUMBER_TYPES:
        return derive(_as_element, thing, dtype)
    if any(type(leaf) is Scalar and not np.can_cast(leaf.array, dtype) for leaf in leaves(thing)):
        what = f"the assignment of a scalar to {dtype}, which may be out of its range"
        raise Unsupported(what, "use `astype` first")
    return thing


def assign(tracer: Tracer, view: Any, thing: Any) -> None:
    """`view[...] = thing`."""
    arrays = arrays_in(thing)
    as_target(view)
    if type(thing) in ARRAYS and thing.dtype == view.dtype and view.flags.writeable:
        # `x[1:] += 1` ends with this.
        has_one_buffer = tracer.recorder.window(thing).buffer is tracer.recorder.window(view).buffer
        if has_one_buffer and is_same_window(thing, view):
            return
    trace, operand = read_operands(tracer, _converted(thing, view.dtype), arrays, view)
    value = as_value(trace, operand, _dtypes.from_numpy(view.dtype))
    if value.rank > view.ndim and type(thing) not in ARRAYS:
        raise ValueError("setting an array element with a sequence")
    tracer.recorder.write(view, ops.squeeze(value, *range(value.rank - view.ndim)))


@or_numpy
def set_item(tracer: Tracer, _function: Any, args: list[Any], _kwargs: dict[str, Any]) -> None:
    array, key, thing = args
    as_target(array)
    if type(key) in ARRAYS and _is_mask(key) and is_number(thing):
        if key.shape != array.shape[: key.ndim]:
            raise IndexError(f"a mask of shape {key.shape} does not fit the shape {array.shape}")
        arrays = arrays_in(args)
        trace, (old, mask, number) = read_operands(
            tracer, [array, key, _converted(thing, array.dtype)], arrays, array
        )
        tracer.recorder.write(array, indexing.masked(old, mask, as_value(trace, number, old.dtype)))
        return

    others = [entry for entry in _entries(key) if not _is_basic(entry)]
    if any(map(_is_mask, others)):
        raise Unsupported("this assignment through a mask", "use `np.where`")
    if others and all(type(entry) is Scalar for entry in others):
        tracer.stop("a write at an index that is computed")
    if others:
        return _scatter(tracer, array, key, _converted(thing, array.dtype), "scatter")
    if _is_element(array, key) and not is_number(thing) and np.ndim(real(thing)):
        raise ValueError("setting an array element with a sequence")
    view = _view_of_a_round(tracer, array, key)
    if view is None:
        view = make_view(tracer, operator.getitem, [array, _as_a_view(key)], {}, indexing.VIEW)
    assign(tracer, view, thing)


def _as_a_view(key: Any) -> tuple[Any, ...]:
    """With `...`, even one element is a view."""
    entries = _entries(key)
    return entries if any(entry is ... for entry in entries) else (*entries, ...)


def _view_at(array: Any, *key: Any) -> Any:
    return array[key]


def _view_of_a_round(tracer: Tracer, array: Any, key: Any) -> Any:
    """In `energy[step] = ..`, each replay of a few rounds makes the view itself, and takes it as an array from outside.

    It is `None` unless the key has an integer that changes from round to round, and the array is from outside.
    """
    window = tracer.recorder.window(array)
    moves = [type(entry) is Symbol and entry.tape is not None for entry in _entries(key)]
    is_whole = not window.steps and window.buffer in tracer.outside.buffers
    if not (any(moves) and is_whole and tracer.is_in_a_long_loop()) or tracer.trial:
        return None
    entries = [entry if type(entry) is Symbol else fixed(entry) for entry in _as_a_view(key)]
    view = _view_at(array, *map(now, entries))
    slot = tracer.tape.steps.call(_view_at, [window.buffer.source, *map(operand_of, entries)])
    tracer.recorder.gain -= _COST_OF_A_VIEW
    return tracer.outside.adopt(Outside(view, slot, window.buffer.name))


_MOST_UNTOUCHED = 4
"""A scatter may copy its array. So NumPy does one that writes less than a share of 1 in so many."""
_MOST_SINGLE_WRITES = 10_000
_SHORTEST_ROW = 4
"""A scatter checks all indices before it writes. Without rows to gain on, that pass is worth a step for real."""


def _scatter(tracer: Tracer, array: Any, key: Any, thing: Any, op: str) -> None:
    operands = [array, key, thing]
    arrays = arrays_in(operands)
    if is_complex(array) or any(map(_is_mask, _entries(key))) or tracer.is_within_try():
        raise Unsupported("this assignment through an array of indices")
    count = math.prod(np.broadcast_shapes(*map(shape_of, _entries(key))))
    rows = math.prod(array.shape[: len(_entries(key))])
    is_few = count * _MOST_UNTOUCHED < rows
    is_by_elements = count > _MOST_SINGLE_WRITES and array.size < rows * _SHORTEST_ROW
    if not count or ((is_few or is_by_elements) and not tracer.job.is_strict):
        raise Unsupported("assignment through these indices, which is faster there")
    trace, (old, indices, new) = read_operands(tracer, operands, arrays, array)
    new = as_value(trace, new, old.dtype)
    tracer.recorder.write(array, indexing.scattered(old, indices, new, op))


@handles(np.ufunc.at)
@or_numpy
def _add_at(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 4 or args[0] is not np.add or type(args[1]) not in ARRAYS:
        return DECLINED
    _, array, key, thing = args
    # NumPy adds in the dtype that holds both, and rounds each sum to the array's.
    is_exact = array.dtype.kind in "iu" or array.dtype in (np.float32, np.float64)
    if not is_exact or not np.can_cast(np.asarray(_sample_of(thing)).dtype, array.dtype):
        return DECLINED
    return _scatter(tracer, as_target(array), key, thing, "scatter_add")


def _sample_of(thing: Any) -> Any:
    return thing.array if type(thing) is Scalar else mapped(now, thing)


@handles(np.copyto)
@or_numpy
def _copy_to(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    target, source = args
    if kwargs.keys() - {"casting", "where"} or type(source) not in ARRAYS:
        return DECLINED
    if not np.can_cast(source.dtype, as_target(target).dtype, kwargs.get("casting", "same_kind")):
        raise TypeError(f"cannot cast {source.dtype} to {target.dtype}")
    if "where" not in kwargs:
        return assign(tracer, target, source)
    operands = [target, source, kwargs["where"]]
    trace, (old, new, mask) = read_operands(tracer, operands, arrays_in(operands), target)
    new = ops.cast(new, old.dtype)
    return tracer.recorder.write(target, ops.apply("select", as_value(trace, mask), new, old))


@handles(np.ndarray.fill)
@or_numpy
def _fill(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    array, number = args
    if kwargs or not is_number(number):
        return DECLINED
    return assign(tracer, array, number)
