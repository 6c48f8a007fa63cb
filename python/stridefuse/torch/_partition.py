"""Cuts an FX graph into regions, and the ops between them that PyTorch runs.

Each op gets a stage: an even one if it is fused, and an odd one if it is left. The fused ops of a stage
are one region. In `a = x * 2; b = sort(x); c = a + b`, `b` is at 1 and `c` at 2. `a` could be at 0, but
moves down to its user, which saves a region.

A view belongs to no region. It is repeated wherever it is used: inside a region, where it costs nothing,
or outside, where PyTorch makes it with the aliasing and the strides that eager mode has.
"""

import math
import operator
from collections import defaultdict
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from . import _lowering
from ._region import Region
from ._report import OPEN

_aten = torch.ops.aten
_LIKE_VIEWS = (_aten._unsafe_view.default, _aten.sym_size.int, _aten.sym_numel.default)
_PRODUCTS = {
    _aten.mm.default,
    _aten.bmm.default,
    _aten.mv.default,
    _aten.dot.default,
    _aten.addmm.default,
    _aten.baddbmm.default,
    _aten._int_mm.default,
    _aten.convolution.default,
    _aten.convolution_backward.default,
    _aten._scaled_dot_product_flash_attention_for_cpu.default,
}


class Kinds:
    """Sorts the nodes. Those of no kind are inputs, constants, and arithmetic on sizes."""

    def __init__(self, graph: Graph, fuses_products: bool) -> None:
        self.fused: set[Node] = set()
        self.views: set[Node] = set()
        self.left: dict[Node, str] = {}
        for node in graph.nodes:
            if node.op != "call_function":
                continue
            if node.target is operator.getitem:
                for kind in (self.fused, self.views):
                    kind.update([node] if node.args[0] in kind else [])
            elif _is_op(node):
                is_view = node.target in _LIKE_VIEWS or getattr(node.target, "is_view", False)
                if node.target in _PRODUCTS and not fuses_products:
                    self.left[node] = "the options say so"
                elif reason := _lowering.why_left(node, is_view):
                    self.left[node] = reason
                else:
                    (self.views if is_view else self.fused).add(node)


def _is_op(node: Node) -> bool:
    is_number = isinstance(_lowering.example(node), _lowering.SYMBOLIC)
    return hasattr(node.target, "_schema") or not is_number


def _stages(nodes: list[Node], kinds: Kinds) -> dict[Node, int]:
    """A node that PyTorch computes runs before the region of the next stage. Those keep their order."""
    stages: dict[Node, int] = {}
    last_left = -1
    for node in nodes:
        earliest = max((stages[operand] for operand in node.all_input_nodes), default=-1)
        if node in kinds.fused:
            stages[node] = earliest + earliest % 2
        elif node in kinds.views:
            stages[node] = earliest
        elif node in kinds.left:
            stages[node] = last_left = max(earliest | 1, last_left)
        else:
            stages[node] = earliest | 1

    latest: dict[Node, float] = {}
    for node in reversed(nodes):
        if node.op == "output":
            continue
        limit = min((latest.get(user, math.inf) for user in node.users), default=math.inf)
        if node in kinds.views:
            latest[node] = limit
        elif node in kinds.fused:
            # What only the graph's result needs stays beside what it is made from.
            stages[node] = stages[node] if limit == math.inf else int(limit)
            latest[node] = stages[node]
        else:
            latest[node] = stages[node] - 1
    for node in kinds.fused:
        if node.target is operator.getitem:
            stages[node] = stages[node.args[0]]
    return stages


def partition(module: GraphModule, fuses_products: bool, constants: set[Node]) -> GraphModule:
    """The same function, with a call in place of each region."""
    module.graph.eliminate_dead_code()
    nodes = list(module.graph.nodes)
    kinds = Kinds(module.graph, fuses_products)
    stages = _stages(nodes, kinds)
    order = {node: place for place, node in enumerate(nodes)}
    groups = defaultdict(list)
    for node in nodes[:-1]:
        if node not in kinds.views:
            groups[stages[node]].append(node)

    graph = Graph()
    copies: dict[Node, Node] = {}

    def outside(node: Node) -> Node:
        if node not in copies:
            copies[node] = graph.node_copy(node, outside)
        return copies[node]

    def is_used_outside(node: Node, stage: int) -> bool:
        return any(
            is_used_outside(user, stage) if user in kinds.views else stages[user] != stage
            for user in node.users
        )

    for stage, group in sorted(groups.items()):
        if stage % 2:
            for node in group:
                outside(node)
            continue
        inside = set(group)
        inputs: dict[Node, None] = {}
        waiting = list(group)
        while waiting:
            for operand in waiting.pop().all_input_nodes:
                if operand in kinds.views and operand not in inside:
                    inside.add(operand)
                    waiting.append(operand)
                elif operand not in inside:
                    inputs[operand] = None
        outputs = [node for node in group if is_used_outside(node, stage)]
        region = Region(list(inputs), sorted(inside, key=order.__getitem__), outputs, constants)
        results = graph.call_function(_as_function(region), tuple(map(outside, inputs)))
        for place, node in enumerate(outputs):
            copies[node] = graph.call_function(operator.getitem, (results, place))
    outside(nodes[-1])

    for report in OPEN:
        report.regions += sum(stage % 2 == 0 for stage in groups)
        report.fused.update(
            _name(node)
            for node in nodes
            if node in kinds.fused and node.target is not operator.getitem
        )
        report.count_left((_name(node), reason) for node, reason in kinds.left.items())
    return GraphModule(module, graph)


def _as_function(region: Region) -> Any:
    def fused(*args: Any) -> list[Any]:
        return region.run(args)

    return fused


def _name(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]
