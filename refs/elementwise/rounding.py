"""Rounding to whole numbers."""

import math

import prims
from prims.dtypes import limits
from refs.core import (
    DEFAULT,
    FLOATING,
    INTEGER,
    NEVER,
    ONCE,
    OP_MATH,
    Rounding,
    Tensor,
    pointwise,
    require_dtype,
)
from refs.elementwise.comparison import isinf
from refs.elementwise.selection import where

__all__ = ["ceil", "fix", "floor", "frac", "round", "trunc"]


@pointwise(
    DEFAULT, dtypes=INTEGER | FLOATING, out="exact", rounding=NEVER, method=True, inplace="function"
)
def floor(input: Tensor) -> Tensor:
    """The greatest integer not above `input`."""
    return prims.floor(input) if input.dtype in FLOATING else input


@pointwise(
    DEFAULT, dtypes=INTEGER | FLOATING, out="exact", rounding=NEVER, method=True, inplace="function"
)
def ceil(input: Tensor) -> Tensor:
    """The least integer not below `input`."""
    return -floor(-input) if input.dtype in FLOATING else input


@pointwise(
    DEFAULT, dtypes=INTEGER | FLOATING, out="exact", rounding=NEVER, method=True, inplace="function"
)
def trunc(input: Tensor) -> Tensor:
    """`input` rounded toward zero."""
    return where(input < 0, ceil(input), floor(input)) if input.dtype in FLOATING else input


fix = trunc


@pointwise(OP_MATH, dtypes=FLOATING, out="exact", rounding=ONCE, method=True, inplace="function")
def frac(input: Tensor) -> Tensor:
    """`input - trunc(input)`, which is negative for a negative fraction and NaN at an infinity."""
    return input - trunc(input)


@pointwise(
    OP_MATH,
    dtypes=INTEGER | FLOATING,
    out="exact",
    rounding=lambda decimals: Rounding.SEVERAL if decimals else NEVER,
    method=True,
    inplace="function",
)
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """The nearest multiple of `10^-decimals`, where a tie goes to the even multiple.

    By default that is the nearest integer, a zero keeps the sign of the input, and integers are
    unchanged. Other `decimals` need a floating input, and may be negative. The input is then
    scaled, rounded and scaled back. The scaling itself rounds, so a near tie may go either way. An
    input that it would make overflow is unchanged.

    >>> round(tensor([0.5, 1.5, 2.5, -0.4]))
    tensor([0., 2., 2., -0.])
    >>> round(tensor([1234.0, 1250.0]), decimals=-2)
    tensor([1200., 1200.])
    """
    if not decimals:
        return prims.round(input) if input.dtype in FLOATING else input
    require_dtype("round", input.dtype, FLOATING, "decimals with an input")
    # The scale comes in two factors, since one that reaches the subnormals would overflow.
    most = int(math.log10(limits(input.dtype)[1]))
    first = min(abs(decimals), most)
    scale, rest = 10.0**first, 10.0 ** min(abs(decimals) - first, most)
    if decimals < 0:
        return prims.round(input / scale / rest) * rest * scale
    scaled = input * scale * rest
    return where(isinf(scaled), prims.stop_gradient(input), prims.round(scaled) / rest / scale)
