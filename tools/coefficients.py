"""Writes the constants of the math functions. Needs mpmath.

python tools/coefficients.py            rewrites the Rust file
python tools/coefficients.py --check    fails if the Rust file is out of date
"""

import argparse
import struct
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from minimax import Function, fit, rounded
from mpmath import (
    asin,
    atan,
    atanh,
    cos,
    cot,
    coth,
    erf,
    erfc,
    expm1,
    floor,
    frexp,
    ldexp,
    log,
    mpf,
    ncdf,
    pi,
    sin,
    sqrt,
    workprec,
)

OUTPUT = Path(__file__).resolve().parents[1] / "crates/stridefuse-lanes/src/math/coefficients.rs"
LN2 = log(2)
ZERO = mpf(0)


@dataclass(frozen=True)
class Table:
    """One field of the Rust struct. A fit's `error` is weighted, mostly to be relative."""

    name: str
    doc: str
    values: list[mpf]
    error: mpf | None = None


@dataclass(frozen=True)
class Format:
    """A float type."""

    name: str
    bits: int
    max_exponent: int

    def pick(self, single: float, double: float) -> mpf:
        return mpf(single if self.name == "F32" else double)

    def polynomial(
        self,
        name: str,
        doc: str,
        target: Function,
        weight: Function,
        interval: tuple[mpf, mpf],
        terms: tuple[int, int],
        leading: tuple[int, ...] = (),
    ) -> Table:
        """A fit with `terms` terms in f32 and in f64, listed after the fixed `leading` ones."""
        count = int(self.pick(*terms))
        if count == 0:
            return Table(name, f"{doc} Empty in `{self.name}`.", [])
        result = fit(target, weight, interval, self.bits, count)
        return Table(name, doc, [*map(mpf, leading), *result.numerator], result.error)

    def odd_tail(
        self, name: str, function: Function, label: str, end: mpf, terms: tuple[int, int]
    ) -> Table:
        """The fit of an odd function with slope 1 at 0, past its first term."""
        return self.polynomial(
            name,
            f"`{label}(x) = x + x³ P(x²)` for `|x| <= {float(end):.3}`.",
            lambda z: (function(sqrt(z)) / sqrt(z) - 1) / z,
            lambda z: z * sqrt(z) / function(sqrt(z)),
            (ZERO, end**2),
            terms,
        )

    def even_tail(
        self, name: str, function: Function, label: str, end: mpf, terms: tuple[int, int]
    ) -> Table:
        """The fit of an even function that is 1 at 0, past its first term."""
        return self.polynomial(
            name,
            f"`{label} = 1 + x² P(x²)` for `|x| <= {float(end):.3}`.",
            lambda z: (function(sqrt(z)) - 1) / z,
            lambda z: z / function(sqrt(z)),
            (ZERO, end**2),
            terms,
        )

    def split(self, name: str, label: str, value: mpf, first_bits: int | None = None) -> Table:
        high = rounded(value, first_bits or self.bits)
        return Table(name, f"{label} in two parts.", [high, rounded(value - high, self.bits)])


def exponentials(form: Format) -> Iterator[Table]:
    half = mpf("0.5005")

    def power(name: str, doc: str, base_log: mpf, terms: tuple[int, int]) -> Table:
        # A result below 1 has half the ULP of one above.
        return form.polynomial(
            name,
            doc,
            lambda r: expm1(r * base_log) / r,
            lambda r: r / 2 if r > 0 else -r,
            (-half * LN2 / base_log, half * LN2 / base_log),
            terms,
            leading=(1,),
        )

    yield form.split("ln2", "ln 2", LN2)
    spare = form.max_exponent.bit_length() + 1
    label = "ln 2, so short at first that its product with an exponent is exact,"
    yield form.split("ln2_short", label, LN2, form.bits - spare)
    yield power("exp", "`e^r` for `|r| <= ln(2) / 2`, as short as 2 ULP allow.", mpf(1), (5, 11))
    yield power("exp2", "`2^r` for `|r| <= 1/2`.", LN2, (5, 11))
    yield power("exp2_rough", "`2^r` for `|r| <= 1/2`, to five digits.", LN2, (4, 0))
    yield form.polynomial(
        "exp_precise",
        "`e^r` for `|r| <= ln(2) / 2`. It starts with `1 + r`, and so serves `e^r - 1` too.",
        lambda r: (expm1(r) - r) / r**2,
        lambda r: r**2 / abs(expm1(r)),
        (-half * LN2, half * LN2),
        (5, 10),
        leading=(1, 1),
    )
    yield form.even_tail("coth", lambda x: x * coth(x), "x coth(x)", form.pick(0.35, 0.8), (3, 9))


def logarithms(form: Format) -> Iterator[Table]:
    end = (sqrt(2) - 1) / (sqrt(2) + 1)
    yield form.odd_tail("atanh", atanh, "atanh", end, (3, 7))
    yield form.odd_tail("atanh_wide", atanh, "atanh", mpf(1) / 3, (4, 10))
    yield form.split("third", "1/3", mpf(1) / 3)
    yield form.polynomial(
        "atanh_precise",
        f"`atanh(x) = x + x³/3 + x⁵ P(x²)` for `|x| <= {float(end):.3}`.",
        lambda z: (atanh(sqrt(z)) / sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
        (ZERO, end**2),
        (3, 8),
    )


def chunks(value: mpf, bits: int, count: int) -> list[mpf]:
    """The first digits of a fraction in base `2**bits`, each as a fraction."""
    return [ldexp(int(ldexp(value, bits * (i + 1))) % 2**bits, -bits) for i in range(count)]


def circular(form: Format) -> Iterator[Table]:
    rest, parts = pi / 2, []
    for _ in range(3):
        fraction, exponent = frexp(rest)
        parts.append(ldexp(floor(ldexp(fraction, form.bits)), exponent - form.bits))
        rest -= parts[-1]
    yield Table("half_pi", "π/2 in three positive parts.", parts)
    count = (form.max_exponent - form.bits - 1) // form.bits + 5
    with workprec(form.bits * (count + 2)):
        digits = chunks(2 / pi, form.bits, count)
    yield Table("two_over_pi", "The bits of 2/π, a significand at a time, as fractions.", digits)
    # A rounded quotient can leave a remainder a little beyond its range.
    eighth = pi / 4 + form.pick(0.01, 1e-5)
    yield form.odd_tail("sin", sin, "sin", pi / 4 + mpf("1e-5"), (3, 6))

    def lowered_sin(x: mpf) -> mpf:
        """A fifth of an ULP low at the peak, so that no rounding error lifts a result above 1."""
        return sin(x) * (1 - ldexp(0.2, -form.bits) * (2 * x / pi) ** 6)

    yield form.odd_tail("sin_wide", lowered_sin, "sin", pi / 2 + mpf("0.01"), (4, 0))
    yield form.even_tail("cos", cos, "cos(x)", pi / 4 + mpf("1e-5"), (4, 7))
    yield form.even_tail("cot", lambda x: x * cot(x), "x cot(x)", eighth, (4, 9))
    yield form.odd_tail("asin", asin, "asin", mpf("0.5"), (5, 12))
    yield form.odd_tail("atan", atan, "atan", mpf(1), (9, 20))


def normal_tail(form: Format) -> Iterator[Table]:
    """What is left of `Φ(-x)` without its exponential, as a continued fraction."""
    # The exponential is reduced with one word of ln 2, and the fit makes up for the rest.
    ln2 = rounded(LN2, form.bits)
    # The true slope is √(π/2). A slightly steeper one halves the error of the short fit.
    slope = rounded(sqrt(pi / 2) + form.pick(4e-6, 0), form.bits)

    def whole(x: mpf) -> mpf:
        return 2 ** (-(x**2) / (2 * ln2)) / (2 * ncdf(-x))

    def rest(x: mpf) -> mpf:
        return whole(x) - slope * x

    degree = int(form.pick(3, 9))
    tail = fit(
        lambda x: x / (1 / rest(x) - 1),
        lambda x: (1 - rest(x)) ** 2 / (x * whole(x)),
        (ZERO, form.pick(12.6, 39)),
        form.bits,
        degree + 1,
        degree,
    )
    doc = "k in `exp(-x²/2) / 2Φ(-x) = k x + S(x) / (S(x) + x P(x))`, for `x >= 0`."
    yield Table("tail_slope", doc, [slope])
    yield Table("tail_s", "S in the same.", tail.numerator, tail.error)
    yield Table("tail_p", "P in the same.", tail.denominator)


def gaussian(form: Format) -> Iterator[Table]:
    yield form.polynomial(
        "erf",
        "`erf(x) = x + x P(x²)` for `|x| <= 1`.",
        lambda z: erf(sqrt(z)) / sqrt(z) - 1,
        lambda z: sqrt(z) / erf(sqrt(z)),
        (ZERO, mpf(1)),
        (6, 12),
    )
    yield form.polynomial(
        "erfc_root",
        "`erfc(1.5 + x) = P(x)⁴` from -0.5 until `erf` rounds to 1.",
        lambda x: erfc(1.5 + x) ** 0.25,
        lambda x: 4 * erfc(1.5 + x) ** 0.75,
        (mpf(-0.5), form.pick(2.5, 4.5)),
        (8, 21),
    )
    yield from normal_tail(form)
    yield form.split("gelu_linear", "√(8/π)", sqrt(8 / pi))
    yield form.split("gelu_cubic", "0.044715 √(8/π)", mpf("0.044715") * sqrt(8 / pi))


def literal(value: mpf, form: Format) -> str:
    """The shortest decimal that Rust reads as `value`, by way of an f64."""
    if form.name == "F64":
        return repr(float(value))
    candidates = (float(f"{float(value):.{digits}e}") for digits in range(9))
    return repr(next(c for c in candidates if struct.unpack("f", struct.pack("f", c))[0] == value))


def rust_source() -> str:
    formats = [Format("F32", 24, 127), Format("F64", 53, 1023)]
    families = [exponentials, logarithms, circular, gaussian]
    tables = {form: [table for family in families for table in family(form)] for form in formats}
    lines = [
        "//! Generated by `tools/coefficients.py`. Do not edit.",
        "",
        "#![allow(clippy::approx_constant)]",
        "",
        "/// The constants for one float type. Polynomials start with their constant term.",
        "pub(super) struct Coefficients {",
    ]
    for table in tables[formats[-1]]:
        lines += [f"    /// {table.doc}", f"    pub {table.name}: &'static [f64],"]
    lines.append("}")
    for form in formats:
        lines += ["", "#[rustfmt::skip]"]
        lines.append(f"pub(super) static {form.name}: Coefficients = Coefficients {{")
        for table in tables[form]:
            if table.error is not None:
                error = float(ldexp(table.error, form.bits))
                lines.append(f"    // Error: {error:.2g} * 2^-{form.bits}.")
            numbers = ", ".join(literal(value, form) for value in table.values)
            field = f"{table.name}: &[{numbers}],"
            lines += textwrap.wrap(
                field,
                100,
                initial_indent=" " * 4,
                subsequent_indent=" " * 8,
                break_on_hyphens=False,
            )
        lines.append("};")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the constants of the math functions.")
    parser.add_argument("--check", action="store_true", help="compare instead of writing")
    check = parser.parse_args().check
    source = rust_source()
    if not check:
        OUTPUT.write_text(source, encoding="utf-8")
    elif OUTPUT.read_text(encoding="utf-8") != source:
        sys.exit(f"{OUTPUT} is out of date: run tools/coefficients.py")


if __name__ == "__main__":
    main()
