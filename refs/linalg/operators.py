"""The operators whose signatures are those of `torch.linalg` alone."""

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
    """A view of the diagonal of each matrix, by default of the last two dims."""
    return A.diagonal(offset, dim1, dim2)


@ref(out=True, autocast=True)
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """`sum(conj(x) * y)` along `dim`."""
    require_dtype("linalg.vecdot", x.dtype, INEXACT)
    require_same_dtype("linalg.vecdot", x, y)
    return cast((widened(x).conj() * widened(y)).sum(dim), x.dtype)
