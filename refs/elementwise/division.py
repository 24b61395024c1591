"""Quotients, remainders and common divisors."""

import math

import prims
from refs.core import (
    DEFAULT,
    FLOATING,
    INT_TO_FLOAT,
    INTEGER,
    ONCE,
    OP_MATH,
    Rounding,
    Tensor,
    cast,
    pointwise,
    require_dtype,
)
from refs.elementwise.rounding import floor, round, trunc
from refs.elementwise.selection import where

__all__ = [
    "div", "divide", "floor_divide", "fmod", "gcd", "lcm", "reciprocal", "remainder", "true_divide",
]  # fmt: skip


@pointwise(INT_TO_FLOAT, rounding=ONCE, method=True, inplace=True)
def true_divide(input: Tensor, other: Tensor) -> Tensor:
    """`input / other`."""
    return prims.div(input, other)


@pointwise(INT_TO_FLOAT, saves_output=True, rounding=ONCE, method=True, inplace="function")
def reciprocal(input: Tensor) -> Tensor:
    """`1 / input`."""
    return 1 / input


@pointwise(OP_MATH, dtypes=INTEGER | FLOATING, rounding=ONCE, method=True, inplace=True)
def fmod(input: Tensor, other: Tensor) -> Tensor:
    """`input - trunc(input / other) * other`, exactly. It has the sign of `input`."""
    return prims.fmod(input, other)


def _overshoots(rest: Tensor, divisor: Tensor) -> Tensor:
    """Whether the quotient that leaves the `fmod` of `rest` was rounded up, being negative."""
    return (rest != 0) & ((rest < 0) ^ (divisor < 0))


@pointwise(
    OP_MATH,
    dtypes=INTEGER | FLOATING,
    rounding=ONCE,
    method=True,
    inplace=True,
    saves={"other": ["input", "other"]},
)
def remainder(input: Tensor, other: Tensor) -> Tensor:
    """`input - floor(input / other) * other`, rounded once. It has the sign of `other`."""
    rest = fmod(input, other)
    return where(_overshoots(rest, other), rest + other, rest)


@pointwise(
    OP_MATH, dtypes=INTEGER | FLOATING, rounding=Rounding.QUOTIENT, method=True, inplace=True
)
def floor_divide(input: Tensor, other: Tensor) -> Tensor:
    """`floor(input / other)`, of the exact quotient."""
    rest = fmod(input, other)
    excess = cast(_overshoots(rest, other), input.dtype)
    if input.dtype in INTEGER:
        return prims.idiv(input, other) - excess
    # The plain quotient may have been rounded up to a whole number. It serves for signs alone.
    whole = round((input - rest) / other) - excess
    return where((whole == 0) | (other == 0), floor(input / other), whole)


@pointwise(
    lambda rounding_mode: OP_MATH if rounding_mode else INT_TO_FLOAT,
    modes={"rounding_mode": (None, "floor", "trunc")},
    rounding=lambda rounding_mode: Rounding.QUOTIENT if rounding_mode == "floor" else ONCE,
    method=True,
    inplace=True,
)
def div(input: Tensor, other: Tensor, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`, rounded toward zero if the mode is 'trunc' and down if it is 'floor'."""
    if rounding_mode:
        require_dtype("div", input.dtype, INTEGER | FLOATING, "a rounding mode with operands")
    if rounding_mode == "floor":
        return floor_divide(input, other)
    if rounding_mode == "trunc":
        return trunc(input / other) if input.dtype in FLOATING else prims.idiv(input, other)
    return prims.div(input, other)


divide = div

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@pointwise(DEFAULT, dtypes=INTEGER, method=True, inplace="function")
def gcd(input: Tensor, other: Tensor) -> Tensor:
    """The greatest common divisor, by Euclid's algorithm; `gcd(0, 0)` is 0."""
    a, b = input, other
    # Fibonacci numbers take the most steps, and a pair that has finished stays as it is.
    for _ in range(math.ceil(math.log(256**input.dtype.itemsize, _GOLDEN_RATIO))):
        finished = b == 0
        a, b = where(finished, a, b), fmod(a, where(finished, 1, b))
    return abs(a)


@pointwise(DEFAULT, dtypes=INTEGER, method=True, inplace="function")
def lcm(input: Tensor, other: Tensor) -> Tensor:
    """The least common multiple, `|input * other| / gcd(input, other)`; 0 if either is 0."""
    divisor = gcd(input, other)
    multiple = prims.idiv(abs(input), where(divisor == 0, 1, divisor)) * abs(other)
    # What overflows wraps as in C, which takes the magnitude after widening to 32 bits.
    return abs(multiple) if input.dtype.itemsize >= 4 else multiple
