"""Pooling: the mean or the maximum of each window that slides over the spatial dims."""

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
    SLIDING,
    PerDim,
    Window,
    geometry,
    padded,
    require_channels,
    window_counts,
)

__all__ = ["avg_pool1d", "avg_pool2d", "avg_pool3d", "max_pool1d", "max_pool2d", "max_pool3d"]

#: The longest window whose maximum is found by comparing its elements in turn.
_MOST_COMPARED = 8

_POOLING = """
`stride` defaults to `kernel_size`, and `padding` is at most half of that. `ceil_mode` rounds the
number of windows up instead, so the last may overhang the padding, but it adds no window that would
start after the input's last element. Only the batch may be empty.
"""

_AVERAGE = """
The dilation is 1 and the padding is zeros. A window's sum is divided by the number of its elements
that lie in the input or, if `count_include_pad`, in the padding. What overhangs the padding never
counts. The input is floating, or int64, for which the quotient is truncated toward zero.
"""

MAXIMA = """
With `return_indices`, a second result holds the int64 index of each maximum among the flattened
spatial dims of its channel. Of equal elements, the first in row-major order is the maximum. NaN is
greater than any number, and of several the last is taken. Only that element gets the gradient.
"""

_IGNORED_PADDING = """
The padding is never the maximum. If dilation leaves a window nothing but padding, its result is
`-inf`, or the least integer, and its index is -1. The input is floating or integer.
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


@ref(notes=SLIDING + _POOLING + _AVERAGE)
def avg_pool1d(
    input: Tensor,
    kernel_size: PerDim,
    stride: PerDim | None = None,
    padding: PerDim = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of `([N,] C, L)`.

    >>> avg_pool1d(tensor([[2.0, 4.0, 6.0]]), 2, padding=1)
    tensor([[1., 5.]])
    >>> avg_pool1d(tensor([[2.0, 4.0, 6.0]]), 2, padding=1, count_include_pad=False)
    tensor([[2., 5.]])
    """
    return _average(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def _avg_pool(rank: int, doc: str) -> RefFunction[..., Tensor]:
    def avg_pool(
        input: Tensor,
        kernel_size: PerDim,
        stride: PerDim | None = None,
        padding: PerDim = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        options = ceil_mode, count_include_pad, divisor_override
        return _average(rank, input, kernel_size, stride, padding, *options)

    notes = SLIDING + _POOLING + _AVERAGE
    return ref(out="exact", notes=notes)(named(f"avg_pool{rank}d", avg_pool, doc))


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


def flat_indices(lengths: Shape) -> Tensor:
    """The index of each element within one channel."""
    return arange(math.prod(lengths)).reshape(lengths)


def _max_pool(rank: int, doc: str) -> RefFunction[..., Any]:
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
        require_dtype(op, input.dtype, FLOATING | INTEGER)
        windows = pool_windows(op, rank, input, kernel_size, stride, padding, dilation, ceil_mode)
        lowest = -math.inf if input.dtype in FLOATING else limits(input.dtype)[0]
        small = all(definitely(w.size <= _MOST_COMPARED) for w in windows)
        # The maximum of a window is that of the maxima of its rows.
        from_last = list(enumerate(windows, -rank))[::-1]
        if return_indices or not small:
            result = padded(input, windows, lowest)
            indices = padded(flat_indices(input.shape[-rank:]), windows, -1)
            for dim, w in from_last:
                result, indices = select_maximum(w.along(result, dim), w.along(indices, dim))
        if small:
            # Comparing in turn is far quicker. It also makes the values independent of the
            # indices, so a graph that does not use those can drop them.
            result = padded(input, windows, lowest)
            for dim, w in from_last:
                result = functools.reduce(_greater, w.along(result, dim).unbind(-1))
        return (result, indices) if return_indices else result

    notes = SLIDING + _POOLING + _IGNORED_PADDING + MAXIMA
    return ref(rounding=NEVER, notes=notes)(named(op, max_pool, doc))


avg_pool2d = _avg_pool(
    2,
    """The mean of each window of `([N,] C, H, W)`, or its sum over `divisor_override`.

    >>> avg_pool2d(arange(6.0).view(1, 2, 3), 2, ceil_mode=True)
    tensor([[[2.0000, 3.5000]]])
    """,
)
avg_pool3d = _avg_pool(
    3,
    """The mean of each window of `([N,] C, D, H, W)`, or its sum over `divisor_override`.

    The kernel must fit in the input even without the padding.

    >>> avg_pool3d(ones(1, 2, 2, 4), 2, divisor_override=4)
    tensor([[[[2., 2.]]]])
    """,
)
max_pool1d = _max_pool(
    1,
    """The maximum of each window of `([N,] C, L)`.

    >>> max_pool1d(tensor([[3.0, 3.0, 1.0, nan, 2.0]]), 2, ceil_mode=True, return_indices=True)
    (tensor([[3., nan, 2.]]), tensor([[0, 3, 4]]))
    """,
)
max_pool2d = _max_pool(
    2,
    """The maximum of each window of `([N,] C, H, W)`.

    >>> max_pool2d(tensor([[[1.0, 2.0, 6.0], [5.0, 3.0, 4.0]]]), 2, 1, return_indices=True)
    (tensor([[[5., 6.]]]), tensor([[[3, 2]]]))
    """,
)
max_pool3d = _max_pool(
    3,
    """The maximum of each window of `([N,] C, D, H, W)`.

    >>> max_pool3d(arange(16.0).view(1, 2, 2, 4), 2)
    tensor([[[[13., 15.]]]])
    """,
)
