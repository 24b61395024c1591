"""Pointwise prims that a back end approximates: roots, exponentials and angles.

Each is declared with its slope or with the reciprocal of that, in terms of its operand `x` and its
result `y`.
"""

import math
from typing import Any

import numpy as np

from prims.core import Rule, Value
from prims.dtypes import COMPLEX, FLOATING, INEXACT, NUMERIC
from prims.kernels import pointwise as kernels
from prims.ops.arithmetic import abs, add, div, maximum, mul, neg, sub
from prims.ops.conversions import real_part
from prims.ops.logic import bitwise_and, eq, le, where
from prims.ops.rules import pointwise
from prims.prim import Prim
from prims.traits import Rounding

_ELEMENTARY = """
At a real `x` the special values are those of the C function of this name. NaN gives NaN, and so
does a value outside the real domain: neither is an error. At a pole or an infinity the result is
the limit, or NaN if there is none. If the function is 0 at 0, then -0 gives -0. Any other exact
zero is positive.

At a complex `x` it is the principal value. On a branch cut, the sign of the zero part of `x` picks
the side whose limit is taken.
"""


def _elementary(name: str, doc: str, kernel: Rule, term: Rule) -> Prim:
    return pointwise(name, doc, kernel, INEXACT, term, rounding=Rounding.LIBRARY, notes=_ELEMENTARY)


def _times(name: str, doc: str, kernel: Rule, slope: Rule) -> Prim:
    """A function whose tangent is multiplied by `slope(x, y)`."""
    return _elementary(name, doc, kernel, lambda t, y, x: mul(t, slope(x, y)))


def _over(name: str, doc: str, kernel: Rule, inverse_slope: Rule) -> Prim:
    """A function whose tangent is divided by `inverse_slope(x, y)`."""
    return _elementary(name, doc, kernel, lambda t, y, x: div(t, inverse_slope(x, y)))


def _square(x: Value) -> Any:
    return mul(x, x)


def _one_minus_square(x: Value) -> Any:
    """`1 - x^2`, factored so that it does not cancel near 1."""
    return mul(sub(1, x), add(1, x))


def _tanh_slope(x: Value, y: Value) -> Any:
    """`1 / cosh(x)^2`, since `1 - y^2` cancels; by way of `exp(-2|x|)`, which cannot overflow."""
    decay = exp(mul(where(le(0, real_part(x)), x, neg(x)), -2))
    return div(mul(decay, 4), _square(add(decay, 1)))


def _asinh_inverse_slope(x: Value, y: Value) -> Any:
    if x.dtype in COMPLEX:
        return sqrt(add(_square(x), 1))
    moderate = le(abs(x), 2.0**27 if x.dtype.itemsize > 2 else 2.0**7)
    return where(moderate, sqrt(add(_square(where(moderate, x, 0)), 1)), abs(x))


sqrt: Prim = _over(
    "sqrt",
    """The square root. Its real domain is `x >= 0`, which includes -0.

    The complex root has a real part that is not negative, and its cut is the negative real axis.

    >>> prims.sqrt(np.array([4.0, -0.0, -1.0]))
    array([ 2., -0., nan])
    >>> prims.sqrt(np.array([complex(-4, 0.0), complex(-4, -0.0)]))
    array([0.+2.j, 0.-2.j])
    """,
    np.sqrt,
    lambda x, y: mul(y, 2),
)
exp: Prim = _times(
    "exp", "`e^x`. It overflows to inf, and underflows to 0.", np.exp, lambda x, y: y
)
expm1 = _times("expm1", "`e^x - 1`, accurate near 0.", np.expm1, lambda x, y: exp(x))
log = _over(
    "log",
    """The natural logarithm. Its real domain is `x >= 0`, and both zeros give -inf.

    The complex logarithm is `log|x| + i * atan2(imag(x), real(x))`, so its cut is the negative real
    axis.

    >>> prims.log(np.array([1.0, -0.0, -1.0]))
    array([  0., -inf,  nan])
    """,
    np.log,
    lambda x, y: x,
)
log1p = _over(
    "log1p",
    """`log(1 + x)`, accurate near 0.

    Its real domain is `x >= -1`, and -1 gives -inf. The complex cut is the real axis below -1.
    """,
    kernels.log1p,
    lambda x, y: add(x, 1),
)
log2 = _over(
    "log2",
    "`log(x) / log(2)`, with the domain and the cut of `log`.",
    kernels.log2,
    lambda x, y: mul(x, math.log(2)),
)
log10 = _over(
    "log10",
    "`log(x) / log(10)`, with the domain and the cut of `log`.",
    np.log10,
    lambda x, y: mul(x, math.log(10)),
)

sin: Prim = _times("sin", "The sine of `x` radians, however large.", np.sin, lambda x, y: cos(x))
cos: Prim = _times(
    "cos", "The cosine of `x` radians, however large.", np.cos, lambda x, y: neg(sin(x))
)
tan = _times(
    "tan", "The tangent of `x` radians, however large.", np.tan, lambda x, y: add(_square(y), 1)
)
asin = _over(
    "asin",
    """The inverse sine, whose real part is from `-pi / 2` to `pi / 2`.

    Its real domain is `|x| <= 1`, and the complex cuts are the rest of the real axis.
    """,
    np.arcsin,
    lambda x, y: sqrt(_one_minus_square(x)),
)
acos = _over(
    "acos",
    """The inverse cosine, whose real part is from 0 to `pi`.

    Its real domain is `|x| <= 1`, and the complex cuts are the rest of the real axis.
    """,
    np.arccos,
    lambda x, y: neg(sqrt(_one_minus_square(x))),
)
atan = _over(
    "atan",
    """The inverse tangent, whose real part is from `-pi / 2` to `pi / 2`.

    The complex cuts are the imaginary axis above `i` and below `-i`.
    """,
    np.arctan,
    lambda x, y: add(_square(x), 1),
)

sinh: Prim = _times("sinh", "`(e^x - e^-x) / 2`, accurate near 0.", np.sinh, lambda x, y: cosh(x))
cosh: Prim = _times("cosh", "`(e^x + e^-x) / 2`.", np.cosh, lambda x, y: sinh(x))
tanh = _times("tanh", "`sinh(x) / cosh(x)`, even where those overflow.", np.tanh, _tanh_slope)
asinh = _over(
    "asinh",
    """The inverse of sinh, whose imaginary part is from `-pi / 2` to `pi / 2`.

    The complex cuts are the imaginary axis above `i` and below `-i`.
    """,
    np.arcsinh,
    _asinh_inverse_slope,
)
acosh = _over(
    "acosh",
    """The inverse of cosh, with a real part that is not negative and an imaginary part within `pi`.

    Its real domain is `x >= 1`, and the complex cut is the rest of the real axis.
    """,
    np.arccosh,
    lambda x, y: mul(sqrt(sub(x, 1)), sqrt(add(x, 1))),
)
atanh = _over(
    "atanh",
    """The inverse of tanh, whose imaginary part is from `-pi / 2` to `pi / 2`.

    Its real domain is `|x| <= 1`, with a pole at each end. The complex cuts are the rest of the
    real axis.
    """,
    np.arctanh,
    lambda x, y: _one_minus_square(x),
)


def _pow_base_jvp(t: Value, y: Value, a: Value, b: Value) -> Any:
    """`a^0` is constant, even at 0, where `a^-1` is not finite."""
    flat = bitwise_and(eq(b, 0), eq(a, 0))
    return mul(t, mul(b, pow(where(flat, 1, a), sub(b, 1))))


def _pow_exponent_jvp(t: Value, y: Value, a: Value, b: Value) -> Any:
    """`0^b` is taken as constant for `b >= 0`, although `log(0)` is not finite."""
    flat = bitwise_and(eq(a, 0), le(0, real_part(b)))
    return mul(t, mul(y, log(where(flat, 1, a))))


def _over_squared_length(part: Value, a: Value, b: Value) -> Any:
    """`part / (a^2 + b^2)` without overflow, and 0 at the origin."""
    largest = maximum(abs(a), abs(b))
    origin = eq(largest, 0)
    scale = where(origin, 1, largest)
    squares = add(_square(div(a, scale)), _square(div(b, scale)))
    return div(div(div(part, scale), where(origin, 1, squares)), scale)


pow: Prim = pointwise(
    "pow",
    """`a` to the power `b`. In every dtype `a^0` is 1, even if `a` is 0 or NaN.

    Integers wrap. A negative integer power is rounded toward zero, so it is 1 or -1 if `a` is 1 or
    -1, and otherwise 0. That holds for an `a` of 0 too, which is no error.

    Floats have the special values of C's `pow`. `1^b` is 1 even for a NaN, and so is -1 to an
    infinite power. Any other NaN operand gives NaN, and so does a finite `a` below 0 with a finite
    `b` that is not whole. At zeros and infinities the result is the limit of `|a|^b`. The result is
    negative only if `b` is an odd whole number and `a` is negative or -0.

    A complex power is `exp(b * log(a))`, with the cut of `log`. An `a` of 0 gives 0 if the real
    part of `b` is positive, and for any other `b` but 0 some result that is not finite.

    >>> prims.pow(np.array([2, 2, -1, 0]), np.array([3, -1, -3, -1]))
    array([ 8,  0, -1,  0])
    >>> prims.pow(np.array([-0.0, -np.inf, -2.0]), np.array([-1.0, 0.5, 0.5]))
    array([-inf,  inf,  nan])
    """,
    kernels.power,
    NUMERIC,
    _pow_base_jvp,
    _pow_exponent_jvp,
)
atan2 = pointwise(
    "atan2",
    """The angle from `-pi` to `pi` of the point with the abscissa `b` and the ordinate `a`.

    The special values are those of C's `atan2`. The result has the sign of `a`, even if that is a
    zero. For a zero `a` its size is 0 if `b` is positive or 0, and `pi` if `b` is negative or -0.
    Two infinities give an odd multiple of `pi / 4`, and a NaN gives NaN.

    >>> prims.atan2(np.array([1.0, -0.0, 0.0]), np.array([1.0, 0.0, -0.0])) / np.pi
    array([ 0.25, -0.  ,  1.  ])
    """,
    np.arctan2,
    FLOATING,
    lambda t, y, a, b: mul(t, _over_squared_length(b, a, b)),
    lambda t, y, a, b: mul(t, _over_squared_length(neg(a), a, b)),
    rounding=Rounding.LIBRARY,
)
