"""Splitting a graph into its forward pass and its backward pass, with residuals between them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from prims.compile.call import CallOp
from prims.core import Interpreter, using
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


def split(
    op: CallOp, tracked: Sequence[bool], new_tape: Callable[[], Interpreter]
) -> Passes | tuple[()]:
    """The two passes of `op`; `()` if its result does not depend on a `tracked` operand."""
    trace, tape = Trace("fused"), new_tape()
    with trace.recording():
        inputs = [trace.input(x) for x in op.graph.inputs]
        roots = {i: GradNode("leaf") for i, is_tracked in enumerate(tracked) if is_tracked}
        (out,) = op.open(
            [Tracked(tape, x, roots[i]) if i in roots else x for i, x in enumerate(inputs)]
        )
        if not tape.owns(out):
            return ()
        count, seed = len(trace.nodes), trace.variable(out)
        with using(grad=False):
            found = backward(tape, [(out.node, seed)], set(roots.values()), retain=False)
    parts = {i: trace.operand(found[node]) for i, node in roots.items() if node in found}
    back = FlatGraph([seed], trace.nodes[count:], list(parts.values())).pruned()
    made = {seed, *(x for node in back.nodes for x in node.writes())}
    read = [*(x for node in back.nodes for x in node.reads()), *back.outputs]
    residuals = [*dict.fromkeys(x for x in read if isinstance(x, Variable) and x not in made)]
    back = replace(back, inputs=[seed, *residuals])
    forward = FlatGraph(inputs, trace.nodes[:count], [out.primal, *residuals]).pruned()
    return Passes(CallOp(op.name, forward), CallOp(op.name, back), list(parts))
