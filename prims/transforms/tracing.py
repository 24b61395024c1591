"""The interpreter that records ops as a graph, and runs none of them."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast
from typing import Literal as OneOf

import numpy as np

from prims.compile.call import CallOp
from prims.core import STATE, Attrs, Interpreter, Op, Scope, Spec, Tracer, Value
from prims.dtypes import get_default_dtype
from prims.errors import TracingError
from prims.graph import FlatGraph, Node, Variable, leaves, substitute
from prims.ops.conversions import clone
from prims.symbolic import Symbolic
from prims.transforms.assumptions import Assumptions
from prims.transforms.history import Tracked

#: The largest ops that become nodes; larger ones are opened.
Keep = OneOf["refs", "fused", "prims"]


class Trace(Interpreter):
    """Records every op that runs while it is the state's trace."""

    def __init__(self, keep: Keep, data_dependent: bool = True) -> None:
        super().__init__()
        self.keep, self.data_dependent = keep, data_dependent
        self.inputs: list[Variable] = []
        self.nodes: list[Node] = []
        self.guards: dict[Any, Symbolic] = {}
        #: The symbols that nodes define, whose values depend on data.
        self.unknowns: set[Any] = set()
        #: Every ref and prim that was called, opened or not.
        self.called: set[Op] = set()
        #: Why differentiating the graph would not give the function's derivative, if it would not.
        self.underivable: str | None = None
        #: Whether an op from `define_op` may be one node, which hides what its body closes over.
        self.keeps_defined_ops = True
        self.assumed = Assumptions()
        #: What the nodes that are being recorded come from.
        self.origin: tuple[str, ...] = ()
        outer = active_trace()
        #: The symbols that the inputs of the outermost trace give values.
        self.symbols: dict[Hashable, Symbolic] = outer.symbols if outer else {}
        #: A limit, as on a graph that comes from a file. The traces inside this one inherit it.
        self.most_nodes: float = outer.most_nodes if outer else math.inf

    def recording(self, **changes: Any) -> Scope:
        """The block in which this trace records, with the modes of a new thread by default."""
        fresh = {"vmaps": (), "grad": True, "grad_level": 0, "inference": False, "overrides": {}}
        return self.running(trace=self, **(fresh | changes))

    def variable(self, spec: Spec | Value) -> Variable:
        """A new variable."""
        return Variable(self, spec.shape, spec.dtype)

    def input(self, spec: Spec | Value) -> Variable:
        """A new variable that is the graph's next input."""
        self.inputs.append(self.variable(spec))
        return self.inputs[-1]

    def assume(self, condition: Symbolic) -> None:
        """Make `condition` a guard of the graph."""
        self.guards.setdefault(condition.expr, condition)

    def operand(self, leaf: Any) -> Any:
        """`leaf` as a graph holds it. An array that could change is copied as it is now."""
        if type(leaf) is Tracked and leaf.owner.level == 0:
            constant = self.operand(self.assumed.data_of(leaf))
            if is_grad_on():
                self.assumed.histories[id(constant)] = leaf.node
            return constant
        return self.assumed.constant_for(leaf) if type(leaf) is np.ndarray else leaf

    def record(self, node: Node) -> None:
        """Add a node, whose operands are still as the op was given them."""
        if len(self.nodes) >= self.most_nodes:
            raise TracingError(f"it comes to more than the limit of {self.most_nodes} nodes.")
        node.args = substitute(node.args, self.operand)
        self.nodes.append(node)

    def process(self, op: Op, operands: Sequence[Value], attrs: Attrs) -> Any:
        """Record `op`, and return variables for its result."""
        if isinstance(op, CallOp) and not (op.pointwise and self.keep == "fused"):
            return op.open(operands)
        if op.data_dependent and not self.data_dependent:
            raise TracingError(f"{op} depends on data, which this trace cannot follow.")
        self.called.add(op)
        result, effectful = op.stage(self.variable, operands, attrs)
        if op.data_dependent:
            numbers = (n for x in leaves(result) for n in getattr(x, "shape", [x]))
            self.unknowns.update(n.expr for n in numbers if isinstance(n, Symbolic))
        default = get_default_dtype() if op.has_body else None
        self.record(Node(op, tuple(operands), attrs, result, effectful, self.origin, default))
        return result

    def overwrite(self, old: Value, new: Value, name: str) -> Value:
        """A variable is never changed: the tensor that held it holds the new one."""
        if not self.owns(old):
            raise TracingError(
                f"{name}: a traced function cannot write to a tensor from outside it. "
                "Pass that tensor as an argument."
            )
        held: Value = new if self.owns(new) else self.process(clone, [new], {})
        self.assumed.overwritten.setdefault(id(held), []).append(old)
        return held

    def leftover(self, tracer: Tracer) -> Value:
        """A variable means nothing outside its graph."""
        raise TracingError(
            "a tensor escaped from the traced function that made it, and has no data. Return it."
        )

    def graph(self, outputs: Any) -> FlatGraph:
        """What was recorded, as far as `outputs` or an effect needs it."""
        returned = [self.operand(x) for x in leaves(outputs)]
        return FlatGraph(self.inputs, self.nodes, returned, list(self.guards.values())).pruned()


def trace_values(
    function: Callable[..., Any], specs: Sequence[Spec | Value], keep: Keep
) -> FlatGraph:
    """The graph of a function from values to values."""
    trace = Trace(keep)
    with trace.recording():
        return trace.graph(function(*map(trace.input, specs)))


def active_trace() -> Trace | None:
    """The innermost trace that is recording."""
    return cast("Trace | None", STATE.get().trace)


def is_grad_on() -> bool:
    """Whether a tape around the traced function would record now."""
    state = STATE.get()
    return state.grad and not state.grad_level and not state.inference
