"""The op of quantisation-aware training that tracks a range, and fake-quantises within it."""

import refs
from decomp.aten.declaration import Overloads
from decomp.aten.quantized import masked_per_channel, masked_per_tensor
from refs import where
from refs.core import Tensor

#: The scale of an empty range, and the least scale: one whose reciprocal float16 can hold.
_EMPTY_SCALE, _LEAST_SCALE = 0.1, 6.1e-5


def _parameters(
    low: Tensor, high: Tensor, quant_min: int, quant_max: int, symmetric: bool
) -> tuple[Tensor, Tensor]:
    """The scale and the zero point of a range, which is first stretched to hold 0."""
    steps, low, high = quant_max - quant_min, low.clamp(max=0), high.clamp(min=0)
    below, above = steps // 2 + 1, steps // 2
    is_centred = (low < 0) & (high > 0) & symmetric
    width = where(
        is_centred, refs.maximum(-low / below, high / above) * (below + above), high - low
    )
    scale = where((steps / width).isinf(), _EMPTY_SCALE, width / steps)
    # Either end gives the same zero point, unless the range is empty: then that nearer 0 does.
    is_by_low = abs(quant_min) - low / scale < abs(quant_max) + high / scale
    by_ends = where(is_by_low, quant_min - low / scale, quant_max - high / scale)
    zero_point = where(is_centred, (quant_min + quant_max) / 2, by_ends)
    return scale.clamp(min=_LEAST_SCALE), zero_point.round().clamp(quant_min, quant_max).int()


def _observed(
    self: Tensor,
    observer_on: Tensor,
    fake_quant_on: Tensor,
    running_min: Tensor,
    running_max: Tensor,
    scale: Tensor,
    zero_point: Tensor,
    averaging_const: float,
    quant_min: int,
    quant_max: int,
    ch_axis: int,
    per_row_fake_quant: bool = False,
    symmetric_quant: bool = False,
) -> tuple[Tensor, ...]:
    """The result, its mask, and the new values of the four tensors of state."""
    is_observed, is_quantized = (flag.reshape(()) != 0 for flag in (observer_on, fake_quant_on))
    x = self.detach().float()
    seen = (
        x.movedim(ch_axis, 0).unsqueeze(-1).flatten(1).aminmax(dim=1)
        if per_row_fake_quant
        else x.aminmax()
    )
    low, high = (
        where(is_observed, where(old.isinf(), new, old + averaging_const * (new - old)), old)
        for old, new in zip((running_min, running_max), seen, strict=True)
    )
    chosen = _parameters(low, high, quant_min, quant_max, symmetric_quant)
    scale, zero_point = (
        where(is_quantized, new, old) for new, old in zip(chosen, (scale, zero_point), strict=True)
    )
    if per_row_fake_quant:
        result, inside = masked_per_channel(self, scale, zero_point, ch_axis, quant_min, quant_max)
    else:
        result, inside = masked_per_tensor(self, scale, zero_point, quant_min, quant_max)
    return where(is_quantized, result, self), inside | ~is_quantized, low, high, scale, zero_point


def _observe(**arguments: Tensor) -> tuple[Tensor, Tensor]:
    """The result and its mask, with the state written in place."""
    result, inside, *state = _observed(**arguments)  # type: ignore[arg-type]
    for name, new in zip(("running_min", "running_max", "scale", "zero_point"), state, strict=True):
        arguments[name].copy_(new)
    return result, inside


TABLE: Overloads = {
    "_fused_moving_avg_obs_fq_helper_functional": _observed,
    "_fused_moving_avg_obs_fq_helper": _observe,
    "fused_moving_avg_obs_fake_quant": lambda **arguments: _observe(**arguments)[0],
}
