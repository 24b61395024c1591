"""Reading a program's size expressions and guards, as syntax trees that are never executed."""

import ast
import functools
import math
import re
import warnings
from collections.abc import Callable
from typing import Any

from decomp.aten.program import ProgramError, quoted
from decomp.aten.scalars import compute, operation
from prims.symbolic import Symbolic, promoted
from refs.core.arguments import is_tensor

_MOST_CHARACTERS = 20_000
_SYMBOL = re.compile(r"[A-Za-z]\w{0,40}", re.ASCII)

#: The classes that the size of an input may be made of. No other size is ever computed from text.
_CLASSES = {"Integer": "pos", "Add": "add", "Mul": "mul", "Pow": "pow", "FloorDiv": "floordiv"}
_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and",
    ast.BitOr: "or", ast.And: "and", ast.Or: "or", ast.Not: "not", ast.USub: "neg", ast.UAdd: "pos",
    ast.BitXor: "xor",
    ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge",
}  # fmt: skip
_QUERIES = ("size", "stride", "storage_offset")


def _parsed(text: str) -> ast.expr:
    if len(text) > _MOST_CHARACTERS:
        raise ProgramError(f"an expression is past the limit of {_MOST_CHARACTERS} characters.")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ProgramError(f"{quoted(text)} is not an expression.") from None


def _is_srepr(node: ast.expr) -> bool:
    """Whether `node` holds nothing but SymPy's classes, numbers and the names of symbols."""
    match node:
        case ast.Call(ast.Name("Symbol" | "Float" as kind), [ast.Constant(str(text))], facts):
            plain = all(isinstance(fact.value, ast.Constant) for fact in facts)
            return plain and (kind == "Float" or bool(_SYMBOL.fullmatch(text)))
        case ast.Call(ast.Name(name), operands, []):
            is_class = name[0].isupper() or name in ("floor", "ceiling")
            return is_class and all(map(_is_srepr, operands))
        case ast.UnaryOp(ast.USub(), operand):
            return _is_srepr(operand)
        case ast.Constant(int()) | ast.Name("true" | "false" | "oo" | "int_oo"):
            return True
    return False


@functools.lru_cache(1024)
def parse_size(text: str) -> ast.expr:
    """The tree of a size such as `Mul(Integer(2), Symbol('s0', integer=True))`."""
    if not _is_srepr(tree := _parsed(text)):
        raise ProgramError(f"{quoted(text)} is not a size expression.")
    return tree


def input_size(text: str) -> object:
    """The size of an input, as an int or a Symbolic."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                return Symbolic.size(name)
            case ast.Call(ast.Name(name), operands) if name in _CLASSES:
                return compute(_CLASSES[name], *map(value, operands))
            case ast.UnaryOp(_, operand):
                return -value(operand)
            case ast.Constant(number):
                return number
        raise ProgramError(f"an input cannot have the size {quoted(text)}.")

    return value(parse_size(text))


def _fields(x: object) -> dict[str, object]:
    """What a guard may take as an attribute: the fields of a named tuple or of a dataclass."""
    if isinstance(x, tuple):
        return dict(zip(getattr(x, "_fields", ()), x, strict=False))
    return x if isinstance(x, dict) else {}


def guard(text: str, argument: Callable[[str], object]) -> object:
    """The condition `text`, such as `L['x'].size()[0] % 4 == 0`, where `L` is `argument`."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() | str() as constant):
                return constant
            case ast.Subscript(ast.Name("L"), ast.Constant(str(name))):
                return argument(name)
            case ast.Attribute(ast.Name("math"), "inf"):
                return math.inf
            case ast.Subscript(parent, key) if isinstance(
                items := value(parent), tuple | list | dict
            ):
                return items[value(key)]
            case ast.Attribute(parent, key) if key in (fields := _fields(value(parent))):
                return fields[key]
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
                return compute(_OPERATORS[type(op)], value(a), value(b))
            case ast.UnaryOp(op, a) if type(op) in _OPERATORS:
                return compute(_OPERATORS[type(op)], value(a))
            case ast.BoolOp(op, operands):
                return compute(_OPERATORS[type(op)], *map(value, operands))
            case ast.IfExp(condition, a, b):
                return compute("ite", value(condition), *promoted("if", value(a), value(b)))
            case ast.Call(ast.Attribute(x, query), [], []) if query in _QUERIES:
                if is_tensor(tensor := value(x)):
                    return getattr(tensor, query)()
            case ast.Call(callee, operands, []) if function := operation(ast.unparse(callee)):
                return function(*map(value, operands))
        raise ProgramError(f"{quoted(ast.unparse(node))} cannot stand in a guard.")

    condition = value(_parsed(text))
    if getattr(condition, "kind", type(condition)) is not bool:
        raise ProgramError(f"the guard {quoted(text)} is not a condition.")
    return condition
