"""Bessel's functions of order 0 and 1, and Airy's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from prims.core import Array, Value
from prims.ops.arithmetic import abs, add, div, neg, sub
from prims.ops.logic import le, lt, where
from prims.ops.special.records import (
    SpecialFunction,
    from_scipy,
    in_double,
    no_slope,
    scipy_special,
    special_prim,
)
from prims.prim import Prim

if TYPE_CHECKING:
    from mpmath import MPContext, mpf

#: From this phase on, 20 terms of Hankel's expansion give full precision.
_FAR = 25
#: An absolute error that covers the rounding of subnormal results.
_FLOOR = 1e-290


def _hankel(order: float, x: Array) -> Array:
    """Hankel's expansion of `(J + iY) * i^order * sqrt(pi x / 2)`.

    SciPy subtracts `pi / 4` from `x`, which loses the phase once `x` is large.
    """
    series = np.ones(x.shape, complex)
    for k in range(20, 0, -1):
        series = 1 + series * (1j * (4 * order**2 - (2 * k - 1) ** 2) / (8 * k) / x)
    return np.asarray(series * (np.cos(x) + 1j * np.sin(x)) * ((1 - 1j) / math.sqrt(2)))


def _second_kind(mp: MPContext, order: int, x: mpf, sign: int) -> mpf:
    """K for a `sign` of 1 and Y for -1, by their series. mpmath takes a limit, which is slow."""
    with mp.extraprec(int(3 * x) + 80):
        term, ratio = (x / 2) ** order, sign * x * x / 4
        weight, total, k = mp.log(x / 2) + mp.euler - order / 2, mp.zero, 0
        while k < x or mp.mag(term) > -mp.prec:
            total, k = total + term * weight, k + 1
            term *= ratio / (k * (k + order))
            weight -= mp.mpf(2 * k + order) / (2 * k * (k + order))
        return order / x - (-1) ** order * total if sign > 0 else (total - order / x) * 2 / mp.pi


def _oscillating(kind: str) -> SpecialFunction:
    """J, which is even or odd as its order is, or Y, which needs a positive operand."""
    is_j, order = kind[0] == "j", int(kind[1])

    def kernel(x: Array) -> Array:
        result: Array = getattr(scipy_special(), kind)(x)
        if kind == "j1":  # SciPy's series underflows on the way to a subnormal result.
            result = np.where(np.abs(x) < 1e-100, x / 2, result)
        if (far := (np.abs(x) if is_j else x) > _FAR).any():
            size = np.abs(x[far])
            wave = _hankel(order, size) * (-1j) ** order * (math.sqrt(2 / math.pi) / np.sqrt(size))
            result[far] = wave.real * np.sign(x[far]) ** order if is_j else wave.imag
        return result

    def precise(mp: MPContext, x: mpf) -> mpf:
        if mp.isinf(x) or not (is_j or x > 0):
            raise ValueError
        if is_j:
            return mp.besselj(order, mp.fabs(x)) * mp.sign(x) ** order
        return mp.bessely(order, x) if x > mp.prec / 2 else _second_kind(mp, order, x, -1)

    return SpecialFunction(
        in_double(kernel),
        precise,
        error=2**8,
        domain=(-math.inf if is_j else 0, math.inf),
        overshoot=lambda low, high: (high - low) ** 2,
        saturates=True,
        cancelling=lambda x: np.minimum(np.abs(x), np.abs(x) ** -0.5) + _FLOOR * (x != 0),
    )


def _scaled_i(kind: str) -> SpecialFunction:
    """`e^-|x| I(x)`. It is monotonic beyond 2 on either side, and nowhere steeper than 1."""
    order = int(kind[1])
    return SpecialFunction(
        from_scipy(kind),
        lambda mp, x: mp.besseli(order, mp.fabs(x)) * mp.exp(-mp.fabs(x)) * mp.sign(x) ** order,
        error=2**6,
        overshoot=lambda low, high: np.where((low > 2) | (high < -2), 0.0, high - low),
        saturates=bool(order),
    )


def _scaled_k(kind: str, near_zero: Callable[[Array], Array]) -> SpecialFunction:
    """`e^x K(x)`. It needs its own formula `near_zero`, where SciPy rounds a subnormal `x / 2`."""
    order = int(kind[1])

    def precise(mp: MPContext, x: mpf) -> mpf:
        if x <= 0:
            raise ValueError
        unscaled = mp.besselk(order, x) if x > mp.prec / 2 else _second_kind(mp, order, x, 1)
        return unscaled * mp.exp(x)

    kernel = from_scipy(kind, (0, 1e-300, near_zero))
    return SpecialFunction(kernel, precise, 2**6, domain=(0, math.inf), saturates=True)


def _over(y: Value, x: Value) -> Value:
    """`y / x` for a function that starts as `x / 2`."""
    tiny = le(abs(x), 2.0**-60)
    quotient: Value = where(tiny, 0.5, div(y, where(tiny, 1, x)))
    return quotient


def _bessel_slope(x: Value, y: Value, kind: str) -> object:
    """Each is a combination of the function and of its partner of the other order."""
    partner = bessel(x, kind=kind.translate(str.maketrans("01", "10")))
    if kind[0] == "i":
        scaling = where(lt(x, 0), neg(y), where(lt(0, x), y, 0))
        return sub(partner if kind == "i0e" else sub(partner, _over(y, x)), scaling)
    if kind[0] == "k":
        return sub(y, partner if kind == "k0e" else add(partner, div(y, x)))
    if kind[1] == "0":
        return neg(partner)
    return sub(partner, _over(y, x) if kind == "j1" else div(y, x))


bessel: Prim = special_prim(
    "bessel",
    """The Bessel function that `kind` names. The digit in each name is its order, 0 or 1.

    - "j0" and "j1" are J, of the first kind. They are NaN at both infinities.
    - "y0" and "y1" are Y, of the second kind. They are -inf at both zeros, and NaN below 0 and at
      inf.
    - "i0e" and "i1e" are `e^-|x| * I(x)`, for the modified function of the first kind. They are
      zero at both infinities.
    - "k0e" and "k1e" are `e^x * K(x)`, for the modified function of the second kind. They are inf
      at both zeros, NaN below 0, and 0 at inf.

    "j1" and "i1e" are odd functions, except that "i1e" gives 0 for -0.

    >>> prims.bessel(np.array([0.0, 1.0, np.inf]), kind="j0").round(3)
    array([1.   , 0.765,   nan])
    """,
    {kind: _oscillating(kind) for kind in ("j0", "j1", "y0", "y1")}
    | {kind: _scaled_i(kind) for kind in ("i0e", "i1e")}
    | {"k0e": _scaled_k("k0e", lambda x: math.log(2) - np.euler_gamma - np.log(x))}
    | {"k1e": _scaled_k("k1e", np.reciprocal)},
    _bessel_slope,
)


def _airy_phase(x: Array) -> Array:
    return np.minimum(np.abs(x) ** 1.5 / 1.5, 1e300)


def _airy_near_two(x: Array) -> Array:
    """Taylor's series about 2, whose coefficients follow from `y'' = x * y`."""
    a = [0.0, 0.03492413042327438, -0.05309038443365363]
    for n in range(34):
        a.append((2 * a[-2] + a[-3]) / ((n + 1) * (n + 2)))
    return np.polyval(a[:0:-1], x - 2)


def _airy(x: Array) -> Array:
    """SciPy cancels near 2, flushes subnormal results to 0, and gives NaN far from 0."""
    result = np.where(np.isfinite(x), scipy_special().airy(np.clip(x, -12, 2))[0], np.nan)
    if (cancelling := (x > 0.5) & (x <= 2.5)).any():
        result[cancelling] = _airy_near_two(x[cancelling])
    if (falling := (x > 2.5) & (x < np.inf)).any():
        z = np.minimum(x[falling], 200)
        scaled = scipy_special().kve(1 / 3, phase := _airy_phase(z))
        result[falling] = scaled * np.sqrt(z / 3) / np.pi * np.exp(-phase)
    if (waving := (x < -12) & (x > -np.inf)).any():
        z = -x[waving]
        result[waving] = _hankel(1 / 3, _airy_phase(z)).real * z**-0.25 / math.sqrt(math.pi)
    return result


def _airy_cancelling(x: Array) -> Array:
    """Below 0, the amplitude times the phase, which is rounded."""
    return np.where(x < 0, 1 + np.abs(x) ** 1.25 / 256, _FLOOR)


airy_ai = special_prim(
    "airy_ai",
    """Airy's function Ai: the solution of `y'' = x * y` that decays as `x` grows.

    Its value at 0 is `1 / (3^(2/3) * Gamma(2/3))`. It is NaN at both infinities.

    >>> prims.airy_ai(np.array([0.0, np.inf])).round(3)
    array([0.355,   nan])
    """,
    SpecialFunction(
        in_double(_airy),
        lambda mp, x: mp.airyai(x),
        error=2**12,
        overshoot=lambda low, high: np.where(low > -1, 0.0, (high - low) ** 2 * -low),
        cancelling=_airy_cancelling,
    ),
    no_slope("airy_ai", "its operand"),
)
