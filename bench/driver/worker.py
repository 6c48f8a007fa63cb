"""Worker processes, which answer a JSON request a line with a JSON reply a line.

Every worker takes `load`, which readies a workload and runs it once, and `time`, which samples warm
calls. Stridefuse's also takes `check`, `reference`, `compare`, `replan` and `clear`.
"""

import json
import os
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

BENCH = Path(__file__).resolve().parents[1]
ROOT = BENCH.parent
OUT = ROOT / "target" / "bench"
OURS = "stridefuse"
# Keeps freed outputs mapped, so that peers that allocate do not pay page faults on every call.
TUNABLES = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4294967296"
# Thread pools spin for a while after their last call.
SETTLE_SECONDS = 0.01
# In these the calling thread takes a share of the work. In the others it waits for a pool.
CALLER_WORKS = (OURS, "torch", "inductor", "copy")

Reply = dict[str, Any]
Key = TypeVar("Key")


class BenchError(Exception):
    """A failure that needs no traceback."""


@dataclass
class Plan:
    """What starts each worker, and how long to measure."""

    commands: dict[str, list[str]]
    rounds: int
    # For the times that a ratio may come from.
    extra_rounds: int
    seconds: float
    check: bool


class Worker:
    """A process pinned to the last `threads` cores. It is idle between requests."""

    def __init__(self, plan: Plan, name: str, threads: int = 1) -> None:
        self.name, self.threads, self.seconds = name, threads, plan.seconds
        cores = self.cores = sorted(os.sched_getaffinity(0))[-threads:]
        if len(cores) < threads:
            raise BenchError(f"the benchmark needs {threads} cores")
        pools = ("RAYON_NUM_THREADS", "CANDLE_NUM_THREADS", "OMP_NUM_THREADS")
        environment = {
            **os.environ,
            **dict.fromkeys(pools, str(threads)),
            "GLIBC_TUNABLES": TUNABLES,
            "JAX_PLATFORMS": "cpu",
            "TORCHINDUCTOR_CACHE_DIR": str(OUT / "inductor"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        self.process = subprocess.Popen(
            plan.commands[name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=BENCH,
            env=environment,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),  # noqa: PLW1509 (no threads here)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def send(self, op: str, **fields: object) -> None:
        print(json.dumps({"op": op, **fields}), file=self.process.stdin, flush=True)

    def receive(self) -> Reply:
        assert self.process.stdout
        reply: Reply = json.loads(self.process.stdout.readline() or '{"error": "it stopped"}')
        if "error" in reply:
            raise BenchError(f"the {self.name} worker: {reply['error']}")
        return reply

    def ask(self, op: str, **fields: object) -> Reply:
        self.send(op, **fields)
        return self.receive()

    def spread_threads(self) -> None:
        """Gives the threads that work together a core each.

        Some kernels keep a process that was idle on one core for longer than a round lasts, and
        there a call that spins, as OpenMP's do, takes whole time slices.
        """
        caller = self.process.pid
        cores = self.cores
        if self.name in CALLER_WORKS:
            os.sched_setaffinity(caller, cores[:1])
            cores = cores[1:]
        pool = sorted({int(task) for task in os.listdir(f"/proc/{caller}/task")} - {caller})
        for index, thread in enumerate(pool):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, [cores[index % len(cores)]])

    def time(self, **fields: object) -> float:
        """The least microseconds of a warm call."""
        if self.threads > 1:
            self.spread_threads()
        time.sleep(SETTLE_SECONDS)
        return float(self.ask("time", seconds=self.seconds, **fields)["least_us"])


def interleaved(rounds: int, timers: Mapping[Key, Callable[[], float]]) -> dict[Key, float]:
    """The least of each timer. They take turns, so that a drifting machine treats all alike."""
    samples: dict[Key, list[float]] = {key: [] for key in timers}
    for number in range(rounds):
        for key in list(timers)[:: -1 if number % 2 else 1]:
            samples[key].append(timers[key]())
    return {key: min(values) for key, values in samples.items()}
