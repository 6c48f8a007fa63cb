"""Rounds of a loop that began before the stretch.

A long loop over a `range` is not traced whole. Its iterator is made for real, and a stretch then takes as many
rounds as make a step for real cheap beside them. The index is a symbol, so one replay serves again and again:

    for _ in range(1500): ...       88 replays of 17 rounds, and one of the last 4
"""

from typing import Any

from .._bytecode.host import NULL
from .._tracing.numbers import Symbol, Tape
from .things import Outside, type_of

_RANGE_ITERATOR = type(iter(range(0)))


def is_outside_range_iterator(thing: Any) -> bool:
    """Whether it is the iterator of a loop over a `range` that began before the stretch."""
    return type(thing) is Outside and type_of(thing) is _RANGE_ITERATOR


def _rest(iterator: Any) -> range:
    """What it has yet to give. Some Pythons shorten its range, and others keep a position."""
    _, (whole,), position = iterator.__reduce__()
    return whole[position:]  # type: ignore[no-any-return]


def _item(items: range, place: int) -> int:
    """Also beyond the end, as the length is checked last."""
    return items.start + place * items.step


def _has_enough(items: range, count: int, is_all: bool) -> bool:
    return len(items) == count if is_all else len(items) >= count


def _skip(iterator: Any, count: int) -> None:
    for _ in range(count):
        next(iterator)


class Rounds:
    """The items that a stretch takes from an iterator. Only the last action of its replay moves that."""

    def __init__(self, tape: Tape, iterator: Outside) -> None:
        self._tape = tape
        self._source = iterator.source
        items = _rest(iterator.value)
        self._items = Symbol(items, tape, tape.steps.call(_rest, [self._source]))
        self._has_ended = False
        self.taken = 0

    def take(self) -> Any:
        if self.taken == len(self._items.value):
            self._has_ended = True
            return NULL
        self.taken += 1
        return self._tape.apply(_item, [self._items, self.taken - 1])

    def guard(self) -> None:
        steps = self._tape.steps
        steps.check_is(
            steps.call(_has_enough, [self._items.slot, self.taken, self._has_ended]), True
        )

    def move(self) -> None:
        self._tape.steps.call(_skip, [self._source, self.taken])
