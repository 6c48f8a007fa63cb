#!/usr/bin/env python3
"""Times the Python package against NumPy, numexpr, eager PyTorch and Inductor, and prints Markdown.

It builds the package, and downloads two models. It needs Linux, two cores, and a C++ compiler for
Inductor.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from driver import report, setup
from driver.worker import BENCH, ROOT

MODELS = ("MiniLM", "SmolLM2", "ViT")


def ask(python: Path, threads: int, *arguments: str, **environment: str) -> Any:
    command: list[str | Path] = [
        "taskset",
        "--cpu-list",
        f"0-{threads - 1}",
        python,
        "-m",
        *arguments,
    ]
    return json.loads(subprocess.check_output(command, cwd=BENCH, env=os.environ | environment))


def numpy_table(python: Path) -> str:
    reply = ask(python, 1, "driver.numpy_functions")
    rows = []
    for name, (ours, *peers) in reply["functions"].items():
        ratios = [f"{peer / ours:.1f}×" for peer in peers]
        rows.append([name, report.figure(ours), *ratios, *[""] * (2 - len(ratios))])
    mean = geometric_mean(times[1] / times[0] for times in reply["functions"].values())
    rows.append(["Geometric mean", "", f"**{mean:.1f}×**", ""])
    table = report.table(["Function", "µs", "Against NumPy", "Against numexpr"], rows, numeric=True)
    rows = [
        [name, report.figure(ours), f"{theirs / ours:.1f}×"]
        for name, (ours, theirs) in reply["with_steps"].items()
    ]
    steps = report.table(["A polynomial that", "µs", "Against NumPy"], rows, numeric=True)
    ours, in_place, ufunc = reply["tiny"]
    tiny = f"a call takes {ours:.2f} µs, one that writes an argument {in_place:.2f} µs"
    return f"{table}\n{steps}\nOn 8 elements {tiny}, and one ufunc {ufunc:.2f} µs.\n"


def model_table(python: Path) -> str:
    rows = []
    for model in MODELS:
        setup.progress(model)
        job = ["driver.torch_models", model]
        cells = [model]
        with tempfile.TemporaryDirectory() as cache:
            # Inductor keeps its headers in the temporary folder, and all else in its own.
            cold = {"TORCHINDUCTOR_CACHE_DIR": cache, "TMPDIR": cache}
            first = [
                ask(python, 2, *job, backend, "--threads", "2", "--first", **cold)["first"][backend]
                for backend in ("stridefuse", "inductor")
            ]
            for threads in (1, 2):
                reply = ask(
                    python,
                    threads,
                    *job,
                    "stridefuse",
                    "inductor",
                    "--threads",
                    str(threads),
                    **cold,
                )
                if reply["error"]["stridefuse"] > 1e-4:
                    raise ValueError(f"{model} differs from eager PyTorch: {reply['error']}")
                warm = reply["warm"]
                cells += [
                    f"{warm[peer] / warm['stridefuse']:.2f}×" for peer in ("eager", "inductor")
                ]
        rows.append([*cells, *(f"{seconds:.1f} s" for seconds in first)])
    header = [
        "Model",
        "Against eager",
        "Against Inductor",
        "2 threads: eager",
        "Inductor",
        "First call",
        "Inductor's",
    ]
    return report.table(header, rows, numeric=True)


def main() -> None:
    python = setup.make_venv()
    install: list[str | Path] = [python, "-m", "pip", "install", "numexpr", "transformers", ROOT]
    subprocess.check_call(install, stdout=sys.stderr)
    print(numpy_table(python), model_table(python), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
