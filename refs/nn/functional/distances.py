"""Distances and angles between vectors, and scaling vectors to unit length."""

from prims.dtypes import INFO
from refs.core import (
    FLOATING,
    INEXACT,
    NUMERIC,
    OP_MATH,
    Dims,
    Tensor,
    cast,
    ref,
    require_dtype,
    widened,
)
from refs.core.orders import like_input
from refs.indexing import triu_indices
from refs.nn.functional.promotion import promoted
from refs.products import cdist
from refs.reductions.norms import vector_norm
from refs.shapes import broadcast_tensors

__all__ = ["cosine_similarity", "normalize", "pairwise_distance", "pdist"]


@ref(out=True, order=like_input)
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """`input / max(norm, eps)`, where `norm` is `linalg.vector_norm` of order `p` along `dim`.

    The result has the shape and the dtype of `input`, which is floating or complex. A vector of
    zeros stays zeros if `eps` is positive.

    >>> normalize(tensor([[3.0, 4.0], [0.0, 0.0]]))
    tensor([[0.6000, 0.8000],
            [0.0000, 0.0000]])
    """
    require_dtype("normalize", input.dtype, INEXACT)
    x = widened(input)
    return cast(x / vector_norm(x, p, dim, True).clamp(min=eps), input.dtype)


@ref()
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The dot product along `dim` of `x1` and `x2`, each divided by `max(its 2-norm, eps)`.

    The two are broadcast and promoted to one floating dtype before their norms are taken. The
    result lacks `dim`. `eps` cannot be negative, and if it is positive a vector of zeros gives 0.

    >>> cosine_similarity(tensor([[3.0, 4.0], [0.0, 0.0]]), tensor([[0.0, 2.0]]))
    tensor([0.8000, 0.0000])
    """
    if eps < 0:
        raise RuntimeError(f"cosine_similarity: eps cannot be negative, got {eps}.")
    operands, dtype = promoted("cosine_similarity", OP_MATH, FLOATING, x1, x2)
    a, b = (normalize(x, 2, dim, eps) for x in broadcast_tensors(*operands))
    return cast((a * b).sum(dim), dtype)


@ref()
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """`linalg.vector_norm` of order `p` of `x1 - x2 + eps`, along the last dim.

    The two broadcast, and the result lacks that dim unless `keepdim`. It is real, and has the
    default dtype for integers. Because of `eps`, a vector's distance from itself is not 0.

    >>> pairwise_distance(tensor([[3.0, 4.0], [0.0, 1.0]]), zeros(2), eps=0.0)
    tensor([5., 1.])
    """
    (a, b), dtype = promoted("pairwise_distance", OP_MATH, NUMERIC, x1, x2)
    distance = vector_norm(a - b + float(eps), p, -1, keepdim)
    return cast(distance, INFO[dtype].real if dtype in INEXACT else None)


# A plan would lose the matrix product from which a large `cdist` starts.
@ref(cached=False)
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm of `input[i] - input[j]` for each pair of rows `i < j`, in row-major order.

    A floating `(n, m)` gives `(n * (n - 1) / 2,)`. `p` is from 0, which counts the elements that
    differ, to infinity, which takes the greatest difference.

    >>> pdist(tensor([[0.0], [1.0], [5.0]]))
    tensor([1., 5., 4.])
    """
    require_dtype("pdist", input.dtype, FLOATING)
    if input.ndim != 2 or p < 0:
        raise RuntimeError(f"pdist: expected a 2-d input and p >= 0, got {input.shape} and p={p}.")
    first, second = triu_indices(input.shape[0], input.shape[0], 1).unbind()
    return cdist(input, input, p)[first, second]
