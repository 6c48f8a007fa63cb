"""Builds and installs what a run needs, and describes the machine."""

import json
import os
import platform
import re
import subprocess
import sys
import time
import tomllib
from pathlib import Path

from .cpus import usual_name
from .results import PYTHON_PEERS, RUST_PEERS, Results
from .worker import BENCH, OURS, OUT, ROOT, Plan, Worker

START = time.monotonic()


def progress(message: str) -> None:
    print(f"[{time.monotonic() - START:4.0f} s] {message}", file=sys.stderr, flush=True)


def build(package: str, folder: Path, environment: dict[str, str]) -> str:
    """The path of the package's release binary."""
    progress(f"building {package}")
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics"]
    messages = subprocess.check_output(
        [*command, "--package", package], cwd=folder, env={**os.environ, **environment}
    )
    paths = (json.loads(line).get("executable") for line in messages.splitlines())
    return str(next(filter(None, paths)))


def make_venv() -> Path:
    python = OUT / "venv" / "bin" / "python"
    progress("installing torch and jax")
    if not python.exists():
        subprocess.check_call([sys.executable, "-m", "venv", OUT / "venv"])
    requirements = BENCH / "requirements.txt"
    subprocess.check_call([python, "-m", "pip", "install", "-r", requirements], stdout=sys.stderr)
    return python


def commands(peers: list[str], python: Path | None, peers_target: Path) -> dict[str, list[str]]:
    """What starts the worker of stridefuse and of each peer."""
    found = {OURS: [build("stridefuse-bench", ROOT, {})]}
    if hosted := [peer for peer in PYTHON_PEERS if peer in peers]:
        interpreter = str((python or make_venv()).absolute())
        found |= {peer: [interpreter, "-m", "driver.python_peers", peer] for peer in hosted}
    if native := [peer for peer in RUST_PEERS if peer in peers]:
        flags = {
            "RUSTFLAGS": "-C target-cpu=native",
            "CARGO_TARGET_DIR": str(peers_target.absolute()),
        }
        binary = build("stridefuse-bench-peers", BENCH / "peers", flags)
        found |= {peer: [binary, peer] for peer in native}
    return found


def describe(plan: Plan) -> Results:
    """Results that have the machine and the versions, and no figures yet."""
    with Worker(plan, OURS) as ours:
        reply = ours.ask("describe")
    versions = reply["versions"]
    versions["rustc"] = subprocess.check_output(["rustc", "--version"], text=True).split()[1]
    for package in tomllib.loads((BENCH / "peers" / "Cargo.lock").read_text())["package"]:
        if package["name"] in ("candle-core", "burn-flex"):
            versions[package["name"]] = package["version"]

    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = cpu.get("model name", platform.machine())
    if "cpu family" in cpu:
        name += f" (family {cpu['cpu family']}, model {cpu['model']})"
    flags = cpu.get("flags", cpu.get("Features", "")).split()
    machine = {
        "Name": usual_name(cpu) or name,
        "CPU": name,
        "Vectors": ", ".join(flag for flag in ("avx2", "avx512f", "asimd", "sve") if flag in flags),
        "Cores": str(len(os.sched_getaffinity(0))),
    }
    return Results(machine, versions, reply["backends"])
