"""Sums, products and signs."""

from typing import Any

import prims
from prims.dtypes import FLOAT8, STORABLE, bool_
from prims.values import number_type
from refs.core import (
    ALL,
    BOOL,
    COMPLEX,
    COMPLEX_TO_FLOAT,
    DEFAULT,
    INEXACT,
    INT_TO_FLOAT,
    INTEGRAL,
    NEVER,
    NUMERIC,
    ONCE,
    OP_MATH,
    REAL,
    DType,
    Number,
    Result,
    Rounding,
    Tensor,
    as_tensor,
    cast,
    constant,
    known,
    method,
    pointwise,
    ref,
    require_dtype,
)
from refs.core.orders import pointwise_order
from refs.core.variants import run_in_place
from refs.elementwise.comparison import isinf, signbit
from refs.elementwise.selection import where

__all__ = [
    "abs", "abs_", "absolute", "add", "addcdiv", "addcmul", "copysign", "lerp", "mul", "multiply",
    "neg", "negative", "positive", "rsub", "sgn", "sign", "sub", "subtract",
]  # fmt: skip


def _scaled(other: Tensor, alpha: Number) -> Tensor:
    # Even a factor of 1 puts a NaN beside a complex infinity, as it does in PyTorch.
    return other if known(alpha) == 1 and other.dtype not in COMPLEX else prims.mul(alpha, other)


def _refuse_bool_alpha(input: DType, other: DType, alpha: DType) -> None:
    if alpha == bool_ and not input == other == bool_:
        raise RuntimeError("add: a bool alpha goes only with bool operands. Pass 1 or 0.")


def _rounding_with(alpha: Number | None) -> Rounding:
    return Rounding.ONCE_PER_PART if alpha in (1, None) else Rounding.SEVERAL


@pointwise(
    OP_MATH, check_dtypes=_refuse_bool_alpha, rounding=_rounding_with, method=True, inplace=True
)
def add(input: Tensor, other: Tensor, *, alpha: Number = 1) -> Tensor:
    """`input + alpha * other`."""
    return prims.add(input, _scaled(other, alpha))


def refuse_bools(input: DType, other: DType) -> None:
    """Neither operand of a subtraction may be a bool."""
    if bool_ in (input, other):
        raise NotImplementedError("sub: bools cannot be subtracted. Use ^, or ~ to invert a mask.")


def _refuse_bools_and_alpha(input: DType, other: DType, alpha: DType) -> None:
    if alpha == bool_:
        raise RuntimeError("sub: alpha cannot be a bool. Pass 1 or 0.")
    refuse_bools(input, other)


@pointwise(
    OP_MATH,
    check_dtypes=_refuse_bools_and_alpha,
    rounding=_rounding_with,
    method=True,
    inplace=True,
)
def sub(input: Tensor, other: Tensor, *, alpha: Number = 1) -> Tensor:
    """`input - alpha * other`."""
    return prims.sub(input, _scaled(other, alpha))


@pointwise(
    OP_MATH,
    check_dtypes=_refuse_bools_and_alpha,
    out=False,
    rounding=_rounding_with,
    order=lambda out, other, input: pointwise_order(out, other, input),
)
def rsub(input: Tensor, other: Tensor, alpha: Number = 1) -> Tensor:
    """`other - alpha * input`."""
    return other - _scaled(input, alpha)


@pointwise(OP_MATH, dtypes=STORABLE, rounding=ONCE, method=True, inplace=True)
def mul(input: Tensor, other: Tensor) -> Tensor:
    """`input * other`."""
    return prims.mul(input, other)


@pointwise(OP_MATH, dtypes=NUMERIC, fills=["value"], checked=ALL, method=True, inplace=True)
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    return prims.add(input, _scaled(tensor1, value) * tensor2)


def _refuse_integer_quotient(tensor1: DType, tensor2: DType) -> None:
    if tensor1 in INTEGRAL and tensor2 in INTEGRAL:
        raise RuntimeError(
            "addcdiv: it cannot divide integers. Convert tensor1 or tensor2 to float."
        )


@pointwise(
    OP_MATH,
    dtypes=INEXACT,
    fills=["value"],
    checked=ALL,
    check_dtypes=_refuse_integer_quotient,
    method=True,
    inplace=True,
)
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    return prims.add(input, _scaled(tensor1, value) / tensor2)


def _refuse_mixed_dtypes(input: Any, end: Any, weight: Any) -> None:
    tensors = [x for x in (input, end) if not number_type(x)]
    if getattr(weight, "ndim", 0):
        tensors.append(weight)
    if len(found := {x.dtype for x in tensors}) > 1:
        raise RuntimeError(
            f"lerp: got {sorted(map(str, found))}. Convert the tensors to one dtype."
        )
    for dtype in found:
        require_dtype("lerp", dtype, INEXACT)
    if isinstance(weight, complex) and found and not found & COMPLEX:
        raise RuntimeError(f"lerp: the complex weight {weight} needs complex tensors.")


@pointwise(
    OP_MATH,
    dtypes=INEXACT,
    check=_refuse_mixed_dtypes,
    method=True,
    inplace=True,
    saves={"input": ["weight"], "end": ["weight"], "weight": ["input", "end"]},
)
def lerp(input: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """`input + weight * (end - input)`."""

    def between(a: Tensor, b: Tensor) -> Tensor:
        # Starting from the nearer end makes the weights 0 and 1 exact.
        early = abs(weight) < 0.5
        return where(early, a, b) + where(early, weight, weight - 1) * (b - a)

    if input.dtype in COMPLEX:
        return between(input, end)
    # The distance may overflow where the result does not.
    far, one = isinf(end - input), constant(1, input.dtype)
    scale = where(far, 0.5, one)
    return between(input * scale, end * scale) * where(far, 2, one)


@pointwise(OP_MATH, dtypes=NUMERIC, out="exact", rounding=NEVER, method=True, inplace="function")
def neg(input: Tensor) -> Tensor:
    """`-input`."""
    return prims.neg(input)


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def positive(input: Tensor) -> Tensor:
    """`+input`, which is `input` itself."""
    require_dtype("positive", input.dtype, STORABLE - BOOL)
    return input


@pointwise(
    COMPLEX_TO_FLOAT,
    dtypes=NUMERIC | FLOAT8,
    rounding=lambda input: Rounding.SEVERAL if as_tensor(input).dtype in COMPLEX else NEVER,
    method=True,
)
def abs(input: Tensor) -> Tensor:
    """`|input|`."""
    return prims.abs(input)


@method
def abs_(input: Tensor) -> Tensor:
    """`abs` in place. `input` must be real, as the result is."""
    require_dtype("abs_", as_tensor(input).dtype, REAL)
    return run_in_place("abs_", abs, [input], {})


@pointwise(DEFAULT, dtypes=REAL, out="exact", rounding=NEVER, method=True, inplace=True)
def sign(input: Tensor) -> Tensor:
    """1 where `input` is positive, -1 where it is negative, else 0."""
    if input.dtype in BOOL:
        return input
    return cast(input > 0, input.dtype) - cast(input < 0, input.dtype)


@pointwise(OP_MATH, out="exact", method=True, inplace=True)
def sgn(input: Tensor) -> Tensor:
    """`input / |input|`, and 0 at 0: `sign` for complex numbers too."""
    if input.dtype not in COMPLEX:
        return sign(input)
    zero = input == 0
    length = where(zero, 1, abs(input))
    return where(zero, 0, prims.complex(prims.real(input) / length, prims.imag(input) / length))


@pointwise(
    INT_TO_FLOAT, dtypes=REAL, rounding=NEVER, method=True, inplace=True, saves={"input": ["input"]}
)
def copysign(input: Tensor, other: Tensor) -> Tensor:
    """The magnitude of `input` with the sign bit of `other`."""
    return where(signbit(other), -abs(input), abs(input))


subtract, multiply, negative, absolute = sub, mul, neg, abs
