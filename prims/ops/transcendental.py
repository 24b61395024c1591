"""Pointwise prims that a back end approximates: roots, exponentials and angles.

Each is declared with its slope, in terms of its operand `x` and its result `y`.
"""

import math
from typing import Any

import numpy as np

from prims.core import Rule, Value
from prims.dtypes import COMPLEX, FLOATING, INEXACT, NUMERIC, DType
from prims.kernels import pointwise as kernels
from prims.ops.arithmetic import abs, add, div, maximum, mul, neg, sub
from prims.ops.conversions import real
from prims.ops.logic import bitwise_and, eq, le, where
from prims.ops.rules import pointwise
from prims.prim import Prim
from prims.traits import Rounding


def _times(
    name: str,
    doc: str,
    kernel: Rule,
    slope: Rule,
    accepted: frozenset[DType],
    rounding: Rounding = Rounding.LIBRARY,
) -> Prim:
    return pointwise(
        name, doc, kernel, accepted, lambda t, y, x: mul(t, slope(x, y)), rounding=rounding
    )


def _over(
    name: str, doc: str, kernel: Rule, inverse_slope: Rule, rounding: Rounding = Rounding.LIBRARY
) -> Prim:
    return pointwise(
        name, doc, kernel, INEXACT, lambda t, y, x: div(t, inverse_slope(x, y)), rounding=rounding
    )


def _square(x: Value) -> Any:
    return mul(x, x)


def _one_minus_square(x: Value) -> Any:
    """Factored, so that it does not cancel near 1."""
    return mul(sub(1, x), add(1, x))


def _tanh_slope(x: Value, y: Value) -> Any:
    """`1 / cosh(x)^2`, since `1 - y^2` cancels; by way of `exp(-2|x|)`, which cannot overflow."""
    decay = exp(mul(where(le(0, real(x) if x.dtype in COMPLEX else x), x, neg(x)), -2))
    return div(mul(decay, 4), _square(add(decay, 1)))


def _asinh_inverse_slope(x: Value, y: Value) -> Any:
    if x.dtype in COMPLEX:
        return sqrt(add(_square(x), 1))
    moderate = le(abs(x), 2.0**27 if x.dtype.itemsize > 2 else 2.0**7)
    return where(moderate, sqrt(add(_square(where(moderate, x, 0)), 1)), abs(x))


sqrt: Prim = _over("sqrt", "The square root.", np.sqrt, lambda x, y: mul(y, 2))
exp: Prim = _times("exp", "`e^x`.", np.exp, lambda x, y: y, INEXACT)
expm1 = _times("expm1", "`e^x - 1`, accurate near 0.", np.expm1, lambda x, y: exp(x), INEXACT)
log = _over("log", "The natural logarithm.", np.log, lambda x, y: x)
log1p = _over("log1p", "`log(1 + x)`, accurate near 0.", kernels.log1p, lambda x, y: add(x, 1))
log2 = _over("log2", "The logarithm to base 2.", kernels.log2, lambda x, y: mul(x, math.log(2)))
log10 = _over("log10", "The logarithm to base 10.", np.log10, lambda x, y: mul(x, math.log(10)))

sin: Prim = _times("sin", "The sine.", np.sin, lambda x, y: cos(x), INEXACT)
cos: Prim = _times("cos", "The cosine.", np.cos, lambda x, y: neg(sin(x)), INEXACT)
tan = _times("tan", "The tangent.", np.tan, lambda x, y: add(_square(y), 1), INEXACT)
asin = _over("asin", "The inverse sine.", np.arcsin, lambda x, y: sqrt(_one_minus_square(x)))
acos = _over("acos", "The inverse cosine.", np.arccos, lambda x, y: neg(sqrt(_one_minus_square(x))))
atan = _over("atan", "The inverse tangent.", np.arctan, lambda x, y: add(_square(x), 1))

sinh: Prim = _times("sinh", "The hyperbolic sine.", np.sinh, lambda x, y: cosh(x), INEXACT)
cosh: Prim = _times("cosh", "The hyperbolic cosine.", np.cosh, lambda x, y: sinh(x), INEXACT)
tanh = _times("tanh", "The hyperbolic tangent.", np.tanh, _tanh_slope, INEXACT)
asinh = _over("asinh", "The inverse of sinh.", np.arcsinh, _asinh_inverse_slope)
acosh = _over(
    "acosh", "The inverse of cosh.", np.arccosh, lambda x, y: mul(sqrt(sub(x, 1)), sqrt(add(x, 1)))
)
atanh = _over("atanh", "The inverse of tanh.", np.arctanh, lambda x, y: _one_minus_square(x))


def _pow_base_jvp(t: Value, y: Value, a: Value, b: Value) -> Any:
    """`a^0` is constant, even at 0, where `a^-1` is not finite."""
    flat = bitwise_and(eq(b, 0), eq(a, 0))
    return mul(t, mul(b, pow(where(flat, 1, a), sub(b, 1))))


def _pow_exponent_jvp(t: Value, y: Value, a: Value, b: Value) -> Any:
    """`0^b` is taken as constant for `b >= 0`, although `log(0)` is not finite."""
    flat = bitwise_and(eq(a, 0), le(0, real(b) if b.dtype in COMPLEX else b))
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
    "`a^b`. A negative integer power is rounded toward zero.",
    kernels.power,
    NUMERIC,
    _pow_base_jvp,
    _pow_exponent_jvp,
)
atan2 = pointwise(
    "atan2",
    "The angle of the point with coordinates `(b, a)`.",
    np.arctan2,
    FLOATING,
    lambda t, y, a, b: mul(t, _over_squared_length(b, a, b)),
    lambda t, y, a, b: mul(t, _over_squared_length(neg(a), a, b)),
    rounding=Rounding.LIBRARY,
)
