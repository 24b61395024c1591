"""The code of a reduction along a row."""

import math
from typing import Any

import prims
from decomp.compiler.assembly import Assembly
from decomp.compiler.instructions import Lanes, Vector
from decomp.compiler.runtime import WIDTH
from prims import dtypes
from prims.dtypes import FLOATING, DType, bool_, float64, int32

COMBINERS = {"sum": prims.add, "max": prims.maximum, "min": prims.minimum}


def _positions(first: int, count: int) -> str:
    return f"<{', '.join(f'i32 {n}' for n in range(first, first + count))}>"


class _Variable:
    """A vector that loops update."""

    def __init__(self, lanes: Lanes, number: Any, dtype: DType) -> None:
        self._lanes, self._dtype = lanes, dtype
        self._slot = lanes.code.slot(f"[{lanes.width * dtype.itemsize} x i8]")
        lanes.store(lanes.constant(number, dtype), self._slot)

    def get(self) -> Vector:
        return self._lanes.load(self._slot, self._dtype)

    def combine(self, op: Any, x: Vector) -> None:
        self._lanes.store(self._lanes.apply(op, [self.get(), x], self._dtype), self._slot)


class Accumulator:
    """Combines lane by lane within a block, by halves across the lanes, and then across blocks.

    A floating sum adds its blocks in float64, along with the rounding errors, so it cannot drift.
    """

    def __init__(self, code: Assembly, combiner: str, dtype: DType) -> None:
        self._code, self._op, self._dtype = code, COMBINERS[combiner], dtype
        self._one, self._lanes = Lanes(code, 1), Lanes(code, WIDTH)
        low, high = (-math.inf, math.inf) if dtype in FLOATING else dtypes.limits(dtype)
        self._identity = {"sum": 0, "max": low, "min": high}[combiner]
        self._carried = float64 if combiner == "sum" and dtype in FLOATING else dtype
        self._total = _Variable(self._one, self._identity, self._carried)
        compensated = combiner == "sum" and dtype == float64
        self._error = _Variable(self._one, 0, float64) if compensated else None

    def begin_block(self) -> None:
        """Start on a block."""
        self._partial = _Variable(self._lanes, self._identity, self._dtype)

    def add(self, x: Vector) -> None:
        """Take in one vector of the block."""
        self._partial.combine(self._op, x)

    def end_block(self, count: str) -> None:
        """Finish a block of `count` elements."""
        x = self._across(self._only_first(count, self._partial.get()))
        x = self._one.apply(prims.convert_element_type, [x], self._carried)
        old = self._total.get()
        self._total.combine(self._op, x)
        if self._error:
            new = self._total.get()
            taken = self._minus(new, old)
            self._error.combine(prims.add, self._minus(old, self._minus(new, taken)))
            self._error.combine(prims.add, self._minus(x, taken))

    def result(self) -> Vector:
        """The total, in one lane."""
        one, total = self._one, self._total.get()
        if self._error:
            error = self._error.get()  # It is NaN once the total is not finite.
            usable = one.apply(prims.eq, [error, error], bool_)
            corrected = one.apply(prims.add, [total, error], float64)
            total = one.apply(prims.where, [usable, corrected, total], float64)
        return one.apply(prims.convert_element_type, [total], self._dtype)

    def _minus(self, a: Vector, b: Vector) -> Vector:
        return self._one.apply(prims.sub, [a, b], float64)

    def _only_first(self, count: str, x: Vector) -> Vector:
        """A tail is a block by itself, so the lanes past its end hold nothing of worth."""
        code, lanes = self._code, self._lanes
        narrow = code.let(f"trunc i64 {count} to i32")
        limit = lanes.spread(Vector(code.let(f"bitcast i32 {narrow} to <1 x i32>"), int32))
        inside = lanes.apply(prims.lt, [Vector(_positions(0, WIDTH), int32), limit], bool_)
        neutral = lanes.constant(self._identity, x.dtype)
        return lanes.apply(prims.where, [inside, x, neutral], x.dtype)

    def _across(self, x: Vector) -> Vector:
        lanes = self._lanes
        while width := lanes.width // 2:
            shuffle = f"shufflevector {lanes.typed(x)}, {lanes.type(x.dtype)} poison"
            halves = (f"{shuffle}, <{width} x i32> {_positions(n, width)}" for n in (0, width))
            sides = [Vector(self._code.let(half), x.dtype) for half in halves]
            lanes = Lanes(self._code, width)
            x = lanes.apply(self._op, sides, x.dtype)
        return x
