"""Exponentials, logarithms, and the functions of probabilities that are made of them."""

import math
from collections.abc import Callable

import prims
from refs.core import (
    FLOATING,
    INEXACT,
    INT_TO_FLOAT,
    LIBRARY,
    OP_MATH,
    REAL,
    Tensor,
    as_tensor,
    pointwise,
)
from refs.elementwise.comparison import isfinite, isinf, isnan
from refs.elementwise.complex_numbers import real
from refs.elementwise.powers import pow
from refs.elementwise.selection import where

__all__ = [
    "exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "logaddexp", "logaddexp2", "logit",
    "sigmoid", "xlogy",
]  # fmt: skip


@pointwise(INT_TO_FLOAT, saves_output=True, rounding=LIBRARY, method=True, inplace="function")
def exp(input: Tensor) -> Tensor:
    """`e^input`."""
    return prims.exp(input)


@pointwise(INT_TO_FLOAT, saves_output=True, rounding=LIBRARY, method=True, inplace="function")
def exp2(input: Tensor) -> Tensor:
    """`2^input`."""
    return pow(2, input)


@pointwise(INT_TO_FLOAT, saves_output=True, rounding=LIBRARY, method=True, inplace="function")
def expm1(input: Tensor) -> Tensor:
    """`e^input - 1`, accurate near 0."""
    return prims.expm1(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def log(input: Tensor) -> Tensor:
    """The natural logarithm."""
    return prims.log(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def log1p(input: Tensor) -> Tensor:
    """`log(1 + input)`, accurate near 0."""
    return prims.log1p(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def log2(input: Tensor) -> Tensor:
    """The logarithm to base 2."""
    return prims.log2(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def log10(input: Tensor) -> Tensor:
    """The logarithm to base 10."""
    return prims.log10(input)


def _larger_and_gap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The one with the larger real part, and the other minus it; for equal infinities, 0."""
    first = real(a) >= real(b)
    larger, smaller = where(first, a, b), where(first, b, a)
    return larger, where((a == b) & isinf(a), 0, smaller - larger)


@pointwise(OP_MATH, dtypes=INEXACT, method=True)
def logaddexp(input: Tensor, other: Tensor) -> Tensor:
    """`log(exp(input) + exp(other))`, computed so that no exponential overflows.

    An operand of `-inf` gives the other one, and two equal infinities give that infinity.

    >>> logaddexp(tensor([1000.0, -inf]), tensor([1000.0, -inf]))
    tensor([1000.6932,      -inf])
    """
    larger, gap = _larger_and_gap(input, other)
    return larger + log1p(exp(gap))


@pointwise(OP_MATH, dtypes=FLOATING, method=True)
def logaddexp2(input: Tensor, other: Tensor) -> Tensor:
    """`log2(2^input + 2^other)`, computed so that no power overflows.

    An operand of `-inf` gives the other one, and two equal infinities give that infinity.

    >>> logaddexp2(tensor([1000.0, -inf]), tensor([1000.0, 3.0]))
    tensor([1001.,    3.])
    """
    larger, gap = _larger_and_gap(input, other)
    return larger + log1p(exp2(gap)) / math.log(2)


def times_logarithm(x: Tensor, y: Tensor, logarithm: Callable[[Tensor], Tensor]) -> Tensor:
    """`x * logarithm(y)`, but 0 where `x` is 0 and `y` is not NaN."""
    zero = x == 0
    absorbed = zero & ~isfinite(logarithm(y)) & ~isnan(y)
    product = x * where(absorbed, 0, logarithm(where(absorbed, 1, y)))
    # Adding 0 turns -0 into 0 and, unlike selecting 0, keeps the gradient.
    return where(zero, product + 0, product)


@pointwise(INT_TO_FLOAT, dtypes=REAL, method=True, inplace="function")
def xlogy(input: Tensor, other: Tensor) -> Tensor:
    """`input * log(other)`, but 0 where `input` is 0 and `other` is not NaN.

    >>> xlogy(tensor([0.0, 0.0, 2.0]), tensor([0.0, nan, 0.0]))
    tensor([0., nan, -inf])
    """
    return times_logarithm(input, other, log)


@pointwise(INT_TO_FLOAT, saves_output=True, method=True, inplace="function")
def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-input))`."""
    positive = real(input) > 0
    decay = exp(where(positive, -input, input))
    return where(positive, 1, decay) / (1 + decay)


def _log_odds(p: Tensor) -> Tensor:
    # Near 1/2 the odds are near 1, so take their excess over 1, whose numerator is exact.
    small = p < 0.25
    return where(small, log(p / (1 - p)), log1p(where(small, 0, (2 * p - 1) / (1 - p))))


def _logit_slope(input: Tensor, eps: Tensor | None) -> Tensor:
    if eps is None:
        return where((input < 0) | (input > 1), math.nan, 1 / (input * (1 - input)))
    clamped = (input < eps) | (input > 1 - eps) | ((input == 1) & (eps > 0))
    return where(clamped, 0, 1 / where(clamped, 1, input * (1 - input)))


@pointwise(INT_TO_FLOAT, dtypes=REAL, derivative=_logit_slope, method=True, inplace="function")
def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """`log(p / (1 - p))`, the inverse of `sigmoid`.

    Without `eps`, `p` is `input`, and the result is `-inf` at 0, `inf` at 1 and NaN outside that
    range. With it, `p` is `eps` where `input < eps`, and otherwise `1 - eps` where
    `input > 1 - eps`. NaN stays NaN.

    >>> logit(tensor([0.0, 0.5, 2.0]))
    tensor([-inf, 0., nan])
    >>> logit(tensor([0.0, 0.5, 2.0]), eps=0.25)
    tensor([-1.0986,  0.0000,  1.0986])
    """
    if eps is None:
        return _log_odds(input)
    # `1 - eps` would be rounded, so the upper bound is taken by symmetry.
    bound = _log_odds(as_tensor(eps))
    low, high = input < eps, 1 - input < eps
    return where(low, bound, where(high, -bound, _log_odds(where(low | high, 0.5, input))))
