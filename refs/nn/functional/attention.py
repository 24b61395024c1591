"""Scaled dot-product attention."""

import math

import prims
from prims.dtypes import bool_, float32
from prims.symbolic import definitely, expect, sym_max
from refs.core import (
    FLOATING,
    DType,
    Tensor,
    cast,
    constant,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.creation import arange
from refs.elementwise import where
from refs.nn.functional.dropout import dropout

__all__ = ["scaled_dot_product_attention"]

_OP = "scaled_dot_product_attention"


def _check_operands(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> None:
    require_dtype(_OP, query.dtype, FLOATING)
    require_same_dtype(_OP, query, key, value)
    if mask is not None:
        require_dtype(_OP, mask.dtype, frozenset({bool_, float32, query.dtype}), "attn_mask")
    if not (
        min(query.ndim, key.ndim, value.ndim) >= 2
        and expect(query.shape[-1] == key.shape[-1])
        and expect(key.shape[-2] == value.shape[-2])
    ):
        raise RuntimeError(
            f"{_OP}: expected shapes (..., L, E), (..., S, E) and (..., S, V), got {query.shape}, "
            f"{key.shape} and {value.shape}."
        )


def shared_heads(x: Tensor, query: Tensor) -> Tensor:
    """`x` with each head repeated for its group of the query's heads."""
    if min(x.ndim, query.ndim) < 3 or not x.shape[-3] or query.shape[-3] % x.shape[-3]:
        raise RuntimeError(
            f"{_OP}: enable_gqa needs the heads, at dim -3, of shape {x.shape} to divide those of "
            f"the query's {query.shape}."
        )
    return x.repeat_interleave(query.shape[-3] // x.shape[-3], -3)


def _masked(scores: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype == bool_:
        mask = where(mask, constant(0, scores.dtype), -math.inf)
    return scores + mask.expand(scores.shape)


@ref(autocast=True, saves={"query": ["out"], "key": ["out"], "value": ["out"]})
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`dropout(softmax(query @ key.mT * scale + mask)) @ value`; `scale` defaults to `1 / sqrt(E)`.

    The shapes `(..., L, E)`, `(..., S, E)` and `(..., S, V)` give `(..., L, V)`, and the leading
    dims broadcast. With `enable_gqa`, dim -3 holds the heads, and each head of `key` and `value`
    serves an equal run of consecutive heads of `query`. The three have one floating dtype. Half
    precision is computed in float32 throughout, and rounded once.

    `attn_mask` broadcasts to the scores, `(..., L, S)`. A bool mask adds 0 where it is true, so
    that the query may attend, and `-inf` elsewhere. Any other is float32 or has the query's dtype,
    and is added as it is. `is_causal` lets query `i` attend to the keys from 0 to `i`, even if `L`
    is not `S`. Only a 4-d query may have both. Since a mask is added, it does not hide a NaN in a
    key or a value.

    A query whose scores are all `-inf`, or that has no keys, gives zeros. Dropout is applied
    whenever `dropout_p` is not 0.

    >>> q, v = zeros(2, 1), tensor([[2.0], [4.0]])
    >>> scaled_dot_product_attention(q, q, v, is_causal=True)
    tensor([[2.],
            [3.]])
    >>> scaled_dot_product_attention(q, q, v, tensor([[False, True], [False, False]]))
    tensor([[4.],
            [0.]])
    """
    _check_operands(query, key, value, attn_mask)
    if is_causal and attn_mask is not None and query.ndim != 4:
        raise RuntimeError(
            f"{_OP}: attn_mask goes with is_causal only for a 4-d query, got shape {query.shape}. "
            "Put both into the mask."
        )
    q, k, v = widened_operands(query, key, value, enable_gqa)
    scores = (q * scale_for(q, scale)) @ k.mT
    return cast(attend(scores, v, attn_mask, dropout_p, is_causal), query.dtype)


def widened_operands(
    query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The three in their computation dtype, and with a head of each for each head of the query."""
    q, k, v = widened(query), widened(key), widened(value)
    return (q, shared_heads(k, q), shared_heads(v, q)) if enable_gqa else (q, k, v)


def scale_for(query: Tensor, scale: float | None) -> float:
    """`scale`, or its default."""
    return sym_max(query.shape[-1], 1) ** -0.5 if scale is None else scale


def causal_mask(queries: int, keys: int, from_end: bool = False) -> Tensor:
    """Query `i` sees the keys up to `i`. If `from_end`, both are counted back from their last."""
    last = arange(queries).unsqueeze(1)
    return arange(keys) <= (last + (keys - queries) if from_end else last)


def _with_masks(scores: Tensor, mask: Tensor | None, is_causal: bool) -> Tensor:
    scores = scores if mask is None else _masked(scores, mask)
    return _masked(scores, causal_mask(scores.shape[-2], scores.shape[-1])) if is_causal else scores


def scores_of(
    query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None
) -> Tensor:
    """What attention takes the softmax of."""
    return _with_masks((query * scale_for(query, scale)) @ key.mT, mask, is_causal)


def attend(
    scores: Tensor,
    v: Tensor,
    attn_mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    rounding: DType | None = None,
) -> Tensor:
    """`dropout(softmax(scores + mask)) @ v`. The weights may be rounded to a dtype first."""
    scores = _with_masks(scores, attn_mask, is_causal)
    if definitely(scores.shape[-1] == 0):
        return scores @ v
    peak = prims.stop_gradient(scores).amax(-1, True)
    is_masked_out = peak == -math.inf
    weights = (scores - where(is_masked_out, 0, peak)).exp()
    total = where(is_masked_out, 1, weights.sum(-1, True))
    weights = dropout(weights, dropout_p) if dropout_p else weights
    # Dividing after the product saves a pass over the L x S weights.
    return widened(cast(weights, rounding)) @ v / total
