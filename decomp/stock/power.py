"""The stock rule for `a^b` on floats.

`exp(b * log(a))` magnifies the logarithm's rounding hundreds of times, so the logarithm is carried
as a pair of floats whose sum has more digits than either.
"""

import math

import numpy as np

import prims
from decomp.stock.floats import (
    bias,
    bits,
    exact_product,
    exact_sum,
    near_one,
    polynomial,
    precision,
    times_power_of_two,
    with_sign,
)
from decomp.stock.rules import rule
from prims import dtypes, where
from prims.dtypes import FLOATING
from refs.core import Tensor, cast, constant, value_of

#: `2 / log(2)` is this float plus this remainder.
_SCALE, _SCALE_REST = 2.8853900817779268, 4.071054748186206e-17


def _log2(x: Tensor) -> tuple[Tensor, Tensor]:
    """`log2(x)` as a pair: `e + 2 atanh(s) / log(2)`, for `x = 2^e (1 + s) / (1 - s)`."""
    m, exponent = near_one(x)
    s = (m - 1) / (m + 1)
    denominator, lost = exact_sum(m, constant(1, x.dtype))
    product, error = exact_product(s, denominator)
    s_rest = (m - 1 - product - error - s * lost) / denominator
    square = s * s
    series = polynomial(square, [1 / (2 * k + 3) for k in range(precision(x) // 5 + 1)])
    atanh, rest = exact_sum(s, s * square * series + s_rest * (1 + square))
    scale_rest = _SCALE - float(x.dtype.type(_SCALE)) + _SCALE_REST
    high, low = exact_product(atanh, constant(_SCALE, x.dtype))
    high, carry = exact_sum(exponent, high)
    return high, carry + (low + rest * _SCALE + atanh * scale_rest)


def _positive_power(a: Tensor, b: Tensor) -> Tensor:
    rough = prims.stop_gradient(b) * prims.log(prims.stop_gradient(a))
    # Elsewhere the result is 0, infinite or NaN, and the rough one is right.
    moderate = (prims.abs(rough) < bias(a)) & (prims.abs(b) < 2.0 ** (2 * precision(a)))
    high, low = _log2(where(moderate, a, 1))
    exponent = where(moderate, b, 0)
    product, error = exact_product(exponent, high)
    whole = prims.round(product)
    fraction = prims.exp((product - whole + (error + exponent * low)) * math.log(2))
    scaled = times_power_of_two(fraction, cast(whole, dtypes.INFO[a.dtype].bits))
    return where(moderate, scaled, prims.exp(where((a == 1) | (b == 0), 0, rough)))


@rule(prims.pow, FLOATING, ulps=16)
def pow(a: Tensor, b: Tensor) -> Tensor:
    """`2^(b log2 |a|)`, with the sign and the special cases of C's pow. A square is a product."""
    if type(fixed := value_of(b)) is np.ndarray and not fixed.ndim and fixed == 2:
        return a * a
    magnitude = _positive_power(with_sign(a, a), b)
    integral = prims.floor(b) == b
    odd = integral & (prims.floor(b * 0.5) != b * 0.5)
    power = where(odd & (bits(a) < 0), -magnitude, magnitude)
    power = where((a < 0) & (a > -math.inf) & ~integral, math.nan, power)
    return where((a == 0) & (b == 1), a, power)
