"""The special functions. Each is one record: its kernel, its slope and its definition in mpmath.

A kernel is SciPy's, replaced on the intervals where that loses over 4 ULP, and computes in float64,
since SciPy's float32 loops lose digits too. SciPy is imported on first use, and mpmath and SymPy
never: whoever needs a definition passes them in.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from prims import dtypes
from prims.core import Array, Rule, Value
from prims.kernels.pointwise import Kernel, deliver
from prims.ops.arithmetic import add, div, le, mul, neg, round, sub, where
from prims.ops.rules import pointwise
from prims.ops.transcendental import exp, sin
from prims.prim import Prim
from prims.traits import Rounding

if TYPE_CHECKING:
    from mpmath import MPContext, mpf
    from sympy import Expr

#: An open interval, and the function that is accurate on it.
Patch = tuple[float, float, Callable[[Array], Array]]

_ERF_SCALE = 2 / math.sqrt(math.pi)


@dataclass(frozen=True)
class SpecialFunction:
    """A real function, as the prim computes it and as the oracle bounds and proves it."""

    kernel: Kernel
    #: `(mp, *operands)`: the value to the precision of `mp`, or a ValueError outside the domain.
    precise: Callable[..., mpf]
    #: The kernel's greatest relative error in float64, in machine epsilons.
    error: int
    #: `(sympy, *operands)`: the function in terms of those that SymPy can reason about, if it is.
    symbolic: Callable[..., Expr] | None = None
    #: The open interval of the first operand, at whose finite ends the function has poles.
    domain: tuple[float, float] = (-math.inf, math.inf)
    #: Whether it has a pole wherever its last operand is 0 or a negative integer.
    poles: bool = False
    #: Whether it is monotonic between its poles.
    monotonic: bool = True
    #: Whether a result of 0 or infinity can come from leaving the exponent range.
    saturates: bool = False
    #: The size of the terms that cancel near its zeros, to which the error is relative as well.
    cancelling: Callable[[Array], Array] | None = None


SPECIAL_FUNCTIONS: dict[Prim, SpecialFunction] = {}


def _special(
    name: str,
    doc: str,
    function: SpecialFunction,
    *slopes: Rule,
    rounding: Rounding = Rounding.SEVERAL,
) -> Prim:
    """The prim, with its slope in each operand in terms of the operands and then the result."""

    def term(slope: Rule) -> Rule:
        return lambda tangent, y, *xs: mul(tangent, slope(*xs, y))

    prim = pointwise(
        name, doc, function.kernel, dtypes.FLOATING, *map(term, slopes), rounding=rounding
    )
    SPECIAL_FUNCTIONS[prim] = function
    return prim


def _scipy() -> ModuleType:
    return importlib.import_module("scipy.special")


def _from_scipy(name: str, *patches: Patch) -> Kernel:
    """SciPy's function `name`. Only a float64 result shows the errors that `patches` mend."""

    def kernel(x: Array, out: Array | None = None) -> Array:
        result = np.asarray(getattr(_scipy(), name)(x, dtype=np.float64))
        for low, high, function in patches if x.dtype == dtypes.float64 else ():
            if (inside := (low < x) & (x < high)).any():
                result[inside] = function(x[inside])
        return result.astype(x.dtype, copy=False) if out is None else deliver(result, out)

    return kernel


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
    guess = -_scipy().ndtri_exp(float(mp.log(q / 2))) / math.sqrt(2)
    return _solve_erf(mp, lambda x: q - _precise_erfc(mp, x), guess)


def _precise_erfinv(mp: MPContext, y: mpf) -> mpf:
    if abs(y) >= 1:
        raise ValueError
    if abs(y) > 0.5:
        return mp.sign(y) * _erfcinv(mp, 1 - abs(y))
    return _solve_erf(mp, lambda x: mp.erf(x) - y, _scipy().erfinv(float(y)))


def _precise_ndtri(mp: MPContext, p: mpf) -> mpf:
    return mp.sqrt(2) * (-_erfcinv(mp, 2 * p) if 0 < p < 0.25 else _precise_erfinv(mp, 2 * p - 1))


def _erfinv(x: Array, out: Array | None = None) -> Array:
    """SciPy gives 0 at -0."""
    return np.asarray(deliver(np.copysign(_from_scipy("erfinv")(x), x), out))


def _gaussian(x: Value, scale: float) -> object:
    return mul(exp(neg(mul(x, x))), scale)


erf = _special(
    "erf",
    "The error function.",
    SpecialFunction(_from_scipy("erf"), lambda mp, x: mp.erf(x), 2**6, lambda s, x: s.erf(x)),
    lambda x, y: _gaussian(x, _ERF_SCALE),
    rounding=Rounding.LIBRARY,
)
erfc = _special(
    "erfc",
    "`1 - erf(x)`.",
    SpecialFunction(
        # The second interval has the subnormal results, which SciPy flushes to 0.
        _from_scipy("erfc", (0.5, 2, _erfc_by_quadrature), (26.5, 28, _erfc_by_quadrature)),
        _precise_erfc,
        error=2**12,
        symbolic=lambda s, x: 1 - s.erf(x),
        saturates=True,
    ),
    lambda x, y: _gaussian(x, -_ERF_SCALE),
    rounding=Rounding.LIBRARY,
)
erfcx = _special(
    "erfcx",
    "`e^(x^2) erfc(x)`.",
    SpecialFunction(
        _from_scipy(
            "erfcx",
            (-7, 0.51, lambda x: np.exp(x * x) * _scipy().erfc(x)),
            (0.5, 1e8, _erfcx_by_quadrature),
        ),
        _precise_erfcx,
        error=2**12,
        symbolic=lambda s, x: s.exp(x**2) * (1 - s.erf(x)),
        saturates=True,
    ),
    lambda x, y: sub(mul(mul(x, y), 2), _ERF_SCALE),
)
erfinv = _special(
    "erfinv",
    "The inverse of erf.",
    SpecialFunction(_erfinv, _precise_erfinv, 2**8, lambda s, x: s.erfinv(x), domain=(-1, 1)),
    lambda x, y: div(exp(mul(y, y)), _ERF_SCALE),
)
ndtri = _special(
    "ndtri",
    "The quantile function of the standard normal distribution.",
    SpecialFunction(
        _from_scipy("ndtri"),
        _precise_ndtri,
        error=2**8,
        symbolic=lambda s, p: s.sqrt(2) * s.erfinv(2 * p - 1),
        domain=(0, 1),
    ),
    lambda x, y: mul(exp(mul(mul(y, y), 0.5)), math.sqrt(2 * math.pi)),
)


def _digamma_by_reflection(x: Array) -> Array:
    """From the distance to the nearest pole, which is exact."""
    offset = x - np.rint(x)
    return np.where(offset == 0, np.nan, _scipy().digamma(1 - x) - np.pi / np.tan(np.pi * offset))


def _lgamma_around(centre: float, value: float, slope: float, radius: float) -> Patch:
    """Taylor's series where Gamma is near 1, so that its logarithm magnifies its error."""

    def series(x: Array) -> Array:
        orders = np.arange(24, 1, -1)
        higher = (-1.0) ** orders * _scipy().zeta(orders, centre) / orders
        return np.polyval([*higher, slope, value], x - centre)

    return centre - radius, centre + radius, series


_gammaln = _from_scipy(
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


def _zeta(a: Array, b: Array, out: Array | None = None) -> Array:
    """SciPy gives NaN for an exponent so large that only the first term counts."""
    s, q = a.astype(np.float64), b.astype(np.float64)
    wide = np.where((s > 1e12) & (s < np.inf) & (q > 0), q**-s, _scipy().zeta(s, q))
    return np.asarray(deliver(wide.astype(a.dtype, copy=False), out))


def _precise_zeta(mp: MPContext, s: mpf, q: mpf) -> mpf:
    """By Euler and Maclaurin. mpmath's own has a small absolute error, not a small relative one."""
    if s <= 1 or (q <= 0 and (mp.isint(q) or not mp.isint(s))) or mp.isinf(s) or mp.isinf(q):
        raise ValueError
    if q < -8:  # All but a few of the terms below 0 are a difference of two tails.
        rest = q - mp.floor(q)
        return _precise_zeta(mp, s, rest) + (-1) ** s * (
            _precise_zeta(mp, s, 1 - rest) - _precise_zeta(mp, s, 1 - q)
        )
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


def _no_slope(*_: Value) -> Value:
    raise NotImplementedError("prims.zeta is not differentiable in its exponent. Detach it.")


lgamma = _special(
    "lgamma",
    "`log |Gamma(x)|`.",
    SpecialFunction(
        _lgamma,
        lambda mp, x: mp.loggamma(x).real,
        error=2**8,
        poles=True,
        monotonic=False,
        cancelling=_reflection,
    ),
    lambda x, y: digamma(x),
)
digamma: Prim = _special(
    "digamma",
    "The derivative of lgamma.",
    SpecialFunction(
        _from_scipy(
            "digamma",
            (-np.inf, -0.5, _digamma_by_reflection),
            (-0.5, 0, lambda x: _scipy().digamma(x + 1) - 1 / x),
        ),
        _precise_digamma,
        error=2**8,
        poles=True,
        saturates=True,
        cancelling=_reflection,
    ),
    _trigamma,
)
zeta: Prim = _special(
    "zeta",
    "Hurwitz's zeta function: the sum of `(b + k)^-a` over `k >= 0`.",
    SpecialFunction(
        _zeta,
        _precise_zeta,
        2**14,
        domain=(1, math.inf),
        poles=True,
        monotonic=False,
        saturates=True,
    ),
    _no_slope,
    lambda a, b, y: mul(neg(a), zeta(add(a, 1), b)),
)
