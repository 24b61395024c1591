"""The SymPy expressions that symbolic numbers hold, and their values.

Arithmetic on integers is exact, so SymPy may rearrange it. Any other operation is a `Computed`,
which SymPy cannot look into, and which Python works out once its operands are known.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, ClassVar, TypeAlias

import sympy
from sympy.core.symbol import Str
from sympy.logic.boolalg import Boolean

from prims.errors import TracingError

Expr: TypeAlias = sympy.Basic
Operation: TypeAlias = Callable[..., Any]

_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "power": "**",
    "and_": "&", "or_": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip
_TIGHTEST, _LOOSEST = 60, 30


class Inexact(Str):  # type: ignore[misc]
    """A float or a complex number as its text, which keeps -0.0 and NaN. SymPy leaves it alone."""

    def __float__(self) -> float:
        return float(self.name)

    def __complex__(self) -> complex:
        return complex(self.name)


class Computed(sympy.Basic):  # type: ignore[misc]
    """A Python function of numbers."""

    function: ClassVar[Operation]
    kind: ClassVar[type]

    def __new__(cls, *operands: Expr) -> Expr:
        applied = sympy.Basic.__new__(cls, *operands)
        return applied if applied.free_symbols else expression_of(value_of(applied, {}))

    def __reduce_ex__(self, protocol: object) -> tuple[object, ...]:
        return computed, (type(self).function, self.kind, *self.args)

    def _sympystr(self, printer: sympy.StrPrinter) -> str:
        name = type(self).__name__
        if name not in _INFIX:
            return f"{name}({printer.stringify(self.args, ', ')})"
        operands = (printer.parenthesize(x, _TIGHTEST) for x in self.args)
        return f" {_INFIX[name]} ".join(f"({x})" if x[0] == "-" else x for x in operands)


@functools.cache
def _class_of(function: Operation, kind: type) -> type[Computed]:
    name = function.__name__.lstrip("_")
    facts: dict[str, object] = {"function": function, "kind": kind, "__module__": __name__}
    facts |= {"precedence": _LOOSEST} if name in _INFIX else {}
    if kind is bool:
        return type(name, (Computed, Boolean), facts)
    facts |= {"is_commutative": True} | ({"is_integer": True} if kind is int else {})
    return type(name, (Computed, sympy.Expr), facts)


def computed(function: Operation, kind: type, *operands: Expr) -> Expr:
    """`function` of `operands`, whose result has the type `kind`."""
    return _class_of(function, kind)(*operands)


def expression_of(number: complex) -> Expr:
    """A plain number as an expression."""
    return sympy.sympify(number) if isinstance(number, int) else Inexact(repr(number))


def _floor_divide(a: Expr, b: Expr) -> Expr:
    return sympy.floor(sympy.cancel(a / b) if b.free_symbols else a / b)


def _remainder(a: Expr, b: Expr) -> Expr:
    """`a % b`. SymPy may get a nested Mod wrong, or one by a symbol, so Python does those."""
    if b.free_symbols or a.has(sympy.Mod, sympy.floor):
        return sympy.S.Zero if (a / b).is_integer else computed(operator.mod, int, a, b)
    return sympy.Mod(a, b)


@functools.lru_cache(4096, typed=True)
def _equality(a: Expr, b: Expr) -> Expr:
    """`a == b`. Left to itself, SymPy spends up to seconds on sizes with floors and extrema."""
    difference = sympy.expand(a - b)
    if difference.is_Number:
        return sympy.S(difference.is_zero)
    return sympy.Eq(a, b, evaluate=not difference.has(sympy.floor, sympy.Max, sympy.Min))


def _extremum(function: Operation, exact: Operation, a: Expr, b: Expr) -> Expr:
    """`max` or `min`. SymPy can take minutes over nested ones of data, so Python does those."""
    return computed(function, int, a, b) if depends_on_data(a - b) else exact(a, b)


_SAME = "add sub mul neg pos abs lt le gt ge"
#: The SymPy form of each operation that is exact on integers.
ON_INTEGERS: dict[Operation, Operation] = {
    **{getattr(operator, name): getattr(operator, name) for name in _SAME.split()},
    **dict.fromkeys((math.floor, math.ceil, math.trunc), operator.pos),
    operator.floordiv: _floor_divide,
    operator.mod: _remainder,
    operator.invert: lambda a: -1 - a,
    operator.eq: _equality,
    operator.ne: lambda a, b: ~_equality(a, b),
    max: functools.partial(_extremum, max, sympy.Max),
    min: functools.partial(_extremum, min, sympy.Min),
}
_IN_PYTHON: dict[type, Operation] = {
    sympy.Add: lambda *terms: sum(terms),
    sympy.Mul: lambda *factors: math.prod(factors),
    sympy.Pow: lambda base, exponent: Fraction(base) ** exponent,
    sympy.Mod: operator.mod,
    sympy.floor: math.floor,
    sympy.Abs: abs,
    sympy.Max: max,
    sympy.Min: min,
    sympy.Not: operator.not_,
    sympy.Eq: operator.eq,
    sympy.Ne: operator.ne,
    sympy.Le: operator.le,
    sympy.Lt: operator.lt,
    sympy.Ge: operator.ge,
    sympy.Gt: operator.gt,
}


def depends_on_data(expr: Expr) -> bool:
    """Whether `expr` has a symbol that stands for data."""
    return any(symbol.name.startswith("?") for symbol in expr.free_symbols)


def value_of(expr: Expr, bindings: Mapping[Expr, complex]) -> Any:
    """`expr` at plain numbers. SymPy is slow at that, and leaves some `Max(1, 2)` unevaluated."""
    if expr.is_Symbol:
        return bindings[expr]
    if expr.is_Rational:
        return expr.p if expr.q == 1 else Fraction(expr.p, expr.q)
    if isinstance(expr, Inexact) or expr.is_Float:
        return complex(expr) if "j" in str(expr) else float(expr)
    if expr is sympy.true or expr is sympy.false:
        return bool(expr)
    if isinstance(expr, Computed):
        result = type(expr).function(*(value_of(x, bindings) for x in expr.args))
        if type(result) is not expr.kind:
            raise TracingError(
                f"{expr} was traced as a {expr.kind.__name__}, but comes to {result!r}. "
                "Compute it with tensors."
            )
        return result
    if compute := _IN_PYTHON.get(type(expr)):
        result = compute(*(value_of(x, bindings) for x in expr.args))
        return int(result) if type(result) is Fraction and result.denominator == 1 else result
    # A TensorSpec may hold any of SymPy's functions.
    return expr.xreplace({s: sympy.sympify(bindings[s]) for s in expr.free_symbols})


_OVER_THE_REALS: dict[str, Operation] = {
    "eq": sympy.Eq, "ne": sympy.Ne, "identical": sympy.Eq, "not_": sympy.Not, "power": sympy.Pow,
    "float": operator.pos, "max": sympy.Max, "min": sympy.Min, "floor": sympy.floor,
    "ceil": sympy.ceiling, "sqrt": sympy.sqrt,
}  # fmt: skip


def over_the_reals(expr: Expr) -> Expr:
    """What `expr` would be if nothing rounded. An operation that has no such form stays."""
    if isinstance(expr, Inexact):
        return sympy.sympify(value_of(expr, {}))
    if not expr.args:
        return expr
    name, operands = type(expr).__name__, map(over_the_reals, expr.args)
    if not isinstance(expr, Computed):
        return expr.func(*operands)
    is_operator = name in _INFIX or name in _SAME.split()
    return _OVER_THE_REALS.get(name, type(expr).function if is_operator else sympy.Function(name))(
        *operands
    )
