"""Bounds on the elementary functions at given points, from mpmath.

The arrays hold objects. mpmath has no signed zero, so zeros, infinities and NaN are Python floats.
"""

import functools
import math
import threading
from collections.abc import Callable

import numpy as np
from mpmath import MPContext, libmp, mpf
from numpy.typing import ArrayLike

from decomp.oracle.numerics.hardware import (
    EXTENDED,
    KERNELS,
    Bounds,
    complex_kernel,
    is_special,
    joined,
)
from prims import dtypes
from prims.core import Array
from prims.dtypes import DType

#: mpmath's functions are trusted to all but this many of their bits.
_GUARD = 12
#: No function but a logarithm or a root is taken of a number with a larger exponent.
_LARGEST_EXPONENT = 4200
_WIDEST = np.finfo(EXTENDED.dtype)
#: The exponents of the least and the greatest positive number in hardware.
_LOWEST, _HIGHEST = _WIDEST.minexp - _WIDEST.nmant + 1, _WIDEST.maxexp
_GROWING = ("exp", "expm1", "sinh", "cosh", "sin", "cos", "tan", "pow", "fmod")
_DIRECTED = {
    "add": libmp.mpf_add,
    "mul": libmp.mpf_mul,
    "div": libmp.mpf_div,
    "sqrt": libmp.mpf_sqrt,
}


def _fmod(mp: MPContext, a: mpf, b: mpf) -> mpf:
    return a if abs(a) < abs(b) else mp.sign(a) * (abs(a) % abs(b))


def _power(mp: MPContext, base: mpf, exponent: mpf) -> mpf:
    if base < 0 and not mp.isint(exponent):
        raise ValueError
    with mp.extraprec(max(0, mp.mag(exponent)) + 32):
        size = mp.exp(exponent * mp.log(abs(base)))
    return -size if base < 0 and exponent % 2 else +size


def _tanh(mp: MPContext, x: mpf) -> mpf:
    return mp.sign(x.real) if abs(x.real) > mp.prec else mp.tanh(x)


_OWN: dict[str, Callable[..., mpf]] = {
    "trunc": lambda mp, x: mp.floor(x) if x > 0 else mp.ceil(x),
    "round": lambda mp, x: mp.nint(x),
    "log2": lambda mp, x: mp.log(x, 2),
    "logb": lambda mp, x: mp.mpf(mp.mag(x) - 1),
    "tan": lambda mp, x: -1j * _tanh(mp, 1j * x) if x.imag else mp.tan(x),
    "fmod": _fmod,
    "pow": _power,
    "tanh": _tanh,
    **{name: kernel.special.precise for name, kernel in KERNELS.items() if kernel.special},
}


def _each(function: Callable[..., object], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays))


def _each_pair(function: Callable[..., tuple[object, object]], *arrays: Array) -> Bounds:
    first, second = np.frompyfunc(function, len(arrays), 2)(*arrays)
    return first, second


def _fraction_and_exponent(x: mpf) -> tuple[float, int]:
    if isinstance(x, float | int) or not x._mpf_[1]:
        return float(x), 0
    sign, digits, exponent, bits = x._mpf_
    fraction = min(digits / (1 << bits), 1 if exponent + bits < _HIGHEST else 1 - 2.0**-53)
    return -fraction if sign else fraction, max(_LOWEST, min(exponent + bits, _HIGHEST))


class Multiprecision:
    """Arithmetic on `bits` bits with no limit on exponents. It has the methods of Hardware."""

    dtype: DType = np.dtype(object)
    neglects = False

    def __init__(self, bits: int) -> None:
        self.mp = MPContext()
        self.bits = self.mp.prec = bits
        self.eps = self.mp.ldexp(1, 1 - bits)
        self._error = self.mp.ldexp(1, _GUARD - bits)

    def _number(self, x: mpf) -> mpf:
        return self.mp.mpf(x) if x and self.mp.isfinite(x) else float(x)

    def lift(self, x: ArrayLike) -> Array:
        """Floats as this arithmetic holds them."""
        x = np.atleast_1d(x)
        return _each(self._number, x if x.dtype == object else x.astype(np.float64))

    def floats(self, x: Array) -> Array:
        """Floats that are zero, infinite or NaN just where `x` is, and near it within their range.

        That range may be only float64's, so no bound may be computed from them.
        """
        fraction, exponent = _each_pair(_fraction_and_exponent, x)
        return np.asarray(np.ldexp(fraction.astype(EXTENDED.dtype), exponent.astype(np.int32)))

    def power_above(self, x: Array, bits: int) -> Array | None:
        """`2**bits` times the least power of two above all of the finite `x`."""
        exponent = max((self.mp.mag(each) for each in x.flat if each), default=0)
        return np.array(self.mp.ldexp(1, exponent + bits), object)

    def split(self, x: Array) -> Bounds:
        """Two float64 arrays whose sum is `x`."""
        high = self.rounded(x, dtypes.float64)
        return high, self.rounded(np.where(is_special(high), 0.0, x - high), dtypes.float64)

    def rounded(self, x: Array, dtype: DType) -> Array:
        """`x` rounded once to the precision and range of `dtype`, as float64."""
        info, mp = dtypes.finfo(dtype), self.mp
        lowest, highest, digits = int(info.minexp), int(info.maxexp), int(info.nmant)

        def rounded(x: mpf) -> float:
            if not mp.isnormal(x):
                return float(x)
            last = max(mp.mag(x) - 1, lowest) - digits
            units = int(mp.nint(mp.ldexp(abs(x), -last)))
            size = math.inf if units.bit_length() + last > highest else math.ldexp(units, last)
            return size if x > 0 else -size

        return np.asarray(_each(rounded, x), np.float64)

    def _function(self, name: str) -> Callable[..., mpf]:
        return functools.partial(_OWN[name], self.mp) if name in _OWN else getattr(self.mp, name)

    def _is_too_large(self, name: str, *xs: mpf) -> bool:
        grows = KERNELS[name].special or name in _GROWING
        return grows and _LARGEST_EXPONENT < self.mp.mag(xs[name == "pow"]) < math.inf

    def _bounds(self, name: str, ieee: float, *xs: mpf) -> tuple[mpf, mpf]:
        """`ieee` is what hardware gives for floats near `xs`: right if they are special."""
        mp, kernel = self.mp, KERNELS[name]
        if any(type(x) is float for x in xs):
            whole = ieee in (1, -1, 2) and name not in _DIRECTED and kernel.error
            if whole or not ieee or not math.isfinite(ieee):
                return self._number(ieee), self._number(ieee)
            if name == "atan2":
                xs = (mp.sin(angle := round(ieee * 4 / math.pi) * mp.pi / 4), mp.cos(angle))
                xs = (math.copysign(1, ieee) * abs(xs[0]), xs[1])
            xs = tuple(map(mp.mpf, xs))
        if self._is_too_large(name, *xs):
            limit = mp.exp(mp.ldexp(1, _LARGEST_EXPONENT - 1))
            if name != "exp":
                return -math.inf, math.inf
            return (limit, math.inf) if xs[0] > 0 else (0.0, 1 / limit)
        try:
            if name in _DIRECTED:
                raw = [x._mpf_ for x in xs]
                lo, hi = (mp.make_mpf(_DIRECTED[name](*raw, self.bits, way)) for way in "fc")
                return lo or 0.0, hi or 0.0
            y = self._function(name)(*xs)
        except (ValueError, ZeroDivisionError):  # At a pole, or outside the domain.
            y = ieee if not math.isfinite(ieee) or math.inf in map(abs, xs) else math.nan
        if not isinstance(y, mp.mpf) or not mp.isnormal(y):
            y = math.nan if y.imag else float(y) or (0.0 if ieee else ieee)
            return self._number(y), self._number(y)
        # Of the definitions, only those that reflect about their poles cancel.
        cancels = kernel.special and kernel.special.poles and kernel.cancelling
        slack = (abs(y) + bool(cancels)) * self._error if kernel.error else 0
        return y - slack, y + slack

    def bounds(self, name: str, *xs: Array, sharp: bool = True) -> Bounds:
        """Numbers below and above a function's value."""
        wide = KERNELS[name].function(*map(self.floats, xs))
        # Narrowing it must not make it special.
        ieee = np.where(is_special(wide), wide, np.sign(wide) * np.clip(abs(wide), 1e-300, 1e300))
        return _each_pair(functools.partial(self._bounds, name), ieee.astype(float), *xs)

    def complex_value(self, name: str, re: Array, im: Array) -> tuple[Array, Array, Array]:
        """The parts of a function of a complex number, and a bound on the error in each."""
        mp, function = self.mp, self._function(name)

        def value(re: mpf, im: mpf, edge: bool, ieee: complex) -> tuple[mpf, mpf, mpf]:
            if edge:
                return self._number(ieee.real), self._number(ieee.imag), 0.0
            if self._is_too_large(name, mp.mpc(re, im)):
                return 0.0, 0.0, math.inf
            # mpmath's inverse functions cancel for arguments that are very small or very large.
            extra = 2 * min(abs(mp.mag(mp.mpc(re, im))), _LARGEST_EXPONENT) * name.startswith("a")
            with mp.extraprec(extra + _GUARD):
                # The sign of a zero says on which side of a branch cut the point lies.
                nudge = mp.ldexp(abs(re) + abs(im), -2 * mp.prec)
                w = function(mp.mpc(*(x or math.copysign(1, x) * nudge for x in (re, im))))
            return self._number(+w.real), self._number(+w.imag), abs(w) * self._error

        z = joined(self.floats(re), self.floats(im))
        ieee = complex_kernel(name)(z)
        edge = is_special(z) | (~np.isfinite(ieee) & (np.abs(z) == 1))
        re, im, error = np.frompyfunc(value, 4, 3)(re, im, edge, ieee.astype(complex))
        return re, im, error

    def fourier(self, re: Array, im: Array, dim: int) -> Bounds:
        """The parts of the discrete Fourier transform along `dim`."""
        n = re.shape[dim]
        roots = np.array([self.mp.expjpi(self.mp.mpf(-2 * k) / n) for k in range(n)])
        rows = np.moveaxis(_each(self.mp.mpc, re, im), dim, -1)
        z = np.moveaxis(rows @ roots[np.outer(range(n), range(n)) % n], -1, dim)
        return _each_pair(lambda w: (w.real, w.imag), z)


@functools.lru_cache(64)
def _for_thread(bits: int, thread: int) -> Multiprecision:
    return Multiprecision(bits)


def multiprecision(bits: int) -> Multiprecision:
    """This thread's arithmetic on `bits` bits. mpmath changes a context's precision as it works."""
    return _for_thread(bits, threading.get_ident())
