"""Writes the constants of the interpreter's double-double functions. Needs mpmath."""

from pathlib import Path

from mpmath import floor, ldexp, log, mp, pi

OUTPUT = (
    Path(__file__).resolve().parents[1] / "crates/stridefuse-ir/src/interp/precise/constants.rs"
)
WORDS = 20


def main() -> None:
    mp.prec = 64 * WORDS + 128
    lines = [
        "//! Written by `tools/oracle_constants.py`.",
        "#![allow(clippy::approx_constant)]",
        "",
    ]
    for name, value in [("LN_2", log(2)), ("PI", +pi)]:
        high = float(value)
        lines.append(f"pub const {name}: [f64; 2] = [{high!r}, {float(value - high)!r}];")
    lines += [
        "",
        "/// The bits of 2/π after the point.",
        f"pub const TWO_OVER_PI: [u64; {WORDS}] = [",
    ]
    for word in range(1, WORDS + 1):
        lines.append(f"    {int(floor(ldexp(2 / pi, 64 * word))) % 2**64:#018x},")
    OUTPUT.write_text("\n".join([*lines, "];", ""]))


if __name__ == "__main__":
    main()
