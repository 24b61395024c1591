"""The value of a term in one region, as a rational function of symbols, exponentials and such."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction

import numpy as np
import sympy
from sympy import Expr, Rational, S, pi

from decomp.oracle.formulas.evaluation import Term, term_of
from decomp.oracle.numerics.hardware import KERNELS
from decomp.oracle.proofs.regions import Exp, Floor, Region, factored
from prims.ops.special.records import SpecialFunction

#: The values beside the reals. They follow IEEE 754, where each zero is taken to be +0.
NOT_FINITE = (S.NaN, S.Infinity, S.NegativeInfinity)


class _NotFiniteError(Exception):
    """Leaves a function at a pole or outside its domain. Its argument is the function's value."""


class UnsupportedError(Exception):
    """A proof cannot follow something that a decomposition does."""


_ROOTS = (pi, sympy.sqrt(pi), sympy.sqrt(2 * pi), sympy.log(2), sympy.log(10), sympy.log(pi))
_IRRATIONALS = {
    k: float(k) for k in (sympy.sqrt(2), sympy.log(2 * pi), *_ROOTS, *(1 / x for x in _ROOTS))
}


@functools.lru_cache(1024)
def meant_by(x: float, known: frozenset[Expr] = frozenset()) -> Expr:
    """The number that the float64 constant `x` stands for.

    That is a short decimal or fraction that rounds to it. Or, to one ULP, it is one of `known`, or
    a simple multiple of a familiar irrational, less a small integer. Otherwise it is `x` itself.
    """
    if not abs(x) < 2**53:
        return Rational(x) if math.isfinite(x) else S(x)
    for short in (Fraction(f"{x:.11g}"), Fraction(x).limit_denominator(10**4)):
        if float(short) == x:
            return Rational(short)
    for k in known:
        if abs(abs(float(k)) - abs(x)) <= math.ulp(x):
            return abs(k) if x > 0 else -abs(k)
    for shift, (k, size) in itertools.product((0, 1, -1, 2, -2), _IRRATIONALS.items()):
        ratio = (x + shift) / size
        for short in (Fraction(ratio).limit_denominator(360), Fraction(f"{ratio:.5g}")):
            near = abs(ratio) < 2**10 and math.isclose(ratio, short, rel_tol=1e-14)
            if near and abs(float(Rational(short) * k) - (x + shift)) <= math.ulp(x + shift):
                return Rational(short) * k - shift
    return Rational(x)


def _require(condition: bool, otherwise: Expr = S.NaN) -> None:
    if not condition:
        raise _NotFiniteError(otherwise)


def _by_ieee(name: str, *xs: Expr) -> Expr:
    """A function's value at infinity or at a pole, which its kernel knows."""
    return meant_by(float(KERNELS[name].function(*(np.array([float(x)]) for x in xs))[0]))


def _exp(x: Expr) -> Expr:
    product = S.One
    for term in sympy.Add.make_args(sympy.expand(x)):
        count, unit = term.as_coeff_Mul()
        count, unit = (count.p, unit / count.q) if abs(count.p) <= 64 else (1, term)
        product *= (unit.args[0] if isinstance(unit, sympy.log) else Exp(unit)) ** count
    return product


def _opaque(name: str, *xs: Expr, **assumptions: bool) -> Expr:
    """A function of which it is known only that equal arguments give equal results."""
    return sympy.Function(name, real=True, **assumptions)(*map(sympy.cancel, xs))


_TOTAL: dict[str, Callable[..., Expr]] = {
    "add": operator.add,
    "mul": operator.mul,
    "neg": operator.neg,
    "exp": _exp,
    "expm1": lambda x: _exp(x) - 1,
    "sinh": lambda x: (_exp(x) - _exp(-x)) / 2,
    "cosh": lambda x: (_exp(x) + _exp(-x)) / 2,
    "tanh": lambda x: (_exp(2 * x) - 1) / (_exp(2 * x) + 1),
    "sin": lambda x: sympy.sin(sympy.expand(x)),
    "cos": lambda x: sympy.cos(sympy.expand(x)),
    "atan": lambda x: sympy.atan(sympy.cancel(x)),
    "round": lambda x: x if x.is_integer else _opaque("nearest", x, integer=True),
    "real": lambda x: x,
    "conj": lambda x: x,
    "imag": lambda x: S.Zero,
}


class Algebra:
    """Evaluates terms in `region`, with `known` constants. A truth value is 1 or 0."""

    def __init__(self, region: Region, known: frozenset[Expr]) -> None:
        self.region, self.sign, self.known = region, region.sign, known
        #: Whether a value depended on the sign of a zero.
        self.took_plus_zero = False

    def value(self, term: Term, symbols: Mapping[str, Callable[[], Expr]]) -> Expr:
        """The value of `term`. Each symbol is looked up only if the result depends on it."""
        name, args = term
        if name == "symbol":
            return symbols[args[0]]()
        if name == "constant":
            x = meant_by(float(args[0]), self.known) if args[0].is_Float else args[0]
            return S.Zero if x.is_Symbol else x
        if name == "if":
            return self.value(args[1 if self.value(args[0], symbols) else 2], symbols)
        return self.apply(name, *(self.value(arg, symbols) for arg in args))

    def formula(self, expression: Expr) -> Expr:
        """The value of an expression in the op's arguments."""
        given = self.region.values
        return self.value(term_of(expression), {k: functools.partial(given.get, k) for k in given})

    def apply(self, name: str, *xs: Expr) -> Expr:
        """The function `name` of values."""
        if name in ("isnan", "isinf"):
            return S(int(xs[0] in (NOT_FINITE[:1] if name == "isnan" else NOT_FINITE[1:])))
        if name in ("lt", "le", "eq"):
            if S.NaN in xs:
                return S.Zero
            sign = 0 if xs[0] == xs[1] else self._order(*xs)
            return S(int(getattr(operator, name)(sign, 0)))
        if name in ("maximum", "minimum"):
            return S.NaN if S.NaN in xs else xs[int(self.apply("lt", *xs)) ^ (name == "minimum")]
        if any(x in NOT_FINITE for x in xs):
            return self._beyond_the_reals(name, *xs)
        try:
            return self._of_reals(name, *xs)
        except _NotFiniteError as error:
            return error.args[0]

    def _order(self, x: Expr, y: Expr) -> int:
        return self.sign(x if x in NOT_FINITE else -y if y in NOT_FINITE else x - y)

    def _beyond_the_reals(self, name: str, *xs: Expr) -> Expr:
        if name in ("neg", "abs"):
            return -xs[0] if name == "neg" else abs(xs[0])
        if name == "signbit":  # That of a NaN may be either.
            return S(int(self.sign(_opaque("nan", S.Zero) if xs[0] is S.NaN else xs[0]) < 0))
        if name not in KERNELS or (len(xs) > 1 and name not in ("add", "mul", "div")):
            raise UnsupportedError(f"it takes {name} of a number that is not finite")
        if S.NaN in xs:
            return S.NaN
        # Beside an infinity only the sign of a real number counts, and in a sum not even that.
        signs = [x if x in NOT_FINITE else 0 if name == "add" else self.sign(x) for x in xs]
        self.took_plus_zero |= name == "div" and signs[1] == 0
        return _by_ieee(name, *signs)

    def _of_reals(self, name: str, *xs: Expr) -> Expr:
        if name in _TOTAL:
            return _TOTAL[name](*xs)
        if name.removeprefix("bitwise_") in ("and", "or", "xor"):
            return self._bitwise(name.removeprefix("bitwise_"), *xs)
        if name in KERNELS and (special := KERNELS[name].special):
            return self._special(name, special, *xs)
        if not hasattr(self, f"_{name}"):
            raise UnsupportedError(f"it uses {name}")
        return S(getattr(self, f"_{name}")(*xs))

    def _bitwise(self, name: str, x: Expr, y: Expr) -> Expr:
        if x.is_Integer and y.is_Integer:
            return S(getattr(operator, f"__{name}__")(int(x), int(y)))
        if name == "xor" and -1 in (x, y):
            return -2 - x - y
        return _opaque(name, *sorted((x, y), key=str))

    def _not(self, x: Expr) -> Expr:
        return 1 - x

    def _signbit(self, x: Expr) -> int:
        self.took_plus_zero |= self.sign(x) == 0
        return int(self.sign(x) < 0)

    def _atan2(self, y: Expr, x: Expr) -> Expr:
        self.took_plus_zero |= self.sign(y) == 0
        return _opaque("angle", y, x)

    def _abs(self, x: Expr) -> Expr:
        return self.sign(x) * x

    def _div(self, x: Expr, y: Expr) -> Expr:
        if self.sign(y) == 0:
            self.took_plus_zero = True
            raise _NotFiniteError(self.sign(x) * S.Infinity)
        return x / y

    def _powers(self, x: Expr) -> list[tuple[Expr, Expr]]:
        """A positive `x` as powers of positive factors."""
        coefficient, factors = factored(x)
        return [(abs(coefficient), S.One), *((self._abs(base), k) for base, k in factors)]

    def _sqrt(self, x: Expr) -> Expr:
        _require((sign := self.sign(x)) >= 0)
        powers = self._powers(x) if sign else [(S.Zero, S.One)]
        root = sympy.Function("root", positive=True)
        return sympy.Mul(
            *(
                base ** (k / 2) if base.is_nonnegative or k.is_even else root(base) ** k
                for base, k in powers
            )
        )

    def _log(self, x: Expr) -> Expr:
        _require(self.sign(x) > 0, S.NaN if self.sign(x) else S.NegativeInfinity)

        def of(base: Expr) -> Expr:
            if isinstance(base, Exp) or base.is_positive:
                return base.args[0] if isinstance(base, Exp) else sympy.log(base).expand()
            return _opaque("ln", base)

        return sympy.Add(*(k * of(base) for base, k in self._powers(x)))

    def _log1p(self, x: Expr) -> Expr:
        return self._log(1 + x)

    def _log2(self, x: Expr) -> Expr:
        return self._log(x) / sympy.log(2)

    def _log10(self, x: Expr) -> Expr:
        return self._log(x) / self._log(S(10))

    def _pow(self, x: Expr, y: Expr) -> Expr:
        if y.is_Rational and y.q <= 2 and abs(y) <= 64:
            x = x if y.q == 1 else self._sqrt(x)
            return x**y.p if y >= 0 else self._div(S.One, x**-y.p)
        if self.sign(x) == 0:
            self.took_plus_zero |= self.sign(y) < 0
            _require(self.sign(y) >= 0, S.Infinity)
            return 1 - self.sign(y)
        size = _exp(y * self._log(self._abs(x)))
        if self.sign(x) > 0:
            return size
        _require(self.sign(y - self._floor(y)) == 0)
        return size * _opaque("parity", y)

    def _floor(self, x: Expr) -> Expr:
        """In normal form its argument is not negated, and has no whole number added."""
        terms = sympy.Add.make_args(sympy.expand(x))
        whole = sympy.Add(*(term for term in terms if term.is_integer))
        x = sympy.cancel(x - whole)
        if x.is_number or not x.could_extract_minus_sign():
            return whole + (sympy.floor(x) if x.is_Rational else Floor(x))
        return whole - Floor(-x) - self.sign(-x - Floor(-x))

    def _ceil(self, x: Expr) -> Expr:
        return -self._floor(-x)

    def _trunc(self, x: Expr) -> Expr:
        return self.sign(x) * self._floor(self._abs(x))

    def _fmod(self, x: Expr, y: Expr) -> Expr:
        _require(self.sign(y) != 0)
        return x - y * self._trunc(self._div(x, y))

    def _tan(self, x: Expr) -> Expr:
        return self._div(_TOTAL["sin"](x), _TOTAL["cos"](x))

    def _asin(self, x: Expr) -> Expr:
        _require(self.sign(1 - x**2) >= 0)
        return x * pi / 2 if x in (-1, 0, 1) else _opaque("arcsin", x)

    def _acos(self, x: Expr) -> Expr:
        return pi / 2 - self._asin(x)

    def _asinh(self, x: Expr) -> Expr:
        return self.sign(x) * self._log(self._abs(x) + self._sqrt(x**2 + 1))

    def _acosh(self, x: Expr) -> Expr:
        _require(self.sign(x - 1) >= 0)
        return self._log(x + self._sqrt(x**2 - 1))

    def _atanh(self, x: Expr) -> Expr:
        return self._log(self._div(1 + x, 1 - x)) / 2

    def _special(self, name: str, special: SpecialFunction, *xs: Expr) -> Expr:
        for end, side in zip(special.domain, (1, -1), strict=True):
            bounded = () if math.isinf(end) else xs[:1] if special.poles else xs
            if -side in (sides := [self.sign(x - Rational(end)) for x in bounded]):
                return S.NaN
            if 0 in sides:
                return _by_ieee(name, *(end + x for x in sides), *[1] * (len(xs) - len(sides)))
        if special.poles and (sign := self.sign(xs[-1])) <= 0:
            if self.sign(xs[-1] - self._floor(xs[-1])) == 0:
                self.took_plus_zero |= sign == 0
                return _by_ieee(name, *[2] * (len(xs) - 1), sign)
            # Its terms are then powers of negative numbers.
            _require(len(xs) == 1 or self.sign(xs[0] - self._floor(xs[0])) == 0)
        if special.symbolic is None:
            return _opaque(f"{name}_of", *xs)
        return special.symbolic(sympy, *map(sympy.expand, xs)).replace(sympy.exp, _exp)
