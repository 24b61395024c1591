"""Calls of the layers of networks: convolution, pooling, normalisation, resampling, attention."""

import itertools
from typing import Any

import numpy as np

from decomp.oracle.calls import call
from decomp.oracle.inputs.draws import NORMALISED, Calls, Draw, family, regimes

_WINDOWED = regimes("negative ties large constant nan")


def _rank(d: Draw) -> int:
    return int(d.op[-2])


def _each(d: Draw, *values: Any) -> tuple[Any, ...]:
    """One of `values` for each spatial dim. They differ, so that mixing the dims up shows."""
    return values[: _rank(d)]


@family("conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d", _WINDOWED)
def _convolution(d: Draw) -> Calls:
    transposed, space, kernel = "transpose" in d.op, _each(d, 6, 5, 4), _each(d, 3, 2, 2)

    def weight(channels: int, out: int, groups: int = 1, kernel: Any = kernel) -> Any:
        leading = (channels, out // groups) if transposed else (out, channels // groups)
        return d.plain(*leading, *kernel)

    options: list[dict[str, Any]] = [{"padding": 1}, {}, {"stride": 2}, {"dilation": 2}]
    options += [
        {"stride": _each(d, 2, 1, 3), "padding": _each(d, 2, 0, 1), "dilation": _each(d, 1, 2, 1)}
    ]
    options += [{"stride": 4}, {"stride": 0}, {"padding": -1}]
    if transposed:
        options += [{"stride": 2, "output_padding": n, "padding": 1} for n in (1, 2)]
    else:
        options += [{"padding": "same"}, {"padding": "valid"}, {"padding": "same", "dilation": 3}]
        options += [{"padding": "same", "stride": 2}, {"dilation": 9}]
    for option in options:
        yield call(d(1, 2, *space), weight(2, 2), d.plain(2), **option)
    small = _each(d, 4, 3, 2)
    for channels, out, groups in ((4, 6, 2), (3, 3, 3), (2, 4, 2), (33, 1, 1)):
        yield call(d(2, channels, *small), weight(channels, out, groups), groups=groups)
    yield call(d(2, *small), weight(2, 3), bias=d.plain(3))
    yield call(d(1, 2, *small), weight(2, 3, kernel=_each(d, 1, 1, 1)), None, 2, 1)
    yield call(d(0, 2, *small), weight(2, 3))
    yield call(d(1, 3, *small), weight(2, 3))
    yield call(d(1, 2, *small), weight(2, 3), d.plain(2))
    if not transposed:
        yield call(d(1, 1, *space), weight(1, 1, kernel=_each(d, 4, 2, 3)), padding="same")


@family("convolution", _WINDOWED)
def _general_convolution(d: Draw) -> Calls:
    for transposed, groups in itertools.product((False, True), (1, 2)):
        weight, extra = d.plain(4, 4 // groups, 3, 2), (int(transposed), 0)
        yield call(
            d(1, 4, 5, 4), weight, d.plain(4), (2, 1), (1, 0), (1, 2), transposed, extra, groups
        )


@family("avg_pool1d avg_pool2d avg_pool3d", (*_WINDOWED, *regimes("infinite")))
@family("max_pool1d max_pool2d max_pool3d", (*_WINDOWED, *regimes("infinite masked")))
def _pooling(d: Draw) -> Calls:
    space, average = _each(d, 6, 5, 4), d.op.startswith("avg")
    flag = "count_include_pad" if average else "return_indices"
    windows = [(3, 2, 1), (2, 2, 0), (2, 2, 1), (2, 3, 0), (1, 3, 0), (3, 1, 0)]
    for window, ceil_mode, flagged in itertools.product(windows, (True, False), (True, False)):
        yield call(d(1, 2, *space), *window, ceil_mode=ceil_mode, **{flag: flagged})
    yield call(d(2, 1, *space), 2)
    yield call(d(2, *space), _each(d, 3, 2, 1), stride=_each(d, 1, 2, 3), padding=_each(d, 1, 0, 0))
    yield call(d(1, 1, *_each(d, 70, 4, 2)), _each(d, 70, 4, 2))
    yield call(d(0, 2, *space), 2)
    yield from (call(d(1, 1, *space), *window) for window in ((2, 1, 2), (9,), (0,), (2, 0)))
    if not average:
        for ceil_mode in (False, True):
            yield call(
                d(1, 2, *space), 2, 2, 1, dilation=2, ceil_mode=ceil_mode, return_indices=True
            )
    elif _rank(d) > 1:
        yield from (call(d(1, 1, *space), 3, 2, 1, True, divisor_override=n) for n in (2, 0))


@family(
    " ".join(f"adaptive_{kind}_pool{n}d" for kind in ("avg", "max") for n in (1, 2, 3)), _WINDOWED
)
def _adaptive_pooling(d: Draw) -> Calls:
    for size in (_each(d, 3, 2, 3), 1, _each(d, 7, 5, 4), _each(d, 9, 3, 5), 4, -1):
        yield call(d(1, 2, *_each(d, 7, 5, 4)), size)
    yield call(d(2, *_each(d, 8, 4, 2)), 2)
    yield call(d(1, 1, *_each(d, 70, 4, 2)), 1)
    if _rank(d) > 1:
        yield call(d(1, *_each(d, 5, 4, 3)), _each(d, None, 3, 2))
    if "max" in d.op:
        yield call(d(1, 2, *_each(d, 7, 5, 4)), 3, return_indices=True)


@family("nn.functional.unfold")
def _columns(d: Draw) -> Calls:
    for window in ((2,), ((3, 2), 1, 1, 2), (2, (2, 1), (0, 1), (1, 2)), (9,), (2, 0)):
        yield call(d(2, 2, 5, 4), *window)
    yield call(d(2, 3, 3), kernel_size=2, padding=1)


@family("nn.functional.fold", _WINDOWED)
def _from_columns(d: Draw) -> Calls:
    yield call(d(2, 8, 12), (5, 4), 2)
    yield call(d(1, 6, 9), (5, 4), (3, 2), padding=1, stride=2)
    yield call(d(4, 2), (4, 3), 2, dilation=2)
    yield call(d(2, 8, 11), (5, 4), 2)


@family("pad")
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
@family("native_layer_norm", NORMALISED)
@family("layer_norm rms_norm", (*NORMALISED, *regimes("infinite")))
def _layer_norm(d: Draw) -> Calls:
    def normalised(x: Any, shape: Any, affine: int = 2, eps: float | None = None) -> Any:
        scales = [
            d.plain(*shape) if i < affine else None for i in range(1 if d.op == "rms_norm" else 2)
        ]
        if d.op == "native_layer_norm":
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
    if d.op == "layer_norm":
        yield call(d(2, 4), (4,), bias=d.plain(4))


@family("group_norm", NORMALISED)
def _group_norm(d: Draw) -> Calls:
    for groups in (2, 1, 3, 6, 4):
        yield call(d(2, 6, 5), groups)
        yield call(d(2, 6, 2, 3), groups, d.plain(6), d.plain(6), eps=0.125)
    yield call(d(3, 4), 2, bias=d.plain(4))
    yield call(d(1, 2, 300), 1, weight=d.plain(2))


@family("native_group_norm", NORMALISED)
def _native_group_norm(d: Draw) -> Calls:
    for groups in (2, 1, 6):
        yield call(d(2, 6, 5), d.plain(6), d.plain(6), 2, 6, 5, groups, 1e-5)
        yield call(d(2, 6, 2, 2), None, None, 2, 6, 4, groups, 0.125)


@family("batch_norm instance_norm", NORMALISED)
def _batch_norm(d: Draw) -> Calls:
    flag = "training" if d.op == "batch_norm" else "use_input_stats"
    for shape in ((2, 3, 5), (2, 3, 3, 2), (1, 3, 70)):
        yield call(d(*shape), None, None, **{flag: True})
        for measured in (False, True):
            stats = d.plain(3), d.between(0.001, 2, 3)
            yield call(d(*shape), *stats, d.plain(3), d.plain(3), measured)
            yield call(d(*shape), *stats, momentum=0.25, eps=0.125, **{flag: measured})
    yield call(d(1, 3, 1), None, None, **{flag: True})
    yield call(d(2, 3, 4), d.plain(2), d.between(1, 2, 2), **{flag: False})


@family("normalize", NORMALISED)
def _normalize(d: Draw) -> Calls:
    yield from (call(d(3, 5), p, dim) for p in (2.0, 1.0, 3.0, np.inf) for dim in (1, 0))
    yield from (call(d(*shape), eps=2.0**-10) for shape in ((2, 3, 4), (2, 300), (0, 3), (3,)))
    yield call(d(3, 5), dim=-1, eps=4.0)


@family("glu", regimes("spread nan"))
def _glu(d: Draw) -> Calls:
    yield from (call(d(4, 3, 6), dim) for dim in (-1, 0, 1, 3))
    yield from (call(d(*shape)) for shape in ((2, 70), (0, 2), ()))


@family("prelu", regimes("ties nan infinite"))
def _prelu(d: Draw) -> Calls:
    for shape, count in (((3, 3, 3), 3), ((2, 4), 4), ((2, 3), 1), ((5,), 1), ((), 1), ((2, 3), 2)):
        yield call(d(*shape), d.plain(count))


@family("interpolate", regimes("negative constant"))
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
    yield call(d(1, 1, 4))
    yield call(d(1, 1, 4), 2, 2.0)
    yield call(d(1, 1, 4), 2, mode="bilinear")
    yield call(d(1, 1, 4), 2, mode="nearest", align_corners=True)


@family("grid_sample", regimes("negative constant"))
def _grid_sample(d: Draw) -> Calls:
    modes, paddings = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")
    for mode, padding, align in itertools.product(modes, paddings, (False, True)):
        # Sixteenths scale without rounding, so that a tie between two pixels is a true one.
        grid = d.of(d.rng.integers(-40, 40, (1, 3, 4, 2)) / 16)
        yield call(d(1, 2, 4, 5), grid, mode, padding, align)
    yield call(d(2, 1, 3, 2, 4), d.between(-1.2, 1.2, 2, 2, 2, 2, 3), align_corners=False)
    yield call(d(1, 1, 3, 3), d.plain(1, 2, 2, 3), align_corners=False)


@family("scaled_dot_product_attention", regimes("negative constant small zero"))
def _attention(d: Draw) -> Calls:
    def qkv(queries: int, keys: int, heads: int = 2) -> tuple[Any, ...]:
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
