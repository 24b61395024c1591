"""Prims that address elements by position: iota, gather, scatter and affine views."""

import math
from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Shape, Spec, Value, spec_of
from prims.dtypes import DType
from prims.errors import OutOfRangeError
from prims.kernels import shapes as shape_kernels
from prims.kernels import structure as kernels
from prims.layout import Layout, equal_shapes
from prims.ops.arithmetic import add, div, mul, sub
from prims.ops.conversions import cast_like
from prims.ops.logic import eq, where
from prims.ops.rules import (
    OperandDims,
    Tangents,
    beside_dim,
    common_dtype,
    linear,
    require_dims,
    require_one_per_dim,
    without,
)
from prims.ops.shapes import broadcast_in_dim, full, require_sizes, reshape
from prims.prim import Prim, require, require_dtype
from prims.symbolic import definitely, expect
from prims.traits import Rounding

#: The dtypes that a position may have.
INDEX = frozenset({dtypes.int16, dtypes.int32, dtypes.int64})

_INDEXING = """
`index` is int16, int32 or int64. It has the rank of `x` and the same sizes outside `dim`, and any
size along `dim`. Each of its elements must be from 0 to `x.shape[dim] - 1`. Any other raises
IndexError: a negative one does not count from the end, and none is clamped or dropped.
"""
COMBINING = """
The combiners "sum", "prod", "max" and "min" are the prims `add`, `mul`, `maximum` and `minimum`.
So integers wrap and are not widened, bools combine by or and by and, a NaN among the elements gives
NaN, and "max" and "min" take no complex dtype. Half precision is combined in single precision and
rounded once, at the end.

The order in which elements combine is left open. So is all that depends on it: the rounding, within
the bound that `decomp.check` allows, and whether a partial result overflows. The sign of a zero
that comes of combining is left open too.
"""
POSITIONS = """
Positions count from 0. They are int64, unless `dtype` is given as int16, int32 or int64. It must
then be able to hold the last position.
"""


def position_dtype(dtype: DType | None, length: int) -> DType:
    """The dtype of positions along `length` elements: `dtype`, which must hold them, or int64."""
    if dtype is None:
        return dtypes.int64
    require(dtype in INDEX, f"positions must be one of {dtypes.listed(INDEX)}, got {dtype}.")
    require(expect(length - 1 <= dtypes.limits(dtype)[1]), f"{dtype} cannot count to {length}.")
    return dtype


def _iota_spec(*, length: int, dtype: DType = dtypes.int64) -> Spec:
    require_sizes((length,))
    require(dtype in iota.dtypes, "it counts in an integer dtype; convert the result.")
    return Spec((length,), dtype)


iota: Prim = Prim(
    "iota",
    """The vector of the integers from 0 to `length - 1`, in `dtype`.

    It has no operand, and `length` may be 0. An integer that `dtype` cannot hold wraps.

    >>> prims.iota(length=4, dtype=np.int32)
    array([0, 1, 2, 3], dtype=int32)
    """,
    _iota_spec,
    lambda length, dtype: np.arange(length).astype(dtype, copy=False),
    dtypes=dtypes.INTEGER,
)


def positions(shape: Shape, dim: int) -> Any:
    """The position along `dim` of each element of `shape`."""
    return broadcast_in_dim(iota(length=shape[dim]), shape=shape, dims=(dim,))


def flattened(x: Value) -> Any:
    """`x` in one dimension."""
    return reshape(x, shape=(math.prod(x.shape),))


def _gather_spec(x: Value, index: Value, *, dim: int) -> Spec:
    require_dims(x, dim)
    require_dtype(index.dtype, INDEX)
    if index.ndim != x.ndim or not equal_shapes(without(x.shape, dim), without(index.shape, dim)):
        raise RuntimeError(f"shape {x.shape} and index {index.shape} differ outside dim {dim}.")
    return Spec(index.shape, x.dtype)


def _gather_tile(along: int, x: Value, index: Value, dim: int) -> OperandDims:
    return None if along == dim else along, along


gather: Prim = linear(
    "gather",
    """The elements of `x` at the positions along `dim` that `index` gives.

    For three dims and `dim=1`, element `[i, j, k]` of the result is `x[i, index[i, j, k], k]`, and
    likewise for any others. The result has the shape of `index` and the dtype of `x`.

    >>> prims.gather(np.array([[1, 2, 3], [4, 5, 6]]), np.array([[2, 2], [0, 1]]), dim=1)
    array([[3, 3],
           [4, 5]])
    """,
    _gather_spec,
    kernels.gather,
    lambda ct, _, x, index, dim: scatter(full(x.shape, 0, x.dtype), index, ct, dim, "sum"),
    rounding=Rounding.NEVER,
    notes=_INDEXING,
    tile=_gather_tile,
)


def require_combiner(x: Value, combiner: str, *known: str) -> None:
    """Refuse a combiner that is not among `known`, or that needs arithmetic which `x` lacks."""
    require(combiner in known, f"the combiner must be one of {known}, got {combiner!r}.")
    if combiner != "set":
        require_dtype(x.dtype, dtypes.REAL if combiner in ("max", "min") else dtypes.ALL)


def combining(combiner: str) -> Rounding:
    """How a combiner rounds: not at all, if it only picks an element."""
    return Rounding.SEVERAL if combiner in ("sum", "prod") else Rounding.NEVER


def _scatter_spec(
    x: Value, index: Value, source: Value, *, dim: int, combiner: str = "set"
) -> Spec:
    _gather_spec(x, index, dim=dim)
    common_dtype([x, source])
    require_combiner(x, combiner, "set", *kernels.COMBINERS)
    require(equal_shapes(index.shape, source.shape), "index and source must have one shape.")
    return spec_of(x)


def _scatter_extremum_jvp(
    tx: Value, ts: Value, y: Value, x: Value, index: Value, source: Value, dim: int
) -> Any:
    """The tangent of an extremum is the mean of those of the elements that equal it."""
    own, sent = cast_like(eq(x, y), x), cast_like(eq(source, gather(y, index, dim)), x)
    total = scatter(mul(tx, own), index, mul(ts, sent), dim, "sum")
    return div(total, scatter(own, index, sent, dim, "sum"))


def _scatter_product_jvp(
    tx: Value, ts: Value, y: Value, x: Value, index: Value, source: Value, dim: int
) -> Any:
    """A factor's slope is the product of the others: of the nonzero ones, times any zeros."""
    is_zero = eq(source, 0)
    safe = where(is_zero, 1, source)
    none = full(x.shape, 0, x.dtype)
    nonzero = gather(scatter(x, index, safe, dim, "prod"), index, dim)
    count = gather(scatter(none, index, cast_like(is_zero, x), dim, "sum"), index, dim)
    other_count = sub(count, cast_like(is_zero, x))
    # A lone other zero is kept as a variable, not as the number 0, for the second derivative.
    zeros = where(is_zero, source, 0)
    other_zero = sub(gather(scatter(none, index, zeros, dim, "sum"), index, dim), zeros)
    factor = where(eq(other_count, 0), 1, where(eq(other_count, 1), other_zero, 0))
    slope = mul(div(nonzero, safe), factor)
    return scatter(
        mul(tx, scatter(add(none, 1), index, source, dim, "prod")),
        index,
        mul(ts, slope),
        dim,
        "sum",
    )


def _scatter_jvp(
    tangents: Tangents, y: Value, x: Value, index: Value, source: Value, dim: int, combiner: str
) -> Any:
    tx, ts = (
        full(v.shape, 0, v.dtype) if t is None else t
        for t, v in ((tangents[0], x), (tangents[2], source))
    )
    if combiner in ("set", "sum"):
        return scatter(tx, index, ts, dim, combiner)
    rule = _scatter_product_jvp if combiner == "prod" else _scatter_extremum_jvp
    return rule(tx, ts, y, x, index, source, dim)


def _scatter_transpose(
    ct: Value, operand: int, x: Value, index: Value, source: Value, dim: int, combiner: str
) -> Any:
    if operand == 2:
        return gather(ct, index, dim)
    return scatter(ct, index, full(index.shape, 0, x.dtype), dim) if combiner == "set" else ct


scatter: Prim = Prim(
    "scatter",
    """A copy of `x`, with each element of `source` combined in at the position that `index` gives.

    For three dims and `dim=1`, `source[i, j, k]` goes to `[i, index[i, j, k], k]`, and likewise for
    any others. `source` has the shape of `index` and the dtype of `x`. The result has the shape and
    the dtype of `x`, and keeps its elements where none goes.

    With the combiner "set", the element of `source` replaces that of `x`. If several go to one
    place, the last of them along `dim` wins. With any other combiner, all of them are combined with
    the element of `x`. Only "set" takes the storage dtypes.

    >>> x, index, source = np.array([1, 1, 1]), np.array([2, 0, 2]), np.array([10, 20, 30])
    >>> prims.scatter(x, index, source, dim=0)
    array([20,  1, 30])
    >>> prims.scatter(x, index, source, dim=0, combiner="sum")
    array([21,  1, 41])
    """,
    _scatter_spec,
    kernels.scatter,
    jvp=_scatter_jvp,
    transpose=_scatter_transpose,
    rounding=combining,
    notes=_INDEXING + COMBINING,
    tile=beside_dim,
)


def _affine_spec(x: Value, *, shape: Shape, starts: Shape, steps: tuple[Shape, ...]) -> Spec:
    require_sizes(shape)
    require_one_per_dim(x, starts, *steps)
    require(len(steps) == len(shape), "expected one step for each dimension of the result.")
    require(all(expect(n >= 0) for row in (starts, *steps) for n in row), "a step is negative.")
    if not any(definitely(size == 0) for size in shape):
        for dim, start in enumerate(starts):
            last = start + sum((n - 1) * step[dim] for n, step in zip(shape, steps, strict=True))
            if not expect(last < x.shape[dim]):
                raise OutOfRangeError(f"index {last} is out of bounds for size {x.shape[dim]}.")
    return Spec(shape, x.dtype)


def _affine_transpose(ct: Value, index: int, x: Value, **attrs: Any) -> Any:
    count = math.prod(x.shape)
    places = flattened(affine_view(reshape(iota(length=count), shape=x.shape), **attrs))
    return reshape(scatter(full((count,), 0, x.dtype), places, flattened(ct), 0, "sum"), x.shape)


def _affine_batch(x: Value, shape: Shape, starts: Shape, steps: tuple[Shape, ...]) -> Any:
    along_batch = (1, *(0 for _ in starts))
    steps = (along_batch, *((0, *step) for step in steps))
    return affine_view(x, shape=(x.shape[0], *shape), starts=(0, *starts), steps=steps)


def _affine_layout(
    x: Spec, layout: Layout, shape: Shape, starts: Shape, steps: tuple[Shape, ...]
) -> Layout:
    def distance(move: Shape) -> int:
        return sum(stride * n for stride, n in zip(layout.strides, move, strict=True))

    return Layout(tuple(map(distance, steps)), layout.offset + distance(starts))


affine_view: Prim = linear(
    "affine_view",
    """An array of `shape`, each of whose dims takes a fixed step through `x`.

    Its element `[i, j, ...]` is `x[starts + i * steps[0] + j * steps[1] + ...]`.

    `steps` has one entry for each dim of the result. `starts` and each of those entries are vectors
    with one number for each dim of `x`, and no number is negative. So they count positions in `x`,
    and do not depend on how it lies in memory. Every element that is named must lie within `x`, and
    one may be named many times. The dtype is kept.

    >>> x = np.array([[1, 2, 3], [4, 5, 6]])
    >>> prims.affine_view(x, shape=(2,), starts=(0, 1), steps=((1, 1),))  # A diagonal.
    array([2, 6])
    """,
    _affine_spec,
    shape_kernels.affine_view,
    _affine_transpose,
    batch=_affine_batch,
    layout=_affine_layout,
    rounding=Rounding.NEVER,
)
