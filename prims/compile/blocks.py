"""Running a pointwise graph: at once if it is small, else in cache-sized blocks on threads.

Both ways call the same NumPy loops on each element, so they agree bit for bit.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from prims.compile.emitter import Source, block_program, kernel_of
from prims.compile.passes import flatten, without_guards
from prims.core import Array
from prims.graph import FlatGraph
from prims.layout import broadcast_strides, inverse_permutation, memory_order
from prims.ops.arithmetic import where
from prims.threads import in_parallel

#: Below this many elements the cost of a call outweighs that of its temporaries.
SMALL = 2**13
#: The elements of a block. Smaller blocks leave threads waiting for the interpreter lock.
BLOCK = 2**16
#: The fewest elements that are worth a thread.
GRAIN = 2**17


def _materialise(result: Any, *operands: Array) -> Array:
    """A result that is a view, or that ignores an operand, as a new array of the full shape."""
    return np.array(np.broadcast_arrays(result, *operands)[0])


def _at_once(graph: FlatGraph, otherwise: Callable[..., Array]) -> Callable[..., Array]:
    """Straight-line code. It hands large or oddly ordered operands to `otherwise`."""
    source = Source(graph.inputs)
    names = source.parameters
    if names:
        condition = f"{' + '.join(f'{x}.size' for x in names)} >= {SMALL}"
        if len(names) > 1:
            row_major = " and ".join(f"{x}.flags.c_contiguous" for x in names)
            condition += f" or {' + '.join(f'{x}.ndim' for x in names)} > 2 and not ({row_major})"
        source.lines.append(f"if {condition}: return {source.call(otherwise, graph.inputs)}")
    for node in graph.nodes:
        kernel = np.where if node.op is where else kernel_of(node)
        call = source.call(kernel, node.args, node.kwargs)
        source.lines.append(f"{source.name(node.result)} = {call}")
    is_new = graph.nodes and not getattr(graph.nodes[-1].op, "layout", None)
    if is_new and graph.used().issuperset(graph.inputs):
        result = source.name(graph.outputs[0])
        scalar = source.call(np.asarray, graph.outputs)
        source.lines.append(f"return {result} if {result}.ndim else {scalar}")
    else:
        source.lines.append(f"return {source.call(_materialise, [*graph.outputs, *graph.inputs])}")
    return source.define()  # type: ignore[no-any-return]


class _Blocked:
    """The general way to run a flat pointwise graph."""

    def __init__(self, graph: FlatGraph) -> None:
        self.graph = graph

    @functools.cached_property
    def _program(self) -> tuple[Callable[..., None], list[Any]]:
        return block_program(self.graph)

    def __call__(self, *operands: Array) -> Array:
        shape = np.broadcast(*operands).shape
        order = None
        if len(shape) > 1 and not all(x.flags.c_contiguous for x in operands):
            strides = [broadcast_strides(x.shape, x.strides, shape) for x in operands]
            order = memory_order(shape, strides)
            shape = tuple(shape[dim] for dim in order)
            operands = tuple(
                x[(None,) * (len(shape) - x.ndim)].transpose(order) if x.ndim else x
                for x in operands
            )
        out = np.empty(shape, self.graph.outputs[0].dtype)
        if math.prod(shape):
            self._fill(out, operands)
        return out if order is None else out.transpose(inverse_permutation(order))

    def _fill(self, out: Array, operands: tuple[Array, ...]) -> None:
        plan, scratch_dtypes = self._program
        # A block is a run of slices along the outermost dim whose slices fit in one.
        if all(not x.ndim or (x.size == out.size and x.flags.c_contiguous) for x in operands):
            out, *arrays = (x.reshape(-1) if x.ndim else x for x in (out, *operands))
        else:
            arrays = [np.broadcast_to(x, out.shape) if x.ndim else x for x in operands]
        dim = next(d for d in range(out.ndim) if math.prod(out.shape[d + 1 :]) <= BLOCK)
        lead, length, inner = out.shape[:dim], out.shape[dim], out.shape[dim + 1 :]
        pieces = -(-length // (BLOCK // math.prod(inner)))
        rows = -(-length // pieces)

        def task(first: int, last: int) -> None:
            scratch = [np.empty((rows, *inner), dtype) for dtype in scratch_dtypes]
            for block in range(first, last):
                outer, piece = divmod(block, pieces)
                place: Any = slice(piece * rows, (piece + 1) * rows)
                place = (*np.unravel_index(outer, lead), place) if lead else place
                target = out[place]
                buffers = scratch if len(target) == rows else [s[: len(target)] for s in scratch]
                plan(*[x[place] if x.ndim else x for x in arrays], target, *buffers)

        in_parallel(task, math.prod(lead) * pieces, -(-GRAIN // (rows * math.prod(inner))))


def compile_pointwise(graph: FlatGraph) -> Callable[..., Array]:
    """A pointwise graph of 0-d variables as a function of arrays that broadcast."""
    flat = flatten(graph)
    # Large runs keep the guards, which spare NumPy's loops their slow paths for overflow and NaN.
    return _at_once(without_guards(flat), _Blocked(flat))
