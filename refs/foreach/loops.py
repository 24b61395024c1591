"""The quick way along lists: one plan, checked once, as a generated loop of NumPy calls.

It serves plain row-major tensors of one dtype, beside numbers that are the same for all of them.
Whatever holds for the first item then holds for each, so nothing can fail halfway.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import prims
from prims import dtypes
from prims.compile.blocks import Blockwise
from prims.compile.call import CallOp
from prims.compile.emitter import Emitter
from prims.compile.passes import without_shields
from prims.core import Array, Rule
from prims.graph import Variable
from prims.memory import storage_of
from prims.values import quiet
from refs.core import Tensor, is_tensor, wrap
from refs.core.pointwise import Pointwise
from refs.core.variants import plain_arrays

#: From this many elements, an item is computed in reused buffers.
_LARGE = 2**14


def _in_blocks(op: CallOp) -> Rule:
    """`fill(*operands, out)`, where `out` may overlap an operand."""
    blockwise, last = Blockwise(op.inlined), op.inlined.nodes[-1:]
    # A ufunc alone reads each element before it writes that element.
    is_ufunc = all(isinstance(node.kernel(), np.ufunc) for node in last)

    def fill(*operands: Array, out: Array) -> None:
        if any(np.may_share_memory(x, out) and not (x is out and is_ufunc) for x in operands):
            out[...] = blockwise(*operands)
        else:
            blockwise.fill([out], operands)

    return fill


def _loop(op: CallOp, listed: tuple[bool, ...]) -> Rule:
    """`loop(*inputs, outs)`, for inputs that are each `listed` or one 0-d array for all items."""
    graph = without_shields(op.inlined)
    nodes, (output,) = graph.nodes, graph.outputs
    code = Emitter(graph.inputs)
    code.parameters.append("outs")
    varying = {x for x, is_list in zip(graph.inputs, listed, strict=True) if is_list}
    items = ", ".join(code.name(x) for x in graph.inputs if x in varying)
    # Large temporaries are better made block by block.
    in_blocks = code.call(_in_blocks(op), graph.inputs, out="out")
    body = [f"if out.size > {_LARGE}: {in_blocks}; continue"] if len(nodes) > 1 else []
    write = f"out[...] = {code.name(output)}"
    for node in nodes:
        varies = [isinstance(x, Variable) and x in varying for x in node.args]
        if node.op is not prims.where:
            call = code.kernel_call(node)
        elif varies[0]:
            call = code.call(np.where, node.args)
            if not any(varies[1:]):  # If one number is chosen throughout, it needs no array.
                any_holds = code.call(np.count_nonzero, node.args[:1])
                call += f" if {any_holds} else {code.name(node.args[2])}"
        else:
            call = "{1} if {0} else {2}".format(*map(code.name, node.args))
        if not any(varies):
            code.lines.append(f"{code.name(node.result)} = {call}")
        elif node.result is output and isinstance(node.kernel(), np.ufunc):
            write = code.kernel_call(node, out="out")
        else:
            varying.add(node.result)
            body.append(f"{code.name(node.result)} = {call}")
    code.lines.append(f"for {items}, out in zip({items}, outs):")
    code.lines += [f"    {line}" for line in (*body, write)]
    return code.define()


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
            if (arrays := plain_arrays(column, items[0][0].dtype)) is None:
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
    dtype = plan.op.graph.outputs[0].dtype
    # A `carray` is row-major and writable. An inference tensor is not to be written either.
    usable = [x for x in targets if x.flags.carray]
    storages = [found for x in usable if in_place and not (found := storage_of(x)).inference]
    if len(storages if in_place else usable) < len(targets):
        return None
    if in_place and dtype != targets[0].dtype:
        return None
    outs = targets if in_place else [np.empty(x.shape, dtype) for x in targets]
    values = zip(plan.inputs, op.values(plan, arguments), strict=True)
    listed = tuple(name in lists for name in plan.inputs)
    loop = plan.op.derived(_loop, listed)
    for storage, out in zip(storages, outs, strict=False):
        storage.write(out, out)
    quiet().run(loop, *(lists.get(name, value) for name, value in values), outs)
    return items[0] if in_place else tuple(map(wrap, outs))
