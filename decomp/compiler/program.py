"""A traced function as kernels and NumPy calls, for one choice of shapes, strides and numbers."""

import collections
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from decomp.compiler.launch import Launch
from decomp.compiler.placement import placements
from decomp.graphs.calling import Input, Output, own
from decomp.graphs.graph import Graph, trace
from decomp.lowering.lower import lower
from decomp.lowering.targets import TARGETS
from decomp.stock.products import HALVES
from prims import dtypes, matmul
from prims.compile.emitter import program
from prims.compile.fusion import Group, Unfused, fuse, nodes_of, schedule
from prims.compile.passes import copied_operand, simplified
from prims.core import STATE, Array, using
from prims.errors import UntraceableError
from prims.graph import FlatGraph, Node, Variable, is_symbolic, leaves, substitute
from prims.memory import owner_of, storage_of
from prims.transforms.tracing import Trace, active_trace
from prims.values import quiet
from refs.core import value_of
from refs.core.arguments import as_tensor
from refs.core.tensor import wrap_new

#: Our kernels widen half precision faster than NumPy's product would.
_SUPPORTED = dict.fromkeys(TARGETS["prims"]) | {matmul.name: dtypes.ALL - HALVES}


def _traced(function: Callable[..., Any], arrays: Sequence[Array]) -> tuple[Graph, Trace]:
    """The graph, and the trace that recorded it.

    The arrays that it closes over become its last inputs, so that a call sees what they then hold.
    """
    grad, recordings = STATE.get().grad, []

    def call(*tensors: Any) -> Any:
        recording = active_trace()
        assert recording
        recording.keeps_defined_ops = False
        recordings.append(recording)
        with using(grad=grad):
            return function(*tensors)

    graph = trace(call, *arrays)
    (recording,) = recordings
    if recording.assumed.changes_captured():
        raise UntraceableError("the function changes an array after it has used it")
    inputs = {id(copy): recording.variable(copy) for _, copy in recording.assumed.captured.values()}

    def read(argument: Any) -> Any:
        return substitute(argument, lambda x: inputs.get(id(x), x))

    flat = FlatGraph(
        [*graph.flat.inputs, *inputs.values()],
        [replace(node, args=read(node.args)) for node in graph.flat.nodes],
        read(graph.flat.outputs),
        graph.flat.guards,
    )
    return Graph(flat, graph.convention), recording


class Executable:
    """`function`, which takes a Tensor for each of `arrays`, compiled for arrays like those."""

    def __init__(
        self, function: Callable[..., Any], arrays: Sequence[Array], has_numbers: bool
    ) -> None:
        graph, recording = _traced(function, arrays)
        assumed = recording.assumed
        self.captured = [array for array, _ in assumed.captured.values()]
        self._read = assumed.read
        #: Whether it uses a tensor from outside that requires grad, and if it turns grad mode on.
        self.uses_history, self.enables_grad = bool(assumed.histories), assumed.enables_grad
        self.reads_grad_mode = assumed.reads_grad_mode
        #: The places of the arrays that must start their storage.
        self.at_start = graph.convention.guards.at_start
        records = map(storage_of, [*self.captured, *(array for array, _ in self._read)])
        #: The memory that it closes over, and how often its tensors had been rebound.
        self.closure = [(record, record.rebinds) for record in records]
        self._convention = graph.convention
        #: The places of the arrays that it writes to.
        self.written = graph.convention.written
        flat = simplified(lower(graph, _SUPPORTED).flat, copied_operand)
        self._fresh: set[int] = set()
        self._in_place: set[int] = set()
        if any(is_symbolic(x) for node in flat.nodes for x in leaves(node.result)):
            self.order: list[Group | Unfused] = [
                Unfused(n, "a size or a number depends on data") for n in flat.nodes
            ]
            self._run = program(fuse(flat))
        else:
            self.order = schedule(flat, placements(flat))
            self._run = program(replace(flat, nodes=self._launches(flat, has_numbers)))
        tensors = {i for i, x in enumerate(flat.outputs) if isinstance(x, Variable | np.ndarray)}
        #: The outputs that may show the memory of an argument, a constant or another output.
        self._borrowed = sorted(tensors - self._fresh - self._in_place)
        positions = enumerate(self.written, len(flat.outputs) - len(self.written))
        self._written_in_place = [i for position, i in positions if position in self._in_place]
        self._is_plain = len(self._fresh) == len(flat.outputs) and not self.written
        self._is_single = (
            self._is_plain
            and list(map(type, graph.convention.results)) == [Output]
            and graph.convention.structure.is_leaf()
        )

    def is_stale(self) -> bool:
        """Whether a tensor that it closes over has changed in a way that tracing would see."""
        return any(record.rebinds != count for record, count in self.closure) or any(
            array.tobytes() != data for array, data in self._read
        )

    def _launches(self, flat: FlatGraph, has_numbers: bool) -> list[Node]:
        """The nodes to run, with one for each kernel."""
        returned = collections.Counter(x for x in flat.outputs if isinstance(x, Variable))
        last_read = dict.fromkeys(returned, len(self.order))
        viewed = set()
        for time, step in reversed(list(enumerate(self.order))):
            for node in nodes_of(step):
                for x in node.reads():
                    last_read.setdefault(x, time)
                    if isinstance(step, Unfused):
                        viewed.add(x)
        count = len(flat.outputs) - len(self.written)
        updates = {
            x: (flat.inputs[i], count + n)
            for n, (x, i) in enumerate(zip(flat.outputs[count:], self.written, strict=True))
            if isinstance(x, Variable)
        }
        # Whatever NumPy computes may raise, and then no argument may have changed.
        risky = [
            t
            for t, step in enumerate(self.order)
            if isinstance(step, Unfused) and not step.node.op.layout
        ]
        nodes, made = [], set()
        for time, step in enumerate(self.order):
            if isinstance(step, Unfused):
                nodes.append(step.node)
                continue
            launch = Launch(step, has_numbers)
            for index, x in enumerate(launch.results):
                old, position = updates.get(x, (None, 0))
                is_dead = old is not None and old not in viewed and last_read.get(old, 0) <= time
                if (
                    is_dead
                    and returned[x] == 1
                    and not launch.reduced
                    and time > max(risky, default=-1)
                ):
                    launch.write_into(index, old)
                    self._in_place.add(position)
                elif x not in viewed:
                    made.add(x)
            nodes.append(launch.node())
        self._fresh = {
            i
            for i, x in enumerate(flat.outputs)
            if isinstance(x, Variable) and x in made and returned[x] == 1
        }
        return nodes

    def call(self, given: Sequence[Any], arrays: list[Array]) -> Any:
        """Run on `arrays`, the data of the Tensors and arrays that were `given`."""
        for index in self._written_in_place:
            storage_of(arrays[index]).write(arrays[index], arrays[index])
        outputs = [*quiet().run(self._run, *arrays, *self.captured)]
        if self._is_single:
            return wrap_new(outputs[0])
        for position in self._fresh:
            outputs[position] = wrap_new(outputs[position])
        if self._borrowed:
            taken = {id(owner_of(x)) for x in itertools.chain(arrays, self.captured)}
            for position in self._borrowed:
                outputs[position] = own(outputs[position], taken)
        for position, index in enumerate(self.written, len(outputs) - len(self.written)):
            if position not in self._in_place:
                storage_of(arrays[index]).write(arrays[index], value_of(outputs[position]))
        return self._convention.structure.unflatten(
            as_tensor(given[x.position])
            if type(x) is Input
            else outputs[x.position]
            if type(x) is Output
            else x
            for x in self._convention.results
        )

    def explain(self) -> str:
        """A line for each kernel, and for each prim that is left to NumPy."""
        lines, kernels = [], itertools.count(1)
        for step in self.order:
            if isinstance(step, Unfused):
                lines.append(f"NumPy: {step.node.op}, because {step.reason}")
                continue
            shape, reduced = step.placements[0].shape, max(x.reduced or 0 for x in step.placements)
            rows = f", in rows of {list(shape[-reduced:])}" if reduced else ""
            counts = collections.Counter(node.op.name for node in step.members)
            listed = ", ".join(name + f" x{n}" * (n > 1) for name, n in counts.items())
            lines.append(f"kernel {next(kernels)} over {list(shape)}{rows}: {listed}")
        return "\n".join(lines) or "nothing is computed"
