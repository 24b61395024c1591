"""Calls of the ops that create tensors and convert them."""

import itertools
from typing import Any

from decomp.oracle.calls import call
from decomp.oracle.inputs.draws import Calls, Draw, family, regimes
from decomp.oracle.inputs.shapes import SHAPES
from prims import dtypes


@family("bfloat16 bool cdouble cfloat chalf double float half", regimes("special large offset"))
@family("byte char int long short", ())
def _converted(d: Draw) -> Calls:
    """A float that the integer dtype cannot hold has no defined result, so there is none."""
    to_integer = d.op in ("byte", "char", "int", "long", "short") and d.dtype in dtypes.INEXACT
    for shape in ((40,), (3, 4), (), (0, 2)):
        yield call(d.between(0 if d.op == "byte" else -99, 99, *shape) if to_integer else d(*shape))


@family("to", ())
def _to(d: Draw) -> Calls:
    for dtype in sorted(dtypes.ALL, key=str):
        yield call(d.between(0, 99, 3, 4), dtype)
    yield call(d(3), d.dtype, copy=True)


_SIZES = ((2, 3), (), (0,), (4, 1, 2), (-1,))


@family("zeros ones full scalar_tensor new_zeros new_ones new_full", ())
def _filled(d: Draw) -> Calls:
    like = [d(2)] if d.op.startswith("new_") else []
    for size, x in zip(_SIZES, (2.5, -3, 1, 0.1, 1), strict=True):
        value = [d.number(x)] if d.op.endswith(("full", "tensor")) else []
        sized = [] if d.op == "scalar_tensor" else [size]
        yield call(*like, *sized, *value, dtype=d.dtype)
        yield call(*like, *sized, *value)


@family("fill fill_ full_like", ())
def _filled_like(d: Draw) -> Calls:
    for shape, x in zip(SHAPES, itertools.cycle((2.5, -3, 1, 0.1, 0))):
        yield call(d(*shape), d.number(x))
    if d.op == "full_like":
        yield call(d(2), 3, dtype=d.wider)


@family("arange", ())
def _arange(d: Draw) -> Calls:
    rows: list[tuple[Any, ...]] = [
        (5,),
        (0,),
        (2, 9),
        (1, 10, 3),
        (9, 0, -2),
        (3, 3),
        (0, 5, 0),
        (5, 0),
    ]
    if d.dtype in dtypes.FLOATING:
        rows += [(2.5,), (0, 1, 0.125), (-1.5, 2, 0.75), (0, 1, 0.3), (0, 3000), (0, float("inf"))]
    yield from (call(*row, dtype=d.dtype) for row in rows)
    yield from (call(*row) for row in rows[:3])


@family("linspace logspace", ())
def _spaced(d: Draw) -> Calls:
    rows = [(0, 2, 3), (2, 0, 3), (1, 1, 4), (1, 2, 1), (0, 1, 0), (0, 1, -1)]
    rows += [(-1, 2, 7), (0, 1, 300), (3, -2, 10)] * (d.dtype in dtypes.INEXACT)
    yield from (call(*row, dtype=d.dtype) for row in rows)
    yield call(0, 3, 4, base=2.0, dtype=d.dtype) if d.op == "logspace" else call(0, 3, 4)


@family("eye", ())
def _eye(d: Draw) -> Calls:
    yield from (call(*row, dtype=d.dtype) for row in ((3,), (2, 4), (4, 2), (0,), (2, 0), (-1,)))
    yield call(2)


@family("tril_indices triu_indices", ())
def _triangle_indices(d: Draw) -> Calls:
    for size, offset in itertools.product(((3, 4), (4, 2), (0, 3), (-1, 2)), (0, 1, -1, 9, -9)):
        yield call(*size, offset)


@family("fftfreq rfftfreq", ())
def _frequencies(d: Draw) -> Calls:
    yield from (call(n, step, dtype=d.dtype) for n in (5, 4, 1) for step in (1.0, 0.25))
