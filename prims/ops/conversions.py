"""Pointwise prims that change the dtype of an element, or hand it on unchanged."""

from typing import Any

from prims import dtypes
from prims.core import Rule, Spec, Value, spec_of
from prims.dtypes import COMPLEX, FLOATING, DType
from prims.kernels import pointwise as kernels
from prims.layout import Layout
from prims.ops.rules import constant, linear, partials, pointwise, same
from prims.prim import Prim, require
from prims.traits import Rounding


def cast_like(x: Value, like: Value) -> Any:
    """`x` in the dtype of `like`."""
    return x if x.dtype == like.dtype else convert_element_type(x, dtype=like.dtype)


convert_element_type: Prim = linear(
    "convert_element_type",
    "`x` as `dtype`. Floats truncate to integers, integers wrap, and an imaginary part is dropped.",
    lambda x, *, dtype: Spec(x.shape, dtype),
    kernels.convert,
    lambda ct, index, x, dtype: cast_like(ct, x),
    pointwise=True,
    rounding=Rounding.NEVER,
)


def _bitcast_spec(x: Value, *, dtype: DType) -> Spec:
    old, new = x.dtype.itemsize, dtype.itemsize
    if new <= old:
        return Spec((*x.shape, old // new) if new < old else x.shape, dtype)
    fits = x.ndim and x.shape[-1] == new // old
    require(fits, f"{x.dtype} needs a last dimension of {new // old} to become {dtype}.")
    return Spec(x.shape[:-1], dtype)


def _bitcast_jvp(t: Value, y: Value, x: Value, dtype: DType) -> Any:
    """Only regrouping complex numbers and their parts keeps the numbers' meaning."""
    same_parts = dtypes.INFO[dtype].real == dtypes.INFO[x.dtype].real
    return bitcast(t, dtype=dtype) if same_parts else None


def _bitcast_layout(x: Spec, layout: Layout, dtype: DType) -> Layout | None:
    old, new = x.dtype.itemsize, dtype.itemsize
    if new <= old:
        strides = tuple(stride * (old // new) for stride in layout.strides)
        return Layout((*strides, 1) if new < old else strides, layout.offset * (old // new))
    if layout.strides[-1] != 1:
        return None
    return Layout(tuple(s * old // new for s in layout.strides[:-1]), layout.offset * old // new)


bitcast: Prim = Prim(
    "bitcast",
    "The bits of `x` read as `dtype`. A narrower one adds a last dimension; a wider consumes it.",
    _bitcast_spec,
    kernels.bitcast,
    jvp=partials(_bitcast_jvp),
    transpose=lambda ct, index, x, dtype: bitcast(ct, dtype=x.dtype),
    layout=_bitcast_layout,
    pointwise=True,
    rounding=Rounding.NEVER,
)
complex: Prim = pointwise(
    "complex",
    "`a + bi`.",
    kernels.make_complex,
    FLOATING - {dtypes.bfloat16},
    lambda t, y, a, b: complex(t, 0),
    lambda t, y, a, b: complex(0, t),
    result=lambda dtype: dtypes.INFO[dtype].complex,
    transpose=lambda ct, index, a, b: imag(ct) if index else real(ct),
    widen=False,
    rounding=Rounding.NEVER,
)


def _part(name: str, doc: str, kernel: Rule, position: int) -> Prim:
    return linear(
        name,
        doc,
        lambda z: Spec(z.shape, dtypes.INFO[z.dtype].real),
        kernel,
        lambda ct, index, z: complex(0, ct) if position else complex(ct, 0),
        dtypes=COMPLEX,
        layout=lambda z, at: Layout(tuple(2 * s for s in at.strides), 2 * at.offset + position),
        rounding=Rounding.NEVER,
        pointwise=True,
    )


real: Prim = _part("real", "The real part of `z`, as a view.", kernels.real, 0)
imag: Prim = _part("imag", "The imaginary part of `z`, as a view.", kernels.imag, 1)

clone = linear(
    "clone",
    "A row-major copy of `x`.",
    lambda x: spec_of(x),
    kernels.clone,
    same,
    pointwise=True,
    rounding=Rounding.NEVER,
)
stop_gradient = Prim(
    "stop_gradient",
    "`x`, as a constant to every derivative.",
    lambda x: spec_of(x),
    kernels.alias,
    jvp=constant,
    pointwise=True,
    rounding=Rounding.NEVER,
)
