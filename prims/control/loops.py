"""The two loops, `while_loop` and `scan`, whose bodies are regions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from prims.compile.call import CallOp
from prims.control.derivatives import with_tangents
from prims.control.ops import (
    EVALUATING,
    ControlOp,
    Runner,
    as_function,
    detached_unless,
    is_batched,
    require_no_draws,
    selected,
)
from prims.control.regions import Function, traced
from prims.core import STATE, Attrs, Spec, Value, bind, innermost, spec_of
from prims.errors import TracingError
from prims.graph import Variable
from prims.ops.reductions import reduce
from prims.ops.shapes import cat, expand, full, reshape, slice_along
from prims.symbolic import match
from prims.transforms.batching import Batched, Vmap
from prims.transforms.tracing import active_trace


class _WhileLoop(ControlOp):
    """While `condition` holds of the operands, `body` gives the first of them new values."""

    def run(
        self,
        run: Runner,
        *operands: Value,
        condition: CallOp,
        body: CallOp,
        sizes: Sequence[object],
    ) -> Sequence[Value]:
        count = len(body.graph.outputs)
        carried, rest = operands[:count], [*operands[count:], *sizes]
        while run.holds(run.region(condition, [*carried, *rest])[0]):
            carried = tuple(run.region(body, [*carried, *rest]))
        return carried

    def specs(
        self, *operands: Value, condition: CallOp, body: CallOp, sizes: Sequence[object]
    ) -> list[Spec]:
        (flag,), results = (self.results_of(x, [*operands, *sizes]) for x in (condition, body))
        self.require_flag(flag)
        carried = list(map(spec_of, operands[: len(results)]))
        for new, old in zip(results, carried, strict=True):
            self.require_alike("returns", new, old)
        return carried

    def apply(self, operands: Sequence[Value], attrs: Attrs) -> Sequence[Value]:
        top, count = innermost(operands), len(attrs["body"].graph.outputs)
        if top is None and not STATE.get().vmaps:
            results: Sequence[Value] = self.execute(operands, attrs)  # type: ignore[arg-type]
            return results
        holds, step = (as_function(attrs[key], attrs["sizes"]) for key in ("condition", "body"))
        if STATE.get().vmaps:
            require_no_draws(self.name, "it cannot be batched", attrs["condition"], attrs["body"])
        if not active_trace() and not any(map(is_batched, operands)):
            self.infer(operands, attrs)
            return self.run(EVALUATING, *operands, **attrs)
        if isinstance(top, Vmap):
            self.infer(operands, attrs)
            return self._batched(top, holds, step, operands[:count], operands[count:])

        def jvp(values: Sequence[Value], tangents: Sequence[Value]) -> Sequence[Value]:
            why = "its derivative, which runs the loop again, cannot be traced"
            require_no_draws(self.name, why, attrs["condition"], attrs["body"])
            both = with_tangents(step, len(values))
            return while_loop(
                lambda x: holds([*x[:count], *values[count:]]),
                lambda x: both([*x[:count], *values[count:], *x[count:], *tangents[count:]]),
                [*values[:count], *tangents[:count]],
            )[count:]

        def backward(*_: object) -> None:
            raise TracingError(
                "while_loop: there is no backward pass through a loop that is traced or batched, "
                "since its steps are not kept. Use forward mode, or a Python loop of fixed length."
            )

        return self.differentiated(operands, attrs, jvp, backward)

    def _batched(
        self,
        outer: Vmap,
        holds: Function,
        step: Function,
        carried: Sequence[Value],
        rest: Sequence[Value],
    ) -> list[Value]:
        """It runs until every example is done, and those that are done keep their values."""
        flags = [True] * len(carried) + list(map(outer.owns, rest))

        def for_all(function: Function) -> Function:
            def batched(values: Sequence[Value]) -> list[Value]:
                with (vmap := Vmap(outer.size, "error")).running():
                    each = vmap.wrapped([*values, *map(outer.strip, rest)], flags)
                    return list(map(vmap.stacked, function(each)))

            return batched

        def step_unless_done(values: Sequence[Value]) -> list[Value]:
            (flag,) = holds(values)
            pairs = zip(step(detached_unless(flag, values)), values, strict=False)
            return [selected(flag, new, old) for new, old in pairs]

        def any_holds(values: Sequence[Value]) -> list[Value]:
            each = cat(*for_all(holds)(values), np.array([False]), dim=0)
            return [reduce(each, dims=(0,), combiner="max")]

        stacked = list(map(outer.stacked, carried))
        return [
            Batched(outer, x) for x in while_loop(any_holds, for_all(step_unless_done), stacked)
        ]


class _Scan(ControlOp):
    """`body` takes `carried` values, a row of each of the `scanned` next operands, and the rest.

    It gives the carried values anew, and a row of each of the other results.
    """

    def run(
        self,
        run: Runner,
        *operands: Value,
        body: CallOp,
        carried: int,
        scanned: int,
        sizes: Sequence[object],
    ) -> Sequence[Value]:
        specs = self.specs(*operands, body=body, carried=carried, scanned=scanned, sizes=sizes)
        state, rest = operands[:carried], [*operands[carried + scanned :], *sizes]
        sequences, rows = operands[carried : carried + scanned], []
        for i in range(sequences[0].shape[0]):
            each = [reshape(slice_along(x, 0, i, i + 1), x.shape[1:]) for x in sequences]
            results = run.region(body, [*state, *each, *rest])
            state = tuple(results[:carried])
            rows.append([expand(x, (1, *x.shape)) for x in results[carried:]])
        if not rows:
            return [*state, *(full(x.shape, 0, x.dtype) for x in specs[carried:])]
        return [*state, *(cat(*column, dim=0) for column in zip(*rows, strict=True))]

    def specs(
        self, *operands: Value, body: CallOp, carried: int, scanned: int, sizes: Sequence[object]
    ) -> list[Spec]:
        sequences = operands[carried : carried + scanned]
        if carried < 0 or not sequences or not all(x.ndim for x in sequences):
            raise RuntimeError("scan: it needs a tensor with a dim to run along.")
        if not all(match(x.shape[0], sequences[0].shape[0]) for x in sequences):
            raise RuntimeError(f"scan: the lengths {[x.shape[0] for x in sequences]} differ.")
        rows = [Variable(body.graph.inputs[0].owner, x.shape[1:], x.dtype) for x in sequences]
        inputs = [*operands[:carried], *rows, *operands[carried + scanned :], *sizes]
        results, state = self.results_of(body, inputs), list(map(spec_of, operands[:carried]))
        for new, old in zip(results[:carried], state, strict=True):
            self.require_alike("returns", new, old)
        if any(n is None for x in results for n in x.shape):
            raise RuntimeError("scan: the shape of a row may not depend on data.")
        return [
            *state,
            *(Spec((sequences[0].shape[0], *x.shape), x.dtype) for x in results[carried:]),
        ]

    def apply(self, operands: Sequence[Value], attrs: Attrs) -> Any:
        """Its length is known, so a transform, or a trace of prims, follows it step by step."""
        trace = active_trace()
        if (
            STATE.get().vmaps
            or innermost(operands) is not trace
            or (trace and trace.keep == "prims")
        ):
            return self.run(EVALUATING, *operands, **attrs)
        return bind(self, operands, attrs)


WHILE_LOOP, SCAN = _WhileLoop("while_loop"), _Scan("scan")


def while_loop(holds: Function, step: Function, carried: Sequence[Value]) -> Sequence[Value]:
    """`while holds(carried): carried = step(carried)`, with both functions traced."""
    (condition, body), closure, sizes = traced("while_loop", [holds, step], carried)
    return WHILE_LOOP(*carried, *closure, condition=condition, body=body, sizes=sizes)


def scan(step: Function, carried: Sequence[Value], scanned: Sequence[Value]) -> Sequence[Value]:
    """`step` on the carried values and on each row of `scanned` in turn, traced."""
    rows = [Spec(x.shape[1:], x.dtype) for x in scanned]
    (body,), closure, sizes = traced("scan", [step], [*carried, *rows])
    counts = {"carried": len(carried), "scanned": len(scanned)}
    return SCAN(*carried, *scanned, *closure, body=body, **counts, sizes=sizes)
