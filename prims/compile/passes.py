"""Rewrites of a graph that change no value: folding, merging and dropping nodes.

No law of arithmetic that rounding or NaN could break is used: `x + 0` and `x * 0` stay as they are.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from prims import dtypes
from prims.cache import frozen
from prims.core import Attrs, Value, spec_of
from prims.graph import Environment, FlatGraph, Node, Variable, leaves
from prims.layout import Layout, strides_of
from prims.ops.arithmetic import div, mul
from prims.ops.conversions import bitcast, clone, convert_element_type, stop_gradient
from prims.ops.logic import where
from prims.ops.shapes import broadcast_in_dim, cat, pad, reshape, slice, transpose
from prims.prim import Prim
from prims.symbolic import Symbolic, same_shape

#: The most elements that folding puts in a new constant.
FOLD_LIMIT = 2**12

Shortcut: TypeAlias = Callable[[Node], Value | None]


class Builder:
    """A graph under construction, with constants folded and each expression computed once.

    A node for which one of the `shortcuts` names an operand is replaced by that operand. A node
    that it `keeps` is not folded.
    """

    def __init__(self, *shortcuts: Shortcut, keeps: Callable[[Node], bool] | None = None) -> None:
        self.nodes: list[Node] = []
        self._keeps = keeps
        self._shortcuts = (*shortcuts, unchanged_operand)
        self._makers: dict[Variable, Node] = {}
        #: By call, its result and the node, which keeps alive each array whose id is in the key.
        self._results: dict[Hashable, tuple[object, Node]] = {}
        self._attribute_keys: dict[int, tuple[Hashable, Attrs]] = {}

    def inline(
        self, graph: FlatGraph, operands: Sequence[Value], origin: tuple[str, ...] = ()
    ) -> list[Any]:
        """Add the nodes of `graph`, which has this one's symbols, and return its outputs."""
        env = Environment()
        env.values.update(
            p for p in zip(graph.inputs, operands, strict=True) if type(p[0]) is Variable
        )
        env.binds_symbols = False
        return env.run(graph, lambda n, args, attrs: self.add(env.copy(n, args, attrs, origin)))

    def add(self, node: Node) -> Any:
        """Add a call unless its result is known already, and return that result."""
        if node.effectful:
            self.nodes.append(node)
            return node.result
        if isinstance(node.op, Prim):
            node = self._composed(node)
            for shortcut in self._shortcuts:
                if (same := shortcut(node)) is not None:
                    return same
        key = self._key(node)
        if key not in self._results:
            if (self._keeps and self._keeps(node)) or (result := folded(node)) is None:
                result = node.result
                self.nodes.append(node)
                if type(result) is Variable:
                    self._makers[result] = node
            self._results[key] = result, node
        return self._results[key][0]

    def _key(self, node: Node) -> Hashable:
        args = [x if type(x) is Variable else frozen(x, identity) for x in node.args]
        if not node.kwargs:
            return node.op, node.default_dtype, None, *args
        # The copies of a node share one dict of attributes.
        if id(node.kwargs) not in self._attribute_keys:
            self._attribute_keys[id(node.kwargs)] = frozen(dict(node.kwargs)), node.kwargs
        return node.op, node.default_dtype, self._attribute_keys[id(node.kwargs)][0], *args

    def _composed(self, node: Node) -> Node:
        """A reshape of a reshape as one; likewise transposes, broadcasts and float8 bitcasts."""
        op, attrs = node.op, node.kwargs
        composes = op in (reshape, transpose, broadcast_in_dim) or _reads_codes(node)
        if not composes or type(node.args[0]) is not Variable:
            return node
        inner = self._makers.get(node.args[0])
        if (
            inner is None
            or inner.op is not op
            or (op is bitcast and inner.args[0].dtype != node.result.dtype)
        ):
            return node
        if op is transpose:
            attrs = {"order": tuple(inner.kwargs["order"][dim] for dim in attrs["order"])}
        elif op is broadcast_in_dim:
            attrs = {**attrs, "dims": tuple(attrs["dims"][dim] for dim in inner.kwargs["dims"])}
        return replace(node, args=inner.args, kwargs=attrs)


def _reads_codes(node: Node) -> bool:
    """Whether it reads float8 values as the bytes that they are."""
    is_of_float8 = node.op is bitcast and node.args[0].dtype in dtypes.FLOAT8
    return is_of_float8 and node.result.dtype == dtypes.uint8


def identity(x: object) -> Hashable:
    """The key of an operand: 0-d constants are the same if they are equal."""
    return (x.dtype.name, x.tobytes()) if type(x) is np.ndarray and not x.ndim else id(x)


def unchanged_operand(node: Node) -> Value | None:
    """The operand that the result of a prim must equal, derivative and all, if there is one."""
    op, result = node.op, node.result
    args: Sequence[Value] = node.args
    if op is where and type(condition := args[0]) is np.ndarray and not condition.ndim:
        chosen = args[1 if condition else 2]
        return chosen if chosen.ndim == result.ndim else None
    if op is transpose:
        unchanged = node.kwargs["order"] == tuple(range(result.ndim))
    elif op in (convert_element_type, bitcast):
        unchanged = args[0].dtype == result.dtype
    elif op in (reshape, broadcast_in_dim, slice, pad):
        unchanged = same_shape(args[0].shape, result.shape)
    else:
        unchanged = op is cat and len(args) == 1
    return args[0] if unchanged else None


def _is_one(x: Value) -> bool:
    return type(x) is np.ndarray and not x.ndim and x.dtype not in dtypes.COMPLEX and bool(x == 1)


def copied_operand(node: Node) -> Value | None:
    """The operand of a prim that matters only to memory or to a derivative."""
    return node.args[0] if node.op in (clone, stop_gradient) else None


def same_value(node: Node) -> Value | None:
    """The operand whose value the result of a prim has, if there is one."""
    op = node.op
    args: Sequence[Value] = node.args
    if copied_operand(node) is not None or (op in (mul, div) and _is_one(args[1])):
        return args[0]
    is_moot = op is where and args[1] is args[2] and args[1].ndim == node.result.ndim
    return args[1] if is_moot or (op is mul and _is_one(args[0])) else None


def folded(node: Node) -> Any:
    """The result of a pure node of constants, if it is small or a view of them. Otherwise None."""
    if node.effectful or Variable in map(type, node.args):
        return None
    if any(isinstance(x, Variable | Symbolic) for x in leaves((node.args, node.kwargs))):
        return None
    if sum(math.prod(x.shape) for x in node.writes()) > FOLD_LIMIT and not _rearranges(node):
        return None
    try:
        result = node.op.execute(node.args, node.kwargs)
    except (RuntimeError, IndexError):  # Such as a division by zero, which is the call's to raise.
        return None
    for x in leaves(result):
        if type(x) is np.ndarray:
            x.flags.writeable = False
    return result


def _rearranges(node: Node) -> bool:
    """Whether it is a view that shows no element twice, and so is no larger than its constant."""
    op = node.op
    if op not in (reshape, transpose, slice) or not (isinstance(op, Prim) and op.layout):
        return _reads_codes(node)
    (x,) = node.args
    return op.layout(spec_of(x), Layout(strides_of(x)), **node.kwargs) is not None


def simplified(graph: FlatGraph, shortcut: Shortcut) -> FlatGraph:
    """`graph`, built again with a `shortcut`."""
    builder = Builder(shortcut)
    outputs = builder.inline(graph, graph.inputs)
    return replace(graph, nodes=builder.nodes, outputs=outputs).pruned()


def without_shields(graph: FlatGraph) -> FlatGraph:
    """`graph` without each `where` that only shields a branch which a later one discards.

    Such a `where` keeps NaN out of a gradient, and changes no value that is used.
    """
    # For each variable, the outcomes of conditions that hold wherever its value matters.
    facts: dict[Variable, frozenset[tuple[Hashable, bool]]] = {
        x: frozenset() for x in graph.outputs if isinstance(x, Variable)
    }
    nodes = []
    for node in reversed(graph.nodes):
        if not node.op.pointwise:
            facts.update(dict.fromkeys(node.reads(), frozenset()))
            nodes.append(node)
            continue
        if node.result not in facts:
            continue
        known = frozenset() if isinstance(node.op, Prim) and node.op.raises else facts[node.result]
        each = [known] * len(node.args)
        if node.op is where:
            outcomes = [(id(node.args[0]), outcome) for outcome in (True, False)]
            chosen = [x for x, o in zip(node.args[1:], outcomes, strict=True) if o in known]
            if chosen and chosen[0].ndim == node.result.ndim:
                node, each = replace(node, op=clone, args=(chosen[0],)), [known]
            else:
                each[1:] = [known | {outcome} for outcome in outcomes]
        for x, holding in zip(node.args, each, strict=True):
            if isinstance(x, Variable):
                facts[x] = facts.get(x, holding) & holding
        nodes.append(node)
    return simplified(replace(graph, nodes=nodes[::-1]), same_value)
