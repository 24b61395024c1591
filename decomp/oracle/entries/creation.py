"""Entries of the ops that create tensors and convert them."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

import refs
from decomp.oracle.calls import call
from decomp.oracle.entries.registry import family
from decomp.oracle.inputs.draws import Calls, Draw
from decomp.oracle.inputs.regimes import Regime, regimes
from decomp.oracle.inputs.values import boundaries, codes, inexact_in
from prims import dtypes
from prims.core import Array
from prims.dtypes import DType
from refs import Tensor

ROUNDED = regimes("special large offset")
EVERY_DTYPE = sorted(dtypes.ALL, key=lambda dtype: (dtype != dtypes.float16, dtype.name))


def convertible(d: Draw, target: DType) -> Array:
    """Data to convert. A float that an integer dtype cannot hold has no defined result."""
    shape = d.afforded(d.shape(1, 2, 3, 0))
    is_limited = d.dtype in dtypes.ANY_INEXACT and target in dtypes.ANY_INTEGER
    if d.plan.regime not in (Regime.ORDINARY, Regime.LATE) and not is_limited:
        return d(*shape)
    values = inexact_in(d.dtype, target)
    return np.array(d.rng.choice(values, shape) if d.plan.sizes or not shape else values)


def storage_conversions(dtype: DType) -> Iterator[tuple[Array, DType]]:
    """Data and targets, into and out of `dtype` if it is a storage dtype. No other asks for one."""
    for other in (dtypes.float32, dtypes.float16, dtypes.bfloat16, dtypes.float64):
        if dtype in dtypes.FLOAT8:
            yield from ((boundaries(other, dtype), dtype), (codes(dtype), other))
        elif dtype in dtypes.WIDE_UNSIGNED:
            yield inexact_in(other, dtype), dtype


def _converted(d: Draw, target: DType) -> Calls:
    yield call(convertible(d, target))


for _method, _target in {
    Tensor.bfloat16: dtypes.bfloat16, Tensor.half: dtypes.float16, Tensor.float: dtypes.float32,
    Tensor.double: dtypes.float64, Tensor.chalf: dtypes.complex32, Tensor.cfloat: dtypes.complex64,
    Tensor.cdouble: dtypes.complex128, Tensor.bool: dtypes.bool_, Tensor.byte: dtypes.uint8,
    Tensor.char: dtypes.int8, Tensor.short: dtypes.int16, Tensor.int: dtypes.int32,
    Tensor.long: dtypes.int64,
}.items():  # fmt: skip
    family(_method, regimes=ROUNDED)(partial(_converted, target=_target))


@family("to", regimes=ROUNDED)
def _to(d: Draw) -> Calls:
    target = d.pick("dtype", *EVERY_DTYPE)
    yield from (call(convertible(d, target), target), call(d(3), d.dtype, copy=True))
    yield from (call(*pair) for pair in storage_conversions(d.dtype))


def _value(d: Draw) -> object:
    return d.number(d.pick("value", 2.5, -3, 0.1, 0))


@family(refs.zeros, refs.ones, refs.full, regimes=())
@family(Tensor.new_zeros, Tensor.new_ones, Tensor.new_full, regimes=())
def _filled(d: Draw) -> Calls:
    like = [d(2)] if d.takes("input") else []
    value = [_value(d)] if d.takes("fill_value") else []
    dtype = d.pick("dtype", {"dtype": d.dtype}, {}, {"dtype": d.wider})
    yield from (call(*like, size, *value, **dtype) for size in (d.afforded(d.shape()), (-1,)))


@family(refs.scalar_tensor, regimes=())
def _scalar(d: Draw) -> Calls:
    yield call(_value(d), **d.pick("dtype", {"dtype": d.dtype}, {}, {"dtype": d.wider}))


@family(refs.fill, refs.fill_, refs.full_like, regimes=())
def _filled_like(d: Draw) -> Calls:
    yield call(d(*d.shape()), _value(d), **d.options(dtype=[d.wider]))


def most_counted(d: Draw) -> float:
    """How far a count may go, so that thrice as much is in the range of the dtype."""
    return (
        dtypes.limits(d.dtype)[1] // 4 if d.dtype in (*dtypes.INTEGER, dtypes.float16) else math.inf
    )


@family(refs.arange, regimes=())
def _arange(d: Draw) -> Calls:
    n = d.size("length", most=most_counted(d))
    rows: list[tuple[float, ...]] = [(n,), (2, n + 2), (1, 3 * n, 3), (2 * n, 0, -2)]
    rows += [(-1.5, n * 0.75 - 1.4, 0.75)] * (d.dtype in dtypes.FLOATING)
    yield call(*d.pick("range", *rows), dtype=d.dtype)
    rows = [(0, 5, 0), (5, 0), *[(2.5,), (0, 1, 0.3), (0, math.inf)] * (d.dtype in dtypes.FLOATING)]
    yield from (call(*row, dtype=d.dtype) for row in rows)
    yield from (call(5), call(2, 9), call(5, dtype=d.wider))


@family(refs.linspace, refs.logspace, regimes=())
def _spaced(d: Draw) -> Calls:
    """Integers are asked for only where every step is whole."""
    steps = d.size("steps") if d.dtype in dtypes.INEXACT else d.pick("steps", 3, 2, 1, 0)
    ends = d.pick("ends", (0, 2), (2, 0), (1, 1))
    yield call(*ends, steps, **d.options(base=[2.0]), dtype=d.dtype)
    yield from (call(0, 3, 4), call(3, -2, 10), call(0, 1, -1), call(0, 2, 3, dtype=d.wider))


@family(refs.eye, regimes=())
def _eye(d: Draw) -> Calls:
    yield call(*d.afforded((d.size("rows"), d.size("columns"))), dtype=d.dtype)
    yield from (call(131), call(0), call(-1), call(2, dtype=d.wider))


@family(refs.tril_indices, refs.triu_indices, regimes=())
def _triangle_indices(d: Draw) -> Calls:
    size = d.afforded((d.size("rows"), d.size("columns")))
    yield call(*size, **d.options(offset=(1, -1, 9, -9), dtype=[dtypes.int32]))
    yield call(-1, 2)
