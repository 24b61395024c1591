"""The gamma function, its derivatives, and Hurwitz's zeta function."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from prims.core import Array, Value
from prims.kernels.pointwise import deliver
from prims.ops.arithmetic import add, div, mul, neg, round, sub
from prims.ops.logic import le, where
from prims.ops.special.records import (
    Patch,
    SpecialFunction,
    from_scipy,
    in_double,
    no_slope,
    scipy_special,
    special_prim,
)
from prims.ops.transcendental import sin
from prims.prim import Prim

if TYPE_CHECKING:
    from mpmath import MPContext, mpf


def _digamma_by_reflection(x: Array) -> Array:
    """From the distance to the nearest pole, which is exact."""
    offset = x - np.rint(x)
    return np.where(
        offset == 0, np.nan, scipy_special().digamma(1 - x) - np.pi / np.tan(np.pi * offset)
    )


def _lgamma_around(centre: float, value: float, slope: float, radius: float) -> Patch:
    """Taylor's series where Gamma is near 1, so that its logarithm magnifies its error."""

    def series(x: Array) -> Array:
        orders = np.arange(24, 1, -1)
        higher = (-1.0) ** orders * scipy_special().zeta(orders, centre) / orders
        return np.polyval([*higher, slope, value], x - centre)

    return centre - radius, centre + radius, series


_gammaln = from_scipy(
    "gammaln",
    _lgamma_around(1, 0, -np.euler_gamma, radius=0.2),
    _lgamma_around(1.5, -0.12078223763524522, 0.03648997397857652, radius=0.3),
    _lgamma_around(-2.625, -0.11751110030890485, -0.15766205280814324, radius=0.07),
)


def _lgamma(x: Array, out: Array | None = None) -> Array:
    """SciPy gives -inf at -inf, and overflows on the way for subnormals."""
    tiny = np.abs(x) < 2.0**-70
    result = np.where(tiny, -np.log(np.abs(x), dtype=np.float64), _gammaln(x))
    return np.asarray(deliver(np.where(np.isinf(x), np.inf, result).astype(x.dtype), out))


def _zeta(s: Array, q: Array) -> Array:
    """SciPy gives NaN for an exponent so large that only the first term counts, and adds one term
    for each integer between a negative `q` and 0. Those are the difference of two tails.
    """
    series = scipy_special().zeta
    below = (q < -1) & (np.floor(q) < q) & (s > 1) & (s < np.inf) & (np.floor(s) == s)
    result = np.asarray(series(s, np.where(below, 1, q)))
    first = (s > 1e12) & (s < np.inf) & (q > 0)
    result[first] = q[first] ** -s[first]
    result[(s == np.inf) & (q == np.inf)] = np.nan  # As in PyTorch.
    s, q, rest = s[below], q[below], q[below] % 1
    sign = 1 - 2 * (s % 2)
    result[below] = series(s, rest) + sign * series(s, 1 - rest) - sign * series(s, 1 - q)
    return result


def _precise_zeta(mp: MPContext, s: mpf, q: mpf) -> mpf:
    """By Euler and Maclaurin. mpmath's own has a small absolute error, not a small relative one."""
    if s <= 1 or (q <= 0 and (mp.isint(q) or not mp.isint(s))) or mp.isinf(s) or mp.isinf(q):
        raise ValueError
    if q < -8:  # All but a few of the terms below 0 are a difference of two tails.
        rest, sign = q - mp.floor(q), (-1) ** s
        middle = _precise_zeta(mp, s, rest) + sign * _precise_zeta(mp, s, 1 - rest)
        return middle - sign * _precise_zeta(mp, s, 1 - q)
    total = mp.zero
    while q < s + mp.prec / 4:
        term = q**-s
        total, q = total + term, q + 1
        if q > 2 and abs(term) * (1 + q / (s - 1)) <= mp.eps * abs(total):
            return total
    tail, factor, k = q / (s - 1) + 0.5, s / (2 * q), 2
    while abs(term := mp.bernoulli(k) * factor) > mp.eps * tail:
        tail += term
        factor, k = factor * (s + k - 1) * (s + k) / ((k + 1) * (k + 2) * q * q), k + 2
    return total + tail * q**-s


def _precise_digamma(mp: MPContext, x: mpf) -> mpf:
    if x < 0:
        return mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)
    return mp.digamma(x)


def _reflection(x: Array) -> Array:
    """Both gamma functions reflect a negative argument, and lose digits doing so."""
    return np.where(x < 0, 1 + np.abs(x), (np.abs(x - 1.5) < 1) & (x != 1) & (x != 2))


def _trigamma(x: Value, y: Value) -> object:
    """By reflection below 0, where zeta would add one term for each integer on the way up."""
    direct = le(0, x)
    tail = zeta(2, where(direct, x, sub(1, x)))
    cosecant = div(math.pi, sin(mul(where(direct, 0.5, sub(x, round(x))), math.pi)))
    return where(direct, tail, sub(mul(cosecant, cosecant), tail))


def _gamma_overshoot(low: Array, high: Array) -> Array:
    """The gamma functions turn only below 2, and the more sharply the nearer to a pole."""
    return np.where(low > 2, 0.0, (high - low) ** 2 * 2**20)


lgamma = special_prim(
    "lgamma",
    """`log |Gamma(x)|`.

    It is inf at both zeros, at each negative whole number and at both infinities. It is 0, and not
    -0, at 1 and at 2.
    """,
    SpecialFunction(
        _lgamma,
        lambda mp, x: mp.loggamma(x).real,
        error=2**8,
        poles=True,
        overshoot=_gamma_overshoot,
        cancelling=_reflection,
    ),
    lambda x, y: digamma(x),
)
digamma: Prim = special_prim(
    "digamma",
    """The derivative of lgamma.

    It is -inf at 0 and inf at -0. It is NaN at each negative whole number and at -inf, and inf at
    inf.

    >>> prims.digamma(np.array([1.0, 0.0, -0.0, -1.0])).round(3)
    array([-0.577,   -inf,    inf,    nan])
    """,
    SpecialFunction(
        from_scipy(
            "digamma",
            (-np.inf, -0.5, _digamma_by_reflection),
            (-0.5, 0, lambda x: scipy_special().digamma(x + 1) - 1 / x),
        ),
        _precise_digamma,
        error=2**8,
        poles=True,
        saturates=True,
        cancelling=_reflection,
    ),
    _trigamma,
)
zeta: Prim = special_prim(
    "zeta",
    """Hurwitz's zeta function: the sum of `(b + k)^-a` over the whole numbers `k >= 0`.

    The first of these rules that applies gives the special values:

    1. An `a` of 1 gives inf, and an `a` below 1 gives NaN.
    2. A `b` that is zero, a negative whole number or -inf gives inf.
    3. Any other negative `b` gives NaN unless `a` is whole or infinite.
    4. An infinite `a` gives inf for `b < 1`, 1 for a `b` of 1, and NaN above that, as in PyTorch.
    5. A `b` of inf gives 0, unless `a` is NaN.

    >>> prims.zeta(np.array([2.0, 1.0, 2.0, 2.5]), np.array([1.0, 1.0, -3.0, -0.5])).round(3)
    array([1.645,   inf,   inf,   nan])
    """,
    SpecialFunction(
        in_double(_zeta),
        _precise_zeta,
        2**14,
        domain=(1, math.inf),
        poles=True,
        saturates=True,
    ),
    no_slope("zeta", "its exponent"),
    lambda a, b, y: mul(neg(a), zeta(add(a, 1), b)),
)


def _factorial_times_zeta(n: Array, x: Array) -> Array:
    """For `x > 0`, with the factorial inside each power: 32 terms, then Euler and Maclaurin's."""
    root, end = np.exp(scipy_special().gammaln(n + 1) / n), x + 32
    tail, factor = 1 / n + 0.5 / end, (n + 1) / (2 * end * end)
    for k, bernoulli in enumerate(scipy_special().bernoulli(12)[2::2], 1):
        tail = tail + bernoulli * factor
        factor = factor * (n + 2 * k) * (n + 2 * k + 1) / ((2 * k + 1) * (2 * k + 2) * end * end)
    terms = sum((root / (x + k)) ** n / (x + k) for k in range(31, -1, -1))
    return np.asarray(terms + (root / end) ** n * tail)


def _polygamma(n: Array, x: Array) -> Array:
    n = np.where((n > 0) & (n < 2**31) & (np.floor(n) == n), n, np.nan)
    factorial, series = scipy_special().gamma(n + 1), _zeta(n + 1, x)
    size = factorial * series
    # Either factor may leave the range where their product does not.
    if (apart := (x > 0) & ((series < 1e-300) | (factorial == np.inf) | (x == np.inf))).any():
        size[apart] = _factorial_times_zeta(n[apart], x[apart])
    return np.asarray(np.where(np.floor(n / 2) == n / 2, -size, size))


def _precise_polygamma(mp: MPContext, n: mpf, x: mpf) -> mpf:
    if not (0 < n < 2**31 and mp.isint(n)):
        raise ValueError
    return (-1) ** (n + 1) * mp.factorial(n) * _precise_zeta(mp, n + 1, x)


polygamma: Prim = special_prim(
    "polygamma",
    """Derivative number `a` of digamma, at `b`: `(-1)^(a + 1) * a! * zeta(a + 1, b)`.

    It is NaN unless `a` is a whole number from 1 to `2^31 - 1`. The other special values follow
    from those of `zeta`, so at a pole it is inf for an odd `a` and -inf for an even one. It
    overflows or underflows only if the whole product is out of range.

    >>> prims.polygamma(np.array([1.0, 2.0, 0.0]), np.array([1.0, -1.0, 1.0])).round(3)
    array([1.645,  -inf,   nan])
    """,
    SpecialFunction(
        in_double(_polygamma),
        _precise_polygamma,
        error=2**14,
        domain=(0, math.inf),
        poles=True,
        saturates=True,
    ),
    no_slope("polygamma", "its order"),
    lambda a, b, y: polygamma(add(a, 1), b),
)
