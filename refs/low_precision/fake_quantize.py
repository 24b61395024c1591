"""Fake quantisation: rounding floats to integer levels and back, as training for them does."""

from prims.dtypes import FLOATING, bfloat16, computation, float16, float32, int32
from refs.core import Tensor, cast, is_tensor, ref, refuse_if, require_dtype, widened
from refs.elementwise import fmax, where
from refs.low_precision.scales import by_channel, lone

__all__ = [
    "_fake_quantize_learnable_per_channel_affine", "_fake_quantize_learnable_per_tensor_affine",
    "fake_quantize_per_channel_affine", "fake_quantize_per_tensor_affine",
]  # fmt: skip


class Levels:
    """The integer level of each element. The scale and the zero point broadcast with `input`."""

    def __init__(
        self, op: str, input: Tensor, scale: Tensor, zero_point: Tensor, low: int, high: int
    ) -> None:
        require_dtype(op, input.dtype, FLOATING)
        refuse_if(low > high, "{}: quant_min={} is above quant_max={}.", op, low, high)
        self._x, self._dtype = widened(input), input.dtype
        self._scale, self._zero = cast(scale, self._x.dtype), cast(zero_point, self._x.dtype)
        steps, zero = self._x.detach() * self._scale.detach().reciprocal(), self._zero.detach()
        level = (steps + zero).round() if zero_point.dtype in FLOATING else steps.round() + zero
        #: Where the level is within the range, and so the gradient passes.
        self.inside = (level >= low) & (level <= high)
        self._steps, self._from_zero = steps, fmax(level, low).clamp(max=high) - zero

    def values(self) -> Tensor:
        """What the levels stand for, with the gradient passed straight through to `input`."""
        return cast(self._straight_through(), self._dtype)

    def learnable_values(self, zero_point: Tensor, grad_factor: float) -> Tensor:
        """`values`, with the gradients of learned step size quantisation in the parameters."""
        by_scale = self._from_zero - where(self.inside, self._steps, 0)
        by_zero = where(self.inside, 0, -self._scale.detach())
        learned = by_scale * _variation(self._scale) + by_zero * _variation(zero_point)
        return cast(self._straight_through() + grad_factor * learned, self._dtype)

    def _straight_through(self) -> Tensor:
        return self._from_zero * self._scale.detach() + _variation(where(self.inside, self._x, 0))


def _variation(x: Tensor) -> Tensor:
    """Zero, with the derivative of `x`."""
    return x - x.detach()


def _require_level(op: str, zero_point: Tensor | int, low: int, high: int) -> None:
    outside = (zero_point < low) | (zero_point > high)
    refuse_if(outside, "{}: zero_point must be between quant_min and quant_max.", op)


def per_tensor(
    input: Tensor, scale: Tensor | float, zero_point: Tensor | int, quant_min: int, quant_max: int
) -> Levels:
    """The levels under one scale."""
    op = "fake_quantize_per_tensor_affine"
    require_dtype(op, input.dtype, FLOATING)
    if not is_tensor(zero_point):
        _require_level(op, zero_point, quant_min, quant_max)
    parameters = lone(op, scale, computation(input.dtype)), lone(op, zero_point, int32)
    return Levels(op, input, *parameters, quant_min, quant_max)


def per_channel(
    input: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int, quant_max: int
) -> Levels:
    """The levels under one scale for each index of `axis`."""
    op = "fake_quantize_per_channel_affine"
    require_dtype(op, scale.dtype, frozenset({float32, bfloat16}), "scale")
    require_dtype(op, zero_point.dtype, frozenset({int32, float32, float16}), "zero_point")
    refuse_if(axis < 0, "{}: axis must count from the front, got {}.", op, axis)
    if zero_point.dtype == int32:
        _require_level(op, zero_point, quant_min, quant_max)
    scale, zero_point = (by_channel(op, x, input, axis) for x in (scale, zero_point))
    return Levels(op, input, scale, zero_point, quant_min, quant_max)


@ref(nondifferentiable=["scale", "zero_point"], jumps=True)
def fake_quantize_per_tensor_affine(
    input: Tensor, scale: Tensor | float, zero_point: Tensor | int, quant_min: int, quant_max: int
) -> Tensor:
    """`(clamp(round(x * (1 / scale)) + zero_point, quant_min, quant_max) - zero_point) * scale`.

    A tie rounds to even, and NaN takes the level `quant_min`. The scale and the zero point are
    numbers, or tensors of one element. The gradient is 1 where nothing was clamped, and else 0.

    >>> fake_quantize_per_tensor_affine(tensor([0.3, 0.75, 9.0]), 0.5, 0, -4, 3)
    tensor([0.5000, 1.0000, 1.5000])
    """
    return per_tensor(input, scale, zero_point, quant_min, quant_max).values()


@ref(nondifferentiable=["scale", "zero_point"], jumps=True)
def fake_quantize_per_channel_affine(
    input: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int, quant_max: int
) -> Tensor:
    """`fake_quantize_per_tensor_affine`, with a scale and a zero point for each index of `axis`.

    Both are vectors. A zero point of int32 is added after rounding, and a floating one before.

    >>> scale, zero_point = tensor([0.5, 0.25]), zeros(2, dtype=int32)
    >>> fake_quantize_per_channel_affine(full((2,), 0.3), scale, zero_point, 0, -4, 3)
    tensor([0.5000, 0.2500])
    """
    return per_channel(input, scale, zero_point, axis, quant_min, quant_max).values()


def _nearest_level(zero_point: Tensor, low: int, high: int) -> Tensor:
    return cast(zero_point.detach().round().clamp(low, high), int32)


@ref(jumps=True)
def _fake_quantize_learnable_per_tensor_affine(
    input: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    quant_min: int,
    quant_max: int,
    grad_factor: float = 1.0,
) -> Tensor:
    """`fake_quantize_per_tensor_affine`, at the level that is nearest to a floating `zero_point`.

    With `q` for an element's level less the zero point, its slope in `scale` is `q - x / scale`, or
    `q` where it was clamped. That in `zero_point` is 0, or `-scale` where it was clamped. Both
    slopes are multiplied by `grad_factor`.

    >>> _fake_quantize_learnable_per_tensor_affine(tensor([9.0]), ones(1), tensor([0.7]), -4, 3)
    tensor([2.])
    """
    nearest = _nearest_level(zero_point, quant_min, quant_max)
    levels = per_tensor(input, scale, nearest, quant_min, quant_max)
    return levels.learnable_values(zero_point.reshape(()), grad_factor)


@ref(jumps=True)
def _fake_quantize_learnable_per_channel_affine(
    input: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    axis: int,
    quant_min: int,
    quant_max: int,
    grad_factor: float = 1.0,
) -> Tensor:
    """`_fake_quantize_learnable_per_tensor_affine`, with parameters for each index of `axis`.

    >>> scale, zero_point = tensor([1.0, 2.0]), tensor([0.7, 0.0])
    >>> _fake_quantize_learnable_per_channel_affine(full((2,), 9.0), scale, zero_point, 0, -4, 3)
    tensor([2., 6.])
    """
    nearest = _nearest_level(zero_point, quant_min, quant_max)
    levels = per_channel(input, scale, nearest, axis, quant_min, quant_max)
    zero_point = by_channel("fake_quantize_per_channel_affine", zero_point, input, axis)
    return levels.learnable_values(zero_point, grad_factor)
