"""The op that carries a graph, so that NumPy or a transform pays once for all the prims in it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from prims.cache import Cache
from prims.compile.blocks import compile_pointwise
from prims.compile.emitter import program
from prims.compile.passes import Builder, same_value
from prims.compile.tiling import tiled
from prims.core import Array, Attrs, Op, Rule, Spec, Value, spec_of
from prims.errors import TooLargeError
from prims.graph import Environment, FlatGraph, Node
from prims.layout import broadcast_shapes
from prims.lazy import lazy
from prims.ops.conversions import clone
from prims.ops.shapes import expand
from prims.values import quiet

T = TypeVar("T")


class CallOp(Op):
    """A graph as one op: a ref's body traced to prims, a derivative of that, or a fused group.

    A `pointwise` one has a graph of 0-d variables, and broadcasts over operands of any shape. Any
    other takes the shapes of its graph's inputs. It returns a tuple, unless it is pointwise and
    has one result. `jvp` replaces the derivative of its graph. Unless it `saves_output`, its
    pullbacks read the operands and not the result.
    """

    def __init__(
        self,
        name: str,
        graph: FlatGraph,
        *,
        pointwise: bool = False,
        jvp: Rule | None = None,
        saves_output: bool = False,
    ) -> None:
        self.name, self.graph, self.pointwise = name, graph, pointwise
        self.jvp, self.saves_output = jvp, saves_output
        self._derived: Cache[Any] = Cache(16)

    def derived(self, derive: Callable[..., T], *key: Hashable) -> T:
        """`derive(self, *key)`, cached. A transform keeps its own version of the op here."""
        found: T | None = self._derived.get((derive, key))
        return self._derived.put((derive, key), derive(self, *key)) if found is None else found

    @lazy
    def inlined(self) -> FlatGraph:
        """A pointwise graph in prims alone, simplified."""
        builder, env = Builder(same_value), Environment()

        def step(node: Node, operands: tuple[Value, ...], attrs: Attrs) -> object:
            if isinstance(node.op, CallOp):
                return builder.inline(node.op.inlined, operands)[0]
            return builder.add(env.copy(node, operands, attrs))

        return replace(self.graph, outputs=env.run(self.graph, step), nodes=builder.nodes).pruned()

    @lazy
    def run(self) -> Rule:
        """The NumPy code. Call it with warnings off; it raises ValueError for unequal shapes."""
        return compile_pointwise(self.inlined) if self.pointwise else program(tiled(self.graph))

    def kernel_for(self, operands: Sequence[Value]) -> Rule:
        """The NumPy code."""
        return self.run

    def infer(self, operands: Sequence[Value], attrs: Attrs) -> Any:
        """The Spec of each result."""
        if not self.pointwise:
            return tuple(map(spec_of, self.graph.outputs))
        shape = broadcast_shapes(self.name, [x.shape for x in operands])
        specs = tuple(Spec(shape, x.dtype) for x in self.graph.outputs)
        return specs if len(specs) > 1 else specs[0]

    def execute(self, operands: Sequence[Array], attrs: Attrs) -> Any:
        """Run on arrays."""
        try:
            return quiet().run(self.run, *operands)
        except ValueError:
            self.infer(operands, attrs)
            raise
        except MemoryError as error:
            raise TooLargeError(f"{self}: the result is too large. {error}.") from None

    def open(self, operands: Sequence[Value]) -> Any:
        """Apply the ops inside, one by one. A pointwise result shares no memory with an operand."""
        if not self.pointwise:
            return tuple(self.graph.evaluate(*operands))
        shape = self.infer(operands, {}).shape
        (result,) = self.graph.evaluate(*(expand(x, shape) if x.shape else x for x in operands))
        computed = self.graph.nodes and not self.graph.nodes[-1].op.layout
        return result if computed and result.ndim == len(shape) else clone(expand(result, shape))
