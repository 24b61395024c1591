"""Kernels of special functions: SciPy's, replaced on the intervals where those lose over 4 ULP.

SciPy is imported on first use. All is computed in float64, since its float32 loops lose digits too.
"""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Array
from prims.kernels.pointwise import Kernel, deliver

#: An open interval, and the function that is accurate on it.
Patch = tuple[float, float, Callable[[Array], Any]]


def _scipy() -> Any:
    return importlib.import_module("scipy.special")


def _from_scipy(name: str, *patches: Patch) -> Kernel:
    """SciPy's function `name`. Only a float64 result shows the errors that `patches` mend."""

    def kernel(x: Array, out: Array | None = None) -> Any:
        result = np.asarray(getattr(_scipy(), name)(x, dtype=np.float64))
        for low, high, function in patches if x.dtype == dtypes.float64 else ():
            if (inside := (low < x) & (x < high)).any():
                result[inside] = function(x[inside])
        return result.astype(x.dtype, copy=False) if out is None else deliver(result, out)

    return kernel


def _erfcx_by_quadrature(x: Array) -> Any:
    """The trapezoidal rule, in steps of 1/2, on `x / pi` times the integral of
    `exp(-t^2) / (t^2 + x^2)`, less the pole's share. From 1/2 up nothing in it cancels.
    """
    square = x * x
    terms = sum(np.exp(-t * t) / (t * t + square) for t in np.arange(6.5, 0, -0.5))
    pole = np.where(x < 2 * np.pi, 2 * np.exp(square) / np.expm1(4 * np.pi * x), 0)
    return (x * terms + 0.5 / x) / np.pi - pole


def _erfc_by_quadrature(x: Array) -> Any:
    return _erfcx_by_quadrature(x) * np.exp(-x * x)


def _digamma_by_reflection(x: Array) -> Any:
    """From the distance to the nearest pole, which is exact."""
    offset = x - np.rint(x)
    return np.where(offset == 0, np.nan, _scipy().digamma(1 - x) - np.pi / np.tan(np.pi * offset))


def _lgamma_around(centre: float, value: float, slope: float, radius: float) -> Patch:
    """Taylor's series where Gamma is near 1, so that its logarithm magnifies its error."""

    def series(x: Array) -> Any:
        orders = np.arange(24, 1, -1)
        higher = (-1.0) ** orders * _scipy().zeta(orders, centre) / orders
        return np.polyval([*higher, slope, value], x - centre)

    return centre - radius, centre + radius, series


erf, _erfinv, ndtri = map(_from_scipy, ["erf", "erfinv", "ndtri"])
# The second interval has the subnormal results, which SciPy flushes to 0.
erfc = _from_scipy("erfc", (0.5, 2, _erfc_by_quadrature), (26.5, 28, _erfc_by_quadrature))
erfcx = _from_scipy(
    "erfcx",
    (-7, 0.51, lambda x: np.exp(x * x) * _scipy().erfc(x)),
    (0.5, 1e8, _erfcx_by_quadrature),
)
digamma = _from_scipy(
    "digamma",
    (-np.inf, -0.5, _digamma_by_reflection),
    (-0.5, 0, lambda x: _scipy().digamma(x + 1) - 1 / x),
)
_gammaln = _from_scipy(
    "gammaln",
    _lgamma_around(1, 0, -np.euler_gamma, radius=0.2),
    _lgamma_around(1.5, -0.12078223763524522, 0.03648997397857652, radius=0.3),
    _lgamma_around(-2.625, -0.11751110030890485, -0.15766205280814324, radius=0.07),
)


def erfinv(x: Array, out: Array | None = None) -> Any:
    """SciPy gives 0 at -0."""
    return np.copysign(_erfinv(x), x, out=out)


def lgamma(x: Array, out: Array | None = None) -> Any:
    """SciPy gives -inf at -inf, and overflows on the way for subnormals."""
    tiny = np.abs(x) < 2.0**-70
    result = np.where(tiny, -np.log(np.abs(x), dtype=np.float64), _gammaln(x))
    return deliver(np.where(np.isinf(x), np.inf, result).astype(x.dtype), out)


def zeta(a: Array, b: Array, out: Array | None = None) -> Any:
    """SciPy's is a Python function, which takes no `dtype`."""
    wide = _scipy().zeta(a.astype(np.float64), b.astype(np.float64))
    return deliver(np.asarray(wide).astype(a.dtype, copy=False), out)
