"""Entries of eigenvalues and singular values, and of their vectors."""

import importlib

import numpy as np

import prims
import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.factorisations import rectangular
from decomp.oracle.entries.matrices import (
    ANY,
    SCALED,
    adjoint,
    batch_of,
    diagonal,
    general,
    is_orthonormal,
    largest,
    mirrored,
    norm,
    reproduces,
    side,
    singular_values,
    svd_size,
    symmetric,
    with_junk,
)
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.families import LONG
from decomp.oracle.residuals import Residual, Tests, Tolerance, holds
from prims.core import Array
from refs import linalg

#: Past one tile of 64. These iterate, which takes many times as long as an elimination.
_LARGEST = 70


def _near(t: Tolerance, name: str, values: Array, wanted: Array, size: int) -> Residual:
    """By Weyl's inequality, such values move no further than the matrix does."""
    return Residual(f"the error of {name}", largest(values - wanted), t(size, largest(wanted)))


def _of_eigh(t: Tolerance, results: list[Array], a: Array, part: str | bool, *_: object) -> Tests:
    (values, *vectors), a = results, mirrored(a, part in ("U", "u", True))
    yield holds("eigenvalues in ascending order", (np.diff(values) >= 0).all(-1))
    for v in vectors:
        yield is_orthonormal(t, "V", v)
        yield reproduces(t, "V diag(w) V^H", v * values[..., None, :] @ adjoint(v), a)
    if not vectors:
        yield _near(t, "an eigenvalue", values, np.linalg.eigvalsh(a), a.shape[-1])


@family(linalg.eigh, linalg.eigvalsh, prims.eigh, regimes=SCALED, residuals=_of_eigh)
def _eigh(d: Draw) -> Calls:
    options = d.options("upper", "vectors", UPLO=["U"])
    a = symmetric(d, d.pick("kind", *ANY), *batch_of(d), side(d, most=_LARGEST))
    junk = with_junk(d, a, "UPLO" in options or "upper" in options)
    yield call(d.pick("other triangle", a, junk), **options)
    yield from (call(d.of(np.eye(3))), call(d(2, 3)))


def _worst_match(a: Array, values: Array, moved: float) -> float:
    """How far the `values` are from the eigenvalues of `a`, over how far those can go.

    A simple eigenvalue moves by its condition number times what the matrix has `moved`. By Elsner's
    bound, even a defective one moves by no more than about the n-th root of that.
    """
    if not np.isfinite(values).all():
        return np.inf
    wanted, left, right = importlib.import_module("scipy.linalg").eig(a, left=True)
    reach = np.fmin(moved / abs(np.vecdot(left.T, right.T)), 4 * moved ** (1 / len(a)))
    shares = abs(values[:, None] - wanted) / reach
    # Each pair that is too far apart costs more than all that are near enough.
    costs = np.minimum(shares, 1) + len(a) * (shares > 1)
    pairs = importlib.import_module("scipy.optimize").linear_sum_assignment(costs)
    return float(shares[pairs].max())


def _of_eig(t: Tolerance, results: list[Array], a: Array, *_: object) -> Tests:
    (values, *vectors), n, scale = results, a.shape[-1], np.where(norm(a) > 0, norm(a), 1)
    for v in vectors:
        lengths = np.sqrt((abs(v) ** 2).sum(-2))
        yield Residual("||v| - 1|", largest(lengths - 1), t(n))
        gap = norm(a @ v - v * values[..., None, :])
        yield Residual("|A V - V diag(w)|", gap, t(n, norm(a) * norm(v)))
        # A normal matrix has independent vectors even for a repeated eigenvalue.
        unit = a / scale[..., None, None]
        is_normal = norm(unit @ adjoint(unit) - adjoint(unit) @ unit) <= t(n)
        is_regular = singular_values(unit).min(-1, initial=1) > t.eps**0.25
        least = singular_values(np.nan_to_num(v, posinf=0, neginf=0)).min(-1, initial=1)
        yield holds("independent eigenvectors", least > 2 * t.eps, is_normal & is_regular)
    yield Residual("|sum(w) - trace(A)|", abs(values.sum(-1) - diagonal(a).sum(-1)), t(n, norm(a)))
    shares = np.zeros(a.shape[:-2])
    for i in np.ndindex(shares.shape) if n else ():
        shares[i] = _worst_match(a[i] / scale[i], values[i] / scale[i], float(t(n)))
    yield Residual("the error of an eigenvalue, over what its condition allows,", shares, 1.0)


@family(linalg.eig, linalg.eigvals, prims.eig, regimes=SCALED, residuals=_of_eig)
def _eig(d: Draw) -> Calls:
    batch, n = batch_of(d), side(d, most=_LARGEST // 2)
    kind = d.pick("kind", "random", "graded", "symmetric", "deficient", "zero column")
    a = (
        symmetric(d, "repeated", *batch, n)
        if kind == "symmetric"
        else general(d, kind, *batch, n, n)
    )
    yield call(a, **d.options("vectors"))
    defective, rotation = [[2, 1, 0], [0, 2, 1], [0, 0, 2]], [[0, -1], [1, 0]]
    yield from (call(d.of(x)) for x in (defective, rotation, np.eye(3), np.zeros((2, 2))))
    yield from (call(d.plain(_LARGEST, _LARGEST)), call(d(2, 3)))


def _of_svd(t: Tolerance, results: list[Array], a: Array, *_: object) -> Tests:
    values = results[len(results) // 2]
    is_ordered = (np.diff(values) <= 0).all(-1) & (values >= 0).all(-1)
    yield holds("singular values in descending order, and none negative", is_ordered)
    if len(results) == 1:
        yield _near(t, "a singular value", values, singular_values(a), max(a.shape[-2:]))
        return
    u, vh, k = results[0], results[2], values.shape[-1]
    yield from (is_orthonormal(t, "U", u), is_orthonormal(t, "V", adjoint(vh)))
    product = u[..., :k] * values[..., None, :] @ vh[..., :k, :]
    yield Residual("|A - U diag(S) V^H|", norm(a - product), t(svd_size(a), norm(a)))


def _of_older_svd(t: Tolerance, results: list[Array], a: Array, some: bool, vectors: bool) -> Tests:
    u, values, v = results
    yield from _of_svd(t, [u, values, adjoint(v)] if vectors else [values], a)
    yield holds("zeros for U and V", (norm(u) + norm(v) == 0) | bool(vectors))


@family(
    linalg.svd, linalg.svdvals, prims.svd, regimes=SCALED, residuals=_of_svd, seldom=("driver",)
)
@family(refs.svd, regimes=SCALED, residuals=_of_older_svd)
def _svd(d: Draw) -> Calls:
    options = d.options("full_matrices", "some", "compute_uv", "full", "vectors", driver=[None])
    yield call(rectangular(d, _LARGEST), **options)
    yield from (call(d.of(np.eye(3, 4))), call(d.of(np.zeros((3, 2)))), call(d(3)))
    yield call(d(LONG, 3), **{"full_matrices": False} if d.serves(linalg.svd) else {})
    yield call(d.of([[1.0, 2.0], [np.nan, 4.0]]))
