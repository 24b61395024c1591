"""Sums and products of elements."""

from __future__ import annotations

from typing import TYPE_CHECKING

import prims
from prims.dtypes import int64
from refs.core import INTEGRAL, Dims, DType, canonical_dims, cast, ref

if TYPE_CHECKING:
    from refs import Tensor

__all__ = ["sum"]


@ref(out=True)
def sum(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum along `dim`, or of all elements. Bools and integers are summed in int64."""
    dims = canonical_dims("sum", () if dim is None else dim, input.ndim)
    dims = dims if dims and input.ndim else tuple(range(input.ndim))
    default = int64 if input.dtype in INTEGRAL else None
    total = prims.reduce(cast(input, default if dtype is None else dtype), dims, "sum")
    kept = [1 if d in dims else size for d, size in enumerate(input.shape)]
    return prims.reshape(total, kept) if keepdim else total
