"""Ops on indices that may be out of range: indexing under a mask, and unravelling."""

import math
from collections.abc import Sequence

from prims.dtypes import int64
from prims.symbolic import definitely, expect, sym_max
from refs.core import (
    BOOL,
    INTEGER,
    NEVER,
    Number,
    Result,
    Tensor,
    cast,
    ref,
    require_dtype,
    sizes,
)
from refs.core.orders import like_input
from refs.indexing.advanced import index_put
from refs.indexing.gathering import INDEX

__all__ = ["_unsafe_masked_index", "_unsafe_masked_index_put_accumulate", "unravel_index"]


def _inside(
    op: str, input: Tensor, mask: Tensor, indices: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """`indices`, each clamped to its dim."""
    require_dtype(op, mask.dtype, BOOL, "a mask")
    if len(indices) > input.ndim:
        raise IndexError(f"{op}: got {len(indices)} indices for shape {input.shape}.")
    found = list(indices)
    for dim, (index, n) in enumerate(zip(indices, input.shape, strict=False)):
        if index is not None:
            require_dtype(op, index.dtype, INDEX, "an index")
            found[dim] = index.clamp(-n, sym_max(n - 1, 0))
    return found


@ref(rounding=NEVER)
def _unsafe_masked_index(
    input: Tensor, mask: Tensor, indices: Sequence[Tensor | None], fill: Number
) -> Tensor:
    """`input[indices]` where `mask` holds, and else `fill`. None stands for a whole dim.

    An index that is out of range is clamped, so that it does no harm under the mask.

    >>> _unsafe_masked_index(tensor([5, 6]), tensor([True, False]), [tensor([1, 9])], -1)
    tensor([ 6, -1])
    """
    inside = _inside("_unsafe_masked_index", input, mask, indices)
    if definitely(math.prod(input.shape) == 0):
        is_whole = [*(index is None for index in inside), *[True] * input.ndim]
        shape = [n if whole else n or 1 for n, whole in zip(input.shape, is_whole, strict=False)]
        input = input.new_full(shape, fill)
    picked = input[tuple(slice(None) if index is None else index for index in inside)]
    return picked.masked_fill(~mask, fill)


@ref(order=like_input)
def _unsafe_masked_index_put_accumulate(
    input: Tensor, mask: Tensor, indices: Sequence[Tensor | None], values: Tensor
) -> Tensor:
    """A copy of `input`, with those `values` for which `mask` holds added at `indices`.

    It is the transpose of `_unsafe_masked_index`, and clamps the indices likewise.

    >>> mask, at = tensor([True, True, False]), [tensor([1, 1, 9])]
    >>> _unsafe_masked_index_put_accumulate(tensor([5, 6]), mask, at, tensor([1, 2, 4]))
    tensor([5, 9])
    """
    inside = _inside("_unsafe_masked_index_put_accumulate", input, mask, indices)
    if definitely(math.prod(input.shape) == 0):
        return input
    return index_put(input, inside, values.masked_fill(~mask, 0), accumulate=True)


@ref(result=Result.STRIDED)
def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """For each dim of `shape`, the int64 coordinates of the row-major positions `indices`.

    A position that is out of range is taken modulo the number of elements.

    >>> unravel_index(tensor([1, 5]), (2, 3))
    (tensor([0, 1]), tensor([1, 2]))
    """
    if indices.dtype not in INTEGER:
        raise TypeError(f"unravel_index: indices must be integers, got {indices.dtype}.")
    lengths = sizes("unravel_index", shape)
    if not all(expect(n >= 0) for n in lengths):
        raise ValueError(f"unravel_index: shape cannot have a negative size, got {lengths}.")
    rest, found = cast(indices, int64), []
    for n in reversed(lengths):
        found.append(rest % n)
        rest = rest // n
    return tuple(reversed(found))
