"""The operators of `torch.linalg` that need no factorisation: diagonals and dot products."""

from refs.core import (
    INEXACT,
    NEVER,
    Result,
    Tensor,
    cast,
    ref,
    require_dtype,
    require_same_dtype,
    widened,
)

__all__ = ["diagonal", "vecdot"]


@ref(result=Result.VIEW, rounding=NEVER)
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of the diagonal of each matrix, by default of the last two dims.

    Element `i` has the index `i` in `dim1` and `i + offset` in `dim2`, or for a negative offset
    `i - offset` and `i`. Those two dims are dropped, and the diagonal becomes the last dim, which
    is empty if the offset lies outside the matrix.

    >>> linalg.diagonal(arange(6).view(2, 3), offset=1)
    tensor([1, 5])
    """
    return A.diagonal(offset, dim1, dim2)


@ref(out=True, autocast=True)
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """`sum(conj(x) * y)` along `dim` of the shape that the two broadcast to.

    They have one floating or complex dtype. The result lacks `dim`, and is 0 if that is empty.

    >>> linalg.vecdot(tensor([[1.0, 2.0], [3.0, 4.0]]), tensor([1.0, 10.0]))
    tensor([21., 43.])
    """
    require_dtype("linalg.vecdot", x.dtype, INEXACT)
    require_same_dtype("linalg.vecdot", x, y)
    return cast((widened(x).conj() * widened(y)).sum(dim), x.dtype)
