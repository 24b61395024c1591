"""Grouping runs of pointwise prims into Fused ops, which run in cache-sized blocks on threads."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

import prims
from prims.compile.blocks import GRAIN, SMALL
from prims.compile.fused import Fused
from prims.graph import FlatGraph, Node, Variable, is_symbolic
from prims.prim import Prim

_MOST_NODES = 256
#: NumPy broadcasts no more arrays than 64 at once.
_MOST_OPERANDS = 32


def _elements(x: Variable) -> float:
    return math.inf if any(map(is_symbolic, x.shape)) else math.prod(x.shape)


def _is_fusible(node: Node) -> bool:
    op = node.op
    if not (isinstance(op, Prim) and op.pointwise) or op is prims.clone:
        return False
    is_view = op.layout and node.args[0].dtype.itemsize != node.result.dtype.itemsize
    return not is_view and _elements(node.result) >= SMALL


def _groups(graph: FlatGraph) -> dict[Node, list[Node]]:
    """By its last node, each group of which no other result is read outside, last node first."""
    groups: dict[Node, list[Node]] = {}
    # For each variable, the last node of the one group that reads it; None if others do too.
    reader: dict[Any, Node | None] = {x: None for x in graph.outputs if isinstance(x, Variable)}
    for node in reversed(graph.nodes):
        last = None
        if _is_fusible(node):
            last = reader.get(node.result)
            if last is None or len(groups[last]) == _MOST_NODES:
                last = node
            groups.setdefault(last, []).append(node)
        for x in node.reads():
            reader[x] = last if reader.get(x, last) is last else None
    return groups


def _fused(members: list[Node], known: dict[Any, Fused]) -> Node | None:
    """One node for a group. Groups that differ only in their operands share one op."""
    owner = members[0].result.owner
    operands: list[Any] = []
    inputs: list[Variable] = []
    inner: dict[int, Variable] = {}
    nodes: list[Node] = []
    places: dict[Variable, int] = {}
    key: list[Any] = []

    def declare(x: Any) -> Variable:
        inner[id(x)] = variable = Variable(owner, (), x.dtype)
        places[variable] = len(places)
        key.append(x.dtype)
        return variable

    def read(x: Any) -> Any:
        if type(x) is np.ndarray and not x.ndim:
            key.append((x.dtype, x.tobytes()))
            return x
        if id(x) not in inner:
            operands.append(x)
            inputs.append(declare(x))
        key.append(places[inner[id(x)]])
        return inner[id(x)]

    for node in members:
        key.append(node.op)
        args = tuple(map(read, node.args))
        nodes.append(Node(node.op, args, node.kwargs, declare(node.result)))
    if len(operands) > _MOST_OPERANDS:
        return None
    # Dtypes are told from the ints beside them by their text: `dtype == 1` is an error.
    frozen = tuple(str(part) if isinstance(part, np.dtype) else part for part in key)
    if frozen not in known:
        known[frozen] = Fused("fused", FlatGraph(inputs, nodes, [nodes[-1].result]))
    return Node(known[frozen], tuple(operands), {}, members[-1].result)


def fuse(graph: FlatGraph) -> FlatGraph:
    """The graph with a Fused op for each large run of pointwise prims. No value changes."""
    known: dict[Any, Fused] = {}
    replaced: dict[Node, Node | None] = {}
    for last, members in _groups(graph).items():
        passes = sum(node.op not in (prims.bitcast, prims.stop_gradient) for node in members)
        pays = passes > 1 or (passes and 2 * GRAIN <= _elements(last.result) < math.inf)
        if pays and (node := _fused(members[::-1], known)):
            replaced |= dict.fromkeys(members) | {last: node}
    return replace(graph, nodes=list(filter(None, (replaced.get(n, n) for n in graph.nodes))))
