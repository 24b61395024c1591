"""Entries of the layers that slide a window or resample: convolution, pooling, padding."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.regimes import regimes
from prims import dtypes
from prims.core import Array, Shape
from prims.signatures import Arguments
from refs.nn import functional as F

_WINDOWED = regimes("negative ties large constant nan")
#: A description that also takes the number of spatial dims.
Spatial: TypeAlias = Callable[..., Calls]


def _by_rank(*ops: object, also: str = "") -> Callable[[Spatial], Spatial]:
    """`family` for the ops on one, two and three spatial dims."""

    def register(calls: Spatial) -> Spatial:
        for rank, op in enumerate(ops, 1):
            family(op, regimes=_WINDOWED + regimes(also))(partial(calls, rank=rank))
        return calls

    return register


def _each(x: object, rank: int) -> Shape:
    return x if isinstance(x, tuple) else (x if isinstance(x, int) else 0,) * rank


def _space(d: Draw, least: Shape) -> Shape:
    """Spatial sizes of at least `least`."""
    sizes = [d.size(name, 1, usual=n) for name, n in (("width", 6), ("height", 5))[: len(least)]]
    sizes += [d.count("depth", 1, usual=4)] if least[2:] else []
    return tuple(map(max, sizes[::-1], least))


def _images(d: Draw, channels: int, space: Shape) -> Array:
    return d(*d.batch(d.pick("batched", 1, 0)), channels, *space)


def _steps(d: Draw, rank: int, paddings: Sequence[object] = ()) -> Arguments:
    """A stride, a padding and a dilation: each a number, or a tuple of unequal ones."""
    options = d.options(padding=(1, (1, 2, 0)[:rank] if paddings else (1, 0, 0)[:rank], *paddings))
    if options.get("padding") != "same":
        options |= d.options(stride=(2, (3, 1, 2)[:rank]))
    return options | d.options(dilation=(2, (1, 3, 2)[:rank]))


def _reach(kernel: Shape, options: Arguments) -> Shape:
    """How many elements a window spans along each dim."""
    dilation = _each(options.get("dilation", 1), len(kernel))
    return tuple(step * (n - 1) + 1 for n, step in zip(kernel, dilation, strict=True))


@_by_rank(F.conv1d, F.conv2d, F.conv3d)
@_by_rank(F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)
def _convolution(d: Draw, rank: int, transposed: bool = False) -> Calls:
    transposed |= not d.takes("transposed") and d.takes("output_padding")
    channels, out = d.size("channels", 1, usual=2), d.size("filters", 1, usual=3)
    groups = d.pick("groups", 1, 2, 0)
    if groups == 2:  # A long axis stays just past its tile.
        channels, out = (-(-n // 2) if n > 32 else n for n in (channels, out))
    elif not groups:  # Each channel has two filters of its own.
        groups, channels, out = max(channels, -(-out // 2)), 1, 2
    width = d.count("kernel", 1, 4099, usual=d.pick("window", 4, 3, 1))
    named = () if d.takes("output_padding") else ("same", "valid")
    options = _steps(d, rank, (3, *named) if not transposed else ())
    # Padded to the same size, a wide kernel would cost its square.
    width = min(width, 33) if options.get("padding") == "same" else width
    kernel = ((2, 3, width) if 1 < width < 16 else (1, 1, width))[-rank:]
    if rank > 1:
        kernel = d.pick("widest", *((*kernel[i:], *kernel[:i]) for i in range(rank)))
    if transposed and (stride := options.get("stride")):
        options |= d.options(output_padding=[tuple(n - 1 for n in _each(stride, rank))])
    x = _images(
        d, channels * groups, _space(d, (3,) * rank if transposed else _reach(kernel, options))
    )
    weight = d.plain(
        *((channels * groups, out) if transposed else (out * groups, channels)), *kernel
    )
    options |= d.optional(bias=d.plain(out * groups)) | ({"groups": groups} if groups > 1 else {})
    yield call(x, weight, **options)
    wrong: list[Arguments] = [{"stride": 0}, {"padding": -1}, {"bias": d(7)}, {"groups": 5}]
    if transposed:
        wrong += [{"stride": 2, "output_padding": 2}]
    else:
        wrong += [{"padding": "same", "stride": 2}, {"dilation": 9}]
    yield from (call(x, weight, **options) for options in wrong)
    yield call(d(1, 7, *x.shape[2:]), weight)
    if d.dtype in dtypes.FLOATING:  # A kernel that pads its weights with zeros spreads a NaN.
        x = d(1, 1, *(8,) * rank)
        x[(0, 0, *(4,) * rank)] = np.nan
        yield call(x, d(1, 1, *(3,) * rank))


@family(refs.convolution, regimes=_WINDOWED)
def _general_convolution(d: Draw) -> Calls:
    rank, transposed = d.pick("rank", 2, 1), d.pick("transposed", False, True)
    made = next(_convolution(d, rank, transposed))
    (x, weight), given = made.args, {"stride": 1, "dilation": 1} | made.kwargs
    steps = [_each(given.get(name), rank) for name in ("stride", "padding", "dilation")]
    rest = transposed, _each(given.get("output_padding"), rank), given.get("groups", 1)
    yield call(x if x.ndim == weight.ndim else x[None], weight, given.get("bias"), *steps, *rest)


@_by_rank(F.avg_pool1d, F.avg_pool2d, F.avg_pool3d, also="infinite")
@_by_rank(F.max_pool1d, F.max_pool2d, F.max_pool3d, also="infinite masked")
def _pooling(d: Draw, rank: int) -> Calls:
    width = d.count("kernel", 2, 4099, usual=3)
    kernel = d.pick("window", (2, 2, width)[-rank:], 2, 3)
    options = _steps(d, rank) | d.options("ceil_mode", "count_include_pad", "return_indices")
    x = _images(d, d.size("channels", 1), _space(d, _reach(_each(kernel, rank), options)))
    yield call(x, kernel, **options, **d.options(divisor_override=[5]))
    yield from (call(x, *window) for window in ((1, 3), (2, 1, 2), (9,), (0,), (2, 0)))
    if d.takes("divisor_override"):
        yield call(x, 2, divisor_override=0)


@_by_rank(F.adaptive_avg_pool1d, F.adaptive_avg_pool2d, F.adaptive_avg_pool3d)
@_by_rank(F.adaptive_max_pool1d, F.adaptive_max_pool2d, F.adaptive_max_pool3d)
def _adaptive_pooling(d: Draw, rank: int) -> Calls:
    space, width = _space(d, (1,) * rank), d.count("output", 1, 4099, usual=4)
    kept = [(None, 2, None)[-rank:]] * (rank > 1)
    size = d.pick("output_size", (3, 2, width)[-rank:], 1, 7, space, *kept)
    x = _images(d, d.size("channels", 1), space)
    yield call(x, size, **d.options("return_indices"))
    yield call(x, -1)


@_by_rank(F.max_unpool1d, F.max_unpool2d, F.max_unpool3d)
def _unpooling(d: Draw, rank: int) -> Calls:
    kernel = d.pick("window", (2, 2, 3)[-rank:], (2,) * rank, (1,) * rank)
    options = d.options(stride=[(3, 3, 4)[-rank:]])
    options |= d.options(padding=[(1, 0, 0)[:rank]]) if min(kernel) > 1 else {}
    space = _space(d, (2 if "padding" in options else 1,) * rank)
    steps = _each(options.get("stride", kernel), rank), _each(options.get("padding"), rank)
    size = [(n - 1) * s + k - 2 * p for n, k, s, p in zip(space, kernel, *steps, strict=True)]
    if d.has("output_size"):
        size = options["output_size"] = [n + 1 for n in size]
    x = _images(d, d.size("channels", 1), space)
    # Which of several elements with one index stays is not defined.
    places = d.distinct(math.prod(size), *x.shape[:-rank], math.prod(space)).reshape(x.shape)
    yield call(x, places, kernel, **options)
    yield from (call(x, wrong, kernel) for wrong in (places + 10**6, places[..., 1:]))
    yield call(x, places, kernel, output_size=[99] * rank)


def _fractional_pooling(d: Draw, rank: int) -> Calls:
    """The samples and the steps between windows are short binary fractions, which do not round."""
    kernel = d.pick("window", (2, 2, 3)[-rank:], (2,) * rank, (1,) * rank)
    # An odd count of windows spans a whole number of steps.
    counts = tuple(n | 1 for n in _space(d, (1,) * rank))
    step = d.pick("step", 1.5, 2.5)
    space = [k + max(int((m - 1) * step), 1) for k, m in zip(kernel, counts, strict=True)]
    x = _images(d, d.size("channels", 1), tuple(space))
    samples = d.of(d.index(4, *(1, *x.shape[:-rank])[-2:], rank) / 4)
    ratios = tuple((m + 0.5) / n for m, n in zip(counts, space, strict=True))
    size: Arguments = d.pick("by", {"output_size": counts}, {"output_ratio": ratios})
    yield call(x, kernel, **size, **d.options("return_indices"), _random_samples=samples)
    yield from (call(x, kernel, wrong, _random_samples=samples) for wrong in (None, space))


for _rank in (2, 3):
    _pools = family(f"fractional_max_pool{_rank}d", regimes=_WINDOWED + regimes("infinite"))
    _pools(partial(_fractional_pooling, rank=_rank))


@family(F.unfold)
@family(F.fold, regimes=_WINDOWED)
def _columns(d: Draw) -> Calls:
    kernel, options = d.pick("window", (2, 3), 2), _steps(d, 2)
    reach = _reach(_each(kernel, 2), options)
    channels, space = d.size("channels", 1), _space(d, reach)
    if d.serves(F.unfold):
        x = _images(d, channels, space)
        yield from (call(x, kernel, **options), call(x, 9), call(x, 2, 0))
        return
    steps = _each(options.get("padding"), 2), _each(options.get("stride", 1), 2)
    counts = [
        (n + 2 * pad - r) // step + 1 for n, r, pad, step in zip(space, reach, *steps, strict=True)
    ]
    x = _images(d, channels * math.prod(_each(kernel, 2)), (math.prod(counts),))
    yield from (call(x, space, kernel, **options), call(d(2, 8, 11), (5, 4), 2))


@family(F.pad)
def _pad(d: Draw) -> Calls:
    rank, options = d.pick("rank", 2, 1, 3), d.options(mode=("reflect", "replicate", "circular"))
    amount = d.count("amount", 0, 1031)
    amounts = d.pick("pad", (amount, 1, 0, 2, 1, 0), (1, amount, 2, 1, 0, 1), (-1, 2, 1, -1, 0, 0))
    x = _images(d, d.size("channels", 1), _space(d, (3, 3, max(amounts[:2]) + 2)[-rank:]))
    yield call(x, amounts[: 2 * rank], **options or d.options(value=[d.number(2.5)]))
    for mode in ("constant", "reflect", "replicate", "circular", "wrap"):
        yield from (call(d(2, 2, 4), pad, mode) for pad in ((0, 0), (3, 3), (4, 0), (5, 0), (1,)))


@family(F.pixel_shuffle, F.pixel_unshuffle, F.channel_shuffle)
def _shuffle(d: Draw) -> Calls:
    factor, (*batch, channels, height, width) = d.pick("factor", 2, 3, 1), d.shape(3, 4, 5, least=1)
    if d.serves(F.pixel_unshuffle):
        x = d(*batch, channels, height * factor, width * factor)
    else:
        batch = [d.count("images", 1)] if d.takes("groups") else batch[:1]
        x = d(*batch, channels * factor**2, height, width)
    yield from (call(x, factor), call(x, 7), call(x, 0), call(d(4, 2), 2))


def _by_the_sizes(
    input: Array, scale_factor: float | Sequence[float] | None, mode: str, **_: object
) -> list[Arguments]:
    """Where a size stays or doubles, some of eager's nearest kernels ignore the factor."""
    if mode != "nearest" or scale_factor is None:
        return []
    factors = np.broadcast_to(scale_factor, input.ndim - 2).tolist()
    ratios = [math.floor(n * f) / n for n, f in zip(input.shape[2:], factors, strict=True)]
    return [
        {"scale_factor": [r if r in (1, 2) else f for r, f in zip(ratios, factors, strict=True)]}
    ]


#: Past this length, correct kernels differ by how they round the coordinates of aligned corners.
_MOST_ALIGNED = 131


def _coprime(n: int, to: int) -> int:
    """No sample then falls on the border between two pixels, where rounding picks the side."""
    return n if math.gcd(n, to) == 1 else _coprime(n + 1, to)


@family(F.interpolate, regimes=regimes("negative constant"), equivalents=_by_the_sizes)
def _interpolate(d: Draw) -> Calls:
    modes = [("nearest", 2), ("nearest", 1), ("nearest", 3), ("nearest-exact", 2), ("area", 2)]
    mode, rank = d.pick(
        "mode", *modes, ("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)
    )
    space, blends = _space(d, (1,) * rank), "linear" in mode or "cubic" in mode
    options = d.options(align_corners=(True, False)) if blends else {}
    options |= d.options("antialias") if mode.startswith(("bi", "lanczos")) else {}
    if blends and max(space) > (_MOST_ALIGNED if options.get("align_corners") else 1031):
        # Only doubling leaves such large coordinates unrounded.
        options = {"scale_factor": 2.0}
    elif d.pick("by", "size", "factor") == "size":
        wanted = (2, 3, d.count("output", 1, 1031, usual=7))[-rank:]
        options["size"] = tuple(map(_coprime, wanted, space))
    else:
        factors = (3.0, 1.75, 2.5) if blends else (1.0, 4.0, 2.0)
        # The reciprocal of 1.6 is exact, and few sizes grow by just that factor.
        options["scale_factor"] = d.pick("factor", factors[-rank:], 2.0, 2.0 if blends else 1.6)
        options |= d.options(recompute_scale_factor=[True])
    yield call(d(d.count("batch", 1), d.size("channels", 1), *space), mode=mode, **options)
    yield call(d(1, 2, 4, 4), scale_factor=(1.2, 2.2))
    yield call(d(1, 1, 5), scale_factor=1.75, mode="linear", recompute_scale_factor=True)
    x = d(1, 1, 4)
    yield from (
        call(x),
        call(x, 2, 2.0),
        call(x, 2, mode="bilinear"),
        call(x, 2, align_corners=True),
    )


@family(F.upsample_nearest, F.upsample_bilinear, regimes=regimes("negative constant"))
@family("_upsample_bilinear2d_aa", regimes=regimes("negative constant"))
def _upsample(d: Draw) -> Calls:
    rank = d.pick("rank", 2, 1, 3) if d.serves(F.upsample_nearest) else 2
    space = (2, d.size("height", 1, 521, usual=5), d.size("width", 1, 521, usual=6))[-rank:]
    x = d(d.count("batch", 1), d.size("channels", 1), *space)
    size = tuple(map(_coprime, (2, 3, d.count("output", 2, 1031, usual=7))[-rank:], space))
    by_size = d.pick("by", True, False)
    if d.takes("size"):
        yield from (call(x, size) if by_size else call(x, scale_factor=2.0), call(x))
    else:
        size, scales = (size, ()) if by_size else (tuple(2 * n for n in space), (3.2, 4.0))
        is_aligned = d.pick("align_corners", False, True) and max(space) <= _MOST_ALIGNED
        yield call(x, size, is_aligned, *scales)
        yield call(x, None, False, scale_factors=(2.0, 2.0))


@family(F.affine_grid, regimes=regimes("ties large zero"))
def _affine_grid(d: Draw) -> Calls:
    rank, batch = d.pick("rank", 2, 3), d.count("batch", 1)
    size = d.afforded((batch, 1, *_space(d, (2,) * rank)))
    yield call(d(batch, rank, rank + 1), size, align_corners=d.pick("corners", False, True))
    yield from (call(d(1, 2, 3), x, False) for x in ((1, 1, 1, 3), (1, 1, 0, 3), (1, 1, 2, 2, 2)))


@family(F.grid_sample, regimes=regimes("negative constant"))
def _grid_sample(d: Draw) -> Calls:
    options = d.options("mode", "padding_mode", align_corners=(True, False))
    rank = 2 if options.get("mode") == "bicubic" else d.pick("rank", 2, 3)
    yield call(*_sampled(d, rank), **options)
    yield call(d(2, 1, 3, 2, 4), d.between(-2.5, 2.5, 2, 2, 2, 2, 3), padding_mode="reflection")
    yield call(d(1, 1, 3, 3), d.plain(1, 2, 2, 3), align_corners=False)


@family(refs.grid_sampler_2d, refs.grid_sampler_3d, regimes=regimes("negative constant"))
def _grid_sampler(d: Draw) -> Calls:
    modes = d.options("interpolation_mode", "padding_mode", align_corners=(False, True))
    yield call(*_sampled(d, 2 if d.serves(refs.grid_sampler_2d) else 3), *modes.values())


def _sampled(d: Draw, rank: int) -> tuple[Array, Array]:
    """An image, and a grid of points in and around it."""
    batch, planes = d.count("batch", 1), d.count("planes", 1) if rank == 3 else 1
    points = planes, d.count("lines", 1), d.count("points", 1, usual=5)
    x = d(batch, d.size("channels", 1), *_space(d, (1,) * rank))
    # Sixteenths scale without rounding, so that a tie between two pixels is a true one.
    grid = d.index(24, batch, *points[-rank:], rank, low=-24) / 16
    grid.reshape(-1, rank)[-1] = 1
    return x, d.of(grid)
