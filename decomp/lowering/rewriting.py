"""`lower`: choosing a rule for each unsupported call, and putting its nodes in the call's place."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from decomp.graphs.graph import Graph
from decomp.graphs.tracing import traced_value
from decomp.lowering.blocked import Blocked, explain
from decomp.lowering.targets import Target
from decomp.overriding import DecompositionError, decompose
from decomp.stock.rules import StockRule, dropped, last_resort
from decomp.table import Decomposition, Table, as_table, built_in, rules_of
from prims.cache import frozen
from prims.compile.passes import Builder, folded, identity
from prims.core import Attrs, Value, using
from prims.graph import Environment, FlatGraph, Node, Variable, leaves, substitute
from prims.prim import Prim
from prims.symbolic import Symbolic
from prims.transforms.tape import Tape
from prims.transforms.tracing import Trace
from refs.core.access import version_of
from refs.core.ref import Ref
from refs.core.tensor import wrap

#: How deep rules may nest. Past this, a rule is taken never to end.
MOST_DEPTH = 100


def lower(
    graph: Graph, supported: object = "prims", table: Mapping[Any, Decomposition] | None = None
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


class _EndlessError(Exception):
    """Rules nest deeper than MOST_DEPTH."""


def _is_operand(leaf: object) -> bool:
    """Whether a template takes `leaf` as an input. A 0-d constant is built into it, and folds."""
    return isinstance(leaf, Variable) or (type(leaf) is np.ndarray and leaf.ndim > 0)


def _form(x: Value) -> Hashable:
    return (x.dtype.name, frozen(x.shape)) if _is_operand(x) else identity(x)


class Lowering:
    """The search for rules. Calls that differ only in their operands' data share one outcome."""

    def __init__(self, target: Target, table: Table) -> None:
        self.target, self.table = target, table
        #: Why the lowered graph's derivative is not the original's, if it is not.
        self.underivable: str | None = None
        self._templates: dict[Hashable, FlatGraph] = {}
        #: In order, the calls that failed or are being tried. Those being tried count as blocked.
        self._blocked: dict[Hashable, Blocked] = {}
        self._trying: list[Blocked] = []
        #: The calls that a rule led back to while they were being tried.
        self._revisited: set[Blocked] = set()

    def rewrite(self, graph: FlatGraph) -> tuple[FlatGraph, list[tuple[Node, Blocked]]]:
        """`graph` with each call lowered that can be, and the nodes of it that cannot."""
        builder, env = Builder(), Environment()
        guards = list(graph.guards)
        stuck: dict[Node, Blocked] = {}

        def step(original: Node, operands: tuple[Value, ...], attrs: Attrs) -> object:
            node = env.copy(original, operands, attrs)
            if self.target.supports(node):
                return builder.add(node)
            if (result := folded(node)) is not None:
                return result
            outcome = self._outcome(node)
            if isinstance(outcome, Blocked):
                stuck[node] = outcome
                builder.nodes.append(node)
                return node.result
            guards.extend(outcome.guards)
            inputs = list(filter(_is_operand, leaves(operands)))
            results = builder.inline(outcome, inputs, (*node.origin, node.op.name))
            return results[0] if type(node.result) is Variable else results or node.result

        outputs = env.run(graph, step)
        distinct = {g.expr: g for g in map(env.read, guards) if isinstance(g, Symbolic)}
        lowered = FlatGraph(graph.inputs, builder.nodes, outputs, [*distinct.values()]).pruned()
        return lowered, [(node, stuck[node]) for node in lowered.nodes if node in stuck]

    def _outcome(self, node: Node) -> FlatGraph | Blocked:
        """A call in supported ops, as a graph from its operands to the leaves of its result."""
        key = node.op, node.default_dtype, frozen(node.args, _form), frozen(dict(node.kwargs))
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
        # Two copies of a graph could not share the symbols that it makes from data.
        if not any(_defines_symbols(node) for node in template.nodes if node.effectful):
            self._templates[key] = template
        return template

    def _forget_failures(self, kept: int) -> None:
        while len(self._blocked) > kept:
            self._blocked.popitem()

    def _first_that_ends(self, call: Blocked) -> FlatGraph | None:
        """The template of the first rule that ends in supported ops. `call` notes the others."""
        op = call.node.op
        for rule in rules_of(self.table, op) + ([last_resort(op)] if isinstance(op, Prim) else []):
            if (opened := _opened(call.node, rule, trace := Trace("refs"))) is None:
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
                if trace.assumed.histories:
                    self.underivable = f"{op} closes over a tensor that requires grad"
                self.underivable = self.underivable or trace.underivable
                if rule is dropped:
                    self.underivable = "the target has neither stop_gradient nor bitcast"
                return lowered
            call.rules.append(list(dict.fromkeys(inner for _, inner in blocked)))
        return None


def _defines_symbols(node: Node) -> bool:
    numbers = (n for x in leaves(node.result) for n in getattr(x, "shape", [x]))
    return any(type(n) is Symbolic and n.depends_on_data for n in numbers)


def _opened(node: Node, rule: Decomposition, trace: Trace) -> FlatGraph | None:
    """The graph of `rule` for a call like `node`; None if the rule declines it."""
    op = node.op
    label, stand_ins = getattr(rule, "__qualname__", repr(rule)), []

    def stand_in(leaf: object) -> object:
        if not isinstance(leaf, Variable | np.ndarray):
            return leaf
        stand_ins.append(wrap(trace.input(leaf) if _is_operand(leaf) else leaf))
        return stand_ins[-1]

    operands = substitute(node.args, stand_in)
    arguments = op.arguments_of(operands, node.kwargs)
    with trace.recording(tape=Tape()):
        try:
            if isinstance(op, Ref) and rule is op.decomposition:
                result = op.open(arguments)
            elif isinstance(rule, StockRule) and rule.prim is op:
                result = rule.rewrite(*operands, **node.kwargs)
            else:
                result = decompose(op, rule, arguments)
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
