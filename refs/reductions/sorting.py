"""Sorting, and picking elements by their rank. Every sort is stable, and NaN is the greatest."""

import math
from typing import Any

import prims
from prims.dtypes import WIDE_UNSIGNED, uint64
from prims.ops.indexing import positions
from prims.symbolic import definitely, expect
from refs.core import BOOL, FLOATING, NEVER, REAL, Tensor, constant, ref, require_dtype, sizes, wrap
from refs.core.arguments import carried
from refs.core.orders import like_input
from refs.elementwise import where
from refs.reductions.axes import ALONG_DIMS, Selection, along, require_elements, unpadded
from refs.reductions.extrema import amax, picked
from refs.reductions.sums import sum

__all__ = ["argsort", "kthvalue", "median", "mode", "msort", "nanmedian", "sort", "topk"]

_ORDER = """
NaN counts as greater than every number, infinity included, and `-0.0` equals `0.0`. Indices are
int64. Complex input is refused.
"""

_TIES = """
Equal elements always keep their order here. PyTorch promises that only for a sort with
`stable=True`, so elsewhere a kernel may give the position of any equal element.
"""


def _ordered(op: str, input: Tensor, dim: int, descending: bool) -> tuple[Tensor, int, Tensor]:
    """The input and the dim as `along` gives them, and the positions that sort it."""
    require_dtype(op, input.dtype, REAL | WIDE_UNSIGNED)
    x, dim = along(op, input, dim)
    # uint64 is sorted as int64. Adding -2^63 maps its range onto that of int64 in order.
    keys = carried(x) + -(2**63) if x.dtype == uint64 else carried(x)
    return x, dim, prims.argsort(keys, dim, bool(descending))


def _rank(op: str, x: Tensor, dim: int, k: int, lowest: int) -> int:
    require_dtype(op, x.dtype, REAL - BOOL)
    (k,) = sizes(op, [k])
    if not (expect(k >= lowest) and expect(k <= x.shape[dim])):
        raise RuntimeError(f"{op}: k={k} is out of range; use {lowest} to {x.shape[dim]}.")
    return k


@ref(out="exact", ties=True, method=True, order=like_input, notes=_ORDER + _TIES)
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The positions that sort each row along `dim`, in the shape of the input.

    `gather(input, dim, argsort(input, dim))` ascends along `dim`, or descends with `descending`.

    >>> argsort(tensor([2.0, nan, 1.0, 2.0]))
    tensor([2, 0, 3, 1])
    """
    return unpadded(_ordered("argsort", input, dim, descending)[2], input)


@ref(out="exact", rounding=NEVER, ties=True, method=True, order=like_input, notes=_ORDER + _TIES)
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool | None = False
) -> Selection:
    """Each row along `dim` in ascending or `descending` order, and where its elements came from.

    Both results have the shape of the input, and `values` is `gather(input, dim, indices)`.

    >>> sort(tensor([2.0, nan, 1.0, 2.0]), descending=True, stable=True)
    Selection(values=tensor([nan, 2., 2., 1.]), indices=tensor([1, 0, 3, 2]))
    """
    x, dim, order = _ordered("sort", input, dim, descending)
    return Selection(unpadded(prims.gather(x, order, dim), input), unpadded(order, input))


@ref(out="exact", rounding=NEVER, method=True, order=like_input)
def msort(input: Tensor) -> Tensor:
    """The values of `sort` along the first dim: ascending, with NaN last.

    >>> msort(tensor([[3, 1], [2, 4]]))
    tensor([[2, 1],
            [3, 4]])
    """
    return sort(input, 0).values


@ref(out="exact", rounding=NEVER, ties=True, method=True, notes=_ORDER + _TIES)
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Selection:
    """The `k` largest elements along `dim`, or the `k` smallest, and their positions.

    Both results have the shape of the input, with size `k` along `dim`, where `k` is from 0 to the
    size of that dim. The largest come in descending order and the smallest in ascending order, even
    with `sorted=False`. Bools are refused.

    >>> topk(tensor([1.0, 5.0, nan, 3.0]), 2)
    Selection(values=tensor([nan, 5.]), indices=tensor([2, 1]))
    """
    x, dim, order = _ordered("topk", input, dim, largest)
    k = _rank("topk", x, dim, k, 0)
    order = order.narrow(dim, 0, k) if input.ndim else order
    return Selection(unpadded(prims.gather(x, order, dim), input), unpadded(order, input))


@ref(out="exact", rounding=NEVER, ties=True, method=True, notes=ALONG_DIMS + _ORDER + _TIES)
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Selection:
    """The `k`-th smallest element along `dim`, and its position.

    `k` is from 1 to the size of that dim, which may not be empty. Bools are refused.

    >>> kthvalue(tensor([4, 1, 3, 2]), 3)
    Selection(values=tensor(3), indices=tensor(2))
    """
    x, dim, order = _ordered("kthvalue", input, dim, False)
    require_elements("kthvalue", x, (dim,))
    k = _rank("kthvalue", x, dim, k, 1)
    return picked(input, dim, order.narrow(dim, k - 1, 1), keepdim)


def _median_along(op: str, input: Tensor, dim: int, keepdim: bool) -> Selection:
    x, dim, order = _ordered(op, input, dim, False)
    require_elements(op, x, (dim,))
    expect(x.shape[dim] > 0)  # No prim below refuses a symbolic size of 0.
    length, nans = x.shape[dim], sum(x.isnan(), dim, keepdim=True)
    if op == "nanmedian":
        rank = (length - 1 - nans).clamp(min=0) // 2
    else:
        rank = where(nans > 0, length - nans, (length - 1) // 2)
    return picked(input, dim, prims.gather(order, rank, dim), keepdim)


def _median(op: str, input: Tensor, dim: int | None, keepdim: bool) -> Tensor | Selection:
    require_dtype(op, input.dtype, REAL - BOOL)
    if dim is not None:
        return _median_along(op, input, dim, keepdim)
    if definitely(math.prod(input.shape) == 0):
        return sum(input, dtype=input.dtype) + constant(math.nan, input.dtype)
    middle = _median_along(op, input.flatten(), 0, False).values
    if input.dtype not in FLOATING:
        return middle
    # As a maximum, the median shares its gradient among the elements that equal it.
    return amax(where((input <= middle) | middle.isnan(), input, -math.inf))


@ref(out="exact", rounding=NEVER, ties=True, method=True, notes=ALONG_DIMS + _ORDER + _TIES)
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element of all, or with `dim` that of each row and its position.

    Of `n` sorted elements it is number `(n - 1) // 2`, counted from 0, so it is the lower of two
    middle ones and never their mean. If there is a NaN, it is the first NaN. An empty `dim` raises
    IndexError, while the median of all of an empty floating tensor is NaN. Bools are refused.

    >>> median(tensor([4.0, 1.0, 3.0, 2.0]))
    tensor(2.)
    >>> median(tensor([[4.0, 1.0, 3.0], [1.0, nan, 2.0]]), 1)
    Selection(values=tensor([3., nan]), indices=tensor([2, 1]))
    """
    return _median("median", input, dim, keepdim)


@ref(out="exact", rounding=NEVER, ties=True, method=True, notes=ALONG_DIMS + _ORDER + _TIES)
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The `median` of the elements that are not NaN. It is NaN only if all of them are.

    >>> nanmedian(tensor([4.0, nan, 1.0, 3.0, 2.0]))
    tensor(2.)
    """
    return _median("nanmedian", input, dim, keepdim)


@ref(out="exact", rounding=NEVER, ties=True, method=True, notes=ALONG_DIMS + _ORDER)
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Selection:
    """The most frequent element along `dim`, the least if several are, and its last position.

    No NaN equals another, so NaN is the mode only of a row that has nothing else. A kernel may give
    any position at which the mode occurs. An empty `dim` raises IndexError.

    >>> mode(tensor([3, 1, 3, 2, 1]))
    Selection(values=tensor(1), indices=tensor(4))
    """
    x, dim, order = _ordered("mode", input, dim, False)
    require_elements("mode", x, (dim,))
    ranked, places = prims.gather(x, order, dim), wrap(positions(x.shape, dim))
    is_first = ranked != prims.gather(ranked, (places - 1).clamp(min=0), dim)
    repeats = places - prims.scan(where(is_first, places, 0), dim, "max")
    return picked(input, dim, prims.gather(order, repeats.argmax(dim, True), dim), keepdim)
