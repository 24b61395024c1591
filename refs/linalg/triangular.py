"""Triangular systems, and the Cholesky factorisation of positive definite matrices."""

from typing import NamedTuple

import prims
from prims.errors import LinAlgError
from refs.core import Result, Tensor, ref, refuse_if
from refs.linalg.matrices import (
    MATRICES,
    broadcast_batches,
    column_major,
    diagonal_of,
    first_failure,
    require_matrices,
    require_system,
)

__all__ = ["cholesky", "cholesky_ex", "solve_triangular"]


class CholeskyInfo(NamedTuple):
    """A Cholesky factor, and whether there is one."""

    L: Tensor
    info: Tensor


def substituted(a: Tensor, b: Tensor, upper: bool, unit_diagonal: bool = False) -> Tensor:
    """The `x` of `a @ x = b` for a triangular `a`. The batches broadcast."""
    a, b = broadcast_batches("solve", a, b)
    return prims.triangular_solve(a, b, bool(upper), bool(unit_diagonal))


@ref(result=Result.STRIDED, out=True, notes=MATRICES)
def solve_triangular(
    input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """The `X` of `input @ X = B`, or unless `left` of `X @ input = B`, by substitution.

    `input` is `(*, n, n)`, `B` is `(*, n, k)` or `(*, k, n)`, and their batches broadcast. Only the
    `upper` or the lower triangle is read, and if `unitriangular` its diagonal counts as ones. A
    zero on the diagonal is no error, and gives infinities or NaN.

    >>> linalg.solve_triangular(tensor([[2., 1], [0, 4]]), tensor([[4.], [8]]), upper=True)
    tensor([[1.],
            [2.]])
    """
    require_system("linalg.solve_triangular", input, B, left)
    if left:
        return column_major(substituted(input, B, upper, unitriangular))
    return column_major(substituted(input.mT, B.mT, not upper, unitriangular).mT)


def cholesky_factor(op: str, input: Tensor, upper: bool, checked: bool = True) -> Tensor:
    """The factor. If `checked`, a matrix that has none is an error."""
    require_matrices(op, input, square=True)
    factor = prims.cholesky(input.mT).mT if upper else prims.cholesky(input)
    if checked:
        refuse_if(
            _failing_minors(factor),
            "{}: a matrix is not positive-definite. linalg.cholesky_ex reports which one, and the "
            "order of its first leading minor that is not.",
            op,
            error=LinAlgError,
        )
    return column_major(factor)


def _failing_minors(factor: Tensor) -> Tensor:
    return ~(diagonal_of(factor).real > 0)


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def cholesky(input: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` with a positive diagonal for which `L @ L.mH = input`.

    `input` is `(*, n, n)` and counts as Hermitian: only its lower triangle is read. With `upper`,
    the upper one is read and the result is `L.mH`. A matrix that is not positive definite raises
    LinAlgError. The gradient is that among Hermitian matrices.

    >>> linalg.cholesky(tensor([[4., 2], [2, 10]]))
    tensor([[2., 0.],
            [1., 3.]])
    """
    return cholesky_factor("linalg.cholesky", input, upper)


@ref(result=Result.STRIDED, out="exact", notes=MATRICES)
def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False) -> CholeskyInfo:
    """`linalg.cholesky` and an int32 `info` for each matrix. It raises only with `check_errors`.

    `info` is 0, or else the order of the first leading minor that is not positive definite. The
    factor of such a matrix is unspecified.

    >>> linalg.cholesky_ex(tensor([[1., 2], [2, 1]])).info
    tensor(2, dtype=int32)
    """
    factor = cholesky_factor("linalg.cholesky_ex", input, upper, check_errors)
    return CholeskyInfo(factor, first_failure(_failing_minors(factor)))
