"""Entries of the backward ops. Each names its forward op, from whose calls its own follow."""

import functools
import inspect
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import refs
from decomp.aten.saved_results import attention, embedding_bag, flash_attention, nll_loss, rms_norm
from decomp.names import resolve
from decomp.oracle.calls import Operand
from decomp.oracle.entries import (  # noqa: F401 (the forward ops' entries)
    activations,
    indexing,
    layers,
    losses,
    notation,
    products,
    reductions,
    shapes,
    slopes,
    transcendental,
    windows,
)
from decomp.oracle.entries.registry import ENTRIES, Definition, Entry, register
from decomp.oracle.inputs.backward import Backward
from prims.core import Array, Shape
from prims.signatures import Arguments
from refs import Tensor, from_numpy
from refs.core import widened
from refs.nn import functional as F
from refs.nn.functional.ctc import log_alphas
from refs.nn.functional.margins import listed_classes
from refs.nn.weights import norm_except_dim

_LEFT_OUT = inspect.Parameter.empty
_AFFINE = "input", "weight", "bias"


def _backward(
    op: str,
    of: object,
    formula: Definition | None = None,
    *,
    results: Sequence[str] = ("output",),
    pins: Mapping[str, object] | None = None,
    masked: Sequence[str] = (),
    strided: bool = True,
    leaves_out: Callable[..., object] | None = None,
    unjudged: Callable[..., Array] | None = None,
    **derived: object,
) -> None:
    """Enter `op` as the backward op `of` another. See Backward."""
    forward = resolve(of)
    inputs = ENTRIES[forward].inputs
    assert inputs, f"{forward} has no calls."
    calls = Backward(forward, inputs, results, derived, pins or {}, masked, strided, leaves_out)
    register(Entry(calls, formula, unjudged), op)


def _shape_of_input(input: Array, **_: object) -> Shape:
    return tuple(input.shape)


def _tensor(x: Array | None) -> Tensor | None:
    return None if x is None else from_numpy(x)


# Activations


def _at_nan(eps: float, input: Operand, **_: object) -> Array:
    """There eager's vector and scalar loops take different branches."""
    return np.asarray(np.isnan(notation.widened(input)))


def _at_minus_zero(_eps: float, /, input: Operand, **_: object) -> Array:
    """There eager's vector and scalar loops give infinities of opposite signs."""
    return np.asarray((notation.widened(input) == 0) & np.signbit(notation.widened(input)))


_backward("gelu_backward", F.gelu, slopes.gelu)
_backward("silu_backward", F.silu, slopes.silu)
_backward("mish_backward", F.mish, slopes.mish)
_backward("softplus_backward", F.softplus, slopes.softplus)
_backward("leaky_relu_backward", F.leaky_relu, slopes.leaky_relu, self_is_result=False)
_backward("hardsigmoid_backward", F.hardsigmoid, slopes.hardsigmoid, unjudged=_at_nan)
_backward("hardswish_backward", F.hardswish, slopes.hardswish, unjudged=_at_nan)
_backward("hardtanh_backward", F.hardtanh, slopes.hardtanh, unjudged=_at_nan)
_backward("hardshrink_backward", F.hardshrink, slopes.shrink, unjudged=_at_nan)
_backward("softshrink_backward", F.softshrink, slopes.shrink, unjudged=_at_nan)
_backward("threshold_backward", F.threshold, slopes.threshold)
_backward("sigmoid_backward", refs.sigmoid, slopes.sigmoid)
_backward("tanh_backward", refs.tanh, slopes.tanh)
_backward("logit_backward", refs.logit, slopes.logit, unjudged=_at_minus_zero)
_backward(
    "elu_backward",
    F.elu,
    slopes.elu,
    # A huge `alpha` would ask for the digits of an exponential that has underflowed.
    leaves_out=lambda alpha, **_: abs(alpha) > 4,
    unjudged=lambda eps, self_or_result, **_: _at_nan(eps, self_or_result),
    scale=(1.0, 2.0),
    input_scale=(1.0, 0.5),
    is_result=(False, True),
    self_or_result=lambda input, output, is_result, **_: output if is_result else input,
)
_backward("log_sigmoid_backward", F.logsigmoid, buffer=lambda input, **_: np.exp(-np.abs(input)))
_backward("glu_backward", F.glu)
_backward(
    "_prelu_kernel_backward",
    F.prelu,
    weight=lambda input, weight, **_: weight.reshape(
        (-1, *[1] * (input.ndim - 2)) if input.ndim else ()
    ),
)
_backward(
    "rrelu_with_noise_backward",
    F.rrelu,
    noise=lambda input, upper, **_: np.where(input <= 0, upper, 1).astype(input.dtype),
    training=(True, False),
    self_is_result=False,
)
# Dropout has no calls, being random. What relu keeps serves as its mask.
_backward("native_dropout_backward", F.relu6, mask=lambda input, **_: input > 0, scale=(2.0, 1.25))

# Losses

for _loss in ("mse_loss", "huber_loss"):
    _backward(f"{_loss}_backward", _loss, pins={"weight": False})
# With a `beta` of 0, autograd differentiates `l1_loss` instead.
_backward("smooth_l1_loss_backward", F.smooth_l1_loss, leaves_out=lambda beta, **_: not beta)
for _loss in ("binary_cross_entropy", "soft_margin_loss", "multi_margin_loss"):
    _backward(f"{_loss}_backward", _loss)


def _total_weight(
    input: Array, target: Array, weight: Array | None, ignore_index: int, **_: object
) -> object:
    return nll_loss(from_numpy(input), from_numpy(target), _tensor(weight), "sum", ignore_index)[1]


def _is_target(input: Array, target: Array, **_: object) -> Array:
    is_target = listed_classes(from_numpy(np.atleast_2d(target)))[1].numpy()
    return np.reshape(is_target, target.shape).astype(input.dtype)


def _log_alpha(
    log_probs: Array, targets: Array, target_lengths: Shape, blank: int, **_: object
) -> Tensor:
    given = from_numpy(log_probs), from_numpy(targets), refs.tensor(target_lengths)
    return log_alphas(*given, max(target_lengths), blank)[1:].transpose(0, 1).contiguous()


_backward("nll_loss_backward", F.nll_loss, pins={"rank": 2}, total_weight=_total_weight)
_backward(
    "nll_loss2d_backward", F.nll_loss, pins={"rank": 4}, strided=False, total_weight=_total_weight
)
_backward("multilabel_margin_loss_backward", F.multilabel_margin_loss, is_target=_is_target)
_backward(
    "_ctc_loss_backward",
    F.ctc_loss,
    pins={
        "reduction": "none",
        "lengths as ints": True,
        "batched": True,
        "zero_infinity": _LEFT_OUT,
    },
    results=["neg_log_likelihood"],
    strided=False,
    log_alpha=_log_alpha,
    zero_infinity=(False, True),
)
# PyTorch does not share the gradient among equal greatest differences, as we do.
_DISTANCES: Arguments = {"strided": False, "leaves_out": lambda p, **_: p == math.inf}
_backward("_cdist_backward", refs.cdist, pins={"batch": ((), ())}, results=["cdist"], **_DISTANCES)
_backward("_pdist_backward", F.pdist, results=["pdist"], **_DISTANCES)

# Softmax and norms

for _softmax in (refs.softmax, refs.log_softmax):
    _backward(
        f"_{_softmax.__name__}_backward_data",
        _softmax,
        input_dtype=lambda output, **_: output.dtype,
    )
_STATISTICS: Arguments = {"results": ("output", "mean", "rstd"), "masked": _AFFINE}
_backward("native_layer_norm_backward", refs.native_layer_norm, **_STATISTICS)
_backward(
    "native_group_norm_backward",
    refs.native_group_norm,
    **_STATISTICS,
    leaves_out=lambda weight, bias, **_: weight is None and bias is not None,
)
_backward(
    "native_batch_norm_backward",
    refs.native_batch_norm,
    results=("output", "save_mean", "save_invstd"),
    masked=_AFFINE,
    train=lambda training, **_: training,
)
_backward(
    "_fused_rms_norm_backward",
    F.rms_norm,
    masked=("input", "weight"),
    rstd=lambda input, normalized_shape, eps, **_: rms_norm(
        from_numpy(input), normalized_shape, None, eps
    )[1],
)
_backward(
    "_weight_norm_interface_backward",
    refs._weight_norm,
    pins={"dim": 0},
    strided=False,
    saved_v=lambda v, **_: v,
    saved_g=lambda g, **_: g,
    saved_norms=lambda v, **_: norm_except_dim(widened(from_numpy(v)), 0),
)

# Windows


def _window(rank: int, *names: str) -> Arguments:
    """Each of these arguments as ATen takes it: a list. A stride defaults to the kernel size."""

    def listed(name: str, **known: int | Shape | None) -> list[int]:
        given = known["kernel_size" if known[name] is None else name]
        return [int(n) for n in np.broadcast_to(np.asarray(given), rank)]

    return {name: functools.partial(listed, name) for name in names}


_backward(
    "convolution_backward",
    refs.convolution,
    masked=_AFFINE,
    bias_sizes=lambda bias, **_: None if bias is None else bias.shape,
    # Some of eager's kernels return the weight's gradient with the bias's, asked for or not.
    output_mask=lambda output_mask, **_: [output_mask[0], any(output_mask[1:]), output_mask[2]],
)
_MAXIMA: Arguments = {"pins": {"return_indices": True}, "results": ("output", "indices")}
for _rank in (2, 3):
    _steps = _window(_rank, "kernel_size", "stride", "padding")
    _backward(f"avg_pool{_rank}d_backward", f"avg_pool{_rank}d", **_steps)
    _backward(f"_adaptive_avg_pool{_rank}d_backward", f"adaptive_avg_pool{_rank}d")
    _steps |= _window(_rank, "dilation")
    _backward(f"max_pool{_rank}d_with_indices_backward", f"max_pool{_rank}d", **_MAXIMA, **_steps)
    _backward(f"adaptive_max_pool{_rank}d_backward", f"adaptive_max_pool{_rank}d", **_MAXIMA)
    _backward(
        f"fractional_max_pool{_rank}d_backward",
        f"fractional_max_pool{_rank}d",
        **_MAXIMA,
        output_size=lambda output, rank=_rank, **_: output.shape[-rank:],
    )
    _backward(f"grid_sampler_{_rank}d_backward", f"grid_sampler_{_rank}d", masked=("input", "grid"))
for _rank in (1, 2, 3):
    for _kind, _mode in (("reflection", "reflect"), ("replication", "replicate")):
        _backward(
            f"{_kind}_pad{_rank}d_backward",
            F.pad,
            pins={"rank": _rank, "mode": _mode},
            padding=lambda pad, **_: pad,
        )


def _scale(
    dim: int,
    scale_factor: float | Sequence[float] | None,
    recompute_scale_factor: bool,
    **_: object,
) -> float | None:
    if scale_factor is None or recompute_scale_factor:
        return None
    return (
        scale_factor[max(dim, -len(scale_factor))]
        if isinstance(scale_factor, Sequence)
        else scale_factor
    )


def _shrinks_a_long_dim(input: Array, output: Array, **_: object) -> bool:
    """There a kernel's rounding of coordinates is large beside the few weights of a sample."""
    return any(n > max(m, 32) for n, m in zip(input.shape[2:], output.shape[2:], strict=True))


def _upsample(op: str, mode: str, rank: int, antialias: object = _LEFT_OUT) -> None:
    places = {"scales": -1, "scales_w": -1, "scales_h": -2, "scales_d": -3}
    scales: Arguments = {name: functools.partial(_scale, dim) for name, dim in places.items()}
    _backward(
        op,
        F.interpolate,
        pins={"mode": (mode, rank), "antialias": antialias},
        leaves_out=None if "nearest" in mode or antialias is True else _shrinks_a_long_dim,
        output_size=lambda output, **_: output.shape[2:],
        input_size=_shape_of_input,
        align_corners=lambda align_corners, **_: bool(align_corners),
        **scales,
    )


for _rank, _mode in enumerate(("linear", "bilinear", "trilinear"), 1):
    _upsample(f"upsample_{_mode}{_rank}d_backward", _mode, _rank)
    _upsample(f"upsample_nearest{_rank}d_backward", "nearest", _rank)
    _upsample(f"_upsample_nearest_exact{_rank}d_backward", "nearest-exact", _rank)
_upsample("upsample_bicubic2d_backward", "bicubic", 2)
for _mode in ("bilinear", "bicubic", "lanczos"):
    _upsample(f"_upsample_{_mode}2d_aa_backward", _mode, 2, antialias=True)

# Views and look-ups

_backward(
    "slice_backward",
    refs.slice_copy,
    input_sizes=_shape_of_input,
    start=lambda start, **_: start or 0,
    end=lambda end, **_: sys.maxsize if end is None else end,
)
_backward("select_backward", refs.select, input_sizes=_shape_of_input)
_backward("diagonal_backward", refs.diagonal, input_sizes=_shape_of_input)
_backward(
    "unfold_backward",
    Tensor.unfold,
    input_sizes=_shape_of_input,
    dim=lambda dimension, **_: dimension,
)
_backward("masked_scatter_backward", refs.masked_scatter, sizes=lambda source, **_: source.shape)


def _saved_by_bag(
    place: int,
    weight: Array,
    indices: Array,
    offsets: Array,
    mode: str,
    include_last_offset: bool,
    padding_idx: int,
    **_: object,
) -> object:
    given = from_numpy(weight), from_numpy(indices), from_numpy(offsets)
    return embedding_bag(*given, False, mode, False, None, include_last_offset, padding_idx)[place]


def _look_up(op: str, of: object, pins: Mapping[str, object], **derived: Any) -> None:
    _backward(
        op,
        of,
        pins={"max_norm": _LEFT_OUT, **pins},
        indices=lambda input, **_: input,
        num_weights=lambda weight, **_: len(weight),
        padding_idx=lambda weight, padding_idx, **_: (
            -1 if padding_idx is None else padding_idx % len(weight)
        ),
        **derived,
    )


_BAGS = {
    name: functools.partial(_saved_by_bag, place)
    for place, name in enumerate(("offset2bag", "bag_size", "maximum_indices"), 1)
} | {
    "mode": lambda mode, **_: F.embedding_bag.op.traits.modes["mode"].index(mode),
    "strided": False,
}
_look_up("embedding_dense_backward", F.embedding, {}, scale_grad_by_freq=(False, True))
_look_up("_embedding_bag_backward", F.embedding_bag, {"offsets": True}, **_BAGS)
_look_up(
    "_embedding_bag_per_sample_weights_backward",
    F.embedding_bag,
    {"offsets": True, "mode": "sum"},
    **_BAGS,
)
_backward(
    "_segment_reduce_backward",
    refs.segment_reduce,
    # Which of equal extrema, or of NaNs, gets the gradient is not settled.
    leaves_out=lambda data, reduce, **_: (
        reduce in ("max", "min") and np.unique(data[data == data]).size < data.size
    ),
)

# Attention


def _logsumexp(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None,
    is_causal: bool,
    scale: float | None,
    **_: object,
) -> Tensor:
    given = from_numpy(query), from_numpy(key), from_numpy(value)
    return attention(*given, 0.0, is_causal, _tensor(attn_mask), scale)[1]


def _attention(kernel: str, pins: Mapping[str, object], **derived: object) -> None:
    """The kernels take four dims, values as wide as the keys, and a mask that is added."""
    seeds = dict.fromkeys(("philox_seed", "philox_offset"), np.zeros((), np.int64))
    given: Arguments = {"logsumexp": _logsumexp, **seeds, **derived}
    _backward(
        f"_scaled_dot_product_{kernel}_backward",
        F.scaled_dot_product_attention,
        pins={"rank": 2, "values are": None, **pins},
        results=["out"],
        strided=False,
        masked=("query", "key", "value", "attn_mask"),
        attn_mask=_additive,
        attn_bias=lambda attn_mask, out, key, **_: _spread(attn_mask, out, key),
        cum_seq_q=None,
        cum_seq_k=None,
        max_q=lambda query, **_: query.shape[2],
        max_k=lambda key, **_: key.shape[2],
        **given,
    )


def _additive(attn_mask: Array | None, query: Array, **_: object) -> Array | None:
    if attn_mask is None or attn_mask.dtype != bool:
        return attn_mask
    return np.where(attn_mask, 0, -np.inf).astype(query.dtype)


def _spread(mask: Array | None, out: Array, key: Array) -> Array | None:
    shape = *out.shape[:3], key.shape[2]
    return None if mask is None else np.ascontiguousarray(np.broadcast_to(mask, shape))


def _flash(
    query: Array, key: Array, value: Array, is_causal: bool, scale: float | None, **_: object
) -> tuple[object, ...]:
    """Its causal mask is not that of the forward op, unless the scores are square."""
    given = from_numpy(query), from_numpy(key), from_numpy(value)
    return flash_attention(*given, 0.0, is_causal, scale=scale)


def _padded_logsumexp(**known: Any) -> Tensor:
    total = _logsumexp(**known).float()
    return F.pad(total, (0, -total.shape[2] % 32), value=math.inf)


_attention("flash_attention_for_cpu", {})
_attention(
    "flash_attention",
    {"attn_mask": False},
    out=lambda **known: _flash(**known)[0],
    logsumexp=lambda **known: _flash(**known)[1],
)
_attention("efficient_attention", {"enable_gqa": _LEFT_OUT}, logsumexp=_padded_logsumexp)
_attention("cudnn_attention", {}, logsumexp=lambda **known: _logsumexp(**known).unsqueeze(-1))
