#!/usr/bin/env python3
"""Times whole NumPy programs through `sf.jit`, NumPy and numba, and prints one JSON object a line.

    pip install . scipy numba
    bench/program_peers.py [NAME ...]

All run unchanged, on one thread. A ratio is the peer's time over ours, and there is none where numba refuses
a program. It needs Linux.
"""

import copy
import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from driver.race import seconds, start

Program = Callable[..., Any]
TURNS = 9
TOLERANCE = 1e-8


def outcome(program: Program, args: tuple[Any, ...]) -> list[Any]:
    """All numbers in the result, and in the arguments afterwards."""

    def arrays_in(thing: Any) -> list[Any]:
        if isinstance(thing, tuple | list):
            return [array for item in thing for array in arrays_in(item)]
        if hasattr(thing, "__dict__"):
            return arrays_in(list(vars(thing).values()))
        return [] if thing is None else [thing]

    copies = copy.deepcopy(args)
    result = program(*copies)
    return arrays_in([result, copies])


def check(found: list[Any], expected: list[Any]) -> None:
    import numpy as np

    for ours, theirs in zip(found, expected, strict=True):
        largest = np.abs(np.asarray(theirs, float)).max()
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE * largest)


def timed(program: Program, args: tuple[Any, ...]) -> float:
    """A program may write its arguments, so each call gets its own."""
    return seconds(partial(program, *copy.deepcopy(args)))


def measure(program: Program, args: tuple[Any, ...]) -> dict[str, float]:
    import numba

    import stridefuse as sf

    sides = {"ours": sf.jit(program, threads=1), "numpy": program, "numba": numba.njit(program)}
    first = timed(sides["ours"], args)
    check(outcome(sides["ours"], args), outcome(program, args))
    try:
        timed(sides["numba"], args)
    except (numba.NumbaError, TypeError):
        del sides["numba"]

    least = dict.fromkeys(sides, float("inf"))
    for _ in range(TURNS):
        for name, side in sides.items():
            least[name] = min(least[name], timed(side, args), timed(side, args))
    ours = least.pop("ours")
    ratios = {f"against_{name}": time / ours for name, time in least.items()}
    figures = {"ms": ours * 1e3, "first_s": first} | ratios
    return {name: float(f"{figure:.3g}") for name, figure in figures.items()}


def main() -> None:
    start(threads=1)
    from driver.programs import CASES

    for program, make in CASES.items():
        if program.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(json.dumps({"program": program.__name__} | measure(program, make())), flush=True)


if __name__ == "__main__":
    main()
