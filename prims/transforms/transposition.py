"""Reverse mode, derived: trace an op's jvp, which is linear in the tangent, and run it backward."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from prims import dtypes
from prims.cache import Cache, frozen
from prims.compile.call import CallOp
from prims.core import Attrs, Op, Rule, Spec, Value, bind, several, spec_of
from prims.graph import Environment, FlatGraph, Variable
from prims.ops import shapes
from prims.ops.arithmetic import add
from prims.ops.reductions import matmul
from prims.ops.shapes import broadcast_in_dim, full
from prims.prim import Prim
from prims.symbolic import same_shape
from prims.transforms.cotangents import Patch
from prims.transforms.jvp import Jvp
from prims.transforms.tracing import trace_values


class Pullback(NamedTuple):
    """How the cotangent of one operand follows from the result's."""

    #: Takes the cotangent, and a list of the operands followed by the results.
    apply: Callable[[Value, Sequence[Any]], Value | Patch]
    #: The places in that list whose data it reads. A Spec is enough for the others.
    needs: tuple[int, ...]


def unbroadcast(cotangent: Value, operand: Spec | Value) -> Value:
    """`cotangent`, summed over the dimensions along which `operand` was broadcast."""
    if same_shape(cotangent.shape, operand.shape):
        return cotangent
    dims = tuple(range(cotangent.ndim - operand.ndim, cotangent.ndim))
    assert broadcast_in_dim.transpose
    total: Value = broadcast_in_dim.transpose(cotangent, 0, operand, cotangent.shape, dims)
    return total


def _transposed(graph: FlatGraph, env: Environment, cotangent: Value) -> Value:
    """The cotangent of the first input of `graph`, in which its last output is linear."""
    seed = graph.inputs[0]
    linear, backward = {seed}, []
    for node in graph.nodes:
        if not linear.isdisjoint(node.reads()):
            linear.add(node.result)
            backward.append(node)
        elif type(node.result) is tuple or node.result not in env.values:
            env.assign(node.result, bind(node.op, env.read(node.args), node.kwargs))
    cotangents = {x: cotangent for x in graph.outputs[-1:] if isinstance(x, Variable)}
    for node in reversed(backward):
        assert isinstance(node.op, Prim) and node.op.transpose, f"{node.op} is not linear"
        args = [env.read(x) for x in node.args]
        for index, x in enumerate(node.args):
            if isinstance(x, Variable) and x in linear and node.result in cotangents:
                part = node.op.transpose(cotangents[node.result], index, *args, **node.kwargs)
                part = unbroadcast(part, x)
                cotangents[x] = add(cotangents[x], part) if x in cotangents else part
    return cotangents[seed] if seed in cotangents else full(seed.shape, 0, seed.dtype)


def _derive(op: Op, specs: tuple[Spec, ...], attrs: Attrs, index: int, which: int) -> Pullback:
    def forward(tangent: Value, *operands: Value) -> list[Value]:
        jvp = Jvp()
        duals = [jvp.pair(x, tangent if i == index else None) for i, x in enumerate(operands)]
        out = several(bind(op, duals, attrs))[which]
        return [jvp.strip(out), out.tangent if jvp.owns(out) else full(out.shape, 0, out.dtype)]

    graph = trace_values(forward, (specs[index], *specs), "fused")
    out = graph.outputs[0]
    # Most of PyTorch's ops let their result be overwritten, so by default it is computed again.
    reads_result = isinstance(out, Variable) and op.saves_output

    def backward(cotangent: Value, *values: Value) -> Value:
        env = Environment()
        env.binds_symbols = False
        env.values.update({out: values[-1]} if reads_result else {})
        env.values.update(zip(graph.inputs[1:], values, strict=False))
        return _transposed(graph, env, cotangent)

    back = trace_values(backward, (out, *specs, out), "fused")
    used, places = back.used(), (*range(len(specs)), len(specs) + which)
    read = {place: x for place, x in zip(places, back.inputs[1:], strict=True) if x in used}
    needs = tuple(read)
    back = replace(back, inputs=[back.inputs[0], *read.values()], guards=back.guards + graph.guards)
    if not op.pointwise:
        return Pullback(lambda ct, values: back.evaluate(ct, *(values[i] for i in needs))[0], needs)
    if back.outputs[0] is back.inputs[0]:
        return Pullback(lambda ct, values: unbroadcast(ct, values[index]), ())
    fused = CallOp(f"{op}.backward", back, pointwise=True)

    def apply(ct: Value, values: Sequence[Any]) -> Value:
        return unbroadcast(bind(fused, [ct, *[values[i] for i in needs]], {}), values[index])

    return Pullback(apply, needs)


def _of_call(op: CallOp, index: int) -> Pullback:
    return _derive(op, tuple(map(spec_of, op.graph.inputs)), {}, index, 0)


def _of_linear(
    op: Prim, rule: Rule, operands: Sequence[Value], attrs: Attrs, index: int
) -> Pullback:
    indices = tuple(i for i, x in enumerate(operands) if x.dtype not in dtypes.ANY_INEXACT)
    needs = (1 - index,) if op is matmul else indices
    return Pullback(lambda ct, values: rule(ct, index, *values[:-1], **attrs), needs)


_PULLBACKS: Cache[Pullback] = Cache(1024)


def _pullback(op: Op, operands: Sequence[Value], attrs: Attrs, index: int, which: int) -> Pullback:
    """The pullback of a prim or a pointwise graph, from result `which` to operand `index`."""
    if isinstance(op, CallOp):
        return op.derived(_of_call, index)
    assert isinstance(op, Prim)
    if op.pointwise and op.layout is None:
        specs = tuple(Spec((), x.dtype) for x in operands)
    elif (
        op.transpose and not op.has_coefficients and attrs.get("combiner", "sum") in ("sum", "set")
    ):
        return _of_linear(op, op.transpose, operands, attrs, index)
    else:
        specs = tuple(map(spec_of, operands))
    key = op, frozen((specs, attrs)), index, which
    return _PULLBACKS.get(key) or _PULLBACKS.put(key, _derive(op, specs, attrs, index, which))


def _of_part(dim: int, start: int, stop: int) -> Pullback:
    return Pullback(lambda ct, values: shapes.slice_along(ct, dim, start, stop), ())


def pullbacks(
    op: Op, operands: Sequence[Value], attrs: Attrs, indices: Sequence[int], which: int
) -> list[Pullback]:
    """The pullback to each of the operands at `indices`.

    `slice` and `cat` have rules of their own, which keep backward linear in the number of parts.
    """
    if op is shapes.slice:
        return [Pullback(lambda ct, values: Patch(ct, values[0], attrs), ())]
    if op is shapes.cat:
        dim = attrs["dim"]
        edges = list(itertools.accumulate((x.shape[dim] for x in operands), initial=0))
        return [_of_part(dim, edges[i], edges[i + 1]) for i in indices]
    return [_pullback(op, operands, attrs, i, which) for i in indices]
