"""Norms of matrices, and condition numbers."""

import math
from collections.abc import Sequence

from prims.dtypes import INFO
from prims.symbolic import definitely
from refs.core import INEXACT, Dims, DType, Number, Tensor, canonical_dims, cast, ref, widened
from refs.elementwise import where
from refs.linalg.elimination import inv_ex
from refs.linalg.matrices import MATRICES, require_matrices
from refs.linalg.spectra import singular_values
from refs.reductions.norms import measured_in, vector_norm

__all__ = ["cond", "matrix_norm", "norm"]

Order = Number | str
_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def _require_order(op: str, order: Order) -> None:
    if order not in _ORDERS:
        raise RuntimeError(f"{op}: a matrix has no norm of order {order!r}. Use one of {_ORDERS}.")


def _extreme(x: Tensor, greatest: bool) -> Tensor:
    """Along the last dim. The greatest of no norms is 0, and they have no least."""
    if not greatest:
        return x.amin(-1)
    return x.sum(-1) if definitely(x.shape[-1] == 0) else x.amax(-1)


@ref(out="exact")
def matrix_norm(
    input: Tensor,
    ord: Order = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The real norm of each matrix whose rows and columns lie along the two dims `dim`.

    An `ord` of 'fro' is the 2-norm of all elements. 'nuc' is the sum of the singular values, 2 the
    greatest and -2 the least; these three take no half precision. 1 and -1 are the greatest and the
    least sum of magnitudes in a column, and inf and -inf in a row. The input is first converted to
    `dtype`, which may only be wider.

    >>> linalg.matrix_norm(tensor([[1., -2], [3, 4]]), 1)
    tensor(6.)
    """
    op = "linalg.matrix_norm"
    require_matrices(op, input, accepted=INEXACT)
    _require_order(op, ord)
    if len(dims := canonical_dims(op, dim, input.ndim)) != 2:
        raise RuntimeError(f"{op}: dim must name two dims, got {dim}.")
    if ord == "fro":
        return vector_norm(input, 2, dims, keepdim, dtype=dtype)
    x = measured_in(op, input, dtype).movedim(dims, (-2, -1))
    if ord in ("nuc", 2, -2):
        values = singular_values(op, x)
        found = values.sum(-1) if ord == "nuc" else _extreme(values, ord == 2)
    else:
        sums = widened(x).abs().sum(-2 if ord in (1, -1) else -1)
        found = cast(_extreme(sums, ord in (1, math.inf)), INFO[x.dtype].real)
    return found.unsqueeze(min(dims)).unsqueeze(max(dims)) if keepdim else found


@ref(out="exact")
def norm(
    input: Tensor,
    ord: Order | None = None,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`vector_norm` along one dim, or `matrix_norm` along two.

    With no `dim`, it is along all dims, of which there may be more than two only if there is no
    `ord` either. With no `ord`, it is the 2-norm of the elements.

    >>> linalg.norm(tensor([[3., 0], [0, 4]])), linalg.norm(tensor([[3., 0], [0, 4]]), 2)
    (tensor(5.), tensor(4.))
    """
    dims = tuple(range(input.ndim)) if dim is None else dim if isinstance(dim, Sequence) else (dim,)
    if len(dims) not in (1, 2) and (ord is not None or dim is not None):
        raise RuntimeError(f"linalg.norm: expected one dim or two to measure along, got {dims}.")
    if ord is not None and (isinstance(ord, str) or len(dims) == 2):
        return matrix_norm(input, ord, dims, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@ref(out=True, notes=MATRICES)
def cond(input: Tensor, p: Order | None = None) -> Tensor:
    """The condition number `matrix_norm(input, p) * matrix_norm(inv(input), p)`; 0 if it is empty.

    With a `p` of None or 2 it is the greatest singular value over the least, and with -2 the
    inverse of that. Only these take matrices that are not square. With the others but 'nuc', what
    would be NaN is infinite, as for a singular matrix.

    >>> linalg.cond(tensor([[4., 0], [0, -2]]))
    tensor(2.)
    """
    op, p = "linalg.cond", 2 if p is None else p
    _require_order(op, p)
    require_matrices(op, input, square=p not in (2, -2))
    if definitely(math.prod(input.shape) == 0):
        return input.abs().sum((-2, -1))
    if p not in ("nuc", 2, -2):
        inverse, info = inv_ex(input)
        found = matrix_norm(input, p) * matrix_norm(inverse, p)
        return where(found.isnan() | (info > 0), math.inf, found)
    values = singular_values(op, input)
    if p == "nuc":
        return values.sum(-1) * values.reciprocal().sum(-1)
    return values[..., 0] / values[..., -1] if p == 2 else values[..., -1] / values[..., 0]
