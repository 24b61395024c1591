"""The regularised incomplete gamma functions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from prims.core import Array, Value
from prims.ops.arithmetic import mul, neg, sub
from prims.ops.logic import eq, where
from prims.ops.special.gamma import lgamma
from prims.ops.special.records import (
    SpecialFunction,
    in_double,
    no_slope,
    scipy_special,
    special_prim,
)
from prims.ops.transcendental import exp, log
from prims.prim import Prim

if TYPE_CHECKING:
    from mpmath import MPContext, mpf

_EDGES = """
The first of these rules that applies gives the special values of `igamma`, and `igammac` is 1 minus
that:

1. An operand below 0 gives NaN.
2. An `a` of 0 gives 1 if `b > 0`, and otherwise NaN.
3. A `b` of 0 gives 0.
4. An `a` of inf gives NaN if `b` is inf too, and otherwise 0.
5. A `b` of inf gives 1.
"""


def _excess(u: Array) -> Array:
    """`e^u - 1 - u`, accurate near 0."""
    series = u * u / 2 * scipy_special().hyp1f1(1, 3, np.clip(u, -1, 1))
    return np.where(np.abs(u) < 1, series, np.expm1(u) - u)


def _far_tail(a: Array, x: Array) -> Array:
    """`_precise_tail` by Gauss and Laguerre's rule, for `x` some deviations away from `a`."""
    nodes, weights = scipy_special().roots_laguerre(32)
    integral = weights @ np.exp(-x * _excess(nodes[:, None] / (x - a))) / np.abs(x - a)
    stirling = np.log(a / (2 * np.pi)) / 2 - 1 / (12 * a) + 1 / (360 * a**3)
    log_peak = np.where(a > 100, stirling, a * np.log(a) - a - scipy_special().gammaln(a))
    log_ratio = np.where(x > a / 2, np.log1p((x - a) / a), np.log(x) - np.log(a))
    return np.asarray(np.exp(log_peak - a * _excess(log_ratio) + np.log(integral)))


def _kernel(a: Array, x: Array, upper: bool) -> Array:
    """SciPy stops its series too soon for a large `a`, and flushes subnormal results to 0."""
    # As in PyTorch, a NaN does not count where the other operand settles the result.
    a = np.where(np.isnan(a) & ((x == 0) | (x == np.inf)), 1, a)
    x = np.where(np.isnan(x) & (a == np.inf), 1, x)
    result: Array = getattr(scipy_special(), "gammaincc" if upper else "gammainc")(a, x)
    tiny = (a > 0) & (a <= 1e-100) & (x > 0)
    result[tiny] = a[tiny] * scipy_special().exp1(x[tiny]) if upper else 1
    far = (a > 1e-100) & (x > 0) & (np.abs(a - x) > 4 * np.sqrt(x)) & np.isfinite(a + x)
    if (far := far & ((a > 1e5) | (result < 1e-300))).any():
        tail = _far_tail(a[far], x[far])
        result[far] = np.where((x[far] > a[far]) == upper, tail, 1 - tail)
    return result


def _precise_tail(mp: MPContext, a: mpf, x: mpf) -> mpf:
    """The integral of the gamma density from `x` away from `a`, over the logarithm of the variable.

    It is for a large `a`, near which mpmath's series take too many terms.
    """
    unit = (1 if x >= a else -1) / max(abs(a - x), mp.sqrt(x))
    extra = mp.mag(max(a, x)) + 16

    def density(v: mpf) -> mpf:
        with mp.extraprec(extra):
            return mp.exp(a * (unit * v) - x * mp.expm1(unit * v))

    integral = mp.quad(density, [0, 2, 8, 32, 2 * mp.prec])
    with mp.extraprec(extra):
        return mp.exp(a * mp.log(x) - x - mp.loggamma(a)) * abs(unit) * integral


def _incomplete_gamma(name: str, doc: str, upper: bool) -> Prim:
    def precise(mp: MPContext, a: mpf, x: mpf) -> mpf:
        if not (0 < a < mp.inf and 0 < x < mp.inf):
            raise ValueError
        if a > 1000:
            tail = _precise_tail(mp, a, x)
            return tail if upper == (x >= a) else 1 - tail
        return mp.gammainc(a, *((x, mp.inf) if upper else (0, x)), regularized=True)

    def slope(a: Value, x: Value, y: Value) -> object:
        power = mul(sub(a, 1), log(where(eq(a, 1), 1, x)))
        density = exp(sub(sub(power, x), lgamma(a)))
        return neg(density) if upper else density

    kernel = in_double(lambda a, x: _kernel(a, x, upper))
    function = SpecialFunction(kernel, precise, 2**16, domain=(0, math.inf), saturates=True)
    return special_prim(
        name, doc, function, no_slope(name, "its first operand"), slope, notes=_EDGES
    )


igamma = _incomplete_gamma(
    "igamma",
    """The regularised lower incomplete gamma function.

    It is the integral of `t^(a - 1) * e^-t / Gamma(a)` from 0 to `b`.

    >>> prims.igamma(np.array([1.0, 0.0, 2.0]), np.array([1.0, 1.0, 0.0])).round(3)
    array([0.632, 1.   , 0.   ])
    """,
    upper=False,
)
igammac = _incomplete_gamma(
    "igammac",
    """The regularised upper incomplete gamma function: `1 - igamma(a, b)`, accurate when small.

    >>> prims.igammac(np.array([1.0, 0.0, 2.0]), np.array([1.0, 1.0, 0.0])).round(3)
    array([0.368, 0.   , 1.   ])
    """,
    upper=True,
)
