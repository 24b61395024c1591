"""Entries of the backward ops of losses, norms, windows and look-ups.

Each names its forward op, from whose calls its own follow.
"""

import functools
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import refs
from decomp.aten.saved_results import embedding_bag, nll_loss, rms_norm
from decomp.oracle.entries import (  # noqa: F401 (the forward ops' entries)
    indexing,
    layers,
    losses,
    products,
    reductions,
    shapes,
    windows,
)
from decomp.oracle.entries.registry import backward_op
from decomp.oracle.inputs.backward import LEFT_OUT, optional_tensor
from prims.core import Array, Shape
from prims.signatures import Arguments
from refs import Tensor, from_numpy
from refs.core import widened
from refs.nn import functional as F
from refs.nn.functional.ctc import log_alphas
from refs.nn.functional.margins import listed_classes
from refs.nn.weights import norm_except_dim

_AFFINE = "input", "weight", "bias"


def _shape_of_input(input: Array, **_: object) -> Shape:
    return tuple(input.shape)


# Losses

for _loss in ("mse_loss", "huber_loss"):
    backward_op(f"{_loss}_backward", _loss, pins={"weight": False})
# With a `beta` of 0, autograd differentiates `l1_loss` instead.
backward_op("smooth_l1_loss_backward", F.smooth_l1_loss, leaves_out=lambda beta, **_: not beta)
for _loss in ("binary_cross_entropy", "soft_margin_loss", "multi_margin_loss"):
    backward_op(f"{_loss}_backward", _loss)


def _total_weight(
    input: Array, target: Array, weight: Array | None, ignore_index: int, **_: object
) -> object:
    given = from_numpy(input), from_numpy(target), optional_tensor(weight)
    return nll_loss(*given, "sum", ignore_index)[1]


def _is_target(input: Array, target: Array, **_: object) -> Array:
    is_target = listed_classes(from_numpy(np.atleast_2d(target)))[1].numpy()
    return np.reshape(is_target, target.shape).astype(input.dtype)


def _log_alpha(
    log_probs: Array, targets: Array, target_lengths: Shape, blank: int, **_: object
) -> Tensor:
    given = from_numpy(log_probs), from_numpy(targets), refs.tensor(target_lengths)
    return log_alphas(*given, max(target_lengths), blank)[1:].transpose(0, 1).contiguous()


backward_op("nll_loss_backward", F.nll_loss, pins={"rank": 2}, total_weight=_total_weight)
backward_op(
    "nll_loss2d_backward", F.nll_loss, pins={"rank": 4}, strided=False, total_weight=_total_weight
)
backward_op("multilabel_margin_loss_backward", F.multilabel_margin_loss, is_target=_is_target)
backward_op(
    "_ctc_loss_backward",
    F.ctc_loss,
    pins={
        "reduction": "none",
        "lengths as ints": True,
        "batched": True,
        "zero_infinity": LEFT_OUT,
    },
    results=["neg_log_likelihood"],
    strided=False,
    log_alpha=_log_alpha,
    zero_infinity=(False, True),
)
# PyTorch does not share the gradient among equal greatest differences, as we do.
_DISTANCES: Arguments = {"strided": False, "leaves_out": lambda p, **_: p == math.inf}
backward_op(
    "_cdist_backward", refs.cdist, pins={"batch": ((), ())}, results=["cdist"], **_DISTANCES
)
backward_op("_pdist_backward", F.pdist, results=["pdist"], **_DISTANCES)

# Softmax and norms

for _softmax in (refs.softmax, refs.log_softmax):
    backward_op(
        f"_{_softmax.__name__}_backward_data",
        _softmax,
        input_dtype=lambda output, **_: output.dtype,
    )
_STATISTICS: Arguments = {"results": ("output", "mean", "rstd"), "masked": _AFFINE}
backward_op("native_layer_norm_backward", refs.native_layer_norm, **_STATISTICS)
backward_op(
    "native_group_norm_backward",
    refs.native_group_norm,
    **_STATISTICS,
    leaves_out=lambda weight, bias, **_: weight is None and bias is not None,
)
backward_op(
    "native_batch_norm_backward",
    refs.native_batch_norm,
    results=("output", "save_mean", "save_invstd"),
    masked=_AFFINE,
    train=lambda training, **_: training,
)
backward_op(
    "_fused_rms_norm_backward",
    F.rms_norm,
    masked=("input", "weight"),
    rstd=lambda input, normalized_shape, eps, **_: rms_norm(
        from_numpy(input), normalized_shape, None, eps
    )[1],
)
backward_op(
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


backward_op(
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
    backward_op(f"avg_pool{_rank}d_backward", f"avg_pool{_rank}d", **_steps)
    backward_op(f"_adaptive_avg_pool{_rank}d_backward", f"adaptive_avg_pool{_rank}d")
    _steps |= _window(_rank, "dilation")
    backward_op(f"max_pool{_rank}d_with_indices_backward", f"max_pool{_rank}d", **_MAXIMA, **_steps)
    backward_op(f"adaptive_max_pool{_rank}d_backward", f"adaptive_max_pool{_rank}d", **_MAXIMA)
    backward_op(
        f"fractional_max_pool{_rank}d_backward",
        f"fractional_max_pool{_rank}d",
        **_MAXIMA,
        output_size=lambda output, rank=_rank, **_: output.shape[-rank:],
    )
    backward_op(
        f"grid_sampler_{_rank}d_backward", f"grid_sampler_{_rank}d", masked=("input", "grid")
    )
for _rank in (1, 2, 3):
    for _kind, _mode in (("reflection", "reflect"), ("replication", "replicate")):
        backward_op(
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


def _upsample(op: str, mode: str, rank: int, antialias: object = LEFT_OUT) -> None:
    places = {"scales": -1, "scales_w": -1, "scales_h": -2, "scales_d": -3}
    scales: Arguments = {name: functools.partial(_scale, dim) for name, dim in places.items()}
    backward_op(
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

backward_op(
    "slice_backward",
    refs.slice_copy,
    input_sizes=_shape_of_input,
    start=lambda start, **_: start or 0,
    end=lambda end, **_: sys.maxsize if end is None else end,
)
backward_op("select_backward", refs.select, input_sizes=_shape_of_input)
backward_op("diagonal_backward", refs.diagonal, input_sizes=_shape_of_input)
backward_op(
    "unfold_backward",
    Tensor.unfold,
    input_sizes=_shape_of_input,
    dim=lambda dimension, **_: dimension,
)
backward_op("masked_scatter_backward", refs.masked_scatter, sizes=lambda source, **_: source.shape)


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
    backward_op(
        op,
        of,
        pins={"max_norm": LEFT_OUT, **pins},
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
backward_op(
    "_segment_reduce_backward",
    refs.segment_reduce,
    # Which of equal extrema, or of NaNs, gets the gradient is not settled.
    leaves_out=lambda data, reduce, **_: (
        reduce in ("max", "min") and np.unique(data[data == data]).size < data.size
    ),
)
