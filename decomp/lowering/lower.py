"""`lower`: rewriting a graph by rules, and then narrowing its products and its indices."""

import contextlib
import warnings
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import prims
from decomp.graphs.graph import Graph
from decomp.lowering.blocked import LoweringError, explain
from decomp.lowering.indices import with_narrow_indices
from decomp.lowering.products import with_half_products
from decomp.lowering.rewriting import Lowering, PassedOver, Rewrite, by_identity
from decomp.lowering.targets import Target
from decomp.stock.products import HALVES
from decomp.table import Decomposition, Table, as_table
from prims import dtypes
from prims.control.ops import all_nodes, with_regions
from prims.core import using
from prims.dtypes import DType
from prims.graph import FlatGraph, leaves
from prims.ops.indexing import INDEX
from prims.prim import Prim


@dataclass(frozen=True)
class History:
    """How `lower` made a graph."""

    source: Graph
    #: In order. The graphs of all have the inputs and outputs of `source`.
    rewrites: list[Rewrite]

    def passed_over(self) -> list[PassedOver]:
        """Each of the user's rules that did not serve some call, once for each reason."""
        every = (x for rewrite in self.rewrites for x in rewrite.within())
        return list(dict.fromkeys(x for rewrite in every for x in rewrite.passed_over))


HISTORIES: weakref.WeakKeyDictionary[Graph, History] = weakref.WeakKeyDictionary()


def lower(
    graph: Graph,
    supported: object = "prims",
    table: Mapping[Any, Decomposition] | None = None,
    *,
    inference: bool = False,
    index_dtype: DType | None = None,
) -> Graph:
    """`graph` in `supported` ops alone, with constants folded and nothing computed needlessly.

    Args:
        graph: what `trace` or `load_pt2` gave.
        supported: the name of a target, a collection of ops, or a dict from each op to the dtypes
            that it is supported for, or to None for all.
        table: the decompositions to try before the built-in ones; `decomposition_table` if None.
        inference: drop what only serves gradients, and take plain formulas that have a range.
        index_dtype: int32 or int16, to compute indices in. Guards and checks see that they fit.

    Raises:
        LoweringError: with every op that is blocked.

    A warning names each rule of `table` that was passed over for not ending in supported ops.
    """
    lowered = lower_quietly(graph, supported, table, inference, index_dtype)
    for rule in HISTORIES[lowered].passed_over():
        if not rule.is_harmless:
            warnings.warn(f"lower: {rule}", stacklevel=2)
    return lowered


def lower_quietly(
    graph: Graph,
    supported: object,
    table: Mapping[Any, Decomposition] | None = None,
    inference: bool = False,
    index_dtype: object = None,
) -> Graph:
    """`lower`, without its warnings."""
    if not isinstance(graph, Graph):
        raise TypeError(
            f"lower: expected a Graph, got {type(graph).__name__}. Make one with decomp.trace."
        )
    target = supported if isinstance(supported, Target) else Target(supported)
    rules, narrow = as_table(table), _narrow_dtype(index_dtype)
    try:
        return _lowered(graph, target, target, rules, inference, narrow)
    except LoweringError as error:
        # Rules may yet take products of half precision to some other op of the target.
        if prims.matmul.name in error.missing and not _has_half_matmul(target):
            with contextlib.suppress(LoweringError):
                unit = target.also([prims.matmul], *HALVES)
                unit = unit.also([prims.convert_element_type], *HALVES, dtypes.float32)
                return _lowered(graph, target, unit, rules, inference, narrow)
        raise


def _lowered(
    graph: Graph, target: Target, unit: Target, rules: Table, inference: bool, narrow: DType | None
) -> Graph:
    """Rewrite, narrow, and rewrite what is left. Products are narrowed for the target `unit`."""
    weights = by_identity(x for node in graph.flat.nodes for x in leaves(node.args))
    weights |= {id(x): x for x in graph.convention.weights.values()}
    first = Lowering(_before_narrowing(unit, narrow), rules, inference, weights)
    second = Lowering(_after_narrowing(target, narrow), rules, inference, weights)

    def narrowed(flat: FlatGraph) -> FlatGraph:
        flat = replace(flat, nodes=[with_regions(node, narrowed) for node in flat.nodes])
        flat = with_half_products(flat, unit, weights)
        return flat if narrow is None else with_narrow_indices(flat, target, narrow)

    with using(trace=None, vmaps=(), inference=False, overrides={}):
        rewrites = [first.rewrite(graph.flat)]
        flat = narrowed(rewrites[0].lowered)
        blocked = rewrites[0].blocked
        # Narrowing leaves what it could not narrow, and adds nodes of its own.
        if not all(map(second.target.supports, all_nodes(flat))):
            rewrites.append(second.rewrite(flat))
            flat = rewrites[1].lowered
            blocked = blocked + [x for x in rewrites[1].blocked if first.target.supports(x[0])]
    if blocked:
        raise explain(blocked, target)
    underivable = graph.convention.underivable or first.underivable or second.underivable
    lowered = Graph(flat, replace(graph.convention, underivable=underivable))
    HISTORIES[lowered] = History(graph, rewrites)
    return lowered


def _has_half_matmul(target: Target) -> bool:
    return any(target.has(prims.matmul, half) for half in HALVES)


def _narrow_dtype(index_dtype: object) -> DType | None:
    """The dtype to narrow indices to, or None if they stay int64."""
    dtype = dtypes.int64 if index_dtype is None else dtypes.as_dtype(index_dtype)
    if dtype not in INDEX:
        raise ValueError(f"lower: index_dtype must be one of {dtypes.listed(INDEX)}, got {dtype}.")
    return None if dtype == dtypes.int64 else dtype


def _before_narrowing(target: Target, narrow: DType | None) -> Target:
    """`target`, with the calls that narrowing may yet bring within it."""
    if _has_half_matmul(target):
        target = target.also([prims.matmul], dtypes.float32)
    for float8 in dtypes.FLOAT8 if target.has(prims.bitcast, dtypes.uint8) else ():
        target = target.also([prims.bitcast], float8)  # Bitcasts to and from float8 cancel.
    if narrow is None:
        return target
    on_indices = [op for op in target.ops if isinstance(op, Prim) and target.has(op, narrow)]
    return target.also(on_indices, dtypes.int64)


def _after_narrowing(target: Target, narrow: DType | None) -> Target:
    """`target`, with the conversions of arguments and results that are int64."""
    if narrow is None or not target.has(prims.convert_element_type, narrow):
        return target
    return target.also([prims.convert_element_type], dtypes.int64)
