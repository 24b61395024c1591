"""Operators on the bits of integers and bools."""

import prims
from prims.dtypes import ANY_INTEGRAL
from refs.core import BOOL, DEFAULT, INTEGER, INTEGRAL, OP_MATH, Tensor, pointwise

__all__ = [
    "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor",
]  # fmt: skip


@pointwise(OP_MATH, dtypes=ANY_INTEGRAL, method=True, inplace=True)
def bitwise_and(input: Tensor, other: Tensor) -> Tensor:
    """`input & other`."""
    return prims.bitwise_and(input, other)


@pointwise(OP_MATH, dtypes=ANY_INTEGRAL, method=True, inplace=True)
def bitwise_or(input: Tensor, other: Tensor) -> Tensor:
    """`input | other`."""
    return prims.bitwise_or(input, other)


@pointwise(OP_MATH, dtypes=ANY_INTEGRAL, method=True, inplace=True)
def bitwise_xor(input: Tensor, other: Tensor) -> Tensor:
    """`input ^ other`."""
    return prims.bitwise_xor(input, other)


@pointwise(DEFAULT, dtypes=INTEGRAL, out="exact", method=True, inplace=True)
def bitwise_not(input: Tensor) -> Tensor:
    """`~input`: every bit flipped."""
    return prims.bitwise_xor(input, True if input.dtype in BOOL else -1)


@pointwise(DEFAULT, dtypes=INTEGER, method=True, inplace=True)
def bitwise_left_shift(input: Tensor, other: Tensor) -> Tensor:
    """`input << other`, dropping the bits that leave the dtype.

    The result is 0 if `other` is negative, or is the width of the dtype or more.

    >>> bitwise_left_shift(tensor(3), tensor([1, 64, -1]))
    tensor([6, 0, 0])
    """
    return prims.shift_left(input, other)


@pointwise(DEFAULT, dtypes=INTEGER, method=True, inplace=True)
def bitwise_right_shift(input: Tensor, other: Tensor) -> Tensor:
    """`input >> other`, which is an arithmetic shift: it rounds `input / 2^other` down.

    If `other` is negative, or is the width of the dtype or more, the result is -1 for a negative
    input and otherwise 0.

    >>> bitwise_right_shift(tensor(-5), tensor([1, 64, -1]))
    tensor([-3, -1, -1])
    """
    return prims.shift_right(input, other)
