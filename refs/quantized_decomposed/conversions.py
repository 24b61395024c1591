"""Between floats and the integer levels that stand for them: `x = (level - zero_point) * scale`."""

import math

from prims import dtypes
from prims.dtypes import float32, int32, int64
from prims.promotion import join
from prims.symbolic import expect
from refs.core import FLOATING, DType, Tensor, cast, is_tensor, ref, require_dtype
from refs.low_precision.scales import QuantizationError, by_channel, lone

__all__ = [
    "dequantize_per_channel", "dequantize_per_channel_group", "dequantize_per_tensor",
    "dequantize_per_token", "quantize_per_channel", "quantize_per_channel_group",
    "quantize_per_tensor", "quantize_per_token",
]  # fmt: skip

#: The dtypes that hold levels, and those of the floats that are quantised.
LEVELS = dtypes.INTEGER - {int64} | {dtypes.uint16, dtypes.float8_e4m3fn, dtypes.float8_e5m2}
QUANTIZED = FLOATING - {dtypes.float64}


def require_among(op: str, name: str, dtype: DType, accepted: frozenset[DType]) -> None:
    """Refuse a dtype with the class of error that PyTorch has here."""
    if dtype not in accepted:
        raise QuantizationError(f"{op}: {name} is {dtype}; use one of {dtypes.listed(accepted)}.")


def _quantized(
    op: str, levels: Tensor, low: Tensor | int, high: Tensor | int, dtype: DType
) -> Tensor:
    """Whole floats, clamped and converted."""
    require_among(op, "dtype", dtype, LEVELS)
    least, most = dtypes.limits(dtype)
    if not (is_tensor(low) or is_tensor(high)) and (low < least or high > most):
        raise QuantizationError(f"{op}: {dtype} cannot hold the levels from {low} to {high}.")
    levels = levels.clamp(lone(op, low, levels.dtype), lone(op, high, levels.dtype))
    if dtype == int32:  # In float32, its highest value rounds up out of the range.
        levels = cast(levels, int64).clamp(lone(op, low, int64), lone(op, high, int64))
    return cast(levels, dtype)


def _steps(input: Tensor, scales: Tensor) -> Tensor:
    """`input / scales` as PyTorch rounds it, in float32 unless an operand is wider."""
    dtype = join(join(input.dtype, scales.dtype), float32)
    return cast(input, dtype) * cast(scales, dtype).reciprocal()


def _dequantized(
    op: str, input: Tensor, scales: Tensor, zero_points: Tensor | None, dtype: DType
) -> Tensor:
    require_dtype(op, input.dtype, dtypes.ANY_REAL)
    require_dtype(op, dtype, FLOATING, "a result")
    levels = cast(input, wide := dtypes.computation(dtype))
    steps = levels if zero_points is None else levels - cast(zero_points, wide)
    return cast(steps * cast(scales, wide), dtype)


@ref(jumps=True)
def quantize_per_tensor(
    input: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int,
    quant_min: Tensor | int,
    quant_max: Tensor | int,
    dtype: DType,
) -> Tensor:
    """`clamp(round(x * (1 / scale)) + zero_point, quant_min, quant_max)`, converted to `dtype`.

    It computes in float32, and a tie rounds to even. NaN has no defined level. Each parameter is a
    number or a tensor of one element. `dtype` is an integer dtype of up to 32 bits, uint32 aside,
    float8_e4m3fn or float8_e5m2, and must hold the range.

    >>> quantize_per_tensor(tensor([0.25, 0.75, 99.0]), 0.5, 1, -128, 127, int8)
    tensor([  1,   3, 127], dtype=int8)
    """
    op = "quantize_per_tensor"
    require_among(op, "the input", input.dtype, QUANTIZED)
    steps = cast(input, float32) * lone(op, 1 / scale, float32)
    return _quantized(
        op, steps.round() + lone(op, zero_point, float32), quant_min, quant_max, dtype
    )


@ref()
def dequantize_per_tensor(
    input: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int,
    quant_min: Tensor | int,
    quant_max: Tensor | int,
    dtype: DType,
    *,
    out_dtype: DType | None = None,
) -> Tensor:
    """`(input - zero_point) * scale` in `out_dtype`, by default float32.

    `dtype` must be that of `input`. The range only describes it, and is not applied.

    >>> dequantize_per_tensor(tensor([1, 3], dtype=int8), 0.5, 1, -128, 127, int8)
    tensor([0., 1.])
    """
    op, result = "dequantize_per_tensor", float32 if out_dtype is None else out_dtype
    require_among(op, "dtype", dtype, LEVELS)
    require_among(op, "the input", input.dtype, frozenset({dtype}))
    scale, zero_point = (lone(op, x, dtypes.computation(result)) for x in (scale, zero_point))
    return _dequantized(op, input, scale, zero_point, result)


@ref(jumps=True)
def quantize_per_channel(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    axis: int,
    quant_min: int,
    quant_max: int,
    dtype: DType,
) -> Tensor:
    """`quantize_per_tensor`, with vectors of a scale and a zero point for each index of `axis`.

    It computes in float64 if the scales have that dtype.

    >>> quantize_per_channel(ones(2), tensor([0.5, 0.25]), tensor([0, 1]), 0, -128, 127, int8)
    tensor([2, 5], dtype=int8)
    """
    op = "quantize_per_channel"
    require_among(op, "the input", input.dtype, QUANTIZED)
    scales, zero_points = (by_channel(op, x, input, axis) for x in (scales, zero_points))
    return _quantized(op, _steps(input, scales).round() + zero_points, quant_min, quant_max, dtype)


@ref()
def dequantize_per_channel(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    axis: int,
    quant_min: int,
    quant_max: int,
    dtype: DType,
    *,
    out_dtype: DType | None = None,
) -> Tensor:
    """`dequantize_per_tensor`, with vectors of a scale and a zero point for each index of `axis`.

    Zero points of None are 0.

    >>> levels = tensor([2, 4], dtype=int8)
    >>> dequantize_per_channel(levels, tensor([0.5, 0.25]), None, 0, -128, 127, int8)
    tensor([1., 1.])
    """
    op, result = "dequantize_per_channel", float32 if out_dtype is None else out_dtype
    require_among(op, "dtype", dtype, LEVELS)
    require_among(op, "the input", input.dtype, frozenset({dtype}))
    zeros = None if zero_points is None else by_channel(op, zero_points, input, axis)
    return _dequantized(op, input, by_channel(op, scales, input, axis), zeros, result)


@ref(jumps=True)
def quantize_per_token(
    input: Tensor, scales: Tensor, zero_points: Tensor, quant_min: int, quant_max: int, dtype: DType
) -> Tensor:
    """`clamp(round(x * (1 / scales) + zero_points), quant_min, quant_max)`, converted to `dtype`.

    For `input` of shape (..., n) the scales and the zero points have shape (..., 1). Unlike in
    `quantize_per_tensor`, the zero point is added before rounding, so an odd one turns the ties.

    >>> quantize_per_token(tensor([[0.25, 1.0]]), tensor([[0.5]]), tensor([[1]]), -128, 127, int8)
    tensor([[2, 3]], dtype=int8)
    """
    op, tokens = "quantize_per_token", math.prod(input.shape[:-1])
    require_dtype(op, input.dtype, FLOATING)
    if not all(expect(x.numel() == tokens) for x in (scales, zero_points)):
        raise QuantizationError(
            f"{op}: shape {input.shape} needs {tokens} scales and zero points, got shapes "
            f"{scales.shape} and {zero_points.shape}."
        )
    return _quantized(
        op, (_steps(input, scales) + zero_points).round(), quant_min, quant_max, dtype
    )


@ref()
def dequantize_per_token(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    quant_min: int,
    quant_max: int,
    dtype: DType,
    output_dtype: DType,
) -> Tensor:
    """`(input - zero_points) * scales` in `output_dtype`, with parameters of shape (..., 1).

    The range and `dtype` only describe `input`.

    >>> levels = tensor([[2, 3]], dtype=int8)
    >>> dequantize_per_token(levels, tensor([[0.5]]), tensor([[1]]), -128, 127, int8, float32)
    tensor([[0.5000, 1.0000]])
    """
    return _dequantized("dequantize_per_token", input, scales, zero_points, output_dtype)


def _in_groups(op: str, input: Tensor, scales: Tensor, size: int) -> Tensor:
    """A matrix with a row for each group of `size` columns."""
    if input.ndim == 2 and scales.shape[-1:] == (1,) and size > input.shape[1]:
        size = input.shape[1]
    elif input.ndim != 2 or size < 2 or not expect(input.shape[1] % size == 0):
        raise QuantizationError(
            f"{op}: expected a matrix whose rows are whole groups of 2 or more elements, got shape "
            f"{input.shape} and group_size={size}."
        )
    return input.reshape(scales.numel(), size)


@ref(jumps=True)
def quantize_per_channel_group(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor,
    quant_min: int,
    quant_max: int,
    dtype: DType,
    group_size: int,
) -> Tensor:
    """`quantize_per_token` of each `group_size` columns of an (m, n) matrix.

    The scales and the zero points have shape (m, n / group_size), or (m, 1) if a row is shorter
    than a group.

    >>> scales, zero_points = tensor([[0.5, 0.25]]), zeros(1, 2)
    >>> quantize_per_channel_group(ones(1, 4), scales, zero_points, -8, 7, int8, 2)
    tensor([[2, 2, 4, 4]], dtype=int8)
    """
    groups = _in_groups("quantize_per_channel_group", input, scales, group_size)
    parameters = scales.flatten()[:, None], zero_points.flatten()[:, None]
    return quantize_per_token(groups, *parameters, quant_min, quant_max, dtype).reshape(input.shape)


@ref()
def dequantize_per_channel_group(
    input: Tensor,
    scales: Tensor,
    zero_points: Tensor | None,
    quant_min: int,
    quant_max: int,
    dtype: DType,
    group_size: int,
    output_dtype: DType,
) -> Tensor:
    """`dequantize_per_token` of each `group_size` columns of an (m, n) matrix.

    The parameters are shaped as for `quantize_per_channel_group`. Zero points of None are 0.

    >>> levels = tensor([[2, 2, 4, 4]], dtype=int8)
    >>> dequantize_per_channel_group(levels, tensor([[0.5, 0.25]]), None, -8, 7, int8, 2, float32)
    tensor([[1., 1., 1., 1.]])
    """
    op = "dequantize_per_channel_group"
    groups = _in_groups(op, input, scales, group_size)
    zeros = None if zero_points is None else zero_points.flatten()[:, None]
    values = _dequantized(op, groups, scales.flatten()[:, None], zeros, output_dtype)
    return values.reshape(input.shape)
