"""The formulas of the pointwise backward ops: a gradient `g` times the textbook's derivative."""

import sympy
from sympy import Expr, Rational, conjugate, exp, nan, pi, sqrt

from decomp.oracle.entries import transcendental
from decomp.oracle.entries.notation import Formula, cases, isinf, log1p

_sigmoid = transcendental.sigmoid


def _of_gate(g: Expr, x: Expr, slope: Expr, reach: int = 1500) -> Formula:
    """The product rule multiplies an infinite `x` by a slope of 0.

    Beyond its `reach` the slope is so near 1, or so little below 0, that no dtype can tell.
    """
    tails = (g, x > reach), (-g * exp(-1500), x < -reach)
    return Formula(cases((nan, isinf(x)), g * slope), cases(*tails, g * slope))


def gelu(g: Expr, x: Expr, approximate: str) -> Formula:
    if approximate == "none":
        return _of_gate(g, x, transcendental.ndtr(x) + x * exp(-(x**2) / 2) / sqrt(2 * pi), 56)
    c, cubic = sqrt(8 / pi), Rational("0.044715")
    z = c * (x + cubic * x**3)
    return _of_gate(g, x, _sigmoid(z) * (1 + x * _sigmoid(-z) * c * (1 + 3 * cubic * x**2)), 28)


def silu(g: Expr, x: Expr) -> Formula:
    return _of_gate(g, x, _sigmoid(x) * (1 + x * _sigmoid(-x)))


def mish(g: Expr, x: Expr) -> Formula:
    y = cases((x + log1p(exp(-x)), x > 32), log1p(exp(x)))
    return _of_gate(g, x, sympy.tanh(y) + x * _sigmoid(x) / sympy.cosh(y) ** 2)


def softplus(g: Expr, x: Expr, beta: Expr, threshold: Expr) -> Expr:
    return cases((g, beta * x > threshold), g * _sigmoid(beta * x))


def elu(g: Expr, alpha: Expr, scale: Expr, rate: Expr, is_result: bool, x: Expr) -> Expr:
    below = x + alpha * scale if is_result else alpha * scale * exp(rate * x)
    return cases((g * scale, x > 0), g * rate * below)


def leaky_relu(g: Expr, x: Expr, slope: Expr, is_result: bool) -> Expr:
    return cases((g, x > 0), g * slope)


def hardsigmoid(g: Expr, x: Expr) -> Expr:
    return cases((g / 6, abs(x) < 3), 0)


def hardswish(g: Expr, x: Expr) -> Expr:
    return cases((0, x <= -3), (g * (x / 3 + Rational(1, 2)), x < 3), g)


def hardtanh(g: Expr, x: Expr, low: Expr, high: Expr) -> Expr:
    return cases((0, x <= low), (0, x >= high), g)


def shrink(g: Expr, x: Expr, lambd: Expr) -> Expr:
    return cases((0, abs(x) <= lambd), g)


def threshold(g: Expr, x: Expr, threshold: Expr) -> Expr:
    return cases((0, x <= threshold), g)


def sigmoid(g: Expr, y: Expr) -> Expr:
    return g * conjugate(y * (1 - y))


def tanh(g: Expr, y: Expr) -> Expr:
    return g * conjugate(1 - y**2)


def logit(g: Expr, x: Expr, eps: Expr | None) -> Expr:
    slope = g / (x * (1 - x))
    unclamped = cases((nan, x < 0), (nan, x > 1), slope)
    if eps is None:
        return unclamped
    return cases((unclamped, eps < 0), (0, x < eps), (0, x > 1 - eps), slope)
