"""Running a group of nodes one tile at a time, on threads, so that its temporaries stay in cache.

How a group is cut depends only on its shapes, so results do not depend on the number of threads.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from prims.compile.buffers import BlockProgram, scratch_for
from prims.core import Array, Op, Rule, Value
from prims.graph import FlatGraph, Node, Variable
from prims.ops.reductions import matmul
from prims.ops.rules import OperandDims, replaced
from prims.threads import in_parallel, serial_blas


class Cut(NamedTuple):
    """A value, and the dim along which each tile takes a slice of it; None to take all of it."""

    value: Value
    dim: int | None


@dataclass
class Tiling:
    """Nodes that compute each slice of their results from the matching slices of their operands."""

    #: The nodes in order, each with the dim that it cuts of each of its operands.
    members: dict[Node, Sequence[int | None]] = field(default_factory=dict)
    #: The dim that is cut of each member's result.
    dims: dict[Variable, int] = field(default_factory=dict)
    #: Every dim that is cut is a multiple of this many parts, and a tile is some of them.
    parts: int = 0

    def admit(self, node: Node, dim: int, cut: OperandDims) -> bool:
        """Add a node with `dim` of its result cut, unless that would leave only one part."""
        if cut is None:
            return False
        sizes = (x.shape[d] for x, d in zip(node.args, cut, strict=True) if d is not None)
        if (parts := math.gcd(self.parts, node.result.shape[dim], *sizes)) > 1:
            self.members[node], self.dims[node.result], self.parts = cut, dim, parts
        return parts > 1

    def operands(self) -> list[Cut]:
        """What the members read from outside. A 0-d constant is part of the code."""
        cuts = (Cut(*x) for n, dims in self.members.items() for x in zip(n.args, dims, strict=True))
        outside = (x for x in cuts if x.value.ndim or isinstance(x.value, Variable))
        return [*{(id(x.value), x.dim): x for x in outside if not self.makes(x.value)}.values()]

    def makes(self, x: object) -> bool:
        """Whether `x` is the result of a member."""
        return isinstance(x, Variable) and x in self.dims

    def has_products(self) -> bool:
        """Whether BLAS does some of the work."""
        return any(node.op is matmul for node in self.members)

    def tile(self, count: int, results: Sequence[Variable]) -> FlatGraph:
        """The graph from `count` parts of the operands to as many of the `results`."""
        tiles: dict[tuple[int, int | None], Variable] = {}

        def declare(x: Value, dim: int | None) -> Variable:
            shape = x.shape
            if dim is not None:
                shape = replaced(shape, dim, shape[dim] // self.parts * count)
            return tiles.setdefault((id(x), dim), Variable(results[0].owner, shape, x.dtype))

        inputs, nodes = [declare(*x) for x in self.operands()], []
        for node, dims in self.members.items():
            args = [tiles.get((id(x), dim), x) for x, dim in zip(node.args, dims, strict=True)]
            result = declare(node.result, dim := self.dims[node.result])
            extents = {
                name: replaced(node.kwargs[name], dim, result.shape[dim])
                for name in node.kwargs.keys() & {"shape", "stops"}
            }
            nodes.append(Node(node.op, tuple(args), {**node.kwargs, **extents}, result))
        return FlatGraph(inputs, nodes, [tiles[id(x), self.dims[x]] for x in results])


class Tiled(Op):
    """A Tiling as one op, which takes `step` parts at a time. `prepare` rewrites a tile's graph."""

    name, takes_out = "tiled", True

    def __init__(
        self,
        tiling: Tiling,
        results: Sequence[Variable],
        step: int,
        prepare: Callable[[FlatGraph], FlatGraph],
    ) -> None:
        self._results, self._operands = results, tiling.operands()
        cuts = [*self._operands, *(Cut(x, tiling.dims[x]) for x in results)]
        #: For each operand and result that is cut: its place, the dims before the cut, and the
        #: length of a tile along it.
        self._slices = [
            (place, (slice(None),) * dim, x.shape[dim] // tiling.parts * step)
            for place, (x, dim) in enumerate(cuts)
            if dim is not None
        ]
        self._whole, rest = divmod(tiling.parts, step)
        counts = [step, rest] if rest else [step]
        #: The program of a whole tile, and of a shorter last one.
        self._programs = [BlockProgram(prepare(tiling.tile(n, results))) for n in counts]
        self._blas = serial_blas if tiling.has_products() else contextlib.nullcontext()

    def node(self, root: Node) -> Node:
        """The node that runs it, in the place of `root`."""
        operands = tuple(x.value for x in self._operands)
        return replace(root, op=self, args=operands, kwargs={}, result=tuple(self._results))

    def kernel_for(self, operands: Sequence[Value]) -> Rule:
        """The function that runs the tiles."""
        return self._run

    def _run(self, *operands: Array, out: Sequence[Array] = ()) -> Sequence[Array]:
        out = out or [np.empty(x.shape, x.dtype) for x in self._results]
        arrays = [*operands, *out]

        def task(tiles: Iterable[int]) -> None:
            args = arrays.copy()
            scratch_of = functools.lru_cache(1)(lambda program: scratch_for(program.scratch))
            for tile in tiles:
                program = self._programs[tile == self._whole]
                for place, lead, length in self._slices:
                    index: Any = (*lead, slice(tile * length, (tile + 1) * length))
                    args[place] = arrays[place][index]
                program.run(*args, *scratch_of(program))

        with self._blas:
            in_parallel(task, self._whole + len(self._programs) - 1)
        return out
