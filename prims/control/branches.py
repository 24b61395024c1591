"""`cond`: one of two regions runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from prims.compile.call import CallOp
from prims.control.derivatives import pulled_back, with_tangents
from prims.control.ops import (
    EVALUATING,
    ControlOp,
    Runner,
    as_function,
    detached_unless,
    is_batched,
    is_decided,
    require_no_draws,
    selected,
)
from prims.control.regions import Function, traced
from prims.core import STATE, Attrs, Spec, Value
from prims.errors import TracingError
from prims.ops.logic import where
from prims.symbolic import Symbolic, definitely, same_shape
from prims.transforms.tracing import active_trace


class _Cond(ControlOp):
    """The first operand picks the region that runs on the others."""

    def run(
        self, run: Runner, *operands: Value, true: CallOp, false: CallOp, sizes: Sequence[object]
    ) -> Sequence[Value]:
        return run.region(true if run.holds(operands[0]) else false, [*operands[1:], *sizes])

    def specs(
        self, flag: Value, *operands: Value, true: CallOp, false: CallOp, sizes: Sequence[object]
    ) -> list[Spec]:
        """Where the branches' sizes differ, the result's is a new symbol."""
        self.require_flag(flag)
        first, second = (self.results_of(x, [*operands, *sizes]) for x in (true, false))
        types = [[f"{x.dtype} of {x.ndim} dims" for x in specs] for specs in (first, second)]
        if types[0] != types[1]:
            raise RuntimeError(f"cond: one branch returns {types[0]}, and the other {types[1]}.")

        def size(m: Any, n: Any) -> Any:
            if m is not None and n is not None and definitely(m == n):
                return m
            trace = active_trace()
            if not (trace and trace.data_dependent):
                raise TracingError("cond: a size depends on data, which this trace cannot follow.")
            trace.unknowns.add((new := Symbolic.unknown(int, size=True)).expr)
            return new

        pairs = zip(first, second, strict=True)
        return [Spec(tuple(map(size, a.shape, b.shape)), a.dtype) for a, b in pairs]

    def apply(self, operands: Sequence[Value], attrs: Attrs) -> Sequence[Value]:
        flag, *given = operands
        if is_decided(flag):
            return self.run(EVALUATING, *operands, **attrs)
        branches = [as_function(attrs[key], attrs["sizes"]) for key in ("true", "false")]
        if STATE.get().vmaps or any(map(is_batched, operands)):
            return self._select(flag, branches, given)

        def jvp(values: Sequence[Value], tangents: Sequence[Value]) -> Sequence[Value]:
            self._require_repeatable(attrs)
            true, false = (with_tangents(f, len(given)) for f in branches)
            found = cond(values[0], true, false, [*values[1:], *tangents[1:]])
            return found[len(found) // 2 :]

        def backward(values: Sequence[Value], cotangents: Sequence[Value]) -> Sequence[Value]:
            self._require_repeatable(attrs)
            true, false = (pulled_back(f, len(given)) for f in branches)
            return [values[0], *cond(values[0], true, false, [*values[1:], *cotangents])]

        return self.differentiated(operands, attrs, jvp, backward)

    def _require_repeatable(self, attrs: Attrs) -> None:
        why = "its derivative, which runs the branch again, cannot be traced"
        require_no_draws("cond", why, attrs["true"], attrs["false"])

    def _select(
        self, flag: Value, branches: Sequence[Function], operands: Sequence[Value]
    ) -> list[Value]:
        false = where(flag, False, np.array(True))
        first, second = (
            branch(detached_unless(used, operands))
            for branch, used in zip(branches, (flag, false), strict=True)
        )
        for a, b in zip(first, second, strict=True):
            if a.dtype != b.dtype or not same_shape(a.shape, b.shape):
                raise RuntimeError(
                    f"cond: under vmap both branches run and must agree, but one returns {a.dtype} "
                    f"of shape {a.shape}, and the other {b.dtype} of shape {b.shape}."
                )
        return [selected(flag, a, b) for a, b in zip(first, second, strict=True)]


COND = _Cond("cond")


def cond(
    flag: Value, true: Function, false: Function, operands: Sequence[Value]
) -> Sequence[Value]:
    """`true(operands) if flag else false(operands)`, with both functions traced."""
    (first, second), closure, sizes = traced("cond", [true, false], operands)
    return COND(flag, *operands, *closure, true=first, false=second, sizes=sizes)
