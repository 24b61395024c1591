"""The values that a graph's symbols take during one call."""

from collections.abc import Sequence
from typing import Any

from prims.graph import Environment, Literal, Variable
from prims.symbolic import Symbolic
from prims.values import scalar


class Sizes:
    """Binds symbols, checks the guards on them, and evaluates each expression once."""

    def __init__(self, guards: Sequence[Symbolic] = ()) -> None:
        self._environment = Environment(guards)
        self.symbols = self._environment.symbols
        self._known: dict[Any, Any] = {}

    def define(self, traced: Any, actual: Any) -> None:
        """Bind the new symbols among `traced` variables and numbers, and check the guards."""
        self._environment.assign(traced, actual)
        self._environment.values.clear()

    def read(self, leaf: Any) -> Any:
        """The value of a symbolic number or a Literal; anything else as it is."""
        if type(leaf) is Literal:
            return scalar(self.read(leaf.number), leaf.dtype)
        if type(leaf) is not Symbolic:
            return leaf
        key = leaf.expr, leaf.kind
        if key not in self._known:
            self._known[key] = leaf.evaluate(self.symbols)
        return self._known[key]


def is_symbolic(leaf: Any) -> bool:
    """Whether `leaf` is a number that is known only when the graph runs, or has such a size."""
    if isinstance(leaf, Variable):
        return type(leaf) is Literal or any(map(is_symbolic, leaf.shape))
    return type(leaf) is Symbolic
