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

_GRADIENTS = """
`query` is `(N, heads, L, E)`, `key` is `(N, kv_heads, S, E)` and `value` is `(N, kv_heads, S, V)`.
`out` and its gradient `g` are `(N, heads, L, V)`, and `logsumexp` is `(N, heads, L)`. The scores
are those of `scaled_dot_product_attention`, with its scale and its masks.

With `P = exp(scores - logsumexp)` and `D = P * (g @ value.mT - sum(g * out))`, summed along the
last dim, the gradients are `scale * D @ key`, `scale * D.mT @ query` and `P.mT @ g`. A head of the
key or the value that serves several of the query's gets their total. A `logsumexp` of `-inf` counts
as 0, so a query that may attend to nothing contributes zeros. `dropout_p` must be 0.
"""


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
        # The weights sum to 1, so the second term has the same slope as dividing by their sum.
        return weights @ shared_heads(v, q) - weights.sum(-1, True) * widened(out)

    return gradients(forward, grad, *inputs)


def _require_dense(cum_seq_q: Tensor | None) -> None:
    if cum_seq_q is not None and cum_seq_q.numel() > 0:
        raise NotImplementedError(
            f"{CALLER.get()}: sequences that are packed by cum_seq_q are not supported. Pad them."
        )


@ref(notes=_GRADIENTS)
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
    """The gradients of attention in its query, key and value, from what the CPU kernel saved.

    >>> q, kv = zeros(1, 1, 1, 1), tensor([1.0, 3.0]).view(1, 1, 2, 1)
    >>> g, out, lse = q + 4, q + 2, full((1, 1, 1), 2.0).log()
    >>> backward = _scaled_dot_product_flash_attention_for_cpu_backward
    >>> found = backward(g, q, kv, kv, out, lse, 0.0, False)
    >>> [x.flatten() for x in found]
    [tensor([4.]), tensor([0., 0.]), tensor([2., 2.])]
    """
    options = attn_mask, dropout_p, is_causal, scale
    return _attention(grad_out, (query, key, value), out, logsumexp, *options)


@ref(notes=_GRADIENTS)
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
    """The gradients of attention in its query, key and value, as CUDA's flash kernel gives them.

    Its causal mask is aligned at the end: query `i` sees the keys up to `i + S - L`. Packed
    sequences are refused, so `cum_seq_q` must be None or empty. The seed and the greatest lengths
    are not read.

    >>> q, kv = zeros(1, 1, 1, 1), tensor([1.0, 3.0]).view(1, 1, 2, 1)
    >>> g, out, lse = q + 4, q + 2, full((1, 1, 1), 2.0).log()
    >>> backward = _scaled_dot_product_flash_attention_backward
    >>> found = backward(g, q, kv, kv, out, lse, None, None, 1, 2, 0.0, True, None, None)
    >>> [x.flatten() for x in found]
    [tensor([4.]), tensor([0., 0.]), tensor([2., 2.])]
    """
    _require_dense(cum_seq_q)
    mask = causal_mask(query.shape[-2], key.shape[-2], from_end=True) if is_causal else None
    return _attention(grad_out, (query, key, value), out, logsumexp, mask, dropout_p, False, scale)


@ref(notes=_GRADIENTS)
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
    """The gradients of attention, as CUDA's memory-efficient kernel gives them.

    The first three are in the query, the key and the value, whatever `grad_input_mask` says. The
    fourth is None unless the mask's last element asks for it. It is then the gradient of
    `attn_bias`, which is `D` summed to that shape. The last dim of `logsumexp` may be padded, and
    the seed is not read.

    >>> q, kv = zeros(1, 1, 1, 1), tensor([1.0, 3.0]).view(1, 1, 2, 1)
    >>> g, out, lse = q + 4, q + 2, full((1, 1, 1), 2.0).log()
    >>> mask = [True, True, True, False]
    >>> backward = _scaled_dot_product_efficient_attention_backward
    >>> found = backward(g, q, kv, kv, None, out, lse, None, None, 0.0, mask)
    >>> [x.flatten() for x in found[:3]]
    [tensor([4.]), tensor([0., 0.]), tensor([2., 2.])]
    """
    bias = masked(grad_input_mask, query, key, value, attn_bias)[3]
    inputs = (query, key, value) if bias is None else (query, key, value, bias)
    options = logsumexp[..., : query.shape[-2]], attn_bias, dropout_p, is_causal, scale
    return (*_attention(grad_out_, inputs, out, *options), None)[:4]


@ref(notes=_GRADIENTS)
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
    """The gradients of attention in its query, key and value, as cuDNN's kernel gives them.

    `logsumexp` may have a further last dim of 1. Packed sequences are refused, so `cum_seq_q` must
    be None or empty. The seed and the greatest lengths are not read.

    >>> q, kv = zeros(1, 1, 1, 1), tensor([1.0, 3.0]).view(1, 1, 2, 1)
    >>> g, out, lse = q + 4, q + 2, full((1, 1, 1), 2.0).log()
    >>> backward = _scaled_dot_product_cudnn_attention_backward
    >>> found = backward(g, q, kv, kv, out, lse, *[None] * 5, 1, 2, 0.0, False)
    >>> [x.flatten() for x in found]
    [tensor([4.]), tensor([0., 0.]), tensor([2., 2.])]
    """
    _require_dense(cum_seq_q)
    options = logsumexp.flatten(2), attn_bias, dropout_p, is_causal, scale
    return _attention(grad_out, (query, key, value), out, *options)
