"""The factorisations of a matrix that take a fixed number of steps, and the triangular solve.

`A^H` is the conjugate transpose of `A`. In a derivative rule `t` is the tangent of `a`.
"""

import math

import numpy as np

from prims import dtypes
from prims.core import Spec, Value, spec_of
from prims.kernels import linalg as kernels
from prims.layout import equal_shapes
from prims.ops.arithmetic import add, mul, neg, sub
from prims.ops.effects import check
from prims.ops.indexing import gather
from prims.ops.logic import bitwise_and, eq, where
from prims.ops.matrices import (
    Specs,
    Values,
    block,
    by_row,
    hermitian_part,
    matrix_prim,
    matrix_sizes,
    on_diagonal,
    triangle,
)
from prims.ops.reductions import adjoint, matmul
from prims.ops.rules import Tangents, common_dtype, partials
from prims.ops.shapes import cat, pad_along
from prims.prim import Prim, require
from prims.symbolic import definitely


def _no_derivative(what: str) -> tuple[None, None]:
    """The error comes only when a derivative is computed, and not when a call is recorded."""
    check(
        np.array(False), message=f"no derivative is defined for {what}.", error=NotImplementedError
    )
    return None, None


def _solve_spec(a: Value, b: Value, *, upper: bool, unit_diagonal: bool = False) -> Spec:
    matrix_sizes(a, square=True)
    if b.ndim != a.ndim or not equal_shapes(a.shape[:-1], b.shape[:-1]):
        raise RuntimeError(f"shapes {a.shape} and {b.shape} are not (..., n, n) and (..., n, k).")
    return Spec(b.shape, common_dtype([a, b]))


def _solve_jvp(
    tangents: Tangents, x: Value, a: Value, b: Value, upper: bool, unit_diagonal: bool
) -> Value:
    """`a dx = db - da x`."""
    change = partials(
        lambda t, *_: neg(matmul(triangle(t, upper, strict=unit_diagonal), x)), lambda t, *_: t
    )
    found: Value = triangular_solve(a, change(tangents, x), upper, unit_diagonal)
    return found


triangular_solve: Prim = matrix_prim(
    "triangular_solve",
    """The `x` for which `a @ x = b`, where `a` is triangular.

    `a` is `(n, n)`, and `b` and the result are `(n, k)`, all in one dtype. Only the `upper`
    triangle of `a` is read, or else only the lower. With `unit_diagonal` its diagonal is not read
    either, and counts as ones. A zero on the diagonal is no error: it is divided by, and gives inf
    or NaN.

    >>> a, b = np.array([[2.0, 99.0], [1.0, 4.0]]), np.array([[2.0], [9.0]])
    >>> prims.triangular_solve(a, b, upper=False)
    array([[1.],
           [2.]])
    """,
    _solve_spec,
    kernels.triangular_solve,
    _solve_jvp,
    lambda ct, index, a, b, upper, **unit: triangular_solve(adjoint(a), ct, not upper, **unit),
)


def _over_upper(x: Value, upper: Value) -> Value:
    """`x @ inverse(upper)`, for an upper triangular matrix."""
    found: Value = adjoint(triangular_solve(adjoint(upper), adjoint(x), upper=False))
    return found


def _cholesky_spec(a: Value) -> Spec:
    matrix_sizes(a, square=True)
    return spec_of(a)


def _cholesky_jvp(t: Value, factor: Value, a: Value) -> Value:
    """`L^-1 t L^-H` is `F + F^H`, where `F = L^-1 dL` is lower triangular."""
    both = _over_upper(triangular_solve(factor, t, upper=False), adjoint(factor))
    lower = where(on_diagonal(a), mul(both, 0.5), triangle(hermitian_part(both), False))
    found: Value = matmul(factor, lower)
    return found


cholesky: Prim = matrix_prim(
    "cholesky",
    """The lower triangular `L` with a real, positive diagonal for which `L @ L^H = a`.

    `a` and `L` are `(n, n)`, and `L` has zeros above its diagonal. `a` is taken to be Hermitian:
    only its lower triangle is read, and of its diagonal only the real part. The derivative is that
    among Hermitian matrices.

    A matrix that is not positive definite is no error. If its leading `(i + 1, i + 1)` block is the
    first that is not, then `L[i, i]` is the first element of the diagonal that is not positive: it
    is zero, negative or NaN. The rest of `L` is then left open.

    >>> prims.cholesky(np.array([[4.0, 99.0], [2.0, 10.0]]))
    array([[2., 0.],
           [1., 3.]])
    """,
    _cholesky_spec,
    kernels.cholesky,
    partials(_cholesky_jvp),
)


def _lu_spec(a: Value) -> Specs:
    batch, m, _, k = matrix_sizes(a)
    return spec_of(a), Spec((*batch, k), dtypes.int32), Spec((*batch, m), dtypes.int64)


def least_pivot(dtype: dtypes.DType) -> float:
    """What stands in for a zero pivot in the derivative of `lu`.

    It keeps that derivative finite, so that the gradient of a singular determinant is right.
    """
    return math.sqrt(dtypes.finfo(dtype).tiny)


def _lu_jvp(tangents: Values, out: Values, a: Value) -> tuple[Value, None, None]:
    """`P t = dL U + L dU`, first in the leading square, and then below it and beside it."""
    (factors, _, order), (_, m, n, k) = out, matrix_sizes(a)
    t, head = gather(tangents[0], by_row(order, a), a.ndim - 2), (0, k)
    square = block(factors, head, head)
    is_zero = bitwise_and(on_diagonal(square), eq(square, 0))
    u = where(is_zero, add(square, least_pivot(a.dtype)), triangle(square, True))
    both = triangular_solve(square, block(t, head, head), False, True)
    below = triangle(_over_upper(both, u), False, strict=True)
    du = triangle(sub(both, matmul(below, u)), True)
    dl = add(below, matmul(triangle(square, False, strict=True), below))
    found = add(dl, du)
    if not definitely(n == k):
        rest = sub(block(t, head, (k, n)), matmul(dl, block(factors, head, (k, n))))
        found = cat(found, triangular_solve(square, rest, False, True), dim=a.ndim - 1)
    if not definitely(m == k):
        rest = sub(block(t, (k, m), head), matmul(block(factors, (k, m), head), du))
        found = cat(found, pad_along(_over_upper(rest, u), a.ndim - 1, 0, n - k), dim=a.ndim - 2)
    return found, None, None


lu: Prim = matrix_prim(
    "lu",
    """`(factors, pivots, order)` with `a[order] = L @ U`, by elimination with partial pivoting.

    `a` and `factors` are `(m, n)`, and `k` is `min(m, n)`. `U` is the `(k, n)` upper triangle of
    `factors`. `L` is `(m, k)`: it has the elements of `factors` below its diagonal, and ones on it.

    Step `i` finds the greatest `|real| + |imag|` in column `i` from row `i` down, and swaps that
    whole row with row `i`. Which of several equal ones it takes is left open. `pivots` has `k`
    int32, and `pivots[i]` is that row, counted from 1 as in LAPACK. `order` has `m` int64, counted
    from 0: it is `range(m)` after those swaps. A singular matrix is no error. A step that finds
    only zeros eliminates nothing, and leaves a zero on the diagonal of `U`.

    >>> factors, pivots, order = prims.lu(np.array([[1.0, 3.0], [2.0, 4.0]]))
    >>> factors.tolist(), pivots.tolist(), order.tolist()
    ([[2.0, 4.0], [0.5, 1.0]], [2, 2], [1, 0])
    """,
    _lu_spec,
    kernels.lu,
    _lu_jvp,
)


def _ldl_spec(a: Value, *, hermitian: bool = False) -> Specs:
    batch, _, n, _ = matrix_sizes(a, square=True)
    return spec_of(a), Spec((*batch, n), dtypes.int32)


ldl: Prim = matrix_prim(
    "ldl",
    """Bunch and Kaufman's factorisation `a = L @ D @ L^T`, packed as `(factors, pivots)`.

    `a` and `factors` are `(n, n)`. Only the lower triangle of `a` is read. It is taken to be
    symmetric, or if `hermitian` to be Hermitian, and `L^H` then stands for `L^T`.

    The packing is that of LAPACK's `sytrf` and `hetrf`, with zeros above the diagonal. `D` has
    blocks of one and of two rows, whose lower triangles lie on the diagonal of `factors`. `L` is a
    product with two terms for each block, from the first block on: a swap of rows, and then the
    identity with the elements of `factors` that lie below that block. `pivots` has `n` int32. A
    positive `pivots[i]` marks a block of one, and swaps the rows `i` and `pivots[i] - 1`. Two equal
    negative ones at `i` and `i + 1` mark a block of two, and swap the rows `i + 1` and
    `-pivots[i] - 1`.

    No swap names an earlier row. Beyond that the choice of pivots is left open, if it is stable. A
    singular matrix is no error, and leaves a zero block of one in `D`. There is no derivative.

    >>> factors, pivots = prims.ldl(np.array([[4.0, 99.0], [2.0, 3.0]]))
    >>> factors.tolist(), pivots.tolist()
    ([[4.0, 0.0], [0.5, 2.0]], [1, 2])
    """,
    _ldl_spec,
    kernels.ldl,
    lambda *_, **__: _no_derivative("an LDL factorisation"),
)


def _qr_spec(a: Value, *, mode: str = "reduced") -> Specs:
    batch, m, n, k = matrix_sizes(a)
    require(mode in ("reduced", "complete", "raw"), "mode must be 'reduced', 'complete' or 'raw'.")
    if mode == "raw":
        return spec_of(a), Spec((*batch, k), a.dtype)
    inner = m if mode == "complete" else k
    return Spec((*batch, m, inner), a.dtype), Spec((*batch, inner, n), a.dtype)


def _qr_jvp(tangents: Values, out: Values, a: Value, mode: str) -> Tangents:
    """`Q^H t = W R + dR`, where `W = Q^H dQ` is skew-Hermitian and `dR` has a real diagonal."""
    (t,), (q, r), (_, m, n, k) = tangents, out, matrix_sizes(a)
    if mode == "raw" or (mode == "complete" and m > n):
        return _no_derivative("a QR factorisation that has no Q, or a Q wider than the matrix")
    moved = _over_upper(block(t, (0, m), (0, k)), block(r, (0, k), (0, k)))
    inside = matmul(adjoint(q), moved)
    below = where(on_diagonal(inside), mul(inside, 0.5), triangle(inside, False))
    turn = sub(below, adjoint(below))
    dr = triangle(sub(matmul(adjoint(q), t), matmul(turn, r)), True)
    return add(moved, matmul(q, sub(turn, inside))), dr


qr: Prim = matrix_prim(
    "qr",
    """`(Q, R)` with `Q @ R = a`, where `Q` has orthonormal columns and `R` is upper triangular.

    `a` is `(m, n)` of any rank, and `k` is `min(m, n)`. If `mode` is "reduced", `Q` is `(m, k)` and
    `R` is `(k, n)`. If it is "complete", they are `(m, m)` and `(m, n)`. `R` has zeros below its
    diagonal. The sign or phase of each column of `Q` is left open, so the diagonal of `R` need not
    be positive. So is any column that `a` does not determine.

    If `mode` is "raw", the results are `(packed, tau)` as from LAPACK's `geqrf`. `packed` is
    `(m, n)` and has `R` as its upper triangle, and `tau` has `k` elements. The complete `Q` is the
    product, from `i = 0` on, of `I - tau[i] * v @ v^H`. The column `v` has `i` zeros, then a one,
    and then `packed[i + 1:, i]`.

    >>> q, r = prims.qr(np.array([[3.0], [4.0]]))
    >>> abs(q).round(6).tolist(), abs(r).tolist()
    ([[0.6], [0.8]], [[5.0]])
    """,
    _qr_spec,
    kernels.qr,
    _qr_jvp,
)
