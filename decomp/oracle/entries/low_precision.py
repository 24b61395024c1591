"""Entries of the scaled, integer and grouped products, and of the quantisation ops.

Where an op's operands are float8 or integer levels, the dtype of a check is that of its result.
"""

import math
from typing import TypeAlias

import numpy as np

from decomp.oracle.arrays import transposed
from decomp.oracle.calls import Operand, call
from decomp.oracle.entries.notation import real_part
from decomp.oracle.entries.products import MULTIPLIED
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.regimes import Regime, drawn, regimes
from decomp.oracle.inputs.values import in_dtype, integers
from prims import dtypes
from prims.core import Array, Shape
from prims.dtypes import DType, float32, int8, int32
from prims.signatures import Arguments
from refs import quantized_decomposed as pt2e
from refs.low_precision import (
    _fake_quantize_learnable_per_channel_affine,
    _fake_quantize_learnable_per_tensor_affine,
    _grouped_mm,
    _int_mm,
    _scaled_mm,
    fake_quantize_per_channel_affine,
    fake_quantize_per_tensor_affine,
)

#: The shape of the data, and the scale, the zero point and any axis that an op takes.
_Parameters: TypeAlias = tuple[Shape, list[Operand]]

_QUANTIZED = regimes("ties negative offset large small zero")
#: A dtype of levels, the range that is used, and a zero point. An odd one turns ties.
_RANGES = (
    (int8, -128, 127, 3),
    (dtypes.uint8, 0, 255, 128),
    (int8, -8, 7, -1),
    (dtypes.int16, -32768, 32767, 0),
    (int32, -(2**20), 2**20, 0),
)


def _any_of(d: Draw, dtype: DType, *shape: int) -> Array:
    """Integers from the whole range of `dtype`."""
    low, high = map(int, dtypes.limits(dtype))
    return in_dtype(integers(low, high, d.rng, d.afforded(shape)), dtype)


def _scales(d: Draw, *shape: int) -> Array:
    """Scales of many sizes; or powers of two, under which the ties of a rounding are exact."""
    exponents = d.rng.uniform(-6, 1, d.afforded(shape))
    is_binary = d.plan.regime is Regime.TIES
    return in_dtype(2.0 ** (d.rng.integers(0, 3, shape) if is_binary else exponents), float32)


@family(_int_mm, regimes=regimes("large"), usual_dtype=int8)
def _integer_product(d: Draw) -> Calls:
    k, m, n = d.size("k", usual=37), d.size("m"), d.size("n")
    is_drawn = d.plan.regime is Regime.LARGE or d.dtype not in dtypes.INTEGER
    a = d(m, k) if is_drawn else _any_of(d, d.dtype, m, k)
    yield call(a, np.full((k, n), 127, int8) if is_drawn else _any_of(d, int8, k, n))
    yield from (call(d(2, 3), _any_of(d, int8, 4, 2)), call(d(3), _any_of(d, int8, 3, 2)))


def _mx_scales(d: Draw, lines: int, k: int) -> Array:
    count = 512 * math.ceil(lines / 128) * math.ceil(k / 128)
    return in_dtype(_scales(d, count), dtypes.float8_e8m0fnu)


@family(_scaled_mm, regimes=regimes("negative offset large constant ties nan"), strided=False)
def _scaled_product(d: Draw) -> Calls:
    k, m, n = d.size("k"), d.size("m", least=1), d.size("n", least=1)
    e4m3, e5m2 = dtypes.float8_e4m3fn, dtypes.float8_e5m2
    is_result = d.dtype in dtypes.FLOATING
    kinds = d.pick("operands", (e4m3, e4m3), (e5m2, e4m3)) if is_result else (d.dtype, d.dtype)
    a, b = (
        in_dtype(drawn(d.plan.regime, float32, d.rng, d.afforded(shape)), kind)
        for shape, kind in zip(((m, k), (k, n)), kinds, strict=True)
    )
    rows, terms, columns = (math.ceil(size / 128) for size in (m, k, n))
    by_block = [
        ((m, terms), (terms, columns)),
        ((m, terms), (terms, n)),
        ((rows, terms), (terms, n)),
    ]
    shapes = d.pick("scaling", ((), ()), ((m, 1), (1, n)), *by_block, None)
    scales = [_scales(d, *x) for x in shapes] if shapes else [_mx_scales(d, x, k) for x in (m, n)]
    result = {"out_dtype": d.dtype if is_result else d.pick("result", float32, None)}
    bias = d.optional(bias=in_dtype(d.rng.standard_normal(n), d.dtype if is_result else float32))
    yield call(a, transposed(b), *scales, **bias, **result, **d.options("use_fast_accum"))
    yield call(a, transposed(b), *scales, scale_result=np.ones((), float32), **result)
    yield call(a, transposed(b), _scales(d, m + 1, 1), _scales(d, 1, n), **result)


@family(_grouped_mm, regimes=MULTIPLIED, strided=False)
def _grouped_product(d: Draw) -> Calls:
    """PyTorch wants each stride to be a multiple of 16 bytes. Some groups are empty."""
    k, n = (8 * math.ceil(d.size(name, least=1) / 8) for name in "kn")
    m, count = d.size("m", least=1, usual=11), d.count("groups", 1, 521, usual=3)
    left, right, length = d.pick(
        "ranks", ((), (count,), m), ((count,), (), n), ((), (), k), ((count,), (count,), 0)
    )
    offs = np.append(np.sort(d.rng.integers(0, length, count - 1, endpoint=True)), length)
    a, b = d(*left, m, k), d(*right, n, k).swapaxes(-1, -2)
    b = d.pick("layout", b, np.ascontiguousarray(b))
    groups = {"offs": in_dtype(offs, int32)} if length else {}
    yield call(a, b, **groups, **d.options(out_dtype=[d.dtype]))
    yield from (call(a, b), call(a, b, offs), call(a, b, **groups, bias=d(n)))


def _beside(x: Array, parameter: Operand, axis: int | None) -> Array:
    """A scale or a zero point for each element of `x`."""
    found = real_part(parameter)
    if axis is not None:
        return found.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    each = np.repeat(found.ravel(), x.size // max(found.size, 1))  # By tensor, token or group.
    return each.reshape(x.shape)


def _near_a_tie(eps: float, input: Array, axis: int | None = None, **rest: Operand) -> Array:
    """Where a rounding in float32 may change the level. A tie that is exact must go to even."""
    scale, zero = (_beside(input, x, axis) for x in [*rest.values()][:2])
    steps = real_part(input) / scale
    gap = np.minimum(np.abs(steps % 1 - 0.5), np.abs((steps + zero) % 1 - 0.5))
    is_exact = (gap == 0) & (np.frexp(scale)[0] == 0.5)
    return np.asarray((gap <= 2.0**-22 * (np.abs(steps) + np.abs(zero))) & ~is_exact)


def _by_tensor(d: Draw, zero: int) -> _Parameters:
    scale = _scales(d)
    numbers: list[Operand] = [float(scale), zero]
    tensors: list[Operand] = [scale.reshape(1), np.full(1, zero, int32)]
    return d.shape(2, 1, 4, 0), d.pick("parameters", numbers, tensors)


def _zero_points(d: Draw, zero: int, *shape: int) -> Array:
    return in_dtype(zero + d.rng.integers(0, 4, shape), int32)


def _by_channel(d: Draw, zero: int) -> _Parameters:
    shape, axis = d.along(2, 1, 4, least=1)
    return shape, [_scales(d, shape[axis]), _zero_points(d, zero, shape[axis]), axis % len(shape)]


def _by_token(d: Draw, zero: int) -> _Parameters:
    shape = d.shape(2, 3, 1)
    return shape, [_scales(d, *shape[:-1], 1), _zero_points(d, zero, *shape[:-1], 1)]


def _by_group(d: Draw, zero: int) -> _Parameters:
    size = _group_size(d)
    groups = math.ceil(d.size("columns", least=1, usual=2 * size) / size)
    shape = d.size("rows", least=1), groups
    return (shape[0], groups * size), [_scales(d, *shape), _zero_points(d, zero, *shape)]


def _group_size(d: Draw) -> int:
    return d.pick("group_size", 4, 32, 128)


def _parameters(d: Draw, zero: int) -> _Parameters:
    if d.takes("axis") or d.takes("group_size"):
        return _by_channel(d, zero) if d.takes("axis") else _by_group(d, zero)
    return _by_token(d, zero) if d.takes("scales") else _by_tensor(d, zero)


@family(
    fake_quantize_per_tensor_affine,
    fake_quantize_per_channel_affine,
    regimes=(*_QUANTIZED, Regime.NAN),
    unjudged=_near_a_tie,
)
def _fake_quantize(d: Draw) -> Calls:
    _, low, high, zero = d.pick("range", *_RANGES[:3])
    shape, parameters = _parameters(d, zero)
    yield from (call(d(*shape), *parameters, *ends) for ends in ((low, high), (high, low)))


@family(
    _fake_quantize_learnable_per_tensor_affine,
    _fake_quantize_learnable_per_channel_affine,
    regimes=_QUANTIZED,
    unjudged=lambda eps, input, scale, zero_point, **rest: _near_a_tie(
        eps, input, scale=scale, zero_point=np.rint(zero_point), **rest
    ),
)
def _learnable(d: Draw) -> Calls:
    _, low, high, zero = d.pick("range", *_RANGES[:3])
    shape, (scale, zeros, *axis) = _parameters(d, zero)
    vectors = (in_dtype(np.ravel(x) + shift, float32) for x, shift in ((scale, 0), (zeros, 0.7)))
    yield call(d(*shape), *vectors, *axis, low, high, **d.options(grad_factor=[0.5]))


@family(
    pt2e.quantize_per_tensor,
    pt2e.quantize_per_channel,
    pt2e.quantize_per_token,
    pt2e.quantize_per_channel_group,
    regimes=_QUANTIZED,
    unjudged=_near_a_tie,
)
def _quantize(d: Draw) -> Calls:
    dtype, low, high, zero = d.pick("range", *_RANGES)
    shape, parameters = _parameters(d, zero)
    size = [_group_size(d)] if d.takes("group_size") else []
    yield from (call(d(*shape), *parameters, low, top, dtype, *size) for top in (high, 2**31))


@family(
    pt2e.dequantize_per_tensor,
    pt2e.dequantize_per_channel,
    pt2e.dequantize_per_token,
    pt2e.dequantize_per_channel_group,
    regimes=(),
)
def _dequantize(d: Draw) -> Calls:
    dtype, low, high, zero = d.pick("range", *_RANGES)
    shape, (scale, zeros, *axis) = _parameters(d, zero)
    levels = in_dtype(integers(low, high, d.rng, d.afforded(shape)), dtype)
    is_symmetric = (axis or d.takes("group_size")) and d.pick("is symmetric", False, True)
    parameters = scale, None if is_symmetric else zeros, *axis
    size = [_group_size(d)] if d.takes("group_size") else []
    name = "out_dtype" if d.takes("out_dtype") else "output_dtype"
    result = {name: d.pick(name, d.dtype, *[dtypes.bfloat16] * (d.dtype == float32))}
    yield call(levels, *parameters, low, high, dtype, *size, **result)


def _slightly_lopsided(input: Array, **_: object) -> list[Arguments]:
    """Data with ends of one size put the zero point on a tie, which a rounding then decides."""
    x = input.astype(dtypes.computation(input.dtype))
    return [{"input": np.where(x > 0, x * (1 + by), x)} for by in (-(2.0**-20), 2.0**-20)]


@family(pt2e.choose_qparams_symmetric, pt2e.choose_qparams_per_token, regimes=_QUANTIZED)
@family(
    pt2e.choose_qparams,
    pt2e.choose_qparams_per_token_asymmetric,
    regimes=_QUANTIZED,
    equivalents=_slightly_lopsided,
)
def _choose_qparams(d: Draw) -> Calls:
    x = d(*d.shape(2, 1, 3, least=1))
    if d.takes("eps"):
        dtype, low, high, _ = d.pick("range", *_RANGES[:3])
        yield call(x, low, high, d.pick("eps", 2.0**-12, 0.25), dtype)
    yield call(x, 1, 9, 0.25, int8) if d.takes("eps") else call(x, int8)
