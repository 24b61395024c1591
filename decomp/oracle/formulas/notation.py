"""What formulas are written with, beside SymPy's own functions."""

from typing import Any, NamedTuple

import sympy
from sympy.core.function import Application
from sympy.logic.boolalg import Boolean

Expr = Any

#: A zero whose sign PyTorch does not settle.
ZERO = sympy.Symbol("ZERO")
#: Some number no larger than 1, for the remainder of a series.
THETA = sympy.Symbol("THETA")
#: -0.0, which SymPy does not tell from 0.
MINUS_ZERO = sympy.Symbol("MINUS_ZERO")


class Formula(NamedTuple):
    """A definition, with an equal expression that neither cancels nor overflows."""

    definition: Expr
    #: Tried first, for finite operands other than zero. It saves time and changes no result.
    stable: Expr = None


def cases(*branches: Any) -> Expr:
    """The value of the first `(value, condition)` that holds, or else the last argument.

    Unlike Piecewise it leaves conditions as they are, since no comparison with NaN holds.
    """
    *guarded, otherwise = branches
    guarded = [
        branch for branch in guarded if branch[1] is not sympy.false and branch[1] is not False
    ]
    return sympy.Piecewise(*guarded, (otherwise, True), evaluate=False) if guarded else otherwise


def _predicate(name: str, doc: str, of_a_real: Any) -> Any:
    def eval(cls: type, x: Expr) -> Any:
        return of_a_real(x) if x.is_real else None

    namespace = {"__doc__": doc, "__module__": __name__, "eval": classmethod(eval)}
    return type(Application)(name, (Application, Boolean), namespace)


isnan = _predicate("isnan", "Whether a number, or a part of it, is NaN.", lambda x: sympy.false)
isinf = _predicate(
    "isinf", "Whether a number, or a part of it, is infinite.", lambda x: sympy.false
)
signbit = _predicate("signbit", "Whether a number is negative or -0.", lambda x: x < 0)

#: For each function that SymPy lacks, its definition in those that SymPy has.
DEFINITIONS: dict[Any, Any] = {}


def _function(name: str, definition: Any = None) -> Any:
    function = sympy.Function(name)
    if definition:
        DEFINITIONS[function] = definition
    return function


def _nearest(x: Expr) -> Expr:
    up = sympy.floor(x + sympy.S.Half)
    return cases((2 * sympy.floor(up / 2), sympy.Eq(up, x + sympy.S.Half)), up)


expm1 = _function("expm1", lambda x: sympy.exp(x) - 1)
log1p = _function("log1p", lambda x: sympy.log(1 + x))
log2 = _function("log2", lambda x: sympy.log(x) / sympy.log(2))
log10 = _function("log10", lambda x: sympy.log(x) / sympy.log(10))
power = _function("pow", lambda x, y: x**y)
trunc = _function("trunc", lambda x: cases((sympy.ceiling(x), x < 0), sympy.floor(x)))
nearest = _function("round", _nearest)
fmod = _function("fmod", lambda x, y: x - y * trunc(x / y))
maximum = _function("maximum", lambda x, y: cases((x, x > y), y))
minimum = _function("minimum", lambda x, y: cases((x, x < y), y))
erfcx = _function("erfcx", lambda x: sympy.exp(x**2) * sympy.erfc(x))
ndtri = _function("ndtri", lambda p: sympy.sqrt(2) * sympy.erfinv(2 * p - 1))
lgamma = _function("lgamma", lambda x: sympy.log(abs(sympy.gamma(x))))
digamma, zeta = _function("digamma"), _function("zeta")
#: `floor(log2(|x|))`.
logb = _function("logb")
#: `x + y * I`, which keeps an infinite or NaN part to itself.
complex_of = _function("complex", lambda x, y: x + y * sympy.I)

bitwise_and, bitwise_or = _function("bitwise_and"), _function("bitwise_or")
bitwise_xor, gcd = _function("bitwise_xor"), _function("gcd")
#: `x` as the operands' integer dtype holds it.
wrapped = _function("wrapped")


def over_the_reals(expression: Expr) -> Expr:
    """`expression` for real symbols, without the cases that it states for NaN and infinity."""
    real = {s: sympy.Symbol(s.name, real=True) for s in expression.free_symbols}
    zeros = dict.fromkeys((ZERO, MINUS_ZERO), sympy.S.Zero)
    return expression.xreplace(real | zeros)
