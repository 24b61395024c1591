"""Tracing the branches and bodies of control flow into regions: graphs that close over nothing."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from prims.compile.call import CallOp
from prims.core import STATE, Spec, Tracer, Value, live
from prims.errors import TracingError
from prims.graph import FlatGraph, Variable, bare_symbols, leaves
from prims.symbolic import GENERIC_SIZE, Symbolic
from prims.transforms.grad_mode import GradModeTrace
from prims.transforms.tape import Tape, recorded_layers
from prims.transforms.tracing import Trace, active_trace
from prims.values import layers

Function: TypeAlias = Callable[[Sequence[Value]], Sequence[Value]]


class Regions(NamedTuple):
    """Functions as graphs. Each takes their arguments, then the `closure`, then the `sizes`."""

    graphs: list[CallOp]
    closure: list[Value]
    #: The symbols that they use and that the shapes of their tensors do not give.
    sizes: tuple[Symbolic, ...]


def impurity(name: str) -> TracingError:
    """The error for a region that writes to what it is given or closes over."""
    return TracingError(
        f"{name}: a function of control flow may not write to a tensor from outside it. "
        "Write to a clone(), and return that."
    )


class _Region(GradModeTrace):
    """A trace in which each value from outside becomes an input."""

    def __init__(self) -> None:
        outer = active_trace()
        super().__init__(outer.data_dependent if outer else True)
        self.keeps_defined_ops = bool(outer and outer.keeps_defined_ops)
        #: By id, each such value beside its input.
        self.lifted: dict[int, tuple[Value, Variable]] = {}

    def operand(self, leaf: Any) -> Any:
        if self.owns(leaf) or not isinstance(leaf, Tracer | np.ndarray):
            return super().operand(leaf)
        if type(leaf) is np.ndarray and not leaf.ndim and not leaf.flags.writeable:
            return leaf
        return self.lift(live(leaf))

    def lift(self, value: Value) -> Variable:
        """The input that stands for a value from outside."""
        return self.lifted.setdefault(id(value), (value, self.variable(value)))[1]

    def overwrite(self, old: Value, new: Value, name: str) -> Value:
        if not self.owns(old):
            raise impurity(name)
        return super().overwrite(old, new, name)


def traced(name: str, functions: Sequence[Function], specs: Sequence[Spec | Value]) -> Regions:
    """The regions of `functions`, which all take values of `specs`, for the op `name`."""
    traces, graphs = [], []
    for function in functions:
        traces.append(trace := _Region())
        with trace.recording(tape=Tape(), overrides=STATE.get().overrides):
            graphs.append(trace.graph(function(list(map(trace.input, specs)))))
    closure = {key: x for trace in traces for key, (x, _) in trace.lifted.items()}
    for trace, graph in zip(traces, graphs, strict=True):
        graph.inputs.extend(map(trace.lift, closure.values()))
        _pass_outward(name, trace, [x for x in (*specs, *closure.values()) if type(x) is not Spec])
    sizes = tuple({x.expr: x for graph in graphs for x in _unbound(graph, trace.symbols)}.values())
    closed = [CallOp(name, replace(graph, inputs=[*graph.inputs, *sizes])) for graph in graphs]
    return Regions(closed, list(closure.values()), sizes)


def _pass_outward(name: str, inner: Trace, operands: Sequence[Any]) -> None:
    """Hand the assumptions of a region's trace, and any lack of a derivative, to the outer one."""
    outer, assumed = active_trace(), inner.assumed
    if inner.underivable and any(map(recorded_layers, operands)):
        raise TracingError(f"{name}: it cannot be differentiated here, since {inner.underivable}.")
    if outer:
        outer.underivable = outer.underivable or inner.underivable
        outer.called |= inner.called
        outer.assumed.read += assumed.read
        outer.assumed.reads_grad_mode |= assumed.reads_grad_mode
        outer.assumed.enables_grad |= assumed.enables_grad
        bottoms = [layers(x)[-1] for x in operands]
        outer.assumed.strides += bottoms if assumed.strides else []
        outer.assumed.offsets += bottoms if assumed.offsets else []


def _unbound(graph: FlatGraph, known: Mapping[Hashable, Symbolic]) -> Iterator[Symbolic]:
    """The symbols of `graph` that neither the shape of an input nor a node gives a value."""
    seen = {x.expr for x in bare_symbols(graph.inputs)}

    def new_in(parts: object) -> Iterator[Symbolic]:
        numbers = (n for x in leaves(parts) for n in (x.shape if type(x) is Variable else [x]))
        for number in (n for n in numbers if type(n) is Symbolic):
            for symbol in sorted(number.expr.free_symbols - seen, key=str):
                seen.add(symbol)
                kind, example = (int, GENERIC_SIZE) if symbol.is_integer else (float, None)
                guess = number if number.expr == symbol else Symbolic(symbol, kind, example)
                yield known.get(symbol, guess)

    yield from new_in(graph.inputs)
    for node in graph.nodes:
        yield from new_in(dict(node.kwargs))
        seen.update(x.expr for x in bare_symbols(node.result) if x.depends_on_data)
        yield from new_in(node.result)
    yield from new_in(graph.guards)
