"""What a region keeps of the parameters and buffers that `freezing` declares constant.

Modules of one class share a compiled graph, so a region meets several sets of weights. It keeps what it has
made of each for as long as all tensors of that set live.
"""

import weakref
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import torch
from torch._guards import TracingContext
from torch.fx import Graph, Node

from .. import _native
from . import _memory


def constant_inputs(graph: Graph) -> set[Node]:
    """The inputs that are parameters or buffers, and that the graph does not write."""
    context = TracingContext.try_get()
    if context is None or context.fw_metadata is None:
        return set()
    metadata = context.fw_metadata
    inputs = graph.find_nodes(op="placeholder")
    if len(inputs) != len(metadata.input_info):
        # Tensor subclasses or effects have changed the list, so its places mean other inputs.
        return set()
    return {
        inputs[place]
        for place in metadata.static_input_indices
        if not metadata.input_info[place].mutates_data
        and isinstance(inputs[place].meta.get("val"), torch.Tensor)
    }


_VERSION = attrgetter("_version")


def _picked(args: Sequence[Any], places: Sequence[int]) -> Iterator[Any]:
    """A model has hundreds of tensors, so each call passes over them with no loop in Python."""
    return map(args.__getitem__, places)


class Weights:
    """One set of constants, at these `places` among the arguments of a region."""

    def __init__(
        self, places: Sequence[int], tensor_places: Sequence[int], args: Sequence[Any]
    ) -> None:
        self.places = places
        self._counted = [place for place in places if not args[place].is_inference()]
        self._stamps = self._stamps_of(args)
        self.forms = {place: _memory.form_of(_memory.stored(args[place])) for place in places}
        self.other_places = [place for place in tensor_places if place not in self.forms]
        """Those of the tensors that are not constant."""
        self.calls: dict[tuple[Any, ...], Any] = {}
        """What the region has prepared for the other arguments."""
        self.watchers: list[Any] = []
        """Weak references to the tensors."""
        self._folded: dict[_native.Program, _native.Folded] = {}

    def _stamps_of(self, args: Sequence[Any]) -> list[int]:
        """Addresses, and then version counters. One changes with each write that PyTorch knows of."""
        addresses = map(torch.Tensor.data_ptr, _picked(args, self.places))
        return [*addresses, *map(_VERSION, _picked(args, self._counted))]

    def changed_places(self, args: Sequence[Any]) -> set[int]:
        stamps = self._stamps_of(args)
        if stamps == self._stamps:
            return set()
        compared = zip([*self.places, *self._counted], stamps, self._stamps, strict=True)
        return {place for place, now, before in compared if now != before}

    def folded(
        self, program: _native.Program, sources: Sequence[Any], args: Sequence[Any]
    ) -> _native.Folded:
        """`sources` has the place of an argument, or a number, for each input of the program."""
        if program not in self._folded:
            constants = [
                _memory.lend(_memory.stored(args[source]), self.forms[source])
                if type(source) is int and source in self.forms
                else None
                for source in sources
            ]
            self._folded[program] = _native.Folded(program, constants)
        return self._folded[program]


class Freezer:
    """Finds the `Weights` of a call. A tensor that is seen to change counts as a constant no longer."""

    def __init__(self, places: Sequence[int], tensor_places: Sequence[int]) -> None:
        self._tensor_places = tensor_places
        self._places = places
        self._known: dict[tuple[int, ...], Weights] = {}

    def weights_of(self, args: Sequence[Any]) -> Weights:
        key = tuple(map(id, _picked(args, self._places)))
        weights = self._known.get(key)
        if weights is None:
            return self._add(key, self._places, args)
        if changed := weights.changed_places(args):
            return self._add(key, [place for place in weights.places if place not in changed], args)
        return weights

    def _add(self, key: tuple[int, ...], places: Sequence[int], args: Sequence[Any]) -> Weights:
        weights = self._known[key] = Weights(places, self._tensor_places, args)
        known = self._known

        def forget(_reference: Any) -> None:
            known.pop(key, None)

        weights.watchers = [weakref.ref(args[place], forget) for place in self._places]
        return weights
