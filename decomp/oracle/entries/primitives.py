"""Entries of the prims that take attributes. The rest are pointwise."""

import itertools

import numpy as np
from sympy import Expr, Ne, re

import prims
from decomp.oracle.calls import call
from decomp.oracle.entries.notation import special, trunc
from decomp.oracle.entries.products import MULTIPLIED
from decomp.oracle.entries.reductions import LENGTHS, LONG
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import SUMMED, Calls, Draw, regimes
from prims import dtypes
from prims.dtypes import DType

_COMBINERS = ("sum", "max", "prod", "min")


def _converted(x: Expr, target: DType, *, dtype: DType) -> Expr:
    if target in dtypes.BOOL:
        return Ne(x, 0)
    x = re(x) if dtype in dtypes.COMPLEX and target not in dtypes.COMPLEX else x
    return x if target in dtypes.INEXACT or dtype in dtypes.INTEGRAL else trunc(x)


@family(prims.convert_element_type, regimes=regimes("special offset"), formula=_converted)
def _convert(d: Draw) -> Calls:
    for dtype in sorted(dtypes.ALL, key=str):
        truncates = dtype in dtypes.INTEGER and d.dtype in dtypes.INEXACT
        yield call(d.between(0, 99, 20) if truncates else d(20), dtype=dtype)
    yield from (call(d(*shape), dtype=dtypes.float32) for shape in ((), (0,), (2, 3)))


@family(prims.bitcast)
def _bitcast(d: Draw) -> Calls:
    for dtype in (dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64):
        yield call(d(3, max(dtype.itemsize // d.dtype.itemsize, 1)), dtype=dtype)


@family(prims.zeta, regimes=(), formula=lambda s, q: special(prims.zeta)(s, q))
def _zeta(d: Draw) -> Calls:
    """Not every binade: at a large negative `q` the usual method sums `-q` terms."""
    yield call(d.between(1.01, 9, 40), d.between(0.1, 9, 40))
    yield call(d.between(1.01, 40, 20), d.of(2 ** d.rng.uniform(-10, 15, 20)))
    yield call(d.of(d.index(8, 12, low=2)), d.between(-9, 0, 12))
    yield call(d.of([1, 0.5, 2, 2, 2.5, np.nan, 2]), d.of([2, 2, 0, -3, -0.5, 2, np.nan]))
    yield from (call(d.between(2, 3, *shape), 1.5) for shape in ((), (0,), (2, 3)))
    yield call(d.between(2, 3, 2), d.between(2, 3, 3))


@family(prims.broadcast_in_dim)
def _broadcast(d: Draw) -> Calls:
    yield call(d(3, 1), shape=(3, 4), dims=(0, 1))
    yield call(d(3, 1), shape=(2, 3, 2, 5), dims=(1, 3))
    yield from (call(d(3, 1), shape=shape, dims=(0, 1)) for shape in ((3, 0), (4, 4)))
    yield call(d(3, 1), shape=(3, 3), dims=(1, 0))
    yield call(d(), shape=(2, 2), dims=())


@family(prims.reshape)
def _reshape(d: Draw) -> Calls:
    for a, b in (((2, 6), (3, 4)), ((2, 6), (12,)), ((), (1, 1)), ((0, 2), (3, 0)), ((2, 6), (5,))):
        yield call(d(*a), shape=b)


@family(prims.transpose)
def _transpose(d: Draw) -> Calls:
    yield from (call(d(2, 3, 3), order=x) for x in (*itertools.permutations(range(3)), (0, 0, 1)))
    yield call(d(), order=())


@family(prims.slice)
def _slice(d: Draw) -> Calls:
    for start, stop, step in ((1, 6, 2), (0, 7, 1), (0, 7, 3), (3, 3, 1), (2, 8, 1), (0, 7, 0)):
        yield call(d(3, 7), starts=(1, start), stops=(3, stop), steps=(1, step))


@family(prims.flip)
def _flip(d: Draw) -> Calls:
    yield from (call(d(2, 3, 4), dims=dims) for dims in ((0,), (2,), (0, 1), (), (1, 1)))


@family(prims.pad)
def _pad(d: Draw) -> Calls:
    for shape, interior in itertools.product(((2, 3), (1, 0)), ((0, 0), (1, 2), (0, -1))):
        yield call(d(*shape), low=(1, 0), high=(0, 2), interior=interior, value=d.number(3))
    yield call(d(3), low=(2,), high=(1,), interior=(0,))


@family(prims.cat)
def _cat(d: Draw) -> Calls:
    yield from (call(d(2, 3), d(2, 1), d(2, 0), dim=dim) for dim in (1, 0))
    yield from (call(*(d(2, 3) for _ in range(count)), dim=0) for count in (1, 5))


_WINDOWS = ((3, 2, 1), (2, 1, 3), (2, 3, 1), (8, 1, 1), (1, 1, 1))


@family(prims.unfold)
def _unfold(d: Draw) -> Calls:
    for size, step, dilation in (*_WINDOWS, (9, 1, 1), (2, 0, 1)):
        yield call(d(2, 8, 3), dim=1, size=size, step=step, dilation=dilation)


@family(prims.fold, regimes=SUMMED)
def _fold(d: Draw) -> Calls:
    for size, step, dilation in _WINDOWS:
        count = (7 - dilation * (size - 1)) // step + 1
        yield call(d(2, count, 3, size), dim=1, length=8, step=step, dilation=dilation)
    yield call(d(2, 2), dim=0, length=8, step=1)


@family(prims.affine_view)
def _affine_view(d: Draw) -> Calls:
    for shape, steps in (
        ((3,), ((1, 1),)),
        ((2, 2), ((0, 2), (1, 0))),
        ((2,), ((0, 0),)),
        ((5,), ((1, 1),)),
    ):
        yield call(d(4, 5), shape=shape, starts=(0, 1), steps=steps)


@family(prims.iota, regimes=())
def _iota(d: Draw) -> Calls:
    yield from (call(length=n, dtype=d.dtype) for n in (5, 1, 0, 100, -1))


@family(prims.gather)
def _gather(d: Draw) -> Calls:
    for dim, shape in ((1, (3, 7)), (0, (2, 4)), (1, (3, 0)), (1, (2, 4))):
        yield call(d(3, 4), d.index((3, 4)[dim], *shape), dim=dim)
    yield from (call(d(3), np.array([i]), dim=0) for i in (3, -1))


@family(prims.scatter, regimes=regimes("ties negative nan"))
def _scatter(d: Draw) -> Calls:
    for combiner, (dim, shape) in itertools.product(
        ("set", *_COMBINERS), ((1, (3, 7)), (0, (2, 4)))
    ):
        yield call(d(3, 4), d.index((3, 4)[dim], *shape), d(*shape), dim=dim, combiner=combiner)
    yield call(d(2), d.index(2, 600), d(600), dim=0, combiner="sum")
    yield from (call(d(3), np.array([i]), d(1), dim=0) for i in (3, -1))


@family(prims.reduce, prims.scan, regimes=SUMMED)
def _combined(d: Draw) -> Calls:
    def along(*dims: int) -> dict[str, object]:
        return {"dims": dims} if d.takes("dims") else {"dim": dims[0]}

    for n, combiner in itertools.product((5, LONG, *LENGTHS, 0), ("sum", "max", "min")):
        yield call(d(n), **along(0), combiner=combiner)
    for dims, combiner in itertools.product(((1,), (0,), (2, 0), (3,)), _COMBINERS):
        yield call(d(2, 3, 2), **along(*dims), combiner=combiner)


@family(
    prims.argreduce,
    prims.argsort,
    regimes=regimes("ties negative large constant nan masked special"),
)
def _positions(d: Draw) -> Calls:
    rows = [((2, n), 1) for n in (*LENGTHS, 0)]
    for shape, dim in (((4, 5), 1), ((9, 2), 0), ((LONG,), 0), *rows):
        if d.takes("descending"):
            yield from (call(d(*shape), dim=dim, descending=flag) for flag in (False, True))
        else:
            yield from (call(d(*shape), dim=dim, combiner=name) for name in ("max", "min"))


@family(prims.matmul, regimes=MULTIPLIED)
def _matmul(d: Draw) -> Calls:
    for m, k, n in ((3, 4, 5), (2, 300, 2), (17, 9, 33), (1, 1, 1), (2, 0, 3), (0, 2, 3)):
        yield call(d(m, k), d(k, n))
    yield call(d(2, 3, 3), d(2, 3, 3))
    yield call(d(2, 3), d(2, 3))


@family(prims.fft, regimes=regimes("offset constant"))
def _fft(d: Draw) -> Calls:
    for (shape, dim), inverse in itertools.product(
        (((2, 8), 1), ((7, 2), 0), ((12,), 0), ((1,), 0)), (False, True)
    ):
        yield call(d(*shape), dim=dim, inverse=inverse)


@family(prims.nonzero, prims.check, regimes=())
def _masks(d: Draw) -> Calls:
    attrs = {"message": "it is false"} if d.takes("message") else {}
    for mask in (np.ones(3, bool), d.mask(70), d.mask(0), np.zeros(2, bool), np.ones((2, 2), bool)):
        yield call(mask, **attrs)


@family(prims.item)
def _item(d: Draw) -> Calls:
    yield from (call(d(*shape)) for shape in ((), (), (), (1,)))
