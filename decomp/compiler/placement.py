"""Which prims have native code, and how each lies in the loops of a kernel."""

import math

import prims
from decomp.compiler.instructions import obstacle
from decomp.compiler.totals import COMBINERS
from prims import dtypes
from prims.compile.fusion import Placement
from prims.core import Shape
from prims.graph import FlatGraph, Node, Variable


def squeezed(shape: Shape) -> Shape:
    """`shape` without its ones."""
    return tuple(size for size in shape if size != 1)


def _reduction_placement(node: Node) -> Placement | str:
    (x,), dims = node.args, sorted(node.kwargs["dims"])
    if dims != list(range(x.ndim - len(dims), x.ndim)):
        return "it does not reduce the last dims"
    if node.kwargs["combiner"] not in COMBINERS or x.dtype not in dtypes.REAL - dtypes.HALF:
        return f"a {node.kwargs['combiner']} of {x.dtype} has no native code"
    return Placement(x.shape, len(dims), per_row=True) if dims else "it reduces nothing"


def _placement(node: Node, rows: Placement | None) -> Placement | str:
    """The placement of `node`, or why it has none. `rows` is that of an operand that is per row."""
    op, result = node.op, node.result
    if not isinstance(result, Variable) or node.effectful:
        return "it is an effect"
    if not all(math.prod(x.shape) for x in (*node.args, result)):
        return "it has no elements"
    if op is prims.reduce:
        return _reduction_placement(node)
    if rows and op is prims.reshape and squeezed(result.shape) == squeezed(node.args[0].shape):
        return rows._replace(reads_rows=True)
    if rows and rows.reduced and op is prims.broadcast_in_dim and result.shape == rows.shape:
        pairs = zip(node.kwargs["dims"], node.args[0].shape, strict=True)
        if all(size == 1 or dim < result.ndim - rows.reduced for dim, size in pairs):
            return rows._replace(per_row=False, reads_rows=True)
    if op.layout and op is not prims.bitcast:
        return "it is a view"
    if not op.pointwise:
        return "it is not pointwise"
    if reason := obstacle(op, node.args[-1].dtype, result.dtype):
        return reason
    if rows:
        return rows._replace(reads_rows=True)
    return Placement(result.shape) if result.shape else "it is one number"


def placements(graph: FlatGraph) -> dict[Node, Placement | str]:
    """For each node of a graph of prims with fixed shapes, its Placement or why it has none."""
    places: dict[Node, Placement | str] = {}
    per_row: dict[Variable, Placement] = {}
    for node in graph.nodes:
        # Beside larger operands, a 0-d one is a mere number.
        whole = [x for x in node.reads() if x.ndim == max(arg.ndim for arg in node.args)]
        placement = places[node] = _placement(
            node, next((per_row[x] for x in whole if x in per_row), None)
        )
        if isinstance(placement, Placement) and placement.per_row:
            per_row[node.result] = placement
    return places
