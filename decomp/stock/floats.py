"""Floating-point technique that the stock rules share: bits, exact products and polynomials."""

import functools
import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import prims
from prims import dtypes, where
from refs.core import Tensor, cast, constant


def precision(x: Tensor) -> int:
    """The bits in a significand of `x`: 24 or 53."""
    return int(dtypes.finfo(x.dtype).nmant) + 1


def bias(x: Tensor) -> int:
    """What is added to an exponent of `x` to store it: 127 or 1023."""
    return int(dtypes.finfo(x.dtype).maxexp) - 1


def bits(x: Tensor) -> Tensor:
    """`x` read as a signed integer."""
    return prims.bitcast(x, dtypes.INFO[x.dtype].bits)


def with_sign(magnitude: Tensor, x: Tensor) -> Tensor:
    """`magnitude`, negated if the sign bit of `x` is set."""
    return where(x.signbit(), -magnitude, magnitude)


def odd_function(x: Tensor, of_magnitude: Callable[[Tensor], Tensor]) -> Tensor:
    """The function with `f(-x) = -f(x)` that is `of_magnitude` from +0 on."""
    return with_sign(of_magnitude(with_sign(x, x)), x)


def stored_exponent(x: Tensor) -> Tensor:
    """The exponent field of an `x` that is not negative."""
    return prims.idiv(bits(x), 2 ** (precision(x) - 1))


def times_power_of_two(x: Tensor, exponent: Tensor) -> Tensor:
    """`x * 2^exponent`, in two steps so that the exponent may be twice that of a normal number."""
    half = prims.idiv(exponent, 2)
    for part in (half, exponent - half):
        x = x * prims.bitcast((part + bias(x)) * 2 ** (precision(x) - 1), x.dtype)
    return x


def near_one(x: Tensor) -> tuple[Tensor, Tensor]:
    """`m` and an integral `e` with `x = m * 2^e`. A positive finite `x` has `1/2 <= m^2 <= 2`."""
    tiny = x < 1
    scaled = prims.abs(where(tiny, x * 2.0 ** precision(x), x * 0.25)) * math.sqrt(2)
    exponent = stored_exponent(scaled) - bias(x)
    exponent = where(tiny, exponent - precision(x), exponent + 2)
    return times_power_of_two(x, -exponent), cast(exponent, x.dtype)


def exact_sum(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """`a + b` rounded, and the error of that, by Knuth's method."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(x: Tensor) -> tuple[Tensor, Tensor]:
    spread = x * (2.0 ** math.ceil(precision(x) / 2) + 1)
    high = spread - (spread - x)
    return high, x - high


def exact_product(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """`a * b` rounded, and the error of that, by Dekker's method. Neither may be near overflow."""
    product, (a1, a2), (b1, b2) = a * b, _halves(a), _halves(b)
    return product, a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """The polynomial in `x` with these coefficients, the constant term first."""
    total = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = prims.add(prims.mul(x, total), coefficient)
    return total


def interpolant(
    function: Callable[[Any, Any], Any], low: float, high: float, single: int, double: int
) -> Callable[[Tensor], Tensor]:
    """The polynomial that meets `function(mpmath, t)` at the Chebyshev points of `[low, high]`.

    It has `single` terms in float32 and `double` in float64, which are found on first use.
    """

    @functools.cache
    def coefficients(count: int) -> list[float]:
        mp = importlib.import_module("mpmath").mp.clone()
        mp.dps = 60
        cosines = (mp.cospi((k + mp.mpf(0.5)) / count) for k in range(count))
        points = [(low + high + (high - low) * cosine) / 2 for cosine in cosines]
        powers = [[t**n for n in range(count)] for t in points]
        return [float(c) for c in mp.lu_solve(powers, [function(mp, t) for t in points])]

    return lambda t: polynomial(t, coefficients(single if precision(t) == 24 else double))
