"""The values that a model allows each input that it uses as an index."""

import math
from collections import defaultdict
from typing import TypeAlias

import numpy as np

import prims
from decomp.graphs.graph import Graph
from decomp.lowering.lower import lower_quietly
from decomp.table import built_in, decomposition_table, registered
from prims import dtypes
from prims.core import Value
from prims.graph import FlatGraph, Node, Variable
from prims.symbolic import example_of
from prims.traits import Rounding
from prims.values import SCALAR

#: The least and the greatest value of each input that is used as an index.
Ranges: TypeAlias = dict[Variable, tuple[int, int]]


def index_ranges(graph: Graph) -> Ranges:
    """The range of each integer input on which the graph sets an upper limit."""
    # Only built-in bodies are used, since a user's rule may be the very one that is wrong.
    bodies = {op: built_in(op)[0] for op, _ in registered(decomposition_table) if op.has_body}
    limits = _Limits(lower_quietly(graph, "prims", bodies).flat)
    return {
        x: (int(limits.low[x] if limits.low[x] > -math.inf else 0), int(high))
        for x in graph.flat.inputs
        if type(x) is Variable and max(limits.low[x], 0) <= (high := limits.high[x]) < math.inf
    }


class _Limits:
    """What gathers, scatters and checks demand of each integer, followed back to the inputs."""

    def __init__(self, graph: FlatGraph) -> None:
        self.low: dict[Variable, float] = defaultdict(lambda: -math.inf)
        self.high: dict[Variable, float] = defaultdict(lambda: math.inf)
        self._numbers = {
            node.result: example_of(node.kwargs["number"])
            for node in graph.nodes
            if node.op is SCALAR
        }
        checked: set[Variable] = set()
        for node in reversed(graph.nodes):
            if node.op in (prims.gather, prims.scatter):
                self._limit(node.args[1], 0, example_of(node.args[0].shape[node.kwargs["dim"]]) - 1)
            if node.op is prims.check or not checked.isdisjoint(node.writes()):
                checked.update(x for x in node.reads() if x.dtype == dtypes.bool_)
                self._follow_comparison(node)
            elif type(node.result) is Variable and node.result.dtype in dtypes.INTEGER:
                self._follow(node, self.low[node.result], self.high[node.result])

    def _number(self, x: Value) -> float | None:
        if isinstance(x, np.ndarray):
            return None if x.ndim else x.item()
        return self._numbers.get(x)

    def _limit(self, x: Value, low: float = -math.inf, high: float = math.inf) -> None:
        if type(x) is Variable and x.dtype in dtypes.INTEGER:
            self.low[x], self.high[x] = max(self.low[x], low), min(self.high[x], high)

    def _follow_comparison(self, node: Node) -> None:
        """A comparison with a number, whose result is checked, limits its other operand."""
        if node.op in (prims.lt, prims.le):
            (a, b), gap = node.args, node.op is prims.lt
            if (number := self._number(b)) is not None:
                self._limit(a, high=number - gap)
            elif (number := self._number(a)) is not None:
                self._limit(b, low=number + gap)

    def _follow(self, node: Node, low: float, high: float) -> None:
        """Pass the limits of a node's result on to its operands."""
        op, first = node.op, node.args[0] if node.args else None
        number = self._number(node.args[1]) if len(node.args) == 2 else None
        if first is None or high == math.inf:
            return
        if op in (prims.add, prims.sub) and number is not None:
            shift = number if op is prims.sub else -number
            if high + shift >= 0:  # Or else it serves the indices that count from the end.
                self._limit(first, low + shift, high + shift)
        elif op in (prims.fmod, prims.minimum) and number is not None:
            self._limit(first, high=2 * number)  # So that it also wraps, or is clamped.
        elif op.traits.rounding is Rounding.NEVER and op is not prims.neg:
            takes_lower = op in (prims.where, prims.maximum)
            for x in node.args[:1] if op is prims.gather else node.args:
                self._limit(x, -math.inf if takes_lower else low, high)
