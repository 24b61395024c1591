"""Adding up the cotangents that reach one value, many of which may be those of slices of it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from prims.core import Attrs, Spec, Value
from prims.ops import shapes
from prims.ops.arithmetic import add
from prims.ops.rules import replaced


class Patch(NamedTuple):
    """A sparse cotangent: `value` where `prims.slice` with `ranges` reads, and zero elsewhere."""

    value: Value
    whole: Spec
    ranges: Attrs

    def dense(self) -> Value:
        """The whole cotangent."""
        assert shapes.slice.transpose
        padded: Value = shapes.slice.transpose(self.value, 0, self.whole, **self.ranges)
        return padded


class _Band(NamedTuple):
    """A patch that is cut along only one dim, with the step 1 and bounds that are not symbolic."""

    dim: int
    start: int
    stop: int
    patch: Patch


def _as_band(patch: Patch) -> _Band | None:
    whole, shape = patch.whole.shape, patch.value.shape
    starts, steps = patch.ranges["starts"], patch.ranges["steps"]
    if not all(type(n) is int for n in (*whole, *shape, *starts, *steps)):
        return None
    cut = [dim for dim, size in enumerate(whole) if size != shape[dim]]
    if len(cut) != 1 or steps[dim := cut[0]] != 1:
        return None
    return _Band(dim, starts[dim], starts[dim] + shape[dim], patch)


def _joined(bands: Sequence[_Band]) -> Value:
    """The whole cotangent of bands that follow each other along one dim."""
    dim, whole = bands[0].dim, bands[0].patch.whole

    def zeros(length: int) -> list[Value]:
        return [shapes.full(replaced(whole.shape, dim, length), 0, whole.dtype)] if length else []

    parts, end = [], 0
    for band in bands:
        parts += [*zeros(band.start - end), band.patch.value]
        end = band.stop
    joined: Value = shapes.cat(*parts, *zeros(whole.shape[dim] - end), dim=dim)
    return joined


class Total:
    """A running sum of cotangents.

    Patches that do not overlap are concatenated, since padding each would take quadratic time.
    """

    __slots__ = ("_bands", "_count", "_sum")

    def __init__(self) -> None:
        self._sum: Any = None
        self._bands: list[_Band] = []
        self._count = 0

    def add(self, part: Value | Patch | dict[int, Value]) -> None:
        """Add a cotangent. A node with several results takes a dict of theirs."""
        if type(part) is not Patch:
            if self._sum is not None:
                part = self._sum | part if type(part) is dict else add(self._sum, part)
            self._sum = part
        elif (band := _as_band(part)) is None:
            self.add(part.dense())
        else:
            self._bands.append(band)
            self._count += math.prod(part.value.shape)
            if self._count >= math.prod(part.whole.shape):  # Hold no more than about one copy.
                self._add_bands()

    def _add_bands(self) -> None:
        pending, self._bands, self._count = sorted(self._bands, key=lambda x: x[:3]), [], 0
        while pending:
            apart, others = pending[:1], list[_Band]()
            for band in pending[1:]:
                follows = band.dim == apart[-1].dim and band.start >= apart[-1].stop
                (apart if follows else others).append(band)
            self.add(_joined(apart) if apart[1:] else apart[0].patch.dense())
            pending = others

    def value(self) -> Any:
        """The sum."""
        if self._bands:
            self._add_bands()
        return self._sum
