"""Choosing a scale and a zero point from the data, as dynamic quantisation does on each call."""

from prims.dtypes import finfo, float16, float32, float64, int8, int64, uint8
from refs.core import FLOATING, DType, Tensor, cast, ref, require_dtype, widened
from refs.creation import full, zeros_like
from refs.elementwise import maximum, where
from refs.low_precision.scales import QuantizationError
from refs.quantized_decomposed.conversions import LEVELS, QUANTIZED, require_among

__all__ = [
    "choose_qparams", "choose_qparams_per_token", "choose_qparams_per_token_asymmetric",
    "choose_qparams_symmetric",
]  # fmt: skip


def _ends(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The least and the greatest of each row and of 0, which must have a level of its own."""
    rows = widened(rows)
    return rows.amin(-1, keepdim=True).clamp(max=0), rows.amax(-1, keepdim=True).clamp(min=0)


def _require_range(op: str, input: Tensor, low: int, high: int, dtype: DType) -> None:
    require_among(op, "the input", input.dtype, QUANTIZED)
    require_among(op, "dtype", dtype, LEVELS)
    if not low <= 0 <= high or low == high:
        raise QuantizationError(f"{op}: the levels {low} to {high} must hold 0 and one more.")


@ref(jumps=True)
def choose_qparams(
    input: Tensor, quant_min: int, quant_max: int, eps: float, dtype: DType
) -> tuple[Tensor, Tensor]:
    """The scale and the zero point that spread the levels over the range of `input` and 0.

    With `low` and `high` for the ends of that range, `scale = (high - low) / (quant_max -
    quant_min)`, but at least `eps`, and the zero point is the level nearest to `quant_min - low /
    scale`. Both are computed in float32, and have shape (1,) and the dtypes float64 and int64.

    >>> choose_qparams(tensor([-1.0, 2.0]), -4, 2, 1e-5, int8)
    (tensor([0.5000], dtype=float64), tensor([-2]))
    """
    _require_range("choose_qparams", input, quant_min, quant_max, dtype)
    low, high = _ends(input.flatten())
    scale = ((high - low) / (quant_max - quant_min)).clamp(min=eps)
    zero_point = quant_min - cast((low / scale).round(), int64)
    return cast(scale, float64), zero_point.clamp(quant_min, quant_max)


@ref()
def choose_qparams_symmetric(
    input: Tensor, quant_min: int, quant_max: int, eps: float, dtype: DType
) -> tuple[Tensor, Tensor]:
    """`choose_qparams` for a range from `-m` to `m`, where `m` is the greatest magnitude.

    The zero point is 128 for uint8, and else 0.

    >>> choose_qparams_symmetric(tensor([-1.0, 2.0]), -4, 4, 1e-5, int8)
    (tensor([0.5000], dtype=float64), tensor([0]))
    """
    _require_range("choose_qparams_symmetric", input, quant_min, quant_max, dtype)
    low, high = _ends(input.flatten())
    scale = (maximum(-low, high) / ((quant_max - quant_min) / 2)).clamp(min=eps)
    return cast(scale, float64), full((1,), 128 if dtype == uint8 else 0)


@ref()
def choose_qparams_per_token(input: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """For each row of (..., n), the scale `max(abs(row), 1e-5) / 127` and a zero point of 0.

    Both have shape (..., 1) and the dtype of `input`, or float32 for float16. `dtype` must be int8.

    >>> choose_qparams_per_token(tensor([[-254.0, 2.0]]), int8)
    (tensor([[2.]]), tensor([[0.]]))
    """
    require_dtype("choose_qparams_per_token", input.dtype, FLOATING)
    require_among("choose_qparams_per_token", "dtype", dtype, frozenset({int8}))
    scales = widened(input).abs().amax(-1, keepdim=True).clamp(min=1e-5) / 127
    scales = cast(scales, float32 if input.dtype == float16 else input.dtype)
    return scales, zeros_like(scales)


@ref(jumps=True)
def choose_qparams_per_token_asymmetric(input: Tensor, dtype: DType) -> tuple[Tensor, Tensor]:
    """`choose_qparams` of each row of (..., n), for the levels -128 to 127, whatever `dtype` is.

    The least scale is float32's epsilon, and the results have shape (..., 1). The zero point is the
    level nearest to `-128 - low / scale` if `(low + high) / scale > 1`, and otherwise to `127 -
    high / scale`.

    >>> choose_qparams_per_token_asymmetric(tensor([[-10.0, 500.0]]), int8)
    (tensor([[2.]], dtype=float64), tensor([[-123]]))
    """
    require_dtype("choose_qparams_per_token_asymmetric", input.dtype, FLOATING)
    low, high = _ends(input)
    scales = ((high - low) / 255).clamp(min=float(finfo(float32).eps))
    below, above = low / scales, high / scales
    zero_points = where((below - 128) + (above + 127) > 0, -128 - below, 127 - above)
    return cast(scales, float64), cast(zero_points.clamp(-128, 127).round(), int64)
