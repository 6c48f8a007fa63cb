"""Plants one fault at a time, and checks that the quick run of random graphs notices it.

    python3 tools/plant_faults.py           every fault
    python3 tools/plant_faults.py 3 7       those with these numbers
    python3 tools/plant_faults.py --check   only that each still fits the source

The faults go into a copy under target/faults, so the checkout is never written to. The shrunk case
of each is left there. The CPU must have AVX-512, or the faults of that back end go unnoticed.
"""

import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parent.parent
COPY = CHECKOUT / "target" / "faults"


class Fault(NamedTuple):
    """`right` occurs once in the sources of the crates, and `wrong` takes its place."""

    part: str
    effect: str
    right: str
    wrong: str


# The later a crate is built, the earlier its faults come, so that each rebuilds the least.
FAULTS = [
    Fault(
        "Runtime",
        "All threads share one scratch area",
        "thread * self.thread_bytes()",
        "thread.min(0) * self.thread_bytes()",
    ),
    Fault(
        "x86",
        "A masked load reads all its lanes, which only over-reads",
        ".into_iter().chain(mask.map(Zeroing));",
        ".into_iter().chain(mask.map(Zeroing).filter(|_| false));",
    ),
    Fault(
        "x86",
        "A strided store to f16 truncates",
        "&[Reg(from, self.size), Imm(TO_NEAREST)]",
        "&[Reg(from, self.size), Imm(3)]",
    ),
    Fault(
        "Cranelift",
        "A strided load of i16 loses the sign",
        "ins.sload16(I32,",
        "ins.uload16(I32,",
    ),
    Fault(
        "Cranelift",
        "A strided store of one byte writes two",
        "ins().istore8(",
        "ins().istore16(",
    ),
    Fault(
        "Vectorizer",
        "An update in place ends with an overlapping vector",
        "!leaf.is_serial, leaf.idempotent)",
        "!leaf.is_serial, true)",
    ),
    Fault(
        "Vectorizer",
        "The tail of a sum goes to one accumulator",
        "&[self.lanes as u64 - 1]",
        "&[0]",
    ),
    Fault(
        "Tail mask",
        "The mask has one lane too many",
        "_ => (place + gap) / stride,",
        "_ => (place + gap) / stride - 1,",
    ),
    Fault(
        "Tail mask",
        "The mask of every other element takes in the gap after the last",
        "let gap = stride - parts as isize;",
        "let gap = (stride - parts as isize).min(0);",
    ),
    Fault(
        "Tail mask",
        "A sum takes in the lanes past the end of its row",
        "elements = assembler.select(width, mask, elements, identity);",
        "elements = assembler.select(width, mask, elements, elements);",
    ),
    Fault(
        "Fusion",
        "Pieces share a body if their sizes agree, whatever their shapes",
        "pieces[0].space.extents == trace.space.extents",
        "pieces[0].space.len() == trace.space.len()",
    ),
    Fault(
        "Hazard check",
        "Ranges that share one element count as apart",
        "high_a < low_b || high_b < low_a",
        "high_a <= low_b || high_b <= low_a",
    ),
    Fault(
        "Loop order",
        "Loops that run in opposite directions merge",
        "walk.strides[at - 1] * inner.extent == walk.strides[at]",
        "(walk.strides[at - 1] * inner.extent).abs() == walk.strides[at].abs()",
    ),
    Fault(
        "Tiling",
        "Passes share tiles along an axis where one reads across tiles",
        "link.buffer)?);\n    axes.retain(|axis| keeps_tiles_apart(axis, &drafts, buffers));",
        "link.buffer)?);\n    axes.retain(|_| true);",
    ),
    Fault(
        "Reduction order",
        "The accumulators of a short strip are joined by another tree",
        "left.len().next_power_of_two() / 2",
        "left.len().div_ceil(2)",
    ),
    Fault(
        "Products",
        "A last register tile that lacks rows goes on past them",
        "(first_row + number).min(self.shape.rows - 1)",
        "(first_row + number).min(self.shape.rows)",
    ),
    Fault(
        "Products",
        "The work area has one slot too few",
        "Order::Lanes => JOINING_SLOTS + 1,",
        "Order::Lanes => JOINING_SLOTS - 1,",
    ),
    Fault(
        "Products",
        "The lanes are joined by another tree",
        "&[SLOT_2, SLOT_1, SLOT_0, Source::Zeros]",
        "&[SLOT_0, SLOT_1, SLOT_2, Source::Zeros]",
    ),
]


def file_of(fault: Fault, root: Path) -> Path:
    sources = sorted(root.glob("crates/*/src/**/*.rs"))
    found = [path for path in sources for _ in range(path.read_text().count(fault.right))]
    if len(found) != 1:
        sys.exit(f"`{fault.right}` occurs {len(found)} times, not once: mend it in {__file__}")
    return found[0]


def copy_checkout() -> None:
    """Leaves equal files alone, so that cargo does not build them again."""
    listing = subprocess.check_output(["git", "ls-files", "-z"], cwd=CHECKOUT, text=True)
    names = {name for name in listing.split("\0") if (CHECKOUT / name).is_file()}
    for stale in COPY.glob("crates/**/*.rs"):
        if stale.relative_to(COPY).as_posix() not in names:
            stale.unlink()
    for name in names:
        content, copy = (CHECKOUT / name).read_bytes(), COPY / name
        if not copy.exists() or copy.read_bytes() != content:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)


def failure() -> str | None:
    """What the quick run prints if it fails."""
    test = (COPY / "tests/tests/suite/random.rs").read_text()
    seeds = re.findall(r"const QUICK: .* = (.*);", test)[0]
    build = ["cargo", "build", "--quiet", "--target-dir", "target", "--bin", "differential"]
    # With the features that the tests have.
    build += ["--features", "stridefuse/cross"]
    built = subprocess.run(build, cwd=COPY, capture_output=True, text=True, check=False)
    if built.returncode != 0:
        sys.exit(f"{built.stderr}\nthe copy does not build")
    command = [str(COPY / "target/debug/differential"), seeds]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    return run.stderr if run.returncode != 0 else None


def failure_with(fault: Fault) -> str | None:
    path = file_of(fault, COPY)
    sound = path.read_text()
    path.write_text(sound.replace(fault.right, fault.wrong))
    try:
        return failure()
    finally:
        path.write_text(sound)


def summary(report: str) -> str:
    """The first seed that fails, how it does, and the statements of its shrunk graph."""
    signs = {
        "SIGSEGV": "A crash",
        "a write outside": "A canary",
        "Mismatch": "The interpreter",
        "a bug in stridefuse": "The plan's verifier",
        "]: 0x": "Other bits",
    }
    noticed = next((name for sign, name in signs.items() if sign in report), "A panic")
    seed = re.findall(r"Seed (\d+)", report)[0]
    statements = sum(1 for line in report.splitlines() if line and not line.startswith("#"))
    return f"{seed} | {noticed} | {statements}"


def main() -> None:
    for fault in FAULTS:
        file_of(fault, CHECKOUT)
    if sys.argv[1:] == ["--check"]:
        return
    copy_checkout()
    if report := failure():
        sys.exit(f"{report}\nthe run fails without a fault")
    print("| | Part | Fault | First seed | Noticed by | Statements |\n|---|---|---|---|---|---|")
    survivors = []
    for number in [int(word) for word in sys.argv[1:]] or range(1, len(FAULTS) + 1):
        fault = FAULTS[number - 1]
        if report := failure_with(fault):
            (COPY / f"fault{number}.sf").write_text(report)
        else:
            survivors.append(number)
        outcome = summary(report) if report else "| Nothing |"
        print(f"| {number} | {fault.part} | {fault.effect} | {outcome} |", flush=True)
    if survivors:
        sys.exit(f"these faults went unnoticed: {survivors}")


if __name__ == "__main__":
    main()
