"""Products that are made of pointwise ones: outer, Kronecker and cross products, and distances."""

import math
import operator

from prims.dtypes import bool_
from prims.layout import broadcast_shapes
from prims.promotion import promoted_dtype
from prims.symbolic import definitely, expect
from refs.core import (
    FLOATING,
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
from refs.reductions.norms import vector_norm
from refs.shapes import cat

__all__ = ["addr", "cdist", "cross", "ger", "kron", "outer"]

#: `cdist` holds at once the differences of this many coordinates, or this many numbers if more.
_FEW_COORDINATES, _FEW_NUMBERS = 4, 2**20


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


def _distances(a: Tensor, b: Tensor, p: float) -> Tensor:
    """The norm of `a - b` along the first dim, as a norm of the norms of its halves."""
    shape = broadcast_shapes("cdist", [a.shape, b.shape])
    if shape[0] <= _FEW_COORDINATES or definitely(math.prod(shape) <= _FEW_NUMBERS):
        return vector_norm(a - b, p, 0, keepdim=True)
    halves = zip(a.tensor_split(2), b.tensor_split(2), strict=True)
    return vector_norm(cat([_distances(*half, p) for half in halves]), p or 1, 0, keepdim=True)


_IF_NECESSARY = "use_mm_for_euclid_dist_if_necessary"


@ref(
    modes={
        "compute_mode": (_IF_NECESSARY, "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")
    }
)
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = _IF_NECESSARY) -> Tensor:
    """The distance `y[..., i, j] = vector_norm(x1[..., i, :] - x2[..., j, :], p)` of each two rows.

    Shapes `(..., m, k)` and `(..., n, k)` give `(..., m, n)`, and the leading dims broadcast. Both
    operands have the same floating dtype. `p` is from 0, which counts the coordinates that differ,
    to `inf`, which gives the greatest difference. With `k = 0` every distance is 0.

    Every `compute_mode` takes the differences, because a matrix product would lose the distances of
    near points.

    >>> cdist(tensor([[0.0, 0.0], [3.0, 0.0]]), tensor([[3.0, 4.0]]))
    tensor([[5.],
            [4.]])
    """
    if min(x1.ndim, x2.ndim) < 2 or not expect(x1.shape[-1] == x2.shape[-1]) or p < 0:
        raise RuntimeError(
            f"cdist: expected shapes (..., m, k) and (..., n, k) and p >= 0, got {x1.shape}, "
            f"{x2.shape} and p={p}."
        )
    require_same_dtype("cdist", x1, x2)
    require_dtype("cdist", x1.dtype, FLOATING)
    batch = broadcast_shapes("cdist", [x1.shape[:-2], x2.shape[:-2]])
    width = operator.index(x1.shape[-1])  # It decides how many blocks there are.
    a, b = (widened(x).expand(*batch, -1, -1).movedim(-1, 0).contiguous() for x in (x1, x2))
    a, b = (x.reshape(width, *x.shape[1:]) for x in (a, b))
    distances = _distances(a.unsqueeze(-1), b.unsqueeze(-2), p if width else 1)
    return cast(distances.squeeze(0), x1.dtype)
