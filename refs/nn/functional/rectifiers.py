"""Pointwise activations that are made of straight pieces, and hardswish."""

import prims
from prims.dtypes import limits, uint8
from prims.values import cast_number_checked
from refs.core import (
    ALL,
    DEFAULT,
    FLOATING,
    INTEGER,
    NEVER,
    ONCE,
    OP_MATH,
    Operand,
    Result,
    Tensor,
    inplace,
    method,
    pointwise,
    ref,
    refuse_if,
    require_dtype,
    require_same_dtype,
)
from refs.elementwise import clamp, where

__all__ = [
    "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "hardtanh_", "leaky_relu", "leaky_relu_",
    "prelu", "relu", "relu6", "relu_", "softshrink", "threshold", "threshold_",
]  # fmt: skip


def _flat_at(x: Tensor, kink: Tensor | float) -> Tensor:
    """`x`, with a slope of 0 at `kink`."""
    return where(x == kink, prims.stop_gradient(x), x)


@pointwise(
    DEFAULT, dtypes=INTEGER | FLOATING, out=False, saves_output=True, rounding=NEVER, method=True
)
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(x, 0)`, with a slope of 0 at 0."""
    return where(input < 0, 0, _flat_at(input, 0))


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where `x > 0`, else `negative_slope * x`."""
    return where(input > 0, input, input * negative_slope)


@ref(result=Result.STRIDED, method=True, autocast=True)
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`x` where `x > 0`, else `weight * x`, with one weight, or one for each channel.

    The channels are dim 1, and an input of fewer dims has one. `weight` is 0-d or 1-d, and has the
    floating dtype of the input. At 0 the slope is the weight.

    >>> prelu(tensor([[-4.0, -4.0], [4.0, 4.0]]), tensor([0.25, 0.5]))
    tensor([[-1., -2.],
            [ 4.,  4.]])
    """
    require_dtype("prelu", input.dtype, FLOATING)
    require_same_dtype("prelu", input, weight)
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.shape in ((), (1,)):
        slope = weight.reshape(())
    elif weight.shape == (channels,):
        slope = weight.reshape(channels, *[1] * (input.ndim - 2))
    else:
        raise RuntimeError(
            f"prelu: an input of shape {input.shape} takes a 1-d weight of 1 or {channels} "
            f"elements, got shape {weight.shape}."
        )
    positive = input > 0
    return where(positive, input, slope * where(positive, 0, input))


def _require_value_to_fit(input: Operand, value: Operand) -> None:
    if isinstance(value, int | float) and hasattr(input, "dtype"):
        cast_number_checked(value, input.dtype)


@pointwise(
    OP_MATH,
    dtypes=INTEGER | FLOATING,
    out=False,
    fills=["threshold", "value"],
    checked=ALL,
    check=_require_value_to_fit,
    rounding=NEVER,
)
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`value` where `x <= threshold`, else `x`."""
    return where(input <= threshold, value, input)


def _require_ordered_bounds(input: Operand, min_val: float, max_val: float) -> None:
    message = "hardtanh: min_val={} cannot be greater than max_val={}."
    refuse_if(min_val > max_val, message, min_val, max_val, error=ValueError)
    if getattr(input, "dtype", None) == uint8:
        refuse_if(min_val <= -1, "hardtanh: min_val={} is below what uint8 holds. Pass 0.", min_val)


@pointwise(
    DEFAULT,
    dtypes=INTEGER | FLOATING,
    out=False,
    fills=["min_val", "max_val"],
    checked=ALL,
    check=_require_ordered_bounds,
    rounding=NEVER,
)
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`clamp(x, min_val, max_val)`, with a slope of 0 at the bounds."""
    return clamp(_flat_at(_flat_at(input, min_val), max_val), min_val, max_val)


@pointwise(DEFAULT, dtypes=INTEGER | FLOATING, out=False, rounding=NEVER)
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`min(relu(x), 6)`."""
    return where(input >= 6, 6, relu(input))


relu_, leaky_relu_ = method(inplace(relu)), inplace(leaky_relu)
threshold_, hardtanh_ = inplace(threshold), inplace(hardtanh)


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`clamp(x + 3, 0, 6) / 6`."""
    return where(input <= -3, 0, where(input >= 3, 1, (input + 3) / 6))


@pointwise(OP_MATH, dtypes=FLOATING, out=False)
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return input * hardsigmoid(input)


@pointwise(OP_MATH, dtypes=FLOATING, rounding=NEVER, method=True)
def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where `|x| <= lambd`, else `x`."""
    return where(abs(input) <= lambd, 0, input)


def _require_width(input: Operand, lambd: float) -> None:
    dtype = getattr(input, "dtype", None)
    unfit = (lambd < 0) | (dtype in FLOATING and lambd > limits(dtype)[1])
    refuse_if(unfit, "softshrink: lambd must be at least 0 and fit {}, got {}.", dtype, lambd)


@pointwise(OP_MATH, dtypes=FLOATING, check=_require_width, rounding=ONCE)
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`x` moved toward 0 by `lambd`; 0 where `|x| <= lambd`."""
    return where(abs(input) <= lambd, 0, where(input > 0, input - lambd, input + lambd))
