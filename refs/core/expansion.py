"""A ref's body, traced to prims by running it on stand-ins that hold no data.

An expansion serves three ends: it is the plan that repeated calls run, it tells a trace the shapes
and aliasing of a ref that it keeps whole, and decompositions are held against it.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import prims
from prims import dtypes
from prims.cache import Cache, frozen
from prims.compile.call import CallOp
from prims.core import STATE, Op, Spec, Value, bind
from prims.errors import TracingError
from prims.generator import Generator
from prims.graph import leaves, substitute
from prims.layout import Layout, dense_strides, memory_order
from prims.signatures import Arguments
from prims.symbolic import Symbolic, expect
from prims.transforms.tape import Tape, recorded_layers
from prims.transforms.tracing import Trace
from prims.values import array_under
from refs.core.aliasing import View, ViewStep, unrolled
from refs.core.orders import reordered
from refs.core.results import shares_memory
from refs.core.tensor import Tensor, wrap, wrap_new


class NeedsRealTensorsError(TracingError):
    """A body cannot run on stand-ins, because it reads memory around its operand."""


@dataclass(frozen=True, slots=True)
class Returned:
    """One tensor among the results of a call."""

    spec: Spec
    layout: Layout
    #: Which tensor argument it aliases, and by which steps; with none, it is that argument.
    argument: int | None = None
    steps: Sequence[ViewStep] = ()
    creation_meta: str | None = None
    #: The argument whose strides decided whether it is a view of that or a copy.
    chosen_from: int | None = None

    def in_order(self, new: Tensor) -> Tensor:
        """A new result in the order that the trace declared for it, which no prim brings about."""
        if new._layout().strides == self.layout.strides:
            return new
        return reordered(new, memory_order(self.spec.shape, [self.layout.strides]))

    def attach(self, value: Value, tensors: Sequence[Tensor]) -> Tensor:
        """The Tensor for `value`, aliasing the real arguments as this output does the stand-ins."""
        if self.argument is None:
            return wrap_new(value)
        parent = tensors[self.argument]
        if not self.steps:
            return parent
        start = parent._layout().offset
        offset = self.layout.offset + start * parent.dtype.itemsize // value.dtype.itemsize
        return parent._view(
            value, self.steps, Layout(self.layout.strides, offset), self.creation_meta
        )


class Expansion(NamedTuple):
    """The prims of a call as one op, and its result with a Returned in place of each tensor."""

    op: CallOp
    result: object
    #: The symbols that the call defines from its data.
    unknowns: set[Hashable]
    #: Whether it writes to an argument.
    mutates: bool
    #: Whether its values depend on how its operands lie in memory, which a node cannot see.
    reads_layout: bool

    @property
    def is_transformable(self) -> bool:
        """Whether grad and vmap may take it whole: it has one new result and no random draw."""
        graph = self.op.graph
        # A body that reads no data of an argument, as new_zeros, may still be batched like it.
        reads_all = {x for node in graph.nodes for x in node.reads()}.issuperset(graph.inputs)
        draws = any(node.op.traits.random for node in graph.nodes)
        is_new = type(self.result) is Returned and self.result.argument is None
        return is_new and reads_all and not draws

    def run(self, tensors: Sequence[Tensor], values: Sequence[Value], row_major: bool) -> Any:
        """The result for real arguments. New tensors own their memory, `row_major` if asked."""
        pending = iter(bind(self.op, values, {}))

        def attach(leaf: object) -> object:
            if type(leaf) is not Returned:
                return leaf
            value = next(pending)
            if leaf.argument is None and (array := array_under(value)) is not None:
                flags = array.flags
                unusable = not flags.writeable or shares_memory(array, tensors)
                if row_major and (unusable or not flags.c_contiguous):
                    value = prims.clone(value)
                elif unusable:
                    value = np.array(array, order="K")
                if not row_major and array.ndim > 1 and array.size:
                    return leaf.in_order(wrap(value))
            return leaf.attach(value, tensors)

        result = self.result
        return attach(result) if type(result) is Returned else substitute(result, attach)

    def stage(self, variable: Callable[[Spec], Value]) -> tuple[object, bool]:
        """The call as one node of the running trace, for `Op.stage`."""
        renamed: dict[Hashable, Symbolic] = {}

        def outer(number: Any, size: bool = True) -> Any:
            """A number that depends on the call's data is a new symbol outside it."""
            if not isinstance(number, Symbolic) or not number.expr.free_symbols & self.unknowns:
                return number
            return renamed.setdefault(number.expr, Symbolic.unknown(number.kind, size))

        def result(leaf: object) -> object:
            if not isinstance(leaf, Returned):
                return outer(leaf, size=False)
            return variable(Spec(tuple(map(outer, leaf.spec.shape)), leaf.spec.dtype))

        for guard in self.op.graph.guards:
            if not guard.expr.free_symbols & self.unknowns:
                expect(guard)
        return substitute(self.result, result), any(n.effectful for n in self.op.graph.nodes)

    def attached(self, staged: object, tensors: Sequence[Tensor]) -> Any:
        """What `stage` gave, as Tensors that alias the arguments and lie as the call's would."""
        values = iter(leaves(staged))

        def attach(leaf: object) -> object:
            value = next(values)
            if not isinstance(leaf, Returned):
                return value
            tensor = leaf.attach(value, tensors)
            if leaf.argument is None:
                tensor._strides = leaf.layout.strides
                if self.unknowns:  # Each call has symbols of its own for what depends on data.
                    order = memory_order(leaf.spec.shape, [leaf.layout.strides])
                    tensor._strides = dense_strides(tensor.shape, order)
            return (
                tensor
                if leaf.chosen_from is None
                else tensor._chosen_from(tensors[leaf.chosen_from])
            )

        return substitute(self.result, attach)


def expand(
    name: str,
    body: Callable[[Arguments], object],
    arguments: Arguments,
    data_dependent: bool = True,
    most_nodes: float = math.inf,
) -> Expansion:
    """Run `body` on stand-ins for the tensors among `arguments`."""
    trace = Trace("fused", data_dependent)
    trace.most_nodes = min(trace.most_nodes, most_nodes)
    stand_ins: list[Tensor] = []
    values: list[Value] = []

    def stand_in(leaf: object) -> object:
        if not isinstance(leaf, Tensor):
            return leaf
        tensor = wrap(trace.input(leaf._value))
        tensor._strides, tensor._stands_in = leaf._layout().strides, True
        stand_ins.append(tensor)
        return tensor

    def describe(leaf: object) -> object:
        if not isinstance(leaf, Tensor):
            return leaf
        values.append(leaf._current())
        spec, view = Spec(leaf.shape, leaf.dtype), leaf._source
        argument = positions.get(id(leaf._root()))
        branch = leaf._own_branch()
        origins = [i for i, x in enumerate(stand_ins) if branch and x._branch in branch.tree]
        chosen = origins[0] if branch and branch.choice and origins else None
        if argument is not None and isinstance(view, View):
            steps = unrolled(view.step)
            return Returned(spec, view.layout, argument, steps, view.creation_meta, chosen)
        return Returned(spec, leaf._layout(), argument, chosen_from=chosen)

    arguments = substitute(arguments, stand_in)
    positions = {id(tensor): index for index, tensor in enumerate(stand_ins)}
    with trace.recording(tape=Tape()):
        result = substitute(body(arguments), describe)
        graph = trace.graph(values)
    mutates = any(tensor._storage().version or tensor._rebound for tensor in stand_ins)
    reads_layout = bool(trace.assumed.strides or trace.assumed.offsets)
    return Expansion(CallOp(name, graph), result, trace.unknowns, mutates, reads_layout)


class Slot:
    """What is known of the calls that share one key."""

    #: How many of them the body has accepted.
    calls = 0
    expansion: Expansion | None = None
    #: An expansion that may stand for the body.
    plan: Expansion | None = None


_SLOTS: Cache[Slot] = Cache(2048)


def slot_for(op: Op, arguments: Arguments, context: Hashable = None) -> tuple[Slot, list[Tensor]]:
    """The cache slot of a call, and its tensors. `context` is what else the body reads."""
    tensors: list[Tensor] = []

    def other(x: object) -> Hashable:
        if not isinstance(x, Tensor):
            # Anything else, such as a function, may behave differently next time: it never matches.
            return x if isinstance(x, Generator) else object()
        tensors.append(x)
        value = x._current()
        if type(value) is np.ndarray:
            return value.shape, value.dtype, x._layout().strides
        # A body may refuse a gradient, so a call that records one counts apart.
        return frozen((value.shape, x._layout().strides)), value.dtype, bool(recorded_layers(value))

    each = [
        other(x) if type(x) is Tensor else x if x is None else frozen(x, other)
        for x in arguments.values()
    ]
    key = op, context, dtypes.get_default_dtype(), not STATE.get().vmaps, *each
    return _SLOTS.recall(key) or _SLOTS.put(key, Slot()), tensors
