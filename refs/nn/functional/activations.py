"""Pointwise activations."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prims import exp, expm1, log1p
from refs.core import FLOATING, OP_MATH, pointwise
from refs.elementwise import where

if TYPE_CHECKING:
    from refs import Tensor

__all__ = ["celu", "elu", "leaky_relu", "softplus"]


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where `x > 0`, else `alpha * (exp(x) - 1)`."""
    positive = input > 0
    # Zeroing the unused branch keeps its overflow out of the gradient.
    return where(positive, input, alpha * expm1(where(positive, 0, input)))


def _refuse_zero_alpha(alpha: float) -> None:
    if alpha == 0:
        raise RuntimeError("celu: alpha cannot be 0, since the input is divided by it.")


@pointwise(OP_MATH, dtypes=FLOATING, out=False, check=_refuse_zero_alpha)
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where `x > 0`, else `alpha * (exp(x / alpha) - 1)`."""
    positive = input > 0
    return where(positive, input, alpha * expm1(where(positive, 0, input) / alpha))


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where `x > 0`, else `negative_slope * x`."""
    return where(input > 0, input, input * negative_slope)


@pointwise(OP_MATH, dtypes=FLOATING)
def softplus(
    input: Tensor, beta: float = 1.0, threshold: float = 20.0, inplace: bool = False
) -> Tensor:
    """`x` where `beta * x > threshold`, else `log(1 + exp(beta * x)) / beta`."""
    z = input * beta
    positive = z > 0
    # Spelled with abs or maximum, this would have the wrong derivatives at 0.
    smooth = where(positive, z, 0) + log1p(exp(where(positive, -z, z)))
    return where(z > threshold, input, smooth / beta)
