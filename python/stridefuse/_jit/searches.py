"""Whether to fuse a search of a table, which depends on elements. Guards look at those of arrays from outside."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._numpy.registry import Search, Unsupported
from .._tracing.numbers import fixed
from .rebuild import Rebuilder
from .things import ARRAYS, has_data
from .tracer import Tracer

_SAMPLE = 64


def _is_sorted(table: Any) -> bool:
    """With no NaN."""
    return bool((table[1:] >= table[:-1]).all() and (table[:1] == table[:1]).all())


def _jumps_about(keys: Any) -> bool:
    """Whether the first keys turn from rising to falling, or back, at every fourth step or more."""
    sample = keys.flat[:_SAMPLE]
    rises = sample[1:] > sample[:-1]
    return bool(4 * np.count_nonzero(rises[1:] != rises[:-1]) >= len(sample))


def _answer(tracer: Tracer, test: Callable[[Any], bool], operand: Any) -> bool | None:
    """It is `None` if the elements are known only once the kernels have run."""
    if not has_data(operand):
        return test(np.array(fixed(operand)))
    if type(operand) not in ARRAYS:
        return None
    window = tracer.recorder.window(operand)
    if window.buffer.table is not None and not window.steps:
        return test(window.buffer.table)
    if not tracer.outside.is_as_given(window.buffer):
        return None
    answer = test(operand)
    steps = tracer.tape.steps
    steps.check_is(steps.call(test, [Rebuilder(tracer).operand(operand)]), answer)
    return answer


def check(tracer: Tracer, search: Search) -> None:
    """NumPy starts each search from its last hit. So its results on a table that is not sorted are its own, and
    it is several times faster on keys that are in order. Only `strict` takes a computed table on trust.
    """
    is_strict = tracer.job.is_strict
    is_sorted = _answer(tracer, _is_sorted, search.table)
    if not (is_strict if is_sorted is None else is_sorted):
        raise Unsupported("a search of a table that is not known to be sorted")
    if not is_strict and not _answer(tracer, _jumps_about, search.keys):
        raise Unsupported("a search for keys that may be in order, which is faster there")
