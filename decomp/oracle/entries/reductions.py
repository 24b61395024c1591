"""Entries of reductions, scans and softmax."""

import itertools
import math

import numpy as np

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.matrix_functions import spectral_norm
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw, resized
from decomp.oracle.inputs.families import LONG
from decomp.oracle.inputs.regimes import NORMALISED, ORDERED, SUMMED, Regime, regimes
from prims import dtypes
from prims.core import Array
from prims.signatures import Arguments
from refs import Tensor
from refs.nn import functional as F

EXPONENTIAL = regimes("spread offset negative masked ties large constant nan infinite")
FACTORS = regimes("ties negative constant zero nan infinite")
ORDERS = (2, 1, 0, math.inf, -math.inf, 3, 0.5, -1)


def _lanes(d: Draw, length: int) -> list[Array]:
    """Rows in which special values fill whole blocks or stand at the ends, as they seldom do."""
    if d.dtype not in dtypes.FLOATING:
        return []
    fills = itertools.product((np.nan, np.inf, -np.inf, 0), (np.s_[:], np.s_[:-2], np.s_[2:]))
    ends = [(np.nan, 1), (1, np.nan), (np.inf, -np.inf), (0, np.inf), (np.inf, np.nan)]
    x = d(12 + len(ends), length)
    for row, (value, block) in zip(x, fills, strict=False):
        row[block] = value
    x[12:, [0, -1]] = ends
    return [x]


def corners_along(d: Draw, *leading: object) -> Calls:
    """`op(x, *leading, dim=dim)` on a scalar, on five dims, and on lanes of special values."""
    yield from (call(d(), *leading, dim=dim) for dim in (0, -1, 1))
    yield call(d(2, 2, 2, 3, 2), *leading, dim=3)
    yield from (call(x, *leading, dim=1) for x in _lanes(d, 70))


def _in_a_dtype(d: Draw) -> Arguments:
    return d.options(dtype=(d.wider, d.dtype))


def _reduction(d: Draw, forms: str, *leading: object, **options: object) -> Calls:
    """The op takes one dim, and whichever `forms` names: "several", "None", "()" or "absent"."""
    shape, dim = d.along()
    rank, form = len(shape), d.pick("form", "one", *forms.split())
    several = list(dict.fromkeys([dim % rank, (dim + 2) % rank, *[1] * (rank > 3)]))
    several[-1] -= rank
    dims = {"one": dim, "several": several if rank % 2 else tuple(several), "None": None, "()": ()}
    if form != "absent":
        options |= {"dim": dims[form], **d.options("keepdim")}
    yield call(d(*shape), *leading, **options)
    yield from corners_along(d, *leading)
    if "several" in forms:
        yield from (call(d(2, 3, 4), *leading, dims) for dims in ((0, 0), (1, -2), (0, 3)))
    if "absent" in forms:
        yield from (call(d(*shape)) for shape in ((), (0,), (2, 0, 3), (LONG,)))
        yield from (call(d.under(regime, 100)) for regime in regimes("offset large"))


@family(refs.sum, refs.nansum, refs.mean, refs.nanmean, regimes=SUMMED)
def _total(d: Draw) -> Calls:
    return _reduction(d, "absent several None ()", **_in_a_dtype(d))


def factors(d: Draw, x: Array) -> Array:
    """Long products stay near 1: whether they leave the range on the way depends on the order."""
    if x.size <= 20 or x.dtype not in dtypes.INEXACT:
        return x
    with np.errstate(invalid="ignore"):
        kept = (x == 0) | ~np.isfinite(x.astype(complex))
    logs = d.rng.uniform(-1, 1, x.shape) * min(0.2, 2 / math.sqrt(x.size))
    return np.where(kept, x, d.of(d.rng.choice([-1, 1], x.shape) * np.exp(logs)))


@family(refs.prod, regimes=FACTORS)
def _product(d: Draw) -> Calls:
    yield from (x.map(lambda x: factors(d, x)) for x in _reduction(d, "absent", **_in_a_dtype(d)))
    if d.dtype in (dtypes.float16, *dtypes.INTEGER):
        yield call(d.of([100, 100, 100, 100, 0.0001 if d.dtype == dtypes.float16 else 100]))


@family(refs.amax, refs.amin, regimes=ORDERED)
def _extremum(d: Draw) -> Calls:
    return _reduction(d, "absent several ()")


@family(refs.all, refs.any, regimes=regimes("ties constant zero small nan special"))
def _logical(d: Draw) -> Calls:
    def decided_by_the_last(x: Array) -> Array:
        is_last = np.arange(x.size).reshape(x.shape) == x.size - 1
        return d.of(is_last if d.serves(refs.any) else ~is_last)

    is_late = d.plan.regime is Regime.LATE
    calls = _reduction(d, "absent several ()")
    return (x.map(decided_by_the_last) if is_late else x for x in calls)


@family(refs.count_nonzero, regimes=regimes("ties constant zero nan special"))
def _count(d: Draw) -> Calls:
    return _reduction(d, "absent several None")


@family(refs.argmax, refs.argmin, refs.aminmax, regimes=ORDERED)
def _position(d: Draw) -> Calls:
    return _reduction(d, "absent None")


@family(refs.max, refs.min, refs.median, refs.nanmedian, regimes=ORDERED)
def _value_and_position(d: Draw) -> Calls:
    yield from _reduction(d, "absent")
    if d.takes("other"):
        yield from (call(d(3, 1), d(4)), call(d(3, 4), other=d(4)))


@family(refs.var, refs.std, refs.var_mean, refs.std_mean, regimes=(*NORMALISED, Regime.INFINITE))
def _spread(d: Draw) -> Calls:
    option = d.options(correction=(0, 2, 0.5)) or d.options(unbiased=[False])
    yield from _reduction(d, "absent several None", **option)
    yield from (call(d(3, 4), 1, correction=correction) for correction in (1, -1, 4, 7))
    yield from (call(d(3, 4), 0, True, True), call(d(3, 4), correction=0, keepdim=True))


@family(refs.logsumexp, regimes=EXPONENTIAL, shifts=True)
def _logsumexp(d: Draw) -> Calls:
    return _reduction(d, "several")


@family(
    refs.linalg.vector_norm,
    refs.norm,
    regimes=(*NORMALISED, *regimes("infinite ties huge minute")),
    residuals=spectral_norm,
)
def _norm(d: Draw) -> Calls:
    dtype = d.options(dtype=[d.wider]) if d.dtype in dtypes.INEXACT else {}
    yield from _reduction(d, "absent several", d.pick("order", *ORDERS), **dtype)
    yield from (call(x, order, 1) for order in ORDERS for x in _lanes(d, 4))
    yield call(d(3, 4), keepdim=True)
    yield from [call(d(3, 4), "nuc"), call(d(3, 2, 4), "nuc", (2, 0))] * d.serves(refs.norm)


@family(
    refs.softmax,
    F.softmax,
    refs.log_softmax,
    F.log_softmax,
    F.softmin,
    regimes=EXPONENTIAL,
    shifts=True,
)
def _softmax(d: Draw) -> Calls:
    yield from _scan(d)
    if d.dtype in dtypes.FLOATING:
        top = dtypes.limits(d.dtype)[1]
        yield call(d.of([[top, top, top / 2], [-top, -top, -top / 2], [-top, 0, 1]]), 1)
        yield call(d.of(np.where(np.arange(LONG) < LONG - 2, -np.inf, 1)), 0)


@family(refs.cumsum, regimes=SUMMED)
@family(refs.cummax, refs.cummin, regimes=ORDERED)
@family(refs.logcumsumexp, regimes=EXPONENTIAL)
def _scan(d: Draw) -> Calls:
    shape, dim = d.along()
    yield call(d(*shape), dim=dim, **_in_a_dtype(d))
    yield from corners_along(d)


@family(refs.cumprod, regimes=FACTORS)
def _cumprod(d: Draw) -> Calls:
    return (x.map(lambda x: factors(d, x)) for x in _scan(d))


@family(refs.diff, regimes=SUMMED)
def _diff(d: Draw) -> Calls:
    shape, dim = d.along()
    ends = d.optional(prepend=d(*resized(shape, dim, 1)), append=d(*resized(shape, dim, 2)))
    yield call(d(*shape), dim=dim, **d.options(n=(2, 0, 6)), **ends)
    yield from (call(d(7)), call(d()), call(d(3), -1), call(d(3, 5), prepend=d(2, 1)))


@family(refs.dist, regimes=NORMALISED)
def _dist(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, 0, least=1)
    yield call(d(*shape), d(*d.broadcasting("other", shape)), **d.options(p=ORDERS[1:]))
    yield from (call(d(*a), d(*b)) for a, b in (((3, 1), (4,)), ((0,), (0,)), ((2,), (3,))))


@family(refs.renorm, regimes=NORMALISED)
def _renorm(d: Draw) -> Calls:
    shape, dim = d.along(2, 3, 4)
    yield call(d(*shape), d.pick("p", 2, 1, 3), dim, d.pick("maxnorm", 1.0, 100.0, 0.0))
    yield from (call(d(4), 2, 0, 1.0), call(d(3, 2), 0, 0, 1.0), call(d(3, 2), 2, 0, -1.0))


@family(refs.trace, regimes=SUMMED)
def _trace(d: Draw) -> Calls:
    n = d.size("diagonal", most=521)
    yield call(d(*d.pick("shape", (n, n), (n, n + 3), (n + 3, n))))
    yield from (call(d(3)), call(d(2, 2, 2)))


@family(Tensor.sum_to_size, regimes=SUMMED)
def _sum_to_size(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3, 4)
    yield call(d(*shape), d.pick("size", (*shape[:-1], 1), shape[1:], (1, *shape[1:]), (), shape))
    yield from (call(d(2, 3, 4), (2,)), call(d(2, 3), (1, 2, 3)), call(d(2, 3), size=(3,)))
