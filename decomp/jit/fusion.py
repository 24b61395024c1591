"""Deciding which prims of a graph share a kernel, and in which order everything runs."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import prims
from decomp.jit.instructions import obstacle
from decomp.jit.totals import COMBINERS
from prims import dtypes
from prims.core import Shape
from prims.graph import FlatGraph, Node, Variable

#: The most prims in one kernel, which bounds the time to compile it and its use of the stack.
MOST_PRIMS = 128


class Role(NamedTuple):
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
    roles: list[Role]


class Left(NamedTuple):
    """A node that NumPy runs, and why."""

    node: Node
    reason: str


def without_copies(graph: FlatGraph) -> FlatGraph:
    """The graph without the nodes that only pass a value on."""
    same: dict[Any, Any] = {}

    def read(x: Any) -> Any:
        return same.get(x, x) if type(x) is Variable else x

    nodes = []
    for node in graph.nodes:
        args = tuple(map(read, node.args))
        if node.op in (prims.clone, prims.stop_gradient):
            same[node.result] = args[0]
        else:
            nodes.append(replace(node, args=args))
    return replace(graph, nodes=nodes, outputs=list(map(read, graph.outputs)))


def squeezed(shape: Shape) -> Shape:
    """`shape` without its ones."""
    return tuple(size for size in shape if size != 1)


def _reduction_role(node: Node) -> Role | str:
    (x,), dims = node.args, sorted(node.kwargs["dims"])
    if dims != list(range(x.ndim - len(dims), x.ndim)):
        return "it does not reduce the last dims"
    if node.kwargs["combiner"] not in COMBINERS or x.dtype not in dtypes.REAL - dtypes.HALF:
        return f"a {node.kwargs['combiner']} of {x.dtype} has no native code"
    return Role(x.shape, len(dims), per_row=True) if dims else "it reduces nothing"


def _role(node: Node, rows: Role | None) -> Role | str:
    """The role of `node`, or why it has none. `rows` is that of an operand that is per row."""
    op, result = node.op, node.result
    if not isinstance(result, Variable) or node.effectful:
        return "it is an effect"
    if not all(math.prod(x.shape) for x in (*node.args, result)):
        return "it has no elements"
    if op is prims.reduce:
        return _reduction_role(node)
    if rows and op is prims.reshape and squeezed(result.shape) == squeezed(node.args[0].shape):
        return rows._replace(reads_rows=True)
    if rows and rows.reduced and op is prims.broadcast_in_dim and result.shape == rows.shape:
        pairs = zip(node.kwargs["dims"], node.args[0].shape, strict=True)
        if all(size == 1 or dim < result.ndim - rows.reduced for dim, size in pairs):
            return rows._replace(per_row=False, reads_rows=True)
    if getattr(op, "layout", None) and op is not prims.bitcast:
        return "it is a view"
    if not op.pointwise:
        return "it is not pointwise"
    if reason := obstacle(op, node.args[-1].dtype, result.dtype):
        return reason
    if rows:
        return rows._replace(reads_rows=True)
    return Role(result.shape) if result.shape else "it is one number"


def _roles(graph: FlatGraph) -> dict[Node, Role | str]:
    roles: dict[Node, Role | str] = {}
    per_row: dict[Variable, Role] = {}
    for node in graph.nodes:
        # Beside larger operands, a 0-d one is a mere number.
        whole = [x for x in node.reads() if x.ndim == max(arg.ndim for arg in node.args)]
        role = roles[node] = _role(node, next((per_row[x] for x in whole if x in per_row), None))
        if isinstance(role, Role) and role.per_row:
            per_row[node.result] = role
    return roles


def _passes_in_registers(maker: Role | str, reader: Role | str) -> bool:
    if isinstance(maker, str) or isinstance(reader, str) or maker.shape != reader.shape:
        return False
    if maker.per_row:  # One number for the whole tensor may also go to each element.
        return reader.reads_rows or (maker.reduced == len(maker.shape) and not reader.per_row)
    return not reader.reads_rows


def _stages(graph: FlatGraph, roles: dict[Node, Role | str]) -> list[list[Node]]:
    """The nodes, each as late as it can be, in stages that run on NumPy and then in kernels."""
    stages: list[list[Node]] = []
    readers: dict[Variable, list[tuple[int, Role | str]]] = {}
    rows: dict[tuple[int, Shape], int] = {}
    effects = 0
    for node in reversed(graph.nodes):
        role = roles[node]
        depth = effects if node.effectful else 0
        for later, reader in (pair for x in node.writes() for pair in readers.get(x, ())):
            same_stage = isinstance(role, str) or _passes_in_registers(role, reader)
            depth = max(depth, later + (not same_stage))
        if isinstance(role, Role) and role.reduced is not None:
            while rows.setdefault((depth, role.shape), role.reduced) != role.reduced:
                depth += 1
        effects = depth if node.effectful else effects
        stages += [[] for _ in range(depth + 1 - len(stages))]
        stages[depth].append(node)
        for x in node.reads():
            readers.setdefault(x, []).append((depth, role))
    return [stage[::-1] for stage in reversed(stages)]


def _connected(
    nodes: list[Node], roles: dict[Node, Any], broadcast: set[Variable]
) -> Iterator[list[Node]]:
    """The sets of `nodes` that values tie together. A broadcast operand is no tie."""
    made = {node.result for node in nodes}
    leader = {node: node for node in nodes}

    def find(node: Node) -> Node:
        while leader[node] is not node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node

    users: dict[tuple[Variable, Shape], Node] = {}
    for node in nodes:
        for x in (*node.reads(), node.result):
            if x in made or (x.shape and x not in broadcast):
                leader[find(node)] = find(users.setdefault((x, roles[node].shape), node))
    groups: dict[Node, list[Node]] = {}
    for node in nodes:
        groups.setdefault(find(node), []).append(node)
    for group in groups.values():
        yield from (group[at : at + MOST_PRIMS] for at in range(0, len(group), MOST_PRIMS))


def schedule(graph: FlatGraph) -> list[Group | Left]:
    """The kernels of a graph of prims with fixed shapes, and its other nodes, in running order."""
    roles: dict[Node, Any] = _roles(graph)
    broadcast = {node.result for node in graph.nodes if node.op is prims.broadcast_in_dim}
    order: list[Group | Left] = []
    for stage in _stages(graph, roles):
        order += [Left(node, roles[node]) for node in stage if isinstance(roles[node], str)]
        fused = [node for node in stage if isinstance(roles[node], Role)]
        for members in _connected(fused, roles, broadcast):
            order.append(Group(members, [roles[node] for node in members]))
    return order
