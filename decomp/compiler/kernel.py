"""The code of a fused kernel.

    for each unit of work:                  a tile of the last two outer loops
        for each row in the tile:
            for each round of reductions:
                compute the values that there is one of for the row
                for each step of the inner loops:
                    compute the other values, and add them to the reductions or store them

One loop runs a vector at a time, and ends in a masked one. It is either the last inner loop or the
last outer one, and in that case each lane has a row of its own. A value that is the same in all
lanes is computed in one.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import NamedTuple

import prims
from decomp.compiler import memory
from decomp.compiler.approximations import APPROXIMATED
from decomp.compiler.assembly import Assembly
from decomp.compiler.description import (
    LONGEST_KEPT,
    Apply,
    Description,
    Load,
    Number,
    Position,
    Reduce,
    operands,
)
from decomp.compiler.instructions import Lanes, Vector
from decomp.compiler.runtime import Kernel, address_of_array
from decomp.compiler.totals import RUN, Accumulator
from prims.dtypes import bool_, int32

_MOST_KEPT = 4
_COSTLY = APPROXIMATED | {prims.div, prims.sqrt}


@lru_cache(256)
def compiled(description: Description) -> Kernel:
    """The machine code for a description."""
    return Kernel(_Writer(description).code)


class _Loop(NamedTuple):
    """A Dim of the plan, in registers."""

    size: str
    strides: list[str]


class _Point(NamedTuple):
    """Where the loops stand: the value of each cursor, and the lanes that count, if not all."""

    cursors: list[str]
    mask: Vector | None = None


class _Value(NamedTuple):
    """A step's value in every lane, and in one lane if they are all the same."""

    wide: Vector
    single: Vector | None = None


_Values = dict[int, _Value]


class _Writer:
    def __init__(self, description: Description) -> None:
        self.kernel, self.steps = description, description.steps
        self.code = Assembly()
        self.one, self.lanes = Lanes(self.code, 1), Lanes(self.code, description.width)
        self._classify()
        self._entries = itertools.count()
        grid_dims, *tile = (self._entry() for _ in range(3))
        numbers = {i: self._number(x) for i, x in enumerate(self.steps) if isinstance(x, Number)}
        starts = [self._start(cursor.is_address) for cursor in description.cursors]
        rows, columns, *self.inner = (self._loop() for _ in range(2 + description.depth))
        self.lane_strides = (self.inner[-1] if description.lanes_in_row else columns).strides
        grid = self.code.offset("%plan", next(self._entries), 8)
        with self.code.loop("%first", "%last") as unit:
            corner, tiles = self._corner(unit, grid, grid_dims, starts)
            rows, columns = map(self._clipped, (rows, columns), tiles[::-1], tile)
            with self.code.loop(0, rows.size) as row:
                self._line(self._moved(corner, rows, row), columns, numbers)

    def _classify(self) -> None:
        #: The steps that differ from lane to lane, and those that change within a row.
        self.varying: set[int] = set()
        self.changing: set[int] = set()
        #: For each step, how many passes along a row must come before it is known.
        self.rounds: list[int] = []
        for i, step in enumerate(self.steps):
            reads = operands(step)
            self.rounds.append(max((self.rounds[k] for k in reads), default=0))
            varies, changes = (not x.isdisjoint(reads) for x in (self.varying, self.changing))
            if isinstance(step, Reduce):
                varies, changes = not self.kernel.lanes_in_row, False
                self.rounds[i] += 1
            elif isinstance(step, Load | Position):
                cursor = self.kernel.cursors[step.cursor]
                varies, changes = varies or cursor.lane_step != 0, changes or cursor.is_inner
            self.varying.update([i] * varies)
            self.changing.update([i] * changes)

    # Reading the plan, in the order of Schedule.table.

    def _entry(self) -> str:
        return self.code.load("i64", self.code.offset("%plan", next(self._entries), 8))

    def _number(self, step: Number) -> _Value:
        if step.value is not None:
            return self._uniform(self.one.constant(step.value, step.dtype))
        address = self.code.address(self.code.offset("%plan", next(self._entries), 8))
        return self._uniform(memory.load(self.one, memory.Access(address, "0", 1), step.dtype))

    def _start(self, is_address: bool) -> str:
        array, offset = self._entry(), self._entry()
        origin = address_of_array(self.code, array) if is_address else 0
        return self.code.integer("add", origin, offset)

    def _loop(self) -> _Loop:
        return _Loop(self._entry(), [self._entry() for _ in self.kernel.cursors])

    # The outer loops.

    def _corner(
        self, unit: str, grid: str, dims: str, starts: list[str]
    ) -> tuple[_Point, list[str]]:
        """Where a unit of work starts, and its place along the first two dims of the grid."""
        code = self.code
        slots, rest = [code.slot("i64", start) for start in starts], code.slot("i64", unit)
        tiles = code.slot("[2 x i64]")
        with code.loop(0, dims) as dim:
            entries = code.offset(grid, dim, 8 * (len(slots) + 1))
            size, left = code.load("i64", entries), code.load("i64", rest)
            index = code.integer("urem", left, size)
            code.store("i64", code.integer("udiv", left, size), rest)
            with code.when(code.integer("icmp slt", dim, 2)):
                code.store("i64", index, code.offset(tiles, dim, 8))
            for k, slot in enumerate(slots, 1):
                distance = code.integer("mul", index, code.load("i64", code.offset(entries, k, 8)))
                code.store("i64", code.integer("add", code.load("i64", slot), distance), slot)
        corner = _Point([code.load("i64", slot) for slot in slots])
        return corner, [code.load("i64", code.offset(tiles, dim, 8)) for dim in range(2)]

    def _clipped(self, loop: _Loop, tile: str, length: str) -> _Loop:
        """The part of `loop` in one of its tiles."""
        left = self.code.integer("sub", loop.size, self.code.integer("mul", tile, length))
        return loop._replace(size=self.code.integer("min", left, length))

    def _moved(self, point: _Point, loop: _Loop, count: str, is_inner: bool = False) -> _Point:
        """`point`, after `count` steps of `loop`."""
        code, moves = self.code, zip(self.kernel.cursors, point.cursors, loop.strides, strict=True)
        return point._replace(
            cursors=[
                at
                if is_inner and not cursor.is_inner
                else code.integer("add", at, code.integer("mul", count, stride))
                for cursor, at, stride in moves
            ]
        )

    def _vectors(self, point: _Point, start: int | str, stop: str) -> Iterator[_Point]:
        """Code for the whole vectors in a range of the lanes' loop, and again for the rest."""
        code, lanes = self.code, self.lanes
        loop = _Loop(stop, self._known_lane_strides())
        whole = code.integer("and", stop, -lanes.width)
        with code.loop(start, whole, lanes.width) as lane:
            yield self._moved(point, loop, lane)
        with code.when(code.integer("icmp slt", whole, stop)):
            left = lanes.ramp(code.integer("sub", stop, whole), "0", int32)
            mask = lanes.apply(prims.lt, [lanes.ramp("0", "1", int32), left], bool_)
            yield self._moved(point, loop, whole)._replace(mask=mask)

    def _known_lane_strides(self) -> list[str]:
        """Constants where the description has them, so that one counter serves many addresses."""
        pairs = zip(self.kernel.cursors, self.lane_strides, strict=True)
        return [
            stride if x.lane_step is None else str(x.lane_step * x.itemsize) for x, stride in pairs
        ]

    def _line(self, point: _Point, columns: _Loop, numbers: _Values) -> None:
        """The last outer loop."""
        if self.kernel.lanes_in_row:
            with self.code.loop(0, columns.size) as column:
                self._row(self._moved(point, columns, column), dict(numbers))
            return
        shared = dict(numbers)
        fixed = [i for i in range(len(self.steps)) if i not in self.varying | self.changing]
        self._compute(fixed, shared, point)
        for vector in self._vectors(point, 0, columns.size):
            self._row(vector, dict(shared))

    # One row, or one in each lane.

    def _row(self, point: _Point, values: _Values) -> None:
        """Every store comes after the last load of its element, since it may overwrite that."""
        steps, cursors = self.steps, self.kernel.cursors
        stores = [(i, at) for i, at in self.kernel.stores if cursors[at].is_inner]
        last = max([max(self.rounds) - 1, *(self.rounds[i] for i, _ in stores)])
        reductions = [(i, step.arg) for i, step in enumerate(steps) if isinstance(step, Reduce)]
        kept: dict[int, str] = {}
        for n in range(max(self.rounds) + 1):
            known = [i for i, at in enumerate(self.rounds) if at == n and i not in self.changing]
            self._compute(known, values, point)
            now = [pair for pair in reductions if self.rounds[pair[0]] == n + 1]
            if n <= last and self.inner:
                later = [arg for i, arg in reductions if self.rounds[i] > n + 1]
                later += [i for i, _ in stores if n < last]
                self._pass(point, values, kept, now, stores if n == last else [], later)
        for i, cursor in self.kernel.stores:
            if not cursors[cursor].is_inner:
                self._store(values[i], cursor, point, not self.kernel.lanes_in_row)

    def _needed(self, roots: Iterable[int], kept: Iterable[int]) -> list[int]:
        """The steps that a pass must compute or fetch to have `roots`, in order."""
        needed = set(roots)
        for i in reversed(range(len(self.steps))):
            if i in needed and i in self.changing and i not in kept:
                needed.update(operands(self.steps[i]))
        return sorted(needed & self.changing)

    def _is_costly(self, index: int) -> bool:
        step = self.steps[index]
        if isinstance(step, Load):
            return index in self.varying and self.kernel.cursors[step.cursor].lane_step is None
        return isinstance(step, Apply) and step.op in _COSTLY and index in self.varying

    def _pass(
        self,
        point: _Point,
        known: _Values,
        kept: dict[int, str],
        reductions: Sequence[tuple[int, int]],
        stores: Sequence[tuple[int, int]],
        later: Sequence[int],
    ) -> None:
        """One turn of the inner loops. It adds to `kept` what is costly and needed for `later`."""
        code, lanes, in_row = self.code, self.lanes, self.kernel.lanes_in_row
        needed = self._needed([*(arg for _, arg in reductions), *(i for i, _ in stores)], kept)
        again = set(self._needed(later, kept)) - set(kept)
        costly = [i for i in reversed(needed) if i in again and self._is_costly(i)]
        types = {i: lanes.type(self.steps[i].dtype) for i in needed}
        room = (_MOST_KEPT - len(kept)) * self.kernel.keeps_values
        keeping = {i: code.slot(f"[{LONGEST_KEPT} x {types[i]}]") for i in costly[:room]}
        totals = {i: self._accumulator(i) for i, _ in reductions}
        counter = code.slot("i64", "0")
        for at in self._inner_points(point, list(totals.values())):
            count, values = code.load("i64", counter), dict(known)
            code.store("i64", code.integer("add", count, 1), counter)
            for i in (i for i in needed if i in kept):
                found = code.load(types[i], code.element(kept[i], types[i], count))
                values[i] = _Value(Vector(found, self.steps[i].dtype))
            self._compute(needed, values, at)
            for i, buffer in keeping.items():
                code.store(types[i], values[i].wide.name, code.element(buffer, types[i], count))
            for i, cursor in stores:
                self._store(values[i], cursor, at, True)
            for i, arg in reductions:
                totals[i].add(values[arg].wide, at.mask if in_row else None)
        kept |= keeping
        for i, total in totals.items():
            known[i] = self._uniform(total.result(True)) if in_row else _Value(total.result(False))

    def _accumulator(self, index: int) -> Accumulator:
        step = self.steps[index]
        assert isinstance(step, Reduce)
        return Accumulator(self.lanes, step.combiner, step.dtype, self.kernel.is_long)

    def _inner_points(self, point: _Point, totals: Sequence[Accumulator]) -> Iterator[_Point]:
        """Code for each step of the inner loops, the last of which goes in runs."""
        code, (*others, last) = self.code, self.inner
        run = RUN * (self.lanes.width if self.kernel.lanes_in_row else 1)
        with ExitStack() as loops:
            for loop in others:
                point = self._moved(point, loop, loops.enter_context(code.loop(0, loop.size)), True)
            start, stop = "0", last.size
            if totals and self.kernel.is_long:
                start = loops.enter_context(code.loop(0, last.size, run))
                stop = code.integer("min", code.integer("add", start, run), last.size)
            for total in totals:
                total.begin_run()
            if self.kernel.lanes_in_row:
                yield from self._vectors(point, start, stop)
            else:
                with code.loop(start, stop) as count:
                    yield self._moved(point, last, count, True)
            for total in totals:
                total.end_run()

    # Single steps.

    def _uniform(self, x: Vector) -> _Value:
        return _Value(self.lanes.spread(x), x)

    def _compute(self, order: Iterable[int], values: _Values, point: _Point) -> None:
        for i in order:
            if i in values:
                continue
            step, varies = self.steps[i], i in self.varying
            lanes = self.lanes if varies else self.one
            args = [(not varies and values[k].single) or values[k].wide for k in operands(step)]
            if isinstance(step, Apply):
                found = lanes.apply(step.op, args, step.dtype)
            elif isinstance(step, Position):
                at = lanes.ramp(point.cursors[step.cursor], self.lane_strides[step.cursor], int32)
                found = lanes.apply(prims.convert_element_type, [at], step.dtype)
            else:
                assert isinstance(step, Load)
                found = memory.load(lanes, self._source(step, values, point, varies), step.dtype)
            values[i] = _Value(found) if varies else self._uniform(found)

    def _access(self, cursor: int, point: _Point, varies: bool) -> memory.Access:
        if not varies:
            return memory.Access(point.cursors[cursor], "0", 1)
        step = self.kernel.cursors[cursor].lane_step
        return memory.Access(point.cursors[cursor], self.lane_strides[cursor], step, point.mask)

    def _source(self, step: Load, values: _Values, point: _Point, varies: bool) -> memory.Access:
        access = self._access(step.cursor, point, varies)
        if step.mask is not None:
            mask = (not varies and values[step.mask].single) or values[step.mask].wide
            if access.mask:
                mask = self.lanes.apply(prims.bitwise_and, [mask, access.mask], bool_)
            access = access._replace(mask=mask)
        if step.shift is None:
            return access
        if shift := values[step.shift].single:
            moved = self.code.integer("add", access.address, self.one.scalar(shift))
            return access._replace(address=moved)
        return access._replace(shift=values[step.shift].wide)

    def _store(self, value: _Value, cursor: int, point: _Point, varies: bool) -> None:
        x = (not varies and value.single) or value.wide
        memory.store(self.lanes if varies else self.one, self._access(cursor, point, varies), x)
