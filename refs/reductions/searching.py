"""Finding values among others by binary search, and counting integers."""

import math
from typing import Any

import prims
from prims.dtypes import float32, float64, int32, int64
from prims.layout import equal_shapes
from prims.ops.shapes import full
from prims.promotion import promoted_dtype
from prims.symbolic import definitely
from refs.core import (
    BOOL,
    FLOATING,
    INTEGER,
    REAL,
    DType,
    Number,
    Tensor,
    cast,
    constant,
    ref,
    require_dtype,
    wrap,
)
from refs.elementwise import where
from refs.reductions.axes import bit_length
from refs.reductions.sorting import sort
from refs.shapes import constant_pad_nd

__all__ = ["bincount", "bucketize", "isin", "searchsorted"]


def _promoted(
    op: str, a: Tensor | Number, b: Tensor | Number, accepted: frozenset[DType]
) -> list[Tensor]:
    dtype = promoted_dtype(a, b)
    require_dtype(op, dtype, accepted)
    return [cast(x, dtype) if isinstance(x, Tensor) else constant(x, dtype) for x in (a, b)]


def _never_empty(rows: Tensor) -> Tensor:
    """`rows`, with one more element to read if their symbolic length may be 0."""
    return rows if definitely(rows.shape[-1] > 0) else constant_pad_nd(rows, (0, 1))


def _bisect(rows: Tensor, values: Tensor, right: bool) -> Tensor:
    """Binary search along the last dim, for all `values` at once."""
    length = rows.shape[-1]
    low, high = (wrap(full(values.shape, bound, int64)) for bound in (0, length))
    rows = _never_empty(rows)
    for _ in range(bit_length(length)):
        middle = (low + high) >> 1
        probe = prims.gather(rows, middle.clamp(max=rows.shape[-1] - 1), rows.ndim - 1)
        found = (probe > values if right else probe >= values) | (low == high)
        low, high = where(found, low, middle + 1), where(found, middle, high)
    return low


@ref(out="exact", modes={"side": (None, "left", "right")})
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | Number,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """The position at which each value of `input` would go into an ascending row.

    It is the number of elements of the row that are less than the value. With `right=True` or
    `side="right"`, those equal to it count too. A NaN value goes at the end. The row is bisected,
    so the result is unspecified if it does not ascend or holds a NaN. `sorter` gives the int64
    positions that sort each row, as `argsort` does.

    A 1-d sequence serves all values. Any other has its rows along the last dim, and must match
    `input` in all the other dims. The two are compared in their promoted dtype, which may not be
    bool or complex. The result has the shape of `input`, and is int64, or int32 with `out_int32`.

    >>> row = tensor([1.0, 3.0, 3.0, 5.0])
    >>> searchsorted(row, tensor([0.0, 3.0, nan]))
    tensor([0, 1, 4])
    >>> searchsorted(row, tensor([0.0, 3.0, nan]), right=True)
    tensor([0, 3, 4])
    """
    if side == "left" and right:
        raise RuntimeError("searchsorted: side='left' contradicts right=True. Pass one of them.")
    rows, values = _promoted("searchsorted", sorted_sequence, input, REAL - BOOL)
    if rows.ndim != 1 and not (rows.ndim and equal_shapes(rows.shape[:-1], values.shape[:-1])):
        raise RuntimeError(
            f"searchsorted: the sequence must be 1-d, or match the values in all dims but the "
            f"last; got shapes {rows.shape} and {values.shape}."
        )
    if sorter is not None:
        if sorter.dtype != int64 or not equal_shapes(sorter.shape, rows.shape):
            raise RuntimeError(
                f"searchsorted: the sorter must be int64 of shape {rows.shape}, "
                f"got {sorter.dtype} of shape {sorter.shape}."
            )
        rows = prims.gather(rows, sorter, rows.ndim - 1)
    found = _bisect(rows, values if rows.ndim > 1 else values.flatten(), right or side == "right")
    return cast(prims.reshape(found, values.shape), int32 if out_int32 else int64)


@ref(out="exact")
def bucketize(
    input: Tensor | Number, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """The bucket of each value, which is how many of the ascending 1-d `boundaries` are below it.

    So `x` is in bucket `i` if `boundaries[i - 1] < x <= boundaries[i]`, or with `right` if
    `boundaries[i - 1] <= x < boundaries[i]`. NaN is in the last bucket, `len(boundaries)`. The
    result has the shape of `input`, and is int64, or int32 with `out_int32`.

    >>> bucketize(tensor([0, 1, 2, 9]), tensor([1, 3]))
    tensor([0, 0, 1, 2])
    """
    if boundaries.ndim != 1:
        raise RuntimeError(f"bucketize: the boundaries must be 1-d, got shape {boundaries.shape}.")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


@ref(out="exact")
def isin(
    elements: Tensor | Number,
    test_elements: Tensor | Number,
    *,
    assume_unique: bool = False,
    invert: bool = False,
) -> Tensor:
    """Whether each of `elements` equals one of `test_elements`, or with `invert` none of them.

    The result is bool, in the shape of `elements`; the shape of `test_elements` does not matter.
    They are compared in their promoted dtype, and neither may be bool or complex. NaN equals
    nothing. `assume_unique` has no effect.

    >>> isin(tensor([1.0, 2.0, nan]), tensor([2.0, nan]))
    tensor([False,  True, False])
    """
    for x in (elements, test_elements):
        require_dtype("isin", promoted_dtype(x), REAL - BOOL)
    values, candidates = _promoted("isin", elements, test_elements, REAL)
    candidates = sort(candidates.flatten()).values
    # NaN sorts last but compares false, which would mislead the binary search.
    keys = (
        where(candidates.isnan(), math.inf, candidates) if values.dtype in FLOATING else candidates
    )
    places, candidates = _bisect(keys, values.flatten(), right=False), _never_empty(candidates)
    nearest = prims.gather(candidates, places.clamp(max=candidates.shape[0] - 1), 0)
    found = prims.reshape((nearest == values.flatten()) & (places < keys.shape[0]), values.shape)
    return ~found if invert else found


@ref(nondifferentiable=["weights"], method=True)
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, ..., `max(input)` occurs, or the sum of the `weights` where it does.

    The input is a vector of integers that are not negative, and `weights` has its shape. The result
    has `max(max(input) + 1, minlength)` elements, so its length depends on the data. Counts are
    int64. Sums of weights are float32 if the weights are, and otherwise float64. An empty input
    gives `minlength` zeros of int64.

    >>> bincount(tensor([1, 3, 1]))
    tensor([0, 2, 0, 1])
    >>> bincount(tensor([1, 3, 1]), tensor([0.5, 1.0, 2.0]), minlength=5)
    tensor([0.0000, 2.5000, 0.0000, 1.0000, 0.0000])
    """
    require_dtype("bincount", input.dtype, INTEGER)
    if input.ndim != 1 or minlength < 0:
        raise RuntimeError(
            f"bincount: expected a 1-d input and minlength >= 0, got {input.shape} and {minlength}."
        )
    if weights is None or input.shape[0] == 0:  # Eager then counts in int64.
        weights = wrap(full(input.shape, 1, int64))
    elif not equal_shapes(weights.shape, input.shape):
        raise RuntimeError(f"bincount: weights {weights.shape} must have the shape {input.shape}.")
    elif weights.dtype != float32:
        weights = cast(weights, float64)
    bins = cast(input, int64)
    prims.check(bins >= 0, message="bincount: the input must not be negative.")
    length: Any = prims.item(constant_pad_nd(bins + 1, (0, 1)).amax().clamp(min=minlength))
    return prims.scatter(wrap(full((length,), 0, weights.dtype)), bins, weights, 0, "sum")
