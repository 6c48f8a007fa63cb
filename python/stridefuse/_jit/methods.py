"""Binds a jitted function to an object."""

import weakref
from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any


class _Method(partial):  # type: ignore[type-arg]
    """The `__func__` of a bound method. It knows the object, so that the method has `explain`."""

    func: Any
    get_instance: Callable[[], Any]
    """A weak reference, if the object allows one."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.func, name)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Method and other.func is self.func

    def __hash__(self) -> int:
        return hash(self.func)

    @property
    def explain(self) -> Callable[..., Any]:
        # In `Model().step.explain(x)` the object has no other owner by the time of the call.
        return partial(_explain, self.func, self.get_instance())


def _explain(function: Any, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
    if instance is None or (args and args[0] is instance):
        return function.explain(*args, **kwargs)
    return function.explain(instance, *args, **kwargs)


class Methods:
    """Keeps the `__func__` for each object as long as that lives, as `weakref.WeakMethod` expects."""

    def __init__(self) -> None:
        self._by_instance: dict[int, _Method] = {}

    def bind(self, function: Any, instance: Any) -> MethodType:
        method = self._by_instance.get(id(instance))
        return MethodType(method or self._add(function, instance), instance)

    def _add(self, function: Any, instance: Any) -> _Method:
        method = _Method(function)
        if not type(instance).__weakrefoffset__:
            method.get_instance = lambda: instance
            return method
        # The callback gets the dead reference, which serves as the default of `pop`.
        forget = partial(self._by_instance.pop, id(instance))
        method.get_instance = weakref.ref(instance, forget)
        return self._by_instance.setdefault(id(instance), method)
