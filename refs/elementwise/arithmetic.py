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
    """`input + alpha * other`.

    Integers wrap on overflow, and bools give their logical or. `alpha` takes no part in promotion,
    so it may be a float only if the operands are floating or complex, and complex only if they are.

    >>> add(tensor([1, 2]), tensor(10), alpha=2)
    tensor([21, 22])
    """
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
    """`input - alpha * other`.

    Integers wrap on overflow, and neither operand may be bool. `alpha` is restricted as in `add`.

    >>> sub(tensor([1, 2]), tensor(10), alpha=2)
    tensor([-19, -18])
    """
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
    """`input * other`. Integers wrap on overflow, and bools give their logical and."""
    return prims.mul(input, other)


@pointwise(OP_MATH, dtypes=NUMERIC, fills=["value"], checked=ALL, method=True, inplace=True)
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Number = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`, multiplied from the left.

    The three tensors broadcast and promote. `value` is cast to their computation dtype, so integers
    truncate it.

    >>> addcmul(tensor(100), tensor([1, 2]), tensor([3, 4]), value=2)
    tensor([106, 116])
    """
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
    """`input + (value * tensor1) / tensor2`.

    The three tensors broadcast and promote, but `tensor1` and `tensor2` may not both be integers or
    bools. `value` is cast to the computation dtype.

    >>> addcdiv(tensor(100.0), tensor([1.0, 3.0]), tensor(4.0), value=2)
    tensor([100.5000, 101.5000])
    """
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
    """`input + weight * (end - input)`, which extrapolates for a weight outside `[0, 1]`.

    Where `|weight| >= 0.5` it is computed as `end + (weight - 1) * (end - input)`, so for finite
    operands the weights 0 and 1 give `input` and `end` exactly. The tensors broadcast and must have
    one floating or complex dtype, except that `weight` may be any number or 0-d tensor that
    promotes with them.

    >>> lerp(tensor(10.0), tensor(20.0), tensor([0.0, 0.25, 1.0, 2.0]))
    tensor([10.0000, 12.5000, 20.0000, 30.0000])
    """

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
    """`-input`. Integers wrap, so the least signed one is its own negation."""
    return prims.neg(input)


@ref(result=Result.VIEW, rounding=NEVER, method=True)
def positive(input: Tensor) -> Tensor:
    """`+input`, which is `input` itself. Bools are refused.

    >>> positive(tensor([-1, 2]))
    tensor([-1,  2])
    """
    require_dtype("positive", input.dtype, STORABLE - BOOL)
    return input


@pointwise(
    COMPLEX_TO_FLOAT,
    dtypes=NUMERIC | FLOAT8,
    rounding=lambda input: Rounding.SEVERAL if as_tensor(input).dtype in COMPLEX else NEVER,
    method=True,
)
def abs(input: Tensor) -> Tensor:
    """`|input|`, which is real for a complex input. The least signed integer wraps to itself."""
    return prims.abs(input)


@method
def abs_(input: Tensor) -> Tensor:
    """`abs` in place. `input` must be real, as the result is."""
    require_dtype("abs_", as_tensor(input).dtype, REAL)
    return run_in_place("abs_", abs, [input], {})


@pointwise(DEFAULT, dtypes=REAL, out="exact", rounding=NEVER, method=True, inplace=True)
def sign(input: Tensor) -> Tensor:
    """1 where `input` is positive, -1 where it is negative, and otherwise 0.

    So NaN and both zeros give `0.0`. The result has the dtype of the input. For complex numbers
    there is `sgn`.

    >>> sign(tensor([-3.0, -0.0, nan, inf]))
    tensor([-1.,  0.,  0.,  1.])
    """
    if input.dtype in BOOL:
        return input
    return cast(input > 0, input.dtype) - cast(input < 0, input.dtype)


@pointwise(OP_MATH, out="exact", method=True, inplace=True)
def sgn(input: Tensor) -> Tensor:
    """`input / |input|` of a complex number, and 0 at 0. For any other dtype it is `sign`.

    >>> sgn(tensor([3 + 4j, 0]))
    tensor([0.6000+0.8000j, 0.0000+0.0000j])
    """
    if input.dtype not in COMPLEX:
        return sign(input)
    zero = input == 0
    length = where(zero, 1, abs(input))
    return where(zero, 0, prims.complex(prims.real(input) / length, prims.imag(input) / length))


@pointwise(
    INT_TO_FLOAT, dtypes=REAL, rounding=NEVER, method=True, inplace=True, saves={"input": ["input"]}
)
def copysign(input: Tensor, other: Tensor) -> Tensor:
    """The magnitude of `input` with the sign bit of `other`, which `-0.0` has set.

    >>> copysign(tensor(2.0), tensor([3.0, -3.0, -0.0]))
    tensor([ 2., -2., -2.])
    """
    return where(signbit(other), -abs(input), abs(input))


subtract, multiply, negative, absolute = sub, mul, neg, abs
