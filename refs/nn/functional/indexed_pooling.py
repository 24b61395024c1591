"""Pooling by windows at pseudo-random places, and undoing a pooling by its indices."""

import math
from collections.abc import Sequence

import prims
from prims.dtypes import int64
from prims.layout import equal_shapes
from prims.symbolic import expect, sym_max
from refs.core import (
    FLOATING,
    NEVER,
    Shape,
    Tensor,
    cast,
    constant,
    ref,
    require_dtype,
    require_same_dtype,
    sizes,
)
from refs.core.declaration import RefFunction
from refs.core.namespaces import named
from refs.core.orders import keeping_channels_last
from refs.creation import arange
from refs.elementwise import where
from refs.nn.functional.pooling import MAXIMA, select_maximum
from refs.nn.functional.windows import PerDim, per_dim, require_channels
from refs.sampling import rand

__all__ = [
    "fractional_max_pool2d", "fractional_max_pool3d", "max_unpool1d", "max_unpool2d",
    "max_unpool3d",
]  # fmt: skip

_FRACTIONAL = """
Along a dim of `n` elements there are `m` windows of `k = kernel_size`, where `m` is `output_size`
or else `floor(n * output_ratio)`. With `a = (n - k) / (m - 1)`, window `i` starts at
`floor((i + u) * a) - floor(u * a)`, but the last at `n - k`. This is computed in the dtype of the
input, which is floating. Each channel of each example has its own `u` for each dim, which is drawn
from `[0, 1)` unless `_random_samples` gives it.
"""

_UNPOOLING = """
`indices` is int64 and has the shape of `input`, which is floating. An index counts along the
flattened spatial dims of the result, as those of max pooling do, and one out of range is an error.
Of several elements with the same index, the last is kept.

A dim of `m` elements grows to `(m - 1) * stride + kernel_size - 2 * padding`, or to an
`output_size` that differs from that by less than a stride. `stride` defaults to `kernel_size`.
"""


def _starts(sample: Tensor, length: int, kernel: int, count: int) -> Tensor:
    """Where each of `count` windows starts, along the last dim, which is 1 long in `sample`."""
    # The dtype of the samples is part of the definition: its rounding decides between two places.
    room, gaps = (constant(n, sample.dtype) for n in (length - kernel, sym_max(count - 1, 1)))
    step, window = room / gaps, arange(count)
    starts = cast((cast(window, sample.dtype) + sample) * step, int64) - cast(sample * step, int64)
    return where(window == count - 1, length - kernel, starts)


def _counts(
    op: str, lengths: Shape, size: PerDim | None, ratio: float | Sequence[float] | None
) -> Shape:
    if size is not None:
        return per_dim(op, "output_size", size, len(lengths), 0)
    ratios = ratio if isinstance(ratio, Sequence) else [ratio] * len(lengths)
    if ratio is None or len(ratios) != len(lengths):
        raise ValueError(f"{op}: pass output_size, or one output_ratio or {len(lengths)} of them.")
    return tuple(math.floor(n * (r or 0)) for n, r in zip(lengths, ratios, strict=True))


def _fractional_max_pool(rank: int, doc: str) -> RefFunction[..., Tensor | tuple[Tensor, Tensor]]:
    op = f"fractional_max_pool{rank}d"

    def fractional_max_pool(
        input: Tensor,
        kernel_size: PerDim,
        output_size: PerDim | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        require_dtype(op, input.dtype, FLOATING)
        require_channels(op, input, rank)
        lengths, kernel = input.shape[-rank:], per_dim(op, "kernel_size", kernel_size, rank, 1)
        counts = _counts(op, lengths, output_size, output_ratio)
        dims = list(zip(lengths, kernel, counts, strict=True))
        # In three dims PyTorch asks for one element to spare.
        if not all(expect(m + k - 1 + (rank == 3) <= n) for n, k, m in dims):
            raise RuntimeError(f"{op}: {counts} windows of {kernel} do not fit in {lengths}.")
        batch, channels = (1, *input.shape[:-rank])[-2:]
        samples = _random_samples
        if samples is None:
            samples = rand(batch, channels, rank, dtype=input.dtype)
        require_same_dtype(op, input, samples)
        if not (equal_shapes(samples.shape[1:], (channels, rank)) and samples.shape[0] >= batch):
            raise RuntimeError(
                f"{op}: _random_samples must have shape {(batch, channels, rank)}, got "
                f"{samples.shape}."
            )
        samples = prims.stop_gradient(samples[:batch].flip(2) if rank == 2 else samples[:batch])
        # The flat index of each element of each window, built up to (N, C, *counts, kernel).
        places = input.new_zeros(batch, channels, 1, dtype=int64)
        for dim, (n, k, m) in enumerate(dims):
            starts = _starts(samples[..., dim, None], n, k, m)
            along = starts.reshape(batch, channels, *[1] * dim, m, 1, 1) + arange(k)
            places = (places[..., None, :, None] * n + along).flatten(-2)
        rows = input.reshape(batch, channels, math.prod(lengths))
        found = select_maximum(rows.gather(2, places.flatten(2)).view_as(places), places)
        values, indices = (x.reshape(*input.shape[:-rank], *counts) for x in found)
        return (values, indices) if return_indices else values

    return ref(rounding=NEVER, notes=_FRACTIONAL + MAXIMA)(named(op, fractional_max_pool, doc))


def _unpooled_size(
    op: str, counts: Shape, window: Sequence[PerDim], output_size: Sequence[int] | None
) -> Shape:
    rank = len(counts)
    kernel, stride, padding = (
        sizes(op, x if isinstance(x, Sequence) else [x] * rank) for x in window
    )
    if not len(kernel) == len(stride) == len(padding) == rank:
        raise RuntimeError(f"{op}: kernel_size, stride and padding must each be {rank} ints.")
    dims = zip(counts, kernel, stride, padding, strict=True)
    least = tuple((m - 1) * s + k - 2 * p for m, k, s, p in dims)
    wanted = least if output_size is None else sizes(op, output_size)
    wanted = wanted[2:] if len(wanted) == rank + 2 else wanted
    is_near = len(wanted) == rank and all(
        expect(n >= 0) and (output_size is None or (expect(n - m < s) and expect(m - n < s)))
        for n, m, s in zip(wanted, least, stride, strict=True)
    )
    if not is_near:
        raise ValueError(
            f"{op}: the output must have {rank} sizes of 0 or more, less than a stride of {stride} "
            f"from {least}; got {wanted}."
        )
    if rank == 3 and min(stride) <= 0:
        raise RuntimeError(f"{op}: stride must be positive, got {stride}.")
    return wanted


def _max_unpool(rank: int, doc: str) -> RefFunction[..., Tensor]:
    op = f"max_unpool{rank}d"

    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: PerDim,
        stride: PerDim | None = None,
        padding: PerDim = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        require_dtype(op, input.dtype, FLOATING)
        window = kernel_size, kernel_size if stride is None else stride, padding
        require_channels(op, input, rank)
        lengths = _unpooled_size(op, input.shape[-rank:], window, output_size)
        require_dtype(op, indices.dtype, frozenset({int64}), "indices")
        if not equal_shapes(indices.shape, input.shape):
            raise RuntimeError(f"{op}: indices must have shape {input.shape}, got {indices.shape}.")
        zeros = input.new_zeros(*input.shape[:-rank], math.prod(lengths))
        return zeros.scatter(-1, indices.flatten(-rank), input.flatten(-rank)).unflatten(
            -1, lengths
        )

    order = keeping_channels_last(*[4] * (rank == 2))
    return ref(rounding=NEVER, order=order, notes=_UNPOOLING)(named(op, max_unpool, doc))


fractional_max_pool2d = _fractional_max_pool(
    2,
    """The maximum of each of some unevenly spaced windows of `([N,] C, H, W)`.

    `_random_samples` is `(N, C, 2)`, with the `u` of the width first. Each dim needs
    `m + k - 1 <= n`.

    >>> x, u = tensor([[[1.0, 5.0, 2.0, 3.0, 4.0]]]), zeros(1, 1, 2)
    >>> fractional_max_pool2d(x, (1, 2), (1, 3), _random_samples=u)
    tensor([[[5., 5., 4.]]])
    """,
)
fractional_max_pool3d = _fractional_max_pool(
    3,
    """The maximum of each of some unevenly spaced windows of `([N,] C, D, H, W)`.

    `_random_samples` is `(N, C, 3)`, with the `u` of the depth first. Each dim needs `m + k <= n`.

    >>> x, u = arange(20.0).view(1, 2, 2, 5), zeros(1, 1, 3)
    >>> fractional_max_pool3d(x, (1, 1, 2), (1, 1, 3), _random_samples=u)
    tensor([[[[16., 17., 19.]]]])
    """,
)
max_unpool1d = _max_unpool(
    1,
    """Zeros, with each element of `([N,] C, L)` at its index in the channel.

    >>> max_unpool1d(tensor([[5.0, 7.0]]), tensor([[1, 2]]), 2)
    tensor([[0., 5., 7., 0.]])
    """,
)
max_unpool2d = _max_unpool(
    2,
    """Zeros, with each element of `([N,] C, H, W)` at its index in the channel.

    >>> max_unpool2d(tensor([[[5.0, 7.0]]]), tensor([[[4, 3]]]), 2)
    tensor([[[0., 0., 0., 7.],
             [5., 0., 0., 0.]]])
    """,
)
max_unpool3d = _max_unpool(
    3,
    """Zeros, with each element of `([N,] C, D, H, W)` at its index in the channel.

    >>> max_unpool3d(tensor([[[[5.0]]]]), tensor([[[[2]]]]), (1, 2, 2))
    tensor([[[[0., 0.],
              [5., 0.]]]])
    """,
)
