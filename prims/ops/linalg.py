"""The prims that need LAPACK. Each takes a batch of matrices, along its last two dimensions.

`A^H` is the conjugate transpose of `A`. In a derivative rule `t` is the tangent of `a`.
"""

import math

import numpy as np

from prims import dtypes
from prims.core import Rule, Shape, Spec, Value, spec_of
from prims.kernels import linalg as kernels
from prims.layout import equal_shapes
from prims.ops.arithmetic import (
    add,
    bitwise_and,
    conj,
    convert_element_type,
    div,
    eq,
    mul,
    neg,
    sub,
    where,
)
from prims.ops.effects import check
from prims.ops.indexing import gather
from prims.ops.matrices import (
    block,
    by_column,
    by_row,
    diagonal,
    hermitian_part,
    on_diagonal,
    over_gaps,
    triangle,
)
from prims.ops.reductions import adjoint, matmul, reduce
from prims.ops.rules import Tangents, common_dtype, partials
from prims.ops.shapes import cat, full, pad_along
from prims.prim import Prim, require
from prims.symbolic import definitely, expect, sym_min
from prims.traits import Rounding

#: The dtypes that LAPACK has.
FACTORABLE = dtypes.INEXACT - dtypes.HALF

Values = tuple[Value, ...]
Specs = tuple[Spec, ...]


def _declare(
    name: str, doc: str, spec: Rule, kernel: Rule, jvp: Rule, transpose: Rule | None = None
) -> Prim:
    prim: Prim = Prim(
        name,
        doc,
        spec,
        kernel,
        dtypes=FACTORABLE,
        jvp=jvp,
        transpose=transpose,
        has_coefficients=True,
        batch=lambda *operands, **attrs: prim(*operands, **attrs),
        rounding=Rounding.NORMWISE,
    )
    return prim


def _sizes(a: Value, square: bool = False) -> tuple[Shape, int, int, int]:
    """The batch, the numbers of rows and of columns, and the lesser of those."""
    require(a.ndim >= 2, "it takes matrices, which have at least 2 dimensions.")
    m, n = a.shape[-2:]
    if square and not expect(m == n):
        raise RuntimeError(f"it takes square matrices, got shape {a.shape}.")
    return a.shape[:-2], m, n, n if square else sym_min(m, n)


def _cast(x: Value, like: Value) -> Value:
    """`x` in the dtype of `like`: its real part, if that is real."""
    return x if x.dtype == like.dtype else convert_element_type(x, dtype=like.dtype)


def _no_derivative(what: str) -> tuple[None, None]:
    """The error comes only when a derivative is computed, and not when a call is recorded."""
    check(
        np.array(False), message=f"no derivative is defined for {what}.", error=NotImplementedError
    )
    return None, None


def _solve_spec(a: Value, b: Value, *, upper: bool, unit_diagonal: bool = False) -> Spec:
    _sizes(a, square=True)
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


triangular_solve: Prim = _declare(
    "triangular_solve",
    """The `x` of `a @ x = b`, for `a` of shape (..., n, n) and `b` of (..., n, k).

    Only the `upper` or the lower triangle of `a` is read, and with `unit_diagonal` its diagonal
    counts as ones. A zero on the diagonal is divided by.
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
    _sizes(a, square=True)
    return spec_of(a)


def _cholesky_jvp(t: Value, factor: Value, a: Value) -> Value:
    """`L^-1 t L^-H` is `F + F^H`, where `F = L^-1 dL` is lower triangular."""
    both = _over_upper(triangular_solve(factor, t, upper=False), adjoint(factor))
    lower = where(on_diagonal(a), mul(both, 0.5), triangle(hermitian_part(both), False))
    found: Value = matmul(factor, lower)
    return found


cholesky: Prim = _declare(
    "cholesky",
    """The lower triangular `L` with a positive diagonal for which `L @ L^H = a`.

    Only the lower triangle of the Hermitian `a` is read. If the leading minor of order `i` is the
    first that is not positive definite, then element `i - 1` of the diagonal is the first that is
    not positive, and the other elements are unspecified. The derivative is that among Hermitian
    matrices.
    """,
    _cholesky_spec,
    kernels.cholesky,
    partials(_cholesky_jvp),
)


def _lu_spec(a: Value) -> Specs:
    batch, m, _, k = _sizes(a)
    return spec_of(a), Spec((*batch, k), dtypes.int32), Spec((*batch, m), dtypes.int64)


def least_pivot(dtype: dtypes.DType) -> float:
    """What the derivative of `lu` takes a zero pivot for. The determinant's then still holds."""
    return math.sqrt(dtypes.finfo(dtype).tiny)


def _lu_jvp(tangents: Values, out: Values, a: Value) -> tuple[Value, None, None]:
    """`P t = dL U + L dU`, first in the leading square, and then below it and beside it."""
    (factors, _, order), (_, m, n, k) = out, _sizes(a)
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


lu: Prim = _declare(
    "lu",
    """Gaussian elimination with partial pivoting of an (m, n) matrix: `(factors, pivots, order)`.

    `a[order] = L @ U`, where `U` is the upper triangle of `factors`, and `L` lies below it and has
    ones on its diagonal. Step `i` of the `min(m, n)` swapped the rows `i` and `pivots[i] - 1`, an
    int32. A singular matrix is no error: it leaves a zero on the diagonal of `U`.
    """,
    _lu_spec,
    kernels.lu,
    _lu_jvp,
)


def _ldl_spec(a: Value, *, hermitian: bool = False) -> Specs:
    batch, _, n, _ = _sizes(a, square=True)
    return spec_of(a), Spec((*batch, n), dtypes.int32)


ldl: Prim = _declare(
    "ldl",
    """Bunch and Kaufman's `a = L @ D @ L^T`, or `L^H` if `hermitian`: `(factors, pivots)`.

    Only the lower triangle of `a` is read. The results are those of LAPACK's `sytrf` and `hetrf`,
    with zeros above the diagonal; `refs.linalg.ldl_factor` describes them. It has no derivative.
    """,
    _ldl_spec,
    kernels.ldl,
    lambda *_, **__: _no_derivative("an LDL factorisation"),
)


def _qr_spec(a: Value, *, mode: str = "reduced") -> Specs:
    batch, m, n, k = _sizes(a)
    require(mode in ("reduced", "complete", "raw"), "mode must be 'reduced', 'complete' or 'raw'.")
    if mode == "raw":
        return spec_of(a), Spec((*batch, k), a.dtype)
    inner = m if mode == "complete" else k
    return Spec((*batch, m, inner), a.dtype), Spec((*batch, inner, n), a.dtype)


def _qr_jvp(tangents: Values, out: Values, a: Value, mode: str) -> Tangents:
    """`Q^H t = W R + dR`, where `W = Q^H dQ` is skew-Hermitian and `dR` has a real diagonal."""
    (t,), (q, r), (_, m, n, k) = tangents, out, _sizes(a)
    if mode == "raw" or (mode == "complete" and m > n):
        return _no_derivative("a QR factorisation that has no Q, or a Q wider than the matrix")
    moved = _over_upper(block(t, (0, m), (0, k)), block(r, (0, k), (0, k)))
    inside = matmul(adjoint(q), moved)
    below = where(on_diagonal(inside), mul(inside, 0.5), triangle(inside, False))
    turn = sub(below, adjoint(below))
    dr = triangle(sub(matmul(adjoint(q), t), matmul(turn, r)), True)
    return add(moved, matmul(q, sub(turn, inside))), dr


qr: Prim = _declare(
    "qr",
    """`(Q, R)` with `Q @ R = a` of (m, n): orthonormal columns, and an upper triangular matrix.

    `Q` has `min(m, n)` columns if `mode` is 'reduced', and `m` if it is 'complete'. The sign or
    phase of each is free. With 'raw' the results are the reflectors and `tau` of LAPACK's `geqrf`,
    which `refs.geqrf` describes.
    """,
    _qr_spec,
    kernels.qr,
    _qr_jvp,
)


def _eigh_spec(a: Value, *, upper: bool = False, vectors: bool = True) -> Spec | Specs:
    batch, _, n, _ = _sizes(a, square=True)
    values = Spec((*batch, n), dtypes.INFO[a.dtype].real)
    return (values, spec_of(a)) if vectors else values


def _eigh_jvp(tangents: Values, out: Values, a: Value, upper: bool, vectors: bool) -> object:
    values, v = out if vectors else eigh(a, upper)
    inside = matmul(adjoint(v), matmul(hermitian_part(tangents[0]), v))
    moved = _cast(diagonal(inside), values)
    return (moved, matmul(v, over_gaps(inside, values))) if vectors else moved


eigh: Prim = _declare(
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
    (batch, _, n, _), dtype = _sizes(a, square=True), np.promote_types(a.dtype, dtypes.complex64)
    return (Spec((*batch, n), dtype), Spec(a.shape, dtype)) if vectors else Spec((*batch, n), dtype)


def _eig_jvp(tangents: Values, out: Values, a: Value, vectors: bool) -> object:
    """Each vector moves at a right angle to itself, and so keeps its length."""
    values, v = out if vectors else eig(a)
    factors, _, order = lu(v)
    inside = gather(matmul(_cast(tangents[0], v), v), by_row(order, v), a.ndim - 2)
    inside = triangular_solve(factors, triangular_solve(factors, inside, False, True), True)
    if not vectors:
        return diagonal(inside)
    moved = matmul(v, over_gaps(inside, values))
    along = reduce(mul(conj(v), moved), [a.ndim - 2], "sum")
    return diagonal(inside), sub(moved, mul(v, by_column(mul(add(along, conj(along)), 0.5), v)))


eig: Prim = _declare(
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
    batch, m, n, k = _sizes(a)
    values = Spec((*batch, k), dtypes.INFO[a.dtype].real)
    left, right = ((m, m), (n, n)) if full else ((m, k), (k, n))
    factors = Spec((*batch, *left), a.dtype), values, Spec((*batch, *right), a.dtype)
    return factors if vectors else values


def _svd_jvp(tangents: Values, out: Values, a: Value, full: bool, vectors: bool) -> object:
    """The Hermitian part of `U^H t V` turns `U` and `V` alike, and the rest turns them apart."""
    (t,), (_, m, n, k), (left, values, right) = tangents, _sizes(a), out if vectors else svd(a)
    u, v, s = block(left, (0, m), (0, k)), adjoint(block(right, (0, k), (0, n))), _cast(values, a)
    inside = matmul(adjoint(u), matmul(t, v))
    moved = _cast(diagonal(inside), values)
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


svd: Prim = _declare(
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
    _sizes(a, square=True)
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


matrix_exp: Prim = _declare(
    "matrix_exp",
    """`I + a + a @ a / 2! + ...` of a square matrix, or NaN throughout if that is not finite.

    Given a second operand, it is instead the derivative of that sum at `a` in this direction.
    """,
    _exp_spec,
    kernels.matrix_exp,
    _exp_jvp,
    lambda ct, index, a, direction: matrix_exp(adjoint(a), ct),
)
