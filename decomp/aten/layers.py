"""ATen's layers that `nn.functional` spells otherwise, with the parameters of ATen's schema."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import refs
from decomp.aten import autocast
from decomp.aten.declaration import Function, Overload, Overloads, call_of
from refs.core import DType, Shape, Tensor, widened
from refs.nn import functional
from refs.nn.functional.interpolation import resized
from refs.nn.weights import norm_except_dim

#: What an overload for one, two or three dims calls the factor for each.
_SCALES = ("scales",), ("scales_h", "scales_w"), ("scales_d", "scales_h", "scales_w")


def _elu(self: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    """`scale * x` where `x > 0`, else `scale * alpha * (exp(input_scale * x) - 1)`."""
    if scale == input_scale == 1:
        return functional.elu(self, alpha)
    x = widened(self)
    below = alpha * refs.expm1(refs.where(x > 0, 0, x) * input_scale)
    return (refs.where(x > 0, x, below) * scale).to(self.dtype)


def _softmax(ref: Function) -> Overload:
    return call_of(
        ref, lambda self, dim, half_to_float: ref(self.float() if half_to_float else self, dim)
    )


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


def _embedding_renorm(self: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    table = self.clone()
    functional.embedding(indices, table, None, max_norm, norm_type)
    return table


def _embedding_bag(weight: Tensor, indices: Tensor, mode: str = "sum", **options: object) -> Tensor:
    """Its other three results depend on which of PyTorch's kernels ran."""
    return functional.embedding_bag(indices, weight, mode=mode, **options)


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    return refs._weight_norm(v, g, dim), norm_except_dim(widened(v), dim)


def _with_indices(name: str) -> Overload:
    pool = getattr(functional, name)
    return call_of(pool, functools.partial(pool, return_indices=True))


def _fractional_max_pool(pool: Function) -> Overload:
    def with_indices(
        self: Tensor, kernel_size: Shape, output_size: Shape, random_samples: Tensor
    ) -> object:
        return pool(self, kernel_size, output_size, None, True, random_samples)

    return call_of(pool, with_indices)


def _max_unpool(unpool: Function) -> Overload:
    def to_size(
        self: Tensor, indices: Tensor, output_size: Shape, stride: Shape = (), padding: Shape = ()
    ) -> object:
        """The windows decide only the output's size, so choose any that give `output_size`."""
        pairs = zip(output_size, self.shape[-len(output_size) :], strict=True)
        return unpool(self, indices, [size - count + 1 for size, count in pairs], 1)

    return call_of(unpool, to_size)


def _upsample(mode: str, antialias: bool = False) -> Overload:
    """The `vec` overload takes sizes or factors; the other takes sizes, and perhaps factors."""

    def upsample(
        input: Tensor,
        output_size: Shape | None,
        align_corners: bool | None = None,
        scale_factors: Sequence[float] | None = None,
        **scales: float | None,
    ) -> Tensor:
        options = mode, align_corners, None, antialias
        factors = [scales.get(key) for key in _SCALES[input.ndim - 3]]
        if output_size is None or not any(factors):
            return functional.interpolate(input, output_size, scale_factors, *options)
        given = zip(input.shape[2:], factors, output_size, strict=True)
        if all(f and math.floor(n * f) == size for n, f, size in given):
            return functional.interpolate(input, None, factors, *options)
        # `interpolate` takes no sizes beside factors, which then only place the samples.
        return resized(input, output_size, factors, mode, align_corners, antialias)

    return call_of(functional.interpolate, upsample)


def _pad(mode: str) -> Overload:
    return call_of(functional.pad, lambda self, padding: functional.pad(self, padding, mode))


def _bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not autocast.is_on("cpu"):
        return refs.bilinear(input1, input2, weight, bias)
    # There autocast narrows the products that PyTorch composes it of, and not their result.
    a, b, w = autocast.narrowed((input1, input2, weight))
    product = refs.einsum("...oj,...j->...o", refs.einsum("...i,oij->...oj", a, w), b)
    return product.to(input1.dtype) if bias is None else product + bias


def _trilinear(sumdim: Shape, unroll_dim: int = 1, **given: Any) -> Tensor:
    """The product of `i1`, `i2` and `i3`, with new dims at `expand1` and so on, over `sumdim`."""
    ndim, operands = given["i1"].ndim + len(given["expand1"]), list[object]()
    for n in "123":
        operands += given[f"i{n}"], sorted({*range(ndim)} - {d % ndim for d in given[f"expand{n}"]})
    return refs.einsum(*operands, sorted({*range(ndim)} - {d % ndim for d in sumdim}))


TABLE: Overloads = {
    "elu": call_of(functional.elu, _elu),
    "log_sigmoid": functional.logsigmoid,
    "_prelu_kernel": lambda self, weight: refs.where(self > 0, self, self * weight),
    "_softmax": _softmax(refs.softmax),
    "_log_softmax": _softmax(refs.log_softmax),
    "_safe_softmax": _safe_softmax,
    "native_dropout": _dropout,
    "feature_dropout": _feature_dropout,
    "embedding": call_of(functional.embedding, refs.embedding),
    "embedding_renorm": _embedding_renorm,
    "embedding_bag": call_of(functional.embedding_bag, _embedding_bag),
    "_weight_norm_interface": call_of(refs._weight_norm, _weight_norm),
    "_convolution": refs.convolution,
    "bilinear": call_of(refs.bilinear, _bilinear),
    "_trilinear": call_of(refs.einsum, _trilinear),
    "im2col": functional.unfold,
    "col2im": functional.fold,
    "native_channel_shuffle": functional.channel_shuffle,
    "_pad_circular": call_of(functional.pad, functools.partial(functional.pad, mode="circular")),
    "_cdist_forward": refs.cdist,
    "_euclidean_dist": refs.cdist,
    "_pdist_forward": functional.pdist,
    "cross_entropy_loss": functional.cross_entropy,
    "nll_loss_nd": functional.nll_loss,
    "nll_loss2d": functional.nll_loss,
    "affine_grid_generator": functional.affine_grid,
    "fractional_max_pool2d": _fractional_max_pool(functional.fractional_max_pool2d),
    "fractional_max_pool3d": _fractional_max_pool(functional.fractional_max_pool3d),
    "max_unpool2d": _max_unpool(functional.max_unpool2d),
    "max_unpool3d": _max_unpool(functional.max_unpool3d),
    "grid_sampler": functional.grid_sample,
    "grid_sampler_2d": functional.grid_sample,
    "grid_sampler_3d": functional.grid_sample,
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
        f"adaptive_max_pool{_rank}": _with_indices(f"adaptive_max_pool{_rank}"),
        f"max_pool{_rank}_with_indices": _with_indices(f"max_pool{_rank}"),
    }
