"""Circular and hyperbolic functions, and their inverses."""

import math
from collections.abc import Callable

import prims
from refs.core import COMPLEX, INT_TO_FLOAT, LIBRARY, REAL, Tensor, pointwise
from refs.elementwise.rounding import floor, round
from refs.elementwise.selection import where

__all__ = [
    "acos", "acosh", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "deg2rad", "rad2deg", "sin", "sinc",
    "sinh", "tan", "tanh",
]  # fmt: skip


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def sin(input: Tensor) -> Tensor:
    """The sine."""
    return prims.sin(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def cos(input: Tensor) -> Tensor:
    """The cosine."""
    return prims.cos(input)


@pointwise(INT_TO_FLOAT, saves_output=True, rounding=LIBRARY, method=True, inplace="function")
def tan(input: Tensor) -> Tensor:
    """The tangent."""
    return prims.tan(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def asin(input: Tensor) -> Tensor:
    """The inverse sine."""
    return prims.asin(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def acos(input: Tensor) -> Tensor:
    """The inverse cosine."""
    return prims.acos(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def atan(input: Tensor) -> Tensor:
    """The inverse tangent."""
    return prims.atan(input)


@pointwise(INT_TO_FLOAT, dtypes=REAL, rounding=LIBRARY, method=True, inplace=True)
def atan2(input: Tensor, other: Tensor) -> Tensor:
    """The angle of the point `(x, y) = (other, input)`, from `-pi` to `pi`.

    As in C, it has the sign of `input`, zeros included. Where `input` is zero, it is `±0` if the
    sign bit of `other` is clear, and `±pi` if that is set.

    >>> atan2(tensor([1.0, 0.0, -0.0]), tensor([0.0, -1.0, -1.0]))
    tensor([ 1.5708,  3.1416, -3.1416])
    """
    return prims.atan2(input, other)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine."""
    return prims.sinh(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    return prims.cosh(input)


@pointwise(INT_TO_FLOAT, saves_output=True, rounding=LIBRARY, method=True, inplace="function")
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return prims.tanh(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def asinh(input: Tensor) -> Tensor:
    """The inverse hyperbolic sine."""
    return prims.asinh(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def acosh(input: Tensor) -> Tensor:
    """The inverse hyperbolic cosine."""
    return prims.acosh(input)


@pointwise(INT_TO_FLOAT, rounding=LIBRARY, method=True, inplace="function")
def atanh(input: Tensor) -> Tensor:
    """The inverse hyperbolic tangent."""
    return prims.atanh(input)


arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2
arcsinh, arccosh, arctanh = asinh, acosh, atanh


@pointwise(INT_TO_FLOAT, dtypes=REAL, method=True, inplace="function")
def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return input * (math.pi / 180)


@pointwise(INT_TO_FLOAT, dtypes=REAL, method=True, inplace="function")
def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return input * (180 / math.pi)


def _of_half_turns(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The sine or cosine of `pi * x`. Whole half turns are taken off first, which is exact."""
    whole = round(prims.real(x) if x.dtype in COMPLEX else x)
    value = function(math.pi * (x - whole))
    return where(floor(whole / 2) == whole / 2, value, -value)


def _sinc_slope(input: Tensor, out: Tensor) -> Tensor:
    near = abs(input) < 0.25
    # The quotient rule cancels near 0, where this is the derivative of the Taylor series.
    x = where(near, input, 0)
    series: Tensor | float = 1.0
    for k in range(8, 0, -1):
        series = 1 - series * x * x * (math.pi**2 / (2 * k * (2 * k + 3)))
    quotient = (_of_half_turns(cos, input) - out) / where(near, 1, input)
    return where(near, x * series * (-(math.pi**2) / 3), quotient)


@pointwise(INT_TO_FLOAT, derivative=_sinc_slope, method=True, inplace="function")
def sinc(input: Tensor) -> Tensor:
    """`sin(pi * input) / (pi * input)`, and 1 at 0.

    It is exactly zero at every other whole number, and NaN at an infinity.

    >>> sinc(tensor([0.0, 0.5, 2.0]))
    tensor([1.0000, 0.6366, 0.0000])
    """
    zero = input == 0
    x = where(zero, 1, input)
    return where(zero, 1, _of_half_turns(sin, x) / (math.pi * x))
