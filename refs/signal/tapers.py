"""The shapes of windows, which `signal.windows` and the top level share."""

import math
from collections.abc import Callable

from prims import dtypes
from prims.errors import ArgumentError
from prims.symbolic import expect, sym_max
from refs.core import DType, Tensor, cast, constant, sizes
from refs.creation import arange, ones
from refs.special.bessel import i0e

#: A window's values at the places `k`, when its two ends are `n` apart.
Taper = Callable[[Tensor, int], Tensor]


def sampled(op: str, taper: Taper, length: int, symmetric: bool, dtype: DType) -> Tensor:
    """`taper` at `length` places. The last end of a periodic window lies just past them."""
    (length,) = sizes(op, [length])
    if not expect(length >= 0):
        raise ArgumentError(f"{op}: the length of a window cannot be negative, got {length}.")
    span = sym_max(length - 1, 0) if symmetric or length == 1 else length
    return cast(taper(arange(length, dtype=dtypes.computation(dtype)), span), dtype)


def _one_at_a_point(taper: Taper) -> Taper:
    return lambda k, n: taper(k, n) if n > 0 else ones(k.shape, dtype=k.dtype)


def cosines(*weights: float) -> Taper:
    """The sum of `(-1)^i * weights[i] * cos(2 pi i k / n)`.

    Each cosine is written as `1 - 2 sin^2`, so that the sum does not cancel near the ends.
    """
    signed = [(-1) ** i * weight for i, weight in enumerate(weights)]

    def taper(k: Tensor, n: int) -> Tensor:
        total, inward = k.new_full(k.shape, sum(signed)), k.minimum(n - k)
        for i, weight in enumerate(signed[1:], 1):
            total = total - 2 * weight * (inward * (math.pi * i / n)).sin().square()
        return total

    return _one_at_a_point(taper)


def kaiser_of(beta: float) -> Taper:
    """`i0(beta * r) / i0(beta)` on the half circle `r`, by way of `i0e`, which cannot overflow."""

    def taper(k: Tensor, n: int) -> Tensor:
        peak, r = constant(abs(beta), k.dtype), (k * (n - k)).sqrt() * 2 / n
        drop = ((2 * k - n) / n).square() / (1 + r)  # This is `1 - r`.
        half = (peak * drop / -2).exp()
        return i0e(peak * r) / i0e(peak) * half * half

    return _one_at_a_point(taper)


TRIANGLE = _one_at_a_point(lambda k, n: k.minimum(n - k) * 2 / n)
BLACKMAN = cosines(0.42, 0.5, 0.08)
