"""Judging a factorisation or a solve as LAPACK's tests do: by what it must satisfy.

Its elements say little: signs, bases and pivots are free, and the condition number magnifies an
honest error without limit. An op's entry states residuals instead, which are small for every
backward stable method.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from decomp.oracle.arrays import widened
from decomp.oracle.comparing import Comparison, Kind
from decomp.oracle.findings import Finding
from prims import dtypes
from prims.core import Array
from prims.graph import leaves

#: How many epsilons a residual may be for each row. LAPACK's 30 are of half that size.
THRESHOLD = 15.0
#: The relative error with which the sensitivity is measured.
_PROBE = 2.0**-4

Mask: TypeAlias = Array | np.bool_ | bool


class Residual(NamedTuple):
    """One test, with an element for each matrix. Only where `judged` must `error <= allowed`."""

    name: str
    error: Array
    allowed: Array | float
    judged: Mask = True

    def share(self) -> Array:
        """The error as a share of what is allowed: infinite if it is NaN, and 0 if not judged."""
        ratio = np.where(self.error == 0, 0, self.error / np.asarray(self.allowed))
        is_number = np.isfinite(self.error) & np.isfinite(self.allowed)
        return np.where(self.judged, np.where(is_number, ratio, np.inf), 0.0)


@dataclass(frozen=True)
class Tolerance:
    """The rounding errors of one call."""

    dtype: dtypes.DType
    #: That of the arithmetic, which for half precision is single.
    eps: float
    threshold: float = THRESHOLD

    def __call__(self, size: float, scale: Array | float = 1.0) -> Array:
        """What is allowed of a residual of matrices of this `size`, whose terms have this norm."""
        underflow = float(dtypes.finfo(dtypes.computation(self.dtype)).tiny)
        return np.asarray(self.threshold * max(size, 4) * (self.eps * scale + underflow))


Tests: TypeAlias = Iterator[Residual]
#: Takes a Tolerance, the list of results and then the op's arguments in order, all in double.
Residuals: TypeAlias = Callable[..., Iterable[Residual]]


def holds(name: str, condition: Mask, judged: Mask = True) -> Residual:
    """A test that no rounding excuses."""
    return Residual(name, np.where(condition, 0.0, np.inf), 0.0, judged)


def is_finite(arguments: object) -> bool:
    """Whether every element of every array is."""
    return all(np.isfinite(x).all() for x in leaves(arguments) if isinstance(x, np.ndarray))


@np.errstate(all="ignore")
def assess(
    rule: Residuals,
    tolerance: Tolerance,
    results: Sequence[Array],
    arguments: Sequence[object],
    probes: bool,
) -> tuple[list[Finding], list[Comparison]]:
    """The first test that the results fail, and how closely each of them was judged.

    Only if it `probes` is the sensitivity of each measured, which takes the tests once more.
    """
    wide = list(map(widened, results))
    tests = list(rule(tolerance, wide, *arguments))
    shares = [test.share() for test in tests]
    findings = [_finding(test, x) for test, x in zip(tests, shares, strict=True) if np.any(x > 1)]

    def sensitivity(position: int) -> float:
        """Residuals are linear in a small error, so one error shows which would be the least."""
        if wide[position].dtype.kind not in "fc":
            return 0.0 if wide[position].any() else math.inf
        off = [x * (1 + _PROBE) if i == position else x for i, x in enumerate(wide)]
        pairs = zip(rule(tolerance, off, *arguments), shares, strict=False)
        rise = max(float(np.max(test.share() - x, initial=0)) for test, x in pairs)
        return max(_PROBE / rise, tolerance.eps / 2) if rise > 0 else math.inf

    comparisons = []
    for position, x in enumerate(results):
        share, is_judged = np.zeros(x.shape), np.zeros(x.shape, bool)
        for test, each in zip(tests, shares, strict=True):
            share = np.maximum(share, _spread(each, x, np.max))
            is_judged |= _spread(np.broadcast_to(test.judged, each.shape), x, np.any)
        error = np.where(np.isfinite(share), share, 0) * tolerance.threshold
        allowed = np.where(is_judged, tolerance.threshold, np.inf)
        least = 0.0 if findings else sensitivity(position) if x.size and probes else math.inf
        comparisons.append(Comparison({Kind.VALUE: share > 1}, error, allowed, least))
    return findings[:1], comparisons


def _spread(each: Array, result: Array, merge: Callable[[Array], object]) -> Array:
    """What is known of each matrix, for each element of a result."""
    if result.shape[: each.ndim] != each.shape:
        return np.asarray(merge(each) if each.size else each.dtype.type(0))
    return each.reshape(each.shape + (1,) * (result.ndim - each.ndim))


def _finding(test: Residual, share: Array) -> Finding:
    index = tuple(map(int, np.unravel_index(np.argmax(share), share.shape)))
    error, allowed = (np.broadcast_to(x, share.shape)[index] for x in (test.error, test.allowed))
    place = f" for matrix {list(index)}" if share.size > 1 else ""
    if allowed == 0:
        return Finding(Kind.VALUE, test.name, f"otherwise{place}")
    return Finding(Kind.VALUE, f"{test.name} <= {allowed:.3g}", f"{error:.3g}{place}")
