"""Entries of the ops that read and write by position or by mask.

Where a write may name one place twice and PyTorch does not say which wins, none does.
"""

import itertools

import numpy as np

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import SUMMED, Calls, Draw, regimes
from prims.core import Array, Number
from refs.nn import functional as F

_CUBE = (3, 4, 5)
_DIMS = (1, 0, 2, -1, -3)
#: The shapes of a tensor and of its mask.
_MASKED = (((3, 4), (3, 4)), ((3, 4), (4,)), ((4,), (3, 1)), ((), ()), ((0,), (0,)))


def _at(*positions: int) -> Array:
    return np.array(positions, np.int64)


@family(refs.gather)
def _gather(d: Draw) -> Calls:
    for dim, shape in itertools.product(_DIMS, (_CUBE, (2, 3, 2))):
        yield call(d(*_CUBE), dim, d.index(_CUBE[dim], *shape))
    yield call(d(300), 0, d.index(300, 70))
    yield call(d(2, 3), 1, d.index(3, 2, 7))
    yield call(d(), 0, d.index(1))
    yield call(d(2, 3), 1, d.index(3, 2, 0))
    yield from (call(d(3), 0, _at(i)) for i in (3, -1))
    yield call(d(2, 3), 1, d.index(3, 4, 3))
    yield call(d(2, 3), 1, d.index(3, 2))


@family(refs.take_along_dim)
def _take_along_dim(d: Draw) -> Calls:
    yield from (call(d(*_CUBE), d.index(_CUBE[dim], *_CUBE), dim) for dim in _DIMS)
    yield call(d(3, 4), d.index(4, 1, 6), dim=1)
    yield call(d(1, 4), d.index(4, 3, 2), dim=-1)
    yield call(d(3, 4), d.index(12, 2, 3))
    yield call(d(3, 4), d.index(4, 3), dim=1)


@family(refs.take)
def _take(d: Draw) -> Calls:
    yield from (call(d(3, 4), d.index(12, *shape, low=-12)) for shape in ((2, 5), (7,), (), (0,)))
    yield from (call(d(3, 4), _at(i)) for i in (12, -13))


@family(refs.index_select)
def _index_select(d: Draw) -> Calls:
    for dim, shape in itertools.product(_DIMS, ((6,), (1,), (), (0,))):
        yield call(d(*_CUBE), dim, d.index(_CUBE[dim], *shape))
    yield call(d(300, 2), 0, d.index(300, 70))
    yield call(d(), 0, _at(0))
    yield from (call(d(3), 0, index) for index in (_at(3), _at(-1), d.index(3, 2, 2)))


@family(refs.scatter)
@family(refs.scatter_add, regimes=SUMMED)
def _scatter(d: Draw) -> Calls:
    overwrites = d.serves(refs.scatter)
    for dim, shape in itertools.product(_DIMS, (_CUBE, (2, 3, 2))):
        size = _CUBE[dim]
        index = d.distinct(size, *shape, dim=dim) if overwrites else d.index(size, *shape)
        yield call(d(*_CUBE), dim, index, d(*_CUBE))
    yield call(d(), 0, d.index(1), d())
    yield call(d(2, 3), 1, d.index(3, 2, 0), d(2, 0))
    yield from (call(d(3), 0, _at(i), d(1)) for i in (3, -1))
    yield call(d(3), 0, _at(0, 1), d(1))
    if overwrites:
        yield call(d(3, 4), 1, d.index(4, 3, 2), d.number(2.5))
    else:
        yield call(d(2), 0, d.index(2, 600), d(600))


@family(refs.scatter_reduce, regimes=regimes("ties negative constant zero nan"))
def _scatter_reduce(d: Draw) -> Calls:
    for dim, include_self in itertools.product((1, 0), (False, True)):
        for reduce in ("sum", "amax", "mean", "prod", "amin"):
            index = d.index(3, 4, 4)
            yield call(d(4, 4), dim, index, d(4, 5), reduce, include_self=include_self)
    yield call(d(3), 0, d.index(3, 0), d(0), "mean", include_self=False)
    yield call(d(3), 0, _at(0), d(1), "median")
    yield call(d(3), 0, _at(3), d(1), "sum")


@family(refs.index_copy, refs.index_fill)
@family(refs.index_add, regimes=SUMMED)
def _index_write(d: Draw) -> Calls:
    def source(*shape: int) -> Array | Number:
        return d.number(2.5) if d.serves(refs.index_fill) else d(*shape)

    for dim, count in itertools.product(_DIMS, (3, 1, 0)):
        shape = list(_CUBE)
        size, shape[dim] = shape[dim], count
        index = d.distinct(size, count) if d.serves(refs.index_copy) else d.index(size, count)
        yield call(d(*_CUBE), dim, index, source(*shape))
    yield from (call(d(3), 0, _at(i), source(1)) for i in (3, -1))
    yield call(d(3, 2), 0, _at(0, 1), source(3, 2))
    if d.takes("alpha"):
        yield from (call(d(3), 0, _at(2, 0, 2), d(3), alpha=d.number(x)) for x in (2, -1, 0.5))
        yield call(d(2), 0, d.index(2, 600), d(600))
    if d.serves(refs.index_fill):
        yield call(d(3), 0, _at(2, 0), d())


@family(refs.index_reduce, regimes=regimes("ties negative nan"))
def _index_reduce(d: Draw) -> Calls:
    for reduce, own in itertools.product(("mean", "amax", "prod", "amin", "sum"), (False, True)):
        yield call(d(2, 4), 1, d.index(3, 5), d(2, 5), reduce, include_self=own)


@family(refs.put, regimes=regimes("large nan"))
def _put(d: Draw) -> Calls:
    yield call(d(3, 4), d.distinct(12, 5) - 6, d(5))
    yield call(d(3, 4), d.index(12, 4, 5), d(20), accumulate=True)
    yield call(d(3), _at(3), d(1))


@family(refs.index_put, regimes=regimes("large constant nan"))
def _index_put(d: Draw) -> Calls:
    for accumulate in (True, False):
        rows = d.index(4, 6, low=-4) if accumulate else d.distinct(4, 3) - 4
        for indices, shape in (
            ((rows,), (len(rows), 5)),
            ((rows,), (5,)),
            ((rows, d.index(5, len(rows))), (len(rows),)),
            ((rows[:, None], _at(4, 0)), ()),
            ((d.mask(4, 5),), ()),
            ((d.index(4, 0),), (0, 5)),
            ((_at(4),), ()),
            ((_at(0, 1),), (3,)),
        ):
            yield call(d(4, 5), indices, d(*shape), accumulate=accumulate)
    yield call(d(2), (d.index(2, 600),), d(600), True)


@family("__getitem__")
def _subscript(d: Draw) -> Calls:
    every, rows = slice(None), d.index(3, 2, low=-3)
    for index in (
        *(1, -1, slice(1, None), (every, slice(-9, 9, 2))),
        *((..., -2), (None, 0, None), (), slice(2, 1)),
        *(rows, (rows, rows), (every, rows, rows), (rows, every, rows), (rows[:, None], rows)),
        *(d.mask(3), d.mask(3, 4), (..., d.mask(5)), (every, d.index(4, 0)), True),
        *(3, (0, 0, 0, 0), _at(3), d.mask(2), slice(None, None, -1)),
    ):
        yield call(d(*_CUBE), index)


@family(refs.masked_select)
def _masked_select(d: Draw) -> Calls:
    for a, b in (*_MASKED, ((70,), (70,)), ((2,), (3,))):
        yield call(d(*a), d.mask(*b))


@family(refs.masked_scatter)
def _masked_scatter(d: Draw) -> Calls:
    for a, b in _MASKED:
        yield call(d(*a), d.mask(*b), d(5, 3))
    yield call(d(3), np.ones(3, bool), d(2))


@family(refs.nonzero, refs.argwhere, regimes=regimes("ties zero special"))
def _nonzero(d: Draw) -> Calls:
    for shape in ((3, 4), (70,), (2, 2, 3), (), (2, 0)):
        x = np.where(d.mask(*shape), d(*shape), d.of(0))
        yield call(x)
        if d.takes("as_tuple"):
            yield call(x, as_tuple=True)


@family(F.one_hot, regimes=())
def _one_hot(d: Draw) -> Calls:
    for shape, classes in itertools.product(((5,), (2, 3), (), (0,)), (-1, 6)):
        yield call(d.index(4, *shape), classes)
    yield from (call(_at(0, i), num_classes=3) for i in (3, -1))


@family(F.embedding)
def _embedding(d: Draw) -> Calls:
    yield from (call(d.index(6, *shape), d(6, 3)) for shape in ((2, 4), (5,), (), (0,)))
    yield from (call(_at(0, 5, 1), d(6, 3), padding_idx=i) for i in (0, -1, 6))
    yield call(d.index(300, 40), d(300, 2))
    yield call(_at(0, 2, 2), d.plain(4, 3), max_norm=0.5)
    yield from (call(_at(i), d(6, 3)) for i in (6, -1))


@family(F.embedding_bag, regimes=regimes("negative large constant ties"))
def _embedding_bag(d: Draw) -> Calls:
    for mode in ("mean", "sum", "max"):
        yield call(d.index(6, 7), d(6, 3), _at(0, 2, 2, 6), mode=mode)
        yield call(d.index(6, 2, 4), d(6, 3), mode=mode)
        yield call(_at(1, 1, 0, 1, 2), d(3, 2), _at(0, 2), mode=mode, padding_idx=1)
        yield call(d.index(6, 5), d(6, 3), _at(0, 1, 5), mode=mode, include_last_offset=True)
        yield call(d.index(6, 5), d(6, 3), _at(0, 3), mode=mode, per_sample_weights=d.plain(5))
    yield call(d.index(6, 5), d(6, 3))
