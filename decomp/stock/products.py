"""Rules that bring attention and dense layers to a half-precision matrix unit."""

import math

import prims
import refs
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


def _has_mm(goal: Goal, dtype: DType) -> bool:
    return goal.supports(refs.mm.op, dtype)


@alternative(refs.nn.functional.linear, HALVES, _has_mm)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    """`mm` cannot return its sum unrounded, so leave the bias to `addmm`."""
    if weight.ndim != 2 or (bias is not None and bias.ndim > 1):
        return None
    rows = input.reshape(math.prod(input.shape[:-1]), input.shape[-1])
    product = rows.mm(weight.t()) if bias is None else refs.addmm(bias, rows, weight.t())
    return product.reshape(*input.shape[:-1], weight.shape[0])
