"""What a call compiles to, as text and as a drawing."""

from collections.abc import Sequence
from html import escape
from textwrap import wrap

from . import _native

_COLUMNS, _WIDTH, _LINE, _GAP = 88, 680, 17, 18
_STROKE = 'stroke="#556"'


class Explanation:
    """The plans of one call. It prints as text, and a notebook draws its kernels."""

    kernels: int
    """The passes over memory."""
    bytes_moved: int
    """What they read and write."""
    temporary_bytes: int
    """The most memory that a program takes to pass values from one kernel to another."""

    def __init__(self, plans: Sequence[_native.Explanation], opening: str = "") -> None:
        self._plans = plans
        self._opening = opening
        figures = [plan.figures() for plan in plans]
        self.kernels = sum(kernels for kernels, _, _ in figures)
        self.bytes_moved = sum(moved for _, moved, _ in figures)
        self.temporary_bytes = max((temporary for _, _, temporary in figures), default=0)

    def stage(self, name: str) -> str:
        """One of graph, flow, passes, plan, loops, lanes, clif, asm, and dot for Graphviz.

        It has the text for each program that the call runs, and one that repeats is there once.
        """
        return "\n".join(dict.fromkeys(plan.stage(name) for plan in self._plans))

    def __repr__(self) -> str:
        return f"{self._opening}\n\n{self.stage('plan')}".strip()

    def _repr_svg_(self) -> str:
        """A box for each kernel, in the order that they run. A slow one is amber."""
        plans = {plan.stage("plan"): plan.figures()[0] for plan in self._plans}
        kernels = [
            line for plan, count in plans.items() for line in plan.splitlines()[1 : 1 + count]
        ]
        heading = self._opening or self.stage("plan").partition("\n")[0]
        lines = [part for line in heading.splitlines() for part in wrap(line, _COLUMNS)]
        parts = [_text(line, row * _LINE) for row, line in enumerate(lines, 1)]
        top = len(lines) * _LINE + _GAP
        for number, kernel in enumerate(kernels):
            lines = wrap(kernel.strip(), _COLUMNS)
            height, fill = (len(lines) + 1) * _LINE, "#ffe8b3" if "Slow:" in kernel else "#dcebff"
            if number:
                parts.append(
                    f'<path d="M40 {top - _GAP}v{_GAP}m-4 -6l4 6l4 -6" {_STROKE} fill="none"/>'
                )
            box = f'x="4" y="{top}" width="{_WIDTH - 8}" height="{height}" rx="6"'
            parts.append(f'<rect {box} fill="{fill}" {_STROKE}/>')
            parts += [_text(line, top + 4 + row * _LINE) for row, line in enumerate(lines, 1)]
            top += height + _GAP
        size = f'width="{_WIDTH}" height="{top}"'
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="monospace" font-size="12">'
            f'<rect {size} fill="white"/>{"".join(parts)}</svg>'
        )


def _text(line: str, baseline: int) -> str:
    return f'<text x="14" y="{baseline}" fill="black">{escape(line)}</text>'
