"""The textbook definition of every pointwise ref and prim, written apart from its implementation.

A formula takes the op's arguments in order, but for `inplace`: a symbol for each tensor or number,
and None and static arguments as they are. A keyword `dtype` gets the dtype of the operands. It is
evaluated by IEEE's rules, so it states the result for NaN, infinity or zero only where PyTorch's
differs from that.
"""

from collections.abc import Callable
from typing import Any

import sympy
from sympy import Eq, Ne, Rational, Xor, ceiling, erfc, exp, floor, im, log, nan, oo, pi, re, sqrt

from decomp.oracle.formulas.notation import (
    MINUS_ZERO,
    THETA,
    ZERO,
    Expr,
    Formula,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    cases,
    complex_of,
    digamma,
    erfcx,
    expm1,
    fmod,
    gcd,
    isinf,
    isnan,
    lgamma,
    log1p,
    log2,
    log10,
    logb,
    maximum,
    minimum,
    ndtri,
    nearest,
    power,
    signbit,
    trunc,
    wrapped,
    zeta,
)
from prims.dtypes import BOOL, COMPLEX, INEXACT, INTEGRAL, DType, finfo, limits

Table = dict[str, Callable[..., Any]]


def _of(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda x: function(x)


def _of_two(function: Callable[[Expr, Expr], Expr]) -> Callable[[Expr, Expr], Expr]:
    return lambda x, y: function(x, y)


def _copysign(x: Expr, y: Expr) -> Expr:
    return cases((-abs(x), signbit(y)), abs(x))


def _sign(x: Expr) -> Expr:
    return cases((1, x > 0), (-1, x < 0), 0)


def _floor_divide(x: Expr, y: Expr) -> Expr:
    return cases(
        (nan, isinf(x) & Ne(y, 0)),
        (-1, isinf(y) & (x * y < 0)),
        floor(x / y),
    )


def _div(x: Expr, y: Expr, rounding_mode: str | None) -> Expr:
    return {None: x / y, "trunc": trunc(x / y), "floor": _floor_divide(x, y)}[rounding_mode]


def _remainder(x: Expr, y: Expr) -> Expr:
    rest = fmod(x, y)
    return cases((ZERO, Eq(rest, 0)), (rest + y, Xor(signbit(rest), signbit(y))), rest)


def _lerp(x: Expr, end: Expr, weight: Expr) -> Expr:
    # The two forms are equal, but not at infinity, where PyTorch's choice between them shows.
    return cases(
        (x + weight * (end - x), abs(weight) < Rational(1, 2)), end + (weight - 1) * (end - x)
    )


def _round(x: Expr, decimals: int) -> Expr:
    unit = Rational(10) ** -max(-400, min(decimals, 1100))
    return nearest(x / unit) * unit


def _nextafter(x: Expr, y: Expr, *, dtype: DType) -> Expr:
    info, largest = finfo(dtype), Rational(limits(dtype)[1])
    least = Rational(float(info.smallest_subnormal))

    def gap(size: Expr) -> Expr:
        return power(2, maximum(logb(size), info.minexp) - info.nmant)

    inward = abs(x) - gap(abs(x) * (1 - Rational(float(info.eps)) / 2))
    return cases(
        (nan, isnan(x) | isnan(y)),
        (y, Eq(x, y)),
        (_copysign(least, y), Eq(x, 0)),
        (_copysign(largest, x), isinf(x)),
        (_sign(x) * (abs(x) + gap(abs(x))), Xor(x < y, x < 0)),
        (cases((MINUS_ZERO, x < 0), 0), Eq(abs(x), least)),
        _sign(x) * inward,
    )


def _nan_to_num(x: Expr, nan: Expr, posinf: Expr, neginf: Expr, *, dtype: DType) -> Expr:
    largest = Rational(limits(dtype)[1])
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf

    def replaced(x: Expr, part: Callable[[Expr], Expr]) -> Expr:
        return cases((part(nan), isnan(x)), (part(high), Eq(x, oo)), (part(low), Eq(x, -oo)), x)

    if dtype in COMPLEX:
        return complex_of(replaced(re(x), re), replaced(im(x), re))
    return replaced(x, sympy.Id)


def _clamp(x: Expr, low: Expr, high: Expr) -> Expr:
    raised = x if low is None else maximum(x, low)
    return raised if high is None else minimum(raised, high)


def _isclose(x: Expr, y: Expr, rtol: Expr, atol: Expr, equal_nan: bool) -> Expr:
    near = ~isinf(x) & ~isinf(y) & (abs(x - y) <= re(atol) + re(rtol) * abs(y))
    return Eq(x, y) | near | (isnan(x) & isnan(y) & bool(equal_nan))


def _shift(x: Expr, y: Expr, dtype: DType, direction: int) -> Expr:
    width = 8 * dtype.itemsize
    return floor(x * 2 ** (direction * cases((width, (y < 0) | (y > width)), y)))


def _pow(x: Expr, y: Expr, *, dtype: DType) -> Expr:
    return cases((1, Eq(y, 0)), power(x, y)) if dtype in COMPLEX else power(x, y)


def _logaddexp(x: Expr, y: Expr, *, dtype: DType) -> Any:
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


def _sigmoid(x: Expr) -> Expr:
    return 1 / (1 + exp(-x))


def _ndtr(x: Expr) -> Expr:
    return erfc(-x / sqrt(2), evaluate=False) / 2


def _log_ndtr(x: Expr) -> Formula:
    lower_tail = log(erfcx(-x / sqrt(2)) / 2) - x**2 / 2
    return Formula(
        cases((MINUS_ZERO, Eq(x, oo)), log(_ndtr(x))), cases((log1p(-_ndtr(-x)), x > 0), lower_tail)
    )


def _lcm(x: Expr, y: Expr, *, dtype: DType) -> Expr:
    # As in C, a product overflows before its magnitude is taken only from 32 bits up.
    multiple = x * y / gcd(x, y)
    return cases((0, Eq(x * y, 0)), abs(wrapped(multiple) if dtype.itemsize >= 4 else multiple))


def _mvlgamma(x: Expr, p: int) -> Expr:
    return p * (p - 1) * log(pi) / 4 + sum(lgamma(x - Rational(k, 2)) for k in range(p))


def _log_one_plus_exp(x: Expr) -> Expr:
    return cases((x + log1p(exp(-x)), x > 32), log1p(exp(x)))


def _softplus(x: Expr, beta: Expr, threshold: Expr) -> Formula:
    forms = log1p(exp(beta * x)), _log_one_plus_exp(beta * x)
    return Formula(*(cases((x, beta * x > threshold), form / beta) for form in forms))


def _elu(x: Expr, alpha: Expr) -> Expr:
    return cases((x, x > 0), alpha * expm1(x))


def _gelu(x: Expr, approximate: str) -> Any:
    if approximate == "none":
        return x * _ndtr(x)
    u = sqrt(2 / pi) * (x + Rational("0.044715") * x**3)
    return Formula(x * (1 + sympy.tanh(u)) * Rational(1, 2), x * _sigmoid(2 * u))


def _tanhshrink(x: Expr) -> Formula:
    series = Rational(1, 3) + x**2 * (Rational(-2, 15) + x**2 * (Rational(17, 315) + THETA * x**2))
    return Formula(x - sympy.tanh(x), cases((x**3 * series, 4096 * abs(x) < 1), x - sympy.tanh(x)))


def _hardsigmoid(x: Expr) -> Expr:
    return cases((0, x <= -3), (1, x >= 3), (x + 3) * Rational(1, 6))


def _convert(x: Expr, target: DType, *, dtype: DType) -> Expr:
    if target in BOOL:
        return Ne(x, 0)
    x = re(x) if dtype in COMPLEX and target not in COMPLEX else x
    return x if target in INEXACT or dtype in INTEGRAL else trunc(x)


_SELU_ALPHA = Rational("1.6732632423543772848170429916717")
_SELU_SCALE = Rational("1.0507009873554804934193349852946")

_SYMPY_HAS = (
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "cos", "cosh", "erf", "erfc", "erfinv",
    "exp", "floor", "log", "sin", "sinh", "sqrt", "tan", "tanh",
)  # fmt: skip

#: The ops that are both a prim and a ref.
_SHARED: Table = {
    **{name: _of(getattr(sympy, name)) for name in _SYMPY_HAS},
    **{f.name: _of(f) for f in (expm1, log1p, log2, log10, lgamma, digamma)},
    **{f.name: _of_two(f) for f in (fmod, maximum, minimum, bitwise_and, bitwise_or, bitwise_xor)},
    "abs": lambda x: abs(x),
    "atan2": lambda y, x: sympy.atan2(y, x),
    "eq": lambda x, y: Eq(x, y),
    "le": lambda x, y: x <= y,
    "lt": lambda x, y: x < y,
    "mul": lambda x, y: x * y,
    "neg": lambda x: -x,
    "pow": _pow,
    "where": lambda condition, x, y: cases((x, Ne(condition, 0)), y),
}

_PRIMS: Table = {
    "add": lambda x, y: x + y,
    "clone": lambda x: x,
    "complex": lambda x, y: complex_of(x, y),
    "convert_element_type": _convert,
    "div": lambda x, y: x / y,
    "erfcx": _of(erfcx),
    "idiv": lambda x, y: trunc(x / y),
    "imag": lambda z: im(z),
    "ndtri": _of(ndtri),
    "real": lambda z: re(z),
    "round": _of(nearest),
    "shift_left": lambda x, y, *, dtype: _shift(x, y, dtype, 1),
    "shift_right": lambda x, y, *, dtype: _shift(x, y, dtype, -1),
    "stop_gradient": lambda x: x,
    "sub": lambda x, y: x - y,
    "zeta": lambda s, q: zeta(s, q),
}

_REFS: Table = {
    "__radd__": lambda x, y: y + x,
    "__rand__": lambda x, y: bitwise_and(y, x),
    "__rdiv__": lambda x, y: y / x,
    "__rmod__": lambda x, y: _remainder(y, x),
    "__rmul__": lambda x, y: y * x,
    "__ror__": lambda x, y: bitwise_or(y, x),
    "__rpow__": lambda x, y, *, dtype: _pow(y, x, dtype=dtype),
    "__rsub__": lambda x, y: y - x,
    "__rxor__": lambda x, y: bitwise_xor(y, x),
    "add": lambda x, y, alpha: x + alpha * y,
    "addcdiv": lambda x, y, z, value: x + value * y / z,
    "addcmul": lambda x, y, z, value: x + value * y * z,
    "angle": lambda x, *, dtype: (
        sympy.atan2(im(x), re(x), evaluate=False)
        if dtype in COMPLEX
        else cases((nan, isnan(x)), (pi, x < 0), 0)
    ),
    "bitwise_left_shift": _PRIMS["shift_left"],
    "bitwise_not": lambda x, *, dtype: Eq(x, 0) if dtype in BOOL else -1 - x,
    "bitwise_right_shift": _PRIMS["shift_right"],
    "ceil": _of(ceiling),
    "clamp": _clamp,
    "clamp_max": lambda x, high: minimum(x, high),
    "clamp_min": lambda x, low: maximum(x, low),
    "conj_physical": _of(sympy.conjugate),
    "copysign": _copysign,
    "deg2rad": lambda x: x * pi / 180,
    "div": _div,
    "exp2": lambda x: 2**x,
    "float_power": _pow,
    "floor_divide": _floor_divide,
    "fmax": lambda x, y: cases((x, isnan(y)), (y, isnan(x)), maximum(x, y)),
    "fmin": lambda x, y: cases((x, isnan(y)), (y, isnan(x)), minimum(x, y)),
    "frac": lambda x: x - trunc(x),
    "gcd": lambda x, y: gcd(x, y),
    "ge": lambda x, y: x >= y,
    "gt": lambda x, y: x > y,
    "heaviside": lambda x, value: cases((1, x > 0), (value, Eq(x, 0)), 0),
    "hypot": lambda x, y: cases((oo, isinf(x) | isinf(y)), sqrt(x**2 + y**2)),
    "isclose": _isclose,
    "isfinite": lambda x: ~isinf(x) & ~isnan(x),
    "isinf": _of(isinf),
    "isnan": _of(isnan),
    "isneginf": lambda x: Eq(x, -oo),
    "isposinf": lambda x: Eq(x, oo),
    "isreal": lambda x: Eq(im(x), 0),
    "lcm": _lcm,
    "ldexp": lambda x, n: x * 2**n,
    "lerp": _lerp,
    "logaddexp": _logaddexp,
    "logaddexp2": _logaddexp2,
    "logical_and": lambda x, y: Ne(x, 0) & Ne(y, 0),
    "logical_not": lambda x: Eq(x, 0),
    "logical_or": lambda x, y: Ne(x, 0) | Ne(y, 0),
    "logical_xor": lambda x, y: Ne(x, 0) ^ Ne(y, 0),
    "logit": _logit,
    "masked_fill": lambda x, mask, value: cases((value, Ne(mask, 0)), x),
    "mvlgamma": _mvlgamma,
    "nan_to_num": _nan_to_num,
    "ne": lambda x, y: Ne(x, y),
    "nextafter": _nextafter,
    "rad2deg": lambda x: x * 180 / pi,
    "reciprocal": lambda x: 1 / x,
    "remainder": _remainder,
    "round": _round,
    "rsqrt": lambda x: 1 / sqrt(x),
    "rsub": lambda x, y, alpha: y - alpha * x,
    "sgn": lambda x, *, dtype: cases((0, Eq(x, 0)), x / abs(x)) if dtype in COMPLEX else _sign(x),
    "sigmoid": _sigmoid,
    "sign": _sign,
    "signbit": _of(signbit),
    "sinc": _sinc,
    "square": lambda x: x**2,
    "sub": lambda x, y, alpha: x - alpha * y,
    "true_divide": lambda x, y: x / y,
    "trunc": _of(trunc),
    "xlogy": lambda x, y: _times_log(x, y, log(y)),
    "special.entr": lambda x: cases((-oo, x < 0), (0, Eq(x, 0)), -x * log(x)),
    "special.erfcx": _of(erfcx),
    "special.log_ndtr": _log_ndtr,
    "special.ndtr": _ndtr,
    "special.ndtri": _of(ndtri),
    "special.xlog1py": lambda x, y: _times_log(x, y, log1p(y)),
}

_ACTIVATIONS: Table = {
    "celu": lambda x, alpha: cases((x, x > 0), alpha * expm1(x / alpha)),
    "elu": _elu,
    "gelu": _gelu,
    "hardshrink": lambda x, lambd: cases((0, abs(x) <= lambd), x),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda x: x * _hardsigmoid(x),
    "hardtanh": lambda x, low, high: _clamp(x, low, high),
    "leaky_relu": lambda x, slope: cases((x, x > 0), slope * x),
    "logsigmoid": lambda x: Formula(
        cases((ZERO, Eq(x, oo)), log(_sigmoid(x))), -_log_one_plus_exp(-x)
    ),
    "mish": lambda x: Formula(*(x * sympy.tanh(y) for y in (log1p(exp(x)), _log_one_plus_exp(x)))),
    "relu": lambda x: maximum(x, 0),
    "relu6": lambda x: _clamp(x, 0, 6),
    "selu": lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
    "silu": lambda x: x * _sigmoid(x),
    "softplus": _softplus,
    "softshrink": lambda x, lambd: cases((ZERO, abs(x) <= lambd), (x - lambd, x > 0), x + lambd),
    "softsign": lambda x: x / (1 + abs(x)),
    "tanhshrink": _tanhshrink,
    "threshold": lambda x, threshold, value: cases((value, x <= threshold), x),
}

#: By the name of the op.
FORMULAS: Table = (
    _SHARED
    | _REFS
    | {f"nn.functional.{name}": formula for name, formula in _ACTIVATIONS.items()}
    | {f"prims.{name}": formula for name, formula in (_SHARED | _PRIMS).items()}
)
#: For each static argument, the values at which a proof is made. The first is its default.
STATIC_VALUES: dict[str, tuple[Any, ...]] = {
    "approximate": ("none", "tanh"),
    "decimals": (0, 2, -1),
    "equal_nan": (False, True),
    "p": (2, 1, 3),
    "rounding_mode": (None, "trunc", "floor"),
}
