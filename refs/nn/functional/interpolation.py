"""Resizing images, one spatial dimension at a time."""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import prims
from prims.dtypes import bool_, float32, int64, uint8
from prims.symbolic import definitely, expect, sym_max, sym_min, sym_not
from refs.core import (
    FLOATING,
    DType,
    Shape,
    Tensor,
    cast,
    constant,
    ref,
    require_dtype,
    sizes,
    widened,
)
from refs.core.orders import keeping_channels_last
from refs.creation import arange
from refs.elementwise import where
from refs.nn.functional import adaptive_pooling, filters
from refs.nn.functional.windows import require_channels

__all__ = ["interpolate"]


class _Filter(NamedTuple):
    """An interpolating mode: the spatial dimensions that it takes, its reach and its weights."""

    rank: int
    radius: int
    plain: Callable[[Tensor], Tensor] | None
    antialiased: Callable[[Tensor], Tensor] | None = None


_FILTERS = {
    "linear": _Filter(1, 1, filters.triangle),
    "bilinear": _Filter(2, 1, filters.triangle, filters.triangle),
    "trilinear": _Filter(3, 1, filters.triangle),
    "bicubic": _Filter(2, 2, filters.cubic, functools.partial(filters.cubic, a=-0.5)),
    "lanczos": _Filter(2, 3, None, filters.lanczos),
}
_UNFILTERED = ("nearest", "nearest-exact", "area")


def _nearest(length: int, count: int, factor: float | None, exact: bool) -> Tensor:
    """The sample at or before each output's start, or its centre if `exact`."""
    # Single precision is part of the definition: its rounding decides between two samples.
    places = cast(arange(count), float32) + (0.5 if exact else 0)
    return cast(places * (1 / factor if factor else length / count), int64).clamp(max=length - 1)


def _step(length: int, count: int, factor: float | None, align_corners: bool) -> tuple[int, int]:
    """The distance between outputs, in samples, as a numerator and a denominator."""
    if align_corners:
        return (length - 1) * sym_min(count - 1, 1), sym_max(count - 1, 1)
    if factor:
        return (1 / Fraction(factor)).limit_denominator(2**30).as_integer_ratio()
    return length, count


def _taps(
    mode: _Filter,
    length: int,
    count: int,
    factor: float | None,
    align_corners: bool,
    antialias: bool,
    dtype: DType,
) -> tuple[Tensor, Tensor]:
    """The samples that each output draws on and their weights, both of shape `(taps, count)`."""
    # Positions are integers, `unit` to a sample, so that they stay exact far from the origin.
    step, half = _step(length, count, factor, align_corners)
    unit, centres = 2 * half, 2 * step * arange(count)
    if antialias or not align_corners:
        centres = centres + (step - half)
    if not antialias and mode.radius == 1:
        centres = centres.clamp(min=0)
    stretch = 2 * sym_max(step, half) if antialias else unit
    reach = mode.radius * stretch
    samples = (centres - reach) // unit + 1 + arange(-(-2 * reach // unit)).unsqueeze(1)
    distances = (samples * unit - centres).abs()
    weigh = mode.antialiased if antialias else mode.plain
    assert weigh
    weights = weigh(cast(distances, dtype) / stretch)
    if antialias:
        weights = where((distances < reach) & (samples >= 0) & (samples < length), weights, 0)
        weights = weights / weights.sum(0)
    return samples.clamp(0, length - 1), weights


def _resample(x: Tensor, dim: int, samples: Tensor, weights: Tensor, antialias: bool) -> Tensor:
    chosen = x.index_select(dim, samples.flatten()).unflatten(dim, samples.shape)
    weights = weights.reshape(*weights.shape, *[1] * (x.ndim - dim - 1))
    if antialias:
        # Some outputs have fewer taps than others, and a spare one may lie on a NaN.
        chosen = where(weights == 0, 0, chosen)
    return (chosen * weights).sum(dim)


def _resample_bytes(x: Tensor, dim: int, samples: Tensor, weights: Tensor) -> Tensor:
    """As image libraries do it: weights in 16-bit fixed point, and bytes again after each pass."""
    # Taps that repeat a border sample are rounded as one.
    weights = weights.new_zeros(weights.shape).scatter_add(0, samples - samples[0], weights)
    samples = (samples[0] + arange(samples.shape[0]).unsqueeze(1)).minimum(samples[-1])
    unit = (32767.5 / weights.amax()).log2().floor().clamp(max=22).exp2()
    total = _resample(x, dim, samples, (weights * unit).round(), False)
    return (total / unit + 0.5).floor().clamp(0, 255)


def _per_dim(name: str, given: float | Sequence[float], input: Tensor) -> Sequence[float]:
    found = given if isinstance(given, Sequence) else [given] * (input.ndim - 2)
    if len(found) != input.ndim - 2:
        raise ValueError(
            f"interpolate: {name} {given} must have one entry for each spatial dimension of "
            f"{input.shape}, which is (N, C, *spatial)."
        )
    return found


def _target(
    input: Tensor,
    size: int | Sequence[int] | None,
    scale_factor: float | Sequence[float] | None,
    recompute: bool | None,
) -> tuple[Shape, Sequence[float | None]]:
    """The output's spatial sizes, and the factors to place samples by; None to go by the sizes."""
    by_size = [None] * (input.ndim - 2)
    if size is not None and scale_factor is None and not recompute:
        return sizes("interpolate", _per_dim("size", size, input)), by_size
    if size is not None or scale_factor is None:
        raise ValueError(
            "interpolate: pass either size, or scale_factor and perhaps recompute_scale_factor."
        )
    factors = [float(factor) for factor in _per_dim("scale_factor", scale_factor, input)]
    pairs = zip(input.shape[2:], factors, strict=True)
    counts = tuple(n * int(f) if f.is_integer() else math.floor(n * f) for n, f in pairs)
    return counts, by_size if recompute else factors


def _check_mode(input: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    known, rank = _FILTERS.get(mode), input.ndim - 2
    if mode in _UNFILTERED and align_corners is not None:
        raise ValueError(f"interpolate: mode {mode!r} takes no align_corners. Leave it None.")
    if antialias and not (known and known.antialiased and rank == 2):
        raise ValueError(
            "interpolate: antialias needs a 4-d input and bilinear, bicubic or lanczos."
        )
    if not (known.rank == rank if known else mode in _UNFILTERED and 1 <= rank <= 3):
        modes = [name for name, f in _FILTERS.items() if f.rank == rank] + list(_UNFILTERED)
        advice = f"Use one of {modes}" if 1 <= rank <= 3 else "Pass 3 to 5 dimensions"
        raise NotImplementedError(
            f"interpolate: no mode {mode!r} for shape {input.shape}. {advice}."
        )
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("interpolate: mode 'lanczos' needs antialias=True, without align_corners.")
    takes_bytes = rank == 2 if known else mode != "area"
    require_dtype("interpolate", input.dtype, FLOATING | {uint8} if takes_bytes else FLOATING)


def _order(input: Tensor, mode: str) -> Shape | None:
    return keeping_channels_last(4, 3 if mode == "area" else 5)(input)


@ref(order=_order, saves={})
def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """`(N, C, *spatial)` resized to `size`, or to its size times `scale_factor`, rounded down.

    There are 1 to 3 spatial dims, and each is resampled by itself. From `n` samples to `m` outputs,
    the step `r` is `n / m`, or `1 / scale_factor` if that is given and not
    `recompute_scale_factor`. Output `i` lies at `(i + 0.5) * r - 0.5` in the input. With
    `align_corners`, which only the filters take, `r` is `(n - 1) / (m - 1)`, or 0 for one output,
    and output `i` lies at `i * r`.

    - 'nearest' takes sample `floor(i * r)`, and 'nearest-exact' sample `floor((i + 0.5) * r)`. Both
      compute that in float32, and stop at the last sample.
    - 'area' is adaptive average pooling.
    - 'linear', 'bilinear' and 'trilinear', for 1, 2 and 3 dims, are the filter that weighs a sample
      at a distance `d < 1` by `1 - d`.
    - 'bicubic', for 2 dims, is Keys's filter with `a = -0.75`. The weight is
      `(a + 2) d^3 - (a + 3) d^2 + 1` for `d <= 1`, and `a (d - 1) (d - 2)^2` for `1 < d < 2`.
    - 'lanczos', for 2 dims, is the filter `sinc(d) * sinc(d / 3)` for `d < 3`. It needs
      `antialias`, and refuses `align_corners`.

    A filter repeats the edge sample beyond the input. With `antialias`, which is for the filters in
    2 dims, it instead leaves those places out and scales the other weights to a sum of 1. Then too
    each distance is divided by `max(r, 1)`, `a` is -0.5, and an output lies at
    `(i + 0.5) * r - 0.5` even with `align_corners`. A filter leaves a dim whose size does not
    change as it is, except for 'bicubic' on floats without `antialias`.

    The input is floating, or uint8 for the nearest modes and the filters in 2 dims. For uint8, the
    weights are rounded to 16-bit fixed point, and the result is rounded and clamped to a byte after
    the width and again after the height. Only the batch may be empty.

    >>> x = tensor([[[0.0, 4.0]]])
    >>> interpolate(x, 5)
    tensor([[[0., 0., 0., 4., 4.]]])
    >>> interpolate(x, scale_factor=2, mode="linear")
    tensor([[[0., 1., 3., 4.]]])
    >>> interpolate(x, 5, mode="linear", align_corners=True)
    tensor([[[0., 1., 2., 3., 4.]]])
    """
    counts, factors = _target(input, size, scale_factor, recompute_scale_factor)
    return resized(input, counts, factors, mode, align_corners, antialias)


def resized(
    input: Tensor,
    counts: Shape,
    factors: Sequence[float | None],
    mode: str,
    align_corners: bool | None,
    antialias: bool,
) -> Tensor:
    """`interpolate` to the sizes `counts`, with samples placed by each factor that is positive."""
    _check_mode(input, mode, align_corners, antialias)
    factors = [f if f and f > 0 else None for f in factors]
    if mode == "area":
        pools = (
            adaptive_pooling.adaptive_avg_pool1d,
            adaptive_pooling.adaptive_avg_pool2d,
            adaptive_pooling.adaptive_avg_pool3d,
        )
        return pools[len(counts) - 1](input, counts)
    require_channels("interpolate", input, len(counts))
    if not all(expect(count > 0) for count in counts):
        raise RuntimeError(f"interpolate: the output's sizes must be positive, got {counts}.")
    if mode not in _FILTERS:
        for dim, (count, factor) in enumerate(zip(counts, factors, strict=True), 2):
            samples = _nearest(input.shape[dim], count, factor, mode == "nearest-exact")
            input = input.index_select(dim, samples)
        return input
    is_bytes = input.dtype == uint8
    x = cast(input, float32) if is_bytes else widened(input)
    for dim in reversed(range(2, x.ndim)):
        length, count, factor = x.shape[dim], counts[dim - 2], factors[dim - 2]
        # Only plain bicubic heeds a scale factor that leaves the size as it is.
        unchanged = (mode != "bicubic" or antialias or is_bytes) and count == length
        if definitely(unchanged):
            continue
        options = factor, bool(align_corners), antialias, x.dtype
        taps = _taps(_FILTERS[mode], length, count, *options)
        y = _resample_bytes(x, dim, *taps) if is_bytes else _resample(x, dim, *taps, antialias)
        never = (factor and not 1 <= factor < 2) or definitely(count >= 2 * length)
        if not (never or definitely(sym_not(unchanged))):  # Only a call can tell.
            same = x.index_select(dim, arange(count).clamp(max=length - 1))
            y = prims.where(constant(unchanged, bool_), same, y)
        x = y
    return cast(x, input.dtype)
