"""ATen's layers that `nn.functional` spells otherwise, with the parameters of ATen's schema."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import refs
from decomp.aten.program import ProgramError
from refs import Tensor
from refs.core import DType, Shape, widened
from refs.nn import functional

Function = Callable[..., Any]

_BAG_MODES = {0: "sum", 1: "mean", 2: "max"}
_GRID_MODES = {0: "bilinear", 1: "nearest", 2: "bicubic"}
_GRID_PADDINGS = {0: "zeros", 1: "border", 2: "reflection"}


def _elu(self: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    """`scale * x` where `x > 0`, else `scale * alpha * (exp(input_scale * x) - 1)`."""
    if scale == input_scale == 1:
        return functional.elu(self, alpha)
    x = widened(self)
    below = alpha * refs.expm1(refs.where(x > 0, 0, x) * input_scale)
    return (refs.where(x > 0, x, below) * scale).to(self.dtype)


def _softmax(function: Function) -> Function:
    return lambda self, dim, half_to_float: function(self.float() if half_to_float else self, dim)


def _safe_softmax(self: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """`softmax`, with zeros for a row that is all -inf."""
    hidden = (self == -math.inf).all(dim, True)
    return refs.softmax(self.masked_fill(hidden, 0), dim, dtype).masked_fill(hidden, 0)


def _dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return input.clone(), refs.ones_like(input, dtype=refs.bool)
    kept = refs.rand(input.shape) >= p
    return input * kept * (0 if p == 1 else 1 / (1 - p)), kept


def _feature_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    if not train:
        return input
    return input * functional.dropout(input.new_ones(*input.shape[:2], *[1] * (input.ndim - 2)), p)


def embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """To ATen, a `padding_idx` of -1 is none, and not the last row."""
    given = {"scale_grad_by_freq": scale_grad_by_freq, "sparse": sparse}
    options = {name: True for name, flag in given.items() if flag}
    padding = [padding_idx] if padding_idx >= 0 else []
    return functional.embedding(indices, weight, *padding, **options)


def _embedding_renorm(self: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    table = self.clone()
    functional.embedding(indices, table, None, max_norm, norm_type)
    return table


def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    *,
    wraps: bool,
) -> tuple[Any, ...]:
    """Its other three results depend on which of PyTorch's kernels ran."""
    padding = padding_idx if wraps or padding_idx is None or padding_idx >= 0 else None
    options = scale_grad_by_freq, _BAG_MODES[mode], sparse, per_sample_weights, include_last_offset
    return (functional.embedding_bag(indices, weight, offsets, None, 2, *options, padding),)


def _batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    eps: float,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    training: bool = False,
) -> tuple[Any, ...]:
    """`batch_norm`, and in training the batch's mean and `1 / sqrt(var + eps)`."""
    running = running_mean, running_var
    result = functional.batch_norm(input, *running, weight, bias, training, momentum, eps)
    dtype = next(x.dtype for x in (weight, bias, running_mean, input) if x is not None)
    if not training:
        return result, refs.empty(0, dtype=dtype), refs.empty(0, dtype=dtype)
    variance, mean = refs.var_mean(widened(input), (0, *range(2, input.ndim)), correction=0)
    return result, mean.to(dtype), (variance + eps).rsqrt().to(dtype)


def _batch_norm_functional(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Any, ...]:
    running = running_mean.clone(), running_var.clone()
    return *_batch_norm(input, weight, bias, momentum, eps, *running, training), *running


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    """`v` scaled to the norm `g` over all dims but `dim`, or over all for -1; and its own norm."""
    dims = [d for d in range(v.ndim) if dim == -1 or d != dim % v.ndim]
    norm = refs.linalg.vector_norm(widened(v), 2, dims, dim != -1) if dims else widened(v).abs()
    return (v * (g / norm)).to(v.dtype), norm


def _with_indices(pool: Function) -> Function:
    return lambda self, kernel_size, stride=(), padding=0, dilation=1, ceil_mode=False: pool(
        self, kernel_size, stride or None, padding, dilation, ceil_mode, True
    )


def _adaptive_max_pool(pool: Function) -> Function:
    return lambda self, output_size: pool(self, output_size, True)


def _upsample(mode: str, antialias: bool = False) -> Function:
    """The `vec` overload takes sizes or factors; the other takes sizes, and perhaps factors."""

    def upsample(
        input: Tensor,
        output_size: Shape | None,
        align_corners: bool | None = None,
        scale_factors: Sequence[float] | None = None,
        scales: float | None = None,
        scales_d: float | None = None,
        scales_h: float | None = None,
        scales_w: float | None = None,
    ) -> Tensor:
        if each := [x for x in (scales, scales_d, scales_h, scales_w) if x is not None]:
            output_size, scale_factors = None, each  # The recorded shape holds it to the sizes.
        options = mode, align_corners, None, antialias
        return functional.interpolate(input, output_size, scale_factors, *options)

    return upsample


def _pad(mode: str) -> Function:
    return lambda self, padding: functional.pad(self, padding, mode)


def _grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    modes = _GRID_MODES[interpolation_mode], _GRID_PADDINGS[padding_mode]
    return functional.grid_sample(input, grid, *modes, align_corners)


def _nll_loss_forward(
    self: Tensor, target: Tensor, weight: Tensor | None, reduction: str, ignore_index: int
) -> tuple[Tensor]:
    options = {"ignore_index": ignore_index, "reduction": reduction}
    return (functional.nll_loss(self, target, weight, **options),)


def _flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor]:
    grouped = bool(query.shape[-3] != key.shape[-3])
    operands = query, key, value, attn_mask, dropout_p, is_causal
    return (functional.scaled_dot_product_attention(*operands, scale=scale, enable_gqa=grouped),)


def _rrelu(
    self: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    if training:
        raise ProgramError("rrelu is supported only outside training.")
    return functional.leaky_relu(self, (lower + upper) / 2)


def _bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = refs.einsum("...i,oij,...j->...o", input1, weight, input2)
    return product if bias is None else product + bias


TABLE: dict[str, Function] = {
    "elu": _elu,
    "rrelu": _rrelu,
    "log_sigmoid": functional.logsigmoid,
    "log_sigmoid_forward": lambda self: (functional.logsigmoid(self),),
    "_prelu_kernel": lambda self, weight: refs.where(self > 0, self, self * weight),
    "_softmax": _softmax(refs.softmax),
    "_log_softmax": _softmax(refs.log_softmax),
    "_safe_softmax": _safe_softmax,
    "native_dropout": _dropout,
    "feature_dropout": _feature_dropout,
    "embedding": embedding,
    "embedding_renorm": _embedding_renorm,
    "embedding_bag": functools.partial(_embedding_bag, wraps=True),
    "_embedding_bag": functools.partial(_embedding_bag, wraps=False),
    "_embedding_bag_forward_only": functools.partial(_embedding_bag, wraps=False),
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit": _batch_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    "_native_batch_norm_legit_functional": _batch_norm_functional,
    "_batch_norm_no_update": _batch_norm,
    "_weight_norm": lambda v, g, dim=0: _weight_norm(v, g, dim)[0],
    "_weight_norm_interface": _weight_norm,
    "_convolution": refs.convolution,
    "bilinear": _bilinear,
    "im2col": functional.unfold,
    "col2im": functional.fold,
    "native_channel_shuffle": functional.channel_shuffle,
    "_pad_circular": lambda self, pad: functional.pad(self, pad, "circular"),
    "_cdist_forward": refs.cdist,
    "_euclidean_dist": refs.cdist,
    "_pdist_forward": functional.pdist,
    "cross_entropy_loss": functional.cross_entropy,
    "nll_loss_nd": functional.nll_loss,
    "nll_loss2d": functional.nll_loss,
    "nll_loss_forward": _nll_loss_forward,
    "nll_loss2d_forward": _nll_loss_forward,
    "_scaled_dot_product_flash_attention_for_cpu": _flash_attention,
    "grid_sampler": _grid_sampler,
    "grid_sampler_2d": _grid_sampler,
    "grid_sampler_3d": _grid_sampler,
    "upsample_linear1d": _upsample("linear"),
    "upsample_bilinear2d": _upsample("bilinear"),
    "upsample_trilinear3d": _upsample("trilinear"),
    "upsample_bicubic2d": _upsample("bicubic"),
    **{f"_upsample_{x}2d_aa": _upsample(x, True) for x in ("bilinear", "bicubic", "lanczos")},
}
for _rank in ("1d", "2d", "3d"):
    TABLE |= {
        f"upsample_nearest{_rank}": _upsample("nearest"),
        f"_upsample_nearest_exact{_rank}": _upsample("nearest-exact"),
        f"reflection_pad{_rank}": _pad("reflect"),
        f"replication_pad{_rank}": _pad("replicate"),
        f"_adaptive_avg_pool{_rank}": getattr(functional, f"adaptive_avg_pool{_rank}"),
        f"adaptive_max_pool{_rank}": _adaptive_max_pool(
            getattr(functional, f"adaptive_max_pool{_rank}")
        ),
        f"max_pool{_rank}_with_indices": _with_indices(getattr(functional, f"max_pool{_rank}")),
    }
