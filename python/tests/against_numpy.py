"""Random arrays, and the comparison of a jitted function with NumPy."""

import warnings

import numpy as np
import pytest

import stridefuse as sf

FLOATS = ["float16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [*FLOATS, *INTEGERS, "bool"]
TOLERANCES = {2: 4e-3, 4: 2e-6, 8: 4e-15}


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def array(rng, shape, dtype="float32", special=False):
    """With its axes in any order in memory, some of them stepped or reversed."""
    order = rng.permutation(len(shape))
    steps = [pick(rng, [1, 1, 1, -1, 2]) for _ in shape]
    whole = [shape[axis] * abs(steps[axis]) for axis in order]
    if dtype in FLOATS:
        values = rng.normal(size=whole) * 3
        if special:
            odd = rng.choice([0.0, -0.0, 1.0, -1.0, 0.5, np.inf, -np.inf, np.nan], size=whole)
            values = np.where(rng.random(whole) < 0.3, odd, values)
    else:
        # Unsigned types wrap the negative ones to their highest values.
        least = 0 if dtype == "bool" or (dtype[0] == "u" and not special) else -9
        values = rng.integers(least, 2 if dtype == "bool" else 10, size=whole)
    laid_out = np.asarray(values).astype(dtype).transpose(np.argsort(order))
    return laid_out[(*(slice(None, None, step) for step in steps), ...)]


def shape(rng, least_rank=0, least_size=1):
    return tuple(
        int(size) for size in rng.integers(least_size, 6, size=rng.integers(least_rank, 4))
    )


def assert_same(found, expected, slack=1):
    assert type(found) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, slack)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "c":
        # A part may lose its digits to the other's size.
        is_finite = np.isfinite(expected)
        tolerance = TOLERANCES[expected.itemsize // 2] * slack
        np.testing.assert_allclose(
            found[is_finite], expected[is_finite], rtol=tolerance, atol=tolerance * (slack > 1)
        )
        found, expected = found[~is_finite], expected[~is_finite]
        return assert_same((found.real, found.imag), (expected.real, expected.imag), slack)
    if expected.dtype.kind != "f":
        return np.testing.assert_array_equal(found, expected)
    tolerance = TOLERANCES[expected.itemsize] * slack
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * (slack > 1))


def check(function, *args, slack=1):
    """Both give the same, or both refuse. Returns whether there was a result.

    It is strict, so nothing passes by being left to NumPy.
    """
    jitted = function if isinstance(function, sf.Function) else sf.jit(function, strict=True)
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = jitted.__wrapped__(*args)
        except (TypeError, ValueError, IndexError, OverflowError) as error:
            kind = next(base for base in type(error).__mro__ if base.__module__ == "builtins")
            with pytest.raises(kind):
                jitted(*args)
            return False
        for _ in range(2):
            assert_same(jitted(*args), expected, slack)
    return True
