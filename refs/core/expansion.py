"""What a call of a ref comes to, found by running its body on stand-ins that hold no data.

One cached expansion serves three ends: it is the plan that direct calls replay, it tells a trace
the shapes and aliasing of a ref that it keeps whole, and decompositions are held against it.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from prims import dtypes
from prims.compile.composite import Composite
from prims.compile.emitter import program
from prims.core import Array, Attrs, Spec, Value
from prims.errors import TracingError
from prims.generator import Generator
from prims.graph import FlatGraph, leaves, substitute
from prims.layout import Layout
from prims.memory import owner_of
from prims.ops.effects import random
from prims.symbolic import Symbolic
from prims.transforms.tape import Tape
from prims.transforms.tracing import Trace
from prims.values import quiet
from refs.core.aliasing import View, ViewStep, unrolled
from refs.core.tensor import Tensor, wrap

Body = Callable[[Sequence[Any], Attrs], Any]


class NeedsRealTensorsError(TracingError):
    """A body cannot run on stand-ins, because it reads memory around its operand."""


@dataclass(frozen=True, slots=True)
class Output:
    """One tensor among the results of a call."""

    spec: Spec
    layout: Layout
    #: Which tensor argument it aliases, and by which steps; with none, it is that argument.
    argument: int | None = None
    steps: Sequence[ViewStep] = ()
    creation_meta: str | None = None

    def attach(self, value: Value, tensors: Sequence[Tensor]) -> Tensor:
        """The Tensor for `value`, aliasing the real arguments as this output does the stand-ins."""
        if self.argument is None:
            return wrap(value)
        parent = tensors[self.argument]
        if not self.steps:
            return parent
        start = parent._layout().offset
        offset = self.layout.offset + start * parent.dtype.itemsize // value.dtype.itemsize
        return parent._view(
            value, self.steps, Layout(self.layout.strides, offset), self.creation_meta
        )


class Expansion(NamedTuple):
    """The graph of a call, and what it returns, with an Output in place of each tensor."""

    graph: FlatGraph
    result: Any
    #: The symbols that the call defines from its data.
    unknowns: set[Any]
    #: Whether it writes to an argument.
    mutates: bool


def expand(
    body: Body, args: Sequence[Any], kwargs: Attrs, data_dependent: bool = True
) -> Expansion:
    """Run `body` on stand-ins for the tensors among its arguments."""
    trace = Trace("fused", data_dependent)
    stand_ins: list[Tensor] = []

    def stand_in(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        tensor = wrap(trace.input(leaf._value))
        tensor._strides, tensor._stands_in = leaf._layout().strides, True
        stand_ins.append(tensor)
        return tensor

    def describe(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        values.append(leaf._current())
        spec, view = Spec(leaf.shape, leaf.dtype), leaf._source
        argument = positions.get(id(leaf._root()))
        if argument is not None and isinstance(view, View):
            return Output(spec, view.layout, argument, unrolled(view.step), view.creation_meta)
        return Output(spec, leaf._layout(), argument)

    values: list[Value] = []
    args, kwargs = substitute((args, kwargs), stand_in)
    positions = {id(tensor): index for index, tensor in enumerate(stand_ins)}
    with trace.recording(tape=Tape()):
        result = substitute(body(args, kwargs), describe)
        graph = trace.graph(values)
    mutates = any(tensor._storage().version or tensor._rebound for tensor in stand_ins)
    return Expansion(graph, result, trace.unknowns, mutates)


_STATIC = (int, str, type(None), np.dtype, type, enum.Enum, Generator, type(...))


def _frozen(argument: Any, tensors: list[Any]) -> Any:
    """A key that tells apart all arguments that a body could. `1`, `1.0` and `True` differ."""
    kind = type(argument)
    if kind is int or argument is None:
        return argument
    if isinstance(argument, Tensor):
        tensors.append(argument)
        return argument.shape, argument.dtype, argument._layout().strides
    if isinstance(argument, tuple | list):
        return kind, *[_frozen(item, tensors) for item in argument]
    if kind is slice:
        return kind, _frozen((argument.start, argument.stop, argument.step), tensors)
    if kind is Symbolic:
        return kind, argument.expr, argument.example
    if isinstance(argument, float | complex):
        return kind, repr(argument)  # -0.0 differs from 0.0, and NaN equals itself.
    # Anything else, such as a function, may behave differently next time: it never matches.
    return kind, (argument if isinstance(argument, _STATIC) else object())


class Slot:
    """What is known of the calls that share one key."""

    calls = 0
    expansion: Expansion | None = None
    plan: Callable[..., list[Array]] | None = None
    #: The plan for calls under a transform.
    composite: Composite | None = None


@functools.lru_cache(2048)
def slot_at(*key: Any) -> Slot:
    """The slot for `key`, new unless it was asked for lately."""
    return Slot()


def slot_for(op: object, args: Sequence[Any], kwargs: Attrs) -> tuple[Slot, list[Tensor]]:
    """The cache slot of a call, and the tensors among its arguments."""
    tensors: list[Tensor] = []
    key = [_frozen(argument, tensors) for argument in args]
    key += [(name, _frozen(argument, tensors)) for name, argument in kwargs.items()]
    return slot_at(op, dtypes.DEFAULT[0], *key), tensors


def record(trace: Trace, op: Any, args: Sequence[Any], kwargs: Attrs, expansion: Expansion) -> Any:
    """Add a call of `op` to `trace` as one node, and return its results."""
    tensors = [x for x in leaves((args, kwargs)) if isinstance(x, Tensor)]
    renamed: dict[Any, Symbolic] = {}

    def outer(number: Any, size: bool = True) -> Any:
        """A number that depends on the call's data is a new symbol outside it."""
        if not isinstance(number, Symbolic) or not number.expr.free_symbols & expansion.unknowns:
            return number
        if number.expr not in renamed:
            renamed[number.expr] = Symbolic.unknown(number.kind, size)
            trace.unknowns.add(renamed[number.expr].expr)
        return renamed[number.expr]

    def variable(leaf: Any) -> Any:
        if not isinstance(leaf, Output):
            return outer(leaf, size=False)
        return trace.variable(Spec(tuple(map(outer, leaf.spec.shape)), leaf.spec.dtype))

    def attach(leaf: Any) -> Any:
        value = next(variables)
        if not isinstance(leaf, Output):
            return value
        tensor = leaf.attach(value, tensors)
        if leaf.argument is None and not renamed:
            tensor._strides = leaf.layout.strides
        return tensor

    for guard in expansion.graph.guards:
        if not guard.expr.free_symbols & expansion.unknowns:
            trace.assume(guard)
    result = substitute(expansion.result, variable)
    effectful = any(node.effectful for node in expansion.graph.nodes)
    trace.record(op, unboxed(args), unboxed(kwargs), result, effectful)
    variables = iter(leaves(result))
    return substitute(expansion.result, attach)


def unboxed(arguments: Any) -> Any:
    """`arguments` with each Tensor's value in its place."""
    return substitute(arguments, lambda x: x._current() if isinstance(x, Tensor) else x)


def make_plan(slot: Slot, body: Body, args: Sequence[Any], kwargs: Attrs) -> None:
    """Give `slot` a plan, unless the call depends on data, writes to an argument or fails."""
    try:
        expansion = expand(body, args, kwargs, data_dependent=False)
    except Exception:  # Running the body itself raises what the caller should see.
        return
    if not expansion.mutates:
        slot.expansion, slot.plan = expansion, program(expansion.graph)


def make_composite(slot: Slot, name: str, body: Body, args: Sequence[Any], kwargs: Attrs) -> None:
    """Give `slot` a composite, if the call has a plan, one new result and no random draw."""
    make_plan(slot, body, args, kwargs)
    if slot.plan and slot.expansion:
        graph, result, *_ = slot.expansion
        draws = any(node.op is random for node in graph.nodes)
        # A body that reads no data of an argument, as new_zeros, may still be batched like it.
        reads_all = {x for node in graph.nodes for x in node.reads()}.issuperset(graph.inputs)
        if type(result) is Output and result.argument is None and reads_all and not draws:
            slot.composite = Composite(name, graph)


def replay(slot: Slot, tensors: Sequence[Tensor], arrays: Sequence[Any], row_major: bool) -> Any:
    """Run the plan of `slot`. New results own their memory, and are `row_major` if asked."""
    assert slot.plan and slot.expansion
    pending = iter(quiet().run(slot.plan, *arrays))

    def attach(leaf: Any) -> Any:
        if type(leaf) is not Output:
            return leaf
        array = next(pending)
        if leaf.argument is None:
            shared = array.base is not None and any(owner_of(array) is owner_of(x) for x in arrays)
            flags = array.flags
            if shared or not flags.writeable or (row_major and not flags.c_contiguous):
                array = np.array(array, order="C" if row_major else "K")
        return leaf.attach(array, tensors)

    result = slot.expansion.result
    return attach(result) if type(result) is Output else substitute(result, attach)
