"""The error function and its relatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from prims.core import Array, Value
from prims.kernels.pointwise import deliver
from prims.ops.arithmetic import div, mul, neg, sub
from prims.ops.special.records import SpecialFunction, from_scipy, scipy_special, special_prim
from prims.ops.transcendental import exp
from prims.traits import Rounding

if TYPE_CHECKING:
    from mpmath import MPContext, mpf

_ERF_SCALE = 2 / math.sqrt(math.pi)


def _erfcx_by_quadrature(x: Array) -> Array:
    """The trapezoidal rule, in steps of 1/2, on `x / pi` times the integral of
    `exp(-t^2) / (t^2 + x^2)`, less the pole's share. From 1/2 up nothing in it cancels.
    """
    square = x * x
    terms = sum(np.exp(-t * t) / (t * t + square) for t in np.arange(6.5, 0, -0.5))
    pole = np.where(x < 2 * np.pi, 2 * np.exp(square) / np.expm1(4 * np.pi * x), 0)
    return np.asarray((x * terms + 0.5 / x) / np.pi - pole)


def _erfc_by_quadrature(x: Array) -> Array:
    return np.asarray(_erfcx_by_quadrature(x) * np.exp(-x * x))


def _precise_erfcx(mp: MPContext, x: mpf) -> mpf:
    if x < 0 or x * x < mp.prec:
        return mp.exp(mp.fmul(x, x, exact=True)) * _precise_erfc(mp, x)
    total, term, n = mp.zero, mp.one, 1
    while abs(term) > mp.eps:  # The asymptotic series, whose least term is below exp(-x^2).
        total, term, n = total + term, -term * n / (2 * x * x), n + 2
    return total / (x * mp.sqrt(mp.pi))


def _precise_erfc(mp: MPContext, x: mpf) -> mpf:
    if x * x < mp.prec:
        return mp.erfc(x)
    return (
        2 - _precise_erfc(mp, -x)
        if x < 0
        else _precise_erfcx(mp, x) * mp.exp(-mp.fmul(x, x, exact=True))
    )


def _solve_erf(mp: MPContext, excess: Callable[[mpf], mpf], guess: float) -> mpf:
    """The root of `excess`, which is erf plus a constant, by Halley's method."""
    x = mp.mpf(guess)
    for _ in range(math.ceil(math.log(mp.prec / 44, 3))):
        step = excess(x) * mp.exp(x * x) * mp.sqrt(mp.pi) / 2
        x -= step / (1 + x * step)
    return x


def _erfcinv(mp: MPContext, q: mpf) -> mpf:
    guess = -scipy_special().ndtri_exp(float(mp.log(q / 2))) / math.sqrt(2)
    return _solve_erf(mp, lambda x: q - _precise_erfc(mp, x), guess)


def _precise_erfinv(mp: MPContext, y: mpf) -> mpf:
    if abs(y) >= 1:
        raise ValueError
    if abs(y) > 0.5:
        return mp.sign(y) * _erfcinv(mp, 1 - abs(y))
    return _solve_erf(mp, lambda x: mp.erf(x) - y, scipy_special().erfinv(float(y)))


def _precise_ndtri(mp: MPContext, p: mpf) -> mpf:
    return mp.sqrt(2) * (-_erfcinv(mp, 2 * p) if 0 < p < 0.25 else _precise_erfinv(mp, 2 * p - 1))


def _erfinv(x: Array, out: Array | None = None) -> Array:
    """SciPy gives 0 at -0, and is a hundred times slower from magnitude 1 on."""
    inside = np.abs(x) < 1
    result = np.copysign(from_scipy("erfinv")(np.where(inside, x, 0)), x)
    return np.asarray(deliver(np.where(inside, result, np.arctanh(x)), out))  # inf or NaN.


def _gaussian(x: Value, scale: float) -> object:
    return mul(exp(neg(mul(x, x))), scale)


erf = special_prim(
    "erf",
    """The error function: `2 / sqrt(pi)` times the integral of `e^(-t^2)` from 0 to `x`.

    It is -1 at -inf and 1 at inf, and it keeps the sign of a zero.
    """,
    SpecialFunction(from_scipy("erf"), lambda mp, x: mp.erf(x), 2**6, lambda s, x: s.erf(x)),
    lambda x, y: _gaussian(x, _ERF_SCALE),
    rounding=Rounding.LIBRARY,
)
erfc = special_prim(
    "erfc",
    "`1 - erf(x)`, accurate for a large `x` too. It is 2 at -inf, and 0 at inf.",
    SpecialFunction(
        # The second interval has the subnormal results, which SciPy flushes to 0.
        from_scipy("erfc", (0.5, 2, _erfc_by_quadrature), (26.5, 28, _erfc_by_quadrature)),
        _precise_erfc,
        error=2**12,
        symbolic=lambda s, x: 1 - s.erf(x),
        saturates=True,
    ),
    lambda x, y: _gaussian(x, -_ERF_SCALE),
    rounding=Rounding.LIBRARY,
)
erfcx = special_prim(
    "erfcx",
    """`e^(x^2) * erfc(x)`, even where the two factors overflow and underflow.

    It is inf at -inf, and 0 at inf.
    """,
    SpecialFunction(
        from_scipy(
            "erfcx",
            (-7, 0.51, lambda x: np.exp(x * x) * scipy_special().erfc(x)),
            (0.5, 1e8, _erfcx_by_quadrature),
        ),
        _precise_erfcx,
        error=2**12,
        symbolic=lambda s, x: s.exp(x**2) * (1 - s.erf(x)),
        saturates=True,
    ),
    lambda x, y: sub(mul(mul(x, y), 2), _ERF_SCALE),
)
erfinv = special_prim(
    "erfinv",
    """The inverse of erf.

    It is -inf at -1, inf at 1, and NaN beyond those. It keeps the sign of a zero.
    """,
    SpecialFunction(_erfinv, _precise_erfinv, 2**8, lambda s, x: s.erfinv(x), domain=(-1, 1)),
    lambda x, y: div(exp(mul(y, y)), _ERF_SCALE),
)
ndtri = special_prim(
    "ndtri",
    """The quantile function of the standard normal distribution: `sqrt(2) * erfinv(2 * x - 1)`.

    It is accurate for a small `x` too. It is -inf at both zeros, inf at 1, and NaN beyond those.

    >>> prims.ndtri(np.array([0.0, 0.5, 0.975, 2.0])).round(2)
    array([-inf, 0.  , 1.96,  nan])
    """,
    SpecialFunction(
        from_scipy("ndtri"),
        _precise_ndtri,
        error=2**8,
        symbolic=lambda s, p: s.sqrt(2) * s.erfinv(2 * p - 1),
        domain=(0, 1),
    ),
    lambda x, y: mul(exp(mul(mul(y, y), 0.5)), math.sqrt(2 * math.pi)),
)
