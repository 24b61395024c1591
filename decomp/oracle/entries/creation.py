"""Entries of the ops that create tensors and convert them."""

import itertools

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.entries.shapes import SHAPES
from decomp.oracle.inputs.draws import Calls, Draw, regimes
from prims import dtypes
from refs import Tensor, fft

_CONVERTED = ((40,), (3, 4), (), (0, 2))
_ROUNDED = regimes("special large offset")


@family(Tensor.bfloat16, Tensor.half, Tensor.float, Tensor.double, regimes=_ROUNDED)
@family(Tensor.bool, Tensor.chalf, Tensor.cfloat, Tensor.cdouble, regimes=_ROUNDED)
def _converted(d: Draw) -> Calls:
    yield from (call(d(*shape)) for shape in _CONVERTED)


@family(Tensor.byte, Tensor.char, Tensor.int, Tensor.long, Tensor.short, regimes=())
def _truncated(d: Draw) -> Calls:
    """A float that the integer dtype cannot hold has no defined result, so there is none."""
    low = 0 if d.serves(Tensor.byte) else -99
    for shape in _CONVERTED:
        yield call(d.between(low, 99, *shape) if d.dtype in dtypes.INEXACT else d(*shape))


@family("to", regimes=())
def _to(d: Draw) -> Calls:
    for dtype in sorted(dtypes.ALL, key=str):
        yield call(d.between(0, 99, 3, 4), dtype)
    yield call(d(3), d.dtype, copy=True)


_SIZES = ((2, 3), (), (0,), (4, 1, 2), (-1,))


@family(refs.zeros, refs.ones, refs.full, refs.scalar_tensor, regimes=())
@family(Tensor.new_zeros, Tensor.new_ones, Tensor.new_full, regimes=())
def _filled(d: Draw) -> Calls:
    like = [d(2)] if d.serves(Tensor.new_zeros, Tensor.new_ones, Tensor.new_full) else []
    for size, x in zip(_SIZES, (2.5, -3, 1, 0.1, 1), strict=True):
        value = [d.number(x)] if d.serves(refs.full, Tensor.new_full, refs.scalar_tensor) else []
        sized = [] if d.serves(refs.scalar_tensor) else [size]
        yield call(*like, *sized, *value, dtype=d.dtype)
        yield call(*like, *sized, *value)


@family(refs.fill, refs.fill_, refs.full_like, regimes=())
def _filled_like(d: Draw) -> Calls:
    for shape, x in zip(SHAPES, itertools.cycle((2.5, -3, 1, 0.1, 0))):
        yield call(d(*shape), d.number(x))
    if d.takes("dtype"):
        yield call(d(2), 3, dtype=d.wider)


@family(refs.arange, regimes=())
def _arange(d: Draw) -> Calls:
    rows: list[tuple[float, ...]]
    rows = [(5,), (0,), (2, 9), (1, 10, 3), (9, 0, -2), (3, 3), (0, 5, 0), (5, 0)]
    if d.dtype in dtypes.FLOATING:
        rows += [(2.5,), (0, 1, 0.125), (-1.5, 2, 0.75), (0, 1, 0.3), (0, 3000), (0, float("inf"))]
    yield from (call(*row, dtype=d.dtype) for row in rows)
    yield from (call(*row) for row in rows[:3])


@family(refs.linspace, refs.logspace, regimes=())
def _spaced(d: Draw) -> Calls:
    rows = [(0, 2, 3), (2, 0, 3), (1, 1, 4), (1, 2, 1), (0, 1, 0), (0, 1, -1)]
    rows += [(-1, 2, 7), (0, 1, 300), (3, -2, 10)] * (d.dtype in dtypes.INEXACT)
    yield from (call(*row, dtype=d.dtype) for row in rows)
    yield call(0, 3, 4, base=2.0, dtype=d.dtype) if d.takes("base") else call(0, 3, 4)


@family(refs.eye, regimes=())
def _eye(d: Draw) -> Calls:
    yield from (call(*row, dtype=d.dtype) for row in ((3,), (2, 4), (4, 2), (0,), (2, 0), (-1,)))
    yield call(2)


@family(refs.tril_indices, refs.triu_indices, regimes=())
def _triangle_indices(d: Draw) -> Calls:
    for size, offset in itertools.product(((3, 4), (4, 2), (0, 3), (-1, 2)), (0, 1, -1, 9, -9)):
        yield call(*size, offset)


@family(fft.fftfreq, fft.rfftfreq, regimes=())
def _frequencies(d: Draw) -> Calls:
    yield from (call(n, step, dtype=d.dtype) for n in (5, 4, 1) for step in (1.0, 0.25))
