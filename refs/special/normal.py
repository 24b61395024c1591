"""The standard normal distribution, and the scaled error function behind its tails."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import prims
from refs.core import (
    INT_TO_FLOAT,
    REAL,
    pointwise,
)
from refs.elementwise import erfc, exp, log, log1p, where

if TYPE_CHECKING:
    from refs import Tensor

__all__ = ["erfcx", "log_ndtr", "ndtr", "ndtri"]


def _erfcx_slope(input: Tensor, out: Tensor) -> Tensor:
    far = input > 6
    # `2 x y - 2 / sqrt(pi)` cancels there; Laplace's continued fraction gives what is left.
    x = where(far, input, 6)
    fraction = x
    for k in range(16, 1, -1):
        fraction = x + k / 2 / fraction
    return where(far, -out / fraction, where(far, 0, input) * out * 2 - 2 / math.sqrt(math.pi))


@pointwise(INT_TO_FLOAT, dtypes=REAL, derivative=_erfcx_slope)
def erfcx(input: Tensor) -> Tensor:
    """`exp(input^2) * erfc(input)`."""
    return prims.erfcx(input)


@pointwise(INT_TO_FLOAT, dtypes=REAL)
def ndtr(input: Tensor) -> Tensor:
    """The probability that a standard normal variable is below `input`."""
    # `1 + erf` would cancel in the lower tail.
    return erfc(input * -math.sqrt(0.5)) / 2


def _log_ndtr_slope(input: Tensor) -> Tensor:
    """The density over `ndtr`. Both vanish in the lower tail, so their common factor is gone."""
    positive = input > 0
    upper, lower = where(positive, input, 0), where(positive, 0, input)
    return math.sqrt(2 / math.pi) * where(
        positive, exp(upper / -2 * upper) / (2 * ndtr(upper)), 1 / erfcx(lower * -math.sqrt(0.5))
    )


@pointwise(INT_TO_FLOAT, dtypes=REAL, derivative=_log_ndtr_slope)
def log_ndtr(input: Tensor) -> Tensor:
    """`log(ndtr(input))`."""
    positive = input > 0
    upper, lower = where(positive, input, 0), where(positive, 0, input)
    lower_tail = log(erfcx(lower * -math.sqrt(0.5)) / 2) - lower / 2 * lower
    return where(positive, log1p(-ndtr(-upper)), lower_tail)


@pointwise(INT_TO_FLOAT, dtypes=REAL)
def ndtri(input: Tensor) -> Tensor:
    """The inverse of `ndtr`: the quantile function of the standard normal distribution."""
    return prims.ndtri(input)
