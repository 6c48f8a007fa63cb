"""The keyword `out`, which `jit` adds to a function that has none."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _native
from .._arrays import as_numpy, is_array
from .._errors import BadTypeError, BadValueError
from .job import Job
from .recorder import memory_of
from .things import Scalar, leaves, mapped, real
from .tracer import Tracer


def deliver_traced(tracer: Tracer, result: Any, out: Any) -> Any:
    def assign(target: Any, array: Any) -> None:
        tracer.call(operator.setitem, [target, ..., array])

    return _deliver(result, tracer.outside.opened(out), assign)


def deliver_plainly(job: Job, result: Any, kwargs: dict[str, Any]) -> Any:
    out = None if job.has_out else kwargs.get("out")
    return result if out is None else _deliver(result, out, np.copyto)


def call_plainly(job: Job, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """As with no decorator."""
    if job.has_out or "out" not in kwargs:
        return job.function(*args, **kwargs)
    options = {name: arg for name, arg in kwargs.items() if name != "out"}
    return deliver_plainly(job, job.function(*args, **options), kwargs)


def as_tail_call(job: Job, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`call_plainly` for an answer to the dispatcher, which makes the call itself if it can."""
    if job.has_out or "out" not in kwargs:
        return _native.TailCall(job.function)
    return call_plainly(job, args, kwargs)


def _is_output(leaf: Any) -> bool:
    return type(leaf) is Scalar or isinstance(leaf, np.generic) or is_array(real(leaf))


def _deliver(result: Any, out: Any, assign: Callable[[Any, Any], None]) -> Any:
    """Copies each array of the result to one of `out`, and puts that in its place."""
    given = list(out) if type(out) in (tuple, list) else [out]
    outputs = [leaf for leaf in leaves(result) if _is_output(leaf)]
    if len(given) != len(outputs):
        raise BadTypeError(f"expected {len(outputs)} arrays in `out`, found {len(given)}")
    targets = [_as_target(real(array)) for array in given]
    outputs = [as_numpy(leaf, "the result") if is_array(leaf) else leaf for leaf in outputs]
    for target, output in zip(targets, outputs, strict=True):
        _check(target, output.array if type(output) is Scalar else np.asarray(real(output)))
    for target, output in zip(targets, outputs, strict=True):
        assign(target, output)
    rest = iter(given)
    return mapped(lambda leaf: next(rest) if _is_output(leaf) else leaf, result)


def _as_target(array: Any) -> Any:
    if isinstance(array, np.ndarray) and array.dtype.kind == "c":
        as_numpy(memory_of(array), "out", to_write=True)
        return array
    return as_numpy(array, "out", to_write=True)


def _check(target: Any, output: Any) -> None:
    if target.dtype != output.dtype:
        raise BadTypeError(f"`out`: expected {output.dtype}, found {target.dtype}")
    if target.shape != output.shape:
        raise BadValueError(f"`out`: expected shape {output.shape}, found {target.shape}")
    if not target.flags.writeable:
        raise BadValueError("`out`: expected an array to write to, found a read-only one")
    if _native.overlaps_itself(memory_of(target)):
        raise BadValueError("`out`: expected an array to write to, found one that overlaps itself")
