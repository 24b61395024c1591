"""The LU factorisation, and the solves and inverses that follow from it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import prims
from prims import dtypes
from prims.symbolic import definitely, expect, sym_min
from refs.core import Result, Tensor, canonical_dims, cast, ref, refuse_if, require_dtype
from refs.creation import arange
from refs.linalg.matrices import (
    MATRICES,
    broadcast_batches,
    column_major,
    diagonal_of,
    first_failure,
    holds_vectors,
    identity_like,
    places,
    refuse_singular,
    require_matrices,
    require_shape,
    require_system,
    rows_of,
    unit_lower,
)
from refs.linalg.pivots import final_order
from refs.linalg.triangular import substituted

__all__ = [
    "inv", "inv_ex", "lu", "lu_factor", "lu_factor_ex", "lu_solve", "solve", "solve_ex",
    "tensorinv", "tensorsolve",
]  # fmt: skip


class PLU(NamedTuple):
    """A permutation matrix, and a lower and an upper triangular one."""

    P: Tensor
    L: Tensor
    U: Tensor


class PackedLU(NamedTuple):
    """Both triangular factors in one matrix, and the row swaps."""

    LU: Tensor
    pivots: Tensor


class PackedLUInfo(NamedTuple):
    """A PackedLU, and whether the matrix is singular."""

    LU: Tensor
    pivots: Tensor
    info: Tensor


class SolutionInfo(NamedTuple):
    """A solution, and whether the matrix is singular."""

    result: Tensor
    info: Tensor


class InverseInfo(NamedTuple):
    """An inverse, and whether the matrix is singular."""

    inverse: Tensor
    info: Tensor


def eliminated(
    op: str, a: Tensor, square: bool = False, pivot: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """The results of `prims.lu`."""
    require_matrices(op, a, square)
    if not pivot:
        raise RuntimeError(
            f"{op}: pivot=False is not supported, as on PyTorch's CPU. Leave it out."
        )
    factors, pivots, order = prims.lu(a)
    return column_major(factors), pivots, order


def row_order(op: str, factors: Tensor, pivots: Tensor) -> Tensor:
    """The `order` of `prims.lu`, from pivots that a user gives."""
    *batch, m, n = factors.shape
    require_dtype(op, pivots.dtype, frozenset({dtypes.int32}), "pivots")
    require_shape(op, "the pivots", pivots, (*batch, sym_min(m, n)))
    message = "{}: a pivot is not between 1 and the number of rows. Pass those of lu_factor."
    refuse_if((pivots < 1) | (pivots > m), message, op)
    steps = arange(pivots.shape[-1]).expand(pivots.shape)
    return final_order(steps, cast(pivots, dtypes.int64) - 1, m)


def permutation_matrix(order: Tensor, dtype: dtypes.DType) -> Tensor:
    """The `P` of `A = P @ L @ U`."""
    return cast(arange(order.shape[-1]).unsqueeze(-1) == order.unsqueeze(-2), dtype)


def triangles(factors: Tensor) -> tuple[Tensor, Tensor]:
    """`L` and `U`."""
    x, k = factors.contiguous(), sym_min(*factors.shape[-2:])
    rows, columns = places(top := x.narrow(-2, 0, k))
    return unit_lower(x.narrow(-1, 0, k)), top.masked_fill(rows > columns, 0)


def solved(factors: Tensor, order: Tensor, b: Tensor) -> Tensor:
    """The `x` of `a @ x = b`, from the results of `prims.lu` for `a`."""
    factors, b = broadcast_batches("solve", factors, b)
    return substituted(factors, substituted(factors, rows_of(b, order), False, True), True)


def _solved_adjoint(factors: Tensor, order: Tensor, b: Tensor) -> Tensor:
    """The `x` of `a.mH @ x = b`."""
    x = substituted(factors.mH, substituted(factors.mH, b, False), True, True)
    return rows_of(x, prims.argsort(order, order.ndim - 1))


def _info(op: str, factors: Tensor, checked: bool) -> Tensor:
    zeros = diagonal_of(factors) == 0
    if checked:
        refuse_singular(op, zeros)
    return first_failure(zeros)


@ref(out="exact", notes=MATRICES)
def lu(A: Tensor, *, pivot: bool = True) -> PLU:
    """`A = P @ L @ U`, by Gaussian elimination with partial pivoting.

    For `A` of `(*, m, n)` and `k = min(m, n)`, `P` is an `(m, m)` permutation matrix, `L` is
    `(m, k)` and lower triangular with ones on its diagonal, and `U` is `(k, n)` and upper
    triangular. Each pivot is an element of its column that is greatest in `|re| + |im|`. A singular
    matrix is no error.

    >>> linalg.lu(tensor([[1., 3], [2, 4]])).L
    tensor([[1.0000, 0.0000],
            [0.5000, 1.0000]])
    """
    factors, _, order = eliminated("linalg.lu", A, pivot=pivot)
    return PLU(permutation_matrix(order, A.dtype), *triangles(factors))


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def lu_factor(A: Tensor, *, pivot: bool = True) -> PackedLU:
    """`linalg.lu` in compact form: `U`, with `L` below the diagonal, and int32 pivots.

    Step `i` of the elimination swapped the rows `i` and `pivots[i] - 1`. A zero on the diagonal of
    `U` raises LinAlgError.

    >>> linalg.lu_factor(tensor([[1., 3], [2, 4]])).pivots
    tensor([2, 2], dtype=int32)
    """
    factors, pivots, _ = eliminated("linalg.lu_factor", A, pivot=pivot)
    refuse_singular("linalg.lu_factor", diagonal_of(factors) == 0)
    return PackedLU(factors, pivots)


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> PackedLUInfo:
    """`lu_factor` and an int32 `info` for each matrix. It raises only with `check_errors`.

    `info` is 0, or else the place, from 1, of the first zero on the diagonal of `U`.

    >>> linalg.lu_factor_ex(tensor([[1., 2], [2, 4]])).info
    tensor(2, dtype=int32)
    """
    factors, pivots, _ = eliminated("linalg.lu_factor_ex", A, pivot=pivot)
    return PackedLUInfo(factors, pivots, _info("linalg.lu_factor_ex", factors, check_errors))


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def lu_solve(
    LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    """The `X` of `A @ X = B`, or unless `left` of `X @ A = B`, given `lu_factor` of a square `A`.

    With `adjoint`, `A.mH` stands for `A`. `B` is `(*, n, k)` or `(*, k, n)`, and its batch
    broadcasts with that of `LU`. A singular `A` gives infinities or NaN.

    >>> linalg.lu_solve(*linalg.lu_factor(tensor([[1., 3], [2, 4]])), tensor([[7.], [10]])).mT
    tensor([[1., 2.]])
    """
    require_system("linalg.lu_solve", LU, B, left)
    order = row_order("linalg.lu_solve", LU, pivots)
    solver = _solved_adjoint if bool(adjoint) == bool(left) else solved
    x = column_major(solver(LU, order, B if left else B.mH))
    return x if left else x.mH


def _solution(op: str, a: Tensor, b: Tensor, left: bool, checked: bool) -> SolutionInfo:
    are_vectors = holds_vectors(a, b)
    if are_vectors and not left:
        raise RuntimeError(f"{op}: with left=False, B must hold matrices. Use B.unsqueeze(-2).")
    b = b.unsqueeze(-1) if are_vectors else b
    require_system(op, a, b, left)
    factors, _, order = eliminated(op, a)
    x = column_major(solved(factors, order, b) if left else _solved_adjoint(factors, order, b.mH))
    if are_vectors:
        x = column_major(x.squeeze(-1)) if x.ndim > 2 else x.squeeze(-1)
    return SolutionInfo(x if left else x.mH, _info(op, factors, checked))


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """The `X` of `A @ X = B`, or unless `left` of `X @ A = B`, by way of `lu_factor`.

    `A` is `(*, n, n)`. A `B` that is 1-d or has the shape `A.shape[:-1]` holds vectors. Any other
    is `(*, n, k)` or `(*, k, n)`, and the batches broadcast. A pivot of exactly zero raises
    LinAlgError; a matrix that is singular only to within rounding gives a huge result.

    >>> linalg.solve(tensor([[1., 3], [2, 4]]), tensor([7., 10]))
    tensor([1., 2.])
    """
    return _solution("linalg.solve", A, B, left, checked=True).result


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def solve_ex(
    A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False
) -> SolutionInfo:
    """`solve` and the `info` of `lu_factor_ex`. It raises only with `check_errors`.

    Where `info` is not 0 the result is unspecified.

    >>> linalg.solve_ex(zeros(2, 2), ones(2)).info
    tensor(1, dtype=int32)
    """
    return _solution("linalg.solve_ex", A, B, left, check_errors)


def _inverse(op: str, a: Tensor, checked: bool) -> InverseInfo:
    factors, _, order = eliminated(op, a, square=True)
    x = solved(factors, order, identity_like(a))
    return InverseInfo(column_major(x), _info(op, factors, checked))


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def inv(A: Tensor) -> Tensor:
    """The inverse of each matrix of `(*, n, n)`: `solve(A, eye(n))`, which says when it raises.

    >>> linalg.inv(tensor([[1., 3], [2, 4]]))
    tensor([[-2.0000,  1.5000],
            [ 1.0000, -0.5000]])
    """
    return _inverse("linalg.inv", A, checked=True).inverse


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def inv_ex(A: Tensor, *, check_errors: bool = False) -> InverseInfo:
    """`inv` and the `info` of `lu_factor_ex`. It raises only with `check_errors`.

    Where `info` is not 0 the inverse is unspecified.

    >>> linalg.inv_ex(tensor([[1., 2], [2, 4]])).info
    tensor(2, dtype=int32)
    """
    return _inverse("linalg.inv_ex", A, check_errors)


def _as_square(op: str, x: Tensor, rank: int) -> Tensor:
    """The matrix whose rows run over the first `rank` dims of `x`."""
    rows, columns = math.prod(x.shape[:rank]), math.prod(x.shape[rank:])
    if not expect(rows == columns):
        raise RuntimeError(
            f"{op}: the first {rank} dims of shape {x.shape} must be as large as the rest."
        )
    return x.reshape(rows, columns)


@ref(result=Result.STRIDED, out=True)
def tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    """The `X` for which `tensordot(X, input, ind)` is the identity.

    It is `inv` of the square matrix whose rows run over the first `ind` dims of `input`, in the
    shape `input.shape[ind:] + input.shape[:ind]`.

    >>> linalg.tensorinv(eye(6).view(2, 3, 6)).shape
    (6, 2, 3)
    """
    if definitely(ind <= 0):
        raise RuntimeError(f"linalg.tensorinv: ind must be positive, got {ind}.")
    x = _inverse("linalg.tensorinv", _as_square("linalg.tensorinv", input, ind), True).inverse
    return x.reshape(*input.shape[ind:], *input.shape[:ind])


@ref(out=True)
def tensorsolve(input: Tensor, other: Tensor, dims: Sequence[int] | None = None) -> Tensor:
    """The `X` for which `tensordot(input, X, X.ndim)` is `other`.

    The `dims` of `input` are first moved to its end. It is then `solve` with the square matrix
    whose rows run over its first `other.ndim` dims, and `X` has the shape of the rest.

    >>> linalg.tensorsolve(2 * eye(2).view(2, 1, 2), tensor([2., 6]))
    tensor([[1., 3.]])
    """
    op = "linalg.tensorsolve"
    moved = canonical_dims(op, dims or (), input.ndim)
    input = input.permute([*(dim for dim in range(input.ndim) if dim not in moved), *moved])
    x = _solution(op, _as_square(op, input, other.ndim), other.flatten(), True, True).result
    return x.reshape(input.shape[other.ndim :])
