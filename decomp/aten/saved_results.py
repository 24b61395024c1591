"""ATen's forward kernels that also return tensors which they save for their backward op.

Those further results differ between devices in shape and dtype, so each follows the program's own
record of it. Without a record they are the CPU's.
"""

import math
from typing import Any

import prims
import refs
from decomp.aten import recorded
from decomp.aten.declaration import Overload, Overloads, call_of
from decomp.names import resolve
from prims.dtypes import computation, finfo
from prims.signatures import Arguments
from prims.symbolic import definitely, example_of
from refs.core import DType, Shape, Tensor, cast, widened
from refs.nn import functional
from refs.nn.functional.attention import causal_mask, scores_of, shared_heads
from refs.nn.functional.embeddings import bags_of, first_maxima, occurrences
from refs.nn.functional.margins import listed_classes
from refs.nn.functional.vision import rrelu_slopes
from refs.nn.native import batch_statistics

Results = tuple[object, ...]


def _recorded_dtype(place: int, on_cpu: DType) -> DType:
    return kind.dtype if (kind := recorded.result(place)) else on_cpu


def _is_recorded_empty(place: int, on_cpu: bool) -> bool:
    return kind.shape == (0,) if (kind := recorded.result(place)) else on_cpu


def _unspecified(place: int, shape: Shape = (), dtype: DType = refs.int64) -> object:
    """Zeros for a result that means something only to the kernel: a seed, or a workspace."""
    if not (kind := recorded.result(place)):
        return refs.zeros(shape, dtype=dtype)
    return refs.zeros(fixed[0], dtype=kind.dtype) if (fixed := kind.fixed()) else NotImplemented


def _log_sigmoid(self: Tensor) -> Results:
    buffer = self.new_zeros(0) if _is_recorded_empty(1, False) else (-self.abs()).exp()
    return functional.logsigmoid(self), buffer


def nll_loss(
    self: Tensor, target: Tensor, weight: Tensor | None, reduction: str, ignore_index: int
) -> Results:
    """The second result is the sum of the targets' weights, or 0 if a batch is not reduced."""
    loss = functional.nll_loss(self, target, weight, ignore_index=ignore_index, reduction=reduction)
    if reduction == "none" and self.ndim > 1:
        return loss, self.new_zeros(())
    kept = target.long() != ignore_index
    weights = kept if weight is None else weight.take(target.long() * kept).where(kept, 0)
    return loss, cast(weights.sum(dtype=computation(self.dtype)), self.dtype)


def _multilabel_margin_loss(self: Tensor, target: Tensor, reduction: str) -> Results:
    loss = functional.multilabel_margin_loss(self, target, reduction=reduction)
    is_target = listed_classes(target.reshape((1, 1, *target.shape)[-2:]))[1]
    return loss, cast(is_target.reshape(target.shape), self.dtype)


def _ctc_loss(zero_infinity: bool = False, **given: object) -> Results:
    """Only the backward op heeds `zero_infinity`. PyTorch cannot trace the second result."""
    return functional.ctc_loss(**given, reduction="none"), NotImplemented


def _time_steps(log_probs: Tensor, **_: object) -> int:
    return int(example_of(log_probs.shape[0]))


def _rrelu(
    self: Tensor, noise: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    if not training:
        return functional.rrelu(self, lower, upper)
    slopes = rrelu_slopes(self, lower, upper)
    noise.copy_(slopes)
    return cast(self * slopes, self.dtype)


def _rrelu_functional(self: Tensor, noise: Tensor, **options: Any) -> Results:
    slopes = noise.clone()
    return _rrelu(self, slopes, **options), slopes


def embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: str = "sum",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> Results:
    """It also gives each index's bag, each bag's size, and in the mode 'max' the rows that won.

    To the kernel, a `padding_idx` of -1 is none, and not the last row.
    """
    options = scale_grad_by_freq, mode, sparse, per_sample_weights, include_last_offset
    padding = padding_idx if padding_idx >= 0 else None
    result = functional.embedding_bag(indices, weight, offsets, None, 2, *options, padding)
    bags, count = bags_of(indices, offsets, include_last_offset)
    counted = bags.where(indices != padding_idx, count)
    sizes = occurrences(counted, count + 1)[:count]
    if (kind := recorded.result(2)) and example_of(kind.shape[0]) != example_of(count):
        sizes = refs.constant_pad_nd(sizes, (0, 1))  # A GPU has one for the last offset too.
    winners = sizes[:0] if _is_recorded_empty(3, False) else refs.zeros_like(sizes)
    if mode == "max":
        first = first_maxima(weight.index_select(0, indices), counted, count + 1)[:count]
        winners = refs.constant_pad_nd(indices, (0, 1)).take(first)
    saved = bags[:0] if _is_recorded_empty(1, False) else bags, sizes, winners
    return result, *(
        cast(x, _recorded_dtype(place, offsets.dtype)) for place, x in enumerate(saved, 1)
    )


def _layer_norm(
    input: Tensor, normalized_shape: Shape, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Results:
    """A GPU keeps the statistics of half precision in single."""
    found = refs.native_layer_norm(input, normalized_shape, weight, bias, eps)
    if (dtype := _recorded_dtype(1, found[1].dtype)) == found[1].dtype:
        return found
    _, *statistics = refs.native_layer_norm(widened(input), normalized_shape, None, None, eps)
    return found[0], *(cast(x, dtype) for x in statistics)


def rms_norm(
    input: Tensor, normalized_shape: Shape, weight: Tensor | None, eps: float | None
) -> Results:
    """The second result is `1 / sqrt(mean(x ** 2) + eps)`, in the computation dtype."""
    result, x = functional.rms_norm(input, normalized_shape, weight, eps), widened(input)
    squares = (x * x).mean(tuple(range(-len(normalized_shape), 0)), True)
    rstd = (squares + (float(finfo(x.dtype).eps) if eps is None else eps)).rsqrt()
    return result, prims.stop_gradient(rstd)


def _batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float,
    eps: float,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    training: bool = False,
) -> Results:
    """Outside training, a GPU returns the statistics that it used, and the CPU empty tensors."""
    running = running_mean, running_var
    result = functional.batch_norm(input, *running, weight, bias, training, momentum, eps)
    dtype = _recorded_dtype(
        1, next(x.dtype for x in (weight, bias, running_mean, input) if x is not None)
    )
    if training:
        statistics = batch_statistics(input, eps)
    elif running_mean is None or running_var is None or _is_recorded_empty(1, True):
        statistics = refs.zeros(0), refs.zeros(0)
    else:
        statistics = running_mean.clone(), (widened(running_var) + eps).rsqrt()
    return result, *(cast(x, dtype) for x in statistics)


def _batch_norm_kernel(
    *, training: bool | None = None, workspace: bool = False, is_pure: bool = False
) -> Overload:
    """One of the overloads of batch norm, which may fix `training` and have further results.

    Those are a `workspace`, and if it `is_pure`, the new running statistics.
    """
    fixed: Arguments = {} if training is None else {"training": training}

    def kernel(**given: Any) -> Results:
        running = {key: given[key].clone() for key in ("running_mean", "running_var") * is_pure}
        found = _batch_norm(**(given | running | fixed))
        return *found, *[_unspecified(3, (0,), refs.uint8)] * workspace, *running.values()

    return call_of(functional.batch_norm, kernel)


def _vendor_batch_norm(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    exponential_average_factor: float,
    epsilon: float,
) -> Results:
    options = exponential_average_factor, epsilon, running_mean, running_var, training
    return *_batch_norm(input, weight, bias, *options), _unspecified(3, (0,), refs.uint8)


def _vendor_batch_norm_backward(
    input: Tensor,
    grad_output: Tensor,
    weight: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    save_mean: Tensor | None,
    save_var: Tensor | None,
    epsilon: float,
    reserveSpace: Tensor | None = None,
) -> Results:
    """What it calls `save_var` is the inverse of the standard deviation."""
    statistics = running_mean, running_var, save_mean, save_var
    return refs.native_batch_norm_backward(
        grad_output, input, weight, *statistics, True, epsilon, [True] * 3
    )


def _batch_norm_backward(
    save_var: Tensor | None, update: bool, reserve: Tensor, **given: object
) -> Results:
    return refs.native_batch_norm_backward(save_invstd=save_var, train=update, **given)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, Tensor]:
    """Attention, and the `logsumexp` of each query's scores, which is 0 if all are hidden."""
    options = attn_mask, dropout_p, is_causal
    grouped = bool(query.shape[-3] != key.shape[-3])
    result = functional.scaled_dot_product_attention(
        query, key, value, *options, scale=scale, enable_gqa=grouped
    )
    q, k = (widened(prims.stop_gradient(x)) for x in (query, key))
    bias = attn_mask if attn_mask is None else prims.stop_gradient(attn_mask)
    total = scores_of(q, shared_heads(k, q), bias, is_causal, scale).logsumexp(-1)
    return result, total.masked_fill(total == -math.inf, 0)


def _with_lengths(query: Tensor, key: Tensor, debugs: bool, *found: Tensor) -> Results:
    """The nine results of the flash and cuDNN kernels, for sequences that are not packed."""
    debug_mask = NotImplemented if debugs else query.new_zeros(0)
    return *found, None, None, query.shape[2], key.shape[2], *map(_unspecified, (6, 7)), debug_mask


def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    scale: float | None = None,
) -> Results:
    """This kernel alone aligns its causal mask at the end."""
    is_uneven = is_causal and not definitely(query.shape[2] == key.shape[2])
    mask = causal_mask(query.shape[-2], key.shape[-2], from_end=True) if is_uneven else None
    out, total = attention(query, key, value, dropout_p, is_causal and not is_uneven, mask, scale)
    return _with_lengths(query, key, return_debug_mask, out, total.float())


def _efficient_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Results:
    """Its `logsumexp` is padded with infinities to a multiple of 32 queries."""
    out, total = attention(query, key, value, dropout_p, is_causal, attn_bias, scale)
    padded = refs.constant_pad_nd(total.float(), (0, -query.shape[2] % 32), math.inf)
    total = padded if compute_log_sumexp else refs.zeros(*query.shape[:2], 0, dtype=refs.float32)
    return out, total, *map(_unspecified, (2, 3))


def _cudnn_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    compute_log_sumexp: bool,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    scale: float | None = None,
) -> Results:
    out, total = attention(query, key, value, dropout_p, is_causal, attn_bias, scale)
    return _with_lengths(query, key, return_debug_mask, out, total.float().unsqueeze(-1))


_ATTENTION = functional.scaled_dot_product_attention
_BATCH_NORM = call_of(functional.batch_norm, _batch_norm)

TABLE: Overloads = {
    "log_sigmoid_forward": call_of(functional.logsigmoid, _log_sigmoid),
    "nll_loss_forward": call_of(functional.nll_loss, nll_loss),
    "nll_loss2d_forward": call_of(functional.nll_loss, nll_loss),
    "multilabel_margin_loss_forward": call_of(
        functional.multilabel_margin_loss, _multilabel_margin_loss
    ),
    "_ctc_loss": call_of(functional.ctc_loss, _ctc_loss, steps=_time_steps),
    "ctc_loss": call_of(functional.ctc_loss, steps=_time_steps),
    "_ctc_loss_backward": call_of(resolve("_ctc_loss_backward").function, steps=_time_steps),
    "rrelu_with_noise": call_of(functional.rrelu, _rrelu),
    "rrelu_with_noise_functional": call_of(functional.rrelu, _rrelu_functional),
    "_embedding_bag": call_of(functional.embedding_bag, embedding_bag),
    "_embedding_bag_forward_only": call_of(functional.embedding_bag, embedding_bag),
    "native_layer_norm": call_of(refs.native_layer_norm, _layer_norm),
    "_fused_rms_norm": call_of(functional.rms_norm, rms_norm),
    "native_batch_norm": _BATCH_NORM,
    "_native_batch_norm_legit": _BATCH_NORM,
    "_native_batch_norm_legit_no_training": _BATCH_NORM,
    "_native_batch_norm_legit_functional": _batch_norm_kernel(is_pure=True),
    "_batch_norm_no_update": _batch_norm_kernel(training=False, workspace=True),
    "_batch_norm_with_update": _batch_norm_kernel(training=True, workspace=True),
    "_batch_norm_with_update_functional": _batch_norm_kernel(
        training=True, workspace=True, is_pure=True
    ),
    "cudnn_batch_norm": call_of(functional.batch_norm, _vendor_batch_norm),
    "miopen_batch_norm": call_of(functional.batch_norm, _vendor_batch_norm),
    "batch_norm_backward": call_of(refs.native_batch_norm_backward, _batch_norm_backward),
    **dict.fromkeys(
        ("cudnn_batch_norm_backward", "miopen_batch_norm_backward"),
        call_of(refs.native_batch_norm_backward, _vendor_batch_norm_backward),
    ),
    "_scaled_dot_product_flash_attention_for_cpu": call_of(_ATTENTION, attention),
    "_scaled_dot_product_flash_attention.default": call_of(_ATTENTION, flash_attention),
    "_scaled_dot_product_efficient_attention": call_of(_ATTENTION, _efficient_attention),
    "_scaled_dot_product_cudnn_attention": call_of(_ATTENTION, _cudnn_attention),
}
