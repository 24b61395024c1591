"""vmap's interpreter: it runs each op once, on operands that have the batch as their first dim."""

from collections.abc import Sequence
from typing import Any, NoReturn

from prims.compile.call import CallOp
from prims.core import (
    CALLER,
    STATE,
    Attrs,
    Interpreter,
    Op,
    Shape,
    Spec,
    Tracer,
    Value,
    bind,
    each,
    using,
)
from prims.layout import inverse_permutation, memory_order
from prims.memory import owner_of
from prims.ops.conversions import clone, stop_gradient
from prims.ops.shapes import broadcast_in_dim, expand, transpose
from prims.prim import Prim
from prims.transforms.tracing import trace_values
from prims.values import array_under
from prims.writing import overwrite


class Batched(Tracer):
    """One example's view of a `primal` that holds them all."""

    __slots__ = ()

    def __init__(self, owner: Interpreter, primal: Value) -> None:
        self.owner, self.primal = owner, primal
        self.shape, self.dtype = primal.shape[1:], primal.dtype


def refuse_entangled_write() -> NoReturn:
    """Refuse a write to memory that examples share, whose result would depend on their order."""
    raise RuntimeError(
        "vmap: cannot write in-place to an argument that aliases another one which is batched "
        "differently, since examples would overwrite each other. Pass a clone() of one."
    )


class Vmap(Interpreter):
    """Maps over `size` examples. `randomness` is 'error', 'same' or 'different'.

    The chunks of one batch share a list of `draws`, so that 'same' holds across them.
    """

    def __init__(self, size: int, randomness: str, draws: list[Value] | None = None) -> None:
        super().__init__()
        self.size, self.randomness = size, randomness
        self._draws, self._drawn = draws, 0
        #: The ids of the arrays that own memory which one example shares with another.
        self.entangled: set[int] = set()

    def stacked(self, value: Value) -> Any:
        """`value` for all examples, along a first dimension."""
        return self.strip(value) if self.owns(value) else expand(value, (self.size, *value.shape))

    def wrapped(self, values: Sequence[Value | None], flags: Sequence[bool]) -> list[Any]:
        """`values`, of which those that `flags` marks are batched along their first dim."""
        pairs = zip(values, flags, strict=True)
        return [Batched(self, x) if flag and x is not None else x for x, flag in pairs]

    def _aligned(self, value: Value, shape: Shape) -> Any:
        """A batched operand, broadcast to `shape` for each example."""
        primal = self.strip(value)
        if value.ndim == len(shape):
            return primal
        dims = (0, *range(1 + len(shape) - value.ndim, 1 + len(shape)))
        return broadcast_in_dim(primal, shape=(self.size, *shape), dims=dims)

    def process(self, op: Op, operands: Sequence[Value], attrs: Attrs) -> Any:
        """Apply `op` to the whole batch."""
        if op.traits.random:
            return self._draw(op, operands, attrs)
        if isinstance(op, CallOp) and not op.pointwise:
            whole, flags = op.derived(_batched, self.size, tuple(map(self.owns, operands)))
            return tuple(self.wrapped(bind(whole, [self.strip(x) for x in operands], attrs), flags))
        spec = op.infer(operands, attrs)  # An error then speaks of one example's shapes.
        if not isinstance(op, Prim):
            arrays = [self._aligned(x, spec.shape) if self.owns(x) else x for x in operands]
            result = bind(op, arrays, attrs)
        elif op.pointwise:
            shape = max((x.shape for x in operands), key=len)
            arrays = [
                self._aligned(x, shape) if self.owns(x) else self.stacked(x) if x.shape else x
                for x in operands
            ]
            result = bind(op, arrays, attrs)
        else:
            result = op.batch(*map(self.stacked, operands), **attrs)
        if op.pointwise and not op.layout and op is not stop_gradient:
            result = each(_batch_outermost, result)
        return None if result is None else each(lambda x: Batched(self, x), result)

    def _draw(self, op: Op, operands: Sequence[Value], attrs: Attrs) -> Any:
        name = CALLER.get() or "this op"
        if self.randomness == "error":
            raise RuntimeError(
                f"vmap: {name} is a random operation, which is ambiguous under vmap. Pass "
                "randomness='same' to share one draw or randomness='different' to draw for each "
                "example, or draw outside vmap."
            )
        with using(vmaps=tuple(outer for outer in STATE.get().vmaps if outer.level < self.level)):
            if self.randomness == "different":
                shape = (self.size, *attrs["shape"])
                rates = [self.stacked(x) for x in operands]
                return Batched(self, bind(op, rates, {**attrs, "shape": shape}))
            if any(map(self.owns, operands)):
                raise RuntimeError(
                    f"vmap: {name} cannot share one random draw between examples whose rates "
                    "differ. Pass randomness='different'."
                )
            if self._draws is None:
                return bind(op, operands, attrs)
            if self._drawn == len(self._draws):
                self._draws.append(bind(op, operands, attrs))
            self._drawn += 1
            return clone(self._draws[self._drawn - 1])

    def overwrite(self, old: Value, new: Value, name: str) -> Value:
        """Each example writes its own part."""
        if not self.owns(old):
            raise RuntimeError(
                f"vmap: {name} cannot write a batched value in-place into a tensor that is not "
                "batched. Use the out-of-place op, or make the target from a batched tensor, as "
                "with zeros_like."
            )
        if (array := array_under(old)) is not None and id(owner_of(array)) in self.entangled:
            refuse_entangled_write()
        return Batched(self, overwrite(self.strip(old), self.stacked(new), name))

    def leftover(self, tracer: Tracer) -> Value:
        """Refuse a batched tensor that is used after its vmap has ended."""
        raise RuntimeError("a batched tensor escaped from its vmap. Return it from the function.")


def _batch_outermost(new: Value) -> Value:
    """A new result, laid out so that each example lies without gaps, as it would by itself."""
    array = array_under(new)
    if array is None or array.flags.c_contiguous:
        return new
    order = memory_order(new.shape, [array.strides[-new.ndim :]])
    if order[0] == 0:
        return new
    order = (0, *filter(None, order))
    moved: Value = transpose(clone(transpose(new, order)), inverse_permutation(order))
    return moved


def _batched(op: CallOp, size: int, flags: Sequence[bool]) -> tuple[CallOp, list[bool]]:
    """`op` for a batch of the operands that `flags` marks, and which of its results are batched."""
    batched: list[bool] = []

    def run(*operands: Value) -> list[Value]:
        vmap = Vmap(size, "error")
        results = op.open(vmap.wrapped(operands, flags))
        batched.extend(map(vmap.owns, results))
        return [vmap.strip(x) for x in results]

    pairs = zip(op.graph.inputs, flags, strict=True)
    specs = [Spec((size, *x.shape), x.dtype) if flag else x for x, flag in pairs]
    return CallOp(op.name, trace_values(run, specs, "fused")), batched
