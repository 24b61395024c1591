"""The standard normal distribution, and the scaled error function behind its tails."""

import math

import prims
from refs.core import INT_TO_FLOAT, REAL, Tensor, pointwise
from refs.elementwise import erfc, exp, log, log1p, where

__all__ = ["erfcx", "log_ndtr", "ndtr", "ndtri"]


#: From here on, sixteen levels of the continued fraction give full precision.
_FAR = 6


def _laplace_fraction(x: Tensor) -> Tensor:
    """The `k` for which `erfcx(x)` is `1 / (sqrt(pi) * (x + k))`, for `x >= _FAR`."""
    fraction = 8 / x
    for level in range(15, 0, -1):
        fraction = level / 2 / (x + fraction)
    return fraction


def _erfcx_slope(input: Tensor, out: Tensor) -> Tensor:
    far = input > _FAR
    plain = where(far, 0, input) * out * 2 - 2 / math.sqrt(math.pi)
    # Far out that cancels, and leaves `-2 k erfcx(x)`.
    return where(far, -2 * _laplace_fraction(where(far, input, _FAR)) * out, plain)


@pointwise(INT_TO_FLOAT, dtypes=REAL, derivative=_erfcx_slope)
def erfcx(input: Tensor) -> Tensor:
    """`exp(input^2) * erfc(input)`, which stays in range where those two factors do not."""
    return prims.erfcx(input)


@pointwise(INT_TO_FLOAT, dtypes=REAL, saves={"input": ["out"]})
def ndtr(input: Tensor) -> Tensor:
    """`erfc(-input / sqrt(2)) / 2`: the cumulative distribution function of the standard normal."""
    # `1 + erf` would cancel in the lower tail.
    return erfc(input * -math.sqrt(0.5)) / 2


def density(x: Tensor) -> Tensor:
    """The derivative of `ndtr`."""
    return exp(x / -2 * x) / math.sqrt(2 * math.pi)


def _log_ndtr_slope(input: Tensor) -> Tensor:
    depth = input * -math.sqrt(0.5)
    far = depth > _FAR
    x, depth = where(far, 0, input), where(far, depth, _FAR)
    # Far out both the density and the probability vanish, but not their ratio.
    return where(far, math.sqrt(2) * (depth + _laplace_fraction(depth)), density(x) / ndtr(x))


@pointwise(INT_TO_FLOAT, dtypes=REAL, derivative=_log_ndtr_slope)
def log_ndtr(input: Tensor) -> Tensor:
    """`log(ndtr(input))`, which stays accurate where `ndtr` underflows or rounds to 1."""
    positive = input > 0
    upper, lower = where(positive, input, 0), where(positive, 0, input)
    lower_tail = log(erfcx(lower * -math.sqrt(0.5)) / 2) - lower / 2 * lower
    return where(positive, log1p(-ndtr(-upper)), lower_tail)


@pointwise(INT_TO_FLOAT, dtypes=REAL, saves={"input": ["out"]})
def ndtri(input: Tensor) -> Tensor:
    """The inverse of `ndtr`: the quantile function of the standard normal distribution.

    It is `-inf` at 0, `inf` at 1, and NaN outside `[0, 1]`.

    >>> special.ndtri(tensor([0.0, 0.5, 0.975]))
    tensor([  -inf, 0.0000, 1.9600])
    """
    return prims.ndtri(input)
