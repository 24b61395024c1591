"""Packing the shards of several tensors into one, as sharded training does before it sends them."""

import math
from collections.abc import Sequence

from prims.layout import equal_shapes
from prims.symbolic import expect
from refs.core import NEVER, Tensor, canonical_dim, ref, require_same_dtype
from refs.shapes import cat, constant_pad_nd

__all__ = ["_chunk_cat"]


@ref(out=True, rounding=NEVER)
def _chunk_cat(tensors: Sequence[Tensor], dim: int, num_chunks: int) -> Tensor:
    """A tensor of `(*leading, num_chunks, -1)` whose row `i` joins chunk `i` of each of `tensors`.

    Each is padded with zeros along `dim` to a multiple of `num_chunks`, cut there into chunks,
    and flattened from there on. They have one dtype, and the same `leading` sizes before `dim`.

    >>> _chunk_cat([tensor([1, 2, 3]), tensor([4, 5])], 0, 2)
    tensor([[1, 2, 4],
            [3, 0, 5]])
    """
    op = "_chunk_cat"
    if num_chunks < 1 or not tensors or not all(expect(x.numel() > 0) for x in tensors):
        raise RuntimeError(f"{op}: expected 1 chunk or more, of tensors of which none is empty.")
    require_same_dtype(op, *tensors)
    if len({x.ndim for x in tensors}) == 1:
        dim = canonical_dim(op, dim, tensors[0].ndim)
    leading = tensors[0].shape[:dim]
    if not all(0 <= dim < x.ndim and equal_shapes(x.shape[:dim], leading) for x in tensors):
        raise RuntimeError(
            f"{op}: every tensor needs dim {dim}, counted from 0 if their ranks differ, and the "
            f"same sizes before it; got {[x.shape for x in tensors]}."
        )

    def chunks(x: Tensor) -> Tensor:
        spare = -x.shape[dim] % num_chunks * math.prod(x.shape[dim + 1 :])
        return constant_pad_nd(x.flatten(dim), (0, spare)).unflatten(dim, (num_chunks, -1))

    return cat([chunks(x) for x in tensors], -1)
