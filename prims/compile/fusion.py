"""Grouping the nodes of a graph into kernels, and deciding in which order everything runs.

A back end says where each node lies in a kernel's loops. NumPy's is here, and the JIT has its own.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from prims.cache import frozen
from prims.compile.blocks import GRAIN, SMALL
from prims.compile.call import CallOp
from prims.compile.passes import identity
from prims.core import Shape, Value
from prims.graph import FlatGraph, Node, Variable, is_symbolic, leaves
from prims.ops.conversions import bitcast, clone, stop_gradient
from prims.ops.shapes import broadcast_in_dim
from prims.prim import Prim

#: The most prims in one kernel, which bounds the time to compile it and its use of the stack.
MOST_PRIMS = 128


class Placement(NamedTuple):
    """How a node lies in a kernel over `shape`, the last `reduced` dims of which make a row."""

    shape: Shape
    #: None for a node that would fit any rows.
    reduced: int | None = None
    #: Whether its result, and whether its operands, have one number for each row.
    per_row: bool = False
    reads_rows: bool = False


class Group(NamedTuple):
    """The nodes of one kernel, in order."""

    members: list[Node]
    placements: list[Placement]
    #: The variables that it makes and that anything outside it reads.
    results: list[Variable]


class Unfused(NamedTuple):
    """A node that runs by itself, and why."""

    node: Node
    reason: str


def _passes_in_registers(maker: Placement, reader: Placement | str) -> bool:
    if isinstance(reader, str) or maker.shape != reader.shape:
        return False
    if maker.per_row:  # One number for the whole tensor may also go to each element.
        return reader.reads_rows or (maker.reduced == len(maker.shape) and not reader.per_row)
    return not reader.reads_rows


def _stages(graph: FlatGraph, places: Mapping[Node, Placement | str]) -> list[list[Node]]:
    """The nodes, each as late as it can be, in stages that run unfused and then in kernels."""
    stages: list[list[Node]] = []
    readers: dict[Variable, list[tuple[int, Placement | str]]] = {}
    rows: dict[tuple[int, Shape], int] = {}
    effects = 0
    for node in reversed(graph.nodes):
        place = places[node]
        depth = effects if node.effectful else 0
        if node.effectful and (node.result is None or any(map(is_symbolic, leaves(node.result)))):
            # Any later node may rely on what it checks, or use a symbol that it defines.
            depth = max(len(stages) - 1, 0)
        for later, reader in (pair for x in node.writes() for pair in readers.get(x, ())):
            same_stage = isinstance(place, str) or _passes_in_registers(place, reader)
            depth = max(depth, later + (not same_stage))
        if isinstance(place, Placement) and place.reduced is not None:
            while rows.setdefault((depth, place.shape), place.reduced) != place.reduced:
                depth += 1
        effects = depth if node.effectful else effects
        stages += [[] for _ in range(depth + 1 - len(stages))]
        stages[depth].append(node)
        for x in node.reads():
            readers.setdefault(x, []).append((depth, place))
    return [stage[::-1] for stage in reversed(stages)]


def _connected(places: Mapping[Node, Placement], broadcast: set[Variable]) -> Iterator[list[Node]]:
    """The sets of nodes that values tie together. A broadcast operand is no tie."""
    made = {node.result for node in places}
    leader = {node: node for node in places}

    def find(node: Node) -> Node:
        while leader[node] is not node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node

    users: dict[tuple[Variable, Shape], Node] = {}
    for node, place in places.items():
        for x in (*node.reads(), node.result):
            if x in made or (x.shape and x not in broadcast):
                leader[find(node)] = find(users.setdefault((x, place.shape), node))
    groups: dict[Node, list[Node]] = {}
    for node in places:
        groups.setdefault(find(node), []).append(node)
    for group in groups.values():
        yield from (group[at : at + MOST_PRIMS] for at in range(0, len(group), MOST_PRIMS))


def schedule(graph: FlatGraph, places: Mapping[Node, Placement | str]) -> list[Group | Unfused]:
    """The kernels and the other nodes, in running order. A node has a Placement, or a reason."""
    broadcast = {node.result for node in graph.nodes if node.op is broadcast_in_dim}
    order: list[Group | Unfused] = []
    for stage in _stages(graph, places):
        order += [Unfused(node, why) for node in stage if isinstance(why := places[node], str)]
        fused = {node: place for node in stage if isinstance(place := places[node], Placement)}
        for members in _connected(fused, broadcast):
            order.append(Group(members, [fused[node] for node in members], []))
    needed = {x for x in graph.outputs if isinstance(x, Variable)}
    for step in reversed(order):
        if isinstance(step, Group):
            step.results.extend(node.result for node in step.members if node.result in needed)
        needed.update(x for node in nodes_of(step) for x in node.reads())
    return order


def nodes_of(step: Group | Unfused) -> list[Node]:
    """The nodes that one step of a schedule runs."""
    return step.members if isinstance(step, Group) else [step.node]


def _elements(x: Variable) -> float:
    return math.inf if is_symbolic(x) else math.prod(x.shape)


def _block_placement(node: Node) -> Placement | str:
    op = node.op
    if not (isinstance(op, Prim) and op.pointwise) or op is clone:
        return "it is not pointwise"
    if op.layout and node.args[0].dtype.itemsize != node.result.dtype.itemsize:
        return "it is a view"
    if _elements(node.result) < SMALL:
        return "it is small"
    # Comparing the symbolic sizes themselves would ask what they are.
    return Placement(cast("Shape", tuple(map(frozen, node.result.shape))))


def _outlined(group: Group, known: dict[Hashable, CallOp]) -> Node:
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


def _pays(group: Group) -> bool:
    passes = sum(node.op not in (bitcast, stop_gradient) for node in group.members)
    return passes > 1 or (passes == 1 and 2 * GRAIN <= _elements(group.results[0]) < math.inf)


def fuse(graph: FlatGraph) -> FlatGraph:
    """The graph with one op for each large run of pointwise prims, which NumPy runs in blocks."""
    places = {node: _block_placement(node) for node in graph.nodes}
    if all(isinstance(place, str) for place in places.values()):
        return graph
    known: dict[Hashable, CallOp] = {}
    nodes: list[Node] = []
    for step in schedule(graph, places):
        if isinstance(step, Group) and _pays(step):
            nodes.append(_outlined(step, known))
        else:
            nodes += nodes_of(step)
    return replace(graph, nodes=nodes)
