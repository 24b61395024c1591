"""The error function and the gamma function."""

import math

import prims
from refs.core import FLOATING, INT_TO_FLOAT, INTEGER, LIBRARY, REAL, Tensor, is_int, pointwise
from refs.core.orders import row_major

__all__ = ["digamma", "erf", "erfc", "erfinv", "lgamma", "mvlgamma"]


@pointwise(INT_TO_FLOAT, dtypes=REAL, rounding=LIBRARY, method=True, inplace="function")
def erf(input: Tensor) -> Tensor:
    """The error function: `2 / sqrt(pi)` times the integral of `exp(-t^2)` from 0 to `input`."""
    return prims.erf(input)


@pointwise(INT_TO_FLOAT, dtypes=REAL, rounding=LIBRARY, method=True, inplace="function")
def erfc(input: Tensor) -> Tensor:
    """`1 - erf(input)`, accurate where that is small."""
    return prims.erfc(input)


@pointwise(INT_TO_FLOAT, dtypes=REAL, method=True, inplace=True)
def erfinv(input: Tensor) -> Tensor:
    """The inverse of `erf`."""
    return prims.erfinv(input)


@pointwise(INT_TO_FLOAT, dtypes=REAL, method=True, inplace=True)
def lgamma(input: Tensor) -> Tensor:
    """`log |Gamma(input)|`."""
    return prims.lgamma(input)


@pointwise(INT_TO_FLOAT, dtypes=REAL, method=True, inplace=True)
def digamma(input: Tensor) -> Tensor:
    """The derivative of `lgamma`."""
    return prims.digamma(input)


def _require_a_dimension(p: int) -> None:
    if not is_int(p):
        raise TypeError(f"mvlgamma: p must be an int, got {p!r}.")
    if p < 1:
        raise RuntimeError(f"mvlgamma: p must be at least 1, got {p}.")


@pointwise(
    INT_TO_FLOAT,
    dtypes=INTEGER | FLOATING,
    check_dtypes=_require_a_dimension,
    method=True,
    inplace=True,
    order=row_major,
)
def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The sum of `lgamma(input - j / 2)` over `0 <= j < p`, plus `p (p - 1) / 4 * log(pi)`.

    It is defined for `input > (p - 1) / 2`.
    """

    def terms(start: int, stop: int) -> Tensor:
        if stop - start == 1:
            return lgamma(input - start / 2)
        middle = (start + stop) // 2  # Adding in halves keeps a long sum from drifting.
        return terms(start, middle) + terms(middle, stop)

    return terms(0, p) + p * (p - 1) / 4 * math.log(math.pi)
