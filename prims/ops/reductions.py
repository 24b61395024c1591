"""Prims that combine elements along dimensions: reductions, scans, sorting, matmul and the FFT."""

import math
from typing import Any

from prims import dtypes
from prims.core import Shape, Spec, Value, spec_of
from prims.dtypes import DType
from prims.kernels import structure as kernels
from prims.layout import equal_shapes
from prims.ops.arithmetic import add, conj, div, mul
from prims.ops.conversions import cast_like, convert_element_type
from prims.ops.indexing import (
    COMBINING,
    POSITIONS,
    combining,
    gather,
    position_dtype,
    positions,
    require_combiner,
)
from prims.ops.logic import bitwise_or, eq, where
from prims.ops.rules import (
    OperandDims,
    beside_dim,
    common_dtype,
    linear,
    partials,
    require_dims,
    shifted,
    without,
)
from prims.ops.shapes import broadcast_in_dim, flip, pad_along, reshape, slice_along, transpose
from prims.prim import Prim, require
from prims.symbolic import expect


def _require_elements(x: Value, *dims: int) -> None:
    require(all(expect(x.shape[dim] > 0) for dim in dims), "no elements have a max or a min.")


def _reduce_spec(x: Value, *, dims: Shape, combiner: str) -> Spec:
    require_dims(x, *dims)
    require_combiner(x, combiner, *kernels.COMBINERS)
    if combiner in ("max", "min"):
        _require_elements(x, *dims)
    return Spec(without(x.shape, *dims), x.dtype)


def _spread(y: Value, x: Value, dims: Shape) -> Any:
    """A reduction of `x`, repeated along the `dims` that it lost."""
    return broadcast_in_dim(y, shape=x.shape, dims=without(tuple(range(x.ndim)), *dims))


def _delayed(x: Value, dim: int, distance: int, value: int) -> Any:
    """`x` shifted by `distance` toward the end of `dim`, and filled with `value` at the start."""
    return slice_along(pad_along(x, dim, distance, 0, value), dim, 0, x.shape[dim])


def _product_jvp(t: Value, x: Value, dims: Shape) -> Any:
    """A factor's slope is the product of those before it and those after, with no division."""
    kept = without(tuple(range(x.ndim)), *dims)
    shape, last = (*without(x.shape, *dims), math.prod(x.shape[dim] for dim in dims)), len(kept)
    t, x = (reshape(transpose(v, order=kept + dims), shape=shape) for v in (t, x))
    before = _delayed(scan(x, last, "prod"), last, 1, 1)
    after = flip(_delayed(scan(flip(x, [last]), last, "prod"), last, 1, 1), [last])
    return reduce(mul(t, mul(before, after)), [last], "sum")


def _is_extremum(x: Value, extremum: Value) -> Any:
    return bitwise_or(eq(x, extremum), eq(eq(x, x), False))


def _reduce_jvp(t: Value, y: Value, x: Value, dims: Shape, combiner: str) -> Any:
    if combiner == "sum":
        return reduce(t, dims, "sum")
    if combiner == "prod":
        return _product_jvp(t, x, dims)
    chosen = _is_extremum(x, _spread(y, x, dims))
    count = reduce(cast_like(chosen, x), dims, "sum")
    return div(reduce(where(chosen, t, 0), dims, "sum"), count)


reduce: Prim = Prim(
    "reduce",
    """The elements of `x`, combined along `dims` by `combiner`.

    `dims` are distinct and in any order. The result has the shape of `x` without them, and its
    dtype. If `dims` is empty, nothing is combined and the result equals `x`. The "sum" of no
    elements is 0, and their "prod" is 1. For "max" and "min", no dim in `dims` may have the size 0.

    >>> prims.reduce(np.array([[1, 2, 3], [4, 5, 6]]), dims=(1,), combiner="sum")
    array([ 6, 15])
    >>> prims.reduce(np.array([1.0, np.nan]), dims=(0,), combiner="max")
    array(nan)
    """,
    _reduce_spec,
    kernels.reduce,
    dtypes=dtypes.ALL,
    jvp=partials(_reduce_jvp),
    transpose=lambda ct, index, x, dims, combiner: _spread(ct, x, dims),
    batch=lambda x, dims, combiner: reduce(x, shifted(dims), combiner),
    rounding=combining,
    notes=COMBINING,
    tile=lambda along, x, dims, combiner: (without(tuple(range(x.ndim)), *dims)[along],),
)


def _scan_spec(x: Value, *, dim: int, combiner: str) -> Spec:
    require_dims(x, dim)
    require_combiner(x, combiner, *kernels.COMBINERS)
    return spec_of(x)


def _scan_jvp(t: Value, y: Value, x: Value, dim: int, combiner: str) -> Any:
    if combiner == "sum":
        return scan(t, dim, "sum")
    if combiner != "prod":
        latest = scan(where(_is_extremum(x, y), positions(x.shape, dim), 0), dim, "max")
        return gather(t, latest, dim)
    # The product rule, over spans that double in length. `y * cumsum(t / x)` would fail at a zero.
    span = 1
    while span < x.shape[dim]:
        earlier = _delayed(x, dim, span, 1)
        t = add(mul(t, earlier), mul(_delayed(t, dim, span, 0), x))
        x, span = mul(x, earlier), 2 * span
    return t


scan: Prim = Prim(
    "scan",
    """The running combination of the elements of `x` along `dim`, by `combiner`.

    Element `i` of the result combines the elements from 0 to `i`, both included. The shape and the
    dtype are kept, and `dim` may be empty.

    >>> prims.scan(np.array([1, 2, 3]), dim=0, combiner="sum")
    array([1, 3, 6])
    >>> prims.scan(np.array([2.0, 1.0, np.nan, 3.0]), dim=0, combiner="max")
    array([ 2.,  2., nan, nan])
    """,
    _scan_spec,
    kernels.scan,
    dtypes=dtypes.ALL,
    jvp=partials(_scan_jvp),
    transpose=lambda ct, index, x, dim, combiner: flip(scan(flip(ct, [dim]), dim, "sum"), [dim]),
    rounding=combining,
    notes=COMBINING,
    tile=beside_dim,
)


def _argreduce_spec(x: Value, *, dim: int, combiner: str, dtype: DType | None = None) -> Spec:
    require_dims(x, dim)
    require_combiner(x, combiner, "max", "min")
    _require_elements(x, dim)
    return Spec(without(x.shape, dim), position_dtype(dtype, x.shape[dim]))


argreduce = Prim(
    "argreduce",
    """The position along `dim` of the greatest or the least element.

    `combiner` is "max" or "min". Of several equal elements it is the first, and 0 equals -0. If
    there is a NaN, it is the first NaN, for either combiner. `dim` must not be empty. The result
    has the shape of `x` without `dim`.

    >>> prims.argreduce(np.array([[1, 3, 3], [1, np.nan, 3]]), dim=1, combiner="max")
    array([1, 1])
    """,
    _argreduce_spec,
    kernels.argreduce,
    dtypes=dtypes.REAL,
    notes=POSITIONS,
    tile=lambda along, x, dim, **_: (along + (along >= dim),),
)


def _argsort_spec(
    x: Value, *, dim: int, descending: bool = False, dtype: DType | None = None
) -> Spec:
    require_dims(x, dim)
    return Spec(x.shape, position_dtype(dtype, x.shape[dim]))


argsort = Prim(
    "argsort",
    """The positions along `dim` that sort `x`, from the least up, or if `descending` the other way.

    The result has the shape of `x`, and gathering `x` by it gives the sorted elements. The sort is
    stable in both directions: equal elements keep their order. 0 equals -0. Every NaN is equal to
    every other, whatever its sign, and is greater than inf.

    >>> x = np.array([2.0, np.nan, 1.0, 2.0])
    >>> prims.argsort(x, dim=0), prims.argsort(x, dim=0, descending=True)
    (array([2, 0, 3, 1]), array([1, 0, 3, 2]))
    """,
    _argsort_spec,
    kernels.argsort,
    dtypes=dtypes.REAL,
    notes=POSITIONS,
    tile=beside_dim,
)


def _matmul_spec(a: Value, b: Value, *, dtype: DType | None = None) -> Spec:
    if min(a.ndim, b.ndim) < 2 or not equal_shapes((*a.shape[:-2], a.shape[-1]), b.shape[:-1]):
        raise RuntimeError(f"shapes {a.shape} and {b.shape} are not (..., m, k) and (..., k, n).")
    summed = dtypes.computation(common_dtype([a, b]))
    if dtype is not None and dtype != summed:
        raise RuntimeError(f"products of {a.dtype} are summed in {summed}, not {dtype}.")
    return Spec((*a.shape[:-1], b.shape[-1]), a.dtype if dtype is None else dtype)


def adjoint(x: Value) -> Any:
    """The conjugate transpose of each matrix."""
    return transpose(conj(x), order=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def _matmul_transpose(
    ct: Value, index: int, a: Value, b: Value, dtype: DType | None = None
) -> Value:
    other = adjoint(a if index else b)
    if dtype is not None:
        other = convert_element_type(other, dtype)
    gradient: Value = matmul(other, ct) if index else matmul(ct, other)
    return gradient if dtype is None else convert_element_type(gradient, a.dtype)


def _matmul_tile(along: int, a: Value, b: Value, **_: object) -> OperandDims:
    return None if along == a.ndim - 1 else along, None if along == a.ndim - 2 else along


matmul: Prim = Prim(
    "matmul",
    """The product of each matrix of `a` with the same one of `b`.

    `a` has the shape `(..., m, k)`, `b` has `(..., k, n)`, and the result has `(..., m, n)`. The
    leading dims are equal, and do not broadcast. Element `[..., i, j]` is the sum over `p` of
    `a[..., i, p] * b[..., p, j]`, which is 0 if `k` is 0. Nothing is conjugated.

    The operands and the result have one dtype. Integers wrap in it. Half precision is multiplied
    and summed in single precision, and rounded once, at the end. `dtype` may name only the dtype of
    that sum, and makes it the result's: float32 for float16 and bfloat16, complex64 for complex32,
    and for any other the operands' own.

    No term may be skipped, so a zero times an infinity or a NaN gives NaN. The order of the sum is
    left open, and so are fused multiply-adds, overflow of a partial sum and the sign of a zero.

    >>> prims.matmul(np.array([[1, 2]]), np.array([[3, 4], [5, 6]]))
    array([[13, 16]])
    >>> a = np.array([[300]], np.float16)
    >>> prims.matmul(a, a), prims.matmul(a, a, dtype=np.float32)
    (array([[inf]], dtype=float16), array([[90000.]], dtype=float32))
    """,
    _matmul_spec,
    kernels.matmul,
    dtypes=dtypes.NUMERIC,
    jvp=partials(
        lambda t, y, a, b, **attrs: matmul(t, b, **attrs),
        lambda t, y, a, b, **attrs: matmul(a, t, **attrs),
    ),
    transpose=_matmul_transpose,
    batch=lambda a, b, **attrs: matmul(a, b, **attrs),
    tile=_matmul_tile,
)


def _fft_spec(x: Value, *, dim: int, inverse: bool = False) -> Spec:
    require_dims(x, dim)
    return spec_of(x)


fft: Prim = linear(
    "fft",
    """The discrete Fourier transform of `x` along `dim`. The shape and the dtype are kept.

    Along a dim of `n` elements, element `k` is the sum over `j` of `x[j] * e^(-2 pi i j k / n)`.
    With `inverse` the exponent is positive. Neither direction divides by `n`, so one after the
    other gives `n * x`. `n` may be any size, even 0. An element that is not finite leaves the whole
    of its transform open.

    >>> prims.fft(np.array([1, 1j, 0, 0]), dim=0)
    array([1.+1.j, 2.+0.j, 1.-1.j, 0.+0.j])
    """,
    _fft_spec,
    kernels.fft,
    lambda ct, index, x, dim, inverse: fft(ct, dim, not inverse),
    dtypes=dtypes.COMPLEX,
    tile=beside_dim,
)
