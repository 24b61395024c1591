"""Rounding a box to a dtype, and the ladder of arithmetics that makes that certain."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from decomp.oracle.numerics.complexes import Box, parts
from decomp.oracle.numerics.hardware import DOUBLE, EXTENDED, is_special, joined
from decomp.oracle.numerics.intervals import Arithmetic, Interval
from decomp.oracle.numerics.multiprecision import multiprecision
from prims import dtypes
from prims.core import Array
from prims.dtypes import DType
from prims.kernels.pointwise import make_complex

#: Enough for the exact sum of any two float64s. What it cannot tell from a tie is taken for one.
MOST_BITS = 2400


def ladder(dtype: DType) -> Iterator[Arithmetic]:
    """The arithmetics to try for a result of `dtype`, the quickest first."""
    is_wider = EXTENDED.bits > DOUBLE.bits
    if dtype not in (dtypes.float64, dtypes.complex128) or not is_wider:
        yield DOUBLE
    if is_wider:
        yield EXTENDED
    yield from map(multiprecision, (112, 400, 1200, MOST_BITS))


class Rounded(NamedTuple):
    """What a box says of the value in it."""

    #: Its middle, rounded to the dtype but held as float64 or complex128.
    value: Array
    high: Array
    low: Array
    #: Where all of the box rounds to `value`, and `high + low` is good to a small part of a ULP.
    certain: Array
    #: Where the box lies on one side of zero, or on one of the zeros.
    signed: Array
    #: Where it is zero, and has not just rounded to it.
    zero: Array


def _rounded(x: Interval, dtype: DType, norm: Array | None) -> Rounded:
    arithmetic, info, middle = x.arithmetic, dtypes.finfo(dtype), x.middle
    lo = arithmetic.rounded(x.lo, dtype)
    hi = lo if x.lo is x.hi else arithmetic.rounded(x.hi, dtype)
    high, low = arithmetic.split(middle)
    certain = (lo == hi) | np.isnan(lo)
    value = np.where(certain & (lo != 0), lo, np.where(np.signbit(hi), -0.0, 0.0))
    # The width is scaled up to the value, since a part of a ULP may be below the hardware's range.
    reach, size = x.width / float(info.eps), np.maximum(np.abs(high), float(info.tiny))
    if not certain.all():
        doubtful, ends = ~certain, (lo[~certain], hi[~certain])
        value[doubtful] = arithmetic.rounded(middle[doubtful], dtype)
        if arithmetic.bits == MOST_BITS:
            tie = (arithmetic.lift(ends[0]) + arithmetic.lift(ends[1])) / 2
            value[doubtful] = arithmetic.rounded(tie, dtype)
            certain |= np.abs(hi - lo) / float(info.eps) <= size
    certain &= (reach * 16 <= size) | is_special(value)
    if norm is not None:
        certain |= (reach * 32 > np.abs(high)) & (reach * 32 <= norm.astype(np.float64))
    negative, may_be_negative = x.signbits()
    return Rounded(
        value, high, low, certain, negative == may_be_negative, (x.lo == 0) & (x.hi == 0)
    )


def rounded(x: Box, dtype: DType, each_part: bool = True) -> Rounded:
    """`x` in `dtype`. Unless `each_part`, a small part need be good only beside the other."""
    if isinstance(x, Interval):
        return _rounded(x, dtype, None)
    least = [p.arithmetic.floats(abs(p).lo) for p in parts(x)]
    norm = None if each_part else np.minimum(np.fmax(*least), dtypes.limits(dtype)[1])
    re, im = (_rounded(part, dtypes.INFO[dtype].real, norm) for part in parts(x))
    numbers = [joined(re[i], im[i]) for i in range(3)]
    return Rounded(*numbers, *(re[i] & im[i] for i in range(3, 6)))


def narrowed(value: Array, dtype: DType) -> Array:
    """The `value` of a Rounded, in its dtype."""
    if dtype in dtypes.COMPLEX:
        real = dtypes.INFO[dtype].real
        return np.asarray(make_complex(value.real.astype(real), value.imag.astype(real)))
    return value.astype(dtype)
