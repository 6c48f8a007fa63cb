"""The decorator, which finds the way for each call."""

import copy
import dataclasses
import inspect
import sys
from collections.abc import Callable
from functools import cached_property, lru_cache, partial, update_wrapper
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, overload

import numpy as np

from .. import _native
from .._explanation import Explanation
from . import builtins, independent, naming, stretches  # noqa: F401 - the first two fill the table of handlers
from .job import Job
from .live import Call, Course, Points, ShapeHistory
from .methods import Methods
from .out import as_tail_call
from .rebuild import Rebuilder
from .report import Report
from .stops import Stop
from .tensors import NotFused, TensorCalls, has_tensors
from .things import DECLINED, leaves, real
from .tracer import HANDLERS_BY_TYPE, Tracer


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    threads: int = 0,
    backend: str = "auto",
    strict: bool = False,
) -> "Function": ...
@overload
def jit(
    *, threads: int = 0, backend: str = "auto", strict: bool = False
) -> Callable[[Callable[..., Any]], "Function"]: ...
def jit(
    function: Any = None, /, *, threads: int = 0, backend: str = "auto", strict: bool = False
) -> Any:
    """Does what a function of NumPy code does, in fused kernels on at most `threads`, where 0 is all.

    >>> @jit
    ... def centred(x):
    ...     return x - x.mean(axis=-1, keepdims=True)
    >>> centred(np.float32([[1, 3], [0, 8]]))
    array([[-1.,  1.],
           [-4.,  4.]], dtype=float32)

    What cannot be fused runs in NumPy, and `explain` says where. With `strict`, that is a `TraceError`.
    """
    decorate = partial(jit, threads=threads, backend=backend, strict=strict)
    if function is None:
        return decorate
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__))
    return Function(function, threads=threads, backend=backend, strict=strict)


class Function(_native.Dispatcher):
    """What `jit` makes. It is called as the function was.

    Unless the function has such a parameter itself, `out` takes an array for each result.
    """

    __wrapped__: Callable[..., Any]
    __name__: str
    __qualname__: str

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        threads: int = 0,
        backend: str = "auto",
        strict: bool = False,
    ) -> None:
        self.__name__ = type(function).__name__
        update_wrapper(self, function, updated=())
        self._options = (threads, backend, strict)
        programs = _native.Programs(backend, threads, None)
        self._job = Job(function, programs, is_strict=strict, has_out=_has_out(function))
        self._tensor_calls = TensorCalls(self._job)
        self._methods = Methods()
        self._points: Points = {}
        self._uncertain_course = Course(self._job, self._points)
        """For the calls whose first stretch ends in an error, which no guard can foretell."""

    @property
    def traces(self) -> int:
        """How many calls have had to compile a new graph."""
        return self._job.traces

    def __get__(self, instance: Any, _owner: Any = None) -> Any:
        kind = type(self.__wrapped__)
        if instance is None or kind is MethodType or not hasattr(kind, "__get__"):
            return self
        return self._methods.bind(self, instance)

    def __getattr__(self, name: str) -> Any:
        """The function's attributes, such as the `cache_info` of `lru_cache`."""
        if name.startswith("__"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return f"stridefuse.jit({self.__wrapped__!r})"

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """For a call that no replay has taken. Returns its result, or a `TailCall`."""
        if self._job.is_in_a_deep_recursion():
            return as_tail_call(self._job, args, kwargs)
        with self._job.compiling():
            if has_tensors(args, kwargs):
                return self._tensor_calls.call(args, kwargs)
            course = self._trace(args, kwargs)
        return course(args, kwargs) if course else self(*args, **kwargs)

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any] | None:
        """Adds a replay that does such calls, or one that hands them to what this returns."""
        tracer = Tracer(self._job, 2, None, keeps_plans=False)
        steps = tracer.tape.steps
        try:
            result = stretches.run_to_the_end(
                tracer, partial(stretches.from_the_call, args, kwargs)
            )
            self._remember(steps.finish(Rebuilder(tracer).operand(result)), args, kwargs)
        except Stop as stop:
            if not stop.is_certain:
                return self._uncertain_course
            course = Course(self._job, self._points)
            steps.drop_actions()
            steps.is_acting = True
            self._remember(steps.finish(steps.call(course, steps.given())), args, kwargs, True)
            # A copy holds no traceback, and so none of the trace's frames.
            return partial(course, stop=dataclasses.replace(stop))
        finally:
            tracer.close()
        return None

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """What a call with these arguments fuses, what it leaves to NumPy, and its plans.

        It writes to no argument. A function whose Python has to run is run, on copies of them.
        """
        report = Report()
        with self._job.compiling():
            if has_tensors(args, kwargs):
                self._explain_with_tensors(args, kwargs, report)
            else:
                self._explain(args, kwargs, report)
        return report.explanation()

    def _explain(self, args: tuple[Any, ...], kwargs: dict[str, Any], report: Report) -> None:
        start = partial(stretches.from_the_call, args, kwargs)
        ending = stretches.trace(self._job, 2, start, keeps_plans=True).ending
        if ending.stop is None:
            return report.add(ending)
        try:
            function, args, kwargs = _copied(self._job.function, args, kwargs)
        except Exception as error:  # noqa: BLE001 - an object may refuse a copy in any way
            report.add(ending)
            report.first_stop = ending.stop
            unknown = f"what follows is not known, as an argument has no copy: {error}"
            return report.leave(ending.stop.place, f"{ending.stop.why}; {unknown}")
        call = Call(dataclasses.replace(self._job, function=function), {}, ShapeHistory(), report)
        call.run(args, kwargs)
        if not call.has_gained():
            for place in report.fused:
                report.leave(
                    place, "ops that gain less from fusion than the steps between them cost"
                )
            report.plans.clear()
        return None

    def _explain_with_tensors(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], report: Report
    ) -> None:
        try:
            _, ending = self._tensor_calls.trace(args, kwargs, keeps_plans=True)
            report.add(ending)
            report.first_stop = ending.stop
        except NotFused as reason:
            report.first_stop = Stop(0, naming.of_function(self.__wrapped__), str(reason))
        if stop := report.first_stop:
            report.leave(
                stop.place, f"all of it, in the arrays' own library, because of {stop.why}"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        function: Any = self.__wrapped__
        if isinstance(function, FunctionType) and _look_up(function) is self:
            # Its name leads here. A twin can be found by name too, or be sent whole from `__main__`.
            function = self._twin
        return _unpickle, (function, *self._options)

    @cached_property
    def _twin(self) -> Callable[..., Any]:
        function: Any = self.__wrapped__
        twin = FunctionType(
            function.__code__,
            function.__globals__,
            function.__name__,
            function.__defaults__,
            function.__closure__,
        )
        twin.__kwdefaults__, twin.__module__ = function.__kwdefaults__, function.__module__
        twin.__qualname__ = f"{function.__qualname__}._twin"
        return twin


def _call_within_a_call(
    tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]
) -> Any:
    """It becomes a part of the outer function, unless it has to refuse more than that does."""
    job = real(function)._job
    if job.is_strict > tracer.job.is_strict or ("out" in kwargs and not job.has_out):
        return DECLINED
    tracer.outside.read(_is_strict, [function], "strict")
    return tracer.dispatch(tracer.outside.attribute(function, "__wrapped__"), args, kwargs)


def _is_strict(function: Function) -> bool:
    return function._job.is_strict


HANDLERS_BY_TYPE[Function] = _call_within_a_call


def _has_out(function: Any) -> bool:
    """Whether it takes a keyword `out` itself. One with `**kwargs` gets whatever it is given."""
    if isinstance(function, np.ufunc):
        return True
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        return False
    return "out" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _copied(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """Deep copies, in which arrays are as writable as they were. A method or a `partial` holds arguments too."""
    copies: dict[int, Any] = {}

    def copied(thing: Any) -> Any:
        # `deepcopy` would leave a method such as `rng.random` bound to the original.
        if type(thing) is BuiltinMethodType and not isinstance(thing.__self__, ModuleType | None):
            return getattr(copied(thing.__self__), thing.__name__)
        return copy.deepcopy(thing, copies)

    call = (
        copied(function),
        tuple(map(copied, args)),
        {key: copied(kwargs[key]) for key in kwargs},
    )
    for leaf in leaves([args, kwargs]):
        if type(leaf) is np.ndarray and not leaf.flags.writeable:
            copies[id(leaf)].flags.writeable = False
    return call


def _look_up(function: FunctionType) -> Any:
    found: Any = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found


@lru_cache(maxsize=64)
def _unpickle(function: Callable[..., Any], threads: int, backend: str, strict: bool) -> Function:
    """A worker that gets one function with each task traces it once."""
    return Function(function, threads=threads, backend=backend, strict=strict)
