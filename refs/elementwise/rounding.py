"""Rounding to whole numbers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import prims
from refs.core import DEFAULT, FLOATING, INTEGER, OP_MATH, pointwise
from refs.elementwise.selection import where

if TYPE_CHECKING:
    from refs import Tensor

__all__ = ["ceil", "fix", "floor", "frac", "round", "trunc"]


@pointwise(DEFAULT, dtypes=INTEGER | FLOATING)
def floor(input: Tensor) -> Tensor:
    """The greatest integer not above `input`."""
    return prims.floor(input) if input.dtype in FLOATING else input


@pointwise(DEFAULT, dtypes=INTEGER | FLOATING)
def ceil(input: Tensor) -> Tensor:
    """The least integer not below `input`."""
    return -floor(-input) if input.dtype in FLOATING else input


@pointwise(DEFAULT, dtypes=INTEGER | FLOATING)
def trunc(input: Tensor) -> Tensor:
    """`input` rounded toward zero."""
    return where(input < 0, ceil(input), floor(input)) if input.dtype in FLOATING else input


fix = trunc


@pointwise(OP_MATH, dtypes=FLOATING)
def frac(input: Tensor) -> Tensor:
    """`input - trunc(input)`."""
    return input - trunc(input)


@pointwise(OP_MATH, dtypes=INTEGER | FLOATING)
def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """The nearest multiple of `10^-decimals`; ties go to even."""
    if input.dtype in INTEGER:
        return input
    if decimals < 0:
        return prims.round(input / 10.0**-decimals) * 10.0**-decimals
    return prims.round(input * 10.0**decimals) / 10.0**decimals
