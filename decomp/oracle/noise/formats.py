"""The narrow formats that operands are rounded to, and the precision that a kernel is held to."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from prims import dtypes
from prims.core import Array
from prims.dtypes import DType

_EXPONENT_BITS = 0x7FF << 52
_BLOCK = 2**14


@dataclass(frozen=True)
class Format:
    """A floating-point format, and the matrix unit that multiplies it."""

    eps: float
    smallest_normal: float
    largest: float
    #: Whether hardware may drop the other digits instead of rounding them.
    truncates: bool = False
    #: How many bits a matrix unit keeps of each term, counted from the first of the largest.
    aligned_bits: int = 23
    #: The fewest terms that a matrix unit adds before it truncates the total.
    block: int = 4

    @staticmethod
    @functools.cache
    def of(dtype: DType) -> "Format":
        """The format of a floating dtype, or of the parts of a complex one."""
        info = dtypes.finfo(dtype)
        found = Format(float(info.eps), float(info.smallest_normal), float(info.max))
        return replace(found, aligned_bits=13, block=16) if dtype.itemsize == 1 else found

    def rounded(self, x: Array, scale: float = 1.0, truncate: bool = False) -> Array:
        """The float64 `x` on the format's grid, stretched by `scale`. Overflow gives NaN."""
        if x.dtype.kind == "c":
            return self.rounded(x.real, scale) + 1j * self.rounded(x.imag, scale)
        order: Literal["C", "F"] = "F" if x.flags.f_contiguous else "C"
        flat = x.ravel(order)
        y = np.empty_like(flat)
        for start in range(0, x.size, _BLOCK):  # In blocks, whose temporaries stay in the cache.
            block = np.divide(flat[start : start + _BLOCK], scale, out=y[start : start + _BLOCK])
            step = (block.view(np.int64) & _EXPONENT_BITS).view(np.float64)
            np.minimum(np.maximum(step, self.smallest_normal, out=step), 2.0**1023, out=step)
            step *= self.eps
            (np.trunc if truncate else np.rint)(np.divide(block, step, out=block), out=block)
            block *= step
            block *= scale
        y = y.reshape(x.shape, order=order)
        if self.largest < 2.0**127 and max(-x.min(initial=0), x.max(initial=0)) > self.largest:
            y[(np.abs(x) > self.largest) & np.isfinite(x)] = np.nan
        return y


#: What `precision=` may name, from the finest. fp8 is e4m3, scaled or not.
PRECISIONS = {
    "tf32": replace(Format.of(dtypes.float32), eps=2.0**-10, truncates=True),
    "float16": Format.of(dtypes.float16),
    "bfloat16": Format.of(dtypes.bfloat16),
    "fp8": Format(2.0**-3, 2.0**-6, 448.0, aligned_bits=13, block=16),
}


@dataclass(frozen=True)
class Precision:
    """What a kernel may round beyond what its reference does."""

    #: For the operands of a matrix product, which then runs on a matrix unit.
    matrices: Format | None = None
    #: For the operands of an elementwise product, and for Python numbers.
    factors: Format | None = None

    @classmethod
    def of(cls, operands: Iterable[DType], name: str | None = None) -> "Precision":
        """That of a call with operands of these dtypes, widened to the precision called `name`."""
        narrow = {x for x in operands if x in dtypes.ANY_FLOATING and x.itemsize < 4}
        halves = [Format.of(x) for x in narrow if x.itemsize == 2]
        half = max(halves, key=lambda x: x.eps, default=None)
        # A factor that overflows is no product's operand, so it rounds as if there were no limit.
        factors = replace(half, largest=math.inf) if half else None
        named = [PRECISIONS[name]] if name else []
        formats = [*named, *map(Format.of, narrow)]
        return cls(max(formats, key=lambda x: x.eps, default=None), factors)

    def is_wider_than(self, other: "Precision") -> bool:
        """Whether it lets the operands of a matrix product have fewer digits, or less range."""
        ours, theirs = self.matrices, other.matrices
        if ours is None or theirs is None:
            return ours is not None
        return (ours.eps, ours.smallest_normal) > (theirs.eps, theirs.smallest_normal)
