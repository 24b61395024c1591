"""The code of a reduction along a row."""

import math
from typing import Any

import prims
from decomp.compiler.instructions import Lanes, Vector
from prims import dtypes
from prims.dtypes import FLOATING, DType, bool_, float64

COMBINERS = {"sum": prims.add, "max": prims.maximum, "min": prims.minimum}
#: The most terms that a lane adds up one after another, which bounds how far a sum can be off.
RUN = 32


class _Variable:
    """A vector that loops update."""

    def __init__(self, lanes: Lanes, number: Any, dtype: DType) -> None:
        self._lanes, self._dtype, self._type = lanes, dtype, lanes.type(dtype)
        self._slot = lanes.code.slot(self._type, lanes.constant(number, dtype).name)

    def get(self) -> Vector:
        return Vector(self._lanes.code.load(self._type, self._slot), self._dtype)

    def combine(self, op: Any, x: Vector) -> None:
        # In this order the test for NaN is on `x`, and the next step need not wait for it.
        combined = self._lanes.apply(op, [x, self.get()], self._dtype)
        self._lanes.code.store(self._type, combined.name, self._slot)


class Accumulator:
    """Combines lane by lane: the terms of a run, and then the runs.

    A long floating sum adds its runs in float64, along with the rounding errors if that is its own
    dtype, so it cannot drift.
    """

    def __init__(self, lanes: Lanes, combiner: str, dtype: DType, is_long: bool) -> None:
        self._lanes, self._op, self._dtype = lanes, COMBINERS[combiner], dtype
        low, high = (-math.inf, math.inf) if dtype in FLOATING else dtypes.limits(dtype)
        self._identity = {"sum": 0, "max": low, "min": high}[combiner]
        may_drift = is_long and combiner == "sum" and dtype in FLOATING
        self._carried = float64 if may_drift else dtype
        self._total = _Variable(lanes, self._identity, self._carried)
        self._error = _Variable(lanes, 0, float64) if may_drift and dtype == float64 else None

    def begin_run(self) -> None:
        """Start on a run."""
        self._partial = _Variable(self._lanes, self._identity, self._dtype)

    def add(self, x: Vector, mask: Vector | None) -> None:
        """Take in the lanes of `x` that `mask` selects."""
        if mask:
            neutral = self._lanes.constant(self._identity, x.dtype)
            x = self._lanes.apply(prims.where, [mask, x, neutral], x.dtype)
        self._partial.combine(self._op, x)

    def end_run(self) -> None:
        """Finish a run."""
        x = self._lanes.apply(prims.convert_element_type, [self._partial.get()], self._carried)
        old = self._total.get()
        self._total.combine(self._op, x)
        if self._error:
            new = self._total.get()
            taken = self._minus(new, old)
            self._error.combine(prims.add, self._minus(old, self._minus(new, taken)))
            self._error.combine(prims.add, self._minus(x, taken))

    def result(self, across_lanes: bool) -> Vector:
        """The total of each lane, or in one lane that of them all."""
        lanes, total = self._lanes, self._total.get()
        if self._error:
            error = self._error.get()  # It is NaN once the total is not finite.
            usable = lanes.apply(prims.eq, [error, error], bool_)
            corrected = lanes.apply(prims.add, [total, error], float64)
            total = lanes.apply(prims.where, [usable, corrected, total], float64)
        while across_lanes and (width := lanes.width // 2):
            halves = [lanes.shuffled(total, range(n, n + width)) for n in (0, width)]
            lanes = Lanes(lanes.code, width)
            total = lanes.apply(self._op, halves, total.dtype)
        return lanes.apply(prims.convert_element_type, [total], self._dtype)

    def _minus(self, a: Vector, b: Vector) -> Vector:
        return self._lanes.apply(prims.sub, [a, b], float64)
