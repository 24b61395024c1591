"""Pointwise arithmetic: the prims that are exact or round once.

In a derivative rule `t` is an operand's tangent and `y` the result. In a transposition `ct` is the
result's cotangent; it conjugates its factors, which gives PyTorch's convention for complex numbers.
"""

from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Value
from prims.dtypes import ALL, COMPLEX, FLOATING, INEXACT, INTEGER, NUMERIC, REAL
from prims.kernels import pointwise as kernels
from prims.ops.conversions import cast_like, complex, imag, real
from prims.ops.logic import eq, lt, where
from prims.ops.rules import add as add
from prims.ops.rules import pointwise, same
from prims.prim import Prim
from prims.traits import Rounding


def conj(z: Value) -> Any:
    """The complex conjugate; a real value is its own."""
    return complex(real(z), neg(imag(z))) if z.dtype in COMPLEX else z


def _negated(t: Value, *_: Any) -> Any:
    return neg(t)


def _abs_jvp(t: Value, y: Value, x: Value) -> Any:
    if x.dtype not in COMPLEX:
        return mul(t, sub(cast_like(lt(0, x), x), cast_like(lt(x, 0), x)))
    length = where(eq(y, 0), 1, y)
    return add(mul(real(t), div(real(x), length)), mul(imag(t), div(imag(x), length)))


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
