"""Symbolic numbers between PyTorch and us: its SymInts as our symbols, and ours computed in it."""

import functools
import operator
from collections.abc import Callable, Sequence

import sympy

from decomp.aten.conversion import our_dtype
from decomp.graphs.tracing import TensorSpec
from prims.core import Shape
from prims.expressions import Computed, Expr, depends_on_data, value_of
from prims.graph import FlatGraph
from prims.symbolic import Symbolic

#: Makes a call in PyTorch: at once, or as a node of an FX graph.
Caller = Callable[..., object]

_HUGE = 2**53
_OPERATORS: dict[type, Callable[..., object]] = {
    sympy.Add: operator.add, sympy.Mul: operator.mul, sympy.Pow: operator.pow,
    sympy.Mod: operator.mod, sympy.Abs: operator.abs, sympy.Eq: operator.eq, sympy.Ne: operator.ne,
    sympy.Le: operator.le, sympy.Lt: operator.lt, sympy.Ge: operator.ge, sympy.Gt: operator.gt,
}  # fmt: skip
#: What PyTorch calls the functions of Python's that would make a symbolic number a plain one.
_SYMBOLIC = {
    "max": "sym_max", "min": "sym_min", "not": "sym_not", "not_": "sym_not", "int": "sym_int",
    "float": "sym_float", "ite": "sym_ite", "sqrt": "_sym_sqrt",
}  # fmt: skip
_GUARDED = {"power": operator.pow, "lshift": operator.lshift, "identical": operator.eq}


def guards_of(graph: FlatGraph) -> list[Symbolic]:
    """The guards, less the limits that no tensor reaches: export would take those for ranges."""

    def is_vacuous(x: Expr) -> bool:
        is_limit = isinstance(x, sympy.Lt | sympy.Le) and x.rhs.is_Integer and x.rhs >= _HUGE
        return is_limit and x.lhs.is_polynomial() and not depends_on_data(x)

    return [guard for guard in graph.guards if not is_vacuous(guard.expr)]


def hints(sizes: Sequence[object]) -> Shape:
    """The example of each size, without a guard. One that depends on data counts as 2."""
    found = (n if isinstance(n, int) else getattr(n, "node").hint for n in sizes)  # noqa: B009
    return tuple(2 if n is None else int(n) for n in found)


def stand_ins(values: Sequence[object]) -> list[object]:
    """A TensorSpec for each of PyTorch's tensors, and a Symbolic for each symbolic number.

    Each distinct expression is a symbol of its own. How they are related comes out as guards.
    """
    import torch

    made: dict[Expr, Symbolic] = {}

    def number(x: object, is_size: bool = False) -> object:
        if not isinstance(x, torch.SymInt | torch.SymFloat | torch.SymBool):
            return x
        expr, kind, hint, name = x.node.expr, x.node.pytype, x.node.hint, f"s{len(made)}"
        if not expr.free_symbols:
            return kind(expr)
        if hint is None:
            return made.setdefault(expr, Symbolic.unknown(kind, is_size))
        if is_size:
            return made.setdefault(expr, Symbolic.size(name, int(hint)))
        symbol = sympy.Symbol(name, integer=True) if kind is int else sympy.Symbol(name)
        return made.setdefault(expr, Symbolic(symbol, kind, kind(hint)))

    specs = [
        TensorSpec(tuple(number(n, True) for n in x.shape), our_dtype(x.dtype))
        if isinstance(x, torch.Tensor)
        else x
        for x in values
    ]
    return list(map(number, specs))


class TorchSizes:
    """Computes our symbolic numbers with PyTorch's, each once and only if it is needed."""

    def __init__(self, call: Caller) -> None:
        self._call = call
        self._sources: dict[Expr, Callable[[], object]] = {}
        self._values: dict[Expr, object] = {}

    def define(self, traced: object, actual: object) -> None:
        """Take each new symbol of a traced number, or of a variable's shape, from `actual`."""
        import torch

        if isinstance(traced, Symbolic) and traced.expr.is_Symbol:
            self._sources.setdefault(traced.expr, lambda: actual)
        for dim, size in enumerate(getattr(traced, "shape", ())):
            if isinstance(size, Symbolic) and size.expr.is_Symbol:
                query = functools.partial(self._call, torch.ops.aten.sym_size.int, actual, dim)
                self._sources.setdefault(size.expr, query)

    def derive(self, symbol: Symbolic, tensor: object, dim: int, factor: int, offset: int) -> None:
        """Take a symbol from a size that is `factor * symbol + offset`."""
        import torch

        def solve() -> object:
            size = self._call(torch.ops.aten.sym_size.int, tensor, dim)
            return self._call(operator.floordiv, self._call(operator.sub, size, offset), factor)

        self._sources[symbol.expr] = solve

    def knows(self, number: Symbolic) -> bool:
        """Whether each symbol of `number` has been defined."""
        return bool(number.expr.free_symbols <= self._sources.keys())

    def read(self, x: object) -> object:
        """The value of a Symbolic; anything else as it is."""
        return self._value(x.expr) if isinstance(x, Symbolic) else x

    def _value(self, expr: Expr) -> object:
        if expr not in self._values:
            self._values[expr] = self._computed(expr)
        return self._values[expr]

    def _computed(self, expr: Expr) -> object:
        if not expr.free_symbols and not (expr.is_Rational and expr.q != 1):
            return value_of(expr, {})
        if expr.is_Symbol:
            return self._sources[expr]()
        if isinstance(expr, sympy.floor | sympy.Add | sympy.Mul):
            # Only a quotient that is whole stands outside a floor.
            above, below = (expr.args[0] if type(expr) is sympy.floor else expr).as_numer_denom()
            if below != 1:
                return self._call(operator.floordiv, self._value(above), self._value(below))
        function, operands = _function_of(expr), list(map(self._value, expr.args))
        if isinstance(expr, Computed) or len(operands) == 1:
            return self._call(function, *operands)
        return functools.reduce(functools.partial(self._call, function), operands)


def _function_of(expr: Expr) -> Callable[..., object]:
    import torch

    name = type(expr).__name__.lower()
    if name in _SYMBOLIC:
        function: Callable[..., object] = getattr(torch, _SYMBOLIC[name])
        return function
    if isinstance(expr, Computed):
        return _GUARDED.get(name, type(expr).function)
    if type(expr) not in _OPERATORS:
        raise NotImplementedError(f"PyTorch cannot compute the size {expr}.")
    return _OPERATORS[type(expr)]
