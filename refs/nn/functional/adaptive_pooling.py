"""Adaptive pooling: the mean or the maximum of windows that are sized to give a chosen shape."""

from collections.abc import Sequence
from typing import Any

from prims.symbolic import definitely, expect
from refs.core import (
    FLOATING,
    Shape,
    Tensor,
    cast,
    ref,
    require_dtype,
    sizes,
    widened,
)
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.creation import arange
from refs.elementwise import where
from refs.nn.functional.pooling import MAXIMA, flat_indices, select_maximum

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d",
]  # fmt: skip

ADAPTIVE = """
Along a dim of `n` elements with `m` results, window `i` runs from `floor(i * n / m)` up to
`ceil((i + 1) * n / m)`, so windows may overlap, and `m` may exceed `n`.
"""

_SIZES = """
`output_size` is one int for all the spatial dims, or a sequence with one for each, in which None
keeps that dim's size. The input is floating, and none of its spatial dims is empty.
"""


def _output_size(op: str, rank: int, input: Tensor, given: int | Sequence[int | None]) -> Shape:
    """The size that adaptive pooling is to give. None keeps that of the input."""
    require_dtype(op, input.dtype, FLOATING)
    wanted = given if isinstance(given, Sequence) else [given] * rank
    if input.ndim <= len(wanted) > 1 and isinstance(given, Sequence):
        raise ValueError(f"{op}: output_size {given} needs more dimensions than {input.shape}.")
    if len(wanted) != rank or not all(n is None or expect(n >= 0) for n in wanted):
        raise RuntimeError(f"{op}: output_size must be {rank} sizes of 0 or more, got {given}.")
    if input.ndim <= rank or not all(expect(n > 0) for n in input.shape[-rank:]):
        raise RuntimeError(
            f"{op}: expected channels and {rank} spatial sizes above 0, got shape {input.shape}."
        )
    pairs = zip(wanted, input.shape[-rank:], strict=True)
    return sizes(op, [length if n is None else n for n, length in pairs])


def _adaptive_windows(x: Tensor, dim: int, count: int) -> tuple[Tensor, Tensor | None]:
    """The `count` windows along `dim`, each in a new last dim, and a mask of their true elements.

    All are padded to one length by repeating their last element. The mask is None if none needs it.
    """
    length = x.shape[dim]
    if definitely(count == 0):
        return x.narrow(dim, 0, 0).unsqueeze(-1), None
    if definitely(length % count == 0):
        return x.unflatten(dim, (count, length // count)).movedim(dim + 1, -1), None
    window = arange(count).unsqueeze(1)
    places = window * length // count + arange(length // count + 2)
    last = ((window + 1) * length - 1) // count
    chosen = x.index_select(dim, places.minimum(last).flatten()).unflatten(dim, places.shape)
    inside = (places <= last).reshape(count, *[1] * (x.ndim - dim - 1), -1)
    return chosen.movedim(dim + 1, -1), inside


def _adaptive_avg_pool(rank: int, doc: str) -> RefFunction[..., Tensor]:
    op = f"adaptive_avg_pool{rank}d"

    def adaptive_avg_pool(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
        x, counts = widened(input), _output_size(op, rank, input, output_size)
        if all(definitely(count == 1) for count in counts):
            return cast(x.mean(tuple(range(-rank, 0)), True), input.dtype)
        for dim, count in enumerate(counts, x.ndim - rank):
            x, inside = _adaptive_windows(x, dim, count)
            x = x.mean(-1) if inside is None else where(inside, x, 0).sum(-1) / inside.sum(-1)
        return cast(x, input.dtype)

    return ref(saves={}, notes=ADAPTIVE + _SIZES)(named(op, adaptive_avg_pool, doc))


def _adaptive_max_pool(rank: int, doc: str) -> RefFunction[..., Any]:
    op = f"adaptive_max_pool{rank}d"

    def adaptive_max_pool(
        input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        counts = _output_size(op, rank, input, output_size)
        values, positions = input, flat_indices(input.shape[-rank:])
        for dim, count in enumerate(counts):
            values, _ = _adaptive_windows(values, input.ndim - rank + dim, count)
            positions, _ = _adaptive_windows(positions, dim, count)
        result, indices = select_maximum(values.flatten(-rank), positions.flatten(-rank))
        return (result, indices) if return_indices else result

    return ref(notes=ADAPTIVE + _SIZES + MAXIMA)(named(op, adaptive_max_pool, doc))


adaptive_avg_pool1d = _adaptive_avg_pool(
    1,
    """The mean of each of `output_size` windows over the last dim of `([N,] C, L)`.

    >>> adaptive_avg_pool1d(tensor([[1.0, 3.0, 7.0]]), 2)
    tensor([[2., 5.]])
    """,
)
adaptive_avg_pool2d = _adaptive_avg_pool(
    2,
    """The mean of each of `output_size` windows over the last two dims of `([N,] C, H, W)`.

    >>> adaptive_avg_pool2d(arange(10.0).view(1, 2, 5), (None, 2))
    tensor([[[1., 3.],
             [6., 8.]]])
    """,
)
adaptive_avg_pool3d = _adaptive_avg_pool(
    3,
    """The mean of each of `output_size` windows over the spatial dims of `([N,] C, D, H, W)`.

    >>> adaptive_avg_pool3d(arange(8.0).view(1, 2, 2, 2), (1, 1, 2))
    tensor([[[[3., 4.]]]])
    """,
)
adaptive_max_pool1d = _adaptive_max_pool(
    1,
    """The maximum of each of `output_size` windows over the last dim of `([N,] C, L)`.

    >>> adaptive_max_pool1d(tensor([[1.0, 7.0, 3.0]]), 2, return_indices=True)
    (tensor([[7., 7.]]), tensor([[1, 1]]))
    """,
)
adaptive_max_pool2d = _adaptive_max_pool(
    2,
    """The maximum of each of `output_size` windows over the last two dims of `([N,] C, H, W)`.

    >>> adaptive_max_pool2d(arange(10.0).view(1, 2, 5), (1, 2), return_indices=True)
    (tensor([[[7., 9.]]]), tensor([[[7, 9]]]))
    """,
)
adaptive_max_pool3d = _adaptive_max_pool(
    3,
    """The maximum of each of `output_size` windows over the spatial dims of `([N,] C, D, H, W)`.

    >>> adaptive_max_pool3d(arange(8.0).view(1, 2, 2, 2), (1, 1, 2))
    tensor([[[[6., 7.]]]])
    """,
)
