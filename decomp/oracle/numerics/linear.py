"""Sums, matrix products and Fourier transforms of boxes.

A bound on a long sum would grow with its length. So each term is split into a part on a grid so
coarse that those add up exactly, and a rest so small that its errors do not matter.
"""

import math
from collections.abc import Callable

import numpy as np

from decomp.oracle.numerics.complexes import Box, Rectangle, from_parts, parts
from decomp.oracle.numerics.hardware import Hardware
from decomp.oracle.numerics.intervals import Interval, choose
from prims.core import Array


def _split(x: Interval, spare_bits: int) -> tuple[Array, Array]:
    """The finite middles as multiples of a unit that leaves `spare_bits` free, and what is left."""
    middle = np.where(np.abs(x.middle) < np.inf, x.middle, 0.0)
    if (shift := x.arithmetic.power_above(middle, spare_bits)) is None:
        return 0 * middle, middle
    coarse = middle + shift - shift
    return coarse, middle - coarse


def _total(like: Interval, exact: Array, rest: Array, radius: Array, edges: Array) -> Interval:
    """`exact + rest` within `radius`, but infinite or NaN where `edges` is."""
    arithmetic = like.arithmetic
    rest, radius = arithmetic.lift(rest), arithmetic.lift(2 * radius)
    total = Interval.of(arithmetic, exact) + Interval.around(arithmetic, rest, radius)
    special = ~np.isfinite(edges)
    if special.any():
        total = choose(special, Interval.of(arithmetic, edges), total)
    return total.unless(~(radius < np.inf))


def _signs(x: Interval) -> Array:
    """Each number's sign, or itself if it is not finite: enough to find a sum that is not."""
    floats = x.arithmetic.floats(x.middle)
    return np.where(np.isfinite(floats), np.sign(floats), floats).astype(np.float64)


def _needs_no_bound(x: Interval, terms: int) -> bool:
    """Whether a sum is short and within range, in an arithmetic that neglects its rounding."""
    if not (x.arithmetic.neglects and x.lo is x.hi and terms <= 128):
        return False
    return bool(np.abs(np.frexp(x.lo)[1]).max(initial=0) < np.finfo(x.lo.dtype).maxexp // 3)


def summed(add_up: Callable[[Array], Array], terms: int, box: Box) -> Box:
    """`add_up(box)`, where each of its results is the sum of at most `terms` elements."""

    def total(x: Interval) -> Interval:
        if _needs_no_bound(x, terms):
            return x.map(add_up)
        coarse, rest = _split(x, terms.bit_length() + 1)
        radius = add_up(x.width + np.abs(rest) * (terms * x.arithmetic.eps))
        return _total(x, add_up(coarse), add_up(rest), radius, np.atleast_1d(add_up(_signs(x))))

    return from_parts(*map(total, parts(box)))


def _real_matmul(a: Interval, b: Interval) -> Interval:
    terms = a.lo.shape[-1]
    if _needs_no_bound(a, terms) and _needs_no_bound(b, terms):
        return Interval.of(a.arithmetic, a.lo @ b.lo)
    spare = math.ceil((a.arithmetic.bits + terms.bit_length()) / 2) + 2
    (a1, a2), (b1, b2) = _split(a, spare), _split(b, spare)
    a_width, a_size, a_small = map(np.abs, (a.width, a1 + a2, a2))
    b_width, b_size, b_small = map(np.abs, (b.width, b1 + b2, b2))
    error = (terms + 2) * a.arithmetic.eps
    radius = (a_size + a_small + a_width) @ (b_width + b_small * error)
    radius += (a_width + a_small * error) @ b_size
    if isinstance(a.arithmetic, Hardware) and a_size.size and b_size.size:
        # A product may leave the exponent range.
        least = [x.min(initial=1, where=x > 0) for x in (a_size, b_size)]
        floor = np.finfo(radius.dtype).tiny * 2.0**200
        radius += (
            np.where(((a_size > 0) @ (b_size > 0)), floor, 0) if least[0] * least[1] < floor else 0
        )
        radius = np.where(np.isfinite(a_size.max() * b_size.max() * terms), radius, np.inf)
    return _total(a, a1 @ b1, a1 @ b2 + a2 @ (b1 + b2), radius, _signs(a) @ _signs(b))


def matmul(a: Box, b: Box) -> Box:
    """The matrix product of two real boxes or two complex ones."""
    if isinstance(a, Interval) and isinstance(b, Interval):
        return _real_matmul(a, b)
    (p, q), (r, s) = parts(a), parts(b)
    return Rectangle(
        _real_matmul(p, r) - _real_matmul(q, s), _real_matmul(p, s) + _real_matmul(q, r)
    )


def fft(z: Box, dim: int, inverse: bool) -> Box:
    """The discrete Fourier transform along `dim`, which is not normalised."""
    re, im = parts(z)[:: -1 if inverse else 1]
    arithmetic, length = re.arithmetic, re.lo.shape[dim]
    if length < 2 or not re.lo.size:
        return z
    error = (1 if arithmetic.neglects else 16 * length.bit_length()) * arithmetic.eps
    slack = sum(x.width + np.abs(x.middle) * error for x in (re, im))
    radius = np.sum(slack, dim, keepdims=True)
    if isinstance(arithmetic, Hardware):  # Near the subnormals an error is no longer relative.
        size = np.sum(np.abs(re.middle) + np.abs(im.middle), dim, keepdims=True)
        radius = np.where(size > 0, np.maximum(radius, arithmetic.tiny), radius)
    # Which results a NaN or an infinity reaches depends on the algorithm.
    edge = ~np.isfinite(np.sum(_signs(re) + _signs(im), dim, keepdims=True))
    radius = arithmetic.lift(np.where(edge, 0, radius))
    found = [
        Interval.around(arithmetic, x, radius)
        for x in arithmetic.fourier(re.middle, im.middle, dim)
    ]
    return Rectangle(*found[:: -1 if inverse else 1])
