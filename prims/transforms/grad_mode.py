"""A trace that records `no_grad` as `stop_gradient`, so that the graph has the same derivative."""

from typing import Any

from prims import dtypes
from prims.core import Value
from prims.graph import Node, Variable
from prims.ops.conversions import clone, stop_gradient
from prims.transforms.tracing import Trace, is_grad_on


class GradModeTrace(Trace):
    """It keeps refs whole, and stops the gradient of what was made with grad mode off."""

    def __init__(self, data_dependent: bool = True) -> None:
        super().__init__("refs", data_dependent)
        #: What was made with grad mode off, and its stop_gradient once that is needed.
        self.constant: dict[Variable, Variable | None] = {}
        #: What was written with grad mode off over a value that would have kept its history.
        self.unrecorded: set[Value] = set()

    def operand(self, leaf: Any) -> Any:
        """`leaf` as the graph holds it."""
        leaf = super().operand(leaf)
        if type(leaf) is not Variable or leaf not in self.constant or not is_grad_on():
            return leaf
        if leaf in self.unrecorded:
            self.underivable = "it computes with a tensor that it wrote to under no_grad"
        if self.constant[leaf] is None:
            self.constant[leaf] = stopped = self.variable(leaf)
            self.nodes.append(Node(stop_gradient, (leaf,), {}, stopped, origin=self.origin))
        return self.constant[leaf]

    def record(self, node: Node) -> None:
        """Add a node."""
        super().record(node)
        if not is_grad_on():
            self.constant |= {x: None for x in node.writes() if x.dtype in dtypes.ANY_INEXACT}

    def overwrite(self, old: Value, new: Value, name: str) -> Value:
        """What a tensor holds once it is written to."""
        value = super().overwrite(old, new, name)
        has_history = old not in self.constant or old in self.unrecorded
        if not is_grad_on() and old.dtype in dtypes.ANY_INEXACT and has_history:
            value = value if value in self.constant else self.process(clone, [value], {})
            self.unrecorded.add(value)
        return value
