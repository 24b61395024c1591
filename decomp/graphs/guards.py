"""The guards of a graph that are not about sizes: on its arguments' layouts, and on grad mode."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

import prims
from decomp.names import displayed
from prims import dtypes
from prims.core import STATE, Shape, Tracer, Value
from prims.errors import TracingError
from prims.graph import Environment, Node, Variable, leaves
from prims.symbolic import definitely, expect
from prims.transforms.history import GradNode, Tracked
from prims.transforms.tape import AMBIENT
from prims.transforms.tracing import Trace, active_trace
from prims.values import layers
from refs.core import Tensor, as_tensor
from refs.core.access import observed_offset, observed_strides


@dataclass(frozen=True)
class Guards:
    """What a call must have in common with the trace, and what the graph cannot differentiate."""

    #: By position, the strides of each input that decided what the function did.
    strides: dict[int, Shape] = field(default_factory=dict)
    #: The positions of the inputs that must start their storage.
    at_start: Collection[int] = ()
    reads_grad_mode: bool = False
    enables_grad: bool = False
    #: By an output's position, the histories of the constants that it was computed from.
    histories: dict[int, list[GradNode]] = field(default_factory=dict)

    @staticmethod
    def of(trace: Trace, strides: Sequence[Shape], outputs: Sequence[object]) -> "Guards":
        """The guards of a trace whose inputs had `strides`."""
        assumed = trace.assumed
        laid_out, placed = (_layout_sources(trace, x) for x in (assumed.strides, assumed.offsets))
        inputs = list(enumerate(map(id, trace.inputs)))
        histories = {}
        for index, x in enumerate(outputs if assumed.histories else ()):
            if isinstance(x, Variable | np.ndarray) and x.dtype in dtypes.ANY_INEXACT:
                found = _gradient_sources(trace.nodes, x) & assumed.histories.keys()
                histories[index] = [assumed.histories[key] for key in found]
        return Guards(
            {i: strides[i] for i, key in inputs if key in laid_out},
            [i for i, key in inputs if key in placed],
            assumed.reads_grad_mode,
            assumed.enables_grad,
            {index: nodes for index, nodes in histories.items() if nodes},
        )

    def broken_layout(
        self, names: Sequence[str], given: Sequence[object], sizes: Environment
    ) -> str | None:
        """How the layout of an argument differs from what the trace assumed, if it does."""
        for index, traced in self.strides.items():
            x, wanted = as_tensor(given[index]), sizes.read(traced)
            dims = zip(x.shape, strides := observed_strides(x), wanted, strict=True)
            if not all(definitely(size <= 1) or expect(m == n) for size, m, n in dims):
                return (
                    f"depends on the strides of {displayed(names[index])}, as when it writes to a "
                    f"reshape() of it. It was traced with {wanted}, but got {strides}. Pass a "
                    "tensor that lies so, or trace the function again."
                )
        for index in self.at_start:
            if not expect((offset := observed_offset(as_tensor(given[index]))) == 0):
                return (
                    f"takes the storage offset of {displayed(names[index])} for 0, but got "
                    f"{offset}. Pass a clone() of it."
                )
        return None

    def broken_mode(self, values: Sequence[object]) -> str | None:
        """How grad mode differs from what the trace assumed, if it does."""
        if trace := active_trace():
            trace.assumed.reads_grad_mode |= self.reads_grad_mode
            trace.assumed.enables_grad |= self.enables_grad
        if STATE.get().grad:
            return None
        if self.reads_grad_mode:
            return "asks whether grad mode is on, and was traced with it on. Call it so."
        tracers = (x for value in values if isinstance(value, Tracer) for x in layers(value))
        if self.enables_grad and (self.histories or Tracked in map(type, tracers)):
            return "turns grad mode on, which a graph cannot. Call it with grad mode on."
        return None

    def with_history(self, name: str, index: int, output: Tensor) -> Tensor:
        """An output, through which backward raises if it would have to reach a constant."""
        if index not in self.histories or not AMBIENT.is_recording():
            return output

        def refuse(*_: object) -> Sequence[Value]:
            raise TracingError(
                f"backward: the graph {displayed(name)} holds as a constant a tensor that requires "
                "grad, and cannot give its gradient. Pass it as an argument, or close over its "
                "detach()."
            )

        nothing = np.array(complex(-0.0, -0.0) if output.is_complex() else -0.0, output.dtype)
        return prims.add(
            output, Tracked(AMBIENT, nothing, GradNode(name, self.histories[index], refuse))
        )


def _layout_sources(trace: Trace, values: Sequence[object]) -> set[int]:
    """The ids of the values from which `values` were computed, or whose memory they took over."""
    operands = {id(x): node.args for node in (trace.nodes if values else ()) for x in node.writes()}
    found: set[int] = set()
    pending = list(values)
    while pending:
        if (key := id(pending.pop())) not in found:
            found.add(key)
            pending += [*leaves(operands.get(key, ())), *trace.assumed.overwritten.get(key, ())]
    return found


def _gradient_sources(nodes: Sequence[Node], value: object) -> set[int]:
    """The ids of the values and constants that a gradient of `value` would reach."""
    found = {id(value)}
    for node in reversed(nodes):
        results = [x.dtype for x in node.writes() if id(x) in found]
        if node.op is not prims.stop_gradient and not dtypes.ANY_INEXACT.isdisjoint(results):
            found.update(map(id, leaves(node.args)))
    return found
