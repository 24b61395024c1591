"""Pooling: the mean or the maximum of windows that slide, or that adapt to an output size."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import prims
from prims.dtypes import int64, limits
from prims.symbolic import definitely, expect, sym_max, sym_min
from refs.core import (
    FLOATING,
    INTEGER,
    NEVER,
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
from refs.nn.functional.windows import (
    PerDim,
    Window,
    geometry,
    padded,
    require_channels,
    window_counts,
)

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "max_pool1d", "max_pool2d", "max_pool3d",
]  # fmt: skip

#: The longest window whose maximum is found by comparing its elements in turn.
_MOST_COMPARED = 8

_ADAPTIVE = """
Along a dim of `n` elements with `m` results, window `i` runs from `floor(i * n / m)` up to
`ceil((i + 1) * n / m)`, so windows may overlap. A size of None keeps that dim.
"""


def pool_windows(
    op: str,
    rank: int,
    input: Tensor,
    kernel_size: PerDim,
    stride: PerDim | None,
    padding: PerDim,
    dilation: PerDim,
    ceil_mode: bool,
) -> list[Window]:
    """The windows of a pooling op. `ceil_mode` pads the far ends to fit a last, partial one."""
    stride = kernel_size if stride is None or not sizes(op, stride) else stride
    windows = geometry(op, rank, kernel_size, stride, padding, dilation)
    require_channels(op, input, rank)
    if not all(expect(w.low <= w.size // 2) for w in windows):
        raise RuntimeError(f"{op}: padding {padding} is more than half the kernel, {kernel_size}.")
    lengths = input.shape[-rank:]
    if ceil_mode:
        windows = list(map(_rounded_up, windows, lengths))
    window_counts(op, windows, lengths)
    return windows


def _rounded_up(w: Window, length: int) -> Window:
    """`w` with room for one more window, if that would start before the end of the data."""
    room = w._replace(high=w.high + w.stride - 1).count(length)
    count = sym_min(room, (w.low + length - 1) // w.stride + 1)
    return w._replace(high=sym_max(w.high, (count - 1) * w.stride + w.span - w.low - length))


def _divisors(windows: Sequence[Window], lengths: Shape, count_include_pad: bool) -> Tensor | int:
    """How many elements each window averages. What `ceil_mode` adds never counts."""
    divisors: Tensor | int = 1
    for behind, (w, length) in enumerate(zip(reversed(windows), reversed(lengths), strict=True)):
        first, last = (-w.low, length + w.low) if count_include_pad else (0, length)
        starts = (arange(w.count(length)) * w.stride - w.low).reshape(-1, *[1] * behind)
        divisors = divisors * ((starts + w.size).clamp(max=last) - starts.clamp(min=first))
    return divisors


def _average(
    rank: int,
    input: Tensor,
    kernel_size: PerDim,
    stride: PerDim | None,
    padding: PerDim,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor: int | None,
) -> Tensor:
    op = f"avg_pool{rank}d"
    require_dtype(op, input.dtype, FLOATING | {int64})
    windows = pool_windows(op, rank, input, kernel_size, stride, padding, 1, ceil_mode)
    if divisor == 0:
        raise RuntimeError(f"{op}: divisor_override cannot be 0. Pass None for the window's size.")
    if rank == 3 and not all(
        expect(w.size <= n) for w, n in zip(windows, input.shape[-3:], strict=True)
    ):
        raise RuntimeError(f"{op}: the kernel, {kernel_size}, does not fit in shape {input.shape}.")
    total = padded(widened(input), windows)
    for dim, w in enumerate(windows, -rank):
        total = w.along(total, dim).sum(-1)
    divisors = divisor or _divisors(windows, input.shape[-rank:], count_include_pad)
    rounding = "trunc" if input.dtype in INTEGER else None
    return cast(total.div(divisors, rounding_mode=rounding), input.dtype)


@ref()
def avg_pool1d(
    input: Tensor,
    kernel_size: PerDim,
    stride: PerDim | None = None,
    padding: PerDim = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of `([N,] C, L)`. `stride` defaults to the kernel size."""
    return _average(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def _avg_pool(rank: int) -> RefFunction[..., Tensor]:
    def avg_pool(
        input: Tensor,
        kernel_size: PerDim,
        stride: PerDim | None = None,
        padding: PerDim = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window of `([N,] C, *spatial)`, or its sum over `divisor_override`.

        `stride` defaults to the kernel size, and `ceil_mode` keeps a last, partial window.
        """
        options = ceil_mode, count_include_pad, divisor_override
        return _average(rank, input, kernel_size, stride, padding, *options)

    return ref(out="exact")(named(f"avg_pool{rank}d", avg_pool))


def _greater(first: Tensor, second: Tensor) -> Tensor:
    """The maximum, whose gradient goes whole to the first of equals."""
    return where((second > first) | second.isnan(), second, first)


def select_maximum(values: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The first greatest or the last NaN along the last dim, and its position; -1 marks padding."""
    size, data = values.shape[-1], prims.stop_gradient(values)
    is_greatest = (data == data.amax(-1, True)) & (positions >= 0)
    first = where(is_greatest, arange(size), size - 1).amin(-1, True)
    last_nan = where(data.isnan(), arange(size), -1).amax(-1, True)
    chosen = where(last_nan >= 0, last_nan, first)
    positions = positions.expand(values.shape)
    return values.gather(-1, chosen).squeeze(-1), positions.gather(-1, chosen).squeeze(-1)


def _positions(lengths: Shape) -> Tensor:
    """The index of each element within one channel."""
    return arange(math.prod(lengths)).reshape(lengths)


def _max_pool(rank: int) -> RefFunction[..., Any]:
    op = f"max_pool{rank}d"

    def max_pool(
        input: Tensor,
        kernel_size: PerDim,
        stride: PerDim | None = None,
        padding: PerDim = 0,
        dilation: PerDim = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """The maximum of each window of `([N,] C, *spatial)`, and perhaps its index in the channel.

        `stride` defaults to the kernel size, and `ceil_mode` keeps a last, partial window. The
        first of equal elements is the maximum, and alone gets the gradient. NaN propagates.
        """
        require_dtype(op, input.dtype, FLOATING | INTEGER)
        windows = pool_windows(op, rank, input, kernel_size, stride, padding, dilation, ceil_mode)
        lowest = -math.inf if input.dtype in FLOATING else limits(input.dtype)[0]
        small = all(definitely(w.size <= _MOST_COMPARED) for w in windows)
        # The maximum of a window is that of the maxima of its rows.
        from_last = list(enumerate(windows, -rank))[::-1]
        if return_indices or not small:
            result = padded(input, windows, lowest)
            indices = padded(_positions(input.shape[-rank:]), windows, -1)
            for dim, w in from_last:
                result, indices = select_maximum(w.along(result, dim), w.along(indices, dim))
        if small:
            # Far quicker, and a graph that does not use the indices can then drop them.
            result = padded(input, windows, lowest)
            for dim, w in from_last:
                result = functools.reduce(_greater, w.along(result, dim).unbind(-1))
        return (result, indices) if return_indices else result

    return ref(rounding=NEVER)(named(op, max_pool))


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
    """`count` windows that cover `dim`, each along a new last dim, and which of their places count.

    Window `i` runs from `floor(i * length / count)` to `ceil((i + 1) * length / count)`. A short
    one repeats its last element; if none is short, there is no mask.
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


def _adaptive_avg_pool(rank: int) -> RefFunction[..., Tensor]:
    op = f"adaptive_avg_pool{rank}d"

    def adaptive_avg_pool(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
        """The mean of each of `output_size` windows over the spatial dims of `([N,] C, *spatial)`.

        >>> adaptive_avg_pool2d(arange(5.0).view(1, 1, 5), (1, 2))
        tensor([[[1., 3.]]])
        """
        x, counts = widened(input), _output_size(op, rank, input, output_size)
        if all(definitely(count == 1) for count in counts):
            return cast(x.mean(tuple(range(-rank, 0)), True), input.dtype)
        for dim, count in enumerate(counts, x.ndim - rank):
            x, inside = _adaptive_windows(x, dim, count)
            x = x.mean(-1) if inside is None else where(inside, x, 0).sum(-1) / inside.sum(-1)
        return cast(x, input.dtype)

    return ref(saves={}, notes=_ADAPTIVE)(named(op, adaptive_avg_pool))


def _adaptive_max_pool(rank: int) -> RefFunction[..., Any]:
    op = f"adaptive_max_pool{rank}d"

    def adaptive_max_pool(
        input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
    ) -> Tensor | tuple[Tensor, Tensor]:
        """The maxima of the windows of adaptive average pooling, and perhaps their indices."""
        counts = _output_size(op, rank, input, output_size)
        values, positions = input, _positions(input.shape[-rank:])
        for dim, count in enumerate(counts):
            values, _ = _adaptive_windows(values, input.ndim - rank + dim, count)
            positions, _ = _adaptive_windows(positions, dim, count)
        result, indices = select_maximum(values.flatten(-rank), positions.flatten(-rank))
        return (result, indices) if return_indices else result

    return ref()(named(op, adaptive_max_pool))


avg_pool2d, avg_pool3d = map(_avg_pool, (2, 3))
max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, (1, 2, 3))
