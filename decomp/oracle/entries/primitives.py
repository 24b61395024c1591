"""Entries of the prims that take attributes. The rest are pointwise."""

import math

import numpy as np
from sympy import Expr, Ne, re

import prims
from decomp.oracle.calls import call
from decomp.oracle.entries.creation import (
    EVERY_DTYPE,
    ROUNDED,
    convertible,
    most_counted,
    storage_conversions,
)
from decomp.oracle.entries.indexing import indexed
from decomp.oracle.entries.notation import trunc
from decomp.oracle.entries.products import MULTIPLIED
from decomp.oracle.entries.reductions import factors
from decomp.oracle.entries.registry import family
from decomp.oracle.entries.shapes import order_of
from decomp.oracle.entries.spectral import FOURIER
from decomp.oracle.inputs.draws import Calls, Draw, resized
from decomp.oracle.inputs.regimes import ORDERED, SUMMED, regimes
from prims import dtypes
from prims.core import Shape
from prims.dtypes import DType

_COMBINERS = ("sum", "max", "prod", "min")
_INDICES = (dtypes.int32,)


def _along(d: Draw, least: int = 0) -> tuple[Shape, int]:
    """A prim counts dims from the front only."""
    shape, dim = d.along(least=least)
    return shape, dim % len(shape)


def _converted(x: Expr, target: DType, *, dtype: DType) -> Expr:
    if target in dtypes.BOOL:
        return Ne(x, 0)
    x = re(x) if dtype in dtypes.COMPLEX and target not in dtypes.COMPLEX else x
    return x if target in dtypes.ANY_INEXACT or dtype in dtypes.ANY_INTEGRAL else trunc(x)


@family(prims.convert_element_type, regimes=ROUNDED, formula=_converted)
def _convert(d: Draw) -> Calls:
    target = d.pick("dtype", *EVERY_DTYPE)
    yield call(convertible(d, target), dtype=target)
    yield from (call(x, dtype=dtype) for x, dtype in storage_conversions(d.dtype))


@family(prims.bitcast)
def _bitcast(d: Draw) -> Calls:
    dtype = d.pick("dtype", dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64)
    yield call(d(*d.shape(1, 2, 0), max(dtype.itemsize // d.dtype.itemsize, 1)), dtype=dtype)


@family(prims.broadcast_in_dim)
def _broadcast(d: Draw) -> Calls:
    shape = d.afforded(d.shape(2, 1, 3, 4))
    dims = d.pick("dims", *(tuple(range(len(shape)))[part] for part in np.s_[:, 1:, :-1, ::2]))
    sizes = [shape[dim] for dim in dims]
    yield call(d(*d.pick("input", sizes, [1, *sizes[1:]][: len(dims)])), shape=shape, dims=dims)
    yield from (call(d(3, 1), shape=(4, 4), dims=(0, 1)), call(d(3, 1), shape=(3, 3), dims=(1, 0)))


@family(prims.reshape)
def _reshape(d: Draw) -> Calls:
    shape = d.shape()
    yield call(d(*shape), shape=d.pick("shape", shape[::-1], (math.prod(shape),), (1, *shape)))
    yield call(d(2, 6), shape=(5,))


@family(prims.transpose)
def _transpose(d: Draw) -> Calls:
    shape = d.shape(3, 2, 1, 4, 0)
    yield from (call(d(*shape), order=order) for order in (order_of(d, len(shape)), (0, 0, 1)))


@family(prims.slice)
def _slice(d: Draw) -> Calls:
    shape, dim = _along(d, least=1)
    x, n, ones = d(*shape), shape[dim], (1,) * len(shape)
    part = d.pick("part", (1, n), (0, n), (0, n - 1), (n, n))
    for start, stop, step in ((*part, d.pick("step", 1, 2, 3)), (0, n + 1, 1), (0, n, 0)):
        starts = resized((0,) * len(shape), dim, start)
        yield call(
            x, starts=starts, stops=resized(shape, dim, stop), steps=resized(ones, dim, step)
        )


@family(prims.flip)
def _flip(d: Draw) -> Calls:
    shape, dim = _along(d)
    for dims in (d.pick("dims", (dim,), tuple(range(len(shape))), ()), (1, 1)):
        yield call(d(*shape), dims=dims)


@family(prims.pad)
def _pad(d: Draw) -> Calls:
    shape = d.shape(2, 1, 3)
    low, high, interior = (1, 0, 2), (0, 2, 1), d.pick("interior", (0, 0, 0), (0, 2, 1))
    amounts = {"low": low, "high": high, "interior": interior}
    options = {name: x[-len(shape) :] for name, x in amounts.items()}
    yield call(d(*shape), **options, **d.options(value=[d.number(3)]))
    yield call(d(*shape), **options | {"interior": (0, -1)})


@family(prims.cat)
def _cat(d: Draw) -> Calls:
    (shape, dim), count = _along(d), d.count("tensors", 1, 131, usual=3)
    yield call(*(d(*resized(shape, dim, (shape[dim], 1, 0)[i % 3])) for i in range(count)), dim=dim)
    yield call(d(2, 3), d(2, 1), dim=0)


@family(prims.unfold)
@family(prims.fold, regimes=SUMMED)
def _windows(d: Draw) -> Calls:
    shape, dim = _along(d, least=1)
    size = d.pick("size", 2, d.count("window", 1, usual=3), 1)
    steps = d.options(step=(2, 1, 3), dilation=[3])
    reach = steps.get("dilation", 1) * (size - 1) + 1
    length = max(shape[dim], reach)
    if d.serves(prims.unfold):
        x, sized = d(*resized(shape, dim, length)), "size"
    else:
        x, sized = d(*resized(shape, dim, (length - reach) // steps["step"] + 1), size), "length"
    right = {"dim": dim, sized: size if sized == "size" else length, **steps}
    yield from (call(x, **right | wrong) for wrong in ({}, {sized: 99}, {"step": 0}))


@family(prims.affine_view)
def _affine_view(d: Draw) -> Calls:
    rows, columns = d.size("rows", least=1), d.size("columns", least=1)
    views = [((columns, rows), ((0, 1), (1, 0))), ((min(rows, columns),), ((1, 1),))]
    view = d.pick("view", *views, ((rows,), ((0, 0),)))
    for shape, steps in (view, ((9,), ((1, 1),))):
        yield call(d(rows, columns + 1), shape=shape, starts=(0, 1), steps=steps)


@family(prims.iota, regimes=())
def _iota(d: Draw) -> Calls:
    yield from (call(length=n, dtype=d.dtype) for n in (d.size("length", 0, most_counted(d)), -1))


@family(prims.gather)
def _gather(d: Draw) -> Calls:
    shape, dim, index = indexed(d)
    yield call(d(*shape), index, dim=dim % len(shape))
    yield from (call(d(3), np.array([i]), dim=0) for i in (3, -1))
    yield call(d(3, 4), d.index(4, 2, 4), dim=1)


@family(prims.scatter, regimes=regimes("ties negative nan"))
def _scatter(d: Draw) -> Calls:
    options = d.options(combiner=_COMBINERS)
    shape, dim, index = indexed(d, options.get("combiner"))
    source = d(*index.shape)
    source = factors(d, source) if options.get("combiner") == "prod" else source
    yield call(d(*shape), index, source, dim=dim % len(shape), **options)
    yield from (call(d(3), np.array([i]), d(1), dim=0) for i in (3, -1))


@family(prims.reduce, prims.scan, regimes=SUMMED)
def _combined(d: Draw) -> Calls:
    (shape, dim), combiner = _along(d), d.pick("combiner", *_COMBINERS)
    x = factors(d, d(*shape)) if combiner == "prod" else d(*shape)
    dims = d.options(dims=((dim,), tuple(range(len(shape)))[::-2])) or {"dim": dim}
    yield call(x, **dims, combiner=combiner)


@family(prims.argreduce, prims.argsort, regimes=ORDERED)
def _positions(d: Draw) -> Calls:
    shape, dim = _along(d)
    yield call(
        d(*shape), dim=dim, **d.options("descending", combiner=("max", "min"), dtype=_INDICES)
    )


@family(prims.matmul, regimes=MULTIPLIED)
def _matmul(d: Draw) -> Calls:
    k, m, n = map(d.size, "kmn")
    batch = d.batch(d.pick("rank", 0, 1, 2))
    options = d.options(dtype=[dtypes.computation(d.dtype)])
    yield from (call(d(*batch, m, k), d(*batch, k, n), **options), call(d(2, 3), d(2, 3)))


@family(prims.fft, regimes=FOURIER)
def _fft(d: Draw) -> Calls:
    shape, dim = _along(d, least=1)
    yield call(d(*shape), dim=dim, **d.options("inverse"))


@family(prims.nonzero, regimes=())
@family(prims.check, regimes=(), must_refuse=True)
def _masks(d: Draw) -> Calls:
    attrs = {"message": "it is false", **d.options(error=[IndexError])} if d.takes("error") else {}
    attrs |= d.options(dtype=_INDICES)
    length = d.size("length")
    masks = np.ones(length, bool), d.mask(length), np.arange(length) < length - 1
    yield from (call(mask, **attrs) for mask in (d.pick("mask", *masks), np.ones((2, 2), bool)))


@family(prims.item)
def _item(d: Draw) -> Calls:
    yield from (call(d(*shape)) for shape in ((), (1,)))
