"""Flat functional graphs: a list of op applications from input variables to outputs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from prims.core import Attrs, Interpreter, Number, Op, Rule, Shape, Tracer, Value
from prims.dtypes import DType, with_default
from prims.errors import TracingError
from prims.lazy import lazy
from prims.symbolic import Symbolic, expect

_NESTING = (tuple, list, dict, slice)


class Variable(Tracer):
    """An input of a graph, or a result of one of its nodes."""

    __slots__ = ()

    def __init__(self, owner: Interpreter, shape: Shape, dtype: DType) -> None:
        self.owner, self.shape, self.dtype = owner, shape, dtype


_VALUES = frozenset({Variable, np.ndarray})


def substitute(argument: Any, change: Callable[[Any], Any]) -> Any:
    """`argument` with `change` applied to each leaf of its tuples, lists, dicts and slices."""
    if not isinstance(argument, _NESTING):
        return change(argument)
    kind: Any = type(argument)
    if isinstance(argument, tuple | list):
        items = [substitute(item, change) for item in argument]
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if type(argument) is dict:
        return {key: substitute(item, change) for key, item in argument.items()}
    if type(argument) is slice:
        return slice(*substitute((argument.start, argument.stop, argument.step), change))
    return change(argument)


def leaves(argument: Any) -> list[Any]:
    """The leaves that `substitute` visits, in its order."""
    found: list[Any] = []
    pending = [argument]
    while pending:
        item = pending.pop()
        if not isinstance(item, _NESTING):
            found.append(item)
        elif isinstance(item, tuple | list):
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
    """One call, in the normal form that `Op.normal_form` gives. A constant is a read-only array."""

    op: Op
    #: The operands: values, and for a ref also None or a sequence where its signature has those.
    args: tuple[Any, ...]
    #: The attributes: every other argument by name, with the defaults.
    kwargs: Attrs
    #: Variables and symbolic numbers, in the structure that the op returns.
    result: Any
    #: Whether the call must be neither dropped, merged nor folded.
    effectful: bool = False
    #: What the node came from, outermost first: a module, then the ops that were opened.
    origin: tuple[str, ...] = ()
    #: The default dtype when it was recorded, if the op has a body, which may read that.
    default_dtype: DType | None = None

    def kernel(self) -> Rule:
        """The function that computes it on arrays."""
        kernel = self.op.kernel_for(self.args)
        return (
            functools.partial(with_default, self.default_dtype, kernel)
            if self.default_dtype
            else kernel
        )

    def reads(self) -> list[Variable]:
        """The variables among the operands."""
        flat = _VALUES.issuperset(map(type, self.args))
        return [x for x in (self.args if flat else leaves(self.args)) if isinstance(x, Variable)]

    def writes(self) -> list[Variable]:
        """The variables among the results."""
        if isinstance(self.result, Variable):
            return [self.result]
        return [x for x in leaves(self.result) if isinstance(x, Variable)]


#: Gives the result of a node, from the node and the values of its operands and attributes.
Step: TypeAlias = Callable[[Node, tuple[Any, ...], Attrs], Any]


@dataclass(frozen=True, eq=False)
class FlatGraph:
    """A straight-line program, valid wherever its guards hold."""

    #: Variables, and the symbolic numbers that a call is given.
    inputs: list[Any]
    nodes: list[Node]
    #: Variables, constants and symbolic numbers.
    outputs: list[Any]
    guards: list[Symbolic] = field(default_factory=list)

    def evaluate(self, *inputs: Value, step: Step | None = None) -> list[Any]:
        """Apply each node in turn under whichever transforms are running, or give it to `step`."""
        env = Environment(self.guards)
        for traced, value in zip(self.inputs, inputs, strict=True):
            env.assign(traced, value)
        return env.run(self, step)

    @lazy
    def last_reads(self) -> list[list[Variable]]:
        """For each node, the variables made by nodes that nothing needs after it."""
        seen = {x for x in (*self.inputs, *self.outputs) if isinstance(x, Variable)}
        dying = []
        for node in reversed(self.nodes):
            dying.append([x for x in dict.fromkeys(node.reads()) if x not in seen])
            seen.update(dying[-1])
        return dying[::-1]

    def pruned(self) -> FlatGraph:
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


def _applied(node: Node, operands: tuple[Value, ...], attrs: Attrs) -> object:
    return node.op.apply(operands, attrs)


class Environment:
    """The values of a graph's variables and symbols in one run. Under a trace those are traced."""

    def __init__(self, guards: Sequence[Symbolic] = ()) -> None:
        self.values: dict[Variable, Value] = {}
        self.symbols: dict[Hashable, Number | Symbolic] = {}
        self._numbers: dict[Hashable, Number | Symbolic] = {}
        self._unchecked = list(guards)
        #: Whether `assign` reads the symbols' values from the shapes that it is given. Turn it off
        #: where those shapes have the graph's own symbols.
        self.binds_symbols = True

    def run(self, graph: FlatGraph, step: Step | None = None) -> list[Any]:
        """The outputs of `graph`. Each value is freed after its last use."""
        read, values, step = self.read, self.values, step or _applied
        for node, dying in zip(graph.nodes, graph.last_reads, strict=True):
            args = tuple(map(read, node.args))
            kwargs = read(node.kwargs) if self.symbols else node.kwargs
            if node.default_dtype is None:
                self.assign(node.result, step(node, args, kwargs))
            else:
                self.assign(node.result, with_default(node.default_dtype, step, node, args, kwargs))
            for x in dying:
                values.pop(x, None)
        return list(map(read, graph.outputs))

    def copy(
        self, node: Node, args: tuple[Value, ...], kwargs: Attrs, origin: tuple[str, ...] = ()
    ) -> Node:
        """`node` on other arguments, with new variables for its results, under `origin`."""
        one = type(node.result) is Variable
        result = self._fresh(node.result) if one else substitute(node.result, self._fresh)
        return Node(
            node.op, args, kwargs, result, node.effectful, origin + node.origin, node.default_dtype
        )

    def _fresh(self, x: object) -> object:
        if type(x) is not Variable:
            return self.read(x)
        return Variable(x.owner, self.read(x.shape) if self.symbols else x.shape, x.dtype)

    def read(self, x: Any) -> Any:
        """`x` with the value of each variable and symbol in it that has one."""
        kind = type(x)
        if kind is Variable:
            return self.values.get(x, x)
        if kind is Symbolic:
            return self._number(x)
        return substitute(x, self.read) if kind in _NESTING or isinstance(x, (tuple, list)) else x

    def _number(self, x: Symbolic) -> Number | Symbolic:
        if (key := (x.expr, x.kind)) in self._numbers:
            return self._numbers[key]
        unbound = x.expr.free_symbols - self.symbols.keys()
        if not unbound:
            return self._numbers.setdefault(key, x.evaluate(self.symbols))
        if unbound == x.expr.free_symbols:
            return x
        found = x.evaluate(self.symbols | {s: Symbolic(s, int, None) for s in unbound})
        return Symbolic(found.expr, x.kind, x.example) if type(found) is Symbolic else found

    def assign(self, traced: object, actual: Any) -> None:
        """Give the variables and new symbols among `traced` their values, and check the guards."""
        if type(traced) is Variable:
            self.values[traced] = actual
        else:
            pairs = zip(leaves(traced), leaves(actual), strict=True)
            self.values.update((x, value) for x, value in pairs if isinstance(x, Variable))
        if self.binds_symbols and (type(traced) is not Variable or is_symbolic(traced)):
            self.define(traced, actual)

    def define(self, traced: object, actual: object) -> None:
        """Give the new symbols among `traced` their values, and check the guards."""
        known = len(self.symbols)
        for x, value in zip(leaves(traced), leaves(actual), strict=True):
            pairs = zip(x.shape, value.shape, strict=False) if type(x) is Variable else [(x, value)]
            for symbol, number in pairs:
                if type(symbol) is Symbolic and symbol.expr.is_Symbol:
                    self.symbols.setdefault(symbol.expr, number)
        if len(self.symbols) > known:
            self._check_guards()

    def _check_guards(self) -> None:
        """Raise if a guard whose symbols are all known does not hold."""
        waiting = []
        for guard in self._unchecked:
            if not guard.expr.free_symbols <= self.symbols.keys():
                waiting.append(guard)
            elif not expect(guard.evaluate(self.symbols)):
                given = ", ".join(f"{s} = {self.symbols[s]}" for s in guard.expr.free_symbols)
                advice = "Trace the function again at these sizes."
                if guard.depends_on_data:
                    advice = "A `?` is a number that depends on data: do not branch on it."
                raise TracingError(
                    f"this call breaks the guard {guard}, which tracing assumed: {given}. {advice}"
                )
        self._unchecked = waiting


def is_symbolic(x: object) -> bool:
    """Whether `x` is a number that is known only when the graph runs, or has such a size."""
    return Symbolic in map(type, x.shape if isinstance(x, Variable) else [x])


def bare_symbols(traced: object) -> Iterator[Symbolic]:
    """The sizes and the numbers among `traced` that are a single symbol, not an expression."""
    for x in leaves(traced):
        for number in x.shape if isinstance(x, Variable) else [x]:
            if type(number) is Symbolic and number.expr.is_Symbol:
                yield number
