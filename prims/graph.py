"""Flat functional graphs: a list of op applications from input variables to outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from prims.dtypes import DType
from prims.errors import TracingError
from prims.op import Op
from prims.state import Interpreter
from prims.symbolic import Symbolic, expect
from prims.values import Attrs, Shape, Tracer, Value, scalar


class Variable(Tracer):
    """An input of a graph, or a result of one of its nodes."""

    __slots__ = ()

    def __init__(self, owner: Interpreter, shape: Shape, dtype: DType) -> None:
        self.owner, self.shape, self.dtype = owner, shape, dtype


class Literal(Variable):
    """The 0-d value of a symbolic number. No node makes it: it follows from the symbols."""

    __slots__ = ("number",)

    def __init__(self, owner: Interpreter, number: Symbolic, dtype: DType) -> None:
        super().__init__(owner, (), dtype)
        self.number = number


def substitute(argument: Any, change: Callable[[Any], Any]) -> Any:
    """`argument` with `change` applied to each leaf of its tuples, lists, dicts and slices."""
    kind = type(argument)
    if isinstance(argument, tuple | list):
        items = [substitute(item, change) for item in argument]
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if kind is dict:
        return {key: substitute(item, change) for key, item in argument.items()}
    if kind is slice:
        return slice(*substitute((argument.start, argument.stop, argument.step), change))
    return change(argument)


def leaves(argument: Any) -> list[Any]:
    """The leaves that `substitute` visits, in its order."""
    found: list[Any] = []
    pending = [argument]
    while pending:
        item = pending.pop()
        if isinstance(item, tuple | list):
            pending.extend(reversed(item))
        elif type(item) is dict:
            pending.extend(reversed(item.values()))
        elif type(item) is slice:
            pending.extend((item.step, item.stop, item.start))
        else:
            found.append(item)
    return found


@dataclass(slots=True, eq=False)
class Node:
    """One call. A constant is a read-only array; `result` has the structure that the op returns."""

    op: Op
    args: tuple[Any, ...]
    kwargs: Attrs
    result: Any
    #: Whether the call must be neither dropped, merged nor folded.
    effectful: bool = False
    #: What the node came from, outermost first: a module, then the ops that were opened.
    origin: tuple[str, ...] = ()

    def reads(self) -> Iterator[Variable]:
        """The variables among the arguments."""
        return (x for x in leaves((self.args, self.kwargs)) if isinstance(x, Variable))

    def writes(self) -> Iterator[Variable]:
        """The variables among the results."""
        return (x for x in leaves(self.result) if isinstance(x, Variable))


class Environment:
    """The values of a graph's variables and symbols during one run."""

    def __init__(self, guards: Sequence[Symbolic] = ()) -> None:
        self.values: dict[Variable, Value] = {}
        self.symbols: dict[Any, Any] = {}
        self._unchecked = list(guards)

    def read(self, leaf: Any) -> Any:
        """The value of a variable or a symbolic number; anything else is a constant."""
        if isinstance(leaf, Literal):
            return scalar(self.read(leaf.number), leaf.dtype)
        if isinstance(leaf, Variable):
            return self.values.get(leaf, leaf)
        if isinstance(leaf, Symbolic) and leaf.expr.free_symbols <= self.symbols.keys():
            return leaf.evaluate(self.symbols)
        return leaf

    def assign(self, result: Any, actual: Any) -> None:
        """Give the variables and new symbols of `result` their values, and check the guards."""
        known = len(self.symbols)
        for name, value in zip(leaves(result), leaves(actual), strict=True):
            numbers = [(name, value)]
            if isinstance(name, Variable):
                self.values[name] = value
                numbers = list(zip(name.shape, value.shape, strict=False))
            for symbol, number in numbers:
                if isinstance(symbol, Symbolic) and symbol.expr.is_Symbol:
                    self.symbols.setdefault(symbol.expr, number)
        if len(self.symbols) > known:
            self.check_guards()

    def check_guards(self) -> None:
        """Raise if a guard whose symbols are all known does not hold."""
        waiting = []
        for guard in self._unchecked:
            if not guard.expr.free_symbols <= self.symbols.keys():
                waiting.append(guard)
            elif not expect(guard.evaluate(self.symbols)):
                given = ", ".join(f"{s} = {self.symbols[s]}" for s in guard.expr.free_symbols)
                raise TracingError(
                    f"this call breaks the guard {guard}, which tracing assumed: {given}. "
                    "Trace the function again at these sizes."
                )
        self._unchecked = waiting


@dataclass(slots=True, eq=False)
class Graph:
    """A straight-line program, valid wherever its guards hold."""

    inputs: list[Variable]
    nodes: list[Node]
    outputs: list[Any]
    guards: list[Symbolic] = field(default_factory=list)

    def evaluate(self, *inputs: Value) -> list[Any]:
        """Apply each node in turn, under whichever transforms are running."""
        env = Environment(self.guards)
        env.assign(self.inputs, inputs)
        for node in self.nodes:
            args, kwargs = substitute((node.args, node.kwargs), env.read)
            env.assign(node.result, node.op.apply(args, kwargs))
        return [env.read(output) for output in self.outputs]

    def pruned(self) -> Graph:
        """The graph without the nodes that neither an output nor an effect needs."""
        needed = {x for x in self.outputs if isinstance(x, Variable)}
        kept = []
        for node in reversed(self.nodes):
            if node.effectful or not needed.isdisjoint(node.writes()):
                needed.update(node.reads())
                kept.append(node)
        return replace(self, nodes=kept[::-1])

    def used(self) -> set[Variable]:
        """The variables that a node reads or the graph returns."""
        returned = {x for x in self.outputs if isinstance(x, Variable)}
        return returned.union(*(node.reads() for node in self.nodes))
