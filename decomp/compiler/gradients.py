"""A call that needs gradients: a fused forward pass, and for each result a fused backward pass."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import prims
from decomp.compiler.executable import assembled
from decomp.compiler.program import Program
from decomp.compiler.tracing import FunctionTrace, in_prims
from decomp.graphs.calling import Convention, own
from decomp.graphs.graph import Graph
from prims.cache import Cache
from prims.compile.call import CallOp
from prims.core import Array, Attrs, Value, bind
from prims.errors import UntraceableError
from prims.graph import FlatGraph
from prims.lazy import lazy
from prims.memory import owner_of
from prims.transforms.history import GradNode, Saved, Tracked
from prims.transforms.partial_evaluation import passes
from prims.transforms.tape import AMBIENT, Tape
from prims.transforms.tracing import trace_values
from prims.values import as_value, quiet
from refs.core import value_of
from refs.core.tensor import wrap


class _Fused(CallOp):
    """A graph that runs as native code on arrays, and that a transform opens like any other."""

    def __init__(self, graph: FlatGraph, has_numbers: bool) -> None:
        super().__init__("jit", graph)
        self._has_numbers = has_numbers
        self._programs: Cache[Program] = Cache(4)

    @lazy
    def _lowered(self) -> FlatGraph:
        flat = trace_values(self.graph.evaluate, self.graph.inputs, "prims")
        return in_prims(Graph(flat, Convention.flat(self.name, flat, {})))

    def program(self, arrays: Sequence[Array]) -> Program:
        """The program for the strides of `arrays`."""
        key = tuple([x.strides for x in arrays])
        return self._programs.get(key) or self._programs.put(
            key, Program(self._lowered, list(arrays), [], self._has_numbers)
        )

    def execute(self, operands: Sequence[Array], attrs: Attrs) -> Any:
        return quiet().run(self.program(operands).run, *operands)


def _obstacle(traced: FunctionTrace) -> str | None:
    """Why the derivative of the graph would not be that of the function, if it would not."""
    if traced.convention.written:
        return "it writes to an argument"
    if traced.assumed.sets_requires_grad:
        return "it sets requires_grad"
    if len(traced.histories) != len(traced.assumed.histories):
        return "it closes over a read-only tensor"
    return traced.convention.underivable


class Differentiated:
    """A call on arguments like `arrays`, of which the `tracked` ones require grad.

    Raises:
        UntraceableError: if the function has to run as it is.
    """

    def __init__(
        self,
        traced: FunctionTrace,
        arrays: Sequence[Array],
        tracked: Sequence[bool],
        has_numbers: bool,
    ) -> None:
        if reason := _obstacle(traced):
            raise UntraceableError(reason)
        self._traced = traced
        inputs = [*arrays, *traced.captured]
        tracked = [*tracked, *(k in traced.histories for k in range(len(arrays), len(inputs)))]
        forward, backs = passes(traced.graph.flat, inputs, tracked, Tape)
        effects = [node for node in forward.nodes if node.effectful and node.result is not None]
        if any(node.op is not prims.random for node in effects):
            raise UntraceableError("a size, a number or an effect depends on data")
        draws = [node.result for node in effects]
        residuals = [*dict.fromkeys(x for back in backs if back for x in back.graph.inputs[1:])]
        self._count, self._draws = len(forward.outputs), len(draws)
        self._forward = _Fused(
            replace(forward, outputs=[*forward.outputs, *draws, *residuals]).pruned(), has_numbers
        )
        self._program = self._forward.program(inputs)
        pure = [node for node in forward.nodes if not node.effectful]
        #: The residuals again, from the inputs and from what the forward pass drew at random.
        self._replay = FlatGraph([*forward.inputs, *draws], pure, residuals).pruned()
        places = {x: k for k, x in enumerate(residuals)}
        #: By its position, each result's backward pass, its residuals, and the inputs it reaches.
        self._backs = {
            position: (
                _Fused(back.graph, has_numbers),
                [places[x] for x in back.graph.inputs[1:]],
                back.reached,
            )
            for position, back in enumerate(backs)
            if back
        }

    def call(self, given: Sequence[Any], arrays: list[Array]) -> Any:
        """Run on `arrays`, the data of the Tensors and arrays that were `given`."""
        traced, arrays = self._traced, [*arrays, *self._traced.captured]
        operands: list[Any] = [*map(as_value, given), *traced.captured]
        for position, node in traced.histories.items():
            operands[position] = Tracked(AMBIENT, arrays[position], node)
        outputs = quiet().run(self._program.run, *arrays)
        taken = {id(owner_of(x)) for x in arrays}
        results = [own(x, taken) if type(x) is np.ndarray else x for x in outputs[: self._count]]
        draws, residuals = (
            outputs[self._count :][: self._draws],
            outputs[self._count + self._draws :],
        )
        for position, (back, needs, reached) in self._backs.items():
            values = [*(residuals[k] for k in needs), *operands, *draws]
            node = GradNode(
                back.name,
                [operands[i].node for i in reached],
                functools.partial(self._pull, back, needs),
                [Saved(x, None).copy_on_write() for x in values],
            )
            results[position] = wrap(Tracked(AMBIENT, value_of(results[position]), node))
        return assembled(traced.convention, given, results)

    def _pull(
        self,
        back: CallOp,
        needs: Sequence[int],
        cotangent: Value,
        saved: list[Value],
        wanted: Sequence[bool],
    ) -> list[Value | None]:
        known = saved[: len(needs)]
        if (
            AMBIENT.is_recording()
        ):  # For a higher derivative, residuals need a history of their own.
            residuals = self._replay.evaluate(*saved[len(needs) :])
            known = [residuals[k] for k in needs]
        parts = bind(back, [cotangent, *known], {})
        return [part if want else None for part, want in zip(parts, wanted, strict=True)]

    def explain(self) -> str:
        """What runs, step by step. The backward passes are shown as if all were row-major."""
        lines = [self._program.explain()]
        for position, (back, *_) in self._backs.items():
            arrays = [np.empty(x.shape, x.dtype) for x in back.graph.inputs]
            lines += [f"backward from result {position}:", back.program(arrays).explain()]
        return "\n".join(lines)
