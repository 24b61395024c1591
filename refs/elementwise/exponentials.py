"""Powers, roots, exponentials and logarithms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import prims
from refs.core import BOOL_TO_LONG, COMPLEX, INT_TO_FLOAT, OP_MATH, known, pointwise
from refs.elementwise.division import reciprocal
from refs.elementwise.selection import where

if TYPE_CHECKING:
    from refs import Tensor

__all__ = [
    "exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "pow", "rsqrt", "sigmoid", "sqrt",
    "square",
]  # fmt: skip


@pointwise(INT_TO_FLOAT, saves_output=True)
def sqrt(input: Tensor) -> Tensor:
    """The square root."""
    return prims.sqrt(input)


@pointwise(INT_TO_FLOAT, saves_output=True)
def rsqrt(input: Tensor) -> Tensor:
    """`1 / sqrt(input)`."""
    return 1 / sqrt(input)


@pointwise(BOOL_TO_LONG)
def square(input: Tensor) -> Tensor:
    """`input * input`."""
    return input * input


#: The exponents for which there is something quicker and more accurate than a general power.
_POWERS = {
    1: lambda x: x,
    2: square,
    3: lambda x: x * x * x,
    0.5: sqrt,
    -0.5: rsqrt,
    -1: reciprocal,
    -2: lambda x: square(reciprocal(x)),
}


@pointwise(OP_MATH, constants={"exponent": _POWERS})
def pow(input: Tensor, exponent: Tensor) -> Tensor:
    """`input` to the power of `exponent`."""
    if power := _POWERS.get(known(exponent)):
        return power(input)
    return prims.pow(input, exponent)


@pointwise(INT_TO_FLOAT, saves_output=True)
def exp(input: Tensor) -> Tensor:
    """`e^input`."""
    return prims.exp(input)


@pointwise(INT_TO_FLOAT, saves_output=True)
def exp2(input: Tensor) -> Tensor:
    """`2^input`."""
    return pow(2, input)


@pointwise(INT_TO_FLOAT, saves_output=True)
def expm1(input: Tensor) -> Tensor:
    """`e^input - 1`, accurate near 0."""
    return prims.expm1(input)


@pointwise(INT_TO_FLOAT)
def log(input: Tensor) -> Tensor:
    """The natural logarithm."""
    return prims.log(input)


@pointwise(INT_TO_FLOAT)
def log1p(input: Tensor) -> Tensor:
    """`log(1 + input)`, accurate near 0."""
    return prims.log1p(input)


@pointwise(INT_TO_FLOAT)
def log2(input: Tensor) -> Tensor:
    """The logarithm to base 2."""
    return prims.log2(input)


@pointwise(INT_TO_FLOAT)
def log10(input: Tensor) -> Tensor:
    """The logarithm to base 10."""
    return prims.log10(input)


@pointwise(INT_TO_FLOAT, saves_output=True)
def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-input))`."""
    positive = (prims.real(input) if input.dtype in COMPLEX else input) > 0
    decay = exp(where(positive, -input, input))
    return where(positive, 1, decay) / (1 + decay)
