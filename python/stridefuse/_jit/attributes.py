"""Handlers for attributes, and for the calls that classes define."""

from abc import ABCMeta
from collections import namedtuple
from enum import Enum, EnumType
from functools import partial
from types import (
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from .. import _native
from .._bytecode.host import NULL
from .._tracing.numbers import Symbol, fixed
from .classes import Classes, bases_after
from .things import (
    ARRAYS,
    COLLECTIONS,
    DECLINED,
    Instance,
    Outside,
    Scalar,
    Transient,
    is_named_tuple,
    is_plain,
    real,
    type_of,
)
from .tracer import HANDLERS_BY_TYPE, Tracer, handles

_LAYOUT = frozenset(["dtype", "ndim", "itemsize", "strides", "nbytes", "device", "__class__"])
_VIEWS = {"T": np.transpose, "mT": np.matrix_transpose, "real": np.real, "imag": np.imag}
_PASSIVE_DESCRIPTORS = (
    FunctionType,
    staticmethod,
    classmethod,
    MemberDescriptorType,
    MethodDescriptorType,
    WrapperDescriptorType,
    type(vars(namedtuple("Sample", "field"))["field"]),
    _native.Dispatcher,
)
"""Binding one of these runs none of the user's code."""
_PASSIVE_NAMES = frozenset(["__class__", "__name__", "__dict__"])
_USUAL_LOOKUPS: frozenset[Any] = frozenset(
    kind.__getattribute__ for kind in (object, SimpleNamespace, tuple, list, dict, partial)
)
_USUAL_STORES = (object.__setattr__, SimpleNamespace.__setattr__)
USUAL_METACLASSES = (type, ABCMeta, EnumType)


def _is_passive(classes: Classes, member: Any) -> bool:
    return isinstance(member, _PASSIVE_DESCRIPTORS) or not classes.has(type(member), "__get__")


def _has_usual_lookup(classes: Classes, kind: type) -> bool:
    return classes.member(kind, "__getattribute__") in _USUAL_LOOKUPS


def _runs_no_code(classes: Classes, thing: Any, name: str) -> bool:
    """Whether looking the attribute up only reads, be it there or not."""
    kind = type(thing)
    if kind is ModuleType:
        return name in vars(thing) or "__getattr__" not in vars(thing)
    if isinstance(thing, type):
        member = classes.member(thing, name)
        is_passive = kind is EnumType or type(member) is property or _is_passive(classes, member)
        return kind in USUAL_METACLASSES and is_passive
    if kind is super:
        member = classes.member_after(thing.__self_class__, thing.__thisclass__, name)
        return _is_passive(classes, member)
    if isinstance(thing, Enum) and name in ("name", "value"):
        return True
    if not _has_usual_lookup(classes, kind):
        return False
    member = classes.member(kind, name)
    is_in_instance = name in getattr(thing, "__dict__", ()) if kind.__dictoffset__ else False
    if is_in_instance and not classes.has(type(member), "__set__"):
        return True
    if member is NULL:
        return not classes.has(kind, "__getattr__")
    return name in _PASSIVE_NAMES or _is_passive(classes, member)


def _of_array(tracer: Tracer, array: Any, name: str) -> Any:
    tracer.used_on_arrays.add(name)
    if name == "shape":
        return tuple(map(Symbol, array.shape))
    if name == "size":
        return Symbol(array.size)
    if name in _VIEWS:
        return tracer.call(_VIEWS[name], [array])
    if name == "resize":
        # `live` hands the frame over here.
        return DECLINED
    is_method = type(getattr(type(array), name, None)) is MethodDescriptorType
    return getattr(array, name) if is_method or name in _LAYOUT else DECLINED


def _of_scalar(tracer: Tracer, scalar: Any, name: str) -> Any:
    """Of a `Scalar` or a `Symbol`."""
    tracer.used_on_arrays.add(name)
    kind = type_of(scalar)
    if name in ("real", "imag") and type(scalar) is Scalar:
        return tracer.call(_VIEWS[name], [scalar])
    method = getattr(kind, name, None)
    if type(method) is MethodDescriptorType:
        return MethodType(method, scalar)
    if name in ("dtype", "shape", "ndim", "size", "itemsize", "__class__"):
        return getattr(kind(0), name)
    return getattr(fixed(scalar), name) if type(scalar) is Symbol else DECLINED


def _lookup(tracer: Tracer, thing: Any, name: str) -> Any:
    kind = type(thing)
    if kind in ARRAYS:
        return _of_array(tracer, thing, name)
    if kind is Scalar or kind is Symbol:
        return _of_scalar(tracer, thing, name)
    if kind is Instance:
        return _of_instance(tracer, thing, name)
    if kind is Outside and type_of(thing) in COLLECTIONS:
        method = getattr(type_of(thing), name, None)
        return MethodType(method, thing) if type(method) is MethodDescriptorType else DECLINED
    if kind is _SuperOfInstance:
        return thing.method(tracer, name)
    if isinstance(thing, Transient):
        return getattr(thing, name) if name in ("__enter__", "__exit__") else DECLINED
    if is_named_tuple(thing) and name not in thing._fields:
        return _from_class(tracer, thing, name)
    is_value = is_plain(thing) and not isinstance(thing, type | Enum | tuple)
    if is_value or kind in COLLECTIONS or kind in (np.ufunc, slice):
        return getattr(thing, name)
    if _runs_no_code(tracer.classes, real(thing), name):
        return tracer.outside.attribute(thing, name)
    is_usual = _has_usual_lookup(tracer.classes, type_of(thing))
    is_property = type(tracer.classes.member(type_of(thing), name)) is property
    return _from_class(tracer, thing, name) if is_usual and is_property else DECLINED


def _of_instance(tracer: Tracer, instance: Instance, name: str) -> Any:
    member = tracer.classes.member(instance.kind, name)
    is_overridden = type(member) is not MemberDescriptorType and tracer.classes.has(
        type(member), "__set__"
    )
    if name in instance.attributes and not is_overridden:
        return instance.attributes[name]
    return instance.kind if name == "__class__" else _from_class(tracer, instance, name)


def _from_class(tracer: Tracer, thing: Any, name: str) -> Any:
    """An attribute that the object does not hold itself."""
    kind = type_of(thing)
    descriptor = tracer.classes.member(kind, name)
    is_known = type(descriptor) in (property, FunctionType, staticmethod, classmethod)
    if descriptor is NULL or tracer.classes.has(kind, "__getattr__"):
        return DECLINED
    if not is_known and tracer.classes.has(type(descriptor), "__get__"):
        return DECLINED
    found = tracer.outside.attribute(kind, name)
    if type(descriptor) is FunctionType:
        return MethodType(found, thing)
    if type(descriptor) is not property:
        return found
    getter = tracer.outside.attribute(found, "fget")
    return tracer.call(getter, [thing]) if tracer.can_interpret(getter) else DECLINED


@handles(getattr, hasattr, opens_first=False)
def _get(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) not in (2, 2 + (function is getattr)) or type(args[1]) is not str:
        return DECLINED
    thing, name, *default = args
    if function is getattr and not default:
        return _lookup(tracer, thing, name)
    if type(thing) in (np.ndarray, Scalar, Symbol):
        tracer.used_on_arrays.add(name)
        is_there = hasattr(type_of(thing), name)
    elif tracer.outside.source_of(thing) is not None and _runs_no_code(
        tracer.classes, real(thing), name
    ):
        is_there = tracer.outside.read(hasattr, [thing, name], name)
    else:
        return DECLINED
    if function is hasattr:
        return is_there
    return _lookup(tracer, thing, name) if is_there else default[0]


@handles(setattr, object.__setattr__, opens_first=False)
def _set(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 3 or type(args[1]) is not str:
        return DECLINED
    thing, name, value = args
    if type(thing) is not Instance:
        tracer.stop(f"a change to the attribute `{name}`")
    classes = tracer.classes
    descriptor = classes.member(thing.kind, name)
    is_usual = function is not setattr or classes.member(thing.kind, "__setattr__") in _USUAL_STORES
    is_slot = type(descriptor) is MemberDescriptorType
    has_room = is_slot or (
        thing.kind.__dictoffset__ and not classes.has(type(descriptor), "__set__")
    )
    if not is_usual or not has_room:
        return DECLINED
    thing.attributes[name] = value
    return None


@handles(super)
def _super(tracer: Tracer, _function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if kwargs or len(args) != 2 or not isinstance(args[0], type):
        return DECLINED
    if type(args[1]) is Instance:
        return _SuperOfInstance(tracer.step, *args)
    is_outside = type(args[1]) is Outside or isinstance(args[1], type)
    return tracer.outside.read(super, args, "super()") if is_outside else DECLINED


class _SuperOfInstance(Transient):
    def __init__(self, born_at: int, after: type, instance: Instance) -> None:
        super().__init__(born_at)
        self._after = after
        self._instance = instance

    def method(self, tracer: Tracer, name: str) -> Any:
        kind = self._instance.kind
        if type(tracer.classes.member_after(kind, self._after, name)) is not FunctionType:
            return DECLINED
        owner = next(base for base in bases_after(kind, self._after) if name in vars(base))
        return MethodType(tracer.outside.attribute(owner, name), self._instance)


def special_method(tracer: Tracer, thing: Any, name: str) -> Any:
    """That of its class, if the tracer can interpret it."""
    kind = type_of(thing)
    if not tracer.can_interpret(tracer.classes.member(kind, name)):
        return None
    return tracer.outside.attribute(kind, name)


def _construct(tracer: Tracer, kind: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    if type(kind) not in (type, ABCMeta):
        return DECLINED
    classes = tracer.classes
    new = classes.member(kind, "__new__")
    has_fields = issubclass(kind, tuple) and "_fields" in vars(kind) and "_make" in vars(kind)
    if has_fields and kind.__init__ is object.__init__ and type(new) is staticmethod:
        classes.guard_names(kind)
        return kind(*args, **kwargs)
    instance = Instance(kind)
    if kind is SimpleNamespace and not args:
        instance.attributes.update(kwargs)
        return instance
    is_usual = (
        new is object.__new__
        and classes.member(kind, "__getattribute__") is object.__getattribute__
        and not classes.has(kind, "__del__")
        and not getattr(kind, "__abstractmethods__", None)
    )
    initializer = is_usual and special_method(tracer, instance, "__init__")
    if not initializer or tracer.call(initializer, [instance, *args], kwargs) is not None:
        return DECLINED
    return instance


def _call_an_object(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    kind = type_of(function)
    if issubclass(type(function), type):
        return _construct(tracer, function, args, kwargs)
    if issubclass(kind, partial) and tracer.classes.member(kind, "__call__") is partial.__call__:
        args = tracer.listed(tracer.outside.attribute(function, "args")) + args
        keywords = tracer.as_dict(tracer.outside.attribute(function, "keywords")) | kwargs
        return tracer.dispatch(tracer.outside.attribute(function, "func"), args, keywords)
    if method := special_method(tracer, function, "__call__"):
        return tracer.dispatch(method, [function, *args], kwargs)
    return DECLINED


HANDLERS_BY_TYPE[object] = _call_an_object
HANDLERS_BY_TYPE[FunctionType] = Tracer.interpret
