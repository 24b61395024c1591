"""A graph of fixed shapes as one op, so that a transform pays once for all the prims in it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from prims.compile.emitter import program
from prims.core import Attrs, Op, Value
from prims.graph import FlatGraph
from prims.values import quiet

_MOST_VARIANTS = 16


class Composite(Op):
    """What a ref comes to once its shapes are settled. Its result is the list of the outputs.

    vmap, and a tape by way of `splitting`, derive their own from it once. The rest open it.
    """

    def __init__(self, name: str, graph: FlatGraph) -> None:
        self.name, self.graph = name, graph
        self._variants: dict[Any, Any] = {}

    @functools.cached_property
    def _program(self) -> Callable[..., list[Any]]:
        return program(self.graph)

    def execute(self, operands: Sequence[Any], attrs: Attrs) -> list[Any]:
        """Run on arrays."""
        return quiet().run(self._program, *operands)

    def open(self, operands: Sequence[Value]) -> list[Any]:
        """Apply the ops inside, one by one."""
        return self.graph.evaluate(*operands)

    def variant(self, derive: Callable[..., Any], *key: Any) -> Any:
        """`derive(self, *key)`, cached."""
        if (found := self._variants.get((derive, key))) is None:
            if len(self._variants) >= _MOST_VARIANTS:
                self._variants = {}
            found = self._variants[derive, key] = derive(self, *key)
        return found
