"""The exact value of one tensor, and the distance of another from it."""

import enum
from dataclasses import dataclass, replace

import numpy as np

from decomp.oracle.arrays import wide_dtype
from prims import dtypes
from prims.core import Array, Shape


class NormwiseError(ValueError):
    """A call comes to a prim that LAPACK runs, whose results have no exact value here."""


class Accuracy(enum.Enum):
    """How well an exact value must be known."""

    #: Correctly rounded in every sign and part. A formula then gives no scale.
    STRICT = enum.auto()
    #: To a small part of the error that a kernel is allowed.
    JUDGING = enum.auto()
    #: As well as float64 arithmetic gives it, for doubles that are too many for anything slower.
    DOUBLE = enum.auto()


@dataclass(frozen=True)
class Expected:
    """The exact value of one tensor among a call's results."""

    #: Rounded to the result's dtype: correctly, if the op has a formula and the dtype is real.
    value: Array
    #: Two float64 or complex128 arrays whose sum is the exact value.
    high: Array
    low: Array
    #: How far the exact value moves, to first order, if all that is rounded moves by a relative 1.
    scale: Array
    #: Where a zero must have the sign that it has in `value`.
    zero_sign_defined: Array | bool

    def reshaped(self, shape: Shape) -> "Expected":
        """The same elements in `shape`."""
        arrays = {key: x.reshape(shape) for key, x in vars(self).items() if type(x) is not bool}
        return replace(self, **arrays)


def of_exact_array(value: Array, shape: Shape, zero_sign_defined: bool = False) -> Expected:
    """What is expected of a result that nothing rounded."""
    high = value.astype(wide_dtype(value.dtype))
    found = Expected(value, high, np.zeros_like(high), np.asarray(np.abs(high)), zero_sign_defined)
    return found.reshaped(shape)


def last_place(x: Array, dtype: dtypes.DType) -> Array:
    """One ULP of `dtype` at each element of `x`."""
    info = dtypes.finfo(dtype)
    size = np.clip(np.abs(x), float(info.tiny), float(info.max))
    return np.asarray(np.ldexp(float(info.eps), np.frexp(size)[1] - 1))


def ulp_error(actual: Array, expected: Expected) -> Array:
    """How far `actual` is from the exact value, in units in the last place of its dtype."""
    with np.errstate(all="ignore"):
        wide = actual.astype(expected.high.dtype)
        error = np.abs(wide - expected.high - expected.low) / last_place(
            expected.high, expected.value.dtype
        )
        same = (wide == expected.value) & np.isinf(wide) | np.isnan(wide) & np.isnan(expected.high)
        return np.where(same, 0.0, np.where(np.isnan(error), np.inf, error))
