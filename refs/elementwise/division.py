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

_BY_ZERO = """
A divisor of 0 raises an error for integers, and gives NaN for floats, as does an infinite `input`.
"""


@pointwise(INT_TO_FLOAT, rounding=ONCE, method=True, inplace=True)
def true_divide(input: Tensor, other: Tensor) -> Tensor:
    """`input / other`. Bools and integers are divided in the default floating dtype."""
    return prims.div(input, other)


@pointwise(INT_TO_FLOAT, saves_output=True, rounding=ONCE, method=True, inplace="function")
def reciprocal(input: Tensor) -> Tensor:
    """`1 / input`."""
    return 1 / input


@pointwise(
    OP_MATH, dtypes=INTEGER | FLOATING, rounding=ONCE, method=True, inplace=True, notes=_BY_ZERO
)
def fmod(input: Tensor, other: Tensor) -> Tensor:
    """`input - trunc(input / other) * other`, computed exactly, like C's `fmod` and `%`.

    The result has the sign of `input`, even if it is zero, and is smaller in magnitude than
    `other`. An infinite `other` leaves a finite `input` as it is.

    >>> fmod(tensor([5, -5, 5]), tensor([3, 3, -3]))
    tensor([ 2, -2,  2])
    """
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
    notes=_BY_ZERO,
)
def remainder(input: Tensor, other: Tensor) -> Tensor:
    """`input - floor(input / other) * other`, rounded once, like Python's `%`.

    It is `r = fmod(input, other)`, plus `other` if `r` is not zero and their signs differ. So it
    has the sign of `other`, except that a zero has the sign of `input`. That sum may round to
    `other` itself, and is infinite if `other` is.

    >>> remainder(tensor([5, -5, 5]), tensor([3, 3, -3]))
    tensor([ 2,  1, -1])
    """
    rest = fmod(input, other)
    return where(_overshoots(rest, other), rest + other, rest)


@pointwise(
    OP_MATH, dtypes=INTEGER | FLOATING, rounding=Rounding.QUOTIENT, method=True, inplace=True
)
def floor_divide(input: Tensor, other: Tensor) -> Tensor:
    """`floor(input / other)` of the exact quotient, like Python's `//`.

    That may be one less than the floor of the rounded quotient. An integer divisor of 0 raises an
    error, and the least integer over -1 wraps to itself. A floating divisor of 0 gives what
    `input / other` does. With any other, an infinite `input` gives NaN. A finite `input` over an
    infinity gives 0, or -1 if it is not zero and their signs differ.

    >>> floor_divide(tensor([7, -7]), 2)
    tensor([ 3, -4])
    >>> floor_divide(tensor(1.0), tensor(0.1))
    tensor(9.)
    """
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
    """`input / other`, which `rounding_mode` may round to a whole number.

    - None is `true_divide`: bools and integers give the default floating dtype, and a divisor of 0
      gives an infinity or NaN.
    - 'trunc' rounds toward zero. For floats it truncates the quotient after that has been rounded.
    - 'floor' is `floor_divide`, which rounds the exact quotient down.

    With a mode, integers stay integers and their division by 0 raises an error. Bools and complex
    numbers take no mode.

    >>> x = tensor([7, -7])
    >>> div(x, 2), div(x, 2, rounding_mode="trunc"), div(x, 2, rounding_mode="floor")
    (tensor([ 3.5000, -3.5000]), tensor([ 3, -3]), tensor([ 3, -4]))
    """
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
    """The greatest common divisor of two integers, whatever their signs.

    `gcd(x, 0)` is `|x|`, so `gcd(0, 0)` is 0. It is negative only where it is the magnitude of the
    least integer, which wraps.

    >>> gcd(tensor([12, -12, 0]), tensor([18, 18, 5]))
    tensor([6, 6, 5])
    """
    a, b = input, other
    # Fibonacci numbers take the most steps, and a pair that has finished stays as it is.
    for _ in range(math.ceil(math.log(256**input.dtype.itemsize, _GOLDEN_RATIO))):
        finished = b == 0
        a, b = where(finished, a, b), fmod(a, where(finished, 1, b))
    return abs(a)


@pointwise(DEFAULT, dtypes=INTEGER, method=True, inplace="function")
def lcm(input: Tensor, other: Tensor) -> Tensor:
    """The least common multiple of two integers: `|input * other| / gcd(input, other)`.

    It is 0 if either is 0. A multiple that overflows wraps, and in int32 and int64 the result is
    then the magnitude of that.

    >>> lcm(tensor([4, -4, 0]), tensor(6))
    tensor([12, 12,  0])
    """
    divisor = gcd(input, other)
    multiple = prims.idiv(abs(input), where(divisor == 0, 1, divisor)) * abs(other)
    # What overflows wraps as in C, which takes the magnitude after widening to 32 bits.
    return abs(multiple) if input.dtype.itemsize >= 4 else multiple
