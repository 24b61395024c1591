"""A pointwise function of 0-d variables, as one op that broadcasts over arrays of any shape."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from prims.compile.blocks import compile_pointwise
from prims.core import Array, Attrs, Op, Rule, Spec, Value
from prims.dtypes import DType
from prims.errors import TooLargeError
from prims.graph import FlatGraph
from prims.layout import broadcast_shapes
from prims.ops.arithmetic import clone
from prims.ops.shapes import expand
from prims.values import quiet


class Fused(Op):
    """What a pointwise ref comes to once its dtypes are settled, or the derivative of one.

    Every transform can keep it whole, so none runs the ref's Python body again.
    """

    pointwise = True

    def __init__(
        self, name: str, graph: FlatGraph, jvp: Rule | None = None, saves_output: bool = False
    ) -> None:
        self.name, self.graph, self.jvp, self.saves_output = name, graph, jvp, saves_output
        self.dtype: DType = graph.outputs[0].dtype
        #: The transposed derivative in each operand, filled in by the tape.
        self.pullbacks: dict[int, Any] = {}

    @functools.cached_property
    def run(self) -> Callable[..., Array]:
        """The NumPy code. Call it with warnings off; it raises ValueError for unequal shapes."""
        return compile_pointwise(self.graph)

    def infer(self, operands: Sequence[Value], attrs: Attrs) -> Spec:
        """The Spec of the result."""
        return Spec(broadcast_shapes(self.name, [x.shape for x in operands]), self.dtype)

    def execute(self, operands: Sequence[Any], attrs: Attrs) -> Array:
        """Run on arrays."""
        try:
            return quiet().run(self.run, *operands)
        except ValueError:
            self.infer(operands, attrs)
            raise
        except MemoryError as error:
            raise TooLargeError(f"{self}: the result is too large. {error}.") from None

    def open(self, operands: Sequence[Value]) -> Any:
        """Apply the ops inside, one by one. The result shares no memory with an operand."""
        shape = self.infer(operands, {}).shape
        (result,) = self.graph.evaluate(*(expand(x, shape) if x.shape else x for x in operands))
        computed = self.graph.nodes and not getattr(self.graph.nodes[-1].op, "layout", None)
        return result if computed and result.ndim == len(shape) else clone(expand(result, shape))
