"""Handlers for what NumPy does with arrays. Each records ops, or says why NumPy has to do the step."""

import operator
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _dtypes
from .._errors import Error
from .._numpy import arguments, elementwise, reductions, special, ufuncs
from .._numpy.creation import LONG_TABLES, SCALAR_TYPES, TAKE_A_DEVICE
from .._numpy.operands import as_value, stand_in
from .._numpy.registry import RULES, Rule, Unsupported, always, never, some_axes, with_methods
from .._tracing import ops
from .._tracing.numbers import Symbol, fixed, now
from .._tracing.trace import Trace, Value
from . import floating_errors, naming, searches
from .miniatures import Model, is_in_c_order, model_of
from .recorder import ViewStep
from .stops import Doubt
from .strict import EXACT_TABLES
from .things import (
    ARRAYS,
    DECLINED,
    NUMBER_TYPES,
    NUMPY_DTYPES,
    Scalar,
    has_data,
    is_plain,
    leaves,
    mapped,
    real,
    type_of,
    why_unusable,
)
from .tracer import HANDLERS_BY_TYPE, Handler, Tracer, handles

_EXACT_UFUNCS = frozenset(
    [np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute, np.square, np.sqrt]
    + [np.floor, np.ceil, np.rint, np.maximum, np.minimum, np.isnan, np.isinf, np.isfinite]
)
"""NumPy gives the same bits for these on every CPU."""


def or_numpy(handler: Handler) -> Handler:
    """Leaves the step to NumPy if `handler` raises."""

    def attempt(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        try:
            return handler(tracer, function, args, kwargs)
        except Unsupported as reason:
            why = type(reason)(reason.what, reason.advice)
        except Exception as error:  # noqa: BLE001 - NumPy decides whether it is the user's
            detail = f": {error}" if isinstance(error, Error) else ""
            why = Doubt(f"this call of {naming.of_call(function, args)}{detail}")
        return tracer.foreign(function, args, kwargs, why)

    return attempt


def arrays_in(things: Any) -> list[Any]:
    """All else in them has to be plain."""
    arrays = []
    for leaf in leaves(things):
        if type(leaf) in NUMBER_TYPES:
            continue
        if type(leaf) is Scalar:
            arrays.append(leaf.array)
        elif isinstance(real(leaf), np.ndarray):
            if why := why_unusable(real(leaf)):
                raise why
            arrays.append(leaf)
        elif type_of(leaf) in (list, tuple):
            raise Unsupported(f"a long {type_of(leaf).__name__} as an operand", "pass an array")
        elif not is_plain(leaf):
            raise Unsupported(f"an operand of the type {type_of(leaf).__name__}")
    return arrays


def read_operands(
    tracer: Tracer, operands: Any, arrays: Sequence[Any], target: Any = None
) -> tuple[Trace, Any]:
    """Readies the region for an op. Returns its trace, and the operands with values for their arrays."""
    if not floating_errors.is_quiet():
        raise Unsupported("an op under an `np.errstate` that raises")
    recorder = tracer.recorder
    trace = recorder.prepare(arrays, target, tracer.place)

    vary = tracer.varying()

    def value_of(thing: Any) -> Any:
        if type(thing) in ARRAYS:
            return recorder.read(thing)
        return recorder.read(thing.array) if type(thing) is Scalar else vary(thing)

    return trace, mapped(value_of, operands)


def _result(tracer: Tracer, value: Value, model: Model, is_scalar: bool) -> Any:
    dtype = _dtypes.to_numpy(value.dtype)
    if model.dtype is not None and model.dtype != dtype:
        raise Unsupported(f"a result that NumPy makes in {model.dtype}")
    if model.rank not in (None, value.rank):
        raise Unsupported(f"a result that NumPy gives the rank {model.rank}")
    array = tracer.recorder.new_array(
        value, dtype if model.dtype is None else model.dtype, model.order
    )
    return Scalar(array) if is_scalar else array


def as_target(out: Any) -> Any:
    """The array in an argument `out`."""
    (out,) = out if type(out) is tuple else (out,)
    if out is not None and (why := why_unusable(real(out))):
        raise why
    return out


# Functions and methods.


def call_rule(
    tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any], rule: Rule
) -> Any:
    options = dict(kwargs)
    out = as_target(options.pop("out", None))
    device = options.get("device")
    if function in TAKE_A_DEVICE and (device is None or (type(device) is str and device == "cpu")):
        options.pop("device", None)
    arrays = arrays_in([args, options])
    arguments.check(rule, naming.of_function(function), args, options)
    if rule.is_view is not never:
        if not args or len(arrays) != 1 or arrays[0] is not args[0]:
            raise Unsupported(f"{naming.of_function(function)} of anything but one array")
        if rule.is_view(args[0], *fixed(args[1:]), **fixed(options)):
            return make_view(tracer, function, args, kwargs, rule)
    if not rule.takes_complex and any(map(is_complex, leaves([args, kwargs]))):
        raise Unsupported(f"{naming.of_function(function)} of complex numbers")
    if out is not None:
        options = _accumulating_in(out, function, args, options)
    if not tracer.job.is_strict and (why := rule.why_numpy(*args, **options)):
        raise Unsupported(why)
    if rule.search:
        searches.check(tracer, rule.search(*args, **options))

    # A function that takes no `out` fails here.
    asked = options | {"out": None} if "out" in kwargs else options
    model = model_of(rule.model or function, args, asked, is_shortened=bool(arrays))
    if model.operand is not None and out is None:
        return model.operand
    if not rule.takes_complex and model.dtype is not None and model.dtype.kind == "c":
        raise Unsupported(f"{naming.of_function(function)} in {model.dtype}")
    if model.is_scalar and out is None and not has_data([args, options]):
        return tracer.pure(function, args, options)
    if rule.checks_indices and tracer.is_within_try():
        raise Unsupported("an index that may be out of range, within `try` or `with`")
    trace, (values, value_options) = read_operands(tracer, (args, options), arrays, out)
    value = arguments.apply(rule, trace, values, value_options)
    if out is None:
        return _result(tracer, value, model, model.is_scalar)
    if out.shape != trace.check(value) or out.dtype != model.dtype:
        raise Doubt(f"{naming.of_function(function)} into this `out`")
    tracer.recorder.write(out, ops.cast(value, _dtypes.from_numpy(out.dtype)))
    return out


def is_complex(thing: Any) -> bool:
    if type(thing) in ARRAYS:
        return bool(thing.dtype.kind == "c")
    return issubclass(type_of(thing), complex | np.complexfloating)


_ACCUMULATING = frozenset(
    way
    for name in ("sum", "prod", "cumsum", "cumprod", "mean", "cumulative_sum", "cumulative_prod")
    for way in with_methods(name)
)


def _accumulating_in(out: Any, function: Any, args: list[Any], options: dict[str, Any]) -> Any:
    """NumPy adds up in the dtype of `out`, if that holds the operand's."""
    has_dtype = len(args) > 2 or options.get("dtype") is not None
    if function not in _ACCUMULATING or has_dtype or out.dtype.kind != "f":
        return options
    return options | {"dtype": out.dtype} if np.can_cast(args[0].dtype, out.dtype) else options


def make_view(
    tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any], rule: Rule
) -> Any:
    """NumPy makes it, which reads no element."""
    base = args[0]
    result = function(base, *fixed(args[1:]), **fixed(kwargs))
    views = result if type(result) in (list, tuple) else [result]
    if any(type(view) not in ARRAYS for view in views):
        raise Unsupported(f"{naming.of_function(function)} of an array with no axis")
    rest, options = mapped(tracer.varying(), (args[1:], kwargs))
    tracer.note_view(fixed(args[1:]))
    for part, view in enumerate(views):
        if view is not base:
            step = ViewStep(function, rule, rest, options, part if views is result else None)
            tracer.recorder.add_view(view, base, step)
    return result


def _function(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    return call_rule(tracer, function, args, kwargs, RULES[function])


handles(*RULES)(or_numpy(_function))


def add_scipys_functions() -> None:
    """Before a trace. Code can call them only if it has imported SciPy, which takes long."""
    module = sys.modules.get("scipy.special")
    for name, rule in special.ROW_RULES.items():
        function = getattr(module, name, None)
        if function and function not in RULES:
            RULES[function] = rule
            handles(function)(or_numpy(_function))


@handles(np.real, np.imag)
@or_numpy
def _part(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """That of a complex array is a view."""
    rule = RULES[function]
    if len(args) == 1 and type(args[0]) in ARRAYS and is_complex(args[0]):
        rule = rule._replace(is_view=always)
    return call_rule(tracer, function, args, kwargs, rule)


@handles(np.ndarray.__array_namespace__)
def _namespace(_tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    return np if len(args) == 1 and not kwargs else DECLINED


@handles(np.gradient)
@or_numpy
def _gradient(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """It gives an array for each axis."""
    array, *spacings = args
    if type(array) not in ARRAYS or not array.ndim:
        return DECLINED
    axes = some_axes(kwargs.get("axis"), array.ndim)
    if len(spacings) <= 1:
        spacings = (spacings or [1.0]) * len(axes)
    slopes = tuple(
        call_rule(tracer, function, [array, spacing], kwargs | {"axis": axis}, elementwise.GRADIENT)
        for spacing, axis in zip(spacings, axes, strict=True)
    )
    return slopes[0] if len(slopes) == 1 else slopes


# Ufuncs.


class _UfuncOptions(NamedTuple):
    out: Any = None
    where: Any = True
    dtype: Any = None
    casting: str = "same_kind"

    @staticmethod
    def of(ufunc: Any, args: list[Any], kwargs: dict[str, Any]) -> "_UfuncOptions":
        if unknown := kwargs.keys() - _UfuncOptions._fields:
            raise Unsupported(f"`{ufunc.__name__}` with `{min(unknown)}=`")
        if len(args) > ufunc.nin + 1:
            raise TypeError("too many arguments")
        options = _UfuncOptions(*args[ufunc.nin :], **kwargs)
        if options.out is None and options.where is not True:
            raise Unsupported(f"`{ufunc.__name__}` with `where=` and no `out=`")
        if options.casting not in ("same_kind", "unsafe"):
            raise Unsupported(f"`{ufunc.__name__}` with `casting={options.casting!r}`")
        return options._replace(out=as_target(options.out))


_USUAL = _UfuncOptions()
_ANY_MODEL = Model()
_USUAL_TYPES = frozenset(dtype.type for dtype in NUMPY_DTYPES)
_TWIN_TYPES = SCALAR_TYPES - _USUAL_TYPES
"""Such as `longlong`, whose dtype equals `int64` though it is another type."""


def call_ufunc(tracer: Tracer, ufunc: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    is_of_numbers = NUMBER_TYPES.issuperset(map(type, args))
    is_reproducible = not tracer.job.is_strict or ufunc in _EXACT_UFUNCS
    if is_of_numbers and is_reproducible and not kwargs:
        return tracer.pure(ufunc, args, kwargs)
    if ufunc is np.divmod and len(args) == 2 and not kwargs:
        parts = [tracer.call(part, list(args)) for part in (np.floor_divide, np.mod)]
        return tuple(parts)
    if not ufuncs.has_formula(ufunc):
        raise Unsupported(naming.of_function(ufunc))

    options = _UfuncOptions.of(ufunc, args, kwargs) if kwargs or len(args) > ufunc.nin else _USUAL
    out = options.out
    operands = args[: ufunc.nin]
    is_masked = options.where is not True
    arrays = arrays_in([*operands, options.where, out] if is_masked else operands)
    model = _model_of_ufunc(ufunc, operands, options.dtype, arrays)
    trace, (*values, mask) = read_operands(tracer, [*operands, options.where], arrays, out)
    value = ufuncs.call(trace, ufunc, values, options.dtype, options.casting)
    if out is None:
        return _result(tracer, value, model, is_scalar=value.rank == 0)

    if not np.can_cast(model.dtype or stand_in(value), out.dtype, options.casting):
        raise TypeError(f"cannot cast {value.dtype} to {out.dtype}")
    if ufunc.signature and out.shape != trace.check(value):
        raise ValueError("a product does not broadcast to `out`")
    value = ops.cast(value, _dtypes.from_numpy(out.dtype))
    if is_masked:
        value = ops.apply("select", as_value(trace, mask), value, tracer.recorder.read(out))
    tracer.recorder.write(out, value)
    return out


def _model_of_ufunc(ufunc: Any, operands: list[Any], dtype: Any, arrays: list[Any]) -> Model:
    """The usual case needs no question."""
    is_usual = (
        dtype is None
        and all(is_in_c_order(array) and array.dtype.type in _USUAL_TYPES for array in arrays)
        and _TWIN_TYPES.isdisjoint(map(type_of, leaves(operands)))
    )
    if is_usual:
        return _ANY_MODEL
    return model_of(ufunc, operands, {"dtype": dtype, "casting": "unsafe"}, is_shortened=True)


HANDLERS_BY_TYPE[np.ufunc] = or_numpy(call_ufunc)
_REDUCTIONS = {
    (np.add, "reduce"): np.sum,
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "reduce"): np.prod,
    (np.multiply, "accumulate"): np.cumprod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.logical_and, "reduce"): np.all,
    (np.logical_or, "reduce"): np.any,
}
_RUNNING_EXTREMES = {np.maximum: "cummax", np.minimum: "cummin"}


def _outer(trace: Trace, a: Any, b: Any, *, ufunc: Any) -> Value:
    a = as_value(trace, a)
    b = as_value(trace, b)
    return ufuncs.call(trace, ufunc, [ops.unsqueeze(a, *range(a.rank, a.rank + b.rank)), b])


@handles(np.ufunc.reduce, np.ufunc.accumulate, np.ufunc.outer)
@or_numpy
def _method_of_ufunc(tracer: Tracer, method: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    ufunc, *rest = args
    bound = getattr(ufunc, method.__name__)
    if method is np.ufunc.outer and ufuncs.has_formula(ufunc):
        return call_rule(tracer, bound, rest, kwargs, Rule(partial(_outer, ufunc=ufunc)))
    if method is np.ufunc.accumulate and ufunc in _RUNNING_EXTREMES:
        rule = Rule(partial(reductions.running_extreme, _RUNNING_EXTREMES[ufunc]))
        return call_rule(tracer, bound, rest, kwargs, rule)
    function = _REDUCTIONS.get((ufunc, method.__name__))
    if function is None or not has_data(rest):
        return DECLINED
    options = {"axis": 0} | kwargs if len(rest) == 1 else kwargs
    return call_rule(tracer, function, rest, options, RULES[function]._replace(model=bound))


# Operators.

_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "matmul": np.matmul,
    "mod": np.mod,
    "pow": np.power,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
IN_PLACE = {getattr(operator, f"__i{name}__"): ufunc for name, ufunc in _ARITHMETIC.items()}
OPERATORS: dict[Callable[..., Any], Any] = {
    **{getattr(operator, f"__{name}__"): ufunc for name, ufunc in _ARITHMETIC.items()},
    **IN_PLACE,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.abs: np.absolute,
    abs: np.absolute,
    divmod: np.divmod,
    pow: np.power,
}


def _is_on_a_sequence(function: Any, args: list[Any]) -> bool:
    """As in `items += array`, and in `[0] * scalar`."""
    if type(args[0]) is list and function in IN_PLACE:
        return True
    has_array = any(isinstance(real(arg), np.ndarray) for arg in args)
    return not has_array and any(type(arg) in (list, tuple, str) for arg in args)


@or_numpy
def call_operator(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """With an array or a scalar among the operands."""
    ufunc = OPERATORS[function]
    if kwargs or len(args) != ufunc.nin:
        return DECLINED
    is_on_an_array = isinstance(real(args[0]), np.ndarray)
    if not is_on_an_array and _is_on_a_sequence(function, args):
        return DECLINED
    options = {"out": args[0]} if function in IN_PLACE and is_on_an_array else {}
    if ufunc is np.power and is_on_an_array and type(args[1]) in NUMBER_TYPES:
        return _power(tracer, args, options)
    return call_ufunc(tracer, ufunc, args, options)


def _power(tracer: Tracer, args: list[Any], options: dict[str, Any]) -> Any:
    """`array ** number`, which has shortcuts that `np.power` has not. Some give other dtypes."""
    arrays_in(args)
    base, exponent = args
    if type(now(exponent)) is int and exponent == 2:
        return call_ufunc(tracer, np.square, [base], options)
    if type(now(exponent)) is float and base.dtype.kind == "f" and exponent == 0.5:
        return call_ufunc(tracer, np.sqrt, [base], options)
    # Older NumPy has more of them.
    dtypes = [model_of(way, args, {}, is_shortened=False).dtype for way in (operator.pow, np.power)]
    if dtypes[0] != dtypes[1]:
        raise Unsupported(f"a power that this NumPy makes in {dtypes[0]}", "use `np.power`")
    return call_ufunc(tracer, np.power, args, options)


# What needs no element.


@handles(np.shape, np.ndim, np.size, np.result_type)
@handles(np.isscalar, np.iterable, np.iscomplexobj, np.isrealobj)
@or_numpy
def _describe(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    def stand_in_for(thing: Any) -> Any:
        return thing.array.dtype.type(0) if type(thing) is Scalar else now(thing)

    arrays_in([args, kwargs])
    if any(type(arg) in (list, tuple) and has_data(arg) for arg in args):
        return DECLINED
    if function is np.size:
        fixed([args[1:], kwargs])
    result = function(*mapped(stand_in_for, args), **mapped(stand_in_for, kwargs))
    return mapped(Symbol, result) if function in (np.shape, np.size) else result


_LONGEST_TABLE = 1 << 16
"""A replay keeps its tables."""


@handles(*EXACT_TABLES, np.hanning, np.hamming, np.blackman, np.logspace, np.fft.fftfreq)
def _table(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """An array that follows from a few numbers."""
    if not is_plain([args, kwargs]) or (tracer.job.is_strict and function not in EXACT_TABLES):
        return DECLINED
    # Its length is not known before it is made.
    array = function(*mapped(now, args), **mapped(now, kwargs))
    if function in LONG_TABLES and array.size > _LONGEST_TABLE:
        return or_numpy(partial(call_rule, rule=LONG_TABLES[function]))(
            tracer, function, args, kwargs
        )
    fixed([args, kwargs])
    if type(array) is not np.ndarray or array.size > _LONGEST_TABLE or why_unusable(array):
        tracer.stop(naming.of_function(function))
    return tracer.recorder.new_table(array, tracer.place)
