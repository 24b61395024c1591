"""Arithmetic on sizes and other Python numbers, which may be symbolic, within limits."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import sympy

from decomp.aten.program import ProgramError, quoted
from prims.symbolic import Symbolic, combine, example_of, sym_max, sym_min

Scalar: TypeAlias = int | float | Symbolic
Operation: TypeAlias = Callable[..., Scalar]

_MOST_BITS = 128
_MOST_TERMS = 2000


def _connective(compute: Operation, build: Operation) -> Operation:
    def connect(a: Scalar, b: Scalar) -> Any:
        if any(isinstance(x, Symbolic) and x.kind is not bool for x in (a, b)):
            raise ProgramError("& and | of a symbolic size are not supported.")
        return combine(compute, build, a, b, kind=bool)

    return connect


def _choose(condition: Scalar, a: Scalar, b: Scalar) -> Any:
    kind = getattr(a, "kind", type(a))
    return combine(
        lambda c, x, y: x if c else y,
        lambda c, x, y: sympy.Piecewise((x, c), (y, True)),
        *(condition, a, b),
        kind=kind,
    )


def _as_float(a: Scalar) -> Any:
    return combine(float, lambda x: x, _as_number(a), kind=float)


def _as_number(a: Scalar) -> Scalar:
    return _choose(a, 1, 0) if getattr(a, "kind", None) is bool else a


def _trunc(a: Scalar) -> Any:
    if getattr(a, "kind", float) is not float:
        return _as_number(a)

    def build(x: sympy.Expr) -> sympy.Expr:
        return sympy.floor(x) if x.is_nonnegative else sympy.sign(x) * sympy.floor(abs(x))

    return combine(math.trunc, build, a, kind=int)


def _round(a: Scalar) -> Any:
    """To the nearest integer, and from halfway to the even one."""
    up = math.floor(a + 0.5)
    return up - _choose(up - a == 0.5, up % 2, 0)


def _power(a: Scalar, b: Scalar) -> Any:
    if abs(example_of(b) or 0) > _MOST_BITS:
        raise ProgramError(f"the exponent {quoted(b)} is past the limit of {_MOST_BITS}.")
    return a**b


def _function(name: str) -> Operation:
    return lambda a: combine(getattr(math, name), getattr(sympy, name), a, kind=float)


_SAME = "add sub mul truediv floordiv mod neg abs eq ne lt le gt ge"
_MATH = "sqrt sin cos tan sinh cosh tanh asin acos atan"
_OPERATIONS: dict[str, Operation] = {
    **{name: getattr(operator, name) for name in _SAME.split()},
    **{name: _function(name) for name in _MATH.split()},
    "log2": lambda a: combine(math.log2, lambda x: sympy.log(x, 2), a, kind=float),
    "pos": lambda a: a,
    "pow": _power,
    "lshift": lambda a, b: a * _power(2, b),
    "rshift": lambda a, b: a // _power(2, b),
    "and": _connective(operator.and_, sympy.And),
    "or": _connective(operator.or_, sympy.Or),
    "not": lambda a: combine(operator.not_, sympy.Not, a, kind=bool),
    "ite": _choose,
    "max": sym_max,
    "min": sym_min,
    "float": _as_float,
    "int": _trunc,
    "trunc": _trunc,
    "floor": math.floor,
    "ceil": math.ceil,
    "round": _round,
}
_FOLDED = ("add", "mul", "and", "or", "max", "min")
_MODULES = ("", "_operator", "operator", "math", "builtins", "torch")


def operation(target: str) -> Operation | None:
    """The function on numbers that a program calls `target`, such as "torch.sym_max"."""
    module, _, name = target.rpartition(".")
    name = name.strip("_").removeprefix("sym_")
    return functools.partial(compute, name) if module in _MODULES and name in _OPERATIONS else None


def compute(name: str, *numbers: Scalar) -> Scalar:
    """The operation `name` on `numbers`. No result can grow to take much time or memory."""
    if name in _FOLDED and len(numbers) > 2:
        return functools.reduce(functools.partial(compute, name), numbers)
    if not all(isinstance(x, int | float | Symbolic) for x in numbers):
        raise ProgramError(f"{name} takes numbers, got {quoted(numbers)}.")
    result = _OPERATIONS[name](*numbers)
    if isinstance(value := example_of(result), int) and value.bit_length() > _MOST_BITS:
        raise ProgramError(f"a size is past the limit of {_MOST_BITS} bits.")
    terms = sympy.preorder_traversal(result.expr) if isinstance(result, Symbolic) else ()
    if any(True for _ in itertools.islice(terms, _MOST_TERMS, None)):
        raise ProgramError(f"a size is past the limit of {_MOST_TERMS} terms.")
    return result
