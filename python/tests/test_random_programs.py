"""Seeded property tests: programs with state, aliases, branches and unknown calls do what they do without `jit`.

They compute with integers that wrap, so that every result is exact.
"""

import copy
import os
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from against_numpy import pick

import stridefuse as sf
from stridefuse._jit import live

PROGRAMS = int(os.environ.get("STRIDEFUSE_PROGRAMS", "60"))
VARIABLES = ["a", "b", "c", "d"]
# Each array is a square, so that any two fit.
VIEWS = ["{x}", "{x}.T", "{x}[::-1]", "{x}[:, ::-1]", "{x}[...]", "np.asarray({x})"]
VIEWS += ["{x}.reshape(-1).reshape({x}.shape)", "{x}.astype({x}.dtype, copy=False)"]
VIEWS += ["np.ascontiguousarray({x})", "{x}.ravel().reshape(len({x}), -1)"]
COPIES = ["{x}.copy()", "np.copy({x})", "copy.copy({x})", "np.array({x})", "np.zeros_like({x})"]
FORMULAS = ["{x} + {y}", "{x} * 3 - {y}", "{x} * k", "{x} - GAIN", "{x} ^ state.table"]
FORMULAS += ["np.where({x} > {y}, {x}, state.steps)", "{x} - {y}.sum(axis=0)", "{x} + {y}.max()"]
FORMULAS += ["helper({x}, {y})", "np.roll({x}, k, 0)", "{x}[0] + {y}", "{x} * {y}[1, 2]"]
FORMULAS += ["sum(w * z for w, z in zip((2, k), ({x}, {y})))", "{x}[{y}[0] % len({x})]"]
PARTS = ["1:", ":-1", "0", "::2", ":, 1", "1:3, :2", "2, 2", "k % 3"]
PURE = ["{v} = {view}", "{v} = {copy}", "{v} = {formula}", "{v} = {formula}", "{v} += {formula}"]
PURE += ["{v}[{part}] = ({formula})[{part}]", "{v}[{part}] -= {y}[{part}]", "{v}[{part}] = k"]
PURE += ["{v}[1:] = {y}[:-1]", "{v}[{y} > 0] = 5", "np.add({x}, {y}, out={v})", "{v} *= 3"]
PURE += ["if k > 1: {v} = {formula}", "for i in range(3): {v}[i] += {y}[i + 1] * i"]
EFFECTS = ["state.steps += 1", "state.table = {formula}", "state.table += {x}", "GAIN += 1"]
EFFECTS += ["log.append({x})", "log.append(int({x}.sum()))", "{v} = {x} + rng.integers(9)"]
EFFECTS += ["if {x}.sum() % 2: {v} = {formula}", "while {v}.max() > 1000: {v} = {v} // 7"]
EFFECTS += ["{v} = np.sort({x}, axis=0) + 1", "{v} = np.cumprod({x} % 3, axis=1)", "unknown({v})"]
EFFECTS += ["{v}[{y} > 0] *= 2", "{v}[{x}[:, 0].argmax()] += 1", "{v}[[0, 2]] = {v}[[2, 0]]"]
EFFECTS += ["try: {v} = {x} + {y}[k]\n    except IndexError: log.append('missed')"]
PRELUDE = """
GAIN = 2
unknown = np.ndarray.sort

def helper(x, y=1):
    return x * 2 + y

def program(a, b, k, state, rng, log):
    global GAIN
    c = a + 1
    d = b
"""


def source(rng, has_effects):
    def fill(template):
        names = {slot: pick(rng, VARIABLES) for slot in "vxy"}
        kinds = {"view": VIEWS, "copy": COPIES, "formula": FORMULAS, "part": PARTS}
        return template.format(**names, **{k: pick(rng, kinds[k]).format(**names) for k in kinds})

    templates = PURE * 2 + EFFECTS if has_effects else PURE
    lines = [fill(pick(rng, templates)) for _ in range(rng.integers(3, 12))]
    lines.append("return a, b, c, d, c * 2 + d * 3 + 1")
    return PRELUDE + "".join(f"    {line}\n" for line in lines)


class World:
    """The program in a module of its own, with its state."""

    def __init__(self, text, decorate, size):
        self.namespace = {"np": np, "copy": copy, "__name__": "program"}
        exec(compile(text, "program.py", "exec"), self.namespace)  # noqa: S102
        self.function = decorate(self.namespace["program"])
        self.size = size
        self.state = SimpleNamespace(steps=0, table=np.full((size, size), 6))
        self.rng = np.random.default_rng(0)

    def arguments(self, seed):
        rng = np.random.default_rng(seed)
        memory = rng.integers(-9, 10, (2 * self.size + 1, self.size))
        a = memory[: self.size]
        others = [memory[self.size + 1 :].copy(), memory[self.size + 1 :], a, a.T]
        b = pick(rng, [*others, memory[1 : self.size + 1], self.state.table])
        k = pick(rng, [0, 1, 2, 2, self.size])
        if rng.random() < 0.3:
            self.namespace["GAIN"] += 1
            self.state.table[0] += 1
        return a, b, k, self.state, self.rng, []

    def call(self, seed):
        """All that can be seen afterwards."""
        args = self.arguments(seed)
        result = self.function(*args)
        seen = [*result, *args[:2], self.state.table, *args[-1]]
        arrays = [thing for thing in seen if isinstance(thing, np.ndarray)]
        return {
            "values": [(type(thing), np.asarray(thing).tobytes()) for thing in seen],
            # NumPy writes a result over a large temporary if it can, whatever the order of that is.
            "strides": [array.strides for array in arrays if array.nbytes < 256 << 10],
            "aliases": [(x is y, np.shares_memory(x, y)) for x, y in combinations(arrays, 2)],
            "numbers": [self.state.steps, self.namespace["GAIN"], self.rng.random()],
        }


def check(seed, has_effects, size):
    text = source(np.random.default_rng(seed), has_effects)
    ours = World(text, sf.jit, size)
    theirs = World(text, lambda function: function, size)
    for call in range(8):
        found = ours.call([seed, call])
        expected = theirs.call([seed, call])
        differences = [key for key in expected if found[key] != expected[key]]
        assert not differences, f"call {call} of\n{text}"
    return ours.function.explain(*ours.arguments(seed))


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_programs_without_effects_are_replayed_whole(seed):
    explanation = check(seed, has_effects=False, size=5)
    assert explanation.kernels
    assert "Nothing runs in NumPy.\nThe Python does not run" in str(explanation)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_programs_with_effects_on_tiny_arrays_that_count_as_large(seed, monkeypatch):
    monkeypatch.setattr(live.Call, "has_gained", lambda _: True)
    assert check(1000 + seed, has_effects=True, size=5).kernels


@pytest.mark.parametrize("seed", range(PROGRAMS // 6))
def test_programs_with_effects_on_large_arrays(seed):
    assert check(2000 + seed, has_effects=True, size=600).kernels
