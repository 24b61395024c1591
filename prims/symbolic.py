"""Numbers that are known only when a graph runs: symbolic sizes, and the results of `item`.

A Symbolic behaves as a Python number. Branching on one takes the branch that its example value
takes, and records the condition as a guard of the trace. SymPy is imported by the first one made.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from prims.core import STATE
from prims.errors import TracingError

_SERIAL = itertools.count()

#: The example for a size that has none: large enough to be no special case, such as 0 or 1.
GENERIC_SIZE = 5040


def _sympy() -> Any:
    return importlib.import_module("sympy")


def _method(
    compute: Callable[[Any, Any], Any],
    build: Callable[[Any, Any], Any] | None = None,
    kind: type | None = None,
    reflected: bool = False,
) -> Callable[[Symbolic, Any], Any]:
    def method(self: Symbolic, other: Any) -> Any:
        if not isinstance(other, Symbolic | int | float):
            return NotImplemented
        if type(other) is bool and self.kind is not bool:
            other = int(other)  # SymPy does no arithmetic on its booleans.
        pair = (other, self) if reflected else (self, other)
        return combine(compute, build or compute, *pair, kind=kind)

    return method


def _floor_divide(a: Any, b: Any) -> Any:
    return _sympy().floor(_sympy().cancel(a / b) if b.free_symbols else a / b)


@functools.lru_cache(4096, typed=True)
def _equality(a: Any, b: Any) -> Any:
    """`a == b`. Left to itself, SymPy spends up to seconds on sizes with floors and extrema."""
    sympy = _sympy()
    if a.is_Boolean or b.is_Boolean or not (a.is_integer and b.is_integer):
        return sympy.Eq(a, b)
    difference = sympy.expand(a - b)
    if difference.is_Number:
        return sympy.S(difference.is_zero)
    return sympy.Eq(a, b, evaluate=not difference.has(sympy.floor, sympy.Max, sympy.Min))


#: By the name of a SymPy class, what it computes.
_IN_PYTHON: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
    "Pow": lambda base, exponent: (Fraction(base) if type(base) is int else base) ** exponent,
    "Mod": operator.mod,
    "floor": math.floor,
    "Max": max,
    "Min": min,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
}


def _value(expr: Any, bindings: Mapping[Any, Any]) -> Any:
    """`expr` at plain numbers. SymPy is slow at that, and leaves some `Max(1, 2)` unevaluated."""
    if expr.is_Symbol:
        return bindings[expr]
    if expr.is_Rational:
        return expr.p if expr.q == 1 else Fraction(expr.p, expr.q)
    if expr.is_Float:
        return float(expr)
    if compute := _IN_PYTHON.get(type(expr).__name__):
        return compute(*(_value(argument, bindings) for argument in expr.args))
    return expr.xreplace({s: _sympy().sympify(bindings[s]) for s in expr.free_symbols})


class Symbolic:
    """A SymPy expression, the Python type of its value, and an example value if there is one."""

    __slots__ = ("example", "expr", "kind")
    __array_ufunc__ = None

    def __init__(self, expr: Any, kind: type, example: Any) -> None:
        self.expr, self.kind, self.example = expr, kind, example

    @staticmethod
    def size(name: str, example: int = GENERIC_SIZE) -> Symbolic:
        """The size called `name`."""
        return Symbolic(_sympy().Symbol(name, integer=True, nonnegative=True), int, example)

    @staticmethod
    def unknown(kind: type, size: bool = False) -> Symbolic:
        """A new number that depends on data. Only an int can be branched on."""
        name = f"?{next(_SERIAL)}"
        if size:
            return Symbolic.size(name)
        facts = {"integer": True} if kind is int else {}
        return Symbolic(_sympy().Symbol(name, **facts), kind, GENERIC_SIZE if kind is int else None)

    @property
    def depends_on_data(self) -> bool:
        """Whether it involves a symbol made by `unknown`."""
        return any(symbol.name.startswith("?") for symbol in self.expr.free_symbols)

    def evaluate(self, bindings: Mapping[Any, Any]) -> Any:
        """The value, given that of each symbol, which under another trace may be symbolic."""
        if self.expr in bindings:
            return bindings[self.expr]
        symbols = list(self.expr.free_symbols)

        def build(*values: Any) -> Any:
            return self.expr.xreplace(dict(zip(symbols, values, strict=True)))

        def compute(*values: Any) -> Any:
            return self.kind(_value(self.expr, dict(zip(symbols, values, strict=True))))

        return combine(compute, build, *(bindings[symbol] for symbol in symbols), kind=self.kind)

    def _known_example(self) -> Any:
        if self.example is None:
            raise TracingError(
                "a traced function cannot base control flow on the value of a tensor. "
                "Select with where(), or move the branch out of the function."
            )
        return self.example

    def __bool__(self) -> bool:
        if self.kind is not bool:
            return bool(self != 0)
        outcome = bool(self._known_example())
        expect(self if outcome else ~self)
        return outcome

    def __index__(self) -> int:
        if self.kind is not int:
            raise TypeError(f"the {self.kind.__name__} {self} cannot be used as an integer")
        return int(self.__float__())

    def __float__(self) -> float:
        if self.kind is int and self.depends_on_data:
            raise TracingError(
                "a traced function cannot base control flow, or its number of results, on a count "
                "that depends on data. Pass that count as a Python int."
            )
        expect(self == self._known_example())
        return float(self.example)

    def __hash__(self) -> int:
        return hash((self.expr, self.example))

    def __repr__(self) -> str:
        return str(self.expr)

    def __neg__(self) -> Any:
        return self * -1

    def __invert__(self) -> Any:
        return combine(operator.not_, _sympy().Not, self, kind=bool)

    def __abs__(self) -> Any:
        return combine(abs, abs, self)

    def __floor__(self) -> Any:
        return self // 1 if self.kind is int else combine(_floor, _sympy().floor, self, kind=int)

    def __ceil__(self) -> Any:
        return -(-self).__floor__()

    __add__ = __radd__ = _method(operator.add)
    __mul__ = __rmul__ = _method(operator.mul)
    __sub__ = _method(operator.sub)
    __rsub__ = _method(operator.sub, reflected=True)
    __truediv__ = _method(operator.truediv, kind=float)
    __rtruediv__ = _method(operator.truediv, kind=float, reflected=True)
    __floordiv__ = _method(operator.floordiv, _floor_divide)
    __rfloordiv__ = _method(operator.floordiv, _floor_divide, reflected=True)
    __mod__ = _method(operator.mod)
    __rmod__ = _method(operator.mod, reflected=True)
    __pow__ = _method(operator.pow)
    __rpow__ = _method(operator.pow, reflected=True)
    __lt__ = _method(operator.lt, kind=bool)
    __le__ = _method(operator.le, kind=bool)
    __gt__ = _method(operator.gt, kind=bool)
    __ge__ = _method(operator.ge, kind=bool)
    __eq__ = _method(operator.eq, _equality, bool)
    __ne__ = _method(operator.ne, lambda a, b: ~_equality(a, b), bool)


def _floor(x: float) -> int:
    return int(x // 1)


def combine(
    compute: Callable[..., Any], build: Callable[..., Any], *numbers: Any, kind: type | None = None
) -> Any:
    """`compute` of `numbers`, with `build` as its SymPy form; a plain number if constant."""
    examples = [x.example if isinstance(x, Symbolic) else x for x in numbers]
    if not any(isinstance(x, Symbolic) for x in numbers):
        return compute(*numbers)
    expr = build(*(x.expr if isinstance(x, Symbolic) else _sympy().sympify(x) for x in numbers))
    kinds = {x.kind if isinstance(x, Symbolic) else type(x) for x in numbers}
    kind = kind or (float if float in kinds else int)
    if not expr.free_symbols:
        return kind(_value(expr, {}))
    unknown = any(example is None for example in examples)
    return Symbolic(expr, kind, None if unknown else compute(*examples))


@functools.cache
def _opaque(name: str) -> Any:
    return type(name, (_sympy().Function,), {"is_integer": True})


def _extremum(name: str, a: Any, b: Any) -> Any:
    """SymPy can take minutes to compare nested extrema of data, of which nothing is known."""
    from_data = any(symbol.name.startswith("?") for symbol in (a - b).free_symbols)
    opaque = from_data and a.is_integer and b.is_integer
    return (_opaque(name) if opaque else getattr(_sympy(), name))(a, b)


def sym_max(a: Any, b: Any) -> Any:
    """`max(a, b)`, without assuming which is the larger of two symbolic sizes."""
    return combine(max, functools.partial(_extremum, "Max"), a, b)


def sym_min(a: Any, b: Any) -> Any:
    """`min(a, b)`, without assuming which is the smaller of two symbolic sizes."""
    return combine(min, functools.partial(_extremum, "Min"), a, b)


def example_of(number: Any) -> Any:
    """The example of a symbolic number, or a plain one itself. For what decides no result."""
    return getattr(number, "example", number)


def definitely(condition: Any) -> bool:
    """Whether `condition` holds at every size. For shortcuts, which should leave no guard."""
    return not isinstance(condition, Symbolic) and bool(condition)


def same_shape(a: tuple[Any, ...], b: tuple[Any, ...]) -> bool:
    """Whether two shapes are equal at every size."""
    return len(a) == len(b) and all(m is n or definitely(m == n) for m, n in zip(a, b, strict=True))


def match(a: Any, b: Any) -> bool:
    """Whether two sizes are equal. One that depends on data is expected to be, unless to 1."""
    if any(isinstance(n, Symbolic) and n.depends_on_data for n in (a, b)):
        return not (definitely(a == 1) or definitely(b == 1)) and expect(a == b)
    return bool(a == b)


def expect(condition: Any) -> bool:
    """Whether `condition` can hold. If that depends on a symbol, it becomes a guard."""
    if not isinstance(condition, Symbolic):
        return bool(condition)
    if trace := STATE.get().trace:
        trace.assume(condition)
    return True
