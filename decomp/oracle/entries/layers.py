"""Entries of the layers of networks: convolution, pooling, normalisation, resampling, attention."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

import refs
from decomp.oracle.calls import Call, call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import NORMALISED, Calls, Draw, regimes
from prims.core import Array, Shape
from prims.signatures import Arguments
from refs.nn import functional as F

_WINDOWED = regimes("negative ties large constant nan")


#: The calls of an op on `rank` spatial dims. Their sizes differ, so that mixing them up shows.
Spatial: TypeAlias = Callable[..., Calls]


def _by_rank(*ops: object, also: str = "") -> Callable[[Spatial], Spatial]:
    """`family` for the ops on one, two and three spatial dims. The calls are given that number."""

    def register(calls: Spatial) -> Spatial:
        for rank, op in enumerate(ops, 1):
            family(op, regimes=_WINDOWED + regimes(also))(partial(calls, rank=rank))
        return calls

    return register


@_by_rank(F.conv1d, F.conv2d, F.conv3d)
@_by_rank(F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)
def _convolution(d: Draw, rank: int) -> Calls:
    transposed, space, kernel = d.takes("output_padding"), (6, 5, 4)[:rank], (3, 2, 2)[:rank]

    def weight(channels: int, out: int, groups: int = 1, kernel: Shape = kernel) -> Array:
        leading = (channels, out // groups) if transposed else (out, channels // groups)
        return d.plain(*leading, *kernel)

    options: list[dict[str, object]] = [{"padding": 1}, {}, {"stride": 2}, {"dilation": 2}]
    options += [
        {"stride": (2, 1, 3)[:rank], "padding": (2, 0, 1)[:rank], "dilation": (1, 2, 1)[:rank]}
    ]
    options += [{"stride": 4}, {"stride": 0}, {"padding": -1}]
    if transposed:
        options += [{"stride": 2, "output_padding": n, "padding": 1} for n in (1, 2)]
    else:
        options += [{"padding": "same"}, {"padding": "valid"}, {"padding": "same", "dilation": 3}]
        options += [{"padding": "same", "stride": 2}, {"dilation": 9}]
    for option in options:
        yield call(d(1, 2, *space), weight(2, 2), d.plain(2), **option)
    small = (4, 3, 2)[:rank]
    for channels, out, groups in ((4, 6, 2), (3, 3, 3), (2, 4, 2), (33, 1, 1)):
        yield call(d(2, channels, *small), weight(channels, out, groups), groups=groups)
    yield call(d(2, *small), weight(2, 3), bias=d.plain(3))
    yield call(d(1, 2, *small), weight(2, 3, kernel=(1, 1, 1)[:rank]), None, 2, 1)
    yield call(d(0, 2, *small), weight(2, 3))
    yield call(d(1, 3, *small), weight(2, 3))
    yield call(d(1, 2, *small), weight(2, 3), d.plain(2))
    if not transposed:
        yield call(d(1, 1, *space), weight(1, 1, kernel=(4, 2, 3)[:rank]), padding="same")


@family(refs.convolution, regimes=_WINDOWED)
def _general_convolution(d: Draw) -> Calls:
    for transposed, groups in itertools.product((False, True), (1, 2)):
        weight, extra = d.plain(4, 4 // groups, 3, 2), (int(transposed), 0)
        yield call(
            d(1, 4, 5, 4), weight, d.plain(4), (2, 1), (1, 0), (1, 2), transposed, extra, groups
        )


@_by_rank(F.avg_pool1d, F.avg_pool2d, F.avg_pool3d, also="infinite")
@_by_rank(F.max_pool1d, F.max_pool2d, F.max_pool3d, also="infinite masked")
def _pooling(d: Draw, rank: int) -> Calls:
    space, average = (6, 5, 4)[:rank], d.takes("count_include_pad")
    flag = "count_include_pad" if average else "return_indices"
    windows = [(3, 2, 1), (2, 2, 0), (2, 2, 1), (2, 3, 0), (1, 3, 0), (3, 1, 0)]
    for window, ceil_mode, flagged in itertools.product(windows, (True, False), (True, False)):
        yield call(d(1, 2, *space), *window, ceil_mode=ceil_mode, **{flag: flagged})
    yield call(d(2, 1, *space), 2)
    yield call(d(2, *space), (3, 2, 1)[:rank], stride=(1, 2, 3)[:rank], padding=(1, 0, 0)[:rank])
    yield call(d(1, 1, *(70, 4, 2)[:rank]), (70, 4, 2)[:rank])
    yield call(d(0, 2, *space), 2)
    yield from (call(d(1, 1, *space), *window) for window in ((2, 1, 2), (9,), (0,), (2, 0)))
    if not average:
        for ceil_mode in (False, True):
            yield call(
                d(1, 2, *space), 2, 2, 1, dilation=2, ceil_mode=ceil_mode, return_indices=True
            )
    elif rank > 1:
        yield from (call(d(1, 1, *space), 3, 2, 1, True, divisor_override=n) for n in (2, 0))


@_by_rank(F.adaptive_avg_pool1d, F.adaptive_avg_pool2d, F.adaptive_avg_pool3d)
@_by_rank(F.adaptive_max_pool1d, F.adaptive_max_pool2d, F.adaptive_max_pool3d)
def _adaptive_pooling(d: Draw, rank: int) -> Calls:
    for size in ((3, 2, 3)[:rank], 1, (7, 5, 4)[:rank], (9, 3, 5)[:rank], 4, -1):
        yield call(d(1, 2, *(7, 5, 4)[:rank]), size)
    yield call(d(2, *(8, 4, 2)[:rank]), 2)
    yield call(d(1, 1, *(70, 4, 2)[:rank]), 1)
    if rank > 1:
        yield call(d(1, *(5, 4, 3)[:rank]), (None, 3, 2)[:rank])
    if d.takes("return_indices"):
        yield call(d(1, 2, *(7, 5, 4)[:rank]), 3, return_indices=True)


@family(F.unfold)
def _columns(d: Draw) -> Calls:
    for window in ((2,), ((3, 2), 1, 1, 2), (2, (2, 1), (0, 1), (1, 2)), (9,), (2, 0)):
        yield call(d(2, 2, 5, 4), *window)
    yield call(d(2, 3, 3), kernel_size=2, padding=1)


@family(F.fold, regimes=_WINDOWED)
def _from_columns(d: Draw) -> Calls:
    yield call(d(2, 8, 12), (5, 4), 2)
    yield call(d(1, 6, 9), (5, 4), (3, 2), padding=1, stride=2)
    yield call(d(4, 2), (4, 3), 2, dilation=2)
    yield call(d(2, 8, 11), (5, 4), 2)


@family(F.pad)
def _pad(d: Draw) -> Calls:
    for mode in ("constant", "reflect", "replicate", "circular"):
        for shape, amounts in (
            *(((2, 2, 4), pad) for pad in ((2, 1), (0, 0), (3, 3), (-1, 2), (4, 0), (5, 0), (1,))),
            ((1, 2, 3, 4), (1, 2, 2, 0)),
            ((1, 2, 3, 3), (1, 0, 0, 2, 1, 1)),
        ):
            yield call(d(*shape), amounts, mode)
    yield call(d(3, 2), (1, 0, 0, 2), value=d.number(2.5))
    yield call(d(1, 2, 3), (1, 1), mode="wrap")


# The mean that native_layer_norm returns for an infinity depends on the method.
@family(refs.native_layer_norm, regimes=NORMALISED)
@family(F.layer_norm, F.rms_norm, regimes=(*NORMALISED, *regimes("infinite")))
def _layer_norm(d: Draw) -> Calls:
    def normalised(
        x: Array, shape: Sequence[int], affine: int = 2, eps: float | None = None
    ) -> Call:
        scales = [d.plain(*shape) if i < affine else None for i in range(1 + d.takes("bias"))]
        if d.serves(refs.native_layer_norm):
            return call(x, shape, *scales, 1e-5 if eps is None else eps)
        return call(x, shape, *scales[:affine], **({} if eps is None else {"eps": eps}))

    yield from (normalised(d(3, n), (n,), affine) for n, affine in ((8, 0), (5, 2), (70, 1)))
    yield normalised(d(2, 3, 4), (3, 4))
    yield from (normalised(d(2, n), [n], 0) for n in (1, 2, 31, 33, 257, 1025))
    yield from (normalised(d(2, 6), (6,), 2, eps) for eps in (0.125, 4.0, 2.0**-12))
    yield from (
        normalised(d(*a), b)
        for a, b in (((6,), (6,)), ((0, 3), (3,)), ((2, 3), (2,)), ((3,), (2, 3)))
    )
    if d.serves(F.layer_norm):
        yield call(d(2, 4), (4,), bias=d.plain(4))


@family(F.group_norm, regimes=NORMALISED)
def _group_norm(d: Draw) -> Calls:
    for groups in (2, 1, 3, 6, 4):
        yield call(d(2, 6, 5), groups)
        yield call(d(2, 6, 2, 3), groups, d.plain(6), d.plain(6), eps=0.125)
    yield call(d(3, 4), 2, bias=d.plain(4))
    yield call(d(1, 2, 300), 1, weight=d.plain(2))


@family(refs.native_group_norm, regimes=NORMALISED, strided=False)
def _native_group_norm(d: Draw) -> Calls:
    for groups in (2, 1, 6):
        yield call(d(2, 6, 5), d.plain(6), d.plain(6), 2, 6, 5, groups, 1e-5)
        yield call(d(2, 6, 2, 2), None, None, 2, 6, 4, groups, 0.125)


@family(F.batch_norm, F.instance_norm, regimes=NORMALISED)
def _batch_norm(d: Draw) -> Calls:
    flag = "training" if d.takes("training") else "use_input_stats"
    for shape in ((2, 3, 5), (2, 3, 3, 2), (1, 3, 70)):
        yield call(d(*shape), None, None, **{flag: True})
        for measured in (False, True):
            stats = d.plain(3), d.between(0.001, 2, 3)
            yield call(d(*shape), *stats, d.plain(3), d.plain(3), measured)
            yield call(d(*shape), *stats, momentum=0.25, eps=0.125, **{flag: measured})
    yield call(d(1, 3, 1), None, None, **{flag: True})
    yield call(d(2, 3, 4), d.plain(2), d.between(1, 2, 2), **{flag: False})


@family(F.normalize, regimes=NORMALISED)
def _normalize(d: Draw) -> Calls:
    yield from (call(d(3, 5), p, dim) for p in (2.0, 1.0, 3.0, np.inf) for dim in (1, 0))
    yield from (call(d(*shape), eps=2.0**-10) for shape in ((2, 3, 4), (2, 300), (0, 3), (3,)))
    yield call(d(3, 5), dim=-1, eps=4.0)


@family(F.glu, regimes=regimes("spread nan"))
def _glu(d: Draw) -> Calls:
    yield from (call(d(4, 3, 6), dim) for dim in (-1, 0, 1, 3))
    yield from (call(d(*shape)) for shape in ((2, 70), (0, 2), ()))


@family(F.prelu, regimes=regimes("ties nan infinite"))
def _prelu(d: Draw) -> Calls:
    for shape, count in (((3, 3, 3), 3), ((2, 4), 4), ((2, 3), 1), ((5,), 1), ((), 1), ((2, 3), 2)):
        yield call(d(*shape), d.plain(count))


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


@family(F.interpolate, regimes=regimes("negative constant"), equivalents=_by_the_sizes)
def _interpolate(d: Draw) -> Calls:
    modes = [("nearest", 2), ("nearest", 1), ("nearest-exact", 2), ("area", 2), ("linear", 1)]
    for mode, rank in (*modes, ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)):
        shape = (1, 2, *(5, 4, 3)[:rank])
        for align in (False, True) if "linear" in mode or "cubic" in mode else (None,):
            # No sample falls on the border between two pixels, where rounding picks the side.
            for size in ((7, 3, 5), (3, 9, 1), (1, 4, 3)):
                yield call(d(*shape), size[:rank], mode=mode, align_corners=align)
            for scale in (2.0, 1.75) if align is not None else (2.0,):
                yield call(d(*shape), scale_factor=scale, mode=mode, align_corners=align)
    yield call(d(1, 1, 5), scale_factor=1.75, mode="linear", recompute_scale_factor=True)
    yield from (
        call(d(1, 1, 9, 7), (4, 3), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")
    )
    yield call(d(1, 2, 4, 4), scale_factor=(1.2, 2.2))
    yield call(d(1, 1, 4))
    yield call(d(1, 1, 4), 2, 2.0)
    yield call(d(1, 1, 4), 2, mode="bilinear")
    yield call(d(1, 1, 4), 2, mode="nearest", align_corners=True)


@family(F.grid_sample, regimes=regimes("negative constant"))
def _grid_sample(d: Draw) -> Calls:
    modes, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    for mode, padding, align in itertools.product(modes, paddings, (False, True)):
        # Sixteenths scale without rounding, so that a tie between two pixels is a true one.
        grid = d.of(d.rng.integers(-40, 40, (1, 3, 4, 2)) / 16)
        yield call(d(1, 2, 4, 5), grid, mode, padding, align)
    yield call(d(2, 1, 3, 2, 4), d.between(-1.2, 1.2, 2, 2, 2, 2, 3), align_corners=False)
    yield call(d(1, 1, 3, 3), d.plain(1, 2, 2, 3), align_corners=False)


@family(F.scaled_dot_product_attention, regimes=regimes("negative constant small zero"))
def _attention(d: Draw) -> Calls:
    def qkv(queries: int, keys: int, heads: int = 2) -> tuple[Array, ...]:
        return d(1, 2, queries, 4), d(1, heads, keys, 4), d(1, heads, keys, 3)

    for queries, keys in ((3, 5), (4, 4), (5, 2), (1, 35)):
        yield call(*qkv(queries, keys))
        yield call(*qkv(queries, keys), is_causal=True)
    mask = d.mask(3, 5)
    mask[0], mask[1] = False, True
    yield call(*qkv(3, 5), mask)
    yield call(*qkv(3, 5), attn_mask=d.plain(2, 1, 5))
    yield call(*qkv(3, 5), attn_mask=d.of(np.where(mask, 0, -np.inf)))
    # Whole blocks of keys are masked before the first that is not, as with padding on the left.
    yield call(*qkv(1, 131), np.arange(131)[None] > 128)
    yield from (call(*qkv(3, 5), scale=scale) for scale in (1.0, 0.125, -2.0, 64.0))
    yield call(d(1, 4, 2, 4), d(1, 2, 3, 4), d(1, 2, 3, 4), enable_gqa=True)
    yield call(d(3, 4), d(5, 4), d(5, 2))
    yield call(d(3, 4), d(5, 3), d(5, 2))
