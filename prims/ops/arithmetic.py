"""Pointwise arithmetic: the prims that are exact or round once.

In a derivative rule `t` is an operand's tangent and `y` the result. In a transposition `ct` is the
result's cotangent; it conjugates its factors, which gives PyTorch's convention for complex numbers.
"""

from typing import Any

import numpy as np

from prims import dtypes
from prims.core import Rule, Value
from prims.dtypes import ALL, COMPLEX, FLOATING, INEXACT, INTEGER, NUMERIC, REAL
from prims.kernels import pointwise as kernels
from prims.ops.conversions import cast_like, complex, imag, real
from prims.ops.logic import eq, lt, where
from prims.ops.rules import ARITHMETIC, pointwise, same
from prims.ops.rules import add as add
from prims.prim import Prim
from prims.traits import Rounding

_WHOLE = """
The result has the sign of `x`, even where it is zero. Infinities and NaN stay as they are.
"""
_DIVISOR = """
An integer `b` of 0 raises RuntimeError, unless the result is empty. What the lowest value of a
signed dtype gives with a `b` of -1 is left open, since some processors trap on it.
"""
_EXTREMUM = """
It is NaN if either operand is. Between 0 and -0, which one it gives is left open.
"""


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


def _to_integer(name: str, doc: str, kernel: Rule) -> Prim:
    return pointwise(
        name, doc, kernel, FLOATING, None, rounding=Rounding.NEVER, jumps=True, notes=_WHOLE
    )


neg: Prim = pointwise(
    "neg",
    """`-x`. Integers wrap, so the lowest value of a signed dtype is its own negative.

    A float has its sign flipped, even if it is zero. So has each part of a complex number.
    """,
    np.negative,
    NUMERIC,
    _negated,
    transpose=_negated,
    rounding=Rounding.NEVER,
)
abs: Prim = pointwise(
    "abs",
    """`|x|`. Integers wrap, so the lowest value of a signed dtype stays negative.

    A float has its sign cleared, even if it is zero. A complex number gives its modulus in the
    dtype of its parts, and that overflows or underflows only if the modulus itself is out of range.

    >>> prims.abs(np.array([3 + 4j], np.complex64))
    array([5.], dtype=float32)
    """,
    np.abs,
    NUMERIC,
    _abs_jvp,
    result=lambda d: dtypes.INFO[d].real,
    rounding=lambda x: Rounding.SEVERAL if x.dtype in COMPLEX else Rounding.NEVER,
)
floor: Prim = _to_integer("floor", "The greatest whole number that is not above `x`.", np.floor)
round: Prim = _to_integer(
    "round",
    """The whole number nearest to `x`. A tie goes to the even one.

    >>> prims.round(np.array([-0.5, 0.5, 1.5, 2.5]))
    array([-0.,  0.,  2.,  2.])
    """,
    np.rint,
)

sub: Prim = pointwise(
    "sub",
    "`a - b`. Complex numbers subtract part by part.",
    np.subtract,
    NUMERIC,
    same,
    _negated,
    transpose=lambda ct, index, a, b: neg(ct) if index else ct,
    rounding=Rounding.ONCE_PER_PART,
    notes=ARITHMETIC,
)
mul: Prim = pointwise(
    "mul",
    """`a * b`. For bools it is the logical and.

    A complex product may round more than once, and its error is measured against its modulus.
    """,
    np.multiply,
    ALL,
    lambda t, y, a, b: mul(t, b),
    lambda t, y, a, b: mul(a, t),
    transpose=lambda ct, index, a, b: mul(ct, conj(a if index else b)),
    if_complex=kernels.complex_product,
    rounding=Rounding.ONCE,
    notes=ARITHMETIC,
)
div: Prim = pointwise(
    "div",
    """`a / b`, as IEEE 754 defines it. Dividing by zero is no error.

    A zero or infinite quotient is negative if just one operand is, where -0 counts as negative.
    `0 / 0` and `inf / inf` are NaN. A complex quotient may round more than once, and its error is
    measured against its modulus. A complex `b` of 0 gives some result that is not finite.

    >>> prims.div(np.array([1.0, 1.0, 0.0]), np.array([4.0, -0.0, 0.0]))
    array([0.25, -inf,  nan])
    """,
    np.divide,
    INEXACT,
    lambda t, y, a, b: div(t, b),
    lambda t, y, a, b: mul(t, neg(div(div(a, b), b))),
    transpose=lambda ct, index, a, b: div(ct, conj(b)),
    rounding=Rounding.ONCE,
)
idiv: Prim = pointwise(
    "idiv",
    """The quotient `a / b` of integers, rounded toward zero as in C.

    >>> prims.idiv(np.array([7, -7]), 2)
    array([ 3, -3])
    """,
    kernels.idiv,
    INTEGER,
    None,
    None,
    raises=True,
    notes=_DIVISOR,
)
fmod: Prim = pointwise(
    "fmod",
    """The remainder `a - b * trunc(a / b)`, computed exactly, as by C's `fmod` and `%`.

    It has the sign of `a`, even where it is zero. For floats it is NaN if `a` is infinite, if `b`
    is 0, or if either is NaN. Otherwise an infinite `b` gives `a`.

    >>> prims.fmod(np.array([7.0, -7.0, -6.0]), -3)
    array([ 1., -1., -0.])
    """,
    kernels.fmod,
    INTEGER | FLOATING,
    same,
    _fmod_divisor_jvp,
    raises=True,
    rounding=Rounding.ONCE,
    jumps=True,
    notes=_DIVISOR,
)
maximum: Prim = pointwise(
    "maximum",
    """The greater of `a` and `b`. For bools it is the logical or.

    >>> prims.maximum(np.array([1.0, 3.0, np.nan]), 2)
    array([ 2.,  3., nan])
    """,
    np.maximum,
    REAL,
    lambda t, y, a, b: _share(t, lt(a, b), eq(a, b)),
    lambda t, y, a, b: _share(t, lt(b, a), eq(a, b)),
    rounding=Rounding.NEVER,
    notes=_EXTREMUM,
)
minimum: Prim = pointwise(
    "minimum",
    "The lesser of `a` and `b`. For bools it is the logical and.",
    np.minimum,
    REAL,
    lambda t, y, a, b: _share(t, lt(b, a), eq(a, b)),
    lambda t, y, a, b: _share(t, lt(a, b), eq(a, b)),
    rounding=Rounding.NEVER,
    notes=_EXTREMUM,
)
