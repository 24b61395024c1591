"""The rule that brings attention to a unit which multiplies in half precision."""

import prims
from decomp.stock.rules import Goal, alternative
from prims import dtypes
from prims.dtypes import DType
from refs.core import Tensor, cast
from refs.nn.functional import scaled_dot_product_attention
from refs.nn.functional.attention import attend, scale_for, widened_operands

#: What a matrix unit multiplies, and sums in single precision.
HALVES = frozenset({dtypes.float16, dtypes.bfloat16})


def _multiplies(goal: Goal, dtype: DType) -> bool:
    return goal.supports(prims.matmul, dtype)


@alternative(scaled_dot_product_attention, HALVES, _multiplies)
def attention(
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
    """As flash attention does, scale the scores and not the queries, and round the weights."""
    q, k, v = widened_operands(query, key, value, enable_gqa)
    scores = q @ k.mT * scale_for(q, scale)
    return cast(attend(scores, v, attn_mask, dropout_p, is_causal, query.dtype), query.dtype)
