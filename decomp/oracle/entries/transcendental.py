"""Entries of the elementary and the special functions."""

from dataclasses import replace

import numpy as np
import sympy
from sympy import Eq, Expr, Rational, erfc, exp, floor, log, nan, oo, pi, re, sqrt

import prims
import refs
from decomp.oracle.calls import Operand
from decomp.oracle.entries.notation import (
    MINUS_ZERO,
    ZERO,
    Formula,
    cases,
    expm1,
    fmod,
    isinf,
    isnan,
    log1p,
    log2,
    log10,
    maximum,
    real_part,
    special,
)
from decomp.oracle.entries.registry import elementwise
from decomp.oracle.expected import Expected
from decomp.oracle.inputs.pointwise import EITHER, Elementwise
from prims.core import Array
from prims.dtypes import COMPLEX, FLOATING, DType


def _logaddexp(x: Expr, y: Expr, *, dtype: DType) -> Expr | Formula:
    # For complex numbers this form also chooses the branch of the logarithm.
    factored = cases((x + log1p(exp(y - x)), re(x) >= re(y)), y + log1p(exp(x - y)))
    return factored if dtype in COMPLEX else Formula(log(exp(x) + exp(y)), factored)


def _logaddexp2(x: Expr, y: Expr) -> Formula:
    return Formula(log2(2**x + 2**y), maximum(x, y) + log1p(2 ** -abs(x - y)) / log(2))


def _times_log(x: Expr, y: Expr, logarithm: Expr) -> Expr:
    return cases((nan, isnan(y)), (0, Eq(x, 0)), x * logarithm)


def _logit(x: Expr, eps: Expr) -> Formula:
    def plain(p: Expr) -> Expr:
        return log(p / (1 - p))

    def stable(p: Expr) -> Expr:
        return cases((log1p((2 * p - 1) / (1 - p)), 4 * p > 1), plain(p))

    ends = [] if eps is None else [(plain(eps), x < eps), (-plain(eps), x > 1 - eps)]
    clamped = [(value, beyond & (eps >= 0)) for value, beyond in ends]
    return Formula(cases(*clamped, plain(x)), cases(*clamped, stable(x)))


def _sinc(x: Expr, *, dtype: DType) -> Formula:
    ratio = cases((1, Eq(x, 0)), sympy.sin(pi * x) / (pi * x))
    if dtype in COMPLEX:
        return Formula(ratio)
    return Formula(ratio, cases((ZERO, Eq(x, floor(x))), sympy.sin(pi * fmod(x, 2)) / (pi * x)))


def steep_far_out(expected: Expected, input: Operand, **_: object) -> Expected:
    """Far out, every float is a root of sinc, so that no step shows its slope."""
    far = (np.abs(real_part(input)) > 2**10) & (expected.value.dtype in FLOATING)
    return replace(expected, scale=np.where(far, 1.0, expected.scale))


def sigmoid(x: Expr) -> Expr:
    return 1 / (1 + exp(-x))


def ndtr(x: Expr) -> Expr:
    return erfc(-x / sqrt(2), evaluate=False) / 2


def _log_ndtr(x: Expr) -> Formula:
    lower_tail = log(special(prims.erfcx)(-x / sqrt(2)) / 2) - x**2 / 2
    return Formula(
        cases((MINUS_ZERO, Eq(x, oo)), log(ndtr(x))), cases((log1p(-ndtr(-x)), x > 0), lower_tail)
    )


def _mvlgamma(x: Expr, p: int) -> Expr:
    return p * (p - 1) * log(pi) / 4 + sum(
        special(prims.lgamma)(x - Rational(k, 2)) for k in range(p)
    )


def _outside_its_domain(eps: float, input: Operand, p: int, **_: object) -> Array:
    """PyTorch leaves `mvlgamma` undefined where an argument of Gamma is negative."""
    return real_part(input) < (p - 1) / 2


elementwise([refs.sqrt, prims.sqrt], lambda x: sqrt(x), approximated=True)
elementwise(refs.rsqrt, lambda x: 1 / sqrt(x))
elementwise(refs.hypot, lambda x, y: cases((oo, isinf(x) | isinf(y)), sqrt(x**2 + y**2)))

elementwise([refs.exp, prims.exp], exp)
elementwise(refs.exp2, lambda x: 2**x)
elementwise([refs.expm1, prims.expm1], expm1)
elementwise([refs.log, prims.log], lambda x: log(x))
elementwise([refs.log1p, prims.log1p], log1p)
elementwise([refs.log2, prims.log2], log2)
elementwise([refs.log10, prims.log10], log10)
elementwise(refs.logaddexp, _logaddexp)
elementwise(refs.logaddexp2, _logaddexp2)
elementwise(refs.sigmoid, sigmoid, backward=refs.sigmoid_backward)
elementwise(refs.logit, _logit)
elementwise(refs.xlogy, lambda x, y: _times_log(x, y, log(y)), Elementwise(EITHER))
elementwise(refs.special.xlog1py, lambda x, y: _times_log(x, y, log1p(y)), Elementwise(EITHER))
elementwise(refs.special.entr, lambda x: cases((-oo, x < 0), (0, Eq(x, 0)), -x * log(x)))

elementwise([refs.sin, prims.sin], sympy.sin)
elementwise([refs.cos, prims.cos], sympy.cos)
elementwise([refs.tan, prims.tan], sympy.tan)
elementwise([refs.asin, prims.asin], sympy.asin)
elementwise([refs.acos, prims.acos], sympy.acos)
elementwise([refs.atan, prims.atan], sympy.atan)
elementwise([refs.sinh, prims.sinh], sympy.sinh)
elementwise([refs.cosh, prims.cosh], sympy.cosh)
elementwise(refs.tanh, sympy.tanh, backward=refs.tanh_backward)
elementwise(prims.tanh, sympy.tanh)
elementwise([refs.asinh, prims.asinh], sympy.asinh)
elementwise([refs.acosh, prims.acosh], sympy.acosh)
elementwise([refs.atanh, prims.atanh], sympy.atanh)
elementwise([refs.atan2, prims.atan2], lambda y, x: sympy.atan2(y, x))
elementwise(refs.sinc, _sinc, adjusted=steep_far_out)

elementwise([refs.erf, prims.erf], special(prims.erf))
elementwise([refs.erfc, prims.erfc], special(prims.erfc))
elementwise([refs.special.erfcx, prims.erfcx], special(prims.erfcx))
elementwise([refs.erfinv, prims.erfinv], special(prims.erfinv))
elementwise([refs.special.ndtri, prims.ndtri], special(prims.ndtri))
elementwise([refs.lgamma, prims.lgamma], special(prims.lgamma))
elementwise([refs.digamma, prims.digamma], special(prims.digamma))
elementwise(refs.special.ndtr, ndtr)
elementwise(refs.special.log_ndtr, _log_ndtr)
elementwise(
    refs.mvlgamma, _mvlgamma, Elementwise(statics={"p": (1, 2, 3, 0)}), unjudged=_outside_its_domain
)
