"""Recording a Composite on a tape as one node: its forward and backward passes are traced once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from prims.compile.composite import Composite
from prims.core import CALLER, Value, bind, innermost, using
from prims.graph import FlatGraph, Variable
from prims.ops.shapes import full
from prims.transforms.backward import backward
from prims.transforms.tape import Deferred, GradNode, Saved, Tape, Tracked
from prims.transforms.tracing import Trace


def _split(op: Composite, tracked: Sequence[bool]) -> tuple[Composite, Composite] | tuple[()]:
    """From operands to the result and residuals, and from a cotangent and those to cotangents.

    Neither, if the result does not depend on a `tracked` operand.
    """
    trace, tape = Trace("fused"), Tape()
    with trace.recording():
        pairs = zip(map(trace.input, op.graph.inputs), tracked, strict=True)
        operands: list[Any] = [Tracked(tape, x, GradNode("leaf")) if t else x for x, t in pairs]
        (out,) = op.open(operands)
        if not tape.owns(out):
            return ()
        count, seed = len(trace.nodes), trace.variable(out)
        inputs = [x for x in operands if tape.owns(x)]
        with using(grad=False):
            found = backward(tape, [(out.node, seed)], {x.node for x in inputs}, retain=False)
        parts = [found[x.node] if x.node in found else full(x.shape, 0, x.dtype) for x in inputs]
    back = FlatGraph([seed], trace.nodes[count:], list(map(trace.operand, parts))).pruned()
    made = {seed, *(x for node in back.nodes for x in node.writes())}
    read = [*(x for node in back.nodes for x in node.reads()), *back.outputs]
    residuals = [*dict.fromkeys(x for x in read if isinstance(x, Variable) and x not in made)]
    back = replace(back, inputs=[seed, *residuals])
    forward = FlatGraph(trace.inputs, trace.nodes[:count], [out.primal, *residuals]).pruned()
    return Composite(op.name, forward), Composite(op.name, back)


def apply(op: Composite, operands: Sequence[Any]) -> Any:
    """The one result of `op`."""
    tape = innermost(operands)
    if not isinstance(tape, Tape):
        return bind(op, operands, {})[0]
    primals, tracked = [tape.strip(x) for x in operands], tuple(map(tape.owns, operands))
    if not (halves := tape.is_recording() and op.variant(_split, tracked)):
        return apply(op, primals)
    forward, back = halves
    out, *residuals = bind(forward, primals, {})
    name, count = CALLER.get() or op.name, len(residuals)

    def pull(cotangent: Value, saved: list[Any], wanted: Sequence[bool]) -> list[Any]:
        known = saved[:count]
        if count and not tape.finished and tape.is_recording():
            # For a higher derivative, the residuals need a history of their own.
            known = forward.open([x.checked(name) for x in saved[count:]])[1:]
        parts = bind(back, [cotangent, *known], {})
        return [part if want else None for part, want in zip(parts, wanted, strict=True)]

    saved = [Saved(x, name, is_result=x is out) for x in residuals]
    saved += [Deferred(x) for x in operands if count]
    return Tracked(
        tape, out, GradNode(name, [x.node for x in operands if tape.owns(x)], pull, saved)
    )
