"""Weighted minimax fits whose coefficients are floats of a given precision."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from mpmath import cospi, fdot, lu_solve, matrix, mp, mpf, polyval, workprec

mp.prec = 320

Function = Callable[[mpf], mpf]

GRID_POINTS = 600
MAX_EXCHANGES = 40


@dataclass(frozen=True)
class Fit:
    """Coefficients from the constant term up, and the largest weighted error that they leave."""

    numerator: list[mpf]
    denominator: list[mpf]
    error: mpf


def rounded(value: mpf, bits: int) -> mpf:
    """The nearest number with `bits` significant bits."""
    with workprec(bits):
        return +value


def fit(
    target: Function,
    weight: Function,
    interval: tuple[mpf, mpf],
    bits: int,
    terms: int,
    denominator_degree: int = 0,
) -> Fit:
    """Minimises the largest `weight * |P / Q - target|`, where P has `terms` terms and Q is monic."""
    low, high = interval
    nodes = [(1 - cospi((mpf(i) + 0.5) / GRID_POINTS)) / 2 for i in range(GRID_POINTS)]
    if denominator_degree:
        # The extremes of a rational fit crowd toward the end that is nearer to its poles.
        nodes = [t / (1 + (1 - t) * (high - low) / 4) for t in nodes]
    points = [low + (high - low) * t for t in nodes]
    grid = _Grid(points, [target(x) for x in points], [weight(x) for x in points], terms)
    exact = grid.remez(terms + denominator_degree)
    unknowns = grid.round_in_turn(exact, bits)
    return Fit(unknowns[:terms], [*unknowns[terms:], mpf(1)], max(map(abs, grid.errors(unknowns))))


@dataclass(frozen=True)
class _Grid:
    """A sampled problem. Its unknowns are P's coefficients, then Q's without the last."""

    points: list[mpf]
    targets: list[mpf]
    weights: list[mpf]
    terms: int

    def denominator(self, unknowns: list[mpf], x: mpf) -> mpf:
        return polyval([1, *unknowns[self.terms :][::-1]], x)

    def errors(self, unknowns: list[mpf]) -> list[mpf]:
        numerator = unknowns[: self.terms][::-1]
        return [
            w * (polyval(numerator, x) / self.denominator(unknowns, x) - y)
            for x, y, w in zip(self.points, self.targets, self.weights, strict=True)
        ]

    def gradient(self, i: int, count: int) -> list[mpf]:
        """How `P - target * Q` at point `i` changes with each unknown."""
        x, y = self.points[i], self.targets[i]
        return [x**k if k < self.terms else -y * x ** (k - self.terms) for k in range(count)]

    def remez(self, count: int) -> list[mpf]:
        """Levels the error on `count + 1` points, moves them to its extremes, and repeats."""
        reference = [int((k + 0.4) * GRID_POINTS / (count + 1)) for k in range(count + 1)]
        unknowns = [mpf(1)] * count
        for _ in range(MAX_EXCHANGES):
            # Q scales the levelled error. Taking it from the last round keeps the system linear.
            rows = [
                [
                    *self.gradient(i, count),
                    (-1) ** k * self.denominator(unknowns, self.points[i]) / self.weights[i],
                ]
                for k, i in enumerate(reference)
            ]
            degree = count - self.terms
            known = [self.targets[i] * self.points[i] ** degree for i in reference]
            *unknowns, level = lu_solve(matrix(rows), known)
            errors = self.errors(unknowns)
            if max(map(abs, errors)) < 1.001 * abs(level):
                return list(unknowns)
            reference = _alternating_extremes(errors, count + 1) or reference
        raise ArithmeticError("the Remez exchange did not converge")

    def round_in_turn(self, exact: list[mpf], bits: int) -> list[mpf]:
        """Rounds the unknowns one by one; the rest make up for each as well as they can."""
        count = len(exact)
        rows = []
        for i in range(0, GRID_POINTS, 4):
            scale = self.weights[i] / self.denominator(exact, self.points[i])
            rows.append([scale * slope for slope in self.gradient(i, count)])
        columns = list(zip(*rows, strict=True))
        gram = matrix([[fdot(a, b) for b in columns] for a in columns])
        unknowns = list(exact)
        for k in range(count):
            change = rounded(unknowns[k], bits) - unknowns[k]
            unknowns[k] += change
            if k + 1 < count:
                for j, slope in enumerate(lu_solve(gram[k + 1 :, k + 1 :], gram[k + 1 :, k])):
                    unknowns[k + 1 + j] -= slope * change
        return unknowns


def _alternating_extremes(errors: Sequence[mpf], count: int) -> list[int] | None:
    """The positions of `count` peaks of alternating sign, if there are that many."""
    runs = groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks if len(peaks) == count else None
