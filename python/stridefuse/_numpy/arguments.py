"""Fits the arguments of a NumPy call to the parameters of its rule."""

import inspect
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from .._tracing.trace import Trace, Value
from .operands import as_value
from .registry import Rule, Unsupported

_signature = lru_cache(maxsize=512)(inspect.signature)


def check(rule: Rule, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    """A rule leaves out the parameters that it cannot honour."""
    signature = _signature(rule.apply)
    try:
        signature.bind(None, *args, **kwargs)
    except TypeError:
        unknown = kwargs.keys() - signature.parameters.keys()
        what = f"`{min(unknown)}=`" if unknown else "these positional arguments"
        raise Unsupported(f"{name} with {what}") from None


def apply(rule: Rule, trace: Trace, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A parameter of the type `Value` gets one, be it given a list or a number."""
    signature = _signature(rule.apply)
    bound = signature.bind(trace, *args, **kwargs)
    for name, argument in bound.arguments.items():
        if signature.parameters[name].annotation is Value:
            bound.arguments[name] = as_value(trace, argument)
    return rule.apply(*bound.args, **bound.kwargs)
