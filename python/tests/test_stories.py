"""A story uses a decorator and returns what it saw. With `sf.jit` it must see what it sees with none."""

import abc
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import gc
import io
import itertools
import random
import sys
import tempfile
import weakref

import numpy as np
import pytest

import stridefuse as sf

N = 200_000  # large enough to be worth fusing


def ramp(*shape, dtype="f8"):
    shape = shape or (N,)
    return (np.arange(np.prod(shape)) % 251 - 100).astype(dtype).reshape(shape)


def outcome(call):
    """Its result, or the built-in kind of its exception."""
    try:
        return call()
    except Exception as error:  # noqa: BLE001
        kinds = (IndexError, ArithmeticError, ValueError, TypeError, Exception)
        return next(kind for kind in kinds if isinstance(error, kind))


def same(got, want):
    assert type(got) is type(want), f"{type(got).__name__}, not {type(want).__name__}"
    if isinstance(want, (tuple, list)):
        assert len(got) == len(want)
        for pair in zip(got, want):
            same(*pair)
    elif hasattr(want, "dtype"):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "fc":
            error = 100 * np.finfo(want.dtype).eps if want.dtype.itemsize > 2 else 2e-3
            np.testing.assert_allclose(np.asarray(got), np.asarray(want), rtol=error, atol=error)
        else:
            np.testing.assert_array_equal(got, want)
    else:
        assert got == want


STORIES = []
story = STORIES.append
GAIN = 1.0

# What a function reads and writes beside its arguments.


@story
def a_global_changes(jit):
    global GAIN
    f, seen = jit(lambda x: x * GAIN + 1), []
    for GAIN in (1.0, 5.0, -2.0):
        seen.append(f(ramp()))
    return seen


@story
def a_captured_array_is_edited(jit):
    table = np.ones(N)
    f = jit(lambda x: x * table + 1)
    first = f(ramp())
    table[::2] = 7
    return first, f(ramp())


@story
def an_optimizer_keeps_state(jit):
    class Momentum:
        velocity, steps = np.zeros(N), 0

        @jit
        def step(self, weights, gradient):
            self.steps += 1
            self.velocity = 0.9 * self.velocity + gradient
            return weights - self.velocity / self.steps

    optimizer = Momentum()
    return (
        [optimizer.step(ramp(), ramp() * k) for k in (1, 2, 3)],
        optimizer.steps,
        optimizer.velocity,
    )


@story
def noise_is_drawn_anew(jit):
    f, generator = jit(lambda x, rng: x * (rng.random(x.shape) > 0.5) * 2), np.random.default_rng(0)
    return [f(ramp(), generator) for _ in range(3)]


@story
def equal_settings_of_other_types(jit):
    @dataclasses.dataclass(frozen=True)
    class Settings:
        gain: float

    f = jit(lambda x, settings: x * settings.gain)
    return [f(ramp(dtype="u1"), Settings(gain)) for gain in (2, 2.0)]


@story
def a_dropped_object_is_freed(jit):
    class Model:
        @jit
        def predict(self, x):
            return x * 2 + 1

    model = Model()
    model.predict(ramp())
    alive = weakref.ref(model)
    del model
    gc.collect()
    return alive() is None


# Control flow and types.


@story
def type_tests(jit):
    f = jit(
        lambda x, a: (
            x * 2 if isinstance(x, np.ndarray) else x,
            np.isscalar(x.sum()),
            type(a) is float,
        )
    )
    return f(ramp(), 3.0)


@story
def a_caught_exception(jit):
    @jit
    def share(x, total):
        try:
            return x * (1 / total)
        except ZeroDivisionError:
            return x * 0

    return [share(ramp(), total) for total in (0.0, 2.0, 0.0)]


@story
def a_loop_until_converged(jit):
    @jit
    def root(x):
        guess, rounds = x / 2 + 1, 0
        while np.abs(guess * guess - x).max() > 1e-6:
            guess, rounds = (guess + x / guess) / 2, rounds + 1
        return guess, rounds

    return root(ramp() + 101), root(np.full(N, 4.0))


@story
def calls_with_no_op(jit):
    return jit(lambda x: np.abs(np.fft.rfft(x * 0.5 + 1)) / np.median(x * x))(ramp(N // 8, 8))


@story
def errors_are_numpys(jit):
    f = jit(lambda x: 1 / x)
    with np.errstate(divide="raise"):
        return outcome(lambda: f(ramp())), outcome(lambda: jit(lambda x: np.diff(x, -1))(ramp()))


# Views and writes.


@story
def a_row_picked_by_a_computed_index(jit):
    @jit
    def clear_best(x):
        row = x[x[:, 0].argmax()]
        row *= 0

    clear_best(x := ramp(400, 500))
    return x


@story
def copies_and_views(jit):
    @jit
    def f(x):
        copied, alias = copy.copy(x[1:]), np.astype(x, x.dtype, copy=False)
        copied += 9
        alias *= 2
        return copied

    return f(x := ramp()), x


@story
def an_argument_is_returned(jit):
    @jit
    def advance(u):
        u += 1
        return u

    return advance(u := ramp()) is u


@story
def rows_change_places(jit):
    @jit
    def f(m):
        m[[0, 2]] = m[[2, 0]]
        m[m < 0] *= 2

    f(m := ramp(400, 500))
    return m


@story
def columns_of_one_array(jit):
    @jit
    def move(position, velocity):
        position += 0.5 * velocity

    state = ramp(N, 6)
    move(state[:, :3], state[:, 3:])
    return state


@story
def a_new_array_is_filled(jit):
    @jit
    def differences(x):
        out = np.zeros(len(x))
        out[1:] = np.asarray(x)[1:] - x[:-1]
        out[0] = x.max()
        return out

    return differences(ramp())


# Dtypes and subclasses.


@story
def a_shift_of_an_unsigned_type(jit):
    return jit(lambda x, k: np.roll(x, k))(ramp(), np.uint64(3))


@story
def a_sum_into_a_wider_array(jit):
    return jit(lambda x, total: np.sum(x, axis=0, out=total))(
        np.full((2, N), 6e4, "f2"), np.zeros(N, "f4")
    )


@story
def a_negative_float_as_unsigned(jit):
    return jit(lambda x: x.astype("u4"))(ramp(dtype="f4"))


@story
def a_masked_array(jit):
    weights = np.ma.masked_less(ramp(), 0)
    return float(jit(lambda x: (x * weights).sum())(np.ones(N)))


@story
def an_array_with_rules_of_its_own(jit):
    class Degrees(np.ndarray):
        def __array_ufunc__(self, ufunc, method, x):
            return ufunc(np.radians(x.view(np.ndarray)))

    return jit(lambda x: np.sin(x))(ramp().view(Degrees))


@story
def a_series(jit):
    pandas = pytest.importorskip("pandas")
    return jit(lambda s: (s - s.mean()) / s.std())(pandas.Series(ramp()))


# More of each kind.


@story
def what_a_helper_reads_changes(jit):
    class Base:
        gain = 2

        def scale(self, x, shift=1.0):
            return x * self.gain + shift

    model, table, seen = Base(), {"taps": [1, 2]}, []
    f = jit(lambda x: model.scale(x) * table["taps"][-1] + table.get("bias", 0))
    changes = [
        lambda: setattr(Base, "gain", 3),
        lambda: setattr(model, "gain", 0.5),
        lambda: table["taps"].append(7),
        lambda: table.update(bias=ramp()),
        lambda: setattr(Base.scale, "__defaults__", (4,)),
        lambda: setattr(Base, "scale", lambda self, x: -x),
        lambda: setattr(Base, "scale", property(lambda self: np.cos)),
        lambda: setattr(table["bias"], "shape", (1, N)),
    ]
    for change in changes:
        seen.append(f(ramp()))
        change()
    return seen, f(ramp())


@story
def a_builtin_is_shadowed_later(jit):
    namespace = {}
    f = jit(eval("lambda x: abs(x) + 1", namespace))
    first = f(ramp())
    namespace["abs"] = np.negative
    return first, f(ramp())


@story
def new_closures_come_as_arguments(jit):
    def scaled(factor):
        return lambda x: x * factor

    f = jit(lambda x, g: g(x) + 1)
    return [f(ramp(), g) for g in (scaled(2), scaled(3), np.sin, scaled(ramp()), np.flip)]


@story
def iterators_advance(jit):
    counter, batches = itertools.count(), (ramp() + k for k in range(9))
    f = jit(lambda x: x * next(counter) + next(batches))
    return [f(ramp()) for _ in range(3)]


@story
def the_global_generator_and_printing(jit):
    def f(x):
        y = x * 2 + np.random.rand() + random.random()
        print(y[:3], f"{y.mean():.2f}")
        return y

    np.random.seed(1)
    random.seed(1)
    f = jit(f)
    with contextlib.redirect_stdout(io.StringIO()) as text:
        return [f(ramp()) for _ in range(2)], text.getvalue()


@story
def containers_change(jit):
    history, cache = collections.deque(maxlen=2), {}

    @jit
    def f(x, state, log):
        nonlocal calls
        calls += 1
        state["x"] = state["x"] * 2 + x
        log += [x + 1]
        history.append(x * calls)
        return cache.setdefault(calls % 2, x - calls), state

    calls, state, log = 0, {"x": ramp()}, []
    results = [f(ramp(), state, log) for _ in range(3)]
    return [(x, same is state) for x, same in results], state["x"], log, list(history), calls


@story
def a_returned_table_is_new_each_time(jit):
    f = jit(lambda x: (x + 1, np.arange(3), np.zeros(2), [1, 2], np.array([4.0])))
    for thing in f(ramp()):
        thing[0] = 9
    return f(ramp())


@story
def arguments_that_are_one_object_only_sometimes(jit):
    @jit
    def f(a, b):
        a += 1
        return a * b, a is b

    x, y = ramp(), ramp()
    return [
        f(*pair) for pair in [(x, y), (x, x), (x, y), (x, x[:]), (x[1:], x[:-1]), (x[1:], y[:-1])]
    ]


@story
def a_captured_array_is_also_the_argument(jit):
    table = ramp()

    @jit
    def f(x):
        x *= 2
        return table + 1

    return f(ramp()), f(table), f(table[::-1]), f(ramp())


@story
def views_are_returned(jit):
    def f(x):
        y = x * 2
        return x.T, x[1], x.reshape(-1), x.T.reshape(-1), y, y[::2], np.split(y, 2)[1], y

    x = ramp(400, 500)
    results = (x, *jit(f)(x))
    return [(a is b, np.shares_memory(a, b), a.strides) for a in results for b in results]


@story
def the_order_of_copies(jit):
    f = jit(
        lambda x: (
            x.copy(),
            np.copy(x),
            x.astype("f4"),
            x.copy("F"),
            x * 2,
            np.array(x),
            x[:, [1, 0]],
        )
    )
    return [
        [y.strides for y in f(x)] for x in (ramp(40, 50), ramp(40, 50).T, ramp(40, 50)[::2, ::-1].T)
    ]


@story
def what_is_done_before_an_exception_stays(jit):
    @jit
    def f(x, log):
        x += 1
        log.append(x * 2)
        if x.max() > 0:
            raise KeyError(float(x.min()))

    x, log = ramp(), []
    return outcome(lambda: f(x, log)), x, log


@story
def a_bad_index_is_caught_inside(jit):
    @jit
    def f(x, at):
        try:
            return x[at] * 2
        except IndexError:
            return x[:2] * 0

    return [f(ramp(), np.array(at)) for at in ([1, 2], [1, N], [3, -4])]


@story
def a_bad_index_after_a_try_is_not_caught(jit):
    @jit
    def f(x, at):
        try:
            middle = np.median(x)
        except IndexError:
            return None
        return x[at] * 2 + middle

    return [outcome(functools.partial(f, ramp(), np.array(at))) for at in ([1, 2], [1, N])]


@story
def a_loop_over_a_dict_with_effects(jit):
    @jit
    def f(weights, gradients, norms):
        scale = np.float64(2).reshape(1) * 0.05
        for name, gradient in gradients.items():
            weights[name] = weights[name] - scale * gradient * 2
            norms.append(float(np.abs(weights[name] + 1).max()))

    weights, norms = {"a": ramp(), "b": ramp(N // 2)}, []
    for k in (1, 2, 3):
        f(weights, {"a": ramp() * k, "b": ramp(N // 2)}, norms)
    return list(weights.values()), norms


@story
def errors_of_shapes_and_dtypes(jit):
    def add_in_place(x, y):
        x += y

    def put(x, value):
        x[0] = value

    frozen = ramp()
    frozen.flags.writeable = False
    calls = [
        (add_in_place, frozen, 1),
        (add_in_place, ramp(dtype="i4"), 0.5),
        (add_in_place, ramp(), ramp(2, N)),
        (put, ramp(dtype="u1"), 300),
        (put, ramp(dtype="i4"), float("nan")),
        (put, ramp(dtype="i1"), np.int64(300)),
        (put, ramp(), ramp(2)),
        (lambda x: x + 300, ramp(dtype="u1")),
        (lambda x: x**x, ramp(dtype="i8")),
        (lambda x: x[:0].max(), ramp()),
        (lambda x: x.reshape(7, -1), ramp()),
        (lambda x: x.sum(axis=2), ramp()),
        (lambda x: -(x > 0), ramp()),
        (lambda x: x & 1, ramp()),
        (lambda x: x[1.0], ramp()),
        (lambda x: x.no_such_thing, ramp()),
        (lambda x: bool(x), ramp()),
        (lambda x: np.repeat(x, -1), ramp()),
        (lambda x: np.tile(x, -1), ramp()),
        (lambda x: np.zeros(-1) + x[0], ramp()),
        (lambda x: np.pad(x, -1), ramp()),
        (lambda x: np.broadcast_to(x, (2, N)).__iadd__(1), ramp()),
        (lambda x: np.concatenate([x, x[None]]), ramp()),
        (lambda x: np.stack([x, x[1:]]), ramp()),
        (lambda x: np.concatenate([x[:, :1], x]), ramp(400, 500)),
        (lambda x: x @ x[:1], ramp()),
        (lambda x: x @ x[:1], ramp(400, 500, dtype="i4")),
        (lambda x: np.add(x, 0.5, dtype="i4"), ramp()),
    ]
    return [outcome(functools.partial(jit(function), *args)) for function, *args in calls]


@story
def an_errstate_that_comes_and_goes(jit):
    def inner(x):
        with np.errstate(all="raise"):
            return np.log(x * 2)

    f = jit(lambda x: np.log(x * 2))
    seen = [f(ramp())]
    with np.errstate(invalid="raise"):
        seen.append(outcome(lambda: f(ramp())))
    return seen, f(ramp()), outcome(lambda: jit(inner)(ramp()))


@story
def narrow_scalars_wrap(jit):
    f = jit(
        lambda x, a, b: (x + (a + b), x[: a + b], x[a], np.roll(x, a), x[0] * b, np.tril(x[:9], b))
    )
    return [f(ramp(dtype="u1"), kind(100), kind(100)) for kind in (np.int8, np.uint8, int)]


@story
def floats_out_of_an_integers_range(jit):
    x = np.tile([-1.5, -300, 300.7, 70000, -2e9, 2e9], 100)
    return [jit(lambda x, kind: x.astype(kind))(x, kind) for kind in ("u1", "i1", "u2", "u4", "u8")]


@story
def results_into_other_dtypes(jit):
    @jit
    def f(x, wide, narrow):
        np.mean(x, axis=0, out=wide)
        np.cumsum(x[0], out=narrow)
        return np.add(x[0], x[1], out=wide[::-1]), x.sum(0, None, narrow)

    return f(np.full((2, N), 200, "u1"), np.zeros(N), np.zeros(N, "i2"))


@story
def arrays_of_rank_0_are_no_scalars(jit):
    @jit
    def f(x, cell):
        total = before = x.sum()
        total += 1
        cell += total
        return (
            total,
            before,
            cell,
            np.asarray(total),
            np.where(total > 0, 1, 2),
            cell[...],
            cell[()],
        )

    return f(ramp(), np.array(1.0))


@story
def other_dtypes(jit):
    f = jit(lambda x: x + x)
    arrays = [ramp(dtype=kind) for kind in ("c8", "g", ">f4", "m8[s]", "q")]
    return [f(x) for x in [*arrays, np.array(["a"]), np.array([1, 2], object), ramp()]]


@story
def subclasses_and_mapped_files(jit):
    f = jit(lambda x: (x * x, x[1:], x.sum(axis=0), x.copy(), np.where(x > 0, x, 0)))
    with tempfile.TemporaryFile() as file:
        mapped = np.memmap(file, "f8", "w+", shape=(300, 300))
        mapped[:] = ramp(300, 300)
        return f(mapped), f(np.asmatrix(ramp(3, 3))), f(np.ma.masked_less(ramp(3, 3), -95))


@story
def frames_and_labelled_arrays(jit):
    pandas = pytest.importorskip("pandas")
    xarray = pytest.importorskip("xarray")

    @jit
    def f(frame, labelled, x):
        limit = x[:1] * 2 - 1  # noqa: F841 - the query reads it
        frame["c"] = x * 2 + 1
        return frame.query("a > @limit[0]")["c"] * 2, (x + 1) * labelled, np.sqrt(labelled).dims

    return f(pandas.DataFrame({"a": ramp()}), xarray.DataArray(ramp(), dims="t"), ramp())


@story
def dataclasses_go_in_and_out(jit):
    @dataclasses.dataclass
    class State:
        position: object
        time: float = 0.0

    @jit
    def advance(state, dt):
        state.position += dt
        return dataclasses.replace(State(state.position * 2 + 1), time=state.time + dt)

    states = [State(ramp())]
    for dt in (0.5, 0.25):
        states.append(advance(states[-1], dt))
    return [(state.position, state.time) for state in states]


@story
def foreign_code_calls_back_and_writes(jit):
    @jit
    def f(x):
        y = x * 2
        z = y + 1
        np.random.default_rng(0).shuffle(y)
        rows = np.apply_along_axis(lambda row: row + z[:4], 1, y.reshape(-1, 4)[:9])
        return z - y, rows, memoryview(x + 1)[5], (x * 3).tolist()[:2]

    return f(ramp())


@story
def long_loops_and_recursion(jit):
    @jit
    def relax(x, steps):
        for _ in range(steps):
            x = x * 0.5 + 1
        return x

    @jit
    def power(x, n):
        return x if n == 1 else x + power(x, n - 1)

    return relax(ramp(9), 100_000), relax(ramp(), 300), power(ramp(), 100)


@story
def a_number_that_python_needs_changes_with_each_call(jit):
    f = jit(lambda x, i: x[i] * 2 + len(str(i)))
    return [f(ramp(200, 3), i) for i in range(200)]


@story
def no_argument_is_kept_alive(jit):
    class Model:
        def __init__(self):
            self.weights = ramp()

        @jit
        def predict(self, x, activation):
            return activation(x * self.weights)

        @jit
        def fit(self, x, activation):
            self.weights = np.sort(activation(x - self.weights))

    gc.disable()
    try:
        model, x = Model(), ramp()

        def activation(y, floor=x):
            return np.maximum(y, floor)

        for method in (Model.predict, Model.fit) * 2:
            method(model, x, activation)
        alive = [weakref.ref(thing) for thing in (model, model.weights, x, activation)]
        del model, x, activation
        return [thing() is None for thing in alive]
    finally:
        gc.enable()


@story
def odd_names_and_no_arrays(jit):
    f = jit(lambda result, constant, number, **options: (result + constant * number, options))
    return f(ramp(), ramp(), 2.0, out=3), jit(lambda: None)(), jit(len)("abc"), jit(divmod)(7, 2)


@story
def a_dropped_generator_is_closed(jit):
    def counted(x):
        try:
            yield x * 2 + 1
        finally:
            x += 1

    f = jit(lambda x: next(counted(x)))
    x = ramp()
    return [f(x) for _ in range(3)], x


@story
def an_attribute_gives_way_to_getattr(jit):
    class Counter:
        misses = 0

        def __getattr__(self, name):
            self.misses += 1
            return self.misses

    counter = Counter()
    counter.gain = 7
    f = jit(lambda x: x * counter.gain + 1)
    first = f(ramp())
    del counter.gain
    return first, [f(ramp()) for _ in range(3)], counter.misses


@story
def an_enum_with_operators_reads_state(jit):
    gains = [1]

    class Unit(enum.Enum):
        VOLT = 1

        def __mul__(self, number):
            return number * gains[0]

    f = jit(lambda x: x * (Unit.VOLT * 2))
    first = f(ramp())
    gains[0] = 5
    return first, f(ramp())


@story
def equal_keys_of_other_types(jit):
    f = jit(lambda x, table: [x * key for key in table])
    return [f(ramp(dtype="u1"), {key: None}) for key in (1, 1.0, True)]


@story
def a_class_is_registered_later(jit):
    class Scaled(abc.ABC):
        pass

    f = jit(lambda x, thing: x * 2 if isinstance(thing, Scaled) else x + 1)
    first = f(ramp(), "a")
    Scaled.register(str)
    return first, f(ramp(), "a")


@story
def what_passes_through_builtins_stays_itself(jit):
    table = {"a": [1]}
    ways = [
        lambda: (table | {})["a"],
        lambda: dict(sorted(table.items()))["a"],
        lambda: min([table["a"]]),
    ]
    is_nan = jit(lambda number: (number in (1, 2), number is np.nan))  # noqa: PLW0177
    return [jit(way)() is table["a"] for way in ways], is_nan(np.nan), is_nan(float("nan"))


@story
def an_operator_gives_up_in_a_helper(jit):
    class Left:
        def combine(self, other):
            return NotImplemented

        def __add__(self, other):
            return self.combine(other)

    class Right:
        def __radd__(self, other):
            return 5

    return jit(lambda x, a, b: x * (a + b))(ramp(), Left(), Right())


@story
def it_binds_as_the_function_does(jit):
    class Scaler:
        gain = 3

        def __call__(self, x):
            return x * self.gain

    class Holder:
        gain = 2
        static = jit(staticmethod(lambda x: x + 1))
        of_the_class = jit(classmethod(lambda kind, x: x * kind.gain))
        bound = jit(Scaler().__call__)
        instance = jit(Scaler())
        ufunc = jit(np.negative)

    names = ["static", "of_the_class", "bound", "instance", "ufunc"]
    return [getattr(owner, name)(ramp()) for owner in (Holder, Holder()) for name in names]


@story
def functions_keep_their_attributes(jit):
    def scale(x):
        def inner():
            pass

        inner.__dict__["gain"] = scale.gain
        return x * scale.gain, inner

    scale.gain = 3
    scale = jit(scale)
    y, inner = scale(ramp())
    return y, inner.gain, jit(functools.lru_cache(abs)).cache_info().hits


@story
def foreign_code_reads_its_callers_variables(jit):
    def evaluate_twice(name):
        """As numexpr does, which clears what it has read."""
        first = sys._getframe(1).f_locals[name]
        if sys.version_info < (3, 13):
            sys._getframe(1).f_locals.clear()
        return first + sys._getframe(1).f_locals[name]

    @jit
    def f(x):
        doubled = x * 2  # noqa: F841
        return evaluate_twice("doubled")

    return f(ramp()), f(ramp())


@story
def running_totals_in_float16(jit):
    ones = np.ones((3000, 4), "f2")
    totals = [lambda x: x.sum(0), lambda x: x.T.sum(1), lambda x: x.sum(), lambda x: x.cumsum(0)]
    return [jit(total)(ones) for total in totals]


@story
def copies_of_a_mapped_file(jit):
    with tempfile.TemporaryFile() as file:
        mapped = np.memmap(file, "f8", "w+", shape=(40, 50))
        copies = [lambda m: m.flatten(), lambda m: m.T.reshape(-1), lambda m: m.repeat(2)]
        return [jit(make)(mapped) for make in copies]


@story
def odd_calls_of_numpy(jit):
    calls = [
        lambda x: np.ascontiguousarray(x.sum()),
        lambda x: np.signbit(np.sign(x * -0.0)),
        lambda x: np.zeros_like(x, out=x),
        lambda x: np.var(x, ddof=1, correction=1),
        lambda x: np.zeros((4, len(x)), order="F").strides,
        lambda x: x ** np.float64(2),
        lambda x: (x > 0) ** 2.0,
    ]
    return [outcome(functools.partial(jit(call), ramp(dtype="f4"))) for call in calls]


@pytest.mark.parametrize("story", STORIES, ids=lambda story: story.__name__)
@pytest.mark.filterwarnings("ignore")
def test(story):
    same(story(sf.jit), story(lambda function: function))


def test_a_class_that_gains_a_method_after_the_trace():
    class Base:
        pass

    class Switch(Base):
        factor = 2.0

    switch = Switch()
    fused = sf.jit(lambda x: x * switch.factor if switch else -x)
    x = np.arange(3.0)
    changes = [
        lambda: None,
        lambda: setattr(Switch, "factor", property(lambda _: 5.0)),
        lambda: setattr(Base, "__bool__", lambda _: False),
    ]
    for change, factor in zip(changes, [2, 5, -1], strict=True):
        change()
        for _ in range(3):
            np.testing.assert_array_equal(fused(x), x * factor)


def test_a_dtype_keeps_its_type_where_two_are_equal():
    x = np.arange(3, dtype=np.longlong)
    assert sf.jit(lambda x: x + x)(x).dtype.type is (x + x).dtype.type


def test_an_array_that_is_resized_in_place():
    def grow(x):
        y = x * 2
        y.resize(5, refcheck=False)
        return y + 1

    for _ in range(3):
        assert sf.jit(grow)(np.arange(3.0)).tolist() == [1, 3, 5, 1, 1]
