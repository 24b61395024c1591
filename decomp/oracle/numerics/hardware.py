"""Bounds on the elementary functions at given points, from float64 or longdouble arithmetic."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
from scipy import special

from prims import dtypes
from prims.core import Array
from prims.dtypes import DType

Bounds = tuple[Array, Array]


class Kernel(NamedTuple):
    """A function from NumPy or SciPy, and how far it is trusted."""

    function: Callable[..., Any]
    #: Its greatest relative error, in machine epsilons.
    error: float
    #: Whether a result of 0 or infinity can come from leaving the exponent range.
    saturates: bool = False
    #: The size of the terms that cancel near its zeros, to which the error is relative as well.
    cancelling: Callable[[Array], Any] | None = None


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *xs: function(*(x.astype(np.float64) for x in xs)).astype(xs[0].dtype)


def _lgamma(x: Array) -> Any:
    regular = np.where(np.abs(x) < 2.0**-70, -np.log(np.abs(x)), special.gammaln(x))
    return np.where(np.isinf(x), np.inf, regular)


def _power(base: Array, exponent: Array) -> Any:
    """NumPy takes a lone exponent of 0.5 for a square root, which differs at -0 and -inf."""
    edge = (exponent == 0.5) & ((base == 0) | np.isinf(base))
    return np.power(np.where(edge, np.abs(base), base), exponent)


def _zeta(s: Array, q: Array) -> Any:
    """SciPy gives NaN for an exponent so large that only the first term counts."""
    return np.where((s > 1e12) & (s < np.inf) & (q > 0), q**-s, special.zeta(s, q))


def _reflection(x: Array) -> Any:
    """Both gamma functions reflect a negative argument, and lose digits doing so."""
    return np.where(x < 0, 1 + np.abs(x), (np.abs(x - 1.5) < 1) & (x != 1) & (x != 2))


#: SciPy computes in float64 whatever it is given, to a few hundred ULPs at worst.
_SCIPY = {
    "erf": Kernel(special.erf, 2**6),
    "erfc": Kernel(special.erfc, 2**12, saturates=True),
    "erfcx": Kernel(special.erfcx, 2**12, saturates=True),
    "erfinv": Kernel(lambda x: np.copysign(special.erfinv(x), x), 2**8),
    "ndtri": Kernel(special.ndtri, 2**8),
    "lgamma": Kernel(_lgamma, 2**8, cancelling=_reflection),
    "digamma": Kernel(special.digamma, 2**8, True, cancelling=_reflection),
    "zeta": Kernel(_zeta, 2**14, saturates=True),
}
KERNELS = {
    "floor": Kernel(np.floor, 0),
    "ceil": Kernel(np.ceil, 0),
    "trunc": Kernel(np.trunc, 0),
    "round": Kernel(np.rint, 0),
    "fmod": Kernel(np.fmod, 0),
    "logb": Kernel(lambda x: np.frexp(x)[1].astype(x.dtype) - 1, 0),
    "add": Kernel(np.add, 1),
    "mul": Kernel(np.multiply, 1, saturates=True),
    "div": Kernel(np.divide, 1, saturates=True),
    "sqrt": Kernel(np.sqrt, 1),
    "pow": Kernel(_power, 8, saturates=True),
    "atan2": Kernel(np.arctan2, 8, saturates=True),
    **{name: Kernel(getattr(np, name), 8, True) for name in ("exp", "expm1", "sinh", "cosh")},
    **{
        name: Kernel(getattr(np, name), 8)
        for name in "log log1p log2 log10 sin cos tan asin acos atan tanh asinh acosh atanh".split()  # noqa: SIM905
    },
    **{name: k._replace(function=_in_double(k.function)) for name, k in _SCIPY.items()},
}
#: The operations that IEEE 754 rounds correctly, and whose exact results can be told.
BASIC = ("add", "mul", "div", "sqrt")


def is_special(x: Array) -> Any:
    """Where `x` is zero, infinite or NaN."""
    return (x == 0) | ~np.isfinite(x)


def _complex_log1p(z: Array) -> Any:
    return np.where(np.abs(z) < 0.5, np.where(z == 0, z, 2 * np.atanh(z / (2 + z))), np.log(z - -1))


def complex_kernel(name: str) -> Callable[..., Any]:
    """The function `name` of complex numbers, with C's results on branch cuts and at infinity."""
    own: dict[str, Callable[..., Any]] = {"log1p": _complex_log1p, "pow": np.power}
    return own.get(name) or KERNELS[name].function


def joined(re: Array, im: Array) -> Array:
    """`re + 1j * im` would turn an infinite part into NaN."""
    z = np.empty(np.broadcast_shapes(re.shape, im.shape), np.result_type(re, np.complex64))
    z.real, z.imag = re, im
    return z


class Hardware:
    """Arithmetic in one of NumPy's floating types. Call it with NumPy's warnings off.

    If it `neglects` its own rounding, which is for a caller who bounds that by other means, only a
    result that leaves the exponent range is more than a point.
    """

    def __init__(self, kind: type[np.floating[Any]], neglects: bool = False) -> None:
        self.neglects = neglects
        info = np.finfo(kind)
        self.dtype: DType = np.dtype(kind)
        self.bits: int = info.nmant + 1
        self.eps: Any = info.eps
        self.huge: Any = info.max / 4
        # Far enough above the subnormals that no bound is one: they are inexact, and slow.
        self.tiny: Any = info.tiny / info.eps**2

    def lift(self, x: Any) -> Array:
        """Floats as this arithmetic holds them."""
        x = np.atleast_1d(x)
        return np.asarray(x.astype(np.float32) if x.dtype == dtypes.bfloat16 else x, self.dtype)

    def floats(self, x: Array) -> Array:
        """Floats near `x` that are zero, infinite or NaN just where it is."""
        return x

    def split(self, x: Array) -> Bounds:
        """Two float64 arrays whose sum is `x`."""
        high = x.astype(np.float64)
        return high, np.where(np.isfinite(high), x - high, 0).astype(np.float64)

    def rounded(self, x: Array, dtype: DType) -> Array:
        """`x` rounded once to the precision and range of `dtype`, as float64."""
        if dtype.itemsize < 4:  # NumPy gets to a half by way of a wider float, and rounds twice.
            info = dtypes.finfo(dtype)
            last = np.maximum(np.frexp(x)[1] - 1, info.minexp) - info.nmant
            x = np.ldexp(np.rint(np.ldexp(x, -last)), last).astype(np.float32)
        return x.astype(dtype).astype(np.float64)

    def _product_is(self, a: Array, b: Array, product: Array) -> Any:
        """Where `a * b` is exactly `product`, by Dekker's splitting."""
        factor = self.dtype.type(2 ** math.ceil(self.bits / 2) + 1)
        a1, b1 = (x * factor - (x * factor - x) for x in (a, b))
        a2, b2 = a - a1, b - b1
        return (a * b == product) & (a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2 == 0)

    def _is_exact(self, name: str, y: Array, *xs: Array) -> Any:
        if name == "add":
            return (y - xs[0] == xs[1]) & (y - xs[1] == xs[0])
        if name == "mul":
            return self._product_is(xs[0], xs[1], y)
        if name in BASIC:
            return self._product_is(y, xs[1] if name == "div" else y, xs[0]) & (
                np.abs(xs[0]) > self.tiny
            )
        return np.logical_or.reduce([is_special(x) & ((np.abs(y) == 1) | (y == 2)) for x in xs])

    def bounds(self, name: str, *xs: Array, sharp: bool = True) -> Bounds:
        """Numbers below and above a function's value. If `sharp`, exact values get equal ones."""
        kernel = KERNELS[name]
        y = kernel.function(*xs)
        if not kernel.error:
            return y, y
        size = np.abs(y)
        lo = hi = y
        if not self.neglects or (name in _SCIPY and self.bits > 53):
            slack = np.minimum(size, self.huge)
            if kernel.cancelling:
                slack += np.where(np.isfinite(y), kernel.cancelling(*xs), 0)
            slack *= kernel.error * (2.0**-52 if name in _SCIPY else self.eps)
            if sharp:
                slack[self._is_exact(name, y, *xs)] = 0
            lo, hi = y - slack, -(-y - slack)  # Adding 0 would lose the sign of -0.
        limits = DOUBLE if name in _SCIPY else self
        if y.size and not limits.tiny < size.min() <= size.max() < np.inf:
            regular = ~(is_special(xs[0]) | is_special(xs[-1]))
            under = (size <= limits.tiny) & regular & (kernel.saturates | (size != 0))
            under &= kernel.cancelling is None
            over = (size == np.inf) & regular & (kernel.saturates or name == "add")
            negative = np.signbit(y)
            for edge, near, far in ((under, 0.0, 2 * limits.tiny), (over, limits.huge, np.inf)):
                if edge.any():
                    lo = np.where(edge, np.where(negative, -far, near), lo)
                    hi = np.where(edge, np.where(negative, -near, far), hi)
        if name in _SCIPY and self.bits > 53 and not self.neglects:
            narrowed = np.logical_or.reduce([np.abs(x - x.astype(float)) + 0 * y > 0 for x in xs])
            lo, hi = np.where(narrowed, -np.inf, lo), np.where(narrowed, np.inf, hi)
        return lo, hi

    def complex_value(self, name: str, re: Array, im: Array) -> tuple[Array, Array, Array]:
        """The parts of a function of a complex number, and a bound on the error in each."""
        z = joined(re, im)
        w = complex_kernel(name)(z)
        size = np.maximum(np.abs(w.real), np.abs(w.imag))
        error = 0 if self.neglects else 32 * self.eps
        slack = error * size + np.where((z != 0) & (size < self.tiny), self.tiny, 0)
        # An infinite result is a pole only at 0 or on the unit circle; elsewhere it overflowed.
        edge = ~np.isfinite(z) | (~np.isfinite(w) & (np.abs(z) <= 1))
        return w.real, w.imag, np.where(edge, 0, np.where(np.isfinite(w), slack, np.inf))

    def fourier(self, re: Array, im: Array, dim: int) -> Bounds:
        """The parts of the discrete Fourier transform along `dim`."""
        z = scipy.fft.fft(joined(re, im), axis=dim)
        return z.real, z.imag


DOUBLE = Hardware(np.float64)
#: Eleven more bits and a far wider range on x86. Where it is no wider, mpmath has more to do.
EXTENDED = Hardware(np.longdouble)
