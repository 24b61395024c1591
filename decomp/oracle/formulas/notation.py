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

expm1, log1p, log2, log10 = map(sympy.Function, ("expm1", "log1p", "log2", "log10"))
erfcx, ndtri, lgamma = map(sympy.Function, ("erfcx", "ndtri", "lgamma"))
digamma, zeta = map(sympy.Function, ("digamma", "zeta"))
#: As in C, whose results at zero, infinity and NaN they have.
power, fmod, trunc, logb = map(sympy.Function, ("pow", "fmod", "trunc", "logb"))
#: The nearest integer; ties go to even.
nearest = sympy.Function("round")
#: NaN if either operand is, and ZERO for zeros of opposite signs.
maximum, minimum = map(sympy.Function, ("maximum", "minimum"))
#: `x + y * I`, which keeps an infinite or NaN part to itself.
complex_of = sympy.Function("complex")

bitwise_and, bitwise_or = map(sympy.Function, ("bitwise_and", "bitwise_or"))
bitwise_xor, gcd = map(sympy.Function, ("bitwise_xor", "gcd"))
#: `x` as the operands' integer dtype holds it.
wrapped = sympy.Function("wrapped")


def over_the_reals(expression: Expr) -> Expr:
    """`expression` for real symbols, without the cases that it states for NaN and infinity."""
    real = {s: sympy.Symbol(s.name, real=True) for s in expression.free_symbols}
    zeros = dict.fromkeys((ZERO, MINUS_ZERO), sympy.S.Zero)
    return expression.xreplace(real | zeros)
