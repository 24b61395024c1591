"""Eigenvalues, singular values and the matrix exponential.

`A^H` is the conjugate transpose of `A`. In a derivative rule `t` is the tangent of `a`.
"""

import numpy as np

from prims import dtypes
from prims.core import Spec, Value, spec_of
from prims.kernels import linalg as kernels
from prims.layout import equal_shapes
from prims.ops.arithmetic import add, conj, div, mul, sub
from prims.ops.conversions import cast_like
from prims.ops.factorisations import lu, triangular_solve
from prims.ops.indexing import gather
from prims.ops.logic import where
from prims.ops.matrices import (
    Specs,
    Values,
    block,
    by_column,
    by_row,
    diagonal,
    hermitian_part,
    matrix_prim,
    matrix_sizes,
    on_diagonal,
    over_gaps,
)
from prims.ops.reductions import adjoint, matmul, reduce
from prims.ops.rules import Tangents, common_dtype
from prims.ops.shapes import cat, full, pad_along
from prims.prim import Prim, require


def _eigh_spec(a: Value, *, upper: bool = False, vectors: bool = True) -> Spec | Specs:
    batch, _, n, _ = matrix_sizes(a, square=True)
    values = Spec((*batch, n), dtypes.INFO[a.dtype].real)
    return (values, spec_of(a)) if vectors else values


def _eigh_jvp(tangents: Values, out: Values, a: Value, upper: bool, vectors: bool) -> object:
    values, v = out if vectors else eigh(a, upper)
    inside = matmul(adjoint(v), matmul(hermitian_part(tangents[0]), v))
    moved = cast_like(diagonal(inside), values)
    return (moved, matmul(v, over_gaps(inside, values))) if vectors else moved


eigh: Prim = matrix_prim(
    "eigh",
    """The real eigenvalues of a Hermitian matrix in ascending order; with `vectors`, `(values, V)`.

    `a = V @ diag(values) @ V^H`, and any unitary `V` for which that holds is right. Only the
    `upper` or the lower triangle is read, and if that is not finite the results are NaN. The
    derivative is that among Hermitian matrices.
    """,
    _eigh_spec,
    kernels.eigh,
    _eigh_jvp,
)


def _eig_spec(a: Value, *, vectors: bool = True) -> Spec | Specs:
    (batch, _, n, _), dtype = (
        matrix_sizes(a, square=True),
        np.promote_types(a.dtype, dtypes.complex64),
    )
    return (Spec((*batch, n), dtype), Spec(a.shape, dtype)) if vectors else Spec((*batch, n), dtype)


def _eig_jvp(tangents: Values, out: Values, a: Value, vectors: bool) -> object:
    """Each vector moves at a right angle to itself, and so keeps its length."""
    values, v = out if vectors else eig(a)
    factors, _, order = lu(v)
    inside = gather(matmul(cast_like(tangents[0], v), v), by_row(order, v), a.ndim - 2)
    inside = triangular_solve(factors, triangular_solve(factors, inside, False, True), True)
    if not vectors:
        return diagonal(inside)
    moved = matmul(v, over_gaps(inside, values))
    along = reduce(mul(conj(v), moved), [a.ndim - 2], "sum")
    return diagonal(inside), sub(moved, mul(v, by_column(mul(add(along, conj(along)), 0.5), v)))


eig: Prim = matrix_prim(
    "eig",
    """The complex eigenvalues of a square matrix, in any order; with `vectors`, `(values, V)`.

    `a @ V = V @ diag(values)`, and each column of `V` has the length 1 and any phase. If `a` is not
    finite the results are NaN.
    """,
    _eig_spec,
    kernels.eig,
    _eig_jvp,
)


def _svd_spec(a: Value, *, full: bool = False, vectors: bool = True) -> Spec | Specs:
    batch, m, n, k = matrix_sizes(a)
    values = Spec((*batch, k), dtypes.INFO[a.dtype].real)
    left, right = ((m, m), (n, n)) if full else ((m, k), (k, n))
    factors = Spec((*batch, *left), a.dtype), values, Spec((*batch, *right), a.dtype)
    return factors if vectors else values


def _svd_jvp(tangents: Values, out: Values, a: Value, full: bool, vectors: bool) -> object:
    """The Hermitian part of `U^H t V` turns `U` and `V` alike, and the rest turns them apart."""
    (t,), (_, m, n, k), (left, values, right) = (
        tangents,
        matrix_sizes(a),
        out if vectors else svd(a),
    )
    u, v, s = (
        block(left, (0, m), (0, k)),
        adjoint(block(right, (0, k), (0, n))),
        cast_like(values, a),
    )
    inside = matmul(adjoint(u), matmul(t, v))
    moved = cast_like(diagonal(inside), values)
    if not vectors:
        return moved
    even, sums = hermitian_part(inside), add(by_row(s, inside), by_column(s, inside))
    if a.dtype not in dtypes.COMPLEX:  # A real vector has no phase to turn, so a zero is no pole.
        sums = where(on_diagonal(sums), 1, sums)
    alike, apart = over_gaps(even, s), div(sub(inside, even), sums)
    du, dv = matmul(u, add(alike, apart)), matmul(v, sub(alike, apart))
    if m > n:
        du = add(du, div(sub(matmul(t, v), matmul(u, inside)), by_column(s, u)))
    if n > m:
        dv = add(dv, div(sub(matmul(adjoint(t), u), matmul(v, adjoint(inside))), by_column(s, v)))
    if full:
        du, dv = pad_along(du, a.ndim - 1, 0, m - k), pad_along(dv, a.ndim - 1, 0, n - k)
    return du, moved, adjoint(dv)


svd: Prim = matrix_prim(
    "svd",
    """The `k = min(m, n)` singular values in descending order; with `vectors`, `(U, values, Vh)`.

    `a = U[:, :k] @ diag(values) @ Vh[:k]`, and any orthonormal columns of `U` and rows of `Vh` for
    which that holds are right. If `full`, both are square, and the further vectors are constants
    to a derivative. If `a` is not finite the results are NaN.
    """,
    _svd_spec,
    kernels.svd,
    _svd_jvp,
)


def _exp_spec(*operands: Value) -> Spec:
    require(len(operands) in (1, 2), "it takes a matrix, and may take a direction.")
    a, direction = operands[0], operands[-1]
    matrix_sizes(a, square=True)
    require(equal_shapes(a.shape, direction.shape), "the direction must have the matrix's shape.")
    return Spec(a.shape, common_dtype(operands))


def _exp_jvp(tangents: Tangents, out: Value, a: Value, *direction: Value) -> object:
    """A derivative is the upper right block of `exp([[a, direction], [0, a]])`."""
    if (t := tangents[0]) is None or not direction:
        return matrix_exp(a, tangents[-1])
    n, zeros = a.shape[-1], full(a.shape, 0, a.dtype)

    def blocks(x: Value, corner: Value | None) -> Value:
        top = cat(x, zeros if corner is None else corner, dim=a.ndim - 1)
        found: Value = cat(top, pad_along(x, a.ndim - 1, n, 0), dim=a.ndim - 2)
        return found

    return block(matrix_exp(blocks(a, *direction), blocks(t, tangents[1])), (0, n), (n, 2 * n))


matrix_exp: Prim = matrix_prim(
    "matrix_exp",
    """`I + a + a @ a / 2! + ...` of a square matrix, or NaN throughout if that is not finite.

    Given a second operand, it is instead the derivative of that sum at `a` in this direction.
    """,
    _exp_spec,
    kernels.matrix_exp,
    _exp_jvp,
    lambda ct, index, a, direction: matrix_exp(adjoint(a), ct),
)
