"""Finding the first node of a graph at which a kernel or a rule is wrong."""

import functools
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from decomp.graphs.graph import Graph
from decomp.graphs.kernels import Kernels, require_arrays
from decomp.lowering.lower import HISTORIES
from decomp.lowering.rewriting import Rewrite, Template
from decomp.names import displayed
from decomp.oracle.calls import Call
from decomp.oracle.candidates import Candidate
from decomp.oracle.nodes import in_words, kernel_finding, rule_finding
from decomp.overriding import label_of
from decomp.stock.last_resorts import rounded_product
from decomp.stock.rules import Alternative, StockRule
from prims.compile.call import CallOp
from prims.control.ops import ControlOp, Runner
from prims.core import Attrs, Number, Value
from prims.graph import Environment, FlatGraph, Node, leaves, substitute
from prims.symbolic import Symbolic


@dataclass(frozen=True, eq=False)
class Divergence:
    """A node at which a kernel or a rule is wrong. Its `inputs` and `attributes` show it."""

    #: The name of the op.
    op: str
    #: The node's place in the graph, counted from 0. For a rule, that of the node that led to it.
    index: int
    inputs: tuple[Any, ...]
    attributes: dict[str, Any]
    #: What our kernel gives, and what the back end's or the rule gave or raised.
    expected: Any
    actual: Any
    #: The module and the ops that the node came from, outermost first.
    origin: tuple[str, ...]
    #: What is wrong, in words.
    reason: str
    #: The name of the rule, if it is not a kernel that is wrong.
    rule: str | None = None

    def __str__(self) -> str:
        chain = " > ".join(map(displayed, (*self.origin, self.op)))
        by = f", by the rule {self.rule}" if self.rule else ""
        return f"node {self.index} ({chain}){by}: {self.reason}"


@dataclass
class _Found(Exception):
    """Ends the run."""

    divergence: Divergence


def first_divergence(
    graph: Graph,
    /,
    *args: object,
    kernels: Mapping[Any, Callable[..., object]] | None = None,
    max_ulp: float | None = None,
    lowered: Graph | None = None,
    **kwargs: object,
) -> Divergence | None:
    """The first node at which a kernel or a rule is wrong for these arguments, or None.

    The rules are those by which `lower` made `lowered` from `graph`; `kernels` then run `lowered`.
    Each gets the inputs that our own ops computed, so errors do not add up from node to node. It is
    allowed the rounding error that `check` allows, or else `max_ulp`. No argument is written to.
    """
    for given in (graph, graph if lowered is None else lowered):
        if not isinstance(given, Graph):
            raise TypeError(f"first_divergence: expected a Graph, got {type(given).__name__}.")
    if kernels is None and lowered is None:
        raise TypeError(
            "first_divergence: pass kernels=, or lowered= to try the rules that made it."
        )
    theirs = None if kernels is None else Kernels(kernels, (lowered or graph).flat)
    convention = graph.convention
    require_arrays(values := convention.values(convention.flatten(args, kwargs)))
    if lowered and (found := first_wrong_rule(graph, lowered, values, max_ulp)):
        return found
    return _first_wrong_kernel(theirs, values, max_ulp) if theirs else None


def _first_wrong_kernel(
    theirs: Kernels, values: Sequence[Value], max_ulp: float | None
) -> Divergence | None:
    def run_graph(graph: FlatGraph, inputs: Sequence[Value]) -> list[Value]:
        return graph.evaluate(*inputs, step=functools.partial(step, graph))

    def step(graph: FlatGraph, node: Node, inputs: tuple[Value, ...], attributes: Attrs) -> object:
        if isinstance(node.op, ControlOp):
            runner = Runner(lambda region, given: run_graph(region.graph, given))
            return tuple(node.op.run(runner, *inputs, **attributes))
        ours = node.op.apply(inputs, attributes)
        if node.op.canonical not in theirs.by_op:
            return ours
        args, kwargs = theirs.call_of(node.op, inputs, attributes)
        call, kernel = Call(tuple(args), kwargs), Candidate(theirs.by_op[node.op.canonical])
        run = kernel.run(call)
        if finding := kernel_finding(node, call, ours, kernel, run, max_ulp):
            actual = run.error or (tuple(run.results) if run.several else run.results[0])
            place = node.op.name, graph.nodes.index(node), call.args, call.kwargs
            raise _Found(Divergence(*place, ours, actual, node.origin, in_words(finding)))
        return ours

    try:
        run_graph(theirs.graph, values)
    except _Found as found:
        return found.divergence
    return None


def first_wrong_rule(
    graph: Graph, lowered: Graph, values: Sequence[Value], max_ulp: float | None = None
) -> Divergence | None:
    """The first rule between the two graphs that changes a value, given their flat inputs."""
    rewrites: list[Rewrite] = []
    made = lowered
    while made is not graph:
        if made not in HISTORIES:
            raise ValueError(
                "first_divergence: lowered must be what lower() returned for this graph, since a "
                "copy does not know its rules. Lower the graph again."
            )
        rewrites, made = HISTORIES[made].rewrites + rewrites, HISTORIES[made].source
    # Where a guard is broken, a rule has taken the wrong branch through no fault of its own.
    Environment(lowered.flat.guards).assign(lowered.flat.inputs, list(values))
    found = (_within(rewrite, values, {}, max_ulp) for rewrite in rewrites)
    return next(filter(None, found), None)


#: One dict serves a whole run, since a template names the counts that earlier ones took from data.
Symbols: TypeAlias = dict[Hashable, Number | Symbolic]


def _environment(graph: FlatGraph, inputs: Sequence[Value], symbols: Symbols) -> Environment:
    env = Environment()
    env.symbols = symbols
    env.assign(graph.inputs, list(inputs))
    return env


def _within(
    rewrite: Rewrite, inputs: Sequence[Value], symbols: Symbols, max_ulp: float | None
) -> Divergence | None:
    """Run the graph that was rewritten, and try what took the place of each of its nodes."""
    env = _environment(rewrite.source, inputs, symbols)

    def in_region(node: Node, region: CallOp, given: Sequence[Value]) -> Sequence[Value]:
        (inner,) = (x for x in rewrite.regions[node] if x.source is region.graph)
        if found := _within(inner, given, {}, max_ulp):
            raise _Found(replace(found, origin=(*node.origin, node.op.name, *found.origin)))
        return region.graph.evaluate(*given)

    def step(node: Node, operands: tuple[Value, ...], attrs: Attrs) -> object:
        if isinstance(node.op, ControlOp):
            return tuple(
                node.op.run(Runner(functools.partial(in_region, node)), *operands, **attrs)
            )
        ours = node.op.apply(operands, attrs)
        if node in rewrite.applied:
            template, is_input = rewrite.applied[node]
            given = list(itertools.compress(leaves(operands), is_input))
            here = replace(node, args=operands, kwargs=attrs, result=ours)
            if found := _at(here, template, given, env.symbols, max_ulp):
                index = rewrite.source.nodes.index(node)
                raise _Found(replace(found, index=index, origin=(*node.origin, *found.origin)))
        return ours

    try:
        env.run(rewrite.source, step)
    except _Found as found:
        return found.divergence
    return None


def _at(
    node: Node, template: Template, inputs: Sequence[Value], symbols: Symbols, max_ulp: float | None
) -> Divergence | None:
    """If the lowered call is wrong, blame its own rule or one below that. `node` holds values."""
    rule, rewrite = template.rule, template.rewrite
    if any(inner.effectful and inner.op.traits.random for inner in rewrite.lowered.nodes):
        return None

    def outcome(graph: FlatGraph) -> object:
        try:
            results = iter(_environment(graph, inputs, symbols).run(graph))
        except (RuntimeError, IndexError) as error:
            return error
        return substitute(node.result, lambda _: next(results, None))

    if not rule_finding(node, outcome(rewrite.lowered), max_ulp):
        return None
    stated = rule.ulps or None if isinstance(rule, StockRule) else None
    actual = outcome(rewrite.source)
    finding = rule_finding(node, actual, stated if max_ulp is None else max_ulp)
    if finding and rule is not rounded_product:  # The target leaves no choice of that rounding.
        within = rule.within if isinstance(rule, Alternative) else None
        reason = in_words(finding) + (f"; the rule holds where {within}" if within else "")
        call = node.op.name, 0, node.args, dict(node.kwargs)
        return Divergence(*call, node.result, actual, (), reason, label_of(rule))
    found = _within(rewrite, inputs, symbols, max_ulp)
    return found and replace(found, origin=(node.op.name, *found.origin))
