"""Elementary functions of float32, as decompositions into arithmetic and bitcasts.

They have no branch and no table, so they vectorise. They hold with or without fused multiply-adds.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import prims
from decomp.compiler import coefficients
from decomp.stock.floats import bits, polynomial
from decomp.table import Table, register_decomposition
from prims import where
from prims.dtypes import float32
from prims.prim import Prim
from refs.core import as_tensor, cast, widened

if TYPE_CHECKING:
    from refs import Tensor

#: Decompositions of exp, expm1, log, log1p, tanh, erf and erfc for float32 and the halves.
approximation_table = Table()
APPROXIMATED: set[Prim] = set()

#: Adding this rounds a small number to an integer, which the low bits of the sum then hold.
_ROUNDER = 1.5 * 2**23
#: The leading bits of log(2): its product with any exponent is exact.
_LOG2_HIGH = round(math.log(2) * 2**15) / 2**15
_SIGN, _ONE_EXPONENT = -(2**31), 2**23
_BITS_OF_SQRT_HALF = 126 * 2**23 + round((math.sqrt(2) - 1) * 2**23)


def _approximates(prim: Prim) -> Callable[[Callable[[Tensor], Tensor]], Any]:
    def register(body: Callable[[Tensor], Tensor]) -> Any:
        @functools.wraps(body)
        def rule(x: Tensor) -> Any:
            x = as_tensor(x)
            wide = widened(x)
            return cast(body(wide), x.dtype) if wide.dtype == float32 else NotImplemented

        APPROXIMATED.add(prim)
        return register_decomposition(prim, approximation_table)(rule)

    return register


def _float(pattern: Tensor) -> Tensor:
    return prims.bitcast(pattern, float32)


def _at_most(x: Tensor, limit: float) -> Tensor:
    return where(x > limit, limit, x)


def _at_least(x: Tensor, limit: float) -> Tensor:
    return where(x < limit, limit, x)


def _with_sign_of(x: Tensor, magnitude: Tensor) -> Tensor:
    return _float(bits(magnitude) | bits(x) & _SIGN)


def _reduced(x: Tensor, offset: int) -> tuple[Tensor, Tensor]:
    """`p` and `k` with `e^x = (1 + p) * 2^k`; `k + offset` comes in the low bits of an integer."""
    rounded = x * (1 / math.log(2)) + (_ROUNDER + offset)
    k = rounded - (_ROUNDER + offset)
    r = x - k * _LOG2_HIGH - k * (math.log(2) - _LOG2_HIGH)
    return r + r * r * polynomial(r, coefficients.EXP), bits(rounded)


@_approximates(prims.exp)
def exp(x: Tensor) -> Tensor:
    """A polynomial times `2^k`, in two halves, since that may itself be subnormal or overflow."""
    p, exponent = _reduced(_at_least(_at_most(x, 89), -104), 2 * 127)
    half = exponent >> 1 << 23
    scale = _float(half)
    return (scale + scale * p) * _float((exponent << 23) - half)


@_approximates(prims.expm1)
def expm1(x: Tensor) -> Tensor:
    """`2^k p + (2^k - 1)`, at half its size until the end so that `2^k` cannot overflow."""
    p, exponent = _reduced(_at_least(_at_most(x, 89), -18), 126)
    half = _float(exponent << 23)
    return where(prims.abs(x) < 2.0**-25, x, (half * p + (half - 0.5)) * 2)


def _exponent(x: Tensor) -> Tensor:
    """The `k` that brings `x / 2^k` within a factor of sqrt(2) of 1, at an exponent's place."""
    return (bits(x) - _BITS_OF_SQRT_HALF) & -_ONE_EXPONENT


def _logarithm(f: Tensor, halvings: Tensor) -> Tensor:
    """`log(1 + f) - halvings * log(2)`, by the series of `2 atanh(f / (2 + f))`."""
    s = f / (f + 2)
    square = s * s
    series = f - s * (f - square * polynomial(square, coefficients.LOG))
    return series - cast(halvings, float32) * (math.log(2) / _ONE_EXPONENT)


def _if_regular(u: Tensor, logarithm: Tensor) -> Tensor:
    """`logarithm` if `u` is positive and finite; else -inf at +0, NaN below it, and inf or NaN.

    It works on bits, which leaves the floating-point units to the polynomial.
    """
    special = _float(bits((u - 1) * math.inf) | bits(u) >> 31)
    return where(bits(u) + _ONE_EXPONENT > _ONE_EXPONENT, logarithm, special)


@_approximates(prims.log)
def log(x: Tensor) -> Tensor:
    """The exponent, and a series for the rest. A subnormal is first scaled up."""
    tiny = x < 2.0**-126
    normal = where(tiny, x * 2.0**23, x)
    k = _exponent(normal)
    halvings = where(tiny, 23 * _ONE_EXPONENT - k, -k)
    return _if_regular(x + 0, _logarithm(_float(bits(normal) - k) - 1, halvings))


@_approximates(prims.log1p)
def log1p(x: Tensor) -> Tensor:
    """As log, but `x` and 1 are scaled apart, so that no bit of `x` is lost."""
    k = _exponent(x + 1)
    quadrupled = _float(129 * _ONE_EXPONENT - k)  # 2^-k itself may be subnormal.
    return _if_regular(x + 1, _logarithm(_float(bits(x) - k) - (1 - quadrupled * 0.25), -k))


@_approximates(prims.tanh)
def tanh(x: Tensor) -> Tensor:
    """`m / (m + 2)` for `m = expm1(2|x|)`."""
    p, exponent = _reduced(_at_most(prims.abs(x), 10) * 2, 127)
    scale = _float(exponent << 23)
    m = scale * p + (scale - 1)
    return _with_sign_of(x, m / (m + 2))


@_approximates(prims.erf)
def erf(x: Tensor) -> Tensor:
    """A polynomial below 1 in magnitude, and from there 1 less the exponential of another."""
    a = _at_most(prims.abs(x), 4)
    p, exponent = _reduced(polynomial(a - 1, coefficients.ERF_FAR), 127)
    scale = _float(exponent << 23)
    near = a + a * polynomial(a * a, coefficients.ERF_NEAR)
    return _with_sign_of(x, where(a < 1, near, 1 - (scale + scale * p)))


@_approximates(prims.erfc)
def erfc(x: Tensor) -> Tensor:
    """`e^(-x^2)` times a rational function; `2 - erfc(-x)` below zero.

    A fused multiply-add reduces `x^2` before it is rounded. Without one the error grows as `x^2`.
    A factor of 2^64 moves from the ratio to the exponential, so only the result can be subnormal.
    """
    a = _at_most(prims.abs(x), 10.1)
    rounded = a * (-1 / math.log(2)) * a + (_ROUNDER + 64)
    k = rounded - (_ROUNDER + 64)
    r = k * (_LOG2_HIGH - math.log(2)) - (a * a + k * _LOG2_HIGH)
    gaussian = _float(bits(polynomial(r, (1, 1, *coefficients.EXP))) + (bits(rounded) << 23))
    below = polynomial(a, [c * 2.0**64 for c in coefficients.ERFCX_BELOW])
    tail = gaussian * (polynomial(a, coefficients.ERFCX_ABOVE) / below)
    return where(x < 0, 2 - tail, tail)
