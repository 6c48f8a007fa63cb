"""Handlers for Python's operators, built-in functions and containers."""

import copy
import functools
import math
import operator
import sys
from types import MethodDescriptorType
from typing import Any

import numpy as np

from .._bytecode.host import NULL
from .._numpy.registry import Unsupported
from .._tracing.numbers import Symbol, fixed
from . import arrays
from .attributes import USUAL_METACLASSES, class_attribute, special_method
from .things import (
    ARRAYS,
    COLLECTIONS,
    DECLINED,
    NUMBER_TYPES,
    Instance,
    Outside,
    Scalar,
    Transient,
    has_data,
    is_data,
    is_plain,
    is_sequence,
    leaves,
    real,
    type_of,
)
from .tracer import HANDLERS_BY_TYPE, OwnIterator, Tracer, handles

# Functions of plain values.

_MATH = [function for name, function in vars(math).items() if callable(function) and name[0] != "_"]
_CONVERSIONS = (int, float, complex, round, operator.index)
_OF_DTYPES = (np.dtype, np.finfo, np.iinfo, np.issubdtype, np.can_cast, np.promote_types)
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
@handles(range, str, repr, ascii, format, ord, chr, sorted, set, frozenset, operator.contains)
def _of_values(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if function is operator.contains and len(args) == 2 and type(args[0]) in (dict, set):
        return tracer.as_key(args[1]) in args[0]
    if function in (sorted, set, frozenset) and len(args) == 1 and _is_short(tracer, args[0]):
        args = [tracer.listed(args[0])]
    if is_plain([args, kwargs]) and "key" not in kwargs:
        return tracer.pure(function, args, kwargs)
    if args and is_data(args[0]) and (function in _CONVERSIONS or function in _MATH):
        why = Unsupported(
            f"`{function.__name__}` of a traced value", "use `astype`, and `np` for `math`"
        )
        return tracer.foreign(function, args, kwargs, why)
    return tracer.foreign(function, args, kwargs)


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


@handles(min, max)
def _extreme(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or not args or (len(args) == 1 and not _is_short(tracer, args[0])):
        return DECLINED
    items = tracer.listed(args[0]) if len(args) == 1 else args
    if len(items) > 1 and all(type(item) in NUMBER_TYPES for item in items) and is_plain(items):
        return tracer.pure(function, items, {})
    if has_data(items):
        why = Unsupported(
            f"`{function.__name__}` of traced values", f"use `np.{function.__name__}imum`"
        )
        return tracer.foreign(function, [items], {}, why)
    return tracer.foreign(function, [items], {})


def _is_short(tracer: Tracer, iterable: Any) -> bool:
    """Whether to go through it here. Python is faster with the elements of an array, or a long range."""
    if type(iterable) in ARRAYS or type(iterable) is range:
        return len(iterable) < 256 if getattr(iterable, "ndim", 1) else False
    return tracer.can_iterate(iterable)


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
    if function in arrays.IN_PLACE and not hasattr(type_of(args[0]), f"__{name}__"):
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
    if not method or _may_give_up(real(method)):
        return DECLINED
    return tracer.dispatch(method, operands, {})


def _may_give_up(method: Any) -> bool:
    return "NotImplemented" in method.__code__.co_names


# Items.


@handles(operator.getitem, opens_first=False)
def _get_item(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 2:
        return DECLINED
    container, key = args
    if type(container) in ARRAYS:
        return arrays.get_item(tracer, function, args, kwargs)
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
        return arrays.set_item(tracer, function, args, kwargs)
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


# Iteration.


@handles(zip, enumerate, map)
def _combine(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    iterables = {zip: args, enumerate: args[:1], map: args[1:]}[function]
    if not iterables or not all(map(tracer.can_iterate, iterables)) or not is_plain(kwargs):
        return DECLINED
    iterators = [tracer.iterate(iterable) for iterable in iterables]
    if function is map:
        rows = zip(*iterators, **fixed(kwargs))
        return tracer.own_iterator(tracer.call(args[0], list(row)) for row in rows)
    rest = args[len(iterables) :]
    if not is_plain(rest):
        return DECLINED
    return tracer.own_iterator(function(*iterators, *fixed(rest), **fixed(kwargs)))


@handles(iter, reversed, list, tuple, dict, any, all)
def _go_through(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if not args and function in (list, tuple, dict):
        return function(**kwargs)
    if len(args) != 1 or (kwargs and function is not dict) or not tracer.can_iterate(args[0]):
        return DECLINED
    (iterable,) = args
    if function is iter:
        return tracer.iterate(iterable)
    if function is reversed:
        if type(iterable) in ARRAYS or isinstance(iterable, tuple | str):
            return tracer.iterate(tracer.call(operator.getitem, [iterable, slice(None, None, -1)]))
        return tracer.own_iterator(reversed(iterable))
    if type(iterable) in (tuple, list, dict) and function is type(iterable):
        return function(iterable, **kwargs)
    if not _is_short(tracer, iterable):
        return DECLINED
    if function is dict:
        pairs = [tracer.listed(pair) for pair in tracer.iterate(iterable)]
        return {tracer.as_key(key): value for key, value in pairs} | kwargs
    if function in (any, all):
        return function(map(tracer.truth, tracer.iterate(iterable)))
    return function(tracer.listed(iterable))


@handles(next)
def _next(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    return next(*args) if args and not kwargs and type(args[0]) is OwnIterator else DECLINED


def _sum_of(start: Any, *numbers: Any) -> Any:
    return sum(numbers, start)


@handles(sum)
def _sum(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if len(args) + len(kwargs) not in (1, 2) or kwargs.keys() - {"start"} or not args:
        return DECLINED
    total = kwargs.get("start", args[1] if len(args) == 2 else 0)
    if not _is_short(tracer, args[0]) or isinstance(total, str | bytes):
        return DECLINED
    items = tracer.iterate(args[0])

    # Python's own floats are added with compensation, so `sum` has to get them together.
    numbers = []
    while (item := next(items, NULL)) is not NULL:
        if type(item) not in NUMBER_TYPES or not is_plain([total, item]):
            break
        numbers.append(item)
    if numbers:
        total = tracer.pure(_sum_of, [total, *numbers], {})
    while item is not NULL:
        total = tracer.call(operator.add, [total, item])
        del item
        item = next(items, NULL)
    return total


@handles(functools.reduce)
def _reduce(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) not in (2, 3) or not is_sequence(args[1]) or not args[1]:
        return DECLINED
    items = [*args[2:], *args[1]]
    total = items[0]
    for item in items[1:]:
        total = tracer.call(args[0], [total, item])
    return total


# Types, copies and modules.


@handles(type, callable, opens_first=False)
def _type(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 1 or isinstance(args[0], Transient):
        return DECLINED
    if is_data(args[0]):
        tracer.used_on_arrays.add("__class__")
    return (
        type_of(args[0])
        if function is type
        else class_attribute(type_of(args[0]).__mro__, "__call__") is not NULL
    )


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
    if function is issubclass:
        return issubclass(thing, classes) if type(thing) in USUAL_METACLASSES else DECLINED
    if is_data(thing):
        tracer.used_on_arrays.add("__class__")
    if type(thing) in (Scalar, Instance):
        return issubclass(type_of(thing), classes)
    return isinstance(real(thing), classes)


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
