"""Multi-head attention with its projections, as `torch.nn.MultiheadAttention` calls it."""

import math
from collections.abc import Sequence

from prims.dtypes import bool_
from prims.layout import equal_shapes
from prims.symbolic import expect
from refs.core import (
    FLOATING,
    Tensor,
    cast,
    constant,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.elementwise import where
from refs.nn.functional.attention import scaled_dot_product_attention, scores_of
from refs.nn.functional.dense import linear
from refs.nn.functional.dropout import dropout
from refs.shapes import cat, constant_pad_nd

__all__ = ["multi_head_attention_forward"]

_OP = "multi_head_attention_forward"


def _require(condition: object, wanted: str) -> None:
    """PyTorch refuses these calls with an AssertionError."""
    if not expect(condition):
        raise AssertionError(f"{_OP}: expected {wanted}.")


def _projected(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    _require(weight is not None, "in_proj_weight, or with use_separate_proj_weight all three")
    assert weight is not None
    return linear(widened(x), widened(weight), None if bias is None else widened(bias))


def _thirds(packed: Tensor | None) -> Sequence[Tensor | None]:
    return [None] * 3 if packed is None else packed.unflatten(0, (3, -1)).unbind()


def _heads(x: Tensor, count: int) -> Tensor:
    """`(L, N, E)` as `(N, heads, L, E / heads)`."""
    return x.unflatten(2, (count, x.shape[2] // count)).permute(1, 2, 0, 3)


def _memory(
    x: Tensor, bias: Tensor | None, static: Tensor | None, add_zero: bool, query: Tensor
) -> Tensor:
    """The heads of the projected keys or values, with the positions that are added to them."""
    batch, heads, _, width = query.shape
    if static is None:
        x = _heads(x if bias is None else cat([x, widened(bias).expand(1, batch, -1)]), heads)
    else:
        fits = equal_shapes(static.shape[::2], (batch * heads, width))
        _require(fits and bias is None, "a static key or value of (N * heads, S, E / heads) alone")
        x = widened(static).unflatten(0, (batch, heads))
    return constant_pad_nd(x, (0, 0, 0, 1)) if add_zero else x


def _bias(mask: Tensor, like: Tensor, added: int) -> Tensor:
    """What `mask` adds to the scores. It does not hide the `added` positions."""
    _require(mask.dtype == bool_ or mask.dtype in FLOATING, "masks that are bool or floating")
    bias = where(mask, constant(-math.inf, like.dtype), 0) if mask.dtype == bool_ else mask
    return constant_pad_nd(cast(bias, like.dtype), (0, added))


def _mask(
    attn_mask: Tensor | None, padding: Tensor | None, query: Tensor, keys: int, added: int
) -> Tensor | None:
    """Both masks as one bias, which broadcasts to `(N, heads, L, S)`."""
    batch, heads, queries, _ = query.shape
    biases = []
    if attn_mask is not None:
        _require(attn_mask.ndim in (2, 3), "an attn_mask of 2 or 3 dims")
        shape = (batch * heads, queries, keys - added)[-attn_mask.ndim :]
        if not equal_shapes(attn_mask.shape, shape):
            raise RuntimeError(f"{_OP}: attn_mask must have shape {shape}, got {attn_mask.shape}.")
        bias = _bias(attn_mask, query, added)
        biases.append(bias if bias.ndim == 2 else bias.unflatten(0, (batch, heads)))
    if padding is not None:
        _require(equal_shapes(padding.shape, (batch, keys - added)), "a key_padding_mask of (N, S)")
        biases.append(_bias(padding, query, added)[:, None, None])
    return sum(biases[1:], biases[0]) if biases else None


@ref()
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """Attention of `(L, [N,] E)` to `(S, [N,] E)` in `num_heads` heads, between linear layers.

    The query, key and value are projected by the thirds of `in_proj_weight`, or by weights of their
    own. `static_k` and `static_v`, of `(N * heads, S, E / heads)`, replace the last two. `bias_k`
    and `bias_v` are one more position, and `add_zero_attn` adds one of zeros. A bool mask is true
    where a query may not attend, and any other is added to the scores. `is_causal` only promises
    that `attn_mask` is causal.

    With `need_weights`, the second result is the weights after dropout, `([N,] [heads,] L, S)`, and
    a query that may attend to nothing gives NaN. Without, it is None, and that query attends to
    zeros.

    >>> q, kv, w = zeros(1, 1), tensor([[2.0], [4.0]]), ones(3, 1)
    >>> multi_head_attention_forward(q, kv, kv, 1, 1, w, None, None, None, False, 0.0, w[:1], None)
    (tensor([[3.]]), tensor([[0.5000, 0.5000]]))
    """
    require_dtype(_OP, query.dtype, FLOATING)
    require_same_dtype(_OP, query, key, value, in_proj_weight, in_proj_bias, out_proj_weight)
    _require(query.ndim == key.ndim == value.ndim in (2, 3), "tensors of (L, N, E) or of (L, E)")
    _require(equal_shapes(key.shape[:-1], value.shape[:-1]), "as many values as keys")
    _require(query.shape[-1] == embed_dim_to_check, f"{embed_dim_to_check} features in the query")
    _require(embed_dim_to_check % num_heads == 0, f"a multiple of {num_heads} features")
    _require((bias_k is None) == (bias_v is None), "both bias_k and bias_v, or neither")
    if is_causal and attn_mask is None:
        raise RuntimeError(f"{_OP}: is_causal only says that attn_mask is causal. Pass that too.")
    is_batched, padding = query.ndim == 3, key_padding_mask
    if not is_batched:
        query, key, value = (x.unsqueeze(1) for x in (query, key, value))
        padding = None if padding is None else padding.unsqueeze(0)
    own = q_proj_weight, k_proj_weight, v_proj_weight
    weights = own if use_separate_proj_weight else _thirds(in_proj_weight)
    q, k, v = map(_projected, (query, key, value), weights, _thirds(in_proj_bias))
    q = _heads(q, num_heads)
    k = _memory(k, bias_k, static_k, add_zero_attn, q)
    v = _memory(v, bias_v, static_v, add_zero_attn, q)
    is_causal = is_causal and padding is None and not need_weights
    added, p = (bias_k is not None) + add_zero_attn, dropout_p if training else 0.0
    mask = None if is_causal else _mask(attn_mask, padding, q, k.shape[2], added)
    shares = None
    if need_weights:
        shares = dropout(scores_of(q, k, mask, False, None).softmax(-1), p)
        attended = shares @ v
        shares = cast(shares.mean(1) if average_attn_weights else shares, query.dtype)
    else:
        attended = scaled_dot_product_attention(q, k, v, mask, p, is_causal)
    merged = attended.permute(2, 0, 1, 3).flatten(2)
    result = cast(_projected(merged, out_proj_weight, out_proj_bias), query.dtype)
    if is_batched:
        return result, shares
    return result.squeeze(1), None if shares is None else shares.squeeze(0)
