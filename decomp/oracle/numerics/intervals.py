"""Arrays of real intervals that are certain to hold an exact value.

Between its breaks each function is monotonic in each operand, so its range over a box lies between
its values at the corners. An interval of one point is exact, and may be a signed zero, an infinity
or NaN. `[huge, inf]` is a finite number that overflowed. `[-inf, inf]` is lost: it might be NaN.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from decomp.oracle.numerics.hardware import KERNELS, Hardware
from decomp.oracle.numerics.multiprecision import Multiprecision
from prims.core import Array
from prims.ops.special.records import SpecialFunction

Arithmetic: TypeAlias = Hardware | Multiprecision
#: A truth value for each element, or one for all.
Mask: TypeAlias = Array | np.bool_


@dataclass(frozen=True, slots=True)
class Interval:
    """The numbers from `lo` to `hi`, which have dimensions. They are one array if all is exact."""

    arithmetic: Arithmetic
    lo: Array
    hi: Array

    @classmethod
    def of(cls, arithmetic: Arithmetic, x: ArrayLike) -> Interval:
        """Floats, exactly."""
        points = arithmetic.lift(x)
        return cls(arithmetic, points, points)

    @classmethod
    def around(cls, arithmetic: Arithmetic, middle: Array, radius: Array) -> Interval:
        """The numbers within `radius` of `middle`; lost if the radius is not finite."""
        exact = radius == 0
        if np.all(exact):
            return cls.of(arithmetic, middle)
        radius = radius + np.abs(middle) * arithmetic.eps
        ends = (arithmetic.lift(np.where(exact, middle, middle + r)) for r in (-radius, radius))
        return cls(arithmetic, *ends).unless(~exact & ~(radius < np.inf))

    def map(self, change: Callable[[Array], Array]) -> Interval:
        """The interval with `change`, which must keep their order, applied to both ends."""
        lo = change(self.lo)
        return Interval(self.arithmetic, lo, lo if self.lo is self.hi else change(self.hi))

    def unless(self, lost: Mask) -> Interval:
        """The interval, but lost where `lost` holds."""
        if not np.any(lost):
            return self
        lo, hi = np.where(lost, -np.inf, self.lo), np.where(lost, np.inf, self.hi)
        return Interval(self.arithmetic, lo, hi)

    @property
    def lost(self) -> Mask:
        """Where nothing is known."""
        return np.False_ if self.lo is self.hi else (self.lo == -np.inf) & (self.hi == np.inf)

    @property
    def wide(self) -> Mask:
        """Where it holds more than one number."""
        return np.False_ if self.lo is self.hi else self.lo < self.hi

    @property
    def width(self) -> Array:
        """The distance between the ends."""
        return np.where(self.wide, self.hi - self.lo, 0.0)

    @property
    def middle(self) -> Array:
        """The best guess. Of a number that overflowed, that is the finite end."""
        if self.lo is self.hi:
            return self.lo
        end = np.where(self.lo == -np.inf, self.hi, self.lo)
        width = self.hi - self.lo
        return np.where((width > 0) & (width < np.inf), self.lo + width / 2, end)

    def signbits(self) -> tuple[Array, Array]:
        """Whether it is certainly negative or -0, and whether it may be."""
        floats = self.arithmetic.floats
        return np.signbit(floats(self.hi)), np.signbit(floats(self.lo))

    def _beside(self, other: Interval | float) -> Interval:
        return other if isinstance(other, Interval) else Interval.of(self.arithmetic, other)

    def __neg__(self) -> Interval:
        lo = -self.hi
        return Interval(self.arithmetic, lo, lo if self.lo is self.hi else -self.lo)

    def __abs__(self) -> Interval:
        if self.lo is self.hi:
            return self.map(np.abs)
        a, b = np.abs(self.lo), np.abs(self.hi)
        least = np.where((self.lo < 0) & (self.hi > 0), 0.0, np.minimum(a, b))
        return Interval(self.arithmetic, least, np.maximum(a, b)).unless(self.lost)

    def __add__(self, other: Interval | float) -> Interval:
        return apply("add", self, self._beside(other))

    def __sub__(self, other: Interval | float) -> Interval:
        return self + -other

    def __mul__(self, other: Interval | float) -> Interval:
        return apply("mul", self, self._beside(other))

    def __truediv__(self, other: Interval | float) -> Interval:
        return apply("div", self, self._beside(other))


def choose(condition: Array, a: Interval, b: Interval) -> Interval:
    """`a` where `condition` holds, else `b`."""
    lo = np.where(condition, a.lo, b.lo)
    exact = a.lo is a.hi and b.lo is b.hi
    return Interval(a.arithmetic, lo, lo if exact else np.where(condition, a.hi, b.hi))


def hull(*parts: Interval) -> Interval:
    """The least interval around `parts`, in which -0 is below 0. Lost if only some are NaN."""
    if len(parts) == 1:
        return parts[0]
    lo = functools.reduce(np.minimum, [part.lo for part in parts])
    hi = functools.reduce(np.maximum, [part.hi for part in parts])
    if (zero := (lo == 0) & (hi == 0)).any():
        certain, possible = zip(*(part.signbits() for part in parts), strict=True)
        lo = np.where(zero, np.where(functools.reduce(np.logical_or, possible), -0.0, 0.0), lo)
        hi = np.where(zero, np.where(functools.reduce(np.logical_and, certain), -0.0, 0.0), hi)
    first, *others = (part.lo != part.lo for part in parts)
    disputed = functools.reduce(np.logical_or, [first != other for other in others])
    return Interval(parts[0].arithmetic, lo, hi).unless(disputed)


def maximum(a: Interval, b: Interval) -> Interval:
    """The greater; NaN if either is. Of zeros with opposite signs, it is either."""
    nan = b.lo != b.lo
    lo = np.where((a.lo < b.lo) | nan, b.lo, a.lo)
    hi = np.where((a.hi < b.hi) | nan, b.hi, a.hi)
    greater = Interval(a.arithmetic, lo, lo if a.lo is a.hi and b.lo is b.hi else hi)
    zeros = (a.lo == 0) & (a.hi == 0) & (b.lo == 0) & (b.hi == 0)
    return (choose(zeros, hull(a, b), greater) if zeros.any() else greater).unless(a.lost | b.lost)


def compare(name: str, a: Interval, b: Interval) -> tuple[Array, Array]:
    """Where 'lt', 'le' or 'eq' certainly holds, and where it may."""
    if name == "eq":
        certain, possible = (a.lo == b.hi) & (a.hi == b.lo), (a.lo <= b.hi) & (b.lo <= a.hi)
        possible &= ~_only_overflowed(a, b) & ~_only_overflowed(b, a)
    else:
        relation = np.less if name == "lt" else np.less_equal
        certain, possible = relation(a.hi, b.lo), relation(a.lo, b.hi)
    lost = a.lost | b.lost
    return (certain & ~lost, possible | lost) if lost.any() else (certain, possible)


def _only_overflowed(a: Interval, b: Interval) -> Mask:
    return np.asarray(a.wide & ~b.wide & (np.abs(b.lo) == np.inf))


def _spans(x: Interval, point: float = 0) -> Mask:
    return (x.lo < point) & (x.hi > point)


def _reaches_zero(x: Interval) -> Mask:
    certain, possible = x.signbits()
    return np.asarray(x.wide & (certain != possible))


def _breaks(special: SpecialFunction, *xs: Interval) -> Mask:
    """A box with one end outside the domain is lost in any case, as the result there is NaN."""
    x, (low, high) = xs[-1], special.domain
    found = xs[0].wide & (xs[0].lo < low) & (xs[0].hi > high)
    if not special.poles:
        return found
    if len(xs) > 1:
        return found | (x.lo <= 0) & (xs[0].wide | x.wide)
    return found | x.wide & (x.lo <= 0) & (x.arithmetic.bounds("floor", x.hi)[0] >= x.lo)


def _crosses_tangent_pole(x: Interval) -> Mask:
    cosine = apply("cos", x)
    return x.wide & ~((cosine.lo > 0) | (cosine.hi < 0))


#: Where a box holds a jump or a pole of the function, or the whole of its domain.
_BREAKS: dict[str, Callable[..., Mask]] = {
    "div": lambda a, b: _reaches_zero(b),
    "fmod": lambda a, b: (a.wide | b.wide) & (apply("trunc", a / b).wide | _reaches_zero(b)),
    "pow": lambda a, b: (_spans(a) & (b.wide | (b.lo < 0))) | ((a.lo < 0) & b.wide),
    "atan2": lambda a, b: _reaches_zero(a) & (b.lo <= 0),
    "tan": _crosses_tangent_pole,
    **dict.fromkeys(("asin", "acos", "atanh"), lambda x: x.width > 0.5),
    **{name: functools.partial(_breaks, k.special) for name, k in KERNELS.items() if k.special},
}


def _bend(name: str, x: Interval) -> Array | None:
    """How far a function that turns round may pass its values at the ends of `x`."""
    if (special := KERNELS[name].special) and special.overshoot:
        return np.where(x.wide, special.overshoot(x.lo, x.hi), 0.0)
    return np.where(x.wide, x.width**2, 0.0) if name in ("sin", "cos") else None


def _is_one(x: Interval) -> bool:
    return x.lo is x.hi and x.lo.size == 1 and x.lo.flat[0] == 1


def apply(name: str, *xs: Interval) -> Interval:
    """An interval around the function `name` of `xs`."""
    arithmetic = xs[0].arithmetic
    if name in ("mul", "div") and _is_one(xs[1]):
        return xs[0]
    if name == "mul" and _is_one(xs[0]):
        return xs[1]
    if all(x.lo is x.hi for x in xs):
        return Interval(arithmetic, *arithmetic.bounds(name, *(x.lo for x in xs)))
    xs = (abs(xs[0]),) if name == "cosh" else xs
    ends = [(x.lo,) if x.lo is x.hi else (x.lo, x.hi) for x in xs]
    corners = [(ends[0][i], ends[1][i]) for i in (0, -1)] if name == "add" else None
    sharp = not all(x.lo is x.hi or x.wide.all() for x in xs)
    parts = [
        Interval(arithmetic, *arithmetic.bounds(name, *corner, sharp=sharp))
        for corner in corners or itertools.product(*ends)
    ]
    if name == "pow":
        zero = np.where(_spans(xs[0]), 0.0, xs[0].lo)
        parts.append(Interval(arithmetic, *arithmetic.bounds(name, zero, xs[1].lo)))
    result, lost = hull(*parts), xs[0].lost | xs[-1].lost
    if (bend := _bend(name, xs[-1])) is not None:
        result = choose(bend > 0, result + Interval(arithmetic, -bend, bend), result)
        lost = lost | (bend > 1)
    return result.unless(lost | _BREAKS[name](*xs) if name in _BREAKS else lost)
