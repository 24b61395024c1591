"""Entries of the pointwise ops of arithmetic, rounding, comparison and logic."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import sympy
from sympy import Eq, Expr, Ne, Rational, Xor, floor, im, nan, oo, pi, re

import prims
import refs
from decomp.oracle.calls import Operand
from decomp.oracle.entries import notation
from decomp.oracle.entries.notation import (
    MINUS_ZERO,
    ZERO,
    cases,
    fmod,
    isinf,
    isnan,
    maximum,
    minimum,
    near,
    power,
    real_part,
    signbit,
    trunc,
)
from decomp.oracle.entries.registry import Entry, elementwise, register
from decomp.oracle.expected import Expected
from decomp.oracle.inputs.pointwise import BOTH, EITHER, SECOND, Elementwise
from prims.core import Array
from prims.dtypes import BOOL, COMPLEX, DType, finfo, limits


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


def _truncates_either_way(
    eps: float, input: Operand, other: Operand, rounding_mode: str | None, **_: object
) -> Array | bool:
    """A quotient that rounds up to an integer may be truncated before or after."""
    x, y = real_part(input), real_part(other)
    quotient, rest = x / y, np.fmod(x, y)
    return rounding_mode == "trunc" and near(quotient, np.rint(quotient), eps) & (rest != 0)


def _remainder(x: Expr, y: Expr) -> Expr:
    rest = fmod(x, y)
    return cases((ZERO, Eq(rest, 0)), (rest + y, Xor(signbit(rest), signbit(y))), rest)


def _lerp(x: Expr, end: Expr, weight: Expr) -> Expr:
    # The two forms are equal, but not at infinity, where PyTorch's choice between them shows.
    return cases(
        (x + weight * (end - x), abs(weight) < Rational(1, 2)), end + (weight - 1) * (end - x)
    )


def _reaching_the_end(expected: Expected, weight: Operand, **_: object) -> Expected:
    """The end must be reached however far away the start is. The zeros depend on the spelling."""
    scale = np.where(real_part(weight) == 1, np.abs(expected.high), expected.scale)
    return replace(expected, scale=scale, zero_sign_defined=False)


def _round(x: Expr, decimals: int) -> Expr:
    unit = Rational(10) ** -max(-400, min(decimals, 1100))
    return notation.nearest(x / unit) * unit


def _scales_to_a_tie(eps: float, input: Operand, decimals: int, **_: object) -> Array | bool:
    scaled = real_part(input) * 10.0**decimals
    return bool(decimals) and near(scaled, np.floor(scaled) + 0.5, eps)


def _nextafter(x: Expr, y: Expr, *, dtype: DType) -> Expr:
    info, largest = finfo(dtype), Rational(limits(dtype)[1])
    least = Rational(float(info.smallest_subnormal))

    def gap(size: Expr) -> Expr:
        return power(2, maximum(notation.logb(size), info.minexp) - info.nmant)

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
        return notation.complex_of(replaced(re(x), re), replaced(im(x), re))
    return replaced(x, sympy.Id)


def _clamp(x: Expr, low: Expr, high: Expr) -> Expr:
    raised = x if low is None else maximum(x, low)
    return raised if high is None else minimum(raised, high)


def _at_the_tolerance(
    eps: float, input: Operand, other: Operand, rtol: float, atol: float, **_: object
) -> Array:
    """The tolerance of `isclose` is rounded before it is compared."""
    allowed = atol + np.abs(rtol * real_part(other))
    return near(np.abs(real_part(input) - real_part(other)), allowed, 4 * eps) & np.not_equal(
        allowed, atol
    )


def _shift(direction: int, x: Expr, y: Expr, *, dtype: DType) -> Expr:
    width = 8 * dtype.itemsize
    return floor(x * 2 ** (direction * cases((width, (y < 0) | (y > width)), y)))


def _pow(x: Expr, y: Expr, *, dtype: DType) -> Expr:
    return cases((1, Eq(y, 0)), power(x, y)) if dtype in COMPLEX else power(x, y)


def _root_of_an_edge(eps: float, input: Operand, exponent: Operand, **_: object) -> Array:
    """Eager takes a square root for the number 0.5, and follows C's `pow` for a tensor."""
    x, is_root = real_part(input), np.all(np.abs(real_part(exponent)) == 0.5)
    return np.asarray(is_root & np.signbit(x) & ((x == 0) | np.isinf(x)))


def _lcm(x: Expr, y: Expr, *, dtype: DType) -> Expr:
    # As in C, a product overflows before its magnitude is taken only from 32 bits up.
    multiple = x * y / notation.gcd(x, y)
    return cases(
        (0, Eq(x * y, 0)), abs(notation.wrapped(multiple) if dtype.itemsize >= 4 else multiple)
    )


def _lcm_overflows(eps: float, input: Operand, other: Operand, **_: object) -> Array:
    """The sign of a multiple that wraps depends on where the absolute value is taken."""
    highest = limits(np.result_type(input, other))[1]
    return np.asarray(np.frompyfunc(math.lcm, 2, 1)(input, other) > highest)


def _angle(x: Expr, *, dtype: DType) -> Expr:
    if dtype in COMPLEX:
        return sympy.atan2(im(x), re(x), evaluate=False)
    return cases((nan, isnan(x)), (pi, x < 0), 0)


def _sgn(x: Expr, *, dtype: DType) -> Expr:
    return cases((0, Eq(x, 0)), x / abs(x)) if dtype in COMPLEX else _sign(x)


def _no_trap(a: Array, b: Operand) -> list[Operand]:
    """Dividing the lowest integer by -1 would end the process of any kernel written in C."""
    return [np.asarray(a + ((a == np.iinfo(a.dtype).min) & (b == -1))), b]


def _no_lowest(a: Array, b: Operand) -> list[Operand]:
    """Euclid's algorithm may come to divide either by -1."""
    lowest = np.iinfo(a.dtype).min
    return [np.asarray(x + ((x == lowest) & (lowest < 0))) for x in (a, b)]


_ANY, _EITHER, _SECOND = map(Elementwise, (BOTH, EITHER, SECOND))
_dividing = partial(Elementwise, safe=_no_trap)

elementwise(refs.add, lambda x, y, alpha: x + alpha * y, _ANY)
elementwise(refs.sub, lambda x, y, alpha: x - alpha * y, _ANY)
elementwise(refs.rsub, lambda x, y, alpha: y - alpha * x, Elementwise(SECOND, keywords=("alpha",)))
elementwise([prims.add, "__radd__"], lambda x, y: x + y, _SECOND)
elementwise(prims.sub, lambda x, y: x - y)
elementwise("__rsub__", lambda x, y: y - x, _SECOND)
elementwise([refs.mul, prims.mul], lambda x, y: x * y, _ANY)
elementwise("__rmul__", lambda x, y: y * x, _SECOND)
elementwise(refs.square, lambda x: x**2)
elementwise(refs.addcdiv, lambda x, y, z, value: x + value * y / z)
elementwise(refs.addcmul, lambda x, y, z, value: x + value * y * z)
elementwise(refs.lerp, _lerp, Elementwise(((2,),)), adjusted=_reaching_the_end)
elementwise(refs.deg2rad, lambda x: x * pi / 180)
elementwise(refs.rad2deg, lambda x: x * 180 / pi)

elementwise(refs.div, _div, _dividing(BOTH), unjudged=_truncates_either_way, approximated=True)
elementwise(prims.div, lambda x, y: x / y, _dividing(), approximated=True)
elementwise(refs.true_divide, lambda x, y: x / y, _ANY)
elementwise("__rdiv__", lambda x, y: y / x, _SECOND)
elementwise(refs.reciprocal, lambda x: 1 / x, approximated=True)
elementwise(refs.floor_divide, _floor_divide, _dividing(BOTH))
elementwise(prims.idiv, lambda x, y: trunc(x / y), _dividing())
elementwise([refs.fmod, prims.fmod], fmod, _dividing(SECOND))
elementwise(refs.remainder, _remainder, _dividing(EITHER))
elementwise("__rmod__", lambda x, y: _remainder(y, x), _SECOND)
elementwise(refs.gcd, notation.gcd, Elementwise(safe=_no_lowest))
elementwise(refs.lcm, _lcm, Elementwise(safe=_no_lowest), unjudged=_lcm_overflows)

elementwise(refs.pow, _pow, _EITHER, unjudged=_root_of_an_edge)
elementwise(prims.pow, _pow)
elementwise("__rpow__", lambda x, y, *, dtype: _pow(y, x, dtype=dtype), _SECOND)
register(Entry(_EITHER, unjudged=_root_of_an_edge), refs.float_power)

elementwise([refs.neg, prims.neg], lambda x: -x)
elementwise([refs.abs, prims.abs], lambda x: abs(x))
elementwise(refs.sign, _sign)
elementwise(refs.sgn, _sgn)
elementwise(refs.signbit, signbit)
elementwise(refs.copysign, _copysign, _SECOND)
elementwise(refs.angle, _angle)
elementwise(prims.complex, notation.complex_of)
elementwise(prims.real, lambda z: re(z))
elementwise(prims.imag, lambda z: im(z))
elementwise([prims.clone, prims.stop_gradient], lambda x: x)

elementwise([refs.floor, prims.floor], floor)
elementwise(refs.ceil, sympy.ceiling)
elementwise(refs.trunc, trunc)
elementwise(refs.frac, lambda x: x - trunc(x))
elementwise(
    refs.round, _round, Elementwise(statics={"decimals": (0, 1, 3, -1)}), unjudged=_scales_to_a_tie
)
elementwise(prims.round, notation.nearest)
elementwise(refs.nextafter, _nextafter)
elementwise(refs.ldexp, lambda x, n: x * 2**n)

elementwise([refs.eq, prims.eq], Eq, _SECOND)
elementwise(refs.ne, Ne, _SECOND)
elementwise([refs.lt, prims.lt], lambda x, y: x < y, _SECOND)
elementwise([refs.le, prims.le], lambda x, y: x <= y, _SECOND)
elementwise(refs.gt, lambda x, y: x > y, _SECOND)
elementwise(refs.ge, lambda x, y: x >= y, _SECOND)
register(Entry(Elementwise(), unjudged=_at_the_tolerance), refs.isclose)
elementwise(refs.isnan, isnan)
elementwise(refs.isinf, isinf)
elementwise(refs.isfinite, lambda x: ~isinf(x) & ~isnan(x))
elementwise(refs.isneginf, lambda x: Eq(x, -oo))
elementwise(refs.isposinf, lambda x: Eq(x, oo))
elementwise(refs.isreal, lambda x: Eq(im(x), 0))

elementwise(
    [refs.where, prims.where], lambda condition, x, y: cases((x, Ne(condition, 0)), y), _ANY
)
elementwise(refs.masked_fill, lambda x, mask, value: cases((value, Ne(mask, 0)), x))
elementwise([refs.maximum, prims.maximum], maximum)
elementwise([refs.minimum, prims.minimum], minimum)
elementwise(refs.fmax, lambda x, y: cases((x, isnan(y)), (y, isnan(x)), maximum(x, y)))
elementwise(refs.fmin, lambda x, y: cases((x, isnan(y)), (y, isnan(x)), minimum(x, y)))
elementwise(refs.clamp, _clamp, Elementwise(((1, 2),)))
elementwise(refs.clamp_max, lambda x, high: minimum(x, high), _SECOND)
elementwise(refs.clamp_min, lambda x, low: maximum(x, low), _SECOND)
elementwise(refs.heaviside, lambda x, value: cases((1, x > 0), (value, Eq(x, 0)), 0))
elementwise(refs.nan_to_num, _nan_to_num)

elementwise(refs.logical_not, lambda x: Eq(x, 0))
elementwise(refs.logical_and, lambda x, y: Ne(x, 0) & Ne(y, 0))
elementwise(refs.logical_or, lambda x, y: Ne(x, 0) | Ne(y, 0))
elementwise(refs.logical_xor, lambda x, y: Ne(x, 0) ^ Ne(y, 0))
elementwise(refs.bitwise_not, lambda x, *, dtype: Eq(x, 0) if dtype in BOOL else -1 - x)
elementwise([refs.bitwise_and, prims.bitwise_and], notation.bitwise_and, _EITHER)
elementwise([refs.bitwise_or, prims.bitwise_or], notation.bitwise_or, _EITHER)
elementwise([refs.bitwise_xor, prims.bitwise_xor], notation.bitwise_xor, _EITHER)
elementwise("__rand__", lambda x, y: notation.bitwise_and(y, x), _SECOND)
elementwise("__ror__", lambda x, y: notation.bitwise_or(y, x), _SECOND)
elementwise("__rxor__", lambda x, y: notation.bitwise_xor(y, x), _SECOND)
elementwise([refs.bitwise_left_shift, prims.shift_left], partial(_shift, 1), _EITHER)
elementwise([refs.bitwise_right_shift, prims.shift_right], partial(_shift, -1), _EITHER)
