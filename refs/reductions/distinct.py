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


@ref(rounding=NEVER, method=True, result=Result.STRIDED)
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, in ascending order.

    On request also the place among them of each of the input's, and how often each occurs.
    """
    return _runs("unique", input, dim, True, return_inverse, return_counts)


@ref(rounding=NEVER, method=True, result=Result.STRIDED)
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but it merges only neighbours, and keeps their order."""
    return _runs("unique_consecutive", input, dim, False, return_inverse, return_counts)
