"""What formulas and freedoms are written with, beside SymPy's own functions.

A formula is the textbook's definition of a pointwise op, written apart from its implementation. It
is evaluated by IEEE's rules, so it states the result for NaN, infinity or zero only where PyTorch's
differs from that.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy
from sympy import Expr, FunctionClass
from sympy.core.function import Application
from sympy.logic.boolalg import Boolean

from decomp.oracle.calls import Operand
from prims.core import Array
from prims.prim import Prim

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
    stable: Expr | None = None


def cases(*branches: Expr) -> Expr:
    """The value of the first `(value, condition)` that holds, or else the last argument.

    Unlike Piecewise it leaves conditions as they are, since no comparison with NaN holds.
    """
    *guarded, otherwise = branches
    guarded = [
        branch for branch in guarded if branch[1] is not sympy.false and branch[1] is not False
    ]
    return sympy.Piecewise(*guarded, (otherwise, True), evaluate=False) if guarded else otherwise


def _predicate(name: str, doc: str, of_a_real: Callable[[Expr], Boolean]) -> FunctionClass:
    def eval(cls: type, x: Expr) -> Boolean | None:
        return of_a_real(x) if x.is_real else None

    namespace = {"__doc__": doc, "__module__": __name__, "eval": classmethod(eval)}
    return type(Application)(name, (Application, Boolean), namespace)


isnan = _predicate("isnan", "Whether a number, or a part of it, is NaN.", lambda x: sympy.false)
isinf = _predicate(
    "isinf", "Whether a number, or a part of it, is infinite.", lambda x: sympy.false
)
signbit = _predicate("signbit", "Whether a number is negative or -0.", lambda x: x < 0)

expm1, log1p, log2, log10 = map(sympy.Function, ("expm1", "log1p", "log2", "log10"))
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


def special(prim: Prim | str) -> FunctionClass:
    """The special function of a prim, or of one `kind`, which its declaration defines in mpmath."""
    return sympy.Function(prim if isinstance(prim, str) else prim.__name__)


def over_the_reals(expression: Expr) -> Expr:
    """`expression` for real symbols, without the cases that it states for NaN and infinity."""
    real = {s: sympy.Symbol(s.name, real=True) for s in expression.free_symbols}
    zeros = dict.fromkeys((ZERO, MINUS_ZERO), sympy.S.Zero)
    return expression.xreplace(real | zeros)


def real_part(x: Operand) -> Array:
    """The real part of an argument, in float64."""
    return np.asarray(x).astype(np.complex128).real


def near(a: Array, b: Array | float, eps: float) -> Array:
    """Where one rounding to a relative `eps` could take `a` to `b`."""
    return np.asarray((np.abs(a - b) <= eps * np.abs(b)) & (eps > 0))
