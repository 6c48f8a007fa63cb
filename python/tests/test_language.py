"""The interpreter of bytecode does what Python does: traced, live, and when it hands a frame over."""

import contextlib
import dataclasses
import enum
import functools
import itertools
import math
import sys
import traceback
import warnings
from typing import NamedTuple, cast

import numpy as np
import pytest
from against_numpy import assert_same

import stridefuse as sf
from stridefuse._jit import budget, live

X = np.arange(12.0).reshape(3, 4)
PURE = []
WITH_EFFECTS = []


def pure(function):
    PURE.append(function)
    return function


def with_effects(function):
    WITH_EFFECTS.append(function)
    return function


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


class Point(NamedTuple):
    x: object
    y: object = 2.0

    def norm(self):
        return self.x * self.x + self.y


class Base:
    gain = 2

    def apply(self, x):
        return x * self.gain

    @classmethod
    def scale(cls):
        return cls.gain

    @staticmethod
    def offset():
        return 1


class Derived(Base):
    __slots__ = ("bias",)

    def __init__(self, bias):
        self.bias = bias

    @property
    def twice(self):
        return 2 * self.bias

    def apply(self, x):
        return super().apply(x) + self.twice * self.scale() + self.offset()

    def __call__(self, x):
        return self.apply(x)

    def __getitem__(self, index):
        return self.bias + index


@dataclasses.dataclass(frozen=True)
class Dual:
    value: object
    slope: object

    def __mul__(self, other):
        return Dual(self.value * other.value, self.value * other.slope + self.slope * other.value)

    def __rmul__(self, number):
        return Dual(number * self.value, number * self.slope)


LAYER = Derived(0.5)
SETTINGS = {"mode": Mode.FAST, "gains": [1, 2.5], "name": "relu", "part": slice(1, None)}
LONG = list(range(1000))


def parameters(a, b=2, /, c=3, *rest, d, e=5, **others):
    return a * b + c + sum(rest) + d + e + len(others)


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) + 1

    return wrapper


HALVE = functools.partial(decorated(np.multiply), 0.5)


@pure
def calls(x, n):
    options = {"d": n, "z": None}
    return parameters(x, d=1), parameters(x, *(1, 2, 3, 4), e=0, **options), HALVE(x)


@pure
def comprehensions(x, n):
    rows = [row * i for i, row in enumerate(x, 1) if i != 2]
    named = {f"row {i}": row for i, row in zip("ab", rows, strict=True)}
    return [named[key] + n for key in sorted(named)], sum(r for r in rows) * len({1, 2, *(2, 3)})


@pure
def unpacking(x, n):
    first, *middle, last = x.T
    (a, b), c = (n, 2), 3
    a, b = b, a
    return [*middle, first * a, last * b * c, *{"k": x}.values()]


@pure
def closures(x, n):
    total = 0

    def add(term, weight=n, *, shift: float = 1.0):
        nonlocal total
        total = total + term * weight + shift + LAYER.bias

    for row in reversed(x):
        add(row)
    return total, list(map(lambda row: row - n, x))  # noqa: C417


@pure
def generators(x, n):
    def powers():
        power = x
        while True:
            yield power
            power = power * x

    stream = powers()
    return next(stream) + next(stream), tuple(
        p / n for p, _ in zip(powers(), range(2), strict=False)
    )


@pure
def branches_and_loops(x, n):
    steps = 0
    while True:
        steps += 1
        if steps == 2:
            continue
        if not 0 < steps < 4 or (n is None and steps):
            break
        x = x + (n or 7) * (steps if n > 1 else -steps)
    else:
        x = None
    assert x is not None
    return x, any(size > 3 for size in x.shape), all(()), max(n, 2), n in (1, 2), +x, -x


@pure
def objects(x, n):
    point = Point(x, y=n)
    return LAYER(x), LAYER[3] * x, point.norm(), point, getattr(LAYER, "missing", 4) * x


@pure
def settings(x, n):
    match SETTINGS["name"]:
        case "relu" if SETTINGS["mode"] is Mode.FAST:
            x = np.maximum(x - 3, 0)
    gain = SETTINGS["gains"][1] * SETTINGS.get("other", Mode.EXACT.value) * LONG[n] / len(LONG)
    return x[SETTINGS["part"]] * gain * math.sqrt(n) * np.finfo(x.dtype).eps


@pure
def types_and_imports(x, n):
    import numpy.linalg
    from numpy import tanh as squash

    kinds = [isinstance(x, np.ndarray | list), type(n) is int, isinstance(x.sum(), float)]
    kinds += [np.isscalar(x[0, 0]), hasattr(x, "shape"), callable(x), np.ndim(n) == 0]
    return squash(x), numpy.linalg.norm(x), kinds, len(f"{n!r:>{n}} {n} {0.5:.3f}")


@pure
def blocks_that_do_not_raise(x, n):
    try:
        with np.errstate(divide="ignore", invalid="ignore"):
            y = n / x
    except ValueError:
        y = None
    finally:
        del x
    return y


@pure
def delegation_and_patterns(x, n):
    def inner():
        yield from (x, x + 1)
        yield from (x * k for k in range(n))

    match x.shape:
        case (rows, *_):
            return sum(inner()) * rows
    return None


@pure
def tools_for_iterables(x, n):
    parts = [x, x + 1, x[:1] * n]
    pairs = itertools.chain(itertools.pairwise(parts), itertools.product(parts[:1], repeat=2))
    total = functools.reduce(np.add, (a * b for a, b in itertools.islice(pairs, 1, None)))
    shortest = min(filter(np.iterable, [n, *parts]), key=len)
    return total, math.prod(parts), sorted(parts, key=len, reverse=True), cast(int, shortest)


@pure
def lists_as_operands(x, n):
    return np.mean([x, x * n], axis=0), np.maximum.reduce([x, -x]), np.take([1, 2], (x > n) * 1)


@with_effects
def exceptions(x, n):
    seen = []
    for step in range(3):
        try:
            try:
                x = x + [1, 2, 3, 4][: 4 - step]
            except (KeyError, ValueError) as error:
                seen.append(sys.exception() is error)
                if step == 1:
                    raise
                raise KeyError(n) from error
            else:
                seen.append(sys.exception() is None)
            finally:
                x = x * 2
        except Exception as error:  # noqa: BLE001
            seen.append([isinstance(error, KeyError), error.__context__ is error.__cause__])
    return x, seen, sys.exception() is None


@with_effects
def context_managers(x, n):
    with contextlib.suppress(ZeroDivisionError), contextlib.nullcontext(x * 2) as y:
        y += 1
        y += 1 / (n - n)
    with pytest.raises(TypeError), x:
        pass
    return y


@with_effects
def unbound_variables(x, n):
    if n < 0:
        y = x
    with pytest.raises(UnboundLocalError):
        x = y + 1
    with pytest.raises(NameError):
        x = nowhere  # noqa: F821
    with pytest.raises(ValueError, match="unpack"):
        _a, _b = x
    with pytest.raises(TypeError, match="parameters"):
        parameters(x)
    return x


@with_effects
def classes_with_operators(x, n):
    product = 2 * Dual(x + n, x * 0 + 1) * Dual(x, x)
    return product.value, product.slope


@with_effects
def instructions_that_it_does_not_know(x, n):
    y = x * 2
    for thing in ([y, 1], {"k": n}):
        match thing:
            case [array, _]:
                y = array + 1
            case {"k": number}:
                y = y * number

    def inner():
        yield (yield from (y, y + 1)) or y

    return list(inner())


@with_effects
def generators_that_others_drive(x, n):
    rows = (row * n + 1 for row in x * 2)
    first = next(rows)
    return first, sorted(rows, key=np.sum), np.fromiter((v + 1 for v in x[0]), float)


@with_effects
def variables_that_others_read(x, n):
    y = x * 2 + 1
    np.median(y)
    return eval("y + n"), locals()["y"]


@with_effects
def long_loops(x, n):
    scale = 3

    def scaled(number):
        return number * scale

    y = x * 2
    total = sum(scaled(i) % 7 for i in range(20_000))
    with contextlib.nullcontext():
        try:
            for i in range(10**9):
                for row in y:
                    total += scaled(i) // (5000 - i) + len(row)
        except ZeroDivisionError:
            scale = total
    return y + scaled(n)


@pytest.mark.parametrize("function", PURE, ids=lambda function: function.__name__)
def test_it_is_traced_whole(function):
    jitted = sf.jit(function, strict=True)
    for n in (1, 3, 3):
        assert_same(jitted(X, n), function(X, n), slack=4)
    assert "The Python does not run" in str(jitted.explain(X, 3))


@pytest.mark.parametrize("steps", [0, 2, 5, 11, 1000])
@pytest.mark.parametrize("longest_stretch", [60, 40_000])
@pytest.mark.parametrize("function", PURE + WITH_EFFECTS, ids=lambda function: function.__name__)
def test_it_runs_live_and_is_handed_over_anywhere(function, longest_stretch, steps, monkeypatch):
    monkeypatch.setattr(live, "_MOST_LOSS", steps * live.STEP_COST)
    monkeypatch.setattr(budget, "_MOST_COST", longest_stretch)
    calls = []
    jitted = sf.jit(lambda x, n: calls.append(n) or function(x, n))
    assert_same(jitted(X, 3), function(X, 3), slack=4)
    assert calls == [3]


def test_a_generator_outlives_its_call():
    def rows(x):
        for row in x * 2:
            yield row + 1

    large = np.ones((3, 100_000))
    for function in (rows, lambda x: (row + 1 for row in x * 2)):
        assert_same(list(sf.jit(function)(large)), list(function(large)))


def fails_in_a_helper(x):
    y = x * 2
    return parameters(y, y.T, d=1)


def test_a_traceback_has_the_users_frames():
    found = []
    for function in (sf.jit(fails_in_a_helper), fails_in_a_helper):
        with pytest.raises(ValueError, match="broadcast") as caught:
            function(X)
        entries = traceback.extract_tb(caught.tb)
        found.append([(entry.name, entry.line) for entry in entries if entry.filename == __file__])
    assert found[0] == found[1]


def test_a_warning_names_the_users_line():
    def warns(x):
        warnings.warn("careful", stacklevel=1)
        return x

    with pytest.warns(UserWarning, match="careful") as caught:
        sf.jit(warns)(X)
    assert (caught[0].filename, caught[0].lineno) == (__file__, warns.__code__.co_firstlineno + 1)
