"""How messages name what the code does."""

import operator
from collections.abc import Sequence
from types import MethodDescriptorType
from typing import Any

import numpy as np

from .things import real, type_of

_SIGNS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "matmul": "@",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "lshift": "<<",
    "rshift": ">>",
    "and": "&",
    "or": "|",
    "xor": "^",
}
_OPERATORS = {
    **{getattr(operator, f"__{name}__"): sign for name, sign in _SIGNS.items()},
    **{getattr(operator, f"__i{name}__"): f"{sign}=" for name, sign in _SIGNS.items()},
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
    operator.neg: "-",
    operator.invert: "~",
    operator.getitem: "[]",
    operator.setitem: "[]=",
    operator.contains: "in",
}
_SIGN_BY_ID = {id(function): sign for function, sign in _OPERATORS.items()}


def of_function(function: Any) -> str:
    """Such as `numpy.linalg.inv`, in backquotes."""
    function = real(function)
    if sign := _SIGN_BY_ID.get(id(function)):
        return f"`{sign}`"
    if isinstance(function, np.ufunc):
        return f"the ufunc `{function.__name__}`"
    name = getattr(function, "__qualname__", None) or type(function).__name__
    module = getattr(function, "__module__", None)
    if not isinstance(module, str) or module in ("builtins", "__main__") or "." in name:
        return f"`{name.rpartition('<locals>.')[2]}`"
    public = [part for part in module.split(".") if not part.startswith("_")]
    return f"`{'.'.join([*public, name])}`"


def of_call(function: Any, args: Sequence[Any]) -> str:
    if type(function) is MethodDescriptorType and args and isinstance(args[0], np.ufunc):
        return f"`{args[0].__name__}.{function.__name__}`"
    if (function is getattr or function is setattr) and len(args) > 1:
        return f"`{type_of(args[0]).__name__}.{args[1]}`"
    if sign := _SIGN_BY_ID.get(id(function)):
        operands = args[:1] if sign.startswith("[") else args
        kinds = dict.fromkeys(type_of(operand).__name__ for operand in operands)
        return f"`{sign}` on {' and '.join(kinds)}"
    return of_function(function)
