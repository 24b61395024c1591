"""Entries of sorting, searching and counting."""

import numpy as np

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.reductions import corners_along
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.families import LONG
from decomp.oracle.inputs.regimes import ORDERED, regimes
from prims import dtypes
from prims.core import Array


@family(refs.sort, refs.argsort, regimes=ORDERED)
def _sort(d: Draw) -> Calls:
    shape, dim = d.along()
    yield call(d(*shape), dim=dim, **d.options("descending", "stable"))
    yield from corners_along(d)
    yield from (call(d(3, 40)), call(d(3, 40), 1, True))


@family(refs.msort, regimes=ORDERED)
def _msort(d: Draw) -> Calls:
    yield call(d(*d.shape()))


@family(refs.topk, refs.kthvalue, regimes=ORDERED, seldom=("sorted",))
def _kth(d: Draw) -> Calls:
    """With `sorted=False` any order is right, so it is passed only where there is one order."""
    k = d.size("k", least=int(d.serves(refs.kthvalue)))
    length = d.pick("k is", max(k + 3, d.size("length")), k)
    shape, dim = d.along(*[1] * (k > LONG), length=length)
    options = d.options("largest", "keepdim", sorted=[k > 1])
    yield call(d(*shape), k, dim=dim, **options)
    yield from corners_along(d, 1)
    yield from (call(d(4, 7), k) for k in (3, 0, 8, -1))


@family(refs.unique, refs.unique_consecutive, regimes=regimes("ties constant large infinite"))
def _unique(d: Draw) -> Calls:
    shape, dim = d.along(1, 2, 3, least=1)
    x = np.take(d(*shape), np.sort(d.index(shape[dim], shape[dim]))[::-1], dim)
    options = d.options("return_inverse", "return_counts", sorted=[True])
    yield call(x, **options, **d.pick("form", {}, {"dim": dim}) if x.size else {})
    yield from (call(d(*shape), return_inverse=True, return_counts=True) for shape in ((), (0,)))


def _ascending(x: Array) -> Array:
    """`x` sorted along its last dim, with 0 for NaN, which has no place in a search."""
    wide = x.astype(np.complex128).real
    order = np.argsort(x if x.dtype in dtypes.INTEGRAL else np.nan_to_num(wide, nan=0), -1)
    return np.take_along_axis(np.where(np.isnan(wide), x.dtype.type(0), x), order, -1)


def _sought(d: Draw, among: Array, *shape: int) -> Array:
    """Values of which about half are `among` those, the last one included."""
    if not among.size:
        return d(*shape)
    chosen = d.rng.choice([*among.flat[-2:], *d.rng.choice(among.ravel(), 4)], shape)
    return np.where(d.mask(*shape), d(*shape), d.of(chosen))


@family(refs.searchsorted, regimes=ORDERED)
def _searchsorted(d: Draw) -> Calls:
    count, shape = d.size("boundaries"), d.shape(2, 1, 3)
    edges = _ascending(d(*d.pick("batched", (), shape[:-1]), count))
    options = (d.options("right") or d.options(side=("right", "left"))) | d.options("out_int32")
    if d.has("sorter") and edges.size:
        options["sorter"] = d.distinct(count, *edges.shape)
        edges = np.take_along_axis(edges, np.argsort(options["sorter"]), -1)
    yield call(edges, _sought(d, edges, *shape), **options)
    yield from (call(edges, x) for x in (d.number(1), d()))
    yield from (call(edges, d(3), side="left", right=True), call(_ascending(d(2, 6)), d(3, 5)))


@family(refs.bucketize, regimes=ORDERED)
def _bucketize(d: Draw) -> Calls:
    edges = _ascending(d(d.size("boundaries")))
    yield call(_sought(d, edges, *d.shape()), edges, **d.options("right", "out_int32"))
    yield from (call(d.number(1), edges), call(d(3), _ascending(d(2, 2))))


@family(refs.isin, regimes=ORDERED)
def _isin(d: Draw) -> Calls:
    among = d(d.size("tests"))
    yield call(_sought(d, among, *d.shape(2, 1, 3, 0)), among, **d.options("invert"))
    yield from (call(d(5), d.number(1)), call(d.number(1), d(5)))
    yield call(d.of([1, 0]), d.of([1]), assume_unique=True)


@family(refs.bincount, regimes=())
def _bincount(d: Draw) -> Calls:
    count, bins = d.size("length"), d.size("bins", least=1)
    options = d.options(minlength=[bins + 3])
    if d.dtype in dtypes.INTEGER:
        bins = min(bins, int(dtypes.limits(d.dtype)[1]))
        yield call(d.of(d.index(bins, count)), **options)
    else:
        yield call(d.index(bins, count), d(count), **options)
    yield from (call(d.of([1, -1])), call(d.of([[1, 2]])), call(d.index(3, 4), minlength=-1))
