"""Calls with arrays of other libraries, such as PyTorch's tensors.

A function that is written for NumPy fails on those, and `jit` reads them as NumPy arrays for it, with
no copy. But a function that works on them has to keep its meaning, and `x.max(axis=0)` or `x.std()` means
something else in PyTorch. So once it has been traced, which shows that it has no effects, it is tried on
copies of the arguments. If that works, it is fused only if it uses nothing but arithmetic.
"""

import copy
import operator
import warnings
from functools import partial
from typing import Any

import numpy as np

from .. import _native
from .._arrays import Kind, as_numpy, is_array, mark_written
from .._errors import Error, TraceError
from .job import Job
from .out import call_plainly
from .rebuild import Rebuilder, gathered
from .stops import Stop
from .stretches import Ending, from_the_call, run_to_the_end
from .things import ARRAYS, Scalar, leaves, mapped
from .tracer import Tracer

_MOST_REPLAYS = 64
_ARITHMETIC = ["add", "sub", "mul", "truediv", "pow", "matmul", "iadd", "isub", "imul", "itruediv"]
_ARITHMETIC += ["neg", "lt", "le", "gt", "ge", "eq", "ne", "setitem", "getitem"]
_PORTABLE = frozenset(
    [id(getattr(operator, name)) for name in _ARITHMETIC]
    + [id(function) for function in vars(np).values() if isinstance(function, np.ufunc)]
    + [id(abs), id(len), id(getattr), "shape", "ndim"]
)
"""As `Tracer.used_on_arrays` has them."""


def _is_tensor(thing: Any) -> bool:
    return is_array(thing) and not isinstance(thing, np.ndarray)


def has_tensors(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return any(map(_is_tensor, leaves([args, kwargs])))


class NotFused(Exception):
    """With the reason."""


class _Call:
    """The arguments, with NumPy's views in place of the tensors."""

    def __init__(self, job: Job, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tensors: dict[int, Any] = {}
        """By the `id` of their views."""
        views: dict[int, Any] = {}

        def view(thing: Any) -> Any:
            if _is_tensor(thing) and id(thing) not in views:
                views[id(thing)] = as_numpy(thing, "an argument")
                self.tensors[id(views[id(thing)])] = thing
            return views.get(id(thing), thing)

        try:
            self.args = mapped(view, args)
            self.kwargs = mapped(view, kwargs)
        except Error as error:
            raise NotFused(str(error)) from None
        inputs = [args, {name: kwargs[name] for name in kwargs if job.has_out or name != "out"}]
        self.kind = Kind(filter(is_array, leaves(inputs)))
        self.libraries = tuple(map(type, self.tensors.values()))

    def restored(self, result: Any) -> Any:
        def restore(leaf: Any) -> Any:
            if id(leaf) in self.tensors:
                return self.tensors[id(leaf)]
            return self.kind.from_numpy(leaf) if isinstance(leaf, np.ndarray | np.generic) else leaf

        return mapped(restore, result)


class TensorCalls:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._replays: list[tuple[object, _native.Replay]] = []
        """Each gives the result and the arrays that it wrote, or the reason that it is not fused."""

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            call = _Call(self._job, args, kwargs)
            outcome = self._replay(call)
            if outcome is None:
                replay, _ = self.trace(args, kwargs)
                self._replays = [(call.libraries, replay), *self._replays[: _MOST_REPLAYS - 1]]
                outcome = replay(call.args, call.kwargs)
            if not isinstance(outcome, tuple):
                raise NotFused(outcome)
        except NotFused as reason:
            if self._job.is_strict:
                raise TraceError(f"stridefuse cannot trace {reason}") from None
            note = f"stridefuse called the function as it is, because of {reason}"
        else:
            result, *written = outcome
            for view in written:
                mark_written(call.tensors.get(id(view)))
            return call.restored(result)
        try:
            return call_plainly(self._job, args, kwargs)
        except Exception as error:
            error.add_note(note)
            raise

    def _replay(self, call: _Call) -> Any:
        for libraries, replay in self._replays:
            if libraries == call.libraries and (outcome := replay(call.args, call.kwargs)):
                return outcome
        return None

    def trace(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], *, keeps_plans: bool = False
    ) -> tuple[_native.Replay, Ending]:
        """Only a function that is one stretch is fused."""
        call = _Call(self._job, args, kwargs)
        tracer = Tracer(self._job, 2, None, keeps_plans=keeps_plans)
        steps = tracer.tape.steps
        try:
            result = run_to_the_end(tracer, partial(from_the_call, call.args, call.kwargs))
            if not self._means_the_same(tracer, result, call, args, kwargs):
                raise Stop(
                    0, tracer.place, "a function that the arrays' own library gives a meaning"
                )
            written = [buffer.source for buffer in tracer.outside.buffers if buffer.was_written]
            outcome = steps.call(gathered, [Rebuilder(tracer).operand(result), *written])
            return steps.finish(outcome), Ending(
                0, None, [], tracer.recorder.plans, tracer.recorder.places
            )
        except Stop as stop:
            reason = f"{stop.why}, at {stop.place}"
            if not stop.is_certain:
                raise NotFused(reason) from None
            steps.drop_actions()
            return steps.finish(reason), Ending(0, Stop(0, stop.place, stop.why))
        finally:
            tracer.close()

    def _means_the_same(
        self,
        tracer: Tracer,
        result: Any,
        call: _Call,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> bool:
        """True also if it means nothing without `jit`."""
        options = {name: kwargs[name] for name in kwargs if self._job.has_out or name != "out"}
        tensors = filter(_is_tensor, leaves([args, options]))
        if not any(
            hasattr(tensor, "__add__") or hasattr(tensor, "__array__") for tensor in tensors
        ):
            return True
        try:
            copies = mapped(
                lambda leaf: copy.deepcopy(leaf) if is_array(leaf) else leaf, (args, options)
            )
            with warnings.catch_warnings(action="ignore"):
                theirs = self._job.function(*copies[0], **copies[1])
        except Exception:  # noqa: BLE001 - whatever it is, NumPy's reading is the only one
            return True
        arrays = [leaf.array if type(leaf) is Scalar else leaf for leaf in leaves(result)]
        ours = [(array.dtype, array.shape) for array in arrays if type(array) in ARRAYS]
        if any(dtype.kind == "c" for dtype, _shape in ours):
            return False
        return _PORTABLE.issuperset(tracer.used_on_arrays) and ours == _types(theirs, call.kind)


def _types(result: Any, kind: Kind) -> list[Any]:
    """The dtype and the shape of each array, if it is of the library that ours would be of."""
    arrays = [leaf for leaf in leaves(result) if is_array(leaf) or isinstance(leaf, np.generic)]
    if any(_is_tensor(array) == kind.is_numpy for array in arrays):
        return [None]
    views = [
        np.asarray(as_numpy(array, "the result") if is_array(array) else array) for array in arrays
    ]
    return [(view.dtype, view.shape) for view in views]
