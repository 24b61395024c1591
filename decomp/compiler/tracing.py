"""A jitted function's graph, and what it assumed of the tensors that it closes over."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from decomp.graphs.graph import Graph, trace
from decomp.graphs.tracing import TensorSpec
from decomp.lowering.lower import lower
from decomp.lowering.targets import TARGETS
from decomp.stock.products import HALVES
from prims import dtypes, matmul
from prims.compile.passes import copied_operand, simplified
from prims.core import STATE, Array, using
from prims.errors import UntraceableError
from prims.graph import FlatGraph, substitute
from prims.lazy import lazy
from prims.memory import storage_of
from prims.transforms.tracing import active_trace

#: Our kernels widen half precision faster than NumPy's product would.
_SUPPORTED = dict.fromkeys(TARGETS["prims"]) | {matmul.name: dtypes.ALL - HALVES}


def in_prims(graph: Graph) -> FlatGraph:
    """`graph` as a Program takes it: lowered, and without what matters only to derivatives."""
    return simplified(lower(graph, _SUPPORTED).flat, copied_operand)


class FunctionTrace:
    """The graph of `function`, which takes a Tensor for each of `inputs`.

    The arrays that it closes over become its last inputs, so that a call sees what they then hold.
    """

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Array | TensorSpec]) -> None:
        grad, recordings = STATE.get().grad, []

        def call(*tensors: Any) -> Any:
            recording = active_trace()
            assert recording
            recording.keeps_defined_ops = False
            recordings.append(recording)
            with using(grad=grad):
                return function(*tensors)

        graph = trace(call, *inputs)
        (recording,) = recordings
        self.assumed = assumed = recording.assumed
        if assumed.changes_captured():
            raise UntraceableError("the function changes an array after it has used it")
        variables = {id(copy): recording.variable(copy) for _, copy in assumed.captured.values()}

        def read(argument: Any) -> Any:
            return substitute(argument, lambda x: variables.get(id(x), x))

        flat = FlatGraph(
            [*graph.flat.inputs, *variables.values()],
            [replace(node, args=read(node.args)) for node in graph.flat.nodes],
            read(graph.flat.outputs),
            graph.flat.guards,
        )
        self.graph, self.convention = Graph(flat, graph.convention), graph.convention
        self.captured = [array for array, _ in assumed.captured.values()]
        #: By its position among the inputs, the history of each of those that requires grad.
        self.histories = {
            position: assumed.histories[key]
            for position, key in enumerate(variables, len(graph.flat.inputs))
            if key in assumed.histories
        }
        assumed.captured.clear()  # Its copies may be as large as a model.
        records = map(storage_of, [*self.captured, *(array for array, _ in assumed.read)])
        #: The memory that it closes over, and how often its tensors had been rebound.
        self.closure = [(record, record.rebinds) for record in records]

    @lazy
    def lowered(self) -> FlatGraph:
        """The graph in prims."""
        return in_prims(self.graph)

    def is_stale(self) -> bool:
        """Whether a tensor that it closes over has changed in a way that tracing would see."""
        return any(record.rebinds != count for record, count in self.closure) or any(
            array.tobytes() != data for array, data in self.assumed.read
        )
