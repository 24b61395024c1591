"""Layers of older vision networks, and the grid of a spatial transformer."""

import math
from collections.abc import Sequence

from prims.dtypes import int64
from prims.symbolic import definitely, expect, sym_max
from refs.core import (
    FLOATING,
    Result,
    Tensor,
    cast,
    inplace,
    ref,
    require_dtype,
    sizes,
    widened,
)
from refs.core.orders import keeping_channels_last, like_input
from refs.creation import arange
from refs.elementwise import where
from refs.nn.functional.interpolation import interpolate
from refs.nn.functional.pooling import avg_pool2d
from refs.nn.functional.rectifiers import leaky_relu
from refs.sampling import draws
from refs.shapes import constant_pad_nd

__all__ = [
    "affine_grid", "local_response_norm", "rrelu", "rrelu_", "upsample_bilinear",
    "upsample_nearest",
]  # fmt: skip


@ref()
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that holds `theta @ (x, y[, z], 1)` for each pixel of `size`.

    `size` is `(N, C, [D,] H, W)`, and `theta` is `(N, 2, 3)` or `(N, 3, 4)`. Pixel `i` of `n` lies
    at `(2 i + 1 - n) / n`, or with `align_corners` at `(2 i + 1 - n) / (n - 1)`; a lone one at 0.

    >>> affine_grid(tensor([[[2.0, 0.0, 1.0], [0.0, 1.0, 5.0]]]), (1, 1, 1, 2), False)
    tensor([[[[0., 5.],
              [2., 5.]]]])
    """
    shape = sizes("affine_grid", size)
    rank = len(shape) - 2
    if rank not in (2, 3):
        raise NotImplementedError(f"affine_grid: size must be 4 or 5 ints, got {shape}.")
    is_valid = theta.dtype in FLOATING and theta.shape[1:] == (rank, rank + 1)
    if not (is_valid and all(expect(n > 0) for n in shape)):
        raise ValueError(
            f"affine_grid: expected sizes above 0 and a floating theta of (N, {rank}, {rank + 1}), "
            f"got {shape} and {theta.dtype} of {theta.shape}."
        )
    if not expect(theta.shape[0] == shape[0]):
        raise RuntimeError(f"affine_grid: expected {shape[0]} matrices, got {theta.shape[0]}.")
    *columns, grid = widened(theta).reshape(shape[0], *[1] * rank, rank, rank + 1).unbind(-1)
    for behind, (column, n) in enumerate(zip(columns, shape[:1:-1], strict=True), 1):
        places = cast(2 * arange(n) + (1 - n), grid.dtype)
        places = places / (sym_max(n - 1, 1) if align_corners else n)
        grid = grid + column * places.reshape(n, *[1] * behind)
    return cast(grid, theta.dtype)


@ref(result=Result.VIEW, order=like_input)
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """`x / (k + alpha * mean(x ** 2)) ** beta`, with means over `size` channels of `(N, C, ...)`.

    Those of channel `c` start at `c - size // 2`, and zeros stand for any beyond the ends.

    >>> local_response_norm(tensor([[[2.0], [2.0]]]), 2, alpha=1.0, beta=1.0, k=0.0).flatten()
    tensor([1.0000, 0.5000])
    """
    if input.ndim < 3:
        raise ValueError(f"local_response_norm: expected (N, C, L, ...), got shape {input.shape}.")
    if definitely(math.prod(input.shape) == 0):
        return input
    require_dtype("local_response_norm", input.dtype, FLOATING | {int64})
    x = widened(input)
    squares = constant_pad_nd((x * x).flatten(2), (0, 0, size // 2, (size - 1) // 2))
    means = avg_pool2d(squares, (size, 1), 1).reshape(x.shape)
    return cast(x / (k + alpha * means) ** beta, input.dtype if input.dtype in FLOATING else None)


def rrelu_slopes(input: Tensor, lower: float, upper: float) -> Tensor:
    """1 where `x > 0` or is NaN, and else a draw from `[lower, upper)`."""
    x = widened(input)
    return where(x <= 0, lower + (upper - lower) * draws.unit(x.shape, x.dtype, None), 1)


@ref(result=Result.STRIDED)
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """`x` where `x > 0`, else `x` times a slope of `(lower + upper) / 2`.

    In `training`, each element's slope is drawn uniformly from between the two.

    >>> rrelu(tensor([-4.0, 4.0]), 0.0, 0.5)
    tensor([-1.,  4.])
    """
    require_dtype("rrelu", input.dtype, FLOATING)
    if not (math.isfinite(lower) and lower <= upper < math.inf):
        raise RuntimeError(f"rrelu: expected finite bounds in order, got {lower} and {upper}.")
    if not training:
        return leaky_relu(input, (lower + upper) / 2)
    return cast(widened(input) * rrelu_slopes(input, lower, upper), input.dtype)


rrelu_ = inplace(rrelu)


@ref(order=keeping_channels_last(4, 5), saves={})
def upsample_nearest(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
) -> Tensor:
    """`interpolate` in the mode 'nearest': output `i` is the input at `floor(i / scale)`.

    >>> upsample_nearest(tensor([[[1.0, 2.0]]]), 3)
    tensor([[[1., 1., 2.]]])
    """
    return interpolate(input, size, scale_factor, "nearest")


@ref(order=keeping_channels_last(4), saves={})
def upsample_bilinear(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
) -> Tensor:
    """`interpolate` of `(N, C, H, W)` in the mode 'bilinear', with `align_corners`.

    >>> upsample_bilinear(tensor([[[[1.0, 3.0]]]]), (1, 3))
    tensor([[[[1., 2., 3.]]]])
    """
    return interpolate(input, size, scale_factor, "bilinear", True)
