"""Smooth pointwise activations."""

import math

from prims.dtypes import finfo
from refs.core import (
    FLOATING,
    INEXACT,
    INT_TO_FLOAT,
    NUMERIC,
    OP_MATH,
    Tensor,
    inplace,
    known,
    pointwise,
    refuse_if,
)
from refs.core.orders import row_major
from refs.elementwise import clamp, exp, expm1, log1p, real, sigmoid, tanh, where
from refs.special.normal import density, ndtr

__all__ = [
    "celu", "celu_", "elu", "elu_", "gelu", "logsigmoid", "mish", "selu", "selu_", "sigmoid",
    "silu", "softplus", "softsign", "tanh", "tanhshrink",
]  # fmt: skip


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where `x > 0`, else `alpha * (exp(x) - 1)`."""
    positive = input > 0
    # Zeroing the unused branch keeps its overflow out of the gradient.
    return where(positive, input, alpha * expm1(where(positive, 0, input)))


def _refuse_zero_alpha(alpha: float) -> None:
    refuse_if(alpha == 0, "celu: alpha cannot be 0, since the input is divided by it.")


@pointwise(OP_MATH, dtypes=FLOATING, out=False, check=_refuse_zero_alpha)
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where `x > 0`, else `alpha * (exp(x / alpha) - 1)`."""
    positive = input > 0
    z = where(positive, 0, input) / alpha
    curve = alpha * expm1(z)
    if known(alpha) != 1:
        # A subnormal quotient has lost digits, which `alpha * z - input` gives back.
        curve = curve - where(abs(z) < float(finfo(z.dtype).smallest_normal), alpha * z - input, 0)
    return where(positive, input, curve)


_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`1.0507009873554805 * elu(x, 1.6732632423543772)`, which keeps mean 0 and variance 1."""
    return _SELU_SCALE * elu(input, _SELU_ALPHA)


elu_, celu_, selu_ = inplace(elu), inplace(celu), inplace(selu)


def _log_one_plus_exp(z: Tensor) -> Tensor:
    positive = z > 0
    # Spelled with abs or maximum, this would have the wrong derivatives at 0.
    return where(positive, z, 0) + log1p(exp(where(positive, -z, z)))


@pointwise(OP_MATH, dtypes=FLOATING)
def softplus(
    input: Tensor, beta: float = 1.0, threshold: float = 20.0, inplace: bool = False
) -> Tensor:
    """`x` where `beta * x > threshold`, else `log(1 + exp(beta * x)) / beta`."""
    z = input * beta
    return where(z > threshold, input, _log_one_plus_exp(z) / beta)


@pointwise(OP_MATH, dtypes=FLOATING, order=row_major)
def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(x))`, which is `-log(1 + exp(-x))`."""
    negative = input < 0
    return where(negative, input, 0) - log1p(exp(where(negative, input, -input)))


def _gated(x: Tensor, z: Tensor) -> Tensor:
    """`x * sigmoid(z)`. As `x / (1 + exp(-z))` it rounds once less, but overflows in the tail."""
    tail = real(z) < -16
    power = exp(where(tail, z, -z))
    return x * where(tail, power, 1) / (1 + power)


@pointwise(OP_MATH, dtypes=INEXACT, out=False)
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return _gated(input, input)


def _saturated(input: Tensor) -> Tensor:
    """The slopes of mish and gelu are 0 or 1 beyond 1000, where their terms could overflow."""
    return clamp(input, -1000, 1000)


def _mish_slope(input: Tensor) -> Tensor:
    x = _saturated(input)
    y = _log_one_plus_exp(x)
    # The last two factors are `1 - tanh(y)^2`, which would cancel.
    return tanh(y) + x * sigmoid(x) * (2 * sigmoid(-2 * y)) * (1 + tanh(y))


@pointwise(OP_MATH, dtypes=FLOATING, out=False, derivative=_mish_slope)
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(log(1 + exp(x)))`."""
    return input * tanh(_log_one_plus_exp(input))


GELU_LINEAR = math.sqrt(8 / math.pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR


def _gelu_slope(input: Tensor, approximate: str) -> Tensor:
    x = _saturated(input)
    if approximate == "none":
        return ndtr(x) + x * density(x)
    z = x * (GELU_LINEAR + GELU_CUBIC * x * x)
    return sigmoid(z) * (1 + x * sigmoid(-z) * (GELU_LINEAR + 3 * GELU_CUBIC * x * x))


@pointwise(
    OP_MATH, dtypes=FLOATING, modes={"approximate": ("none", "tanh")}, derivative=_gelu_slope
)
def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`x * ndtr(x)`, where `ndtr(x) = (1 + erf(x / sqrt(2))) / 2`.

    If `approximate` is 'tanh', it is `x * (1 + tanh(u)) / 2` with
    `u = sqrt(2 / pi) * (x + 0.044715 * x^3)`. Written so, both forms cancel for a negative `x`; the
    result keeps its relative accuracy there.

    >>> gelu(tensor([-1.0, 1.0])), gelu(tensor([-1.0, 1.0]), approximate="tanh")
    (tensor([-0.1587,  0.8413]), tensor([-0.1588,  0.8412]))
    """
    if approximate == "none":
        return input * ndtr(input)
    # `(1 + tanh(u)) / 2` is `sigmoid(2 u)`, which does not cancel in the lower tail.
    # Splitting off the exact `2 x` leaves less to be rounded.
    return _gated(input, 2 * input + input * (GELU_LINEAR - 2 + GELU_CUBIC * input * input))


@pointwise(INT_TO_FLOAT, dtypes=NUMERIC, out=False)
def softsign(input: Tensor) -> Tensor:
    """`x / (1 + |x|)`."""
    return input / (1 + abs(input))


@pointwise(
    INT_TO_FLOAT,
    dtypes=NUMERIC,
    out=False,
    derivative=lambda input: tanh(input) ** 2,
    saves={"input": ["out"]},
)
def tanhshrink(input: Tensor) -> Tensor:
    """`x - tanh(x)`."""
    near = abs(input) < 1
    # The difference cancels near 0. By Lambert's continued fraction `tanh(x)` is `x / (1 + r)`
    # with `r = x^2 / (3 + x^2 / (5 + ...))`, which makes it `x * r / (1 + r)`.
    x = where(near, input, 0)
    r: Tensor | float = 0.0
    for odd in range(21, 1, -2):
        r = x * x / (odd + r)
    # Adding 0 gives -0 the result 0, as the difference does.
    return where(near, x * r / (1 + r) + 0, input - tanh(input))
