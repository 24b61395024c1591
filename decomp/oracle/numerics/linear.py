"""Sums, matrix products and Fourier transforms of boxes.

A bound on a long sum would grow with its length. So each term is split into a part on a grid so
coarse that those add up exactly, and a rest so small that its errors do not matter.
"""

import math
from collections.abc import Callable

import numpy as np

from decomp.oracle.numerics.complexes import Box, Rectangle, from_parts, parts
from decomp.oracle.numerics.intervals import Interval, choose
from prims.core import Array


def _split(x: Interval, spare_bits: int) -> tuple[Array, Array]:
    """The finite middles as multiples of a unit that leaves `spare_bits` free, and what is left."""
    size = np.abs(x.arithmetic.floats(x.middle))
    middle = np.where(size < np.inf, x.middle, 0.0)
    exponent = np.frexp(size.max(initial=0, where=size < np.inf))[1] + spare_bits
    shift = np.ldexp(size.dtype.type(1), exponent)
    if not 0 < shift < np.finfo(size.dtype).max / 2**8:
        return 0 * middle, middle
    shift = x.arithmetic.lift(shift).reshape(())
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


def _sizes(x: Interval, *arrays: Array) -> list[Array]:
    return [np.abs(x.arithmetic.floats(array)) for array in arrays]


def _eps(x: Interval) -> Array:
    return np.asarray(
        np.ldexp(x.arithmetic.floats(x.lo[..., :0]).dtype.type(1), 1 - x.arithmetic.bits)
    )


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
        width, small = _sizes(x, x.width, rest)
        radius = add_up(width + small * (terms * _eps(x)))
        return _total(x, add_up(coarse), add_up(rest), radius, np.atleast_1d(add_up(_signs(x))))

    return from_parts(*map(total, parts(box)))


def _real_matmul(a: Interval, b: Interval) -> Interval:
    terms = a.lo.shape[-1]
    if _needs_no_bound(a, terms) and _needs_no_bound(b, terms):
        return Interval.of(a.arithmetic, a.lo @ b.lo)
    spare = math.ceil((a.arithmetic.bits + terms.bit_length()) / 2) + 2
    (a1, a2), (b1, b2) = _split(a, spare), _split(b, spare)
    a_width, a_size, a_small = _sizes(a, a.width, a1 + a2, a2)
    b_width, b_size, b_small = _sizes(b, b.width, b1 + b2, b2)
    error = (terms + 2) * _eps(a)
    radius = (a_size + a_small + a_width) @ (b_width + b_small * error)
    radius += (a_width + a_small * error) @ b_size
    if a_size.size and b_size.size:  # A product may leave the exponent range.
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
    error = 16 * length.bit_length() * _eps(re)
    slack = sum(np.add(*_sizes(x, x.width, x.middle * arithmetic.lift(error))) for x in (re, im))
    radius = np.sum(slack, dim, keepdims=True)
    # Which results a NaN or an infinity reaches depends on the algorithm.
    edge = ~np.isfinite(np.sum(_signs(re) + _signs(im), dim, keepdims=True))
    radius = arithmetic.lift(np.where(edge, 0, radius))
    found = [
        Interval.around(arithmetic, x, radius)
        for x in arithmetic.fourier(re.middle, im.middle, dim)
    ]
    return Rectangle(*found[:: -1 if inverse else 1])
