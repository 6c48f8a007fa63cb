"""Numbers beside tensors of narrow dtypes, which the back end has to round and wrap where ATen does.

Each table is compiled as one function, and must give eager's very bits.
"""

import pytest

torch = pytest.importorskip("torch")

from torch.nn import functional as F

from stridefuse.torch import reporting

HALVES = [torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8]

# Dynamo passes a changing float to these as a tensor. For other ops it compiles again.
ARITHMETIC = {
    "x + n": lambda x, n: x + n,
    "n + x": lambda x, n: n + x,
    "x - n": lambda x, n: x - n,
    "x * n": lambda x, n: x * n,
    "n * x": lambda x, n: n * x,
    "x / n": lambda x, n: x / n,
    "n / x": lambda x, n: n / x,
    "x == n": lambda x, n: x == n,
    "x <= n": lambda x, n: x <= n,
    "x > n": lambda x, n: x > n,
}
MORE_ARITHMETIC = {
    "n - x": lambda x, n: n - x,
    "x % n": lambda x, n: x % n,
    "x // n": lambda x, n: x // n,
    "fmod": lambda x, n: x.fmod(n),
    "trunc": lambda x, n: x.div(n, rounding_mode="trunc"),
}
OF_FLOATS = {
    "mul(n, x)": lambda x, n: torch.mul(n, x),
    "div(n, x)": lambda x, n: torch.div(n, x),
    "n % x": lambda x, n: n % x,
    "n // x": lambda x, n: n // x,
    "trunc of n": lambda x, n: torch.div(n, x, rounding_mode="trunc"),
    "n ** x": lambda x, n: n**x,
    "copysign": lambda x, n: x.copysign(n),
}
PARAMETERS = {
    "clamp": lambda x, n: x.clamp(max=n),
    "clamp_min": lambda x, n: x.clamp_min(n),
    "where": lambda x, n: torch.where(x > 1, x, n) * x,
    "masked_fill": lambda x, n: x.masked_fill(x > 1, n) * x,
}
PARAMETERS_OF_FLOATS = {
    "x ** n": lambda x, n: x**n,
    "lerp": lambda x, n: x.lerp(x.flip(0), n),
}
ONLY_NUMBERS = {
    "full": lambda x, n: torch.full_like(x, n) * x,
    "add": lambda x, n: x.add(x.flip(0), alpha=n),
    "sub": lambda x, n: x.sub(x.flip(0), alpha=n),
}
ONLY_NUMBERS_OF_FLOATS = {
    "pad": lambda x, n: F.pad(x, (1, 0), value=n) * 3,
    "leaky_relu": lambda x, n: F.leaky_relu(x, n),
    "elu": lambda x, n: F.elu(x, n),
    "softplus": lambda x, n: F.softplus(x, n),
    "addcmul": lambda x, n: x.addcmul(x, x.flip(0), value=n),
    "addmm": lambda x, n: torch.addmm(x[:8], x[:8, None], x[None, 8:16], beta=0, alpha=n),
    "x ** 3": lambda x, _: x**3,
    "x ** -2": lambda x, _: x**-2,
    "x // y": lambda x, _: x * 64 // x.flip(0),
}


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def elements(dtype):
    if not dtype.is_floating_point:
        return torch.arange(256).to(dtype)
    return torch.cat([torch.tensor([0.3, -0.3, 0.7, 60000, 0, -0.0]), torch.randn(250) * 3]).to(
        dtype
    )


def agree(cases, x, numbers):
    """One compiled function takes the numbers in turn, so that they become dynamic. Returns the report."""

    def function(x, n):
        return {name: case(x, n) for name, case in cases.items()}

    compiled = torch.compile(function, backend="stridefuse", fullgraph=True)
    with reporting() as report:
        for n in numbers:
            torch.testing.assert_close(
                compiled(x, n),
                function(x, n),
                rtol=0,
                atol=0,
                equal_nan=True,
                msg=lambda message, n=n: f"n = {n!r}: {message}",
            )
    return report


@pytest.mark.parametrize("dtype", HALVES)
def test_literals_beside_halves(dtype):
    cases = ARITHMETIC | MORE_ARITHMETIC | OF_FLOATS | PARAMETERS | PARAMETERS_OF_FLOATS
    assert not agree(cases | ONLY_NUMBERS | ONLY_NUMBERS_OF_FLOATS, elements(dtype), [0.3]).left


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32, torch.uint8])
@pytest.mark.parametrize("has_axis", [True, False])
def test_floats_that_change(dtype, has_axis):
    x = elements(dtype) if has_axis else torch.tensor(0.3, dtype=dtype)
    report = agree(
        ARITHMETIC, x, [65536.0, 0.7, 0.3, 1e-8, 65536.0, 1 + 2**-8 + 2**-30, 1 + 2**-11 + 2**-30]
    )
    assert report.regions == 2
    assert not report.left


@pytest.mark.parametrize("dtype", HALVES)
def test_integers_that_change_beside_halves(dtype):
    numbers = [3, 2049, 100_000, -257, 2**24 + 2**16 + 1]
    report = agree(ARITHMETIC | MORE_ARITHMETIC, elements(dtype), numbers)
    assert report.regions == 2
    assert not report.left


@pytest.mark.parametrize("dtype", HALVES)
def test_tensors_of_one_element_beside_halves(dtype):
    cases = ARITHMETIC | MORE_ARITHMETIC | OF_FLOATS
    floats = [torch.tensor(0.3), torch.tensor(0.7)]
    assert not agree(cases | PARAMETERS | PARAMETERS_OF_FLOATS, elements(dtype), floats).left
    assert not agree(cases, elements(dtype), [torch.tensor([2049]), torch.tensor([100_000])]).left


def test_known_values_beside_halves():
    def function(x, mask, scale):
        return x[0] / mask.sum(), x[1:2] * scale, x[2:] - 0.3, x[2:] % 0.3

    x = torch.tensor([60000, 0.5, 0.3], dtype=torch.float16)
    mask = torch.ones(100_000, dtype=torch.bool)
    compiled = torch.compile(function, backend="stridefuse")
    for scale in (65536.0, 32768.0, 65536.0):
        found = [result.item() for result in compiled(x, mask, scale)]
        assert found == [0.60009765625, scale / 2, 0, 0]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap(dtype):
    cases = ARITHMETIC | MORE_ARITHMETIC | {"x & n": lambda x, n: x & n}
    report = agree(cases, elements(dtype), [300, 3, -1, 200, -129, 2**40 + 7])
    assert report.regions == 2
    assert not report.left
    assert not agree(ARITHMETIC, elements(dtype), [torch.tensor(300), torch.tensor(-1)]).left


def test_a_divisor_that_wraps_to_zero():
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        agree({"x // n": lambda x, n: x // n}, elements(torch.uint8), [2, 3, 256])


def test_pytorch_decides_on_a_parameter_that_is_out_of_range():
    x = elements(torch.uint8)
    assert not agree(PARAMETERS | ONLY_NUMBERS, x, [2, 3, 255]).left
    wrapping = {name: PARAMETERS[name] for name in ("where", "masked_fill", "clamp_min")}
    report = agree(wrapping | ONLY_NUMBERS, x, [2, 3, -1])
    assert "a number is out of the range of its dtype" in str(report)
    masked_fill = torch.compile(PARAMETERS["masked_fill"], backend="stridefuse")
    with pytest.raises(RuntimeError, match="without overflow"):
        masked_fill(x, 300)


def test_casts_round_and_saturate():
    floats = [
        448,
        464,
        465,
        -1e4,
        61440,
        1e300,
        torch.inf,
        -torch.inf,
        torch.nan,
        1 + 2**-4 + 2**-30,
    ]
    sources = [
        torch.tensor(floats, dtype=torch.float64).to(dtype)
        for dtype in (torch.float64, torch.float32, *HALVES, torch.float8_e5m2)
    ]
    sources += [torch.tensor([-500, 470, 2**24 + 2**16 + 1]), torch.tensor([True, False])]

    def casts(sources, _):
        dtypes = [torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16]
        return [x.to(dtype).float() for x in sources for dtype in dtypes]

    def write(sources, _):
        cache = torch.zeros(2, 10, dtype=torch.float8_e4m3fn)
        cache[1] = sources[1]
        return cache.float()

    assert not agree({"casts": casts, "write": write}, sources, [None]).left


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_product_scaled_by_zero(dtype):
    """Eager drops a NaN in some dtypes and sizes, and keeps it in others."""
    cases = {
        "addmm": lambda x, n: torch.addmm(torch.ones_like(x), x, x, alpha=n),
        "baddbmm": lambda x, n: torch.baddbmm(torch.ones_like(x), x[None], x[None], alpha=n),
        "beta": lambda x, n: torch.addmm(x, torch.ones_like(x), torch.ones_like(x), beta=n),
    }
    agree(cases, torch.full((2, 2), torch.nan, dtype=dtype), [0, 2, 3, 0])


@pytest.mark.parametrize("dtype", HALVES)
def test_numbers_in_gradients(dtype):
    def function(x):
        return F.dropout(x, 0.3), F.threshold(x, 0.3, 0), F.hardtanh(x, -0.3, 0.7), x * 0.3, x / 0.3

    x = elements(dtype).requires_grad_()
    upstream = torch.randn_like(x)
    ours = torch.compile(function, backend="stridefuse")
    # Dynamo turns dropout into the op `native_dropout`, whose steps eager mode rounds otherwise.
    theirs = torch.compile(function, backend="aot_eager")
    gradients = []
    for side in (ours, theirs):
        torch.manual_seed(1)
        gradients.append([torch.autograd.grad(y, x, upstream, retain_graph=True) for y in side(x)])
    torch.testing.assert_close(*gradients, rtol=0, atol=0)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_gelu_gives_eagers_zeros_and_no_subnormals(approximate, dtype):
    def function(x):
        return torch.nn.functional.gelu(x, approximate=approximate)

    torch.compiler.reset()
    x = torch.linspace(-40, -9.5, 500, dtype=dtype)
    found = torch.compile(function, backend="stridefuse")(x)
    assert torch.equal(found, function(x))
    assert found.signbit().all()


def rotated(x, turns):
    pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
    turns = turns[: x.shape[1]].view(1, x.shape[1], 1, -1)
    return torch.view_as_real(pairs * turns).flatten(3).type_as(x)


def complex_arithmetic(x, turns):
    z = torch.complex(x[0, :, 0, :4], x[1, :1, 1, 4:])
    w = torch.polar(x[0, :, 1, :4].abs(), x[1, :, 0, :4]) * 2j - z
    return -w.t() + 1, (w * turns[: len(w)]).abs(), torch.cat([z, turns]).real * 2


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", [rotated, complex_arithmetic])
def test_complex_arithmetic_is_one_region(function, dynamic):
    torch.compiler.reset()
    compiled = torch.compile(function, backend="stridefuse", dynamic=dynamic)
    x = torch.randn(2, 5, 3, 8)
    turns = torch.polar(torch.ones(9, 4), torch.randn(9, 4))
    with reporting() as report:
        torch.testing.assert_close(compiled(x, turns), function(x, turns))
    assert (report.regions, dict(report.left)) == (1, {})
    torch.testing.assert_close(compiled(x, turns.conj()), function(x, turns.conj()))


def test_the_gradient_of_a_complex_rotation():
    torch.compiler.reset()
    x = torch.randn(2, 5, 3, 8, requires_grad=True)
    turns = torch.randn(9, 4, dtype=torch.complex64, requires_grad=True)
    found, expected = (
        torch.autograd.grad(function(x, turns).sin().sum(), (x, turns))
        for function in (torch.compile(rotated, backend="stridefuse"), rotated)
    )
    torch.testing.assert_close(found, expected)
