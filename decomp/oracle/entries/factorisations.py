"""Entries of the Cholesky, LU, LDL and QR factorisations."""

import numpy as np

import prims
import refs
from decomp.oracle.arrays import widened
from decomp.oracle.calls import call
from decomp.oracle.entries.matrices import (
    ANY,
    LARGEST,
    SCALED,
    adjoint,
    batch_of,
    diagonal,
    first_place,
    general,
    identity,
    is_orthonormal,
    is_triangular,
    largest,
    may_be_singular,
    mirrored,
    norm,
    reflected,
    reproduces,
    side,
    singular_values,
    symmetric,
    unpacked_ldl,
    unpacked_lu,
    unpivoted,
)
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.families import LONG
from decomp.oracle.residuals import Residual, Tests, Tolerance, holds
from prims.core import Array
from refs import linalg


def _least_eigenvalue(a: Array, order: Array) -> Array:
    """That of the leading minor of this order, over the norm of `a`."""
    is_inside = np.arange(a.shape[-1]) < order[..., None]
    scaled = a / np.where(norm(a) > 0, norm(a), 1)[..., None, None]
    minor = np.where(is_inside[..., None] & is_inside[..., None, :], scaled, identity(a))
    return np.asarray(np.linalg.eigvalsh(minor).min(-1, initial=1))


def _may_be_definite(t: Tolerance, a: Array, upper: bool = False, *_: object) -> bool:
    a = mirrored(a, upper)
    least, margin = _least_eigenvalue(a, np.array(a.shape[-1])), a.shape[-1] * t.eps
    is_surely_not = (least < -margin) | (diagonal(a).real <= 0).any(-1)
    return bool((least <= margin).any() and not is_surely_not.any())


def _of_cholesky(t: Tolerance, results: list[Array], a: Array, upper: bool, *_: object) -> Tests:
    (factor, *reported), n, a = results, a.shape[-1], mirrored(a, upper)
    info = reported[0] if reported else np.zeros(a.shape[:-2], int)
    lower, has_factor = adjoint(factor) if upper else factor, info == 0
    yield is_triangular("the factor", factor, upper)._replace(judged=has_factor)
    is_positive = (diagonal(factor).real > 0) & (diagonal(factor).imag == 0)
    yield holds("a positive diagonal", is_positive.all(-1), has_factor)
    yield reproduces(t, "L L^H", lower @ adjoint(lower), a)._replace(judged=has_factor)
    if info.any():
        is_first = (_least_eigenvalue(a, info) <= n * t.eps) & (info > 0) & (info <= n)
        is_first &= _least_eigenvalue(a, info - 1) >= -n * t.eps
        is_first &= (first_place(diagonal(a).real <= 0) - 1) % (n + 1) + 1 >= info
        yield holds("info to name the first minor that is not definite", is_first | has_factor)


def _definite(d: Draw) -> Array:
    kind = d.pick("kind", "random", "graded", "repeated", "indefinite", "zero column")
    return symmetric(d, kind, *batch_of(d), side(d), definite=True)


@family(
    linalg.cholesky,
    linalg.cholesky_ex,
    refs.cholesky,
    regimes=SCALED,
    residuals=_of_cholesky,
    borderline=_may_be_definite,
    seldom=("check_errors",),
)
def _cholesky(d: Draw) -> Calls:
    yield call(_definite(d), **d.options("upper", "check_errors"))
    yield from (call(d(2, 3)), call(d(3)))


def _of_cholesky_prim(t: Tolerance, results: list[Array], a: Array) -> Tests:
    return _of_cholesky(t, [*results, first_place(~(diagonal(results[0]).real > 0))], a, False)


@family(prims.cholesky, regimes=SCALED, residuals=_of_cholesky_prim)
def _cholesky_prim(d: Draw) -> Calls:
    yield call(_definite(d))


def _of_triangles(t: Tolerance, lower: Array, upper: Array, product: Array, a: Array) -> Tests:
    """Complex pivots are compared by `|re| + |im|`, so their quotients may reach `sqrt(2)`."""
    bound = (2**0.5 if a.dtype.kind == "c" else 1) * (1 + 4 * t.eps)
    yield holds(
        "partial pivoting, which leaves no |L[i, j]| above 1", largest(largest(lower)) <= bound
    )
    scale = np.maximum(norm(a), norm(upper))
    yield Residual("|A - P L U|", norm(a - product), t(min(a.shape[-2:]), scale))


def _of_lu(t: Tolerance, results: list[Array], a: Array, *_: object) -> Tests:
    p, lower, upper = results
    is_binary = ((p == 0) | (p == 1)).all((-2, -1))
    yield holds("P to permute", is_binary & ((p.sum(-1) == 1) & (p.sum(-2) == 1)).all(-1))
    yield from (is_triangular("L", lower, False), is_triangular("U", upper, True))
    yield holds("ones on the diagonal of L", (diagonal(lower) == 1).all(-1))
    yield from _of_triangles(t, lower, upper, p @ lower @ upper, a)


def _of_packed_lu(t: Tolerance, results: list[Array], a: Array, *_: object) -> Tests:
    (factors, pivots, *reported), m = results, a.shape[-2]
    is_below = (pivots > np.arange(pivots.shape[-1])) & (pivots <= m)
    yield holds("each pivot to count from 1, and to name no earlier row", is_below.all(-1))
    lower, upper = unpacked_lu(factors)
    yield from _of_triangles(t, lower, upper, unpivoted(lower @ upper, pivots), a)
    for info in reported:
        yield holds("info to name the first zero pivot", info == first_place(diagonal(upper) == 0))


def _of_lu_prim(t: Tolerance, results: list[Array], a: Array) -> Tests:
    _, pivots, order = results
    yield from _of_packed_lu(t, results[:2], a)
    is_restored = unpivoted(order[..., None], pivots)[..., 0] == np.arange(a.shape[-2])
    yield holds("the order that the pivots give", is_restored.all(-1))


def rectangular(d: Draw, most: int = LARGEST) -> Array:
    """Matrices of any kind and shape."""
    kind, m = d.pick("kind", *ANY), side(d, "m", most=most)
    return general(d, kind, *batch_of(d), m, d.pick("shape", side(d, most=most), m))


@family(linalg.lu, regimes=SCALED, residuals=_of_lu, seldom=("pivot",))
@family(prims.lu, regimes=SCALED, residuals=_of_lu_prim)
@family(
    linalg.lu_factor,
    linalg.lu_factor_ex,
    refs.lu,
    regimes=SCALED,
    residuals=_of_packed_lu,
    borderline=may_be_singular,
    seldom=("pivot", "check_errors"),
)
def _lu(d: Draw) -> Calls:
    yield call(rectangular(d), **d.options("check_errors", "get_infos", pivot=[True]))
    yield call(d(3))


@family(refs.lu_unpack)
def _lu_unpack(d: Draw) -> Calls:
    batch, m, n = batch_of(d), side(d, "m", least=1), side(d)
    pivots = d.rng.integers(np.arange(min(m, n)), m, (*batch, min(m, n)), np.int32) + 1
    yield call(d(*batch, m, n), pivots, **d.options("unpack_data", "unpack_pivots"))
    yield from (call(d(2, 2), np.array(x, np.int32)) for x in ([0, 1], [1, 3]))


def _of_ldl(t: Tolerance, results: list[Array], a: Array, hermitian: bool, *_: object) -> Tests:
    (factors, pivots, *reported), n = results, a.shape[-1]
    yield is_triangular("LD", factors, False)
    opens = (pivots < 0) & (np.cumsum(pivots < 0, -1) % 2 == 1)
    is_valid = (abs(pivots) > np.arange(n) + opens) & (abs(pivots) <= n)
    is_valid &= ~opens | (np.roll(pivots, -1, -1) == pivots)
    yield holds("the pivots of sytrf", is_valid.all(-1))
    lower, blocks = unpacked_ldl(factors, pivots, hermitian)
    product = lower @ blocks @ (adjoint(lower) if hermitian else lower.mT)
    yield reproduces(t, "L D L^T", product, mirrored(a, hermitian=hermitian))
    for info in reported:
        zeros = (pivots > 0) & (diagonal(factors) == 0)
        yield holds("info to name the first zero pivot", info == first_place(zeros))


@family(
    linalg.ldl_factor,
    linalg.ldl_factor_ex,
    prims.ldl,
    regimes=SCALED,
    residuals=_of_ldl,
    borderline=lambda t, a, hermitian, *_: may_be_singular(t, mirrored(a, hermitian=hermitian)),
    seldom=("check_errors",),
)
def _ldl(d: Draw) -> Calls:
    options, kind = d.options("hermitian", "check_errors"), d.pick("kind", *ANY)
    yield call(
        symmetric(d, kind, *batch_of(d), side(d), hermitian="hermitian" in options), **options
    )
    yield call(d(2, 3))


def _of_qr(t: Tolerance, results: list[Array], a: Array, mode: object = None) -> Tests:
    q, r = results
    if mode == "raw":
        q, r = reflected(q, r, np.eye(a.shape[-2])), np.triu(q)
    yield is_triangular("R", r, True)
    if mode != "r":
        yield from (is_orthonormal(t, "Q", q), reproduces(t, "Q R", q @ r, a))
        return
    # With no Q, the singular values show what squaring would hide.
    size, scale = max(a.shape[-2:]), np.where(norm(a) > 0, norm(a), 1)[..., None, None]
    a, r = a / scale, np.where(abs(r / scale) < 9, r / scale, 9)
    yield Residual(
        "|A^H A - R^H R| / |A|^2", norm(adjoint(a) @ a - adjoint(r) @ r), t(size, norm(a.mT))
    )
    gap = largest(singular_values(a) - singular_values(r))
    yield Residual("|svdvals(A) - svdvals(R)| / |A|", gap, t(size, largest(singular_values(a))))


@family(linalg.qr, refs.qr, prims.qr, regimes=SCALED, residuals=_of_qr)
@family(refs.geqrf, regimes=SCALED, residuals=lambda t, results, a: _of_qr(t, results, a, "raw"))
def _qr(d: Draw) -> Calls:
    modes = ("reduced", "complete", "raw" if d.serves(prims.qr) else "r")
    yield call(rectangular(d), **d.options("some", mode=modes))
    yield from (call(d(3)), *[call(d(LONG, 3))] * (not d.serves(refs.geqrf)))


def _of_product(
    t: Tolerance, x: Array, reflectors: Array, tau: Array, other: Array, transpose: bool = False
) -> Tests:
    """A reflector of `geqrf` is unitary. Any other may magnify the errors."""
    m = reflectors.shape[-2]
    q = reflected(reflectors, tau, np.eye(m))
    lengths = 1 + (abs(np.tril(reflectors, -1)[..., : tau.shape[-1]]) ** 2).sum(-2)
    growth = np.maximum(abs(1 - tau * lengths), 1).prod(-1)
    wanted = (adjoint(q) if transpose else q) @ other
    allowed = t(m, growth * norm(other))
    yield Residual("the error of the product", norm(x - wanted), allowed, growth < 1 / t.eps)


def _of_householder(t: Tolerance, results: list[Array], reflectors: Array, tau: Array) -> Tests:
    return _of_product(t, results[0], reflectors, tau, identity(reflectors))


def _of_ormqr(
    t: Tolerance,
    results: list[Array],
    a: Array,
    tau: Array,
    other: Array,
    left: bool,
    transpose: bool,
) -> Tests:
    x, other = (y if left else adjoint(y) for y in (results[0], other))
    return _of_product(t, x, a, tau, other, bool(transpose) == bool(left))


def _reflectors(d: Draw, *shape: int) -> tuple[Array, Array]:
    packed, tau = np.linalg.qr(widened(general(d, "random", *shape)), "raw")
    return d.of(packed.mT), d.of(tau)


@family(linalg.householder_product, regimes=(), residuals=_of_householder)
def _householder_product(d: Draw) -> Calls:
    n = side(d)
    packed, tau = _reflectors(d, *batch_of(d), n + d.pick("rows", 2, 0), n)
    yield call(packed, tau[..., : d.pick("reflectors", n, n // 2)])
    yield from (call(d(m, n), d.between(0, 1, k)) for m, n, k in ((3, 2, 2), (2, 3, 2), (3, 2, 3)))


@family(refs.ormqr, regimes=(), residuals=_of_ormqr)
def _ormqr(d: Draw) -> Calls:
    batch, m, k, options = batch_of(d), side(d, "m"), side(d, "k"), d.options("left", "transpose")
    other = d(*batch, *((k, m) if "left" in options else (m, k)))
    yield call(*_reflectors(d, *batch, m, side(d)), other, **options)
    yield from (call(d(3, 2), d.between(0, 1, 2), d(rows, 2)) for rows in (3, 2))
