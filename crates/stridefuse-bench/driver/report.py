"""The Markdown page."""

from statistics import geometric_mean

from .results import RIVALS, THREADS, Results
from .targets import targets

METHOD = """## Method

- The graphs are in `crates/stridefuse-bench/workloads`. Views are taken inside the timed call, and
  outputs are contiguous.
- Stridefuse passes `Program::check` on each workload first, and its back ends and thread counts
  must give the same bits. Each peer gets the same inputs, and is held to the interpreter's outputs.
- Each peer has a process of its own, pinned to the same cores. They take turns for several rounds,
  and a figure is the median of the rounds' medians. `interp`, the interpreter, is one call.
- On two threads, each library's threads are pinned to a core each, as `OMP_PROC_BIND` would do.
- Stridefuse is timed through `Program::run`, into outputs that the caller owns. The peers allocate
  theirs, with malloc set to keep freed memory so that they pay no page faults.
- `torch` is eager PyTorch, `inductor` is `torch.compile`, and `xla` is `jax.jit`. `copy` is a
  memcpy that moves as many bytes as the workload, called from Python.
- candle and burn-flex are built for the host CPU, and use their fused kernels where they have them.
  On 16-bit inputs they get the better of computing in 16 bits and in f32, though the former is less
  accurate. Everyone else computes in f32.
- A time to the first result leaves out starting the process, imports and making the inputs.
- A new length or offset, and the compile beside it, are each a first call less a warm one.
- The `elements` and `nodes` probes are timed without a check.
"""


def table(header: list[str], rows: list[list[str]], numeric: bool = False) -> str:
    """Padded, so that it reads in a terminal too."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    right = [numeric and index > 0 for index in range(len(header))]
    rule = ["-" * (w - 1) + (":" if r else "-") for w, r in zip(widths, right, strict=True)]

    def line(row: list[str]) -> str:
        cells = zip(row, widths, right, strict=True)
        return f"| {' | '.join(c.rjust(w) if r else c.ljust(w) for c, w, r in cells)} |\n"

    return "".join(map(line, [header, rule, *rows]))


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def times_section(results: Results, threads: int) -> str:
    speedups = results.speedups(threads)
    ran = next(iter(results.times.values()))[str(threads)]
    columns = [name for name in (*results.backends, "interp", *RIVALS, "copy") if name in ran]
    rows = []
    for workload, all_times in results.times.items():
        times = all_times[str(threads)]
        marks = {name: "†" * results.mostly_dispatch(workload, threads, name) for name in columns}
        row = [workload, *(marks[name] + figure(times[name]) for name in columns)]
        if peer := results.fastest(workload, threads):
            ratio = f"{speedups[workload]:.2f}×"
            row += [
                marks[peer] + peer,
                ratio if speedups[workload] >= 1 else f"**{ratio}, a loss**",
            ]
        rows.append(row)
    header, summary = ["Workload", *columns], ""
    if speedups:
        header += ["Fastest peer", "Speed-up"]
        summary = (
            f" The speed-up is the fastest peer's time over that of `{results.backends[0]}`, and\n"
            f"its geometric mean is **{geometric_mean(speedups.values()):.2f}×**.\n"
            "† marks a time that is mostly Python's dispatch: the call takes over half as long on\n"
            "1/64 of the elements."
        )
    title = f"## {threads} thread{'s' * (threads > 1)}"
    return f"{title}\n\nMicroseconds a call.{summary}\n\n{table(header, rows, numeric=True)}"


def tables(results: Results) -> str:
    sections = [times_section(results, threads) for threads in THREADS if results.times]
    if rows := [target.row() for target in targets(results) if target.ratios]:
        sections.append(
            "## Targets\n\nEach row shows every case that misses, or else the worst one.\n\n"
            + table(["What", "Target", "Measured", "Result"], rows)
        )
    if results.probes:
        rows = [
            [name, case, ", ".join(f"{key} {figure(value)}" for key, value in figures.items())]
            for name, cases in results.probes.items()
            for case, figures in cases.items()
        ]
        sections.append(
            "## Probes\n\nThe figures behind the targets, on one thread. A shape or size is held to "
            "the first of its probe.\nRoPE's shapes are heads × tokens × head size.\n\n"
            + table(["Probe", "Case", "Figures"], rows)
        )
    return "\n".join(sections)


def page(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    machine = table([*results.machine, "Versions"], [[*results.machine.values(), versions]])
    return (
        "# Benchmark\n\n"
        "`crates/stridefuse-bench/bench.py` sets up, measures and writes this page, so do not edit\n"
        "it by hand. `--help` shows how to run a part. Compare figures only within one run.\n\n"
        f"{machine}\n![Speed against the fastest peer of each workload](benchmark.svg)\n\n"
        f"{tables(results)}\n{METHOD}"
    )
