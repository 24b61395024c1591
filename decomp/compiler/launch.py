"""Running one kernel on arrays: laying out its loops, and allocating its outputs."""

import math
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

import prims
from decomp.compiler.kernel import LONGEST_KEPT, Description, Step, compiled
from decomp.compiler.runtime import run_shared
from prims.cache import Cache
from prims.compile.fusion import Group
from prims.core import Array, Op, Rule, Shape, Value
from prims.dtypes import HALF
from prims.graph import Node, Variable
from prims.layout import inverse_permutation, memory_order

#: The elements in a unit of work, where a row may be cut.
_PIECE = 2**12
#: The fewest elements that are worth a second thread.
_SHARED_FROM = 2**16


class _Plan(NamedTuple):
    #: The table that Kernel describes, and its address.
    table: Array
    address: int
    units: int
    #: For each result, the function from the operands to the array for it.
    makers: Sequence[Callable[[Sequence[Array]], Array]]


class Launch(Op):
    """A group of nodes as one op with several results."""

    name = "kernel"

    def __init__(self, group: Group, has_numbers: bool) -> None:
        """If a call `has_numbers` among its arguments, any constant may differ in the next."""
        self.shape = group.placements[0].shape
        self.reduced = next((x.reduced for x in group.placements if x.reduced), 0)
        self.operands: list[Value] = []
        steps: list[Step] = []
        places: dict[Hashable, int] = {}

        def place(x: Any, per_row: bool) -> int:
            # Constants are operands, each use its own, so the code does not depend on their values.
            key = (x, per_row) if isinstance(x, Variable) else len(steps)
            if not has_numbers and _is_plain(x):
                places[key] = len(steps)
                steps.append(Step(None, (), x.dtype, per_row, number=x.item()))
            elif key not in places:
                places[key] = len(steps)
                steps.append(Step(None, (), x.dtype, per_row))
                self.operands.append(x)
            return places[key]

        per_row = {}
        for node, placement in zip(group.members, group.placements, strict=True):
            per_row[node.result] = placement.per_row
            args = tuple(place(x, placement.reads_rows or not x.ndim) for x in node.args)
            places[node.result, placement.per_row] = len(steps)
            combiner = node.kwargs["combiner"] if node.op is prims.reduce else ""
            steps.append(Step(node.op, args, node.result.dtype, placement.per_row, combiner))
        outputs = {x: places[x, per_row[x]] for x in group.results}
        self.results = tuple(outputs)
        #: For each result, the place among the arguments of an array to write it into, or None.
        self._targets: list[int | None] = [None] * len(outputs)
        self._overwritten: list[Variable] = []
        length = math.prod(self.shape[len(self.shape) - self.reduced :])
        short_rows = self.reduced > 0 and length <= LONGEST_KEPT
        self._kernel = compiled(Description(tuple(steps), tuple(outputs.values()), short_rows))
        arrays = [
            *(step for step in steps if step.is_operand),
            *(steps[i] for i in outputs.values()),
        ]
        self._per_row = [step.per_row for step in arrays]
        self._is_large = math.prod(self.shape) >= _SHARED_FROM
        self._plans: Cache[_Plan] = Cache(16)

    def write_into(self, result: int, target: Variable) -> None:
        """Have a result overwrite `target`, which the kernel reads at most element for element."""
        self._targets[result] = len(self.operands) + len(self._overwritten)
        self._overwritten.append(target)

    def node(self) -> Node:
        """The node that runs it."""
        return Node(self, (*self.operands, *self._overwritten), {}, self.results)

    def kernel_for(self, operands: Sequence[Value]) -> Rule:
        """The function that launches it."""
        return self.run

    def run(self, *operands: Array) -> list[Array]:
        """Compute the results."""
        key = tuple([x.strides for x in operands])
        plan = self._plans.get(key)
        if plan is None:
            return self._run_new(key, operands)
        _, address, units, makers = plan
        results = [make(operands) for make in makers]
        arrays = (*operands[: len(self.operands)], *results)
        if self._is_large:
            run_shared(self._kernel.address, arrays, address, units)
        else:
            self._kernel.call(arrays, address, 0, units)
        return results

    def _run_new(self, key: Hashable, operands: Sequence[Array]) -> list[Array]:
        """Plan for operands of new strides, and run."""
        order = tuple(range(len(self.shape)))
        if not self.reduced:
            order = memory_order(self.shape, [x.strides for x in operands if x.ndim])
        makers = [
            _allocator(x, order) if target is None else operator.itemgetter(target)
            for x, target in zip(self.results, self._targets, strict=True)
        ]
        arrays = [*operands[: len(self.operands)], *(make(operands) for make in makers)]
        strides = [
            self._strides(x, per_row) for x, per_row in zip(arrays, self._per_row, strict=True)
        ]
        dims = [(self.shape[dim], [of[dim] for of in strides]) for dim in order]
        split = len(dims) - self.reduced
        outer, row = _merged(dims[:split]), _merged(dims[split:])
        if len(row) > 1:  # The reduced dims do not make one run, so some operand is copied.
            return self.run(*(np.array(x, order="C") for x in operands))
        if not self.reduced:
            outer, row = outer[:-1], outer[-1:]
        length, steps = row[0] if row else (1, [0] * len(arrays))
        piece = length if self.reduced else _PIECE
        pieces = -(-length // piece)
        entries = [length, pieces, piece, len(outer), *steps]
        entries += [entry for size, each in reversed(outer) for entry in (size, *each)]
        table = np.array(entries, np.int64)
        units = pieces * math.prod(size for size, _ in outer)
        self._plans.put(key, _Plan(table, table.ctypes.data, units, makers))
        return self.run(*operands)

    def _strides(self, x: Array, per_row: bool) -> list[int]:
        """The strides of `x` along each dim of the kernel's shape."""
        if not per_row:
            return list(x.strides)
        own = [stride for size, stride in zip(x.shape, x.strides, strict=True) if size != 1]
        return [own.pop(0) if own and size != 1 else 0 for size in self.shape]


def _is_plain(x: Any) -> bool:
    """Whether `x` is a number with which LLVM can save instructions, such as a division."""
    is_single = type(x) is np.ndarray and not x.ndim and x.dtype not in HALF
    return is_single and repr(x.item()) in ("0.0", "0.5", "1.0", "2.0")


def _allocator(x: Variable, order: Shape) -> Callable[[Sequence[Array]], Array]:
    """The maker of an array for `x`, whose dims lie in memory in `order`."""
    shape, dtype = x.shape, x.dtype
    if order == tuple(sorted(order)):
        return lambda _: np.empty(shape, dtype)
    stored, back = [shape[dim] for dim in order], inverse_permutation(order)
    return lambda _: np.empty(stored, dtype).transpose(back)


def _merged(dims: Sequence[tuple[int, list[int]]]) -> list[tuple[int, list[int]]]:
    """The sizes and strides of `dims`, with neighbours that every array steps through as one."""
    merged: list[tuple[int, list[int]]] = []
    for size, strides in dims:
        if merged and merged[-1][1] == [size * stride for stride in strides] and size != 1:
            merged[-1] = merged[-1][0] * size, strides
        elif size != 1:
            merged.append((size, strides))
    return merged
