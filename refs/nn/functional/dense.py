"""The fully connected layer, and the gate that may follow it."""

from __future__ import annotations

from prims.symbolic import expect
from refs.core import (
    FLOATING,
    Tensor,
    canonical_dim,
    cast,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)

__all__ = ["glu", "linear"]


@ref(out="exact")
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for a weight of `(out, in)` or `(in,)`."""
    if not (input.ndim and weight.ndim in (1, 2) and expect(input.shape[-1] == weight.shape[-1])):
        raise RuntimeError(
            f"linear: expected an input of (..., in) and a weight of (out, in), got shapes "
            f"{input.shape} and {weight.shape}."
        )
    require_same_dtype("linear", input, weight, bias)
    product = widened(input) @ widened(weight).t()
    return cast(product if bias is None else product + bias.expand(product.shape), input.dtype)


@ref()
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """`a * sigmoid(b)`, where `a` and `b` are the halves of `input` along `dim`."""
    require_dtype("glu", input.dtype, FLOATING)
    dim = canonical_dim("glu", dim, input.ndim)
    if not input.ndim or not expect(input.shape[dim] % 2 == 0):
        raise RuntimeError(f"glu: dim {dim} of shape {input.shape} must have an even size.")
    value, gate = widened(input).unflatten(dim, (2, input.shape[dim] // 2)).unbind(dim)
    return cast(value * gate.sigmoid(), input.dtype)
