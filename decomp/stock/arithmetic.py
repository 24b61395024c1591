"""Stock rules for the exact pointwise prims on real numbers."""

import math

import prims
from decomp.stock.floats import bias, bits, odd_function, precision, stored_exponent, with_sign
from decomp.stock.integers import power_by_squaring
from decomp.stock.rules import rule
from prims import dtypes, where
from prims.dtypes import FLOATING, INTEGER, NUMERIC, REAL, STORABLE
from refs.core import Tensor, cast


@rule(prims.neg, INTEGER | FLOATING)
def neg(x: Tensor) -> Tensor:
    """`x * -1`, which unlike `0 - x` gives -0 for 0."""
    return prims.mul(x, -1)


@rule(prims.sub, NUMERIC)
def sub(a: Tensor, b: Tensor) -> Tensor:
    """`a + -b`."""
    return prims.add(a, prims.neg(b))


@rule(prims.abs, INTEGER | FLOATING)
def abs(x: Tensor) -> Tensor:
    """`-x` below zero, `x` above it, and +0 for either zero."""
    return where(prims.eq(x, 0), 0, where(prims.lt(x, 0), prims.neg(x), x))


@rule(prims.le, dtypes.ANY_REAL)
def le(a: Tensor, b: Tensor) -> Tensor:
    """`a < b` or `a == b`."""
    return prims.bitwise_or(prims.lt(a, b), prims.eq(a, b))


def _extremum(a: Tensor, b: Tensor, a_wins: Tensor, b_wins: Tensor) -> Tensor:
    if a.dtype in FLOATING:
        b = where(b_wins, b, where(prims.eq(a, b), b, prims.add(a, b)))
    return where(a_wins, a, b)


@rule(prims.maximum, REAL)
def maximum(a: Tensor, b: Tensor) -> Tensor:
    """The greater by comparison; a sum brings out a NaN."""
    return _extremum(a, b, prims.lt(b, a), prims.lt(a, b))


@rule(prims.minimum, REAL)
def minimum(a: Tensor, b: Tensor) -> Tensor:
    """The lesser by comparison; a sum brings out a NaN."""
    return _extremum(a, b, prims.lt(a, b), prims.lt(b, a))


@rule(prims.floor, FLOATING)
def floor(x: Tensor) -> Tensor:
    """Truncate through an integer, and step down where that rounded up."""
    fractional = prims.abs(x) < 2.0 ** (precision(x) - 1)
    whole = cast(cast(where(fractional, x, 0), dtypes.INFO[x.dtype].bits), x.dtype)
    return where(fractional & (x != 0), where(x < whole, whole - 1, whole), prims.stop_gradient(x))


@rule(prims.round, FLOATING)
def round(x: Tensor) -> Tensor:
    """Adding a number that is too large to have a fraction makes the addition do the rounding."""
    large = 2.0 ** (precision(x) - 1)
    return odd_function(prims.stop_gradient(x), lambda a: where(a < large, a + large - large, a))


def _significand(x: Tensor) -> tuple[Tensor, Tensor]:
    """The integers `m` and `e` for which `x`, not negative, is `m * 2^e` least subnormals."""
    exponent = prims.maximum(stored_exponent(x) - 1, 0)
    return bits(x) - exponent * 2 ** (precision(x) - 1), exponent


@rule(prims.fmod, FLOATING)
def fmod(a: Tensor, b: Tensor) -> Tensor:
    """With integer significands, `m * 2^d` modulo `n`: exact however far apart `a` and `b` are."""
    x, y = prims.abs(a), prims.abs(b)
    reduces = (y <= x) & (x < math.inf) & (y > 0)
    x, y = where(reduces, x, 1), where(reduces, y, 1)
    (m, high), (n, low) = _significand(x), _significand(y)

    def times(i: Tensor, j: Tensor) -> Tensor:
        # The quotient is off by a few at most, so the products wrap but their difference is small.
        quotient = cast(cast(i, a.dtype) * cast(j, a.dtype) / cast(n, a.dtype), i.dtype)
        return prims.fmod(i * j - quotient * n, n)

    steps = (2 * bias(a)).bit_length()
    rest = power_by_squaring(prims.fmod(m, n), prims.fmod(2, n), high - low, steps, times)
    fixed_x, fixed_y = prims.stop_gradient(x), prims.stop_gradient(y)
    rest = cast(where(rest < 0, rest + n, rest), a.dtype) * (fixed_y / cast(n, a.dtype))
    # Both terms are zero. They carry the derivative, which integers cannot.
    quotient = prims.minimum(prims.round((x - rest) / y), dtypes.limits(a.dtype)[1])
    rest = rest + (x - fixed_x) - quotient * (y - fixed_y)
    return where(reduces, with_sign(rest, a), where(prims.abs(a) < prims.abs(b), a, a + math.nan))


@rule(prims.clone, STORABLE)
def clone(x: Tensor) -> Tensor:
    """A graph's values are never written to, so a copy is the value itself."""
    return x


@rule(prims.stop_gradient, STORABLE - {dtypes.complex128})
def stop_gradient(x: Tensor) -> Tensor:
    """No derivative passes through an integer."""
    return prims.bitcast(bits(x), x.dtype) if x.dtype in dtypes.ANY_INEXACT else x
