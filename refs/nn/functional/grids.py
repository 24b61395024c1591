"""Sampling an image at the points of a grid."""

import functools
import itertools
import math
import operator

import prims
from prims.dtypes import int64
from prims.symbolic import expect, sym_max
from refs.core import FLOATING, Tensor, cast, ref, require_dtype, require_same_dtype, widened
from refs.elementwise import where
from refs.nn.functional.filters import cubic

__all__ = ["grid_sample"]


def _brought_inside(x: Tensor, length: int, padding_mode: str, align_corners: bool) -> Tensor:
    """Coordinates, in pixels, moved to where the padding takes its values from."""
    if padding_mode == "zeros":
        return x
    if padding_mode == "reflection":
        edge, span = (0, sym_max(length - 1, 1)) if align_corners else (-0.5, length)
        offset = (x - edge).abs().fmod(2 * span)
        x = edge + where(offset < span, offset, 2 * span - offset)
    # Unlike clamp, this has no slope on the border itself, and takes NaN to the first pixel.
    return where(x > 0, where(x < length - 1, x, length - 1), 0)


def _taps(
    point: Tensor, length: int, mode: str, padding_mode: str, align_corners: bool
) -> list[tuple[Tensor, Tensor | int]]:
    """The pixels along one dimension that each point draws on, with their weights."""
    inside = functools.partial(
        _brought_inside, length=length, padding_mode=padding_mode, align_corners=align_corners
    )
    x = (point + 1) / 2 * (length - 1) if align_corners else ((point + 1) * length - 1) / 2
    if mode == "nearest":
        return [(inside(x).round(), 1)]
    x = x if mode == "bicubic" else inside(x)
    before = prims.stop_gradient(x).floor()
    t = x - before
    if mode == "bilinear":
        return [(before, 1 - t), (before + 1, t)]
    distances = {-1: 1 + t, 0: t, 1: 1 - t, 2: 2 - t}
    return [(inside(before + offset), cubic(d)) for offset, d in distances.items()]


def _pixels(image: Tensor, coordinates: tuple[Tensor, ...]) -> Tensor:
    """`(N, C, *spatial)` at whole coordinates of shape `(N, 1, points)`; 0 outside it."""
    index: Tensor | int = 0
    within = []
    for x, length in zip(coordinates, image.shape[2:], strict=True):
        within.append((x >= 0) & (x < length))
        index = cast(where(within[-1], x, 0), int64) + index * length
    values = image.flatten(2).gather(2, index.expand(-1, image.shape[1], -1))  # type: ignore[union-attr]
    return where(functools.reduce(operator.and_, within), values, 0)


def _check_arguments(input: Tensor, grid: Tensor, mode: str) -> None:
    require_dtype("grid_sample", input.dtype, FLOATING)
    require_same_dtype("grid_sample", input, grid)
    if not (
        input.ndim == grid.ndim in (4, 5)
        and grid.shape[-1] == input.ndim - 2
        and expect(input.shape[0] == grid.shape[0])
        and all(expect(n > 0) for n in input.shape[2:])
    ):
        raise RuntimeError(
            "grid_sample: expected shapes (N, C, H, W) and (N, h, w, 2), or (N, C, D, H, W) and "
            f"(N, d, h, w, 3), with an image that is not empty, got {input.shape} and {grid.shape}."
        )
    if mode == "bicubic" and input.ndim == 5:
        raise RuntimeError("grid_sample: mode 'bicubic' takes only a 4-d input. Use 'bilinear'.")


@ref(
    modes={
        "mode": ("bilinear", "nearest", "bicubic"),
        "padding_mode": ("zeros", "border", "reflection"),
    }
)
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """`input` interpolated at each point `(x, y[, z])` of `grid`, with `x` along the last dim.

    `(N, C, H, W)` and a grid of `(N, h, w, 2)` give `(N, C, h, w)`. `(N, C, D, H, W)` and
    `(N, d, h, w, 3)` give `(N, C, d, h, w)`. Both have one floating dtype. Along a dim of `n`
    pixels, the coordinate `g` lies at pixel `((g + 1) * n - 1) / 2`, so -1 and 1 are the image's
    outer edges. With `align_corners` it lies at `(g + 1) * (n - 1) / 2`, so they are the centres of
    the outer pixels.

    'nearest' takes the nearest pixel, and the even one at a tie. 'bilinear' weighs the two pixels
    on either side along each dim by 1 less their distance. 'bicubic', which is only for images,
    weighs four along each dim by the cubic of `interpolate`, with `a = -0.75`.

    With the padding 'zeros', a pixel outside the image is 0. 'border' clamps the position to
    `[0, n - 1]`. 'reflection' mirrors it about the coordinates -1 and 1 until it lies between them,
    and then clamps it. 'bicubic' does either to the index of each of its pixels instead. A NaN
    position gives NaN in 'bicubic'. In the other modes it is clamped to 0, or with 'zeros' it gives
    NaN in 'bilinear' and 0 in 'nearest'.

    >>> image, points = tensor([[[[2.0, 6.0]]]]), tensor([[[[0.0, 0.0], [1.0, 0.0]]]])
    >>> grid_sample(image, points, align_corners=False)
    tensor([[[[4., 3.]]]])
    >>> grid_sample(image, points, padding_mode="border", align_corners=False)
    tensor([[[[4., 6.]]]])
    """
    _check_arguments(input, grid, mode)
    image, points = widened(input), widened(grid).flatten(1, -2).unsqueeze(1).unbind(-1)
    taps = [
        _taps(point, length, mode, padding_mode, bool(align_corners))
        for point, length in zip(reversed(points), input.shape[2:], strict=True)
    ]
    corners = (zip(*corner, strict=True) for corner in itertools.product(*taps))
    terms = (_pixels(image, places) * math.prod(weights) for places, weights in corners)
    total = functools.reduce(operator.add, terms)
    return cast(total.reshape(*input.shape[:2], *grid.shape[1:-1]), input.dtype)
