"""Splitting a graph into its forward pass and its backward pass, with residuals between them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from prims.compile.call import CallOp
from prims.core import Interpreter, Spec, Value, using
from prims.graph import FlatGraph, Variable
from prims.transforms.backward import backward
from prims.transforms.history import GradNode, Tracked
from prims.transforms.tracing import Trace


class Passes(NamedTuple):
    """The two passes of an op with one result."""

    #: From the operands to the result and the residuals.
    forward: CallOp
    #: From the result's cotangent and the residuals to the cotangents of the `reached` operands.
    back: CallOp
    reached: list[int]


class BackwardPass(NamedTuple):
    """The backward pass of one output of a graph."""

    #: From that output's cotangent and its residuals to the cotangents of the `reached` inputs.
    graph: FlatGraph
    reached: list[int]


def passes(
    graph: FlatGraph,
    inputs: Sequence[Spec | Value],
    tracked: Sequence[bool],
    new_tape: Callable[[], Interpreter],
) -> tuple[FlatGraph, list[BackwardPass | None]]:
    """The forward pass, and a backward pass for each output that depends on a `tracked` input.

    The forward pass is not pruned, and its nodes make the residuals: the other inputs of the rest.
    """
    trace, tape = Trace("fused"), new_tape()
    backs: list[BackwardPass | None] = []
    with trace.recording():
        variables = [trace.input(x) for x in inputs]
        roots = {i: GradNode("leaf") for i, is_tracked in enumerate(tracked) if is_tracked}
        outputs = graph.evaluate(
            *(Tracked(tape, x, roots[i]) if i in roots else x for i, x in enumerate(variables))
        )
        results = [trace.operand(tape.strip(x)) for x in outputs]
        forward = FlatGraph(variables, trace.nodes, results, list(trace.guards.values()))
        for out in outputs:
            if not tape.owns(out):
                backs.append(None)
                continue
            trace.nodes, seed = [], trace.variable(out)
            with using(grad=False):
                found = backward(tape, [(out.node, seed)], set(roots.values()), retain=True)
            parts = {i: trace.operand(found[node]) for i, node in roots.items() if node in found}
            back = FlatGraph([seed], trace.nodes, list(parts.values())).pruned()
            made = {seed, *(x for node in back.nodes for x in node.writes())}
            read = [*(x for node in back.nodes for x in node.reads()), *back.outputs]
            residuals = dict.fromkeys(x for x in read if isinstance(x, Variable) and x not in made)
            backs.append(BackwardPass(replace(back, inputs=[seed, *residuals]), list(parts)))
    return forward, backs


def split(
    op: CallOp, tracked: Sequence[bool], new_tape: Callable[[], Interpreter]
) -> Passes | tuple[()]:
    """The two passes of `op`; `()` if its result does not depend on a `tracked` operand."""
    forward, (back,) = passes(op.graph, op.graph.inputs, tracked, new_tape)
    if back is None:
        return ()
    forward = FlatGraph(forward.inputs, forward.nodes, [*forward.outputs, *back.graph.inputs[1:]])
    return Passes(CallOp(op.name, forward.pruned()), CallOp(op.name, back.graph), back.reached)
