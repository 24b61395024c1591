"""Entries of the activations' backward ops. A formula is a gradient `g` times the derivative."""

import numpy as np
import sympy
from sympy import Expr, Rational, conjugate, exp, nan, pi, sqrt

import refs
from decomp.oracle.calls import Operand
from decomp.oracle.entries import layers  # noqa: F401 (the forward ops' entries)
from decomp.oracle.entries.activations import log_one_plus_exp
from decomp.oracle.entries.notation import Formula, cases, isinf, real_part
from decomp.oracle.entries.registry import backward_op
from decomp.oracle.entries.transcendental import ndtr, sigmoid
from prims.core import Array
from refs.nn import functional as F


def _of_gate(g: Expr, x: Expr, slope: Expr, reach: int = 1500) -> Formula:
    """The product rule multiplies an infinite `x` by a slope of 0.

    Beyond its `reach` the slope is so near 1, or so little below 0, that no dtype can tell.
    """
    tails = (g, x > reach), (-g * exp(-1500), x < -reach)
    return Formula(cases((nan, isinf(x)), g * slope), cases(*tails, g * slope))


def _gelu(g: Expr, x: Expr, approximate: str) -> Formula:
    if approximate == "none":
        return _of_gate(g, x, ndtr(x) + x * exp(-(x**2) / 2) / sqrt(2 * pi), 56)
    c, cubic = sqrt(8 / pi), Rational("0.044715")
    z = c * (x + cubic * x**3)
    return _of_gate(g, x, sigmoid(z) * (1 + x * sigmoid(-z) * c * (1 + 3 * cubic * x**2)), 28)


def _silu(g: Expr, x: Expr) -> Formula:
    return _of_gate(g, x, sigmoid(x) * (1 + x * sigmoid(-x)))


def _mish(g: Expr, x: Expr) -> Formula:
    y = log_one_plus_exp(x)
    return _of_gate(g, x, sympy.tanh(y) + x * sigmoid(x) / sympy.cosh(y) ** 2)


def _softplus(g: Expr, x: Expr, beta: Expr, threshold: Expr) -> Expr:
    return cases((g, beta * x > threshold), g * sigmoid(beta * x))


def _elu(g: Expr, alpha: Expr, scale: Expr, rate: Expr, is_result: bool, x: Expr) -> Expr:
    below = x + alpha * scale if is_result else alpha * scale * exp(rate * x)
    return cases((g * scale, x > 0), g * rate * below)


def _leaky_relu(g: Expr, x: Expr, slope: Expr, is_result: bool) -> Expr:
    return cases((g, x > 0), g * slope)


def _hardsigmoid(g: Expr, x: Expr) -> Expr:
    return cases((g / 6, abs(x) < 3), 0)


def _hardswish(g: Expr, x: Expr) -> Expr:
    return cases((0, x <= -3), (g * (x / 3 + Rational(1, 2)), x < 3), g)


def _hardtanh(g: Expr, x: Expr, low: Expr, high: Expr) -> Expr:
    return cases((0, x <= low), (0, x >= high), g)


def _shrink(g: Expr, x: Expr, lambd: Expr) -> Expr:
    return cases((0, abs(x) <= lambd), g)


def _threshold(g: Expr, x: Expr, threshold: Expr) -> Expr:
    return cases((0, x <= threshold), g)


def _sigmoid(g: Expr, y: Expr) -> Expr:
    return g * conjugate(y * (1 - y))


def _tanh(g: Expr, y: Expr) -> Expr:
    return g * conjugate(1 - y**2)


def _logit(g: Expr, x: Expr, eps: Expr | None) -> Expr:
    slope = g / (x * (1 - x))
    unclamped = cases((nan, x < 0), (nan, x > 1), slope)
    if eps is None:
        return unclamped
    return cases((unclamped, eps < 0), (0, x < eps), (0, x > 1 - eps), slope)


def _at_nan(eps: float, input: Operand, **_: object) -> Array:
    """There eager's vector and scalar loops take different branches."""
    return np.asarray(np.isnan(real_part(input)))


def _at_minus_zero(_eps: float, /, input: Operand, **_: object) -> Array:
    """There eager's vector and scalar loops give infinities of opposite signs."""
    return np.asarray((real_part(input) == 0) & np.signbit(real_part(input)))


backward_op("gelu_backward", F.gelu, _gelu)
backward_op("silu_backward", F.silu, _silu)
backward_op("mish_backward", F.mish, _mish)
backward_op("softplus_backward", F.softplus, _softplus)
backward_op("leaky_relu_backward", F.leaky_relu, _leaky_relu, self_is_result=False)
backward_op("hardsigmoid_backward", F.hardsigmoid, _hardsigmoid, unjudged=_at_nan)
backward_op("hardswish_backward", F.hardswish, _hardswish, unjudged=_at_nan)
backward_op("hardtanh_backward", F.hardtanh, _hardtanh, unjudged=_at_nan)
backward_op("hardshrink_backward", F.hardshrink, _shrink, unjudged=_at_nan)
backward_op("softshrink_backward", F.softshrink, _shrink, unjudged=_at_nan)
backward_op("threshold_backward", F.threshold, _threshold)
backward_op("sigmoid_backward", refs.sigmoid, _sigmoid)
backward_op("tanh_backward", refs.tanh, _tanh)
backward_op("logit_backward", refs.logit, _logit, unjudged=_at_minus_zero)
backward_op(
    "elu_backward",
    F.elu,
    _elu,
    # A huge `alpha` would ask for the digits of an exponential that has underflowed.
    leaves_out=lambda alpha, **_: abs(alpha) > 4,
    unjudged=lambda eps, self_or_result, **_: _at_nan(eps, self_or_result),
    scale=(1.0, 2.0),
    input_scale=(1.0, 0.5),
    is_result=(False, True),
    self_or_result=lambda input, output, is_result, **_: output if is_result else input,
)
backward_op("log_sigmoid_backward", F.logsigmoid, buffer=lambda input, **_: np.exp(-np.abs(input)))
backward_op("glu_backward", F.glu)
backward_op(
    "_prelu_kernel_backward",
    F.prelu,
    weight=lambda input, weight, **_: weight.reshape(
        (-1, *[1] * (input.ndim - 2)) if input.ndim else ()
    ),
)
backward_op(
    "rrelu_with_noise_backward",
    F.rrelu,
    noise=lambda input, upper, **_: np.where(input <= 0, upper, 1).astype(input.dtype),
    training=(True, False),
    self_is_result=False,
)
# Dropout has no calls, being random. What relu keeps serves as its mask.
backward_op(
    "native_dropout_backward", F.relu6, mask=lambda input, **_: input > 0, scale=(2.0, 1.25)
)
