"""The measurements that the targets need beyond the workloads' times. All are on one thread."""

from collections.abc import Callable
from functools import partial

from . import graphs
from .graphs import rms_norm, rope, sized, softmax, swiglu, transpose
from .measure import load_peers, scratch, workloads
from .results import SMALL, Results
from .worker import OURS, Plan, Reply, Worker, interleaved

Probe = Callable[[Plan, str, Results], None]
NEW_PROCESSES = 3


def load(ours: Worker, graph: str, case: str = "") -> Reply:
    return ours.ask("load", id=case, graph=graph, backend="auto", threads=1)


def first_result(plan: Plan, name: str, results: Results) -> None:
    """Milliseconds from graph to result in a new process. Imports and inputs do not count."""

    def new_ours(graph: str) -> float:
        with Worker(plan, OURS) as worker:
            return float(load(worker, graph)["first_call_ms"])

    def new_xla(workload: str, inputs: object) -> float:
        with Worker(plan, "xla") as worker:
            return float(worker.ask("load", workload=workload, inputs=inputs)["first_call_ms"])

    results.probes[name] = {}
    for workload in SMALL:
        graph = workloads()[workload]
        with Worker(plan, OURS) as ours, scratch() as folder:
            timers = {"ours_ms": partial(new_ours, graph)}
            if "xla" in plan.commands:
                inputs = ours.ask("reference", graph=graph, prefix=f"{folder}/input")["inputs"]
                timers["xla_ms"] = partial(new_xla, workload, inputs)
            results.probes[name][workload] = interleaved(NEW_PROCESSES, timers)


def bound(plan: Plan, name: str, results: Results) -> None:
    rounds = 3 * plan.rounds
    with Worker(plan, OURS) as ours:
        load(ours, workloads()["add_small"])
        ours.ask("check")
        timers: dict[str, Callable[[], float]] = {"bound_us": partial(ours.time, bound=True)}
        if "loop" not in plan.commands:
            results.probes[name] = {"add_small": interleaved(rounds, timers)}
            return
        with Worker(plan, "loop") as loop, scratch() as folder:
            load_peers(ours, [loop], "add_small", folder)
            timers["loop_us"] = loop.time
            results.probes[name] = {"add_small": interleaved(rounds, timers)}


def replan(plan: Plan, name: str, results: Results) -> None:
    cases = {
        "rope, length": (rope(2, "n", 64), "length"),
        "softmax, length": (softmax("n", 128), "length"),
        "rms_norm, length": (rms_norm("n", 256), "length"),
        "swiglu, length": (swiglu("n", 256), "length"),
        "cache store, offset": (graphs.cache_store(rotated=False), "offset"),
        "rope and cache store, offset": (graphs.cache_store(rotated=True), "offset"),
    }
    with Worker(plan, OURS) as ours:
        results.probes[name] = {
            case: ours.ask("replan", graph=graph, vary=vary)
            for case, (graph, vary) in cases.items()
        }


def warm_times(plan: Plan, ours: Worker, cases: dict[str, str]) -> dict[str, float]:
    return interleaved(plan.rounds, {case: partial(ours.time, id=case) for case in cases})


def shapes(cases: dict[str, str], plan: Plan, name: str, results: Results) -> None:
    """The cost per element of each case. The first is the one that the others are held to."""
    with Worker(plan, OURS) as ours:
        counts = {case: load(ours, graph, case)["elements"] for case, graph in cases.items()}
        for case in cases if plan.check else ():
            ours.ask("check", id=case)
        results.probes[name] = {
            case: {"ns_per_element": 1e3 * time / counts[case]}
            for case, time in warm_times(plan, ours, cases).items()
        }


def elements(cases: dict[str, str], plan: Plan, name: str, results: Results) -> None:
    """Time and memory at two sizes. They are too large for the interpreter to check."""
    with Worker(plan, OURS) as ours:
        loaded = {case: load(ours, graph, case) for case, graph in cases.items()}
        results.probes[name] = {
            case: {
                "run_ms": time / 1e3,
                "grown_mb": loaded[case]["grown_bytes"] / 1e6,
                "declared_mb": loaded[case]["declared_bytes"] / 1e6,
            }
            for case, time in warm_times(plan, ours, cases).items()
        }


def nodes(cases: dict[str, str], plan: Plan, name: str, results: Results) -> None:
    with Worker(plan, OURS) as ours:

        def compile_ms(graph: str) -> float:
            return float(load(ours, graph)["first_call_ms"])

        timers = {case: partial(compile_ms, graph) for case, graph in cases.items()}
        times = interleaved(plan.rounds, timers)
    results.probes[name] = {case: {"compile_ms": time} for case, time in times.items()}


ROPE_SHAPES = [
    *[(32, 512, 128), (31, 529, 126), (32, 655, 100), (64, 512, 64), (32, 819, 80)],
    *[(32, 683, 96), (16, 512, 256), (2, 8192, 128)],
]
SHAPES = {
    "rope": sized(rope, *ROPE_SHAPES),
    "softmax": sized(softmax, (4096, 512), (4099, 511), (20972, 100), (21620, 97), (512, 4097)),
    "rms_norm": sized(rms_norm, (512, 4096), (511, 4099), (20972, 100), (32768, 64), (8192, 256)),
    "swiglu": sized(swiglu, (128, 14336), (127, 14447), (18350, 100)),
    "transpose": sized(transpose, (1024, 1024), (1023, 1025), (10486, 100), (100, 10486)),
}
# The smaller of each pair moves 128 MiB.
ELEMENTS = {
    "rope": sized(rope, (256, 512, 128), (2560, 512, 128)),
    "softmax": sized(softmax, (32768, 512), (327680, 512)),
}
NODES = {
    "chain": sized(graphs.chain, (500,), (5000,)),
    "layers": sized(graphs.layers, (30,), (300,)),
}
PROBES: dict[str, Probe] = {
    "first_result": first_result,
    "bound": bound,
    "replan": replan,
    **{f"shapes_{name}": partial(shapes, cases) for name, cases in SHAPES.items()},
    **{f"elements_{name}": partial(elements, cases) for name, cases in ELEMENTS.items()},
    **{f"nodes_{name}": partial(nodes, cases) for name, cases in NODES.items()},
}
