"""`x[mask]`, whose length only a call knows.

It stays at the full shape, beside its mask. Elementwise ops work on all elements, and the mask counts only
where the result is reduced, or is assigned through the same mask:

    x[m] = np.log(x[m])       x[...] = np.where(m, np.log(x), x)
    x[m].mean()               x.mean(where=m)

Any other use needs the elements side by side. The stretch then ends before the indexing, and NumPy does it.
"""

import operator
from types import MethodType
from typing import Any

import numpy as np

from .._numpy import ufuncs
from .._numpy.registry import with_methods
from .arrays import OPERATORS
from .rebuild import Rebuilder
from .things import ARRAYS, NUMPY_DTYPES, Selection, is_number
from .tracer import HANDLERS_BY_TYPE, Tracer

_REDUCING = ["sum", "prod", "mean", "var", "std", "any", "all"]
_REDUCTIONS = {id(way): getattr(np, name) for name in _REDUCING for way in with_methods(name)}
"""By the `id` of a function or a method."""
_EXTREMES = {
    id(way): getattr(np, name)
    for name in ("max", "min")
    for way in (*with_methods(name), getattr(np, f"a{name}"))
}
_ELEMENTWISE = frozenset(
    map(id, [np.clip, np.ndarray.clip, np.where, np.round, np.ndarray.astype, np.ndarray.copy])
)
_OPERATORS = frozenset(
    id(way) for way, ufunc in OPERATORS.items() if ufunc not in (np.matmul, np.divmod)
)


def can_select(array: Any, key: Any) -> bool:
    is_mask = type(key) in ARRAYS and key.dtype.kind == "b"
    return is_mask and type(array) is np.ndarray and array.ndim > 0 and key.shape == array.shape


def select(tracer: Tracer, array: Any, mask: Any) -> Selection:
    """Its parts are copies, as either array may be written later."""
    values, mask = (tracer.call(np.copy, [part]) for part in (array, mask))
    return Selection(values, mask, tracer.step, tracer.place)


def _is_same_mask(tracer: Tracer, a: Any, b: Any) -> bool:
    """Whether they are one node, as the two `x > 0` of `x[x > 0] = f(x[x > 0])` are."""
    if a is b:
        return True
    recorder = tracer.recorder
    recorder.prepare([a, b], None, tracer.place)
    return bool(recorder.read(a).node == recorder.read(b).node)


def _is_elementwise(function: Any, args: list[Any]) -> bool:
    if type(function) is np.ufunc:
        is_formula = function.signature is None and ufuncs.has_formula(function)
        return is_formula and len(args) == function.nin
    return id(function) in _OPERATORS or id(function) in _ELEMENTWISE


def _fits(tracer: Tracer, operand: Any, mask: Any) -> bool:
    """Whether it has the same meaning beside the whole array as beside the selected elements."""
    if type(operand) is Selection:
        return _is_same_mask(tracer, operand.mask, mask)
    if type(operand) in ARRAYS:
        return bool(operand.ndim == 0)
    return is_number(operand) or operand is None or isinstance(operand, type | np.dtype)


def _refuse_if_empty(has_elements: Any, name: str) -> None:
    if not has_elements:
        raise ValueError(f"zero-size array to reduction operation {name} which has no identity")


def _extreme(tracer: Tracer, function: Any, selection: Selection) -> Any:
    """It ends the region, so that the replay can raise NumPy's error where the mask selects nothing."""
    dtype = selection.values.dtype
    if dtype not in NUMPY_DTYPES or dtype.kind == "b" or tracer.is_within_try():
        tracer.give_up(selection)
    neutral = dtype.type(_lowest(dtype) if function is np.max else _highest(dtype))
    candidates = tracer.call(np.where, [selection.mask, selection.values, neutral])
    extreme = tracer.call(function, [candidates])
    has_elements = tracer.call(np.any, [selection.mask])
    tracer.recorder.flush()

    steps = tracer.tape.steps
    steps.is_acting = True
    name = "maximum" if function is np.max else "minimum"
    steps.call(_refuse_if_empty, [Rebuilder(tracer).operand(has_elements), name])
    steps.is_acting = False
    return extreme


def _lowest(dtype: Any) -> Any:
    return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


def _highest(dtype: Any) -> Any:
    return np.inf if dtype.kind == "f" else np.iinfo(dtype).max


def _call(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """A call with a selection among its arguments."""
    first = next(arg for arg in [*args, *kwargs.values()] if type(arg) is Selection)
    mask = first.mask

    if function is getattr and len(args) == 2 and args[0] is first and type(args[1]) is str:
        method = getattr(np.ndarray, args[1], None)
        if any(id(method) in known for known in (_REDUCTIONS, _EXTREMES, _ELEMENTWISE)):
            return MethodType(method, first)
    elif id(function) in _REDUCTIONS and len(args) == 1 and kwargs.keys() <= {"dtype", "ddof"}:
        if args[0] is first:
            return tracer.call(_REDUCTIONS[id(function)], [first.values], kwargs | {"where": mask})
    elif id(function) in _EXTREMES and len(args) == 1 and not kwargs:
        return _extreme(tracer, _EXTREMES[id(function)], first)
    elif function is operator.setitem and args[2] is first and can_select(args[0], args[1]):
        array, key, _ = args
        if _is_same_mask(tracer, key, mask):
            options = {"casting": "unsafe", "where": mask}
            return tracer.call(np.copyto, [array, first.values], options)
    elif (
        _is_elementwise(function, args) and not kwargs and all(_fits(tracer, x, mask) for x in args)
    ):
        values = tracer.call(function, [x.values if type(x) is Selection else x for x in args])
        is_in_place = values is first.values
        return first if is_in_place else Selection(values, mask, first.born_at, first.place)
    return tracer.give_up(first)


HANDLERS_BY_TYPE[Selection] = _call
