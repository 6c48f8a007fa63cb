"""Loops whose rounds are independent are traced as one round. Those that only look so keep their order."""

import numpy as np
import pytest
from against_numpy import assert_same, pick

import stridefuse as sf


def loop(body, header="for i in range(1, n)", before="pass", result="None"):
    lines = ["def f(x, y, w, n):", f"    {before}", f"    {header}:"]
    lines += [f"        {line}" for line in body.split("\n")] + [f"    return {result}"]
    namespace = {"np": np}
    exec("\n".join(lines), namespace)  # noqa: S102 - the test has written it
    return namespace["f"]


def check(function, n=9, alias=lambda x, y: (x, y), dtype=np.float64, **options):
    """The second call has separate arrays in any case, and the third those of the first."""
    jitted = sf.jit(function, **options)
    for arrange in (alias, lambda x, y: (x, y), alias):
        outcomes = []
        for way in (function, jitted):
            rng = np.random.default_rng(0)
            x, y = (rng.normal(size=(2, 2 * n + 6, 6)) * 4).astype(dtype)
            w = rng.normal(size=(6, 6)).astype(dtype)
            try:
                outcomes.append([way(*arrange(x, y), w, n), x, y])
            except (IndexError, ValueError, TypeError, OverflowError) as error:
                outcomes.append(type(error))
        if isinstance(outcomes[0], type):
            assert outcomes[1] is outcomes[0]
        else:
            results = [
                [np.asarray(0 if part is None else part) for part in each] for each in outcomes
            ]
            assert_same(results[1], results[0], slack=1000)
    return jitted


INDEPENDENT = [
    "y[i] = x[i] * 2 + w[0]",
    "y[i, 2] = x[i - 1, 0] / x[i + 1, -1]",
    "y[2 * i + 1, 1:] = np.tanh(x[n - i, :-1])",
    "y[i] = x[i : i + 3].mean(axis=0) - np.max(x[2 * i : 2 * i + 2])",
    "y[i] = np.sum(x[i : i + 6, :, None] * w[None], axis=(0, 1))",
    "y[i] = w @ x[i] + x[i] @ w + np.dot(x[i], x[i + 1])",
    "y[i, :2] = (x[i : i + 2] @ w).T[3]",
    "y[i] = x[i : i + 2].reshape(3, -1).ravel()[::2]",
    "y[i] += x[i]",
    "y[i, 0] -= x[i].std(ddof=1)",
    "y[i] = np.where(x[i] > 0, y[i], np.clip(x[i], -1, 1))",
    "y[i, 0] = 1\ny[i, 1:] = w[0, 1:]\ny[i, 0] = w[2, 2]",
    "y[i, 0] = x[i].argmax() + len(x[i]) + x[i].shape[0]",
    "s = 0.0\nfor k in range(3):\n    s += x[i + k, k] * w[k, k]\ny[i, 0] = s",
    "for j in range(5):\n    y[i, j] = x[i : i + 2, j : j + 2].max() * x[j, 0]",
    "for j in range(4):\n    y[i, j] = x[j, :] @ x[i, :]",
    "if n > 2:\n    y[i] = abs(x[i])\n    continue\ny[i] = 0",
]


@pytest.mark.parametrize("body", INDEPENDENT)
def test_independent_rounds_are_traced_once(body):
    jitted = check(loop(body), strict=True)
    x, y = np.ones((2, 200_006, 6))
    explanation = str(sf.jit(jitted.__wrapped__).explain(x, y, np.ones((6, 6)), 100_000))
    assert "Nothing runs in NumPy" in explanation and "does not run on each call" in explanation


@pytest.mark.parametrize("body", INDEPENDENT)
@pytest.mark.parametrize(
    "alias", [lambda x, y: (x, x), lambda x, y: (x[:-1], x[1:]), lambda x, y: (x[::-1], x)]
)
def test_arrays_that_overlap_make_them_dependent(body, alias):
    check(loop(body), alias=alias)


DEPENDENT = {
    "the round before": loop("y[i] = y[i - 1] + x[i]"),
    "the round after": loop("y[i] = x[i]\nx[i + 1] = 0"),
    "a window on the target": loop("y[i] = y[i - 1 : i + 2].sum(axis=0)"),
    "a fixed row of the target": loop("y[i] = y[3] * 2"),
    "all of the target": loop("y[i] = y.mean()"),
    "a view of the target": loop("y[i] = z[i] + 1", before="z = y[::-1]"),
    "one place": loop("y[0] += x[i]"),
    "its own write": loop("y[i] = x[i]\nx[i] = y[i] * 2"),
    "a view from before a write": loop("row = x[i]\nx[i] = 0\ny[i] = row"),
    "a swap": loop("x[i], y[i] = y[i], x[i]"),
    "a swap of elements": loop("x[i, 0], y[i, 0] = y[i, 0], x[i, 0]"),
    "a write through a view": loop("row = y[i]\nrow += 1\nrow[0] = 5"),
    "a temporary with two names": loop("a = b = x[i] * 2\na += 1\ny[i] = b"),
    "a carried number": loop("s += 1\ny[i] = s", before="s = 0"),
    "a carried array": loop("s += x[i]\ny[i] = s", before="s = np.zeros(6)"),
    "a fixed change": loop("s *= 2\ny[i] = s", before="s = np.ones(6)"),
    "the last index": loop("y[i] = x[i]", result="i"),
    "the last value": loop("t = x[i] + 1\ny[i] = t", result="t"),
    "a list": loop("y[i] = x[i]\ns.append(1)", before="s = []", result="len(s)"),
    "an item of a list": loop("y[i] = x[i]\ns[0] += 1", before="s = [0]", result="s[0]"),
    "an iterator": loop("(y[i, 0],) = (v for v in [next(s)])", before="s = iter(range(99))"),
    "a cell": loop("s = x[i]\ny[i] = 1", before="g = lambda: s", result="g()"),
    "the index as a number": loop("y[i] = x[i] * i"),
    "a branch on the index": loop("if i:\n    y[i] = 1", header="for i in range(n)"),
    "a break": loop("y[i] = 1\nbreak"),
    "a return": loop("y[i] = 1\nreturn 2"),
    "indices from both ends": loop("y[i - 3] = x[i]"),
    "a window that is cut": loop("y[i, 0] = x[3 * i : 3 * i + 9].sum()"),
    "a diagonal": loop("y[i, i] = x[i, i]", header="for i in range(6)"),
    "an index out of range": loop("y[3 * i + 1] = 1"),
    "shapes that do not fit": loop("y[i] = x[i, :4]"),
    "a sum over the inner loop": loop("for j in range(6):\n    y[i, 0] += x[i, j]"),
    "a sum over the outer loop": loop("for j in range(6):\n    y[0, j] += x[i, j]"),
    "a transposition": loop("for j in range(6):\n    y[i, j] = y[j, i]", "for i in range(6)"),
}


@pytest.mark.parametrize("name", DEPENDENT)
def test_dependent_rounds_keep_their_order(name):
    check(DEPENDENT[name])


@pytest.mark.parametrize("value", ["300", "2.5", "x[i] / 3", "x[i, 0] * np.nan", "x[i] * 100"])
def test_a_value_is_converted_as_each_assignment_would(value):
    with np.errstate(all="ignore"):
        check(loop(f"y[i, 0:6] = {value}"), dtype=np.int8)


def test_random_loops():
    rng = np.random.default_rng(0)

    def element():
        row = pick(rng, ["i", "i", "i", "i + 1", "2 * i", "n - i", "j", "2"])
        return f"{pick(rng, 'xyy')}[{row}, {pick(rng, ['j', 'j', 'j', '5 - j', '0'])}]"

    def statement():
        return f"{element()} {pick(rng, ['=', '=', '+='])} {pick(rng, [element(), 'x[i, j]'])} / 2"

    for _ in range(150):
        lines = [f"    {statement()}" for _ in range(rng.integers(1, 3))]
        check(loop("\n".join(["for j in range(4):", *lines])), n=5)
