"""Entries of determinants, norms, ranks, pseudoinverses, powers and exponentials of matrices.

Each result is unique. It may be as far from that of NumPy in double precision as the rounding
errors of a backward stable method can move it.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

import prims
import refs
from decomp.oracle.arrays import widened
from decomp.oracle.calls import call
from decomp.oracle.entries.factorisations import rectangular
from decomp.oracle.entries.matrices import (
    ANY,
    REGULAR,
    SCALED,
    adjoint,
    batch_of,
    general,
    has_zero_line,
    identity,
    is_nearly_singular,
    largest,
    may_be_singular,
    mirrored,
    norm,
    side,
    singular_values,
    svd_size,
    symmetric,
)
from decomp.oracle.entries.products import MULTIPLIED
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.families import LONG
from decomp.oracle.inputs.regimes import regimes
from decomp.oracle.residuals import Residual, Tests, Tolerance, holds
from prims import dtypes
from prims.core import Array
from refs import linalg

Order = float | Literal["fro", "nuc"]
Limit = Array | float | None

_LARGEST = 70
_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


def _of_det(t: Tolerance, results: list[Array], a: Array) -> Tests:
    """Each singular value may move by the backward error, and the determinant is their product."""
    values, top = singular_values(a), float(dtypes.finfo(t.dtype).max)
    moved = t(math.sqrt(a.shape[-1]), largest(values))[..., None]
    upper, lower = (np.exp(np.log(x).sum(-1)) for x in (values + moved, values))
    allowed, error = upper - lower + t(0, lower), abs(results[0] - np.linalg.det(a))
    yield Residual("the error of the determinant", error, allowed, upper < top / 2)
    yield holds("an infinite determinant", ~np.isfinite(results[0]), 2 * lower - upper > 2 * top)


def _of_logarithm(t: Tolerance, a: Array, sign: Array | None, size: Array) -> Tests:
    values, (wanted_sign, wanted) = singular_values(a), np.linalg.slogdet(a)
    relative = t(math.sqrt(a.shape[-1]), (largest(values)[..., None] / values).sum(-1))
    allowed = 2 * relative + t(0, abs(np.log(values)).sum(-1))
    is_known = (relative < 0.5) & ~has_zero_line(a)
    yield holds("minus infinity for a zero row or column", size == -np.inf, has_zero_line(a))
    if sign is None:  # A real logdet, which is NaN in place of a sign.
        yield holds("NaN for a negative determinant", np.isnan(size), is_known & (wanted_sign < 0))
        is_known &= wanted_sign > 0
    else:
        error, is_judged = abs(sign - wanted_sign), is_known | has_zero_line(a)
        yield Residual(
            "the error of the sign", error, np.where(is_known, 2 * relative, 0), is_judged
        )
    yield Residual("the error of log|det|", abs(size - wanted), allowed, is_known)


def _of_logdet(t: Tolerance, results: list[Array], a: Array) -> Tests:
    (x,) = results
    if a.dtype.kind != "c":
        return _of_logarithm(t, a, None, x)
    is_principal = (x.real > -np.inf) & (abs(x.imag) <= np.pi * (1 + t.eps))
    return _of_logarithm(t, a, np.where(is_principal, np.exp(1j * x.imag), 0), x.real)


@family(linalg.det, regimes=(), residuals=_of_det)
@family(linalg.slogdet, regimes=SCALED, residuals=lambda t, x, a: _of_logarithm(t, a, *x))
@family(refs.logdet, regimes=SCALED, residuals=_of_logdet)
def _det(d: Draw) -> Calls:
    kind, n = d.pick("kind", *ANY), side(d, most=_LARGEST)
    # The determinant of these is then near 1.
    unit = {"repeated": 2**-0.5, "graded": 1}.get(kind, (math.e / max(n, 3)) ** 0.5)
    yield call(general(d, kind, *batch_of(d), n, n) * d.of(unit))
    yield from (call(d.of([[0, 1, 0], [1, 0, 0], [0, 0, 2]])), call(d(2, 3)))


def _measured(values: Array, order: Order) -> Array:
    return values.sum(-1) if order == "nuc" else largest(values) if order == 2 else values.min(-1)


def spectral_norm(
    t: Tolerance,
    results: list[Array],
    x: Array,
    order: Order,
    dim: Sequence[int] | None,
    *_: object,
) -> Tests:
    """The residual of a norm that is made of singular values."""
    a = np.moveaxis(x, dim or (0, 1), (-2, -1))
    values = singular_values(a)
    allowed = t(max(a.shape[-2:]), _measured(values, 2 if order == -2 else order))
    error = abs(results[0].reshape(a.shape[:-2]) - _measured(values, order))
    yield Residual("the error of the norm", error, allowed)


@family(linalg.matrix_norm, linalg.norm, regimes=SCALED, residuals=spectral_norm)
def _matrix_norm(d: Draw) -> Calls:
    m, n = side(d, "m", 1, _LARGEST), side(d, "n", 1, _LARGEST)
    options = d.options("keepdim", ord=_ORDERS, dtype=[d.wider])
    x = general(d, d.pick("kind", "random", "graded"), 3, m, n)
    moved = np.ascontiguousarray(x.transpose(2, 0, 1)), {"dim": (-1, 0)}
    x, dims = d.pick("dim", (x[0], {}), (x, {"dim": (1, 2)}), moved)
    yield call(x, **options, **dims)
    yield from (call(d(2, 3, 4)), call(d(5), 3), call(d(3, 4), 3, 1), call(d(3, 4), 3))
    yield from (call(d(0, 3), order) for order in ("fro", 1, math.inf))
    yield from (call(d(*shape), order) for shape in ((LONG, 2), (2, LONG)) for order in (1, 2))


def _of_cond(t: Tolerance, results: list[Array], a: Array, p: Order | None) -> Tests:
    """It is the inverse of a condition number that has a small absolute error."""
    values, (found,), size = singular_values(a), results, max(a.shape[-2:])
    if p in (None, 2, -2):
        wanted, is_judged = values[..., -1] / values[..., 0], values[..., 0] > 0
    else:
        is_judged, unit = ~is_nearly_singular(t, a), a / norm(a)[..., None, None]
        regular = np.where(is_judged[..., None, None], unit, identity(a))
        wanted = 1 / np.linalg.cond(regular, p).real
        yield holds(
            "a huge number for a singular matrix",
            ~(found < 1 / t(size)),
            ~is_judged & (p not in (-1, -math.inf)),
        )
    error = abs((found if p == -2 else 1 / found) - wanted)
    relative = wanted * values[..., 0] / values[..., -1] if p in (-1, -math.inf) else 1
    yield Residual("the error of 1 / cond", error, t(size, relative), is_judged)


@family(linalg.cond, regimes=(), residuals=_of_cond)
def _cond(d: Draw) -> Calls:
    n = side(d, most=_LARGEST)
    yield call(general(d, d.pick("kind", *ANY), *batch_of(d), n, n), **d.options(p=_ORDERS))
    yield from (call(d(2, 3), p) for p in (None, -2, 1, 3))


def _counted(
    t: Tolerance, a: Array, values: Array, atol: Limit, rtol: Limit
) -> tuple[Array, Array]:
    """Which singular values surely exceed the tolerance, and which may."""
    size, top = max(a.shape[-2:]), largest(values)
    absolute = np.asarray(0 if atol is None else atol)
    usual = np.where(absolute > 0, 0, size * float(dtypes.finfo(t.dtype).eps))
    limit = np.maximum(absolute, (usual if rtol is None else rtol) * top)
    margin = math.sqrt(size) * t.eps * top + t(size, limit) * (top > 0)
    return values > (limit + margin)[..., None], values > (limit - margin)[..., None]


def _of_rank(
    t: Tolerance, x: list[Array], a: Array, tol: Limit, hermitian: bool, atol: Limit, rtol: Limit
) -> Tests:
    values = singular_values(mirrored(a) if hermitian else a)
    yield _is_rank(x[0], *_counted(t, a, values, *((atol, rtol) if tol is None else (tol, 0))))


def _is_rank(rank: Array, surely: Array, maybe: Array) -> Residual:
    is_between = (surely.sum(-1) <= rank) & (rank <= maybe.sum(-1))
    return holds("the number of singular values above the tolerance", is_between)


class _Truncated:
    """The pseudoinverse of `a`, and how far rounding can move it."""

    def __init__(self, t: Tolerance, a: Array, atol: Limit, rtol: Limit) -> None:
        u, values, vh = np.linalg.svd(a, full_matrices=False)
        self.values, (self.kept, self.maybe) = values, _counted(t, a, values, atol, rtol)
        inverses = np.where(self.kept, 1 / values, 0)
        self.inverse, self.norm = (
            adjoint(vh) * inverses[..., None, :] @ adjoint(u),
            largest(inverses),
        )
        #: The greatest value that is dropped, over the least that is kept.
        self.dropped = largest(np.where(self.kept, 0, values)) * self.norm
        self.condition = largest(values) * self.norm / (1 - self.dropped)
        self.is_clear = (self.kept == self.maybe).all(-1)


def _of_pinv(
    t: Tolerance,
    results: list[Array],
    a: Array,
    rcond: Limit,
    hermitian: bool = False,
    atol: Limit = None,
    rtol: Limit = None,
) -> Tests:
    x = _Truncated(t, mirrored(a) if hermitian else a, atol, rtol if rcond is None else rcond)
    error, allowed = norm(results[0] - x.inverse), t(svd_size(a), x.condition * x.norm)
    yield Residual("the error of the pseudoinverse", error, allowed, x.is_clear)


@family(linalg.matrix_rank, regimes=SCALED, residuals=_of_rank, seldom=("tol",))
@family(linalg.pinv, refs.pinverse, regimes=SCALED, residuals=_of_pinv)
def _ranked(d: Draw) -> Calls:
    if options := d.options("hermitian"):
        a = symmetric(d, d.pick("kind", *ANY), *batch_of(d), side(d, most=_LARGEST))
    else:
        a = rectangular(d, _LARGEST)
    limits = {"atol": 0.7, "rtol": 0.3, "rcond": 0.3, "tol": 0.7}
    name = d.pick("tolerance", None, *filter(d.takes, limits))
    yield call(a, **options, **{name: limits[name]} if name else {})
    yield from (call(d.of(np.zeros((2, 3)))), call(d(LONG, 3)))
    if d.takes("atol"):
        yield call(
            d.of([np.diag([4, 2, 1])] * 2),
            atol=np.array([0.5, 1.5], np.float32),
            rtol=np.array([0.6, 0], np.float32),
        )


def _of_lstsq(
    t: Tolerance, results: list[Array], a: Array, b: Array, rcond: float | None, driver: str | None
) -> Tests:
    """The error grows with the condition number, and with its square only beside a residual."""
    (x, residuals, rank, values), size = results, svd_size(a)
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        x, b = x[..., None], b[..., None]
    driver = (driver or "gelsy").lower()
    known = _Truncated(t, a, None, 0 if driver == "gels" else rcond)
    wanted, top = known.inverse @ b, largest(known.values)
    gap, is_judged = a @ wanted - b, known.is_clear
    scale = known.condition * (norm(wanted) + known.norm * norm(gap))
    if driver == "gelsy":  # It truncates a pivoted QR factorisation, which has other values.
        is_judged = is_judged & (known.dropped <= t(size, known.condition))
    yield Residual("the error of the solution", norm(x - wanted), t(size, scale), is_judged)
    terms = norm(b) + top * norm(x)
    slope = norm(adjoint(a / np.where(top > 0, top, 1)[..., None, None]) @ (a @ x - b))
    yield Residual("|A^H (A X - B)| / |A|", slope, t(size, terms), known.kept.all(-1))
    if residuals.size:
        error = largest(np.sqrt(residuals) - np.sqrt((abs(gap) ** 2).sum(-2)))
        yield Residual("the error of a residual's root", error, t(size, terms), is_judged)
    if driver != "gels":
        yield _is_rank(rank, known.kept, known.maybe)._replace(
            judged=is_judged | (driver != "gelsy")
        )
    if values.size:
        yield Residual(
            "the error of a singular value", largest(values - known.values), t(size, top)
        )


@family(linalg.lstsq, regimes=(), residuals=_of_lstsq, seldom=("driver",))
def _lstsq(d: Draw) -> Calls:
    options = d.options(driver=("gels", "gelsy", "gelsd", "gelss"))
    kind = d.pick("kind", *(REGULAR if options.get("driver") == "gels" else ANY))
    batch, m, n = batch_of(d), side(d, "m", 1, _LARGEST), side(d, "n", 1, _LARGEST)
    a, k = general(d, kind, *batch, m, n), side(d, "k", 1, _LARGEST)
    consistent = d.of(widened(a) @ widened(d.plain(*batch, n, k)))
    yield call(a, d.pick("b", d.plain(*batch, m, k), d.plain(*batch, m), consistent), **options)
    yield call(d.of(np.diag([4, 2, 1e-6])), d.plain(3, 2), 0.01, driver="gelsd")
    yield call(d.of(np.diag([4, 2, 1e-5])), d.plain(3, 2), rcond=0.01)
    yield from (call(d(m, n), d(m, 2), driver="gelsd") for m, n in ((LONG, 3), (35, 33)))
    yield from (call(d(3, 2), d(2, 2)), call(d(3, 2), d(3), driver="unknown"))


def _of_power(t: Tolerance, results: list[Array], a: Array, n: int) -> Tests:
    """A negative power. Each of its factors has the error of an inverse."""
    is_regular = ~is_nearly_singular(t, a)
    inverse = np.linalg.inv(np.where(is_regular[..., None, None], a, identity(a)))
    scale = -n * norm(a) * norm(inverse) ** (1 - n)
    is_judged = is_regular & (norm(inverse) ** -n < dtypes.finfo(t.dtype).max / 4)
    error = norm(results[0] - np.linalg.matrix_power(inverse, -n))
    yield Residual("the error of the power", error, t(a.shape[-1], scale), is_judged)


@family(linalg.matrix_power, regimes=(), residuals=_of_power, borderline=may_be_singular)
def _matrix_power(d: Draw) -> Calls:
    shape, power = (*batch_of(d), n := side(d, most=35), n), d.pick("power", 3, 0, 1, 2, 6, -1, -3)
    is_inverted = power < 0 and d.dtype in dtypes.INEXACT
    a = general(d, d.pick("kind", "repeated", "random", "zero column"), *shape)
    yield call(a if is_inverted else d.plain(*shape), power)
    yield call(d(2, 3), 2)


def _exponential(a: Array) -> tuple[Array, Array]:
    """By Taylor's series of `a / 2^s`, squared `s` times; and the norm of the last step's terms."""
    halvings = int(np.clip(np.frexp(norm(a).max(initial=0))[1], 1, 1000))
    small, eye = a / 2.0**halvings, identity(a)
    root = total = functools.reduce(lambda x, k: eye + small @ x / k, range(20, 0, -1), eye)
    for _ in range(halvings):
        root, total = total, total @ total
    return total, norm(root) ** 2


def _of_exponential(t: Tolerance, results: list[Array], a: Array, *direction: Array) -> Tests:
    """Its condition number is at least the norm of `a`, and a series for a part of `a` cancels."""
    n, size = a.shape[-1], np.asarray(1.0)
    for x in direction:
        size = np.where(norm(x) > 0, norm(x), 1)[..., None, None]
        a = np.block([[a, x / size], [np.zeros_like(a), a]])
    (whole, terms), info = _exponential(a), dtypes.finfo(t.dtype)
    wanted = whole[..., :n, a.shape[-1] - n :]
    stored = float(info.eps) * norm(wanted) + n * float(info.smallest_subnormal)
    allowed = (
        t(math.sqrt(n), np.maximum(norm(a), 1) * np.exp(np.minimum(norm(a), 2)) * terms) + stored
    )
    error = norm(results[0] / size - wanted)
    yield Residual("the error of the exponential", error, allowed, terms < float(info.max) / 4)


@family(linalg.matrix_exp, regimes=(), residuals=_of_exponential)
@family(prims.matrix_exp, regimes=(), residuals=lambda t, x, given: _of_exponential(t, x, *given))
def _matrix_exp(d: Draw) -> Calls:
    shape = (*d.pick("batch", (), (2,), (0,)), n := side(d, most=_LARGEST), n)
    a = widened(d.plain(*shape)) / math.sqrt(max(n, 1))
    # Series fail on those of a large norm: one cancels, and the other turns many times.
    hard = (a - 20 * np.eye(n), 12 * (a - adjoint(a)), np.triu(a, 1))
    direction = [d.plain(*shape)] * d.pick("direction", 0, int(d.serves(prims.matrix_exp)))
    yield call(d.of(d.pick("kind", a, a / 1000, 2 * a, *hard)), *direction)
    yield from (call(d.of(np.zeros((2, 2)))), call(d(2, 3, 2, 2)), call(d(2, 3)))


@family(linalg.multi_dot, regimes=MULTIPLIED[:2])
def _multi_dot(d: Draw) -> Calls:
    sizes = [d.size("m"), d.size("k"), *d.pick("inner", [3], [], [2, 5]), d.size("n")]
    shapes: list[Sequence[int]] = list(itertools.pairwise(sizes))
    shapes[0] = shapes[0][d.pick("first", 0, 1) :]
    shapes[-1] = shapes[-1][: d.pick("last", 2, 1)]
    yield call([d(*shapes[0]), *(d.plain(*shape) for shape in shapes[1:])])
    yield from (call([d(2, 3)]), call([d(2, 3), d(2, 3)]), call([d(2, 3), d(3), d(3, 2)]))


@family(linalg.vander, regimes=regimes("ties zero nan"))
def _vander(d: Draw) -> Calls:
    yield call(d(*d.shape(1, 2, 3)), N=d.count("N", 2, 12, usual=4))
    yield from (call(d(4)), call(d(3), N=1))
