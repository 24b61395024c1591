"""Grouping the pointwise nodes of a graph into kernels, and ordering everything that runs."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from prims.cache import frozen
from prims.compile.blocks import GRAIN, SMALL
from prims.compile.call import CallOp
from prims.compile.passes import identity
from prims.core import Value
from prims.graph import FlatGraph, Node, Variable, is_symbolic, leaves
from prims.ops.conversions import bitcast, clone, stop_gradient
from prims.ops.shapes import broadcast_in_dim
from prims.prim import Prim

#: The most prims in one kernel, which bounds the time to compile it.
_MOST_PRIMS = 128


class _Group(NamedTuple):
    """The nodes of one kernel, in order."""

    members: list[Node]
    #: The variables that it makes and that anything outside it reads.
    results: list[Variable]


def _stages(graph: FlatGraph, shapes: Mapping[Node, Hashable]) -> list[list[Node]]:
    """The nodes, each as late as it can be, in stages that run unfused and then in kernels."""
    stages: list[list[Node]] = []
    readers: dict[Variable, list[tuple[int, Hashable]]] = {}
    effects = 0
    for node in reversed(graph.nodes):
        shape = shapes.get(node)
        depth = effects if node.effectful else 0
        if node.effectful and (node.result is None or any(map(is_symbolic, leaves(node.result)))):
            # Any later node may rely on what it checks, or use a symbol that it defines.
            depth = max(len(stages) - 1, 0)
        for later, its_shape in (pair for x in node.writes() for pair in readers.get(x, ())):
            depth = max(depth, later + (shape not in (None, its_shape)))
        effects = depth if node.effectful else effects
        stages += [[] for _ in range(depth + 1 - len(stages))]
        stages[depth].append(node)
        for x in node.reads():
            readers.setdefault(x, []).append((depth, shape))
    return [stage[::-1] for stage in reversed(stages)]


def _connected(shapes: Mapping[Node, Hashable], broadcast: set[Variable]) -> Iterator[list[Node]]:
    """The sets of nodes that values tie together. A broadcast operand is no tie."""
    made = {node.result for node in shapes}
    leader = {node: node for node in shapes}

    def find(node: Node) -> Node:
        while leader[node] is not node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node

    users: dict[tuple[Variable, Hashable], Node] = {}
    for node, shape in shapes.items():
        for x in (*node.reads(), node.result):
            if x in made or (x.shape and x not in broadcast):
                leader[find(node)] = find(users.setdefault((x, shape), node))
    groups: dict[Node, list[Node]] = {}
    for node in shapes:
        groups.setdefault(find(node), []).append(node)
    for group in groups.values():
        yield from (group[at : at + _MOST_PRIMS] for at in range(0, len(group), _MOST_PRIMS))


def _schedule(graph: FlatGraph, shapes: Mapping[Node, Hashable]) -> list[_Group | Node]:
    """In running order, groups of the nodes that have `shapes`, and the other nodes."""
    broadcast = {node.result for node in graph.nodes if node.op is broadcast_in_dim}
    order: list[_Group | Node] = []
    for stage in _stages(graph, shapes):
        order += [node for node in stage if node not in shapes]
        fused = {node: shapes[node] for node in stage if node in shapes}
        order += [_Group(members, []) for members in _connected(fused, broadcast)]
    needed = {x for x in graph.outputs if isinstance(x, Variable)}
    for step in reversed(order):
        if isinstance(step, _Group):
            step.results.extend(node.result for node in step.members if node.result in needed)
        needed.update(x for node in _nodes_of(step) for x in node.reads())
    return order


def _nodes_of(step: _Group | Node) -> list[Node]:
    return step.members if isinstance(step, _Group) else [step]


def _elements(x: Variable) -> float:
    return math.inf if is_symbolic(x) else math.prod(x.shape)


def _is_fusable(node: Node) -> bool:
    op = node.op
    if not (isinstance(op, Prim) and op.pointwise) or op is clone:
        return False
    is_view = op.layout and node.args[0].dtype.itemsize != node.result.dtype.itemsize
    return not is_view and _elements(node.result) >= SMALL


def _outlined(group: _Group, known: dict[Hashable, CallOp]) -> Node:
    """One node for a group. Groups that differ only in their operands share one op."""
    owner = group.results[0].owner
    operands: list[Value] = []
    inputs: list[Variable] = []
    inner: dict[int, Variable] = {}
    places: dict[int, Hashable] = {}

    def declare(x: Value) -> Variable:
        inner[id(x)] = variable = Variable(owner, (), x.dtype)
        places[id(variable)] = len(places), x.dtype.name
        return variable

    def read(x: Value) -> Value:
        if type(x) is np.ndarray and not x.ndim:
            return x
        if id(x) not in inner:
            operands.append(x)
            inputs.append(declare(x))
        return inner[id(x)]

    def keys(values: Sequence[Value]) -> Hashable:
        return tuple(places.get(id(x)) or identity(x) for x in values)

    nodes = [
        Node(n.op, tuple(map(read, n.args)), n.kwargs, declare(n.result)) for n in group.members
    ]
    outputs = [inner[id(x)] for x in group.results]
    key = keys(outputs), *[(n.op, keys((*n.args, n.result)), frozen(n.kwargs)) for n in nodes]
    if key not in known:
        known[key] = CallOp("fused", FlatGraph(inputs, nodes, outputs), pointwise=True)
    results = tuple(group.results) if len(outputs) > 1 else group.results[0]
    return Node(known[key], tuple(operands), {}, results)


def _pays(group: _Group) -> bool:
    passes = sum(node.op not in (bitcast, stop_gradient) for node in group.members)
    return passes > 1 or (passes == 1 and 2 * GRAIN <= _elements(group.results[0]) < math.inf)


def fuse(graph: FlatGraph) -> FlatGraph:
    """The graph with one op for each large run of pointwise prims, which NumPy runs in blocks."""
    # Comparing the symbolic sizes themselves would ask what they are.
    shapes = {n: tuple(map(frozen, n.result.shape)) for n in graph.nodes if _is_fusable(n)}
    if not shapes:
        return graph
    known: dict[Hashable, CallOp] = {}
    nodes: list[Node] = []
    for step in _schedule(graph, shapes):
        if isinstance(step, _Group) and _pays(step):
            nodes.append(_outlined(step, known))
        else:
            nodes += _nodes_of(step)
    return replace(graph, nodes=nodes)
