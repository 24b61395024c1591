"""Entries of the ops that read and write by position or by mask.

Where a write may name one place twice and PyTorch does not say which wins, none does.
"""

import math

import numpy as np

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.reductions import factors
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw, resized
from decomp.oracle.inputs.regimes import SUMMED, regimes
from prims.core import Array, Shape
from prims.signatures import Arguments
from refs.nn import functional as F

_COMBINED = regimes("ties negative constant zero nan")


def _at(*positions: int) -> Array:
    return np.array(positions, np.int64)


def _written_by(d: Draw, how: object) -> tuple[Shape, int, int]:
    """A shape, a dim, and a number of positions along it, as many as suit `how` they combine."""
    shape, dim = d.along(least=1)
    count = d.size("positions")
    # The exact value of a product takes a pass for each factor.
    least = {"set": count, "prod": count // 4}.get(str(how), 0)
    return resized(shape, dim, max(shape[dim], least)), dim, count


def indexed(d: Draw, how: object = None) -> tuple[Shape, int, Array]:
    """A shape, a dim, and positions along it that differ from lane to lane."""
    shape, dim, count = _written_by(d, how)
    size, lanes = shape[dim], resized(shape, dim, count)
    return shape, dim, d.distinct(size, *lanes, dim=dim) if how == "set" else d.index(size, *lanes)


def _listed(d: Draw, how: object = None) -> tuple[Shape, int, Array]:
    """A shape, a dim, and one list of positions along it."""
    shape, dim, count = _written_by(d, how)
    return shape, dim, (d.distinct if how == "set" else d.index)(shape[dim], count)


def _narrower(d: Draw, index: Array, dim: int) -> Array:
    """An index need not span the other dims."""
    cut = tuple(slice(None if axis == dim % index.ndim else -1) for axis in range(index.ndim))
    return d.pick("index", index, index[cut].copy())


@family(refs.gather, seldom=("sparse_grad",))
def _gather(d: Draw) -> Calls:
    shape, dim, index = indexed(d)
    yield call(d(*shape), dim, _narrower(d, index, dim))
    yield from (call(d(), 0, d.index(1)), call(d(3), 0, _at(1), sparse_grad=False))
    yield from (call(d(3), 0, _at(i)) for i in (3, -1))
    yield from (call(d(2, 3), 1, d.index(3, *shape)) for shape in ((4, 3), (2,)))


@family(refs.take_along_dim)
def _take_along_dim(d: Draw) -> Calls:
    shape, dim, index = indexed(d)
    yield call(d(*shape), index, dim=dim)
    yield from (call(d(3, 4), d.index(4, 1, 6), 1), call(d(1, 4), d.index(4, 3, 2), -1))
    yield from (call(d(3, 4), d.index(12, 2, 3)), call(d(3, 4), d.index(4, 3), 1))


@family(refs.take)
def _take(d: Draw) -> Calls:
    x = d(*d.shape(2, 1, 3, 0, least=1))
    count = d.size("positions")
    yield call(x, d.index(x.size, *d.pick("index", (count,), (2, count), ()), low=-x.size))
    yield from (call(d(3, 4), _at(i)) for i in (12, -13))


@family(refs.index_select)
def _index_select(d: Draw) -> Calls:
    shape, dim, index = _listed(d)
    yield call(d(*shape), dim, index)
    yield from (call(d(), 0, _at(0)), call(d(3, 2), 0, d.index(3)))
    yield from (call(d(3), 0, index) for index in (_at(3), _at(-1), d.index(3, 2, 2)))


@family(refs.scatter, seldom=("reduce", "value"))
@family(refs.scatter_add, regimes=SUMMED)
@family(refs.scatter_reduce, regimes=_COMBINED)
def _scatter(d: Draw) -> Calls:
    overwrites = d.serves(refs.scatter)
    how = (
        [d.pick("reduce", "sum", "amax", "mean", "prod", "amin")] if d.takes("include_self") else []
    )
    shape, dim, index = indexed(d, *["set"] if overwrites else how)
    x, source, index = d(*shape), d(*index.shape), _narrower(d, index, dim)
    source = factors(d, source) if how == ["prod"] else source
    written = d.pick("source", source, d.number(2.5)) if overwrites else source
    yield call(x, dim, index, written, *how, **d.options("include_self"))
    yield call(d(), 0, d.index(1), d(), *how)
    yield from (call(d(3), 0, index, d(1), *how) for index in (_at(3), _at(-1), _at(0, 1)))
    yield call(d(3), 0, _at(0), d(1), reduce="median")
    if overwrites:
        yield call(x, dim, index, value=d.number(2))
        yield from (call(x, dim, index, d.number(2), reduce=how) for how in ("add", "multiply"))


@family(refs.index_copy, refs.index_fill)
@family(refs.index_add, regimes=SUMMED)
@family(refs.index_reduce, regimes=_COMBINED)
def _index_write(d: Draw) -> Calls:
    how = [d.pick("reduce", "mean", "amax", "prod", "amin")] if d.takes("reduce") else []
    shape, dim, index = _listed(d, *["set"] if d.serves(refs.index_copy, refs.index_fill) else how)
    source = d(*resized(shape, dim, len(index)))
    source = factors(d, source) if how == ["prod"] else source
    fills = d.serves(refs.index_fill)
    written = d.pick("value", d.number(2.5), d()) if fills else source
    options = d.options("include_self", alpha=[*map(d.number, (2, -0.5))])
    yield call(d(*shape), dim, index, written, *how, **options)
    yield from (call(d(3), 0, _at(i), written if fills else d(1), *how) for i in (3, -1))
    yield from [call(d(3), 0, _at(2, 0, 2), written)] * fills
    yield call(d(3, 2), 0, _at(0, 1), d(3, 2), *how)
    yield from (call(d(3), 0, _at(0), d(1), "sum") for _ in how)


@family(refs.put, regimes=regimes("large nan"))
def _put(d: Draw) -> Calls:
    x, options = d(*d.shape(2, 1, 3, least=1)), d.options("accumulate")
    count = d.size("positions") if options else (x.size + 1) // 2
    index = d.index(x.size, count) if options else d.distinct(x.size, count)
    yield call(x, index - x.size * d.mask(count), d(count), **options)
    yield call(d(3), _at(3), d(1))


@family(refs.index_put, regimes=regimes("large constant nan"))
def _index_put(d: Draw) -> Calls:
    shape, options = d.shape(2, 3, least=1), d.options("accumulate")
    size, count = shape[0], d.size("positions") if options else (shape[0] + 1) // 2
    rows = d.index(size, count, low=-size) if options else d.distinct(size, count) - size
    indices, written = d.pick(
        "indices",
        ((rows,), (count, *shape[1:])),
        ((rows,), shape[1:]),
        ((rows, d.index(shape[1], count)), (count, *shape[2:])),
        ((rows[:, None], _at(0)), ()),
        ((d.mask(*shape),), ()),
    )
    yield call(d(*shape), indices, d(*written), **options)
    yield from (call(d(4, 5), (_at(4),), d()), call(d(4, 5), (_at(0, 1),), d(3)))


@family("__getitem__")
def _subscript(d: Draw) -> Calls:
    shape, every = d.shape(3, 4, least=3), slice(None)
    x, rows = d(*shape), d.index(shape[0], d.size("positions"), low=-shape[0])
    yield call(x, d.pick("index", rows, (every, slice(1, None, 2)), (..., -2), d.mask(*shape[:2])))
    x, rows = d(3, 4, 5), d.index(3, 2, low=-3)
    for index in (
        *(1, -1, slice(1, None), (every, slice(-9, 9, 2)), (None, 0, None), (), slice(2, 1)),
        *((rows, rows), (every, rows, rows), (rows, every, rows), (rows[:, None], rows)),
        *(d.mask(3), (..., d.mask(5)), (every, d.index(4, 0)), True),
        *(3, (0, 0, 0, 0), _at(3), d.mask(2), slice(None, None, -1)),
    ):
        yield call(x, index)


@family(refs.masked_select, refs.masked_scatter)
def _masked(d: Draw) -> Calls:
    shape = d.shape()
    source = [d(math.prod(shape) + 1)] if d.takes("source") else []
    yield call(d(*shape), d.mask(*d.broadcasting("mask", shape)), *source)
    yield from (call(d(*a), d.mask(*b), *source) for a, b in (((4,), (3, 1)), ((2,), (3,))))
    yield from (call(d(3), np.ones(3, bool), d(2)) for _ in source)


@family(refs.nonzero, refs.argwhere, regimes=regimes("ties zero special"))
def _nonzero(d: Draw) -> Calls:
    shape = d.shape()
    yield call(np.where(d.mask(*shape), d(*shape), d.of(0)), **d.options("as_tuple"))


@family(refs.nonzero_static, regimes=regimes("ties zero special"))
def _nonzero_static(d: Draw) -> Calls:
    shape = d.shape()
    size = d.pick("size", math.prod(shape), math.prod(shape) // 3, 0)
    x = np.where(d.mask(*shape), d(*shape), d.of(0))
    yield from (call(x, size=size, **d.options(fill_value=[7])), call(x, size=-1))


@family(refs.unravel_index, regimes=())
def _unravel_index(d: Draw) -> Calls:
    positions = d.of(d.index(120, *d.shape()))
    yield call(positions, d.pick("shape", (4, 5, 6), (7, 3), 120))
    yield call(positions, (4, -1))


@family("_unsafe_masked_index")
@family("_unsafe_masked_index_put_accumulate", regimes=regimes("large constant nan"))
def _masked_index(d: Draw) -> Calls:
    rows, columns = d.shape(2, least=1)
    mask, sizes = d.mask(count := d.size("positions")), (rows, columns)[: d.pick("indices", 1, 2)]
    indices = [np.where(mask, d.index(n, count), n + 5) for n in sizes]
    shape = d.afforded((count,) if sizes[1:] else (count, columns))
    last = d(*shape) if d.takes("values") else d.number(2.5)
    yield call(d(rows, columns), mask if sizes[1:] else mask[:, None], indices, last)


@family(refs.segment_reduce, regimes=regimes("negative constant nan"), seldom=("indices",))
def _segment_reduce(d: Draw) -> Calls:
    reduce, size = d.pick("reduce", "sum", "mean", "max", "min", "prod"), d.size("length", least=1)
    leading, count = d.batch(d.pick("axis", 0, 1), least=1), d.count("segments", 1, usual=3)
    shape = *leading, size, *[d.size("width", least=1)] * d.pick("rank", 1, 0)
    x = d.between(0.9, 1.1, *shape) if reduce == "prod" else d(*shape)
    edges = np.sort(d.index(size + 1, *leading, count + 1))
    edges[..., 0], edges[..., -1] = 0, size
    runs: Arguments = d.pick("runs", {"lengths": np.diff(edges)}, {"offsets": edges})
    options = d.options("unsafe", initial=[2.0], indices=[None])
    yield call(x, reduce, **runs, axis=len(leading), **options)
    yield from (call(d(3), "sum", lengths=_at(*n)) for n in ((1, 1), (4, -1)))


@family(F.one_hot, regimes=())
def _one_hot(d: Draw) -> Calls:
    classes = d.count("classes", least=1, usual=4)
    yield call(d.index(classes, *d.shape(2, 1, 3, 0)), **d.options(num_classes=[classes + 2]))
    yield from (call(_at(0, i), num_classes=3) for i in (3, -1))


def _table(d: Draw, least: int = 2) -> tuple[Array, dict[str, object]]:
    """A weight, and the options that embeddings share. Eager renormalises its rows in place."""
    entries, width = max(d.size("entries", least=2, usual=6), least), d.size("width", least=1)
    options = d.options(padding_idx=(0, -1)) | d.options(max_norm=[0.5])
    if "max_norm" in options:
        return d.plain(entries, width), options | d.options(norm_type=[1.0])
    return d(entries, width), options


@family(F.embedding)
def _embedding(d: Draw) -> Calls:
    weight, options = _table(d)
    count = d.size("positions")
    yield call(d.index(len(weight), *d.pick("rank", (count,), (2, count), ())), weight, **options)
    yield from (call(_at(i), weight) for i in (6, -1))
    yield call(_at(0, 5), weight, padding_idx=6)
    yield call(_at(0, 5), weight, scale_grad_by_freq=True, sparse=False)


@family(F.embedding_bag, regimes=regimes("negative large constant ties"))
def _embedding_bag(d: Draw) -> Calls:
    size, bags = d.count("bag", least=1, usual=3), d.count("bags", least=1, usual=3)
    # The rounding errors of a few rows that are added again and again would not cancel.
    weight, options = _table(d, size // 8)
    index = d.index(len(weight), bags, size)
    options |= d.options("mode")
    if d.has("offsets"):
        index, starts = index.ravel(), np.sort([0, *d.rng.integers(0, index.size, bags - 1)])
        options |= d.options("include_last_offset")
        options["offsets"] = _at(*starts, *[index.size] * ("include_last_offset" in options))
    if options.get("mode") == "sum":
        options |= d.optional(per_sample_weights=d.plain(*index.shape))
    yield call(index, weight, **options)
    yield from (call(index[0], weight), call(index, weight, per_sample_weights=d(*index.shape)))
    yield call(index, weight, scale_grad_by_freq=True, sparse=False)
