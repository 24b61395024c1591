"""Running a flat graph node by node with a back end's kernels in place of ours."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from decomp.graphs.calling import are_concrete
from decomp.graphs.sizes import Sizes
from decomp.names import displayed, resolve
from prims.errors import TracingError
from prims.graph import Graph, Node, Variable, leaves, substitute
from prims.interpreters.codegen import last_reads
from prims.symbolic import Symbolic
from prims.values import Attrs, as_value, quiet

#: Gives the result of a node, from its index, itself, its arguments and the sizes.
Step = Callable[[int, Node, tuple[Any, ...], Attrs, Sizes], Any]


class KernelError(RuntimeError):
    """A user's kernel does not return the kind of result that its op does."""


def interpret(graph: Graph, inputs: Sequence[Any], step: Step) -> list[Any]:
    """Run `graph` with `step` for each node, and free each value after its last use."""
    if not are_concrete(inputs):
        raise TracingError(
            "kernels run on plain arrays, so they cannot be differentiated, batched, traced or "
            "overridden. Detach the arguments, or call the graph without kernels."
        )
    sizes = Sizes(graph.guards)
    values: dict[Variable, Any] = {}

    def assign(traced: Any, actual: Any) -> None:
        sizes.define(traced, actual)
        pairs = zip(leaves(traced), leaves(actual), strict=True)
        values.update((x, value) for x, value in pairs if isinstance(x, Variable))

    def read(x: Any) -> Any:
        return values[x] if type(x) is Variable else sizes.read(x)

    assign(graph.inputs, inputs)
    for index, (node, dying) in enumerate(zip(graph.nodes, last_reads(graph), strict=True)):
        args, kwargs = substitute((node.args, node.kwargs), read)
        assign(node.result, step(index, node, args, kwargs, sizes))
        for x in dying:
            values.pop(x, None)
    return [read(x) for x in graph.outputs]


class Kernels:
    """A user's kernels for one graph, by op."""

    def __init__(self, kernels: Mapping[Any, Callable[..., Any]], graph: Graph) -> None:
        if not isinstance(kernels, Mapping):
            raise TypeError(f"kernels must be a dict from op to function, got {kernels!r}.")
        self.graph = graph
        self.by_op = {resolve(op): kernel for op, kernel in kernels.items()}
        used = {node.op for node in graph.nodes}
        unserved = {op.name.rpartition(".")[2]: op for op in used - self.by_op.keys()}
        for op, kernel in self.by_op.items():
            if op not in used and (meant := unserved.get(op.name.rpartition(".")[2])):
                raise ValueError(
                    f"the kernel for {op} would never run, since the graph has {meant} and no "
                    f"{op}. Give it as {meant.name!r}."
                )
            if not callable(kernel):
                raise TypeError(f"the kernel for {op} must be callable, got {kernel!r}.")

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """Run the graph with these kernels, and with ours for the other ops."""
        return interpret(self.graph, inputs, self._step)

    def _step(self, index: int, node: Node, args: Any, kwargs: Attrs, sizes: Sizes) -> Any:
        if node.op not in self.by_op:
            return node.op.apply(args, kwargs)
        label = f"the kernel for {displayed(node.op.name)} at node {index}"
        args, kwargs = substitute((args, kwargs), row_major)
        try:
            result = quiet().run(self.by_op[node.op], *args, **kwargs)
        except Exception as error:
            error.add_note(f"It was raised by {label}.")
            raise
        if node.result is None:
            return None
        expected, found = leaves(node.result), leaves(result)
        if len(expected) != len(found):
            raise KernelError(f"{label} returned {len(found)} results, not {len(expected)}.")
        checked = iter(
            [_checked(label, *pair, sizes) for pair in zip(expected, found, strict=True)]
        )
        return substitute(node.result, lambda _: next(checked))


def row_major(x: Any) -> Any:
    """An argument as a kernel gets it: an array is a copy, so a write to it spoils no value."""
    return np.array(x, order="C") if isinstance(x, np.ndarray) else x


def _checked(label: str, traced: Any, result: Any, sizes: Sizes) -> Any:
    if not isinstance(traced, Variable):
        return traced.kind(result) if isinstance(traced, Symbolic) else traced
    try:
        # A kernel may return a buffer that it will use again.
        array = np.array(as_value(np.asarray(result) if hasattr(result, "__array__") else result))
    except TypeError:
        raise KernelError(f"{label} returned {type(result).__name__}, not an array.") from None
    if array.dtype != traced.dtype:
        raise KernelError(f"{label} returned the dtype {array.dtype}, not {traced.dtype}.")
    sizes.define(traced, array)
    if array.ndim != traced.ndim:
        raise KernelError(f"{label} returned the shape {array.shape}, not {traced.shape}.")
    if array.shape != (shape := tuple(map(sizes.read, traced.shape))):
        raise KernelError(f"{label} returned the shape {array.shape}, not {shape}.")
    return array
