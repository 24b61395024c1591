"""Comparing one array of results with the exact values."""

import enum
import functools
from dataclasses import dataclass, replace

import numpy as np

from decomp.oracle.arrays import wide_dtype
from decomp.oracle.bounds import Bound
from decomp.oracle.expected import Expected, ulp_error
from prims import dtypes
from prims.core import Array


class Kind(enum.StrEnum):
    """The ways in which a candidate can be wrong."""

    RAISED = "raised"
    MISSING_ERROR = "missing error"
    STRUCTURE = "structure"
    DTYPE = "dtype"
    SHAPE = "shape"
    MUTATION = "mutation"
    ALIASING = "aliasing"
    SPECIAL_VALUE = "special value"
    VALUE = "value"
    ZERO_SIGN = "zero sign"
    GRADIENT = "gradient"


@dataclass(frozen=True)
class Comparison:
    """The verdict on each element of one result."""

    #: For each kind that is about values, the elements that are wrong in that way.
    wrong: dict[Kind, Array]
    #: In ULPs; zero where a value is special, exact by its dtype, or excused.
    error: Array
    allowed: Array | float
    #: The least relative error of the whole result that would have failed.
    sensitivity: float
    #: What is wrong with the errors as a whole, if no single one is too large.
    excess: str | None = None
    #: Whether the bound was widened to hold the reference as it is written.
    widened: bool = False

    @property
    def values(self) -> int:
        """How many elements were held to a bound."""
        return int(np.broadcast_to(np.less(self.allowed, np.inf), self.error.shape).sum())

    def excusing(self, elements: Array | bool) -> "Comparison":
        """The comparison with `elements` held to be right."""
        wrong = {kind: mask & np.logical_not(elements) for kind, mask in self.wrong.items()}
        return replace(self, wrong=wrong, error=np.where(elements, 0.0, self.error))

    def without(self, elements: Array | bool) -> "Comparison":
        """The comparison with `elements` held to no bound. If most are, it shows no sensitivity."""
        if not np.any(elements):
            return self
        left_out = np.broadcast_to(elements, self.error.shape)
        return replace(
            self.excusing(left_out),
            allowed=np.where(left_out, np.inf, self.allowed),
            sensitivity=1.0 if 2 * left_out.sum() > left_out.size else self.sensitivity,
        )

    def right(self) -> Array:
        """The elements that are wrong in no way."""
        return ~functools.reduce(
            np.logical_or, self.wrong.values(), np.zeros(self.error.shape, bool)
        )


def compare(
    actual: Array, expected: Expected, bound: Bound, flush_subnormals: bool = False
) -> Comparison:
    """Judge `actual`, which has the dtype and shape of `expected.value`."""
    dtype = expected.value.dtype
    if dtype not in dtypes.ANY_INEXACT:
        wrong = {Kind.VALUE: actual != expected.value}
        return Comparison(wrong, np.zeros(actual.shape), 0.0, 0 if expected.value.any() else np.inf)
    info, allowed = dtypes.finfo(dtype), bound.allowed(expected)
    with np.errstate(all="ignore"):
        got, rounded = (x.astype(wide_dtype(dtype)) for x in (actual, expected.value))
        same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
        finite = np.isfinite(got) & np.isfinite(rounded)
        error = np.where(finite, ulp_error(actual, expected), 0.0)
        close = same | (finite & (error <= allowed))
        if bound.ulps and dtype in dtypes.COMPLEX:
            close |= ~np.isfinite(got) & ~np.isfinite(rounded)
        elif bound.ulps:
            close |= ~finite & _rounds_across_overflow(got, expected, allowed)
        wrong = {Kind.SPECIAL_VALUE: ~close & ~finite, Kind.VALUE: ~close & finite}
        if dtype in dtypes.ANY_FLOATING:
            flipped = (got == 0) & (rounded == 0) & (np.signbit(got) != np.signbit(rounded))
            wrong[Kind.ZERO_SIGN] = flipped & expected.zero_sign_defined
        weighed = np.isfinite(rounded) & (np.abs(rounded) >= float(info.tiny))
        least = np.where(weighed, allowed, np.inf).min(initial=np.inf)
        comparison = Comparison(wrong, error, allowed, (float(least) + 0.5) * float(info.eps))
        if not flush_subnormals:
            return comparison
        tiny = float(info.tiny)
        return comparison.excusing((got == 0) & (rounded != 0) & (np.abs(expected.high) < tiny))


def _rounds_across_overflow(got: Array, expected: Expected, allowed: Array | float) -> Array:
    """Where the exact value is so near the largest float that the bound reaches past it."""
    info = dtypes.finfo(expected.value.dtype)
    highest = float(info.max)
    reach = np.minimum(allowed * float(info.eps), 0.01)
    found: Array = (np.abs(expected.high / highest) - 1 <= reach) & (
        np.abs(np.clip(got, -highest, highest) / expected.high - 1) <= reach
    )
    return found
