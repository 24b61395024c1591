"""The classical orthogonal polynomials, each by its recurrence of three terms."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from prims.core import Array
from prims.ops.special.records import SpecialFunction, in_double, no_slope, special_prim

if TYPE_CHECKING:
    from mpmath import MPContext, mpf

#: From `k`, the integers in `p[k + 1] = ((a x - b) p[k] - c p[k - 1]) / d`, where `p[0]` is 1.
Step = Callable[[int], tuple[int, int, int, int]]

#: The time that a recurrence takes grows with the degree.
MOST_DEGREE = 10_000

_STEPS: dict[str, Step] = {
    "chebyshev_t": lambda k: (2 if k else 1, 0, 1, 1),
    "chebyshev_u": lambda k: (2, 0, 1, 1),
    "chebyshev_v": lambda k: (2, 0 if k else 1, 1, 1),
    "chebyshev_w": lambda k: (2, 0 if k else -1, 1, 1),
    "hermite_h": lambda k: (2, 0, 2 * k, 1),
    "hermite_he": lambda k: (1, 0, k, 1),
    "laguerre_l": lambda k: (-1, -2 * k - 1, k, k + 1),
    "legendre_p": lambda k: (2 * k + 1, 0, k, k + 1),
}


def _recur(step: Step, n: Array, x: Array) -> Array:
    """Run the recurrence on all elements at once, and drop each when its degree is reached.

    Large values are scaled by a power of two that is kept apart, since an overflow would end in
    `inf - inf`.
    """
    degree = np.trunc(n)
    result = np.where((degree > MOST_DEGREE) & (degree < 2.0**63), np.nan, 0.0)
    active = np.flatnonzero((degree >= 0) & (degree <= MOST_DEGREE))
    active = active[np.argsort(-degree[active])]
    degree, x = degree[active], x[active]
    x = np.where((degree > 1) & np.isfinite(x), np.clip(x, -1e200, 1e200), x)
    previous, current, exponent = np.zeros_like(x), np.ones_like(x), np.zeros(x.shape, np.int32)
    reached = 0
    for target, count in zip(*np.unique(degree.astype(int), return_counts=True), strict=True):
        for a, b, c, d in map(step, range(reached, target)):
            previous, current = current, ((a * x - b) * current - c * previous) / d
            if np.fmax.reduce(np.abs(current)) > 2.0**300:
                shift = np.maximum(np.frexp(current)[1] - 200, 0)
                previous, current = np.ldexp(previous, -shift), np.ldexp(current, -shift)
                exponent += shift
        result[active[-count:]] = np.ldexp(current[-count:], exponent[-count:])
        x, previous, current = x[:-count], previous[:-count], current[:-count]
        active, exponent, reached = active[:-count], exponent[:-count], target
    return result


def _polynomial(step: Step) -> SpecialFunction:
    def precise(mp: MPContext, n: mpf, x: mpf) -> mpf:
        if not -1 < n < 2**63:
            return mp.zero
        if n >= MOST_DEGREE + 1:
            raise ValueError
        previous, current = mp.zero, mp.one
        with mp.extraprec(128):
            for a, b, c, d in map(step, range(int(n))):
                previous, current = current, ((a * x - b) * current - c * previous) / d
        return +current

    def adding(k: int) -> tuple[int, int, int, int]:
        a, b, c, d = step(k)
        return abs(a), -abs(b), -c, d

    def terms(n: Array, x: Array) -> Array:
        """Each step's rounding grows no faster than the recurrence in which nothing cancels."""
        bound = in_double(lambda n, x: _recur(adding, n, x) * np.fmax(n, 0))(n, np.abs(x))
        return np.asarray(np.where(np.isnan(bound), 0, bound) + 1e-290 * (x != 0))

    return SpecialFunction(
        in_double(lambda n, x: _recur(step, n, x)),
        precise,
        error=8,
        overshoot=lambda low, high: np.full(low.shape, np.inf),
        saturates=True,
        cancelling=terms,
    )


polynomial = special_prim(
    "polynomial",
    f"""The orthogonal polynomial of the family `kind` and the degree `trunc(a)`, at `b`.

    Each family starts from `p[-1] = 0` and `p[0] = 1`, and has this as `p[k + 1]`:

    - "chebyshev_t", "chebyshev_u", "chebyshev_v" and "chebyshev_w": `2 b p[k] - p[k - 1]`, except
      that `p[1]` is `b`, `2 b`, `2 b - 1` and `2 b + 1` in turn.
    - "hermite_h": `2 b p[k] - 2 k p[k - 1]`.
    - "hermite_he": `b p[k] - k p[k - 1]`.
    - "laguerre_l": `((2 k + 1 - b) p[k] - k p[k - 1]) / (k + 1)`.
    - "legendre_p": `((2 k + 1) b p[k] - k p[k - 1]) / (k + 1)`.

    A degree that is negative, NaN or too large for int64 gives 0 at any `b`. The result for any
    other degree above {MOST_DEGREE:,} is left open. An infinite or NaN `b` goes through the
    recurrence by IEEE 754, so the degree 0 gives 1 there too. At a finite `b`, a result that is too
    large is infinite and never NaN. The sign of a zero is left open.

    >>> prims.polynomial(np.array([-1.0, 0.0, 1.0, 2.9]), 3.0, kind="legendre_p")
    array([ 0.,  1.,  3., 13.])
    """,
    {kind: _polynomial(step) for kind, step in _STEPS.items()},
    no_slope("polynomial", "its degree"),
    no_slope("polynomial", "its argument"),
)
