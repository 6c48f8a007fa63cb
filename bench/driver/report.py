"""The Markdown pages under bench/results, one for each CPU, and the fuller report of a run."""

import re
from statistics import geometric_mean

from .measure import EVERYDAY, MODELS, OPS, PRODUCTS, suite
from .results import RIVALS, THREADS, Results
from .targets import targets

SUITES = {
    MODELS: "Language models",
    EVERYDAY: "Everyday graphs",
    OPS: "Sampling and training",
    PRODUCTS: "Products",
}

WORKLOADS_PAGE = "workloads.md"

LEGEND = """`bench/bench.py` writes this page. See the [method](../../docs/benchmark.md#method) and the
[workloads](workloads.md).

Times are microseconds a call. The columns before `torch` are stridefuse's back ends, and `interp` is
one call of its interpreter. `torch` is eager PyTorch, `inductor` is `torch.compile`, and `xla` is
`jax.jit`. `copy` is a memcpy that moves as many bytes as the workload, called from Python.

The speed-up is the fastest peer's time over that of the first back end, which is the one that `auto`
picks. † marks a time that is mostly Python's dispatch: the call takes over half as long on 1/64 of
the elements.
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


def times_title(subject: str, threads: int) -> str:
    return f"{subject}, {threads} thread{'s' * (threads > 1)}"


def times_section(results: Results, graphs: str, threads: int) -> str:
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
    header = ["Workload", *columns]
    summary = ""
    if speedups:
        header += ["Fastest peer", "Speed-up"]
        summary = (
            f"Geometric mean of the speed-ups: **{geometric_mean(speedups.values()):.2f}×**.\n\n"
        )
    return f"## {times_title(graphs, threads)}\n\n{summary}{table(header, rows, numeric=True)}"


def first_result_section(results: Results) -> str:
    rows = [
        [workload, figure(ours), figure(xla), f"{xla / ours:.0f}×"]
        for workload, times in results.probes.get("first_result", {}).items()
        if (ours := times["ours_ms"]) and (xla := times.get("xla_ms"))
    ]
    header = ["Workload", "stridefuse, ms", "xla, ms", "Sooner"]
    return f"## From graph to first result\n\n{table(header, rows, numeric=True)}" if rows else ""


def file_stem(results: Results) -> str:
    """What the CPU's page and chart are called, such as `zen-5`."""
    return "-".join(re.findall(r"[a-z0-9]+", results.machine["Name"].lower()))


def cpu_page(results: Results) -> str:
    machine = results.machine
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    parts = [
        f"# {machine['Name']}\n",
        f"{machine['CPU']}, {machine['Cores']} cores with {machine['Vectors']}.\n{versions}.\n",
        LEGEND,
        f"![Speed against the fastest peer of each workload]({file_stem(results)}.svg)\n",
        *(
            times_section(part, title, threads)
            for folder, title in SUITES.items()
            if (part := results.among(suite(folder))).times
            for threads in THREADS
        ),
        first_result_section(results),
    ]
    return "\n".join(filter(None, parts))


def workloads_page() -> str:
    """Each graph's first line is a comment that says what it is."""
    parts = ["# Workloads\n", "`bench/bench.py` writes this page from the graphs' first lines.\n"]
    for folder, title in SUITES.items():
        graphs = suite(folder).items()
        rows = [[name, text.splitlines()[0].removeprefix("# ")] for name, text in graphs]
        parts.append(table([title, "What it computes"], rows))
    return "\n".join(parts)


def full_report(results: Results) -> str:
    """For whoever works on speed: the CPU's page, with every target and probe."""
    sections = [cpu_page(results)]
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
            "the first of its probe.\nRoPE's shapes are heads × tokens × head size. A new length or "
            "offset, and the compile\nbeside it, are each a first call less a warm one. `elements` "
            "and `nodes` are not checked.\n\n" + table(["Probe", "Case", "Figures"], rows)
        )
    return "\n".join(sections)
