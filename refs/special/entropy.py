"""The terms of entropies."""

import math

from refs.core import INT_TO_FLOAT, REAL, Tensor, pointwise
from refs.elementwise import log, log1p, where
from refs.elementwise.exponentials import times_logarithm

__all__ = ["entr", "xlog1py"]


def _entr_slope(input: Tensor) -> Tensor:
    return -1 - log(input)


@pointwise(INT_TO_FLOAT, dtypes=REAL, derivative=_entr_slope)
def entr(input: Tensor) -> Tensor:
    """`-input * log(input)`; 0 at 0, and `-inf` below."""
    return where(input < 0, -math.inf, where(input == 0, 0, -input * log(input)))


@pointwise(INT_TO_FLOAT, dtypes=REAL)
def xlog1py(input: Tensor, other: Tensor) -> Tensor:
    """`input * log1p(other)`, but 0 where `input` is 0 and `other` is not NaN."""
    return times_logarithm(input, other, log1p)
