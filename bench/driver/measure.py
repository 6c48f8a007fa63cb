"""Checks and times the workloads on every back end and peer."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryDirectory

from .results import PEERS, PYTHON_PEERS, RIVALS, SMALL, THREADS, Results
from .setup import progress
from .worker import BENCH, OURS, OUT, BenchError, Plan, Reply, Worker, interleaved

# The error that a peer may have, as a share of an element's size plus the tensor's typical size.
# It allows for rounding after every op.
TOLERANCE = {"f32": 1e-4, "f16": 2**-7, "bf16": 2**-4}
# The peers form their angles in f32, at positions up to 1511.
F32_ANGLES_TOLERANCE = 2e-3
# A quotient that is one ULP off may round to the next of 127 steps.
ROUNDED_TOLERANCE = 0.05
# A peer may add up half a million terms one by one.
LONG_SUMS_TOLERANCE = 1e-3
# The folders of the suites, and the peers that run each.
MODELS = "workloads"
EVERYDAY = "everyday"
OPS = "ops"
PRODUCTS = "products"
SUITE_PEERS = {MODELS: PEERS, EVERYDAY: PYTHON_PEERS, OPS: ("torch",), PRODUCTS: ("torch",)}
# Noise can make a peer look this many times slower than it is.
CLOSE = 1.5


def suite(folder: str) -> dict[str, str]:
    """The text of each graph."""
    return {path.stem: path.read_text() for path in sorted(BENCH.glob(f"{folder}/*.sf"))}


def workloads() -> dict[str, str]:
    return {name: text for folder in SUITE_PEERS for name, text in suite(folder).items()}


def tolerance(workload: str, dtype: str) -> float:
    graph = workloads()[workload]
    if "rope_at(" in graph:
        return F32_ANGLES_TOLERANCE
    if "round(" in graph:
        return ROUNDED_TOLERANCE
    if workload not in suite(MODELS):
        return max(LONG_SUMS_TOLERANCE, TOLERANCE.get(dtype, 0))
    return TOLERANCE[dtype]


def scratch() -> TemporaryDirectory[str]:
    """For the files in which tensors pass between workers."""
    return TemporaryDirectory(dir=OUT)


def load_peers(ours: Worker, peers: list[Worker], workload: str, folder: str) -> Reply:
    """Gives the peers our inputs, and holds their outputs to the interpreter's."""
    graph = workloads()[workload]
    reference = ours.ask("reference", graph=graph, prefix=f"{folder}/input")
    inputs = reference["inputs"]
    allowed = tolerance(workload, inputs[0]["dtype"])
    for peer in peers:
        prefix = f"{folder}/{peer.name}.{peer.threads}"
        peer.send("load", workload=workload, graph=graph, inputs=inputs, prefix=prefix)
    for peer in peers:
        for prefix in peer.receive()["outputs"]:
            error = ours.ask("compare", prefix=prefix)["error_share"]
            # A peer draws other random numbers, and puts equal elements in another order.
            if error > allowed and "random(" not in graph and "top_k(" not in graph:
                raise BenchError(f"{peer.name} is off by {error:.2g} on {workload}")
    return reference


def load_ours(plan: Plan, workers: list[Worker], graph: str, backends: list[str]) -> None:
    """Checks the default back end. Every back end and thread count must give the same bits."""
    digests = set()
    for worker in workers:
        worker.ask("clear")
        for name in backends:
            reply = worker.ask("load", id=name, graph=graph, backend=name, threads=worker.threads)
            digests.add(reply["digest"])
    if len(digests) > 1:
        raise BenchError("stridefuse's back ends or thread counts disagree")
    if plan.check:
        workers[0].ask("check", id=backends[0])


def time_dispatch(plan: Plan, peers: list[Worker], workload: str, given: Reply) -> dict[str, float]:
    hosted = [p for p in peers if p.name in PYTHON_PEERS and p.name in RIVALS and p.threads == 1]
    for peer in hosted:
        peer.ask("load", workload=workload, inputs=given["inputs"], shrink=True)
    return interleaved(plan.rounds, {peer.name: peer.time for peer in hosted})


def deciding(least: dict[tuple[int, str], float], backends: list[str]) -> list[tuple[int, str]]:
    """The timers that a ratio may come from: our wide back ends, and the peers near the fastest."""

    def decides(threads: int, name: str) -> bool:
        if name in RIVALS:
            fastest = min(least[threads, peer] for peer in RIVALS if (threads, peer) in least)
            return least[threads, name] < CLOSE * fastest
        return name in (backends[0], "avx2", "copy")

    return [key for key in least if decides(*key)]


def time_workload(
    plan: Plan, ours: list[Worker], peers: list[Worker], workload: str, results: Results
) -> None:
    times = results.times[workload] = {str(threads): {} for threads in THREADS}
    load_ours(plan, ours, workloads()[workload], results.backends)
    timers: dict[tuple[int, str], Callable[[], float]] = {
        (worker.threads, backend): partial(worker.time, id=backend)
        for worker in ours
        for backend in results.backends
    }
    timers |= {(peer.threads, peer.name): peer.time for peer in peers}
    with scratch() as folder:
        if peers:
            reference = load_peers(ours[0], peers, workload, folder)
            times["1"]["interp"] = reference["interpreter_us"]
        least = interleaved(plan.rounds, timers)
        close = {key: timers[key] for key in deciding(least, results.backends)}
        for key, microseconds in interleaved(plan.extra_rounds, close).items():
            least[key] = min(least[key], microseconds)
        for (threads, name), microseconds in least.items():
            times[str(threads)][name] = microseconds
        if peers and workload in SMALL:
            results.dispatch[workload] = time_dispatch(plan, peers, workload, reference)


def time_workloads(plan: Plan, names: list[str], results: Results) -> None:
    if not names:
        return
    with ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(plan, name, threads))
            for name in plan.commands
            if name != "loop"
            for threads in THREADS
        ]
        ours = [worker for worker in workers if worker.name == OURS]
        peers = [worker for worker in workers if worker.name != OURS]
        for peer in peers:
            if peer.name in PYTHON_PEERS:
                results.versions |= peer.ask("describe")["versions"]
        for number, name in enumerate(names, 1):
            progress(f"{number}/{len(names)} {name}")
            folder = next(folder for folder in SUITE_PEERS if name in suite(folder))
            able = [peer for peer in peers if peer.name in SUITE_PEERS[folder]]
            time_workload(plan, ours, able, name, results)
