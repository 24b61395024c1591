"""Which elements a mask keeps, and what stands in for the others."""

import math

from prims.dtypes import bool_, limits
from prims.errors import OutOfRangeError
from refs.core import INEXACT, Tensor, cast, constant
from refs.elementwise import where


def kept(op: str, input: Tensor, mask: Tensor | None) -> Tensor:
    """Bools in the shape of `input`. Without a mask, every element is kept."""
    if mask is not None and mask.ndim > input.ndim:
        raise OutOfRangeError(f"masked.{op}: mask {mask.shape} has more dims than {input.shape}.")
    return (constant(True, bool_) if mask is None else cast(mask, bool_)).expand(input.shape)


def filled(op: str, input: Tensor, mask: Tensor | None, fill: float) -> Tensor:
    """`input`, with `fill` where it is not kept. For integers, an infinity is their extreme."""
    if mask is None:
        return input
    if math.isinf(fill) and input.dtype not in INEXACT:
        fill = limits(input.dtype)[fill > 0]
    return where(kept(op, input, mask), input, constant(fill, input.dtype))
