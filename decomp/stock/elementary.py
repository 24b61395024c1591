"""Stock rules for the elementary functions, from exp, log, sqrt, sin and cos."""

import math

import prims
from decomp.stock.floats import bits, interpolant, near_one, odd_function, with_sign
from decomp.stock.rules import rule
from prims import exp, log, sqrt, where
from prims.dtypes import FLOATING
from refs import Tensor

#: Past this, `e^-x` is lost beside `e^x`.
_LARGE = 20
#: Past this, 1 is lost beside `x^2`.
_HUGE = 2.0**28

_expm1_tail = interpolant(lambda mp, x: (mp.expm1(x) - x) / x**2, -1, 1, single=8, double=14)
_atan_tail = interpolant(
    lambda mp, t: (mp.atan(t**0.5) / t**0.5 - 1) / t, 0, 1, single=9, double=21
)


@rule(prims.expm1, FLOATING, ulps=6)
def expm1(x: Tensor) -> Tensor:
    """A polynomial where `exp(x) - 1` would cancel."""
    small = (x > -1) & (x < 1)
    t = where(small, x, 0)
    return where(small, t * (1 + t * _expm1_tail(t)), exp(x) - 1)


@rule(prims.log1p, FLOATING, ulps=6)
def log1p(x: Tensor) -> Tensor:
    """`log(1 + x)`, corrected to first order for the rounding of `1 + x`."""
    u = 1 + x
    correction = where((u > 0) & (u < math.inf), (x - (u - 1)) / u, 0)
    return where(u == 1, x, log(u) + correction)


@rule(prims.log2, FLOATING, ulps=8)
def log2(x: Tensor) -> Tensor:
    """The exponent is taken out first, so that a power of two gives an integer."""
    significand, exponent = near_one(x)
    return exponent + log(significand) / math.log(2)


@rule(prims.log10, FLOATING, ulps=8)
def log10(x: Tensor) -> Tensor:
    """`log(x) / log(10)`."""
    return log(x) / math.log(10)


@rule(prims.tan, FLOATING, ulps=6)
def tan(x: Tensor) -> Tensor:
    """`sin(x) / cos(x)`."""
    return prims.sin(x) / prims.cos(x)


def _angle(rise: Tensor, run: Tensor | float) -> Tensor:
    """The angle of a point in the first quadrant: a polynomial in the lesser of its two ratios."""
    steep = rise > run
    ratio = where(steep, run, rise) / where(steep, rise, run)
    square = ratio * ratio
    angle = ratio + ratio * (square * _atan_tail(square))
    return where(steep, math.pi / 2 - angle, angle)


@rule(prims.atan, FLOATING, ulps=3)
def atan(x: Tensor) -> Tensor:
    """The angle of `(1, x)`."""
    return odd_function(x, lambda a: _angle(a, 1.0))


@rule(prims.atan2, FLOATING, ulps=3)
def atan2(a: Tensor, b: Tensor) -> Tensor:
    """The angle in the first quadrant, mirrored by the signs, which those of zeros count among."""
    rise, run = with_sign(a, a), with_sign(b, b)
    infinite = (rise == math.inf) & (run == math.inf)
    origin = rise + run == 0
    angle = _angle(where(infinite, 1, where(origin, 0, rise)), where(infinite | origin, 1, run))
    return with_sign(where(bits(b) < 0, math.pi - angle, angle), a)


@rule(prims.asin, FLOATING, ulps=4)
def asin(x: Tensor) -> Tensor:
    """The angle of `(sqrt(1 - x^2), x)`."""
    return odd_function(x, lambda a: _angle(a, sqrt((1 - a) * (1 + a))))


@rule(prims.acos, FLOATING, ulps=4)
def acos(x: Tensor) -> Tensor:
    """The angle of `(x, sqrt(1 - x^2))`."""
    return prims.atan2(sqrt((1 - x) * (1 + x)), x)


def _half_exp(x: Tensor) -> Tensor:
    """`e^x / 2`, which is finite for a little longer than `e^x`."""
    root = exp(x * 0.5)
    return root * 0.5 * root


@rule(prims.sinh, FLOATING, ulps=8)
def sinh(x: Tensor) -> Tensor:
    """`(t + t / (t + 1)) / 2` for `t = expm1(|x|)`."""

    def of_magnitude(a: Tensor) -> Tensor:
        t = prims.expm1(where(a < _LARGE, a, 0))
        return where(a < _LARGE, (t + t / (t + 1)) * 0.5, _half_exp(a))

    return odd_function(x, of_magnitude)


@rule(prims.cosh, FLOATING, ulps=8)
def cosh(x: Tensor) -> Tensor:
    """`(e^x + e^-x) / 2`."""
    a = with_sign(x, x)
    growth = exp(where(a < _LARGE, a, 0))
    return where(a < _LARGE, (growth + 1 / growth) * 0.5, _half_exp(a))


@rule(prims.tanh, FLOATING, ulps=6)
def tanh(x: Tensor) -> Tensor:
    """`t / (t + 2)` for `t = expm1(2|x|)`."""

    def of_magnitude(a: Tensor) -> Tensor:
        t = prims.expm1(where(a > _LARGE, _LARGE, a) * 2)
        return t / (t + 2)

    return odd_function(x, of_magnitude)


@rule(prims.asinh, FLOATING, ulps=8)
def asinh(x: Tensor) -> Tensor:
    """`log(a + sqrt(a^2 + 1))` for `a = |x|`, with the 1 taken out of the logarithm."""

    def of_magnitude(a: Tensor) -> Tensor:
        huge = a > _HUGE
        t = where(huge, 0, a)
        moderate = prims.log1p(t + t * t / (1 + sqrt(t * t + 1)))
        return where(huge, log(where(huge, a, 1)) + math.log(2), moderate)

    return odd_function(x, of_magnitude)


@rule(prims.acosh, FLOATING, ulps=8)
def acosh(x: Tensor) -> Tensor:
    """`log(x + sqrt(x^2 - 1))`, in terms of `t = x - 1`."""
    huge = x > _HUGE
    t = where(huge, 1, where(x < 1, math.nan, x - 1))
    return where(huge, log(x) + math.log(2), prims.log1p(t + sqrt(t * (t + 2))))


@rule(prims.atanh, FLOATING, ulps=8)
def atanh(x: Tensor) -> Tensor:
    """`log((1 + a) / (1 - a)) / 2` for `a = |x|`, with the 1 taken out of the logarithm."""
    return odd_function(x, lambda a: prims.log1p(2 * a / (1 - a)) * 0.5)
