#!/usr/bin/env python3
"""Times the language model example and llama.cpp on the same GGUF files, and prints Markdown.

The first run builds llama.cpp for this CPU, which takes some minutes and a C++ compiler, and writes
the files from the hub's model. Everything goes under target/bench. It needs Linux and two cores.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

from driver import report, setup
from driver.worker import BENCH, OUT, ROOT

KINDS = ("bf16", "q8_0", "q4_0", "q4_k_m")
PHASES = ("prefill_tokens_per_s", "decode_tokens_per_s")
PACKAGES = ("gguf", "huggingface_hub", "llama-cpp-python", "safetensors", "transformers")
TURNS = 3
# 512 MiB, which no cache holds.
ROWS = 32768
COLUMNS = 8192
MATVEC = f"""x = input f32[1, {COLUMNS}]
w = input bf16[{ROWS}, {COLUMNS}]
t = permute(w, axes=[1, 0])
y = matmul(x, t)
output y
"""

Command = list[str | Path]


def reply(command: Command, threads: int) -> dict[str, float]:
    pinned = ["taskset", "--cpu-list", f"0-{threads - 1}", *command, "--threads", str(threads)]
    figures: dict[str, float] = json.loads(subprocess.check_output(pinned, cwd=BENCH))
    return figures


def compare(ours: Command, peer: Command, threads: int) -> list[tuple[float, float]]:
    """For each phase, the best speed of each side. They take turns."""
    turns = [[reply(side, threads) for side in (ours, peer)] for _ in range(TURNS)]
    return [(max(a[key] for a, _ in turns), max(b[key] for _, b in turns)) for key in PHASES]


def model_table(peer: Command, model: str, threads: int) -> str:
    example = setup.build("stridefuse-llm", ROOT, {})
    rows = []
    ratios = []
    for kind in KINDS:
        setup.progress(f"{kind} on {threads}")
        path = OUT / "gguf" / model / f"{kind}.gguf"
        subprocess.check_call([*peer, "write", path, "--model", model], cwd=BENCH)
        ours: Command = [example, "--model", path, "--bench", "--json", "--rounds", "2"]
        pairs = compare(ours, [*peer, "time", path], threads)
        ratios.append([a / b for a, b in pairs])
        cells = [[report.figure(a), report.figure(b), f"{a / b:.2f}×"] for a, b in pairs]
        rows.append([kind, *cells[0], *cells[1]])
    prefill, decode = (f"**{geometric_mean(each):.2f}×**" for each in zip(*ratios, strict=True))
    rows.append(["Geometric mean", "", "", prefill, "", "", decode])
    title = f"{threads} thread{'s' * (threads > 1)}"
    header = [title, "Prefill", "llama.cpp", "Ratio", "Decode", "llama.cpp", "Ratio"]
    return report.table(header, rows, numeric=True)


def reading_table(peer: Command) -> str:
    command = setup.build("stridefuse-cli", ROOT, {})
    graph = OUT / "matvec.sf"
    graph.write_text(MATVEC)
    size = 2 * ROWS * COLUMNS
    rows = []
    for threads in (1, 2):
        sides: list[Command] = [[command, "bench", graph, "--json"], [*peer, "read", str(size)]]
        turns = [[reply(side, threads)["min_us"] for side in sides] for _ in range(TURNS)]
        ours, read = (size / min(times) / 1000 for times in zip(*turns, strict=True))
        rows.append([str(threads), f"{ours:.1f}", f"{read:.1f}", f"{ours / read:.2f}×"])
    header = ["Threads", "One token through bf16, GB/s", "Reading alone, GB/s", "Ratio"]
    return report.table(header, rows, numeric=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a Llama on the hub, or random:WIDTH",
    )
    model = parser.parse_args().model
    python = setup.make_venv()
    subprocess.check_call([python, "-m", "pip", "install", *PACKAGES], stdout=sys.stderr)
    peer: Command = [python, "-m", "driver.llama_cpp_peer"]
    print(model_table(peer, model, 1), model_table(peer, model, 2), reading_table(peer), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
