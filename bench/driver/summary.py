"""The generated part of docs/benchmark.md: every CPU's means and losses.

It is read from the CPUs' pages, so a run on one machine keeps the figures of the others.
"""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from .measure import EVERYDAY, MODELS, OPS
from .report import SUITES, WORKLOADS_PAGE, table, times_title
from .results import THREADS
from .worker import BenchError

BEGIN = "<!-- bench/bench.py writes what follows. -->\n"
END = "<!-- End of what bench/bench.py writes. -->\n"
# The products' only peer here is eager PyTorch, whose slow BLAS on AMD would flatter their mean.
SUMMARIZED = (MODELS, EVERYDAY, OPS)


@dataclass
class CpuPage:
    name: str
    file_name: str
    # The text under each heading.
    sections: dict[str, str]

    def means(self, folder: str) -> str:
        """The suite's mean speed-up on each thread count, or nothing if it did not run."""
        sections = (self.sections.get(times_title(SUITES[folder], count), "") for count in THREADS)
        return ", ".join(re.findall(r"speed-ups: \*\*(.+?)\*\*", "".join(sections)))

    def losses(self, threads: int) -> list[str]:
        found = []
        for title in SUITES.values():
            section = self.sections.get(times_title(title, threads), "")
            rows = re.findall(r"^\| (\w+) .*\*\*(\S+), a loss\*\*", section, re.MULTILINE)
            found += [f"`{workload}` {ratio}" for workload, ratio in rows]
        return found


def read_page(path: Path) -> CpuPage:
    head, *sections = path.read_text().split("\n## ")
    name = head.splitlines()[0].removeprefix("# ")
    return CpuPage(name, path.name, {section.splitlines()[0]: section for section in sections})


def means_table(pages: list[CpuPage]) -> str:
    rows = []
    for page in pages:
        link = f"[{page.name}](../bench/results/{page.file_name})"
        rows.append([link, *(page.means(folder) for folder in SUMMARIZED)])
    return table(["CPU", *(SUITES[folder] for folder in SUMMARIZED)], rows, numeric=True)


def losses_list(pages: list[CpuPage]) -> str:
    items = []
    for page in pages:
        for threads in THREADS:
            if losses := page.losses(threads):
                item = f"- **{times_title(page.name, threads)}:** {', '.join(losses)}"
                items.append(textwrap.fill(item, width=100, subsequent_indent="  ") + "\n")
    return "".join(items) or "None.\n"


def updated(manual: str, folder: Path) -> str:
    """The `manual` with the figures of the pages in `folder` between its two markers."""
    before, _, rest = manual.partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise BenchError("docs/benchmark.md has lost the markers around its summary")
    paths = sorted(folder.glob("*.md"), reverse=True)
    pages = [read_page(path) for path in paths if path.name != WORKLOADS_PAGE]
    generated = f"\n{means_table(pages)}\n### Losses\n\n{losses_list(pages)}\n"
    return before + BEGIN + generated + END + after
