"""The four operations and their signs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import prims
from prims.dtypes import bool_
from refs.core import INT_TO_FLOAT, NUMERIC, OP_MATH, DType, Number, known, pointwise

if TYPE_CHECKING:
    from refs import Tensor

__all__ = ["add", "div", "mul", "neg", "sub"]


def _scaled(other: Tensor, alpha: Number) -> Tensor:
    # Even a factor of 1 would turn a complex infinity into NaN.
    return other if known(alpha) == 1 else prims.mul(alpha, other)


@pointwise(OP_MATH)
def add(input: Tensor, other: Tensor, *, alpha: Number = 1) -> Tensor:
    """`input + alpha * other`."""
    return prims.add(input, _scaled(other, alpha))


def _refuse_bools(input: DType, other: DType) -> None:
    if bool_ in (input, other):
        raise NotImplementedError("sub: bools cannot be subtracted. Use ^, or ~ to invert a mask.")


@pointwise(OP_MATH, check_dtypes=_refuse_bools)
def sub(input: Tensor, other: Tensor, *, alpha: Number = 1) -> Tensor:
    """`input - alpha * other`."""
    return prims.sub(input, _scaled(other, alpha))


@pointwise(OP_MATH)
def mul(input: Tensor, other: Tensor) -> Tensor:
    """`input * other`."""
    return prims.mul(input, other)


@pointwise(INT_TO_FLOAT)
def div(input: Tensor, other: Tensor) -> Tensor:
    """`input / other`."""
    return prims.div(input, other)


@pointwise(OP_MATH, dtypes=NUMERIC)
def neg(input: Tensor) -> Tensor:
    """`-input`."""
    return prims.neg(input)
