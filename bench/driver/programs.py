"""NumPy programs as people write them. `CASES` maps each to a maker of its arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

RANDOM = np.random.default_rng(0)
Array = Any
Program = Callable[..., Any]
CASES: dict[Program, Callable[[], tuple[Any, ...]]] = {}


def case(make: Callable[[], tuple[Any, ...]]) -> Callable[[Program], Program]:
    def register(program: Program) -> Program:
        CASES[program] = make
        return program

    return register


def uniform(*shape: int) -> Array:
    return RANDOM.random(shape)


def normal(*shape: int) -> Array:
    return RANDOM.standard_normal(shape)


# Steps in time, and writes to slices.


@case(lambda: (uniform(2000, 2000), uniform(2000)))
def set_boundary(u: Array, inflow: Array) -> None:
    u[0, :] = inflow
    u[-1, :] = u[-2, :]
    u[:, 0] = 0.0


@case(lambda: (uniform(300, 300), uniform(300, 300), 100))
def waves(u: Array, previous: Array, steps: int) -> Array:
    for _ in range(steps):
        curvature = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        previous[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - previous[1:-1, 1:-1] + 0.2 * curvature
        previous[0, :] = previous[1, :]
        u, previous = previous, u
    return u


@case(lambda: (uniform(4000), 1500))
def burgers(u: Array, steps: int) -> None:
    for _ in range(steps):
        u[1:] -= 0.3 * u[1:] * (u[1:] - u[:-1])
        u[0] = u[-1]


@case(lambda: (uniform(512, 512), uniform(512, 512), 0.035, 0.065))
def reaction_diffusion(u: Array, v: Array, feed: float, kill: float) -> Array:
    def spread(z: Array) -> Array:
        return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z

    reaction = u * v * v
    u += 0.16 * spread(u) - reaction + feed * (1 - u)
    v += 0.08 * spread(v) + reaction - (feed + kill) * v
    return u, v


@case(lambda: (uniform(80, 4000), uniform(80, 4000) + 3, uniform(80, 4000), uniform(80, 4000)))
def tridiagonal(below: Array, diagonal: Array, above: Array, right: Array) -> Array:
    n = len(diagonal)
    ratio, x = np.empty(diagonal.shape), np.empty(diagonal.shape)
    ratio[0], x[0] = above[0] / diagonal[0], right[0] / diagonal[0]
    for k in range(1, n):
        pivot = diagonal[k] - below[k] * ratio[k - 1]
        ratio[k] = above[k] / pivot
        x[k] = (right[k] - below[k] * x[k - 1]) / pivot
    for k in range(n - 2, -1, -1):
        x[k] -= ratio[k] * x[k + 1]
    return x


@case(lambda: (uniform(120, 121) + 120 * np.eye(120, 121),))
def eliminate(system: Array) -> None:
    for k in range(system.shape[0]):
        for row in range(k + 1, system.shape[0]):
            system[row, k:] -= system[row, k] / system[k, k] * system[k, k:]


@case(lambda: (normal(3000), 0.1))
def smooth(x: Array, alpha: float) -> Array:
    y = np.empty_like(x)
    y[0] = x[0]
    for i in range(1, len(x)):
        y[i] = alpha * x[i] + (1 - alpha) * y[i - 1]
    return y


@case(lambda: (uniform(1500, 1500),))
def shift_by_diagonal(a: Array) -> Array:
    shift = 0.0
    for i in range(200):
        shift += np.log1p(a[i, i])
    return a - shift


@case(lambda: (normal(3, 100_000), 0.01))
def runge_kutta(state: Array, dt: float) -> Array:
    def slope(s: Array) -> Array:
        x, y, z = np.asarray(s)
        return np.array([-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)])

    k1 = slope(state)
    k2 = slope(state + dt / 2 * k1)
    k3 = slope(state + dt / 2 * k2)
    return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + slope(state + dt * k3))


# Branches on data, masks, state and calls with no op.


@case(lambda: (uniform(200_000) * 6, 0.3))
def kepler(mean: Array, eccentricity: float) -> Array:
    angle = mean.copy()
    while True:
        step = (angle - eccentricity * np.sin(angle) - mean) / (1 - eccentricity * np.cos(angle))
        angle -= step
        if np.abs(step).max() < 1e-10:
            return angle


@case(lambda: (uniform(120), uniform(120)))
def warp_distance(a: Array, b: Array) -> Array:
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0
    for i in range(len(a)):
        for j in range(len(b)):
            cost[i + 1, j + 1] = abs(a[i] - b[j]) + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    return cost[-1, -1]


@case(lambda: (normal(1_000_000),))
def soft_knee(level: Array) -> Array:
    out = level.copy()
    loud = out > 0.5
    out[loud] = 0.5 + np.log1p(out[loud] - 0.5)
    out[~loud] *= 1.1
    return out, out[loud].mean()


@case(lambda: (normal(20_000, 8), normal(10, 8)))
def move_centres(points: Array, centres: Array) -> Array:
    labels = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    return np.array([points[labels == k].mean(axis=0) for k in range(len(centres))])


class Moments:
    def __init__(self) -> None:
        self.first, self.second, self.steps = np.zeros(1_000_000), np.zeros(1_000_000), 0


@case(lambda: (Moments(), normal(1_000_000), normal(1_000_000)))
def optimizer_step(state: Moments, weights: Array, gradient: Array) -> Array:
    state.steps += 1
    state.first = 0.9 * state.first + 0.1 * gradient
    state.second = 0.999 * state.second + 0.001 * gradient**2
    return weights - 0.1 / (1 - 0.9**state.steps) * state.first / (np.sqrt(state.second) + 1e-8)


@case(lambda: (normal(500, 1024),))
def spectrum(frames: Array) -> Array:
    centred = frames - frames.mean(axis=1, keepdims=True)
    bins = np.fft.rfft(centred * np.hanning(frames.shape[1]))
    return 10 * np.log10((bins.real**2 + bins.imag**2).mean(axis=0))


@case(lambda: (normal(20_000, 20),))
def robust_scale(x: Array) -> Array:
    low, high = np.percentile(x, [25, 75], axis=0)
    return np.tanh((x - np.median(x, axis=0)) / (high - low))


# Functions that are plain graphs.


@case(lambda: (normal(20_000, 3, 3), normal(20_000, 3)))
def quadratic_forms(matrices: Array, vectors: Array) -> Array:
    return np.exp(-0.5 * np.einsum("ni,nij,nj->n", vectors, matrices, vectors))


@case(lambda: (uniform(1000, 1000) * 100,))
def steepness(height: Array) -> Array:
    down, across = np.gradient(height)
    return np.degrees(np.arctan(np.sqrt(down**2 + across**2)))


@case(lambda: (normal(2500, 400) * 0.01,))
def drawdown(returns: Array) -> Array:
    wealth = np.cumprod(1 + returns, axis=0)
    return (wealth / np.maximum.accumulate(wealth, axis=0) - 1).min(axis=0)


@case(lambda: (uniform(1_000_000), np.linspace(0, 1, 200), normal(200)))
def calibrate(raw: Array, knots: Array, values: Array) -> Array:
    return np.convolve(np.interp(raw, knots, values), np.ones(15) / 15, mode="valid")


@case(lambda: (RANDOM.integers(0, 256, (1000, 1000), np.uint8),))
def equalize(image: Array) -> Array:
    share = np.bincount(image.ravel(), minlength=256).cumsum() / image.size
    return share[image]


@case(lambda: (RANDOM.poisson(4, 1_000_000) * 1.0, uniform(1_000_000) * 5 + 0.1))
def likelihood(counts: Array, rates: Array) -> Array:
    return np.sum(special.xlogy(counts, rates) - rates + np.log(special.ndtr(rates)))


@case(lambda: (normal(500_000), 0.01))
def demodulate(signal: Array, frequency: float) -> Array:
    mixed = signal * np.exp(-2j * np.pi * frequency * np.arange(len(signal)))
    return np.abs(mixed[1:] * mixed[:-1].conj() + 1)


@case(lambda: (normal(2000, 500),))
def trimmed_mean(x: Array) -> Array:
    return np.sort(x, axis=1)[:, 50:-50].mean(axis=1)
