"""Joining tensors along a dim."""

import functools
from collections.abc import Sequence

import prims
from prims.errors import ArgumentError
from prims.layout import equal_shapes
from prims.ops.rules import without
from prims.promotion import join
from prims.symbolic import same_shape
from refs.core import NEVER, Result, Tensor, canonical_dim, cast, ref
from refs.core.orders import in_order
from refs.shapes.queries import contiguous_format, is_channels_last, order_like
from refs.shapes.reshaping import atleast_1d, atleast_2d, atleast_3d, reshape, unsqueeze

__all__ = [
    "cat", "column_stack", "concat", "concatenate", "dstack", "hstack", "row_stack", "stack",
    "vstack",
]  # fmt: skip


def _require_some(op: str, tensors: Sequence[Tensor]) -> None:
    if not tensors:
        raise ArgumentError(f"{op}: expected a non-empty list of tensors.")


@ref(result=Result.STRIDED, out=True, disjoint=True, rounding=NEVER)
def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """A new tensor that holds one or more `tensors` end to end along `dim`.

    They must match in every other dim, and none may be 0-d. One of shape `(0,)` is skipped,
    whatever the shape of the others. All of them take part in the promotion of the dtype. The
    result is channels-last if they all are, and otherwise row-major.

    >>> cat([tensor([[1], [2]]), tensor([[3, 4], [5, 6]])], 1)
    tensor([[1, 3, 4],
            [2, 5, 6]])
    """
    _require_some("cat", tensors)
    if not all(x.ndim for x in tensors):
        raise RuntimeError("cat: a 0-d tensor has no dim to be joined along. Use stack().")
    dtype = functools.reduce(join, (x.dtype for x in tensors))
    parts = [x for x in tensors if not same_shape(x.shape, (0,))]
    if not parts:
        parts, dim = list(tensors), 0
    elif parts[0].ndim == 1:
        parts = list(tensors)
    first = parts[0].shape
    dim = canonical_dim("cat", dim, len(first))
    for x in parts:
        if x.ndim != len(first) or not equal_shapes(without(x.shape, dim), without(first, dim)):
            raise RuntimeError(f"cat: shapes {first} and {x.shape} must match except in dim {dim}.")
    format = None if all(map(is_channels_last, tensors)) else contiguous_format
    order = order_like("cat", parts[0], format)
    join_all = functools.partial(prims.cat, dim=order.index(dim))
    return in_order(order, join_all, *(cast(x, dtype) for x in parts))


concat = concatenate = cat


@ref(out=True, rounding=NEVER, result=Result.STRIDED)
def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """A new tensor whose slice `i` along a new `dim` is `tensors[i]`.

    There is at least one tensor, they have one shape, and their dtypes promote. `dim` is a dim of
    the result, so -1 puts the new dim last.

    >>> stack([tensor([1, 2]), tensor([3, 4])], -1)
    tensor([[1, 3],
            [2, 4]])
    """
    _require_some("stack", tensors)
    first = tensors[0].shape
    dim = canonical_dim("stack", dim, len(first) + 1)
    for x in tensors:
        if not equal_shapes(x.shape, first):
            raise RuntimeError(f"stack: expected one shape, got {first} and {x.shape}.")
    if dim < len(first):  # A new dim of size 1 would change which operands are channels-last.
        return cat(tensors, dim).unflatten(dim, (len(tensors), first[dim]))
    return cat([unsqueeze(x, dim) for x in tensors], dim)


@ref(out=True, rounding=NEVER, result=Result.STRIDED)
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """`cat` along dim 1, or along dim 0 if the first tensor has fewer than 2 dims.

    A 0-d tensor counts as a vector of one element.

    >>> hstack([tensor(1), tensor([2, 3])])
    tensor([1, 2, 3])
    """
    _require_some("hstack", tensors)
    return cat(atleast_1d(tensors), int(tensors[0].ndim > 1))


@ref(out=True, rounding=NEVER, result=Result.STRIDED)
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """`cat` along dim 0, after `atleast_2d` has made each vector a row.

    >>> vstack([tensor([1, 2]), tensor([3, 4])])
    tensor([[1, 2],
            [3, 4]])
    """
    return cat(atleast_2d(tensors), 0)


row_stack = vstack


@ref(out=True, rounding=NEVER, result=Result.STRIDED)
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """`cat` along dim 2, after `atleast_3d` has made `(n,)` `(1, n, 1)` and `(m, n)` `(m, n, 1)`.

    >>> dstack([tensor([1, 2]), tensor([3, 4])])
    tensor([[[1, 3],
             [2, 4]]])
    """
    return cat(atleast_3d(tensors), 2)


@ref(out=True, rounding=NEVER, result=Result.STRIDED)
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """`cat` along dim 1, where a vector counts as a column and a 0-d tensor as a `(1, 1)` matrix.

    >>> column_stack([tensor([1, 2]), tensor([[3, 4], [5, 6]])])
    tensor([[1, 3, 4],
            [2, 5, 6]])
    """
    return cat([x if x.ndim > 1 else reshape(x, (x.numel(), 1)) for x in tensors], 1)
