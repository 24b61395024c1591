"""`lower`: choosing a rule for each unsupported call, and putting its nodes in the call's place."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from decomp.graphs.graph import Graph
from decomp.graphs.tracing import traced_value
from decomp.lowering.blocked import Blocked, explain
from decomp.lowering.building import Builder, folded, frozen
from decomp.lowering.targets import Target
from decomp.stock.rules import StockRule, dropped, last_resort
from decomp.table import Decomposition, Table, as_table, built_in
from prims.core import using
from prims.graph import FlatGraph, Node, Variable, leaves, substitute
from prims.prim import Prim
from prims.symbolic import Symbolic
from prims.transforms.tape import Tape
from prims.transforms.tracing import Trace
from refs.core.access import version_of
from refs.core.overriding import DecompositionError, decompose
from refs.core.tensor import wrap

#: How deep rules may nest. Past this, a rule is taken never to end.
MOST_DEPTH = 100


def lower(
    graph: Graph, supported: Any = "prims", table: Mapping[Any, Decomposition] | None = None
) -> Graph:
    """`graph` in `supported` ops alone, with constants folded and nothing computed needlessly.

    Args:
        graph: what `trace` or `load_pt2` gave.
        supported: "prims", "minimal", a collection of ops, or a dict from each op to the dtypes
            that it is supported for, or to None for all.
        table: the decompositions to try before the built-in ones; `decomposition_table` if None.

    Raises:
        LoweringError: with every op that is blocked.
    """
    if not isinstance(graph, Graph):
        raise TypeError(
            f"lower: expected a Graph, got {type(graph).__name__}. Make one with decomp.trace."
        )
    lowering = Lowering(Target(supported), as_table(table))
    with using(trace=None, vmaps=(), inference=False, overrides={}):
        lowered, blocked = lowering.rewrite(graph.flat)
    if blocked:
        raise explain(blocked, lowering.target)
    underivable = graph.convention.underivable or lowering.underivable
    return Graph(lowered, replace(graph.convention, underivable=underivable))


@dataclass(frozen=True)
class Template:
    """A call in supported ops. The graph's inputs are its operands, and its outputs its results."""

    graph: FlatGraph
    #: Whether it makes symbols from data, which two copies of it could not share.
    single_use: bool


class _EndlessError(Exception):
    """Rules nest deeper than MOST_DEPTH."""


def _is_operand(leaf: Any) -> bool:
    """Whether a template takes `leaf` as an input. A 0-d constant is built into it, and folds."""
    return isinstance(leaf, Variable) or (type(leaf) is np.ndarray and leaf.ndim > 0)


def _form(x: Any) -> Any:
    return Variable, x.dtype.name, *[n if type(n) is int else n.expr for n in x.shape]


class Lowering:
    """The search for rules. Calls that differ only in their operands' data share one outcome."""

    def __init__(self, target: Target, table: Table) -> None:
        self.target, self.table = target, table
        #: Why the lowered graph's derivative is not the original's, if it is not.
        self.underivable: str | None = None
        self._templates: dict[Any, Template] = {}
        #: In order, the calls that failed or are being tried. Those being tried count as blocked.
        self._blocked: dict[Any, Blocked] = {}
        self._trying: list[Blocked] = []
        #: The calls that a rule led back to while they were being tried.
        self._revisited: set[Blocked] = set()

    def rewrite(self, graph: FlatGraph) -> tuple[FlatGraph, list[tuple[Node, Blocked]]]:
        """`graph` with each call lowered that can be, and the nodes of it that cannot."""
        builder, scope = Builder(), Scope()
        guards = list(graph.guards)
        stuck: dict[Variable | Node, Blocked] = {}
        for original in graph.nodes:
            node = scope.copy(original, original.origin)
            if self.target.supports(node):
                result = builder.add(node)
            elif (result := folded(node)) is None:
                outcome = self._outcome(node)
                if isinstance(outcome, Template):
                    result = _inline(outcome.graph, node, builder)
                    guards += outcome.graph.guards
                else:
                    result, stuck[node] = node.result, outcome
                    builder.nodes.append(node)
            scope.bind(original.result, result)
        outputs = [scope.read(x) for x in graph.outputs]
        distinct = {g.expr: g for g in map(scope.read, guards) if isinstance(g, Symbolic)}
        lowered = FlatGraph(graph.inputs, builder.nodes, outputs, [*distinct.values()]).pruned()
        return lowered, [(node, stuck[node]) for node in lowered.nodes if node in stuck]

    def _outcome(self, node: Node) -> Template | Blocked:
        key = node.op, frozen(node.args, _form), frozen(dict(node.kwargs), _form)
        if key in self._templates:
            return self._templates[key]
        if key in self._blocked:
            self._revisited.add(self._blocked[key])
            return self._blocked[key]
        if len(self._trying) == MOST_DEPTH:
            raise _EndlessError
        earlier = len(self._blocked)
        call = self._blocked[key] = Blocked(node)
        self._trying.append(call)
        try:
            template = self._first_that_ends(call)
        except _EndlessError:
            self._forget_failures(earlier)
            raise
        finally:
            self._trying.pop()
        if template is None:
            return call
        if call in self._revisited:  # What failed for want of this call deserves another try.
            self._forget_failures(earlier)
        self._blocked.pop(key, None)
        if not template.single_use:
            self._templates[key] = template
        return template

    def _forget_failures(self, kept: int) -> None:
        while len(self._blocked) > kept:
            self._blocked.popitem()

    def _first_that_ends(self, call: Blocked) -> Template | None:
        """The template of the first rule that ends in supported ops. `call` notes the others."""
        op = call.node.op
        for rule in self.table._rules(op) + ([last_resort(op)] if isinstance(op, Prim) else []):
            if (opened := _opened(call.node, rule)) is None:
                continue
            try:
                lowered, blocked = self.rewrite(opened)
            except _EndlessError:
                # The rule that began the descent is that of the outermost call of a repeated op.
                ops = [outer.node.op for outer in self._trying]
                if ops.count(op) > 1 or (len(ops) > 1 and rule in built_in(op)):
                    raise
                continue
            if not blocked:
                if rule is dropped:
                    self.underivable = "the target has neither stop_gradient nor bitcast"
                defines = any(_defines_symbols(node) for node in lowered.nodes if node.effectful)
                return Template(lowered, defines)
            call.rules.append(list(dict.fromkeys(inner for _, inner in blocked)))
        return None


def _defines_symbols(node: Node) -> bool:
    numbers = (n for x in leaves(node.result) for n in getattr(x, "shape", [x]))
    return any(type(n) is Symbolic and n.depends_on_data for n in numbers)


def _opened(node: Node, rule: Decomposition) -> FlatGraph | None:
    """The graph of `rule` for a call like `node`; None if the rule declines it."""
    op, trace = node.op, Trace("refs")
    label, stand_ins = getattr(rule, "__qualname__", repr(rule)), []

    def stand_in(leaf: Any) -> Any:
        if not isinstance(leaf, Variable | np.ndarray):
            return leaf
        stand_ins.append(wrap(trace.input(leaf) if _is_operand(leaf) else leaf))
        return stand_ins[-1]

    args, kwargs = substitute((node.args, node.kwargs), stand_in)
    with trace.recording(tape=Tape()):
        try:
            if rule in built_in(op):
                result = (rule.rewrite if isinstance(rule, StockRule) else rule)(*args, **kwargs)
            else:
                result = decompose(op, rule, args, kwargs)
        except Exception as error:
            error.add_note(f"It was raised by the decomposition {label} of {op}.")
            raise
        if result is NotImplemented:
            return None
        if any(map(version_of, stand_ins)):
            raise DecompositionError(
                f"the decomposition {label} of {op} writes to an argument, which the op does not. "
                "Write to a clone() of it."
            )
        return trace.graph([] if node.result is None else substitute(result, traced_value))


def _inline(template: FlatGraph, node: Node, builder: Builder) -> list[Any]:
    """Add the nodes of `template` in place of `node`, and return the leaves of its result."""
    scope = Scope()
    scope.bind(template.inputs, list(filter(_is_operand, leaves((node.args, node.kwargs)))))
    origin = (*node.origin, node.op.name)
    for inner in template.nodes:
        scope.bind(inner.result, builder.add(scope.copy(inner, origin + inner.origin)))
    return [scope.read(x) for x in template.outputs]


class Scope:
    """What the variables and data-dependent symbols of one graph became in another."""

    def __init__(self) -> None:
        self._values: dict[Variable, Any] = {}
        self._symbols: dict[Any, Any] = {}

    def read(self, leaf: Any) -> Any:
        """What `leaf` became."""
        kind = type(leaf)
        if kind is Variable:
            return self._values.get(leaf, leaf)
        if not self._symbols or kind is not Symbolic:
            return leaf
        if self._symbols.keys().isdisjoint(leaf.expr.free_symbols):
            return leaf
        kept = {s: Symbolic(s, int, None) for s in leaf.expr.free_symbols}
        number = leaf.evaluate(kept | self._symbols)
        if isinstance(number, Symbolic) and number.example is None:
            return Symbolic(number.expr, number.kind, leaf.example)
        return number

    def copy(self, node: Node, origin: tuple[str, ...]) -> Node:
        """`node` on what its arguments became, with new variables for its results."""
        read: Callable[[Any], Any] = self.read
        if isinstance(node.op, Prim) and not self._symbols:
            args, kwargs = tuple(map(read, node.args)), node.kwargs
        else:
            args, kwargs = substitute((node.args, node.kwargs), read)
        one = type(node.result) is Variable
        result = self._fresh(node.result) if one else substitute(node.result, self._fresh)
        return Node(node.op, args, kwargs, result, node.effectful, origin)

    def _fresh(self, x: Any) -> Any:
        if type(x) is not Variable:
            return self.read(x)
        shape = tuple(map(self.read, x.shape)) if self._symbols else x.shape
        return Variable(x.owner, shape, x.dtype)

    def bind(self, old: Any, new: Any) -> None:
        """Note that the leaves of `old` became those of `new`."""
        if type(old) is Variable and type(new) is not list and old.shape is new.shape:
            self._values[old] = new
            return
        for before, after in zip(leaves(old), leaves(new), strict=False):
            numbers = [(before, after)]
            if type(before) is Variable:
                self._values[before] = after
                numbers = list(zip(before.shape, after.shape, strict=True))
            for symbol, number in numbers:
                if _is_unknown(symbol) and getattr(number, "expr", None) != symbol.expr:
                    self._symbols.setdefault(symbol.expr, number)


def _is_unknown(number: Any) -> bool:
    return type(number) is Symbolic and number.expr.is_Symbol and number.depends_on_data
