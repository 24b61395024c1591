"""Consecutive jobs as one op, and the memory in which they pass values to each other."""

import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from decomp.compiler.blas import ProductJob
from decomp.compiler.loops import NestJob
from decomp.compiler.memory import CACHE_LINE
from decomp.compiler.placement import Placement
from decomp.compiler.runtime import Queue, Task, side_by_side
from prims.core import Array, Op, Rule, Shape, Value
from prims.graph import Node, Variable
from prims.kernels.shapes import restride
from prims.layout import inverse_permutation
from prims.threads import serial_blas

Job: TypeAlias = NestJob | ProductJob


class _Arena:
    """Offsets in one block of memory. Each new buffer takes the first gap that holds it."""

    def __init__(self) -> None:
        self.size = 0
        self.offsets: dict[int, int] = {}
        #: By id, the span of each value that is still needed.
        self.live: dict[int, tuple[int, int]] = {}

    def add(self, x: Value) -> None:
        size, offset = -(-math.prod(x.shape) * x.dtype.itemsize // CACHE_LINE) * CACHE_LINE, 0
        for start, stop in sorted(self.live.values()):
            if start - offset >= size:
                break
            offset = stop
        self.offsets[id(x)], self.live[id(x)] = offset, (offset, offset + size)
        self.size = max(self.size, offset + size)

    def hand_over(self, old: Value, new: Value) -> None:
        self.offsets[id(new)], self.live[id(new)] = self.offsets[id(old)], self.live.pop(id(old))


def _arena(jobs: Sequence[Job], outside: Collection[int]) -> _Arena:
    """The places of the results of `jobs` whose ids are not among those that lie `outside`."""
    arena = _Arena()
    last_use = {id(x): job for job in jobs for x in (*job.writes, *job.reads)}
    for job in jobs:
        dying = [x for x in job.reads if last_use[id(x)] is job]
        for x in (x for x in job.writes if id(x) not in outside and id(x) not in arena.offsets):
            # An operand that dies here is already in the cache.
            spare = (a for a in dying if id(a) in arena.live and job.may_overwrite(x, a))
            if (old := next(spare, None)) is None:
                arena.add(x)
            else:
                arena.hand_over(old, x)
        for x in (*job.reads, *job.writes):
            if last_use[id(x)] is job:
                arena.live.pop(id(x), None)
    return arena


def _independent(
    jobs: Sequence[Job], locate: Callable[[Value], tuple[int, int]]
) -> Iterator[list[Job]]:
    """`jobs` in runs of one kernel, in which none writes to an array that another uses."""
    run: list[Job] = []
    used: set[int] = set()
    written: set[int] = set()
    for job in jobs:
        reads, writes = ({locate(x)[0] for x in values} for values in (job.reads, job.writes))
        if run and (job.kernel is not run[0].kernel or writes & used or reads & written):
            yield run
            run, used, written = [], set(), set()
        run.append(job)
        used |= reads | writes
        written |= writes
    yield run


def _aligned(size: int) -> Array:
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :]


def _allocator(x: Value, strides: Shape) -> Callable[[], Array]:
    """The maker of an array like `x`, with `strides` that leave no gaps."""
    order = sorted(range(x.ndim), key=lambda dim: (-strides[dim], x.shape[dim] == 1))
    if order == sorted(order):
        return functools.partial(np.empty, x.shape, x.dtype)
    stored, back = [x.shape[dim] for dim in order], inverse_permutation(order)
    return lambda: np.empty(stored, x.dtype).transpose(back)


def _with_strides(x: Array, strides: Shape) -> Array:
    """`x`, or a copy if its elements lie otherwise than `strides` say, which leave no gaps."""
    if all(size == 1 or a == b for size, a, b in zip(x.shape, x.strides, strides, strict=True)):
        return x
    copy = restride(np.empty(x.size, x.dtype), x.shape, strides)
    copy[...] = x
    return copy


class Launch(Op):
    """Jobs that run in one native call."""

    name = "launch"

    def __init__(
        self,
        jobs: Sequence[Job],
        places: Placement,
        needed: Collection[Variable],
        targets: Mapping[Variable, Variable],
        from_numpy: Collection[Variable],
    ) -> None:
        """
        Args:
            jobs: in running order.
            places: the strides of every value.
            needed: the values that later steps read. Any other that a job writes is a temporary.
            targets: for some results, an array to write them over.
            from_numpy: the values whose strides NumPy chooses.
        """
        made = {id(x) for job in jobs for x in job.writes}
        read = [*(x for job in jobs for x in job.reads), *targets.values()]
        self._operands = list({id(x): x for x in read if id(x) not in made}.values())
        written = dict.fromkeys(x for job in jobs for x in job.writes)
        self._results = [x for x in written if x in needed and x not in targets]
        positions = {id(x): k for k, x in enumerate((*self._operands, *self._results))}
        count = len(positions)
        positions |= {id(new): positions[id(old)] for new, old in targets.items()}
        arena = _arena(jobs, positions)

        def locate(x: Value) -> tuple[int, int]:
            return (positions[id(x)], 0) if id(x) in positions else (count, arena.offsets[id(x)])

        def task(job: Job) -> Task:
            return Task(job.kernel, np.array(job.table(locate), np.int64), job.units, job.work)

        self._queue = Queue([side_by_side([*map(task, run)]) for run in _independent(jobs, locate)])
        self._allocators = [_allocator(x, places[x].strides) for x in self._results]
        self._scratch = arena.size
        self._unsure = [
            (k, places[x].strides)
            for k, x in enumerate(self._operands)
            if isinstance(x, Variable) and x in from_numpy
        ]
        self._uses_blas = any(job.uses_blas for job in jobs)

    def node(self) -> Node:
        """The node that runs it."""
        return Node(self, tuple(self._operands), {}, tuple(self._results))

    def kernel_for(self, operands: Sequence[Value]) -> Rule:
        """The function that launches it."""
        return self.run

    def run(self, *operands: Array) -> list[Array]:
        """Compute the results."""
        results = [allocate() for allocate in self._allocators]
        arrays = [*operands, *results]
        if self._scratch:
            arrays.append(_aligned(self._scratch))
        for k, strides in self._unsure:
            if arrays[k].strides != strides:
                arrays[k] = _with_strides(arrays[k], strides)
        if self._uses_blas:
            with serial_blas:
                self._queue.run(tuple(arrays))
        else:
            self._queue.run(tuple(arrays))
        return results
