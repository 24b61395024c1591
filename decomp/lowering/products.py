"""Keeping matrix products in half precision, where a ref has widened their operands."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

import prims
from decomp.lowering.targets import Target
from decomp.stock.products import HALVES
from prims.core import Value
from prims.dtypes import DType, float32
from prims.graph import FlatGraph, Node, Variable
from prims.traits import Rounding
from prims.transforms.tracing import trace_values
from prims.values import cast_number, quiet
from refs.core import Result
from refs.core.ref import Ref

_PICKING = (prims.clone, prims.stop_gradient, prims.where)


def with_half_products(graph: FlatGraph, target: Target, weights: Container[int]) -> FlatGraph:
    """`graph` with `matmul(a, b, dtype=float32)` for each product of two widened operands.

    That changes no value. `weights` has the ids of the constants that must keep their dtype.
    """
    widened = {node.args[0].dtype for node in graph.nodes if _widens(node)}
    for half in sorted(HALVES & widened, key=str):
        if target.has(prims.matmul, half):
            graph = _narrowed(graph, target, half, weights)
    return graph


def _widens(node: Node) -> bool:
    return node.op is prims.convert_element_type and node.result.dtype == float32


def _moves(node: Node) -> bool:
    """Whether each element of its result is one of an operand's, or padding."""
    op = node.op
    if isinstance(op, Ref):
        if not (op.is_built_in and op.result is Result.VIEW and len(node.args) == 1):
            return False
        body = trace_values(lambda x: op.apply([x], node.kwargs), node.args, "prims").nodes
        return bool(body) and all(x.op.layout and _moves(x) for x in body)
    return op.traits.rounding is Rounding.NEVER and (not op.pointwise or op in _PICKING)


def _narrowed(graph: FlatGraph, target: Target, half: DType, weights: Container[int]) -> FlatGraph:
    """Each move of widened values is also made in half precision. What is not needed is pruned."""
    halves: dict[Variable, Value] = {}
    nodes = []

    def in_half(x: Value) -> Value | None:
        """`x` with the same values, if `half` holds them. An index or a mask is as it is."""
        if x.dtype != float32:
            return x
        if not isinstance(x, np.ndarray):
            return halves.get(x) if isinstance(x, Variable) else None
        if id(x) in weights:
            return None
        narrow = quiet().run(x.astype, half)
        narrow.flags.writeable = False
        return narrow if np.array_equal(narrow.astype(float32), x) else None

    for node in graph.nodes:
        nodes.append(node)
        if _widens(node) and node.args[0].dtype == half:
            halves[node.result] = node.args[0]
        values = (node.result, *node.args)
        if not all(isinstance(x, Variable | np.ndarray) for x in values):
            continue
        if node.result.dtype != float32 or float32 not in (x.dtype for x in node.args):
            continue
        operands, padding = tuple(map(in_half, node.args)), node.kwargs.get("value", 0)
        if any(x is None for x in operands) or not isinstance(padding, int | float):
            continue
        if node.op is prims.matmul:
            nodes[-1] = replace(node, args=operands, kwargs={"dtype": float32})
        elif _moves(node) and in_half(cast_number(padding, float32)) is not None:
            result = halves[node.result] = Variable(node.result.owner, node.result.shape, half)
            moved = replace(node, args=operands, result=result)
            rounded = Node(prims.convert_element_type, (node.result,), {"dtype": half}, result)
            nodes.append(moved if target.supports(moved) else replace(rounded, origin=node.origin))
    return replace(graph, nodes=nodes).pruned()
