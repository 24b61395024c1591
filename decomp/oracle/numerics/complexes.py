"""Arrays of complex intervals, and the functions that take real and complex ones alike."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from decomp.oracle.numerics import intervals
from decomp.oracle.numerics.hardware import complex_kernel, is_special, joined
from decomp.oracle.numerics.intervals import Arithmetic, Interval, hull
from prims import dtypes
from prims.core import Array


@dataclass(frozen=True, slots=True)
class Rectangle:
    """The complex numbers whose parts lie in `re` and `im`."""

    re: Interval
    im: Interval

    def map(self, change: Callable[[Array], Array]) -> Rectangle:
        """The rectangle with `change` applied to the ends of both parts."""
        return Rectangle(self.re.map(change), self.im.map(change))

    def __neg__(self) -> Rectangle:
        return Rectangle(-self.re, -self.im)

    def __abs__(self) -> Interval:
        re, im = abs(self.re), abs(self.im)
        infinite = (re.lo == np.inf) | (im.lo == np.inf)
        length = intervals.apply("sqrt", re * re + im * im)
        return intervals.choose(infinite, Interval.of(re.arithmetic, np.inf), length)


Box: TypeAlias = Interval | Rectangle


def enclose(arithmetic: Arithmetic, x: Array) -> Box:
    """An array of floats or complex numbers, exactly."""
    if x.dtype not in dtypes.COMPLEX:
        return Interval.of(arithmetic, x)
    z = x.astype(np.complex128)
    return Rectangle(Interval.of(arithmetic, z.real), Interval.of(arithmetic, z.imag))


def parts(x: Box) -> tuple[Interval, ...]:
    """The one interval of a real box, or the two of a complex one."""
    return (x,) if isinstance(x, Interval) else (x.re, x.im)


def from_parts(*found: Interval) -> Box:
    """The box with these `parts`."""
    return found[0] if len(found) == 1 else Rectangle(*found)


def as_rectangle(x: Box) -> Rectangle:
    """`x`, with an imaginary part of 0 if it has none."""
    return (
        x
        if isinstance(x, Rectangle)
        else Rectangle(x, Interval.of(x.arithmetic, 0 * np.ones(x.lo.shape)))
    )


def centre(x: Box) -> Array:
    """Hardware numbers near the middle of `x`."""
    found = [part.arithmetic.floats(part.middle) for part in parts(x)]
    return found[0] if len(found) == 1 else joined(*found)


def width(x: Box) -> Array:
    """The sum of the widths of its parts, in hardware numbers."""
    return np.asarray(sum(part.arithmetic.floats(part.width) for part in parts(x)))


def choose(condition: Array, a: Box, b: Box) -> Box:
    """`a` where `condition` holds, else `b`."""
    if isinstance(a, Interval) and isinstance(b, Interval):
        return intervals.choose(condition, a, b)
    a, b = as_rectangle(a), as_rectangle(b)
    return Rectangle(
        intervals.choose(condition, a.re, b.re), intervals.choose(condition, a.im, b.im)
    )


def compare(name: str, a: Box, b: Box) -> tuple[Array, Array]:
    """Where 'lt', 'le' or 'eq' certainly holds, and where it may."""
    if isinstance(a, Interval) and isinstance(b, Interval):
        return intervals.compare(name, a, b)
    a, b = as_rectangle(a), as_rectangle(b)
    re, im = intervals.compare(name, a.re, b.re), intervals.compare(name, a.im, b.im)
    return re[0] & im[0], re[1] & im[1]


def _holomorphic(name: str, z: Rectangle) -> Rectangle:
    """Over a small rectangle each part is nearly linear, so twice the corners' span covers it."""
    arithmetic = z.re.arithmetic
    ends = [(x.lo,) if x.lo is x.hi else (x.lo, x.hi) for x in parts(z)]
    values = [arithmetic.complex_value(name, re, im) for re in ends[0] for im in ends[1]]
    re, im = (hull(*(Interval.around(arithmetic, v[i], v[2]) for v in values)) for i in (0, 1))
    wide, point = z.re.wide | z.im.wide, centre(z)
    if (on_axis := ((point.real == 0) | (point.imag == 0)) & ~wide).any():
        # A part that vanishes there does so by symmetry, which no precision would show.
        w = complex_kernel(name)(point.astype(np.clongdouble))
        re, im = (
            intervals.choose(on_axis & (part == 0) & (w != 0), Interval.of(arithmetic, part), x)
            for part, x in ((w.real, re), (w.imag, im))
        )
    if len(values) == 1:
        return Rectangle(re, im)
    reach = z.re.width + z.im.width
    near_zero = name in ("log", "sqrt")
    small = reach <= (np.abs(z.re.lo) + np.abs(z.im.lo) if near_zero else 1) * 2.0**-8
    span = re.width + im.width
    re, im = (
        intervals.choose(np.asarray(wide), Interval.around(arithmetic, x.middle, span), x)
        for x in (re, im)
    )
    return Rectangle(re.unless(wide & ~small), im.unless(wide & ~small))


def _with_edges(name: str, regular: Rectangle, edge: Array, *operands: Rectangle) -> Box:
    """`regular`, but NumPy's result where the textbook's formula is not meant to hold."""
    wide = [part.wide for z in operands for part in parts(z)]
    edge = edge & ~np.logical_or.reduce(np.broadcast_arrays(*wide, np.zeros_like(edge)))
    if not edge.any():
        return regular
    value, arithmetic = complex_kernel(name)(*map(centre, operands)), regular.re.arithmetic
    return choose(
        edge, Rectangle(*(Interval.of(arithmetic, x) for x in (value.real, value.imag))), regular
    )


def _complex(name: str, a: Box, b: Box | None = None) -> Box:
    z = as_rectangle(a)
    if b is None:
        if name in ("log2", "log10"):
            base = Interval.of(z.re.arithmetic, float(name[3:]))
            return _complex("div", _holomorphic("log", z), intervals.apply("log", base))
        return _holomorphic(name, z)
    w = as_rectangle(b)
    if name == "add":
        return Rectangle(z.re + w.re, z.im + w.im)
    if name == "mul" and isinstance(a, Interval):
        return Rectangle(a * w.re, a * w.im)
    if name in ("mul", "div") and isinstance(b, Interval):
        return Rectangle(intervals.apply(name, z.re, b), intervals.apply(name, z.im, b))
    if name == "mul":
        return Rectangle(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)
    if name == "div":
        norm = abs(w.re) * abs(w.re) + abs(w.im) * abs(w.im)
        ratio = Rectangle((z.re * w.re + z.im * w.im) / norm, (z.im * w.re - z.re * w.im) / norm)
        return _with_edges(name, ratio, is_special(centre(w)) | ~np.isfinite(centre(z)), z, w)
    power = _holomorphic("exp", as_rectangle(_complex("mul", w, _holomorphic("log", z))))
    return _with_edges(name, power, is_special(centre(z)) | is_special(centre(w)), z, w)


_STRUCTURAL: dict[str, Callable[..., Box]] = {
    "neg": lambda x: -x,
    "abs": abs,
    "maximum": intervals.maximum,
    "minimum": lambda a, b: -intervals.maximum(-a, -b),
    "real": lambda z: as_rectangle(z).re,
    "imag": lambda z: as_rectangle(z).im,
    "conj": lambda z: Rectangle(z.re, -z.im) if isinstance(z, Rectangle) else z,
    "complex": Rectangle,
}


def apply(name: str, *xs: Box) -> Box:
    """A box around the function `name` of `xs`."""
    if name in _STRUCTURAL:
        return _STRUCTURAL[name](*xs)
    real = [x for x in xs if isinstance(x, Interval)]
    return intervals.apply(name, *real) if len(real) == len(xs) else _complex(name, *xs)
