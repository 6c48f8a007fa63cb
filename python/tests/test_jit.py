"""When a function is compiled, what `strict` refuses, and what `explain` says."""

import dataclasses
import doctest
import functools
import heapq
import importlib.metadata
import inspect
import math
import re
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pytest
from against_numpy import assert_same, check

import stridefuse as sf
from stridefuse._jit import budget, live, tracer

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def test_new_sizes_and_numbers_take_no_new_trace():
    @sf.jit
    def blend(x, y, weight, step):
        flat = (x * weight + y * (1 - weight)).reshape(x.shape[0] * x.shape[1])
        return flat[step:-1] / (1 - 0.9**step) / x.shape[1] ** 0.5

    for step, shape in enumerate([(4, 4), (5, 3), (1, 7), (0, 2), (300, 1)], 1):
        x = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
        check(blend, x, x[:, :1] + 1, 0.1 * step, step)
    assert blend.traces == 1
    check(blend, X.astype(np.float64), X, 0.5, 1)
    assert blend.traces == 2


def test_python_that_needs_a_number_gets_the_right_one_in_each_call():
    @sf.jit
    def scaled(x, factor):
        assert isinstance(factor, float)
        return x * math.sqrt(factor) + np.arange(x.shape[1]) if x.shape[0] > 2 else -x

    for rows, columns, factor in [
        (3, 4, 2.0),
        (3, 2, 2.0),
        (3, 2, 9.0),
        (2, 4, 9.0),
        (1, 3, 1.0),
        (3, 4, 2.0),
    ]:
        check(scaled, X[:rows, :columns], factor)
    # One for each branch. The root is an input, and so is the table.
    assert scaled.traces == 2


def test_zeros_of_either_sign_and_nan_are_told_apart():
    for function in (sf.jit(lambda x, n: x / n), sf.jit(lambda x, n: x / float(n))):
        for number in (0.0, -0.0, math.nan, math.nan):
            check(function, X + 1, number)


class Pair(NamedTuple):
    a: object
    b: object


def test_containers_and_other_arguments():
    @sf.jit
    def nested(pair, *, options, how="sum"):
        total = getattr(np, how)(pair.a * options["gain"], axis=options["axis"])
        return {"total": total, "more": [Pair(pair.b, None), how, pair.a.shape]}

    for how, rows in (("sum", 3), ("max", 3), ("max", 2)):
        result = nested(Pair(X[:rows], X.T), options={"gain": 2, "axis": 0}, how=how)
        assert_same(result["total"], getattr(np, how)(X[:rows] * 2, axis=0))
        assert_same(result["more"][0].a, X.T)
        assert result["more"][1:] == [how, (rows, 4)]
        assert type(result["more"][2][0]) is int


def test_keywords_in_any_order_and_scalar_results():
    function = sf.jit(lambda a, b: (a - b).sum())
    for _ in range(2):
        assert repr(function(a=X, b=X * 2)) == repr(function(b=X * 2, a=X)) == "np.float32(-66.0)"


def test_methods_and_calls_within_calls():
    class Layer:
        weight = X.T

        @sf.jit
        def forward(self, x):
            return sf.jit(softmax)(x @ self.weight / 100)

    assert_same(Layer().forward(X), softmax(X @ X.T / 100), slack=2)


def test_writes_reach_arguments_and_views():
    def update(weights, gradient):
        row = weights[1]
        weights -= 0.5 * gradient
        row[::2] += 100
        weights[weights > 104] = 0
        return row * 1

    ours, theirs = X.copy(), X.copy()
    function = sf.jit(update)
    for _ in range(2):
        assert_same(function(ours, X), update(theirs, X))
        assert_same(ours, theirs)
    assert_same(function(ours, ours[::-1]), update(theirs, theirs[::-1]))
    assert_same(ours, theirs)


def writes_and_then_branches(x):
    x += 1
    return x if x.sum() > 0 else -x


def counts_and_then_branches(x):
    CALLS.append(1)
    return x if (x * 2).sum() / 3 > 0 else -x


def hides_the_refusal(x):
    CALLS.append(1)
    try:
        return np.median(x)
    except Exception:  # noqa: BLE001
        return x


def raises_on_overflow(x):
    with np.errstate(over="raise"):
        return x * 2


def fills_through_a_mask(x):
    x[x > 3] = x[0]


def counts_the_items_of_a_generator(x):
    for y in (x * k for k in range(3)):
        CALLS.append(y.shape)


CALLS = []
MASKED = np.ma.array(X)
REFUSED = [
    (lambda x: x if x.sum() > 0 else -x, "branching on a traced value.*use `np.where`"),
    (writes_and_then_branches, "branching on a traced value"),
    (counts_and_then_branches, "branching on a traced value"),
    (lambda x: x * float(x.max()), "`float` of a traced value; use `astype`"),
    (lambda x: max(x.max(), 1), "`max` of traced values; use `np.maximum`"),
    (lambda x: np.linalg.inv(x), "`numpy.linalg.inv`$"),
    (hides_the_refusal, "`numpy.median`$"),
    (lambda x: np.cbrt(x), "the ufunc `cbrt`$"),
    (lambda x: np.add.at(x, 0, 1), "`add.at`$"),
    (lambda x: x.sum(initial=3), "`ndarray.sum` with `initial=`$"),
    (lambda x: np.roll(x, x.argmax()), "a shift or an axis that comes from an array's elements$"),
    (lambda x: np.where(x > 0), "`numpy.where` without choices"),
    (lambda x: round(x.sum()), "`round` of a traced value; use `np.round`$"),
    (lambda x: math.sqrt(x.sum()), "`sqrt` of a traced value; use `np.sqrt`$"),
    (lambda x: math.gamma(x.sum()), "`gamma` of a traced value$"),
    (lambda x: heapq.nlargest(1, [1, 2], lambda k: (x * k).sum()), "`heapq.nlargest`$"),
    (counts_the_items_of_a_generator, "a generator.*; make a list of its items first"),
    (lambda x: x.nonzero(), "`ndarray.nonzero`$"),
    (lambda x: x[x > 0], "indexing with a mask.*use `np.where`"),
    (fills_through_a_mask, "through a mask; use `np.where`"),
    (lambda x: x * np.hanning(4), "`numpy.hanning`$"),
    (lambda x: np.sqrt(x * 1j), "complex"),
    (lambda x: x * MASKED, "MaskedArray"),
    (raises_on_overflow, "`np.errstate` that raises"),
]


@pytest.mark.parametrize(("function", "words"), REFUSED)
def test_strict_names_what_it_would_leave_to_numpy(function, words):
    jitted = sf.jit(function, strict=True)
    x = X.copy()
    for _ in range(2):
        with pytest.raises(sf.TraceError, match=rf"test_jit.py:\d+: .*{words}"):
            jitted(x)
    assert_same(x, X)
    assert np.geterr()["over"] == "warn"


def writes_beside_a_view(x):
    y = x + 1
    flat = y.reshape(-1)
    y += 1
    return flat


def fills_a_new_array(x):
    out = np.zeros(x.shape)
    out[1:] = np.asarray(x)[:-1]
    out[0] += X[x.argmax(0) % 3, 0]
    return out


def clears_the_best_row(x):
    y = x * 2
    y[y[:, 0].argmax()] *= 0
    return y / y.max()


def keeps_state(x):
    state = SimpleNamespace(total=x * 2, steps=0)
    state.steps += 1
    state.total = np.exp(state.total / 50) + np.random.default_rng(0).random()
    return np.log(state.total.sum()) ** 1.7 * state.total[x.argmax(0) % 3]


@pytest.mark.parametrize(
    "function", [writes_beside_a_view, fills_a_new_array, clears_the_best_row, keeps_state]
)
def test_strict_takes_views_new_arrays_and_state(function):
    check(function, X, slack=4)
    # No step is NumPy's, so the back ends agree to the bit.
    backends = [sf.jit(function, strict=True, backend=name) for name in ("auto", "cranelift")]
    assert backends[0](X).tobytes() == backends[1](X).tobytes()


def test_strict_takes_what_the_standard_library_passes_on():
    @dataclasses.dataclass
    class State:
        position: np.ndarray

    @functools.singledispatch
    def doubled(x):
        return x * 2

    def step(state):
        position = doubled(state.position)
        position @= np.eye(4)
        return dataclasses.replace(state, position=position).position + 1

    assert_same(sf.jit(step, strict=True)(State(X)), step(State(X)))


@pytest.mark.parametrize("function", [lambda x: x.sum(initial=3), lambda x: x.astype(complex)])
def test_a_call_that_no_rule_takes_is_not_traced_again(function, monkeypatch):
    jitted = sf.jit(function)
    jitted(X)
    monkeypatch.setattr(tracer.Tracer, "__init__", None)
    assert_same(jitted(X).real, function(X).real)


@pytest.mark.parametrize(
    "function", [lambda x: [*x], lambda x: sum(map(abs, x)), lambda x: max(zip(x, x, strict=True))]
)
def test_builtins_are_not_traced_through_all_elements(function, monkeypatch):
    monkeypatch.setattr(budget, "_MOST_COST", 1000)
    x = np.arange(2000.0)
    jitted = sf.jit(function)
    assert_same(jitted(x), function(x))
    assert "a loop that is too long to trace whole" in str(jitted.explain(x))


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_tracing_ends_for_all_frames_once_it_has_cost_too_much(monkeypatch):
    monkeypatch.setattr(budget, "_MOST_COST", 200)
    monkeypatch.setattr(live, "_MOST_TRACING", 0)
    jitted = sf.jit(lambda x: x * fibonacci(12))
    jitted(X)
    assert len(jitted._points) == 1


def test_explain_writes_to_no_object_of_a_bound_method():
    class Stepper:
        steps = 0

        def step(self, x, keep):
            self.steps += 1
            keep(x * 2)

    stepper = Stepper()
    kept = []
    sf.jit(stepper.step).explain(X, kept.append)
    assert (stepper.steps, kept) == (0, [])


def test_strict_raises_numpys_own_errors():
    assert not check(lambda x: x + x.T, X)
    assert not check(lambda x, at: CALLS.append(1) or x[at], X, np.array([5]))


def test_a_number_is_not_taken_for_the_place_of_an_argument():
    function = sf.jit(lambda x, n: x * 10 + n)
    assert [function(np.array(5), 0) for _ in range(3)] == [50] * 3


def test_errors_of_a_warm_call_point_at_the_users_line():
    line = inspect.currentframe().f_lineno + 4

    @sf.jit
    def look_up(table, indices):
        rows = table[indices]
        return rows + 1

    out = np.zeros((2, 4), np.float32)
    assert_same(look_up(X, np.array([0, -1])), X[[0, -1]] + 1)
    for options in ({}, {"out": out}):
        with pytest.raises(IndexError, match=rf"test_jit.py:{line}: .*found .*7"):
            look_up(X, np.array([0, 7]), **options)
    assert not out.any()


def test_shapes_that_stop_fitting_raise_from_the_users_line():
    function = sf.jit(lambda a, b: a + b)
    function(X, X)
    with pytest.raises(ValueError, match="broadcast") as caught:
        function(X, X[:2])
    assert "<lambda>" in [entry.name for entry in caught.traceback]


LARGE = np.linspace(1, 2, 1_000_000)


class Filter:
    def __init__(self):
        self.steps = 0

    @sf.jit
    def step(self, x):
        self.steps += 1
        x += np.sqrt(x * 2 + 1) / self.steps
        middle = np.median(x)
        if x[0] < middle:
            return np.exp((x - middle) * 0.5) + 1
        return x


def test_explain_says_what_runs_where_and_writes_to_no_argument():
    model = Filter()
    x = LARGE.copy()
    first = Filter.step.__wrapped__.__code__.co_firstlineno + 2
    assert str(model.step.explain(x)).splitlines()[:5] == [
        f"3 kernels run fused: {__file__}:{first + 1}, {first + 3}-{first + 4}.",
        "These run in NumPy:",
        f"  {__file__}:{first + 2}: `numpy.median`",
        f"  {__file__}:{first + 3}: branching on a traced value (`if`, `while`, `and` or `bool`)",
        f"The Python runs on each call, because of a change to the attribute `steps` at {__file__}:{first}.",
    ]
    assert model.steps == 0
    assert_same(x, LARGE)
    assert "gain less from fusion" in str(model.step.explain(x[:10]))
    assert model.step == model.step


def test_plans_name_the_users_lines():
    text = str(sf.jit(fills_a_new_array).explain(X))
    assert (
        f"test_jit.py:{fills_a_new_array.__code__.co_firstlineno + 3}" in text.partition("\n\n")[2]
    )
    assert not re.search(r"[a-z]\.\d+#", text)


def test_explain_prints_and_draws():
    explanation = sf.jit(softmax).explain(X)
    assert (explanation.kernels, explanation.temporary_bytes) == (1, 0)
    assert str(explanation).startswith("1 kernel runs fused")
    assert "Nothing runs in NumPy.\nThe Python does not run on each call" in str(explanation)
    assert "x = input f32" in explanation.stage("graph")
    two = sf.jit(lambda x: x - x.sum(0).max()).explain(np.ones((3000, 3000), np.float32))
    boxes = ElementTree.fromstring(two._repr_svg_()).findall("{*}rect[@rx]")
    assert len(boxes) == two.kernels > 1


def test_an_intermediate_may_be_larger_than_memory():
    points = np.broadcast_to(np.float32(1), (1 << 20, 1))
    distances = sf.jit(lambda a, b: ((a - b.T) ** 2).min(axis=1))
    assert distances.explain(points, points).temporary_bytes < 1 << 30


def test_the_version_is_that_of_the_package():
    assert sf.__version__ == importlib.metadata.version("stridefuse")


def test_the_examples_in_docstrings():
    for thing in (sf.jit, sf.Graph):
        (test,) = doctest.DocTestFinder(recurse=False).find(thing, globs={"np": np, **vars(sf)})
        assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_in_the_manual(page):
    pytest.importorskip("torch")
    text = (Path(__file__).parents[2] / page).read_text()
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    exec("\n".join(examples), {"__name__": "__main__"})  # noqa: S102
