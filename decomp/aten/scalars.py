"""Arithmetic on sizes and other Python numbers, which may be symbolic, within limits."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import TypeAlias

import sympy

from decomp.aten.program import ProgramError, quoted
from prims import symbolic
from prims.symbolic import Symbolic, example_of

Scalar: TypeAlias = int | float | Symbolic
Operation: TypeAlias = Callable[..., Scalar]

_MOST_BITS = 128
_MOST_TERMS = 2000

_OPERATORS = "add sub mul truediv floordiv mod pow neg pos abs eq ne lt le gt ge lshift rshift xor"
_OPERATIONS: dict[str, Operation] = {
    **{name: getattr(operator, name) for name in _OPERATORS.split()},
    **{name: functools.partial(symbolic.apply, getattr(math, name)) for name in symbolic.MATH},
    "and": operator.and_,
    "or": operator.or_,
    "not": symbolic.sym_not,
    "ite": symbolic.sym_ite,
    "max": symbolic.sym_max,
    "min": symbolic.sym_min,
    "float": symbolic.sym_float,
    "int": symbolic.sym_int,
    "round": round,
}
_FOLDED = ("add", "mul", "and", "or", "max", "min")
_MODULES = ("", "_operator", "operator", "math", "builtins", "torch")


def operation(target: str) -> Operation | None:
    """The function on numbers that a program calls `target`, such as "torch.sym_max"."""
    module, _, name = target.rpartition(".")
    name = name.strip("_").removeprefix("sym_")
    if module in _MODULES and name == "sum":
        return lambda terms: compute("add", 0, 0, *terms)
    return functools.partial(compute, name) if module in _MODULES and name in _OPERATIONS else None


def compute(name: str, *numbers: Scalar) -> Scalar:
    """The operation `name` on `numbers`. No result can grow to take much time or memory."""
    if name in _FOLDED and len(numbers) > 2:
        return functools.reduce(functools.partial(compute, name), numbers)
    if not all(isinstance(x, int | float | Symbolic) for x in numbers):
        raise ProgramError(f"{name} takes numbers, got {quoted(numbers)}.")
    grows = name in ("pow", "lshift") and all(isinstance(example_of(x), int) for x in numbers)
    if grows and isinstance(exponent := numbers[-1], int) and exponent > _MOST_BITS:
        raise ProgramError(f"the exponent {quoted(exponent)} is past the limit of {_MOST_BITS}.")
    result = _OPERATIONS[name](*numbers)
    if isinstance(value := example_of(result), int) and value.bit_length() > _MOST_BITS:
        if not (grows and isinstance(result, Symbolic) and isinstance(numbers[-1], Symbolic)):
            raise ProgramError(f"a size is past the limit of {_MOST_BITS} bits.")
        result = Symbolic(result.expr, int, None)  # Each call's own exponent decides its length.
    terms = sympy.preorder_traversal(result.expr) if isinstance(result, Symbolic) else ()
    if any(True for _ in itertools.islice(terms, _MOST_TERMS, None)):
        raise ProgramError(f"a size is past the limit of {_MOST_TERMS} terms.")
    return result
