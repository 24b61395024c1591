"""Bounds on the elementary functions at given points, from float64 or longdouble arithmetic."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from prims import dtypes
from prims.core import Array
from prims.dtypes import DType
from prims.ops.special.records import SPECIAL_FUNCTIONS, SpecialFunction

Bounds = tuple[Array, Array]


class Routine(NamedTuple):
    """A function from NumPy or SciPy, and how far it is trusted."""

    function: Callable[..., Array]
    #: Its greatest relative error, in machine epsilons.
    error: float
    #: Whether a result of 0 or infinity can come from leaving the exponent range.
    saturates: bool = False
    #: Its record, if it is a special function. Those compute in float64 whatever they are given.
    special: SpecialFunction | None = None

    @property
    def cancelling(self) -> Callable[..., Array] | None:
        """See SpecialFunction."""
        return self.special.cancelling if self.special else None


def _of_special(special: SpecialFunction) -> Routine:
    def in_double(*xs: Array) -> Array:
        return np.asarray(special.kernel(*(x.astype(np.float64) for x in xs)), xs[0].dtype)

    return Routine(in_double, special.error, special.saturates, special)


def _power(base: Array, exponent: Array) -> Array:
    """NumPy takes a lone exponent of 0.5 for a square root, which differs at -0 and -inf."""
    edge = (exponent == 0.5) & ((base == 0) | np.isinf(base))
    return np.power(np.where(edge, np.abs(base), base), exponent)


#: By the name that a formula has for the function.
KERNELS = {
    "floor": Routine(np.floor, 0),
    "ceil": Routine(np.ceil, 0),
    "trunc": Routine(np.trunc, 0),
    "round": Routine(np.rint, 0),
    "fmod": Routine(np.fmod, 0),
    "logb": Routine(lambda x: np.frexp(x)[1].astype(x.dtype) - 1, 0),
    "add": Routine(np.add, 1),
    "mul": Routine(np.multiply, 1, saturates=True),
    "div": Routine(np.divide, 1, saturates=True),
    "sqrt": Routine(np.sqrt, 1),
    "pow": Routine(_power, 8, saturates=True),
    "atan2": Routine(np.arctan2, 8, saturates=True),
    **{name: Routine(getattr(np, name), 8, True) for name in ("exp", "expm1", "sinh", "cosh")},
    **{
        name: Routine(getattr(np, name), 8)
        for name in "log log1p log2 log10 sin cos tan asin acos atan tanh asinh acosh atanh".split()  # noqa: SIM905
    },
    **{name: _of_special(special) for name, special in SPECIAL_FUNCTIONS.items()},
}
#: The operations that IEEE 754 rounds correctly, and whose exact results can be told.
BASIC = ("add", "mul", "div", "sqrt")


def is_special(x: Array) -> Array:
    """Where `x` is zero, infinite or NaN."""
    return np.asarray((x == 0) | ~np.isfinite(x))


def _complex_log1p(z: Array) -> Array:
    return np.where(np.abs(z) < 0.5, np.where(z == 0, z, 2 * np.atanh(z / (2 + z))), np.log(z - -1))


def complex_kernel(name: str) -> Callable[..., Array]:
    """The function `name` of complex numbers, with C's results on branch cuts and at infinity."""
    own: dict[str, Callable[..., Array]] = {"log1p": _complex_log1p, "pow": np.power}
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

    def __init__(self, kind: type[np.floating], neglects: bool = False) -> None:
        self.neglects = neglects
        info = np.finfo(kind)
        self.dtype: DType = np.dtype(kind)
        self.bits: int = info.nmant + 1
        self.eps = info.eps
        self.huge = info.max / 4
        # Far enough above the subnormals that no bound is one: they are inexact, and slow.
        self.tiny = info.tiny / info.eps**2

    def lift(self, x: ArrayLike) -> Array:
        """Floats as this arithmetic holds them."""
        x = np.atleast_1d(x)
        return np.asarray(x.astype(np.float32) if x.dtype.isbuiltin == 2 else x, self.dtype)

    def floats(self, x: Array) -> Array:
        """Floats near `x` that are zero, infinite or NaN just where it is."""
        return x

    def power_above(self, x: Array, bits: int) -> Array | None:
        """`2**bits` times the least power of two above all of the finite `x`; None if too big."""
        power = np.ldexp(self.dtype.type(1), np.frexp(np.abs(x).max(initial=0))[1] + bits)
        return np.asarray(power) if power < self.huge / 64 else None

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

    def _product_is(self, a: Array, b: Array, product: Array) -> Array:
        """Where `a * b` is exactly `product`, by Dekker's splitting."""
        factor = self.dtype.type(2 ** math.ceil(self.bits / 2) + 1)
        a1, b1 = (x * factor - (x * factor - x) for x in (a, b))
        a2, b2 = a - a1, b - b1
        return np.asarray(
            (a * b == product) & (a1 * b1 - product + a1 * b2 + a2 * b1 + a2 * b2 == 0)
        )

    def _is_exact(self, name: str, y: Array, *xs: Array) -> Array:
        if name == "add":
            return np.asarray((y - xs[0] == xs[1]) & (y - xs[1] == xs[0]))
        if name == "mul":
            return self._product_is(xs[0], xs[1], y)
        if name in BASIC:
            normal = np.greater(np.abs(xs[0]), self.tiny)
            return np.asarray(self._product_is(y, xs[1] if name == "div" else y, xs[0]) & normal)
        return np.asarray((is_special(xs[0]) | is_special(xs[-1])) & ((np.abs(y) == 1) | (y == 2)))

    def bounds(self, name: str, *xs: Array, sharp: bool = True) -> Bounds:
        """Numbers below and above a function's value. If `sharp`, exact values get equal ones."""
        kernel = KERNELS[name]
        y = kernel.function(*xs)
        if not kernel.error:
            return y, y
        size = np.abs(y)
        lo = hi = y
        if not self.neglects or (kernel.special and self.bits > 53):
            slack = np.minimum(size, self.huge)
            if kernel.cancelling:
                slack += np.where(np.isfinite(y), kernel.cancelling(*xs), 0)
            slack *= kernel.error * (2.0**-52 if kernel.special else self.eps)
            if sharp:
                slack[self._is_exact(name, y, *xs)] = 0
            lo, hi = y - slack, -(-y - slack)  # Adding 0 would lose the sign of -0.
        limits = DOUBLE if kernel.special else self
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
        if kernel.special and self.bits > 53 and not self.neglects:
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
