"""Sorting, and picking elements by their rank. Every sort is stable, and NaN is the greatest."""

import math
from typing import Any

import prims
from prims.dtypes import WIDE_UNSIGNED, uint64
from prims.symbolic import definitely, expect
from refs.core import BOOL, FLOATING, NEVER, REAL, Tensor, constant, ref, require_dtype, sizes
from refs.core.arguments import carried
from refs.core.orders import like_input
from refs.elementwise import where
from refs.reductions.axes import Selection, along, require_elements, unpadded
from refs.reductions.extrema import amax, picked
from refs.reductions.sums import sum

__all__ = ["argsort", "kthvalue", "median", "msort", "sort", "topk"]


def _ordered(op: str, input: Tensor, dim: int, descending: bool) -> tuple[Tensor, int, Tensor]:
    """The input and the dim as `along` gives them, and the positions that sort it."""
    require_dtype(op, input.dtype, REAL | WIDE_UNSIGNED)
    x, dim = along(op, input, dim)
    # Adding the least int64 wraps the order of uint64 into that of its carrier.
    keys = carried(x) + -(2**63) if x.dtype == uint64 else carried(x)
    return x, dim, prims.argsort(keys, dim, bool(descending))


def _rank(op: str, x: Tensor, dim: int, k: int, lowest: int) -> int:
    require_dtype(op, x.dtype, REAL - BOOL)
    (k,) = sizes(op, [k])
    if not (expect(k >= lowest) and expect(k <= x.shape[dim])):
        raise RuntimeError(f"{op}: k={k} is out of range; use {lowest} to {x.shape[dim]}.")
    return k


@ref(out="exact", ties=True, method=True, order=like_input)
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The positions that sort each row along `dim`. Equals keep their order."""
    return unpadded(_ordered("argsort", input, dim, descending)[2], input)


@ref(out="exact", rounding=NEVER, ties=True, method=True, order=like_input)
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> Selection:
    """Each row along `dim` in order, and where its elements came from. Equals keep their order."""
    x, dim, order = _ordered("sort", input, dim, descending)
    return Selection(unpadded(prims.gather(x, order, dim), input), unpadded(order, input))


@ref(out="exact", rounding=NEVER, method=True, order=like_input)
def msort(input: Tensor) -> Tensor:
    """The values of `sort` along the first dim."""
    return sort(input, 0).values


@ref(out="exact", rounding=NEVER, ties=True, method=True)
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Selection:
    """The `k` largest or smallest elements along `dim`, in order, and their positions."""
    x, dim, order = _ordered("topk", input, dim, largest)
    k = _rank("topk", x, dim, k, 0)
    order = order.narrow(dim, 0, k) if input.ndim else order
    return Selection(unpadded(prims.gather(x, order, dim), input), unpadded(order, input))


@ref(out="exact", rounding=NEVER, ties=True, method=True)
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Selection:
    """The `k`-th smallest element along `dim`, counted from 1, and its position."""
    x, dim, order = _ordered("kthvalue", input, dim, False)
    require_elements("kthvalue", x, (dim,))
    k = _rank("kthvalue", x, dim, k, 1)
    return picked(input, dim, order.narrow(dim, k - 1, 1), keepdim)


def _median_along(input: Tensor, dim: int, keepdim: bool) -> Selection:
    x, dim, order = _ordered("median", input, dim, False)
    require_elements("median", x, (dim,))
    expect(x.shape[dim] > 0)  # No prim below refuses a symbolic size of 0.
    length, nans = x.shape[dim], sum(x.isnan(), dim, keepdim=True)
    rank = where(nans > 0, length - nans, (length - 1) // 2)
    return picked(input, dim, prims.gather(order, rank, dim), keepdim)


@ref(out="exact", rounding=NEVER, ties=True, method=True)
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, the lower of two, or the first NaN; with `dim`, also its position."""
    require_dtype("median", input.dtype, REAL - BOOL)
    if dim is not None:
        return _median_along(input, dim, keepdim)
    if definitely(math.prod(input.shape) == 0):
        return sum(input, dtype=input.dtype) + constant(math.nan, input.dtype)
    middle = _median_along(input.flatten(), 0, False).values
    # As a maximum, the median shares its gradient among the elements that equal it.
    return amax(where(input > middle, -math.inf, input)) if input.dtype in FLOATING else middle
