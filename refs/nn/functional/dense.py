"""The fully connected layers, and the gate that may follow one."""

import operator

from prims.errors import OutOfRangeError
from prims.symbolic import expect
from refs.core import (
    FLOATING,
    NUMERIC,
    Tensor,
    canonical_dim,
    cast,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.core.orders import like_input
from refs.products import einsum

__all__ = ["bilinear", "glu", "linear"]


@ref(out="exact", autocast=True)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`: `(..., in)` and a weight of `(out, in)` give `(..., out)`.

    A weight of `(in,)` gives `(...)`. `bias` broadcasts to the result, and is all that is left if
    `in` is 0. All have one dtype. Half precision is summed in float32, with the bias, and rounded
    once.

    >>> linear(tensor([1.0, 2.0]), tensor([[1.0, 10.0], [0.0, -1.0]]), tensor([0.5, 0.0]))
    tensor([21.5000, -2.0000])
    """
    if not (input.ndim and weight.ndim in (1, 2) and expect(input.shape[-1] == weight.shape[-1])):
        raise RuntimeError(
            f"linear: expected an input of (..., in) and a weight of (out, in), got shapes "
            f"{input.shape} and {weight.shape}."
        )
    require_same_dtype("linear", input, weight, bias)
    product = widened(input) @ widened(weight).t()
    return cast(product if bias is None else product + bias.expand(product.shape), input.dtype)


@ref()
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[o] @ input2 + bias[o]` for each `o`, along the last dim of the result.

    The shapes are `(..., i)`, `(..., j)`, `(o, i, j)` and `(o,)`. Leading dims do not broadcast.

    >>> bilinear(tensor([1.0, 2.0]), tensor([3.0]), tensor([[[1.0], [10.0]]]))
    tensor([63.])
    """
    require_same_dtype("bilinear", input1, input2, weight, bias)
    require_dtype("bilinear", weight.dtype, NUMERIC)
    shapes = [x.shape for x in (input1, input2, weight, bias) if x is not None]
    has_dims = all(shapes) and weight.ndim >= 3
    batch = input1.shape[:-1]
    wanted = (*batch, *weight.shape[1:2]), (*batch, *weight.shape[2:3]), weight.shape[:3]
    if not (has_dims and all(map(_fits, shapes, (*wanted, weight.shape[:1])))):
        raise (RuntimeError if has_dims else OutOfRangeError)(
            f"bilinear: expected shapes (..., i), (..., j), (o, i, j) and (o,), got {shapes}."
        )
    # The order decides whether an infinity gives NaN.
    rows = einsum("...i,oij->...oj", widened(input1), widened(weight))
    product = einsum("...oj,...j->...o", rows, widened(input2))
    return cast(product if bias is None else product + bias, weight.dtype)


def _fits(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    return len(shape) == len(wanted) and all(map(expect, map(operator.eq, shape, wanted)))


@ref(order=like_input)
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """`a * sigmoid(b)`, where `a` and `b` are the first and second halves of `input` along `dim`.

    That dim must have an even size, and the result has half of it. The input is floating.

    >>> glu(tensor([2.0, 6.0, 0.0, inf]))
    tensor([1., 6.])
    """
    require_dtype("glu", input.dtype, FLOATING)
    dim = canonical_dim("glu", dim, input.ndim)
    if not input.ndim or not expect(input.shape[dim] % 2 == 0):
        raise RuntimeError(f"glu: dim {dim} of shape {input.shape} must have an even size.")
    value, gate = widened(input).unflatten(dim, (2, input.shape[dim] // 2)).unbind(dim)
    return cast(value * gate.sigmoid(), input.dtype)
