"""Circular and hyperbolic functions, and their inverses."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import prims
from refs.core import INT_TO_FLOAT, REAL, pointwise

if TYPE_CHECKING:
    from refs import Tensor

__all__ = [
    "acos", "acosh", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "deg2rad", "rad2deg", "sin", "sinh",
    "tan", "tanh",
]  # fmt: skip


@pointwise(INT_TO_FLOAT)
def sin(input: Tensor) -> Tensor:
    """The sine."""
    return prims.sin(input)


@pointwise(INT_TO_FLOAT)
def cos(input: Tensor) -> Tensor:
    """The cosine."""
    return prims.cos(input)


@pointwise(INT_TO_FLOAT, saves_output=True)
def tan(input: Tensor) -> Tensor:
    """The tangent."""
    return prims.tan(input)


@pointwise(INT_TO_FLOAT)
def asin(input: Tensor) -> Tensor:
    """The inverse sine."""
    return prims.asin(input)


@pointwise(INT_TO_FLOAT)
def acos(input: Tensor) -> Tensor:
    """The inverse cosine."""
    return prims.acos(input)


@pointwise(INT_TO_FLOAT)
def atan(input: Tensor) -> Tensor:
    """The inverse tangent."""
    return prims.atan(input)


@pointwise(INT_TO_FLOAT, dtypes=REAL)
def atan2(input: Tensor, other: Tensor) -> Tensor:
    """The angle of the point with coordinates `(other, input)`, from `-pi` to `pi`."""
    return prims.atan2(input, other)


@pointwise(INT_TO_FLOAT)
def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine."""
    return prims.sinh(input)


@pointwise(INT_TO_FLOAT)
def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine."""
    return prims.cosh(input)


@pointwise(INT_TO_FLOAT, saves_output=True)
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return prims.tanh(input)


@pointwise(INT_TO_FLOAT)
def asinh(input: Tensor) -> Tensor:
    """The inverse hyperbolic sine."""
    return prims.asinh(input)


@pointwise(INT_TO_FLOAT)
def acosh(input: Tensor) -> Tensor:
    """The inverse hyperbolic cosine."""
    return prims.acosh(input)


@pointwise(INT_TO_FLOAT)
def atanh(input: Tensor) -> Tensor:
    """The inverse hyperbolic tangent."""
    return prims.atanh(input)


arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2
arcsinh, arccosh, arctanh = asinh, acosh, atanh


@pointwise(INT_TO_FLOAT, dtypes=REAL)
def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return input * (math.pi / 180)


@pointwise(INT_TO_FLOAT, dtypes=REAL)
def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return input * (180 / math.pi)
