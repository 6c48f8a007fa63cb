"""What whole programs use beyond formulas: masks, index arrays, tables, products and complex numbers."""

import zlib

import numpy as np
import pytest
from against_numpy import DTYPES, INTEGERS, array, assert_same, check, pick, shape
from scipy import special

import stridefuse as sf

WIDE = ["float32", "float64", "int32", "int64"]


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


def check_with_writes(function, *args, strict=True, slack=20):
    """The arguments end up as NumPy leaves them."""
    jitted = sf.jit(function, strict=strict)
    for _ in range(2):
        ours, theirs = ([np.copy(arg) for arg in args] for _ in range(2))
        with np.errstate(all="ignore"):
            expected = function(*theirs)
        assert_same([jitted(*ours), ours], [expected, theirs], slack)


# Masks.


def soft_knee(x, limit):
    loud = x > limit
    x[loud] = limit + np.log1p(x[loud] - limit)
    x[~loud] *= 2
    return x[loud].sum(), np.mean(x[x < 100]), x[x > -100].std(ddof=1), (x[loud] > 1).any()


def written_meanwhile(x, limit):
    mask = x > limit
    chosen = x[mask]
    alias = chosen
    chosen += 1
    x += 10
    mask[...] = False
    return alias.sum(), chosen.astype(np.int64).prod(), x[mask].all()


@pytest.mark.parametrize("function", [soft_knee, written_meanwhile])
def test_a_selection_fuses_if_it_is_reduced_or_assigned_back(rng, function):
    for _ in range(20):
        x = array(rng, shape(rng, 1, 2), pick(rng, ["float32", "float64"]))
        check_with_writes(function, x, x.dtype.type(0.5))


def test_the_extremes_of_a_selection(rng):
    def extremes(x, limit):
        return x[x > limit].max(), np.min(x[x > limit] * 2)

    jitted = sf.jit(extremes, strict=True)
    outcomes = [
        check(jitted, array(rng, (4,), pick(rng, [*WIDE, "uint8"]), special=True), 2)
        for _ in range(100)
    ]
    assert 20 < sum(outcomes) < 100


def through_another_mask(x):
    mask = x > 0
    chosen = x[mask]
    mask[:] = mask[::-1].copy()
    x[mask] = chosen
    return 0


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x > 0],
        lambda x: (len(x[x > 0]), x[x > 0].shape, x[x > 0].max()),
        lambda x: isinstance(x[x > 0], np.ndarray),
        lambda x: 1 if x[x == x.max()] - x.max() else 2,
        lambda x: (x[x > 0] + x[x == x.max()]).sum(),
        lambda x: (x[x == x.max()] + x).sum(),
        lambda x: np.concatenate([x[x > 0], x]),
        lambda x: sum(x[x > 0]),
        lambda x: x[x > 0].sum(keepdims=True),
        through_another_mask,
    ],
)
def test_any_other_use_of_a_selection_is_numpys(rng, function):
    check_with_writes(function, rng.normal(size=3000), strict=False, slack=1000)
    with pytest.raises(sf.TraceError):
        sf.jit(function, strict=True)(rng.normal(size=9))


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "any", "all"])
def test_reductions_take_where(rng, name):
    for _ in range(30):
        x = array(rng, shape(rng, 1), pick(rng, WIDE), special=True)
        mask = array(rng, x.shape[rng.integers(x.ndim) :], "bool")
        axis = pick(rng, [None, 0, -1])
        check(lambda x, m, axis=axis: getattr(np, name)(x, axis, where=m), x, mask, slack=20)


# Index arrays.


def test_assignment_through_index_arrays(rng):
    def assign(x, new, *key):
        x[key] = new
        y = x * 2
        y[key] += 1
        np.add.at(y, key, new)
        return y

    for _ in range(60):
        x = array(rng, shape(rng, 1, 2), pick(rng, WIDE))
        places = pick(rng, [(7,), (2, 3)])
        key = [rng.integers(-size, size, places) for size in x.shape[: rng.integers(1, 3)]]
        new = array(rng, pick(rng, [(), (*places, *x.shape[len(key) :])]), x.dtype.name)
        check_with_writes(assign, x, new, *key)


def test_each_index_is_held_to_its_own_axis():
    def assign(x, i, j):
        x[i, j] = 1

    x = np.zeros((3, 4))
    for function in (assign, lambda x, i, j: x[i, j]):
        with pytest.raises(IndexError):
            sf.jit(function, strict=True)(x, np.array([0, 1]), np.array([4, 0]))
    assert not x.any()


# Tables.


def test_searches(rng):
    for length in [*range(1, 20), 64, 200]:
        dtype = pick(rng, DTYPES)
        table = np.sort(array(rng, (length,), dtype))
        keys = array(rng, shape(rng), pick(rng, [dtype, "float64"]), special=True)
        for side in ("left", "right"):
            assert check(lambda a, v, side=side: np.searchsorted(a, v, side), table, keys)


def test_interpolation(rng):
    for length in [*range(2, 20), 200] * 3:
        knots = np.sort(rng.integers(-6, 7, length) / 2)
        heights = array(rng, (length,), "float64", special=rng.random() < 0.5)
        x = array(rng, (200,), pick(rng, WIDE), special=True)
        assert check(lambda *args: (np.interp(*args), np.interp(*args, -7, 8)), x, knots, heights)


def test_a_table_that_is_not_sorted_is_numpys(rng):
    def look_up(x, knots):
        return np.interp(x, knots, knots * knots) * 2 + 1

    def reversing(x, knots):
        knots[:] = knots[::-1].copy()
        return look_up(x, knots)

    jitted = sf.jit(look_up)
    x = rng.random(5000)
    knots = np.linspace(0, 1, 9)
    assert "These run in NumPy" not in str(jitted.explain(x, knots))
    for table in (knots, rng.permutation(knots), knots, np.where(knots == 0.5, np.nan, knots)):
        assert_same(jitted(x, table), look_up(x, table))
    check_with_writes(reversing, x, knots, strict=False)


def test_counts_of_bytes(rng):
    x = rng.integers(0, 256, 1000, np.uint8)
    assert check(lambda x: np.bincount(x, minlength=256), x)
    assert check(lambda x, w: np.bincount(x, w, 300), x, rng.normal(size=1000))
    assert_same(sf.jit(lambda x: np.bincount(x, minlength=9))(x), np.bincount(x))


def test_long_tables_have_numpys_bits():
    def tables(n, step):
        ranges = np.arange(n), np.arange(-3, 2 * n, 2), np.arange(0.3, n, step)
        points = np.linspace(-1, step, n), np.linspace(step, 7, n, endpoint=False)
        return *ranges, *points, np.eye(300, 400, 2), np.identity(300, np.int8)

    jitted = sf.jit(tables, strict=True)
    for n, step in [(70_000, 0.7), (80_001, 0.9)]:
        for found, expected in zip(jitted(n, step), tables(n, step), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    assert jitted.traces == 1


# Sums of products.


def test_einsum(rng):
    results = 0
    for _ in range(250):
        sizes = dict(zip("ijklZ", rng.integers(1, 5, 5).tolist(), strict=True))
        terms = ["".join(rng.permutation(list(sizes))[: rng.integers(4)]) for _ in range(3)]
        terms = terms[: pick(rng, [1, 2, 2, 2, 3])]
        dots = pick(rng, ["", "", "..."])
        shapes = [
            [2, 3][rng.integers(3) if dots else 2 :]
            + [sizes[label] if rng.random() < 0.9 else 1 for label in term]
            for term in terms
        ]
        kept = "".join(
            x for x in rng.permutation(sorted(set("".join(terms)))) if rng.random() < 0.6
        )
        subscripts = ",".join(dots + term for term in terms) + pick(rng, ["", f"->{kept}{dots}"])
        operands = [array(rng, part, pick(rng, WIDE)) for part in shapes]
        if len(terms) == 1 and np.shares_memory(np.einsum(subscripts, *operands), operands[0]):
            continue
        results += check(lambda *x, s=subscripts: np.einsum(s, *x), *operands, slack=200)
    assert results > 180


FUNCTIONS = {
    "tensordot": (lambda a, b: np.tensordot(a, b), (2, 3, 4), (3, 4, 5)),
    "tensordot of axes": (lambda a, b: np.tensordot(a, b, ([2, 0], [0, 1])), (2, 3, 4), (4, 2)),
    "dot": (lambda a, b: np.dot(a, b), (2, 3, 4), (5, 4, 2)),
    "inner": (lambda a, b: np.inner(a, b), (2, 3, 4), (5, 4)),
    "vecdot": (lambda a, b: (np.vecdot(a, b), np.linalg.vecdot(b, b)), (2, 3, 4), (4,)),
    "cov": (lambda a, b: (np.cov(a), np.cov(a, b, bias=True), np.cov(b)), (3, 9), (9,)),
    "cov of columns": (lambda a, b: np.cov(a, b, rowvar=False, ddof=2), (9, 3), (9, 2)),
    "gradient": (lambda a, b: (np.gradient(a), np.gradient(b, 0.3)), (4, 2, 5), (7,)),
    "gradient by axis": (lambda a, b: np.gradient(a, 2, b.sum(), axis=(1, 0)), (4, 3), (1,)),
    "accumulate": (
        lambda a, b: (
            np.maximum.accumulate(a),
            np.minimum.accumulate(b),
            np.multiply.accumulate(a),
        ),
        (12, 40),
        (300,),
    ),
    "array API's arguments": (
        lambda a, b: (
            np.asarray(a, device=b.device) + np.zeros_like(b, device=None),
            np.full(2, np.isdtype(a.dtype, "real floating"), device="cpu"),
            [row * 2 for row in np.unstack(a, axis=1)],
        ),
        (3, 4),
        (4,),
    ),
    "array API": (
        lambda a, b: (
            a.__array_namespace__().cumulative_sum(a, axis=1),
            np.linalg.vector_norm(a, axis=0),
            np.linalg.matmul(a, np.permute_dims(np.concat([b, b]), (1, 0))),
        ),
        (3, 4),
        (2, 4),
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(rng, name):
    function, *shapes = FUNCTIONS[name]
    for dtype in WIDE * 2:
        assert check(function, *(array(rng, part, dtype) for part in shapes), slack=200)


@pytest.mark.parametrize("dtype", [*INTEGERS, "bool", "float16", "float32"])
def test_running_extremes_of_every_dtype(rng, dtype):
    for part in [(3, 50), (200, 37), (500,)]:
        x = array(rng, part, dtype, special=True)
        assert check(lambda x: (np.maximum.accumulate(x), np.minimum.accumulate(x, -1)), x)


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize("function", [np.convolve, np.correlate])
def test_sliding_sums(rng, function, mode):
    for _ in range(40):
        dtype = pick(rng, WIDE)
        a, v = (array(rng, (rng.integers(1, 9),), dtype, rng.random() < 0.3) for _ in range(2))
        assert check(lambda a, v: function(a, v, mode), a, v, slack=50)


@pytest.mark.parametrize(
    "name", ["xlogy", "xlog1py", "entr", "ndtr", "logit", "log_expit", "exprel"]
)
def test_special_functions(rng, name):
    function = getattr(special, name)
    for dtype in ("float32", "float64"):
        operands = [array(rng, (500,), dtype, special=True) for _ in range(function.nin)]
        operands[0][:100] = rng.random(100)
        assert check(lambda *x: function(*x), *operands, slack=20)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_special_functions_of_rows(rng, name):
    function = getattr(special, name)
    for _ in range(60):
        x = array(rng, shape(rng, 1), pick(rng, ["float32", "float64"]), rng.random() < 0.5)
        axis = pick(rng, [None, 0, -1])
        assert check(lambda x, axis=axis: function(x, axis=axis), x, slack=20)


def test_a_length_needs_no_graph_of_its_own():
    def ramp(x):
        y = np.ndarray(len(x))
        y[:] = x * np.arange(len(x)) / len(x)
        return y + np.linspace(0, 1, len(x))

    jitted = sf.jit(ramp, strict=True)
    for length in (5, 6, 700):
        assert_same(jitted(np.ones(length)), ramp(np.ones(length)))
    assert jitted.traces == 1


def test_the_tail_of_the_normal_distribution_keeps_its_digits():
    x = np.array([-37.0, -20.0, -8.0, 1e-320, -1e-9])
    np.testing.assert_allclose(sf.jit(special.ndtr, strict=True)(x), special.ndtr(x), rtol=1e-12)


# Complex numbers.


def complex_array(rng, part, dtype="complex128", special=False):
    z = np.empty_like(array(rng, part), dtype)
    z.real, z.imag = (array(rng, part, "float64", special) for _ in range(2))
    return z[:: pick(rng, [1, -1])]


def writes(z, w):
    z *= w
    w.real += 1
    w[0] = 2j
    made = np.zeros(z.shape, complex)
    made[1:] = z[:-1] + w[1:]
    made.imag[0] = 5
    return made, made.real, z


COMPLEX = {
    "arithmetic": lambda z, w: (z + w, z - 2, -z * w, z / w, 1j / z, z**2, z.conj(), z * w.real),
    "functions": lambda z, w: (np.exp(z), abs(z), np.angle(z), z == w, z != 1, np.isnan(z)),
    "parts": lambda z, w: (z.real * w.imag, z.sum().real, z.real + 1j * w.real),
    "rows": lambda z, w: (z.sum(0), w.mean(), np.diff(z, axis=0), np.where(z.real > 0, z, 0)),
    "shapes": lambda z, w: (np.roll(z, 1).T, np.stack([z, w]), z[[0, -1]], z.ravel()[0] * w),
    "constants": lambda z, w: (z[:2].T * [1j, 2], w.astype(np.complex64), np.full(3, z.sum())),
}


@pytest.mark.parametrize("name", COMPLEX)
def test_complex_numbers(rng, name):
    for _ in range(20):
        part = shape(rng, 1, 2)
        dtype = pick(rng, ["complex64", "complex128"])
        is_special = name in ("arithmetic", "functions") and rng.random() < 0.5
        z, w = (complex_array(rng, part, dtype, is_special) for _ in range(2))
        assert check(COMPLEX[name], z, w, slack=20)


def test_writes_to_complex_arrays(rng):
    for _ in range(10):
        part = shape(rng, 1, 2)
        check_with_writes(writes, complex_array(rng, part), complex_array(rng, part))


def test_a_complex_result_goes_to_out_or_stays_in_pytorch(rng):
    torch = pytest.importorskip("torch")
    turned = sf.jit(lambda x: x * 1j + 1)
    x = rng.random(5)
    out = np.empty(5, complex)
    assert turned(x, out=out) is out
    assert_same(out, x * 1j + 1)
    assert_same(turned(torch.from_numpy(x)).numpy(), out)


def test_a_complex_argument_is_an_input():
    jitted = sf.jit(lambda x, c: x * c + c, strict=True)
    x = np.arange(5.0)
    for c in (1j, 2 - 3j, complex(0, -0.0)):
        assert_same(jitted(x, c), x * c + c)
    assert jitted.traces == 1


@pytest.mark.parametrize(
    "function",
    [
        np.sqrt,
        np.log,
        np.var,
        np.sort,
        np.round,
        np.nan_to_num,
        np.linalg.norm,
        np.max,
        lambda z: np.prod(z[:9]),
        np.sign,
        lambda z: z @ z,
        lambda z: z**3,
        lambda z: np.vecdot(z, z),
        lambda z: np.correlate(z, z[:3]),
        lambda z: z.astype(bool),
        lambda z: z.view(float),
        lambda z: z[z.real > 0].mean(),
        lambda z: z[z.real > 0].var(),
        lambda z: np.fft.ifft(np.fft.fft(z) * z).real,
    ],
)
def test_other_functions_of_complex_numbers_are_numpys(rng, function):
    z = complex_array(rng, (3000,))
    assert_same(sf.jit(lambda z: function(z * 2 + 1))(z), function(z * 2 + 1), slack=1e6)


# Loops.


def advect(u, rounds):
    total = 0.0
    for step in rounds:
        u[1:] -= 0.01 * (u[1:] - u[:-1]) * (step % 3)
        u[0] = u[-1]
        total = total + step
        if step == 777:
            break
    return u, total


def test_a_replay_takes_several_rounds_of_a_long_loop(rng):
    jitted = sf.jit(advect)
    x = rng.random(3000)
    for rounds in [range(400), range(401), range(700, -50, -2), range(0), range(5, 2000, 2)]:
        assert_same(jitted(x.copy(), rounds), advect(x.copy(), rounds))
    assert jitted.traces <= 3
    assert "These run in NumPy" not in str(jitted.explain(x, range(400)))


def test_an_iterator_is_left_where_the_loop_left_it(rng):
    jitted = sf.jit(advect)
    x = rng.random(3000)
    for start in (770, 600, 770, 776, 990):
        ours, theirs = iter(range(start, 1000)), iter(range(start, 1000))
        assert_same(jitted(x.copy(), ours), advect(x.copy(), theirs))
        assert list(ours) == list(theirs)


def test_a_loop_over_hundreds_of_rows_is_one_stretch(rng):
    def sweep(a, b):
        for k in range(1, len(a)):
            a[k] = (a[k] - b[k] * a[k - 1]) / 2
        return a

    a, b = rng.random((2, 300, 2000))
    check_with_writes(sweep, a, b, strict=False)
    assert "The Python does not run on each call" in str(sf.jit(sweep).explain(a, b))


def test_a_costly_scalar_is_computed_before_the_loop_that_needs_it(rng):
    def shifted(x, y):
        return x - sum(np.tanh(y[i]) for i in range(12))

    x, y = rng.random(100_000), rng.random(12)
    assert check(shifted, x, y, slack=20)
    last_kernel = str(sf.jit(shifted).explain(x, y)).rsplit("nest ", 1)[1]
    assert "tanh" not in last_kernel


def recorded_steps(x, source, energy, states):
    for step in range(len(energy)):
        x[0] = source[step]
        x[1:] += 0.1 * np.sin(x[:-1] - x[1:])
        states[step, :] = x[:3] + states[step - 1, 0] * 0.5 + states[0, 1]
        energy[step] = (x * x).sum()


def test_a_long_loop_that_records_each_step_repeats_its_replays(rng):
    arguments = [rng.random(shape) for shape in (5000, 3000, 3000, (3000, 3))]
    check_with_writes(recorded_steps, *arguments, strict=False, slack=1e6)
    explanation = str(sf.jit(recorded_steps).explain(*arguments))
    assert "Nothing runs in NumPy" in explanation
    with pytest.raises(IndexError):
        sf.jit(recorded_steps)(arguments[0], arguments[1][:2500], *arguments[2:])
