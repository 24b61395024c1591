"""Entries of the backward ops of attention's fused kernels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from decomp.aten.saved_results import attention, flash_attention
from decomp.oracle.entries import layers  # noqa: F401 (the forward ops' entries)
from decomp.oracle.entries.registry import backward_op
from decomp.oracle.inputs.backward import LEFT_OUT, optional_tensor
from prims.core import Array
from prims.signatures import Arguments
from refs import Tensor, from_numpy
from refs.nn import functional as F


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
    return attention(*given, 0.0, is_causal, optional_tensor(attn_mask), scale)[1]


def _is_unresolved(query: Array, key: Array, scale: float | None, **_: object) -> bool:
    """Whether the scores are so large that a float32 `logsumexp` does not determine the weights."""
    q, k = (np.abs(x[np.isfinite(x)]).max(initial=0) for x in (query, key))
    return float(q) * float(k) * abs(scale or 1) > 2**20


def _attention(kernel: str, pins: Mapping[str, object], **derived: object) -> None:
    """The kernels take four dims, values as wide as the keys, and a mask that is added."""
    seeds = dict.fromkeys(("philox_seed", "philox_offset"), np.zeros((), np.int64))
    given: Arguments = {"logsumexp": _logsumexp, **seeds, **derived}
    backward_op(
        f"_scaled_dot_product_{kernel}_backward",
        F.scaled_dot_product_attention,
        pins={"rank": 2, "values are": None, **pins},
        results=["out"],
        strided=False,
        leaves_out=_is_unresolved,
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
_attention("efficient_attention", {"enable_gqa": LEFT_OUT}, logsumexp=_padded_logsumexp)
_attention("cudnn_attention", {}, logsumexp=lambda **known: _logsumexp(**known).unsqueeze(-1))
