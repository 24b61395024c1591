"""Stock rules for the error function and its complements."""

import math
from typing import Any

import prims
from decomp.stock.floats import exact_product, interpolant, with_sign
from decomp.stock.rules import rule
from prims import where
from prims.dtypes import FLOATING
from refs import Tensor

#: `(x - _CENTRE) / (x + _CENTRE)` maps all positive numbers to the range from -1 to 1.
_CENTRE = 3
#: Past this, `e^(x^2)` overflows and `e^(-x^2)` vanishes.
_LARGE = 30


def _scaled_erfcx(mp: Any, q: Any) -> Any:
    """`(x + 1/2) erfcx(x)`, which varies little, at the `x` that maps to `q`."""
    x = _CENTRE * (1 + q) / (1 - q)
    return (x + 0.5) * mp.erfc(x) * mp.exp(x * x)


_erfcx_polynomial = interpolant(_scaled_erfcx, -1, 1, single=12, double=27)
_erf_over_x = interpolant(lambda mp, t: mp.erf(t**0.5) / t**0.5, 0, 1, single=7, double=13)


def _positive_erfcx(a: Tensor) -> Tensor:
    return _erfcx_polynomial(1 - 2 * _CENTRE / (a + _CENTRE)) / (a + 0.5)


def _square(a: Tensor) -> tuple[Tensor, Tensor]:
    """`a^2` and its rounding error, which an exponential would magnify `a^2` times."""
    bounded = where(a > _LARGE, _LARGE, a)
    return exact_product(bounded, bounded)


@rule(prims.erfcx, FLOATING, ulps=8)
def erfcx(x: Tensor) -> Tensor:
    """A polynomial in a bounded variable; `2 e^(x^2) - erfcx(-x)` below zero."""
    positive = _positive_erfcx(with_sign(x, x))
    square, error = _square(where(x < 0, -x, 0))
    negative = prims.exp(square) * (2 + 2 * error) - positive
    return where(x < 0, negative, where(x < 2.0**-30, 1 - x * (2 / math.sqrt(math.pi)), positive))


@rule(prims.erfc, FLOATING, ulps=10)
def erfc(x: Tensor) -> Tensor:
    """`erfcx(x) e^(-x^2)`; `2 - erfc(-x)` below zero; `1 - erf(x)` where that does not cancel."""
    a = with_sign(x, x)
    square, error = _square(a)
    tail = _positive_erfcx(a) * (1 - error) * prims.exp(-square)
    t = where(a < 0.5, x, 0)
    return where(a < 0.5, 1 - t * _erf_over_x(t * t), where(x < 0, 2 - tail, tail))


@rule(prims.erf, FLOATING, ulps=4)
def erf(x: Tensor) -> Tensor:
    """A polynomial below 1 in magnitude, and `1 - erfc` from there on."""
    a = with_sign(x, x)
    t, a = where(a < 1, x, 0), where(a > _LARGE, _LARGE, a)
    far = with_sign(1 - _positive_erfcx(a) * prims.exp(-(a * a)), x)
    return where(a < 1, t * _erf_over_x(t * t), far)
