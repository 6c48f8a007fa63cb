"""Seeded property tests: values, shapes and dtypes are NumPy's."""

import zlib

import numpy as np
import pytest
from against_numpy import DTYPES, FLOATS, array, check, pick, shape

import stridefuse as sf
from stridefuse._numpy.ufuncs import _FORMULAS

UFUNCS = [
    getattr(np, name)
    for name in _FORMULAS
    if hasattr(np, name) and name not in ("matmul", "vecdot")
]


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


def operand(rng, whole):
    kind = rng.integers(6)
    if kind == 0:
        return pick(rng, [0, 1, 2, -3, 300, 0.5, -2.5, True])
    if kind == 1:
        return array(rng, (), pick(rng, DTYPES))[()]
    part = [size if rng.random() < 0.8 else 1 for size in whole[rng.integers(len(whole) + 1) :]]
    return array(rng, part, pick(rng, DTYPES), special=True)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_ufuncs(rng, ufunc):
    results = 0
    for dtype in DTYPES * (1 if ufunc.nin == 1 else 4):
        first = array(rng, shape(rng, 1) if ufunc.nin == 2 else (40,), dtype, special=True)
        args = [first, operand(rng, first.shape)][: ufunc.nin][:: pick(rng, [1, -1])]
        if ufunc is np.reciprocal and dtype not in FLOATS:
            # NumPy leaves 1/0 to the CPU's conversion of an infinity.
            args = [np.where(first == 0, np.ones_like(first), first)]
        if ufunc is np.power and np.result_type(*args).kind == "i" and not np.isscalar(args[1]):
            # NumPy looks through signed exponents for negative ones, so those are left to it.
            args[1] = np.asarray(abs(args[1]), np.uint8)
        results += check(lambda *operands: ufunc(*operands), *args)
    assert results >= 8


REDUCTIONS = [
    "sum",
    "prod",
    "mean",
    "var",
    "std",
    "max",
    "min",
    "any",
    "all",
    "ptp",
    "count_nonzero",
    "nansum",
    "nanmean",
    "nanprod",
    "nanvar",
    "nanstd",
    "nanmax",
    "nanmin",
]
SCANS = ["cumsum", "cumprod", "nancumsum", "nancumprod"]


@pytest.mark.parametrize("name", [*REDUCTIONS, "argmax", "argmin", *SCANS])
def test_reductions(rng, name):
    if type(getattr(np, name)(np.ones(2))) is int:
        pytest.skip("this NumPy gives a Python int, which only it can make")
    for dtype in DTYPES * 4:
        x = array(rng, shape(rng, 1, rng.integers(10) > 0), dtype, special=rng.random() < 0.3)
        axes = tuple(rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)].tolist())
        options = {"axis": pick(rng, [None, -1, 0, x.ndim, axes if name in REDUCTIONS else 0])}
        options |= {} if name in SCANS else {"keepdims": pick(rng, [True, False])}
        if ("prod" in name and dtype == "float16") or (name, dtype) == ("nanmean", "bool"):
            # NumPy's partial products overflow there.
            continue
        check(lambda x, options=options: getattr(np, name)(x, **options), x, slack=20)


def a_slice(rng):
    ends = [pick(rng, [None, None, int(rng.integers(-6, 7))]) for _ in range(2)]
    return slice(*ends, pick(rng, [None, None, 2, -1, -2]))


def a_key(rng, rank, arrays):
    choices = [a_slice, a_slice, lambda rng: int(rng.integers(-2, 2)), lambda _: None]
    if arrays:
        choices += [lambda rng: rng.integers(-2, 2, size=pick(rng, [(3,), (2, 1)]))] * 3
    key = [pick(rng, choices)(rng) for _ in range(rng.integers(rank + 2))]
    if rng.random() < 0.4:
        key.insert(rng.integers(len(key) + 1), ...)
    return tuple(key)


@pytest.mark.parametrize("arrays", [False, True])
def test_indexing(rng, arrays):
    results = 0
    for _ in range(400):
        x = array(rng, shape(rng, 1, 2) + (3,) * rng.integers(2))
        key = a_key(rng, x.ndim, arrays)
        # Its integers and arrays are arguments, and its slices are taken apart to be.
        parts = [
            (part.start, part.stop, part.step) if type(part) is slice else part for part in key
        ]
        check(
            lambda x, parts: x[tuple(slice(*p) if type(p) is tuple else p for p in parts)], x, parts
        )
        results += check(lambda x, key=key: x[key] * 2, x)
    assert results > 200


def test_assignment(rng):
    def assign(x, key):
        y = x * 2
        y[key] = x[key] + 1
        y[key] *= 3
        return y

    results = 0
    for _ in range(300):
        x = array(rng, shape(rng, 1, 2), pick(rng, ["float32", "int16"]))
        key = a_key(rng, x.ndim, False)
        results += check(lambda x, key=key: assign(x, key), x)
    assert results > 150


def test_products(rng):
    results = 0
    for _ in range(150):
        inner, batch = pick(rng, [0, 1, 3, 17]), shape(rng)[:2]
        left = pick(rng, [(inner,), (4, inner), (*batch, 2, inner)])
        right = pick(rng, [(inner,), (inner, 5), (*batch, inner, 3), (inner + 2, 3)])
        a, b = (array(rng, part, pick(rng, DTYPES)) for part in (left, right))
        results += check(lambda a, b: a @ b, a, b, slack=20)
    assert results > 80


FUNCTIONS = {
    "where": lambda a, b: (np.where(a > b, a, b), np.where(a, 1, 2.5), np.where(b > 0, a, 0)),
    "clip": lambda a, b: (
        np.clip(a, 1, 3),
        a.clip(b, None),
        np.clip(a, -1000, 2.5),
        a.clip(max=1000),
    ),
    "powers": lambda a, b: (a**2, b**3, abs(a) ** 0.5, 1.5**b),
    "astype": lambda a, b: (a.astype(bool), abs(a).astype(b.dtype), np.astype(a, np.float32)),
    "reshape": lambda a, b: (a.reshape(-1), b.reshape(a.shape[1], -1), a.ravel("F"), a.flatten()),
    "transpose": lambda a, b: (a.T, a[None].transpose(2, 0, 1), np.moveaxis(b[None], 0, -1), a.mT),
    "axes": lambda a, b: (np.expand_dims(a, (0, -1)), a[None].squeeze(0), b.swapaxes(0, 1)),
    "stack": lambda a, b: (np.stack([a, b], -1), np.hstack([a, b]), np.column_stack([a[:, 0], b])),
    "concatenate": lambda a, b: (
        np.concatenate([a, b], 1),
        np.concatenate((a, b), None),
        np.vstack([a, b[0]]),
    ),
    "pad": lambda a, b: [
        np.pad(a, ((1, 2), (7, 0)), mode) for mode in ("edge", "reflect", "wrap", "symmetric")
    ],
    "pad_constant": lambda a, b: (np.pad(a, 1), np.pad(b, (2, 1), constant_values=(1, 2))),
    "flip": lambda a, b: (np.flip(a), np.fliplr(b), np.roll(a, 2), np.roll(b, (1, -7), (0, 1))),
    "repeat": lambda a, b: (np.tile(a, 2), np.tile(a, (2, 1, 3)), b.repeat(2, 0), np.repeat(a, 3)),
    "broadcast": lambda a, b: np.broadcast_to(a[0], (3, *b.shape)),
    "split": lambda a, b: [*np.split(a, [1, 3], 1), *np.split(np.vstack([b, b]), 2)],
    "sort": lambda a, b: (np.sort(a, 0), b.argsort(kind="stable"), np.take(a, [0, -1], 1)),
    "take_along": lambda a, b: np.take_along_axis(a, b.argmax(1, keepdims=True) - a.shape[1], 1),
    "round": lambda a, b: (a.round(), np.round(a, 1), np.round(b * 7, -1), divmod(a, 3)),
    "like": lambda a, b: (
        np.zeros_like(a),
        np.ones_like(a, b.dtype),
        np.full_like(b, 3),
        np.tril(a),
        np.triu(b, 1),
    ),
    "diff": lambda a, b: (np.diff(a), np.diff(b, 2, 0), np.isclose(a, b), np.nan_to_num(a / b)),
    "dot": lambda a, b: (a.dot(b.T), np.outer(a, b), np.linalg.norm(a), np.linalg.norm(b, 1, 0)),
    "methods": lambda a, b: (
        np.add.reduce(a),
        np.maximum.reduce(b, 1),
        np.subtract.outer(a[0], b * 1),
    ),
    "ddof": lambda a, b: (
        a.std(ddof=1),
        np.var(b, 1, ddof=1),
        a.sum(dtype=np.float64),
        np.add(a, b, dtype=float),
    ),
    "sizes": lambda a, b: (
        a / a.size,
        b * np.sqrt(a.shape[1]),
        a[: a.shape[0] // 2],
        a[b.shape[0] - 1],
    ),
    "windows": lambda a, b: np.lib.stride_tricks.sliding_window_view(a, (1, 2)).max(axis=(-1, -2)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(rng, name):
    function, results = sf.jit(FUNCTIONS[name], strict=True), 0
    for dtype in DTYPES:
        other = pick(rng, DTYPES)
        # One trace has to serve for these shapes, or to know that it cannot.
        for _ in range(3):
            size = rng.integers(1, 6, size=2).tolist()
            results += check(function, array(rng, size, dtype), array(rng, size, other), slack=20)
    assert results >= 20


def test_log10_is_exact_at_powers_of_ten():
    for dtype, most in ((np.float32, 37), (np.float64, 307)):
        exponents = list(range(-most, most + 1))
        powers = np.array([float(f"1e{n}") for n in exponents], dtype)
        assert sf.jit(np.log10)(powers).tolist() == exponents


def test_hypot_does_not_overflow():
    check(np.hypot, np.float32([3e38, 3e-40, 1]), np.float32([1e38, 4e-40, 1e30]))
    check(np.hypot, np.float64([3e300, 3e-300, 1]), np.float64([4e300, 4e-300, 1e200]))
