"""The distinct elements or slices of a tensor. As NaN equals nothing, each NaN is distinct."""

import math
import operator
from typing import Any

import prims
from prims.dtypes import WIDE_UNSIGNED, int64
from prims.ops.shapes import full
from prims.symbolic import definitely, sym_min
from refs.core import NEVER, REAL, Result, Tensor, canonical_dim, ref, require_dtype, wrap
from refs.elementwise import where
from refs.reductions.scans import cumsum
from refs.reductions.sorting import sort
from refs.reductions.sums import any
from refs.shapes import constant_pad_nd

__all__ = ["unique", "unique_consecutive"]

_RUNS = """
With `dim=None` the input is flattened and the values are 1-d. With a `dim`, whole slices along it
are compared, they may not be empty, and the values keep the other dims. How many there are depends
on the data. No NaN equals another, so each is kept, and `-0.0` equals `0.0`. Complex input is
refused.

`return_inverse` adds the position among the values of each element of the input, in the input's
shape, or of each slice. `return_counts` adds how many of them each value stands for. Both are
int64.
"""


def _changes(rows: Tensor) -> Tensor:
    """Where an element differs from the one above it. The first row does."""
    first = sym_min(rows.shape[0], 1)
    rest = rows.shape[0] - first
    differs = rows.narrow(0, first, rest) != rows.narrow(0, 0, rest)
    return constant_pad_nd(differs, (0, 0, first, 0), True)


def _unsorted(x: Tensor, order: Tensor) -> Tensor:
    """`x`, which was sorted by `order`, back in the original order."""
    return prims.scatter(wrap(full(x.shape, 0, int64)), order, x, 0)


def _lexical_order(rows: Tensor) -> Tensor:
    """The positions that sort the rows of a matrix. Each round merges columns pair by pair."""
    height = rows.shape[0]
    while (width := rows.shape[1]) > 1:
        values, order = sort(rows, 0)
        ranks = _unsorted(cumsum(_changes(values), 0) - 1, order)
        pairs = constant_pad_nd(ranks, (0, width % 2)).reshape(height, -(-width // 2), 2)
        major, minor = pairs.unbind(-1)
        rows = major * height + minor
    return rows.flatten().argsort()


def _runs(
    op: str, x: Tensor, dim: int | None, sorting: bool, return_inverse: bool, return_counts: bool
) -> Tensor | tuple[Tensor, ...]:
    """The first slice of each run of equal ones, the run of each slice, and each run's length."""
    require_dtype(op, x.dtype, REAL | WIDE_UNSIGNED)
    if dim is not None and not x.ndim:
        raise IndexError(f"{op}: a 0-d tensor has no dim {dim}. Pass dim=None.")
    slices = x.flatten() if dim is None else x.movedim(canonical_dim(op, dim, x.ndim), 0)
    length, width = slices.shape[0], operator.index(math.prod(slices.shape[1:]))
    if definitely(width == 0):
        raise RuntimeError(f"{op}: the slices of shape {x.shape} along dim {dim} are empty.")
    if sorting:
        order = _lexical_order(slices.reshape(length, width))
        slices = slices.index_select(0, order)
    is_first = any(_changes(slices.reshape(length, width)), 1)
    starts = prims.nonzero(is_first)
    results = [slices.index_select(0, starts).movedim(0, dim or 0)]
    if return_inverse:
        runs = cumsum(is_first, 0) - 1
        runs = _unsorted(runs, order) if sorting else runs
        results.append(runs.reshape(x.shape) if dim is None else runs)
    if return_counts:
        ends = constant_pad_nd(starts, (0, 1)).narrow(0, 1, starts.shape[0])
        results.append(where(ends == 0, length, ends) - starts)
    return tuple(results) if len(results) > 1 else results[0]


@ref(rounding=NEVER, method=True, result=Result.STRIDED, notes=_RUNS)
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or the distinct slices along `dim`, in ascending order.

    They are sorted even with `sorted=False`: NaN comes last, and slices are in lexicographic order.

    >>> unique(tensor([3, 1, 3, 2]), return_inverse=True, return_counts=True)
    (tensor([1, 2, 3]), tensor([2, 0, 2, 1]), tensor([1, 1, 2]))
    """
    return _runs("unique", input, dim, True, return_inverse, return_counts)


@ref(rounding=NEVER, method=True, result=Result.STRIDED, notes=_RUNS)
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """The first of each run of equal neighbours, be they elements or slices along `dim`.

    >>> unique_consecutive(tensor([3, 3, 1, 3]), return_counts=True)
    (tensor([3, 1, 3]), tensor([2, 1, 1]))
    """
    return _runs("unique_consecutive", input, dim, False, return_inverse, return_counts)
