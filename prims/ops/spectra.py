"""Eigenvalues, singular values and the matrix exponential.

`A^H` is the conjugate transpose of `A`. In a derivative rule `t` is the tangent of `a`.
"""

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

_ITERATIVE = """
If an element that is read is not finite, every result for that matrix is NaN. If the iteration does
not converge, it raises `refs.linalg.LinAlgError`.
"""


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
    """The eigenvalues of a Hermitian matrix in ascending order, and with `vectors`, `(values, V)`.

    `a` and `V` are `(n, n)`, and `values` has `n` elements in the real dtype of that precision.
    Only the `upper` triangle of `a` is read, or else only the lower, and of its diagonal only the
    real part. Any unitary `V` with `a = V @ diag(values) @ V^H` is right. So the sign or phase of
    each column is left open, and so is the basis for a repeated eigenvalue. The derivative is that
    among Hermitian matrices.

    >>> prims.eigh(np.array([[2.0, 99.0], [1.0, 2.0]]), vectors=False)
    array([1., 3.])
    """,
    _eigh_spec,
    kernels.eigh,
    _eigh_jvp,
    notes=_ITERATIVE,
)


def _eig_spec(a: Value, *, vectors: bool = True) -> Spec | Specs:
    batch, _, n, _ = matrix_sizes(a, square=True)
    dtype = dtypes.INFO[a.dtype].complex
    return (Spec((*batch, n), dtype), Spec(a.shape, dtype)) if vectors else Spec((*batch, n), dtype)


def _eig_jvp(tangents: Values, out: Values, a: Value, vectors: bool) -> object:
    """The tangent of each eigenvector is made orthogonal to it, which keeps its length at 1."""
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
    """The eigenvalues of a square matrix, and with `vectors`, `(values, V)`.

    `a` and `V` are `(n, n)`, and `values` has `n` elements, each as often as its multiplicity. Both
    results are complex, in the precision of `a`. `a @ V = V @ diag(values)`, and each column of `V`
    has the Euclidean length 1. The order of the eigenvalues is left open, and so is the phase of
    each column. The columns are independent for a normal matrix, but need not be for a defective
    one.

    >>> np.sort(prims.eig(np.array([[0.0, -1.0], [1.0, 0.0]]), vectors=False))
    array([0.-1.j, 0.+1.j])
    """,
    _eig_spec,
    kernels.eig,
    _eig_jvp,
    notes=_ITERATIVE,
)


def _svd_spec(a: Value, *, full: bool = False, vectors: bool = True) -> Spec | Specs:
    batch, m, n, k = matrix_sizes(a)
    values = Spec((*batch, k), dtypes.INFO[a.dtype].real)
    left, right = ((m, m), (n, n)) if full else ((m, k), (k, n))
    factors = Spec((*batch, *left), a.dtype), values, Spec((*batch, *right), a.dtype)
    return factors if vectors else values


def _svd_jvp(tangents: Values, out: Values, a: Value, full: bool, vectors: bool) -> object:
    """The Hermitian part of `U^H t V` rotates `U` and `V` alike, and the skew part oppositely."""
    (t,), (_, m, n, k) = tangents, matrix_sizes(a)
    left, values, right = out if vectors else svd(a)
    u, v = block(left, (0, m), (0, k)), adjoint(block(right, (0, k), (0, n)))
    s = cast_like(values, a)
    inside = matmul(adjoint(u), matmul(t, v))
    moved = cast_like(diagonal(inside), values)
    if not vectors:
        return moved
    even, sums = hermitian_part(inside), add(by_row(s, inside), by_column(s, inside))
    if a.dtype not in dtypes.COMPLEX:  # The diagonal of the skew part is 0, so avoid 0 / 0 there.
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
    """The singular values of a matrix in descending order, and with `vectors`, `(U, values, Vh)`.

    `a` is `(m, n)`, and `k` is `min(m, n)`. `values` has `k` elements, none negative, in the real
    dtype of that precision. `U` is `(m, k)` and `Vh` is `(k, n)`, or if `full` they are `(m, m)`
    and `(n, n)`. Any orthonormal columns of `U` and rows of `Vh` with
    `a = U[:, :k] @ diag(values) @ Vh[:k]` are right. So their signs or phases are left open, and so
    are the bases for a repeated value and the vectors past the first `k`. Those are constants to a
    derivative.

    >>> prims.svd(np.array([[3.0, 0.0], [0.0, -4.0]]), vectors=False)
    array([4., 3.])
    """,
    _svd_spec,
    kernels.svd,
    _svd_jvp,
    notes=_ITERATIVE,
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
    """The exponential `I + a + a @ a / 2! + ...` of the first operand, an `(n, n)` matrix `a`.

    If there are two operands, the second, `e`, has the same shape and dtype. The result is then the
    derivative of `exp(a + t * e)` by `t` at 0, which is the upper right block of
    `exp([[a, e], [0, a]])`. Either way it has the shape of `a`. If an element of an operand is not
    finite, the result for that matrix is NaN throughout.

    >>> prims.matrix_exp(np.array([[0.0, 2.0], [0.0, 0.0]]))
    array([[1., 2.],
           [0., 1.]])
    """,
    _exp_spec,
    kernels.matrix_exp,
    _exp_jvp,
    lambda ct, index, a, direction: matrix_exp(adjoint(a), ct),
)
