"""Numbers that are known only when a graph runs: symbolic sizes, and the results of `item`.

A Symbolic computes as a Python number does. Branching on one takes the branch that its example
value takes, and records the condition as a guard of the trace. So does asking for its value, as
`range(n)` and `math.sqrt(n)` do. SymPy is imported by the first one made.
"""

from __future__ import annotations

import itertools
import math
import numbers
import operator
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from prims.core import STATE
from prims.dtypes import TYPES
from prims.errors import TracingError

if TYPE_CHECKING:
    from prims.expressions import Expr, Operation

_SERIAL = itertools.count()
#: The most bits that the result of a power or a shift may have, so that none exhausts memory.
_MOST_BITS = 2**20

#: The example for a size that has none: large enough to be no special case, such as 0 or 1.
GENERIC_SIZE = 5040


class SymbolicKeyError(TracingError, TypeError):
    """A symbolic number is used as a key, which could match at some sizes and miss at others."""


class _Spelling(str):
    """`str()` of a symbolic number. It has no digits, so comparing or parsing it is refused."""

    __slots__ = ()

    def _refuse(self, *_: object) -> NoReturn:
        raise SymbolicKeyError(f"the text of the symbolic number {self!r} can only be shown.")

    __eq__ = __ne__ = __hash__ = __len__ = __iter__ = __getitem__ = __contains__ = _refuse


def _binary(function: Operation, build: Operation | None = None) -> tuple[Operation, Operation]:
    """The method for an operator, and its reflected form."""

    def method(a: object, b: object) -> Any:
        if all(map(_kind_of, (a, b))):
            return build(a, b) if build else apply(function, a, b)
        # Another library's number computes in its own way, so needs the value.
        if any(isinstance(x, numbers.Number | np.generic | np.ndarray) for x in (a, b)):
            return function(*(x.specialised() if isinstance(x, Symbolic) else x for x in (a, b)))
        return NotImplemented

    return method, lambda self, other: method(other, self)


def _unary(function: Operation) -> Callable[[Symbolic], Any]:
    return lambda self: apply(function, self)


def _divide(function: Operation) -> Operation:
    def divide(a: Any, b: Any) -> Any:
        # SymPy cancels `n * m // m`, which Python refuses where `m` is 0.
        if not expect(b != 0):
            raise ZeroDivisionError(f"the symbolic number {a} is divided by zero.")
        return apply(function, a, b)

    return divide


def _require_short(bits: int) -> None:
    if bits > _MOST_BITS:
        raise OverflowError(f"a symbolic number is past the limit of {_MOST_BITS} bits.")


def _power(a: complex, b: complex) -> complex:
    if isinstance(a, int) and isinstance(b, int):
        _require_short((abs(a).bit_length() - 1) * max(b, 0))
    return a**b


def _lshift(a: int, b: int) -> int:
    _require_short(b if a else 0)
    return a << b


def _raised(a: Any, b: Any) -> Any:
    """`a ** b`. Of ints it is an int, unless the exponent is negative."""
    if not {_kind_of(a), _kind_of(b)} <= {bool, int}:
        return apply(_power, a, b)
    if _kind_of(b) is int and b < 0:
        return apply(_power, sym_float(a), b)
    if isinstance(b, Symbolic):
        return apply(_power, a, b)
    return _combine(_power, operator.pow, int, +a, int(b))


_POWER, _REFLECTED_POWER = _binary(operator.pow, _raised)


def _identical(a: complex, b: complex) -> bool:
    return repr(a) == repr(b)


def _ite(condition: bool, a: complex, b: complex) -> complex:
    return a if condition else b


_OPERATORS = "add sub mul truediv floordiv mod neg pos abs lt le gt ge eq ne and_ or_ xor rshift"
MATH = "sqrt sin cos tan sinh cosh tanh asin acos atan log2 floor ceil trunc".split()  # noqa: SIM905
#: By name, the functions that an expression may leave to Python.
OPERATIONS: dict[str, Operation] = {
    function.__name__.lstrip("_"): function
    for function in (
        *(getattr(operator, name) for name in _OPERATORS.split()),
        *(getattr(math, name) for name in MATH),
        *(int, float, max, min, pow, round, int.bit_length, float.is_integer),
        *(_power, _lshift, _identical, _ite),
    )
}


class Symbolic:
    """A SymPy expression, the Python type of its value, and an example value if there is one."""

    __slots__ = ("example", "expr", "kind")
    __array_ufunc__ = None

    def __init__(self, expr: Expr, kind: type, example: Any) -> None:
        self.expr, self.kind, self.example = expr, kind, example

    @staticmethod
    def size(name: str, example: int = GENERIC_SIZE) -> Symbolic:
        """The size called `name`."""
        return Symbolic.named(name, int, True, example)

    @staticmethod
    def named(name: str, kind: type, is_size: bool, example: complex | None) -> Symbolic:
        """The number called `name`. A size is an int that is not negative."""
        from sympy import Symbol

        facts = ({"integer": True} if kind is int else {}) | (
            {"nonnegative": True} if is_size else {}
        )
        return Symbolic(Symbol(name, **facts), kind, example)

    @staticmethod
    def unknown(kind: type, size: bool = False) -> Symbolic:
        """A new number that depends on data. Only an int can be branched on."""
        kind = int if size else kind
        example = GENERIC_SIZE if kind is int else None
        return Symbolic.named(f"?{next(_SERIAL)}", kind, size, example)

    @property
    def depends_on_data(self) -> bool:
        """Whether it involves a symbol made by `unknown`."""
        from prims.expressions import depends_on_data

        return depends_on_data(self.expr)

    def evaluate(self, bindings: Mapping[Expr, Any]) -> Any:
        """The value, given that of each symbol, which under another trace may be symbolic."""
        if self.expr in bindings:
            return bindings[self.expr]
        from prims.expressions import value_of

        symbols = list(self.expr.free_symbols)

        def build(*values: Expr) -> Expr:
            return self.expr.xreplace(dict(zip(symbols, values, strict=True)))

        def compute(*values: complex) -> Any:
            return self.kind(value_of(self.expr, dict(zip(symbols, values, strict=True))))

        return _combine(compute, build, self.kind, *(bindings[symbol] for symbol in symbols))

    def _known_example(self) -> Any:
        if self.example is None and self.depends_on_data:
            raise TracingError(
                "a traced function cannot base control flow on the value of a tensor. "
                "Select with where() or cond(), or move the branch out of the function."
            )
        if self.example is None:
            raise TracingError(
                f"a traced function cannot base control flow on {self}, which has no value at a "
                "large size. Trace it at a fixed size."
            )
        return self.example

    def specialised(self) -> Any:
        """The example as a plain number, with a guard that holds the graph to it."""
        if self.kind is bool:
            return bool(self)
        if self.depends_on_data and self.example is not None:
            raise TracingError(
                "a traced function cannot base control flow, or its number of results, on a count "
                "that depends on data. Pass that count as a Python int."
            )
        expect(apply(operator.eq if self.kind is int else _identical, self, self._known_example()))
        return self.example

    def __bool__(self) -> bool:
        if self.kind is not bool:
            return bool(self != 0)
        outcome = bool(self._known_example())
        expect(self if outcome else sym_not(self))
        return outcome

    def __index__(self) -> int:
        if self.kind not in (bool, int):
            raise TypeError(f"the {self.kind.__name__} {self} cannot be used as an integer")
        return int(self.specialised())

    def __int__(self) -> int:
        return operator.index(math.trunc(self))

    def __float__(self) -> float:
        return float(self.specialised())

    def __complex__(self) -> complex:
        return complex(self.specialised())

    def __hash__(self) -> NoReturn:
        raise SymbolicKeyError(
            f"the symbolic number {self} cannot be a key of a dict or a set. Compare it with ==, "
            "or fix its value with int()."
        )

    def __repr__(self) -> str:
        return str(self.expr)

    def __str__(self) -> str:
        return _Spelling(self.expr)

    def __format__(self, spec: str) -> str:
        return format(self.specialised(), spec) if spec else str(self)

    def __round__(self, ndigits: int | None = None) -> Any:
        if ndigits is not None:
            return apply(round, self, ndigits)
        return +self if self.kind is int else apply(round, self)

    def __pow__(self, other: object, modulus: object = None) -> Any:
        return _POWER(self, other) if modulus is None else apply(pow, self, other, modulus)

    def __divmod__(self, other: object) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: object) -> tuple[Any, Any]:
        return other // self, other % self

    def is_integer(self) -> Any:
        """Whether it is a whole number."""
        return self.kind is not float or apply(float.is_integer, self)

    bit_length = _unary(int.bit_length)
    __neg__, __pos__ = _unary(operator.neg), _unary(operator.pos)
    __abs__, __invert__ = _unary(operator.abs), _unary(operator.invert)
    __floor__, __ceil__, __trunc__ = _unary(math.floor), _unary(math.ceil), _unary(math.trunc)
    __add__, __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv, _divide(operator.floordiv))
    __mod__, __rmod__ = _binary(operator.mod, _divide(operator.mod))
    __rpow__ = _REFLECTED_POWER
    __lshift__, __rlshift__ = _binary(_lshift)
    __rshift__, __rrshift__ = _binary(operator.rshift)
    __and__, __rand__ = _binary(operator.and_)
    __or__, __ror__ = _binary(operator.or_)
    __xor__, __rxor__ = _binary(operator.xor)
    __lt__, __gt__ = _binary(operator.lt)[0], _binary(operator.gt)[0]
    __le__, __ge__ = _binary(operator.le)[0], _binary(operator.ge)[0]
    __eq__, __ne__ = _binary(operator.eq)[0], _binary(operator.ne)[0]


def _kind_of(x: object) -> type | None:
    """bool, int, float or complex, if `x` computes like one. So do NumPy's 64-bit scalars."""
    if isinstance(x, Symbolic):
        return x.kind
    if type(x) in TYPES:
        return type(x)
    return int if type(x) is np.int64 else next((k for k in TYPES if isinstance(x, k)), None)


def apply(function: Operation, *operands: Any) -> Any:
    """`function` of numbers, of which some may be symbolic. Their types decide the result's."""
    if not any(isinstance(x, Symbolic) for x in operands):
        return function(*operands)
    from prims.expressions import ON_INTEGERS, computed

    kinds = [_kind_of(x) or type(x) for x in operands]
    # This also raises Python's TypeError for operands that the function does not take.
    kind = type(function(*(k(1) for k in kinds)))
    plain = [x if isinstance(x, Symbolic) else k(x) for x, k in zip(operands, kinds, strict=True)]
    if function in ON_INTEGERS and set(kinds) <= {bool, int}:
        whole = (apply(int, x) if k is bool else x for x, k in zip(plain, kinds, strict=True))
        return _combine(function, ON_INTEGERS[function], kind, *whole)
    return _combine(function, lambda *exprs: computed(function, kind, *exprs), kind, *plain)


def _combine(compute: Operation, build: Operation, kind: type, *operands: Any) -> Any:
    """`compute` of `operands`, with `build` as its SymPy form; a plain number if constant."""
    if not any(isinstance(x, Symbolic) for x in operands):
        return compute(*operands)
    from prims.expressions import expression_of, value_of

    expr = build(*(x.expr if isinstance(x, Symbolic) else expression_of(x) for x in operands))
    if not expr.free_symbols:
        return kind(value_of(expr, {}))
    examples = [example_of(x) for x in operands]
    try:
        example = None if any(x is None for x in examples) else compute(*examples)
    except (ArithmeticError, ValueError):
        # The examples are made up, so a real call need not raise this.
        example = None
    return Symbolic(expr, kind, example if type(example) is kind else None)


def promoted(op: str, *operands: Any) -> list[Any]:
    """The operands as floats if one is a float, and else as they are."""
    plain = [x.item() if isinstance(x, np.generic) else x for x in operands]
    kinds = set(map(_kind_of, plain))
    if not kinds <= {bool, int, float}:
        raise TypeError(f"{op}: expected ints or floats, got {operands!r}.")
    return list(map(sym_float, plain)) if float in kinds else [+x for x in plain]


def sym_max(a: Any, b: Any) -> Any:
    """`max(a, b)` with no guard on which is larger. It is a float if either is."""
    return apply(max, a, b) if type(a) is type(b) is int else apply(max, *promoted("sym_max", a, b))


def sym_min(a: Any, b: Any) -> Any:
    """`min(a, b)` with no guard on which is smaller. It is a float if either is."""
    return apply(min, a, b) if type(a) is type(b) is int else apply(min, *promoted("sym_min", a, b))


def sym_float(a: Any) -> Any:
    """`float(a)`, which stays symbolic if `a` is."""
    return a if isinstance(a, Symbolic) and a.kind is float else apply(float, a)


def sym_int(a: Any) -> Any:
    """`int(a)`, which stays symbolic if `a` is."""
    return math.trunc(a) if isinstance(a, Symbolic) else int(a)


def sym_not(a: Any) -> Any:
    """`not a`, with no guard on whether `a` holds."""
    if not isinstance(a, Symbolic):
        return not a
    return _combine(operator.not_, operator.invert, bool, a) if a.kind is bool else a == 0


def sym_ite(b: Any, t: Any, f: Any) -> Any:
    """`t if b else f`, with no guard on whether `b` holds. `t` and `f` have one type."""
    if _kind_of(b) is not bool or (_kind_of(t) or type(t)) is not (_kind_of(f) or type(f)):
        raise TypeError(f"sym_ite: expected a bool and two of one type, got {(b, t, f)!r}.")
    return apply(_ite, b, t, f) if isinstance(b, Symbolic) else _ite(b, t, f)


def sym_sqrt(a: Any) -> Any:
    """`math.sqrt(a)`, which stays symbolic if `a` is."""
    return apply(math.sqrt, a)


def sym_sum(*args: Any) -> Any:
    """The sum of some numbers, or of one list of them, which stays symbolic if one is."""
    return sum(args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args)


def example_of(number: Any) -> Any:
    """The example value of a symbolic number, or a plain number itself.

    It leaves no guard, so use it only for choices that cannot change a result.
    """
    return getattr(number, "example", number)


def definitely(condition: Any) -> bool:
    """Whether `condition` holds at every size. For shortcuts, which should leave no guard."""
    return not isinstance(condition, Symbolic) and bool(condition)


def same_shape(a: tuple[Any, ...], b: tuple[Any, ...]) -> bool:
    """Whether two shapes are equal at every size."""
    return len(a) == len(b) and all(m is n or definitely(m == n) for m, n in zip(a, b, strict=True))


def match(a: Any, b: Any) -> bool:
    """Whether two sizes are equal, as broadcasting must decide it.

    A size that depends on data cannot be compared yet. It is taken to differ from a size of 1,
    which broadcasts anyway, and to equal any other, which becomes a guard.
    """
    if any(isinstance(n, Symbolic) and n.depends_on_data for n in (a, b)):
        return not (definitely(a == 1) or definitely(b == 1)) and expect(a == b)
    return bool(a == b)


def expect(condition: Any) -> bool:
    """Whether `condition` holds. A symbolic one is assumed to, and becomes a guard of a trace."""
    if not isinstance(condition, Symbolic):
        return bool(condition)
    if trace := STATE.get().trace:
        trace.assume(condition)
    return True
