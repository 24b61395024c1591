"""Plain data and SymPy expressions as the JSON of a saved graph, and back."""

import builtins
import enum
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
import optree
import sympy
from sympy.logic.boolalg import Boolean

import refs
from decomp.graphs.records import Record, record
from decomp.names import named_exactly
from prims import dtypes, errors
from prims.core import Op
from prims.expressions import Computed, Expr, Inexact, computed, expression_of, value_of
from prims.symbolic import OPERATIONS, Symbolic
from refs.core.ref import Ref

Json: TypeAlias = Any
T = TypeVar("T")

#: The most bits in the value of a power in a file.
_MOST_BITS = 2**16

KINDS = {kind.__name__: kind for kind in dtypes.TYPES}
DTYPES = {dtype.name: dtype for dtype in dtypes.INFO}
_CONSTANTS: dict[str, object] = {
    "ellipsis": ...,
    "cpu": refs.device(),
    **refs.layout.__members__,
    **refs.memory_format.__members__,
    **KINDS,
    **{
        name: x
        for name, x in (vars(builtins) | vars(errors)).items()
        if isinstance(x, type) and issubclass(x, Exception) and name == x.__name__
    },
}
_NAMES = {x: name for name, x in _CONSTANTS.items()}
_EXACT = {
    name: getattr(sympy, name)
    for name in """
        Add Mul Pow Mod Abs Max Min floor ceiling Not And Or
        Equality Unequality LessThan StrictLessThan GreaterThan StrictGreaterThan
    """.split()  # noqa: SIM905
}


class Encoder:
    """Writes data as JSON. What that cannot hold goes into `objects`, for a pickle, or is refused.

    `special` gets each part first. It returns that part's JSON, or None to leave it to us.
    """

    def __init__(self, special: Callable[[object], Json], objects: list[object] | None) -> None:
        self._special, self._objects = special, objects
        self._expressions: dict[Expr, Json] = {}

    def __call__(self, x: Any) -> Json:
        if (found := self._special(x)) is not None:
            return found
        if x is None or type(x) in (bool, int, str):
            return x
        if type(x) is float:
            return x if math.isfinite(x) else {"float": repr(x)}
        if type(x) is tuple:
            return list(map(self, x))
        if type(x) is list:
            return {"list": list(map(self, x))}
        if type(x) is complex:
            return {"complex": self((x.real, x.imag))}
        if type(x) is slice:
            return {"slice": self((x.start, x.stop, x.step))}
        if isinstance(x, np.dtype):
            return {"dtype": x.name}
        if isinstance(x, sympy.Basic):
            return self.expression(x)
        if isinstance(x, enum.Enum | type | refs.device | type(...)) and x in _NAMES:
            return {"constant": _NAMES[x]}
        op = getattr(x, "op", x)
        if isinstance(op, Op) and (not isinstance(op, Ref) or op.is_built_in):
            return {"op": op.name}
        if self._objects is not None and type(x) is not dict and not isinstance(x, Record):
            parts, structure = optree.tree_flatten(x, lambda part: part is not x)
            items = None if structure.is_leaf() else self(tuple(parts))
            self._objects.append(x if items is None else structure)
            return {"object": len(self._objects) - 1, "items": items}
        return self._as_plain_data(x)

    def _as_plain_data(self, x: Any) -> Json:
        """An object of another class, as the plain data that behaves like it."""
        if isinstance(x, dict):
            return {"dict": self(tuple(x.items()))}
        if isinstance(x, tuple) and hasattr(x, "_fields"):
            return {"record": self(tuple(zip(x._fields, x, strict=True)))}
        if isinstance(x, np.generic) and x.dtype in dtypes.INFO:
            return {"numpy": self((x.dtype, x.item()))}
        if isinstance(x, type) and issubclass(x, Exception):
            return self(next(base for base in x.__mro__ if base in _NAMES))
        if isinstance(x, refs.Generator):
            raise ValueError(
                "it draws from a Generator of its own, which a file cannot refer to. Trace it "
                "with no generator, and seed it with refs.manual_seed."
            )
        raise ValueError(
            f"a file cannot hold the {errors.type_name(x)} {x!r}. Close over it, in place of "
            "passing or returning it, or lower the op that takes it."
        )

    def expression(self, x: Expr) -> Json:
        """A SymPy expression, or a number within one."""
        if x not in self._expressions:
            self._expressions[x] = self._expression(x)
        return self._expressions[x]

    def _expression(self, x: Expr) -> Json:
        if x.is_Symbol:
            return {"symbol": x.name}
        if x.is_Integer or isinstance(x, Inexact) or x in (sympy.true, sympy.false):
            return self(value_of(x, {}))
        if x.is_Rational:
            return {"apply": "Rational", "to": [x.p, x.q]}
        name = type(x).__name__
        applied = {"apply": name, "to": list(map(self.expression, x.args))}
        if isinstance(x, Computed) and OPERATIONS.get(name) is type(x).function:
            return applied | {"type": x.kind.__name__}
        if _EXACT.get(name) is not type(x):
            raise ValueError(f"a file cannot hold the function {name} in the size {x}.")
        return applied


class Decoder:
    """Reads what an Encoder wrote. `special` has the readers of the other kinds of JSON object."""

    def __init__(
        self, special: Mapping[str, Callable[[Json], object]], objects: list[Any] | None
    ) -> None:
        #: By name, the symbols that expressions may use.
        self.symbols: dict[str, Symbolic] = {}
        #: The names of those that were read since this was last cleared.
        self.used: set[str] = set()
        self._objects = objects or []
        self._readers: dict[str, Callable[[Json], object]] = {
            "float": float,
            "list": lambda x: list(self(x)),
            "complex": lambda x: complex(*self(x)),
            "slice": lambda x: slice(*self(x)),
            "dict": lambda x: dict(self(x)),
            "record": self._record,
            "numpy": lambda x: self(x[0]).type(self(x[1])),
            "dtype": lambda x: looked_up(DTYPES, x, "dtype"),
            "constant": lambda x: looked_up(_CONSTANTS, x, "constant"),
            "op": lambda x: op_named(x).function,
            **special,
        }

    def __call__(self, x: Json) -> Any:
        if type(x) is not dict:
            return tuple(map(self, x)) if type(x) is list else x
        if "symbol" in x or "apply" in x:
            return self._number(x)
        if "object" in x:
            found = self._objects[x["object"]]
            return found if x["items"] is None else found.unflatten(self(x["items"]))
        ((key, content),) = x.items()
        return looked_up(self._readers, key, "kind of data")(content)

    def _record(self, x: Json) -> Record:
        pairs = self(x)
        return record([typed(str, name) for name, _ in pairs], [item for _, item in pairs])

    def _number(self, x: Json) -> Symbolic:
        if "symbol" in x:
            self.used.add(x["symbol"])
            return looked_up(self.symbols, x["symbol"], "symbol")
        expr = self._expression(x)
        if not expr.free_symbols:
            raise ValueError("an expression has no symbol")
        exact = bool if isinstance(expr, Boolean) else int
        return Symbolic(
            expr, expr.kind if isinstance(expr, Computed) else exact, self._example(expr)
        )

    def _example(self, expr: Expr) -> Any:
        examples = {s.expr: s.example for s in self.symbols.values() if s.example is not None}
        try:
            return value_of(expr, examples)
        except (KeyError, ArithmeticError, ValueError):  # Examples are made up.
            return None

    def _expression(self, x: Json) -> Expr:
        """The expression, unevaluated: SymPy could take unbounded time to simplify it."""
        if type(x) is not dict or "apply" not in x:
            if not isinstance(leaf := self(x), Symbolic | int | float | complex):
                raise ValueError(f"{leaf!r:.80} stands where it needs a number")
            return leaf.expr if isinstance(leaf, Symbolic) else expression_of(leaf)
        if x["apply"] == "Rational":
            return sympy.Rational(*(typed(int, n) for n in x["to"]))
        operands = list(map(self._expression, x["to"]))
        if not any(operand.free_symbols for operand in operands):
            raise ValueError("an expression has no symbol")
        if "type" in x:
            function = looked_up(OPERATIONS, x["apply"], "function")
            return computed(function, looked_up(KINDS, x["type"], "type"), *operands)
        if x["apply"] == "Pow":
            base, exponent = operands
            if not exponent.is_Integer or (
                int(self._example(base) or 2).bit_length() * abs(exponent) > _MOST_BITS
            ):
                raise ValueError(f"a power is past the limit of {_MOST_BITS} bits")
        return looked_up(_EXACT, x["apply"], "function")(*operands, evaluate=False)


def looked_up(table: Mapping[str, T], name: Json, what: str) -> T:
    """The entry that a file names."""
    if name not in table:
        raise ValueError(f"the {what} {name!r:.80} is unknown")
    return table[name]


def typed(kind: type[T], x: Json) -> T:
    """`x`, which a file must have as a `kind`."""
    if type(x) is not kind:
        raise ValueError(f"{x!r:.80} stands where it needs a JSON {kind.__name__}")
    return x


def op_named(name: Json) -> Op:
    """The built-in op that a file names. It cannot name any other code."""
    op = named_exactly(typed(str, name))
    if op is None or op.name != name or (isinstance(op, Ref) and not op.is_built_in):
        raise ValueError(f"it uses the op {name!r:.80}, which this primref lacks")
    return op
