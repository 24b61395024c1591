"""Entries of reductions, scans, softmax, sorting and searching."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

import refs
from decomp.oracle.calls import Call, call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import NORMALISED, ORDERED, SUMMED, Calls, Draw, Regime, regimes
from prims import dtypes
from prims.core import Array
from refs import Tensor
from refs.nn import functional as F

#: Around the widths of vectors and tiles, and past where half precision stops counting.
LENGTHS = (1, 8, 31, 32, 33, 129, 257, 1025)
LONG = 4099
EXPONENTIAL = regimes("spread offset negative masked ties large constant nan infinite")


def _lanes(d: Draw, length: int) -> Iterator[Array]:
    """Rows in which special values fill whole blocks or stand at the ends, as chance seldom has it.

    It yields one matrix, to the ordinary calls of a floating dtype, and else nothing.
    """
    if d.regime is Regime.ORDINARY and d.dtype in dtypes.FLOATING:
        fills = itertools.product((np.nan, np.inf, -np.inf, 0), (np.s_[:], np.s_[:-2], np.s_[2:]))
        ends = [(np.nan, 1), (1, np.nan), (np.inf, -np.inf), (0, np.inf), (np.inf, np.nan)]
        x = d(12 + len(ends), length)
        for row, (value, block) in zip(x, fills, strict=False):
            row[block] = value
        x[12:, [0, -1]] = ends
        yield x


def _rows(d: Draw, long: int = LONG) -> Iterator[tuple[Array, int]]:
    """Data and a dim along it. Those that come first are tried in every regime."""
    yield from ((d(6, 5), 1), (d(3, 70), -1), (d(2, 9), 0), (d(long), 0), (d(3), 0))
    yield from ((d(2, 3, 4), dim) for dim in (0, 1, -1, -2, -3, 3, -4))
    yield from ((d(2, n), 1) for n in LENGTHS if n < long)
    yield from ((x, 1) for x in _lanes(d, min(long, 70)))
    yield from ((d(33, 3), 0), (d(3, 3, 3), 1), (d(2, 1, 3), 1), (d(2, 2, 2, 3, 2), 3))
    yield from ((d(), 0), (d(), -1), (d(), 1), (d(0), 0), (d(2, 0), 1), (d(2, 0), 0), (d(0, 3), 1))


def along_a_dim(d: Draw, *leading: int, long: int = LONG) -> Calls:
    """`op(x, *leading, dim)`, with the dim by position and by keyword."""
    for index, (x, dim) in enumerate(_rows(d, long)):
        yield call(x, *leading, dim=dim) if index % 2 else call(x, *leading, dim)


def _over_one_dim(d: Draw, *leading: int, long: int = LONG) -> Calls:
    yield from along_a_dim(d, *leading, long=long)
    for shape, dim in (((3, 4), 0), ((2, 3, 4), -2), ((5,), 0), ((), 0), ((0, 3), 1), ((0, 3), 0)):
        yield call(d(*shape), *leading, dim, keepdim=True)
    yield call(d(3, 4), *leading, 1, True)
    yield call(d(3, 4), *leading, dim=0, keepdim=False)


def _over_several_dims(d: Draw) -> Calls:
    for dims in ((0, 2), [2, 0], (-1, -2), (1,), (0, 1, 2), (0, 0), (1, -2), (0, 3)):
        yield call(d(2, 3, 4), dims)
    for dims in ((2, 0), (-1, 1), [0, 1, 2]):
        yield call(d(3, 3, 3), dim=dims, keepdim=True)


def _over_everything(d: Draw, long: int = LONG) -> Calls:
    for shape in ((3, 4), (100,), (long,), (), (1,), (0,), (2, 0, 3)):
        yield call(d(*shape))


def _without_a_dim(d: Draw) -> Calls:
    for shape in ((3, 4), (), (0, 2)):
        yield call(d(*shape), dim=None)
        yield call(d(*shape), dim=None, keepdim=True)


def _in_another_dtype(d: Draw) -> Calls:
    if d.regime in (Regime.ORDINARY, Regime.LARGE, Regime.OFFSET):
        yield call(d(3, 40), 1, dtype=d.wider)
        yield call(d(3, 40), 1, dtype=d.dtype)


def _mingled(*groups: Calls) -> Calls:
    """The calls of each group in turn, so that the first of every group come early."""
    return (x for row in itertools.zip_longest(*groups) for x in row if x is not None)


@family(refs.sum, refs.nansum, refs.mean, refs.nanmean, regimes=SUMMED)
def _total(d: Draw) -> Calls:
    yield from _mingled(_over_one_dim(d), _over_everything(d))
    yield from _over_several_dims(d)
    yield from _without_a_dim(d)
    yield from _in_another_dtype(d)
    yield call(d(3, 4), dim=())
    yield call(d(3, 4), dim=[], keepdim=True)
    yield call(d(LONG, 2), 0)


def _factors(d: Draw, calls: Calls) -> Calls:
    """Long products stay near 1: whether they leave the range on the way depends on the order."""

    def tamed(x: Array) -> Array:
        if x.size <= 20 or x.dtype not in dtypes.INEXACT:
            return x
        with np.errstate(invalid="ignore"):
            kept = (x == 0) | ~np.isfinite(x.astype(complex))
        return np.where(
            kept, x, d.of(d.rng.choice([-1, 1], x.shape) * d.rng.uniform(0.8, 1.2, x.shape))
        )

    return (each.map(tamed) for each in calls)


@family(refs.prod, regimes=regimes("ties negative constant zero nan infinite"))
def _product(d: Draw) -> Calls:
    yield from _factors(d, _mingled(_over_one_dim(d, long=130), _over_everything(d, 130)))
    yield from _factors(d, _in_another_dtype(d))
    if d.dtype in (dtypes.float16, *dtypes.INTEGER):
        yield call(d.of([100, 100, 100, 100, 0.0001 if d.dtype == dtypes.float16 else 100]))


@family(refs.amax, refs.amin, regimes=ORDERED)
def _extremum(d: Draw) -> Calls:
    yield from _mingled(_over_one_dim(d), _over_everything(d))
    yield from _over_several_dims(d)
    yield call(d(3, 4), dim=(), keepdim=True)


@family(refs.all, refs.any, regimes=regimes("ties constant zero small nan special"))
def _logical(d: Draw) -> Calls:
    yield from _mingled(_over_one_dim(d), _over_everything(d))
    yield from _over_several_dims(d)
    yield call(d(3, 4), dim=())


@family(refs.count_nonzero, regimes=regimes("ties constant zero nan special"))
def _count(d: Draw) -> Calls:
    yield from _mingled(along_a_dim(d), _over_everything(d))
    yield from (call(d(2, 3, 4), dims) for dims in ((0, 2), (-1, 1), (0, 0), None))


@family(refs.argmax, refs.argmin, regimes=ORDERED)
def _position(d: Draw) -> Calls:
    yield from _mingled(_over_one_dim(d), _over_everything(d))
    yield from _without_a_dim(d)
    if d.regime is Regime.ORDINARY and d.dtype != dtypes.bool_:
        # The answer is a position that neither half precision nor 16 bits can hold.
        last = np.arange(70_002) == 70_001
        yield call(d.of(last if d.serves(refs.argmax) else ~last))


@family(refs.max, refs.min, refs.median, regimes=ORDERED)
def _value_and_position(d: Draw) -> Calls:
    yield from _mingled(_over_one_dim(d), _over_everything(d))
    if d.serves(refs.max, refs.min):
        yield call(d(3, 1), d(4))


@family(refs.aminmax, regimes=ORDERED)
def _both_extremes(d: Draw) -> Calls:
    for index, (x, dim) in enumerate(_rows(d)):
        yield call(x, dim=dim, keepdim=index % 3 == 2)
    yield from _over_everything(d)
    yield call(d(3, 4), keepdim=True)


@family(refs.var, refs.std, refs.var_mean, refs.std_mean, regimes=(*NORMALISED, Regime.INFINITE))
def _spread(d: Draw) -> Calls:
    yield from _mingled(along_a_dim(d), _over_everything(d))
    yield from _over_several_dims(d)
    yield from _without_a_dim(d)
    for correction in (0, 1, 2, 0.5, -1, 4, 7):
        yield call(d(3, 4), 1, correction=correction)
    for unbiased in (False, True):
        yield call(d(3, 4), unbiased=unbiased)
        yield call(d(3, 4), 0, unbiased, True)
    yield call(d(1), correction=0)
    yield call(d(3, 4), correction=0, keepdim=True)


@family(refs.logsumexp, regimes=EXPONENTIAL)
def _logsumexp(d: Draw) -> Calls:
    yield from _over_one_dim(d)
    yield from _over_several_dims(d)


@family(refs.softmax, F.softmax, refs.log_softmax, F.log_softmax, F.softmin, regimes=EXPONENTIAL)
def _softmax(d: Draw) -> Calls:
    yield from along_a_dim(d)
    yield from _in_another_dtype(d)
    if d.dtype in dtypes.FLOATING:
        top = dtypes.limits(d.dtype)[1]
        yield call(d.of([[top, top, top / 2], [-top, -top, -top / 2], [-top, 0, 1]]), 1)
        yield call(d.of(np.where(np.arange(LONG) < LONG - 2, -np.inf, 1)), 0)


@family(refs.cumsum, regimes=SUMMED)
@family(refs.cummax, refs.cummin, regimes=ORDERED)
@family(refs.logcumsumexp, regimes=EXPONENTIAL)
def _scan(d: Draw) -> Calls:
    yield from along_a_dim(d, long=66 if d.serves(refs.logcumsumexp) else LONG)
    if d.takes("dtype"):
        yield from _in_another_dtype(d)


@family(refs.cumprod, regimes=regimes("ties negative constant zero nan infinite"))
def _cumprod(d: Draw) -> Calls:
    yield from _factors(d, along_a_dim(d, long=130))
    yield from _factors(d, _in_another_dtype(d))


@family(refs.diff, regimes=SUMMED)
def _diff(d: Draw) -> Calls:
    yield from (call(d(3, 5), n, dim) for n in (1, 2, 0, 6, -1) for dim in (-1, 0))
    yield call(d(7))
    yield call(d())
    yield call(d(3, 5), prepend=d(3, 1), append=d(3, 2))
    yield call(d(3, 5), n=2, dim=0, append=d(2, 5))
    yield call(d(3, 5), prepend=d(2, 1))


_ORDERS = (2, 1, 0, math.inf, -math.inf, 3, 0.5, -1)


@family(
    refs.linalg.vector_norm, refs.norm, regimes=(*NORMALISED, *regimes("infinite ties huge minute"))
)
def _norm(d: Draw) -> Calls:
    yield from _mingled(along_a_dim(d, 2), _over_everything(d))
    for order in _ORDERS:
        yield call(d(3, 5), order, 1)
        yield call(d(2, 3, 4), order, dim=(0, 2), keepdim=True)
        yield call(d(6), order)
        yield call(d(2, 0), order, 1)
        yield call(d(3, 1), order, 1)
        yield from (call(x, order, 1) for x in _lanes(d, 4))
    yield call(d(3, 4), keepdim=True)
    yield call(d(3, 4), dim=(0, 0))


@family(refs.dist, regimes=NORMALISED)
def _dist(d: Draw) -> Calls:
    yield from (call(d(3, 4), d(3, 4), p) for p in _ORDERS)
    yield from (
        call(d(*a), d(*b)) for a, b in (((3, 1), (4,)), ((), ()), ((0,), (0,)), ((2,), (3,)))
    )


@family(refs.renorm, regimes=NORMALISED)
def _renorm(d: Draw) -> Calls:
    for p, dim, maxnorm in itertools.product((2, 1, 3, 0), (0, -1), (1.0, 100.0, 0.0, -1.0)):
        yield call(d(3, 2, 4), p, dim, maxnorm)
    yield call(d(4), 2, 0, 1.0)


@family(refs.trace, regimes=SUMMED)
def _trace(d: Draw) -> Calls:
    yield from (
        call(d(*shape)) for shape in ((4, 4), (40, 40), (2, 5), (5, 2), (0, 3), (3,), (2, 2, 2))
    )


@family(Tensor.sum_to_size, regimes=SUMMED)
def _sum_to_size(d: Draw) -> Calls:
    for size in ((3, 1), (1, 1, 4), (4,), (), (2, 3, 4), (2,), (1, 2, 3, 4)):
        yield call(d(2, 3, 4), size)


@family(refs.sort, refs.argsort, regimes=ORDERED)
def _sort(d: Draw) -> Calls:
    for index, (x, dim) in enumerate(_rows(d)):
        yield call(x, dim=dim, descending=index % 2 == 1, stable=True)
        yield call(x, dim, index % 2 == 0)
    yield call(d(3, 40))


@family(refs.msort, regimes=ORDERED)
def _msort(d: Draw) -> Calls:
    yield from (call(d(*shape)) for shape in ((5, 3), (40,), (), (0, 2)))


@family(refs.topk, regimes=ORDERED)
def _topk(d: Draw) -> Calls:
    for k, largest in itertools.product((3, 7, 1, 0, 8, -1), (True, False)):
        yield call(d(4, 7), k, largest=largest)
        yield call(d(7, 2), k, 0, largest)
    yield from along_a_dim(d, 1)
    yield call(d(2, 300), 40)


@family(refs.kthvalue, regimes=ORDERED)
def _kthvalue(d: Draw) -> Calls:
    yield from (call(d(4, 7), k) for k in (3, 7, 1, 0, 8))
    yield from _over_one_dim(d, 2)
    yield call(d(), 1)


@family(refs.unique, refs.unique_consecutive, regimes=regimes("ties constant large infinite"))
def _unique(d: Draw) -> Calls:
    for inverse, counts in itertools.product((True, False), repeat=2):
        for shape in ((20,), (3, 4), (), (0,)):
            yield call(d(*shape), return_inverse=inverse, return_counts=counts)
    for dim in (0, -1, 2):
        rows = np.take(d(3, 3), d.index(3, 6), dim % 2)
        yield call(rows, return_inverse=True, return_counts=True, dim=dim)


def _ascending(x: Array) -> Array:
    """`x` sorted along its last dim, with 0 for NaN, which has no place in a search."""
    wide = x.astype(np.complex128).real
    order = np.argsort(x if x.dtype in dtypes.INTEGRAL else np.nan_to_num(wide, nan=0), -1)
    return np.take_along_axis(np.where(np.isnan(wide), x.dtype.type(0), x), order, -1)


@family(refs.searchsorted, regimes=ORDERED)
def _searchsorted(d: Draw) -> Calls:
    options: list[dict[str, object]] = [{}, {"right": True}, {"side": "right"}, {"side": "left"}]
    options += [{"out_int32": True}, {"side": "left", "right": True}, {"side": "middle"}]
    for option in options:
        yield call(_ascending(d(9)), d(3, 4), **option)
        yield call(_ascending(d(2, 6)), d(2, 5), **option)
    edges, order = _ascending(d(7)), d.distinct(7, 7)
    yield call(edges[np.argsort(order)], d(5), sorter=order)
    yield from (call(edges, x) for x in (edges.copy(), d.number(1), d(), d(0)))
    yield call(d(0), d(3))
    yield call(_ascending(d(2, 6)), d(3, 5))


@family(refs.bucketize, regimes=ORDERED)
def _bucketize(d: Draw) -> Calls:
    for right, count in itertools.product((False, True), (7, 40, 1, 0)):
        edges = _ascending(d(count))
        yield call(np.concatenate([d(9), edges]), edges, right=right)
    yield call(d(2, 3), _ascending(d(4)), out_int32=True)
    yield call(d.number(1), _ascending(d(4)))
    yield call(d(3), _ascending(d(2, 2)))


@family(refs.isin, regimes=ORDERED)
def _isin(d: Draw) -> Calls:
    for count, invert in itertools.product((3, 60, 0), (False, True)):
        x = d(4, 5)
        yield call(x, np.concatenate([d(count), x[0, :count]]), invert=invert)
    yield call(d(5), d.number(1))
    yield call(d.number(1), d(5))


@family(refs.bincount, regimes=())
def _bincount(d: Draw) -> Calls:
    integers = d.dtype in dtypes.INTEGER
    for count, minlength in itertools.product((20, 600, 1, 0), (0, 9, -1)):
        x = d.index(5, count)
        yield call(d.of(x), minlength=minlength) if integers else call(x, d(count), minlength)
    yield Call((d.of([1, -1]),), {})
    yield call(d.of([[1, 2]]))
