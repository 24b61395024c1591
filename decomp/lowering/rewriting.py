"""Choosing a rule for each unsupported call, and putting its nodes in the call's place."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decomp.graphs.tracing import traced_value
from decomp.lowering.blocked import Blocked, explain, reachable
from decomp.lowering.targets import Target
from decomp.names import displayed
from decomp.overriding import DecompositionError, decompose, label_of
from decomp.stock.last_resorts import dropped, last_resorts
from decomp.stock.raising import RaisingRule, raising_rules
from decomp.stock.rules import Goal, StockRule, alternatives
from decomp.table import Decomposition, Table, built_in, users_rules
from prims.cache import frozen
from prims.compile.passes import (
    Builder,
    copied_operand,
    folded,
    identity,
    same_value,
    unchanged_operand,
    without_shields,
)
from prims.control.ops import with_regions
from prims.core import Array, Attrs, Op, Value
from prims.graph import Environment, FlatGraph, Node, Variable, leaves, substitute
from prims.prim import Prim
from prims.symbolic import Symbolic
from prims.transforms.grad_mode import GradModeTrace
from prims.transforms.tape import Tape
from prims.transforms.tracing import Trace
from refs.core.access import version_of
from refs.core.ref import Ref
from refs.core.tensor import wrap

#: How deep rules may nest. Past this, a rule is taken never to end.
_MOST_DEPTH = 100


class PassedOver(NamedTuple):
    """A user's rule that did not serve a call of its op."""

    op: str
    rule: str
    reason: str
    #: Whether it deserves no warning: the rule declined, or nothing had to be lowered.
    is_harmless: bool = True

    def __str__(self) -> str:
        return f"the rule {self.rule} of {displayed(self.op)} was passed over: {self.reason}."


@dataclass(eq=False)
class Rewrite:
    """A graph, what it was lowered to, and how."""

    source: FlatGraph
    lowered: FlatGraph
    #: The nodes of `lowered` that are not supported.
    blocked: list[tuple[Node, Blocked]]
    #: For each node of `source` that a rule replaced: the template, and for each leaf of the
    #: node's operands, whether that is an input of it.
    applied: dict[Node, tuple[Template, list[bool]]]
    passed_over: list[PassedOver]
    #: For each node of control flow in `source`, the rewrites of its regions in order.
    regions: dict[Node, list[Rewrite]]

    def within(self) -> Iterator[Rewrite]:
        """This, and the rewrite of each rule and region in it, however deep."""
        found, seen = [self], {self}
        for rewrite in found:
            yield rewrite
            fresh = dict.fromkeys(x.rewrite for x, _ in rewrite.applied.values())
            fresh |= dict.fromkeys(x for inner in rewrite.regions.values() for x in inner)
            found += [x for x in fresh if x not in seen]
            seen.update(fresh)


@dataclass(eq=False)
class Template:
    """A rule, traced and lowered for calls of certain shapes, dtypes and attributes."""

    rule: Decomposition
    rewrite: Rewrite


class _TooDeepError(Exception):
    """Rules nest deeper than _MOST_DEPTH."""


def _is_operand(leaf: object) -> bool:
    """Whether a template takes `leaf` as an input. A 0-d constant is built into it, and folds."""
    return isinstance(leaf, Variable) or (type(leaf) is np.ndarray and leaf.ndim > 0)


class Lowering:
    """The search for rules. Calls that differ only in their operands' data share one outcome.

    `weights` holds by id the constants on which a supported op is not folded.
    """

    def __init__(
        self,
        target: Target,
        table: Table,
        inference: bool = False,
        weights: Mapping[int, Array] | None = None,
    ) -> None:
        self.target, self.table, self.weights = target, table, dict(weights or {})
        self.goal = Goal(inference, target.has, lambda op: bool(users_rules(table, op)))
        #: Why the lowered graph's derivative is not the original's, if it is not.
        self.underivable = "it was lowered with inference=True" if inference else None
        self._templates: dict[Hashable, Template] = {}
        #: In order, the calls that failed or are being tried. Those being tried count as blocked.
        self._blocked: dict[Hashable, Blocked] = {}
        self._trying: list[Blocked] = []
        #: The calls that a rule led back to while they were being tried.
        self._revisited: set[Blocked] = set()

    def rewrite(self, graph: FlatGraph) -> Rewrite:
        """`graph` with each call lowered that can be."""
        builder = Builder(*[same_value] * self.goal.inference, keeps=self._must_not_fold)
        env, guards = Environment(), list(graph.guards)
        stuck: dict[Node, Blocked] = {}
        applied: dict[Node, tuple[Template, list[bool]]] = {}
        passed_over: list[PassedOver] = []
        regions: dict[Node, list[Rewrite]] = {}

        def lowered_region(original: Node, region: FlatGraph) -> FlatGraph:
            regions.setdefault(original, []).append(self.rewrite(region))
            return regions[original][-1].lowered

        def step(original: Node, operands: tuple[Value, ...], attrs: Attrs) -> object:
            node = env.copy(original, operands, attrs)
            node = with_regions(node, functools.partial(lowered_region, original))
            if self.goal.inference and (operand := copied_operand(node)) is not None:
                return operand
            if self.target.supports(node):
                passed_over.extend(self._unused(node.op, "the op is supported, and so stays whole"))
                return builder.add(node)
            if isinstance(node.op, Prim) and (operand := unchanged_operand(node)) is not None:
                return operand
            # What acts on weights may hold a supported op, so it is folded only as a last resort.
            outcome = self._outcome(node) if self._must_not_fold(node) else None
            if not isinstance(outcome, Template) and (result := folded(node)) is not None:
                passed_over.extend(
                    self._unused(node.op, "the call is on constants, and was folded")
                )
                self.weights |= by_identity(leaves(result) if outcome else [])
                return result
            outcome = outcome or self._outcome(node)
            if isinstance(outcome, Blocked):
                stuck[node] = outcome
                builder.nodes.append(node)
                return node.result
            template, given = outcome.rewrite.lowered, leaves(operands)
            applied[original] = outcome, list(map(_is_operand, given))
            guards.extend(template.guards)
            inputs = list(filter(_is_operand, given))
            results = builder.inline(template, inputs, (*node.origin, node.op.name))
            return results[0] if type(node.result) is Variable else results or node.result

        outputs = env.run(graph, step)
        distinct = {g.expr: g for g in map(env.read, guards) if isinstance(g, Symbolic)}
        lowered = FlatGraph(graph.inputs, builder.nodes, outputs, [*distinct.values()]).pruned()
        blocked = [(node, stuck[node]) for node in lowered.nodes if node in stuck]
        blocked += [x for inner in regions.values() for region in inner for x in region.blocked]
        return Rewrite(graph, lowered, blocked, applied, passed_over, regions)

    def _must_not_fold(self, node: Node) -> bool:
        if not self.target.folds and any(x.ndim for x in node.writes()):
            return True
        if not self.weights or Variable in map(type, node.args):
            return False
        return any(id(x) in self.weights for x in leaves(node.args))

    def _form(self, x: Value) -> Hashable:
        if _is_operand(x):
            return x.dtype.name, frozen(x.shape)
        return id(x) if id(x) in self.weights else identity(x)

    def _unused(self, op: Op, reason: str) -> list[PassedOver]:
        return [PassedOver(op.name, label_of(x), reason) for x in users_rules(self.table, op)]

    def _outcome(self, node: Node) -> Template | Blocked:
        """A call in supported ops, or why it cannot be."""
        key = node.op, node.default_dtype, frozen(node.args, self._form), frozen(dict(node.kwargs))
        if key in self._templates:
            return self._templates[key]
        if key in self._blocked:
            self._revisited.add(self._blocked[key])
            return self._blocked[key]
        if len(self._trying) == _MOST_DEPTH:
            raise _TooDeepError
        earlier = len(self._blocked)
        call = self._blocked[key] = Blocked(node)
        self._trying.append(call)
        try:
            template = self._first_that_lowers(call)
        except _TooDeepError:
            self._forget_failures(earlier)
            raise
        finally:
            self._trying.pop()
        if template is None:
            return call
        if call in self._revisited:  # Calls that failed for want of this one may now succeed.
            self._forget_failures(earlier)
        self._blocked.pop(key, None)
        # Two copies of a graph could not share the symbols that it makes from data.
        effects = (node for node in template.rewrite.lowered.nodes if node.effectful)
        if not any(map(has_size_from_data, effects)):
            self._templates[key] = template
        return template

    def _forget_failures(self, kept: int) -> None:
        while len(self._blocked) > kept:
            self._blocked.popitem()

    def _built_in_rules(self, node: Node) -> list[Decomposition]:
        """The rules to try after the user's, in order."""
        op = node.op
        raising = raising_rules(op, self.target.ops)
        if isinstance(op, Prim):
            return [*raising, *alternatives(node, self.goal), *built_in(op), *last_resorts(op)]
        return [*alternatives(node, self.goal), *built_in(op), *raising]

    def _first_that_lowers(self, call: Blocked) -> Template | None:
        """The template of the first rule that ends in supported ops. `call` notes the others."""
        op, passed_over = call.node.op, list[PassedOver]()
        users = users_rules(self.table, op)

        def note(rule: Decomposition, reason: str, is_harmless: bool = False) -> None:
            if rule in users:
                passed_over.append(PassedOver(op.name, label_of(rule), reason, is_harmless))

        for rule in [*users, *self._built_in_rules(call.node)]:
            if (opened := _traced_rule(call.node, rule, trace := GradModeTrace())) is None:
                note(rule, "it declined the call", is_harmless=True)
                continue
            refs = (node for node in opened.nodes if isinstance(node.op, Ref))
            if isinstance(rule, RaisingRule) and not all(map(self.target.supports, refs)):
                continue
            try:
                rewrite = self.rewrite(opened)
            except _TooDeepError:
                # The rule that began the descent is that of the outermost call of a repeated op.
                ops = [outer.node.op for outer in self._trying]
                if ops.count(op) > 1 or (len(ops) > 1 and rule not in users):
                    raise
                note(rule, f"its rules nest more than {_MOST_DEPTH} deep")
                continue
            if rewrite.blocked:
                call.rules.append(list(dict.fromkeys(inner for _, inner in rewrite.blocked)))
                if rule in users:
                    note(rule, self._why_blocked(rewrite))
                continue
            if trace.assumed.histories:
                self.underivable = f"{op} closes over a tensor that requires grad"
            self.underivable = self.underivable or trace.underivable
            if rule is dropped:
                self.underivable = "the target has neither stop_gradient nor bitcast"
            if self.goal.inference:
                rewrite.lowered = without_shields(rewrite.lowered)
            rewrite.passed_over += passed_over
            return Template(rule, rewrite)
        call.passed_over = list(map(str, passed_over))
        return None

    def _why_blocked(self, rewrite: Rewrite) -> str:
        calls = reachable(call for _, call in rewrite.blocked)
        if again := next((call for call in calls if call in self._trying), None):
            return f"it leads back to the same call of {displayed(again.name)}"
        missing = explain(rewrite.blocked, self.target).missing
        return f"it needs {', '.join(map(displayed, sorted(missing)))}, which the target lacks"


def by_identity(operands: Iterable[object]) -> dict[int, Array]:
    """By id, the arrays among `operands` that have a dimension. The others are mere numbers."""
    return {id(x): x for x in operands if type(x) is np.ndarray and x.ndim}


def has_size_from_data(node: Node) -> bool:
    """Whether a result of `node` is, or has as a size, a number that depends on data."""
    numbers = (n for x in leaves(node.result) for n in getattr(x, "shape", [x]))
    return any(type(n) is Symbolic and n.depends_on_data for n in numbers)


def _traced_rule(node: Node, rule: Decomposition, trace: Trace) -> FlatGraph | None:
    """The graph of `rule` for a call like `node`; None if the rule declines it."""
    op = node.op
    label, stand_ins = label_of(rule), []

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
            elif isinstance(rule, RaisingRule):
                result = rule(*operands, **node.kwargs)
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
