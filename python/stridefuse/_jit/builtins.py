"""Handlers for Python's operators, built-in functions and containers."""

import abc
import copy
import functools
import math
import operator
import sys
import typing
from types import MethodDescriptorType
from typing import Any

import numpy as np

from .._numpy import ufuncs
from .._numpy.registry import Unsupported
from .._tracing.numbers import Symbol, fixed
from . import arrays, items
from .attributes import USUAL_METACLASSES, special_method
from .iteration import is_short
from .things import (
    ARRAYS,
    COLLECTIONS,
    DECLINED,
    NUMBER_TYPES,
    Instance,
    Outside,
    Scalar,
    Transient,
    is_data,
    is_plain,
    is_sequence,
    leaves,
    real,
    type_of,
)
from .tracer import HANDLERS_BY_TYPE, Tracer, handles

# Functions of plain values.

_MATH = [function for name, function in vars(math).items() if callable(function) and name[0] != "_"]
_MATH.remove(math.prod)
_CONVERSIONS = (int, float, complex, round, operator.index)
_OF_DTYPES = (
    np.dtype,
    np.finfo,
    np.iinfo,
    np.issubdtype,
    np.can_cast,
    np.promote_types,
    np.isdtype,
)
_VALUE_TYPES = (
    str,
    bytes,
    int,
    float,
    complex,
    range,
    slice,
    tuple,
    frozenset,
    np.generic,
    np.dtype,
)


@handles(*_MATH, *_CONVERSIONS, *_OF_DTYPES, np.broadcast_shapes)
@handles(range, str, repr, ascii, format, ord, chr, set, frozenset, operator.contains)
def _of_values(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if function is operator.contains and len(args) == 2 and type(args[0]) in (dict, set):
        return tracer.as_key(args[1]) in args[0]
    if function in (set, frozenset) and len(args) == 1 and is_short(tracer, args[0]):
        args = [tracer.listed(args[0])]
    if is_plain([args, kwargs]):
        return tracer.pure(function, args, kwargs)
    if args and is_data(args[0]) and (function in _CONVERSIONS or function in _MATH):
        why = Unsupported(f"`{function.__name__}` of a traced value", _instead_of(function))
        return tracer.foreign(function, args, kwargs, why)
    return tracer.foreign(function, args, kwargs)


def _instead_of(function: Any) -> str:
    """The advice for a function that takes only single numbers."""
    if function in (int, float):
        return "use `astype`"
    twin = getattr(np, function.__name__, None)
    is_fused = function is round or (isinstance(twin, np.ufunc) and ufuncs.has_formula(twin))
    return f"use `np.{function.__name__}`" if is_fused else ""


def _method(tracer: Tracer, method: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Of a built-in type whose objects never change."""
    if not issubclass(method.__objclass__, _VALUE_TYPES) or not is_plain([args, kwargs]):
        return DECLINED
    return (
        tracer.pure(method, args, kwargs) if method.__name__ not in ("tofile", "dump") else DECLINED
    )


HANDLERS_BY_TYPE[MethodDescriptorType] = _method


@handles(bool, operator.truth)
def _bool(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    return tracer.truth(args[0]) if len(args) == 1 and not kwargs else DECLINED


# Operators.

_ON_SEQUENCES = (operator.add, operator.iadd, operator.mul, operator.imul)


@handles(*arrays.OPERATORS)
def _operator(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if any(map(is_data, args)):
        if (
            type(args[0]) not in ARRAYS
            and (result := _of_a_class(tracer, function, args)) is not DECLINED
        ):
            return result
        return arrays.call_operator(tracer, function, args, kwargs)
    if kwargs or not args:
        return DECLINED
    is_change = function in arrays.IN_PLACE and type(args[0]) in (list, dict, set)
    if function in _ON_SEQUENCES and any(map(is_sequence, args)) and len(args) == 2:
        operands = [arg if is_sequence(arg) else fixed(arg) for arg in args]
        if not all(type(arg) in (tuple, list, int) for arg in operands):
            return DECLINED
        if is_change:
            tracer.before_change(args[0])
        return function(*operands)
    if not is_change and is_plain(args):
        return tracer.pure(function, args, kwargs)
    return _of_a_class(tracer, function, args)


def _of_a_class(tracer: Tracer, function: Any, args: list[Any]) -> Any:
    """Interprets the method behind an arithmetic operator, in the cases where one alone is asked."""
    name = function.__name__.strip("_")
    if function in arrays.IN_PLACE and not tracer.classes.has(type_of(args[0]), f"__{name}__"):
        name = name[1:]
    if len(args) == 2 and type_of(args[0]) in (int, float) and hasattr(operator, f"__i{name}__"):
        method = special_method(tracer, args[1], f"__r{name}__")
        operands = args[::-1]
    else:
        method = special_method(tracer, args[0], f"__{name}__")
        operands = list(args)
        kinds = [type_of(arg) for arg in args]
        if kinds[-1] is not kinds[0] and issubclass(kinds[-1], kinds[0]):
            return DECLINED
    result = tracer.call(method, operands) if method else NotImplemented
    return DECLINED if result is NotImplemented else result


# Items.


@handles(operator.getitem, opens_first=False)
def _get_item(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 2:
        return DECLINED
    container, key = args
    if type(container) in ARRAYS:
        return items.get_item(tracer, function, args, kwargs)
    if not is_plain(key):
        return DECLINED
    if is_sequence(container) or type(container) in (dict, str, bytes, range):
        return container[fixed(key)]
    if (
        type(container) is Outside
        and type_of(container) in (tuple, list, dict)
        and type(key) is not slice
    ):
        return tracer.outside.read(
            function, [container, fixed(key)], f"{container.name}[{fixed(key)}]"
        )
    if (opened := tracer.outside.opened(container)) is not container:
        return opened[fixed(key)]
    method = special_method(tracer, container, "__getitem__")
    return tracer.dispatch(method, args, {}) if method else DECLINED


@handles(operator.setitem, opens_first=False)
def _set_item(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 3:
        return DECLINED
    container, key, value = args
    if type(container) in ARRAYS:
        return items.set_item(tracer, function, args, kwargs)
    if type_of(container) not in (list, dict) or not is_plain(key):
        return DECLINED
    if type(key) is slice and not is_sequence(value):
        return DECLINED
    tracer.before_change(container)
    return function(container, fixed(key), value)


_KEYED = (dict.get, dict.pop, dict.setdefault, list.pop, list.insert, set.add, operator.delitem)
"""Their first argument after the container is a key or an index."""
_READERS = (dict.get, dict.keys, dict.values, dict.items, dict.copy, list.copy)


_WRITERS = (list.append, list.extend, list.reverse, list.clear, dict.update, set.update)


@handles(*_KEYED, *_READERS, *_WRITERS, opens_first=False)
def _of_a_container(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if not args or type_of(args[0]) not in (list, dict, set):
        return DECLINED
    container, *rest = args
    if function not in _READERS:
        tracer.before_change(container)
    elif function is dict.get and type(container) is Outside and len(rest) in (1, 2):
        key = tracer.as_key(rest[0])
        if tracer.outside.read(operator.contains, [container, key], "in"):
            return tracer.call(operator.getitem, [container, key])
        return rest[1] if len(rest) == 2 else None
    container = tracer.outside.opened(container)
    if type(container) is Outside:
        return DECLINED
    if function in _KEYED and rest:
        if not is_plain(rest[0]):
            return DECLINED
        rest[0] = fixed(rest[0])
    if function is list.extend and len(rest) == 1:
        rest = [tracer.listed(rest[0])]
    if function is set.update:
        rest = [list(map(tracer.as_key, tracer.listed(other))) for other in rest]
    if function is dict.update and any(type(other) is not dict for other in rest):
        return DECLINED
    result = function(container, *rest, **kwargs)
    if function in (dict.keys, dict.values, dict.items):
        tracer.births[id(result)] = (result, tracer.step)
    return result


@handles(len, opens_first=False)
def _length(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 1:
        return DECLINED
    (thing,) = args
    if type(thing) in ARRAYS:
        return Symbol(len(thing))
    if type(thing) in COLLECTIONS or is_sequence(thing):
        return len(thing)
    return tracer.outside.read(len, args, "len") if type_of(thing) in COLLECTIONS else DECLINED


@handles(slice, functools.partial)
def _holder(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


# Types, copies and modules.


@handles(type, callable, opens_first=False)
def _type(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 1 or isinstance(args[0], Transient):
        return DECLINED
    if is_data(args[0]):
        tracer.used_on_arrays.add("__class__")
    kind = type_of(args[0])
    return kind if function is type else tracer.classes.has(kind, "__call__")


@handles(isinstance, issubclass, opens_first=False)
def _is_instance(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 2:
        return DECLINED
    thing, classes = args
    if isinstance(thing, Transient):
        return DECLINED
    members = [member for leaf in leaves(classes) for member in getattr(leaf, "__args__", [leaf])]
    if not all(type(member) in USUAL_METACLASSES for member in members):
        return DECLINED
    if any(type(member) is abc.ABCMeta for member in members):
        # It changes whenever a class is registered with one.
        steps = tracer.tape.steps
        steps.check_equals(steps.call(abc.get_cache_token, []), abc.get_cache_token())
    if function is issubclass:
        return issubclass(thing, classes) if type(thing) in USUAL_METACLASSES else DECLINED
    if is_data(thing):
        tracer.used_on_arrays.add("__class__")
    if type(thing) in (Scalar, Instance):
        return issubclass(type_of(thing), classes)
    return isinstance(real(thing), classes)


@handles(typing.cast, opens_first=False)
def _cast(_tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    return args[1] if len(args) == 2 and not kwargs else DECLINED


@handles(copy.copy, copy.deepcopy)
def _copy(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 1:
        return DECLINED
    (thing,) = args
    if type(thing) is np.ndarray and not thing.dtype.hasobject:
        return tracer.call(np.ndarray.__copy__, args)
    if type(thing) is Scalar or type(thing) in NUMBER_TYPES:
        return thing
    return thing.copy() if function is copy.copy and type(thing) in (list, dict) else DECLINED


@handles(__import__)
def _import(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Of a module that is there already."""
    if kwargs or len(args) != 5:
        return DECLINED
    name, _globals, _locals, names, level = args
    module = sys.modules.get(name)
    if level or module is None or not all(wanted in vars(module) for wanted in names or ()):
        return DECLINED
    return tracer.outside.read(
        sys.modules.__getitem__, [name if names else name.partition(".")[0]], name
    )
