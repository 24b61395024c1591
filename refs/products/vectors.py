"""Products that are made of pointwise ones: outer, Kronecker and cross products."""

from prims.dtypes import bool_
from prims.promotion import promoted_dtype
from prims.symbolic import expect
from refs.core import (
    INEXACT,
    NUMERIC,
    Number,
    Shape,
    Tensor,
    canonical_dim,
    cast,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)
from refs.core.orders import like_input, pointwise_order
from refs.products.matrices import accumulated
from refs.shapes import cat

__all__ = ["addr", "cross", "ger", "kron", "outer"]


@ref(out=True, method=True)
def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The `(m, n)` matrix `y[i, j] = input[i] * vec2[j]`, of vectors of lengths `m` and `n`.

    The dtypes promote as in `mul`, and neither vector is conjugated.

    >>> outer(tensor([1, 2]), tensor([1, 10, 100]))
    tensor([[  1,  10, 100],
            [  2,  20, 200]])
    """
    if input.ndim != 1 or vec2.ndim != 1:
        raise RuntimeError(f"outer: expected two vectors, got {input.shape} and {vec2.shape}.")
    return input.unsqueeze(1) * vec2


ger = outer


@ref(
    out=True,
    method=True,
    inplace=True,
    order=lambda out, input: pointwise_order(out, input),
    autocast=True,
)
def addr(
    input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """`beta * input + alpha * outer(vec1, vec2)`.

    `input` must broadcast to the `(m, n)` shape of the product. The three tensors promote to one
    dtype, and if that is bool or an integer, `beta` and `alpha` may not be floats. A `beta` of 0
    drops `input` with any NaN in it, but an `alpha` of 0 does not drop the product.

    >>> addr(tensor(100), tensor([1, 2]), tensor([1, 10]), alpha=2)
    tensor([[102, 120],
            [104, 140]])
    """
    dtype = promoted_dtype(input, vec1, vec2)
    for name, factor in (("beta", beta), ("alpha", alpha)):
        if isinstance(factor, bool) and dtype != bool_:
            raise RuntimeError(f"addr: a bool {name} needs bool operands, got {dtype}.")
        if dtype not in INEXACT and isinstance(factor, float | complex):
            raise RuntimeError(
                f"addr: {name}={factor} must be an int, as the operands are {dtype}."
            )
    product = outer(widened(cast(vec1, dtype)), widened(cast(vec2, dtype)))
    return accumulated("addr", cast(input, dtype), product, beta, alpha)


def _shared_order(input: Tensor, other: Tensor) -> Shape | None:
    return like_input(input) if like_input(input) == like_input(other) else None


@ref(out=True, method=True, order=_shared_order, saves={"input": ["out"], "other": ["out"]})
def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product: a block `x * other` in the place of each element `x` of `input`.

    The operand with fewer dims gets leading dims of size 1. Along a dim where they have sizes `m`
    and `n`, the result has size `m * n`, and its element `i * n + j` comes from their elements `i`
    and `j`. The dtypes promote as in `mul`.

    >>> kron(tensor([[1, 2], [3, 4]]), tensor([1, 10]))
    tensor([[ 1, 10,  2, 20],
            [ 3, 30,  4, 40]])
    """
    ndim = max(input.ndim, other.ndim)
    blocks, within = ((1,) * (ndim - x.ndim) + x.shape for x in (input, other))
    a = input.reshape([n for size in blocks for n in (size, 1)])
    b = other.reshape([n for size in within for n in (1, size)])
    return (a * b).reshape([m * n for m, n in zip(blocks, within, strict=True)])


@ref(name="linalg.cross", out="exact")
def cross_along(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product of the 3-vectors along `dim`: `y[i] = a[j] * b[k] - a[k] * b[j]`.

    Here `j` and `k` are `i + 1` and `i + 2` modulo 3. The operands have the same dtype, which may
    not be bool, and the same number of dims. Both have size 3 along `dim`, and their other dims
    broadcast.

    >>> linalg.cross(tensor([1, 0, 0]), tensor([0, 1, 0]))
    tensor([0, 0, 1])
    """
    require_same_dtype("cross", input, other)
    require_dtype("cross", input.dtype, NUMERIC)
    dim = canonical_dim("cross", dim, input.ndim)
    fits = input.ndim == other.ndim > 0 and all(expect(x.shape[dim] == 3) for x in (input, other))
    if not fits:
        raise RuntimeError(
            f"cross: expected as many dims on both sides, and size 3 along dim {dim}; "
            f"got shapes {input.shape} and {other.shape}."
        )
    a, b = ([x.narrow(dim, i, 1) for i in range(3)] for x in map(widened, (input, other)))
    parts = [a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return cast(cat(parts, dim), input.dtype)


@ref(out="exact", method=True)
def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """`linalg.cross`, but by default along the first dim of `input` that has size 3.

    >>> cross(tensor([[1, 0, 0]]), tensor([[0, 1, 0]]))
    tensor([[0, 0, 1]])
    """
    if dim is None and 3 not in input.shape:
        raise RuntimeError(f"cross: shape {input.shape} has no dimension of size 3.")
    return cross_along(input, other, dim=input.shape.index(3) if dim is None else dim)
