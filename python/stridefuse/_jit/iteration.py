"""Handlers for the functions that go through iterables."""

import functools
import itertools
import math
import operator
from typing import Any

from .._bytecode.host import NULL
from .._numpy.registry import Unsupported
from .._tracing.numbers import fixed
from .things import ARRAYS, DECLINED, NUMBER_TYPES, has_data, is_plain
from .tracer import OwnIterator, Tracer, handles

_MOST_ROUNDS = 256


def is_short(tracer: Tracer, iterable: Any) -> bool:
    """Whether to go through it here. Python is faster with the elements of an array, or a long range."""
    if not tracer.can_iterate(iterable):
        return False
    if type(iterable) in ARRAYS:
        return tracer.job.is_strict or len(iterable) < _MOST_ROUNDS
    return type(iterable) is not range or len(iterable) < _MOST_ROUNDS


# Those that give iterators.

_OF_ALL_ARGUMENTS = (zip, itertools.chain, itertools.zip_longest)
_OF_THE_FIRST_ARGUMENT = (enumerate, itertools.islice, itertools.pairwise)
_EAGER = (itertools.product, itertools.combinations, itertools.permutations)
"""They go through their iterables at once."""


@handles(*_OF_ALL_ARGUMENTS, *_OF_THE_FIRST_ARGUMENT, *_EAGER)
def _rearrange(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """These look into no item."""
    count = len(args) if function in (*_OF_ALL_ARGUMENTS, itertools.product) else 1
    iterables = args[:count]
    rest = args[count:]
    if not iterables or not all(map(tracer.can_iterate, iterables)) or not is_plain([rest, kwargs]):
        return DECLINED
    if function in _EAGER and not all(is_short(tracer, iterable) for iterable in iterables):
        return DECLINED
    iterators = [tracer.iterate(iterable) for iterable in iterables]
    return tracer.own_iterator(function(*iterators, *fixed(rest), **fixed(kwargs)))


@handles(map)
def _map(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if len(args) < 2 or not all(map(tracer.can_iterate, args[1:])) or not is_plain(kwargs):
        return DECLINED
    rows = zip(*map(tracer.iterate, args[1:]), **fixed(kwargs))
    return tracer.own_iterator(tracer.call(args[0], list(row)) for row in rows)


@handles(filter)
def _filter(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 2 or not tracer.can_iterate(args[1]):
        return DECLINED
    test = bool if args[0] is None else args[0]
    items = tracer.iterate(args[1])
    return tracer.own_iterator(item for item in items if tracer.truth(tracer.call(test, [item])))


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
    if not is_short(tracer, iterable):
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


# Those that compare items.


@handles(min, max, sorted)
def _order(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    options = dict(kwargs)
    key = options.pop("key", None)
    is_one_iterable = len(args) == 1 and is_short(tracer, args[0])
    has_items = is_one_iterable or (len(args) > 1 and function is not sorted)
    if not has_items or "default" in options or not is_plain(options):
        return DECLINED
    items = tracer.listed(args[0]) if is_one_iterable else args
    keys = items if key is None else [tracer.call(key, [item]) for item in items]

    if has_data(keys) and function is not sorted:
        advice = f"use `np.{function.__name__}imum`" if key is None else ""
        why = Unsupported(f"`{function.__name__}` of traced values", advice)
        return tracer.foreign(function, [items], {}, why)
    if not is_plain(keys):
        return tracer.foreign(function, [items], {})
    are_numbers = len(items) > 1 and NUMBER_TYPES.issuperset(map(type, items))
    if are_numbers and function is not sorted and key is None:
        # So the numbers stay free to change.
        return tracer.pure(function, items, options)
    places = function(range(len(items)), key=fixed(keys).__getitem__, **fixed(options))
    return [items[place] for place in places] if function is sorted else items[places]


# Those that combine items.


def _sum_of(start: Any, *numbers: Any) -> Any:
    return sum(numbers, start)


@handles(sum)
def _sum(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if len(args) + len(kwargs) not in (1, 2) or kwargs.keys() - {"start"} or not args:
        return DECLINED
    total = kwargs.get("start", args[1] if len(args) == 2 else 0)
    if not is_short(tracer, args[0]) or isinstance(total, str | bytes):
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
    if kwargs or len(args) not in (2, 3) or not is_short(tracer, args[1]):
        return DECLINED

    def combine(total: Any, item: Any) -> Any:
        return tracer.call(args[0], [total, item])

    return functools.reduce(combine, tracer.iterate(args[1]), *args[2:])


@handles(math.prod)
def _product(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if len(args) != 1 or kwargs.keys() - {"start"} or not is_short(tracer, args[0]):
        return DECLINED
    return tracer.call(functools.reduce, [operator.mul, args[0], kwargs.get("start", 1)])
