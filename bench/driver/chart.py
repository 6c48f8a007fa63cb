"""The SVG chart. It has a white background, so it reads on light and dark pages."""

import math
from html import escape
from statistics import geometric_mean

from .results import THREADS, Results

# In pixels: the picture, its margins around the bars, and the heights of a workload and of a bar.
WIDTH = 780
LEFT = 150
RIGHT = 130
TOP = 84
ROW = 32
BAR = 12
COLORS = {1: "#0b62a4", 2: "#e08a1e"}
INK = "#1f2328"
FAINT = "#59636e"
GRID = "#d8dee4"


def text(x: float, y: float, words: str, size: int, anchor: str = "start", fill: str = INK) -> str:
    style = f'font-size="{size}" text-anchor="{anchor}" fill="{fill}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, fill: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height}" fill="{fill}"/>'


def draw(results: Results) -> str:
    """Bars on a log scale that start at parity, so that a loss points left."""
    speedups = {threads: results.speedups(threads) for threads in THREADS}
    names = sorted(speedups[1], key=speedups[1].__getitem__, reverse=True)
    powers = [math.log2(ratio) for ratios in speedups.values() for ratio in ratios.values()]
    low = math.floor(min([-1, *powers]))
    high = math.ceil(max([1, *powers]))
    bottom = TOP + ROW * len(names)

    def x_of(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT)

    parts = [
        box(0, 0, WIDTH, bottom + 52, "#ffffff"),
        text(16, 28, "Speed of stridefuse against the fastest peer of each workload", 17),
    ]
    for ratio in (2.0**power for power in range(low, high + 1)):
        parts.append(
            box(x_of(ratio) - 0.5, TOP - 6, 1, bottom - TOP + 6, INK if ratio == 1 else GRID)
        )
        parts.append(text(x_of(ratio), bottom + 15, f"{ratio:g}×", 12, "middle", FAINT))
    for row, name in enumerate(names):
        parts.append(text(LEFT - 10, TOP + row * ROW + BAR + 4, name, 13, "end"))
    for index, threads in enumerate(THREADS if names else ()):
        mean = geometric_mean(speedups[threads].values())
        legend = f"{threads} thread{'s' * (threads > 1)}, geomean {mean:.2f}×"
        parts.append(box(LEFT + 240 * index, 47, BAR, BAR, COLORS[threads]))
        parts.append(text(LEFT + 240 * index + 18, 58, legend, 13))
        for row, name in enumerate(names):
            ratio = speedups[threads][name]
            peer = results.fastest(name, threads) or ""
            start, end = sorted((x_of(1), x_of(ratio)))
            y = TOP + row * ROW + index * (BAR + 1)
            mark = "†" * results.mostly_dispatch(name, threads, peer)
            parts.append(box(start, y, end - start, BAR, COLORS[threads]))
            parts.append(text(end + 5, y + 10, f"{ratio:.2f}× {peer}{mark}", 11, fill=FAINT))
    note = f"{results.machine['Name']}, {results.backends[0]}. Left of 1× is a loss."
    parts.append(text(16, bottom + 40, f"{note} † is mostly Python's dispatch.", 12, fill=FAINT))
    size = f'width="{WIDTH}" height="{bottom + 52}" viewBox="0 0 {WIDTH} {bottom + 52}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    return "\n".join([head, *parts, "</svg>\n"])
