"""Operators on the representation of floating-point numbers."""

import math
from typing import NamedTuple

import prims
from prims.dtypes import INFO, finfo, int32
from refs.core import (
    COMPLEX,
    DEFAULT,
    FLOATING,
    INT_TO_FLOAT,
    NEVER,
    Result,
    Tensor,
    cast,
    constant,
    pointwise,
    ref,
    require_dtype,
    widened,
)
from refs.elementwise.arithmetic import copysign
from refs.elementwise.comparison import isfinite, isinf, isnan, signbit
from refs.elementwise.exponentials import exp2
from refs.elementwise.rounding import trunc
from refs.elementwise.selection import clamp, where

__all__ = ["frexp", "ldexp", "nextafter"]


def _bits(x: Tensor) -> Tensor:
    return prims.bitcast(x, dtype=INFO[x.dtype].bits)


@pointwise(
    INT_TO_FLOAT, method=True, inplace="function", saves={"input": ["other"], "other": ["out"]}
)
def ldexp(input: Tensor, other: Tensor) -> Tensor:
    """`input * 2^other`, where `other` need not be whole.

    For a real input the result is right even where `2^other` alone would overflow or underflow.
    Integers give the default floating dtype.

    >>> ldexp(tensor([3.0, 3.0]), tensor([2, -1]))
    tensor([12.0000,  1.5000])
    """
    if input.dtype in COMPLEX:
        return input * exp2(other)
    # The power may be out of range where the product is not, so it is applied in three steps.
    reach = int(finfo(input.dtype).maxexp) - 4
    exponent = clamp(other, -3 * reach, 3 * reach)
    step = trunc((exponent - clamp(exponent, -reach, reach)) / 2)
    return input * exp2(step) * exp2(step) * exp2(where(isinf(other), other, exponent) - 2 * step)


class Frexp(NamedTuple):
    """The result of `frexp`."""

    mantissa: Tensor
    exponent: Tensor


@ref(result=Result.STRIDED, out="exact", rounding=NEVER, elementwise=True, method=True)
def frexp(input: Tensor) -> Frexp:
    """`input` as `mantissa * 2^exponent`, with `0.5 <= |mantissa| < 1` and an int32 exponent.

    The input is floating, and may be subnormal. The mantissa has its dtype and its sign. Zero, the
    infinities and NaN are their own mantissa, with an exponent of 0.

    >>> frexp(tensor([8.0, -0.75, 0.0]))
    Frexp(mantissa=tensor([ 0.5000, -0.7500,  0.0000]), exponent=tensor([4, 0, 0], dtype=int32))
    """
    require_dtype("frexp", input.dtype, FLOATING)
    x = widened(input)
    info = finfo(x.dtype)
    subnormal = abs(x) < float(info.smallest_normal)
    normal = abs(where(subnormal, x * 2.0**info.nmant, x))
    field = cast(_bits(normal) >> info.nmant, int32)
    exponent = where(subnormal, field - info.nmant, field) + info.minexp
    exponent = where(isfinite(x) & (x != 0), exponent, 0)
    return Frexp(cast(ldexp(x, -exponent), input.dtype), exponent)


@pointwise(
    DEFAULT,
    dtypes=FLOATING,
    derivative=lambda input, other: (cast(input != other, input.dtype), constant(0, input.dtype)),
    rounding=NEVER,
    method=True,
    inplace=True,
)
def nextafter(input: Tensor, other: Tensor) -> Tensor:
    """The number of the dtype that is next to `input` in the direction of `other`.

    It is `other` if the two are equal, and NaN if either is NaN. A step from zero gives the
    smallest subnormal, and one outward from the greatest finite number gives an infinity.

    >>> nextafter(tensor(1.0), tensor([2.0, 0.0])) - 1
    tensor([ 1.1921e-07, -5.9605e-08])
    """
    # Read as integers, the floats of one sign are in order of magnitude.
    start = where(input == 0, copysign(input, other), input)
    outward = (input < other) ^ signbit(start)
    bits = _bits(start)
    neighbour = prims.bitcast(where(outward, bits + 1, bits - 1), dtype=input.dtype)
    return where(isnan(input) | isnan(other), math.nan, where(input == other, other, neighbour))
