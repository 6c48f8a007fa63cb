"""One small program for each way in which a back end easily strays from eager PyTorch."""

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F

T = torch.tensor
HALF = torch.float16
BF16 = torch.bfloat16


def agree(function, *calls, atol=0.0):
    """One compiled function takes the calls in turn, so that numbers which change become dynamic."""
    torch.compiler.reset()
    compiled = torch.compile(function, backend="stridefuse")
    for args in calls:
        got = compiled(*args)
        want = function(*args)
        torch.testing.assert_close(got, want, rtol=0, atol=atol, equal_nan=True, check_stride=True)


def test_a_half_divided_by_a_count():
    agree(lambda x, mask: x / mask.sum(), (T([60000], dtype=HALF), torch.ones(100_000, dtype=bool)))


def test_a_half_times_a_float_that_changes():
    agree(
        lambda x, scale: x * scale,
        *[(T([0.5], dtype=HALF), s) for s in (65536.0, 32768.0, 65536.0)],
    )


@pytest.mark.parametrize("dtype", [HALF, BF16])
def test_a_number_is_rounded_before_a_sum_or_a_remainder(dtype):
    agree(lambda x: (x - 0.3, x % 0.3), (T([0.3, -0.3], dtype=dtype),))


def test_a_cast_to_fp8_saturates():
    agree(lambda x: x.to(torch.float8_e4m3fn).float(), (T([460.0, 470.0, -1e4]),))


def test_an_integer_that_changes_wraps():
    agree(lambda x, n: x + n, *[(T([5], dtype=torch.uint8), n) for n in (2, 3, -1)])


def test_misaligned_weights():
    """As `from_pretrained` maps those of gpt2, distilgpt2 and roberta-base."""
    agree(lambda w: w + 1, (torch.frombuffer(bytearray(65), dtype=torch.float32, offset=1),))


def test_the_norm_of_a_constant_row():
    agree(lambda x: F.layer_norm(x, [12]), (torch.full((1, 12), 123456.7),), atol=1e-5)


def test_a_product_scaled_by_zero():
    nan = torch.full((1, 2), torch.nan)
    agree(lambda bias, a: torch.addmm(bias, a, torch.ones(2, 2), alpha=0), (T([1.0, 2.0]), nan))


def test_dropout_on_an_empty_batch():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout())
    torch.compile(model, backend="stridefuse")(torch.ones(0, 4)).sum().backward()
    assert not model[0].weight.grad.any()
