"""`cond`, `while_loop` and `scan`: the ops that hold regions, and that every back end must have.

Where their operands have data they are Python's `if` and `while`, which any transform follows.
Under a trace they are nodes, and a transform gets another such node, of transformed regions.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from prims import dtypes
from prims.compile.call import CallOp
from prims.control.derivatives import Derivatives, pulled_back, with_tangents
from prims.control.regions import Function, traced
from prims.core import STATE, Attrs, Op, Rule, Spec, Value, bind, innermost, spec_of
from prims.errors import TracingError
from prims.graph import Environment, FlatGraph, Node, Variable
from prims.ops.arithmetic import stop_gradient, where
from prims.ops.reductions import reduce
from prims.ops.shapes import cat, expand, full, reshape, slice_along
from prims.signatures import NormalForm
from prims.symbolic import Symbolic, definitely, match, same_shape
from prims.transforms import custom
from prims.transforms.batching import Batched, Vmap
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


def regions_of(node: Node) -> dict[str, FlatGraph]:
    """The graphs in the attributes of a node, by name."""
    if not isinstance(node.op, ControlOp):
        return {}
    return {key: x.graph for key, x in node.kwargs.items() if isinstance(x, CallOp)}


def with_regions(node: Node, change: Callable[[FlatGraph], FlatGraph]) -> Node:
    """`node`, with `change` of each graph that it holds."""
    if not (regions := regions_of(node)):
        return node
    changed = {key: change(graph) for key, graph in regions.items()}
    attrs = {key: CallOp(node.op.name, graph) for key, graph in changed.items()}
    effectful = node.effectful or any(map(_acts, changed.values()))
    return replace(node, kwargs={**node.kwargs, **attrs}, effectful=effectful)


def _acts(graph: FlatGraph) -> bool:
    return bool(graph.guards) or any(node.effectful for node in graph.nodes)


def all_nodes(graph: FlatGraph) -> list[Node]:
    """The nodes of `graph`, each followed by those of its regions."""
    found = []
    for node in graph.nodes:
        found.append(node)
        for region in regions_of(node).values():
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


def _as_function(region: CallOp, sizes: Sequence[object]) -> Function:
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
        acts = any(_acts(x.graph) for x in attrs.values() if isinstance(x, CallOp))
        return tuple(map(variable, specs)), acts or len(trace.unknowns) > known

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
        """The node, with derivatives for whichever Tape or Jvp sees it first."""
        if not isinstance(innermost(operands), Tape | Jvp):
            results: Sequence[Value] = bind(self, operands, attrs)
            return results
        rules = Derivatives(self.name, lambda values: self.apply(values, attrs), jvp, backward)
        return custom.call(rules, operands).results


def _shielded(used: Value, operands: Sequence[Value]) -> list[Value]:
    """`operands`, with no derivative where they are not `used`: not even 0 times NaN."""
    return [_selected(used, x, stop_gradient(x)) if is_differentiable(x) else x for x in operands]


def _selected(flag: Value, a: Value, b: Value) -> Value:
    chosen: Value = where(flag, a, b)
    return chosen


def _require_no_draws(name: str, why: str, *regions: CallOp) -> None:
    if any(node.op.traits.random for x in regions for node in all_nodes(x.graph)):
        raise TracingError(f"{name}: it draws random numbers, so {why}. Draw them outside it.")


class _Cond(ControlOp):
    """The first operand picks the region that runs on the others."""

    def run(
        self, run: Runner, *operands: Value, true: CallOp, false: CallOp, sizes: Sequence[object]
    ) -> Sequence[Value]:
        return run.region(true if run.holds(operands[0]) else false, [*operands[1:], *sizes])

    def specs(
        self, flag: Value, *operands: Value, true: CallOp, false: CallOp, sizes: Sequence[object]
    ) -> list[Spec]:
        """Where the branches' sizes differ, the result's is a new symbol."""
        self.require_flag(flag)
        first, second = (self.results_of(x, [*operands, *sizes]) for x in (true, false))
        types = [[f"{x.dtype} of {x.ndim} dims" for x in specs] for specs in (first, second)]
        if types[0] != types[1]:
            raise RuntimeError(f"cond: one branch returns {types[0]}, and the other {types[1]}.")

        def size(m: Any, n: Any) -> Any:
            if m is not None and n is not None and definitely(m == n):
                return m
            trace = active_trace()
            if not (trace and trace.data_dependent):
                raise TracingError("cond: a size depends on data, which this trace cannot follow.")
            trace.unknowns.add((new := Symbolic.unknown(int, size=True)).expr)
            return new

        pairs = zip(first, second, strict=True)
        return [Spec(tuple(map(size, a.shape, b.shape)), a.dtype) for a, b in pairs]

    def apply(self, operands: Sequence[Value], attrs: Attrs) -> Sequence[Value]:
        flag, *given = operands
        if is_decided(flag):
            return self.run(EVALUATING, *operands, **attrs)
        branches = [_as_function(attrs[key], attrs["sizes"]) for key in ("true", "false")]
        if STATE.get().vmaps or any(map(is_batched, operands)):
            return self._select(flag, branches, given)

        def jvp(values: Sequence[Value], tangents: Sequence[Value]) -> Sequence[Value]:
            self._require_repeatable(attrs)
            true, false = (with_tangents(f, len(given)) for f in branches)
            found = cond(values[0], true, false, [*values[1:], *tangents[1:]])
            return found[len(found) // 2 :]

        def backward(values: Sequence[Value], cotangents: Sequence[Value]) -> Sequence[Value]:
            self._require_repeatable(attrs)
            true, false = (pulled_back(f, len(given)) for f in branches)
            return [values[0], *cond(values[0], true, false, [*values[1:], *cotangents])]

        return self.differentiated(operands, attrs, jvp, backward)

    def _require_repeatable(self, attrs: Attrs) -> None:
        why = "its derivative, which runs the branch again, cannot be traced"
        _require_no_draws("cond", why, attrs["true"], attrs["false"])

    def _select(
        self, flag: Value, branches: Sequence[Function], operands: Sequence[Value]
    ) -> list[Value]:
        false = where(flag, False, np.array(True))
        first, second = (
            branch(_shielded(used, operands))
            for branch, used in zip(branches, (flag, false), strict=True)
        )
        for a, b in zip(first, second, strict=True):
            if a.dtype != b.dtype or not same_shape(a.shape, b.shape):
                raise RuntimeError(
                    f"cond: under vmap both branches run and must agree, but one returns {a.dtype} "
                    f"of shape {a.shape}, and the other {b.dtype} of shape {b.shape}."
                )
        return [_selected(flag, a, b) for a, b in zip(first, second, strict=True)]


class _WhileLoop(ControlOp):
    """While `condition` holds of the operands, `body` gives the first of them new values."""

    def run(
        self,
        run: Runner,
        *operands: Value,
        condition: CallOp,
        body: CallOp,
        sizes: Sequence[object],
    ) -> Sequence[Value]:
        count = len(body.graph.outputs)
        carried, rest = operands[:count], [*operands[count:], *sizes]
        while run.holds(run.region(condition, [*carried, *rest])[0]):
            carried = tuple(run.region(body, [*carried, *rest]))
        return carried

    def specs(
        self, *operands: Value, condition: CallOp, body: CallOp, sizes: Sequence[object]
    ) -> list[Spec]:
        (flag,), results = (self.results_of(x, [*operands, *sizes]) for x in (condition, body))
        self.require_flag(flag)
        carried = list(map(spec_of, operands[: len(results)]))
        for new, old in zip(results, carried, strict=True):
            self.require_alike("returns", new, old)
        return carried

    def apply(self, operands: Sequence[Value], attrs: Attrs) -> Sequence[Value]:
        top, count = innermost(operands), len(attrs["body"].graph.outputs)
        if top is None and not STATE.get().vmaps:
            results: Sequence[Value] = self.execute(operands, attrs)  # type: ignore[arg-type]
            return results
        holds, step = (_as_function(attrs[key], attrs["sizes"]) for key in ("condition", "body"))
        if STATE.get().vmaps:
            _require_no_draws(self.name, "it cannot be batched", attrs["condition"], attrs["body"])
        if not active_trace() and not any(map(is_batched, operands)):
            self.infer(operands, attrs)
            return self.run(EVALUATING, *operands, **attrs)
        if isinstance(top, Vmap):
            self.infer(operands, attrs)
            return self._batched(top, holds, step, operands[:count], operands[count:])

        def jvp(values: Sequence[Value], tangents: Sequence[Value]) -> Sequence[Value]:
            why = "its derivative, which runs the loop again, cannot be traced"
            _require_no_draws(self.name, why, attrs["condition"], attrs["body"])
            both = with_tangents(step, len(values))
            return while_loop(
                lambda x: holds([*x[:count], *values[count:]]),
                lambda x: both([*x[:count], *values[count:], *x[count:], *tangents[count:]]),
                [*values[:count], *tangents[:count]],
            )[count:]

        def backward(*_: object) -> None:
            raise TracingError(
                "while_loop: there is no backward pass through a loop that is traced or batched, "
                "since its steps are not kept. Use forward mode, or a Python loop of fixed length."
            )

        return self.differentiated(operands, attrs, jvp, backward)

    def _batched(
        self,
        outer: Vmap,
        holds: Function,
        step: Function,
        carried: Sequence[Value],
        rest: Sequence[Value],
    ) -> list[Value]:
        """It runs until every example is done, and those that are done keep their values."""
        flags = [True] * len(carried) + list(map(outer.owns, rest))

        def for_all(function: Function) -> Function:
            def batched(values: Sequence[Value]) -> list[Value]:
                with (vmap := Vmap(outer.size, "error")).running():
                    each = vmap.wrapped([*values, *map(outer.strip, rest)], flags)
                    return list(map(vmap.stacked, function(each)))

            return batched

        def step_unless_done(values: Sequence[Value]) -> list[Value]:
            (flag,) = holds(values)
            pairs = zip(step(_shielded(flag, values)), values, strict=False)
            return [_selected(flag, new, old) for new, old in pairs]

        def any_holds(values: Sequence[Value]) -> list[Value]:
            each = cat(*for_all(holds)(values), np.array([False]), dim=0)
            return [reduce(each, dims=(0,), combiner="max")]

        stacked = list(map(outer.stacked, carried))
        return [
            Batched(outer, x) for x in while_loop(any_holds, for_all(step_unless_done), stacked)
        ]


class _Scan(ControlOp):
    """`body` takes `carried` values, a row of each of the `scanned` next operands, and the rest.

    It gives the carried values anew, and a row of each of the other results.
    """

    def run(
        self,
        run: Runner,
        *operands: Value,
        body: CallOp,
        carried: int,
        scanned: int,
        sizes: Sequence[object],
    ) -> Sequence[Value]:
        specs = self.specs(*operands, body=body, carried=carried, scanned=scanned, sizes=sizes)
        state, rest = operands[:carried], [*operands[carried + scanned :], *sizes]
        sequences, rows = operands[carried : carried + scanned], []
        for i in range(sequences[0].shape[0]):
            each = [reshape(slice_along(x, 0, i, i + 1), x.shape[1:]) for x in sequences]
            results = run.region(body, [*state, *each, *rest])
            state = tuple(results[:carried])
            rows.append([expand(x, (1, *x.shape)) for x in results[carried:]])
        if not rows:
            return [*state, *(full(x.shape, 0, x.dtype) for x in specs[carried:])]
        return [*state, *(cat(*column, dim=0) for column in zip(*rows, strict=True))]

    def specs(
        self, *operands: Value, body: CallOp, carried: int, scanned: int, sizes: Sequence[object]
    ) -> list[Spec]:
        sequences = operands[carried : carried + scanned]
        if carried < 0 or not sequences or not all(x.ndim for x in sequences):
            raise RuntimeError("scan: it needs a tensor with a dim to run along.")
        if not all(match(x.shape[0], sequences[0].shape[0]) for x in sequences):
            raise RuntimeError(f"scan: the lengths {[x.shape[0] for x in sequences]} differ.")
        rows = [Variable(body.graph.inputs[0].owner, x.shape[1:], x.dtype) for x in sequences]
        inputs = [*operands[:carried], *rows, *operands[carried + scanned :], *sizes]
        results, state = self.results_of(body, inputs), list(map(spec_of, operands[:carried]))
        for new, old in zip(results[:carried], state, strict=True):
            self.require_alike("returns", new, old)
        if any(n is None for x in results for n in x.shape):
            raise RuntimeError("scan: the shape of a row may not depend on data.")
        return [
            *state,
            *(Spec((sequences[0].shape[0], *x.shape), x.dtype) for x in results[carried:]),
        ]

    def apply(self, operands: Sequence[Value], attrs: Attrs) -> Any:
        """Its length is known, so a transform, or a trace of prims, follows it step by step."""
        trace = active_trace()
        if (
            STATE.get().vmaps
            or innermost(operands) is not trace
            or (trace and trace.keep == "prims")
        ):
            return self.run(EVALUATING, *operands, **attrs)
        return bind(self, operands, attrs)


COND, WHILE_LOOP, SCAN = _Cond("cond"), _WhileLoop("while_loop"), _Scan("scan")


def is_decided(flag: Value) -> bool:
    """Whether Python may branch on `flag`. A trace follows only what can never change."""
    array = array_under(flag)
    return not (array is None or is_batched(flag) or (array.flags.writeable and active_trace()))


def cond(
    flag: Value, true: Function, false: Function, operands: Sequence[Value]
) -> Sequence[Value]:
    """`true(operands) if flag else false(operands)`, with both functions traced."""
    (first, second), closure, sizes = traced("cond", [true, false], operands)
    return COND(flag, *operands, *closure, true=first, false=second, sizes=sizes)


def while_loop(holds: Function, step: Function, carried: Sequence[Value]) -> Sequence[Value]:
    """`while holds(carried): carried = step(carried)`, with both functions traced."""
    (condition, body), closure, sizes = traced("while_loop", [holds, step], carried)
    return WHILE_LOOP(*carried, *closure, condition=condition, body=body, sizes=sizes)


def scan(step: Function, carried: Sequence[Value], scanned: Sequence[Value]) -> Sequence[Value]:
    """`step` on the carried values and on each row of `scanned` in turn, traced."""
    rows = [Spec(x.shape[1:], x.dtype) for x in scanned]
    (body,), closure, sizes = traced("scan", [step], [*carried, *rows])
    counts = {"carried": len(carried), "scanned": len(scanned)}
    return SCAN(*carried, *scanned, *closure, body=body, **counts, sizes=sizes)
