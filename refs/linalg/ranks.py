"""The rank of a matrix to a tolerance, its pseudoinverse, and least squares."""

from typing import NamedTuple

import prims
from prims import dtypes
from prims.errors import LinAlgError
from prims.symbolic import sym_max
from refs.core import (
    REAL,
    Result,
    Tensor,
    as_tensor,
    cast,
    constant,
    ref,
    refuse_if,
    require_dtype,
    require_same_dtype,
)
from refs.core.access import is_readable
from refs.elementwise import where
from refs.linalg.elimination import solved
from refs.linalg.matrices import (
    MATRICES,
    broadcast_batches,
    column_major,
    diagonal_of,
    holds_vectors,
    require_matrices,
)
from refs.linalg.spectra import require_decomposable, singular_values
from refs.linalg.triangular import substituted
from refs.reductions.scaling import peak

__all__ = ["lstsq", "matrix_rank", "pinv"]

Tolerance = Tensor | float | None
_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


class LeastSquares(NamedTuple):
    """A solution, and what its driver finds out on the way."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


def _above_tolerance(
    op: str, a: Tensor, values: Tensor, atol: Tolerance, rtol: Tolerance
) -> Tensor:
    """Which singular values of `a` count."""

    def given(x: Tensor | float) -> Tensor:
        require_dtype(op, as_tensor(x).dtype, REAL, "a tolerance")
        limit = cast(x, values.dtype) if isinstance(x, Tensor) else constant(x, values.dtype)
        return limit.unsqueeze(-1)

    absolute = given(0 if atol is None else atol)
    usual = given(float(dtypes.finfo(values.dtype).eps) * sym_max(*a.shape[-2:]))
    relative = where(absolute > 0, 0, usual) if rtol is None else given(rtol)
    return values > absolute.maximum(relative * peak(values, (values.ndim - 1,)))


def _refuse_both(op: str, name: str, old: Tolerance, atol: Tolerance, rtol: Tolerance) -> None:
    if old is not None and (atol is not None or rtol is not None):
        raise TypeError(f"{op}: pass either {name}, or atol and rtol.")


@ref(out=True, notes=MATRICES)
def matrix_rank(
    input: Tensor,
    tol: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """How many singular values of `(*, m, n)` exceed `max(atol, rtol * the largest)`, as an int64.

    `atol` is 0 by default. `rtol` is `eps * max(m, n)` by default, or 0 if `atol` is positive. A
    tensor for either broadcasts with the batch. `tol` stands for `atol` with an `rtol` of 0. If
    `hermitian`, only the lower triangle is read.

    >>> linalg.matrix_rank(tensor([[1., 2], [2, 4]]))
    tensor(1)
    """
    op = "linalg.matrix_rank"
    _refuse_both(op, "tol", tol, atol, rtol)
    require_matrices(op, input, square=hermitian)
    a = prims.stop_gradient(input)
    values = prims.eigh(a, vectors=False).abs() if hermitian else singular_values(op, a)
    return _above_tolerance(op, a, values, *((atol, rtol) if tol is None else (tol, 0))).sum(-1)


class _Pseudoinverse(NamedTuple):
    """`right @ middle @ left`, with the singular values and which of them count."""

    right: Tensor
    middle: Tensor
    left: Tensor
    values: Tensor
    kept: Tensor


def _pseudoinverse(
    op: str, a: Tensor, atol: Tolerance, rtol: Tolerance, hermitian: bool = False
) -> _Pseudoinverse:
    """The factors `V`, `1 / S` and `U.mH`, in a form that has the right derivatives.

    Singular vectors have none where values repeat, so they are constants here. For every nearby
    `A` of the same rank, `pinv(A) = pinv(U.mH @ A) @ (U.mH @ A @ V) @ pinv(A @ V)`, whose parts
    have full rank.
    """
    fixed = prims.stop_gradient(a)
    if hermitian:
        values, v = prims.eigh(fixed)
        u, values = where(values.unsqueeze(-2) < 0, -v, v), values.abs()
    else:
        require_decomposable(op, fixed)
        u, values, vh = prims.svd(fixed)
        v = vh.mH
    kept = _above_tolerance(op, a, values, atol, rtol)
    inverses = where(kept, 1 / values, 0)
    across, change = inverses.unsqueeze(-2), where(fixed.isfinite(), a - fixed, 0)

    def left_inverse(basis: Tensor, moved: Tensor) -> Tensor:
        columns = basis * kept.unsqueeze(-2) + moved * across
        factors, _, order = prims.lu(columns.mH @ columns + (~kept).diag_embed())
        return solved(factors, order, columns.mH)

    moved = change @ v
    middle = inverses.diag_embed() + across.mT * (u.mH @ moved) * across
    right = left_inverse(v, change.mH @ u).mH
    return _Pseudoinverse(right, middle, left_inverse(u, moved), values, kept)


@ref(out=True, notes=MATRICES)
def pinv(
    input: Tensor,
    rcond: Tolerance = None,
    hermitian: bool = False,
    *,
    atol: Tolerance = None,
    rtol: Tolerance = None,
) -> Tensor:
    """The Moore-Penrose inverse `V @ diag(1 / S) @ U.mH` of `(*, m, n)`, which is `(*, n, m)`.

    A singular value that `matrix_rank` does not count gives 0 in place of `1 / S`. `rcond` stands
    for `rtol`. If `hermitian`, only the lower triangle is read. The gradient is that among matrices
    of the same rank.

    >>> linalg.pinv(tensor([[3., 4]])).mT
    tensor([[0.1200, 0.1600]])
    """
    op = "linalg.pinv"
    _refuse_both(op, "rcond", rcond, atol, rtol)
    require_matrices(op, input, square=hermitian)
    found = _pseudoinverse(op, input, atol, rtol if rcond is None else rcond, hermitian)
    return found.right @ found.middle @ found.left


def _of_full_rank(op: str, a: Tensor, b: Tensor) -> Tensor:
    """The least squares solution by a QR factorisation. That of a matrix of zeros is zero."""
    is_tall, is_zero = a.shape[-2] >= a.shape[-1], (a == 0).all((-2, -1), keepdim=True)
    q, r = prims.qr(a if is_tall else a.mH)
    message = "{}: a matrix does not have full rank, which driver='gels' needs. Use 'gelsd'."
    refuse_if((diagonal_of(r) == 0) & ~is_zero.squeeze(-1), message, op, error=LinAlgError)
    x = substituted(r, q.mH @ b, True) if is_tall else q @ substituted(r.mH, b, False)
    return where(is_zero, 0, x)


def _has_full_rank(op: str, kept: Tensor) -> bool:
    """A shape depends on this, so a graph or a vmap, which cannot look, demands it."""
    if is_readable(kept):
        return bool(kept.all())
    message = "{}: under a trace or vmap this driver needs tall matrices to have full rank, since "
    refuse_if(~kept, message + "the shape of the residuals depends on that. Use 'gelsy'.", op)
    return True


@ref(result=Result.STRIDED, out=True, cached=False, notes=MATRICES)
def lstsq(
    input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> LeastSquares:
    """The `X` of least norm among those that minimise the norm of `input @ X - b`.

    `input` is `(*, m, n)`. A `b` that is 1-d or has the shape `input.shape[:-1]` holds vectors. Any
    other is `(*, m, k)` with as many dims, and the batches broadcast. The driver 'gels' takes the
    matrices to have full rank. The others, 'gelsy' by default, give `pinv(input, rcond) @ b`.

    `rank` is that of `matrix_rank`, except with 'gels'. 'gelsd' and 'gelss' give the singular
    values. `residuals` is the squared norm of each column of `input @ X - b`, if `m > n`, the
    driver is not 'gelsy' and every matrix has full rank. What is not given has the shape `(0,)`.

    >>> linalg.lstsq(tensor([[1.], [1]]), tensor([1., 3])).solution
    tensor([2.])
    """
    op, driver = "linalg.lstsq", "gelsy" if driver is None else driver.lower()
    require_matrices(op, input)
    require_same_dtype(op, input, b)
    if driver not in _DRIVERS:
        raise RuntimeError(f"{op}: driver must be one of {_DRIVERS}, got {driver!r}.")
    are_vectors, (m, n) = holds_vectors(input, b), input.shape[-2:]
    columns = b.unsqueeze(-1) if are_vectors else b
    if columns.ndim != input.ndim or columns.shape[-2] != m:
        raise RuntimeError(
            f"{op}: b of shape {b.shape} does not fit input of {input.shape}: expected (*, m) or "
            "(*, m, k) beside (*, m, n), with as many dims in each batch."
        )
    columns = broadcast_batches(op, input, columns)[1]
    absent = input.new_empty(0, dtype=dtypes.INFO[input.dtype].real)
    if driver == "gels":
        x, has_residuals = _of_full_rank(op, input, columns), m > n
        rank, values = cast(absent, dtypes.int64), absent
    else:
        # LAPACK takes a negative rcond for the unit roundoff.
        rcond = float(dtypes.finfo(input.dtype).eps) / 2 if rcond and rcond < 0 else rcond
        found = _pseudoinverse(op, input, None, rcond)
        # Multiplying the factors out first would lose the small residual.
        x = found.right @ (found.middle @ (found.left @ columns))
        has_residuals = driver != "gelsy" and m > n and _has_full_rank(op, found.kept)
        rank, values = found.kept.sum(-1), absent if driver == "gelsy" else found.values
    residuals = (input @ x - columns).abs().square().sum(-2) if has_residuals else absent
    return LeastSquares(x.squeeze(-1) if are_vectors else column_major(x), residuals, rank, values)
