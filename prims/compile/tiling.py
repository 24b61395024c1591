"""Finding the groups of large nodes in a graph whose rows, or batch entries, are independent.

Each prim's `tile` rule says which dim of each operand a dim of its result comes from. Starting at
a large node, a dim is followed back through the nodes that feed it, as far as it stays independent.
"""

import collections
import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol, cast

import numpy as np

from prims.compile.tiles import Cut, Tiled, Tiling
from prims.core import Attrs, Shape, Value, spec_of
from prims.graph import FlatGraph, Node, Variable, is_symbolic, leaves
from prims.layout import Layout, dense_strides
from prims.ops.conversions import clone, stop_gradient
from prims.ops.reductions import matmul
from prims.ops.rules import OperandDims
from prims.ops.shapes import broadcast_in_dim
from prims.prim import Prim

#: The bytes of a tile's largest value. Smaller tiles leave threads waiting for the interpreter.
TILE = 2**20
#: The fewest elements of a tile that should be adjacent in memory.
_RUN = 256
#: A product that makes fewer tiles than this is better shared among the threads of BLAS.
_FEWEST_PRODUCTS = 8
#: Beyond this many, tiles are tiled in turn, so that their small steps are shared by several.
_MOST_TILES = 16
#: How far back a group may reach, which keeps the search linear in the length of the graph.
_REACH = 256


class _Split(NamedTuple):
    """Nodes, sorted into a Tiling and those that must run before it or may run after it."""

    before: list[Node]
    tiling: Tiling
    after: list[Node]


class _Inlinable(Protocol):
    """A pointwise op that is no prim."""

    inlined: FlatGraph


def _bytes(x: Value) -> int:
    return math.prod(x.shape) * x.dtype.itemsize


def _largest(node: Node) -> int:
    return max(map(_bytes, (*node.args, node.result)))


def _may_be_view(node: Node) -> bool:
    return bool(node.op.layout) or node.op is stop_gradient


def _shares_itself_out(node: Node) -> bool:
    """Whether a node runs in blocks on threads anyway, as fused pointwise ops and BLAS do."""
    return not isinstance(node.op, Prim) or (node.op is matmul and node.result.ndim == 2)


def _has_symbols(node: Node) -> bool:
    return any(map(is_symbolic, leaves((node.args, node.kwargs, node.result))))


def _has_rule(node: Node) -> bool:
    """Whether a node has one result of a fixed shape, and an op that may be tiled."""
    op = node.op
    is_known = (op.pointwise and not op.has_body) or (isinstance(op, Prim) and op.tile is not None)
    is_plain = isinstance(node.result, Variable) and not node.effectful
    return is_known and is_plain and not _has_symbols(node)


def _operand_dims(node: Node, dim: int) -> OperandDims:
    """The dim of each operand that `dim` of the result comes from, if it is independent."""
    op = node.op
    if not _has_rule(node) or node.result.shape[dim] < 2:
        return None
    if op.pointwise and not (op.layout and node.args[0].ndim != node.result.ndim):
        # Operands broadcast, which aligns their last dims.
        aligned = [(x, dim + x.ndim - node.result.ndim) for x in node.args]
        return [d if d >= 0 and x.shape[d] > 1 else None for x, d in aligned]
    return op.tile(dim, *node.args, **node.kwargs) if isinstance(op, Prim) and op.tile else None


def _split(nodes: Sequence[Node], dim: int) -> _Split:
    """The Tiling that cuts `dim` of the last node's result."""
    before, tiling, after = split = _Split([], Tiling(), [])
    #: How the nodes so far read each variable: along a dim, or with None whole.
    reads: dict[int, set[int | None]] = {id(nodes[-1].result): {dim}}
    for node in reversed(nodes):
        asked = set().union(*(reads.get(id(x), ()) for x in node.writes()))
        if not asked and not node.effectful:
            after.append(node)
            continue
        own = asked.pop() if len(asked) == 1 else None
        if own is None or not tiling.admit(node, own, cut := _operand_dims(node, own)):
            before.append(node)
            cut = None
        pairs = zip(node.args, cut, strict=True) if cut else ((x, None) for x in node.reads())
        for x, along in pairs:
            reads.setdefault(id(x), set()).add(along)
    before.reverse()
    tiling.members = dict(reversed(tiling.members.items()))
    after[:] = _absorbing(tiling, after[::-1])
    return split


def _absorbing(tiling: Tiling, later: Sequence[Node]) -> list[Node]:
    """Admit those `later` nodes that read a large value of the tiling, and return the others."""
    others: list[Node] = []
    unready: set[Variable] = set()

    def admit(node: Node, dim: int) -> bool:
        cut = _operand_dims(node, dim)
        pairs = zip(node.args, cut or (), strict=False)
        agrees = all(tiling.dims[x] == along for x, along in pairs if tiling.makes(x))
        return agrees and tiling.admit(node, dim, cut)

    for node in later:
        is_near = any(tiling.makes(x) and _bytes(x) >= TILE for x in node.reads())
        dims = range(getattr(node.result, "ndim", 0))
        if not (is_near and unready.isdisjoint(node.reads()) and any(admit(node, d) for d in dims)):
            others.append(node)
            unready.update(node.writes())
    return others


class _Tiler:
    """Decides which tilings of a graph pay, from where its values would lie in memory."""

    def __init__(self, graph: FlatGraph, strides: Sequence[Shape] = ()) -> None:
        """An input is taken to be row-major unless its `strides` are given."""
        self._strides = dict(zip(map(id, graph.inputs), strides, strict=False))
        #: The nodes that write no memory.
        self._views: set[Node] = set()
        for node in graph.nodes:
            if _may_be_view(node) and not _has_symbols(node):
                (x,), rule = node.args, node.op.layout or (lambda _, layout: layout)
                if view := rule(spec_of(x), Layout(self._strides_of(x)), **node.kwargs):
                    self._strides[id(node.result)] = view.strides
                    self._views.add(node)

    def _strides_of(self, x: Value) -> Shape:
        return self._strides.get(id(x)) or dense_strides(x.shape)

    def _footprint(self, x: Value) -> int:
        """The bytes that `x` lies in. Broadcasts and windows show some many times."""
        span = 1 + sum((n - 1) * s for n, s in zip(x.shape, self._strides_of(x), strict=True))
        return min(_bytes(x), span * x.dtype.itemsize)

    def packed(self, graph: FlatGraph) -> FlatGraph:
        """`graph` with a copy of each view that has gaps in its rows and is read more than once.

        NumPy's loops take vector instructions only on adjacent elements.
        """
        reads = collections.Counter(x for n in graph.nodes if n.op.pointwise for x in n.reads())
        nodes = []
        for node in graph.nodes:
            x = node.result
            steps = self._strides_of(x) if node in self._views and reads[x] > 1 else ()
            if steps and all(s > 1 for s, n in zip(steps, x.shape, strict=True) if n > 1):
                view = Variable(x.owner, x.shape, x.dtype)
                nodes += [replace(node, result=view), Node(clone, (view,), {}, x)]
            else:
                nodes.append(node)
        return replace(graph, nodes=nodes)

    def _step(self, tiling: Tiling) -> int | None:
        """How many parts make a tile, or None if tiles would gain nothing."""
        stored = [node for node in tiling.members if node not in self._views]
        if len(stored) == 1 and _shares_itself_out(stored[0]):
            return None
        cut, shared = [Cut(node.result, tiling.dims[node.result]) for node in stored], 0
        for x, dim in tiling.operands():
            if dim is None or not self._strides_of(x)[dim]:
                shared += self._footprint(x)  # Each tile reads it all, as a product its weights.
            else:
                cut.append(Cut(x, dim))
        largest, dim = max(cut, key=lambda x: self._footprint(x.value))
        count = self._footprint(largest) // max(TILE, shared)
        count = min(count, math.prod(largest.shape[dim:]) // _RUN)
        if count < (_FEWEST_PRODUCTS if shared > TILE and tiling.has_products() else 2):
            return None
        return -(-tiling.parts // min(count - count % 2, _MOST_TILES))

    def _covered(self, way: tuple[_Split, int]) -> int:
        return sum(_largest(node) for node in way[0].tiling.members if node not in self._views)

    def outlined(self, nodes: Sequence[Node], needed: set[Variable]) -> list[Node] | None:
        """`nodes` with one in place of the last and its group, if that pays.

        Later nodes read the `needed` variables.
        """
        root = nodes[-1]
        if not _has_rule(root) or _may_be_view(root):
            return None
        if _largest(root) < TILE or not _bytes(root.result):
            return None
        splits = (_split(nodes, dim) for dim in range(root.result.ndim))
        ways = [(x, step) for x in splits if x.tiling.members and (step := self._step(x.tiling))]
        if not ways:
            return None
        # Of equal ways, `max` takes the first, which cuts the outermost dim.
        (before, tiling, after), step = max(ways, key=self._covered)
        # What is free or small, and needs no other member, is done once for all the tiles.
        for node in list(tiling.members):
            is_cheap = node in self._views or _largest(node) < TILE
            if is_cheap and not any(map(tiling.makes, node.args)):
                before.append(node)
                del tiling.members[node], tiling.dims[node.result]
        wanted = {x for x in tiling.dims if x in needed}.union(*(node.reads() for node in after))
        # A view that is needed later is taken again, since filling it in would make it a copy.
        for node in reversed(tiling.members):
            if _may_be_view(node) and node.result in wanted:
                after.insert(0, node)
                wanted.remove(node.result)
                wanted.update(node.reads())
        results = [node.result for node in tiling.members if node.result in wanted]
        strides = [self._strides_of(x.value) for x in tiling.operands()]
        op = Tiled(tiling, results, step, functools.partial(_prepared, strides=strides))
        return [*before, op.node(root), *after]


def tiled(graph: FlatGraph, strides: Sequence[Shape] = ()) -> FlatGraph:
    """A pruned graph with one op for each group of large nodes that is better run tile by tile.

    A tile that is still large is tiled in turn, as the rows of one head of attention are.
    """
    if all(is_symbolic(x) or _bytes(x) < 2 * TILE for x in graph.used()):
        return graph
    tiler, pending, done = _Tiler(graph, strides), list(graph.nodes), []
    needed = {x for x in graph.outputs if isinstance(x, Variable)}
    while pending:
        if nodes := tiler.outlined(pending[-_REACH:], needed):
            pending[-_REACH:] = nodes
        else:
            done.append(pending.pop())
            needed.update(done[-1].reads())
    return replace(graph, nodes=done[::-1])


def _prepared(tile: FlatGraph, strides: Sequence[Shape]) -> FlatGraph:
    """The graph of a tile as it is best run, on operands that have these strides."""
    tile = _in_prims(tiled(tile, strides))
    return _Tiler(tile, strides).packed(tile)


def _in_prims(tile: FlatGraph) -> FlatGraph:
    """A tile with the prims of its pointwise ops laid open, on operands that NumPy broadcasts."""
    nodes: list[Node] = []

    def broadcasting(node: Node, args: tuple[Value, ...], attrs: Attrs) -> Variable:
        shape = np.broadcast_shapes(*(x.shape for x in args))
        nodes.append(Node(node.op, args, attrs, Variable(owner, shape, node.result.dtype)))
        result: Variable = nodes[-1].result
        return result

    def step(node: Node, args: tuple[Value, ...], attrs: Attrs) -> object:
        if node.op is stop_gradient:
            return args[0]
        if isinstance(node.op, Prim | Tiled):
            nodes.append(replace(node, args=args))
            return node.result
        (x,) = cast(_Inlinable, node.op).inlined.evaluate(*args, step=broadcasting)
        if x.shape == (shape := node.result.shape):
            return x
        dims = tuple(range(len(shape) - x.ndim, len(shape)))
        nodes.append(Node(broadcast_in_dim, (x,), {"shape": shape, "dims": dims}, node.result))
        return node.result

    owner = tile.outputs[0].owner
    outputs = tile.evaluate(*tile.inputs, step=step)
    return FlatGraph(tile.inputs, nodes, outputs).pruned()
