"""Running a pointwise graph: at once if it is small, else in cache-sized blocks on threads.

Both ways call the same NumPy loops on each element, so they agree bit for bit.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from prims.cache import Cache
from prims.compile.buffers import BlockProgram, scratch_for
from prims.compile.emitter import Emitter
from prims.compile.passes import without_shields
from prims.core import Array, Rule, Spec
from prims.graph import FlatGraph, Variable
from prims.layout import broadcast_strides, inverse_permutation, memory_order
from prims.ops.logic import where
from prims.threads import in_parallel

#: Below this many elements the cost of a call outweighs that of its temporaries.
SMALL = 2**13
#: The elements of a block. Smaller blocks leave threads waiting for the interpreter lock.
BLOCK = 2**16
#: The fewest elements that are worth a thread.
GRAIN = 2**17


def _materialise(result: Array, *operands: Array) -> Array:
    """A result that is a view, or that ignores an operand, as a new array of the full shape."""
    return np.array(np.broadcast_arrays(result, *operands)[0], order="C")


def _at_once(graph: FlatGraph, otherwise: Rule) -> Rule:
    """Straight-line code. It hands large or oddly ordered operands to `otherwise`."""
    code = Emitter(graph.inputs)
    if names := code.parameters:
        condition = f"{' + '.join(f'{x}.size' for x in names)} >= {SMALL}"
        row_major = " and ".join(f"{x}.flags.c_contiguous" for x in names)
        condition += f" or {' | '.join(f'{x}.ndim' for x in names)} > 1 and not ({row_major})"
        code.lines.append(f"if {condition}: return {code.call(otherwise, graph.inputs)}")
    sources = {x: {x} for x in graph.inputs}
    for node in graph.nodes:
        call = code.call(np.where, node.args) if node.op is where else code.kernel_call(node)
        code.lines.append(f"{code.name(node.result)} = {call}")
        sources[node.result] = set().union(*map(sources.__getitem__, node.reads()))
    whole = {
        n.result for n in graph.nodes if not n.op.layout and len(sources[n.result]) == len(names)
    }
    results = [
        f"({code.name(x)} if {code.name(x)}.ndim else {code.call(np.asarray, [x])})"
        if isinstance(x, Variable) and x in whole
        else code.call(_materialise, [x, *graph.inputs])
        for x in graph.outputs
    ]
    code.lines.append(f"return {', '.join(results)}")
    return code.define()


class Blockwise:
    """The general way to run a pointwise graph of prims."""

    def __init__(self, graph: FlatGraph) -> None:
        self.graph = graph
        #: A program for each choice of the operands that are 0-d.
        self._programs: Cache[BlockProgram] = Cache(16)

    def _program(self, operands: Sequence[Array]) -> BlockProgram:
        key = tuple(not x.ndim for x in operands)
        return self._programs.get(key) or self._programs.put(
            key, BlockProgram(self.graph, itertools.compress(self.graph.inputs, key))
        )

    def __call__(self, *operands: Array) -> Array | tuple[Array, ...]:
        shapes = {x.shape for x in operands if x.ndim}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        order = None
        if len(shape) > 1 and not all(x.flags.c_contiguous for x in operands):
            strides = [broadcast_strides(x.shape, x.strides, shape) for x in operands]
            order = memory_order(shape, strides)
            shape = tuple(shape[dim] for dim in order)
            operands = tuple(
                x[(None,) * (len(shape) - x.ndim)].transpose(order) if x.ndim else x
                for x in operands
            )
        outs = [np.empty(shape, x.dtype) for x in self.graph.outputs]
        if math.prod(shape):
            self.fill(outs, operands)
        if order is not None:
            outs = [out.transpose(inverse_permutation(order)) for out in outs]
        return tuple(outs) if len(outs) > 1 else outs[0]

    def fill(self, outs: list[Array], operands: Sequence[Array]) -> None:
        """Compute into `outs`, which are row-major and not empty."""
        program = self._program(operands)
        # A block is a run of slices along the outermost dim whose slices fit in one.
        if all(not x.ndim or (x.size == outs[0].size and x.flags.c_contiguous) for x in operands):
            arrays = [x.reshape(-1) if x.ndim else x for x in (*operands, *outs)]
        else:
            arrays = [np.broadcast_to(x, outs[0].shape) if x.ndim else x for x in operands] + outs
        shape = arrays[-1].shape
        dim = next(d for d in range(len(shape)) if math.prod(shape[d + 1 :]) <= BLOCK)
        lead, length, inner = shape[:dim], shape[dim], shape[dim + 1 :]
        pieces = -(-length // (BLOCK // math.prod(inner)))
        rows = -(-length // pieces)

        def task(blocks: Iterable[int]) -> None:
            scratch = scratch_for([Spec((rows, *inner), x.dtype) for x in program.scratch])
            for block in blocks:
                outer, piece = divmod(block, pieces)
                run = slice(piece * rows, (piece + 1) * rows)
                place: Any = (*np.unravel_index(outer, lead), run) if lead else run
                parts = [x[place] if x.ndim else x for x in arrays]
                count = len(parts[-1])
                program.run(*parts, *(scratch if count == rows else [s[:count] for s in scratch]))

        in_parallel(task, math.prod(lead) * pieces, -(-GRAIN // (rows * math.prod(inner))))


def compile_pointwise(graph: FlatGraph) -> Rule:
    """A graph of pointwise prims on 0-d variables, as a function of arrays that broadcast."""
    # Large runs keep the shields, which spare NumPy's loops their slow paths for overflow and NaN.
    return _at_once(without_shields(graph), Blockwise(graph))
