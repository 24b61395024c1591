"""Pointwise prims that are exact or round once: arithmetic, comparisons, bits and conversions.

In a derivative rule `t` is an operand's tangent and `y` the result. In a transposition `ct` is the
result's cotangent; it conjugates its factors, which gives PyTorch's convention for complex numbers.
"""

from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Rule, Spec, Value, spec_of
from prims.dtypes import ALL, COMPLEX, FLOATING, INEXACT, INTEGER, INTEGRAL, NUMERIC, REAL, DType
from prims.kernels import pointwise as kernels
from prims.layout import Layout
from prims.ops.rules import (
    Tangents,
    common_dtype,
    common_shape,
    constant,
    linear,
    partials,
    pointwise,
    same,
)
from prims.ops.rules import add as add
from prims.prim import Prim, require, require_dtype
from prims.traits import Rounding


def conj(z: Value) -> Any:
    """The complex conjugate; a real value is its own."""
    return complex(real(z), neg(imag(z))) if z.dtype in COMPLEX else z


def _negated(t: Value, *_: Any) -> Any:
    return neg(t)


def _abs_jvp(t: Value, y: Value, x: Value) -> Any:
    if x.dtype not in COMPLEX:
        return mul(t, sub(_as(lt(0, x), x), _as(lt(x, 0), x)))
    length = where(eq(y, 0), 1, y)
    return add(mul(real(t), div(real(x), length)), mul(imag(t), div(imag(x), length)))


def _as(value: Value, like: Value) -> Any:
    return convert_element_type(value, dtype=like.dtype)


def _fmod_divisor_jvp(t: Value, y: Value, a: Value, b: Value) -> Any:
    return mul(t, round(div(sub(y, a), b)))


def _share(t: Value, loses: Value, ties: Value) -> Any:
    """An operand's part in the tangent of an extremum: none, half on a tie, or all."""
    return where(loses, 0, where(ties, mul(t, 0.5), t))


neg: Prim = pointwise(
    "neg", "`-x`.", np.negative, NUMERIC, _negated, transpose=_negated, rounding=Rounding.NEVER
)
abs: Prim = pointwise(
    "abs",
    "`|x|`.",
    np.abs,
    NUMERIC,
    _abs_jvp,
    result=lambda d: dtypes.INFO[d].real,
    rounding=lambda x: Rounding.SEVERAL if x.dtype in COMPLEX else Rounding.NEVER,
)
floor: Prim = pointwise(
    "floor",
    "The greatest integer not above `x`.",
    np.floor,
    FLOATING,
    None,
    rounding=Rounding.NEVER,
    jumps=True,
)
round: Prim = pointwise(
    "round",
    "The nearest integer; ties go to even.",
    np.rint,
    FLOATING,
    None,
    rounding=Rounding.NEVER,
    jumps=True,
)

sub: Prim = pointwise(
    "sub",
    "`a - b`.",
    np.subtract,
    NUMERIC,
    same,
    _negated,
    transpose=lambda ct, index, a, b: neg(ct) if index else ct,
    rounding=Rounding.ONCE_PER_PART,
)
mul: Prim = pointwise(
    "mul",
    "`a * b`; for bools, and.",
    np.multiply,
    ALL,
    lambda t, y, a, b: mul(t, b),
    lambda t, y, a, b: mul(a, t),
    transpose=lambda ct, index, a, b: mul(ct, conj(a if index else b)),
    if_complex=kernels.complex_product,
    rounding=Rounding.ONCE,
)
div: Prim = pointwise(
    "div",
    "`a / b`.",
    np.divide,
    INEXACT,
    lambda t, y, a, b: div(t, b),
    lambda t, y, a, b: mul(t, neg(div(div(a, b), b))),
    transpose=lambda ct, index, a, b: div(ct, conj(b)),
    rounding=Rounding.ONCE,
)
idiv: Prim = pointwise(
    "idiv",
    "`a / b` rounded toward zero. Raises if `b` is 0.",
    kernels.idiv,
    INTEGER,
    None,
    None,
    raises=True,
)
fmod: Prim = pointwise(
    "fmod",
    "The exact remainder of `a / b`, with the sign of `a`. Raises for an integer `b` of 0.",
    kernels.fmod,
    INTEGER | FLOATING,
    same,
    _fmod_divisor_jvp,
    raises=True,
    rounding=Rounding.ONCE,
    jumps=True,
)
maximum: Prim = pointwise(
    "maximum",
    "The greater of `a` and `b`; NaN if either is.",
    np.maximum,
    REAL,
    lambda t, y, a, b: _share(t, lt(a, b), eq(a, b)),
    lambda t, y, a, b: _share(t, lt(b, a), eq(a, b)),
    rounding=Rounding.NEVER,
)
minimum: Prim = pointwise(
    "minimum",
    "The lesser of `a` and `b`; NaN if either is.",
    np.minimum,
    REAL,
    lambda t, y, a, b: _share(t, lt(b, a), eq(a, b)),
    lambda t, y, a, b: _share(t, lt(a, b), eq(a, b)),
    rounding=Rounding.NEVER,
)


def _comparison(name: str, doc: str, kernel: Rule, accepted: frozenset[DType]) -> Prim:
    return pointwise(name, doc, kernel, accepted, None, None, result=lambda _: dtypes.bool_)


eq: Prim = _comparison("eq", "`a == b`.", np.equal, dtypes.STORABLE)
lt: Prim = _comparison("lt", "`a < b`.", np.less, dtypes.ANY_REAL)
le = _comparison("le", "`a <= b`.", np.less_equal, dtypes.ANY_REAL)

bitwise_and = pointwise("bitwise_and", "`a & b`.", np.bitwise_and, INTEGRAL, None, None)
bitwise_or = pointwise("bitwise_or", "`a | b`.", np.bitwise_or, INTEGRAL, None, None)
bitwise_xor = pointwise("bitwise_xor", "`a ^ b`.", np.bitwise_xor, INTEGRAL, None, None)
shift_left = pointwise(
    "shift_left",
    "`a << b`; 0 if `b` is negative or the width or more.",
    np.left_shift,
    INTEGER,
    None,
    None,
)
shift_right = pointwise(
    "shift_right",
    "`a >> b`, keeping the sign; only the sign if `b` is negative or the width or more.",
    np.right_shift,
    INTEGER,
    None,
    None,
)


def _where_spec(condition: Value, a: Value, b: Value) -> Spec:
    require_dtype(condition.dtype, dtypes.BOOL)
    return Spec(common_shape([condition, a, b]), common_dtype([a, b]))


def _where_jvp(tangents: Tangents, y: Value, condition: Value, a: Value, b: Value) -> Any:
    return where(condition, *(0 if t is None else t for t in tangents[1:]))


where: Prim = Prim(
    "where",
    "`a` where `condition` holds, else `b`.",
    _where_spec,
    kernels.where,
    jvp=_where_jvp,
    transpose=lambda ct, index, c, a, b: where(c, ct, 0) if index == 1 else where(c, 0, ct),
    pointwise=True,
    masks=1,
    rounding=Rounding.NEVER,
)

convert_element_type: Prim = linear(
    "convert_element_type",
    "`x` as `dtype`. Floats truncate to integers, integers wrap, and an imaginary part is dropped.",
    lambda x, *, dtype: Spec(x.shape, dtype),
    kernels.convert,
    lambda ct, index, x, dtype: _as(ct, x),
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
