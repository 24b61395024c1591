"""Sliding windows: the geometry that convolution and pooling share, and `unfold` and `fold`."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import prims
from prims.symbolic import definitely, expect
from refs.core import (
    BOOL,
    INEXACT,
    NEVER,
    Number,
    Shape,
    Tensor,
    cast,
    ref,
    require_dtype,
    sizes,
    widened,
)
from refs.shapes import constant_pad_nd

__all__ = ["fold", "unfold"]

#: One int for all spatial dimensions, or one for each.
PerDim: TypeAlias = int | Sequence[int]

SLIDING = """
Along each spatial dim, element `k` of window `i` lies at `i * stride + k * dilation - padding`. A
dim of `n` elements has `floor((n + 2 * padding - dilation * (kernel_size - 1) - 1) / stride) + 1`
windows, and must have at least one. Each of these arguments is one int for all the spatial dims, or
a sequence with an int for each.
"""


class Window(NamedTuple):
    """How a window slides along one dimension, which is padded by `low` and `high`."""

    size: int
    stride: int
    dilation: int
    low: int
    high: int

    @property
    def span(self) -> int:
        """The distance that it covers, gaps included."""
        return self.dilation * (self.size - 1) + 1

    def count(self, length: int) -> int:
        """How many windows fit in a dimension of `length`."""
        return (self.low + length + self.high - self.span) // self.stride + 1

    def along(self, x: Tensor, dim: int) -> Tensor:
        """A view of its places along `dim` of the padded `x`, each in a new last dim."""
        return prims.unfold(x, dim % x.ndim, self.size, self.stride, self.dilation)


def per_dim(op: str, name: str, given: PerDim, rank: int, least: int) -> Shape:
    """The argument `name` as `rank` ints, none of them below `least`."""
    found = sizes(op, given)
    if len(found) not in (1, rank):
        raise RuntimeError(f"{op}: {name} must be one int, or {rank} of them, got {given}.")
    if not all(expect(n >= least) for n in found):
        raise RuntimeError(f"{op}: {name} must be at least {least}, got {given}.")
    return found if len(found) == rank else found * rank


def geometry(
    op: str, rank: int, kernel_size: PerDim, stride: PerDim, padding: PerDim, dilation: PerDim
) -> list[Window]:
    """The Window of each spatial dimension, from PyTorch's arguments."""
    pads = per_dim(op, "padding", padding, rank, 0)
    kernel = per_dim(op, "the kernel size", kernel_size, rank, 1)
    strides = per_dim(op, "stride", stride, rank, 1)
    return list(
        map(Window, kernel, strides, per_dim(op, "dilation", dilation, rank, 1), pads, pads)
    )


def window_counts(op: str, windows: Sequence[Window], lengths: Shape) -> Shape:
    """How many windows fit along each dimension, which must be at least one."""
    counts = tuple(window.count(n) for window, n in zip(windows, lengths, strict=True))
    if not all(expect(count > 0) for count in counts):
        raise RuntimeError(
            f"{op}: a window that spans {tuple(w.span for w in windows)} does not fit in the size "
            f"{lengths}, even with its padding. Use a smaller kernel or more padding."
        )
    return counts


def require_channels(op: str, input: Tensor, rank: int) -> None:
    """Refuse all but `(C, *spatial)` and `(N, C, *spatial)`, in which only `N` may be 0."""
    if input.ndim not in (rank + 1, rank + 2) or not all(
        expect(n > 0) for n in input.shape[-rank - 1 :]
    ):
        raise RuntimeError(
            f"{op}: expected a {rank + 1}-d input or a batch of them, with no size of 0 but the "
            f"batch's, got shape {input.shape}."
        )


def padded(x: Tensor, windows: Sequence[Window], fill: Number = 0) -> Tensor:
    """`x` with the padding that `windows` ask for around its last dimensions."""
    if all(definitely(w.low == 0) and definitely(w.high == 0) for w in windows):
        return x
    return constant_pad_nd(x, [n for w in reversed(windows) for n in (w.low, w.high)], fill)


def slide(x: Tensor, windows: Sequence[Window]) -> Tensor:
    """The windows of `(..., *spatial)`, as `(..., *places, *kernel)`. Only padding copies."""
    x = padded(x, windows)
    for dim, window in enumerate(windows, x.ndim - len(windows)):
        x = window.along(x, dim)
    return x


def overlap_add(x: Tensor, windows: Sequence[Window], lengths: Shape) -> Tensor:
    """The transpose of `slide`: windows added up at their places in spatial sizes of `lengths`."""
    lead = x.ndim - 2 * len(windows)
    for dim, (window, length) in list(enumerate(zip(windows, lengths, strict=True), lead))[::-1]:
        x = prims.fold(x, dim, window.low + length + window.high, window.stride, window.dilation)
        x = x.narrow(dim, window.low, length)
    return x


def swap_places_and_kernel(x: Tensor, rank: int) -> Tensor:
    """`(..., *places, *kernel)` as `(..., *kernel, *places)`, or the reverse."""
    dims = list(range(x.ndim))
    return x.permute(dims[: -2 * rank] + dims[-rank:] + dims[-2 * rank : -rank])


@ref(rounding=NEVER, notes=SLIDING)
def unfold(
    input: Tensor,
    kernel_size: PerDim,
    dilation: PerDim = 1,
    padding: PerDim = 0,
    stride: PerDim = 1,
) -> Tensor:
    """Each window of `([N,] C, H, W)` as one column of `([N,] C * kH * kW, windows)`: im2col.

    A column holds its window in the order of channel, row and column, and the windows follow one
    another in row-major order. The padding is zeros. The input is floating, complex or bool.

    >>> unfold(arange(6.0).view(1, 2, 3), 2)
    tensor([[0., 1.],
            [1., 2.],
            [3., 4.],
            [4., 5.]])
    """
    require_dtype("unfold", input.dtype, INEXACT | BOOL)
    require_channels("unfold", input, 2)
    windows = geometry("unfold", 2, kernel_size, stride, padding, dilation)
    *batch, channels, height, width = input.shape
    count = math.prod(window_counts("unfold", windows, (height, width)))
    columns = swap_places_and_kernel(slide(input, windows), 2)
    return columns.reshape(*batch, channels * math.prod(w.size for w in windows), count)


@ref(notes=SLIDING)
def fold(
    input: Tensor,
    output_size: PerDim,
    kernel_size: PerDim,
    dilation: PerDim = 1,
    padding: PerDim = 0,
    stride: PerDim = 1,
) -> Tensor:
    """The transpose of `unfold`: each column is added at its window's place in an image (col2im).

    `input` is `([N,] C * kH * kW, windows)`, and the result is `([N,] C, *output_size)`. An element
    that no window covers is 0, and what falls on the padding is dropped. The input is floating,
    complex or bool, and the sum of bools is their logical or.

    >>> fold(ones(4, 2), (2, 3), 2)
    tensor([[[1., 2., 1.],
             [1., 2., 1.]]])
    """
    require_dtype("fold", input.dtype, INEXACT | BOOL)
    require_channels("fold", input, 1)
    windows = geometry("fold", 2, kernel_size, stride, padding, dilation)
    lengths = per_dim("fold", "output_size", output_size, 2, 0)
    kernel, places = [w.size for w in windows], window_counts("fold", windows, lengths)
    *batch, rows, count = input.shape
    if not (expect(rows % math.prod(kernel) == 0) and expect(count == math.prod(places))):
        raise RuntimeError(
            f"fold: expected a multiple of {math.prod(kernel)} rows and {math.prod(places)} "
            f"columns, one for each window, got shape {input.shape}."
        )
    columns = widened(input).reshape(*batch, rows // math.prod(kernel), *kernel, *places)
    return cast(overlap_add(swap_places_and_kernel(columns, 2), windows, lengths), input.dtype)
