#!/usr/bin/env python3
"""Times stridefuse and its peers, and writes this CPU's tables and chart to bench/results.

    bench.py                                  everything, set-up included
    bench.py --alone --quick --only softmax   stridefuse alone, in seconds
    bench.py --report                         the pages again, from the last whole run

A whole run also updates the summary in docs/benchmark.md. A run that leaves anything out, or is
quick, writes under target/bench/partial alone.
It needs Linux, two cores, about 8 GB of memory and a C++ compiler for torch.compile.
"""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

from driver import chart, measure, probes, report, setup, summary
from driver.results import PEERS, Results
from driver.worker import BENCH, OUT, ROOT, BenchError, Plan


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    names = ", ".join(probes.PROBES)
    add("--only", type=re.compile, default="", help=f"a regex over the workloads and: {names}")
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS), help="default: all")
    add("--alone", action="store_const", const=[], dest="peers", help="run no peer")
    add("--quick", action="store_true", help="fewer and shorter rounds")
    add("--no-check", action="store_true", help="with --alone: skip the interpreter")
    add("--python", type=Path, help="an interpreter with torch and jax, in place of a new venv")
    add("--peers-target-dir", type=Path, default=OUT / "peers", help="where candle builds")
    add("--report", action="store_true", help="write the pages from the saved figures alone")
    args = parser.parse_args()
    if args.no_check and args.peers:
        parser.error("--no-check needs --alone")
    return args


def run(args: argparse.Namespace) -> Results:
    workloads = [name for name in measure.workloads() if args.only.search(name)]
    chosen = [name for name in probes.PROBES if args.only.search(name)]
    if not workloads and not chosen:
        raise BenchError(f"nothing matches `{args.only.pattern}`")
    plan = Plan(
        commands=setup.commands(args.peers, args.python, args.peers_target_dir),
        rounds=3 if args.quick else 5,
        extra_rounds=2 if args.quick else 20,
        seconds=0.015,
        check=not args.no_check,
    )
    results = setup.describe(plan)
    measure.time_workloads(plan, workloads, results)
    for name in chosen:
        setup.progress(name)
        probes.PROBES[name](plan, name, results)
    return results


def write_pages(results: Results, folder: Path) -> Path:
    """Writes the CPU's page, its chart and the list of workloads. Returns the first."""
    folder.mkdir(exist_ok=True)
    page = folder / f"{report.file_stem(results)}.md"
    page.write_text(report.cpu_page(results))
    charted = results.among(measure.suite(measure.MODELS))
    page.with_suffix(".svg").write_text(chart.draw(charted))
    (folder / report.WORKLOADS_PAGE).write_text(report.workloads_page())
    return page


def main() -> None:
    args = arguments()
    partial = args.quick or args.only.pattern or set(args.peers) != set(PEERS)
    saved = OUT / ("partial" if partial else "whole") / "results.json"
    if not args.report:
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_text(json.dumps(vars(run(args)), indent=1))
    results = Results(**json.loads(saved.read_text()))
    page = write_pages(results, saved.parent if partial else BENCH / "results")
    if not partial:
        manual = ROOT / "docs" / "benchmark.md"
        manual.write_text(summary.updated(manual.read_text(), page.parent))
    print(report.full_report(results))
    setup.progress(f"wrote {page}")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
