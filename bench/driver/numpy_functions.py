"""Times typical NumPy functions as they are, through `sf.jit` and through numexpr, on one thread."""

import json
import timeit
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numexpr
import numpy as np

import stridefuse as sf

Array = Any


class Case(NamedTuple):
    function: Callable[..., Array]
    shapes: list[tuple[int, ...]]
    dtype: str = "float64"
    expression: str | None = None
    """The same for numexpr, over `a`, `b` and so on."""


def softmax(x: Array) -> Array:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def standardize(x: Array) -> Array:
    return (x - x.mean(axis=0)) / x.std(axis=0)


def layer_norm(x: Array, weight: Array, bias: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5) * weight + bias


def haversine(a: Array, b: Array, c: Array, d: Array) -> Array:
    h = np.sin((c - a) / 2) ** 2 + np.cos(a) * np.cos(c) * np.sin((d - b) / 2) ** 2
    return 12742 * np.arcsin(np.sqrt(h))


def laplacian(u: Array) -> Array:
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def nearest(points: Array, centres: Array) -> Array:
    return ((points[:, None] - centres) ** 2).sum(axis=-1).argmin(axis=1)


def image(pixels: Array) -> Array:
    mean, deviation = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
    return ((pixels.astype(np.float32) / 255 - mean) / deviation).transpose(2, 0, 1)


ROW, SQUARE = (1_000_000,), (1000, 1000)
GELU = "0.5 * a * (1 + tanh(0.79788456 * (a + 0.044715 * a**3)))"
CASES = {
    "axpy": Case(lambda a, b: 2 * a + 3 * b, [ROW] * 2, expression="2 * a + 3 * b"),
    "polynomial": Case(
        lambda a: ((0.25 * a + 0.75) * a - 1.5) * a - 2,
        [ROW],
        expression="((0.25 * a + 0.75) * a - 1.5) * a - 2",
    ),
    "sigmoid": Case(lambda a: 1 / (1 + np.exp(-a)), [ROW], expression="1 / (1 + exp(-a))"),
    "gelu": Case(
        lambda a: 0.5 * a * (1 + np.tanh(0.79788456 * (a + 0.044715 * a**3))),
        [ROW],
        "float32",
        GELU,
    ),
    "huber": Case(
        lambda a, b: np.where(abs(a - b) < 0.5, 0.5 * (a - b) ** 2, 0.5 * abs(a - b) - 0.125),
        [ROW] * 2,
        expression="where(abs(a - b) < 0.5, 0.5 * (a - b) ** 2, 0.5 * abs(a - b) - 0.125)",
    ),
    "haversine": Case(
        haversine,
        [ROW] * 4,
        expression="12742 * arcsin(sqrt(sin((c - a) / 2)**2 + cos(a) * cos(c) * sin((d - b) / 2)**2))",
    ),
    "squared_error": Case(
        lambda a, b: ((a - b) ** 2).sum(), [ROW] * 2, expression="sum((a - b) ** 2)"
    ),
    "softmax": Case(softmax, [SQUARE], "float32"),
    "layer_norm": Case(layer_norm, [SQUARE, (1000,), (1000,)], "float32"),
    "standardize": Case(standardize, [(50_000, 20)]),
    "laplacian": Case(laplacian, [SQUARE]),
    "nearest": Case(nearest, [(40_000, 3), (8, 3)]),
    "image": Case(image, [(577, 577, 3)], "uint8"),
}


STATE = SimpleNamespace(gain=2.0, steps=0, rng=np.random.default_rng(0))


def cubic(x: Array, gain: float) -> Array:
    return ((0.25 * x + 0.75) * x - 1.5) * x * gain - 2 * x + 1


def counts(x: Array) -> Array:
    STATE.steps += 1
    return cubic(x, STATE.steps)


def branches(x: Array) -> Array:
    y = cubic(x, 2.0)
    return y * 2 + 1 if y.max() > 0 else y


WITH_STEPS: dict[str, Callable[[Array], Array]] = {
    "reads an attribute": lambda x: cubic(x, STATE.gain),
    "counts an attribute": counts,
    "draws a number": lambda x: cubic(x, STATE.rng.random()),
    "branches on its result": branches,
    "calls `np.median` on a part": lambda x: cubic(x, np.median(x[:100])),
}


def add_in_place(a: Array, b: Array) -> None:
    a += 0.5 * b


def least_times(calls: list[Callable[[], Any]], number: int) -> list[float]:
    """Microseconds for each. They take turns."""
    turns = [[timeit.timeit(call, number=number) for call in calls] for _ in range(15)]
    return [1e6 * min(times) / number for times in zip(*turns, strict=True)]


def time_case(case: Case) -> list[float]:
    rng = np.random.default_rng(0)
    arrays = [
        (rng.random(shape) * (255 if case.dtype == "uint8" else 1)).astype(case.dtype)
        for shape in case.shapes
    ]
    calls: list[Callable[[], Any]] = [
        partial(function, *arrays) for function in (sf.jit(case.function, threads=1), case.function)
    ]
    if case.expression:
        calls.append(
            partial(numexpr.evaluate, case.expression, dict(zip("abcd", arrays, strict=False)))
        )
    for call in calls[1:]:
        np.testing.assert_allclose(calls[0](), call(), rtol=1e-5, atol=1e-5)
    return least_times(calls, 3)


def main() -> None:
    numexpr.set_num_threads(1)
    a, b = np.ones(8), np.ones(8)
    tiny = [sf.jit(lambda a, b: 2 * a + 3 * b), sf.jit(add_in_place), np.add]
    x = np.random.default_rng(0).random(ROW)
    reply = {
        "functions": {name: time_case(case) for name, case in CASES.items()},
        "with_steps": {
            name: least_times([partial(sf.jit(function, threads=1), x), partial(function, x)], 3)
            for name, function in WITH_STEPS.items()
        },
        "tiny": least_times([partial(function, a, b) for function in tiny], 10_000),
    }
    print(json.dumps(reply))


if __name__ == "__main__":
    main()
