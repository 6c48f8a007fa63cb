"""Writes to the arguments of a graph, at the cost of what they write.

PyTorch hands over `cache[3] = row` as a new value of all of the cache, which it then copies back:

    new = select_scatter(cache, row, 0, 3)          cache.select(0, 3).copy_(row)
    copy_(cache, new)

The copy is taken out of the graph, and the write on the right is made once the graph has run. So `new` is
computed only where something reads it, and every region sees the arguments as they were given.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node, map_arg

from ._lowering import example

_aten = torch.ops.aten
_VIEWS = {
    _aten.slice_scatter.default: _aten.slice.Tensor,
    _aten.select_scatter.default: _aten.select.int,
    _aten.diagonal_scatter.default: _aten.diagonal.default,
}
"""For each op that replaces a view, the op that takes that view."""
_IN_PLACE = {
    _aten.index_put.default: _aten.index_put_.default,
    _aten.index_copy.default: _aten.index_copy_.default,
    _aten.index_add.default: _aten.index_add_.default,
    _aten.index_fill.int_Scalar: _aten.index_fill_.int_Scalar,
    _aten.scatter.src: _aten.scatter_.src,
    _aten.scatter.value: _aten.scatter_.value,
    _aten.scatter_add.default: _aten.scatter_add_.default,
}


class _Step(NamedTuple):
    """An op, with all its arguments but the first."""

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _Write(NamedTuple):
    argument: Node
    steps: tuple[_Step, ...]
    """Views, and then an op that works in place."""


def _is_view(node: Any) -> bool:
    return isinstance(node, Node) and getattr(node.target, "is_view", False)


def _is_same(a: Node, b: Node) -> bool:
    """The graph takes a view anew for each use."""
    return a is b or (_is_view(b) and _is_view_of(a, b.args[0], _step_of(b)))


def _step_of(node: Node) -> _Step:
    return _Step(node.target, node.args[1:], dict(node.kwargs))


def _is_view_of(node: Node, base: Any, step: _Step) -> bool:
    return _is_view(node) and _step_of(node) == step and _is_same(node.args[0], base)


def _changes(new: Any, is_old: Callable[[Node], bool]) -> list[tuple[_Step, ...]]:
    """The steps of each write that it takes to make `new` of the old value, from the first to the last."""
    changes: list[tuple[_Step, ...]] = []
    while not is_old(new):
        if new.target in _IN_PLACE:
            changes.append((_step_of(new)._replace(op=_IN_PLACE[new.target]),))
        elif new.target in _VIEWS:
            base, part, *where = new.args
            view = _Step(_VIEWS[new.target], tuple(where), dict(new.kwargs))
            within = _changes(part, partial(_is_view_of, base=base, step=view))
            changes += [(view, *steps) for steps in reversed(within)]
        else:
            source = new.args[1] if new.target is _aten.copy.default else new
            changes.append((_Step(_aten.copy_.default, (source,), {}),))
            break
        new = new.args[0]
    return changes[::-1]


def _storage_of(node: Node) -> object:
    tensor = example(node)
    is_strided = isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided
    return tensor.untyped_storage()._cdata if is_strided else None


def _onto_the_argument(graph: Graph, result: Any, updates: dict[Node, Node]) -> Any:
    """A result that is a view of an argument's new value, as that view of the argument."""
    if result in updates:
        return updates[result]
    if not _is_view(result):
        return result
    base = _onto_the_argument(graph, result.args[0], updates)
    if base is result.args[0]:
        return result
    view = graph.node_copy(result)
    view.update_arg(0, base)
    return view


def _close_gaps(graph: Graph) -> None:
    """A `copy` has the strides of the view that it replaces, which a scatter of it does not look at."""
    for node in graph.find_nodes(op="call_function", target=_aten.copy.default):
        if all(user.target in _VIEWS and user.args[0] is not node for user in node.users):
            node.meta["val"] = example(node).new_empty(example(node).shape)


def _by_itself(source: Node) -> Node:
    """`x[3] += 1` ends by assigning a view of the new `x`. A copy of that view spares a region the rest of it."""
    root: Any = source
    while _is_view(root):
        root = root.args[0]
    if root is source or root.target not in (*_VIEWS, *_IN_PLACE):
        return source
    options = {"memory_format": torch.contiguous_format}
    with source.graph.inserting_after(source):
        copy = source.graph.call_function(_aten.clone.default, (source,), options)
    copy.meta["val"] = example(source).clone(**options)
    return copy


class Writes:
    """Takes the writes out of a graph, whose results then end with what those need."""

    def __init__(self, graph: Graph, *, is_inference: bool) -> None:
        _close_gaps(graph)
        self._writes: list[_Write] = []
        updates: dict[Node, Node] = {}
        for node in list(graph.nodes):
            if not getattr(getattr(node.target, "_schema", None), "is_mutable", False):
                continue
            argument = node.args[0]
            if not isinstance(argument, Node) or argument.op != "placeholder":
                continue
            changes: list[tuple[_Step, ...]] = [(_step_of(node),)]
            if node.target is _aten.copy_.default:
                changes = _changes(node.args[1], partial(_is_same, argument))
                if is_inference and node.args[1].target in (*_VIEWS, *_IN_PLACE):
                    updates[node.args[1]] = argument
            self._writes += [_Write(argument, map_arg(steps, _by_itself)) for steps in changes]
            node.replace_all_uses_with(argument)
            graph.erase_node(node)

        self._operands: list[Node] = []
        map_arg(self._writes, self._operands.append)
        self._operands = list(dict.fromkeys(self._operands))
        written = {_storage_of(write.argument) for write in self._writes}
        sources: list[Node] = []
        map_arg([write.steps for write in self._writes], sources.append)
        self._endangered = {node for node in sources if _storage_of(node) in written - {None}}
        """Those that an earlier write could change."""

        output = graph.output_node()
        with graph.inserting_before(output):
            results = [_onto_the_argument(graph, result, updates) for result in output.args[0]]
        output.args = ((*results, *self._operands),)

    def after(self, function: Callable[..., Sequence[Any]]) -> Callable[..., Sequence[Any]]:
        """What the graph did, given a function for what is left of it."""
        if not self._writes:
            return function

        def run(*args: Any) -> Sequence[Any]:
            results = function(*args)
            count = len(results) - len(self._operands)
            given = dict(zip(self._operands, results[count:], strict=True))
            sources = given | {node: given[node].clone() for node in self._endangered}
            for write in self._writes:
                target = given[write.argument]
                for op, rest, options in write.steps:
                    target = op(
                        target, *map_arg(rest, sources.get), **map_arg(options, sources.get)
                    )
            return results[:count]

        return run
