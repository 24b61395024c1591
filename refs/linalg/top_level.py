"""The linear algebra that PyTorch has outside `torch.linalg`, most of it in older spellings."""

import math
from typing import NamedTuple

import prims
from prims.symbolic import expect, sym_min
from refs.core import (
    ALL,
    COMPLEX,
    NEVER,
    Dims,
    DType,
    Number,
    Result,
    Tensor,
    method,
    ref,
    require_same_dtype,
)
from refs.elementwise import where
from refs.linalg import elimination, orthogonal, spectra
from refs.linalg.determinants import det, slogdet
from refs.linalg.matrices import (
    MATRICES,
    broadcast_batches,
    column_major,
    diagonal_of,
    identity_like,
    refuse_singular,
    require_matrices,
    require_system,
)
from refs.linalg.norms import matrix_norm
from refs.linalg.powers import matrix_exp, matrix_power
from refs.linalg.ranks import pinv
from refs.linalg.triangular import cholesky_factor, substituted
from refs.reductions.norms import vector_norm

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "det", "geqrf", "inverse", "logdet", "lu",
    "lu_solve", "lu_unpack", "matrix_exp", "matrix_power", "norm", "orgqr", "ormqr", "pinverse",
    "qr", "slogdet", "svd", "triangular_solve",
]  # fmt: skip

inverse = method(elimination.inv, "inverse")
orgqr = method(orthogonal.householder_product, "orgqr")


class Reflectors(NamedTuple):
    """A QR factorisation in compact form."""

    a: Tensor
    tau: Tensor


class TriangularSolution(NamedTuple):
    """A solution, and a copy of the matrices."""

    solution: Tensor
    cloned_coefficient: Tensor


class USV(NamedTuple):
    """A matrix as `U @ diag(S) @ V.mH`."""

    U: Tensor
    S: Tensor
    V: Tensor


@ref(name="norm", out="exact", method=True)
def norm(
    input: Tensor,
    p: Number | str | None = "fro",
    dim: Dims | None = None,
    keepdim: bool = False,
    dtype: DType | None = None,
) -> Tensor:
    """`linalg.vector_norm` of order `p` along `dim`, by default all; 'fro' stands for 2.

    With 'nuc' it is `linalg.matrix_norm`, and there must be two dims.

    >>> norm(tensor([[3., 0], [0, 4]]), 2), norm(tensor([[3., 0], [0, 4]]), "nuc")
    (tensor(5.), tensor(7.))
    """
    if isinstance(p, str) and p != "fro":
        dims = tuple(range(input.ndim)) if dim is None else dim
        return matrix_norm(input, p, dims, keepdim, dtype=dtype)
    return vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


@ref(name="cholesky", result=Result.STRIDED, out=True, method=True, notes=MATRICES)
def cholesky(input: Tensor, upper: bool = False) -> Tensor:
    """`linalg.cholesky`, with `upper` by position too.

    >>> cholesky(tensor([[4., 2], [2, 10]]), True)
    tensor([[2., 1.],
            [0., 3.]])
    """
    return cholesky_factor("cholesky", input, upper)


def _over_both_factors(factor: Tensor, b: Tensor, upper: bool) -> Tensor:
    lower = factor.mH if upper else factor
    return column_major(substituted(lower.mH, substituted(lower, b, False), True))


@ref(name="cholesky_solve", result=Result.STRIDED, out=True, method=True, notes=MATRICES)
def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """The `X` of `A @ X = input`, given the `cholesky` factor `input2` of `A`.

    Only the `upper` or the lower triangle of the factor is read. `input` is `(*, n, k)`, and the
    batches broadcast. A zero on the diagonal gives infinities or NaN.

    >>> cholesky_solve(tensor([[8.], [22]]), tensor([[2., 0], [1, 3]])).mT
    tensor([[1., 2.]])
    """
    require_system("cholesky_solve", input2, input)
    return _over_both_factors(input2, input, upper)


@ref(name="cholesky_inverse", result=Result.STRIDED, out=True, method=True, notes=MATRICES)
def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of `A`, given its `cholesky` factor. A zero on the diagonal raises LinAlgError.

    Only the `upper` or the lower triangle of the factor is read.

    >>> cholesky_inverse(tensor([[2.]]))
    tensor([[0.2500]])
    """
    require_matrices("cholesky_inverse", input, square=True)
    refuse_singular("cholesky_inverse", diagonal_of(input) == 0)
    inverted = substituted(input.mH if upper else input, identity_like(input), False)
    return column_major(inverted.mH @ inverted)


@ref(name="triangular_solve", result=Result.STRIDED, out="exact", method=True, notes=MATRICES)
def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> TriangularSolution:
    """The `X` of `A @ X = input` as in `linalg.solve_triangular`, and `A` broadcast to its batch.

    With `transpose`, it is the `X` of `A.mT @ X = input`. `upper` names the triangle of `A` itself.

    >>> triangular_solve(tensor([[4.], [8]]), tensor([[2., 1], [0, 4]])).solution.mT
    tensor([[1., 2.]])
    """
    require_system("triangular_solve", A, input)
    a, b = broadcast_batches("triangular_solve", A, input)
    x = substituted(a.mT if transpose else a, b, bool(upper) != bool(transpose), unitriangular)
    return TriangularSolution(column_major(x), column_major(a.clone()))


@ref(name="lu", result=Result.STRIDED, out=True, method=True, notes=MATRICES)
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """The results of `linalg.lu_factor_ex`, without `info` unless `get_infos`. It never raises.

    >>> lu(tensor([[1., 3], [2, 4]]))[1]
    tensor([2, 2], dtype=int32)
    """
    found = elimination.lu_factor_ex(A, pivot=pivot)
    return found if get_infos else found[:2]


@ref(name="lu_solve", result=Result.STRIDED, out="exact", method=True, notes=MATRICES)
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """`linalg.lu_solve`, with the right-hand side first.

    >>> lu_solve(tensor([[7.], [10]]), *lu(tensor([[1., 3], [2, 4]]))).mT
    tensor([[1., 2.]])
    """
    return elimination.lu_solve(LU_data, LU_pivots, input)


@ref(name="lu_unpack", out="exact", rounding=NEVER)
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> elimination.PLU:
    """The results of `linalg.lu`, from those of `linalg.lu_factor`.

    It only moves elements, so `LU_data` may have any dtype. `P` has the shape `(0,)` unless
    `unpack_pivots`, and so have `L` and `U` unless `unpack_data`.

    >>> lu_unpack(*lu(tensor([[1., 3], [2, 4]]))).P
    tensor([[0., 1.],
            [1., 0.]])
    """
    require_matrices("lu_unpack", LU_data, accepted=ALL)
    p = lower = upper = LU_data.new_empty(0)
    if unpack_pivots:
        order = elimination.row_order("lu_unpack", LU_data, LU_pivots)
        p = elimination.permutation_matrix(order, LU_data.dtype)
    if unpack_data:
        lower, upper = elimination.triangles(LU_data)
    return elimination.PLU(p, lower, upper)


@ref(name="logdet", method=True, notes=MATRICES)
def logdet(input: Tensor) -> Tensor:
    """`log(det(input))`, which stays in range where `det` does not.

    It is minus infinity for a singular matrix, and NaN for a real one of negative determinant.

    >>> logdet(tensor([[2., 0], [0, 1]]))
    tensor(0.6931)
    """
    sign, size = slogdet(input)
    return sign.log() + size if input.dtype in COMPLEX else where(sign == -1, math.nan, size)


@ref(name="qr", result=Result.STRIDED, out="exact", method=True, notes=MATRICES)
def qr(input: Tensor, some: bool = True) -> orthogonal.QR:
    """`linalg.qr`, in the mode 'reduced' if `some` and else 'complete'.

    >>> qr(ones(3, 2), some=False).Q.shape
    (3, 3)
    """
    return orthogonal.qr(input, "reduced" if some else "complete")


@ref(name="geqrf", result=Result.STRIDED, out=True, method=True, notes=MATRICES)
def geqrf(input: Tensor) -> Reflectors:
    """A QR factorisation of `(*, m, n)` in compact form, with `min(m, n)` elements in `tau`.

    `R` is the upper triangle of `a`. Below it lie the reflectors whose product is `Q`, as
    `linalg.householder_product` defines it. There is no gradient.

    >>> geqrf(tensor([[3.], [4]])).tau
    tensor([1.6000])
    """
    require_matrices("geqrf", input)
    packed, tau = prims.qr(input, "raw")
    return Reflectors(column_major(packed), tau)


@ref(name="ormqr", result=Result.STRIDED, out="exact", method=True, notes=MATRICES)
def ormqr(
    input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    """`Q @ input3`, or unless `left` `input3 @ Q`, for the square `Q` of `geqrf`'s two results.

    With `transpose`, `Q.mH` stands for `Q`. `input` is `(*, m, n)`, `input2` is `(*, min(m, n))`,
    and `input3` has the same batch.

    >>> ormqr(*geqrf(tensor([[3.], [4]])), tensor([[5.], [0]])).mT
    tensor([[-3., -4.]])
    """
    orthogonal.require_reflectors("ormqr", input, input2)
    require_matrices("ormqr", input3)
    require_same_dtype("ormqr", input, input3)
    x = input3 if left else input3.mH
    if x.shape[:-1] != input.shape[:-1] or not expect(
        input2.shape[-1] == sym_min(*input.shape[-2:])
    ):
        raise RuntimeError(
            f"ormqr: shapes {input.shape}, {input2.shape} and {input3.shape} are not (*, m, n), "
            f"(*, min(m, n)) and {'(*, m, k)' if left else '(*, k, m)'}."
        )
    product = orthogonal.reflected(input, input2, x, adjoint=bool(transpose) == bool(left))
    return column_major(product if left else product.mH)


@ref(name="svd", result=Result.STRIDED, out="exact", method=True, notes=MATRICES)
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> USV:
    """`linalg.svd` with `V` in place of `Vh`, and full matrices unless `some`.

    Without `compute_uv`, `U` and `V` are square matrices of zeros.

    >>> svd(tensor([[3., 4]])).V.abs().mT
    tensor([[0.6000, 0.8000]])
    """
    if compute_uv:
        u, s, vh = spectra.svd(input, full_matrices=not some)
        return USV(u, s, vh.mH)
    s = spectra.singular_values("svd", input)
    u, v = (input.new_zeros(*input.shape[:-2], size, size) for size in input.shape[-2:])
    return USV(u, s, column_major(v))


@ref(name="pinverse", method=True, notes=MATRICES)
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv` with `rcond` as its `rtol`. The default suits only double precision.

    >>> pinverse(tensor([[3., 4]])).mT
    tensor([[0.1200, 0.1600]])
    """
    return pinv(input, rtol=rcond)
