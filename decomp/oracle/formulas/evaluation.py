"""Evaluating a formula on arrays: exactly for integers, and else in intervals."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sympy
from sympy import Expr

from decomp.oracle.entries.notation import MINUS_ZERO, THETA, ZERO
from decomp.oracle.numerics import complexes, intervals
from decomp.oracle.numerics.complexes import Box, Rectangle, as_rectangle, from_parts, parts
from decomp.oracle.numerics.intervals import Arithmetic, Interval
from prims.core import Array
from prims.dtypes import DType, limits


class Term(NamedTuple):
    """A formula as the operations that evaluate it. SymPy's own has no `-`, `/` or `sqrt`."""

    name: str
    args: tuple[Any, ...]


_NAMES = {
    "Abs": "abs", "ceiling": "ceil", "conjugate": "conj", "re": "real", "im": "imag",
    "StrictLessThan": "lt", "LessThan": "le", "Equality": "eq",
}  # fmt: skip


def _chain(name: str, terms: list[Term]) -> Term:
    return functools.reduce(lambda a, b: Term(name, (a, b)), terms)


def _product(expression: Expr) -> Term:
    """Factors with negative exponents divide, and a rational one is a sign and two integers."""
    factor, rest = expression.as_coeff_Mul(rational=True)
    above, below = [abs(factor.p)], [factor.q]
    for x in sympy.Mul.make_args(rest):
        divides = x.is_Pow and x.exp.is_Rational and x.exp < 0
        (below if divides else above).append(x.base**-x.exp if divides else x)
    top, bottom = ([term_of(sympy.S(x)) for x in side if x != 1] for side in (above, below))
    term = _chain("mul", top or [term_of(sympy.S.One)])
    term = Term("div", (term, _chain("mul", bottom))) if bottom else term
    return Term("neg", (term,)) if factor < 0 else term


@functools.lru_cache(4096)
def term_of(expression: Expr) -> Term:
    """The operations that evaluate `expression`."""
    kind, args = type(expression).__name__, expression.args
    if expression.is_Symbol and expression not in (ZERO, MINUS_ZERO, THETA):
        return Term("symbol", (expression.name,))
    if expression.is_Atom:
        return Term("constant", (expression,))
    if kind == "Mul" or (kind == "Pow" and args[1].is_Rational and args[1] < 0):
        return _product(expression)
    if kind == "Pow" and args[1] in (2, 3, sympy.S.Half):
        base = term_of(args[0])
        return _chain("mul", [base] * args[1].p) if args[1].is_Integer else Term("sqrt", (base,))
    if kind == "Piecewise":
        *guarded, (otherwise, _) = args
        term = term_of(otherwise)
        for value, condition in reversed(guarded):
            term = Term("if", (term_of(condition), term_of(value), term))
        return term
    if kind in ("StrictGreaterThan", "GreaterThan"):
        return Term("le" if kind == "GreaterThan" else "lt", tuple(map(term_of, args[::-1])))
    if kind == "Unequality":
        return Term("not", (Term("eq", tuple(map(term_of, args))),))
    name, terms = _NAMES.get(kind, kind.lower()), [term_of(x) for x in args]
    return _chain(name, terms) if len(terms) > 1 else Term(name, tuple(terms))


@functools.lru_cache(4096)
def _constant(number: Expr, arithmetic: Arithmetic) -> Interval:
    ends = {ZERO: (-0.0, 0.0), THETA: (-1.0, 1.0)}.get(number)
    if ends:
        return Interval(arithmetic, *map(arithmetic.lift, ends))
    if number in (MINUS_ZERO, sympy.nan, sympy.oo, -sympy.oo):
        return Interval.of(arithmetic, -0.0 if number == MINUS_ZERO else float(number))
    if number is sympy.pi:
        return intervals.apply("acos", Interval.of(arithmetic, -1.0))
    if not number.is_Integer:
        return _constant(sympy.S(number.p), arithmetic) / _constant(sympy.S(number.q), arithmetic)
    upper, lower = divmod(int(number), 2**48)
    if upper in (0, -1):
        return Interval.of(arithmetic, float(number))
    return _constant(sympy.S(upper), arithmetic) * 2.0**48 + float(lower)


#: Where a condition certainly holds, and where it may.
Bracket: TypeAlias = tuple[Array, Array]
_LOGIC: dict[str, Callable[..., Bracket]] = {
    "not": lambda a: (~a[1], ~a[0]),
    "and": lambda a, b: (a[0] & b[0], a[1] & b[1]),
    "or": lambda a, b: (a[0] | b[0], a[1] | b[1]),
    "xor": lambda a, b: (a[0] & ~b[1] | b[0] & ~a[1], a[1] & ~b[0] | b[1] & ~a[0]),
}
_PREDICATES: dict[str, Callable[..., Bracket]] = {
    "signbit": lambda x: x.signbits(),
    "isnan": lambda x: _of_any_part(x, lambda end: end != end),
    "isinf": lambda x: _of_any_part(x, lambda end: np.abs(end) == np.inf),
    **{name: functools.partial(complexes.compare, name) for name in ("eq", "lt", "le")},
}


def _of_any_part(x: Box, holds: Callable[[Array], Array]) -> Bracket:
    certain = functools.reduce(operator.or_, [holds(p.lo) & ~p.wide for p in parts(x)])
    return certain, functools.reduce(operator.or_, [p.lost for p in parts(x)], certain)


def taken(x: Array, which: Array) -> Array:
    """The elements `which` of a flat array. One element stands for any number of them."""
    return x if x.size == 1 else x[which]


def _merged(size: int, pieces: list[tuple[Array, Box]]) -> Box:
    """A box that is lost but for the elements that `pieces` give."""
    if any(isinstance(piece, Rectangle) for _, piece in pieces):
        pieces = [(which, as_rectangle(piece)) for which, piece in pieces]
    merged = []
    for found in zip(*(parts(piece) for _, piece in pieces), strict=True):
        arithmetic = found[0].arithmetic
        lo, hi = (np.full(size, end, arithmetic.dtype) for end in (-np.inf, np.inf))
        for (which, _), part in zip(pieces, found, strict=True):
            lo[which], hi[which] = part.lo, part.hi
        merged.append(Interval(arithmetic, lo, hi))
    return from_parts(*merged)


def enclosure(term: Term, values: Mapping[str, Box], arithmetic: Arithmetic) -> Box:
    """A box around the number `term`, for flat `values` of the symbols."""
    found: dict[int, Box] = {}

    def holds(condition: Term) -> Bracket:
        name, args = condition
        if name in _LOGIC:
            return _LOGIC[name](*map(holds, args))
        return _PREDICATES[name](*map(visit, args))

    def branch(condition: Term, then: Term, otherwise: Term) -> Box:
        """Each branch sees only its own elements, since mpmath's time is spent on each."""
        certain, possible = holds(condition)
        if certain.all() or not possible.any():
            return visit(then if certain.all() else otherwise)
        pieces = []
        for which, part in ((certain, then), (~possible, otherwise)):
            if which.any():
                own = {k: x.map(functools.partial(taken, which=which)) for k, x in values.items()}
                pieces.append((which, enclosure(part, own, arithmetic)))
        return _merged(certain.size, pieces or [(certain, Interval.of(arithmetic, 0.0))])

    def compute(term: Term) -> Box:
        name, args = term
        if name == "symbol":
            return values[args[0]]
        if name == "constant":
            real = _constant(args[0], arithmetic)
            in_plane = args[0] == THETA and any(isinstance(x, Rectangle) for x in values.values())
            return Rectangle(real, real) if in_plane else real
        return branch(*args) if name == "if" else complexes.apply(name, *map(visit, args))

    def visit(term: Term) -> Box:
        if id(term) not in found:
            found[id(term)] = compute(term)
        return found[id(term)]

    return visit(term)


#: The only floats are the infinities and NaN, which a formula compares with.
Rational: TypeAlias = int | Fraction | float


def _integer_power(base: int, exponent: int) -> Rational:
    """Exact if it is small, else right in its last 64 bits or once it is truncated."""
    if abs(exponent) <= 64:
        return Fraction(base) ** exponent if base or exponent >= 0 else 0
    return pow(base, abs(exponent), 2**64) if exponent > 0 or abs(base) == 1 else 0


_EXACT: dict[str, Callable[..., Rational]] = {
    **{name: getattr(operator, name) for name in ("add", "mul", "neg", "abs", "eq", "lt", "le")},
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc", "gcd")},
    **dict.fromkeys(("real", "conj"), operator.pos),
    **dict.fromkeys(("isnan", "isinf", "imag"), lambda x: 0),
    **dict.fromkeys(("and", "bitwise_and"), operator.and_),
    **dict.fromkeys(("or", "bitwise_or"), operator.or_),
    **dict.fromkeys(("xor", "bitwise_xor"), operator.xor),
    "div": Fraction,
    "fmod": lambda x, y: abs(x) % abs(y) * (-1 if x < 0 else 1),
    "maximum": max,
    "minimum": min,
    "not": operator.not_,
    "pow": _integer_power,
    "round": round,
    "signbit": lambda x: x < 0,
}


def wrapped(number: Rational, dtype: DType) -> int:
    """`number`, truncated, as the integer or bool `dtype` holds it."""
    low, high = map(int, limits(dtype))
    return bool(number) if high == 1 else (int(number) - low) % (high - low + 1) + low


@functools.lru_cache(1024)
def integer_function(
    term: Term, names: tuple[str, ...], dtype: DType
) -> Callable[[Sequence[int]], Rational]:
    """`term` as a function of a tuple of Python ints, which are the symbols `names` in `dtype`."""
    name, args = term
    if name == "symbol":
        return operator.itemgetter(names.index(args[0]))
    if name == "constant":
        x = args[0]
        number = 0 if x.is_Symbol else int(x) if x.is_Integer else x if x.is_Rational else float(x)
        return lambda _: number
    first, *rest = (integer_function(arg, names, dtype) for arg in args)
    if name == "if":
        return lambda xs: rest[0](xs) if first(xs) else rest[1](xs)
    if name == "wrapped":
        return lambda xs: wrapped(first(xs), dtype)
    function = _EXACT[name]
    if rest:
        return lambda xs: function(first(xs), rest[0](xs))
    return lambda xs: function(first(xs))
