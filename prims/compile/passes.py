"""Rewrites of a pointwise graph of 0-d variables that leave its every value as it is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from prims import dtypes
from prims.graph import FlatGraph, Node, Variable
from prims.ops.arithmetic import (
    clone,
    convert_element_type,
    div,
    fmod,
    idiv,
    mul,
    stop_gradient,
    where,
)
from prims.prim import Prim


def _is_one(x: Any) -> bool:
    return type(x) is np.ndarray and x.dtype not in dtypes.COMPLEX and bool(x == 1)


def _shortcut(node: Node, args: Sequence[Any]) -> Any:
    """The operand or constant that a node must equal, if there is one."""
    op = node.op
    if op in (clone, stop_gradient) or (op in (mul, div) and _is_one(args[1])):
        return args[0]
    if op is convert_element_type and args[0].dtype == node.result.dtype:
        return args[0]
    if op is mul and _is_one(args[0]):
        return args[1]
    if op is where and args[1] is args[2]:
        return args[1]
    if op is where and type(args[0]) is np.ndarray:
        return args[1] if args[0] else args[2]
    if op not in (idiv, fmod) and all(type(x) is np.ndarray for x in args):
        return op.execute(args, node.kwargs)
    return None


def flatten(graph: FlatGraph) -> FlatGraph:
    """The graph in prims alone, with constants folded and each expression computed once."""
    nodes: dict[Any, Node] = {}

    def inline(inner: FlatGraph, inputs: Sequence[Any]) -> Any:
        names = dict(zip(inner.inputs, inputs, strict=True))

        def read(x: Any) -> Any:
            return names[x] if isinstance(x, Variable) else x

        for node in inner.nodes:
            args = tuple(map(read, node.args))
            if not isinstance(node.op, Prim):
                result = inline(node.op.graph, args)  # type: ignore[attr-defined]
            elif (result := _shortcut(node, args)) is None:
                operands = (x if isinstance(x, Variable) else (x.dtype, x.tobytes()) for x in args)
                key = (node.op, *operands, *node.kwargs.values())
                fresh = Variable(node.result.owner, (), node.result.dtype)
                result = nodes.setdefault(key, Node(node.op, args, node.kwargs, fresh)).result
            names[node.result] = result
        return read(inner.outputs[0])

    output = inline(graph, graph.inputs)
    return FlatGraph(graph.inputs, list(nodes.values()), [output]).pruned()


def without_guards(graph: FlatGraph) -> FlatGraph:
    """A flat graph without each `where` that only shields a branch which a later one discards.

    Such a `where` keeps NaN out of a gradient, and changes no value that is used.
    """
    # For each variable, the outcomes of conditions that hold wherever its value matters.
    facts: dict[Any, frozenset[tuple[Variable, bool]]] = {
        x: frozenset() for x in graph.outputs if isinstance(x, Variable)
    }
    nodes = []
    for node in reversed(graph.nodes):
        if node.result not in facts:
            continue
        known = frozenset() if node.op in (idiv, fmod) else facts[node.result]
        each = [known] * len(node.args)
        if node.op is where:
            chosen = [(node.args[0], outcome) in known for outcome in (True, False)]
            if any(chosen):
                node = replace(node, op=clone, args=(node.args[1 + chosen.index(True)],))
                each = [known]
            else:
                each[1:] = [known | {(node.args[0], outcome)} for outcome in (True, False)]
        for x, holding in zip(node.args, each, strict=True):
            if isinstance(x, Variable):
                facts[x] = facts.get(x, holding) & holding
        nodes.append(node)
    return flatten(replace(graph, nodes=nodes[::-1]))
