"""Powers and roots."""

import math
from collections.abc import Callable
from typing import Any

import prims
from prims.dtypes import complex128, finfo, float64, limits
from prims.errors import NumberOverflowError
from prims.promotion import promoted_dtype
from refs.core import (
    BOOL,
    BOOL_TO_LONG,
    COMPLEX,
    FLOATING,
    INT_TO_FLOAT,
    INTEGER,
    INTEGRAL,
    LIBRARY,
    ONCE,
    OP_MATH,
    Number,
    Result,
    Tensor,
    cast,
    constant,
    is_tensor,
    known,
    pointwise,
    ref,
)
from refs.core.orders import row_major
from refs.elementwise.arithmetic import mul
from refs.elementwise.comparison import isinf
from refs.elementwise.division import reciprocal
from refs.elementwise.selection import maximum, where

__all__ = ["float_power", "hypot", "pow", "rsqrt", "sqrt", "square"]


@pointwise(INT_TO_FLOAT, saves_output=True, rounding=ONCE, method=True, inplace="function")
def sqrt(input: Tensor) -> Tensor:
    """The square root."""
    return prims.sqrt(input)


@pointwise(INT_TO_FLOAT, saves_output=True, rounding=LIBRARY, method=True, inplace="function")
def rsqrt(input: Tensor) -> Tensor:
    """`1 / sqrt(input)`."""
    return 1 / sqrt(input)


@pointwise(
    lambda input: BOOL_TO_LONG if input in BOOL else OP_MATH,
    rounding=ONCE,
    method=True,
    inplace="function",
)
def square(input: Tensor) -> Tensor:
    """`input * input`."""
    return input * input


#: The exponents for which there is something quicker and more accurate than a general power.
_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    1: lambda x: x,
    2: square,
    3: lambda x: mul(square(x), x),
    0.5: sqrt,
    -0.5: rsqrt,
    -1: reciprocal,
    -2: lambda x: square(reciprocal(x)),
}


def _require_natural_exponent(input: Any, exponent: object) -> None:
    if type(exponent) is int and getattr(input, "dtype", None) in INTEGRAL:
        if exponent < 0:
            raise RuntimeError(
                f"pow: integers cannot be raised to the negative integer power {exponent}. "
                "Pass a float exponent."
            )
        if input.dtype in INTEGER and exponent > limits(input.dtype)[1]:
            raise NumberOverflowError(f"pow: {exponent} overflows {input.dtype}. Widen the base.")


@pointwise(
    OP_MATH,
    constants={"exponent": _POWERS},
    check=_require_natural_exponent,
    order=lambda input, out: None if is_tensor(input) else row_major(out),
    method=True,
    inplace=True,
)
def pow(input: Tensor, exponent: Tensor) -> Tensor:
    """`input` to the power of `exponent`. Either may be a number.

    Floats follow C's `pow`: `x ** 0` and `1 ** y` are 1 even for NaN, and a finite negative base
    gives NaN unless the exponent is whole or infinite. But the numbers 0.5 and -0.5 as exponents
    give `sqrt` and `rsqrt`, which differ from that at `-inf` and `-0.0`.

    Integers wrap on overflow. They refuse a negative Python int as the exponent. A negative
    exponent in a tensor gives 0, except that the bases 1 and -1 give their exact powers.

    >>> pow(tensor([2.0, -2.0, nan]), tensor([-1.0, 0.5, 0.0]))
    tensor([0.5000,    nan, 1.0000])
    >>> pow(tensor([2, -1, 3]), tensor([-1, -3, 2]))
    tensor([ 0, -1,  9])
    """
    if input.dtype in BOOL:
        return input | ~exponent
    power = _POWERS.get(known(exponent))
    return power(input) if power else prims.pow(input, exponent)


@ref(result=Result.STRIDED, out="exact", elementwise=True, method=True)
def float_power(input: Tensor | Number, exponent: Tensor | Number) -> Tensor:
    """`pow` in float64, or in complex128 if an operand is complex, whatever their dtypes.

    >>> float_power(tensor([2, 4]), -1)
    tensor([0.5000, 0.2500], dtype=float64)
    """
    dtype = complex128 if promoted_dtype(input, exponent) in COMPLEX else float64
    base = cast(input, dtype) if isinstance(input, Tensor) else constant(input, dtype)
    return pow(base, cast(exponent, dtype) if is_tensor(exponent) else exponent)


@pointwise(
    OP_MATH,
    dtypes=FLOATING,
    derivative=lambda input, other, out: (input / out, other / out),
    rounding=LIBRARY,
    method=True,
    inplace=True,
    saves={"input": ["input"], "other": ["other"]},
)
def hypot(input: Tensor, other: Tensor) -> Tensor:
    """`sqrt(input^2 + other^2)`, where the squares neither overflow nor underflow.

    It is `inf` if either is infinite, even if the other is NaN.

    >>> hypot(tensor([3.0, inf]), tensor([4.0, nan]))
    tensor([5., inf])
    """
    # A power of two brings the squares into range, and rounds nothing.
    reach = int(finfo(input.dtype).maxexp)
    limit, step = 2.0 ** (reach * 3 // 8), constant(2.0 ** (reach * 3 // 4), input.dtype)
    largest = maximum(abs(input), abs(other))
    scale = where(largest > limit, 1 / step, where(largest < 1 / limit, step, 1))
    length = sqrt(square(input * scale) + square(other * scale)) / scale
    return where(isinf(input) | isinf(other), math.inf, length)
