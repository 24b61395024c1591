"""Entries of linear systems and inverses, which are judged by their backward error."""

import importlib
import math
from collections.abc import Sequence

import numpy as np

import prims
import refs
from decomp.oracle.arrays import widened
from decomp.oracle.calls import call
from decomp.oracle.entries.matrices import (
    ANY,
    REGULAR,
    SCALED,
    adjoint,
    batch_of,
    diagonal,
    first_place,
    general,
    has_zero_line,
    identity,
    is_nearly_singular,
    largest,
    may_be_singular,
    norm,
    side,
    symmetric,
    triangle,
    unpacked_ldl,
    unpacked_lu,
    unpivoted,
    with_junk,
)
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.residuals import Residual, Tests, Tolerance, holds
from prims import dtypes
from prims.core import Array, Shape
from refs import linalg


def _is_judged(t: Tolerance, a: Array, x: Array) -> Array:
    """A solution may overflow only if the matrix is as good as singular."""
    is_finite = np.isfinite(x).all((-2, -1))
    return np.asarray(is_finite if is_finite.all() else is_finite | ~is_nearly_singular(t, a))


def _backward_error(
    t: Tolerance, a: Array, x: Array, b: Array, left: bool = True, terms: Array | None = None
) -> Residual:
    """Each column must solve a system near `a`, or near the `terms` that `a` is a sum of."""
    terms = a if terms is None else terms
    a, x, b, terms = (y if left else y.mT for y in (a, x, b, terms))
    gaps, sizes = abs(a @ x - b).sum(-2), abs(x).sum(-2)
    allowed = t(a.shape[-1], norm(terms)[..., None] * (sizes + t(0, 0) / t.eps))
    shares = largest(np.where(np.isfinite(allowed), gaps / allowed, np.inf))
    name = f"|{'A X' if left else 'X A'} - B| / (|A| |X|)"
    return Residual(name, shares * t(a.shape[-1]), t(a.shape[-1]), _is_judged(t, a, x))


def _of_inverse(t: Tolerance, a: Array, x: Array) -> Residual:
    """A method makes one of the left and the right residual small, and not always both."""
    gap = np.minimum(norm(a @ x - identity(a)), norm(x @ a - identity(a)))
    return Residual("|A X - I|", gap, t(a.shape[-1], norm(a) * norm(x)), _is_judged(t, a, x))


def _with_info(t: Tolerance, test: Residual, a: Array, reported: list[Array]) -> Tests:
    """An `info` names a column that depends on those before it, and excuses the solution."""
    if not reported:
        yield test
        return
    (info,), n = reported, a.shape[-1]
    yield test._replace(judged=test.judged & (info == 0))
    is_right = np.array((info == 0) & ~has_zero_line(a))
    for i in map(tuple, np.argwhere((info > 0) & (info <= n))):
        is_first = first_place((a[i][:, : info[i] - 1] == 0).all(0)) == 0
        is_right[i] = is_first and is_nearly_singular(t, a[i][:, : info[i]])
    yield holds("info to name the first zero pivot, or to be 0 if there is none", is_right)


def _right_side(d: Draw, batch: Shape, n: int, left: bool = True, broadcasts: bool = True) -> Array:
    batch = d.pick("batch of B", batch, (3, *(1 for _ in batch))) if broadcasts else batch
    k = side(d, "k")
    return d.plain(*batch, *((n, k) if left else (k, n)))


def _of_solve(
    t: Tolerance, results: list[Array], a: Array, b: Array, left: bool, *_: object
) -> Tests:
    x, *reported = results
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        x, b = x[..., None], b[..., None]
    return _with_info(t, _backward_error(t, a, x, b, left), a, reported)


@family(
    linalg.solve,
    linalg.solve_ex,
    regimes=SCALED,
    residuals=_of_solve,
    borderline=may_be_singular,
    seldom=("left", "check_errors"),
)
def _solve(d: Draw) -> Calls:
    batch, n, options = batch_of(d), side(d), d.options("left", "check_errors")
    b = _right_side(d, batch, n, "left" not in options)
    b = b if "left" in options else d.pick("B", b, d.plain(n))
    yield call(general(d, d.pick("kind", *ANY), *batch, n, n), b, **options)
    yield from (call(d(2, 3, 3), d(2, 3)), call(d(2, 3), d(2)), call(d(3, 3), d(2, 3)))


@family(
    linalg.inv,
    linalg.inv_ex,
    regimes=SCALED,
    residuals=lambda t, results, a, *_: _with_info(
        t, _of_inverse(t, a, results[0]), a, results[1:]
    ),
    borderline=may_be_singular,
    seldom=("check_errors",),
)
def _inv(d: Draw) -> Calls:
    a = general(d, d.pick("kind", *ANY), *batch_of(d), n := side(d), n)
    yield call(a, **d.options("check_errors"))
    yield from (call(d(2, 3)), call(d(3)))


def _flattened(x: Array, rank: int, dims: Sequence[int] | None = None) -> Array:
    x = np.moveaxis(x, dims or (), range(-len(dims or ()), 0))
    return x.reshape(math.prod(x.shape[:rank]), math.prod(x.shape[rank:]))


def _of_tensorinv(t: Tolerance, results: list[Array], a: Array, ind: int) -> Tests:
    square = _flattened(a, ind)
    yield _of_inverse(t, square, results[0].reshape(square.shape))


@family(
    linalg.tensorinv,
    regimes=(),
    residuals=_of_tensorinv,
    borderline=lambda t, a, ind: may_be_singular(t, _flattened(a, ind)),
)
def _tensorinv(d: Draw) -> Calls:
    n, options = side(d, most=65), d.options(ind=[1])
    shape = (2 * n, n, 2) if options else (2, n, n, 2)
    yield call(general(d, d.pick("kind", *ANY), 2 * n, 2 * n).reshape(shape), **options)
    yield from (call(d(2, 3, 4)), call(d(2, 2), 0))


def _of_tensorsolve(
    t: Tolerance, results: list[Array], a: Array, b: Array, dims: Sequence[int] | None
) -> Tests:
    x = results[0].reshape(-1, 1)
    yield _backward_error(t, _flattened(a, b.ndim, dims), x, b.reshape(-1, 1))


@family(
    linalg.tensorsolve,
    regimes=(),
    residuals=_of_tensorsolve,
    borderline=lambda t, a, b, dims: may_be_singular(t, _flattened(a, b.ndim, dims)),
)
def _tensorsolve(d: Draw) -> Calls:
    n, options = side(d, most=65), d.options(dims=[(2, 0)])
    a = general(d, d.pick("kind", *ANY), 2 * n, 2 * n).reshape(2, n, n, 2)
    yield call(np.moveaxis(a, (2, 3), (2, 0)).copy() if options else a, d.plain(2, n), **options)
    yield call(d(2, 3, 4), d(2, 3))


def _read(a: Array, upper: bool, unit_diagonal: bool) -> Array:
    return np.asarray(triangle(a, upper, strict=unit_diagonal) + unit_diagonal * identity(a))


def _of_substitution(
    t: Tolerance, results: list[Array], a: Array, b: Array, upper: bool, left: bool, unit: bool
) -> Tests:
    yield _backward_error(t, _read(a, upper, unit), results[0], b, left)


def _of_older_substitution(
    t: Tolerance, results: list[Array], b: Array, a: Array, upper: bool, transpose: bool, unit: bool
) -> Tests:
    (x, copy), read = results, _read(a, upper, unit)
    yield _backward_error(t, read.mT if transpose else read, x, b)
    yield holds("a copy of A", (copy == a).all((-2, -1)))


def _triangular(d: Draw, batch: Shape, n: int, upper: bool, unit_diagonal: bool = False) -> Array:
    """A Cholesky factor, since the condition of a random triangle grows exponentially."""
    a = symmetric(d, d.pick("kind", "random", "graded"), *batch, n, definite=True)
    if d.dtype not in dtypes.INEXACT - dtypes.HALF:
        return a
    factor = np.linalg.cholesky(widened(a), upper=upper)
    if unit_diagonal:
        factor /= diagonal(factor)[..., None] if upper else diagonal(factor)[..., None, :]
    return with_junk(d, d.of(factor), upper, unit_diagonal)


@family(linalg.solve_triangular, regimes=SCALED, residuals=_of_substitution, seldom=("left",))
@family(refs.triangular_solve, regimes=SCALED, residuals=_of_older_substitution)
@family(
    prims.triangular_solve,
    regimes=SCALED,
    residuals=lambda t, x, a, b, upper, unit: _of_substitution(t, x, a, b, upper, True, unit),
)
def _substitution(d: Draw) -> Calls:
    batch, n, upper = batch_of(d), side(d), d.pick("upper", True, False)
    options = d.options("left", "transpose", "unitriangular", "unit_diagonal")
    a = _triangular(d, batch, n, upper, "unitriangular" in options or "unit_diagonal" in options)
    if d.dtype in dtypes.COMPLEX:  # So that the diagonal is not real.
        a = d.of(widened(a) * (0.6 + 0.8j))
    b = _right_side(d, batch, n, "left" not in options, not d.serves(prims.triangular_solve))
    for pair in ((a, b), (d(3, 3), d(2, 3))):
        yield call(
            *(pair[::-1] if d.serves(refs.triangular_solve) else pair), upper=upper, **options
        )


def _of_cholesky_solve(
    t: Tolerance, results: list[Array], b: Array, a: Array, upper: bool
) -> Tests:
    lower = adjoint(np.triu(a)) if upper else np.tril(a)
    yield _backward_error(
        t, lower @ adjoint(lower), results[0], b, terms=abs(lower) @ abs(lower).mT
    )


def _of_cholesky_inverse(t: Tolerance, results: list[Array], a: Array, upper: bool) -> Tests:
    lower = adjoint(np.triu(a)) if upper else np.tril(a)
    yield _of_inverse(t, lower @ adjoint(lower), results[0])


@family(refs.cholesky_solve, regimes=SCALED, residuals=_of_cholesky_solve)
@family(refs.cholesky_inverse, regimes=SCALED, residuals=_of_cholesky_inverse)
def _from_cholesky(d: Draw) -> Calls:
    batch, n, options = batch_of(d), side(d), d.options("upper")
    b = [_right_side(d, batch, n)] if d.serves(refs.cholesky_solve) else []
    yield call(*b, _triangular(d, batch, n, bool(options)), **options)
    yield call(*b, d(2, 3))
    yield from [] if b else [call(d.of([[1, 0], [2, 0]]))]


def _of_lu_solve(
    t: Tolerance, x: list[Array], lu: Array, pivots: Array, b: Array, left: bool, conjugated: bool
) -> Tests:
    lower, upper = unpacked_lu(lu)
    a, terms = (unpivoted(y, pivots) for y in (lower @ upper, abs(lower) @ abs(upper)))
    a, terms = (adjoint(a), terms.mT) if conjugated else (a, terms)
    yield _backward_error(t, a, x[0], b, left, terms)


def _packed(d: Draw, a: Array, routine: str, **options: bool) -> tuple[Array, Array]:
    """The factors and the pivots of one of LAPACK's routines, in double precision."""
    factors = a.astype(complex if d.dtype in dtypes.COMPLEX else float)
    factor = importlib.import_module("scipy.linalg").get_lapack_funcs(routine, [factors])
    pivots = np.zeros(a.shape[:-1], np.int32)
    for i in np.ndindex(a.shape[:-2]) if a.size else ():
        factors[i], pivots[i], _ = factor(factors[i], **options)
    return d.of(factors), pivots


@family(linalg.lu_solve, regimes=SCALED, residuals=_of_lu_solve)
@family(
    refs.lu_solve,
    regimes=SCALED,
    residuals=lambda t, x, b, lu, pivots: _of_lu_solve(t, x, lu, pivots, b, True, False),
)
def _lu_solve(d: Draw) -> Calls:
    batch, n, options = batch_of(d), side(d), d.options("left", "adjoint")
    factors, pivots = _packed(d, general(d, d.pick("kind", *REGULAR), *batch, n, n), "getrf")
    b, beyond = _right_side(d, batch, n, "left" not in options), np.array([3, 2], np.int32)
    for *packed, sides in ((factors, pivots + 1, b), (d(2, 2), beyond, d(2, 2))):
        yield call(sides, *packed) if d.serves(refs.lu_solve) else call(*packed, sides, **options)


def _of_ldl_solve(
    t: Tolerance, results: list[Array], ld: Array, pivots: Array, b: Array, hermitian: bool
) -> Tests:
    lower, blocks = unpacked_ldl(ld, pivots, hermitian)
    a = lower @ blocks @ (adjoint(lower) if hermitian else lower.mT)
    yield _backward_error(t, a, results[0], b, terms=abs(lower) @ abs(blocks) @ abs(lower).mT)


@family(linalg.ldl_solve, regimes=SCALED, residuals=_of_ldl_solve)
def _ldl_solve(d: Draw) -> Calls:
    batch, n, options = batch_of(d), side(d, most=70), d.options("hermitian")
    a = symmetric(d, d.pick("kind", *REGULAR), *batch, n, hermitian=bool(options))
    routine = "hetrf" if options and d.dtype in dtypes.COMPLEX else "sytrf"
    factors, pivots = _packed(d, np.tril(a), routine, lower=True)
    yield call(factors, pivots, _right_side(d, batch, n, broadcasts=False), **options)
    yield call(d(2, 2), np.array([3, 2], np.int32), d(2, 2))
