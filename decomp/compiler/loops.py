"""From a nest to a job: ordering and merging its loops, choosing the lanes, and cutting tiles."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

import prims
from decomp.compiler.description import (
    LONGEST_KEPT,
    Apply,
    Cursor,
    Description,
    Dim,
    Load,
    Number,
    Position,
    Reduce,
    Schedule,
    Step,
    operands,
)
from decomp.compiler.indices import Affine, Loop, dot
from decomp.compiler.kernel import compiled
from decomp.compiler.memory import CACHE_LINE
from decomp.compiler.native import has_avx512
from decomp.compiler.nests import Nest, NestTerm
from decomp.compiler.placement import Placement
from decomp.compiler.totals import RUN
from prims.core import Array, Value
from prims.dtypes import HALF
from prims.graph import Variable

#: The fewest lanes of a vector.
_NARROW = 16
#: The elements in a unit of work.
_UNIT = 2**12
#: The lanes of a tile in which some array is read across its rows, so that those stay in cache.
_TRANSPOSED_TILE = 64
#: The fewest elements that are worth a second thread.
_SHARED_FROM = 2**15
#: As so many arithmetic instructions: a scattered access, and combining the lanes of a vector.
_SCATTERED_COST, _ACROSS_COST = 24, 12


class _Access(NamedTuple):
    """What a cursor follows: an address in `base`, or without one a position."""

    base: Value | None
    at: Affine
    itemsize: int


def _read_by(term: NestTerm) -> Sequence[NestTerm]:
    return term.args if term.op else [x for x in (term.mask, term.shift) if x]


def _in_order(roots: Sequence[NestTerm]) -> Iterator[NestTerm]:
    """The terms that `roots` need, each after those that it reads."""
    pending, done = list(reversed(roots)), set()
    while pending:
        if missing := [x for x in _read_by(pending[-1]) if x not in done]:
            pending += reversed(missing)
        elif (term := pending.pop()) not in done:
            done.add(term)
            yield term


def _is_plain(x: Array) -> bool:
    """Whether `x` is a number with which LLVM can save instructions, such as a division."""
    return x.dtype not in HALF and repr(x.item()) in ("0", "0.0", "0.5", "1.0", "2.0")


def _width(length: int) -> int:
    """The lanes for a loop. LLVM splits them over several registers, whose work then overlaps."""
    if length >= 16 * _NARROW and has_avx512():
        return 4 * _NARROW
    return 2 * _NARROW if length > _NARROW else _NARROW


def _merged(dims: Sequence[Dim]) -> list[Dim]:
    """`dims` from the greatest strides down, with neighbours that all step through as one."""
    merged: list[Dim] = []
    for size, strides in sorted(dims, key=lambda dim: -sum(map(abs, dim.strides))):
        if merged and merged[-1].strides == [size * stride for stride in strides]:
            size *= merged.pop().size
        merged.append(Dim(size, strides))
    return merged


class NestJob:
    """A nest as a compiled kernel, and the plan that it runs by."""

    uses_blas = False

    def __init__(self, nest: Nest, places: Placement, has_numbers: bool) -> None:
        """If a call `has_numbers` among its arguments, any constant may differ in the next."""
        self._places, self._has_numbers = places, has_numbers
        self._steps: list[Step] = []
        self._numbers: list[int] = []
        self._accesses: list[_Access] = []
        self._known: dict[Hashable, int] = {}
        self._step_of: dict[NestTerm, int] = {}
        for term in _in_order([store.term for store in reversed(nest.stores)]):
            self._step_of[term] = self._translated(term)
        self._stores = tuple(
            (self._step_of[term], self._cursor(base, at, base.dtype.itemsize))
            for term, base, at, _ in reversed(nest.stores)
        )
        self.writes = [store.base for store in reversed(nest.stores)]
        self._parts = {store.base for store in nest.stores if store.is_part}
        self.reads = [x.base for x in self._accesses[: -len(self.writes)] if x.base is not None]
        self._lay_out(self._dims(nest.outer), self._dims(nest.inner))

    def table(self, locate: Callable[[Value], tuple[int, int]]) -> list[int]:
        """The kernel's table, given the array in which each base lies and its offset there."""
        starts = []
        for base, at, _ in self._accesses:
            array, offset = (0, 0) if base is None else locate(base)
            starts.append((array, offset + at.offset))
        return self._plan.table(starts)

    def may_overwrite(self, result: Variable, operand: Value) -> bool:
        """Whether it reads each element of `operand` only where it writes that of `result`."""
        if result in self._parts:
            return False
        shifted = {x.cursor for x in self._steps if isinstance(x, Load) and x.shift is not None}
        places = {
            None if cursor in shifted else (at.key(), itemsize)
            for cursor, (base, at, itemsize) in enumerate(self._accesses)
            if base is result or base is operand
        }
        return len(places) == 1 and math.prod(result.shape) <= math.prod(operand.shape)

    def _translated(self, term: NestTerm) -> int:
        """The position of the step for `term`, which is added unless an equal one is there."""
        dtype, source = term.dtype, term.source
        args = tuple(self._step_of[x] for x in term.args)
        step: Step
        if term.op is prims.clone:
            return args[0]
        if term.op is prims.iota:
            step = Position(dtype, self._cursor(None, term.index[0], 1))
        elif term.op is prims.reduce:
            step = Reduce(dtype, term.combiner, *args)
        elif term.op:
            step = Apply(dtype, term.op, args)
        elif isinstance(source, np.ndarray) and not source.ndim:
            return self._number(source)
        else:
            assert source is not None
            base, strides, offset = self._places[source]
            cursor = self._cursor(base, dot(term.index, strides, offset), dtype.itemsize)
            mask, shift = (self._step_of[x] if x else None for x in (term.mask, term.shift))
            dims = zip(term.index, source.shape, strides, strict=True)
            if shift is None and all(at.is_within(size) or not n for at, size, n in dims):
                mask = None  # It leaves the bounds only along dims that are broadcast.
            step = Load(dtype, cursor, mask, shift)
        if self._known.setdefault(step, len(self._steps)) == len(self._steps):
            self._steps.append(step)
        return self._known[step]

    def _number(self, x: Array) -> int:
        """Each use of a constant is its own step, so the code does not depend on which agree."""
        if _is_plain(x) and not self._has_numbers:
            self._steps.append(Number(x.dtype, x.item()))
        else:
            self._steps.append(Number(x.dtype, None))
            self._numbers += np.frombuffer(x.tobytes().ljust(8, b"\0"), np.int64).tolist()
        return len(self._steps) - 1

    def _cursor(self, base: Value | None, at: Affine, itemsize: int) -> int:
        cursor = self._known.setdefault((id(base), at.key()), len(self._accesses))
        if cursor == len(self._accesses):
            self._accesses.append(_Access(base, at, itemsize))
        return cursor

    def _dims(self, loops: Sequence[Loop]) -> list[Dim]:
        steps = [access.at.steps() for access in self._accesses]
        return _merged([Dim(loop.size, [each.get(loop, 0) for each in steps]) for loop in loops])

    def _lane_steps(self, lanes: Dim) -> list[int | None]:
        pairs = zip(self._accesses, lanes.strides, strict=True)
        quotients = (divmod(stride, x.itemsize) for x, stride in pairs)
        return [n if -1 <= n <= 2 and not rest else None for n, rest in quotients]

    def _cost(self, lanes: Dim, inner: Sequence[Dim]) -> float:
        """About how many instructions a row takes if the lanes lie along `lanes`."""
        length = math.prod(dim.size for dim in inner)
        share = -(-lanes.size // _NARROW) / lanes.size
        in_row = any(lanes is dim for dim in inner)
        cost = 0.0
        is_inner: list[bool] = []
        for step in self._steps:
            is_inner.append(
                not isinstance(step, Reduce) and any(is_inner[i] for i in operands(step))
            )
            if isinstance(step, Load | Position):
                is_inner[-1] |= any(dim.strides[step.cursor] for dim in inner)
            cost += length * share if is_inner[-1] else 1 if in_row else share
            cost += _ACROSS_COST * (in_row and isinstance(step, Reduce))
        stored = {cursor for _, cursor in self._stores}
        for cursor, n in enumerate(self._lane_steps(lanes)):
            if self._accesses[cursor].base is not None and n not in (0, 1):
                price = (2 if n else _SCATTERED_COST) * (1 + (cursor in stored))
                cost += price * share * (length if any(d.strides[cursor] for d in inner) else 1)
        return cost

    def _lay_out(self, outer: list[Dim], inner: list[Dim]) -> None:
        """Move the cheapest loop for the lanes to the end of its list, and compile."""
        once = Dim(1, [0] * len(self._accesses))
        candidates = [*reversed(inner), *reversed(outer)] or [once]
        lanes = min(candidates, key=lambda dim: self._cost(dim, inner))
        in_row = any(lanes is dim for dim in inner)
        if in_row:
            inner = [*(dim for dim in inner if dim is not lanes), lanes]
        else:
            outer = [*(dim for dim in outer if dim is not lanes), lanes]
        if not inner and any(isinstance(step, Reduce) for step in self._steps):
            inner = [once]
        lane_steps = self._lane_steps(lanes) if lanes is not once else [1] * len(self._accesses)
        cursors = tuple(
            Cursor(
                access.base is not None, access.itemsize, step, any(dim.strides[k] for dim in inner)
            )
            for k, (access, step) in enumerate(zip(self._accesses, lane_steps, strict=True))
        )
        width = _width(lanes.size)
        length = math.prod(dim.size for dim in inner)
        vectors = length // lanes.size * -(-lanes.size // width) if in_row else length
        self.kernel = compiled(
            Description(
                tuple(self._steps),
                cursors,
                self._stores,
                len(inner),
                in_row,
                width,
                is_long=vectors > 2 * RUN,
                keeps_values=vectors <= LONGEST_KEPT,
            )
        )
        *others, rows, columns = [once] * (2 - len(outer)) + outer
        piece = max(_UNIT // length, 1)
        if not in_row:
            is_transposed = max(map(abs, lanes.strides)) >= CACHE_LINE
            piece = min(piece, _TRANSPOSED_TILE) if is_transposed else piece
            piece = -(-piece // width) * width
        tile = max(_UNIT // (length * min(piece, columns.size)), 1), piece
        tiles = [
            Dim(-(-dim.size // size), [size * stride for stride in dim.strides])
            for dim, size in zip((rows, columns), tile, strict=True)
        ]
        grid = [*reversed(tiles), *reversed(others)]
        self._plan = Schedule(grid, tile, [rows, columns, *inner], self._numbers)
        self.units = math.prod(dim.size for dim in grid)
        self.work = math.prod(dim.size for dim in outer) * length / _SHARED_FROM
