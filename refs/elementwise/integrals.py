"""The error function and the gamma function."""

import math
from collections.abc import Callable

import prims
from refs.core import (
    FLOATING,
    INT_TO_FLOAT,
    INTEGER,
    LIBRARY,
    OP_MATH,
    REAL,
    Tensor,
    is_int,
    pointwise,
)
from refs.core.orders import row_major
from refs.elementwise.selection import where

__all__ = [
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "igamma",
    "igammac",
    "lgamma",
    "mvlgamma",
    "polygamma",
]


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
    """The inverse of `erf`. It is `-inf` at -1, `inf` at 1, and NaN outside that range."""
    return prims.erfinv(input)


@pointwise(INT_TO_FLOAT, dtypes=REAL, method=True, inplace=True)
def lgamma(input: Tensor) -> Tensor:
    """`log |Gamma(input)|`. It is `inf` at 0, at the negative integers and at both infinities."""
    return prims.lgamma(input)


@pointwise(INT_TO_FLOAT, dtypes=REAL, method=True, inplace=True)
def digamma(input: Tensor) -> Tensor:
    """The derivative of `lgamma`.

    It is `-inf` at `0.0` and `inf` at `-0.0`. It is NaN at the negative integers and at `-inf`.

    >>> digamma(tensor([1.0, 0.0, -1.0]))
    tensor([-0.5772,    -inf,     nan])
    """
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

    That is the logarithm of the multivariate gamma function of dimension `p >= 1`. It is defined
    for `input > (p - 1) / 2`, which is not checked.

    >>> mvlgamma(tensor([1.0, 2.0]), 2)
    tensor([1.1447, 0.4516])
    """

    def terms(start: int, stop: int) -> Tensor:
        if stop - start == 1:
            return lgamma(input - start / 2)
        middle = (start + stop) // 2  # Pairwise summation keeps the rounding error small.
        return terms(start, middle) + terms(middle, stop)

    return terms(0, p) + p * (p - 1) / 4 * math.log(math.pi)


def _require_an_order(n: int) -> None:
    if not is_int(n):
        raise TypeError(f"polygamma: n must be an int, got {n!r}.")
    if not 0 <= n < 2**31:
        raise RuntimeError(f"polygamma: n is the order of a derivative, and cannot be {n}.")


def _order_last(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def polygamma(self: Tensor, n: int) -> Tensor:
        """`refs.polygamma(n, self)`."""
        return op(n, self)

    return polygamma


@pointwise(
    INT_TO_FLOAT, dtypes=REAL, check_dtypes=_require_an_order, method=_order_last, inplace=True
)
def polygamma(n: int, input: Tensor) -> Tensor:
    """Derivative number `n` of `digamma`: for `n > 0`, `(-1)^(n + 1) n! zeta(n + 1, input)`.

    At 0 and the negative integers that is infinite, with the sign of `(-1)^(n + 1)`. As in PyTorch,
    it is NaN at `-inf` for `n = 1`, and at `inf` for every greater `n`.

    >>> polygamma(1, tensor([1.0, 0.5]))
    tensor([1.6449, 4.9348])
    """
    if not n:
        return digamma(input)
    undefined = input == (-math.inf if n == 1 else math.inf)
    return where(undefined, math.nan, prims.polygamma(n, input))


@pointwise(OP_MATH, dtypes=FLOATING, method=True, inplace=True)
def igamma(input: Tensor, other: Tensor) -> Tensor:
    """The regularised lower incomplete gamma function, with `input` as the shape `a`.

    It is the integral of `t^(a - 1) exp(-t) / Gamma(a)` from 0 to `other`. It is NaN if either is
    negative, or if both are 0 or both infinite. Only `other` has a gradient.

    >>> igamma(tensor([1.0, 2.0]), tensor(1.0))
    tensor([0.6321, 0.2642])
    """
    return prims.igamma(input, other)


@pointwise(OP_MATH, dtypes=FLOATING, method=True, inplace=True)
def igammac(input: Tensor, other: Tensor) -> Tensor:
    """`1 - igamma(input, other)`, accurate where that is small.

    >>> igammac(tensor(1.0), tensor([1.0, 50.0]))
    tensor([3.6788e-01, 1.9287e-22])
    """
    return prims.igammac(input, other)
