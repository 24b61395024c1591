"""The base of the control flow ops, whose attributes hold graphs. Lowering never removes them.

Where their operands have data, they are Python's `if` and `while`, which any transform follows.
Under a trace they are nodes, and a transform gets another such node, of transformed regions.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from prims import dtypes
from prims.compile.call import CallOp
from prims.control.derivatives import Derivatives
from prims.control.regions import Function
from prims.core import Array, Attrs, Interpreter, Op, Rule, Spec, Value, bind, innermost, spec_of
from prims.errors import TracingError
from prims.graph import Environment, FlatGraph, Node, Variable, leaves, substitute
from prims.ops.conversions import stop_gradient
from prims.ops.logic import where
from prims.signatures import NormalForm
from prims.symbolic import Symbolic, match
from prims.transforms import custom
from prims.transforms.batching import Batched
from prims.transforms.jvp import Jvp, is_differentiable
from prims.transforms.tape import Tape
from prims.transforms.tracing import active_trace
from prims.values import array_under, layers, quiet

CONTROL: dict[str, "ControlOp"] = {}


class Runner(NamedTuple):
    """How an interpreter of graphs follows control flow, on its own kind of values."""

    #: The results of a region, given a value for each of its inputs.
    region: Callable[[CallOp, Sequence[Any]], Sequence[Any]]
    #: The data of a condition.
    holds: Callable[[Any], object] = array_under


def _regions_of(node: Node) -> dict[str, FlatGraph]:
    """The graphs in the attributes of a node, by name."""
    if not isinstance(node.op, ControlOp):
        return {}
    return {key: x.graph for key, x in node.kwargs.items() if isinstance(x, CallOp)}


def with_regions(node: Node, change: Callable[[FlatGraph], FlatGraph]) -> Node:
    """`node`, with `change` of each graph that it holds. New constants become its operands."""
    if not (regions := _regions_of(node)):
        return node
    changed = {key: change(graph) for key, graph in regions.items()}
    parts = [(graph.outputs, [x.args for x in graph.nodes]) for graph in changed.values()]
    arrays = list({id(x): x for x in leaves(parts) if type(x) is np.ndarray and x.ndim}.values())
    attrs = {key: CallOp(node.op.name, _taking(graph, arrays)) for key, graph in changed.items()}
    effectful = node.effectful or any(map(_has_effects, changed.values()))
    return replace(
        node, args=(*node.args, *arrays), kwargs={**node.kwargs, **attrs}, effectful=effectful
    )


def _taking(graph: FlatGraph, constants: Sequence[Array]) -> FlatGraph:
    """`graph` with a further tensor input in place of each of `constants`."""
    inputs = {id(x): Variable(Interpreter(), x.shape, x.dtype) for x in constants}

    def read(parts: object) -> Any:
        return substitute(parts, lambda x: inputs.get(id(x), x))

    count = sum(isinstance(x, Variable) for x in graph.inputs)
    return (
        FlatGraph(
            [*graph.inputs[:count], *inputs.values(), *graph.inputs[count:]],
            [replace(node, args=read(node.args)) for node in graph.nodes],
            read(graph.outputs),
            graph.guards,
        )
        if constants
        else graph
    )


def _has_effects(graph: FlatGraph) -> bool:
    return bool(graph.guards) or any(node.effectful for node in graph.nodes)


def all_nodes(graph: FlatGraph) -> list[Node]:
    """The nodes of `graph`, each followed by those of its regions."""
    found = []
    for node in graph.nodes:
        found.append(node)
        for region in _regions_of(node).values():
            found += all_nodes(region)
    return found


def is_batched(value: Value) -> bool:
    """Whether `value` differs between the examples of some vmap."""
    return Batched in map(type, layers(value))


def _evaluated(region: CallOp, values: Sequence[Any]) -> Sequence[Value]:
    return region.graph.evaluate(*values)


EVALUATING = Runner(_evaluated)


def _compiled(region: CallOp, values: Sequence[Any]) -> Sequence[Value]:
    results: Sequence[Value] = quiet().run(region.run, *values)
    return results


def as_function(region: CallOp, sizes: Sequence[object]) -> Function:
    """`region` as a function of its tensors."""
    return lambda values: _evaluated(region, [*values, *sizes])


class ControlOp(Op):
    """An op with regions, which take its `sizes` after their tensors. It returns a tuple."""

    def __init__(self, name: str) -> None:
        self.name, self.function = name, self
        parameters = list(inspect.signature(self.run).parameters.values())
        self.signature = inspect.Signature(parameters[1:])
        CONTROL[name] = self

    #: `run(runner, *operands, **attrs)`: what it means, in Python's own control flow.
    run: Rule
    #: `specs(*operands, **attrs)`: the Spec of each result, or an error.
    specs: Rule

    def __call__(self, *operands: Value, **attrs: object) -> tuple[Value, ...]:
        return tuple(self.apply(operands, attrs))

    def normal_form(self, arguments: Attrs) -> NormalForm:
        """The operands, and the attributes."""
        attrs = dict(arguments)
        return attrs.pop("operands"), attrs

    def infer(self, operands: Sequence[Value], attrs: Attrs) -> Any:
        """The Spec of each result."""
        return tuple(self.specs(*operands, **attrs))

    def stage(
        self, variable: Callable[[Spec], Value], operands: Sequence[Value], attrs: Attrs
    ) -> tuple[object, bool]:
        """It is an effect if a region has one or may refuse, or if it defines a symbol."""
        trace = active_trace()
        assert trace
        known, specs = len(trace.unknowns), self.infer(operands, attrs)
        has_effects = any(_has_effects(x.graph) for x in attrs.values() if isinstance(x, CallOp))
        return tuple(map(variable, specs)), has_effects or len(trace.unknowns) > known

    def kernel_for(self, operands: Sequence[Value]) -> Rule:
        """Python's control flow around the NumPy code of its regions."""
        return lambda *operands, **attrs: tuple(self.run(Runner(_compiled), *operands, **attrs))

    def results_of(self, region: CallOp, inputs: Sequence[Any]) -> list[Spec]:
        """What `region` gives for `inputs`. A size that it makes from data is None."""
        graph, env = region.graph, Environment()
        if len(inputs) != len(graph.inputs):
            raise RuntimeError(
                f"{self}: a region takes {len(graph.inputs)} values, not {len(inputs)}."
            )
        env.define(graph.inputs, list(inputs))

        def outside(x: Value) -> Spec:
            known = env.symbols.keys()
            inner = (type(n) is Symbolic and not n.expr.free_symbols <= known for n in x.shape)
            sizes: Any = (None if i else env.read(n) for n, i in zip(x.shape, inner, strict=True))
            return Spec(tuple(sizes), x.dtype)

        for traced_as, x in zip(graph.inputs, inputs, strict=True):
            if isinstance(traced_as, Variable):
                self.require_alike("takes", outside(traced_as), spec_of(x))
        return list(map(outside, graph.outputs))

    def require_alike(self, verb: str, a: Spec, b: Spec) -> None:
        """Refuse two types that should be one."""
        pairs = zip(a.shape, b.shape, strict=False)
        if (a.dtype, a.ndim) != (b.dtype, b.ndim) or any(
            m is None or not match(m, n) for m, n in pairs
        ):
            raise RuntimeError(
                f"{self}: its function {verb} {a.dtype} of shape {a.shape}, where it must have "
                f"{b.dtype} of shape {b.shape}."
            )

    def require_flag(self, x: Spec | Value) -> None:
        """Refuse a condition that is not one bool."""
        if x.dtype != dtypes.bool_ or x.ndim:
            raise RuntimeError(f"{self}: the condition must be one bool, got {x.dtype} {x.shape}.")

    def differentiated(
        self, operands: Sequence[Value], attrs: Attrs, jvp: Rule, backward: Rule
    ) -> Sequence[Value]:
        """Apply the op, with `jvp` and `backward` as its rules if a derivative is being taken."""
        if not isinstance(innermost(operands), Tape | Jvp):
            results: Sequence[Value] = bind(self, operands, attrs)
            return results
        rules = Derivatives(self.name, lambda values: self.apply(values, attrs), jvp, backward)
        return custom.call(rules, operands).results


def detached_unless(used: Value, operands: Sequence[Value]) -> list[Value]:
    """`operands`, detached for the examples where `used` is false, so that no NaN flows back."""
    return [selected(used, x, stop_gradient(x)) if is_differentiable(x) else x for x in operands]


def selected(flag: Value, a: Value, b: Value) -> Value:
    """`a if flag else b`, for each example."""
    chosen: Value = where(flag, a, b)
    return chosen


def require_no_draws(name: str, why: str, *regions: CallOp) -> None:
    """Refuse regions that draw random numbers, and say `why`."""
    if any(node.op.traits.random for x in regions for node in all_nodes(x.graph)):
        raise TracingError(f"{name}: it draws random numbers, so {why}. Draw them outside it.")


def is_decided(flag: Value) -> bool:
    """Whether Python may branch on `flag`: it has one value, which under a trace is a constant."""
    array = array_under(flag)
    return not (array is None or is_batched(flag) or (array.flags.writeable and active_trace()))
