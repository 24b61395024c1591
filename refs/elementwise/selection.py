"""Choosing between values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import prims
from refs.core import ALWAYS_BOOL, DEFAULT, REAL, Number, pointwise

if TYPE_CHECKING:
    from refs import Tensor

__all__ = ["gt", "masked_fill", "where"]


@pointwise(ALWAYS_BOOL, dtypes=REAL)
def gt(input: Tensor, other: Tensor) -> Tensor:
    """`input > other`."""
    return prims.lt(other, input)


@pointwise(DEFAULT, masks=["condition"])
def where(condition: Tensor, input: Tensor, other: Tensor) -> Tensor:
    """`input` where `condition` holds, else `other`."""
    return prims.where(condition, input, other)


@pointwise(DEFAULT, masks=["mask"], fills=["value"], out=False)
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | Number) -> Tensor:
    """`value`, cast to the dtype of `input`, where `mask` holds, else `input`."""
    return prims.where(mask, value, input)
