"""A fused kernel: its description, and the loops that compute it.

A kernel works on rows. Each value is either one number for the row or one for each element, and
each round of reductions takes one pass along the row, which the first has brought into the cache.
A pass goes block by block. Its vector loop reads and writes only whole, contiguous vectors: an
operand that is strided, and the tail of any, goes through a buffer on the stack.
"""

import ctypes
import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import prims
from decomp.compiler.approximations import APPROXIMATED
from decomp.compiler.assembly import Assembly
from decomp.compiler.instructions import Lanes, Vector
from decomp.compiler.native import Library
from decomp.compiler.runtime import WIDTH, copier
from decomp.compiler.totals import Accumulator
from prims.core import Op
from prims.dtypes import DType

BLOCK = 1024
#: The longest row whose costly values are kept from one pass to the next, and not computed again.
LONGEST_KEPT = 8192
_MOST_KEPT = 4
_COSTLY = APPROXIMATED | {prims.div, prims.sqrt}


class Step(NamedTuple):
    """One value of a kernel: a prim of earlier values, a number, or an operand."""

    op: Op | None
    args: tuple[int, ...]
    dtype: DType
    per_row: bool
    combiner: str = ""
    number: float | None = None

    @property
    def is_operand(self) -> bool:
        """Whether it comes from an array."""
        return self.op is None and self.number is None


class Description(NamedTuple):
    """All that a kernel's code depends on. It holds no size or stride."""

    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    #: Whether rows are at most LONGEST_KEPT long. False without reductions.
    short_rows: bool


class Kernel:
    """Compiled code: `call(arrays, plan, first, last)` computes a range of units of work.

    `arrays` is a tuple of the operands and then the outputs. `plan` is the address of int64s: the
    length of a row, how many pieces it is cut into, their length, and the number of outer dims;
    each array's stride in bytes along a row; then for each outer dim, its size and their strides.
    A unit is one piece of one row.
    """

    def __init__(self, description: Description) -> None:
        self._library = Library(_Writer(description).assembly())
        count = ctypes.c_int64
        self.address = self._library.address("kernel")
        self.call = self._library.function(
            "kernel", ctypes.py_object, ctypes.c_void_p, count, count
        )


compiled = functools.lru_cache(256)(Kernel)


class _Array(NamedTuple):
    """An operand or an output, within one row."""

    start: str
    stride: str
    size: int


class _Writer:
    def __init__(self, description: Description) -> None:
        self.steps, self.outputs, self.short_rows = description
        self.operands = [i for i, step in enumerate(self.steps) if step.is_operand]
        self.code = Assembly()
        self.one, self.lanes = Lanes(self.code, 1), Lanes(self.code, WIDTH)
        #: For each value, how many passes must come before it is known.
        self.rounds: list[int] = []
        for step in self.steps:
            before = max((self.rounds[i] for i in step.args), default=0)
            self.rounds.append(before + (step.op is prims.reduce))
        self.per_row: dict[int, Vector] = {}
        self.kept: dict[int, str] = {}

    def assembly(self) -> str:
        code, values = self.code, [*self.operands, *self.outputs]
        length, pieces, piece_length, dims = (self._entry("%plan", i) for i in range(4))
        strides = [self._entry("%plan", 4 + k) for k in range(len(values))]
        origins = [self._data(k) for k in range(len(values))]
        with code.loop("%first", "%last") as unit:
            skipped = code.integer("mul", code.integer("urem", unit, pieces), piece_length)
            self.length = code.integer("min", piece_length, code.integer("sub", length, skipped))
            starts = [
                code.slot("ptr", code.offset(origin, skipped, stride))
                for origin, stride in zip(origins, strides, strict=True)
            ]
            self._move_to_row(starts, code.integer("udiv", unit, pieces), dims)
            arrays = [
                _Array(code.load("ptr", start), stride, self.steps[i].dtype.itemsize)
                for start, stride, i in zip(starts, strides, values, strict=True)
            ]
            self.sources = dict(zip(self.operands, arrays, strict=False))
            self.targets = dict(zip(self.outputs, arrays[len(self.operands) :], strict=True))
            self._row()
        return code.function("kernel", "ptr %arrays, ptr %plan, i64 %first, i64 %last")

    def _entry(self, plan: str, index: int) -> str:
        return self.code.load("i64", self.code.offset(plan, index, 8))

    def _data(self, index: int) -> str:
        """The memory of an array in the tuple: the first field of NumPy's own, by its C API."""
        code = self.code
        item = code.offset("%arrays", tuple.__basicsize__ + index * tuple.__itemsize__)
        return code.load("ptr", code.offset(code.load("ptr", item), object.__basicsize__))

    def _move_to_row(self, starts: list[str], row: str, dims: str) -> None:
        code, rest = self.code, self.code.slot("i64", row)
        with code.loop(0, dims) as dim:
            entries = code.offset(
                code.offset("%plan", 4 + len(starts), 8), dim, 8 * len(starts) + 8
            )
            size, left = self._entry(entries, 0), code.load("i64", rest)
            index = code.integer("urem", left, size)
            code.store("i64", code.integer("udiv", left, size), rest)
            for k, start in enumerate(starts):
                moved = code.offset(code.load("ptr", start), index, self._entry(entries, 1 + k))
                code.store("ptr", moved, start)

    def _row(self) -> None:
        rounds = range(max(self.rounds) + 1)
        reductions = [i for i, step in enumerate(self.steps) if step.op is prims.reduce]
        stores = [i for i in self.outputs if not self.steps[i].per_row]
        passes = [
            (
                [i for i in reductions if self.rounds[i] == n + 1],
                [i for i in stores if self.rounds[i] == n],
            )
            for n in rounds
        ]
        roots = [[*(self.steps[i].args[0] for i in reduced), *stored] for reduced, stored in passes]
        for n in rounds:
            for i, step in enumerate(self.steps):
                if step.per_row and self.rounds[i] == n and step.op is not prims.reduce:
                    self.per_row[i] = self._row_value(i, step)
            if roots[n]:
                later = self._needed(i for group in roots[n + 1 :] for i in group)
                self._pass(*passes[n], self._needed(roots[n]), later)
        for i in self.outputs:
            if self.steps[i].per_row:
                self.one.store(self.per_row[i], self.targets[i].start)

    def _row_value(self, index: int, step: Step) -> Vector:
        if step.number is not None:
            return self.one.constant(step.number, step.dtype)
        if step.op is None:
            return self.one.load(self.sources[index].start, step.dtype)
        args = [self.per_row[i] for i in step.args]
        return args[0] if step.op is prims.reshape else self.one.apply(step.op, args, step.dtype)

    def _needed(self, roots: Iterable[int]) -> list[int]:
        """The values that a pass must have at hand to compute `roots`, in order."""
        needed = set(roots)
        for i in reversed(range(len(self.steps))):
            if i in needed and not self.steps[i].per_row and i not in self.kept:
                needed.update(self.steps[i].args)
        return sorted(needed)

    def _pass(
        self, reduced: list[int], stored: list[int], needed: list[int], later: list[int]
    ) -> None:
        code, steps = self.code, self.steps
        values = {i: self.lanes.spread(self.per_row[i]) for i in needed if steps[i].per_row}
        costly = [i for i in needed if steps[i].op in _COSTLY and i in later and i not in values]
        room = (_MOST_KEPT - len(self.kept)) * self.short_rows
        keeping = {
            i: code.slot(f"[{LONGEST_KEPT * steps[i].dtype.itemsize} x i8]")
            for i in [i for i in reversed(costly) if i not in self.kept][:room]
        }
        totals = {i: Accumulator(code, steps[i].combiner, steps[i].dtype) for i in reduced}
        with self._blocks() as (at, count):
            given = [i for i in needed if i in self.sources and i not in values]
            reads = {i: _Block(code, self.sources[i], at, count) for i in given}
            writes = {i: _Block(code, self.targets[i], at, count) for i in stored}
            for block in reads.values():
                block.fetch()
            for total in totals.values():
                total.begin_block()
            places = {i: block.address for i, block in reads.items()} | self._within(self.kept, at)
            stores = [(i, block.address) for i, block in writes.items()]
            stores += self._within(keeping, at).items()
            with code.loop(0, count, WIDTH) as lane:
                self._compute([i for i in needed if i not in values], values, places, lane)
                # All is read before anything is written, since an output may be an operand.
                for i, place in stores:
                    self.lanes.store(values[i], code.offset(place, lane, steps[i].dtype.itemsize))
                for i, total in totals.items():
                    total.add(values[steps[i].args[0]])
            for block in writes.values():
                block.flush()
            for total in totals.values():
                total.end_block(count)
        self.kept |= keeping
        self.per_row |= {i: total.result() for i, total in totals.items()}

    @contextmanager
    def _blocks(self) -> Iterator[tuple[str, str]]:
        """Code for each block of the row, by its start and length: whole vectors, or the tail."""
        code, cursor = self.code, self.code.slot("i64", "0")
        with code.forever() as end:
            at = code.load("i64", cursor)
            left = code.integer("sub", self.length, at)
            code.leave_unless(code.integer("icmp sgt", left, 0), end)
            is_tail = code.integer("icmp slt", left, WIDTH)
            whole = code.integer("min", code.integer("and", left, -WIDTH), BLOCK)
            count = code.let(f"select i1 {is_tail}, i64 {left}, i64 {whole}")
            code.store("i64", code.integer("add", at, count), cursor)
            yield at, count

    def _within(self, rows: dict[int, str], at: str) -> dict[int, str]:
        return {
            i: self.code.offset(row, at, self.steps[i].dtype.itemsize) for i, row in rows.items()
        }

    def _compute(
        self, order: list[int], values: dict[int, Vector], places: dict[int, str], lane: str
    ) -> None:
        for i in order:
            op, args, dtype, *_ = self.steps[i]
            if op is None or i in places:
                values[i] = self.lanes.load(
                    self.code.offset(places[i], lane, dtype.itemsize), dtype
                )
            elif op is prims.broadcast_in_dim:
                values[i] = values[args[0]]
            else:
                values[i] = self.lanes.apply(op, [values[arg] for arg in args], dtype)


class _Block:
    """`count` elements of a row as whole contiguous vectors: where they lie, or in a buffer."""

    def __init__(self, code: Assembly, array: _Array, at: str, count: str) -> None:
        self._code, self._array, self._count = code, array, count
        self._home = code.offset(array.start, at, array.stride)
        self._buffer = code.slot(f"[{BLOCK * array.size} x i8]")
        strided = code.integer("icmp ne", array.stride, array.size)
        self._buffered = code.let(f"or i1 {strided}, {code.integer('icmp slt', count, WIDTH)}")
        self.address = code.let(f"select i1 {self._buffered}, ptr {self._buffer}, ptr {self._home}")

    def fetch(self) -> None:
        self._copy((self._buffer, self._array.size), (self._home, self._array.stride))

    def flush(self) -> None:
        self._copy((self._home, self._array.stride), (self._buffer, self._array.size))

    def _copy(self, *ends: tuple[str, Any]) -> None:
        arguments = "".join(f"ptr {address}, i64 {stride}, " for address, stride in ends)
        with self._code.when(self._buffered):
            self._code.do(f"call void {copier(self._array.size)}({arguments}i64 {self._count})")
