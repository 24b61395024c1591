"""The quick way along lists: one plan, checked once, as a generated loop of NumPy calls.

It serves plain row-major tensors of one dtype, beside numbers that are the same for all of them.
Whatever holds for the first item then holds for each, so nothing can fail halfway.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import prims
from prims import dtypes
from prims.compile.blocks import BLOCK
from prims.compile.emitter import Source, kernel_of
from prims.compile.fused import Fused
from prims.compile.passes import flatten, without_guards
from prims.core import STATE, Array
from prims.graph import FlatGraph, Node, Variable
from prims.memory import storage_of
from prims.values import quiet
from refs.core import DType, Tensor, is_tensor, wrap
from refs.core.pointwise import Pointwise
from refs.core.variants import plain


def _usual_case(graph: FlatGraph) -> tuple[Sequence[Node], Any, Variable | None]:
    """Nodes, their result, and the condition under which that result is not the graph's.

    A choice between another constant and 1 rescales extreme operands. Assuming that there are none
    saves every step of the rescaling.
    """
    for node in graph.nodes:
        if node.op is prims.where and all(type(x) is np.ndarray for x in node.args[1:]):
            rare, scale, one = node.args
            if one == 1 and one.dtype.kind == "f" and scale > 0:
                nodes = [
                    replace(x, op=prims.clone, args=x.args[2:])
                    if x.op is prims.where and x.args[0] is rare
                    else x
                    for x in graph.nodes
                ]
                # One more node keeps both the condition and the result through the rewriting.
                both = Variable(node.result.owner, (), graph.outputs[0].dtype)
                nodes.append(
                    Node(prims.where, (rare, np.zeros((), both.dtype), *graph.outputs), {}, both)
                )
                *nodes, last = flatten(FlatGraph(graph.inputs, nodes, [both])).nodes
                return nodes, last.args[2], last.args[0]
    return graph.nodes, graph.outputs[0], None


@functools.lru_cache(256)
def _loop(fused: Fused, listed: tuple[bool, ...]) -> Callable[..., None]:
    """`loop(*inputs, outs)`, for inputs that are each `listed` or one 0-d array for all items."""
    graph = without_guards(flatten(fused.graph))
    nodes, output, rare = _usual_case(graph)
    source = Source(graph.inputs)
    source.parameters.append("outs")
    varying = {x for x, is_list in zip(graph.inputs, listed, strict=True) if is_list}
    items = ", ".join(source.name(x) for x in graph.inputs if x in varying)
    in_general = f"out[...] = {source.call(fused.run, graph.inputs)}; continue"
    # Large temporaries are better made block by block.
    body = [f"if out.size > {BLOCK}: {in_general}"] if len(nodes) > 1 else []
    write = f"out[...] = {source.name(output)}"
    for node in nodes:
        varies = [isinstance(x, Variable) and x in varying for x in node.args]
        kernel = np.where if node.op is prims.where else kernel_of(node)
        call = source.call(kernel, node.args, node.kwargs)
        if node.op is prims.where and not varies[0]:
            call = "{1} if {0} else {2}".format(*map(source.name, node.args))
        if not any(varies):
            source.lines.append(f"{source.name(node.result)} = {call}")
        elif node is nodes[-1] and node.result is output and isinstance(kernel, np.ufunc):
            write = source.call(kernel, node.args, extra="out=out")
        else:
            varying.add(node.result)
            body.append(f"{source.name(node.result)} = {call}")
    if rare is not None:
        body.append(f"if {source.call(np.count_nonzero, [rare])}: {in_general}")
    source.lines.append(f"for {items}, out in zip({items}, outs):")
    source.lines += [f"    {line}" for line in (*body, write)]
    return source.define()  # type: ignore[no-any-return]


def _arrays(tensors: Sequence[Tensor], dtype: DType) -> list[Array] | None:
    """The arrays of `tensors`, if they are all plain and of `dtype`."""
    grad, array = STATE.get().grad, np.ndarray
    found = [
        value
        for x in tensors
        if (type(value := x._value) is array and x._source is None)
        or (value := plain(x, grad)) is not None
        if value.dtype is dtype
    ]
    return found if len(found) == len(tensors) else None


def _are_one_number(numbers: Sequence[Any]) -> bool:
    first = numbers[0]
    if numbers.count(first) < len(numbers) or len(set(map(type, numbers))) > 1:
        return False
    has_signed_zero = not first or isinstance(first, complex)
    return not has_signed_zero or len(set(map(repr, numbers))) == 1


def _uniform_lists(names: Iterable[str], items: Sequence[Sequence[Any]]) -> dict[str, Any] | None:
    """The arrays of each column of tensors, if the columns are uniform."""
    lists, shapes = {}, None
    for name, column in zip(names, items, strict=False):
        if is_tensor(column[0]):
            if (arrays := _arrays(column, items[0][0].dtype)) is None:
                return None
            lists[name], own = arrays, [x.shape for x in arrays]
            if own != (shapes := shapes or own) and any(own):
                return None
        elif shapes is None or not _are_one_number(column):
            return None
    return lists


def run_uniform(
    op: Pointwise, items: Sequence[Sequence[Any]], options: Mapping[str, Any], in_place: bool
) -> Sequence[Tensor] | None:
    """`op` along the columns `items`; None, with nothing done, if they are not uniform."""
    lists = _uniform_lists(op.roles, items)
    if not lists or not all(type(x) in dtypes.TYPES for x in options.values()):
        return None
    first = {name: column[0] for name, column in zip(op.roles, items, strict=False)}
    arguments = op.prepared(op.defaults | first | dict(options))
    plan, targets = op.checked_plan(arguments), next(iter(lists.values()))
    # A `carray` is row-major and writable. An inference tensor is not to be written either.
    usable = [x for x in targets if x.flags.carray]
    storages = [found for x in usable if in_place and not (found := storage_of(x)).inference]
    if len(storages if in_place else usable) < len(targets):
        return None
    if in_place and plan.fused.dtype != targets[0].dtype:
        return None
    outs = targets if in_place else [np.empty(x.shape, plan.fused.dtype) for x in targets]
    values = zip(plan.inputs, op.values(plan, arguments), strict=True)
    loop = _loop(plan.fused, tuple(name in lists for name in plan.inputs))
    quiet().run(loop, *(lists.get(name, value) for name, value in values), outs)
    for storage, out in zip(storages, outs, strict=False):
        storage.write(out, out)
    return items[0] if in_place else tuple(map(wrap, outs))
