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
from prims.ops.indexing import combining, gather, position_dtype, positions, require_combiner
from prims.ops.logic import bitwise_or, eq, where
from prims.ops.rules import common_dtype, linear, partials, require_dims, shifted, without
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
    """`x` moved along `dim`, with `value` flowing in."""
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
    "The 'sum', 'prod', 'max' or 'min' of `x` along `dims`, which are dropped. NaN propagates.",
    _reduce_spec,
    kernels.reduce,
    dtypes=dtypes.ALL,
    jvp=partials(_reduce_jvp),
    transpose=lambda ct, index, x, dims, combiner: _spread(ct, x, dims),
    batch=lambda x, dims, combiner: reduce(x, shifted(dims), combiner),
    rounding=combining,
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
    # The product rule on spans that double in length: unlike y * cumsum(t / x), right at zeros.
    span = 1
    while span < x.shape[dim]:
        earlier = _delayed(x, dim, span, 1)
        t = add(mul(t, earlier), mul(_delayed(t, dim, span, 0), x))
        x, span = mul(x, earlier), 2 * span
    return t


scan: Prim = Prim(
    "scan",
    "The running 'sum', 'prod', 'max' or 'min' of `x` along `dim`. NaN propagates.",
    _scan_spec,
    kernels.scan,
    dtypes=dtypes.ALL,
    jvp=partials(_scan_jvp),
    transpose=lambda ct, index, x, dim, combiner: flip(scan(flip(ct, [dim]), dim, "sum"), [dim]),
    rounding=combining,
)


def _argreduce_spec(x: Value, *, dim: int, combiner: str, dtype: DType | None = None) -> Spec:
    require_dims(x, dim)
    require_combiner(x, combiner, "max", "min")
    _require_elements(x, dim)
    return Spec(without(x.shape, dim), position_dtype(dtype, x.shape[dim]))


argreduce = Prim(
    "argreduce",
    """The position along `dim` of the first NaN, or else of the first 'max' or 'min'.

    It is in `dtype`, or else int64.
    """,
    _argreduce_spec,
    kernels.argreduce,
    dtypes=dtypes.REAL,
)


def _argsort_spec(
    x: Value, *, dim: int, descending: bool = False, dtype: DType | None = None
) -> Spec:
    require_dims(x, dim)
    return Spec(x.shape, position_dtype(dtype, x.shape[dim]))


argsort = Prim(
    "argsort",
    """The positions that sort `x` along `dim`. Equals keep their order, and NaN is the greatest.

    They are in `dtype`, or else int64.
    """,
    _argsort_spec,
    kernels.argsort,
    dtypes=dtypes.REAL,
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


matmul: Prim = Prim(
    "matmul",
    """The matrix product over the last two dimensions; the others must be equal.

    Products of half precision are summed in single precision. With that as `dtype` the sum is the
    result, and otherwise it is rounded once, to the operands' dtype.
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
)


def _fft_spec(x: Value, *, dim: int, inverse: bool = False) -> Spec:
    require_dims(x, dim)
    return spec_of(x)


fft: Prim = linear(
    "fft",
    "The discrete Fourier transform along `dim`, or its inverse; neither is normalised.",
    _fft_spec,
    kernels.fft,
    lambda ct, index, x, dim, inverse: fft(ct, dim, not inverse),
    dtypes=dtypes.COMPLEX,
)
