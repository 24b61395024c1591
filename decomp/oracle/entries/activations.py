"""Entries of the activation functions."""

import math

import sympy
from sympy import Eq, Expr, Rational, exp, log, oo, pi, sqrt

from decomp.oracle.calls import Operand
from decomp.oracle.entries.notation import (
    THETA,
    ZERO,
    Formula,
    cases,
    expm1,
    log1p,
    maximum,
    minimum,
    near,
    real_part,
)
from decomp.oracle.entries.registry import elementwise
from decomp.oracle.entries.transcendental import ndtr, sigmoid
from decomp.oracle.inputs.pointwise import Elementwise
from prims.core import Array
from prims.dtypes import computation
from refs import Tensor
from refs.core import cast
from refs.nn import functional as F

_SELU_ALPHA = Rational("1.6732632423543772848170429916717")
_SELU_SCALE = Rational("1.0507009873554804934193349852946")


def log_one_plus_exp(x: Expr) -> Expr:
    """`log(1 + exp(x))`, in a form that does not overflow."""
    return cases((x + log1p(exp(-x)), x > 32), log1p(exp(x)))


def _softplus(x: Expr, beta: Expr, threshold: Expr) -> Formula:
    forms = log1p(exp(beta * x)), log_one_plus_exp(beta * x)
    return Formula(*(cases((x, beta * x > threshold), form / beta) for form in forms))


def _at_the_threshold(
    eps: float, input: Operand, beta: float | None, threshold: float | None, **_: object
) -> Array | bool:
    """The product is compared after it is rounded, unless `beta` is a power of two."""
    beta, threshold = 1.0 if beta is None else beta, 20.0 if threshold is None else threshold
    return abs(math.frexp(beta)[0]) != 0.5 and near(real_part(input) * beta, threshold, eps)


def _logsigmoid(x: Expr) -> Formula:
    return Formula(cases((ZERO, Eq(x, oo)), log(sigmoid(x))), -log_one_plus_exp(-x))


def _mish(x: Expr) -> Formula:
    return Formula(*(x * sympy.tanh(y) for y in (log1p(exp(x)), log_one_plus_exp(x))))


def _elu(x: Expr, alpha: Expr) -> Expr:
    return cases((x, x > 0), alpha * expm1(x))


def _gelu(x: Expr, approximate: str) -> Expr | Formula:
    if approximate == "none":
        return x * ndtr(x)
    u = sqrt(2 / pi) * (x + Rational("0.044715") * x**3)
    return Formula(x * (1 + sympy.tanh(u)) * Rational(1, 2), x * sigmoid(2 * u))


def _textbook_gelu(input: Tensor, approximate: str, **_: object) -> Tensor:
    x = cast(input, computation(input.dtype))
    if approximate == "tanh":
        curve = (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh()
    else:
        curve = (x * math.sqrt(0.5)).erf()
    return cast(0.5 * x * (1 + curve), input.dtype)


def _tanhshrink(x: Expr) -> Formula:
    series = Rational(1, 3) + x**2 * (Rational(-2, 15) + x**2 * (Rational(17, 315) + THETA * x**2))
    return Formula(x - sympy.tanh(x), cases((x**3 * series, 4096 * abs(x) < 1), x - sympy.tanh(x)))


def _hardsigmoid(x: Expr) -> Expr:
    return cases((0, x <= -3), (1, x >= 3), (x + 3) * Rational(1, 6))


def _softshrink(x: Expr, lambd: Expr) -> Expr:
    return cases((ZERO, abs(x) <= lambd), (x - lambd, x > 0), x + lambd)


elementwise(F.celu, lambda x, alpha: cases((x, x > 0), alpha * expm1(x / alpha)))
elementwise(F.elu, _elu)
elementwise(F.gelu, _gelu, Elementwise(keywords=("approximate",)), textbook=_textbook_gelu)
elementwise(F.hardshrink, lambda x, lambd: cases((0, abs(x) <= lambd), x))
elementwise(F.hardsigmoid, _hardsigmoid)
elementwise(F.hardswish, lambda x: x * _hardsigmoid(x))
elementwise(F.hardtanh, lambda x, low, high: minimum(maximum(x, low), high))
elementwise(F.leaky_relu, lambda x, slope: cases((x, x > 0), slope * x))
elementwise(F.logsigmoid, _logsigmoid)
elementwise(F.mish, _mish)
elementwise(F.relu, lambda x: maximum(x, 0))
elementwise(F.relu6, lambda x: minimum(maximum(x, 0), 6))
elementwise(F.selu, lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA))
elementwise(F.silu, lambda x: x * sigmoid(x))
elementwise(F.softplus, _softplus, unjudged=_at_the_threshold)
elementwise(F.softshrink, _softshrink)
elementwise(F.softsign, lambda x: x / (1 + abs(x)))
elementwise(F.tanhshrink, _tanhshrink, textbook=lambda input, **_: input - input.tanh())
elementwise(F.threshold, lambda x, threshold, value: cases((value, x <= threshold), x))
