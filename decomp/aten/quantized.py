"""Scaled products, fake quantisation and grouped products whose refs have other signatures.

Each function has the parameters of its schema. A name with `::` is of an op outside ATen.
"""

from collections.abc import Sequence

import refs
from decomp.aten.declaration import Overloads, call_of
from decomp.aten.program import ProgramError
from refs import quantized_decomposed
from refs.core import DType, Tensor, cast, widened
from refs.low_precision import _grouped_mm, _scaled_mm, fake_quantize

#: The recipes and swizzles of `_scaled_mm_v2` whose scales are as `_scaled_mm` takes them.
_BY_TENSOR, _BY_ROW, _SWIZZLED_MX = (0, 0), (1, 0), (3, 1)


def _scaled_by_recipe(
    self: Tensor,
    mat2: Tensor,
    scale_a: Sequence[Tensor],
    recipe_a: Sequence[int],
    swizzle_a: Sequence[int],
    scale_b: Sequence[Tensor],
    recipe_b: Sequence[int],
    swizzle_b: Sequence[int],
    bias: Tensor | None,
    out_dtype: DType | None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Tensor:
    kinds = {(*recipe_a, *(swizzle_a or [0])), (*recipe_b, *(swizzle_b or [0]))}
    is_matmul = [*contraction_dim] in ([], [1, 0])
    if not is_matmul or kinds not in ({_BY_TENSOR}, {_BY_ROW}, {_SWIZZLED_MX}):
        raise ProgramError(
            "we have its TensorWise, RowWise and swizzled BlockWise1x32 forms alone."
        )
    return _scaled_mm(self, mat2, *scale_a, *scale_b, bias, None, out_dtype, use_fast_accum)


def _int8_linear(self: Tensor, mat2: Tensor, scales: Tensor) -> Tensor:
    x = widened(self)
    return cast(x @ cast(mat2, x.dtype).T * scales, self.dtype)


def masked_per_tensor(
    self: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int,
    quant_min: int,
    quant_max: int,
    fake_quant_enabled: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Fake quantisation with one scale, and where its gradient passes."""
    arguments = self, scale, zero_point, quant_min, quant_max
    result = fake_quantize.fake_quantize_per_tensor_affine(*arguments)
    inside = fake_quantize.per_tensor(*arguments).inside
    if fake_quant_enabled is None:
        return result, inside
    is_off = fake_quant_enabled.reshape(()) == 0
    return refs.where(is_off, self, result), inside | is_off


def masked_per_channel(
    self: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int, quant_max: int
) -> tuple[Tensor, Tensor]:
    """The same with a scale for each index of `axis`."""
    arguments = self, scale, zero_point, axis, quant_min, quant_max
    result = fake_quantize.fake_quantize_per_channel_affine(*arguments)
    return result, fake_quantize.per_channel(*arguments).inside


def _any_per_channel(
    input: Tensor, scales: Tensor, zero_points: Tensor, axis: int, quant_min: int, quant_max: int
) -> Tensor:
    return fake_quantize.fake_quantize_per_channel_affine(
        input, scales.detach().float(), zero_points.int(), axis, quant_min, quant_max
    )


def _experts(input: Tensor, weight: Tensor, offs: Tensor) -> Tensor:
    return _grouped_mm(input, weight, offs.int())


def _experts_backward(
    input: Tensor, weight: Tensor, offs: Tensor, grad_output: Tensor
) -> tuple[Tensor, Tensor]:
    return _experts(grad_output, weight.mT, offs), _experts(input.T, grad_output, offs)


_PER_TENSOR = call_of(fake_quantize.fake_quantize_per_tensor_affine, masked_per_tensor)

TABLE: Overloads = {
    "_scaled_mm_v2": call_of(_scaled_mm, _scaled_by_recipe),
    "_weight_int8pack_mm": _int8_linear,
    "fake_quantize_per_tensor_affine_cachemask": _PER_TENSOR,
    "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams": _PER_TENSOR,
    "fake_quantize_per_channel_affine_cachemask": call_of(
        fake_quantize.fake_quantize_per_channel_affine, masked_per_channel
    ),
    "fake_quantize_per_tensor_affine_cachemask_backward": lambda grad, mask: grad * mask,
    "fake_quantize_per_channel_affine_cachemask_backward": lambda grad, mask: grad * mask,
    "quantized_decomposed::fake_quant_per_channel": _any_per_channel,
    "quantized_decomposed::convert_element_type": lambda input, dtype: input.to(dtype, copy=True),
    "quantized_decomposed::_choose_qparams_per_token_asymmetric_impl": (
        quantized_decomposed.choose_qparams_per_token_asymmetric
    ),
    # In float32, Hugging Face's mixtures of experts export these in place of `_grouped_mm`.
    "transformers::grouped_mm_fallback": _experts,
    "transformers::grouped_mm_fallback_backward": _experts_backward,
}
