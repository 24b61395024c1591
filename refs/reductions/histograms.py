"""Histograms. None has a gradient."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import prims
from prims.dtypes import bool_, float32, float64, int64
from prims.layout import equal_shapes
from prims.symbolic import definitely, expect
from refs.core import (
    FLOATING,
    Number,
    Result,
    Tensor,
    cast,
    constant,
    is_tensor,
    ref,
    refuse_if,
    require_dtype,
    require_same_dtype,
    sizes,
    widened,
)
from refs.creation import linspace
from refs.elementwise import where
from refs.reductions.scaling import binary_scale
from refs.reductions.searching import searchsorted

__all__ = ["histc", "histogram", "histogramdd"]


class Histogram(NamedTuple):
    """The weight in each bin, and the edges of the bins."""

    hist: Tensor
    bin_edges: Tensor


class JointHistogram(NamedTuple):
    """The weight in each bin, and the edges of the bins along each dim."""

    hist: Tensor
    bin_edges: tuple[Tensor, ...]


def _count(op: str, bins: object) -> int:
    (count,) = sizes(op, [bins])
    if not expect(count > 0):
        raise RuntimeError(f"{op}: there must be at least one bin, got {count}.")
    return count


def _ends(op: str, x: Tensor, given: Sequence[Number] | None, margin: float) -> list[Tensor]:
    """The outer edges: those given, or the extremes of `x`. Equal ones move apart by `margin`."""
    if given is None and not definitely(x.shape[0] == 0):
        low, high = x.amin(), x.amax()
    else:
        low, high = (constant(end, x.dtype) for end in given or (0, 1))
    is_valid = low.isfinite() & high.isfinite() & (low <= high)
    refuse_if(~is_valid, "{}: the range, or else that of the data, must be finite and ascend.", op)
    spare = cast(low == high, x.dtype) * margin
    return [low - spare, high + spare]


def _totals(bins: Tensor, inside: Tensor, weights: Tensor | None, count: int) -> Tensor:
    """The sum of the weights, or the number of points, in each of `count` bins."""
    terms = cast(inside, int64) if weights is None else where(inside, weights, 0)
    return prims.scatter(terms.new_zeros(count), where(inside, bins, 0), terms, 0, "sum")


@ref(out="exact", method=True, jumps=True)
def histc(input: Tensor, bins: int = 100, min: Number = 0, max: Number = 0) -> Tensor:
    """How many elements fall in each of `bins` equal parts of `[min, max]`, in their own dtype.

    `x` is in bin `floor((x - min) * bins / (max - min))`, and `max` in the last. NaN and whatever
    is outside are not counted. If `min == max`, the extremes of the data take their place, and if
    those are equal too, each moves out by 1.

    >>> histc(tensor([0.0, 1.0, 1.5, 3.0, 9.0]), 3, 0, 3)
    tensor([1., 2., 1.])
    """
    require_dtype("histc", input.dtype, FLOATING)
    x, count = widened(prims.stop_gradient(input)).flatten(), _count("histc", bins)
    low, high = _ends("histc", x, None if min == max else (min, max), 1)
    scale = binary_scale(abs(low).maximum(abs(high)), ())
    inside, x, low, high = (x >= low) & (x <= high), x / scale, low / scale, high / scale
    place = ((x - low) * count / (high - low)).nan_to_num(count // 2).clamp(0, count)
    return cast(_totals(cast(place, int64).clamp(max=count - 1), inside, None, count), input.dtype)


def _edges(op: str, x: Tensor, bins: Tensor | int, ends: Sequence[float] | None) -> Tensor:
    if not is_tensor(bins):
        return linspace(*_ends(op, x, ends, 0.5), _count(op, bins) + 1, dtype=x.dtype)
    require_same_dtype(op, x, bins)
    if ends is not None:
        raise TypeError(f"{op}: a range goes with a count of bins, not with their edges.")
    if bins.ndim != 1 or not expect(bins.shape[0] > 1):
        raise RuntimeError(f"{op}: expected 2 or more edges in one dim, got shape {bins.shape}.")
    return bins


def _joint(
    op: str,
    points: Tensor,
    bins: Sequence[Tensor | int],
    ranges: Sequence[float] | None,
    weight: Tensor | None,
    density: bool,
) -> JointHistogram:
    """The histogram of the rows of `points`."""
    require_dtype(op, points.dtype, frozenset((float32, float64)))
    require_same_dtype(op, points, weight)
    rank = points.shape[1]
    if not expect(len(bins) == rank) or (ranges is not None and len(ranges) != 2 * len(bins)):
        raise RuntimeError(
            f"{op}: points of {rank} coordinates need {rank} entries in bins and {2 * rank} in a "
            f"range, got {len(bins)} and {ranges}."
        )
    flat = points.new_zeros(points.shape[:1], dtype=int64)
    inside = flat.new_ones(flat.shape, dtype=bool_)
    volumes, edges = points.new_ones(()), []
    for dim, own in enumerate(bins):
        x = prims.stop_gradient(points)[:, dim]
        edges.append(edge := _edges(op, x, own, ranges and ranges[2 * dim : 2 * dim + 2]))
        flat = flat * (edge.shape[0] - 1) + searchsorted(edge[1:-1], x, right=True)
        inside, volumes = (
            inside & (x >= edge[0]) & (x <= edge[-1]),
            volumes[..., None] * prims.stop_gradient(edge).diff(),
        )
    weights = None if weight is None else prims.stop_gradient(weight).flatten()
    hist = _totals(flat, inside, weights, math.prod(volumes.shape)).reshape(volumes.shape)
    hist = cast(hist, points.dtype)
    return JointHistogram(hist / hist.sum() / volumes if density else hist, tuple(edges))


@ref(out="exact", method=True, jumps=True)
def histogram(
    input: Tensor,
    bins: Tensor | int = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """The count, or the total `weight`, of the elements in each bin; and the edges of the bins.

    `bins` holds the ascending edges, or is the number of equal bins in `range`. That is by default
    the extremes of the data, or `(0, 1)` if there is none; equal ends each move out by 0.5. A bin
    has its left edge, and the last one its right edge too. NaN and whatever is outside are not
    counted. `density` divides each bin by the total and by its width.

    >>> histogram(tensor([0.0, 1.0, 1.5, 3.0]), 3)
    Histogram(hist=tensor([1., 2., 1.]), bin_edges=tensor([0., 1., 2., 3.]))
    """
    if weight is not None and not expect(weight.numel() == input.numel()):
        raise RuntimeError(f"histogram: weight {weight.shape} must match the input {input.shape}.")
    hist, (edges,) = _joint("histogram", input.flatten()[:, None], [bins], range, weight, density)
    return Histogram(hist, prims.stop_gradient(edges))


@ref(result=Result.VIEW, jumps=True)
def histogramdd(
    input: Tensor,
    bins: Sequence[Tensor] | Sequence[int] | int,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> JointHistogram:
    """The `histogram` of the points `(*, D)`, with a dim for each of their `D` coordinates.

    `bins` is one count, or a list of `D` counts or tensors of edges. `range` has the two ends of
    each dim in turn, `weight` has the shape `(*)`, and `density` divides by a bin's volume. Edges
    that are given are returned as they are.

    >>> histogramdd(tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 1.0]]), 2).hist
    tensor([[1., 1.],
            [0., 1.]])
    """
    if input.ndim < 2:
        raise RuntimeError(f"histogramdd: expected points of shape (*, D), got {input.shape}.")
    if weight is not None and not equal_shapes(weight.shape or (1,), input.shape[:-1]):
        raise RuntimeError(f"histogramdd: weight must be {input.shape[:-1]}, got {weight.shape}.")
    each = bins if isinstance(bins, Sequence) else [bins] * int(input.shape[-1])
    return _joint("histogramdd", input.flatten(0, -2), each, range, weight, density)
