"""The backward ops of attention: one for each of PyTorch's fused kernels, with one definition."""

import math
from collections.abc import Sequence

from prims.core import CALLER
from refs.backward.rule import Gradients, gradients, masked, require_floats, require_shape
from refs.core import Tensor, ref, widened
from refs.elementwise import where
from refs.nn.functional.attention import causal_mask, scores_of, shared_heads

__all__ = [
    "_scaled_dot_product_cudnn_attention_backward",
    "_scaled_dot_product_efficient_attention_backward",
    "_scaled_dot_product_flash_attention_backward",
    "_scaled_dot_product_flash_attention_for_cpu_backward",
]


def _attention(
    grad: Tensor,
    inputs: Sequence[Tensor],
    out: Tensor,
    logsumexp: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
) -> tuple[Tensor, ...]:
    """The gradients of the `inputs`: the query, the key, the value and perhaps the mask."""
    require_floats(out, grad)
    if dropout_p:
        raise NotImplementedError(
            f"{CALLER.get()}: dropout_p must be 0, got {dropout_p}. Which weights were dropped is "
            "known only to the kernel's own generator."
        )
    if any(x.ndim != 4 for x in inputs[:3]):
        shapes = [x.shape for x in inputs[:3]]
        raise RuntimeError(f"{CALLER.get()}: expected shapes (N, heads, L, E), got {shapes}.")
    require_shape("out", out, grad.shape)
    require_shape("logsumexp", logsumexp, grad.shape[:-1])
    shift = where(logsumexp == -math.inf, 0, logsumexp).unsqueeze(-1)

    def forward(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = mask) -> Tensor:
        weights = (scores_of(q, shared_heads(k, q), bias, is_causal, scale) - shift).exp()
        # The second term has the slope that dividing by the weights' sum has where that sum is 1.
        return weights @ shared_heads(v, q) - weights.sum(-1, True) * widened(out)

    return gradients(forward, grad, *inputs)


def _require_dense(cum_seq_q: Tensor | None) -> None:
    if cum_seq_q is not None and cum_seq_q.numel() > 0:
        raise NotImplementedError(
            f"{CALLER.get()}: sequences that are packed by cum_seq_q are not supported. Pad them."
        )


@ref()
def _scaled_dot_product_flash_attention_for_cpu_backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    """The gradients of attention in its query, key and value, each of shape `(N, heads, L, E)`.

    With `g = grad_out`, `P = exp(scores - logsumexp)` and `D = P * (g @ value.mT - sum(g * out))`,
    they are `scale * D @ key`, `scale * D.mT @ query` and `P.mT @ g`. The scores are those of
    `scaled_dot_product_attention`, and the sum is along the last dim. A key's head that serves
    several of the query's gets their total. `dropout_p` must be 0.

    >>> q, k, v = zeros(1, 1, 1, 1), ones(1, 1, 1, 1), ones(1, 1, 1, 1)
    >>> backward = _scaled_dot_product_flash_attention_for_cpu_backward
    >>> backward(3 * v, q, k, v, v, zeros(1, 1, 1), 0.0, False)
    (tensor([[[[0.]]]]), tensor([[[[0.]]]]), tensor([[[[3.]]]]))
    """
    options = attn_mask, dropout_p, is_causal, scale
    return _attention(grad_out, (query, key, value), out, logsumexp, *options)


@ref()
def _scaled_dot_product_flash_attention_backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    cum_seq_q: Tensor | None,
    cum_seq_k: Tensor | None,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    philox_seed: Tensor | None,
    philox_offset: Tensor | None,
    *,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    """`_scaled_dot_product_flash_attention_for_cpu_backward`, as CUDA's flash kernel takes it.

    Its causal mask is aligned at the end: the last query sees every key. The sequences must be
    dense, and the seed and the greatest lengths are not read.
    """
    _require_dense(cum_seq_q)
    mask = causal_mask(query.shape[-2], key.shape[-2], from_end=True) if is_causal else None
    return _attention(grad_out, (query, key, value), out, logsumexp, mask, dropout_p, False, scale)


@ref()
def _scaled_dot_product_efficient_attention_backward(
    grad_out_: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_bias: Tensor | None,
    out: Tensor,
    logsumexp: Tensor,
    philox_seed: Tensor | None,
    philox_offset: Tensor | None,
    dropout_p: float,
    grad_input_mask: Sequence[bool],
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Gradients:
    """`_scaled_dot_product_flash_attention_for_cpu_backward`, as CUDA's efficient kernel takes it.

    The last dim of `logsumexp` may be padded. A fourth result is the gradient of `attn_bias`, which
    is `D`, or None unless the last of `grad_input_mask` asks for it. The seed is not read.
    """
    bias = masked(grad_input_mask, query, key, value, attn_bias)[3]
    inputs = (query, key, value) if bias is None else (query, key, value, bias)
    options = logsumexp[..., : query.shape[-2]], attn_bias, dropout_p, is_causal, scale
    return (*_attention(grad_out_, inputs, out, *options), None)[:4]


@ref()
def _scaled_dot_product_cudnn_attention_backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    philox_seed: Tensor | None,
    philox_offset: Tensor | None,
    attn_bias: Tensor | None,
    cum_seq_q: Tensor | None,
    cum_seq_k: Tensor | None,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    *,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    """`_scaled_dot_product_flash_attention_for_cpu_backward`, as cuDNN's kernel takes it.

    `logsumexp` may have a last dim of 1. The sequences must be dense, and the seed and the greatest
    lengths are not read.
    """
    _require_dense(cum_seq_q)
    options = logsumexp.flatten(2), attn_bias, dropout_p, is_causal, scale
    return _attention(grad_out, (query, key, value), out, *options)
