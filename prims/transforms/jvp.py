"""Forward-mode differentiation: the only interpreter that reads the prims' derivative rules."""

from collections.abc import Sequence
from typing import Any

from prims import dtypes
from prims.compile.call import CallOp
from prims.core import Attrs, Interpreter, Op, Tracer, Value, bind, several
from prims.ops.shapes import expand
from prims.values import array_under
from prims.writing import overwrite


class Dual(Tracer):
    """A value beside its tangent."""

    __slots__ = ("tangent",)

    def __init__(self, owner: Interpreter, primal: Value, tangent: Value | None) -> None:
        self.owner, self.primal, self.tangent = owner, primal, tangent
        self.shape, self.dtype = primal.shape, primal.dtype


def is_differentiable(result: object) -> bool:
    """Whether an op's result is a floating or complex value."""
    return getattr(result, "dtype", None) in dtypes.ANY_INEXACT


class Jvp(Interpreter):
    """Carries a tangent beside each value that depends on its inputs."""

    def tangent(self, value: Any) -> Value | None:
        """The tangent of `value`; None stands for zero."""
        return value.tangent if self.owns(value) else None

    def pair(self, primal: Value, tangent: Value | None) -> Value:
        """`primal` with `tangent`."""
        return primal if tangent is None else Dual(self, primal, expand(tangent, primal.shape))

    def process(self, op: Op, operands: Sequence[Value], attrs: Attrs) -> Any:
        """Apply `op` and its rule. An op that carries a graph and has no rule is opened."""
        if isinstance(op, CallOp) and not op.jvp and any(map(is_differentiable, op.graph.outputs)):
            return self._opened(op, operands)
        primals = [self.strip(x) for x in operands]
        out = bind(op, primals, attrs)
        if not any(map(is_differentiable, several(out))):
            return out
        if op.jvp is None:
            raise NotImplementedError(f"{op} has a floating result but no derivative for it.")
        tangents = op.jvp([self.tangent(x) for x in operands], out, *primals, **attrs)
        return (
            tuple(map(self.pair, out, tangents)) if type(out) is tuple else self.pair(out, tangents)
        )

    def _opened(self, op: CallOp, operands: Sequence[Value]) -> Any:
        result = op.open(operands)
        arrays = [array for array in map(array_under, operands) if array is not None]
        if not op.pointwise or all(array.flags.c_contiguous for array in arrays):
            return result
        # Computed prim by prim, the result would have other strides than that of a direct call.
        return self.pair(bind(op, [self.strip(x) for x in operands], {}), self.tangent(result))

    def overwrite(self, old: Value, new: Value, name: str) -> Value:
        """The tangent is replaced along with the value."""
        return self.pair(overwrite(self.strip(old), self.strip(new), name), self.tangent(new))
