"""Comparisons, logic, and the tests of what kind of number an element is."""

import math

import prims
from prims.dtypes import (
    ANY_FLOATING,
    ANY_INEXACT,
    ANY_REAL,
    FLOAT8,
    INFO,
    STORABLE,
    WIDE_UNSIGNED,
    bool_,
)
from refs.core import (
    ALWAYS_BOOL,
    COMPLEX,
    FLOATING,
    REAL,
    Tensor,
    cast,
    constant,
    pointwise,
)
from refs.core.arguments import carried

__all__ = [
    "eq", "ge", "greater", "greater_equal", "gt", "isfinite", "isinf", "isnan", "isneginf",
    "isposinf", "isreal", "le", "less", "less_equal", "logical_and", "logical_not", "logical_or",
    "logical_xor", "lt", "ne", "not_equal", "signbit",
]  # fmt: skip


@pointwise(ALWAYS_BOOL, method=True, inplace=True)
def logical_not(input: Tensor) -> Tensor:
    """Whether `input` is zero."""
    return prims.bitwise_xor(cast(input, bool_), True)


@pointwise(ALWAYS_BOOL, method=True, inplace=True)
def logical_and(input: Tensor, other: Tensor) -> Tensor:
    """Whether both are not zero."""
    return prims.bitwise_and(cast(input, bool_), cast(other, bool_))


@pointwise(ALWAYS_BOOL, method=True, inplace=True)
def logical_or(input: Tensor, other: Tensor) -> Tensor:
    """Whether either is not zero."""
    return prims.bitwise_or(cast(input, bool_), cast(other, bool_))


@pointwise(ALWAYS_BOOL, method=True, inplace=True)
def logical_xor(input: Tensor, other: Tensor) -> Tensor:
    """Whether exactly one is not zero."""
    return prims.bitwise_xor(cast(input, bool_), cast(other, bool_))


@pointwise(ALWAYS_BOOL, dtypes=STORABLE, method=True, inplace=True)
def eq(input: Tensor, other: Tensor) -> Tensor:
    """`input == other`."""
    return prims.eq(input, other)


@pointwise(ALWAYS_BOOL, dtypes=STORABLE, method=True, inplace=True)
def ne(input: Tensor, other: Tensor) -> Tensor:
    """`input != other`."""
    return logical_not(eq(input, other))


@pointwise(ALWAYS_BOOL, dtypes=ANY_REAL, checked=FLOAT8, method=True, inplace=True)
def lt(input: Tensor, other: Tensor) -> Tensor:
    """`input < other`."""
    return prims.lt(input, other)


@pointwise(ALWAYS_BOOL, dtypes=ANY_REAL, checked=FLOAT8, method=True, inplace=True)
def le(input: Tensor, other: Tensor) -> Tensor:
    """`input <= other`."""
    return prims.le(input, other)


@pointwise(ALWAYS_BOOL, dtypes=ANY_REAL, checked=FLOAT8, method=True, inplace=True)
def gt(input: Tensor, other: Tensor) -> Tensor:
    """`input > other`."""
    return prims.lt(other, input)


@pointwise(ALWAYS_BOOL, dtypes=ANY_REAL, checked=FLOAT8, method=True, inplace=True)
def ge(input: Tensor, other: Tensor) -> Tensor:
    """`input >= other`."""
    return prims.le(other, input)


not_equal, less, less_equal, greater, greater_equal = ne, lt, le, gt, ge


@pointwise(ALWAYS_BOOL, dtypes=STORABLE, out=False, method=True)
def isnan(input: Tensor) -> Tensor:
    """Whether `input`, or either part of a complex one, is NaN."""
    return input != input if input.dtype in ANY_INEXACT else constant(False, bool_)


@pointwise(ALWAYS_BOOL, dtypes=REAL | WIDE_UNSIGNED, out="exact", method=True)
def isposinf(input: Tensor) -> Tensor:
    """Whether `input` is `inf`."""
    return input == math.inf if input.dtype in FLOATING else constant(False, bool_)


@pointwise(ALWAYS_BOOL, dtypes=REAL | WIDE_UNSIGNED, out="exact", method=True)
def isneginf(input: Tensor) -> Tensor:
    """Whether `input` is `-inf`."""
    return input == -math.inf if input.dtype in FLOATING else constant(False, bool_)


@pointwise(ALWAYS_BOOL, dtypes=STORABLE, out=False, method=True)
def isinf(input: Tensor) -> Tensor:
    """Whether `input`, or either part of a complex one, is infinite."""
    if input.dtype in COMPLEX:
        return isinf(prims.real(input)) | isinf(prims.imag(input))
    return (
        abs(carried(input)) == math.inf if input.dtype in ANY_FLOATING else constant(False, bool_)
    )


@pointwise(ALWAYS_BOOL, dtypes=STORABLE, out=False, method=True)
def isfinite(input: Tensor) -> Tensor:
    """Whether `input` is neither infinite nor NaN, in both parts if it is complex."""
    if input.dtype in COMPLEX:
        return isfinite(prims.real(input)) & isfinite(prims.imag(input))
    return abs(carried(input)) < math.inf if input.dtype in ANY_FLOATING else constant(True, bool_)


@pointwise(ALWAYS_BOOL, dtypes=STORABLE, out=False, method=True)
def isreal(input: Tensor) -> Tensor:
    """Whether the imaginary part of `input` is zero."""
    return prims.imag(input) == 0 if input.dtype in COMPLEX else constant(True, bool_)


@pointwise(ALWAYS_BOOL, dtypes=REAL | WIDE_UNSIGNED, out="exact", method=True)
def signbit(input: Tensor) -> Tensor:
    """Whether the sign bit of `input` is set: it is negative, or `-0.0`."""
    if input.dtype in FLOATING:
        input = prims.bitcast(input, dtype=INFO[input.dtype].bits)
    return input < 0
